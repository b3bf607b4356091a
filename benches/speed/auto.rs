//! Whole programs in `auto`, start-up included, against the same without the library. Measured.

use crate::support::{self, median, operands, output, seconds, system, time_call};
use offblas::host::Arguments;
use offblas::op::Call;
use offblas::sys::dl::Library;

/// A program that makes one call so many times.
pub fn child(routine: &str, [n, k, count]: [usize; 3]) {
    let function = Library::GLOBAL.symbol(&format!("{routine}_")).unwrap();
    let held = operands(&Call::shaped("dgemm".parse().unwrap(), n, n, k));
    if routine == "dgemm" && n <= 8 {
        type Dgemm = extern "C" fn(
            &u8,
            &u8,
            &usize,
            &usize,
            &usize,
            &f64,
            *mut u8,
            &usize,
            *mut u8,
            &usize,
            &f64,
            *mut u8,
            &usize,
        );
        // SAFETY: this is dgemm's type, and `held` owns the operands.
        let (dgemm, Call { a, b, c, .. }) = (unsafe { std::mem::transmute::<usize, Dgemm>(function) }, held.0);
        return (0..count)
            .for_each(|_| dgemm(&b'N', &b'N', &n, &n, &n, &1.0, a.ptr, &a.ld, b.ptr, &b.ld, &0.0, c.ptr, &c.ld));
    }
    if routine == "dgemm" {
        return (0..count).for_each(|_| _ = time_call(function, &held));
    }
    let (Call { a, b, .. }, mut pivots, mut info, one) = (held.0, vec![0_i32; n], 0_i32, 1_usize);
    let address = |integer: &usize| std::ptr::from_ref(integer) as usize;
    let arguments = Arguments::of([
        address(&n),
        address(&one),
        a.ptr as usize,
        address(&a.ld),
        pivots.as_mut_ptr() as usize,
        b.ptr as usize,
        address(&b.ld),
        &raw mut info as usize,
    ]);
    // SAFETY: these are dgesv's arguments.
    (0..count).for_each(|_| _ = unsafe { arguments.call(function) });
    assert_eq!(info, 0);
}

pub fn main() {
    let reference =
        ("reference", format!("{}:{}", system("blas/libblas.so.3"), system("lapack/liblapack.so.3")), "oneapi");
    let openblas = ("OpenBLAS", system("openblas-pthread/libopenblas.so.0"), "opencl");
    let cases = [
        (&reference, "dgemm 1200 1200 8", 1),
        (&reference, "dgesv 3000 3000 1", 1),
        (&openblas, "dgemm 1200 1200 40", 15),
        (&openblas, "dgesv 3000 3000 4", 21),
        (&openblas, "dgemm 4096 4 40", 21),
        (&openblas, "dgemm 8 8 1000000", 61),
        (&openblas, "dgemm 500 500 1", 301),
    ];
    println!("host       device  routine, n, k, calls   alone s  time with offblas over alone");
    for ((name, blas, backend), program, rounds) in cases {
        let run = |preload: &str| {
            let mut command = support::child(&format!("loop {program}"), backend);
            seconds(|| _ = output(command.env("LD_PRELOAD", format!("{preload} {blas}")).env("OFFBLAS_MODE", "auto")))
        };
        let pairs: Vec<_> = (0..rounds).map(|_| [run(""), run(&support::library())]).collect();
        // The machine's speed drifts, so each run is compared with its neighbour.
        let alone = median(pairs.iter().map(|[alone, _]| *alone));
        let ratio = median(pairs.iter().map(|[alone, with]| with / alone));
        println!("{name:<10} {backend}  {program:<21} {alone:>8.3}  {ratio:.3}");
    }
}
