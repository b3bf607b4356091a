//! offblas as `libblas.so.3`, and what `offblas install` lays out.

use crate::support::build::{self, installed, shell, source, system};
use crate::support::run::{Run, Target};
use crate::{netlib, programs, recursion};
use std::collections::BTreeSet;

fn on_drop_in(run: Run) -> Run {
    let folder = installed() + "/lib/offblas";
    run.unset("LD_PRELOAD")
        .unset("OFFBLAS_SYSROOT")
        .path(&folder)
        .env("R_LD_LIBRARY_PATH", format!("{folder}:/usr/lib/R/lib"))
        .env("LD_BIND_NOW", 1)
}

fn exports(library: &str) -> BTreeSet<String> {
    shell(".", &format!("nm -D --defined-only --format=just-symbols {library}")).lines().map(String::from).collect()
}

#[test]
#[ignore = "needs tests/setup"]
fn it_exports_all_that_debians_three_libraries_do() {
    let ours = exports(&(installed() + "/lib/offblas/libblas.so.3"));
    for blas in ["blas", "openblas-pthread", "blis-serial"] {
        assert_eq!(exports(&system(&format!("{blas}/libblas.so.3"))).difference(&ours).collect::<Vec<_>>(), [""; 0]);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn all_three_levels_of_testers_pass() {
    for (level, elem, cblas) in (1..=3).flat_map(|level| {
        ["s", "d", "c", "z"].into_iter().flat_map(move |elem| [false, true].map(|cblas| (level, elem, cblas)))
    }) {
        let sizes = (level == 3).then_some("1 9");
        let expected =
            netlib::passes(&netlib::tester(level, elem, cblas, sizes).unset("LD_PRELOAD").exits(0), level, elem);
        // The testers of error exits know the reference's ways.
        let ended = on_drop_in(netlib::tester(level, elem, cblas, sizes))
            .env("OFFBLAS_HOST", system("blas/libblas.so.3"))
            .on(Target::Cuda)
            .exits(0);
        assert!(expected >= 10 && netlib::passes(&ended, level, elem) == expected, "{ended}");
        assert!(level < 3 || ended.counts("")[1] > 0);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn lapacks_linear_equation_testers_pass() {
    for elem in ["s", "d", "c", "z"] {
        let run = on_drop_in(recursion::tester(elem, None))
            .env("OFFBLAS_HOST", system("blas/libblas.so.3"))
            .on(Target::Cuda)
            .env("OFFBLAS_MODE", "threshold");
        let ended = run
            .env(&format!("OFFBLAS_{}GEMM_THRESH", elem.to_uppercase()), "30x30")
            .exits(0)
            .offloaded(&format!("{elem}gemm {elem}trmm"));
        assert!(recursion::passes(&ended) >= 40, "{ended}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn r_and_octave_run_on_it_and_offload() {
    for run in [programs::r(), programs::octave()] {
        let ended = on_drop_in(run.path(&system("lapack")))
            .on(Target::Oneapi)
            .envs("OFFBLAS_MODE=threshold OFFBLAS_DGEMM_THRESH=100x100");
        ended.exits(0).offloaded("dgemm dsyrk");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn it_works_through_links_such_as_update_alternatives_makes_and_beside_a_preload() {
    let script = format!(
        "mkdir alternatives state lib
         update-alternatives --quiet --altdir $PWD/alternatives --admindir $PWD/state --log /dev/null --install $PWD/lib/libblas.so.3 libblas.so.3 {}/lib/offblas/libblas.so.3 200",
        installed()
    );
    let folder = build::once("alternatives", |folder| _ = shell(folder, &script)) + "/lib";
    let run = || {
        Run::scenario("cblas:9 chdir product:99 bad_argument").unset("OFFBLAS_SYSROOT").env("LD_LIBRARY_PATH", &folder)
    };
    for run in [run(), run().unset("LD_PRELOAD")] {
        let ended = run.on(Target::Cuda).ok();
        assert_eq!(
            (ended.counts("dgemm"), &ended.report()["host_blas"][0]),
            ([1, 2, 0], &system("openblas-pthread/libblas.so.3").into())
        );
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn with_no_blas_behind_it_level_3_works_and_the_rest_names_the_cure() {
    let alone = |run: Run| run.unset("LD_PRELOAD").env("LD_LIBRARY_PATH", installed() + "/lib/offblas");
    assert_eq!(alone(Run::scenario("product:99 bad_argument")).ok().report()["host_blas"][0], "builtin");
    alone(netlib::tester(1, "d", false, None)).exits(1).says(&[
        "offblas: the program called ddot_",
        "libopenblas0",
        "OFFBLAS_HOST",
    ]);
}

#[test]
#[ignore = "needs tests/setup"]
fn the_header_serves_c_and_cpp_through_pkg_config_and_matches_the_exports() {
    let script = format!(
        "flags=$(PKG_CONFIG_PATH={}/lib/pkgconfig pkg-config --cflags --libs offblas); strict='-Wall -Wextra -Werror -pedantic'
         gcc -std=c99 $strict $T/programs/api.c $flags -o c; g++ $strict -x c++ $T/programs/api.c $flags -o cpp",
        installed()
    );
    let folder = build::once("api", |folder| _ = shell(folder, &script));
    for (program, target) in [("c", Target::Cuda), ("cpp", Target::Rocm6), ("c", Target::Oneapi)] {
        let run =
            Run::bare(&format!("{folder}/{program}"), "").on(target).unset("OFFBLAS_MODE").unset("OFFBLAS_SYSROOT");
        assert_eq!(run.ok().stdout.trim(), env!("CARGO_PKG_VERSION"));
    }
    let declared = shell(".", &format!("grep -oP 'offblas_\\w+(?=\\()' {}", source("include/offblas.h")));
    let public =
        exports(&build::library()).into_iter().filter(|name| name.starts_with("offblas_") && !name.contains("private"));
    assert_eq!(declared.lines().map(String::from).collect::<BTreeSet<_>>(), public.collect());
}

/// Builds `on_cblas_sys.rs` as a user would, but from the versions that our own build has locked and fetched.
fn rust_program() -> String {
    let manifest = r#"
        [package]
        name = "program"
        edition = "2024"

        [dependencies]
        cblas-sys = "*"

        [workspace]
    "#;
    let script = format!(
        "mkdir src; cp $T/programs/on_cblas_sys.rs src/main.rs; cp $T/../Cargo.lock .
         CARGO_BUILD_BUILD_DIR=target {cargo} rustc --offline --target-dir target -- \\
             -L {libraries} -l blas -C link-arg=-Wl,-rpath,{libraries}",
        cargo = env!("CARGO"),
        libraries = installed() + "/lib/offblas",
    );
    let folder = build::once("rust-program", |folder| {
        std::fs::write(format!("{folder}/Cargo.toml"), manifest).unwrap();
        shell(folder, &script);
    });
    folder + "/target/debug/program"
}

#[test]
#[ignore = "needs tests/setup"]
fn a_rust_program_on_cblas_sys_links_against_it_and_offloads() {
    // Nothing is preloaded, and our folder is not on the loader's path.
    let run = Run::bare(&rust_program(), "").unset("OFFBLAS_SYSROOT").on(Target::Cuda);
    let ended = run.envs("OFFBLAS_MODE=threshold OFFBLAS_DGEMM_THRESH=100x100 OFFBLAS_REPORT=report.json").ok();
    assert_eq!(ended.stdout, "right\n");
    assert_eq!(ended.counts("dgemm"), [1, 1, 0]);
    assert_eq!(ended.report()["routines"]["dgemm"]["device_flops"], 2.0 * 150.0 * 130.0 * 110.0);
    assert_eq!(ended.report()["devices"][0]["backend"], "cuda");
}

#[test]
fn installing_again_never_writes_into_a_library_that_may_be_mapped() {
    let prefix = tempfile::tempdir().unwrap();
    let script = format!(
        "{} install --prefix . >/dev/null; ln lib/liboffblas.so old; ln lib/offblas/libblas.so.3 old-blas; bin/offblas install --prefix . >/dev/null
         stat -c %h old old-blas; readlink lib/offblas/libblas.so; bin/offblas path",
        build::COMMAND
    );
    assert_eq!(
        shell(prefix.path().to_str().unwrap(), &script),
        format!("1\n1\nlibblas.so.3\n{}/lib/liboffblas.so\n", prefix.path().display())
    );
}
