//! Where a report goes.

use super::Report;
use crate::config::{REPORT_TO_STDERR, settings};
use crate::sys;
use std::path::{Path, PathBuf};

/// The file that a process writes. Ranks other than 0 never share one: without `%r` or `%p`,
/// the rank goes before the extension.
pub fn path(pattern: &Path, pid: u32, rank: Option<usize>) -> PathBuf {
    let text = pattern.to_string_lossy();
    let path = PathBuf::from(text.replace("%p", &pid.to_string()).replace("%r", &rank.unwrap_or(0).to_string()));
    match rank {
        Some(rank @ 1..) if path == pattern && !sys::is_stream(pattern) => path.with_extension(
            path.extension().map_or(rank.to_string(), |extension| format!("{rank}.{}", extension.display())),
        ),
        _ => path,
    }
}

/// Writes the report wherever it was asked for.
pub fn publish(report: &Report) {
    if let Some(folder) = &settings().run_dir {
        // On another node of a job the folder does not exist, and that is no fault.
        let _ =
            sys::replace_file(&folder.join(format!("{}.json", std::process::id())), report.to_json().as_bytes(), 0o666);
    }
    match &settings().report {
        Some(target) if target == Path::new(REPORT_TO_STDERR) => sys::stderr::write(&report.to_string()),
        Some(pattern) => write(report, &path(pattern, std::process::id(), report.rank)),
        None => {}
    }
}

/// Writes a report to a file, or failing that to stderr.
pub fn write(report: &Report, path: &Path) {
    if let Err(error) = sys::replace_file(path, report.to_json().as_bytes(), 0o666) {
        sys::stderr::write(&format!(
            "offblas: cannot write the report {} ({error}); here it is instead.\n{report}",
            path.display()
        ));
    }
}
