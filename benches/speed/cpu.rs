//! What offblas costs, and does, on the CPU. All measured.

use crate::support::{self, median, operands, race, seconds, symbol, system, time_call};
use offblas::op::{Call, Matrix};
use offblas::routine::{Elem, Kind, Operand, Routine};
use offblas::sys::threads;
use std::process::Command;

fn openblas() -> String {
    system("openblas-pthread/libopenblas.so.0")
}

/// The time of one 4x4x4 dgemm, over `calls` of them.
fn tiny_seconds(dgemm: usize, calls: usize) -> f64 {
    type P = *const u8;
    // SAFETY: this is dgemm's type.
    let dgemm = unsafe {
        std::mem::transmute::<
            usize,
            extern "C" fn(P, P, &i32, &i32, &i32, &f64, &[f64; 16], &i32, &[f64; 16], &i32, &f64, &mut [f64; 16], &i32),
        >(dgemm)
    };
    let (a, mut c, n) = ([1.0; 16], [0.0; 16], b"N".as_ptr());
    seconds(|| (0..calls).for_each(|_| dgemm(n, n, &4, &4, &4, &1.0, &a, &4, &a, &4, &0.0, &mut c, &4))) / calls as f64
}

/// Prints OpenBLAS's time and what `library` adds, on one thread and on two; or only makes so many calls.
pub fn forward(library: &str, calls: usize) {
    let [direct, through] = [&openblas(), library].map(|library| symbol(library, "dgemm_"));
    if calls > 0 {
        tiny_seconds(through, calls);
        return;
    }
    let tiny = median((0..400).map(|_| tiny_seconds(through, 5000) - tiny_seconds(direct, 5000))) * 1e9;
    let empty = || median((0..400).map(|_| empty_seconds(through) - empty_seconds(direct))) * 1e9;
    let alone = empty();
    // Two threads in OpenBLAS fight over its buffer lock, which would drown what we look for: they call past it.
    let together = std::thread::scope(|scope| [0, 1].map(|_| scope.spawn(empty)).map(|thread| thread.join().unwrap()));
    let own = median((0..99).map(|_| tiny_seconds(direct, 5000))) * 1e9;
    print!("{own} {tiny} {alone} {}", together[0].max(together[1]));
}

/// The time of one dgemm with m = 0, which is short enough to show a single cycle.
fn empty_seconds(dgemm: usize) -> f64 {
    const CALLS: usize = 20_000;
    type Dgemm = extern "C" fn(&u8, &u8, &i32, &i32, &i32, &f64, usize, &i32, usize, &i32, &f64, usize, &i32);
    // SAFETY: with m = 0, dgemm reads only its flags and sizes.
    let dgemm = unsafe { std::mem::transmute::<usize, Dgemm>(dgemm) };
    seconds(|| (0..CALLS).for_each(|_| dgemm(&b'N', &b'N', &0, &4, &4, &1.0, 0, &4, 0, &4, &0.0, 0, &4))) / CALLS as f64
}

pub fn forwarding() {
    /// Where the loader happens to put the libraries moves a process's figures by a few cycles.
    const PROCESSES: usize = 15;
    let folder = tempfile::tempdir().unwrap();
    let nvblas_conf = folder.path().join("nvblas.conf");
    std::fs::write(&nvblas_conf, format!("NVBLAS_CPU_BLAS_LIB {}\nNVBLAS_LOGFILE /dev/null\n", openblas())).unwrap();
    let site = offblas::sys::list(support::dependency("cuda/lib")).pop().unwrap_or_default();
    let nvblas = site.join("site-packages/nvidia/cu13/lib/libnvblas.so.13").display().to_string();
    let mut rows = vec![("OpenBLAS itself", openblas(), "never"), ("NVBLAS, no GPU", nvblas, "never")];
    rows.extend(std::env::var("LIBBLASTRAMPOLINE").map(|path| ("libblastrampoline", path, "never")));
    rows.extend(
        [("offblas, never", "never"), ("offblas, threshold", "threshold"), ("offblas, auto", "auto")]
            .map(|(name, mode)| (name, support::library(), mode)),
    );

    println!("4x4x4 dgemm          direct ns  added ns  if empty  further threads  instructions");
    for (name, library, mode) in rows {
        let settings = [
            ("OFFBLAS_MODE", mode.into()),
            ("OFFBLAS_HOST", openblas()),
            ("OFFBLAS_DGEMM_THRESH", "1e6".into()),
            ("LBT_DEFAULT_LIBS", openblas()),
        ];
        let run = |command: &mut Command, calls: &str| {
            let command = command
                .args(["child", "forwarding", &library, calls])
                .envs(settings.clone())
                .env("NVBLAS_CONFIG_FILE", &nvblas_conf);
            command.env("OPENBLAS_NUM_THREADS", "1").current_dir(&folder).output().unwrap()
        };
        let this = std::env::current_exe().unwrap();
        let instructions = |calls| {
            let log = run(
                Command::new("valgrind").args(["--tool=callgrind", "--callgrind-out-file=/dev/null"]).arg(&this),
                calls,
            )
            .stderr;
            String::from_utf8_lossy(&log)
                .split("Collected :")
                .nth(1)
                .and_then(|rest| rest.split_whitespace().next()?.parse::<f64>().ok())
                .unwrap_or(f64::NAN)
        };
        let figures = |_| -> Vec<f64> {
            let printed = String::from_utf8(run(&mut Command::new(&this), "0").stdout).unwrap();
            printed.split_whitespace().map(|figure| figure.parse().unwrap()).collect()
        };
        let processes: Vec<_> = (0..PROCESSES).map(figures).collect();
        let [own, tiny, empty, further] = [0, 1, 2, 3].map(|column| median(processes.iter().map(|row| row[column])));
        let instructions = (instructions("20000") - instructions("10000")) / 1e4;
        println!("{name:<20} {own:>9.1} {tiny:>+9.1} {empty:>+9.2} {further:>+16.2} {instructions:>13.0}");
    }
}

pub fn preload() {
    let run = |library: &str| {
        seconds(|| {
            _ = Command::new("/bin/true").env("LD_PRELOAD", library).env_remove("LD_LIBRARY_PATH").status().unwrap()
        })
    };
    let library = support::library();
    println!("added to /bin/true: {:.2} ms", median((0..1000).map(|_| run(&library) - run(""))) * 1e3);
}

pub fn builtin() {
    println!("built-in gemm over OpenBLAS, {} threads\n         n = 256    512   1024   2048   4096", threads::count());
    for gemm in Elem::STANDARD.map(|elem| Routine::new(elem, Kind::Gemm)) {
        let ratio = |n: usize| {
            let (held, peer) = (operands(&Call::shaped(gemm, n, n, n)), symbol(&openblas(), &format!("{gemm}_")));
            let best = |run: &dyn Fn() -> f64| {
                // OpenBLAS's threads spin for a while after a call, and would take a core from ours.
                std::thread::sleep(std::time::Duration::from_millis(150));
                (0..(1 << 31) / n.pow(3) + 1).map(|_| run()).fold(f64::INFINITY, f64::min)
            };
            // SAFETY: `held` owns the operands.
            let ours = || seconds(|| unsafe { offblas::host::builtin::run(&offblas::op::Valid::new(held.0)) });
            let [theirs, ours] =
                race(if n < 4096 { 5 } else { 3 }, [&mut || best(&|| time_call(peer, &held)), &mut || best(&ours)]);
            format!("{:>7.2}", theirs / ours)
        };
        println!("{gemm}    {}", [256, 512, 1024, 2048, 4096].map(ratio).concat());
    }
}

pub fn packing() {
    for order in [512, 4096] {
        let (call, _storage) = operands(&Call::shaped("dgemm".parse().unwrap(), order, order, order));
        let part = call.block(Operand::A).packed_bytes() / threads::count();
        let copy = |from: &Matrix| {
            // SAFETY: each thread copies its own part of one whole matrix to another.
            threads::for_each(threads::count(), usize::MAX, |thread| unsafe {
                let to = &call.c;
                to.ptr.add(thread * part).copy_from_nonoverlapping(from.ptr.add(thread * part), part)
            })
        };
        let peer = (2 * part * threads::count()) as f64
            / median((0..15).map(|_| seconds(|| [call.a, call.b].iter().for_each(copy))));
        let ours = offblas::pack::copy_rate(order, threads::count());
        println!("n = {order}: {:.1} GB/s, {:.2} of memcpy on {} threads", ours / 1e9, ours / peer, threads::count());
    }
}
