//! A level-3 BLAS of our own, for a process that has none. Products run on SIMD kernels, and every
//! other routine is halved until it is mostly products.

mod gemm;
mod number;
mod simd;
mod triangle;

use crate::op::{Call, Fill, Matrix, Place, ValidCall};
use crate::pack::{self, Scratch};
use crate::routine::{Elem, Family, Format, Operand, Scalar};
use crate::sys::threads;
use gemm::Vectorised;
use num_complex::{Complex32, Complex64};

/// The work that pays for waking one more thread.
const FLOPS_PER_THREAD: f64 = 4e6;
/// Symmetric blocks up to this order are written out in full.
const SYMMETRIC_ORDER: usize = 96;

/// Runs a call.
pub fn run(call: &ValidCall) {
    // The functions below work on the matrices of a valid call, on parts of them, or on copies.
    let call: &Call = call;
    if call.is_degenerate() {
        // SAFETY: the call is valid.
        return unsafe { scale(call) };
    }
    let parts = threads::count().min((call.flops() / FLOPS_PER_THREAD) as usize);
    if parts <= 1 {
        // SAFETY: the call is valid.
        return unsafe { serial(call) };
    }
    // Many threads cut C both ways, or each would pack the whole of one input for a sliver of work.
    let across = if call.family() == Family::General {
        (1..=parts.isqrt()).rfind(|d| parts.is_multiple_of(*d)).unwrap_or(1)
    } else {
        1
    };
    let mut pieces = call.split(&vec![1.0; parts / across]);
    if across > 1 {
        pieces = pieces.iter().flatten().flat_map(|piece| piece.split(&vec![1.0; across])).collect();
    }
    // SAFETY: the pieces write separate parts of C.
    threads::for_each(pieces.len(), parts, |index| pieces[index].iter().for_each(|piece| unsafe { serial(piece) }));
}

/// C = beta C, for a call with no product in it.
unsafe fn scale(call: &Call) {
    let beta = if call.family() == Family::Triangular { Scalar::ZERO } else { call.beta };
    let c = call.block(Operand::C);
    for col in (0..c.cols).take_while(|_| beta != Scalar::ONE && c.rows > 0) {
        for row in c.stored_rows(col) {
            let to = c.place.at(row, col, c.format).ptr;
            // SAFETY: a stored element of C.
            unsafe {
                match c.format {
                    _ if beta == Scalar::ZERO => c.format.write(to, beta),
                    Format::I32 => *to.cast::<i32>() = (*to.cast::<i32>()).wrapping_mul(beta.re as i32),
                    _ if beta.im == 0.0 => c.format.write(to, c.get(row, col) * beta.re),
                    _ => c.format.write(to, c.get(row, col) * beta),
                }
            }
        }
    }
}

unsafe fn serial(call: &Call) {
    let is_large = match call.family() {
        Family::General => false,
        Family::Symmetric => call.k > SYMMETRIC_ORDER,
        Family::RankK => call.n > SYMMETRIC_ORDER,
        Family::Triangular => call.k > triangle::ORDER,
    };
    if is_large {
        // SAFETY: the halves lie within the call's matrices.
        return call.halves(triangle::ORDER).iter().for_each(|term| unsafe { serial(term) });
    }
    // SAFETY: the call is valid, and each kernel is given its own type.
    unsafe {
        match call.routine.elem {
            Elem::S => kernel::<f32>(call),
            Elem::D => kernel::<f64>(call),
            Elem::C => kernel::<Complex32>(call),
            Elem::Z => kernel::<Complex64>(call),
            Elem::Bf16 | Elem::I8 => widened(call),
        }
    }
}

/// A small symm or rank-k update, as products with a full copy of its half-stored matrix.
unsafe fn written_out(call: &Call) {
    let is_output = call.block(Operand::C).fill != Fill::Full;
    let block = call.block(if is_output { Operand::C } else { Operand::A });
    let mut scratch = Scratch::for_block(&block);
    let full = scratch.matrix();
    let on_copy = if is_output { Call { c: full, ..*call } } else { Call { a: full, ..*call } };
    // SAFETY: the scratch has the packed block's size, and C is read only if BLAS reads it.
    unsafe {
        if !is_output || call.reads_c() {
            pack::pack(&block, full.ptr, false);
        }
        on_copy.lowered().iter().for_each(|product| serial(product));
        if is_output {
            pack::commit(&block, full.ptr, false);
        }
    }
}

/// A bf16 or int8 product, block by block in single precision.
unsafe fn widened(call: &Call) {
    // 1024 products of two int8 sum to at most 2^24, which single precision holds exactly.
    const EDGE: usize = 1024;
    for term in call.tiles(EDGE, EDGE).flat_map(|tile| call.terms(&tile, EDGE)) {
        let [mut a, mut b] = [Operand::A, Operand::B].map(|operand| {
            let block = term.block(operand);
            let elements = (0..block.cols).flat_map(|col| (0..block.rows).map(move |row| (row, col)));
            // SAFETY: elements of an input.
            (elements.map(|(row, col)| unsafe { block.get(row, col) }.re as f32).collect::<Vec<_>>(), block.rows)
        });
        let matrix = |(values, ld): &mut (Vec<f32>, usize)| Matrix { ptr: values.as_mut_ptr().cast(), ld: *ld };
        let mut single = Call { a: matrix(&mut a), b: matrix(&mut b), ..term };
        single.routine.elem = Elem::S;
        if call.routine.elem == Elem::Bf16 {
            // SAFETY: the two copies and the caller's C, which is single precision.
            unsafe { kernel::<f32>(&single) };
            continue;
        }
        let mut sums = (vec![0.0; term.m * term.n], term.m);
        // SAFETY: three private matrices, then the caller's C, which is read only if beta is not 0.
        unsafe {
            kernel::<f32>(&Call { c: matrix(&mut sums), alpha: Scalar::ONE, beta: Scalar::ZERO, ..single });
            for (index, &sum) in sums.0.iter().enumerate() {
                let c = term.c.at(index % term.m, index / term.m, Format::I32).ptr.cast::<i32>();
                let old = if term.reads_c() { (*c).wrapping_mul(term.beta.re as i32) } else { 0 };
                *c = old.wrapping_add((sum as i32).wrapping_mul(term.alpha.re as i32));
            }
        }
    }
}

/// A gemm, or a small call of any other routine.
unsafe fn kernel<T: Vectorised>(call: &Call) {
    // SAFETY: the call is valid.
    unsafe {
        match call.family() {
            Family::General => gemm::run::<T>(call),
            Family::Symmetric | Family::RankK => written_out(call),
            Family::Triangular => triangle::run::<T>(call),
        }
    }
}
