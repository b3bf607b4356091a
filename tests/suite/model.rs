//! The table of GPUs, and the priors of those that it lacks.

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
