//! `offblas setup`.

use crate::output::staged;
use crate::{Error, Outcome, Output};
use offblas::facade::{self, BridgeFolder, BuiltBridges};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(clap::Subcommand)]
pub enum Target {
    /// Build the oneMKL bridges, with $CXX (else g++ or icpx) and $CXXFLAGS
    Oneapi {
        /// A folder that holds include and lib, or a toolkit's root [default: ONEAPI_ROOT, the active environment,
        /// /opt/intel/oneapi]
        #[arg(long, value_name = "DIR")]
        root: Option<PathBuf>,
        /// Put them under the prefix of "offblas install", for every user, and not in the cache. DESTDIR is honoured
        #[arg(long, value_name = "DIR")]
        prefix: Option<PathBuf>,
        #[command(flatten)]
        output: Output,
    },
}

const HEADERS: [&str; 2] = ["oneapi/mkl/blas.hpp", "sycl/sycl.hpp"];
/// The SYCL library names none of MKL's others, though it calls them.
const LIBRARIES: [&str; 6] = [
    "libmkl_sycl_blas.so",
    "libmkl_intel_lp64.so",
    "libmkl_tbb_thread.so",
    "libmkl_core.so",
    "libtbb.so",
    "libsycl.so",
];
const WHEELS: &str = "onemkl-sycl-blas onemkl-sycl-include mkl-include intel-sycl-rt";
/// BLAS works without this.
const LAPACK_LIBRARY: &str = "libmkl_sycl_lapack.so";
const LAPACK_WHEEL: &str = "onemkl-sycl-lapack";

/// Where a toolkit keeps its components. An environment has them all in its root.
const COMPONENTS: [&str; 4] = ["", "mkl/latest", "compiler/latest", "tbb/latest"];
const LIBRARY_FOLDERS: [&str; 3] = ["lib", "lib/intel64", "lib/intel64/gcc4.8"];
const COMPILERS: [&str; 3] = ["g++", "icpx", "c++"];
const FLAGS: [&str; 7] =
    ["-std=c++17", "-O1", "-w", "-fPIC", "-shared", "-fvisibility=hidden", "-DSYCL_DISABLE_FSYCL_SYCLHPP_WARNING"];

/// What the bridge is built against.
struct Toolkit {
    include_folders: BTreeSet<PathBuf>,
    libraries: Vec<PathBuf>,
    lapack: Option<PathBuf>,
}

impl Toolkit {
    /// The first of `roots` that has everything.
    fn find(roots: &[PathBuf]) -> Result<Self, String> {
        let mut gaps = Vec::new();
        for root in roots {
            match Self::under(&std::path::absolute(root).unwrap_or_default()) {
                Ok(toolkit) => return Ok(toolkit),
                Err(missing) => gaps.push(format!("{} has no {missing}", root.display())),
            }
        }
        let gaps = gaps.join("; ");
        Err(format!(
            "oneMKL was not found: {gaps}. Pass --root, or \"pip install {WHEELS} {LAPACK_WHEEL}\" in a virtual environment."
        ))
    }

    /// The toolkit under `root`, or the name of a file that is missing.
    fn under(root: &Path) -> Result<Self, &'static str> {
        let components = COMPONENTS.map(|component| root.join(component));
        let include_folder = |header: &'static str| {
            let mut folders = components.iter().map(|component| component.join("include"));
            folders.find(|folder| folder.join(header).exists()).ok_or(header)
        };
        let library = |name: &'static str| {
            let folders = components.iter().flat_map(|component| LIBRARY_FOLDERS.map(|folder| component.join(folder)));
            let mut files = folders.flat_map(|folder| facade::library_versions(&folder, name));
            files.find(|file| is_library(file)).ok_or(name)
        };
        Ok(Self {
            include_folders: HEADERS.into_iter().map(include_folder).collect::<Result<_, _>>()?,
            libraries: LIBRARIES.into_iter().map(library).collect::<Result<_, _>>()?,
            lapack: library(LAPACK_LIBRARY).ok(),
        })
    }
}

/// Wheels have only versioned names, and beside them scripts for gdb.
fn is_library(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "so" || end.to_string_lossy().parse::<u32>().is_ok())
}

fn usual_roots() -> Vec<PathBuf> {
    let named = std::env::var_os("ONEAPI_ROOT").map(PathBuf::from);
    named.into_iter().chain(facade::environment_prefixes()).chain(["/opt/intel/oneapi".into()]).collect()
}

/// The compiler's command, which may be several words.
fn compiler() -> Result<String, &'static str> {
    if let Ok(named) = std::env::var("CXX")
        && !named.trim().is_empty()
    {
        return Ok(named);
    }
    let runs = |compiler: &&str| Command::new(compiler).arg("--version").output().is_ok();
    COMPILERS.into_iter().find(runs).map(String::from).ok_or("no C++ compiler was found: install g++, or set CXX")
}

/// Compiles one of the bridges' sources, and gives the library's bytes. `libraries` come before the toolkit's.
fn build(toolkit: &Toolkit, source: &str, libraries: &[PathBuf]) -> Result<Vec<u8>, Error> {
    let work = tempfile::tempdir()?;
    for (name, contents) in facade::BRIDGE_SOURCES {
        std::fs::write(work.path().join(name), contents)?;
    }
    let (source, built) = (work.path().join(source), work.path().join("bridge.so"));
    let libraries = [libraries, &toolkit.libraries].concat();

    let compiler = compiler()?;
    let mut words = compiler.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).args(FLAGS);
    for folder in &toolkit.include_folders {
        command.arg("-I").arg(folder).arg("-I").arg(folder.join("sycl"));
    }
    command.arg(&source).args(std::env::var("CXXFLAGS").unwrap_or_default().split_whitespace()).arg("-o").arg(&built);
    // An old-style rpath also serves the libraries' own dependencies, and what they load later.
    command.arg("-Wl,--no-as-needed,--disable-new-dtags").args(&libraries);
    for folder in libraries.iter().filter_map(|library| library.parent()).collect::<BTreeSet<_>>() {
        command.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(folder);
    }
    command.stdout(std::io::stderr());

    let status = command.status().map_err(|error| format!("cannot run {compiler}: {error}"))?;
    if !status.success() {
        return Err(format!("{compiler} could not build the bridge ({status})").into());
    }
    Ok(std::fs::read(built).map_err(|error| format!("{compiler} left no bridge: {error}"))?)
}

/// The LAPACK bridge, or why there is none.
fn build_lapack(toolkit: &Toolkit) -> Result<Vec<u8>, String> {
    let Some(library) = &toolkit.lapack else {
        return Err(format!("this oneMKL has no {LAPACK_LIBRARY} (pip install {LAPACK_WHEEL})"));
    };
    build(toolkit, "lapack.cpp", std::slice::from_ref(library)).map_err(|error| error.to_string())
}

pub fn main(Target::Oneapi { root, prefix, output }: Target) -> Outcome {
    let usual = usual_roots();
    let roots = root.map_or(usual, |root| vec![root]);
    let prefix = prefix.map(|prefix| std::path::absolute(prefix).map(|prefix| staged(&prefix))).transpose()?;
    let toolkit = Toolkit::find(&roots)?;
    let blas = build(&toolkit, "bridge.cpp", &[]).map_err(|error| format!("{error}; any earlier one is unchanged"))?;
    let lapack = build_lapack(&toolkit);
    let without_lapack = lapack.as_ref().err().cloned();
    let bridges = facade::store_bridges(&BuiltBridges { blas, lapack: lapack.ok() }, prefix.as_deref())?;

    let second = bridges.lapack.as_ref().map_or(String::new(), |path| format!(" and {}", path.display()));
    let mut text = format!("Built {}{second}. \"offblas doctor\" shows its devices.\n", bridges.blas.display());
    if let Some(cause) = &without_lapack {
        text += &format!("There is no bridge for LAPACK, so eigenvalues, SVD and QR stay on the CPU: {cause}.\n");
    }
    text += match bridges.folder {
        BridgeFolder::Cache | BridgeFolder::Prefix => "",
        BridgeFolder::Temporary => {
            "The cache cannot be written, so the bridge is in a temporary folder, which other machines may not see. \
             To keep it, set XDG_CACHE_HOME to a folder that you can write to, here and in your jobs."
        }
    };
    let json = serde_json::json!({ "bridge": bridges.blas, "lapack_bridge": bridges.lapack, "without_lapack": without_lapack });
    output.print(&json, text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_for_gdb_is_no_library() {
        let names = ["libsycl.so", "libsycl.so.8", "libsycl.so.8.0.0-gdb.py"];
        assert_eq!(names.map(|name| is_library(Path::new(name))), [true, true, false]);
    }
}
