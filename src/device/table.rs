//! Vendor functions and constants as tables, which a test compares with the vendors' own headers.

use crate::routine::Elem;

/// One vendor function, as we declare it.
pub struct Declaration {
    /// Its symbol for each vendor that the table serves. `?` and `#` stand for a type's letter, small and capital.
    pub symbols: &'static [&'static str],
    /// The Rust type and the size of each argument.
    pub arguments: &'static [(&'static str, usize)],
}

/// One vendor constant: its C expression, and the value that we use.
pub type Constant = (&'static str, i64);

/// Which of a table's symbols to look up.
#[derive(Clone, Copy)]
pub(super) struct Symbols {
    /// The position in each [`Declaration::symbols`].
    pub column: usize,
    /// The type's letter, or nothing.
    pub letter: &'static str,
}

impl Symbols {
    /// For a table that serves one vendor, and no type in particular.
    pub const PLAIN: Self = Self::in_column(0);

    pub const fn in_column(column: usize) -> Self {
        Self { column, letter: "" }
    }

    /// For a table whose first column has the names in real types, and whose second has those in complex ones.
    pub const fn by_field(elem: Elem) -> Self {
        Self::in_column(elem.is_complex() as usize).typed(elem)
    }

    pub const fn typed(self, elem: Elem) -> Self {
        Self { letter: elem.prefix(), ..self }
    }
}

/// The text in a buffer that C has filled.
pub(super) fn c_text(bytes: &[u8]) -> String {
    let before_nul = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(before_nul).trim().to_owned()
}

/// Declares a type for each kind of object that a vendor hands out as a pointer.
macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident;)+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[repr(transparent)]
        pub(in crate::device) struct $name(usize);
    )+};
}
pub(crate) use handles;

/// A symbol of a [`Declaration`] for the type with this letter.
pub fn typed_symbol(pattern: &str, letter: &str) -> String {
    pattern.replace('?', letter).replace('#', &letter.to_ascii_uppercase())
}

/// Declares a table of C functions that are looked up at run time. They return `int` unless they say otherwise.
macro_rules! functions {
    (@returns) => { libc::c_int };
    (@returns $returns:ty) => { $returns };
    (
        $(#[$doc:meta])*
        $name:ident $(<$generic:ident>)? {
            $($field:ident: $symbols:tt($($argument:ty),* $(,)?) $(-> $returns:ty)?;)+
        }
    ) => {
        $(#[$doc])*
        pub struct $name $(<$generic>)? {
            $(pub(in crate::device) $field:
                unsafe extern "C" fn($($argument),*) -> $crate::device::table::functions!(@returns $($returns)?)),+
        }

        impl $(<$generic>)? Copy for $name $(<$generic>)? {}

        impl $(<$generic>)? Clone for $name $(<$generic>)? {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl $(<$generic>)? $name $(<$generic>)? {
            /// What the table declares.
            pub const DECLARATIONS: &[$crate::device::table::Declaration] = &[$($crate::device::table::Declaration {
                symbols: &$symbols,
                arguments: &[$((stringify!($argument), size_of::<$argument>())),*],
            }),+];

            /// Looks up every function, or says which is missing.
            pub(in crate::device) fn load(
                library: $crate::sys::dl::Library,
                symbols: $crate::device::table::Symbols,
            ) -> Result<Self, String> {
                Ok(Self {$($field: {
                    let symbol = $crate::device::table::typed_symbol($symbols[symbols.column], symbols.letter);
                    let address = library.symbol(&symbol).ok_or_else(|| format!("it lacks {symbol}"))?;
                    // SAFETY: the vendor's header gives the symbol this signature.
                    unsafe { std::mem::transmute::<usize, unsafe extern "C" fn($($argument),*) -> _>(address) }
                }),+})
            }
        }
    };
}
pub(crate) use functions;

/// Declares vendor constants, each with the C expression that it must equal.
macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr, $c:literal;)+) => {
        $(pub(in crate::device) const $name: $type = $value;)+
        /// The constants that this back end relies on.
        pub const CONSTANTS: &[$crate::device::table::Constant] = &[$(($c, $name as i64)),+];
    };
}
pub(crate) use constants;
