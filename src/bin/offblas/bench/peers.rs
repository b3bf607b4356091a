//! NVIDIA's own ways to multiply host matrices. Each runs in a child, since NVBLAS ends a process that displeases it.

use super::row::{Method, Row, Shape};
use super::sweep::CHECKED_ELEMENTS;
use crate::Error;
use offblas::facade::{self, Backend, Call, Elem, Matrices, Testbed};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The edge of both peers' tiles: NVBLAS's default, and faster than cuBLASXt's own of 1024.
const TILE: i32 = 2048;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Peer {
    Nvblas,
    Cublasxt,
}

impl Peer {
    fn method(self) -> Method {
        match self {
            Self::Nvblas => Method::Nvblas,
            Self::Cublasxt => Method::Cublasxt,
        }
    }

    /// Its name after `--peer`.
    fn argument(self) -> &'static str {
        match self {
            Self::Nvblas => "nvblas",
            Self::Cublasxt => "cublasxt",
        }
    }

    /// Its library, in the release of this cuBLAS.
    fn library(self, cublas: &Path) -> Option<PathBuf> {
        match self {
            Self::Nvblas => Some(cublas.with_file_name(cublas.file_name()?.to_str()?.replace("cublas", "nvblas"))),
            Self::Cublasxt => Some(cublas.into()),
        }
    }
}

/// What a child is told.
#[derive(Serialize, Deserialize)]
struct Request {
    device: i32,
    squares: Vec<Square>,
}

#[derive(Serialize, Deserialize)]
struct Square {
    routine: String,
    order: usize,
}

/// Adds the peers' rates to the real squares that offblas ran, if it ran them on CUDA.
pub fn measure(testbed: &Testbed, rows: &mut [Row]) {
    if testbed.device().is_none_or(|info| info.backend != Backend::Cuda) {
        return;
    }
    let is_wanted = |row: &&mut Row| {
        let is_real = [Elem::S, Elem::D].contains(&row.call.routine.elem);
        is_real && row.shape == Shape::Square && row.gflops(Method::Offblas).is_some()
    };
    let mut rows: Vec<_> = rows.iter_mut().filter(is_wanted).collect();
    for peer in [Peer::Nvblas, Peer::Cublasxt] {
        let squares = rows.iter().map(|row| Square { routine: row.call.routine.to_string(), order: row.call.n });
        let times = time_in_child(peer, testbed, squares.collect()).unwrap_or_default();
        for (row, seconds) in rows.iter_mut().zip(times) {
            row.record(peer.method(), seconds);
        }
    }
}

/// The peer's time for each square. `None` if it is not installed, or fails.
fn time_in_child(peer: Peer, testbed: &Testbed, squares: Vec<Square>) -> Option<Vec<f64>> {
    let device = testbed.device_index()? as i32;
    let host = testbed.cpu().name;
    let folder = tempfile::tempdir().ok()?;
    let configuration = folder.path().join("nvblas.conf");
    let text = format!(
        "NVBLAS_CPU_BLAS_LIB {host}\nNVBLAS_GPU_LIST {device}\nNVBLAS_TILE_DIM {TILE}\nNVBLAS_AUTOPIN_MEM_ENABLED\n"
    );
    std::fs::write(&configuration, text).ok()?;

    let request = serde_json::to_string(&Request { device, squares }).ok()?;
    let mut command = Command::new(std::env::current_exe().ok()?);
    command.args(["bench", "--peer", peer.argument(), "--request", &request]);
    command.envs([("OFFBLAS_BACKEND", "cuda"), ("OFFBLAS_ISOLATE", "0")]);
    command.env("NVBLAS_CONFIG_FILE", configuration).stderr(Stdio::null());
    let printed = String::from_utf8(command.output().ok()?.stdout).ok()?;
    // NVBLAS may print before our last line.
    serde_json::from_str(printed.lines().last()?).ok()
}

/// The child's side.
pub fn serve(peer: Peer, request: &str) -> Result<String, Error> {
    let Request { device, squares } = serde_json::from_str(request)?;
    // This loads the cuBLAS that offblas has chosen into this process.
    Testbed::open()?;
    let library = facade::loaded_cublas().and_then(|cublas| peer.library(&cublas)).ok_or("there is no cuBLAS")?;
    let mut times = Vec::new();
    for Square { routine, order } in squares {
        let mut matrices = Matrices::random(&Call::shaped(routine.parse()?, order, order, order));
        times.push(match peer {
            Peer::Nvblas => facade::nvblas_seconds(&library, &mut matrices)?,
            Peer::Cublasxt => facade::cublasxt_seconds(&library, device, TILE, &mut matrices)?,
        });
        matrices.spot_check(CHECKED_ELEMENTS)?;
    }
    Ok(serde_json::to_string(&times)?)
}
