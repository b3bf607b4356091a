//! The command line and the environment of a device process, with which it finds what the program would have.

use crate::config::{Backend, Settings};
use crate::device::locate;
use crate::sys::dl::{Object, Scope};
use crate::sys::process::PerProcess;
use crate::sys::spawn::Command;
use crate::sys::{deferral, is_named};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// What `ps` and `nvidia-smi` show.
pub const NAME: &str = "offblas-device";
/// The first argument. The build and the back end follow, and then the libraries to load.
pub const FLAG: &str = "--device-process";

/// How the variables begin that it does not inherit. They would put other code into it, or have it route the BLAS
/// calls of a vendor's library and report them as the program's.
const WITHHELD: [&str; 6] = ["LD_PRELOAD", "LD_AUDIT", "LD_PROFILE", "LD_DEBUG", "OFFBLAS_", "BLIS_OFFLOAD"];

/// Nor does it inherit these, with which a vendor's library or compiler would compute in a lower precision.
const LOWERING: [&str; 11] = [
    "NVIDIA_TF32_OVERRIDE",
    "CUBLAS_EMULAT",
    "CUBLAS_FIXEDPOINT_",
    "HIPBLASLT_EMULATE_",
    "HIPBLASLT_OVERRIDE_COMPUTE_TYPE",
    "MKL_BLAS_COMPUTE_MODE",
    "SYCL_PROGRAM_COMPILE_OPTIONS",
    "SYCL_PROGRAM_APPEND_COMPILE_OPTIONS",
    "CLBLAST_BUILD_OPTIONS",
    "AMD_OCL_BUILD_OPTIONS",
    "POCL_EXTRA_BUILD_FLAGS",
];

/// How the names of a back end's libraries begin. oneMKL's are those that the bridge was built with.
fn libraries_of(backend: Backend) -> &'static [&'static str] {
    match backend {
        Backend::Cuda => {
            &["libcuda.so", "libnvJitLink.so", "libcublasLt.so", "libcublas.so", "libcusparse.so", "libcusolver.so"]
        }
        Backend::Rocm => &["libamdhip64.so", "librocblas.so", "librocsolver.so"],
        Backend::Opencl => &["libOpenCL.so", "libclblast.so"],
        Backend::Oneapi | Backend::Auto | Backend::Cpu => &[],
    }
}

/// What tells this build from any other. The file may have been replaced since the program loaded it.
pub fn build_id() -> String {
    let mut hasher = DefaultHasher::new();
    Object::own().map(|own| (own.notes(), own.span.len())).hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// What a device process must know of the program.
struct Program {
    /// The dynamic loader's file, and ours.
    files: Option<(PathBuf, PathBuf)>,
    build_id: String,
    environment: BTreeMap<OsString, OsString>,
    libraries: Vec<PathBuf>,
}

impl Program {
    fn new(settings: &Settings) -> Self {
        let is_passed =
            |name: &OsStr| !WITHHELD.iter().chain(&LOWERING).any(|start| name.as_bytes().starts_with(start.as_bytes()));
        let mut environment: BTreeMap<_, _> = std::env::vars_os().filter(|(name, _)| is_passed(name)).collect();
        environment.insert("OFFBLAS_CONFIG".into(), "none".into());
        environment.insert("OFFBLAS_SYSROOT".into(), settings.sysroot.clone().into());
        let mut prepend = |name: &str, folders: Vec<PathBuf>| {
            let rest = environment.get(OsStr::new(name)).filter(|list| !list.is_empty()).map(PathBuf::from);
            let list: Vec<_> = folders.into_iter().chain(rest).map(PathBuf::into_os_string).collect();
            if !list.is_empty() {
                environment.insert(name.into(), list.join(OsStr::new(":")));
            }
        };
        prepend("LD_LIBRARY_PATH", rpath().unwrap_or_default());
        prepend("PYTHONPATH", locate::loaded_site_packages());
        Self {
            files: Object::loader().and_then(Object::file).zip(Object::own().and_then(|own| own.file())),
            build_id: build_id(),
            environment,
            libraries: Object::all().into_iter().map(|object| object.path).collect(),
        }
    }
}

/// The folders in which the program has the loader look first, as conda's Python does.
fn rpath() -> Option<Vec<PathBuf>> {
    let program = Scope::initial().objects().first()?;
    let list = program.read(|section| section.rpath().map(OsStr::to_owned))?;
    let origin = program.file()?.parent()?.to_owned();
    let expanded = |folder: PathBuf| {
        let rest = ["$ORIGIN", "${ORIGIN}"].iter().find_map(|word| folder.strip_prefix(word).ok());
        rest.map(|rest| origin.join(rest)).unwrap_or(folder)
    };
    Some(std::env::split_paths(&list).map(expanded).collect())
}

fn program(settings: &Settings) -> &'static Program {
    static PROGRAM: PerProcess<OnceLock<Program>> = PerProcess::new(OnceLock::new);
    deferral::hold();
    PROGRAM.get().get_or_init(|| Program::new(settings))
}

/// Looks at the program's environment and libraries. That is best done on its own thread, which cannot be changing
/// them or forking just then.
pub fn note_the_program(settings: &Settings) {
    program(settings);
}

/// The command for a back end. It names those of its libraries that the program has loaded, which come first.
pub fn for_backend(backend: Backend, settings: &Settings) -> Result<Command, String> {
    let Program { files, build_id, environment, libraries } = program(settings);
    let (loader, own) = files.as_ref().ok_or("offblas cannot find its own file")?;
    let backend_name = backend.to_string();
    let is_vendors = |path: &&PathBuf| libraries_of(backend).iter().any(|name| is_named(path, name));
    let words = [Path::new(NAME), own, FLAG.as_ref(), build_id.as_ref(), backend_name.as_ref()];
    let arguments: Vec<_> =
        words.into_iter().chain(libraries.iter().filter(is_vendors).map(PathBuf::as_path)).collect();
    let entries: Vec<_> =
        environment.iter().map(|(name, value)| [name.as_os_str(), value].join(OsStr::new("="))).collect();
    Command::new(loader.as_os_str(), &arguments, &entries).map_err(|error| error.to_string())
}
