//! The numbers that cuBLAS and cuSOLVER give to BLAS's flags.

use super::api;
use crate::routine::{Diag, Side, Trans, Uplo};
use libc::c_int;

pub fn operation(trans: Trans) -> c_int {
    match trans {
        Trans::N => api::OP_N,
        Trans::T => api::OP_T,
        Trans::C => api::OP_C,
    }
}

pub fn side(side: Side) -> c_int {
    match side {
        Side::Left => api::SIDE_LEFT,
        Side::Right => api::SIDE_RIGHT,
    }
}

pub fn fill(uplo: Uplo) -> c_int {
    match uplo {
        Uplo::Lower => api::FILL_LOWER,
        Uplo::Upper => api::FILL_UPPER,
    }
}

pub fn diagonal(diag: Diag) -> c_int {
    match diag {
        Diag::NonUnit => api::DIAG_NON_UNIT,
        Diag::Unit => api::DIAG_UNIT,
    }
}
