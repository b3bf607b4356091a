//! cuBLAS's and cuSOLVER's emulation of doubles.
//!
//! Only the dynamic control is safe. It takes as many bits as the inputs' exponents need for the componentwise bound,
//! and computes natively where that is too many. Any fixed count loses every digit on some ordinary input.

use super::cusolver_api::Handle;
use crate::config::Emulate;
use crate::device::emulation::{NoEmulation, Release};
use crate::device::streams::{BlasHandle, SUCCESS};
use crate::device::table::{Symbols, constants, functions};
use crate::device::{DeviceAddress, EmulatedGemm};
use crate::plan::emulation::MOST_MANTISSA_BITS;
use crate::sys::dl::Library;
use libc::c_int;

functions!(
    /// The settings of a handle of type `H`: of cuBLAS in the first column, and of cuSOLVER in the second.
    Setters<H> {
        strategy: ["cublasSetEmulationStrategy", "cusolverDnSetEmulationStrategy"](H, c_int);
        special_values: ["cublasSetEmulationSpecialValuesSupport", "cusolverDnSetEmulationSpecialValuesSupport"](H, c_int);
        control: [
            "cublasSetFixedPointEmulationMantissaControl", "cusolverDnSetFixedPointEmulationMantissaControl"
        ](H, c_int);
        most_bits: [
            "cublasSetFixedPointEmulationMaxMantissaBitCount", "cusolverDnSetFixedPointEmulationMaxMantissaBitCount"
        ](H, c_int);
        bit_offset: [
            "cublasSetFixedPointEmulationMantissaBitOffset", "cusolverDnSetFixedPointEmulationMantissaBitOffset"
        ](H, c_int);
        math_mode: ["cublasSetMathMode", "cusolverDnSetMathMode"](H, c_int);
    }
);

functions!(
    /// What else emulation needs of cuBLAS.
    Support {
        property: ["cublasGetProperty"](c_int, *mut c_int);
        set_workspace: ["cublasSetWorkspace_v2"](BlasHandle, DeviceAddress, usize);
    }
);

constants! {
    MAJOR_VERSION: c_int = 0, "MAJOR_VERSION";
    MINOR_VERSION: c_int = 1, "MINOR_VERSION";
    BLAS_EMULATED_MATH: c_int = 8, "CUBLAS_FP64_EMULATED_FIXEDPOINT_MATH";
    BLAS_EAGER: c_int = 2, "CUBLAS_EMULATION_STRATEGY_EAGER";
    SOLVER_EMULATED_MATH: c_int = 4, "CUSOLVER_FP64_EMULATED_FIXEDPOINT_MATH";
    SOLVER_PERFORMANT: c_int = 1, "CUDA_EMULATION_STRATEGY_PERFORMANT";
    SOLVER_EAGER: c_int = 2, "CUDA_EMULATION_STRATEGY_EAGER";
    INF_AND_NAN: c_int = 0xFFFF, "CUDA_EMULATION_SPECIAL_VALUES_SUPPORT_DEFAULT";
    DYNAMIC: c_int = 0, "CUDA_EMULATION_MANTISSA_CONTROL_DYNAMIC";
}

impl<H: Copy> Setters<H> {
    /// Sets every control, and leaves none to a default. Gives the first status that is no success, which is 0 in both
    /// libraries. The mode comes last, so that a failure leaves it as it was.
    ///
    /// # Safety
    /// The handle is live.
    unsafe fn apply(&self, handle: H, strategy: c_int, math_mode: c_int) -> c_int {
        let values = [
            (self.strategy, strategy),
            (self.special_values, INF_AND_NAN),
            (self.control, DYNAMIC),
            (self.most_bits, MOST_MANTISSA_BITS as c_int),
            (self.bit_offset, 0),
            (self.math_mode, math_mode),
        ];
        // SAFETY: each takes the live handle and a number.
        let mut statuses = values.into_iter().map(|(set, value)| unsafe { set(handle, value) });
        statuses.find(|&status| status != SUCCESS).unwrap_or(SUCCESS)
    }
}

/// A cuBLAS whose emulation is sound.
#[derive(Clone, Copy)]
pub(super) struct BlasEmulation {
    setters: Setters<BlasHandle>,
    support: Support,
}

impl BlasEmulation {
    pub fn load(cublas: Library) -> Result<Self, NoEmulation> {
        let support = Support::load(cublas, Symbols::PLAIN).map_err(|_| NoEmulation::Backend)?;
        let [major, minor] = [MAJOR_VERSION, MINOR_VERSION].map(|property| {
            let mut value = 0;
            // SAFETY: the output is a local.
            unsafe { (support.property)(property, &mut value) };
            value
        });
        let release = Release { major, minor };
        NoEmulation::check_release(release)?;
        let setters = Setters::load(cublas, Symbols::in_column(0)).map_err(|_| NoEmulation::Release(release))?;
        Ok(Self { setters, support })
    }

    /// Makes a handle emulate its next product. It is eager, since the plan has decided that this pays.
    ///
    /// # Safety
    /// The handle is live, and the workspace outlasts every kernel that it runs until the next such call.
    pub unsafe fn prepare(&self, handle: BlasHandle, gemm: &EmulatedGemm) -> c_int {
        // SAFETY: the handle is live, and the buffer has so many bytes.
        unsafe {
            match self.setters.apply(handle, BLAS_EAGER, BLAS_EMULATED_MATH) {
                SUCCESS => (self.support.set_workspace)(handle, gemm.workspace.address_at(0), gemm.workspace_bytes),
                failure => failure,
            }
        }
    }
}

/// A cuSOLVER that has the mode.
#[derive(Clone, Copy)]
pub(super) struct SolverEmulation(Setters<Handle>);

impl SolverEmulation {
    pub fn load(cusolver: Library) -> Option<Self> {
        Setters::load(cusolver, Symbols::in_column(1)).ok().map(Self)
    }

    /// Sets what a handle's next size queries and routines emulate.
    ///
    /// # Safety
    /// The handle is live.
    pub unsafe fn select(&self, handle: Handle, emulate: Emulate) -> c_int {
        // SAFETY: the handle is live.
        unsafe {
            match emulate {
                Emulate::Never => (self.0.math_mode)(handle, super::cusolver_api::FULL_PRECISION),
                Emulate::WhereFaster => self.0.apply(handle, SOLVER_PERFORMANT, SOLVER_EMULATED_MATH),
                Emulate::Always => self.0.apply(handle, SOLVER_EAGER, SOLVER_EMULATED_MATH),
            }
        }
    }
}
