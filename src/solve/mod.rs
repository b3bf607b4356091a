//! The short programs of vendor calls that compute LAPACK's drivers.
