//! The table's rows as values, and the enums that name them.

use super::argument::words::*;
use super::argument::{Arg, Array, Intent, Operand, Role, Size, Storage};
use super::elem::Elem;
use super::table::routines;

/// The most words that a row's arguments may take, with a hidden length for each flag. LAPACK's
/// longest lists, such as ggevx's, take 33.
pub const MOST_WORDS: usize = 36;

/// Level-3 routines that are cut into blocks in the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Family {
    /// gemm.
    General,
    /// symm and hemm.
    Symmetric,
    /// syrk, herk, syr2k, her2k and gemmtr, which write one triangle.
    RankK,
    /// trmm and trsm.
    Triangular,
}

/// A size, or the sum of two, by their positions among the Fortran arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct Bound {
    pub size: usize,
    pub plus: Option<usize>,
}

/// What the entry stub judges a call by: bounds on the sizes of its largest product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct Gate {
    pub rows: Bound,
    pub cols: usize,
    pub inner: Bound,
}

/// One row of the table.
#[derive(Debug)]
pub struct Row {
    /// Without a type's letter.
    pub name: &'static str,
    /// The types that it has.
    pub elems: &'static [Elem],
    /// The Fortran arguments in order. CBLAS puts the layout before them.
    pub arguments: &'static [Arg],
    /// What the stub judges a call by.
    pub gate: Gate,
    /// The matrices among the arguments, by operand.
    arrays: [Option<Array>; Operand::ALL.len()],
}

impl Row {
    /// Describes a routine. The gate names its rows, columns and inner dimension, each by one size or two.
    pub const fn new(
        name: &'static str,
        elems: &'static [Elem],
        arguments: &'static [Arg],
        gate: [&[Size]; 3],
    ) -> Self {
        let (mut arrays, mut words, mut position) = ([None; Operand::ALL.len()], arguments.len(), 0);
        while position < arguments.len() {
            if let Matrix(array) = arguments[position] {
                arrays[array.operand as usize] = Some(array);
            }
            if let Unread(real, complex) = arguments[position] {
                words += (if real > complex { real } else { complex }) as usize - 1;
            }
            words += arguments[position].is_flag() as usize;
            position += 1;
        }
        assert!(words <= MOST_WORDS, "the routine has too many arguments");
        assert!(gate[1].len() == 1, "a gate's columns are one size");
        let gate = Gate {
            rows: bound(arguments, gate[0]),
            cols: bound(arguments, gate[1]).size,
            inner: bound(arguments, gate[2]),
        };
        Self { name, elems, arguments, gate, arrays }
    }

    /// One of its matrices, if it has that.
    #[inline]
    pub const fn array(&self, operand: Operand) -> Option<Array> {
        self.arrays[operand as usize]
    }

    /// Whether this is among its arguments.
    #[inline]
    pub fn has(&self, arg: Arg) -> bool {
        self.arguments.contains(&arg)
    }

    /// Its Fortran arguments in one type.
    #[inline]
    pub fn arguments_in(&self, elem: Elem) -> impl Iterator<Item = Arg> {
        let present = self.arguments.iter().copied().filter(move |arg| arg.is_in(elem));
        present.map(|arg| if let IworkIfReal = arg { IWORK } else { arg })
    }

    /// What the routine does to a list, if it has that in this type.
    pub fn list(&self, role: Role, elem: Elem) -> Option<Intent> {
        [In, Out].into_iter().find(|&intent| self.has(List(role, intent)) && List(role, intent).is_in(elem))
    }

    /// Whether one of its matrices is Hermitian.
    pub fn is_hermitian(&self) -> bool {
        let mut storage = self.arrays.iter().flatten().map(|array| array.extent.storage);
        storage.any(|storage| matches!(storage, Storage::Hermitian | Storage::HermitianTriangle))
    }
}

const fn position(arguments: &[Arg], size: Size) -> usize {
    let mut position = 0;
    while !matches!(Size::given_by(arguments[position]), Some(given) if given as u8 == size as u8) {
        position += 1;
    }
    position
}

const fn bound(arguments: &[Arg], sizes: &[Size]) -> Bound {
    match *sizes {
        [size] => Bound { size: position(arguments, size), plus: None },
        [size, plus] => Bound { size: position(arguments, size), plus: Some(position(arguments, plus)) },
        _ => panic!("a bound is a size, or the sum of two"),
    }
}

/// Declares an enum with a variant for each of some rows.
macro_rules! rows {
    ($(#[$doc:meta])* $enum:ident { $($variant:ident $name:literal [$($elem:ident)+] ($($size:ident $(+ $plus:ident)?),+) $arguments:tt)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $enum {
            $(#[doc = $name] $variant),+
        }

        impl $enum {
            /// Every value, in the order of the discriminants.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// Its row of the table.
            #[inline]
            pub const fn row(self) -> &'static Row {
                const ROWS: &[Row] = &[$(Row::new($name, &[$(Elem::$elem),+], &$arguments, [$(&[Size::$size $(, Size::$plus)?]),+])),+];
                &ROWS[self as usize]
            }
        }
    };
}

/// Declares the enum of a section other than level 3's.
macro_rules! declare_section {
    (lapack $rows:tt) => {
        declare_section!(LapackKind "A LAPACK routine that we route, without its type." $rows);
    };
    (adapted $rows:tt) => {
        declare_section!(Adapted "A BLAS routine that is routed as level-3 calls, without its type." $rows);
    };
    (timed $rows:tt) => {
        declare_section!(Timed "A LAPACK routine that we only time, without its type." $rows);
    };
    ($enum:ident $doc:literal { $($variant:ident $name:literal $_upper:literal $elems:tt gate $gate:tt $arguments:tt)+ }) => {
        rows!(#[doc = $doc] $enum { $($variant $name $elems $gate $arguments)+ });
    };
}

macro_rules! declare {
    (
        blas { $($kind:ident $kind_name:literal $_kind_upper:literal $kind_elems:tt $family:ident $flops:literal gate $kind_gate:tt $kind_arguments:tt)+ }
        $($section:ident $rows:tt)+
    ) => {
        $(declare_section!($section $rows);)+
        rows!(
            /// A level-3 routine without its type: the `gemm` of `dgemm`.
            Kind { $($kind $kind_name $kind_elems $kind_gate $kind_arguments)+ }
        );

        impl Kind {
            /// The family that this belongs to.
            pub const fn family(self) -> Family {
                match self {
                    $(Self::$kind => Family::$family),+
                }
            }

            /// Its flops for each m n k, in a real type.
            pub const fn flops_per_term(self) -> f64 {
                match self {
                    $(Self::$kind => $flops as f64),+
                }
            }
        }
    };
}
routines!(declare);

impl Kind {
    /// Whether this is hemm, herk or her2k.
    pub fn is_hermitian(self) -> bool {
        self.row().is_hermitian()
    }

    /// Whether there is a second input matrix.
    pub const fn has_b(self) -> bool {
        self.row().array(Operand::B).is_some()
    }
}

impl LapackKind {
    /// Whether it is one of R's, which have 32-bit integers, one spelling and no `info`.
    pub const fn is_linpack(self) -> bool {
        matches!(self, Self::Qrdc2 | Self::Qrls)
    }
}

impl Adapted {
    /// The level-3 routine that computes it.
    pub const fn kind(self) -> Kind {
        match self {
            Self::Gemv | Self::Gemm3m | Self::GemmBatch | Self::GemmBatchStrided => Kind::Gemm,
            Self::Gemmt => Kind::Gemmtr,
            Self::Symv => Kind::Symm,
            Self::Hemv => Kind::Hemm,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows() -> impl Iterator<Item = &'static Row> {
        Kind::ALL.iter().map(|kind| kind.row()).chain(lapack_rows())
    }

    fn lapack_rows() -> impl Iterator<Item = &'static Row> {
        LapackKind::ALL.iter().filter(|kind| !kind.is_linpack()).map(|kind| kind.row())
    }

    #[test]
    fn each_matrix_is_followed_by_its_own_leading_dimension() {
        for row in rows() {
            for (position, &arg) in row.arguments.iter().enumerate() {
                if let Matrix(array) = arg {
                    assert_eq!(row.arguments[position + 1], [Lda, Ldb, Ldc][array.operand as usize], "{}", row.name);
                }
            }
        }
    }

    #[test]
    fn gates_point_at_the_sizes() {
        let (m, n) = (Bound { size: 4, plus: None }, 5);
        assert_eq!(Kind::Trsm.row().gate, Gate { rows: m, cols: n, inner: Bound { plus: Some(n), ..m } });
        assert_eq!(LapackKind::Posv.row().gate.rows, Bound { size: 1, plus: Some(2) });
    }

    #[test]
    fn every_routine_ends_with_info() {
        assert!(lapack_rows().all(|row| row.arguments.last() == Some(&Info)));
    }
}
