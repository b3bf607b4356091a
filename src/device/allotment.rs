//! The part of a node that a fixed route is planned for.
//!
//! It must be the same on every rank of a job. A rank's own cores and its neighbours may not be: the last
//! node may have fewer ranks, and a launcher may deal the cores unevenly. So each of several nodes is taken
//! to be as full as the job could make it.

use super::detect;
use super::info::{Class, Info};
use crate::config::{Devices, Rank, Settings};
use crate::sys::cores;

/// What one process is taken to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allotment {
    /// The threads of a threaded CPU BLAS.
    pub host_threads: usize,
    /// Those that offblas may use.
    pub threads: usize,
    /// The ranks on its node.
    ranks: usize,
}

impl Allotment {
    /// That of this process.
    pub fn new(settings: &Settings) -> Self {
        Self::on_node(settings, cores::online(), cores::count())
    }

    fn on_node(settings: &Settings, node_cores: usize, own_cores: usize) -> Self {
        let Rank { world, world_count, local_count, .. } = settings.rank;
        let (ranks, cores) = if settings.rank.is_one_of_several() {
            let on_the_only_node = local_count.filter(|_| world.is_none() || world_count == local_count);
            let most_ranks = node_cores / settings.host_threads.unwrap_or(1);
            let ranks = on_the_only_node.unwrap_or(world_count.unwrap_or(most_ranks).min(most_ranks)).max(1);
            (ranks, (node_cores / ranks).max(1))
        } else {
            (1, own_cores)
        };
        let within_cores = |limit: Option<usize>| limit.unwrap_or(cores).min(cores);
        Self { host_threads: within_cores(settings.host_threads), threads: within_cores(settings.threads), ranks }
    }

    /// How many of those ranks use one such device. By default they are dealt to all of the node's.
    pub fn sharers(&self, info: &Info, settings: &Settings) -> usize {
        if self.ranks == 1 || settings.devices != Devices::Default || info.class == Class::Cpu {
            return self.ranks;
        }
        let gpus = detect::installed(&settings.sysroot).iter().filter(|gpu| gpu.vendor == info.vendor).count();
        self.ranks.div_ceil(gpus.max(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On a node of 64 cores.
    fn allotted(list: &str, own_cores: usize) -> [usize; 3] {
        let settings = Settings::parse(list.split_whitespace().map(|pair| pair.split_once('=').unwrap()));
        let Allotment { host_threads, threads, ranks } = Allotment::on_node(&settings, 64, own_cores);
        [host_threads, threads, ranks]
    }

    #[test]
    fn every_rank_has_the_same_whatever_its_own_cores_and_neighbours() {
        let first = "PMI_SIZE=12 PMI_RANK=0 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=8 OMP_NUM_THREADS=8";
        let last = "PMI_SIZE=12 PMI_RANK=11 MPI_LOCALRANKID=3 MPI_LOCALNRANKS=4 OMP_NUM_THREADS=8";
        assert_eq!([allotted(first, 8), allotted(last, 16)], [[8; 3]; 2]);
        assert_eq!([allotted("PMI_SIZE=3 PMI_RANK=2", 22), allotted("PMIX_RANK=0", 2)], [[21, 21, 3], [1, 1, 64]]);
    }

    #[test]
    fn the_only_node_may_have_more_ranks_than_cores() {
        assert_eq!(allotted("PMI_SIZE=99 PMI_RANK=0 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=99", 64), [1, 1, 99]);
    }

    #[test]
    fn a_lone_process_has_its_own_cores() {
        assert_eq!([allotted("", 6), allotted("OMP_NUM_THREADS=2 OFFBLAS_THREADS=9", 6)], [[6, 6, 1], [2, 6, 1]]);
    }
}
