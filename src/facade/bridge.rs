//! Where the oneMKL bridge is built from, and where it is kept.

use crate::config::settings;
use crate::device::{cache, locate, oneapi};
use crate::host::find::BRIDGE_NAME;
use std::path::PathBuf;

/// A bridge that the library will find.
pub struct Bridge {
    /// Its file.
    pub path: PathBuf,
    /// What that is in.
    pub folder: BridgeFolder,
}

/// The two places for a bridge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BridgeFolder {
    /// The user's cache.
    Cache,
    /// A private temporary folder, since the cache cannot be written.
    Temporary,
}

/// The prefixes of the active Python and conda environments.
pub fn environment_prefixes() -> Vec<PathBuf> {
    locate::environments(settings())
}

/// Puts a built bridge where the library looks.
pub fn store_bridge(contents: &[u8]) -> Result<Bridge, String> {
    let path = cache::keep(settings().cache.as_deref(), BRIDGE_NAME, contents, 0o777)?;
    let is_in_cache = oneapi::bridge_path(settings()).as_ref() == Some(&path);
    Ok(Bridge { path, folder: if is_in_cache { BridgeFolder::Cache } else { BridgeFolder::Temporary } })
}
