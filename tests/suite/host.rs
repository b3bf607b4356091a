//! The CPU route.

use crate::support::build::{self, system};
use crate::support::run::{Ended, Run, Target};
use offblas::host::Spelling;
use offblas::routine::{Elem, Entry};

fn hosts(ended: &Ended) -> Vec<String> {
    serde_json::from_value(ended.report()["host_blas"].clone()).unwrap()
}

#[test]
fn every_routine_is_exported_in_every_spelling_and_nothing_else_is() {
    let exports = build::shell(".", &format!("nm -D --defined-only --format=just-symbols {}", build::library()));
    let mut exported: Vec<_> = exports.lines().filter(|name| !name.starts_with("offblas_")).collect();
    let spelt = |entry: Entry| {
        Spelling::all()
            .into_iter()
            .filter(move |spelling| spelling.suits(entry))
            .map(move |spelling| spelling.name(entry))
    };
    let mut expected: Vec<_> = Entry::exported().filter(|entry| entry.elem() != Elem::I8).flat_map(spelt).collect();
    exported.sort_unstable();
    expected.sort_unstable();
    assert_eq!(exported, expected);
    for name in [
        "scipy_cblas_dgemm64_",
        "scipy_dgemm_64_",
        "scipy_dgemm_",
        "cblas_dgemm64_",
        "scipy_dgesv_64_",
        "cblas_sbgemm",
        "ZHERK",
        "DGEMM_BATCH_STRIDED_64",
        "scipy_cblas_dgemmtr64_",
        "LAPACKE_dpotrf_work_64",
        "scipy_LAPACKE_zheevd_work64_",
    ] {
        assert!(exported.contains(&name), "{name}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn each_call_reaches_the_programs_blas_and_counts_once() {
    for blas in ["blas", "openblas-pthread", "blis-serial"] {
        for steps in [
            "cblas:3 cblas:3 cblas:99 product:3 product:3 product:99",
            "product:3 product:3 product:99 cblas:3 cblas:3 cblas:99",
        ] {
            let ended = Run::scenario(steps).path(&system(blas)).ok();
            assert_eq!((ended.counts("dgemm"), hosts(&ended)), ([6, 0, 0], vec![system(blas) + "/libblas.so.3"]));
        }
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn mkl_serves_as_the_host_in_either_width() {
    let mkl = offblas::device::locate::versions(build::dependency("oneapi/lib").as_ref(), "libmkl_rt.so")[0]
        .display()
        .to_string();
    let flags = format!("{mkl} -Wl,-rpath,{} -lm -pthread", build::dependency("oneapi/lib"));
    let run = |steps| Run::new(&build::program("scenarios.c", &flags), steps).env("MKL_THREADING_LAYER", "sequential");
    assert_eq!(run("cblas:3 cblas:99 product:3 product:99").ok().counts("dgemm"), [4, 0, 0]);
    assert_eq!(run("cblas:99 product:99").on(Target::Oneapi).ok().counts("dgemm"), [0, 2, 0]);
    let wide = Run::new(&build::program("product.f90", &format!("-fdefault-integer-8 {flags}")), "")
        .envs("MKL_THREADING_LAYER=sequential MKL_INTERFACE_LAYER=ILP64");
    assert_eq!(wide.on(Target::Cuda).ok().counts("dgemm"), [0, 1, 0]);
}

#[test]
#[ignore = "needs tests/setup"]
fn no_call_is_lost_between_threads() {
    // More threads than there are cells to count in.
    assert_eq!(Run::scenario("small_threads:300").ok().counts("dgemm"), [300_000, 0, 0]);
}

#[test]
#[ignore = "needs tests/setup"]
fn without_a_blas_the_builtin_one_serves() {
    let ended = Run::scenario("product:3 product:400 cblas:50 bad_argument").path(&build::no_blas()).ok();
    assert_eq!((ended.counts("dgemm"), hosts(&ended)), ([4, 0, 0], vec!["builtin".into()]));
}

#[test]
#[ignore = "needs tests/setup"]
fn a_bad_argument_reaches_xerbla_once_and_leaves_c_alone() {
    for blas in ["blas", "openblas-pthread"] {
        assert_eq!(
            Run::scenario("bad_argument product:50").path(&system(blas)).on(Target::Cuda).ok().counts("dgemm"),
            [1, 1, 0]
        );
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn plug_ins_of_different_widths_each_reach_their_own_blas() {
    let (narrow, wide) = (build::plugin(false), build::plugin(true));
    for [first, second] in [[&narrow, &wide], [&wide, &narrow]] {
        let run = || {
            Run::new(&build::program("loader.c", ""), &format!("{first} ? - {second} ? {first} ? - {second} ?"))
                .path(&system("blas"))
        };
        let forwarded = run().ok();
        assert_eq!(
            (forwarded.counts("dgemm"), hosts(&forwarded).len(), forwarded.stdout.as_str()),
            ([12, 0, 0], 2, "DGEMM\n".repeat(4).as_str())
        );
        assert_eq!(run().on(Target::Cuda).ok().counts("dgemm"), [4, 8, 0]);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_chosen_host_of_another_width_or_spelling_gives_the_right_answer() {
    let wheel = build::shell(
        ".",
        &format!("echo -n {}/*/site-packages/numpy.libs/libscipy_openblas*", build::dependency("python/lib")),
    );
    for host in [system("blas64/libblas64.so.3"), system("blis-serial/libblis.so.4"), wheel] {
        let ended = Run::scenario("product:3 product:99 cblas:9").env("OFFBLAS_HOST", &host).ok();
        assert_eq!((ended.counts("dgemm"), hosts(&ended)), ([3, 0, 0], vec![host]));
    }
    let wide = build::program("product.f90", &format!("-fdefault-integer-8 {}", system("blas64/libblas64.so.3")));
    assert_eq!(
        hosts(&Run::new(&wide, "").env("OFFBLAS_HOST", system("blas/libblas.so.3")).ok()),
        [system("blas/libblas.so.3")]
    );
}

#[test]
#[ignore = "needs tests/setup"]
fn a_host_that_is_offblas_or_no_blas_is_refused_by_name() {
    let folder = build::once("copies", |folder| {
        _ = build::shell(folder, &format!("cp {0} copy.so; ln -s {0} link.so", build::library()))
    });
    let ours = [
        build::library(),
        format!("{folder}/copy.so"),
        format!("{folder}/link.so"),
        build::installed() + "/lib/offblas/libblas.so.3",
    ];
    let others = [("libm.so.6".into(), "not a BLAS"), ("/no/such.so".into(), "No such file")];
    for (host, cause) in ours.into_iter().map(|path| (path, "offblas itself")).chain(others) {
        let ended = Run::scenario("bad_argument product:9 cblas:9").env("OFFBLAS_HOST", &host).warns(&[
            "OFFBLAS_HOST",
            &host,
            cause,
        ]);
        assert_eq!(hosts(&ended), [system("blas/libblas.so.3")]);
    }
    let twice = Run::scenario("bad_argument product:9")
        .env("LD_PRELOAD", format!("{}:{folder}/copy.so", build::library()))
        .ok();
    assert_eq!((twice.counts("dgemm"), hosts(&twice)), ([2, 0, 0], vec![system("blas/libblas.so.3")]));
}

#[test]
#[ignore = "needs tests/setup"]
fn a_programs_own_function_named_dgemm_is_left_alone() {
    let script = "echo 'double dgemm(int n, double x) { return n * x; }' | gcc -shared -fPIC -x c - -o libown.so
                  echo 'double dgemm(int, double); int main() { return dgemm(3, 2) + dgemm(1, 1); }' | gcc -x c - -L. -lown -Wl,-rpath,$PWD";
    let folder = build::once("own-dgemm", |folder| _ = build::shell(folder, script));
    Run::new(&format!("{folder}/a.out"), "").on(Target::Cuda).exits(7);
}
