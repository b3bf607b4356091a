//! Turning offblas on from inside Python and R. `tests/distribution` installs both packages as users do.

use crate::support::build::{self, source};
use crate::support::run::{Run, Target};
use std::path::Path;

/// The packages find the library through the command.
fn search_path() -> String {
    format!("{}:{}", Path::new(build::COMMAND).parent().unwrap().display(), std::env::var("PATH").unwrap())
}

fn inside(run: Run, target: Target) -> Run {
    run.with_solver(target)
        .env("OFFBLAS_BACKEND", target.backend())
        .env("PATH", search_path())
        .env("OPENBLAS_NUM_THREADS", 1)
}

fn python_arguments(steps: &str) -> String {
    format!("{} {steps}", source("tests/programs/inside.py"))
}

fn python(steps: &str) -> Run {
    inside(Run::bare(&build::dependency("python/bin/python"), &python_arguments(steps)), Target::Cuda)
        .env("PYTHONPATH", source("python"))
}

#[test]
#[ignore = "needs tests/setup"]
fn python_offloads_what_was_imported_and_used_before_and_what_is_imported_after() {
    python("before").ok();
    python("after").ok();
}

#[test]
#[ignore = "needs tests/setup"]
fn a_block_has_its_mode_and_disabling_gives_the_hosts_bits_again() {
    python("blocks bad_mode").ok();
}

#[test]
#[ignore = "needs tests/setup"]
fn it_can_be_switched_while_other_threads_compute_and_import() {
    python("threads").ok();
}

#[test]
#[ignore = "needs tests/setup"]
fn under_offblas_run_each_call_counts_once() {
    let python = build::dependency("python/bin/python");
    let run = Run::command(&format!("run --quiet --report report.json -- {python} {}", python_arguments("twice")));
    assert_eq!(inside(run, Target::Cuda).env("PYTHONPATH", source("python")).ok().counts("dgemm"), [0, 1, 0]);
}

#[test]
#[ignore = "needs tests/setup"]
fn each_plug_in_keeps_its_blas_and_its_integers_however_it_is_linked() {
    let linked =
        |flags: &str, blas: &str| build::program("plugin.c", &format!("-shared -fPIC {flags} {}", build::system(blas)));
    let plugins = [
        linked("-Wl,-z,relro,-z,now", "blas/libblas.so.3"),
        linked("-fno-plt -Wl,-z,relro,-z,now -DINT=long", "blas64/libblas64.so.3"),
        linked("-Wl,-z,lazy -DINT=long", "blas64/libblas64.so.3"),
    ];
    let run = python("plugins").env("PLUGINS", plugins.join(":"));
    run.path(&build::system("blas")).path(&build::system("blas64")).ok();
}

#[test]
#[ignore = "needs tests/setup"]
fn a_library_that_opens_another_by_its_own_search_path_still_finds_it() {
    let script = "mkdir private; gcc -shared -x c /dev/null -o private/libprivate.so
        echo 'void *dlopen(const char *, int); int opens(const char *name) { return dlopen(name, 2) != 0; }' |
            gcc -shared -fPIC -x c - -o opener.so -ldl -Wl,--enable-new-dtags,-rpath,'$ORIGIN/private'";
    python("own_search_path")
        .env("OPENER", build::once("opener", |folder| _ = build::shell(folder, script)) + "/opener.so")
        .ok();
}

#[test]
#[ignore = "needs tests/setup"]
fn r_offloads_from_inside_and_under_offblas_run_counts_once() {
    let install = format!(
        "cp -r {} package; mkdir library; PATH={} R CMD INSTALL -l library package",
        source("r"),
        search_path()
    );
    let library = build::once("r-package", |folder| _ = build::shell(folder, &install)) + "/library";
    let script = source("tests/programs/inside.R");
    for run in [Run::bare("Rscript", &script), Run::command(&format!("run --quiet --mode never -- Rscript {script}"))] {
        inside(run, Target::Oneapi).env("R_LIBS", &library).ok();
    }
}
