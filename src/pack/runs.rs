//! The inner loops of a copy, each on one run of adjacent numbers.

use crate::op::cuts;
use crate::routine::{Format, Scalar};
use std::ops::{Add, Mul, Sub};

/// What is scanned at a time.
const WORD_BYTES: usize = size_of::<u64>();
/// A cache line.
pub type Line = [u64; 8];
const LINE_BYTES: usize = size_of::<Line>();
/// A shorter run is mostly the partial lines at its ends, which cannot be streamed.
const LEAST_STREAMED_BYTES: usize = 8 * LINE_BYTES;
/// An update takes so many bytes between two rounds of prefetching.
const UPDATE_STEP_BYTES: usize = 8 * LINE_BYTES;

/// Adjacent numbers, and their place in another matrix.
#[derive(Clone, Copy)]
pub struct Run {
    pub from: *const u8,
    pub to: *mut u8,
    pub bytes: usize,
    /// How far on the next run is, on each side. A processor does not foresee the jump to the next
    /// column, and fetching it ahead makes a copy of 4 KiB columns up to a third faster.
    pub from_pitch: usize,
    pub to_pitch: usize,
}

/// Asks for a line, which need not exist.
#[inline(always)]
pub fn prefetch(line: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(line.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) line.addr(), options(nostack, preserves_flags, nomem));
    }
}

/// How a copy writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stores {
    /// Through the cache.
    Cached,
    /// Past it, which spares reading the lines that are about to be overwritten.
    NonTemporal,
}

impl Stores {
    /// Makes this thread's stores visible before whatever it does next.
    pub fn finish(self) {
        #[cfg(target_arch = "x86_64")]
        if self == Self::NonTemporal {
            // SAFETY: every x86-64 has SSE.
            unsafe { std::arch::x86_64::_mm_sfence() };
        }
    }
}

/// Finds Inf and NaN among the numbers packed in a word, with no floating-point operation: only
/// an exponent of all ones carries into the sign when one is added to it.
#[derive(Clone, Copy)]
struct Detector {
    exponents: u64,
    ones: u64,
    signs: u64,
}

impl Detector {
    const fn of(format: Format) -> Self {
        // The exponent of each number in a word, and its lowest bit.
        let (exponents, ones) = match format {
            Format::F64 | Format::C64 => (0x7ff0_0000_0000_0000, 0x0010_0000_0000_0000),
            Format::F32 | Format::C32 => (0x7f80_0000_7f80_0000, 0x0080_0000_0080_0000),
            Format::Bf16 => (0x7f80_7f80_7f80_7f80, 0x0080_0080_0080_0080),
            Format::I8 | Format::I32 => (0, 0),
        };
        Self { exponents, ones, signs: exponents + ones }
    }

    #[inline(always)]
    fn carries(self, word: u64) -> u64 {
        (word & self.exponents) + self.ones
    }
}

/// Runs `work`, compiled for the widest vectors that are worth asking for.
#[inline(always)]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has AVX2.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// # Safety
/// `to` is a writable, aligned line.
#[inline(always)]
unsafe fn stream(to: *mut u8, line: Line) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a line is four vectors, and each is stored within it.
    unsafe {
        use std::arch::x86_64::{__m128i, _mm_stream_si128};
        for (index, vector) in std::mem::transmute::<Line, [__m128i; 4]>(line).into_iter().enumerate() {
            _mm_stream_si128(to.cast::<__m128i>().add(index), vector);
        }
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a line is four vectors, and the two pairs are stored within it.
    unsafe {
        let [a, b, c, d] = std::mem::transmute::<Line, [std::arch::aarch64::uint64x2_t; 4]>(line);
        std::arch::asm!(
            "stnp {a:q}, {b:q}, [{to}]",
            "stnp {c:q}, {d:q}, [{to}, 32]",
            to = in(reg) to, a = in(vreg) a, b = in(vreg) b, c = in(vreg) c, d = in(vreg) d,
            options(nostack, preserves_flags),
        );
    }
}

/// Whether the run holds an Inf or a NaN.
///
/// # Safety
/// `from` is readable for `bytes`, a whole number of real numbers.
#[inline(always)]
unsafe fn scan(from: *const u8, bytes: usize, detector: Detector) -> bool {
    let words = bytes / WORD_BYTES;
    let mut last = [0; WORD_BYTES];
    // SAFETY: the words, and the bytes after them, are the run.
    unsafe {
        let word = |index| from.cast::<u64>().add(index).read_unaligned();
        let carries = (0..words).fold(0, |carries, index| carries | detector.carries(word(index)));
        if !bytes.is_multiple_of(WORD_BYTES) {
            from.add(WORD_BYTES * words).copy_to_nonoverlapping(last.as_mut_ptr(), bytes % WORD_BYTES);
        }
        (carries | detector.carries(u64::from_ne_bytes(last))) & detector.signs != 0
    }
}

/// Whether the run holds an Inf or a NaN.
///
/// # Safety
/// `from` is readable for `bytes`, a whole number of elements.
pub unsafe fn has_special(from: *const u8, bytes: usize, format: Format) -> bool {
    // SAFETY: the scan reads only those bytes, a whole number of elements.
    vectorised(
        #[inline(always)]
        || unsafe { scan(from, bytes, Detector::of(format)) },
    )
}

/// Copies a run, and says whether it holds an Inf or a NaN.
///
/// # Safety
/// Its source is readable and its target writable, for a whole number of elements, and they do not overlap.
pub unsafe fn copy_scanning(run: Run, format: Format, stores: Stores) -> bool {
    let detector = Detector::of(format);
    let fold = |carries: Line, line: Line| std::array::from_fn(|index| carries[index] | detector.carries(line[index]));
    // SAFETY: the run is only copied; `fold` touches no memory.
    unsafe { copy_folding(run, format, stores, fold) }.iter().any(|carries| carries & detector.signs != 0)
}

/// Copies a run, and folds each line of it into one that begins as zeros. A partial line is filled up with zeros.
///
/// # Safety
/// As for [`copy_scanning`].
#[inline(always)]
pub unsafe fn copy_folding(run: Run, format: Format, stores: Stores, fold: impl Fn(Line, Line) -> Line) -> Line {
    let Run { from, to, bytes, .. } = run;
    let to_line = to.align_offset(LINE_BYTES);
    // A line must begin where a number does, or `fold` would read across two.
    let streams =
        stores == Stores::NonTemporal && bytes >= LEAST_STREAMED_BYTES && to_line.is_multiple_of(format.real().bytes());
    let head = if streams { to_line } else { 0 };
    let tail = head + (bytes - head) / LINE_BYTES * LINE_BYTES;
    // SAFETY: the head, the lines and the tail together are the run.
    vectorised(
        #[inline(always)]
        || unsafe {
            let mut folded = Line::default();
            for at in (head..tail).step_by(LINE_BYTES) {
                prefetch(from.wrapping_add(at + run.from_pitch));
                let line = from.add(at).cast::<Line>().read_unaligned();
                folded = fold(folded, line);
                if streams { stream(to.add(at), line) } else { to.add(at).cast::<Line>().write_unaligned(line) }
            }
            for end in [0..head, tail..bytes].into_iter().filter(|end| !end.is_empty()) {
                let mut line = Line::default();
                from.add(end.start).copy_to_nonoverlapping(to.add(end.start), end.len());
                from.add(end.start).copy_to_nonoverlapping(line.as_mut_ptr().cast(), end.len());
                folded = fold(folded, line);
            }
            folded
        },
    )
}

/// Copies a run.
///
/// # Safety
/// As for [`copy_scanning`].
pub unsafe fn copy(run: Run, stores: Stores) {
    // SAFETY: either way reads the run's source and writes its target, which do not overlap.
    unsafe {
        match stores {
            Stores::Cached => run.from.copy_to_nonoverlapping(run.to, run.bytes),
            // Bytes hold no Inf or NaN, so this scans for nothing.
            Stores::NonTemporal => _ = copy_scanning(run, Format::I8, stores),
        }
    }
}

/// Where a commit has met Inf or NaN.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Specials {
    /// In what it wrote.
    pub in_result: bool,
    /// In the old values of C that the result depends on.
    pub in_old_c: bool,
}

impl std::ops::BitOrAssign for Specials {
    fn bitor_assign(&mut self, other: Self) {
        self.in_result |= other.in_result;
        self.in_old_c |= other.in_old_c;
    }
}

/// `f32` or `f64`.
trait Real: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    fn is_special(self) -> bool;
}

impl Real for f32 {
    #[inline(always)]
    fn is_special(self) -> bool {
        !self.is_finite()
    }
}

impl Real for f64 {
    #[inline(always)]
    fn is_special(self) -> bool {
        !self.is_finite()
    }
}

/// # Safety
/// As for [`add_scaled`], on elements of `N` reals.
#[inline(always)]
unsafe fn update<T: Real, const N: usize>(run: Run, scaled: impl Fn([T; N]) -> [T; N]) -> Specials {
    // Counts as wide as the numbers keep the loop in vectors.
    let (mut in_result, mut in_old_c) = (0_usize, 0_usize);
    for step in cuts(run.bytes, UPDATE_STEP_BYTES) {
        for at in step.clone().step_by(LINE_BYTES) {
            prefetch(run.from.wrapping_add(at + run.from_pitch));
            prefetch(run.to.wrapping_add(at + run.to_pitch));
        }
        let from = run.from.wrapping_add(step.start).cast::<[T; N]>();
        let to = run.to.wrapping_add(step.start).cast::<[T; N]>();
        for index in 0..step.len() / size_of::<[T; N]>() {
            // SAFETY: an element of each side of the run.
            let (product, old) = unsafe { (from.add(index).read_unaligned(), to.add(index).read_unaligned()) };
            let scaled = scaled(old);
            let new: [T; N] = std::array::from_fn(|part| product[part] + scaled[part]);
            for part in 0..N {
                in_result += usize::from(new[part].is_special());
                in_old_c += usize::from(old[part].is_special());
            }
            // SAFETY: as above.
            unsafe { to.add(index).write_unaligned(new) };
        }
    }
    Specials { in_result: in_result > 0, in_old_c: in_old_c > 0 }
}

/// Makes the run's `to` into `from + beta to`.
///
/// # Safety
/// As for [`copy_scanning`]; `to` is readable too, and the format is one of floating point.
pub unsafe fn add_scaled(run: Run, format: Format, beta: Scalar) -> Specials {
    #[inline(always)]
    unsafe fn in_precision<T: Real>(run: Run, re: T, im: Option<T>) -> Specials {
        // SAFETY: as `add_scaled` requires.
        unsafe {
            match im {
                // A real beta scales each part alone, so that an Inf in one makes no NaN of the other.
                None => update(run, |[x]: [T; 1]| [re * x]),
                Some(im) => update(run, |[x, y]: [T; 2]| [re * x - im * y, re * y + im * x]),
            }
        }
    }
    let im = Some(beta.im).filter(|&im| im != 0.0);
    // SAFETY: the run's elements have the precision that is chosen for its format.
    vectorised(
        #[inline(always)]
        || unsafe {
            match format {
                Format::F32 | Format::C32 => in_precision(run, beta.re as f32, im.map(|im| im as f32)),
                Format::F64 | Format::C64 => in_precision(run, beta.re, im),
                Format::Bf16 | Format::I8 | Format::I32 => unreachable!("no offloaded call scales a C of {format:?}"),
            }
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(from: *const u8, to: *mut u8, bytes: usize) -> Run {
        Run { from, to, bytes, from_pitch: bytes, to_pitch: bytes }
    }

    #[test]
    fn a_copy_is_exact_and_finds_a_special_at_every_place_and_alignment() {
        const COUNT: usize = 150;
        let cases =
            [Format::F32, Format::F64].into_iter().flat_map(|format| (0..LINE_BYTES).map(move |at| (format, at)));
        for ((format, offset), stores) in cases.flat_map(|case| [(case, Stores::Cached), (case, Stores::NonTemporal)]) {
            let (bytes, largest) =
                (COUNT * format.bytes(), if format == Format::F32 { f32::MAX.into() } else { f64::MAX });
            for special in 0..=COUNT {
                let value = |index| if index == special { [f64::NAN, f64::NEG_INFINITY][index % 2] } else { -largest };
                let (mut from, mut to) = (vec![0_u8; bytes], vec![7_u8; bytes + 2 * LINE_BYTES]);
                // SAFETY: both vectors hold the run.
                let found = unsafe {
                    (0..COUNT)
                        .for_each(|at| format.write(from.as_mut_ptr().add(at * format.bytes()), value(at).into()));
                    assert_eq!(has_special(from.as_ptr(), bytes, format), special < COUNT);
                    copy_scanning(run(from.as_ptr(), to.as_mut_ptr().add(offset), bytes), format, stores)
                };
                stores.finish();
                assert_eq!(found, special < COUNT, "{format:?} at {offset}, element {special}");
                assert_eq!(to, [&vec![7; offset][..], &from, &vec![7; 2 * LINE_BYTES - offset]].concat());
            }
        }
    }

    #[test]
    fn adding_scales_the_old_value_and_tells_where_specials_were() {
        let add = |product: [f64; 2], mut c: [f64; 2], beta| {
            // SAFETY: each array is one complex number.
            let found =
                unsafe { add_scaled(run(product.as_ptr().cast(), c.as_mut_ptr().cast(), 16), Format::C64, beta) };
            (c, found.in_result, found.in_old_c)
        };
        assert_eq!(add([1.0, 2.0], [3.0, 4.0], Scalar::new(2.0, 1.0)), ([3.0, 13.0], false, false));
        assert_eq!(add([1.0, 2.0], [f64::INFINITY, 4.0], Scalar::ONE), ([f64::INFINITY, 6.0], true, true));
        assert_eq!(add([0.0, 0.0], [f64::MAX, 0.0], 2.0.into()), ([f64::INFINITY, 0.0], true, false));
    }
}
