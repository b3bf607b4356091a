//! The kernels that compute one gemm, trmm or trsm of a plan. Mostly that is one. It is cut where it would keep a
//! display waiting or outgrow emulation's workspace, and a triangle where its products can be emulated.

use super::emulation::{self, LEAST_EDGE, PADDED_EDGE};
use super::limits::Limits;
use super::step::{Kernel, Location};
use super::whole::Plan;
use crate::op::{Call, Tile};
use crate::routine::Family;

/// No edge shorter than this is halved, and halves are multiples of the grain, which keeps their matrices aligned.
const LEAST_HALVED_EDGE: usize = 128;
const GRAIN: usize = 16;
/// An emulated kernel may have so many times the flops of a native one. It is more than that much faster, and on the
/// rare input that cuBLAS computes natively it still ends within a watchdog's two seconds.
const EMULATED_PER_NATIVE_FLOPS: f64 = 10.0;

/// Two or three calls that, run in order, compute `call`, whose longest edge they halve.
fn halved(call: &Call<Location>) -> Vec<Call<Location>> {
    match call.family() {
        _ if call.free_len() >= call.k => call.split(&[1.0, 1.0]).concat(),
        Family::General => {
            call.terms(&Tile { rows: 0..call.m, cols: 0..call.n }, call.k.div_ceil(2).next_multiple_of(GRAIN))
        }
        Family::Triangular => call.halves(GRAIN),
        Family::Symmetric | Family::RankK => unreachable!("no device has such a kernel"),
    }
}

impl Plan {
    /// The kernels that, run in order, compute `call`. This notes the workspace that they need.
    pub(super) fn kernels_for(&mut self, call: Call<Location>, limits: &Limits) -> Vec<Kernel> {
        let (Call { routine, m, n, k, .. }, emulate) = (call, self.variant.emulate);
        let longest_edge = m.max(n).max(k);
        let may_emulate = routine.elem.is_double() && emulate.covers(m.min(n).min(k));
        let is_emulated = may_emulate && emulation::has(routine);
        let workspace_bytes = if is_emulated { emulation::workspace_bytes(&call.shape()) } else { 0 };
        let most_flops = limits.kernel_flops(routine.elem) * if is_emulated { EMULATED_PER_NATIVE_FLOPS } else { 1.0 };

        let is_too_long = call.flops() > most_flops && longest_edge >= LEAST_HALVED_EDGE;
        let is_too_large = workspace_bytes > limits.workspace_bytes() && longest_edge > PADDED_EDGE;
        let parts = if may_emulate && call.family() == Family::Triangular && k > LEAST_EDGE {
            call.halves(LEAST_EDGE)
        } else if is_too_long || is_too_large {
            halved(&call)
        } else {
            self.workspace_bytes = self.workspace_bytes.max(workspace_bytes);
            return vec![if is_emulated { Kernel::Emulated(call) } else { Kernel::Blas(call) }];
        };
        parts.into_iter().flat_map(|part| self.kernels_for(part, limits)).collect()
    }
}
