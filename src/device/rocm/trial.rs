//! rocBLAS aborts on a card it has no kernels for, so try it in a child first.
//!
//! Looking for its kernel files gives wrong answers both ways, and a fork alone would inherit a
//! broken HIP. The child is this very library, which the dynamic loader can run as a program.
//! Kernels are loaded by type, and one type may crash where another works, so each is tried.
//!
//! HIP aborts likewise on a rocSOLVER that was not built for the card. That has a trial of its own, when first needed.

use super::rocsolver_api::SONAME as ROCSOLVER;
use crate::config::Settings;
use crate::device::cache;
use crate::device::streams::Ordinal;
use crate::routine::Elem;
use crate::sys::{self, dl::Object};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// What the child prints before it opens the device, before each type, and at its end.
pub const BEGAN: &str = "offblas-trial-began";
pub const TRYING: &str = "offblas-trial-type ";
pub const SURVIVED: &str = "offblas-trial-survived";
/// The memo is one of these words. After the first come the types that crash.
const WORKS: &str = "works";
const ABORTS: &str = "aborts";
/// Part of the memo's name. It rises when the trial tries more.
const EDITION: u32 = 3;
/// Room for the longer word and every type.
const LARGEST_MEMO_BYTES: u64 = 64;
/// Within what `alarm` takes.
const LONGEST_ALARM_SECONDS: f64 = 1e9;
/// The signals by which a library crashes, as against being killed from outside.
const CRASHES: [i32; 5] = [libc::SIGABRT, libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];

/// Which library a trial is of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Blas,
    Solver,
}

impl Subject {
    pub const ALL: [Self; 2] = [Self::Blas, Self::Solver];

    fn label(self) -> &'static str {
        match self {
            Self::Blas => "rocBLAS",
            Self::Solver => "rocSOLVER",
        }
    }

    /// The first argument of the child.
    pub fn flag(self) -> String {
        format!("--try-{}", self.label().to_lowercase())
    }
}

/// What a trial has shown.
enum Verdict {
    /// The device opens, and all types but these work.
    Works {
        crashing: Vec<Elem>,
    },
    Aborts,
}

/// How one child ended.
enum Ending {
    Survived,
    CrashedOpening,
    CrashedIn(Elem),
}

fn format_list(elems: &[Elem]) -> String {
    elems.iter().map(|elem| format!(" {}", elem.prefix())).collect()
}

pub fn parse_list(text: &str) -> Option<Vec<Elem>> {
    text.split_whitespace().map(|word| Elem::ALL.into_iter().find(|elem| elem.prefix() == word)).collect()
}

impl Verdict {
    fn parse(memo: &[u8]) -> Option<Self> {
        match str::from_utf8(memo).ok()?.strip_suffix('\n')? {
            ABORTS => Some(Self::Aborts),
            line => Some(Self::Works { crashing: parse_list(line.strip_prefix(WORKS)?)? }),
        }
    }

    fn memo(&self) -> String {
        match self {
            Self::Works { crashing } => format!("{WORKS}{}\n", format_list(crashing)),
            Self::Aborts => format!("{ABORTS}\n"),
        }
    }
}

/// The question whether one rocBLAS, or the rocSOLVER that goes with it, runs on one device.
#[derive(Clone)]
pub(super) struct Trial {
    subject: Subject,
    library: PathBuf,
    device: Ordinal,
    architecture: String,
    cache: Option<PathBuf>,
    memo_name: Option<String>,
    patience: Duration,
}

impl Trial {
    pub(super) fn new(
        subject: Subject,
        settings: &Settings,
        library: &Path,
        device: Ordinal,
        architecture: &str,
    ) -> Self {
        // The answer holds while the library, its kernels, the card and what steers rocBLAS stay the same.
        let mut key = DefaultHasher::new();
        let stamp = |path: &Path| path.metadata().ok().map(|file| (file.len(), file.modified().ok()));
        let kernels = library.with_file_name(match subject {
            Subject::Blas => "rocblas/library",
            Subject::Solver => ROCSOLVER,
        });
        (EDITION, library, architecture, stamp(library), stamp(&kernels)).hash(&mut key);
        settings
            .vendor
            .iter()
            .filter(|(name, _)| name.starts_with("ROCBLAS_") || name.starts_with("HSA_"))
            .for_each(|variable| variable.hash(&mut key));
        Self {
            subject,
            library: library.into(),
            device,
            architecture: architecture.into(),
            cache: settings.cache.clone(),
            memo_name: (!architecture.is_empty())
                .then(|| format!("{}-{:016x}", subject.label().to_lowercase(), key.finish())),
            // A trial that hangs must be over before the caller gives up the whole start.
            patience: settings.timeout / 2,
        }
    }

    /// The types that must not be asked of rocBLAS in this process, or why it must not be called at all.
    pub(super) fn run(&self) -> Result<Vec<Elem>, String> {
        let (verdict, memo) = match self.remembered() {
            Some((verdict, memo)) => (verdict, Some(memo)),
            None => {
                let verdict = self.decide().map_err(|cause| match self.subject {
                    Subject::Blas => format!("rocBLAS could not be tried safely: {cause}"),
                    Subject::Solver => format!("rocSOLVER cannot be used: {cause}"),
                })?;
                let memo = self.remember(&verdict);
                (verdict, memo)
            }
        };
        match verdict {
            Verdict::Works { crashing } => Ok(crashing),
            Verdict::Aborts => {
                let memo = memo.map_or(String::new(), |memo| format!(" (remembered in {})", memo.display()));
                let culprit = match self.subject {
                    Subject::Blas => &self.library,
                    Subject::Solver => Path::new(ROCSOLVER),
                };
                Err(format!("{} aborts on {}{memo}", culprit.display(), self.architecture))
            }
        }
    }

    fn remembered(&self) -> Option<(Verdict, PathBuf)> {
        let memo = cache::find(self.cache.as_deref(), self.memo_name.as_ref()?)?;
        Some((Verdict::parse(&sys::read_limited(&memo, LARGEST_MEMO_BYTES).ok()?)?, memo))
    }

    fn remember(&self, verdict: &Verdict) -> Option<PathBuf> {
        cache::keep(self.cache.as_deref(), self.memo_name.as_ref()?, verdict.memo().as_bytes(), 0o666)
            .inspect_err(|cause| log::warn!("every process will try {} again: {cause}.", self.subject.label()))
            .ok()
    }

    /// Each child takes up the types after the one that killed the last.
    fn decide(&self) -> Result<Verdict, String> {
        let (deadline, mut left, mut crashing) = (Instant::now() + self.patience, Elem::ALL.to_vec(), Vec::new());
        while !left.is_empty() {
            match self.ask_child(&left, deadline)? {
                Ending::Survived => break,
                Ending::CrashedOpening => return Ok(Verdict::Aborts),
                Ending::CrashedIn(elem) => {
                    crashing.push(elem);
                    left = left.into_iter().skip_while(|&tried| tried != elem).skip(1).collect();
                }
            }
        }
        Ok(Verdict::Works { crashing })
    }

    fn ask_child(&self, elems: &[Elem], deadline: Instant) -> Result<Ending, String> {
        let (loader, own) =
            Object::loader().zip(Object::own().and_then(|own| own.file())).ok_or("offblas cannot find its own file")?;
        let seconds =
            deadline.saturating_duration_since(Instant::now()).as_secs_f64().ceil().clamp(1.0, LONGEST_ALARM_SECONDS);
        let mut command = Command::new(&loader.path);
        command.arg(own).arg(self.subject.flag()).arg(&self.library).args([
            self.device.0.to_string(),
            seconds.to_string(),
            format_list(elems),
        ]);
        command.env_remove("LD_PRELOAD").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().map_err(|error| error.to_string())?;
        // The answer comes by the pipe, since the program may reap the child before we do.
        let mut output = Vec::new();
        let read = child.stdout.take().map(|mut stdout| stdout.read_to_end(&mut output));
        let signal = child.wait().ok().and_then(|status| status.signal());
        read.transpose().map_err(|error| error.to_string())?;
        let output = String::from_utf8_lossy(&output);
        // A full, busy or hung card is no reason to remember anything; nor is being killed from outside.
        match output.split_once(SURVIVED).map(|(_, complaint)| complaint.trim()) {
            Some("") => Ok(Ending::Survived),
            Some(complaint) => Err(complaint.into()),
            None if Instant::now() >= deadline => {
                Err(format!("the trial hung for {} s, half of OFFBLAS_TIMEOUT", self.patience.as_secs_f64()))
            }
            None if output.contains(BEGAN) && signal.is_none_or(|signal| CRASHES.contains(&signal)) => {
                let last = output.lines().rev().find_map(|line| parse_list(line.split_once(TRYING)?.1)?.pop());
                Ok(last.map_or(Ending::CrashedOpening, Ending::CrashedIn))
            }
            None => Err("the trial did not finish".into()),
        }
    }
}
