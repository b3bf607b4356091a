//! LAPACK's drivers, whole on a device.

mod accuracy;
mod contract;
mod programs;
mod testers;
