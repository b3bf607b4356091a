//! The check that is carried to a real card, on the mock.

use crate::support::build::{self, source};
use crate::support::run::{Run, Target};

fn check(arguments: &str) -> Run {
    let built = std::path::Path::new(build::COMMAND).parent().unwrap().display();
    let script = format!("{} card.tar.gz {built}; tar -xf card.tar.gz", source("benches/card/pack"));
    let folder = build::once("card", |folder| _ = build::shell(folder, &script));
    let arguments = format!("{folder}/card/check --largest 512 --without-torch {arguments}");
    Run::bare(&build::dependency("python/bin/python"), &arguments)
        .with_solver(Target::Cuda)
        .envs("OFFBLAS_BACKEND=cuda OPENBLAS_NUM_THREADS=1")
}

#[test]
#[ignore = "needs tests/setup"]
fn every_part_passes_and_prints_its_table() {
    // The mock emulates slowly, so only the part that forces emulation has it.
    let stdout = check("--types d --brief")
        .envs("MOCK_CUBLAS_MINOR=7 MOCK_MEMORY=4000000000 OFFBLAS_EMULATE=0")
        .env("MOCK_REGISTERS", 1 << 30)
        .ok()
        .stdout;
    let rows = [
        "117 LAPACK routines right on Mock GPU",
        "| dgesdd | ",
        "| eigh, n = 512",
        "| xblat3d | passed",
        "| xlintstd, dtest | passed",
        "| Hard matrices: svd | ",
        "| Accuracy: products | right",
        "| `OFFBLAS_EMULATE=always` | ",
        "| 4 40 300 | exact",
        "| `each:8`, in the program, one thread | right",
        "| `8:1000:256:256:256:0` | ",
        "| reset, in the program | right",
        "| late_choice | right",
        "| killed | right",
        "| offblas, median, in the program | ",
        "| NVBLAS, best | ",
        "| kmeans, n = 512",
        "| R's linear models | as in R alone",
        "| R: lm, n = 102 | ",
        "| Octave: backslash, n = 512 | ",
    ];
    assert!(rows.iter().all(|row| stdout.contains(row)) && stdout.contains("\n0 failed"), "{stdout}");
}

#[test]
#[ignore = "needs tests/setup"]
fn a_card_that_is_absent_or_wrong_fails_it() {
    for defect in ["MOCK_DEVICES=0", "MOCK_CORRUPT=sdcz MOCK_HONEST_KERNELS=500"] {
        let ended = check("--only netlib").envs(defect).exits(1);
        assert!(ended.stdout.contains("\n8 failed"), "{ended}");
    }
    for defect in ["MOCK_CUBLAS_MINOR=1", "MOCK_CUBLAS_MINOR=7 MOCK_FIXED_BITS=55"] {
        assert!(check("--only emulation").envs(defect).exits(1).stdout.contains("\n1 failed"), "{defect}");
    }
}
