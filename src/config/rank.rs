//! This process's place in an MPI job, from what launchers put in the environment.

/// The variables that one launcher sets.
#[derive(PartialEq)]
struct Launcher {
    world: &'static str,
    world_count: &'static str,
    local: &'static str,
    local_count: &'static str,
}

/// Only `srun` sets the counts. `SLURM_NTASKS` and its like are what was reserved, also for a serial script.
const SLURM: Launcher = Launcher {
    world: "SLURM_PROCID",
    world_count: "SLURM_STEP_NUM_TASKS",
    local: "SLURM_LOCALID",
    local_count: "SLURM_STEP_TASKS_PER_NODE",
};

/// Slurm comes last, since `mpirun` inside an allocation leaves Slurm's values those of its daemon.
const LAUNCHERS: [Launcher; 6] = [
    Launcher {
        world: "OMPI_COMM_WORLD_RANK",
        world_count: "OMPI_COMM_WORLD_SIZE",
        local: "OMPI_COMM_WORLD_LOCAL_RANK",
        local_count: "OMPI_COMM_WORLD_LOCAL_SIZE",
    },
    Launcher {
        world: "MV2_COMM_WORLD_RANK",
        world_count: "MV2_COMM_WORLD_SIZE",
        local: "MV2_COMM_WORLD_LOCAL_RANK",
        local_count: "MV2_COMM_WORLD_LOCAL_SIZE",
    },
    // MPICH's and Intel MPI's Hydra.
    Launcher { world: "PMI_RANK", world_count: "PMI_SIZE", local: "MPI_LOCALRANKID", local_count: "MPI_LOCALNRANKS" },
    // Cray's two.
    Launcher {
        world: "PALS_RANKID",
        world_count: "PMI_SIZE",
        local: "PALS_LOCAL_RANKID",
        local_count: "PALS_LOCAL_SIZE",
    },
    Launcher { world: "PMI_RANK", world_count: "PMI_SIZE", local: "PMI_LOCAL_RANK", local_count: "PMI_LOCAL_SIZE" },
    SLURM,
];
/// The rank in the job, under a launcher that says no more.
const ANY_PMIX_RANK: &str = "PMIX_RANK";

/// What is known of this process's rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rank {
    /// In the whole job.
    pub world: Option<usize>,
    /// How many ranks the job has.
    pub world_count: Option<usize>,
    /// On this node.
    pub local: Option<usize>,
    /// How many ranks this node has.
    pub local_count: Option<usize>,
}

impl Rank {
    pub(super) fn read<'a>(variable: impl Fn(&str) -> Option<&'a str>) -> Self {
        // Slurm writes a count as "4(x2),3", of which the first is the largest.
        let number = |name| variable(name)?.split(['(', ',']).next()?.parse().ok();
        // A rank and its count come from one launcher: the first that has given the rank.
        let in_job = LAUNCHERS.iter().find(|launcher| number(launcher.world).is_some());
        let on_node = LAUNCHERS.iter().find(|launcher| number(launcher.local).is_some());
        let world = in_job.and_then(|launcher| number(launcher.world)).or(number(ANY_PMIX_RANK));
        let is_batch_script = in_job == Some(&SLURM) && world == Some(0) && number(ANY_PMIX_RANK).is_none();
        Self {
            world,
            world_count: in_job.and_then(|launcher| number(launcher.world_count)).or(is_batch_script.then_some(1)),
            local: on_node.and_then(|launcher| number(launcher.local)),
            local_count: on_node.and_then(|launcher| number(launcher.local_count)),
        }
    }

    /// Whether the job has other ranks. Where no launcher counts them, rank 0 must answer as the others do.
    pub fn is_one_of_several(&self) -> bool {
        self.world.is_some() && self.world_count != Some(1) || self.local > Some(0) || self.local_count > Some(1)
    }

    /// The device that falls to this rank, of `count`.
    pub fn device(&self, count: usize) -> Option<usize> {
        self.local.map(|local| local % count.max(1))
    }

    /// How many ranks share that device, if each sees the same `count`.
    pub fn sharers(&self, count: usize) -> usize {
        // A launcher may give no count, but the node has at least the ranks up to this one.
        let least_ranks = self.local.unwrap_or(0).saturating_add(1);
        let ranks = self.local_count.unwrap_or(1).max(least_ranks);
        (ranks - self.device(count).unwrap_or(0)).div_ceil(count.max(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rank that a list of `NAME=value` gives.
    fn read(list: &str) -> Rank {
        Rank::read(|name| list.split_whitespace().find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')))
    }

    #[test]
    fn mpirun_inside_an_allocation_wins_over_slurm() {
        let slurm = "SLURM_PROCID=1 SLURM_LOCALID=0 SLURM_STEP_TASKS_PER_NODE=4(x2),3";
        assert_eq!(read(slurm), Rank { world: Some(1), world_count: None, local: Some(0), local_count: Some(4) });
        assert_eq!(
            read(&format!("{slurm} OMPI_COMM_WORLD_RANK=9 OMPI_COMM_WORLD_LOCAL_RANK=2")),
            Rank { world: Some(9), world_count: None, local: Some(2), local_count: None }
        );
    }

    #[test]
    fn without_a_place_on_the_node_there_is_no_count_and_no_device() {
        let rank = read("PMIX_RANK=5 SLURM_STEP_TASKS_PER_NODE=4 SLURM_LOCALID=none");
        assert_eq!(rank, Rank { world: Some(5), ..Rank::default() });
        assert_eq!((rank.device(4), rank.sharers(4)), (None, 1));
    }

    #[test]
    fn the_first_rank_of_several_knows_it_and_a_lone_process_is_not_taken_for_one() {
        let several = [
            "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_RANK=0 OMPI_COMM_WORLD_LOCAL_SIZE=1",
            "PMI_RANK=0 PMI_SIZE=8 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1",
            "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2",
            "PALS_RANKID=0",
            "PMIX_RANK=0 SLURM_PROCID=0",
        ];
        let alone = [
            "",
            "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1 SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=4",
            "SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NTASKS=64",
            "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0",
        ];
        assert_eq!(several.map(|list| read(list).is_one_of_several()), [true; 5]);
        assert_eq!(alone.map(|list| read(list).is_one_of_several()), [false; 4]);
    }

    #[test]
    fn ranks_are_dealt_to_the_devices_in_turn() {
        let ranks = [0, 1, 2, 3, 4].map(|local| Rank { local: Some(local), local_count: Some(5), ..Rank::default() });
        assert_eq!(ranks.map(|rank| rank.device(2).unwrap()), [0, 1, 0, 1, 0]);
        assert_eq!(ranks.map(|rank| rank.sharers(2)), [3, 2, 3, 2, 3]);
        assert_eq!(ranks.map(|rank| rank.sharers(8)), [1; 5]);
    }

    #[test]
    fn without_a_count_the_ranks_below_this_one_share() {
        assert_eq!(read("MPI_LOCALRANKID=5").sharers(2), 3);
    }
}
