//! Putting the library into a child, and calling it from there.

use offblas::call::{Call, Elem};
use offblas::host::{self, Convention, Spelling};
use offblas::sys::dl::Library;
use std::ffi::{OsString, c_char};
use std::process::{Command, Stdio};

/// The options of a command that runs itself again, under the library, as a BLAS client.
#[derive(clap::Args)]
pub struct ClientOptions {
    /// auto, cuda, rocm, oneapi, opencl or cpu
    #[arg(long)]
    pub backend: Option<offblas::config::Backend>,
    #[arg(long, hide = true)]
    pub client: bool,
    #[command(flatten)]
    pub output: crate::Output,
}

/// The library, ready for children to preload, and a folder for what they leave.
pub struct Preload {
    pub folder: tempfile::TempDir,
    value: OsString,
}

impl Preload {
    pub fn new() -> Result<Self, Box<dyn std::error::Error>> {
        let builder = tempfile::Builder::new().prefix("offblas-").clone();
        let folder = builder
            .tempdir()
            .or_else(|_| builder.tempdir_in("/tmp"))
            .map_err(|error| format!("cannot make a temporary folder: {error}"))?;
        let mut path = crate::library::find()?;
        // The loader splits its list at spaces and colons, and has no way to quote them.
        if path.to_string_lossy().contains([' ', ':']) {
            let link = folder.path().join("liboffblas.so");
            std::os::unix::fs::symlink(std::mem::replace(&mut path, link.clone()), link)?;
        }
        let mut list: Vec<_> = std::env::var_os("LD_PRELOAD").filter(|others| !others.is_empty()).into_iter().collect();
        // We must come before a preloaded BLAS, but AddressSanitizer insists on being first.
        list.insert(usize::from(list.iter().any(|others| others.to_string_lossy().contains("asan"))), path.into());
        Ok(Self { folder, value: list.join(":".as_ref()) })
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env("LD_PRELOAD", &self.value);
        command
    }

    /// Runs this command's own `subcommand --client` under the library, and reads what it prints.
    pub fn client<T: serde::de::DeserializeOwned>(
        &self,
        subcommand: &str,
        variables: &[(&str, String)],
    ) -> Result<T, Box<dyn std::error::Error>> {
        let mut command = self.command(std::env::current_exe()?);
        let output = command
            .args([subcommand, "--client", "--json"])
            .envs(variables.iter().cloned())
            .stderr(Stdio::inherit())
            .output()?;
        if output.status.success() {
            Ok(serde_json::from_slice(&output.stdout)?)
        } else {
            Err(format!("the BLAS client failed ({})", output.status).into())
        }
    }
}

/// Where a call ran, by the library's own counters.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Went {
    Host,
    Device,
    Recovered,
}

/// Makes a call by name, as any program would.
///
/// # Safety
/// The call's matrices are as BLAS requires.
pub unsafe fn call_preloaded(call: &Call, convention: Convention) -> Result<Went, String> {
    let (name, convention) = match (call.routine.elem, convention) {
        (Elem::I8, _) => ("offblas_i8gemm".into(), Convention::Cblas),
        (_, Convention::Fortran) => (Spelling::FORTRAN.name(call.routine), convention),
        (_, Convention::Cblas) => (Spelling::CBLAS.name(call.routine), convention),
    };
    let symbol = |name: &str| Library::GLOBAL.symbol(name).ok_or(format!("the preloaded library lacks {name}"));
    // SAFETY: this is the function's type in `offblas.h`.
    let get = unsafe {
        std::mem::transmute::<usize, extern "C" fn(*const c_char, &mut [u64; 3]) -> i32>(symbol(
            "offblas_get_counters",
        )?)
    };
    let (mut before, mut after) = ([0; 3], [0; 3]);
    get(std::ptr::null(), &mut before);
    // SAFETY: the caller vouches for the matrices, and the name is the routine's in this convention.
    unsafe { host::invoke(symbol(&name)?, convention, call) };
    get(std::ptr::null(), &mut after);
    let counted = [Went::Host, Went::Device, Went::Recovered]
        .into_iter()
        .find(|&went| after[went as usize] > before[went as usize]);
    counted.ok_or(format!("the library did not count a call of {name}"))
}
