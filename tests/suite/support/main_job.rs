//! Unchanged NumPy, R and MPI programs over the reference LAPACK: a product, eigenvectors and an SVD.

use super::build::{self, source, system};
use super::run::{Run, Target};

/// Starts two ranks that talk within this machine alone.
pub const MPIRUN: &str = "mpirun --allow-run-as-root --oversubscribe --bind-to none -np 2 --mca btl self,vader --mca pml ob1 --mca oob_tcp_if_include lo";

#[derive(Clone, Copy, Debug)]
pub enum Program {
    NumPy,
    R,
    /// On two ranks, of which the first does so many passes by itself beforehand.
    Mpi {
        root_passes: usize,
    },
}

impl Program {
    fn command_line(self, order: usize) -> String {
        match self {
            Self::NumPy => {
                build::need("/usr/lib/python3/dist-packages/numpy", "Debian's NumPy");
                format!("/usr/bin/python3 {} {order}", source("tests/programs/main_job.py"))
            }
            Self::R => format!("Rscript {} {order}", source("tests/programs/main_job.R")),
            Self::Mpi { root_passes } => {
                let libraries = format!("{} {}", system("lapack/liblapack.so.3"), system("blas/libblas.so.3"));
                let script = format!("mpicc -O2 $T/programs/main_job.c -o program {libraries} -lm");
                let folder = build::once("main-job", |folder| _ = build::shell(folder, &script));
                format!("{MPIRUN} {folder}/program {order} {root_passes}")
            }
        }
    }
}

/// Under `offblas run`, in `auto`, on oneMKL's CPU device.
pub fn offloaded(program: Program, order: usize) -> Run {
    let run = Run::command(&format!("run --backend oneapi --report report.json -- {}", program.command_line(order)));
    run.over("lapack").with_solver(Target::Oneapi)
}
