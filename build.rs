//! Sets how `liboffblas.so` is linked, and compiles our `libblas.so.3` for the command to embed.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    // Our threads and exit handlers outlive any `dlclose`. The entry point serves the rocBLAS trial.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete,-soname,liboffblas.so,-e,offblas_private_main");
    println!("cargo::rerun-if-changed=src/dropin");

    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args([
        "src/dropin/lib.rs",
        "--edition=2024",
        "--crate-type=cdylib",
        "--crate-name=blas",
        "--target",
        &variable("TARGET"),
    ]);
    rustc.args(["-O", "-Clto", "-Cpanic=abort", "-Cstrip=symbols", "-Clink-arg=-Wl,-z,nodelete,-soname,libblas.so.3"]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let status = rustc.arg("-o").arg(Path::new(&variable("OUT_DIR")).join("libblas.so.3")).status();
    assert!(status.is_ok_and(|status| status.success()), "rustc could not compile src/dropin/lib.rs");
}
