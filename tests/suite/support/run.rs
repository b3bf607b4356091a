//! Running a program in a clean environment and a folder of its own.

use super::build::{self, system};
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

/// A program that runs longer than this hangs. A cold OpenCL cache on a busy machine takes minutes.
const PATIENCE: Duration = Duration::from_secs(600);

/// Where products go. The first three are mocks; the others really execute, on the CPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Cuda,
    Rocm5,
    Rocm6,
    Oneapi,
    Opencl,
    /// Mesa's OpenCL, which has only single precision, and flushes its subnormal numbers.
    Rusticl,
}

impl Target {
    /// One of each back end.
    pub const EACH: [Self; 4] = [Self::Cuda, Self::Rocm6, Self::Oneapi, Self::Opencl];

    pub fn backend(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Rocm5 | Self::Rocm6 => "rocm",
            Self::Oneapi => "oneapi",
            Self::Opencl | Self::Rusticl => "opencl",
        }
    }
}

pub struct Run {
    words: Vec<String>,
    variables: BTreeMap<String, String>,
    folder: tempfile::TempDir,
}

impl Run {
    /// A program without the library.
    pub fn bare(program: &str, arguments: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (home, words) = (
            folder.path().display().to_string(),
            [program].into_iter().chain(arguments.split_whitespace()).map(String::from).collect(),
        );
        let inherited = ["PATH", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"]
            .into_iter()
            .filter_map(|name| Some((name.into(), std::env::var(name).ok()?)));
        Self { words, variables: inherited.collect(), folder }
            .env("HOME", &home)
            .env("TMPDIR", &home)
            // No GPU of the machine that runs the tests is seen.
            .env("OFFBLAS_SYSROOT", &home)
            .env("POCL_CACHE_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/pocl"))
            .file("stdin", "")
    }

    /// A program with the library preloaded, and a report asked for.
    pub fn new(program: &str, arguments: &str) -> Self {
        Self::bare(program, arguments).env("LD_PRELOAD", build::library()).env("OFFBLAS_REPORT", "report.json")
    }

    /// Steps of `scenarios.c`, over the reference BLAS.
    pub fn scenario(steps: &str) -> Self {
        Self::new(&build::scenarios(), steps).path(&system("blas"))
    }

    /// A script of `tests/programs` and its arguments, with the wheels of NumPy and SciPy. Beside another test,
    /// OpenBLAS's threads would make its small calls several times slower.
    pub fn python(script: &str) -> Self {
        Self::new(&build::dependency("python/bin/python"), &build::source(&format!("tests/programs/{script}")))
            .env("OPENBLAS_NUM_THREADS", 1)
    }

    /// The `offblas` command.
    pub fn command(arguments: &str) -> Self {
        Self::bare(build::COMMAND, arguments)
    }

    pub fn arg(mut self, word: &str) -> Self {
        self.words.push(word.into());
        self
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.variables.insert(name.into(), value.to_string());
        self
    }

    /// Sets each `NAME=value` of a list.
    pub fn envs(self, list: &str) -> Self {
        list.split_whitespace()
            .map(|pair| pair.split_once('=').unwrap())
            .fold(self, |run, (name, value)| run.env(name, value))
    }

    pub fn unset(mut self, name: &str) -> Self {
        self.variables.remove(name);
        self
    }

    /// Puts a folder first on the loader's path.
    pub fn path(self, folder: &str) -> Self {
        let list = self.variables.get("LD_LIBRARY_PATH").map_or(folder.into(), |rest| format!("{folder}:{rest}"));
        self.env("LD_LIBRARY_PATH", list)
    }

    /// Gives the program one of the machine's LAPACKs, and else the reference BLAS. R has a path of its own.
    pub fn over(self, lapack: &str) -> Self {
        let folders = format!("{}:{}", system(lapack), system("blas"));
        self.path(&folders).env("R_LD_LIBRARY_PATH", format!("{folders}:/usr/lib/R/lib"))
    }

    /// Writes a file in the program's folder. The one named `stdin` is that.
    pub fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.folder.path().join(name), contents).unwrap();
        self
    }

    /// Makes the target's libraries available, and no more.
    pub fn with(self, target: Target) -> Self {
        match target {
            Target::Cuda => self.path(&build::cuda_mock()).env("MOCK_LIBRARY", "libcuda.so.1").controlled(),
            Target::Rocm5 | Target::Rocm6 => {
                let version = if target == Target::Rocm5 { 5 } else { 6 };
                let root = build::rocm_mock(version);
                self.env("MOCK_LIBRARY", format!("{root}/lib/libamdhip64.so.{version}"))
                    .env("ROCM_PATH", root)
                    .controlled()
            }
            Target::Oneapi => {
                let driver = build::dependency("oneapi/lib/libintelocl.so");
                self.env("XDG_CACHE_HOME", build::bridge(None))
                    .env("OCL_ICD_FILENAMES", &driver)
                    .env("OCL_ICD_VENDORS", &driver)
            }
            Target::Opencl => {
                system("libclblast.so.1");
                self.env("OCL_ICD_VENDORS", build::need("/etc/OpenCL/vendors/pocl.icd", "PoCL"))
            }
            Target::Rusticl => self
                .with(Target::Opencl)
                .env("OCL_ICD_VENDORS", build::need("/etc/OpenCL/vendors/rusticl.icd", "Mesa's OpenCL"))
                .env("MESA_SHADER_CACHE_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/mesa"))
                .env("RUSTICL_ENABLE", "llvmpipe"),
        }
    }

    /// Lets the program use `control.h`.
    pub fn controlled(self) -> Self {
        self.env("MOCK_CONTROL", build::mock_control()).env("MOCK_LOG", "mock.log")
    }

    /// Has vendors' code run in the program.
    pub fn in_process(self) -> Self {
        self.env("OFFBLAS_ISOLATE", 0)
    }

    /// Forces every product onto the target, which has no solver.
    pub fn on(self, target: Target) -> Self {
        self.with(target).forced(target)
    }

    /// As [`with`](Self::with), and the vendor's LAPACK is there too.
    pub fn with_solver(self, target: Target) -> Self {
        let run = self.with(target);
        match target {
            Target::Cuda => run.path(&build::cusolver_mock()),
            Target::Rocm6 => run.env("ROCM_PATH", build::rocsolver_mock()),
            Target::Oneapi => run.env("XDG_CACHE_HOME", build::solver_bridges()),
            Target::Rocm5 | Target::Opencl | Target::Rusticl => panic!("{target:?} has no solver"),
        }
    }

    /// As [`on`](Self::on), and the vendor's LAPACK is there too.
    pub fn on_solver(self, target: Target) -> Self {
        self.with_solver(target).forced(target)
    }

    fn forced(self, target: Target) -> Self {
        self.env("OFFBLAS_BACKEND", target.backend()).env("OFFBLAS_MODE", "always")
    }

    pub fn spawn(&self) -> std::process::Child {
        let file = |name: &str| self.folder.path().join(name);
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).env_clear().envs(&self.variables).current_dir(&self.folder).process_group(0);
        command
            .stdin(File::open(file("stdin")).unwrap())
            .stdout(File::create(file("stdout")).unwrap())
            .stderr(File::create(file("stderr")).unwrap());
        command.spawn().unwrap_or_else(|error| panic!("{} is missing ({error}); run tests/setup", self.words[0]))
    }

    pub fn read(&self, name: &str) -> Option<String> {
        fs::read(self.folder.path().join(name)).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// One of the mock's numbers, if that has been started.
    pub fn number(&self, name: &str) -> Option<u64> {
        const NAME_BYTES: usize = 24;
        let log = fs::read(self.folder.path().join("mock.log")).ok()?;
        let mut numbers = log.as_chunks::<{ NAME_BYTES + size_of::<u64>() }>().0.iter();
        let found = numbers.find(|number| number.starts_with(format!("{name}\0").as_bytes()))?;
        Some(u64::from_ne_bytes(*found.last_chunk()?))
    }

    /// Runs the program to its end, whatever that is.
    pub fn end(self) -> Ended {
        let (mut child, began) = (self.spawn(), Instant::now());
        let status = loop {
            if let Some(status) = child.try_wait().unwrap() {
                break status;
            }
            if began.elapsed() > PATIENCE {
                // SAFETY: the group is the child's own.
                unsafe { libc::kill(-(child.id() as i32), libc::SIGKILL) };
            }
            std::thread::sleep(Duration::from_millis(3));
        };
        let ended =
            Ended { status, stdout: self.read("stdout").unwrap(), stderr: self.read("stderr").unwrap(), run: self };
        // In a device process, the mock's abort is a crash that the program survives.
        assert_eq!(ended.run.number("violations").unwrap_or(0), 0, "a rule of the mock was broken: {ended}");
        ended
    }

    /// Runs the program, which must exit with this code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Ended {
        let ended = self.end();
        assert!(ended.status.code() == Some(code), "expected exit code {code}: {ended}");
        ended
    }

    /// Runs the program, which must succeed and say nothing on stderr.
    #[track_caller]
    pub fn ok(self) -> Ended {
        let ended = self.exits(0);
        assert!(ended.stderr.is_empty(), "expected silence: {ended}");
        ended
    }

    /// Runs the program, which must succeed with exactly one warning, that holds each of `phrases`.
    #[track_caller]
    pub fn warns(self, phrases: &[&str]) -> Ended {
        let ended = self.exits(0);
        assert!(
            ended.stderr.starts_with("offblas") && ended.stderr.lines().count() == 1,
            "expected one warning: {ended}"
        );
        ended.says(phrases)
    }
}

pub struct Ended {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    pub run: Run,
}

impl std::fmt::Display for Ended {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { status, stdout, stderr, run } = self;
        write!(f, "{:?}\n{:?}\n{status}\nstdout: {stdout:.3000}\nstderr: {stderr:.3000}", run.words, run.variables)
    }
}

impl Ended {
    #[track_caller]
    pub fn says(self, phrases: &[&str]) -> Self {
        phrases
            .iter()
            .for_each(|phrase| assert!(self.stderr.contains(phrase), "expected {phrase:?} on stderr: {self}"));
        self
    }

    /// Standard output, as JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self}"))
    }

    #[track_caller]
    pub fn json_file(&self, name: &str) -> Value {
        serde_json::from_str(&self.run.read(name).unwrap_or_else(|| panic!("no {name}: {self}"))).unwrap()
    }

    #[track_caller]
    pub fn report(&self) -> Value {
        self.json_file("report.json")
    }

    /// The routines that the report lists, in order of name.
    #[track_caller]
    pub fn routines(&self) -> Vec<String> {
        self.report()["routines"].as_object().unwrap().keys().cloned().collect()
    }

    /// The host, device and recovered calls of a routine, which must be in the report; of all, if it is "".
    #[track_caller]
    pub fn counts(&self, routine: &str) -> [u64; 3] {
        let report = self.report();
        let all = report["routines"].as_object().unwrap();
        let tallies: Vec<_> = all.iter().filter(|(name, _)| routine.is_empty() || *name == routine).collect();
        assert!(!tallies.is_empty(), "the report has no call of {routine:?}: {report}\n{self}");
        ["host", "device", "recovered"]
            .map(|route| tallies.iter().map(|(_, tally)| tally[route].as_u64().unwrap()).sum())
    }

    /// Asserts that each of a list of routines ran on the device, and that no call met a fault.
    #[track_caller]
    pub fn offloaded(self, routines: &str) -> Self {
        assert!(!routines.trim().is_empty(), "no routine was named");
        for routine in routines.split_whitespace() {
            assert!(
                self.counts(routine)[1] > 0 && self.counts("")[2] == 0,
                "{routine} was not offloaded: {}\n{self}",
                self.report()
            );
        }
        self
    }

    /// One of the mock's numbers, over all processes.
    #[track_caller]
    pub fn stat(&self, name: &str) -> u64 {
        self.run.number(name).unwrap_or_else(|| panic!("the mock was not started, or has no {name:?}: {self}"))
    }
}

/// Waits for something that another process does.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60), "{what} did not happen");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Declares one test for each target from a function that takes it.
macro_rules! on_each {
    ($check:ident: $($target:ident)+) => {
        mod $check {
            $(#[test]
            #[ignore = "needs tests/setup"]
            #[allow(non_snake_case)]
            fn $target() {
                super::$check(crate::support::run::Target::$target)
            })+
        }
    };
}
pub(crate) use on_each;
