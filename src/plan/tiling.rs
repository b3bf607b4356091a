//! How a call is cut.

use super::emulation;
use super::limits::Limits;
use super::order::{Order, Room};
use super::variant::Delivery;
use crate::op::{Call, Tile, cuts};
use crate::routine::{Family, Operand, Side, Trans};

/// Below this edge, smaller tiles lose more to launches than they gain in overlap.
const OVERLAP_EDGE: f64 = 768.0;
/// Where copies overlap kernels, a tile's edge is at most one part in so many of the call's mean edge.
const OVERLAP_PARTS: f64 = 4.0;
/// An emulated kernel of this edge reaches under half of its peak, so only larger calls are cut for overlap, in halves.
const EMULATED_OVERLAP_EDGE: f64 = 4096.0;
const EMULATED_OVERLAP_PARTS: f64 = 2.0;
/// Where edges may be this long, they are multiples of the grain, which costs at most an eighth of one.
const LEAST_GRAINED_EDGE: usize = 512;
const EDGE_GRAIN: usize = 64;
/// Shorter inner sums than this slow a kernel down.
const LEAST_HALVED_EDGE: usize = 512;
/// A product is thin if its rows or its columns fill at most one part in so many of a tile's edge.
const THIN_PARTS: usize = 2;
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
    pub(super) order: Order,
}

/// An edge of at most `most` that cuts `len` into nearly equal parts.
fn balanced(len: usize, most: usize) -> usize {
    let grain = if most >= LEAST_GRAINED_EDGE { EDGE_GRAIN } else { 1 };
    let most = most / grain * grain;
    len.div_ceil(len.div_ceil(most)).next_multiple_of(grain).min(len)
}

/// The first upload and the last download overlap nothing, so a tile has one part in so many of the call's mean edge.
fn overlap_edge(call: &Call<()>, parts: f64, least_edge: f64) -> usize {
    let volume = call.m as f64 * call.n as f64 * call.k as f64;
    (volume.cbrt() / parts).max(least_edge) as usize
}

/// A tile of trmm or trsm is the input of other tiles, so there all blocks share their slots.
fn shares_slots(call: &Call<()>) -> bool {
    match call.family() {
        Family::Triangular => true,
        Family::General | Family::Symmetric | Family::RankK => false,
    }
}

/// The device memory that a call's blocks take.
#[derive(Clone, Copy)]
struct BlockBytes {
    input_bytes: usize,
    /// Room is left for any delivery, so that the cuts, and with them the result's last bits, do not depend on it.
    output_bytes: usize,
    /// Of any block, as it is packed.
    largest_bytes: usize,
}

impl BlockBytes {
    fn of(call: &Call<()>, [m, n, k]: [usize; 3]) -> Self {
        let block = |operand| Call { m, n, k, ..*call }.block(operand);
        let inputs = call.operands().iter().filter(|&&operand| shares_slots(call) || operand != Operand::C);
        let input_bytes = inputs.map(|&operand| block(operand).packed_bytes()).fold(0, usize::max);
        Self {
            input_bytes,
            output_bytes: Delivery::Direct.tile_bytes(&block(Operand::C)),
            largest_bytes: input_bytes.max(block(Operand::C).packed_bytes()),
        }
    }

    fn least_for_tiles(self) -> usize {
        LEAST_INPUT_SLOTS * self.input_bytes + LEAST_OUTPUT_SLOTS * self.input_bytes.max(self.output_bytes)
    }
}

impl Tiling {
    /// The largest blocks that fit the limits and still leave something to overlap.
    pub fn choose(call: &Call<()>, limits: &Limits) -> Option<Self> {
        let largest_buffer_bytes = limits.block_bytes.min(limits.largest_buffer_bytes);
        Self::largest(
            call,
            &Limits { largest_buffer_bytes, ..*limits },
            overlap_edge(call, OVERLAP_PARTS, OVERLAP_EDGE),
        )
    }

    /// The same for emulated kernels. Their blocks are far larger than the staging's, and leave room for the workspace.
    pub fn choose_emulated(call: &Call<()>, limits: &Limits) -> Option<Self> {
        let beside_workspace = |bytes: usize| bytes.saturating_sub(limits.workspace_bytes());
        let limits = Limits {
            memory_bytes: beside_workspace(limits.memory_bytes),
            room_bytes: limits.room_bytes.map(beside_workspace),
            tile: Some(limits.tile.unwrap_or(usize::MAX).min(emulation::LONGEST_SUM)),
            ..*limits
        };
        Self::largest(call, &limits, overlap_edge(call, EMULATED_OVERLAP_PARTS, EMULATED_OVERLAP_EDGE))
    }

    fn largest(call: &Call<()>, limits: &Limits, overlap_edge: usize) -> Option<Self> {
        let element_bytes = call.routine.elem.output().bytes();
        let block_edge = (limits.largest_buffer_bytes / element_bytes).isqrt().min(limits.tile.unwrap_or(usize::MAX));
        let overlap_edge = if limits.overlaps { overlap_edge } else { usize::MAX };
        // Edges shrink by an eighth until the blocks fit.
        let tiling = std::iter::successors(Some(block_edge), |edge| Some(edge * 7 / 8))
            .take_while(|&edge| edge > 0)
            .find_map(|edge| Self::with_edges(call, limits, edge.min(overlap_edge), edge))?;
        let Some(room_bytes) = limits.room_bytes.filter(|&room_bytes| room_bytes < limits.memory_bytes) else {
            return Some(tiling);
        };
        let sizes = [tiling.m, tiling.n, tiling.k];
        let memory_bytes = room_bytes.max(BlockBytes::of(call, sizes).least_for_tiles());
        Self::with_sizes(call, &Limits { memory_bytes, ..*limits }, sizes)
    }

    /// Tiles of about `edge` each way, whose inner sums make blocks as large as a square of `block_edge`.
    fn with_edges(call: &Call<()>, limits: &Limits, edge: usize, block_edge: usize) -> Option<Self> {
        let [mut m, mut n, mut k] = [call.m, call.n, call.k].map(|len| balanced(len, edge));
        let longest_edge = limits.tile.unwrap_or(usize::MAX);
        // Where two sizes are small, the third may grow until its blocks are as large as square ones.
        let stretched = |len, across: usize| balanced(len, (edge * edge / across).clamp(edge, longest_edge));
        // A thin product is all copying of its one large input, which goes fastest in long pieces of its columns.
        // Where those run along the tile, the tile grows first, and leaves the inner sums as short as they may be.
        let longest_column = (block_edge * block_edge / LEAST_HALVED_EDGE).max(edge);
        let lengthened = |len, across| balanced(len, stretched(len, across).min(longest_column));
        let is_thin = |len| call.family() == Family::General && len <= edge / THIN_PARTS;
        if is_thin(call.n) && call.transa == Trans::N {
            m = lengthened(call.m, n);
        } else if is_thin(call.m) && call.transb != Trans::N {
            n = lengthened(call.n, m);
        }
        // The two sides of a symmetric or triangular matrix must be cut alike.
        let is_k_free = match call.family() {
            Family::General | Family::RankK => true,
            Family::Symmetric | Family::Triangular => false,
        };
        if is_k_free {
            k = balanced(call.k, (block_edge * block_edge / m.max(n)).min(longest_edge));
        }
        match (call.family(), call.side) {
            (Family::General, _) => {
                m = m.max(stretched(call.m, n.max(k)));
                n = n.max(stretched(call.n, m.max(k)));
            }
            (Family::Symmetric | Family::Triangular, Side::Left) => n = stretched(call.n, m.max(k)),
            (Family::Symmetric | Family::Triangular, Side::Right) => m = stretched(call.m, n.max(k)),
            (Family::RankK, _) => {}
        }

        // Shorter inner sums leave room for more tiles, which may spare whole uploads.
        let whole = Self::with_sizes(call, limits, [m, n, k])?;
        if is_k_free
            && k >= 2 * LEAST_HALVED_EDGE
            && let Some(halved) = Self::with_sizes(call, limits, [m, n, balanced(call.k, k / 2)])
            && halved.order.uploads < whole.order.uploads
        {
            return Some(halved);
        }
        Some(whole)
    }

    fn with_sizes(call: &Call<()>, limits: &Limits, [m, n, k]: [usize; 3]) -> Option<Self> {
        let blocks = BlockBytes::of(call, [m, n, k]);
        let BlockBytes { input_bytes, output_bytes, largest_bytes } = blocks;
        let (tile_rows, tile_cols, inner_blocks) = (call.m.div_ceil(m), call.n.div_ceil(n), call.k.div_ceil(k));
        let is_one_kernel = tile_rows == 1 && tile_cols == 1 && inner_blocks == 1;
        let fits_resident = is_one_kernel && 2 * input_bytes + output_bytes <= limits.memory_bytes;
        let fits_tiled = blocks.least_for_tiles() <= limits.memory_bytes;
        if largest_bytes > limits.largest_buffer_bytes || !(fits_tiled || fits_resident) {
            return None;
        }

        let panel = match call.family() {
            // Each row and each column of tiles needs its blocks of both A and B.
            Family::RankK if call.routine.kind.has_b() => 2 * inner_blocks,
            Family::General | Family::Symmetric | Family::RankK | Family::Triangular => inner_blocks,
        };
        let room = Room {
            short: tile_rows.min(tile_cols),
            long: tile_rows.max(tile_cols),
            panel,
            memory_bytes: limits.memory_bytes,
            input_bytes,
            output_bytes: if shares_slots(call) { None } else { Some(output_bytes) },
        };
        Some(Self { m, n, k, order: room.order()? })
    }

    /// How many kernels the call takes, at most.
    pub fn kernel_count(&self, call: &Call<()>) -> usize {
        call.m.div_ceil(self.m).saturating_mul(call.n.div_ceil(self.n)).saturating_mul(call.k.div_ceil(self.k))
    }

    /// The tiles in the order that they are finished. Those of one group take turns along the inner sums.
    pub(super) fn groups(&self, call: &Call<()>) -> Vec<Vec<Tile>> {
        let along = |len, edge| {
            let mut ranges: Vec<_> = cuts(len, edge).collect();
            if call.runs_backward() {
                ranges.reverse();
            }
            ranges
        };
        let (rows, cols) = (along(call.m, self.m), along(call.n, self.n));
        let mut tiles = Vec::new();
        for (j, cols_range) in cols.iter().enumerate() {
            for (i, rows_range) in rows.iter().enumerate() {
                let rank = if rows.len() <= cols.len() { self.order.rank(i, j) } else { self.order.rank(j, i) };
                tiles.push((rank, Tile { rows: rows_range.clone(), cols: cols_range.clone() }));
            }
        }
        tiles.retain(|(_, tile)| call.writes(tile));
        tiles.sort_by_key(|(rank, _)| *rank);
        let groups = tiles.chunk_by(|(a, _), (b, _)| a.group == b.group);
        groups.map(|group| group.iter().map(|(_, tile)| tile.clone()).collect()).collect()
    }
}
