//! `offblas setup`.

use crate::{Outcome, Output};
use offblas::config::settings;
use offblas::device::{cache, locate, oneapi};
use offblas::host::find::BRIDGE_NAME;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(clap::Subcommand)]
pub enum Target {
    /// Build the oneMKL bridge, with $CXX (else g++ or icpx) and $CXXFLAGS
    Oneapi {
        /// A folder that holds include and lib, or a toolkit's root [default: ONEAPI_ROOT, the active environment, /opt/intel/oneapi]
        #[arg(long, value_name = "DIR")]
        root: Option<PathBuf>,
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

/// The folders of headers and the files of libraries under `root`, or the name of one that is missing.
fn survey(root: &Path) -> Result<(BTreeSet<PathBuf>, Vec<PathBuf>), &'static str> {
    let prefixes = ["", "mkl/latest", "compiler/latest", "tbb/latest"].map(|component| root.join(component));
    let under = |folders: &[&str]| {
        prefixes.iter().flat_map(|prefix| folders.iter().map(|folder| prefix.join(folder))).collect::<Vec<_>>()
    };
    let (includes, libs) = (under(&["include"]), under(&["lib", "lib/intel64", "lib/intel64/gcc4.8"]));
    let header = |name: &'static str| includes.iter().find(|folder| folder.join(name).exists()).cloned().ok_or(name);
    let library = |name: &'static str| {
        // Wheels have only versioned names, and beside them scripts for gdb.
        let is_library = |path: &PathBuf| {
            path.extension().is_some_and(|end| end == "so" || end.to_string_lossy().parse::<u32>().is_ok())
        };
        libs.iter().find_map(|folder| locate::versions(folder, name).into_iter().find(is_library)).ok_or(name)
    };
    Ok((
        HEADERS.into_iter().map(header).collect::<Result<_, _>>()?,
        LIBRARIES.into_iter().map(library).collect::<Result<_, _>>()?,
    ))
}

pub fn main(Target::Oneapi { root, output }: Target) -> Outcome {
    let usual = std::env::var_os("ONEAPI_ROOT").map(PathBuf::from).into_iter().chain(locate::environments(settings()));
    let roots: Vec<_> = root.map_or_else(|| usual.chain(["/opt/intel/oneapi".into()]).collect(), |root| vec![root]);
    let surveys: Vec<_> = roots.iter().map(|root| survey(&std::path::absolute(root).unwrap_or_default())).collect();
    let Some((includes, libraries)) = surveys.iter().find_map(|survey| survey.clone().ok()) else {
        let gaps: Vec<_> = roots
            .iter()
            .zip(&surveys)
            .filter_map(|(root, survey)| Some(format!("{} has no {}", root.display(), survey.as_ref().err()?)))
            .collect();
        return Err(format!(
            "oneMKL was not found: {}. Pass --root, or \"pip install {WHEELS}\" in a virtual environment.",
            gaps.join("; ")
        )
        .into());
    };

    let work = tempfile::tempdir()?;
    let (source, built) = (work.path().join("bridge.cpp"), work.path().join("bridge.so"));
    std::fs::write(&source, oneapi::BRIDGE_SOURCE)?;
    let runs = |compiler: &&str| Command::new(compiler).arg("--version").output().is_ok();
    let compiler = std::env::var("CXX")
        .ok()
        .filter(|name| !name.trim().is_empty())
        .or_else(|| ["g++", "icpx", "c++"].into_iter().find(runs).map(String::from));
    let compiler = compiler.ok_or("no C++ compiler was found: install g++, or set CXX")?;
    let mut words = compiler.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).args([
        "-std=c++17",
        "-O1",
        "-w",
        "-fPIC",
        "-shared",
        "-fvisibility=hidden",
        "-DSYCL_DISABLE_FSYCL_SYCLHPP_WARNING",
    ]);
    for folder in includes {
        command.arg("-I").arg(&folder).arg("-I").arg(folder.join("sycl"));
    }
    command.arg(&source).args(std::env::var("CXXFLAGS").unwrap_or_default().split_whitespace()).arg("-o").arg(&built);
    // An old-style rpath also serves the libraries' own dependencies, and what they load later.
    command.arg("-Wl,--no-as-needed,--disable-new-dtags").args(&libraries);
    for folder in libraries.iter().filter_map(|library| library.parent()).collect::<BTreeSet<_>>() {
        command.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(folder);
    }
    let status =
        command.stdout(std::io::stderr()).status().map_err(|error| format!("cannot run {compiler}: {error}"))?;
    if !status.success() {
        return Err(format!("{compiler} could not build the bridge ({status}); any earlier one is unchanged").into());
    }
    let bridge = std::fs::read(built).map_err(|error| format!("{compiler} left no bridge: {error}"))?;
    let target = cache::keep(settings().cache.as_deref(), BRIDGE_NAME, &bridge, 0o777)?;
    let mut text = format!("Built {}. \"offblas doctor\" shows its devices.", target.display());
    if Some(&target) != oneapi::bridge_path(settings()).as_ref() {
        text += "\nThe cache cannot be written, so the bridge is in a temporary folder, which other machines may not see. \
                 To keep it, set XDG_CACHE_HOME to a folder that you can write to, here and in your jobs.";
    }
    output.print(&serde_json::json!({ "bridge": target }), text)
}
