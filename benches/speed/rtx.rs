//! Emulated doubles on the stand-in of `benches/h200`, given the rates that are published for an RTX 5080. Every figure
//! is simulated.

use crate::h200::{call_seconds, on_card};
use crate::support::{self, median, output};

const CARD: (&str, &str) = ("CARD_RTX_5080", "1");
/// The peer: a desktop's CPU.
const CPU_FLOPS: f64 = 800e9;
const ROUNDS: usize = 3;

/// A running card's dgemm, copies included.
pub fn main() {
    println!("simulated; dgemm on an RTX 5080, over a CPU of 800 GFLOPS");
    println!("    m     n     k   native  default  in the program  predicted for this host");
    for [m, n, k] in [[2048; 3], [4096; 3], [8192; 3], [8192, 8192, 512], [8192, 8192, 128]] {
        let cpu_seconds = 2.0 * (m * n * k) as f64 / CPU_FLOPS;
        let gain = |rounds, setting| {
            let seconds = |_| call_seconds(&support::library(), "always", [m, n, k, 0], &[CARD, setting]);
            cpu_seconds / median((0..rounds).map(seconds))
        };
        // The native kernel's time is the stand-in's own, and does not vary.
        let native = gain(1, ("OFFBLAS_EMULATE", "0"));
        let [default, inside] = ["1", "0"].map(|isolate| gain(ROUNDS, ("OFFBLAS_ISOLATE", isolate)));
        let explained =
            output(&mut on_card(support::COMMAND, &format!("explain dgemm {m} {n} {k} --gpu rtx5080 --json")));
        let explained: serde_json::Value = serde_json::from_str(&explained).unwrap();
        let predicted = cpu_seconds / explained["device_seconds"].as_f64().unwrap();
        println!("{m:>5} {n:>5} {k:>5} {native:>8.2} {default:>8.2} {inside:>15.2} {predicted:>24.2}");
    }
}
