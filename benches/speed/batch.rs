//! Batched products.

pub fn run() {}
