//! The GPU of a stock desktop: Mesa's OpenCL, a display to keep alive, and what stands in the way.

use crate::auto::tuned;
use crate::netlib::{passes, tester};
use crate::support::build;
use crate::support::machine::Machine;
use crate::support::run::{Run, Target};
use serde_json::json;

#[test]
#[ignore = "needs tests/setup"]
fn netlibs_single_precision_testers_pass_on_rusticl() {
    for (elem, checks) in [("s", 12), ("c", 18)] {
        let ended = tester(3, elem, false, Some("0 1 9")).on(Target::Rusticl).exits(0);
        assert_eq!(passes(&ended, 3, elem), checks, "{ended}");
        assert!(ended.report()["devices"][0]["name"].as_str().unwrap().contains("llvmpipe"), "{}", ended.report());
        let routines = ended.routines().join(" ");
        ended.offloaded(&routines);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn tiny_numbers_on_rusticl_give_the_cpus_results() {
    let report = Run::python("exponents.py tiny").on(Target::Rusticl).ok().report();
    for (routine, calls) in [("sgemm", 5), ("cgemm", 5), ("ssyrk", 1), ("strmm", 1), ("ctrsm", 2)] {
        assert!(report["routines"][routine]["reasons"]["underflow"].as_u64() >= Some(calls), "{routine}: {report}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn no_kernel_keeps_a_display_waiting_for_more_than_a_tenth_of_a_second() {
    const GFLOPS: f64 = 1.0;
    let mut profile = tuned();
    profile["device"] = json!({
        "backend": "cuda", "name": "Mock GPU", "gflops": { "d": GFLOPS }, "link_gbs": 50, "copy_gbs": 20,
        "call_seconds": 1e-4, "start_seconds": 1,
    });
    let longest_seconds = |watchdog: u8| {
        let run = Run::scenario("product:1200").on(Target::Cuda).file("p.json", profile.to_string());
        let ended = run.env("OFFBLAS_PROFILE", "p.json").env("MOCK_WATCHDOG", watchdog).ok().offloaded("dgemm");
        2e-9 * ended.stat("most_terms") as f64 / GFLOPS
    };
    let [with_display, without] = [1, 0].map(longest_seconds);
    assert!(with_display <= 0.1 && without > 0.1, "{with_display} {without}");
}

#[test]
#[ignore = "needs tests/setup"]
fn doctor_gives_the_next_step_to_mesas_opencl() {
    let radeon = || Machine::new().render_node("0x1002", "0000:03:00.0");
    let reachable = || radeon().file("dev/dri/renderD128", "");
    let installed = || reachable().file("etc/OpenCL/vendors/rusticl.icd", "libRusticlOpenCL.so.1\n");
    let cases = [
        (radeon(), "", "give the container /dev/dri"),
        (reachable(), "", "sudo apt install mesa-opencl-icd"),
        (installed(), "", "export RUSTICL_ENABLE=radeonsi"),
        (installed(), "RUSTICL_ENABLE=iris", "export RUSTICL_ENABLE=radeonsi"),
        (installed(), "RUSTICL_ENABLE=radeonsi", "update Mesa"),
        (Machine::new().intel_integrated().file("dev/dri/renderD128", ""), "", "export RUSTICL_ENABLE=iris"),
    ];
    for (machine, settings, cure) in cases {
        let run = Run::command("doctor --json").with(Target::Rusticl).unset("RUSTICL_ENABLE").envs(settings);
        let found = run.env("OFFBLAS_SYSROOT", machine.root()).ok().json();
        let last = found["obstacles"].as_array().unwrap().last().unwrap();
        assert!(last["backend"] == "opencl" && last["cure"].as_str().unwrap().contains(cure), "{cure}: {last}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn doctor_names_the_render_group() {
    let machine = Machine::new().intel_integrated().file("dev/dri/renderD128", "");
    build::shell(machine.root(), &format!("chmod 0 dev/dri/*; chmod a+rx .; cp {} offblas", build::COMMAND));
    // Root may open anything, so root runs it as nobody.
    let script = format!("[ $(id -u) != 0 ] || as='setpriv --reuid=65534'; $as {}/offblas doctor", machine.root());
    let run = Run::bare("sh", "-c").arg(&script).env("OFFBLAS_SYSROOT", machine.root());
    let text = run.envs("OCL_ICD_VENDORS=/no/such/folder HOME=").ok().stdout;
    assert!(text.contains("no permission on /dev/dri") && text.contains("usermod -aG render"), "{text}");
}

#[test]
#[ignore = "needs tests/setup"]
fn doctor_gives_the_override_for_a_radeon_that_rocm_does_not_support() {
    for (version, cure) in [(100301, "HSA_OVERRIDE_GFX_VERSION=10.3.0"), (110003, "=11.0.0"), (100100, "for gfx1010")] {
        let machine = Machine::new().amd(version);
        let run = Run::command("doctor --json").with(Target::Rocm6).env("MOCK_ABORTS", "aborts");
        let found = run.env("OFFBLAS_SYSROOT", machine.root()).exits(0).json();
        let given = found["obstacles"][0]["cure"].as_str().unwrap();
        assert!(given.contains(cure) && given.contains("RUSTICL_ENABLE=radeonsi"), "{found}");
    }
}
