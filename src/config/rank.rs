//! This process's place in an MPI job, from what launchers put in the environment.

/// The variables for the rank in the job, the rank on the node, and the ranks on the node. Slurm
/// comes last, since `mpirun` inside an allocation leaves Slurm's values those of its daemon.
const LAUNCHERS: [[&str; 3]; 7] = [
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"],
    ["MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE"],
    // MPICH's and Intel MPI's Hydra.
    ["PMI_RANK", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"],
    // Cray's two.
    ["PALS_RANKID", "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE"],
    ["PMI_RANK", "PMI_LOCAL_RANK", "PMI_LOCAL_SIZE"],
    ["SLURM_PROCID", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"],
    ["PMIX_RANK", "", "SLURM_NTASKS_PER_NODE"],
];

/// What is known of this process's rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rank {
    /// In the whole job.
    pub world: Option<usize>,
    /// On this node.
    pub local: Option<usize>,
    /// How many ranks this node has.
    pub local_count: Option<usize>,
}

impl Rank {
    pub(super) fn read<'a>(variable: impl Fn(&str) -> Option<&'a str>) -> Self {
        // Slurm writes a count as "4(x2),3", of which the first is the largest.
        let number = |name| variable(name)?.split(['(', ',']).next()?.parse().ok();
        let first = |column: usize| LAUNCHERS.iter().find_map(|names| number(names[column]));
        Self { world: first(0), local: first(1), local_count: first(2) }
    }

    /// The device that falls to this rank, of `count`.
    pub fn device(&self, count: usize) -> Option<usize> {
        self.local.map(|local| local % count.max(1))
    }

    /// How many ranks share that device, if each sees the same `count`.
    pub fn sharers(&self, count: usize) -> usize {
        let ranks = self.local_count.unwrap_or(1).max(self.local.map_or(1, |local| local.saturating_add(1)));
        (ranks - self.device(count).unwrap_or(0)).div_ceil(count.max(1))
    }
}
