//! LAPACK's drivers, whole on a device.

mod testers;
