//! The character arguments of BLAS and LAPACK.

use super::elem::Elem;

/// Declares a flag with the letter that Fortran gives each value and the number that CBLAS does.
macro_rules! flag {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $letter:literal $cblas:literal),+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $(#[doc = concat!("`", stringify!($letter), "`")] $variant),+
        }

        impl $name {
            /// Every value, in CBLAS's order.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The Fortran letter.
            pub const fn letter(self) -> u8 {
                match self {
                    $(Self::$variant => $letter),+
                }
            }

            /// The CBLAS number, which rocBLAS and CLBlast share.
            pub const fn cblas(self) -> i32 {
                match self {
                    $(Self::$variant => $cblas),+
                }
            }
        }
    };
}

flag!(
    /// Whether an operand is used as stored, transposed, or conjugated and transposed.
    Trans { N = b'N' 111, T = b'T' 112, C = b'C' 113 }
);
flag!(
    /// Which triangle is stored.
    Uplo { Upper = b'U' 121, Lower = b'L' 122 }
);
flag!(
    /// Whether a triangular matrix has ones on its diagonal.
    Diag { NonUnit = b'N' 131, Unit = b'U' 132 }
);
flag!(
    /// On which side the symmetric or triangular matrix stands.
    Side { Left = b'L' 141, Right = b'R' 142 }
);

impl Trans {
    /// What it means in a type: a real routine takes C as T.
    pub const fn in_type(self, elem: Elem) -> Self {
        match self {
            Self::C if !elem.is_complex() => Self::T,
            Self::N | Self::T | Self::C => self,
        }
    }
}

impl Uplo {
    /// The other triangle.
    pub const fn other(self) -> Self {
        match self {
            Self::Upper => Self::Lower,
            Self::Lower => Self::Upper,
        }
    }
}

impl Side {
    /// The other side.
    pub const fn other(self) -> Self {
        match self {
            Self::Left => Self::Right,
            Self::Right => Self::Left,
        }
    }
}
