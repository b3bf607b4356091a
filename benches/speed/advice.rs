//! Advice from a CPU-only report, against what `auto` then takes.

pub fn run() {}
