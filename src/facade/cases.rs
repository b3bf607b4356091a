//! The calls of the self-test.

use super::calls::{Went, call_preloaded, call_preloaded_as_batch};
use super::matrices::{Matrices, Tolerance};
use crate::host::Convention;
use crate::op::Call;
use crate::routine::{Arg, Diag, Elem, Family, Kind, Operand, Routine, Scalar, Side, Trans, Uplo};

/// Odd and all different, so that tiles have ragged edges and no size can pass for another.
const SMALL_SIZES: [usize; 3] = [67, 45, 53];
/// Libraries choose other kernels at this order, and the default tiles are several.
const LARGE_ORDER: usize = 1024;
/// A large result is checked at one element in so many: a prime, so that they fall in different rows.
const LARGE_STRIDE: usize = 997;
/// A batch is a small gemm in so many strips.
const MEMBERS: usize = 5;
/// Every format holds these exactly.
const ALPHA: Scalar = Scalar::new(0.75, -0.5);
const BETA: Scalar = Scalar::new(-1.5, 0.25);

/// One call, and how its result is judged.
pub struct Case {
    shape: Call<()>,
    contents: Contents,
    tolerance: Tolerance,
}

#[derive(Clone, Copy)]
enum Contents {
    Random {
        /// The rows between columns.
        padding: usize,
    },
    /// A times the identity is A, to the last bit, unless something rounds to TF32 or bf16.
    TimesIdentity,
}

/// What became of a case.
pub struct Outcome {
    /// Where it ran.
    pub went: Went,
    /// The call and what is wrong with its result, if anything is.
    pub failure: Option<String>,
}

impl Case {
    /// The routine with every combination of its flags, each with and without C's old values.
    pub fn small(routine: Routine) -> Vec<Self> {
        let case = |shape: Call<()>| Self {
            shape,
            contents: Contents::Random { padding: 3 },
            tolerance: Tolerance { stride: 1, roundings: 2.0 * shape.k as f64 },
        };
        flag_combinations(routine).into_iter().map(case).collect()
    }

    /// The small cases of a gemm that can [run as batches](Self::run_as_batch).
    pub fn batches(gemm: Routine) -> Vec<Self> {
        Self::small(gemm).into_iter().filter(|case| case.shape.transb == Trans::N).collect()
    }

    /// Calls of a size that programs offload, for a few of the routines.
    pub fn large(routine: Routine) -> Vec<Self> {
        let shape = Call::shaped(routine, LARGE_ORDER, LARGE_ORDER, LARGE_ORDER);
        let case =
            |contents, roundings| Self { shape, contents, tolerance: Tolerance { stride: LARGE_STRIDE, roundings } };
        let random = case(Contents::Random { padding: 1 }, LARGE_ORDER as f64);
        match routine.kind {
            Kind::Gemm if Elem::STANDARD.contains(&routine.elem) => vec![random, case(Contents::TimesIdentity, 0.0)],
            Kind::Gemm | Kind::Syrk | Kind::Trsm => vec![random],
            Kind::Symm | Kind::Hemm | Kind::Herk | Kind::Syr2k | Kind::Her2k | Kind::Trmm | Kind::Gemmtr => Vec::new(),
        }
    }

    /// Makes the call through the preloaded library, and checks its result.
    pub fn run(&self, convention: Convention) -> Result<Outcome, String> {
        self.judge(|matrices| call_preloaded(matrices, convention))
    }

    /// The same by way of `gemm_batch_strided`.
    pub fn run_as_batch(&self) -> Result<Outcome, String> {
        self.judge(|matrices| call_preloaded_as_batch(matrices, MEMBERS))
    }

    fn judge(&self, call: impl FnOnce(&mut Matrices) -> Result<Went, String>) -> Result<Outcome, String> {
        let mut matrices = self.matrices();
        let went = call(&mut matrices)?;
        let call @ Call { side, uplo, transa, transb, diag, beta, .. } = self.shape;
        let describe = |error| format!("{call} {side:?} {uplo:?} {transa:?}{transb:?} {diag:?} beta={beta}: {error}");
        Ok(Outcome { went, failure: matrices.check(self.tolerance).err().map(describe) })
    }

    fn matrices(&self) -> Matrices {
        match self.contents {
            Contents::Random { padding } => Matrices::padded(&self.shape, padding),
            Contents::TimesIdentity => {
                // The type holds this bit, and the next narrower one does not.
                let low_bit = if self.shape.routine.elem.is_double() { 2_f64.powi(-40) } else { 2_f64.powi(-20) };
                Matrices::new(&self.shape, 0, |operand, row, col| match operand {
                    Operand::A => (1.0 + low_bit).into(),
                    Operand::B | Operand::C => f64::from(row == col).into(),
                })
            }
        }
    }
}

/// Each of `calls` with each of `values` in one of its fields.
fn vary<T: Copy>(calls: Vec<Call<()>>, values: &[T], field: fn(&mut Call<()>) -> &mut T) -> Vec<Call<()>> {
    let mut varied = Vec::new();
    for mut call in calls {
        for &value in values {
            *field(&mut call) = value;
            varied.push(call.with_implied_sizes());
        }
    }
    varied
}

fn flag_combinations(routine: Routine) -> Vec<Call<()>> {
    let [m, n, k] = SMALL_SIZES;
    let base = Call::shaped(routine, m, n, k);
    let transposes = if base.family() == Family::RankK {
        vec![Trans::N, base.mirror()]
    } else if routine.elem.is_complex() {
        vec![Trans::N, Trans::T, Trans::C]
    } else {
        vec![Trans::N, Trans::T]
    };
    let real = |value: Scalar| Scalar::from(value.re);
    let [alpha, beta] = [ALPHA, BETA].map(|value| if routine.elem.is_complex() { value } else { real(value) });
    let mut calls = vec![base];
    for &arg in routine.kind.row().arguments {
        calls = match arg {
            Arg::Side => vary(calls, Side::ALL, |call| &mut call.side),
            Arg::Uplo => vary(calls, Uplo::ALL, |call| &mut call.uplo),
            Arg::TransA => vary(calls, &transposes, |call| &mut call.transa),
            Arg::TransB => vary(calls, &transposes, |call| &mut call.transb),
            Arg::Diag => vary(calls, Diag::ALL, |call| &mut call.diag),
            // Only the plain integer product is ever offloaded.
            Arg::Alpha | Arg::Beta if routine.elem == Elem::I8 => calls,
            Arg::Alpha => vary(calls, &[alpha], |call| &mut call.alpha),
            Arg::Beta => vary(calls, &[Scalar::ZERO, beta], |call| &mut call.beta),
            Arg::RealAlpha => vary(calls, &[real(ALPHA)], |call| &mut call.alpha),
            Arg::RealBeta => vary(calls, &[Scalar::ZERO, real(BETA)], |call| &mut call.beta),
            Arg::M | Arg::N | Arg::K | Arg::Matrix(_) | Arg::Lda | Arg::Ldb | Arg::Ldc => calls,
            _ => unreachable!("level 3 has no {arg:?}"),
        };
    }
    calls
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_combination_of_flags_is_a_case() {
        let count = |name: &str| Case::small(name.parse().unwrap()).len();
        assert_eq!(["dgemm", "zgemm", "i8gemm", "dsymm", "zherk", "ztrsm"].map(count), [8, 18, 4, 8, 8, 24]);
    }

    #[test]
    fn scalars_are_real_where_the_routine_takes_them_so() {
        let scalars = |name: &str| {
            let last = flag_combinations(name.parse().unwrap()).pop().unwrap();
            [last.alpha, last.beta]
        };
        assert_eq!(scalars("zgemm"), [ALPHA, BETA]);
        assert_eq!(scalars("zher2k"), [ALPHA, BETA.re.into()]);
        assert_eq!(scalars("zherk"), [ALPHA.re.into(), BETA.re.into()]);
    }
}
