//! The cost model and its learning, without a device.

use offblas::call::Call;
use offblas::config::Backend;
use offblas::device::{Class as Memory, Info, Vendor};
use offblas::model::learn::{Class, Learner};
use offblas::model::{DeviceSpeed, gpus};
use offblas::policy::{Route, Savings, Start};

#[test]
fn cards_match_on_whole_words() {
    let names = [
        ("NVIDIA H100 80GB HBM3", Some("H100")),
        ("NVIDIA H100 PCIe", Some("H100 PCIe")),
        ("NVIDIA H200 NVL", Some("H200 NVL")),
        ("NVIDIA GH200 480GB", Some("GH200")),
        ("NVIDIA A100-PCIE-40GB", Some("A100 PCIe")),
        ("NVIDIA A10", Some("A10")),
        ("NVIDIA L40S", Some("L40S")),
        ("rtx4090", Some("RTX 4090")),
        ("AMD Instinct MI300X VF", Some("MI300X")),
        ("Intel(R) Arc(TM) A770 Graphics", Some("Arc A770")),
        ("NVIDIA L40", None),
        ("NVIDIA T400", None),
        ("NVIDIA RTX A1000", None),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", None),
        ("NVIDIA GeForce RTX 3080 Ti", None),
        ("NVIDIA GeForce RTX 4080 SUPER", None),
        ("", None),
    ];
    for (name, row) in names {
        assert_eq!(gpus::find(name, "").map(|gpu| gpu.name), row, "{name}");
    }
    assert_eq!(gpus::find("", "gfx942:sramecc+:xnack-").unwrap().name, "MI300X");
    assert!(gpus::GPUS.iter().all(|gpu| gpus::find(gpu.name, "") == Some(gpu)));
}

#[test]
fn an_unknown_card_is_estimated_from_its_units_and_clock() {
    let info = Info {
        compute_units: 128,
        clock_mhz: 2520,
        fp32_per_fp64: 64,
        ..Info::sketch(Backend::Cuda, Vendor::Nvidia, Memory::Discrete)
    };
    // These are an RTX 4090's.
    let [estimated, known] =
        [info.clone(), Info { name: "RTX 4090".into(), ..info }].map(|info| DeviceSpeed::prior(&info, 8).flops);
    assert!(
        estimated.iter().zip(known).all(|(estimated, known)| (estimated / known - 1.0).abs() < 0.01),
        "{estimated:?} {known:?}"
    );
}

/// The routes of a loop whose host call takes 1 s, as predicted, and whose device call is predicted at 0.5 s.
fn routes(calls: usize, mut device_seconds: impl FnMut(usize) -> f64) -> Vec<Route> {
    let (mut learner, class) =
        (Learner::default(), Class::of(&Call::shaped("dgemm".parse().unwrap(), 999, 999, 999), (true, 8)));
    let call = |index| {
        let route = learner.choose(class, [1.0, 0.5], 0.0);
        let (predicted, measured) = if route == Route::Host { (1.0, 1.0) } else { (0.5, device_seconds(index)) };
        learner.record(class, route, predicted, measured);
        route
    };
    (0..calls).map(call).collect()
}

fn on_device(routes: &[Route]) -> usize {
    routes.iter().filter(|&&route| route == Route::Device).count()
}

#[test]
fn a_slow_first_call_and_stray_slow_samples_are_not_learnt() {
    assert!(on_device(&routes(1000, |index| if index % 50 == 0 { 20.0 } else { 0.5 })) >= 985);
}

#[test]
fn a_short_burst_of_stalls_costs_a_few_calls() {
    let routes = routes(100, |index| if (50..52).contains(&index) { 5.0 } else { 0.5 });
    assert!(on_device(&routes[52..]) >= 44, "{routes:?}");
}

#[test]
fn a_near_tie_does_not_flap() {
    let routes = routes(1000, |index| 1.0 + 0.04 * (index as f64 * 1.7).sin());
    let steady_switches =
        routes.windows(4).filter(|four| four[0] == four[1] && four[2] == four[3] && four[1] != four[2]).count();
    assert!(steady_switches <= 2, "{steady_switches}");
}

#[test]
fn it_leaves_a_busy_gpu_and_comes_back_when_that_is_free() {
    let routes = routes(1500, |index| if (100..700).contains(&index) { 3.0 } else { 0.5 });
    // Two calls to believe it, then trials after 4, 16 and 64 calls, and every 200.
    assert!(
        on_device(&routes[100..700]) <= 7 && on_device(&routes[950..]) >= 540,
        "{} {}",
        on_device(&routes[100..700]),
        on_device(&routes[950..])
    );
}

#[test]
fn a_backlog_is_priced() {
    let class = Class::of(&Call::shaped("dgemm".parse().unwrap(), 999, 999, 999), (true, 8));
    assert_eq!(
        [0.2, 0.6].map(|backlog| Learner::default().choose(class, [1.0, 0.5], backlog)),
        [Route::Device, Route::Host]
    );
}

#[test]
fn the_device_starts_once_it_would_have_paid_for_that() {
    let mut savings = Savings::default();
    assert_eq!([(); 3].map(|()| savings.add(0.5, 0.1, 1.0)), [Start::Later, Start::Later, Start::InBackground]);
    assert_eq!(Savings::default().add(5.0, 0.1, 1.0), Start::AndWait);
    let mut savings = Savings::default();
    assert!((0..10_000).all(|_| savings.add(1.0, 3.0, 1.0) == Start::Later));
}
