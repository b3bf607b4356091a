//! The program's other libraries: allocators, sanitisers, its own MKL, LAPACK and BLAS.

use crate::support::build::{self, dependency, installed, shell, system};
use crate::support::run::{Run, Target, on_each};
use offblas::host::{Host, Provider, Spelling};
use offblas::sys::dl::Library;
use offblas::sys::simd::Simd;

/// Something from Debian 13's LAPACK 3.12.1 and threaded BLIS.
pub fn newer(name: &str) -> String {
    dependency(&format!("newer/usr/lib/{}-linux-gnu/{name}", std::env::consts::ARCH))
}

fn mkl() -> String {
    dependency("oneapi/lib/libmkl_rt.so.3")
}

/// `overlap.c`, which frees all that it allocates.
fn products(flags: &str) -> String {
    build::program("overlap.c", &format!("{flags} {}", system("blas/libblas.so.3")))
}

on_each!(a_replaced_allocator_is_harmless: Oneapi Opencl);
fn a_replaced_allocator_is_harmless(target: Target) {
    for allocator in ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"] {
        let preload = format!("{}:{}", build::library(), system(allocator));
        let ended = Run::scenario("product:99 cblas:99 fork").on(target).env("LD_PRELOAD", preload).ok();
        assert_eq!(ended.counts("dgemm"), [0, 2, 0]);
    }
}

on_each!(a_sanitised_program_runs_and_offloads: Oneapi Opencl);
fn a_sanitised_program_runs_and_offloads(target: Target) {
    let program = products("-fsanitize=address");
    let run = Run::command(&format!("run --quiet --report report.json -- {program} 3")).path(&system("blas"));
    assert_eq!(run.on(target).ok().counts("dgemm"), [0, 3, 0]);
}

#[test]
#[ignore = "needs tests/setup"]
fn calls_are_seen_behind_a_preloaded_sanitiser_and_blas() {
    let asan = shell(".", "gcc -print-file-name=libasan.so");
    for separator in [":", " "] {
        let run = Run::command(&format!("run --quiet --report report.json -- {} 3", products("-fsanitize=address")));
        let ended = run.env("LD_PRELOAD", [asan.trim(), "libopenblas.so.0"].join(separator)).ok();
        assert_eq!(ended.counts("dgemm"), [3, 0, 0]);
        assert!(ended.report()["host_blas"][0].as_str().unwrap().contains("libopenblas"), "{}", ended.report());
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn the_programs_own_mkl_clashes_only_in_its_own_process_and_is_then_named() {
    // Another release has the same soname, and lacks functions that the bridge's release needs.
    let script = "mkdir lib; gcc -shared -x c /dev/null -o lib/libmkl_core.so.3 -Wl,-soname,libmkl_core.so.3";
    let prefix = build::once("other-mkl", |folder| _ = shell(folder, script));
    let core = format!("{prefix}/lib/libmkl_core.so.3");
    let preload = format!("{}:{core}", build::library());
    let run = || Run::scenario("product:99").on(Target::Oneapi).env("LD_PRELOAD", &preload);
    run().ok().offloaded("dgemm");
    assert_eq!(run().in_process().warns(&["the program's own MKL", &core, "clashes"]).counts("dgemm"), [1, 0, 0]);

    let doctor = |prefix: &str| {
        Run::command("doctor --json").on(Target::Oneapi).in_process().env("CONDA_PREFIX", prefix).ok().json()
    };
    let (clashing, agreeing) = (doctor(&prefix), doctor(&dependency("oneapi")));
    assert_eq!([&clashing["selected"], &agreeing["selected"]], ["cpu", "oneapi"]);
    let says = |field: &str, phrase: &str| clashing["backends"][2][field].as_str().unwrap().contains(phrase);
    assert!(says("cause", &core) && says("cure", "that MKL's release"), "{clashing}");
}

fn on_drop_in(program: &str, arguments: &str) -> Run {
    Run::new(program, arguments).unset("LD_PRELOAD").unset("OFFBLAS_SYSROOT").path(&(installed() + "/lib/offblas"))
}

#[test]
#[ignore = "needs tests/setup"]
fn lapack_3_12_and_complex_results_work_on_the_drop_in_over_any_host() {
    let exports = |library: &str| shell(".", &format!("nm -D --defined-only --format=just-symbols {library}"));
    let ours = exports(&(installed() + "/lib/offblas/libblas.so.3"));
    for name in exports(&newer("blas/libblas.so.3")).lines() {
        assert!(ours.lines().any(|exported| exported == name), "{name} is missing");
    }
    let flags = format!("{} {}", newer("lapack/liblapack.so.3"), newer("blas/libblas.so.3"));
    let program = build::program("on_drop_in.f90", &flags);
    // The first has gemmtr only under its older name, and the last returns complex numbers in Intel's way.
    for host in [system("blis-serial/libblas.so.3"), newer("blas/libblas.so.3"), String::new(), mkl()] {
        let run = on_drop_in(&program, "").path(&newer("lapack")).env("OFFBLAS_HOST", host);
        run.envs("MKL_THREADING_LAYER=sequential").ok();
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn the_drop_in_shows_its_hosts_own_symbols_to_whoever_linked_it() {
    let linked = build::program("lookup.c", &system("blas/libblas.so.3"));
    let run = |symbol| on_drop_in(&linked, symbol).on(Target::Cuda).unset("OFFBLAS_MODE");
    assert_eq!(run("openblas_set_num_threads").ok().offloaded("dgemm").stdout, "found\n");
    let on_mkl = |symbol| run(symbol).env("OFFBLAS_HOST", mkl()).env("MKL_THREADING_LAYER", "sequential").ok().stdout;
    assert_eq!([on_mkl("MKL_Set_Num_Threads"), on_mkl("openblas_set_num_threads")], ["found\n", "hidden\n"]);

    let unlinked = build::program("lookup.c", "-DWITHOUT_BLAS");
    assert_eq!(on_drop_in(&unlinked, "openblas_set_num_threads").arg(&build::plugin(false)).ok().stdout, "hidden\n");
}

#[test]
#[ignore = "needs tests/setup"]
fn the_drop_in_finds_aocl_and_mkl_by_their_versioned_names() {
    let aocl = build::once("aocl", |folder| {
        _ = shell(folder, &format!("ln -s {} libblis-mt.so.5", newer("blis-pthread/libblis.so.4")))
    });
    for (folder, name) in [(aocl, "libblis-mt.so.5"), (dependency("oneapi/lib"), "libmkl_rt.so.3")] {
        let run = on_drop_in(&build::scenarios(), "product:99").path(&folder);
        let ended = run.env("MKL_THREADING_LAYER", "sequential").ok();
        assert_eq!(ended.report()["host_blas"][0], format!("{folder}/{name}"));
    }
}

fn made_up(flags: &str) -> String {
    build::program("made_up_blas.c", &format!("-shared -fPIC {flags}"))
}

fn host(path: &str) -> (Host, Library) {
    let library = Library::open_lazily(path).unwrap();
    (Host::new(Some(Provider::in_library(library, "dgemm", Spelling::FORTRAN).unwrap())), library)
}

fn set_threads(library: Library, setter: &str, count: usize) {
    // SAFETY: each setter takes one integer.
    unsafe { offblas::host::Arguments::of([count]).call(library.symbol(setter).unwrap()) };
}

fn traits(host: &Host) -> (bool, usize, Option<usize>) {
    (host.simd() != Simd::None, host.threads(), host.thread_limit())
}

#[test]
#[ignore = "needs tests/setup"]
fn hosts_are_priced_at_their_thread_count_and_only_a_set_one_is_a_limit() {
    assert_eq!(traits(&host(&system("blas/libblas.so.3")).0), (false, 1, None));
    assert_eq!(traits(&host(&system("blis-serial/libblis.so.4")).0), (true, 1, None));
    assert_eq!(Host::new(None).thread_limit(), None);

    let (blis, library) = host(&newer("blis-pthread/libblis.so.4"));
    set_threads(library, "bli_thread_set_num_threads", 3);
    assert_eq!(traits(&blis), (true, 3, Some(3)));

    let (nvpl, library) = host(&made_up("-DNVPL"));
    assert_eq!(traits(&nvpl), (true, 7, Some(7)));
    set_threads(library, "nvpl_blas_set_num_threads", 2);
    assert_eq!(traits(&nvpl), (true, 2, Some(2)));

    let behind = |blas: &str| host(&made_up(&format!("'-DTRAMPOLINE=\"{}\"'", system(blas)))).0;
    assert_eq!(traits(&behind("blas/libblas.so.3")), (false, 1, None));
    let (openblas, library) = host(&system("openblas-pthread/libblas.so.3"));
    // SAFETY: it takes nothing.
    let cores = unsafe { offblas::host::Arguments::default().call(library.symbol("openblas_get_num_procs").unwrap()) };
    let cores = cores as u32 as usize;
    assert!(cores > 1, "this test needs two cores");
    for host in [openblas, behind("openblas-pthread/libblas.so.3")] {
        set_threads(library, "openblas_set_num_threads", 1);
        assert_eq!(traits(&host), (true, 1, Some(1)));
        set_threads(library, "openblas_set_num_threads", cores);
        assert_eq!(traits(&host), (true, cores, None));
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn mkls_upper_case_names_with_64_bit_integers_are_offloaded() {
    let flags = format!("-DINT=long -Ddgemm_=DGEMM_64 {} -Wl,-rpath,{}", mkl(), dependency("oneapi/lib"));
    let run = Run::new(&build::program("lookup.c", &flags), "DGEMM_64").env("MKL_THREADING_LAYER", "sequential");
    assert_eq!(run.on(Target::Cuda).ok().counts("dgemm"), [0, 1, 0]);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_library_of_unknown_width_keeps_its_calls() {
    let run = |lapack: &str| Run::new(&build::program("wide_lu.c", lapack), "").on(Target::Cuda);
    for flags in ["-DWIDE_LAPACK", "-DWIDE_LAPACK -DBROKEN_ISAMAX"] {
        let lapack = made_up(flags);
        let ended = run(&lapack).warns(&[&lapack, "width", "stay on the CPU"]);
        assert_eq!(ended.run.read("mock.log"), None);
        run(&lapack).env("OFFBLAS_MODE", "never").ok();
        Run::scenario("product:9").env("OFFBLAS_HOST", &lapack).warns(&["OFFBLAS_HOST", "width"]);
    }
    run(&made_up("-DWIDE_LAPACK -DILAVER")).env("OFFBLAS_HOST", "builtin").ok().offloaded("dgetrf");
}
