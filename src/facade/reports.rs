//! One report for all the processes of a run.

use crate::report::{Report, store};
use crate::sys;
use std::path::Path;

/// The sum of the reports that a run's processes have left in `folder`, if any has.
///
/// `pattern` is their `OFFBLAS_REPORT`, and `rank` the run's own. If the processes have overwritten
/// each other's reports there, the sum takes their place.
pub fn sum_reports(folder: &Path, pattern: Option<&Path>, rank: Option<usize>) -> Option<Report> {
    let files = sys::list(folder).into_iter().filter(|path| path.extension() == Some("json".as_ref()));
    let reports: Vec<_> = files.filter_map(|path| Report::load(&path).ok()).collect();
    let several_of_one_rank = reports.len() > 1 && reports.iter().all(|report| report.rank == rank);
    let sum = reports.into_iter().reduce(Report::merged)?;
    if let Some(pattern) = pattern
        && several_of_one_rank
        && is_one_file_for_each_rank(pattern)
    {
        store::write(&sum, &store::path(pattern, 0, rank));
    }
    Some(sum)
}

fn is_one_file_for_each_rank(pattern: &Path) -> bool {
    pattern.is_absolute() && !sys::is_stream(pattern) && !pattern.to_string_lossy().contains("%p")
}
