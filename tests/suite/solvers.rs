//! Each vendor's LAPACK, called directly.
