//! The path of gemv, symv and hemv. Each is a level-3 product with one column, which can gain only
//! if its matrix stays on the device.

use super::binding::Binding;
use super::outcome::{Ending, Then};
use crate::config::settings;
use crate::op::{Call, Item, Layout, List, Matrix, Valid, ValidOperation};
use crate::policy::{self, Reason};
use crate::routine::{Adapted, Elem, Format, Intent, Kind, Operand, Routine, Scalar, Trans};
use crate::runtime::tally::Subject;
use crate::runtime::{self, Counts, Hooks, Outcome, Thresholds};
use crate::sys::dl::Address;
use crate::sys::guest::Guest;

/// A vector with any increment but 0.
#[derive(Clone, Copy, Default)]
pub struct Strided {
    /// Of the element with the lowest address, which is the last if the increment is negative.
    pub address: Address,
    pub increment: i64,
}

impl Strided {
    /// One of its `len` elements.
    ///
    /// # Safety
    /// The vector has that many, to be used as `intent` says for the result's lifetime.
    unsafe fn element<'a>(self, index: usize, len: usize, format: Format, intent: Intent) -> List<'a> {
        let steps = if self.increment < 0 { len - 1 - index } else { index };
        let address = self.address + steps * self.increment.unsigned_abs() as usize * format.bytes();
        // SAFETY: the address is that of element `index`, which the vector has.
        unsafe { List::new(address, 1, Item::Number(format), intent) }
    }
}

/// y = alpha op(A) x + beta y, where A is column-major.
#[derive(Clone, Copy)]
pub struct VectorProduct {
    /// The same product with x as B and y as C.
    call: Call<()>,
    /// Whether A is to be conjugated, which level 3 cannot do without transposing it.
    conjugates: bool,
    a: Matrix,
    x: Strided,
    y: Strided,
}

/// The arguments of a call besides its layout.
pub struct Operands {
    pub alpha: Scalar,
    pub beta: Scalar,
    pub a: Matrix,
    pub x: Strided,
    pub y: Strided,
}

impl VectorProduct {
    /// Describes a valid call of one of the three.
    ///
    /// # Safety
    /// Its arrays are as BLAS requires for as long as the result is used.
    pub unsafe fn new(elem: Elem, routine: Adapted, mut layout: Layout, row_major: bool, operands: Operands) -> Self {
        let kind = routine.kind();
        let (rows, inner) = if layout.transa == Trans::N { (layout.m, layout.n) } else { (layout.n, layout.m) };
        let conjugates = row_major && (layout.transa == Trans::C || kind == Kind::Hemm);
        if row_major {
            layout.uplo = layout.uplo.other();
            layout.transa = if layout.transa == Trans::N { Trans::T } else { Trans::N };
        }
        let Operands { alpha, beta, a, x, y } = operands;
        let [alpha, beta] = [alpha, beta].map(|scalar| if conjugates { scalar.conj() } else { scalar });
        let call = Call::laid_out(Routine::new(elem, kind), &Layout { m: rows, n: 1, k: inner, ..layout });
        Self { call: Call { alpha, beta, ..call }, conjugates, a, x, y }
    }

    /// Runs `work` on the level-3 call. A vector that is not contiguous goes by way of a copy, and y gets
    /// its copy back if `work` says so.
    fn as_level_3<T>(&self, work: impl FnOnce(&Valid<Call>) -> (T, Written)) -> T {
        let (Call { m, k, .. }, format) = (self.call, self.call.routine.elem.output());
        let conjugated = |value: Scalar| if self.conjugates { value.conj() } else { value };
        // SAFETY: x has k elements and y has m, and a copy has room for them in any format.
        unsafe {
            let mut copies = [(self.x, k), (self.y, m)]
                .map(|(vector, len)| (vector.increment != 1 || self.conjugates).then(|| vec![Scalar::ZERO; len]));
            let [x_copy, y_copy] = copies.each_mut().map(|copy| copy.as_mut().map(|copy| copy.as_mut_ptr() as Address));
            let dense = |address, len| List::new(address, len, Item::Number(format), Intent::InOut);
            let gather = |vector: Strided, len, copy| {
                dense(copy, len).fill((0..len).map(|at| conjugated(vector.element(at, len, format, Intent::In).get(0))))
            };
            x_copy.inspect(|&copy| gather(self.x, k, copy));
            y_copy.filter(|_| self.call.reads_c()).inspect(|&copy| gather(self.y, m, copy));
            let column =
                |copy: Option<Address>, vector: Strided, ld| Matrix { ptr: copy.unwrap_or(vector.address) as _, ld };
            let (result, written) =
                work(&Valid::new(self.call.placed([self.a, column(x_copy, self.x, k), column(y_copy, self.y, m)])));
            if let (Some(copy), Written::ByLevel3) = (y_copy, written) {
                (0..m).for_each(|at| {
                    self.y.element(at, m, format, Intent::Out).set(0, conjugated(dense(copy, m).get(at)))
                });
            }
            result
        }
    }
}

/// Who computes y.
#[derive(Clone, Copy)]
enum Written {
    ByLevel3,
    ByTheCallersBlas,
}

/// Handles one call. `forward` runs it on the binding's target, if there is one.
pub fn handle(binding: &Binding, product: &VectorProduct, forward: Option<impl Fn()>, guest: &mut Guest) -> Then {
    let shape = product.call;
    let subject = || Subject::named(binding.entry, [shape.m, shape.n, shape.k]).reading(product.a.ptr as usize);
    // Unlike gemm, it does not scale y when x is empty.
    if shape.m == 0 || shape.k == 0 {
        binding.count(Counts { host: 1, ..Counts::default() });
        return binding.target().map_or(Then::Return, Then::Jump);
    }
    let matrix = shape.block(Operand::A);
    let screened = match settings().keeps() {
        true => runtime::rules().screen_area(binding.entry, (matrix.rows as u64).saturating_mul(matrix.cols as u64)),
        false => Err(Reason::NotKept),
    };
    let (is_small, flops) = (policy::is_small(&shape), shape.flops());
    let name = format_args!("{} {}x{}", binding.entry, matrix.rows, matrix.cols);
    if let (Err(reason), Some(on_host)) = (screened, &forward) {
        return Ending { binding, is_small, flops, subject, on_host }.conclude(
            name,
            Outcome::Stays(reason.into()),
            guest,
        );
    }
    product.as_level_3(|call| {
        let outcome = match screened {
            Ok(_) => {
                runtime::offload(ValidOperation::Blas(*call), Thresholds::Reached, &binding.host, guest, Hooks::NONE)
            }
            Err(reason) => Outcome::Stays(reason.into()),
        };
        let is_forwarded = matches!(outcome, Outcome::Stays(_)) && forward.is_some();
        let on_host = || forward.as_ref().map_or_else(|| binding.host.run(call), |forward| forward());
        let then = Ending { binding, is_small, flops, subject, on_host }.conclude(name, outcome, guest);
        (then, if is_forwarded { Written::ByTheCallersBlas } else { Written::ByLevel3 })
    })
}
