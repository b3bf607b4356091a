//! Which variable gives which setting, and its default.

use super::file::SettingsFile;
use super::fixing::Fixing;
use super::rank::Rank;
use super::reader::{Findings, PREFIXES, Reader, Reading};
use super::values::{self, Backend, Devices, HostChoice, Memory, Mode};
use super::{Emulate, Settings, VENDOR_VARIABLES};
use crate::routine::Entry;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The other half is left for the program's own use of the device.
const DEFAULT_MEMORY: Memory = Memory::Share(0.5);
/// LU and Cholesky panels this narrow are not split, unless `OFFBLAS_PANEL` says.
const DEFAULT_PANEL: usize = 256;
/// A device's first step may compile its kernels, so a short wait would give up a sound one.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
/// The threshold of a routine whose variable is wrong.
const NEVER_REACHED: u64 = u64::MAX;
/// The variables that limit the CPU BLAS's threads, in order of precedence.
const HOST_THREAD_VARIABLES: [&str; 2] = ["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"];
/// Where Slurm, PBS, LSF, Flux, OAR and Grid Engine name the job.
const JOB_VARIABLES: [&str; 6] = ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID", "OAR_JOB_ID", "JOB_ID"];
/// The settings file, in the user's folder of settings and in the site's.
const FILE_NAME: &str = "offblas/config.toml";

type Variables = BTreeMap<String, String>;

fn unwrapped<N: AsRef<str>, V: AsRef<str>>(environment: impl IntoIterator<Item = (N, V)>) -> Variables {
    let unwrap = |(name, value): (N, V)| (name.as_ref().to_owned(), values::unwrapped(value.as_ref()).to_owned());
    environment.into_iter().map(unwrap).collect()
}

fn of_vendors(variables: &Variables) -> Variables {
    let is_vendors = |name: &str| VENDOR_VARIABLES.iter().any(|prefix| name.starts_with(prefix));
    variables.iter().filter(|(name, _)| is_vendors(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
}

impl Settings {
    /// Reads settings from these variables alone.
    pub fn parse<N: AsRef<str>, V: AsRef<str>>(environment: impl IntoIterator<Item = (N, V)>) -> Self {
        let variables = unwrapped(environment);
        Self::read(of_vendors(&variables), Reader::new(variables))
    }

    /// Reads settings from these variables and the files that they lead to, for a program of these names.
    pub(super) fn load(
        environment: impl IntoIterator<Item = (String, String)>,
        program_names: impl FnOnce() -> Vec<String>,
    ) -> Self {
        let variables = unwrapped(environment);
        let (vendor, env) = (of_vendors(&variables), Reader::new(variables));
        let files = settings_files(&env);
        let names = if files.is_empty() { Vec::new() } else { program_names() };
        Self::read(vendor, env.with_files(files, names))
    }

    fn read(vendor: Variables, mut env: Reader) -> Self {
        let mode = match env.first(&["OFFBLAS_MODE", "BLIS_OFFLOAD"], str::parse, "using the CPU") {
            Reading::Valid(mode) => mode,
            // `offblas run` and the module file leave their default here, where a file can override it.
            Reading::Unset => env.in_place_of("mode", "OFFBLAS_DEFAULT_MODE", str::parse).unwrap_or(Mode::Never),
            Reading::Wrong => Mode::Never,
        };
        let mut thresholds = vec![None; Entry::COUNT];
        for routine in Entry::all() {
            thresholds[routine.index()] = threshold(&mut env, routine);
        }
        let backend = env.vital("OFFBLAS_BACKEND", str::parse).unwrap_or(Backend::Auto);
        let devices = env.vital("OFFBLAS_DEVICE", str::parse).unwrap_or(Devices::Default);
        let memory = env.vital("OFFBLAS_MEMORY", str::parse).unwrap_or(DEFAULT_MEMORY);
        let verify = env.vital("OFFBLAS_VERIFY", values::switch).unwrap_or(false);
        let skip = env.vital("OFFBLAS_SKIP", values::routines).unwrap_or_default();
        let cache = user_folder(&env, "XDG_CACHE_HOME", ".cache").map(|folder| folder.join("offblas"));
        let named_threads = env.optional("OFFBLAS_THREADS", values::count);
        let rank = Rank::read(|name| env.text(name));
        let as_read = Self {
            mode,
            thresholds,
            skip,
            keep: env.optional("OFFBLAS_KEEP", values::switch).unwrap_or(false),
            backend,
            devices,
            host: env.optional("OFFBLAS_HOST", str::parse).unwrap_or(HostChoice::Callers),
            memory,
            report: env.optional("OFFBLAS_REPORT", values::report_target).flatten(),
            job: env.optional("OFFBLAS_JOB", |name| Ok(name.into())).or_else(|| batch_job(&env)),
            log: env.optional("OFFBLAS_LOG", values::log_filter),
            profile: env.path("OFFBLAS_PROFILE").or(cache.as_ref().map(|cache| cache.join("profile.json"))),
            fixing: Fixing::read(&mut env, &rank),
            least_saving: env.optional("OFFBLAS_LEAST_SAVING", values::seconds_or_zero),
            verify,
            strict: env.optional("OFFBLAS_STRICT", values::switch).unwrap_or(false),
            isolate: env.optional("OFFBLAS_ISOLATE", values::switch).unwrap_or(true),
            emulate: match env.first(&["OFFBLAS_EMULATE"], str::parse, "using native doubles") {
                Reading::Unset => Emulate::WhereFaster,
                Reading::Valid(emulate) => emulate,
                Reading::Wrong => Emulate::Never,
            },
            in_place: env.optional("OFFBLAS_IN_PLACE", values::switch).unwrap_or(true),
            tile: env.optional("OFFBLAS_TILE", values::count),
            panel: env.optional("OFFBLAS_PANEL", values::count).unwrap_or(DEFAULT_PANEL),
            threads: named_threads.or(host_threads(&env)),
            threads_are_named: named_threads.is_some(),
            host_threads: host_threads(&env),
            timeout: env.optional("OFFBLAS_TIMEOUT", values::seconds).unwrap_or(DEFAULT_TIMEOUT),
            idle: env.optional("OFFBLAS_IDLE", values::seconds),
            sysroot: env.path("OFFBLAS_SYSROOT").unwrap_or_else(|| "/".into()),
            run_dir: env.path("OFFBLAS_RUN_DIR"),
            cache,
            rank,
            vendor,
            files: Vec::new(),
            sources: BTreeMap::new(),
            problems: Vec::new(),
        };
        let Findings { files, sources, problems, has_wrong_vital, has_wrong_file } = env.finish();
        // What is wrong in a file may have been meant to hold something back.
        let mode = if has_wrong_file { Mode::Never } else { mode };
        let backend = if has_wrong_vital || has_wrong_file { Backend::Cpu } else { backend };
        Self { mode, backend, files, sources, problems, ..as_read }
    }
}

/// The file that `OFFBLAS_CONFIG` names, or else the user's and the site's.
fn settings_files(env: &Reader) -> Vec<SettingsFile> {
    match env.text("OFFBLAS_CONFIG") {
        Some(text) if values::is_none(text) => Vec::new(),
        Some(path) => vec![SettingsFile::named(path.as_ref())],
        None => {
            let site = Path::new(env.text("OFFBLAS_SYSROOT").unwrap_or("/")).join("etc");
            let folders = user_folder(env, "XDG_CONFIG_HOME", ".config").into_iter().chain([site]);
            folders.filter_map(|folder| SettingsFile::if_present(&folder.join(FILE_NAME))).collect()
        }
    }
}

fn batch_job(env: &Reader) -> Option<String> {
    JOB_VARIABLES.iter().find_map(|name| env.text(name)).map(String::from)
}

fn threshold(env: &mut Reader, routine: impl std::fmt::Display) -> Option<u64> {
    let [ours, blis] = PREFIXES.map(|prefix| format!("{prefix}_{routine}_THRESH").to_ascii_uppercase());
    match env.first(&[&ours, &blis], values::threshold, &format!("keeping {routine} on the CPU")) {
        Reading::Unset => None,
        Reading::Valid(area) => Some(area),
        Reading::Wrong => Some(NEVER_REACHED),
    }
}

/// One of the XDG folders: the one that `variable` names, or else its usual place in the user's home.
fn user_folder(env: &Reader, variable: &str, in_home: &str) -> Option<PathBuf> {
    // The XDG specification says to ignore a relative path.
    let named = env.text(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    named.or_else(|| Some(Path::new(env.text("HOME")?).join(in_home)))
}

fn host_threads(env: &Reader) -> Option<usize> {
    HOST_THREAD_VARIABLES.iter().find_map(|name| {
        // OpenMP takes a list, with a count for each level of nesting.
        let outermost = env.text(name)?.split(',').next()?;
        values::count(outermost).ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Settings from a list of `NAME=value`.
    fn parse(list: &str) -> Settings {
        Settings::parse(list.split_whitespace().map(|pair| pair.split_once('=').unwrap()))
    }

    fn thresholds(settings: &Settings) -> Vec<u64> {
        settings.thresholds.iter().flatten().copied().collect()
    }

    #[test]
    fn an_empty_environment_gives_the_documented_defaults() {
        let settings = parse("");
        assert_eq!((settings.mode, settings.backend), (Mode::Never, Backend::Auto));
        assert_eq!((&settings.devices, &settings.host), (&Devices::Default, &HostChoice::Callers));
        assert_eq!((settings.memory, settings.panel, settings.timeout.as_secs()), (Memory::Share(0.5), 256, 300));
        assert!(
            settings.fixing.is_none()
                && settings.isolate
                && settings.in_place
                && !settings.verify
                && !settings.strict
                && !settings.reports()
        );
        assert!(thresholds(&settings).is_empty() && settings.problems.is_empty());
        assert_eq!((settings.cache, settings.profile, settings.threads), (None, None, None));
    }

    #[test]
    fn our_variable_wins_over_its_blis_twin_unless_it_is_empty() {
        assert_eq!(parse("OFFBLAS_MODE=auto BLIS_OFFLOAD=always").mode, Mode::Auto);
        assert_eq!(parse("OFFBLAS_MODE='' BLIS_OFFLOAD=always").mode, Mode::Always);
        assert_eq!(thresholds(&parse("OFFBLAS_DGEMM_THRESH=5 BLIS_OFFLOAD_DGEMM_THRESH=6")), [5]);
        assert_eq!(thresholds(&parse("OFFBLAS_DGEMM_THRESH= BLIS_OFFLOAD_DGEMM_THRESH=6")), [6]);
    }

    #[test]
    fn a_wrong_threshold_is_never_reached_and_hides_its_twin() {
        let settings = parse("OFFBLAS_DGEMM_THRESH=big BLIS_OFFLOAD_DGEMM_THRESH=6");
        assert_eq!(thresholds(&settings), [u64::MAX]);
        let expected = "expected a whole number such as 4000000, 4e6 or 2000x2000";
        assert_eq!(settings.problems, [format!("OFFBLAS_DGEMM_THRESH=\"big\": {expected}; keeping dgemm on the CPU.")]);
    }

    #[test]
    fn only_a_wrong_setting_that_offloading_depends_on_selects_the_cpu() {
        for name in ["OFFBLAS_DEVICE", "OFFBLAS_MEMORY", "OFFBLAS_VERIFY"] {
            assert_eq!(parse(&format!("OFFBLAS_BACKEND=cuda {name}=what")).backend, Backend::Cpu, "{name}");
        }
        let settings = parse("OFFBLAS_BACKEND=cuda OFFBLAS_TILE=0");
        assert_eq!((settings.backend, settings.tile), (Backend::Cuda, None));
        assert_eq!(
            settings.problems,
            ["OFFBLAS_TILE=\"0\": expected a whole number from 1 to a million; ignoring it."]
        );
    }

    #[test]
    fn ranks_and_mkls_variable_fix_the_routes_unless_learning_is_asked_for() {
        let lists = ["OFFBLAS_LEARN=0", "PMI_RANK=0 PMI_SIZE=2", "MKL_CBWR=AVX2,STRICT", "MKL_CBWR=OFF"];
        let expected = [Some(Fixing::Asked), Some(Fixing::Ranks), Some(Fixing::Cbwr), None];
        assert_eq!(lists.map(|list| parse(list).fixing), expected);
        assert_eq!(lists.map(|list| parse(&format!("{list} OFFBLAS_LEARN=1")).fixing), [None; 4]);
    }

    #[test]
    fn a_least_saving_may_be_zero() {
        let least = |value| parse(&format!("OFFBLAS_LEAST_SAVING={value}")).least_saving.map(|time| time.as_micros());
        assert_eq!(["0", "0.5s", "1e-4", "-1", "soon"].map(least), [Some(0), Some(500_000), Some(100), None, None]);
    }

    #[test]
    fn a_long_value_is_quoted_in_part() {
        let problems = parse(&format!("OFFBLAS_LEARN={}", "é".repeat(1000))).problems;
        assert_eq!(problems[0].matches('é').count(), 60);
    }

    #[test]
    fn an_unknown_name_gets_the_nearest_known_one() {
        assert_eq!(
            parse("OFFBLAS_BACKEDN=cuda blis_offload=auto BLIS_NUM_THREADS=4").problems,
            [
                "OFFBLAS_BACKEDN is not a setting; did you mean OFFBLAS_BACKEND?",
                "blis_offload is not a setting; did you mean BLIS_OFFLOAD?"
            ]
        );
    }

    #[test]
    fn threads_follow_the_cpu_blas_unless_they_are_named() {
        let threads = |list| {
            let settings = parse(list);
            (settings.threads, settings.threads_are_named)
        };
        assert_eq!(threads("OMP_NUM_THREADS=4,2"), (Some(4), false));
        assert_eq!(threads("OMP_NUM_THREADS=4 OPENBLAS_NUM_THREADS=3"), (Some(3), false));
        assert_eq!(threads("OMP_NUM_THREADS=4 OPENBLAS_NUM_THREADS=0"), (Some(4), false));
        assert_eq!(threads("OMP_NUM_THREADS=4 OFFBLAS_THREADS=8"), (Some(8), true));
    }

    #[test]
    fn the_profile_lies_in_the_cache_and_a_relative_cache_is_ignored() {
        assert_eq!(parse("HOME=/h XDG_CACHE_HOME=/c").profile, Some("/c/offblas/profile.json".into()));
        assert_eq!(parse("HOME=/h XDG_CACHE_HOME=c").cache, Some("/h/.cache/offblas".into()));
        let here = std::env::current_dir().unwrap();
        assert_eq!(parse("HOME=/h OFFBLAS_PROFILE=p.json").profile, Some(here.join("p.json")));
    }

    #[test]
    fn a_vendors_variable_is_kept_even_if_it_is_empty() {
        let settings = parse("CUDA_VISIBLE_DEVICES= ROCM_PATH=/r EDITOR=ed");
        let names = ["CUDA_VISIBLE_DEVICES", "ROCM_PATH", "EDITOR"];
        assert_eq!(names.map(|name| settings.vendor_variable(name)), [Some(""), Some("/r"), None]);
    }
}
