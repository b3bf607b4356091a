//! The engine against the library that it drives. Measured, on oneMKL's CPU device.

use crate::support::{self, operands, race, symbol, time_call};
use offblas::op::Call;

pub fn against_mkl() {
    for isolate in ["1", "0"] {
        let settings = [("OFFBLAS_MODE", "always"), ("OFFBLAS_STRICT", "1"), ("OFFBLAS_ISOLATE", isolate)];
        print!("OFFBLAS_ISOLATE={isolate}: {}", support::output(support::child("engine", "oneapi").envs(settings)));
    }
}

pub fn child() {
    let held = operands(&Call::shaped("dgemm".parse().unwrap(), 3000, 3000, 3000));
    let ours = symbol(&support::library(), "dgemm_");
    time_call(ours, &held);
    // The very MKL that the bridge uses.
    let bridge = offblas::device::oneapi::bridge_path(offblas::config::settings()).unwrap();
    let mkl = symbol(bridge.to_str().unwrap(), "dgemm_");
    let [direct, through] = race(7, [&mut || time_call(mkl, &held), &mut || time_call(ours, &held)]);
    println!("n = 3000 dgemm: MKL {:.1} GFLOPS, through the engine {:.2} of that", 54.0 / direct, direct / through);
}
