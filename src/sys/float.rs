//! A thread's floating-point state: its traps, its rounding and its flags.

use libc::{c_int, c_void};

#[cfg(target_arch = "aarch64")]
pub use aarch64::State;
#[cfg(target_arch = "x86_64")]
pub use x86_64::State;

/// Gives a new thread of ours the default state, in place of the one it inherited.
pub fn reset() {
    unsafe extern "C" {
        fn fesetenv(env: *const c_void) -> c_int;
    }
    const FE_DFL_ENV: *const c_void = usize::MAX as *const c_void;
    // SAFETY: glibc takes this value for the default state, and does not read through it.
    unsafe { fesetenv(FE_DFL_ENV) };
}

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    use std::arch::asm;

    /// The bits of MXCSR that mask the six exceptions.
    const EXCEPTION_MASKS: u32 = 0x1f80;
    /// Its two bits of rounding control, both 0 for rounding to nearest.
    const ROUNDING: u32 = 0x6000;

    #[derive(Clone, Copy, PartialEq)]
    pub struct State {
        mxcsr: u32,
    }

    impl State {
        pub fn of_this_thread() -> Self {
            let mut mxcsr = 0_u32;
            // SAFETY: this stores four bytes into `mxcsr`.
            unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mxcsr, options(nostack)) };
            Self { mxcsr }
        }

        /// Makes it the calling thread's.
        pub fn apply(self) {
            // Loading the register stalls the pipeline; reading it does not.
            if Self::of_this_thread() != self {
                // SAFETY: the value came from the register, with at most more traps masked.
                unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const self.mxcsr, options(nostack)) };
            }
        }

        pub fn without_traps(self) -> Self {
            Self { mxcsr: self.mxcsr | EXCEPTION_MASKS }
        }

        pub fn rounds_to_nearest(self) -> bool {
            self.mxcsr & ROUNDING == 0
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod aarch64 {
    use std::arch::asm;

    /// The bits of FPCR that enable the six traps.
    const TRAP_ENABLES: u64 = 0x9f00;
    /// Its two bits of rounding mode, both 0 for rounding to nearest.
    const ROUNDING: u64 = 0xc0_0000;

    #[derive(Clone, Copy, PartialEq)]
    pub struct State {
        fpcr: u64,
        fpsr: u64,
    }

    impl State {
        pub fn of_this_thread() -> Self {
            let (fpcr, fpsr);
            // SAFETY: this only reads two registers.
            unsafe { asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) fpcr, out(reg) fpsr, options(nostack)) };
            Self { fpcr, fpsr }
        }

        /// Makes it the calling thread's.
        pub fn apply(self) {
            if Self::of_this_thread() != self {
                // SAFETY: the values came from the registers, with at most fewer traps enabled.
                unsafe { asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) self.fpcr, in(reg) self.fpsr, options(nostack)) };
            }
        }

        pub fn without_traps(self) -> Self {
            Self { fpcr: self.fpcr & !TRAP_ENABLES, ..self }
        }

        pub fn rounds_to_nearest(self) -> bool {
            self.fpcr & ROUNDING == 0
        }
    }
}
