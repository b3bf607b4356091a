//! Sets how `liboffblas.so` is linked, and builds the two libraries that the command carries.

use std::env;
use std::path::Path;
use std::process::Command;

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn run(command: &mut Command) {
    assert!(command.status().is_ok_and(|status| status.success()), "this failed: {command:?}");
}

/// Our `libblas.so.3`.
fn drop_in(out: &Path) {
    println!("cargo::rerun-if-changed=src/dropin");
    println!("cargo::rerun-if-changed=src/routine/table.rs");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(["src/dropin/lib.rs", "--edition=2024", "--crate-type=cdylib", "--crate-name=blas"]);
    rustc.args(["-O", "-Clto", "-Cpanic=abort", "-Cstrip=symbols", "-Clink-arg=-Wl,-z,nodelete,-soname,libblas.so.3"]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    run(rustc.args(["--target", &variable("TARGET"), "-o"]).arg(out.join("libblas.so.3")));
}

/// `liboffblas.so` again. Cargo gives a binary no way to depend on its own package's shared library.
fn library(out: &Path) -> Vec<u8> {
    for input in ["src", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let (target, folder) = (variable("TARGET"), out.join("nested"));
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--lib", "--release", "--locked", "--no-default-features", "--target", &target]);
    // The outer build holds the lock of its own folders, and has passed its features on as variables.
    cargo.arg("--target-dir").arg(&folder).env("CARGO_BUILD_BUILD_DIR", &folder);
    run(cargo.env_remove("CARGO_FEATURE_EMBED").env_remove("CARGO_FEATURE_COMMAND"));
    std::fs::read(folder.join(target).join("release/liboffblas.so")).expect("cargo has built it")
}

fn main() {
    // Our threads and exit handlers outlive any `dlclose`. The entry point is that of a device process.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete,-soname,liboffblas.so,-e,offblas_private_main");
    // A device process proves by this that it runs the program's build.
    println!("cargo::rustc-link-arg=-Wl,--build-id");
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_COMMAND").is_some() {
        let out = variable("OUT_DIR");
        let out = Path::new(&out);
        drop_in(out);
        let embeds = env::var_os("CARGO_FEATURE_EMBED").is_some() && variable("PROFILE") == "release";
        std::fs::write(out.join("liboffblas.so"), if embeds { library(out) } else { Vec::new() })
            .expect("OUT_DIR is ours");
    }
}
