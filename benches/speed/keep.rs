//! Matrices that stay on the device.

pub fn run() {}
