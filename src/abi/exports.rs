//! Every exported routine: the table's rows, times their types, times the spellings.

use super::arch::{self, stub};
use super::binding::{self, Binding};
use super::symbol::Symbol;
use crate::host::{Convention, spellings};
use crate::routine::{Adapted, Elem, Entry, Kind, LapackKind, Routine, Timed, routines, type_letter};
use std::mem::offset_of;

/// A stub reads sizes from this many of the first arguments.
const REACHABLE_ARGUMENTS: usize = 6;
/// Stands for the second size of a bound that has only one.
const ABSENT: usize = 99;

/// Which of the words that are passed is the size at `position` of the Fortran list.
const fn word(position: Option<usize>, convention: Convention) -> usize {
    let Some(position) = position else { return ABSENT };
    assert!(position < REACHABLE_ARGUMENTS, "a stub cannot reach this size");
    match convention {
        Convention::Fortran => position,
        Convention::Cblas | Convention::Lapacke | Convention::LapackeWork => position + 1,
    }
}

/// Exports one stub. LAPACKE passes its sizes as CBLAS does.
macro_rules! export {
    ($name:expr, $entry:expr, $position:literal, Lapacke) => {
        export!($name, $entry, $position, Cblas);
    };
    ($name:expr, $entry:expr, $position:literal, LapackeWork) => {
        export!($name, $entry, $position, Cblas);
    };
    ($name:expr, $entry:expr, $position:literal, $convention:ident) => {
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = $name)]
            extern "C" fn exported() {
                std::arch::naked_asm!(
                    stub!($convention),
                    symbol = const Symbol::new($entry, $position).index(),
                    rows = const word(Some($entry.row().gate.rows.size), Convention::$convention),
                    rows_plus = const word($entry.row().gate.rows.plus, Convention::$convention),
                    cols = const word(Some($entry.row().gate.cols), Convention::$convention),
                    inner = const word(Some($entry.row().gate.inner.size), Convention::$convention),
                    inner_plus = const word($entry.row().gate.inner.plus, Convention::$convention),
                    absent = const ABSENT,
                    bindings = sym binding::BINDINGS,
                    trampoline = sym arch::trampoline,
                    next = const offset_of!(Binding, next),
                    first_caller = const offset_of!(Binding, first_caller),
                    caller_bytes = const offset_of!(Binding, caller_bytes),
                    gated_bytes = const offset_of!(Binding, gated_bytes),
                    ungated_bytes = const offset_of!(Binding, ungated_bytes),
                    first_thread = const offset_of!(Binding, first_thread),
                    first_threads_calls = const offset_of!(Binding, first_threads_calls),
                    area_limit = const offset_of!(Binding, area_limit),
                    work_limit = const offset_of!(Binding, work_limit),
                    target = const offset_of!(Binding, target),
                    cells = const offset_of!(Binding, cells),
                    multiplier = const binding::CELL_MULTIPLIER,
                    shift = const u32::BITS - binding::CELL_BITS,
                )
            }
        };
    };
}

/// Exports one routine in one row of the spellings, if that suits it: see `Spelling::suits`.
macro_rules! spelt {
    (Lapack $entry:tt $lower:tt $upper:tt $position:literal Cblas $($rest:tt)*) => {};
    // Without groups there may be no arrays of sizes, so the stub must not follow their addresses.
    (Groups $entry:tt $lower:tt $upper:tt $position:literal Fortran $($rest:tt)*) => {
        spelt!(Blas $entry $lower $upper $position Cblas $($rest)*);
    };
    (Groups $($rest:tt)*) => {
        spelt!(Blas $($rest)*);
    };
    (Timed $entry:tt $lower:tt $upper:tt $position:literal Cblas $($rest:tt)*) => {};
    (Blas $entry:tt $lower:tt $upper:tt $position:literal Lapacke $($rest:tt)*) => {};
    (Blas $entry:tt $lower:tt $upper:tt $position:literal LapackeWork $($rest:tt)*) => {};
    (Timed $entry:tt $lower:tt $upper:tt $position:literal Lapacke $($rest:tt)*) => {};
    (Timed $entry:tt $lower:tt $upper:tt $position:literal LapackeWork $($rest:tt)*) => {};
    ($library:ident [$entry:expr] [$lower:expr] $upper:tt $position:literal $convention:ident $prefix:literal $suffix:literal lower) => {
        export!(concat!($prefix, $lower, $suffix), $entry, $position, $convention);
    };
    ($library:ident [$entry:expr] $lower:tt [$upper:expr] $position:literal $convention:ident $prefix:literal $suffix:literal upper) => {
        export!(concat!($prefix, $upper, $suffix), $entry, $position, $convention);
    };
}

/// Exports one routine in one type, in every spelling.
macro_rules! typed {
    ($library:ident $entry:tt $elem:ident $lower:literal $upper:literal) => {
        spellings!(spelt!($library $entry [concat!(type_letter!($elem), $lower)] [concat!(stringify!($elem), $upper)]));
    };
}

/// Exports a section other than level 3's, given its library, its variant of `Entry` and its enum.
macro_rules! export_section {
    ($library:ident $section:ident $enum:ident { $($row:ident $lower:literal $upper:literal [$($elem:ident)+] gate $_gate:tt $_arguments:tt)+ }) => {
        $($(in_section!($library $row [Entry::$section(Elem::$elem, $enum::$row)] $elem $lower $upper);)+)+
    };
}

/// Exports one type of one of those rows.
macro_rules! in_section {
    (Blas GemmBatch $($rest:tt)+) => { typed!(Groups $($rest)+); };
    (Lapack Qrdc2 [$entry:expr] $($rest:tt)+) => { export!("dqrdc2_", $entry, 0, Fortran); };
    (Lapack Qrls [$entry:expr] $($rest:tt)+) => { export!("dqrls_", $entry, 0, Fortran); };
    ($library:ident $_row:ident $($rest:tt)+) => { typed!($library $($rest)+); };
}

macro_rules! export_table {
    (
        blas { $($kind:ident $kind_lower:literal $kind_upper:literal [$($kind_elem:ident)+] $_family:ident $_flops:literal gate $_kind_gate:tt $_kind_arguments:tt)+ }
        lapack $lapack_routines:tt
        adapted $adapted:tt
        timed $timed:tt
    ) => {
        $($(typed!(Blas [Entry::Blas(Routine::new(Elem::$kind_elem, Kind::$kind))] $kind_elem $kind_lower $kind_upper);)+)+
        export_section!(Lapack Lapack LapackKind $lapack_routines);
        export_section!(Blas Adapted Adapted $adapted);
        export_section!(Timed Timed Timed $timed);
    };
}
routines!(export_table);

// The two products of mixed precision. The second is ours, and has only a CBLAS form.
spellings!(spelt!(Blas[Entry::Blas(Routine::new(Elem::Bf16, Kind::Gemm))]["sbgemm"]["SBGEMM"]));
export!("offblas_i8gemm", Entry::Blas(Routine::new(Elem::I8, Kind::Gemm)), 1, Cblas);
