//! NVIDIA's own ways to multiply host matrices. Each runs in a child, since NVBLAS ends a process that displeases it.

use crate::matrices::Matrices;
use crate::measure::best_seconds;
use offblas::call::Call;
use offblas::device::cuda::cublasxt::Xt;
use offblas::host::{self, Convention, Spelling};
use offblas::sys::dl::{Library, Object};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The edge of both peers' tiles: NVBLAS's default, and faster than cuBLASXt's own of 1024.
const TILE: i32 = 2048;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Peer {
    Nvblas,
    Cublasxt,
}

/// What a child is told.
#[derive(serde::Serialize, serde::Deserialize)]
struct Request {
    library: PathBuf,
    device: i32,
    /// Each routine and its order.
    squares: Vec<(String, usize)>,
}

/// The peer's time for each square, on the device whose cuBLAS this process has loaded. Empty if it is not installed, or fails.
pub fn seconds(peer: Peer, device: usize, host: &str, squares: Vec<(String, usize)>) -> Option<Vec<f64>> {
    let cublas = Object::all()
        .into_iter()
        .map(|object| object.path)
        .find(|path| offblas::sys::is_named(path, "libcublas.so"))?;
    let (name, library) = match peer {
        Peer::Nvblas => ("nvblas", cublas.with_file_name(cublas.file_name()?.to_str()?.replace("cublas", "nvblas"))),
        Peer::Cublasxt => ("cublasxt", cublas),
    };
    let folder = tempfile::tempdir().ok()?;
    let configuration = folder.path().join("nvblas.conf");
    let text = format!(
        "NVBLAS_CPU_BLAS_LIB {host}\nNVBLAS_GPU_LIST {device}\nNVBLAS_TILE_DIM {TILE}\nNVBLAS_AUTOPIN_MEM_ENABLED\n"
    );
    std::fs::write(&configuration, text).ok()?;
    let request = serde_json::to_string(&Request { library, device: device as i32, squares }).ok()?;
    let mut command = Command::new(std::env::current_exe().ok()?);
    command
        .args(["bench", "--peer", name, "--request", &request])
        .env("NVBLAS_CONFIG_FILE", configuration)
        .stderr(Stdio::null());
    // NVBLAS may print before our last line.
    serde_json::from_str(String::from_utf8(command.output().ok()?.stdout).ok()?.lines().last()?).ok()
}

/// The child's side.
pub fn serve(peer: Peer, request: &str) -> Result<String, Box<dyn std::error::Error>> {
    let Request { library, device, squares } = serde_json::from_str(request)?;
    let library = Library::open(Path::new(&library))?;
    let time = |(routine, n): (String, usize)| {
        let matrices = Matrices::random(&Call::shaped(routine.parse()?, n, n, n), 0);
        let call = matrices.call();
        let seconds = match peer {
            Peer::Nvblas => {
                let gemm = library.symbol(&Spelling::FORTRAN.name(routine)).ok_or("NVBLAS has no such routine")?;
                // SAFETY: `matrices` owns the operands.
                crate::measure::surely(|| unsafe { host::invoke(gemm, Convention::Fortran, &call) })
            }
            Peer::Cublasxt => {
                let xt = Xt::open(library, call.routine.elem, device, TILE)?;
                // SAFETY: as above.
                best_seconds(|| unsafe { xt.gemm(&call) })?
            }
        };
        matrices.check((n * n / 16) | 1, n as f64).map(|()| seconds)
    };
    Ok(serde_json::to_string(&squares.into_iter().map(time).collect::<Result<Vec<_>, String>>()?)?)
}
