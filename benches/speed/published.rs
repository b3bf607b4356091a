//! The model against timings that others have published. The folder holds `cocopelia-v100`, the
//! logs of p-anastas/CoCopeLia_gemm, and `paralia-silver1`, those of p-anastas/PARALiA-Framework.

use crate::support::median;
use offblas::config::{Backend, Settings};
use offblas::device::{Class, Info, Vendor};
use offblas::op::{Call, Operation};
use offblas::plan::{Limits, Plan, Variant};
use offblas::policy::{self, CopySpeed, DeviceModel, DeviceSpeed, HostSpeed, Machine, Rules, simulate};
use offblas::sys::simd::Simd;
use std::path::Path;

const LIMITS: Limits = Limits::of_memory(16 << 30);

/// The rows of the file whose name begins with `prefix`.
fn rows(folder: &Path, prefix: &str) -> Vec<Vec<f64>> {
    let path = offblas::sys::list(folder)
        .into_iter()
        .find(|path| offblas::sys::is_named(path, prefix))
        .unwrap_or_else(|| panic!("no {prefix}* in {}", folder.display()));
    std::fs::read_to_string(path)
        .unwrap()
        .lines()
        .map(|line| line.split(',').map(|cell| cell.trim().parse().unwrap()).collect())
        .collect()
}

/// The rate of the last and largest product in a file.
fn kernel_rate(rows: &[Vec<f64>]) -> f64 {
    let row = rows.last().unwrap();
    2.0 * row[0] * row[1] * row[2] / row[3]
}

/// A card of which only these two rates are known. The runs began and ended in pinned memory.
fn model(flops: f64, link_rate: f64) -> DeviceModel {
    let prior = DeviceSpeed::prior(&Info::sketch(Backend::Cuda, Vendor::Nvidia, Class::Discrete), 1);
    DeviceModel::new(
        DeviceSpeed { flops: [flops; 6], link_rate, copy: CopySpeed::flat(1, f64::INFINITY), ..prior },
        LIMITS,
    )
}

/// The price of the route that the runs took, on which C goes up too.
fn uploading_c(model: &DeviceModel, call: &Call<()>) -> f64 {
    let plan = Plan::new(&Operation::Blas(*call), &LIMITS, Variant::PLAIN).unwrap();
    simulate(&plan, model.speed(), &LIMITS).unwrap().total_seconds
}

fn call(routine: &str, row: &[f64]) -> Call<()> {
    Call {
        beta: 1.0.into(),
        ..Call::shaped(routine.parse().unwrap(), row[0] as usize, row[1] as usize, row[2] as usize)
    }
}

pub fn main(folder: &Path) {
    let first = folder.join("cocopelia-v100");
    let link = rows(&first, "cublasSet_Get_to-0").pop().unwrap();
    for name in ["Dgemm", "Sgemm"] {
        let model = model(kernel_rate(&rows(&first, &format!("cublas{name}"))), 8.0 * link[0] * link[0] / link[1]);
        let runs = rows(&first, &format!("CoCopeLia_{name}")).into_iter().filter(|row| row[4..7] == [1.0; 3]);
        let errors: Vec<_> =
            runs.map(|row| (uploading_c(&model, &call(name, &row)) / row[8] - 1.0).abs() * 100.0).collect();
        println!(
            "V100 {name}, {} overlapped runs: median error {:.1} %, largest {:.1} %",
            errors.len(),
            median(errors.clone()),
            errors.iter().fold(0.0, |a, &b| b.max(a))
        );
    }

    let rules = Rules::new(&Settings::parse([("OFFBLAS_MODE", "auto")]));
    let second = folder.join("paralia-silver1");
    let cpu = rows(&second, "cublasDgemm_dev--1");
    let host = HostSpeed { flops: [kernel_rate(&cpu); 6], ..HostSpeed::prior(Simd::Fma, 16) };
    for (device, name) in [(0, "V100"), (2, "weak FP64")] {
        let [kernels, up, down] = [
            format!("cublasDgemm_dev-{device}"),
            format!("CoCoMemcpy2DAsync_to-{device}"),
            format!("CoCoMemcpy2DAsync_to--1_from-{device}"),
        ]
        .map(|prefix| rows(&second, &prefix));
        let link = up.last().unwrap();
        let model = model(kernel_rate(&kernels), 8.0 * link[0] * link[1] / link[2]);
        let mut losses = Vec::new();
        for row in &cpu {
            let at = |rows: &[Vec<f64>], column: usize| {
                rows.iter().find(|other| other[0] == row[0]).map(|other| other[column])
            };
            let (Some(kernel), Some(up), Some(down)) = (at(&kernels, 3), at(&up, 2), at(&down, 2)) else { continue };
            let (measured, call) = ([row[3], 3.0 * up + kernel + down], call("dgemm", row));
            let loss = |host| {
                let goes = policy::decide(&Operation::Blas(call), &Machine::at_rest(&rules, host, Some(&model), 1))
                    .verdict
                    .goes();
                measured[usize::from(goes)] / measured[0].min(measured[1])
            };
            let timed = HostSpeed { flops: [call.flops() / measured[0]; 6], memory_rate: f64::INFINITY };
            losses.push([host, timed].map(loss));
        }
        for (column, knowledge) in ["from its peak rate", "once its calls have been timed"].into_iter().enumerate() {
            let right = losses.iter().filter(|loss| loss[column] == 1.0).count();
            let worst = losses.iter().map(|loss| loss[column]).fold(1.0, f64::max);
            let sizes = losses.len();
            println!(
                "{name} against its CPU, {knowledge}: the faster route at {right} of {sizes} sizes, at worst {worst:.2}"
            );
        }
    }
}
