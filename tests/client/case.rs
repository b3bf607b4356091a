//! A random level-3 call, made by name and again on the reference BLAS. Nothing here comes from offblas.

use proptest::prelude::*;
use proptest::sample::select;
use std::ffi::{CString, c_void};
use std::sync::LazyLock;

pub const KINDS: [&str; 9] = ["gemm", "symm", "hemm", "syrk", "herk", "syr2k", "her2k", "trmm", "trsm"];
/// The prefix, the suffix, and whether integers have 64 bits.
const FORTRAN: [(&str, &str, bool); 6] = [
    ("", "_", false),
    ("", "_64_", true),
    ("scipy_", "_", false),
    ("scipy_", "_64_", true),
    ("", "", false),
    ("", "_64", true),
];
const CBLAS: [(&str, &str, bool); 5] = [
    ("cblas_", "", false),
    ("cblas_", "64_", true),
    ("cblas_", "_64", true),
    ("scipy_cblas_", "", false),
    ("scipy_cblas_", "64_", true),
];

pub fn symbol(library: usize, name: &str) -> usize {
    // SAFETY: the handle is null or open, and the name is a C string.
    let address = unsafe { libc::dlsym(library as *mut c_void, CString::new(name).unwrap().as_ptr()) };
    assert!(!address.is_null(), "{name} is missing");
    address as usize
}

/// Bound to itself, so that its CBLAS does not call offblas.
static REFERENCE: LazyLock<usize> = LazyLock::new(|| {
    let path = CString::new(format!("/usr/lib/{}-linux-gnu/blas/libblas.so.3", std::env::consts::ARCH)).unwrap();
    // SAFETY: the path is a C string.
    let library = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_DEEPBIND) };
    assert!(!library.is_null(), "the reference BLAS (libblas3) is missing");
    library as usize
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Fortran,
    Row,
    Column,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub kind: &'static str,
    pub elem: char,
    pub layout: Layout,
    pub spelling: usize,
    /// Side, uplo, transa, transb and diag, each as an index into its values.
    pub flags: [usize; 5],
    pub sizes: [usize; 3],
    pub padding: [usize; 3],
    pub alpha: [f64; 2],
    pub beta: [f64; 2],
}

pub fn cases(largest: usize) -> impl Strategy<Value = Case> {
    let size = || prop_oneof![1 => 0..3_usize, 9 => 1..=largest];
    let scalar = || prop_oneof![1 => Just([0.0, 0.0]), 2 => Just([1.0, 0.0]), 1 => Just([-1.0, 0.0]), 5 => [0.25..2.0, -2.0..2.0]];
    let names = (
        select(&KINDS[..]),
        select(&['s', 'd', 'c', 'z'][..]),
        select(&[Layout::Fortran, Layout::Row, Layout::Column][..]),
        0..60_usize,
    );
    let flags = [0..2_usize, 0..2, 0..3, 0..3, 0..2];
    (names, flags, [size(), size(), size()], [0..4_usize, 0..4, 0..4], scalar(), scalar()).prop_map(
        |((kind, elem, layout, spelling), flags, sizes, padding, alpha, beta)| {
            Case { kind, elem, layout, spelling, flags, sizes, padding, alpha, beta }.valid()
        },
    )
}

/// Memory that ends where the matrix ends, at a page that cannot be touched.
struct Guarded {
    mapping: *mut c_void,
    mapped_bytes: usize,
    start: *mut u8,
    bytes: usize,
}

impl Guarded {
    fn new(contents: &[u8], writable: bool) -> Self {
        const PAGE: usize = 1 << 16;
        let usable = contents.len().next_multiple_of(PAGE);
        // SAFETY: a fresh mapping, written only within its usable part.
        unsafe {
            let mapping = libc::mmap(
                std::ptr::null_mut(),
                usable + PAGE,
                libc::PROT_NONE,
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
                -1,
                0,
            );
            libc::mprotect(mapping, usable, libc::PROT_READ | libc::PROT_WRITE);
            let start = mapping.cast::<u8>().add(usable - contents.len());
            start.copy_from(contents.as_ptr(), contents.len());
            if !writable {
                libc::mprotect(mapping, usable, libc::PROT_READ);
            }
            Self { mapping, mapped_bytes: usable + PAGE, start, bytes: contents.len() }
        }
    }

    fn contents(&self) -> &[u8] {
        // SAFETY: these are the bytes that `new` wrote.
        unsafe { std::slice::from_raw_parts(self.start, self.bytes) }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        unsafe { libc::munmap(self.mapping, self.mapped_bytes) };
    }
}

impl Case {
    /// Bends random choices into a call that BLAS accepts.
    pub fn valid(mut self) -> Self {
        let hermitian = self.kind.starts_with("he");
        if hermitian && !self.is_complex() {
            self.elem = if self.elem == 's' { 'c' } else { 'z' };
        }
        if self.is_rank_k() {
            self.sizes[0] = self.sizes[1];
            if self.flags[2] != 0 && self.is_complex() {
                self.flags[2] = if hermitian { 2 } else { 1 };
            }
        } else if self.kind != "gemm" {
            self.sizes[2] = self.sizes[self.flags[0]];
        }
        self
    }

    fn is_complex(&self) -> bool {
        "cz".contains(self.elem)
    }

    fn is_rank_k(&self) -> bool {
        self.kind.ends_with('k')
    }

    fn real_bytes(&self) -> usize {
        if "sc".contains(self.elem) { 4 } else { 8 }
    }

    /// Whether there is a product to offload.
    pub fn has_product(&self) -> bool {
        !self.sizes.contains(&0) && self.alpha[0] != 0.0
    }

    /// Writes one element of the case's type.
    fn encode_into(&self, value: [f64; 2], element: &mut [u8]) {
        for (part, bytes) in value.into_iter().zip(element.chunks_mut(self.real_bytes())) {
            match bytes.len() {
                4 => bytes.copy_from_slice(&(part as f32).to_le_bytes()),
                _ => bytes.copy_from_slice(&part.to_le_bytes()),
            }
        }
    }

    fn encode(&self, value: [f64; 2]) -> Vec<u8> {
        let mut element = vec![0; self.real_bytes() * (1 + usize::from(self.is_complex()))];
        self.encode_into(value, &mut element);
        element
    }

    /// Matrix 0, 1 or 2, and its leading dimension. Whatever must not be read is NaN.
    fn matrix(&self, which: usize) -> (Vec<u8>, usize) {
        let ([m, n, k], [_, lower, transa, transb, unit]) = (self.sizes, self.flags);
        let (triangular, stored) =
            (self.kind.starts_with("tr"), |trans, rows, cols| if trans == 0 { (rows, cols) } else { (cols, rows) });
        let ((rows, cols), half) = match which {
            0 | 1 if self.is_rank_k() => (stored(transa, n, k), false),
            0 if self.kind == "gemm" => (stored(transa, m, k), false),
            1 if self.kind == "gemm" => (stored(transb, k, n), false),
            0 => ((k, k), true),
            _ => ((m, n), self.is_rank_k()),
        };
        let (inner, outer) = if self.layout == Layout::Row { (cols, rows) } else { (rows, cols) };
        let (ld, size) = (inner.max(1) + self.padding[which], self.encode([0.0; 2]).len());
        let mut bytes = vec![0xff; if inner * outer == 0 { 0 } else { ((outer - 1) * ld + inner) * size }];
        let unread = if which == 2 && !triangular { self.beta[0] == 0.0 } else { self.alpha[0] == 0.0 };
        for (row, col) in (0..rows).flat_map(|row| (0..cols).map(move |col| (row, col))).filter(|_| !unread) {
            let noise =
                |salt: usize| ((row * 131 + col * 71 + which * 17 + salt) * 2_654_435_761 % 2003) as f64 / 1001.0 - 1.0;
            let value = match (half, row == col) {
                (true, false) if (row > col) != (lower == 1) => continue,
                (true, true) if triangular && unit == 1 => continue,
                (true, true) if triangular => [2.5 + noise(0), noise(1)],
                (true, false) if triangular => [noise(0), noise(1)].map(|part| part / k as f64),
                _ => [noise(0), noise(1)],
            };
            let at = if self.layout == Layout::Row { row * ld + col } else { row + col * ld } * size;
            self.encode_into(value, &mut bytes[at..at + size]);
        }
        (bytes, ld)
    }

    /// Calls `function`, and gives what C holds afterwards.
    fn call(&self, function: usize, wide: bool, matrices: &[(Vec<u8>, usize); 3]) -> Guarded {
        let [a, b, c] = [0, 1, 2].map(|which| Guarded::new(&matrices[which].0, which == 2));
        let by_value = self.layout != Layout::Fortran;
        let (mut words, mut floats, mut held) = (Vec::new(), Vec::new(), Vec::new());
        words.extend(by_value.then_some(if self.layout == Layout::Row { 101 } else { 102 }));
        let signature = match self.kind {
            "gemm" => "23mnkxAaBbyCc",
            "symm" | "hemm" => "01mnxAaBbyCc",
            "syrk" | "herk" => "12nkxAayCc",
            "syr2k" | "her2k" => "12nkxAaBbyCc",
            _ => "0124mnxAaCc",
        };
        for letter in signature.chars() {
            // A narrow integer's upper half is not the callee's to read.
            let integer = |value: usize| if wide { value } else { value | 0xdead << 32 };
            let (value, bytes) = match letter {
                '0'..='4' => {
                    let index = letter as usize - '0' as usize;
                    let fortran = ["LR", "UL", "NTC", "NTC", "NU"][index].as_bytes()[self.flags[index]]
                        | if self.spelling >= 30 { 0x20 } else { 0 };
                    (Some([141, 121, 111, 111, 131][index] + self.flags[index]), vec![fortran])
                }
                'A' | 'B' | 'C' => {
                    words.push([&a, &b, &c][letter as usize - 'A' as usize].start as usize);
                    continue;
                }
                'x' | 'y' => {
                    let scalar = self.encode(if letter == 'x' { self.alpha } else { self.beta });
                    if by_value && (!self.is_complex() || self.kind == "herk" || self.kind == "her2k" && letter == 'y')
                    {
                        floats.push(f64::from_le_bytes(std::array::from_fn(|index| {
                            scalar.get(index).copied().unwrap_or(0)
                        })));
                        continue;
                    }
                    (None, scalar)
                }
                _ => {
                    let value = integer(
                        "mnk"
                            .find(letter)
                            .map_or_else(|| matrices[letter as usize - 'a' as usize].1, |index| self.sizes[index]),
                    );
                    (Some(value), value.to_le_bytes().into())
                }
            };
            words.push(value.filter(|_| by_value).unwrap_or(bytes.as_ptr() as usize));
            held.push(bytes);
        }
        words.resize(16, 1);
        floats.resize(2, 0.0);
        let w = words;
        // SAFETY: these are the routine's arguments in order, and both supported ABIs let a callee ignore more.
        unsafe {
            let function = std::mem::transmute::<usize, unsafe extern "C" fn(f64, f64, ...)>(function);
            function(
                floats[0], floats[1], w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12],
                w[13], w[14], w[15],
            );
        }
        c
    }

    /// Makes the call by name, and compares every byte of C with what the reference makes of it.
    pub fn check(&self) -> Result<(), String> {
        let spellings: &[_] = if self.layout == Layout::Fortran { &FORTRAN } else { &CBLAS };
        let name = |(prefix, suffix, _): (&str, &str, bool)| format!("{prefix}{}{}{suffix}", self.elem, self.kind);
        let (spelling, matrices) =
            (spellings[self.spelling % spellings.len()], [0, 1, 2].map(|which| self.matrix(which)));
        let expected = self.call(symbol(*REFERENCE, &name(spellings[0])), false, &matrices);
        let got = self.call(symbol(0, &name(spelling)), spelling.2, &matrices);

        let decode = |bytes: &[u8]| {
            bytes.try_into().map_or_else(|_| f32::from_le_bytes(bytes.try_into().unwrap()).into(), f64::from_le_bytes)
        };
        let epsilon = if self.real_bytes() == 4 { f32::EPSILON.into() } else { f64::EPSILON };
        // Each of up to 2k terms is at most 8 in size, and random roundings add up as a square root.
        let tolerance = 32.0 * epsilon * (self.sizes[2] + 4) as f64;
        let pairs = got.contents().chunks(self.real_bytes()).zip(expected.contents().chunks(self.real_bytes()));
        match pairs.enumerate().find(|(_, (got, expected))| {
            got != expected
                && (decode(got) - decode(expected)).abs().partial_cmp(&tolerance).is_none_or(|order| order.is_gt())
        }) {
            Some((index, (got, expected))) => {
                Err(format!("{}: number {index} of C is {}, not {}", name(spelling), decode(got), decode(expected)))
            }
            None => Ok(()),
        }
    }
}
