//! LAPACK's drivers, whole on a device.

mod contract;
mod programs;
mod testers;
