//! Running a LAPACK driver whole.
