//! Where new pages come from.

/// Runs `allocate` with this thread preferring the memory of a NUMA node. A policy that the job
/// was given, as by `numactl`, is left to rule.
pub fn near_node<T>(node: Option<usize>, allocate: impl FnOnce() -> T) -> T {
    let set_policy = |mode: libc::c_int, nodes: u64| {
        // SAFETY: the mask has 64 bits; the kernel reads one fewer than it is told.
        unsafe { libc::syscall(libc::SYS_set_mempolicy, mode, &nodes, u64::BITS + 1) == 0 }
    };
    let has_no_policy = || {
        let mut mode = libc::MPOL_DEFAULT;
        // SAFETY: the one output is a local.
        unsafe { libc::syscall(libc::SYS_get_mempolicy, &mut mode, 0_usize, 0_usize, 0_usize, 0_usize) };
        mode == libc::MPOL_DEFAULT
    };
    let mask = node.and_then(|node| 1_u64.checked_shl(node.try_into().ok()?));
    let preferred = mask.is_some_and(|mask| has_no_policy() && set_policy(libc::MPOL_PREFERRED, mask));
    let result = allocate();
    if preferred {
        set_policy(libc::MPOL_DEFAULT, 0);
    }
    result
}
