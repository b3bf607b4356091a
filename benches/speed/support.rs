//! What the benchmarks share.

use offblas::op::{Call, Matrix, Place};
use offblas::pack::Scratch;
use offblas::routine::Operand;
use offblas::sys::dl::Library;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

pub const COMMAND: &str = env!("CARGO_BIN_EXE_offblas");

pub fn library() -> String {
    Path::new(COMMAND).with_file_name("deps/liboffblas.so").display().to_string()
}

pub fn system(name: &str) -> String {
    format!("/usr/lib/{}-linux-gnu/{name}", std::env::consts::ARCH)
}

/// Something that `tests/setup` has installed.
pub fn dependency(name: &str) -> String {
    let cache = std::env::var("XDG_CACHE_HOME").unwrap_or_else(|_| std::env::var("HOME").unwrap() + "/.cache");
    std::env::var("TEST_DEPS").unwrap_or(cache + "/offblas-tests") + "/" + name
}

pub fn symbol(library: &str, name: &str) -> usize {
    Library::open(library).unwrap_or_else(|error| panic!("{error}; run tests/setup")).symbol(name).unwrap()
}

/// This program again, with oneMKL's CPU device or PoCL as its back end, and no profile.
pub fn child(arguments: &str, backend: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    on_backend(command.arg("child").args(arguments.split(' ')).env("TEST_DEPS", dependency("")), backend);
    command
}

/// Gives any program that back end.
pub fn on_backend<'a>(command: &'a mut Command, backend: &str) -> &'a mut Command {
    let cache = env!("CARGO_TARGET_TMPDIR");
    command.env("XDG_CACHE_HOME", cache).env("OFFBLAS_BACKEND", backend);
    if backend == "oneapi" {
        static BRIDGE: std::sync::Once = std::sync::Once::new();
        BRIDGE.call_once(|| {
            _ = output(
                Command::new(COMMAND)
                    .args(["setup", "oneapi", "--root", &dependency("oneapi")])
                    .env("XDG_CACHE_HOME", cache),
            )
        });
        command
            .envs(["OCL_ICD_FILENAMES", "OCL_ICD_VENDORS"].map(|name| (name, dependency("oneapi/lib/libintelocl.so"))));
    }
    command
}

pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn seconds(run: impl FnOnce()) -> f64 {
    let began = Instant::now();
    run();
    began.elapsed().as_secs_f64()
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Each contender's shortest time, the contenders taking turns so that all meet the same noise.
pub fn race<const N: usize>(rounds: usize, mut contenders: [&mut dyn FnMut() -> f64; N]) -> [f64; N] {
    let mut best = [f64::INFINITY; N];
    for _ in 0..rounds {
        best.iter_mut().zip(&mut contenders).for_each(|(best, run)| *best = best.min(run()));
    }
    best
}

/// A call on matrices of its own. A is near the identity, so that repeated solves stay finite.
pub fn operands(shape: &Call<()>) -> (Call, [Scratch; 3]) {
    let mut storage = [Operand::A, Operand::B, Operand::C].map(|operand| {
        let block = shape.block(operand);
        let mut scratch = Scratch::for_block(&block);
        let matrix: Matrix = scratch.matrix();
        for (row, col) in (0..block.cols).flat_map(|col| (0..block.rows).map(move |row| (row, col))) {
            let value = f64::from(row == col) + 1e-6 * ((row * 7 + col * 13) % 19 + 1) as f64;
            // SAFETY: an element of the scratch.
            unsafe { block.format.write(matrix.at(row, col, block.format).ptr, value.into()) };
        }
        scratch
    });
    (shape.placed(storage.each_mut().map(Scratch::matrix)), storage)
}

/// The time of a call to a Fortran function, on operands from [`operands`].
pub fn time_call(function: usize, (call, _): &(Call, [Scratch; 3])) -> f64 {
    // SAFETY: the storage is borrowed, and each user passes the call's own routine.
    seconds(|| unsafe { offblas::host::invoke(function, offblas::host::Convention::Fortran, call) })
}
