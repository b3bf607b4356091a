//! The names that BLAS libraries give one routine.

use crate::routine::{Entry, Width};

/// How arguments are passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    /// Everything by address, flags as letters.
    Fortran,
    /// The layout first; integers, flags and real scalars by value.
    Cblas,
    /// The same, but that flags are letters. It has no workspaces, and returns `info`.
    Lapacke,
    /// The same with the workspaces.
    LapackeWork,
}

impl Convention {
    /// Whether it is one of LAPACKE's two.
    pub const fn is_lapacke(self) -> bool {
        matches!(self, Self::Lapacke | Self::LapackeWork)
    }
}

/// One way to write a routine's symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the columns of `spellings!`")]
pub struct Spelling {
    pub convention: Convention,
    pub prefix: &'static str,
    pub suffix: &'static str,
    pub upper_case: bool,
}

/// The table of spellings, handed row by row to another macro: its position, the convention, the
/// prefix, the suffix and the letter case.
macro_rules! spellings {
    ($row:ident!($($argument:tt)*)) => {
        // Reference BLAS, OpenBLAS, BLIS and MKL. The integers may have either width.
        $row!($($argument)* 0 Fortran "" "_" lower);
        $row!($($argument)* 1 Cblas "cblas_" "" lower);
        // OpenBLAS with 64-bit integers, as in NumPy 1, and the reference's 64-bit interface.
        $row!($($argument)* 2 Fortran "" "_64_" lower);
        $row!($($argument)* 3 Cblas "cblas_" "64_" lower);
        $row!($($argument)* 4 Cblas "cblas_" "_64" lower);
        // The SciPy and NumPy 2 wheels.
        $row!($($argument)* 5 Fortran "scipy_" "_" lower);
        $row!($($argument)* 6 Cblas "scipy_cblas_" "" lower);
        $row!($($argument)* 7 Fortran "scipy_" "_64_" lower);
        $row!($($argument)* 8 Cblas "scipy_cblas_" "64_" lower);
        // What MKL's headers declare for C.
        $row!($($argument)* 9 Fortran "" "" lower);
        $row!($($argument)* 10 Fortran "" "_64" lower);
        $row!($($argument)* 11 Fortran "" "" upper);
        $row!($($argument)* 12 Fortran "" "_64" upper);
        // LAPACKE: everybody's; OpenBLAS's with 64-bit integers; MKL's and the reference's with those; the wheels'.
        $row!($($argument)* 13 Lapacke "LAPACKE_" "" lower);
        $row!($($argument)* 14 LapackeWork "LAPACKE_" "_work" lower);
        $row!($($argument)* 15 Lapacke "LAPACKE_" "64_" lower);
        $row!($($argument)* 16 LapackeWork "LAPACKE_" "_work64_" lower);
        $row!($($argument)* 17 Lapacke "LAPACKE_" "_64" lower);
        $row!($($argument)* 18 LapackeWork "LAPACKE_" "_work_64" lower);
        $row!($($argument)* 19 Lapacke "scipy_LAPACKE_" "" lower);
        $row!($($argument)* 20 LapackeWork "scipy_LAPACKE_" "_work" lower);
        $row!($($argument)* 21 Lapacke "scipy_LAPACKE_" "64_" lower);
        $row!($($argument)* 22 LapackeWork "scipy_LAPACKE_" "_work64_" lower);
    };
}
pub(crate) use spellings;

/// One row of [`spellings!`] as a value.
macro_rules! spelling {
    ($convention:ident $prefix:literal $suffix:literal $case:ident) => {
        $crate::host::Spelling {
            convention: $crate::host::Convention::$convention,
            prefix: $prefix,
            suffix: $suffix,
            upper_case: matches!(stringify!($case).as_bytes(), b"upper"),
        }
    };
}

impl Spelling {
    /// The rows of the table.
    pub const COUNT: usize = 23;
    /// `dgemm_`.
    pub const FORTRAN: Self = spelling!(Fortran "" "_" lower);
    /// `cblas_dgemm`.
    pub const CBLAS: Self = spelling!(Cblas "cblas_" "" lower);

    /// Every spelling, the commonest first.
    pub fn all() -> Vec<Self> {
        let mut all = Vec::with_capacity(Self::COUNT);
        macro_rules! add {
            ($position:literal $($row:tt)+) => { all.push(spelling!($($row)+)) };
        }
        spellings!(add!());
        all
    }

    /// Whether we export `entry` in this spelling. LAPACK has no CBLAS form, and only what we route has LAPACKE's.
    pub fn suits(&self, entry: Entry) -> bool {
        match self.convention {
            _ if matches!(entry, Entry::Lapack(_, kind) if kind.is_linpack()) => *self == Self::FORTRAN,
            Convention::Fortran => true,
            Convention::Cblas => matches!(entry, Entry::Blas(_) | Entry::Adapted(..)),
            Convention::Lapacke | Convention::LapackeWork => matches!(entry, Entry::Lapack(..)),
        }
    }

    /// The symbol of a routine, given its plain name.
    pub fn name(&self, routine: impl std::fmt::Display) -> String {
        let name = format!("{}{routine}{}", self.prefix, self.suffix);
        if self.upper_case { name.to_ascii_uppercase() } else { name }
    }

    /// The width, where the name settles it.
    pub fn width(&self) -> Option<Width> {
        if self.suffix.contains("64") {
            Some(Width::Ilp64)
        } else {
            self.prefix.starts_with("scipy").then_some(Width::Lp64)
        }
    }

    /// The Fortran spelling in a library that has this one.
    pub fn fortran(&self) -> Self {
        let prefix = if self.prefix.starts_with("scipy") { "scipy_" } else { "" };
        Self { prefix, suffix: if self.suffix.contains("64") { "_64_" } else { "_" }, ..Self::FORTRAN }
    }
}
