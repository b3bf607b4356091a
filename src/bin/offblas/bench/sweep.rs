//! Timing growing products of each type and shape, within limits of time and memory.

use super::row::{Method, Row, Shape};
use crate::output::progress_bar;
use offblas::facade::{Call, Elem, Kind, Matrices, Routine, Testbed};

const ORDERS: [usize; 8] = [128, 256, 512, 1024, 2048, 4096, 8192, 16384];
/// A route leaves a series once a call takes this long: the next would take eight times that.
const LONG_SECONDS: f64 = 0.25;
/// No case has more than this in its three matrices and the copy of C.
const MOST_BYTES: f64 = 7e9;
/// No case begins after this long, so that the whole takes under five minutes.
const BUDGET_SECONDS: f64 = 180.0;
/// About so many elements of each result are checked.
pub const CHECKED_ELEMENTS: usize = 16;

/// The products of one type and shape, and which routes are still in it.
struct Series {
    shape: Shape,
    on_host: bool,
    on_device: bool,
}

impl Series {
    /// Times the next product, on the routes that are left.
    fn measure(&mut self, testbed: &mut Testbed, call: Call<()>) -> Result<Row, String> {
        let mut matrices = Matrices::random(&call);
        let host_seconds = self.on_host.then(|| testbed.host_seconds(&mut matrices));
        let plain = if self.on_device { testbed.plain(&mut matrices) } else { None };
        let emulated_seconds = if self.on_device { testbed.emulated_kernel_seconds(&mut matrices) } else { None };
        let offloaded_seconds = if self.on_device { testbed.offloaded_seconds(&mut matrices) } else { None };
        if host_seconds.is_some() || offloaded_seconds.is_some() {
            matrices.spot_check(CHECKED_ELEMENTS).map_err(|error| format!("{call} gave a wrong result: {error}"))?;
        }
        self.on_host = host_seconds.is_some_and(|seconds| seconds < LONG_SECONDS);
        self.on_device = offloaded_seconds.is_some_and(|seconds| seconds < LONG_SECONDS);

        let mut row = Row::new(call, self.shape);
        if let Some(seconds) = host_seconds {
            row.record(Method::Cpu, seconds);
        }
        if let Some(seconds) = offloaded_seconds {
            row.record(Method::Offblas, seconds);
        }
        if let Some(plain) = plain {
            row.record(Method::Plain, plain.serial_seconds);
            row.record(Method::Kernel, plain.kernel_seconds);
        }
        if let Some(seconds) = emulated_seconds {
            row.record(Method::Emulated, seconds);
        }
        Ok(row)
    }
}

fn fits_in_memory(call: &Call<()>) -> bool {
    let (read_bytes, written_bytes) = call.traffic_bytes();
    read_bytes + 2.0 * written_bytes <= MOST_BYTES
}

/// A row for each case that there was time and memory for, up to the flops of a square of order `up_to`.
pub fn measure(testbed: &mut Testbed, elems: &[Elem], up_to: usize) -> Result<Vec<Row>, String> {
    let orders: Vec<_> = ORDERS.into_iter().filter(|&order| order <= up_to).collect();
    let bar = progress_bar(Shape::ALL.len() * elems.len() * orders.len());
    let mut rows = Vec::new();
    for shape in Shape::ALL {
        for &elem in elems {
            let mut series = Series { shape, on_host: true, on_device: testbed.device().is_some() };
            for &order in &orders {
                let [m, n, k] = shape.sizes(order);
                let call = Call::shaped(Routine::new(elem, Kind::Gemm), m, n, k);
                bar.inc(1);
                let has_time = bar.elapsed().as_secs_f64() <= BUDGET_SECONDS;
                if (series.on_host || series.on_device) && fits_in_memory(&call) && has_time {
                    bar.set_message(call.to_string());
                    rows.push(series.measure(testbed, call)?);
                }
            }
        }
    }
    Ok(rows)
}
