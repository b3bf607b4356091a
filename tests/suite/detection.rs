//! Finding the GPU and its libraries without being told.

use crate::support::build;
use crate::support::machine::Machine;
use crate::support::run::{Ended, Run, Target};
use offblas::config::Settings;
use offblas::device::{Class, detect, select};

fn order(machine: &Machine, variables: &[(&str, &str)]) -> String {
    let settings = Settings::parse([&[("OFFBLAS_SYSROOT", machine.root())], variables].concat());
    let name = |attempt: select::Attempt| {
        format!("{}{}", attempt.backend, if attempt.class == Class::Integrated { "*" } else { "" })
    };
    select::attempts(&settings).into_iter().map(name).collect::<Vec<_>>().join(" ")
}

/// A star marks an attempt that accepts an integrated GPU.
#[test]
fn the_order_follows_the_hardware() {
    let machines = [
        (Machine::new(), ""),
        (Machine::new().render_node("0x1af4", "0000:00:01.0"), ""),
        (Machine::new().nvidia("Tesla T4"), "cuda opencl"),
        (Machine::new().file("dev/nvidiactl", ""), "cuda opencl"),
        (Machine::new().amd(90402), "rocm opencl"),
        (Machine::new().amd(110003), "rocm* opencl*"),
        (Machine::new().render_node("0x1002", "0000:01:00.0"), "opencl"),
        (Machine::new().intel_discrete(), "oneapi opencl"),
        (Machine::new().intel_integrated(), "oneapi* opencl*"),
        (Machine::new().intel_integrated().nvidia("NVIDIA GeForce RTX 4090"), "cuda opencl oneapi* opencl*"),
        (Machine::new().amd(110003).intel_discrete(), "oneapi opencl rocm* opencl*"),
        (Machine::new().intel_discrete().amd(90010).nvidia("NVIDIA L4"), "cuda rocm oneapi opencl"),
    ];
    for (machine, expected) in machines {
        assert_eq!(order(&machine, &[("CUDA_HOME", "/usr/local/cuda"), ("ROCM_PATH", "/opt/rocm")]), expected);
    }
}

#[test]
fn hidden_gpus_are_not_tried_by_any_back_end() {
    let (nvidia, amd, intel) =
        (Machine::new().nvidia("Tesla T4"), Machine::new().amd(90402), Machine::new().intel_discrete());
    let cases = [
        (&nvidia, "CUDA_VISIBLE_DEVICES", "", ""),
        (&nvidia, "CUDA_VISIBLE_DEVICES", "-1", ""),
        (&nvidia, "CUDA_VISIBLE_DEVICES", "NoDevFiles", ""),
        (&nvidia, "CUDA_VISIBLE_DEVICES", "GPU-8932f937", "cuda opencl"),
        (&nvidia, "ROCR_VISIBLE_DEVICES", "", "cuda opencl"),
        (&amd, "ROCR_VISIBLE_DEVICES", "", ""),
        (&amd, "HIP_VISIBLE_DEVICES", "-1", ""),
        (&amd, "ROCR_VISIBLE_DEVICES", "0", "rocm opencl"),
        (&amd, "CUDA_VISIBLE_DEVICES", "0", "rocm"),
        (&intel, "ZE_AFFINITY_MASK", "0.1", "oneapi opencl"),
        (&intel, "ZE_AFFINITY_MASK", "-1", ""),
    ];
    for (machine, name, value, expected) in cases {
        assert_eq!(order(machine, &[(name, value)]), expected, "{name}={value}");
    }
}

#[test]
fn kfd_nodes_give_the_architecture() {
    for (version, architecture) in [(90402, "gfx942"), (90010, "gfx90a"), (110000, "gfx1100")] {
        let gpus = detect::installed(Machine::new().amd(version).root().as_ref());
        assert_eq!(
            gpus.iter().map(|gpu| (gpu.architecture.as_str(), gpu.compute_units)).collect::<Vec<_>>(),
            [(architecture, 304)]
        );
    }
}

fn unaided(machine: &Machine, steps: &str) -> Run {
    let run = Target::EACH.into_iter().filter(|&target| target != Target::Oneapi).fold(Run::scenario(steps), Run::with);
    run.env("OFFBLAS_SYSROOT", machine.root()).env("OFFBLAS_MODE", "always")
}

fn backend(ended: &Ended) -> String {
    match ended.report()["devices"].as_array().unwrap().first() {
        Some(device) => device["backend"].as_str().unwrap().into(),
        None => "none".into(),
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn only_the_libraries_of_present_hardware_are_loaded() {
    for (machine, expected, loaded) in [
        (Machine::new().nvidia("Tesla T4"), "cuda", "libcuda"),
        (Machine::new().amd(90402), "rocm", "libamdhip"),
        (Machine::new(), "none", ""),
    ] {
        let ended = unaided(&machine, "product:99 inventory").in_process().exits(0);
        let mapped: String =
            ["libcuda", "libamdhip", "libOpenCL"].into_iter().filter(|name| ended.stdout.contains(name)).collect();
        assert_eq!((backend(&ended).as_str(), mapped.as_str()), (expected, loaded));
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn an_integrated_gpu_without_doubles_gets_single_precision_through_opencl() {
    let layer = build::once("layer", |folder| {
        _ = build::shell(folder, "gcc -shared -fPIC $T/mocks/opencl_layer.c -o layer.so")
    }) + "/layer.so";
    let machine = Machine::new().intel_integrated();
    let ended = unaided(&machine, "double:99 complex:99 single:99").env("OPENCL_LAYERS", &layer).ok();
    assert_eq!(
        (backend(&ended), ["dgemm", "zgemm", "sgemm"].map(|routine| ended.counts(routine))),
        ("opencl".into(), [[1, 0, 0], [1, 0, 0], [0, 1, 0]])
    );

    // So does a machine whose card rocBLAS rejects; but OpenCL's CPU device is never taken unasked.
    let machine = machine.amd(90402);
    let run = || unaided(&machine, "single:99").env("MOCK_ABORTS", "aborts");
    assert_eq!(backend(&run().env("OPENCL_LAYERS", &layer).ok()), "opencl");
    assert_eq!(backend(&run().warns(&["rocm is unusable", "opencl is unusable"])), "none");
}

#[test]
#[ignore = "needs tests/setup"]
fn libraries_are_found_off_the_loaders_path() {
    let (cuda, rocm) = (build::cuda_mock(), build::rocm_mock(6));
    let layouts = [
        format!("mkdir -p $D && cp {cuda}/libcublas.so.13 $D/libcublas.so.12")
            .replace("$D", "venv/lib/python3.12/site-packages/nvidia/cublas/lib"),
        format!("mkdir -p $D && cp {cuda}/libcublas.so.13 $D")
            .replace("$D", "venv/lib/python3.12/site-packages/nvidia/cu13/lib"),
        format!("mkdir -p $D && cp {cuda}/libcublas.so.13 $D/libcublas.so.11")
            .replace("$D", "usr/local/cuda-11.8/lib64"),
        // The newest has no kernels for the card.
        format!("cp {cuda}/too-new/* driver; cp {cuda}/libcublas.so.13 driver/libcublas.so.12"),
        format!("mkdir opt; cp -r {rocm} opt/rocm-6.2.0"),
        format!("mkdir -p opt/rocm; cp -r {rocm} $D; mv $D/lib/librocblas.so.{{4,5}}")
            .replace("$D", "opt/rocm/core-7.14"),
    ];
    for layout in layouts {
        let (machine, name) = (Machine::new(), if layout.contains("opt") { "rocm" } else { "cuda" });
        build::shell(machine.root(), &format!("mkdir driver; cp {cuda}/libcuda.so.1 driver; {layout}"));
        let run = Run::scenario("product:99")
            .path(&format!("{}/driver", machine.root()))
            .env("VIRTUAL_ENV", format!("{}/venv", machine.root()));
        run.env("OFFBLAS_SYSROOT", machine.root())
            .env("OFFBLAS_BACKEND", name)
            .env("OFFBLAS_MODE", "always")
            .ok()
            .offloaded("dgemm");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_back_end_that_was_asked_for_and_is_missing_warns_once_or_is_an_error() {
    let missing = [
        ("cuda", "MOCK_DEVICES=0", "the driver shows no GPU"),
        ("cuda", "MOCK_DRIVER=12040", "libcublas.so.12 or libcublas.so.11 was not found"),
        ("cuda", "OFFBLAS_DEVICE=3", "OFFBLAS_DEVICE names device 3"),
        ("rocm", "", "librocblas.so.4"),
        ("oneapi", "", "is not built"),
        ("opencl", "OCL_ICD_VENDORS=/no/such/folder", "OpenCL shows no GPU"),
        ("auto", "", "no GPU was found"),
    ];
    for (name, settings, cause) in missing {
        let run = || Run::scenario("repeat:50:2").on(Target::Cuda).env("OFFBLAS_BACKEND", name).envs(settings);
        assert_eq!(run().warns(&[cause, "using the CPU", "offblas doctor"]).counts("dgemm"), [2, 0, 0]);
        run().envs("OFFBLAS_STRICT=1 OFFBLAS_MODE=auto").exits(1).says(&[cause]);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn doctor_gives_devices_causes_and_cures() {
    let machine = Machine::new().amd(90402);
    let run = |arguments| {
        Run::command(arguments)
            .with(Target::Rocm5)
            .with(Target::Opencl)
            .env("MOCK_NAME", "")
            .env("BLIS_OFFLOAD_DGEMM_THRESH", "2x2")
    };
    assert_eq!(run("doctor --json").ok().json()["selected"], "cpu");
    let found = run("doctor --json").env("OFFBLAS_SYSROOT", machine.root()).ok().json();
    let [_, rocm, oneapi, opencl] = [0, 1, 2, 3].map(|index| &found["backends"][index]);
    assert_eq!((&found["selected"], &found["settings"]["dgemm_threshold"]), (&"rocm".into(), &"4".into()));
    assert_eq!(
        (&rocm["devices"][0]["name"], &rocm["devices"][0]["memory_bytes"]),
        (&"gfx942".into(), &(1 << 30).into())
    );
    assert_eq!(
        (&opencl["devices"][0]["shares_host_memory"], opencl["devices"][0]["routines"].as_array().unwrap().len()),
        (&true.into(), 30)
    );
    assert!(oneapi["cure"].as_str().unwrap().contains("offblas setup oneapi"));
    let text = run("doctor --verbose").unset("ROCM_PATH").ok().stdout;
    assert!(["opt/rocm/lib", "ROCM_PATH", "Selected: cpu"].iter().all(|phrase| text.contains(phrase)), "{text}");
}

#[test]
fn doctor_names_a_missing_permission_on_kfd() {
    let machine = Machine::new().amd(90402);
    build::shell(machine.root(), &format!("chmod 0 dev/kfd; chmod a+rx .; cp {} offblas", build::COMMAND));
    // Root may open anything, so root runs it as nobody.
    let script = format!("[ $(id -u) != 0 ] || as='setpriv --reuid=65534'; $as {}/offblas doctor", machine.root());
    let text = Run::bare("sh", "-c")
        .arg(&script)
        .env("OFFBLAS_SYSROOT", machine.root())
        .envs("OCL_ICD_VENDORS=/no/such/folder HOME=")
        .ok()
        .stdout;
    assert!(text.contains("no permission on /dev/kfd") && text.contains("render"), "{text}");
}
