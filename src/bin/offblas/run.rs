//! `offblas run`.

use crate::Outcome;
use crate::library::Preload;
use offblas::config::{Backend, REPORT_TO_STDERR, Settings, values};
use offblas::report::Report;
use offblas::runtime::tally;
use offblas::sys;
use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};

#[derive(clap::Args)]
pub struct Options {
    /// never, always, threshold or auto [default: OFFBLAS_MODE or BLIS_OFFLOAD, else auto]
    #[arg(long)]
    mode: Option<offblas::config::Mode>,
    /// auto, cuda, rocm, oneapi, opencl or cpu
    #[arg(long)]
    backend: Option<Backend>,
    /// An index, a list such as 0,2, or all
    #[arg(long, value_parser = |text: &str| text.parse::<values::Devices>().map(|_| text.to_owned()))]
    device: Option<String>,
    /// The most device memory to hold: 512M, 8G, 50%
    #[arg(long, value_parser = |text: &str| text.parse::<values::Memory>().map(|_| text.to_owned()))]
    memory: Option<String>,
    /// Also write a JSON report here (%p is the process, %r the MPI rank)
    #[arg(long, value_name = "PATH")]
    report: Option<PathBuf>,
    /// Print no summary
    #[arg(long, short)]
    quiet: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn main(options: Options) -> Outcome {
    let preload = Preload::new()?;
    let is_set = |name| std::env::var(name).is_ok_and(|value| !values::unwrapped(&value).is_empty());
    let mode = options
        .mode
        .map(|mode| mode.to_string())
        .or((!is_set("OFFBLAS_MODE") && !is_set("BLIS_OFFLOAD")).then(|| "auto".into()));
    let flags = [
        ("OFFBLAS_MODE", mode),
        ("OFFBLAS_BACKEND", options.backend.map(|backend| backend.to_string())),
        ("OFFBLAS_DEVICE", options.device),
        ("OFFBLAS_MEMORY", options.memory),
    ];
    let mut command = preload.command(&options.command[0]);
    command.args(&options.command[1..]).envs(flags.into_iter().filter_map(|(name, value)| Some((name, value?))));
    let settings = Settings::from_environment();
    let absolute =
        |path: PathBuf| if path == Path::new(REPORT_TO_STDERR) { Ok(path) } else { std::path::absolute(path) };
    let report = options.report.map(absolute).transpose()?.or(settings.report);
    command.envs(report.iter().map(|path| ("OFFBLAS_REPORT", path)));
    // A report's times and shapes cost a little, so they are not gathered for nobody.
    if !options.quiet || report.is_some() {
        command.env("OFFBLAS_RUN_DIR", preload.folder.path());
    }

    let status = match supervise(&mut command) {
        Ok(status) => status,
        Err(error) => {
            eprintln!("offblas: cannot run {}: {error}", options.command[0].display());
            return Ok(ExitCode::from(if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 }));
        }
    };
    let reports: Vec<_> = sys::list(preload.folder.path())
        .iter()
        .filter(|path| path.extension() == Some("json".as_ref()))
        .filter_map(|path| Report::load(path).ok())
        .collect();
    let shared_one_file = reports.len() > 1 && reports.iter().all(|report| report.rank == settings.rank.world);
    let total = reports.into_iter().reduce(Report::merged);
    if let Some((total, pattern)) = total
        .as_ref()
        .zip(report)
        .filter(|(_, pattern)| shared_one_file && pattern.is_absolute() && !sys::is_stream(pattern))
    {
        // Those processes have overwritten each other's reports.
        if !pattern.to_string_lossy().contains("%p") {
            tally::store(total, &tally::report_path(&pattern, 0, settings.rank.world));
        }
    }
    if !options.quiet {
        let unseen = || {
            format!(
                "offblas: no level-3 BLAS call was seen. {}\n",
                likely_cause(Path::new(&options.command[0]), status)
            )
        };
        sys::stderr::write(&total.map_or_else(unseen, |total| total.to_string()));
    }
    drop(preload);
    Ok(end_as(status))
}

/// Runs the child, passing on the signals that are sent to us. Those from the terminal reach it anyway.
fn supervise(command: &mut Command) -> std::io::Result<ExitStatus> {
    use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};
    // SAFETY: plain system calls on initialised sets; those between fork and exec are async-signal-safe.
    unsafe {
        let (mut watched, mut before, mut info) = std::mem::zeroed();
        for signal in [SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU] {
            libc::sigaddset(&mut watched, signal);
        }
        libc::sigprocmask(libc::SIG_BLOCK, &watched, &mut before);
        // Were this ignored, we could not wait.
        libc::signal(SIGCHLD, libc::SIG_DFL);
        command.pre_exec(move || {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::sigprocmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
            Ok(())
        });
        let mut child = command.spawn()?;
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            let signal = libc::sigwaitinfo(&watched, &mut info);
            if signal > 0 && signal != SIGCHLD && info.si_code <= libc::SI_USER {
                libc::kill(child.id() as libc::pid_t, signal);
            }
        }
    }
}

/// Ends as the child did, by its signal if it had one.
fn end_as(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        // SAFETY: plain system calls on an initialised set.
        unsafe {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
            libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
        }
    }
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

fn likely_cause(program: &Path, status: ExitStatus) -> &'static str {
    use std::os::unix::fs::PermissionsExt;
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::split_paths(&folders)
        .map(|folder| folder.join(program))
        .find(|path| program.components().count() == 1 && path.is_file());
    let path = path.unwrap_or_else(|| program.into());
    if status.signal().is_some() {
        "The program was killed, and calls are reported only at a normal exit."
    } else if path.metadata().is_ok_and(|file| file.permissions().mode() & 0o6000 != 0) {
        "The program is set-uid or set-gid, so the loader ignores a preload."
    } else if is_static(&path) == Some(true) {
        "The program is statically linked, so nothing can be preloaded; link it with \"pkg-config --libs offblas\"."
    } else if sys::is_named(&path, "julia") {
        "Julia looks its BLAS up by handle; forward it to offblas's libblas.so.3 with BLAS.lbt_forward."
    } else {
        "The program may make none, have its BLAS statically linked, look it up by handle, or leave by _exit."
    }
}

/// Whether a 64-bit ELF program names no dynamic loader.
fn is_static(path: &Path) -> Option<bool> {
    use std::io::Read;
    let mut head = Vec::new();
    std::fs::File::open(path).ok()?.take(4096).read_to_end(&mut head).ok()?;
    let number = |at: usize| Some(u16::from_le_bytes(*head.get(at..)?.first_chunk()?) as usize);
    let (first, size, count) = (number(0x20)?, number(0x36)?, number(0x38)?);
    head.starts_with(b"\x7fELF\x02")
        .then(|| (0..count).all(|index| number(first + index * size) != Some(libc::PT_INTERP as usize)))
}
