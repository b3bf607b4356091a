//! LAPACK's routines, whole on a device.

mod accuracy;
mod capacity;
mod contract;
mod expert;
mod linear_models;
mod programs;
mod testers;
