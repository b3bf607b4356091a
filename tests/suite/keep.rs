//! Matrices that stay on the device between calls.
