//! Several devices, and MPI.

use crate::support::build;
use crate::support::main_job::MPIRUN;
use crate::support::run::{Ended, Run, Target, on_each};

fn kernels(ended: &Ended) -> [u64; 4] {
    [0, 1, 2, 3].map(|device| ended.stat(&format!("device{device}")))
}

on_each!(each_rank_takes_its_own_device: Cuda Rocm6);
fn each_rank_takes_its_own_device(target: Target) {
    let launchers = [
        "OMPI_COMM_WORLD_LOCAL_RANK",
        "MPI_LOCALRANKID",
        "SLURM_LOCALID",
        "PALS_LOCAL_RANKID",
        "PMI_LOCAL_RANK",
        "MV2_COMM_WORLD_LOCAL_RANK",
    ];
    let device = |rank: usize, devices| {
        let run = Run::scenario("product:50")
            .on(target)
            .env("MOCK_DEVICES", devices)
            .env("SLURM_LOCALID", 0)
            .env(launchers[rank % launchers.len()], rank);
        let ended = run.ok().offloaded("dgemm");
        let index = ended.report()["devices"][0]["index"].as_u64().unwrap();
        assert!(ended.stat("kernels") > 0);
        assert_eq!(ended.stat(&format!("device{index}")), ended.stat("kernels"));
        index
    };
    assert_eq!([0, 1, 2, 3, 4, 5, 6, 7].map(|rank| device(rank, 4)), [0, 1, 2, 3, 0, 1, 2, 3]);
    assert_eq!(device(3, 1), 0);
}

#[test]
#[ignore = "needs tests/setup"]
fn ranks_that_share_a_device_share_its_memory() {
    let run = || Run::scenario("product:700").on(Target::Cuda).envs("MOCK_MEMORY=16000000 MOCK_DEVICES=2");
    assert!(run().ok().stat("peak") > 4_000_000);
    let sharing = run().envs("OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=8").ok().offloaded("dgemm");
    assert!((1..2_002_000).contains(&sharing.stat("peak")));
}

#[test]
#[ignore = "needs tests/setup"]
fn a_large_call_is_spread_over_the_devices_by_their_speed() {
    let run = |devices| {
        Run::scenario("product:1100 product:20")
            .on(Target::Cuda)
            .envs("MOCK_DEVICES=4 MOCK_BEST=2 OFFBLAS_TILE=128")
            .env("OFFBLAS_DEVICE", devices)
    };
    let all = run("all").ok();
    let [first, second, best, last] = kernels(&all);
    assert!(
        all.counts("dgemm") == [0, 2, 0]
            && [first, second, last].iter().all(|&other| other > 10 && best > 3 * other / 2),
        "{:?}",
        kernels(&all)
    );
    assert_eq!(kernels(&run("1,3").ok()).map(|count| count > 0), [false, true, false, true]);
    assert_eq!(kernels(&run("").ok()).map(|count| count > 0), [false, false, true, false]);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_fault_on_one_of_several_devices_is_recovered() {
    let run = Run::scenario("product:600 arm:300:1 product:600 product:600")
        .on(Target::Cuda)
        .envs("MOCK_DEVICES=3 OFFBLAS_DEVICE=all OFFBLAS_TILE=100");
    assert_eq!(run.ok().counts("dgemm"), [0, 2, 1]);
}

#[test]
#[ignore = "needs tests/setup"]
fn hpcc_passes_with_both_ranks_offloading_on_either_side_of_mpirun() {
    let input =
        std::fs::read_to_string(build::need(build::source("tests/programs/hpccinf.txt"), "hpcc's input")).unwrap();
    let offblas = |report| format!("{} run --report {report} --", build::COMMAND);
    let commands = [
        (format!("{} {MPIRUN} hpcc", offblas("r.json")), ["r.json", "r.1.json"], 1),
        (format!("{MPIRUN} {} hpcc", offblas("r%r.json")), ["r0.json", "r1.json"], 2),
    ];
    for (command, reports, summaries) in commands {
        let (program, arguments) = command.split_once(' ').unwrap();
        let run = Run::bare(program, arguments).file("hpccinf.txt", &input).on(Target::Oneapi);
        let ended = run.envs("OFFBLAS_MODE=threshold OFFBLAS_DGEMM_THRESH=5000 OPENBLAS_NUM_THREADS=1").exits(0);
        let verdict = ended.run.read("hpccoutf.txt").unwrap();
        assert!(
            verdict.contains("Success=1") && verdict.contains("PASSED") && !verdict.contains("FAILED"),
            "{verdict}"
        );
        for (rank, report) in reports.map(|name| ended.json_file(name)).iter().enumerate() {
            assert!(
                report["rank"] == rank
                    && ["dgemm", "dtrsm"].iter().all(|name| report["routines"][name]["device"].as_u64() > Some(0)),
                "{report}"
            );
        }
        assert_eq!(ended.stderr.matches("offblas: mode threshold").count(), summaries, "{ended}");
    }
}
