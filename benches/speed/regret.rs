//! Regret: the time that a way of routing takes, over that of the best route for every call.

use crate::support::{self, operands, symbol, system, time_call};
use offblas::config::Mode;
use offblas::op::Call;
use offblas::policy::Route;
use offblas::routine::Routine;
use std::collections::HashMap;

/// Calls that real programs made, as `shapes/record` wrote them down: routine, m, n, k, repeats.
const RECORDED: [(&str, &str); 4] = [
    ("NumPy", include_str!("../shapes/numpy.txt")),
    ("scikit-learn", include_str!("../shapes/sklearn.txt")),
    ("HPL", include_str!("../shapes/hpl.txt")),
    ("LAPACK QR", include_str!("../shapes/qr.txt")),
];

type Key = (Routine, [usize; 3]);

fn key(call: &Call<()>) -> Key {
    (call.routine, [call.m, call.n, call.k])
}

/// The recorded programs, then squares, panels and tall products up to the flops of this order.
fn workloads(largest: usize) -> Vec<(&'static str, Vec<Call<()>>)> {
    let parse = |line: &str| {
        let words: Vec<_> = line.split(' ').collect();
        let [m, n, k, repeats] = [1, 2, 3, 4].map(|index| words[index].parse().unwrap());
        vec![Call::shaped(words[0].parse().unwrap(), m, n, k); repeats]
    };
    let series = |sizes: fn(usize) -> [usize; 3]| {
        let orders = std::iter::successors(Some(64), |n| Some(n * 3 / 2)).take_while(|&n| n <= largest);
        orders.map(sizes).flat_map(|[m, n, k]| [Call::shaped("dgemm".parse().unwrap(), m, n, k); 3]).collect()
    };
    let mut workloads = RECORDED.map(|(name, text)| (name, text.lines().flat_map(parse).collect())).to_vec();
    workloads.extend([
        ("squares", series(|n| [n; 3])),
        ("panels", series(|n| [3 * n, 3 * n, n / 9])),
        ("tall", series(|n| [n / 4, n / 4, 16 * n])),
    ]);
    workloads
}

/// One call's true times on host and device, and the route that `auto` gave it.
type Sample = (Call<()>, [f64; 2], Route);

/// The mean over the workloads, and the worst, of the regret of: `auto`; the one M*N threshold that is
/// best for all the workloads together; and the rule cbrt(m n k) >= 500.
fn score(workloads: &[Vec<Sample>]) -> [[f64; 2]; 3] {
    let regret = |on_device: &dyn Fn(&Sample) -> bool| {
        let of = |samples: &Vec<Sample>| {
            let total = |time: &dyn Fn(&Sample) -> f64| samples.iter().map(time).sum::<f64>();
            total(&|sample| sample.1[usize::from(on_device(sample))])
                / total(&|(_, [host, device], _)| host.min(*device))
        };
        let each: Vec<_> = workloads.iter().map(of).collect();
        [each.iter().sum::<f64>() / each.len() as f64, each.into_iter().fold(0.0, f64::max)]
    };
    let thresholds = (0..130).map(|step| regret(&|(call, ..)| call.area() as f64 >= 2_f64.powf(f64::from(step) / 4.0)));
    let cube_rule = regret(&|(call, ..)| call.area() * call.k as u64 >= 500_u64.pow(3));
    [regret(&|sample| sample.2 == Route::Device), thresholds.min_by(|a, b| a[0].total_cmp(&b[0])).unwrap(), cube_rule]
}

const HEADER: &str = "mean (worst workload)        auto   best threshold      cbrt >= 500";

fn row(scores: [[f64; 2]; 3]) -> String {
    scores.map(|[mean, worst]| format!("{mean:>9.3} ({worst:>5.2})")).concat()
}

pub fn measured() {
    println!("measured: the routes that auto took in one pass, costed at each route's measured time\n{HEADER}");
    for (name, blas, backend) in [
        ("reference+oneMKL", "blas/libblas.so.3", "oneapi"),
        ("OpenBLAS+PoCL", "openblas-pthread/libopenblas.so.0", "opencl"),
    ] {
        let settings =
            [("OFFBLAS_HOST", system(blas)), ("OFFBLAS_MODE", "auto".into()), ("OFFBLAS_STRICT", "1".into())];
        print!("{name:<16}{}", support::output(support::child("regret", backend).envs(settings)));
    }
}

pub fn child() {
    let library = support::library();
    // SAFETY: these are the functions' types in offblas.h.
    let (set_mode, get_counters) = unsafe {
        use std::mem::transmute;
        (
            transmute::<usize, extern "C" fn(i32)>(symbol(&library, "offblas_set_mode")),
            transmute::<usize, extern "C" fn(usize, &mut [u64; 3])>(symbol(&library, "offblas_get_counters")),
        )
    };
    let mut held = None;
    let mut run = |call: &Call<()>| {
        held.take_if(|(last, _)| *last != key(call));
        let (_, operands) = held.get_or_insert_with(|| (key(call), operands(call)));
        time_call(symbol(&library, &format!("{}_", call.routine)), operands)
    };
    let device_calls = || {
        let mut counters = [0; 3];
        get_counters(0, &mut counters);
        counters[1]
    };
    let workloads = workloads(800);
    let mut route = |call: &Call<()>| {
        let before = device_calls();
        run(call);
        if device_calls() > before { Route::Device } else { Route::Host }
    };
    let routes: Vec<Vec<_>> = workloads.iter().map(|(_, calls)| calls.iter().map(&mut route).collect()).collect();
    let mut times = HashMap::new();
    let mut sample = |(call, route): (&Call<()>, Route)| {
        let measure = |mode: Mode| {
            set_mode(mode as i32);
            run(call).min(run(call))
        };
        (*call, *times.entry(key(call)).or_insert_with(|| [Mode::Never, Mode::Always].map(measure)), route)
    };
    println!(
        "{}",
        row(score(
            &workloads
                .iter()
                .zip(routes)
                .map(|((_, calls), routes)| calls.iter().zip(routes).map(&mut sample).collect())
                .collect::<Vec<_>>()
        ))
    );
}
