//! How a call is cut, and in what order the pieces are taken.

use super::{Limits, OUTPUT_SLOTS};
use crate::call::{Call, Family, Operand, Side, Tile, cuts};

/// The largest block, and so the largest piece of staging. Tiles of this size run at a GPU's full rate.
const BLOCK_BYTES: usize = 32 << 20;
/// Below this edge, smaller tiles lose more to launches than they gain in overlap.
const OVERLAP_EDGE: f64 = 768.0;
/// Two inputs in use while two more arrive.
const LEAST_INPUT_SLOTS: usize = 4;
/// One output in use while another leaves.
const LEAST_OUTPUT_SLOTS: usize = 2;

/// The edges of the blocks, and how many of them the device has room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tiling {
    /// Rows of a tile.
    pub m: usize,
    /// Columns of a tile.
    pub n: usize,
    /// Length of a tile's inner sums in one kernel.
    pub k: usize,
    pub(super) input_bytes: usize,
    pub(super) output_bytes: usize,
    pub(super) input_slots: usize,
    pub(super) output_slots: usize,
    /// Tiles in a square of this edge accumulate together.
    group: usize,
}

/// An edge of at most `most` that cuts `len` into nearly equal parts.
fn balanced(len: usize, most: usize) -> usize {
    let grain = if most >= 512 { 64 } else { 1 };
    let most = most / grain * grain;
    len.div_ceil(len.div_ceil(most)).next_multiple_of(grain).min(len)
}

impl Tiling {
    /// The largest blocks that fit the limits and still leave something to overlap.
    pub fn choose(call: &Call<()>, limits: &Limits) -> Option<Self> {
        let element_bytes = call.routine.elem.output().bytes();
        let block_bytes = BLOCK_BYTES.min(limits.largest_buffer_bytes);
        let mut edge = (block_bytes / element_bytes).isqrt().min(limits.tile.unwrap_or(usize::MAX));
        if limits.overlaps {
            // The first upload and the last download overlap nothing: keep each to a small part of the whole.
            let volume = call.m as f64 * call.n as f64 * call.k as f64;
            edge = edge.min((volume.cbrt() / 4.0).max(OVERLAP_EDGE) as usize);
        }
        std::iter::successors(Some(edge), |edge| Some(edge * 7 / 8))
            .take_while(|&edge| edge > 0)
            .find_map(|edge| Self::with_edge(call, limits, edge))
    }

    fn with_edge(call: &Call<()>, limits: &Limits, edge: usize) -> Option<Self> {
        let [mut m, mut n, mut k] = [call.m, call.n, call.k].map(|len| balanced(len, edge));
        // Where two sizes are small, the third may grow until its blocks are as large as square ones.
        let stretched =
            |len, across: usize| balanced(len, (edge * edge / across).clamp(edge, limits.tile.unwrap_or(usize::MAX)));
        let (sided, left) = (matches!(call.family(), Family::Symmetric | Family::Triangular), call.side == Side::Left);
        if !sided {
            k = stretched(call.k, m.max(n));
        }
        if call.family() == Family::General || sided && !left {
            m = stretched(call.m, n.max(k));
        }
        if call.family() == Family::General || sided && left {
            n = stretched(call.n, m.max(k));
        }

        let bytes = |operand| Call { m, n, k, ..*call }.block(operand).packed_bytes();
        // A tile of trmm or trsm is the input of other tiles, so there all blocks share their slots.
        let shared = call.family() == Family::Triangular;
        let inputs = call.operands().iter().filter(|&&operand| shared || operand != Operand::C);
        let (input_bytes, output_bytes) = (inputs.map(|&operand| bytes(operand)).max()?, bytes(Operand::C));
        let grid = [call.m.div_ceil(m), call.n.div_ceil(n), call.k.div_ceil(k)];
        let least_bytes = LEAST_INPUT_SLOTS * input_bytes + LEAST_OUTPUT_SLOTS * input_bytes.max(output_bytes);
        let single = grid == [1; 3] && 2 * input_bytes + output_bytes <= limits.memory_bytes;
        if input_bytes.max(output_bytes) > limits.largest_buffer_bytes || least_bytes > limits.memory_bytes && !single {
            return None;
        }

        let slots = limits.memory_bytes / input_bytes.max(output_bytes);
        // With long inner sums, or too little room for whole panels, it is C that should stay put.
        let deep = !shared && (grid[2] > grid[0].max(grid[1]) || slots < 3 * grid[2] + OUTPUT_SLOTS);
        let fits = |group: &usize| group * group + 4 * group < slots;
        let group = if deep { (1..=grid[0].max(grid[1])).take_while(fits).last().unwrap_or(1) } else { 1 };
        let spare = (slots.saturating_sub(group * group + 4 * group) / 4).clamp(1, OUTPUT_SLOTS + 1);
        let output_slots =
            if shared { 0 } else { (group.min(grid[0]) * group.min(grid[1]) + spare).min(grid[0] * grid[1]) };
        let input_slots = (limits.memory_bytes - output_slots * output_bytes) / input_bytes;
        Some(Self { m, n, k, input_bytes, output_bytes, input_slots, output_slots, group })
    }

    /// How many kernels the call takes, at most.
    pub fn kernel_count(&self, call: &Call<()>) -> usize {
        call.m.div_ceil(self.m).saturating_mul(call.n.div_ceil(self.n)).saturating_mul(call.k.div_ceil(self.k))
    }

    /// The tiles in the order that they are finished. Those of one group take turns along the inner sums.
    ///
    /// Every order here visits each row and each column of tiles in sequence, as trmm and trsm need.
    pub(super) fn groups(&self, call: &Call<()>) -> Vec<Vec<Tile>> {
        let along = |len, edge| {
            let mut ranges: Vec<_> = cuts(len, edge).collect();
            if call.runs_backward() {
                ranges.reverse();
            }
            ranges
        };
        let (rows, cols) = (along(call.m, self.m), along(call.n, self.n));
        let short = rows.len().min(cols.len());
        let panels = self.input_slots
            / (call.k.div_ceil(self.k)
                * if call.family() == Family::RankK && call.routine.kind.has_b() { 2 } else { 1 });
        // A band of panels from the short side stays on the device while the long side streams past.
        let band =
            if self.group > 1 { self.group } else { short.div_ceil(short.div_ceil(panels.saturating_sub(2).max(1))) };
        let mut tiles = Vec::new();
        for (j, cols_range) in cols.iter().enumerate() {
            for (i, rows_range) in rows.iter().enumerate() {
                let (near, far) = if rows.len() <= cols.len() { (i, j) } else { (j, i) };
                let (band_index, within) = (near / band, near % band);
                // A growing square gives the most work for each panel uploaded, so the device
                // starves least at the start; it takes as many panels of the long side too.
                let square = if band_index == 0 { panels.saturating_sub(band + 1).min(band) } else { 0 };
                let key = match (self.group, within.max(far) < square) {
                    (1, true) => (band_index, 0, within.max(far), within, far),
                    (1, false) => (band_index, 1, far, within, 0),
                    (group, _) => (band_index, far / group, within.max(far % group), within, far),
                };
                tiles.push((key, Tile { rows: rows_range.clone(), cols: cols_range.clone() }));
            }
        }
        tiles.retain(|(_, tile)| call.writes(tile));
        tiles.sort_by_key(|(key, _)| *key);
        let groups = tiles.chunk_by(|(a, _), (b, _)| self.group > 1 && (a.0, a.1) == (b.0, b.1));
        groups.map(|group| group.iter().map(|(_, tile)| tile.clone()).collect()).collect()
    }
}
