//! Where a report goes.

use super::Report;
use crate::config::{REPORT_TO_STDERR, settings};
use crate::sys;
use std::path::{Path, PathBuf};

/// Read and write for all, less the umask, as for any file of data.
const FILE_MODE: u32 = 0o666;

/// The file that a process writes. Ranks other than 0 never share one: without `%r` or `%p`,
/// the rank goes before the extension.
pub fn path(pattern: &Path, pid: u32, rank: Option<usize>) -> PathBuf {
    let text = pattern.to_string_lossy();
    let path = PathBuf::from(text.replace("%p", &pid.to_string()).replace("%r", &rank.unwrap_or(0).to_string()));
    let Some(rank @ 1..) = rank else { return path };
    if path != pattern || sys::is_stream(pattern) {
        return path;
    }
    match path.extension() {
        Some(extension) => path.with_extension(format!("{rank}.{}", extension.display())),
        None => path.with_extension(rank.to_string()),
    }
}

/// Writes the report wherever it was asked for.
pub fn publish(report: &Report) {
    if let Some(folder) = &settings().run_dir {
        let path = folder.join(format!("{}.json", std::process::id()));
        // On another node of a job the folder does not exist, and that is no fault.
        let _ = sys::replace_file(&path, report.to_json().as_bytes(), FILE_MODE);
    }
    match &settings().report {
        Some(target) if target == Path::new(REPORT_TO_STDERR) => sys::stderr::write(&report.to_string()),
        Some(pattern) => write(report, &path(pattern, std::process::id(), report.rank)),
        None => {}
    }
}

/// Writes a report to a file, or failing that to stderr.
pub fn write(report: &Report, path: &Path) {
    if let Err(error) = sys::replace_file(path, report.to_json().as_bytes(), FILE_MODE) {
        sys::stderr::write(&format!(
            "offblas: cannot write the report {} ({error}); here it is instead.\n{report}",
            path.display()
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(pattern: &str, rank: Option<usize>) -> String {
        path(Path::new(pattern), 77, rank).display().to_string()
    }

    #[test]
    fn the_process_and_the_rank_are_filled_in() {
        assert_eq!(named("/none/%r/%p.json", Some(3)), "/none/3/77.json");
        assert_eq!(named("/none/%p.json", Some(3)), "/none/77.json");
        assert_eq!(named("/none/%r.json", None), "/none/0.json");
    }

    #[test]
    fn ranks_share_a_stream_but_never_a_file() {
        let ranks = [None, Some(0), Some(3)];
        assert_eq!(ranks.map(|rank| named("/none/a.json", rank)), ["/none/a.json", "/none/a.json", "/none/a.3.json"]);
        assert_eq!(named("/none/a", Some(3)), "/none/a.3");
        assert_eq!(named("/dev/stderr", Some(3)), "/dev/stderr");
    }
}
