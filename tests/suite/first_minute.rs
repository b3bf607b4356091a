//! What `demo` and `doctor` tell someone who has just installed offblas.

use crate::support::machine::Machine;
use crate::support::run::{Run, Target};
use std::collections::BTreeSet;

#[test]
fn without_a_gpu_the_demo_shows_labelled_predictions_in_one_unit() {
    let text = Run::command("demo").ok().stdout;
    let rows: Vec<Vec<_>> =
        text.lines().filter(|line| line.contains(" right ")).map(|line| line.split_whitespace().collect()).collect();
    assert!(
        rows.len() == 7 && ["measured", "predicted", "RTX 4070", "offblas advise"].iter().all(|it| text.contains(it)),
        "{text}"
    );
    // Each number with a point is a time, and its unit follows it.
    let times =
        rows.iter().flat_map(|row| row.windows(2)).filter_map(|pair| Some((pair[0].split_once('.')?.1.len(), pair[1])));
    assert!(times.clone().count() > 10 && times.collect::<BTreeSet<_>>().len() == 1, "{text}");
}

#[test]
fn without_a_gpu_the_doctor_says_so_and_keeps_absent_hardware_and_defaults_for_verbose() {
    let doctor = |options: &str| {
        Run::command(&format!("doctor {options}")).envs("OFFBLAS_PANEL=99 OCL_ICD_VENDORS=/none").ok().stdout
    };
    let (brief, verbose) = (doctor(""), doctor("--verbose"));
    assert!(brief.starts_with("Linux shows no GPU here, so every call stays on the CPU.\nNext, "), "{brief}");
    assert!(brief.contains("OFFBLAS_PANEL"), "{brief}");
    for detail in ["libcuda", "rocBLAS", "oneMKL", "timeout"] {
        assert!(!brief.contains(detail) && verbose.contains(detail), "{detail}: {brief}{verbose}");
    }
}

#[test]
fn the_doctor_leads_with_the_cure_for_a_gpu_that_cannot_be_used() {
    let machine = Machine::new().nvidia("NVIDIA GeForce RTX 4070");
    let doctor = || Run::command("doctor").env("OFFBLAS_SYSROOT", machine.root()).env("OCL_ICD_VENDORS", "/none");
    let text = doctor().ok().stdout;
    assert!(
        text.lines().nth(1).unwrap().starts_with("Next, install NVIDIA's driver") && !text.contains("rocBLAS"),
        "{text}"
    );
    assert!(doctor().env("CUDA_VISIBLE_DEVICES", "").ok().stdout.lines().next().unwrap().contains("hides"));
    assert!(doctor().env("OFFBLAS_MODE", "fast").exits(0).stdout.starts_with("A setting is wrong."));
}

#[test]
#[ignore = "needs tests/setup"]
fn with_a_gpu_the_doctor_says_that_it_is_ready() {
    let text = Run::command("doctor").on_solver(Target::Cuda).ok().stdout;
    assert!(text.starts_with("offblas is ready to use Mock GPU") && !text.contains("rocm"), "{text}");
}
