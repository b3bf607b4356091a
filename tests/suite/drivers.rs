//! LAPACK's drivers, whole on a device.

mod accuracy;
mod capacity;
mod contract;
mod programs;
mod testers;
