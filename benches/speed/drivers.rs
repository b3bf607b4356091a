//! LAPACK's drivers, whole on a device.

pub fn run() {}
