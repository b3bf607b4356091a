//! Putting the library into a child, and calling it from there.

use offblas::host::{self, Convention, Spelling};
use offblas::op::Call;
use offblas::routine::Elem;
use offblas::sys::dl::Library;
use std::ffi::{OsStr, OsString, c_char};
use std::os::unix::ffi::OsStrExt;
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

fn is_sanitiser(library: &OsStr) -> bool {
    const RUNTIMES: [&str; 5] = ["libasan", "libtsan", "liblsan", "libhwasan", "libclang_rt."];
    RUNTIMES.iter().any(|name| offblas::sys::is_named(library.as_ref(), name))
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
        let others = std::env::var_os("LD_PRELOAD").unwrap_or_default();
        let others = others.as_bytes().split(|byte| b": ".contains(byte)).filter(|name| !name.is_empty());
        // We must come before a preloaded BLAS, but a sanitiser's runtime wants to be first.
        let (sanitisers, rest): (Vec<_>, Vec<_>) = others.map(OsStr::from_bytes).partition(|name| is_sanitiser(name));
        Ok(Self { folder, value: [sanitisers, vec![path.as_os_str()], rest].concat().join(":".as_ref()) })
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        // A program that is linked with AddressSanitizer's runtime refuses any preload, for fear that it replaces
        // `malloc`. Ours does not. The user's own options come later, and so win.
        let mut asan_options = OsString::from("verify_asan_link_order=0:");
        asan_options.push(std::env::var_os("ASAN_OPTIONS").unwrap_or_default());
        command.env("LD_PRELOAD", &self.value).env("ASAN_OPTIONS", asan_options);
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
