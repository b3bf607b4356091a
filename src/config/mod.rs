//! Settings: the environment in, a plain value out.

mod rank;
pub mod values;

pub use rank::Rank;
pub use values::{Backend, Devices, Memory, Mode};

use crate::routine::Routine;
use crate::sys;
use once_cell::race::OnceBox;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use values::Expected;

/// How the variables begin that say where vendors' libraries are, what they show and how they round.
pub const VENDOR_VARIABLES: [&str; 13] = [
    "CUDA_",
    "CUBLAS_",
    "NVIDIA_TF32",
    "ROCM_",
    "ROCR_",
    "ROCBLAS_",
    "HIP_",
    "HSA_",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYTHONPATH",
];

/// How long a device may go unused before its memory is freed, unless `OFFBLAS_IDLE` says.
pub const DEFAULT_IDLE: Duration = Duration::from_secs(10);

/// Which CPU BLAS serves the calls that stay.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostChoice {
    /// The one that the caller would have reached.
    Callers,
    /// Ours.
    Builtin,
    /// This library.
    Path(PathBuf),
}

/// Everything that the environment says. `docs/settings.md` describes each.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each is the variable of that name")]
pub struct Settings {
    pub mode: Mode,
    /// By [`Routine::index`]. `None` falls back on gemm's; a bad value is [`u64::MAX`].
    pub thresholds: [Option<u64>; Routine::COUNT],
    pub backend: Backend,
    pub devices: Devices,
    pub host: HostChoice,
    pub memory: Memory,
    pub report: Option<PathBuf>,
    pub log: Option<String>,
    pub profile: Option<PathBuf>,
    pub learn: bool,
    pub verify: bool,
    pub strict: bool,
    pub in_place: bool,
    pub tile: Option<usize>,
    pub panel: usize,
    pub threads: Option<usize>,
    /// Whether that is `OFFBLAS_THREADS`, and not a limit that was set for the CPU BLAS.
    pub threads_are_named: bool,
    pub timeout: Duration,
    /// `None` frees device memory after [`DEFAULT_IDLE`], and keeps the staging.
    pub idle: Option<Duration>,
    pub sysroot: PathBuf,
    /// Where `offblas run` collects the reports of its processes.
    pub run_dir: Option<PathBuf>,
    /// Where offblas keeps what it builds and measures.
    pub cache: Option<PathBuf>,
    pub rank: Rank,
    /// The vendors' variables that are set, even if empty: see [`VENDOR_VARIABLES`].
    pub vendor: BTreeMap<String, String>,
    /// One message for each variable that is wrong or unknown.
    pub problems: Vec<String>,
}

/// The environment, and what has been asked of it.
struct Reader {
    variables: BTreeMap<String, String>,
    known: Vec<String>,
    problems: Vec<String>,
}

impl Reader {
    fn text(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    /// The first of `names` that is set. If it is wrong, `fallback` says what is done in its place.
    fn first<T>(
        &mut self,
        names: &[&str],
        parse: impl Fn(&str) -> Result<T, Expected>,
        fallback: &str,
    ) -> Option<Result<T, ()>> {
        self.known.extend(names.iter().map(|name| name.to_string()));
        let (name, text) = names.iter().find_map(|name| self.variables.get_key_value(*name))?;
        let shown: String = text.chars().take(60).collect();
        Some(parse(text).map_err(|expected| self.problems.push(format!("{name}={shown:?}: {expected}; {fallback}."))))
    }

    fn optional<T>(&mut self, name: &str, parse: impl Fn(&str) -> Result<T, Expected>) -> Option<T> {
        self.first(&[name], parse, "ignoring it")?.ok()
    }

    /// A setting without which we cannot offload as the user meant us to.
    fn vital<T>(
        &mut self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, Expected>,
        default: T,
        usable: &mut bool,
    ) -> T {
        let value = self.first(&[name], parse, "using the CPU");
        *usable &= !matches!(value, Some(Err(())));
        value.and_then(Result::ok).unwrap_or(default)
    }

    /// A path, made absolute now, since the program may change its folder later.
    fn path(&mut self, name: &str) -> Option<PathBuf> {
        self.optional(name, |text| std::path::absolute(text).map_err(|_| "expected a path"))
    }

    fn report_unknown_names(&mut self) {
        let is_ours =
            |name: &&String| ["OFFBLAS", "BLIS_OFFLOAD"].iter().any(|ours| name.to_ascii_uppercase().starts_with(ours));
        for name in self.variables.keys().filter(is_ours).filter(|name| !self.known.contains(name)) {
            let upper: String = name.to_ascii_uppercase().chars().take(60).collect();
            let likeness = |known: &&String| (strsim::normalized_damerau_levenshtein(known, &upper) * 1e6) as u32;
            let nearest = self.known.iter().max_by_key(likeness).map_or("", String::as_str);
            self.problems.push(format!("{name} is not a setting; did you mean {nearest}?"));
        }
    }
}

impl Settings {
    /// Reads settings from these variables.
    pub fn parse<N: AsRef<str>, V: AsRef<str>>(environment: impl IntoIterator<Item = (N, V)>) -> Self {
        let variables = environment
            .into_iter()
            .map(|(name, value)| (name.as_ref().to_owned(), values::unwrapped(value.as_ref()).to_owned()));
        let mut variables: BTreeMap<_, _> = variables.collect();
        let mut vendor = variables.clone();
        vendor.retain(|name, _| VENDOR_VARIABLES.iter().any(|prefix| name.starts_with(prefix)));
        variables.retain(|_, value| !value.is_empty());
        let mut env = Reader { variables, known: Vec::new(), problems: Vec::new() };

        let mode = env.first(&["OFFBLAS_MODE", "BLIS_OFFLOAD"], str::parse, "using the CPU");
        let mut thresholds = [None; Routine::COUNT];
        for routine in Routine::all() {
            let [ours, blis] =
                ["OFFBLAS", "BLIS_OFFLOAD"].map(|prefix| format!("{prefix}_{routine}_THRESH").to_ascii_uppercase());
            let threshold = env.first(&[&ours, &blis], values::threshold, &format!("keeping {routine} on the CPU"));
            thresholds[routine.index()] = threshold.map(|threshold| threshold.unwrap_or(u64::MAX));
        }
        let mut usable = true;
        let backend = env.vital("OFFBLAS_BACKEND", str::parse, Backend::Auto, &mut usable);
        let devices = env.vital("OFFBLAS_DEVICE", str::parse, Devices::Default, &mut usable);
        let memory = env.vital("OFFBLAS_MEMORY", str::parse, Memory::Share(0.5), &mut usable);
        let verify = env.vital("OFFBLAS_VERIFY", values::switch, false, &mut usable);
        let home_cache = env.text("HOME").map(|home| Path::new(home).join(".cache"));
        let cache = env.text("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute()).or(home_cache);
        let cache = cache.map(|cache| cache.join("offblas"));
        let inherited_threads = ["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"]
            .iter()
            .find_map(|name| values::count(env.text(name)?.split(',').next()?).ok());
        let named_threads = env.optional("OFFBLAS_THREADS", values::count);
        let mut settings = Self {
            mode: mode.and_then(Result::ok).unwrap_or(Mode::Never),
            thresholds,
            backend: if usable { backend } else { Backend::Cpu },
            devices,
            host: env.optional("OFFBLAS_HOST", |text| Ok(host_choice(text))).unwrap_or(HostChoice::Callers),
            memory,
            report: env.optional("OFFBLAS_REPORT", report_target),
            log: env.optional("OFFBLAS_LOG", log_filter),
            profile: env.path("OFFBLAS_PROFILE").or(cache.as_ref().map(|cache| cache.join("profile.json"))),
            learn: env.optional("OFFBLAS_LEARN", values::switch).unwrap_or(true),
            verify,
            strict: env.optional("OFFBLAS_STRICT", values::switch).unwrap_or(false),
            in_place: env.optional("OFFBLAS_IN_PLACE", values::switch).unwrap_or(true),
            tile: env.optional("OFFBLAS_TILE", values::count),
            panel: env.optional("OFFBLAS_PANEL", values::count).unwrap_or(256),
            threads: named_threads.or(inherited_threads),
            threads_are_named: named_threads.is_some(),
            timeout: env.optional("OFFBLAS_TIMEOUT", values::seconds).unwrap_or(Duration::from_secs(300)),
            idle: env.optional("OFFBLAS_IDLE", values::seconds),
            sysroot: env.path("OFFBLAS_SYSROOT").unwrap_or_else(|| "/".into()),
            run_dir: env.path("OFFBLAS_RUN_DIR"),
            cache,
            rank: Rank::read(|name| env.text(name)),
            vendor,
            problems: Vec::new(),
        };
        env.report_unknown_names();
        settings.problems = env.problems;
        settings
    }

    /// Reads settings from this process's environment. A set-uid program takes none from its invoker.
    pub fn from_environment() -> Self {
        // SAFETY: this only reads the auxiliary vector.
        let trusted = unsafe { libc::getauxval(libc::AT_SECURE) } == 0;
        let text = |value: std::ffi::OsString| value.to_string_lossy().into_owned();
        Self::parse(std::env::vars_os().filter(|_| trusted).map(|(name, value)| (text(name), text(value))))
    }

    /// One of the [`VENDOR_VARIABLES`].
    pub fn vendor_variable(&self, name: &str) -> Option<&str> {
        self.vendor.get(name).map(String::as_str)
    }

    /// Whether anybody will read a report.
    pub fn reports(&self) -> bool {
        self.report.is_some() || self.run_dir.is_some()
    }

    /// Warns of a bad setting or an unusable back end, or under `OFFBLAS_STRICT` ends the process.
    pub fn complain(&self, message: impl std::fmt::Display) {
        if self.strict {
            sys::stderr::fatal(format_args!("OFFBLAS_STRICT stops the program at this: {message}"));
        }
        log::warn!("{message}");
    }
}

/// The value of `OFFBLAS_REPORT` that asks for a table.
pub const REPORT_TO_STDERR: &str = "stderr";

fn report_target(text: &str) -> Result<PathBuf, Expected> {
    if text.eq_ignore_ascii_case(REPORT_TO_STDERR) {
        return Ok(REPORT_TO_STDERR.into());
    }
    std::path::absolute(text).map_err(|_| "expected stderr or a file's path")
}

fn host_choice(text: &str) -> HostChoice {
    let is_builtin = ["builtin", "built-in"].iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_builtin { HostChoice::Builtin } else { HostChoice::Path(text.into()) }
}

fn log_filter(text: &str) -> Result<String, Expected> {
    let text = if values::switch(text) == Ok(true) { "debug".into() } else { text.to_ascii_lowercase() };
    // `env_logger` takes any unknown word for a module, so a typing error would silently log nothing.
    let is_meant =
        |part: &str| part.contains("offblas") || part.contains('=') || part.trim().parse::<log::LevelFilter>().is_ok();
    let valid = env_filter::Builder::new().try_parse(&text).is_ok() && text.split(',').all(is_meant);
    if valid { Ok(text) } else { Err("expected off, warn, info, debug or another env_logger filter") }
}

/// This process's settings. The first call reads them, starts the log and reports what is wrong.
#[inline]
pub fn settings() -> &'static Settings {
    // A race, not a lock: a caller may hold the loader's lock, or fork while another thread is here.
    static SETTINGS: OnceBox<Settings> = OnceBox::new();
    #[cold]
    fn read() -> &'static Settings {
        let settings = Box::new(Settings::from_environment());
        sys::stderr::start_logging(settings.log.as_deref());
        sys::threads::limit(settings.threads.unwrap_or(usize::MAX));
        let first = SETTINGS.set(settings).is_ok();
        let settings = SETTINGS.get().expect("it was set just above");
        settings.problems.iter().filter(|_| first).for_each(|problem| settings.complain(problem));
        settings
    }
    SETTINGS.get().unwrap_or_else(read)
}
