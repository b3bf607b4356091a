//! rocBLAS aborts on a card it has no kernels for, so try it in a child first.
//!
//! Looking for its kernel files gives wrong answers both ways, and a fork alone would inherit a
//! broken HIP. The child is this very library, which the dynamic loader can run as a program.

use crate::config::Settings;
use crate::sys::{self, dl::Object};
use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

/// The first argument of the child.
const FLAG: &str = "--try-rocblas";
/// What the child prints before rocBLAS's turn, and after it.
const BEGAN: &str = "offblas-trial-began";
const SURVIVED: &str = "offblas-trial-survived";
/// What is remembered.
const WORKS: &[u8] = b"works\n";
const ABORTS: &[u8] = b"aborts\n";

/// The question whether one rocBLAS runs on one device.
pub(super) struct Trial {
    library: PathBuf,
    device: i32,
    architecture: String,
    memo: Option<PathBuf>,
    timeout: Duration,
}

impl Trial {
    pub(super) fn new(settings: &Settings, library: &Path, device: i32, architecture: &str) -> Self {
        // The answer holds while the library, its kernels, the card and what steers rocBLAS stay the same.
        let mut key = DefaultHasher::new();
        let stamp = |path: &Path| path.metadata().ok().map(|file| (file.len(), file.modified().ok()));
        (library, architecture, stamp(library), stamp(&library.with_file_name("rocblas/library"))).hash(&mut key);
        settings
            .vendor
            .iter()
            .filter(|(name, _)| name.starts_with("ROCBLAS_") || name.starts_with("HSA_"))
            .for_each(|variable| variable.hash(&mut key));
        let memo = settings
            .cache
            .as_ref()
            .filter(|_| !architecture.is_empty())
            .map(|cache| cache.join(format!("rocblas-{:016x}", key.finish())));
        Self { library: library.into(), device, architecture: architecture.into(), memo, timeout: settings.timeout }
    }

    /// Whether rocBLAS may be called in this process.
    pub(super) fn run(&self) -> Result<(), String> {
        let remembered = self.memo.as_ref().and_then(|memo| sys::read_limited(memo, 64).ok());
        let answer = match remembered.as_deref() {
            Some(WORKS) => WORKS,
            Some(ABORTS) => ABORTS,
            _ => {
                let answer = self.ask_child().map_err(|cause| format!("rocBLAS could not be tried safely: {cause}"))?;
                if let Some(memo) = &self.memo {
                    let _ = memo.parent().map(std::fs::create_dir_all);
                    let _ = sys::replace_file(memo, answer, 0o666);
                }
                answer
            }
        };
        let memo = self.memo.as_ref().map_or(String::new(), |memo| format!(" (remembered in {})", memo.display()));
        if answer == WORKS {
            Ok(())
        } else {
            Err(format!("{} aborts on {}{memo}", self.library.display(), self.architecture))
        }
    }

    fn ask_child(&self) -> Result<&'static [u8], String> {
        let (loader, own) = Object::loader().zip(Object::own_path()).ok_or("offblas cannot find its own file")?;
        let mut command = Command::new(loader.path);
        command
            .arg(own)
            .arg(FLAG)
            .arg(&self.library)
            .arg(self.device.to_string())
            .arg(self.timeout.as_secs().max(1).to_string());
        command.env_remove("LD_PRELOAD").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().map_err(|error| error.to_string())?;
        // The answer comes by the pipe, since the program may reap the child before we do.
        let mut output = Vec::new();
        let _ = child.stdout.take().map(|mut stdout| stdout.read_to_end(&mut output));
        let signal = child.wait().ok().and_then(|status| status.signal());
        let output = String::from_utf8_lossy(&output);
        match output.split_once(SURVIVED).map(|(_, complaint)| complaint.trim()) {
            Some("") => Ok(WORKS),
            // A full or busy card is no reason to remember anything; nor is being killed from outside.
            Some(complaint) => Err(complaint.into()),
            None if output.contains(BEGAN) && matches!(signal, None | Some(libc::SIGABRT | libc::SIGSEGV)) => {
                Ok(ABORTS)
            }
            None => Err("the trial did not finish".into()),
        }
    }
}

/// If these are the arguments of a trial, runs it and ends the process.
pub fn serve(arguments: &[OsString]) {
    let [flag, library, device, seconds] = arguments else { return };
    let number = |text: &OsString| text.to_str().and_then(|text| text.parse::<u32>().ok());
    let (true, Some(device), Some(seconds)) = (flag == FLAG, number(device), number(seconds)) else { return };
    // SAFETY: plain system calls. An abort is expected here, and should leave no core file.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        libc::signal(libc::SIGALRM, libc::SIG_DFL);
        libc::alarm(seconds);
    }
    println!("{BEGAN}");
    println!("{SURVIVED} {}", super::rocm::try_device(library, device as i32).err().unwrap_or_default());
    sys::process::exit_now(0);
}
