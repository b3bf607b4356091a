//! The table of GPUs, and the priors of those that it lacks.

use crate::support::build::source;
use crate::support::run::Run;
use offblas::config::Backend;
use offblas::device::{Class as Memory, Info, Vendor};
use offblas::policy::{DeviceSpeed, gpus};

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
        ("NVIDIA L40", Some("L40")),
        ("NVIDIA RTX A1000", Some("RTX A1000")),
        ("NVIDIA RTX A6000", Some("A6000")),
        ("NVIDIA A40", Some("A40")),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", Some("RTX 4090 Laptop")),
        ("NVIDIA GeForce RTX 3050 6GB Laptop GPU", Some("RTX 3050 Laptop")),
        ("NVIDIA GeForce RTX 3080 Ti", Some("RTX 3080 Ti")),
        ("NVIDIA GeForce RTX 4080 SUPER", Some("RTX 4080 SUPER")),
        ("NVIDIA RTX 4000 SFF Ada Generation", Some("RTX 4000 SFF Ada")),
        ("NVIDIA RTX 2000 Ada Generation Laptop GPU", Some("RTX 2000 Ada Laptop")),
        ("NVIDIA RTX PRO 6000 Blackwell Workstation Edition", Some("RTX PRO 6000")),
        ("NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", Some("RTX PRO 6000 Max-Q")),
        ("AMD Instinct MI250X / MI250", Some("MI250X")),
        ("AMD Radeon RX 7900 XTX", Some("RX 7900 XTX")),
        ("AMD Radeon RX 6700 XT (radeonsi, navi22, LLVM 19.1.7, DRM 3.61, 6.12.0-pro-d)", Some("RX 6700 XT")),
        ("AMD Radeon RX 7600M XT", Some("RX 7600M XT")),
        ("AMD Radeon PRO W7900 Dual Slot", Some("Radeon PRO W7900")),
        ("AMD Radeon 780M Graphics", Some("Radeon 780M")),
        ("AMD Radeon Graphics (radeonsi, gfx1103_r1, LLVM 17.0.6, DRM 3.57)", Some("Radeon 740M")),
        ("gfx1030", Some("RX 6800")),
        ("Intel(R) Data Center GPU Max 1550", Some("Max 1550")),
        ("Intel(R) Arc(TM) Pro A40/A50 Graphics", Some("Arc Pro A50")),
        ("Intel(R) Arc(TM) 140V GPU (16GB)", Some("Arc 140V")),
        ("Intel(R) Arc(TM) Graphics", Some("Arc Graphics")),
        ("Mesa Intel(R) Iris(R) Xe Graphics (TGL GT2)", Some("Iris Xe")),
        ("Mesa Intel(R) UHD Graphics 770 (ADL-S GT1)", Some("UHD 770")),
        // As people type them.
        ("rtx4070", Some("RTX 4070")),
        ("4070 Ti", Some("RTX 4070 Ti")),
        (" 4070tiSuper\r", Some("RTX 4070 Ti SUPER")),
        ("geforce-rtx-4060-ti-16gb", Some("RTX 4060 Ti")),
        ("4060 mobile", Some("RTX 4060 Laptop")),
        ("rx7900xtx", Some("RX 7900 XTX")),
        ("9070xt", Some("RX 9070 XT")),
        ("w7900", Some("Radeon PRO W7900")),
        ("b580", Some("Arc B580")),
        ("780m", Some("Radeon 780M")),
        // Each of these is like a known card, and is another.
        ("NVIDIA T400", None),
        ("NVIDIA GeForce RTX 4090 Ti", None),
        ("NVIDIA GeForce RTX 5080 SUPER", None),
        ("NVIDIA GeForce RTX 3090 Laptop GPU", None),
        ("NVIDIA GeForce RTX 3080 with Max-Q Design", None),
        ("NVIDIA GeForce GTX 780M", None),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", None),
        ("Quadro RTX 6000", None),
        ("AMD Radeon HD 7700 Series", None),
        ("Intel(R) Arc(TM) B770 Graphics", None),
        ("Intel(R) Graphics", None),
        ("", None),
    ];
    for (name, row) in names {
        assert_eq!(gpus::find(name, "").map(|gpu| gpu.name), row, "{name}");
    }
    assert_eq!(gpus::find("", "gfx942:sramecc+:xnack-").unwrap().name, "MI300X");
    for gpu in gpus::all() {
        assert_eq!(gpus::find(gpu.name, ""), Some(gpu));
    }
}

#[test]
fn every_row_has_sane_rates_and_sources_that_the_file_explains() {
    let file = std::fs::read_to_string(source("src/policy/cost/gpus.csv")).unwrap();
    for gpu in gpus::all() {
        assert!(gpu.source.split('+').all(|key| file.contains(&format!("\n#   {key} "))), "{gpu:?}");
        assert!(gpu.fp64_tflops <= gpu.fp32_tflops && (0.3..200.0).contains(&gpu.fp32_tflops), "{gpu:?}");
        assert!(gpu.memory_gib > 0 && 0.0 < gpu.link_gbs && gpu.link_gbs < gpu.memory_gbs, "{gpu:?}");
    }
}

#[test]
fn gpus_lists_every_card_or_the_one_that_is_meant() {
    let listed = Run::command("gpus --json").ok().json();
    assert_eq!(listed["gpus"].as_array().unwrap().len(), gpus::all().len());
    let emulated =
        |name: &str| Run::command(&format!("gpus {name} --json")).ok().json()["gpus"][0]["emulated_tflops"].as_f64();
    assert!(emulated("rtx 5080").is_some_and(|tflops| (10.0..13.4).contains(&tflops)) && emulated("H200").is_none());
    let stdout = Run::command("gpus 4070 Ti").ok().stdout;
    assert!(stdout.contains("RTX 4070 Ti  nvidia  desktop  0.63") && !stdout.contains("SUPER"), "{stdout}");
}

#[test]
fn an_unknown_card_without_rates_is_refused_with_the_nearest_names() {
    for command in ["explain dgemm 4096 4096 4096 --gpu", "advise none.json --gpu", "gpus"] {
        let ended =
            Run::command(command).arg("RTX 4071 Ti").exits(2).says(&["not known", "RTX 4070 Ti,", "offblas gpus"]);
        assert!(ended.stdout.is_empty(), "{ended}");
    }
    Run::command("gpus").arg(&"9".repeat(100_000)).exits(2);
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
