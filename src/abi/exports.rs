//! The table that makes every exported routine: routines times types times spellings.

use super::arch::stub;
use super::entry::Entry;
use crate::call::{Elem, Kind, Routine};
use crate::host::spellings;
use crate::lapack::Driver;

/// Exports one routine in one spelling. LAPACK has no CBLAS form.
macro_rules! export {
    (Lapack $entry:tt $gate:ident $names:tt $position:literal Cblas $($rest:tt)*) => {};
    ($library:ident $entry:tt $gate:ident [$lower:tt $upper:tt] $position:literal $convention:ident $prefix:literal $suffix:literal lower) => {
        export!(@stub $entry $gate $position $convention $prefix $lower $suffix);
    };
    ($library:ident $entry:tt $gate:ident [$lower:tt $upper:tt] $position:literal $convention:ident $prefix:literal $suffix:literal upper) => {
        export!(@stub $entry $gate $position $convention $prefix $upper $suffix);
    };
    (@stub [$entry:expr] $gate:ident $position:literal $convention:ident $prefix:literal ($($name:expr),+) $suffix:literal) => {
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = concat!($prefix, $($name),+, $suffix))]
            extern "C" fn exported() {
                stub!($entry.symbol($position), $convention $gate)
            }
        };
    };
}

macro_rules! entry {
    (Blas $elem:ident $kind:ident) => {
        Entry::Blas(Routine::new(Elem::$elem, Kind::$kind))
    };
    (Lapack $elem:ident $driver:ident) => {
        Entry::Lapack(Elem::$elem, Driver::$driver)
    };
}

#[rustfmt::skip]
macro_rules! prefix {
    (S) => { "s" }; (D) => { "d" }; (C) => { "c" }; (Z) => { "z" };
}

macro_rules! routines {
    ($($library:ident $kind:ident $lower:literal $upper:literal $gate:ident [$($elem:ident)+];)+) => {$($(
        spellings!(export!($library [entry!($library $elem $kind)] $gate [(prefix!($elem), $lower) (stringify!($elem), $upper)]));
    )+)+};
}

// The fourth word says where the sizes are among the arguments: see `arch`.
routines! {
    Blas   Gemm  "gemm"  "GEMM"  general    [S D C Z];
    Blas   Symm  "symm"  "SYMM"  symmetric  [S D C Z];
    Blas   Hemm  "hemm"  "HEMM"  symmetric  [C Z];
    Blas   Syrk  "syrk"  "SYRK"  rank_k     [S D C Z];
    Blas   Herk  "herk"  "HERK"  rank_k     [C Z];
    Blas   Syr2k "syr2k" "SYR2K" rank_k     [S D C Z];
    Blas   Her2k "her2k" "HER2K" rank_k     [C Z];
    Blas   Trmm  "trmm"  "TRMM"  triangular [S D C Z];
    Blas   Trsm  "trsm"  "TRSM"  triangular [S D C Z];
    Lapack Getrf "getrf" "GETRF" getrf      [S D C Z];
    Lapack Getrs "getrs" "GETRS" solve      [S D C Z];
    Lapack Gesv  "gesv"  "GESV"  gesv       [S D C Z];
    Lapack Potrf "potrf" "POTRF" potrf      [S D C Z];
    Lapack Potrs "potrs" "POTRS" solve      [S D C Z];
    Lapack Posv  "posv"  "POSV"  posv       [S D C Z];
}

spellings!(export!(Blas [entry!(Blas Bf16 Gemm)] general [("sbgemm") ("SBGEMM")]));
export!(@stub [entry!(Blas I8 Gemm)] general 1 Cblas "offblas_" ("i8gemm") "");
