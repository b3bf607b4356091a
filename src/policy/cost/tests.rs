//! Prices on a machine of round numbers.

use super::gpus;
use super::model::DeviceModel;
use super::profile::{self, DeviceProfile, HostProfile, Profile};
use super::speed::{CopySpeed, DeviceSpeed, HostKind, HostSpeed};
use crate::config::{Backend, Emulate};
use crate::op::{BatchShape, Call, Group, Operation};
use crate::plan::{Delivery, Fetch, Limits, TransferMode};
use crate::routine::{Elem, Scalar};
use crate::sys::simd::Simd;

const ROOMY: Limits = Limits::of_memory(16 << 30);
const SPEED: DeviceSpeed = DeviceSpeed {
    flops: [1e11; Elem::ALL.len()],
    emulated: super::EmulatedSpeed::prior(Emulate::Never, 1.0, 1.0),
    longest_kernel_seconds: f64::INFINITY,
    memory_rate: 1e12,
    link_rate: 1e9,
    copy: CopySpeed::flat(1, 2e9),
    registering: None,
    call_seconds: 1e-3,
    step_seconds: 0.0,
    start_seconds: 1.0,
    solver: super::SolverKind::Absent,
};

fn call(routine: &str, m: usize, n: usize, k: usize) -> Call<()> {
    Call::shaped(routine.parse().unwrap(), m, n, k)
}

fn op(routine: &str, m: usize, n: usize, k: usize) -> Operation {
    Operation::Blas(call(routine, m, n, k))
}

#[track_caller]
fn assert_near(got: f64, expected: f64) {
    assert!((got / expected - 1.0).abs() < 1e-9, "{got} is not {expected}");
}

#[test]
fn the_host_takes_its_arithmetic_plus_its_traffic() {
    let host = HostSpeed { flops: [1e9; Elem::ALL.len()], memory_rate: 1e9 };
    assert_near(host.seconds(&op("dgemm", 1000, 1000, 1000)), 2.0 + 0.024);
    assert_near(host.slowed(4.0).seconds(&op("dgemm", 1000, 1000, 1)), 4.0 * (0.002 + 0.008016));
    assert_near(
        host.seconds(&Operation::Blas(Call { beta: 1.0.into(), ..call("dgemm", 1000, 1000, 1) })),
        0.002 + 0.008016,
    );
}

#[test]
fn a_kernel_is_slower_when_triangular_small_or_narrow() {
    assert_near(SPEED.kernel_seconds(&call("dgemm", 1000, 1000, 1000)), 0.02);
    assert_near(SPEED.kernel_seconds(&call("dtrsm", 1000, 1000, 1000)), 0.01 / 0.4);
    // 12,500 elements fill this device, and these are a fifth of that.
    assert_near(SPEED.kernel_seconds(&call("dgemm", 50, 50, 1000)), 5.0 * 5e-5);
    assert_near(SPEED.kernel_seconds(&call("dgemm", 20_000, 8, 1000)), 2.0 * 20_000.0 * 32.0 * 1000.0 / 1e11);
}

#[test]
fn a_small_call_overlaps_only_the_packing_of_b() {
    let product = op("dgemm", 250, 250, 250);
    let (pack, link, kernel) = (0.25e-3, 0.5e-3, 0.3125e-3);
    let price = DeviceModel::new(SPEED, ROOMY).price(&product, 1).unwrap();
    assert_near(price.copy_seconds, 3.0 * pack);
    assert_near(price.upload_seconds, 2.0 * link);
    assert_near(price.kernel_seconds, kernel);
    assert_near(price.download_seconds, link);
    assert_near(price.total_seconds, SPEED.call_seconds + 2.0 * pack + 3.0 * link + kernel);
    let serial = DeviceModel::new(SPEED, Limits { overlaps: false, ..ROOMY }).price(&product, 1).unwrap();
    assert_near(serial.total_seconds, price.total_seconds + pack);
}

#[test]
fn a_tiled_call_hides_most_of_its_copies_behind_its_kernels() {
    let price = DeviceModel::new(SPEED, ROOMY).price(&op("dgemm", 8192, 8192, 8192), 1).unwrap();
    assert_near(price.kernel_seconds, 2.0 * 8192_f64.powi(3) / 1e11);
    let exposed = price.total_seconds - price.kernel_seconds;
    assert!(exposed > 0.0 && exposed < 0.2 * (price.upload_seconds + price.download_seconds), "{price:?}");
}

#[test]
fn only_a_plain_int8_product_that_cannot_overflow_has_a_price() {
    let (model, plain) = (DeviceModel::new(SPEED, ROOMY), call("i8gemm", 64, 64, (1 << 17) - 1));
    assert!(model.price(&Operation::Blas(plain), 1).is_some());
    for other in
        [Call { k: 1 << 17, ..plain }, Call { beta: Scalar::ONE, ..plain }, Call { alpha: -Scalar::ONE, ..plain }]
    {
        assert_eq!(model.price(&Operation::Blas(other), 1), None);
    }
}

#[test]
fn registering_pays_for_large_matrices_and_few_threads() {
    let model = DeviceModel::new(DeviceSpeed::prior(&gpus::described("H200"), 16), ROOMY);
    let (small, large) = (call("dgemm", 128, 128, 128), call("dgemm", 4096, 4096, 4096));
    let transfer = |call: &Call<()>, copy_threads| model.variant(&Operation::Blas(*call), copy_threads).transfer;
    assert_eq!(transfer(&large, 1), TransferMode { inputs: [Fetch::Direct; 2], output: Delivery::Direct });
    assert_eq!(transfer(&Call { beta: Scalar::ONE, ..large }, 1).output, Delivery::Added);
    assert_eq!(transfer(&large, 16), TransferMode::STAGED);
    assert_eq!(transfer(&small, 1), TransferMode::STAGED);
}

#[test]
fn a_thin_product_is_staged_where_that_ends_sooner_though_it_takes_more_of_the_host() {
    let model = DeviceModel::new(DeviceSpeed::prior(&gpus::described("H200"), 2), ROOMY);
    let thin = op("dgemm", 8192, 32, 8192);
    assert_eq!(
        [1, 2].map(|copy_threads| model.variant(&thin, copy_threads).transfer.inputs[0]),
        [Fetch::Direct, Fetch::Staged]
    );
    let [direct, staged] = [1, 2].map(|copy_threads| model.price(&thin, copy_threads).unwrap());
    assert!(
        staged.total_seconds < direct.total_seconds && staged.copy_seconds > direct.copy_seconds,
        "{staged:?} {direct:?}"
    );
}

#[test]
fn a_slow_core_slows_every_thread_and_a_fast_one_speeds_only_what_one_could_do() {
    let (small, large) = (op("dgemm", 256, 256, 256), op("dgemm", 4096, 4096, 4096));
    let prior = DeviceSpeed::prior(&gpus::described("H200"), 16).copy;
    let [slow, fast] = [4e9, 20e9].map(CopySpeed::after_trial);
    assert_near(slow.rate_for(&large, 16) / prior.rate_for(&large, 16), 3e9 / prior.rate);
    assert_near(fast.rate_for(&large, 1), 15e9);
    assert_near(fast.rate_for(&large, 16), prior.rate_for(&large, 16));
    assert_near(fast.rate_for(&small, 16) / prior.rate_for(&small, 16), 15e9 / prior.rate);
}

#[test]
fn an_output_that_is_also_read_takes_its_room_in_the_cache_once() {
    let speed = CopySpeed { cached_rate: 30e9, ..CopySpeed::flat(1, 10e9) };
    let rate = |edge| speed.rate_for(&Operation::Blas(Call { beta: Scalar::ONE, ..call("dgemm", edge, edge, 64) }), 1);
    assert_near(rate(1024), 30e9);
    assert_near(rate(2048), 10e9);
}

#[test]
fn a_prior_is_the_published_peak_times_the_librarys_efficiency() {
    let double = |name| DeviceSpeed::prior(&gpus::described(name), 1).flops[Elem::D as usize];
    assert_near(double("A100"), 0.85 * 19.5e12);
    assert_near(double("MI210"), 0.7 * 45.3e12);
    assert_near(double("no such card"), 0.85 * 10e12 / 64.0);
    assert_eq!(double("Arc A770"), 0.0);
}

#[test]
fn a_profile_replaces_the_priors_of_what_it_measured_and_no_others() {
    let profile = Profile {
        format: profile::FORMAT,
        hardware: String::new(),
        host: HostProfile {
            blas: String::new(),
            tuned: true,
            simd: None,
            threads: 4,
            gflops: [("d".into(), 100.0)].into(),
        },
        device: Some(DeviceProfile {
            backend: Backend::Cuda,
            name: "A100".into(),
            gflops: [("d".into(), 5000.0)].into(),
            emulated: Vec::new(),
            link_gbs: 20.0,
            copy_gbs: 8.0,
            copy_threads: None,
            cached_copy_gbs: None,
            call_seconds: 60e-6,
            start_seconds: 2.0,
        }),
    };
    let host = |simd, threads| profile::host_speed(Some(&profile), HostKind { simd, threads }).flops[Elem::D as usize];
    assert_near(host(Simd::Fma, 2), 50e9);
    assert_near(host(Simd::Sse, 14), 250e9);
    assert_near(host(Simd::None, 4), 3e9);
    let of_sse = Profile { host: HostProfile { simd: Some(Simd::Sse), ..profile.host.clone() }, ..profile.clone() };
    let scaled = |simd| profile::host_speed(Some(&of_sse), HostKind { simd, threads: 4 }).flops[Elem::D as usize];
    assert_near(scaled(Simd::Sse), 100e9);
    assert_near(scaled(Simd::Fma), 320e9);

    let device = |name| profile::device_speed(Some(&profile), &gpus::described(name), 4, None);
    let measured = device("A100");
    assert_eq!(
        (measured.flops[Elem::D as usize], measured.link_rate, measured.copy),
        (5e12, 20e9, CopySpeed::flat(4, 8e9))
    );
    assert_near(measured.step_seconds, 10e-6);
    assert_near(measured.call_seconds, 20e-6);
    assert_eq!(device("V100"), DeviceSpeed::prior(&gpus::described("V100"), 4));
}

#[test]
fn a_batch_is_priced_by_its_loads_and_its_large_members_one_by_one() {
    let model = DeviceModel::new(SPEED, ROOMY);
    let price = |order, count| {
        let groups = vec![Group::of(call("dgemm", order, order, order), count)];
        model.price(&Operation::Batch(BatchShape { entry: "dgemm_batch".parse().unwrap(), groups }.into()), 1).unwrap()
    };
    let small = price(64, 4096);
    assert_near(small.upload_seconds, 2.0 * 4096.0 * 64.0 * 64.0 * 8.0 / SPEED.link_rate);
    assert!(small.total_seconds < small.upload_seconds + small.download_seconds + small.copy_seconds, "{small:?}");
    let each = model.price(&op("dgemm", 2000, 2000, 2000), 1).unwrap();
    assert_near(price(2000, 3).total_seconds, SPEED.call_seconds + 3.0 * each.total_seconds);
}
