//! The four vector operations that a product needs, for each instruction set.

#[cfg(target_arch = "aarch64")]
pub use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
pub use std::arch::x86_64::*;

/// A register of `R`.
///
/// Every function is unsafe because it needs a processor that has such registers. `load` and `store`
/// also need a pointer to a whole vector, which need not be aligned.
pub trait Vector<R>: Copy {
    const LANES: usize = size_of::<Self>() / size_of::<R>();

    unsafe fn splat(value: R) -> Self;
    unsafe fn load(from: *const R) -> Self;
    unsafe fn store(self, to: *mut R);
    /// `self + a b`.
    unsafe fn add_product(self, a: Self, b: Self) -> Self;
}

/// Implements [`Vector`] with a register's intrinsics. The closure gives `c + a b`.
macro_rules! vector {
    ($vector:ident, $real:ident, $splat:ident, $load:ident, $store:ident, |$c:ident, $a:ident, $b:ident| $sum:expr) => {
        impl Vector<$real> for $vector {
            #[inline(always)]
            unsafe fn splat(value: $real) -> Self {
                // SAFETY: the trait requires a processor with this register, which has this instruction.
                unsafe { $splat(value) }
            }

            #[inline(always)]
            unsafe fn load(from: *const $real) -> Self {
                // SAFETY: the trait requires this register and a whole vector, and the load is an unaligned one.
                unsafe { $load(from) }
            }

            #[inline(always)]
            unsafe fn store(self, to: *mut $real) {
                // SAFETY: the trait requires this register and a whole vector, and the store is an unaligned one.
                unsafe { $store(to, self) }
            }

            #[inline(always)]
            unsafe fn add_product(self, $a: Self, $b: Self) -> Self {
                let $c = self;
                // SAFETY: the trait requires this register, and AVX's are used only where there is also FMA.
                unsafe { $sum }
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
vector!(__m128, f32, _mm_set1_ps, _mm_loadu_ps, _mm_storeu_ps, |c, a, b| _mm_add_ps(c, _mm_mul_ps(a, b)));
#[cfg(target_arch = "x86_64")]
vector!(__m128d, f64, _mm_set1_pd, _mm_loadu_pd, _mm_storeu_pd, |c, a, b| _mm_add_pd(c, _mm_mul_pd(a, b)));
#[cfg(target_arch = "x86_64")]
vector!(__m256, f32, _mm256_set1_ps, _mm256_loadu_ps, _mm256_storeu_ps, |c, a, b| _mm256_fmadd_ps(a, b, c));
#[cfg(target_arch = "x86_64")]
vector!(__m256d, f64, _mm256_set1_pd, _mm256_loadu_pd, _mm256_storeu_pd, |c, a, b| _mm256_fmadd_pd(a, b, c));
#[cfg(target_arch = "x86_64")]
vector!(__m512, f32, _mm512_set1_ps, _mm512_loadu_ps, _mm512_storeu_ps, |c, a, b| _mm512_fmadd_ps(a, b, c));
#[cfg(target_arch = "x86_64")]
vector!(__m512d, f64, _mm512_set1_pd, _mm512_loadu_pd, _mm512_storeu_pd, |c, a, b| _mm512_fmadd_pd(a, b, c));

#[cfg(target_arch = "aarch64")]
vector!(float32x4_t, f32, vdupq_n_f32, vld1q_f32, vst1q_f32, |c, a, b| vfmaq_f32(c, a, b));
#[cfg(target_arch = "aarch64")]
vector!(float64x2_t, f64, vdupq_n_f64, vld1q_f64, vst1q_f64, |c, a, b| vfmaq_f64(c, a, b));

/// Asks for the cache line at `address`, which may be any.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    // SAFETY: a prefetch never faults.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address.addr(), options(nostack, nomem, preserves_flags));
    }
}
