//! The reports of all the processes of a run.

use crate::report::journal::{ProcessRecord, Record};
use crate::report::store::{self, Destination};
use crate::report::{Moment, Report};
use crate::sys::mapped;
use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// Where the run's folder goes if the temporary one is on a network, or cannot be written.
const LOCAL_FOLDERS: [&str; 2] = ["/dev/shm", "/tmp"];

/// Gathers what a run's processes leave, and writes the reports of those that could not.
pub struct Collector {
    folder: TempDir,
    began: Moment,
    /// When the folder was last looked at, and who was alive then.
    last_look: Moment,
    alive: Vec<ProcessRecord>,
    sum: Option<Report>,
    destinations: BTreeSet<Destination>,
    pids: BTreeSet<u32>,
}

impl Collector {
    /// One for a run that begins now.
    pub fn new() -> io::Result<Self> {
        let make = |parent: &Path| tempfile::Builder::new().prefix("offblas-run-").tempdir_in(parent);
        let parents = [std::env::temp_dir()].into_iter().chain(LOCAL_FOLDERS.map(PathBuf::from));
        let local = parents.filter(|parent| mapped::can_live_in(parent)).find_map(|parent| make(&parent).ok());
        let now = Moment::now();
        Ok(Self {
            folder: local.map_or_else(|| make(&std::env::temp_dir()), Ok)?,
            began: now,
            last_look: now,
            alive: Vec::new(),
            sum: None,
            destinations: BTreeSet::new(),
            pids: BTreeSet::new(),
        })
    }

    /// The processes' `OFFBLAS_RUN_DIR`.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    fn add(&mut self, record: Option<Record>) {
        let Some(Record { pid, destination, report }) = record else { return };
        self.pids.insert(pid);
        self.destinations.extend(destination.filter(|destination| destination.shared_file().is_some()));
        self.sum = self.sum.take().into_iter().chain([report]).reduce(Report::merged);
    }

    fn last_seen(&self, left: &ProcessRecord) -> Option<Moment> {
        self.alive.contains(left).then_some(self.last_look)
    }

    /// Takes what the processes that have ended have left, so that many short ones do not fill the folder.
    pub fn collect(&mut self) {
        let now = Moment::now();
        let (alive, ended): (Vec<_>, _) =
            ProcessRecord::list(self.folder()).into_iter().partition(ProcessRecord::is_live);
        for left in ended {
            self.add(left.collect(|_| self.last_seen(&left)));
        }
        (self.last_look, self.alive) = (now, alive);
    }

    /// The sum of all processes, once the first, which had the id `leader`, has ended.
    pub fn finish(mut self, leader: u32) -> Option<Report> {
        let now = Moment::now();
        for left in ProcessRecord::list(self.folder()) {
            let is_live = left.is_live();
            self.add(left.collect(|pid| if is_live || pid == leader { Some(now) } else { self.last_seen(&left) }));
        }
        // Those that exited meanwhile.
        self.collect();
        let sum = self.sum?;
        if self.pids.contains(&leader) {
            return Some(sum);
        }
        // A script, or the parent of some workers, has made no call, but its time is part of the run.
        let span = |of: &Report| of.empty_span(self.began, now);
        for destination in &self.destinations {
            let written = destination.shared_file().and_then(|path| Report::load(path).ok());
            written.inspect(|written| store::publish(&span(written), Some(destination)));
        }
        Some(span(&sum).merged(sum))
    }
}
