//! Asking the kernel whether a range of memory has been written.
