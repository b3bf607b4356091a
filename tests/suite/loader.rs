//! The program's own names, and its plug-ins: they load, call and unload as they would without us.

use crate::support::build::{self, installed, shell, system};
use crate::support::machine::Machine;
use crate::support::run::{Run, Target};

fn loader(arguments: &str) -> Run {
    Run::new(&build::program("loader.c", ""), arguments).path(&system("blas"))
}

fn on_drop_in(run: Run) -> Run {
    run.unset("LD_PRELOAD").unset("OFFBLAS_SYSROOT").path(&(installed() + "/lib/offblas"))
}

#[test]
#[ignore = "needs tests/setup"]
fn a_helper_that_has_a_routines_name_is_left_alone_and_its_own_call_is_seen() {
    let blas = system("blas/libblas.so.3");
    for (name, library) in [("dgemm", blas.as_str()), ("DGEMM", &blas), ("dgemm", "-DOWN_BLAS -Wl,-Bsymbolic")] {
        let helper = build::program("own_name.c", &format!("-shared -fPIC -DNAME={name} {library}"));
        let program = build::program("own_name.c", &format!("-DHELPER={name} {helper}"));
        let run = || Run::new(&program, "").path(&system("blas"));
        assert_eq!(run().ok().stdout, "300\n");
        let offloaded = run().on(Target::Cuda).ok();
        assert_eq!(offloaded.stdout, "300\n");
        assert!(library != blas || offloaded.counts("dgemm") == [0, 1, 0]);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_plug_in_can_be_unloaded() {
    let plugin = build::plugin(false);
    let steps = format!("{plugin} = - = {plugin} - =");
    let ended = loader(&steps).ok();
    assert_eq!((ended.stdout.as_str(), ended.counts("dgemm")), ("loaded\ngone\ngone\n", [4, 0, 0]));
    assert_eq!(loader(&steps).on(Target::Cuda).ok().stdout, "loaded\ngone\ngone\n");
    assert_eq!(on_drop_in(loader(&steps)).ok().stdout, "loaded\ngone\ngone\n");
}

#[test]
#[ignore = "needs tests/setup"]
fn a_constructor_may_wait_for_other_threads_first_calls() {
    let threaded = |flags: &str| build::program("threaded_plugin.c", &format!("-shared -fPIC -fopenmp {flags}"));
    let plugin = threaded(&system("blas/libblas.so.3"));
    let machine = Machine::new().nvidia("NVIDIA H100 80GB HBM3");
    let in_auto = loader(&plugin).with(Target::Cuda).env("OFFBLAS_SYSROOT", machine.root()).env("OFFBLAS_MODE", "auto");
    for run in [loader(&plugin), in_auto, on_drop_in(loader(&plugin)), loader(&threaded(""))] {
        assert_eq!(run.ok().counts("dgemm").iter().sum::<u64>(), 4);
    }
    assert_eq!(loader(&plugin).on(Target::Cuda).ok().counts("dgemm"), [0, 4, 0]);
    // Only the loader could say whether the first plug-in's BLAS has become global.
    assert_eq!(loader(&format!("{} {plugin}", build::plugin(true))).ok().counts("dgemm"), [6, 0, 0]);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_blas_that_is_needed_by_the_name_of_a_link_is_found() {
    // As in conda. The second plug-in's name for the library is one that the loader has not listed.
    let script = format!(
        "cp {} libreal.so; ln -s libreal.so libfirst.so; ln -s libreal.so libsecond.so; mkdir stubs
         for name in first second; do
             echo 'void dgemm_() {{}}' | gcc -shared -x c - -o stubs/lib$name.so
             gcc -shared -fPIC -DINT=long $T/programs/plugin.c -Lstubs -l$name -Wl,-rpath,$PWD -o $name.so
         done",
        system("blas64/libblas64.so.3")
    );
    let folder = build::once("linked-blas", |folder| _ = shell(folder, &script));
    let ended = loader(&format!("{} {folder}/first.so {folder}/second.so ?", build::plugin(false))).ok();
    assert_eq!(ended.report()["host_blas"].as_array().unwrap().len(), 2, "{}", ended.report());
}

#[test]
#[ignore = "needs tests/setup"]
fn a_handler_may_jump_out_of_a_call_at_any_moment() {
    let program = build::program("jump_out.c", &system("blas/libblas.so.3"));
    let run = |arguments| Run::new(&program, arguments).over("lapack");
    let machine = Machine::new().nvidia("NVIDIA H100 80GB HBM3");
    // A short call spends the largest part of its time in our own code.
    run("dgemm 102 3000").env("OFFBLAS_HOST", "builtin").ok();
    let in_auto = run("dgemm 130 3000").with(Target::Cuda).env("OFFBLAS_MODE", "auto");
    in_auto.env("OFFBLAS_SYSROOT", machine.root()).env("OFFBLAS_HOST", "builtin").ok();
    run("dgemm 20 2000").on(Target::Cuda).ok().offloaded("dgemm");
    run("dgemm 300 500").env("OFFBLAS_HOST", "builtin").ok();
    run("dgetrf 800 100").ok();
}
