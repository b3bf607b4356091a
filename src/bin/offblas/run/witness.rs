//! Telling a signal that was sent to the whole job from one that was sent to this process alone.
//!
//! Nothing in a signal says which, and the program has had the first kind already. So a third process stands by in the
//! job, and is asked whether it has had the signal too.

use libc::c_int;
use std::ffi::OsStr;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// Its first argument, and its name, which `pkill offblas` must not match.
const NAME: &std::ffi::CStr = c"signal-witness";
/// A batch system signals a job's processes one by one.
const PATIENCE: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// It is killed when this is dropped.
pub struct Witness(Child);

fn name() -> &'static OsStr {
    NAME.to_str().expect("it is ASCII").as_ref()
}

impl Witness {
    /// Starts one that keeps `watched` pending. It has the program's words, so that `pkill -f` finds both or neither.
    pub fn start(program: &Command, watched: libc::sigset_t) -> std::io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg0(name()).arg(program.get_program()).args(program.get_args());
        command.env_remove("LD_PRELOAD").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        // SAFETY: the set is initialised, and the call is async-signal-safe.
        unsafe {
            command.pre_exec(move || {
                libc::sigprocmask(libc::SIG_BLOCK, &watched, std::ptr::null_mut());
                Ok(())
            })
        };
        command.spawn().map(Self)
    }

    /// Whether it has had this signal since it was last asked.
    pub fn has_had(&mut self, signal: c_int) -> bool {
        let Child { stdin: Some(questions), stdout: Some(answers), .. } = &mut self.0 else { return false };
        let mut answer = [0];
        questions.write_all(&[signal as u8]).and_then(|()| answers.read_exact(&mut answer)).is_ok() && answer == [1]
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// If this process is a witness, answers until the questions end, and exits.
pub fn serve_if_asked() {
    if std::env::args_os().next().as_deref() != Some(name()) {
        return;
    }
    // SAFETY: the name is a C string.
    unsafe { libc::prctl(libc::PR_SET_NAME, NAME.as_ptr()) };
    let mut answers = std::io::stdout();
    for signal in std::io::stdin().lock().bytes().map_while(Result::ok) {
        // SAFETY: all zeros is the empty set, and null asks for no output.
        let has_had_it = unsafe {
            let mut set = std::mem::zeroed();
            libc::sigaddset(&mut set, signal.into());
            libc::sigtimedwait(&set, std::ptr::null_mut(), &PATIENCE) > 0
        };
        let _ = answers.write_all(&[has_had_it.into()]).and_then(|()| answers.flush());
    }
    std::process::exit(0);
}
