//! LAPACK's routines, whole on a device.

mod accuracy;
mod capacity;
mod contract;
mod programs;
mod testers;
