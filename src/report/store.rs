//! Where a report goes.

use super::format::Report;
use crate::config::REPORT_TO_STDERR;
use crate::sys;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// Read and write for all, less the umask, as for any file of data.
const FILE_MODE: u32 = 0o666;

/// Where one process's report goes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Destination {
    /// To stderr, as a table.
    Stderr,
    /// To a file.
    File {
        /// With every placeholder filled in.
        path: PathBuf,
        /// Whether one of them was in the name of a folder, which the user then could not have made.
        makes_folder: bool,
        /// Whether other processes of the job or the run may have the same path.
        is_shared: bool,
    },
}

/// `path` with `word` before its extension.
fn with_word(path: &Path, word: impl std::fmt::Display) -> PathBuf {
    match path.extension() {
        Some(extension) => path.with_extension(format!("{word}.{}", extension.display())),
        None => path.with_extension(word.to_string()),
    }
}

impl Destination {
    /// What `OFFBLAS_REPORT` means to the process that `report` is of. Ranks other than 0 never
    /// share a file: without `%r` or `%p`, the rank goes before the extension.
    pub fn new(pattern: &Path, pid: u32, report: &Report) -> Self {
        if pattern == Path::new(REPORT_TO_STDERR) {
            return Self::Stderr;
        }
        let text = pattern.to_string_lossy();
        let placeholders = [
            ("%p", pid.to_string()),
            ("%r", report.rank.unwrap_or(0).to_string()),
            ("%h", report.hostname.clone().unwrap_or_default()),
            ("%j", report.job.clone().unwrap_or_else(|| pid.to_string())),
        ];
        let fill = |text: String, (mark, value): (&str, String)| text.replace(mark, &value.replace(['/', '%'], "_"));
        let mut path = PathBuf::from(placeholders.into_iter().fold(text.to_string(), fill));
        let is_own = text.contains("%p") || text.contains("%j") && report.job.is_none();
        if let Some(rank @ 1..) = report.rank
            && !(is_own || text.contains("%r") || sys::is_stream(pattern))
        {
            path = with_word(&path, rank);
        }
        Self::File { makes_folder: path.parent() != pattern.parent(), is_shared: !is_own, path }
    }

    /// One that no other process adds to.
    pub(super) fn apart(self, pid: u32) -> Self {
        match self {
            Self::File { path, makes_folder, is_shared: true } if !sys::is_stream(&path) => {
                Self::File { path: with_word(&path, format_args!("p{pid}")), makes_folder, is_shared: false }
            }
            Self::Stderr | Self::File { .. } => self,
        }
    }

    /// The file, if the reports that go there are added up.
    pub fn shared_file(&self) -> Option<&Path> {
        match self {
            Self::File { path, is_shared: true, .. } if !sys::is_stream(path) => Some(path),
            Self::Stderr | Self::File { .. } => None,
        }
    }
}

/// Writes a report where it goes. It is added to one that the same job or run has left there.
pub fn publish(report: &Report, destination: Option<&Destination>) {
    let Some(destination) = destination else { return };
    let Destination::File { path, makes_folder, .. } = destination else {
        return sys::stderr::write(&report.to_string());
    };
    if let Some(folder) = path.parent().filter(|_| *makes_folder) {
        // If this fails, so does the write, which says why.
        let _ = std::fs::create_dir_all(folder);
    }
    if destination.shared_file().is_none() || report.job.is_none() && report.run.is_none() {
        return write(report, path);
    }
    sys::in_turn(path, || match Report::load(path).ok().filter(|earlier| earlier.belongs_with(report)) {
        Some(earlier) => write(&earlier.merged(report.clone()), path),
        None => write(report, path),
    });
}

/// Writes a report to a file, or failing that to stderr.
fn write(report: &Report, path: &Path) {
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

    fn named_in(job: Option<&str>, pattern: &str, rank: Option<usize>) -> String {
        let report = Report { rank, hostname: Some("node".into()), job: job.map(String::from), ..Report::default() };
        match Destination::new(Path::new(pattern), 77, &report) {
            Destination::File { path, .. } => path.display().to_string(),
            Destination::Stderr => panic!("{pattern} is a file"),
        }
    }

    fn named(pattern: &str, rank: Option<usize>) -> String {
        named_in(Some("12"), pattern, rank)
    }

    #[test]
    fn the_process_and_the_rank_are_filled_in() {
        assert_eq!(named("/none/%r/%p.json", Some(3)), "/none/3/77.json");
        assert_eq!(named("/none/%p.json", Some(3)), "/none/77.json");
        assert_eq!(named("/none/%r.json", None), "/none/0.json");
    }

    #[test]
    fn the_host_and_the_job_are_filled_in_and_stay_one_name() {
        assert_eq!(named("/none/%j/%h.json", Some(3)), "/none/12/node.3.json");
        assert_eq!(named_in(Some("../%p"), "/none/%j.json", None), "/none/..__p.json");
        assert_eq!(named_in(None, "/none/%j.json", Some(3)), "/none/77.json");
    }

    #[test]
    fn ranks_share_a_stream_but_never_a_file() {
        let ranks = [None, Some(0), Some(3)];
        assert_eq!(ranks.map(|rank| named("/none/a.json", rank)), ["/none/a.json", "/none/a.json", "/none/a.3.json"]);
        assert_eq!(named("/none/a", Some(3)), "/none/a.3");
        assert_eq!(named("/dev/stderr", Some(3)), "/dev/stderr");
    }
}
