//! Where the oneMKL bridges are built from, and where they are kept.

use crate::config::settings;
use crate::device::oneapi::{self, LAPACK_BRIDGE_NAME, PREFIX_FOLDER};
use crate::device::{cache, locate};
use crate::host::find::BRIDGE_NAME;
use crate::sys;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// The libraries that a compiler has made from one oneMKL.
pub struct BuiltBridges {
    /// The one for BLAS.
    pub blas: Vec<u8>,
    /// The one for LAPACK, if that oneMKL has it.
    pub lapack: Option<Vec<u8>>,
}

/// Bridges that the library will find.
pub struct Bridges {
    /// The file for BLAS.
    pub blas: PathBuf,
    /// The file for LAPACK.
    pub lapack: Option<PathBuf>,
    /// What they are in.
    pub folder: BridgeFolder,
}

/// The places for bridges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BridgeFolder {
    /// The user's cache.
    Cache,
    /// A private temporary folder, since the cache cannot be written.
    Temporary,
    /// An installation's prefix.
    Prefix,
}

/// The permissions of a bridge, less the umask.
const MODE: u32 = 0o777;

/// The prefixes of the active Python and conda environments.
pub fn environment_prefixes() -> Vec<PathBuf> {
    locate::environments(settings())
}

fn write(path: PathBuf, contents: &[u8]) -> Result<PathBuf, String> {
    let written =
        path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| sys::replace_file(&path, contents, MODE));
    written.map_err(|error| format!("cannot write {}: {error}", path.display())).map(|()| path)
}

/// Puts built bridges where the library looks: under `prefix`, or without one in the cache.
pub fn store_bridges(built: &BuiltBridges, prefix: Option<&Path>) -> Result<Bridges, String> {
    let (blas, folder) = match prefix {
        Some(prefix) => (write(prefix.join(PREFIX_FOLDER).join(BRIDGE_NAME), &built.blas)?, BridgeFolder::Prefix),
        None => {
            let path = cache::keep(settings().cache.as_deref(), BRIDGE_NAME, &built.blas, MODE)?;
            let is_in_cache = oneapi::bridge_path(settings()).as_ref() == Some(&path);
            (path, if is_in_cache { BridgeFolder::Cache } else { BridgeFolder::Temporary })
        }
    };
    let beside = blas.with_file_name(LAPACK_BRIDGE_NAME);
    // An earlier LAPACK bridge may be of another oneMKL.
    if let Err(error) = std::fs::remove_file(&beside)
        && error.kind() != ErrorKind::NotFound
    {
        return Err(format!("cannot remove {}: {error}", beside.display()));
    }
    let lapack = built.lapack.as_ref().map(|contents| write(beside, contents)).transpose()?;
    Ok(Bridges { blas, lapack, folder })
}
