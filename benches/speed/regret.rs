//! Regret: the time that a way of routing takes, over that of the best route for every call.

use crate::support::{self, operands, symbol, system, time_call};
use offblas::call::{Call, Elem, Family, Routine, Side};
use offblas::config::{Backend, Mode};
use offblas::device::{Class as Memory, Info, Vendor};
use offblas::model::learn::{Class, Learner};
use offblas::model::{DeviceSpeed, HostSpeed};
use offblas::plan::Limits;
use offblas::policy::{self, Route};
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

/// What a simulated machine really does. None of this is the model's formula: rates sag with each
/// small dimension, the slowest of three stages sets the pace, and the others partly show.
fn truth(call: &Call<()>, host: &HostSpeed, device: &DeviceSpeed, [host_scale, device_scale]: [f64; 2]) -> [f64; 2] {
    let (elem, (read, written)) = (call.routine.elem as usize, call.traffic_bytes());
    let sag =
        |half: f64| [call.m, call.n, call.k].iter().map(|&size| size as f64 / (size as f64 + half)).product::<f64>();
    let on_host =
        2e-6 + (call.flops() / (host.flops[elem] * sag(12.0))).hypot((read + 2.0 * written) / host.memory_rate);
    let solve = if call.family() == Family::Triangular { if call.side == Side::Left { 3.0 } else { 2.5 } } else { 1.0 };
    let stages = [
        solve * call.flops() / (device.flops[elem] * sag(60.0)),
        (read + 0.6 * written) / device.link_rate,
        (read + written) / device.copy_rate,
    ];
    let slowest = stages.into_iter().fold(0.0, f64::max);
    let hidden = ((read + written) / 3e8).powf(0.4).min(0.85);
    [on_host / host_scale, (1.2e-4 + slowest + (1.0 - hidden) * (stages.iter().sum::<f64>() - slowest)) / device_scale]
}

pub fn simulated() {
    const PASSES: usize = 30;
    println!(
        "simulated, each workload {PASSES} times in one process; the worst of nine machines with CPU and GPU at 0.5, 1 and 2 times their priors\n{HEADER}"
    );
    let machines = [
        ("H100", Backend::Cuda, Memory::Discrete, 32, 1200.0),
        ("RTX 4090", Backend::Cuda, Memory::Discrete, 16, 400.0),
        ("MI300X", Backend::Rocm, Memory::Discrete, 48, 1800.0),
        ("integrated", Backend::Oneapi, Memory::Integrated, 4, 140.0),
    ];
    for (name, backend, class, threads, double_gflops) in machines {
        // The prior of a host depends on the processor that this runs on; the simulation must not.
        let flops = Elem::ALL.map(|elem| double_gflops * if elem.is_double() { 1e9 } else { 2e9 });
        let host = HostSpeed { flops, ..HostSpeed::prior(true, threads) };
        let device =
            DeviceSpeed::prior(&Info { name: name.into(), ..Info::sketch(backend, Vendor::Intel, class) }, threads);
        let limits = Limits::of_memory(12 << 30);
        let mut prices = HashMap::new();
        let mut run = |calls: &[Call<()>], scales| {
            let (mut learner, mut used) = (Learner::default(), [false; 2]);
            let sample = |(index, call): (usize, &Call<()>)| {
                let (times, class) = (truth(call, &host, &device, scales), Class::of(call, (true, threads)));
                let Some(on_host) = policy::worthwhile_seconds(call, &host).ok().filter(|_| !policy::is_small(call))
                else {
                    return (*call, times, Route::Host);
                };
                let predicted = [
                    on_host,
                    *prices.entry(key(call)).or_insert_with(|| device.price(call, &limits).unwrap().total_seconds),
                ];
                let route = learner.choose(class, predicted, 0.0);
                // The clock sees a few percent of noise, an occasional stall, and a slow first call.
                let stall =
                    if index % 37 == 36 || !std::mem::replace(&mut used[route as usize], true) { 5.0 } else { 1.0 };
                learner.record(
                    class,
                    route,
                    predicted[route as usize],
                    times[route as usize] * stall * (1.0 + 0.04 * (index as f64).sin()),
                );
                (*call, times, route)
            };
            calls.iter().cycle().take(PASSES * calls.len()).enumerate().map(sample).collect::<Vec<_>>()
        };
        let scales = [0.5, 1.0, 2.0].into_iter().flat_map(|host| [0.5, 1.0, 2.0].map(|device| [host, device]));
        let scores = scales
            .map(|scales| score(&workloads(16384).iter().map(|(_, calls)| run(calls, scales)).collect::<Vec<_>>()));
        println!(
            "{name:<16}{}",
            row(scores
                .reduce(|a, b| std::array::from_fn(|rule| [0, 1].map(|index| a[rule][index].max(b[rule][index]))))
                .unwrap())
        );
    }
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
