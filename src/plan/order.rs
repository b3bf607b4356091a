//! In what order the tiles are taken, so that little goes up twice and the device seldom waits.
//!
//! The output's shorter side is cut into bands, and each band is swept along the longer side. Every
//! order visits each row and each column of tiles in sequence, as trmm and trsm need.

use super::PENDING_TILES;

/// The edge of the square of tiles that a call begins with. Together they give three times the work
/// for each block uploaded that one tile alone does.
const LEAD: usize = 3;
/// The tiles of a group take their last steps one after the other, which spreads their downloads.
pub const SOLO_STEPS: usize = 2;

/// The room on the device, and what must pass through it. Counts are in blocks.
#[derive(Clone, Copy)]
pub struct Room {
    /// Tiles along the shorter side, and along the longer.
    pub grid: [usize; 2],
    /// The blocks of input that one row or column of tiles needs.
    pub panel: usize,
    pub memory_bytes: usize,
    pub input_bytes: usize,
    /// 0 if tiles use the inputs' slots. They then depend on each other, and go one by one.
    pub output_bytes: usize,
}

/// What stays on the device while the rest streams past.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stays {
    /// The band's panels of input. The first band begins with a square that grows to this edge, and
    /// the tiles within `lead` of its corner form a group.
    Panels { square: usize, lead: usize },
    /// The band's tiles, in groups of this width.
    Tiles { width: usize },
}

/// An order, and the slots that it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Order {
    band: usize,
    stays: Stays,
    pub input_slots: usize,
    pub output_slots: usize,
    /// How many panels go up in all.
    pub uploads: usize,
}

/// A size of at most `most` that cuts `len` into nearly equal parts.
fn even(len: usize, most: usize) -> usize {
    len.div_ceil(len.div_ceil(most))
}

impl Room {
    /// The input and output slots for groups of so many tiles, if `inputs` of the former fit.
    fn slots(&self, group: usize, inputs: usize) -> Option<[usize; 2]> {
        let tiles = if self.output_bytes == 0 { 0 } else { self.grid[0] * self.grid[1] };
        let needed = (group + 1).min(tiles) * self.output_bytes + inputs * self.input_bytes;
        // A quarter of what is left lets finished tiles wait for their downloads.
        let spare = self.memory_bytes.checked_sub(needed)? / self.output_bytes.max(1) / 4;
        let outputs = (group + 1 + spare.min(PENDING_TILES)).min(tiles);
        Some([(self.memory_bytes - outputs * self.output_bytes) / self.input_bytes, outputs])
    }

    fn panels_stay(&self) -> Option<Order> {
        let [short, long] = self.grid;
        let lead = if self.output_bytes == 0 { 1 } else { LEAD.min(short) };
        let ample = self.slots(lead * lead, (short + lead + 2) * self.panel).map(|slots| (lead, slots));
        let (lead, [input_slots, output_slots]) = ample.or_else(|| Some((1, self.slots(1, 2)?)))?;
        let panels = input_slots / self.panel;
        let band = even(short, panels.saturating_sub(2).max(1));
        let stays = Stays::Panels { square: panels.saturating_sub(band + 1).min(band), lead };
        let uploads = if panels >= 3 { short + short.div_ceil(band) * long } else { 2 * short * long };
        Some(Order { band, stays, input_slots, output_slots, uploads })
    }

    fn tiles_stay(&self) -> Option<Order> {
        let [short, long] = self.grid;
        let order = |band: usize| {
            let inputs = SOLO_STEPS * band + 2;
            let tiles = self.memory_bytes.checked_sub(inputs * self.input_bytes)?.checked_div(self.output_bytes)?;
            let width = even(long, Some(tiles.checked_sub(1)? / band).filter(|&most| most > 0)?);
            let [input_slots, output_slots] = self.slots(band * width, inputs)?;
            let uploads = long.div_ceil(width) * short + short.div_ceil(band) * long;
            Some(Order { band, stays: Stays::Tiles { width }, input_slots, output_slots, uploads })
        };
        (1..=short).map_while(order).min_by_key(|order| order.uploads)
    }

    /// The order that uploads least.
    pub fn order(&self) -> Option<Order> {
        // Where they tie, panels stay only if all of them fit, and are smaller than the output.
        let mut orders = [self.panels_stay(), self.tiles_stay()];
        if self.panel > self.grid[1] || orders[0].is_some_and(|order| order.band < self.grid[0]) {
            orders.reverse();
        }
        orders.into_iter().flatten().min_by_key(|order| order.uploads)
    }
}

impl Order {
    /// For the tile at `near` along the shorter side and `far` along the longer: its group, and its
    /// place in that. Both sort in the order of the work.
    pub fn rank(&self, near: usize, far: usize) -> ([usize; 5], [usize; 2]) {
        let (band, within) = (near / self.band, near % self.band);
        let group = match self.stays {
            Stays::Tiles { width } => [band, far / width, 0, 0, 0],
            Stays::Panels { lead, .. } if near.max(far) < lead => [0; 5],
            // A growing square gives the most work for each panel uploaded.
            Stays::Panels { square, .. } if band == 0 && near.max(far) < square => [0, 1, near.max(far), near, far],
            Stays::Panels { .. } => [band, 2, far, within, 0],
        };
        (group, [far, within])
    }
}
