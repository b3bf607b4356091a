//! Finding vendors' libraries, also where the loader does not look.

use crate::config::Settings;
use crate::sys::dl::{Library, Object};
use crate::sys::{self, is_named};
use std::path::{Path, PathBuf};

/// The entries of `folder` whose names begin with `prefix`, the newest version first.
pub fn versions(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let mut found: Vec<_> = sys::list(folder).into_iter().filter(|path| is_named(path, prefix)).collect();
    let numbers = |path: &PathBuf| -> Vec<u64> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let numbers: Vec<_> = name.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect();
        // A name without a version is the one that the administrator chose.
        if numbers.is_empty() { vec![u64::MAX] } else { numbers }
    };
    found.sort_by_key(|path| std::cmp::Reverse(numbers(path)));
    found
}

/// The prefixes of the active Python and conda environments.
pub fn environments(settings: &Settings) -> Vec<PathBuf> {
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(|name| settings.vendor_variable(name));
    active.map(PathBuf::from).filter(|prefix| prefix.is_absolute()).collect()
}

/// The `site-packages` folders that this process has loaded from.
pub fn loaded_site_packages() -> Vec<PathBuf> {
    let is_site = |folder: &&Path| is_named(folder, "site-packages") || is_named(folder, "dist-packages");
    let mut folders = Vec::new();
    for object in Object::all() {
        let folder = object.path.ancestors().find(is_site).map(Path::to_owned);
        folders.extend(folder.filter(|folder| !folders.contains(folder)));
    }
    folders
}

/// Those, and the ones that it would load from. A device process is told the program's by `PYTHONPATH`.
pub fn site_packages(settings: &Settings) -> Vec<PathBuf> {
    let pythons = environments(settings).into_iter().flat_map(|prefix| versions(&prefix.join("lib"), "python3"));
    let listed = std::env::split_paths(settings.vendor_variable("PYTHONPATH").unwrap_or(""))
        .filter(|folder| folder.is_absolute());
    loaded_site_packages().into_iter().chain(listed).chain(pythons.map(|python| python.join("site-packages"))).collect()
}

/// Loads the library that goes with the one in `partner`: the program's own copy, or else the first in
/// `folders`, which are relative to the partner's, or else the loader's.
pub fn companion(soname: &str, partner: &Path, folders: &[&str]) -> Result<Library, String> {
    if let Some(loaded) = Library::loaded(soname) {
        return Ok(loaded);
    }
    let mut paths = folders.iter().map(|folder| partner.with_file_name(folder).join(soname));
    Library::open(paths.find(|path| path.exists()).unwrap_or_else(|| soname.into())).map_err(|cause| {
        if cause.starts_with(&format!("{soname}: cannot open")) {
            format!("{soname} was not found beside {}, nor in the loader's path", partner.display())
        } else {
            cause
        }
    })
}

/// The file that has a library's function.
pub fn file_of(library: Library, function: &str) -> PathBuf {
    library.symbol(function).and_then(Object::containing).map(|object| object.path).unwrap_or_default()
}

/// A search for one library, which remembers what went wrong.
pub struct Search {
    sonames: &'static [&'static str],
    folders: Vec<PathBuf>,
    errors: Vec<String>,
}

impl Search {
    /// Looks for each of `sonames` in turn: where the loader does, then in `folders`.
    pub fn new(sonames: &'static [&'static str], folders: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut unique = Vec::new();
        for folder in folders {
            if !unique.contains(&folder) {
                unique.push(folder);
            }
        }
        Self { sonames, folders: unique, errors: Vec::new() }
    }

    /// The first library that loads and that `accept` takes. One that the program has loaded comes first.
    pub fn find<T>(&mut self, mut accept: impl FnMut(Library) -> Result<T, String>) -> Option<T> {
        let mut sonames = self.sonames.to_vec();
        sonames.sort_by_cached_key(|soname| Library::loaded(soname).is_none());
        for soname in sonames {
            let paths = self.folders.iter().map(|folder| folder.join(soname)).filter(|path| path.exists());
            for path in std::iter::once(soname.into()).chain(paths) {
                match Library::open(&path).map(&mut accept) {
                    Ok(Ok(found)) => return Some(found),
                    // The loader gives out one library for each soname, so another copy would not help.
                    Ok(Err(cause)) => {
                        self.errors.push(format!("{}: {cause}", path.display()));
                        break;
                    }
                    Err(cause) if cause.starts_with(&format!("{soname}: cannot open")) => {}
                    Err(cause) => self.errors.push(cause),
                }
            }
        }
        None
    }

    /// Why nothing was found.
    pub fn failure(&self) -> String {
        if !self.errors.is_empty() {
            return self.errors.join("; ");
        }
        let folders: String = self.folders.iter().map(|folder| format!(", {}", folder.display())).collect();
        format!("{} was not found (looked in the loader's path{folders})", self.sonames.join(" or "))
    }
}
