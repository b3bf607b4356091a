//! In what order the tiles are taken, so that little goes up twice and the device seldom waits.
//!
//! The output's shorter side is cut into bands, and each band is swept along the longer side. Every
//! order visits each row and each column of tiles in sequence, as trmm and trsm need.

/// How many tiles the host may run ahead of its commits.
pub const PENDING_TILES: usize = 4;
/// The edge of the square of tiles that a call begins with. Together they give three times the work
/// for each block uploaded that one tile alone does.
const LEAD: usize = 3;
/// The tiles of a group take their last steps one after the other, which spreads their downloads.
pub const SOLO_STEPS: usize = 2;
/// The panels, or the blocks, that stream past what stays: one in use while the next arrives.
const STREAMING: usize = 2;
/// One part in so many of the memory that is left over lets finished tiles wait for their downloads.
const SPARE_PARTS: usize = 4;

/// The room on the device, and what must pass through it. Counts are in blocks.
#[derive(Clone, Copy)]
pub struct Room {
    /// Tiles along the output's shorter side.
    pub short: usize,
    /// Tiles along its longer side.
    pub long: usize,
    /// The blocks of input that one row or column of tiles needs.
    pub panel: usize,
    pub memory_bytes: usize,
    pub input_bytes: usize,
    /// `None` if tiles use the inputs' slots. They then depend on each other, and go one by one.
    pub output_bytes: Option<usize>,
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

/// How many buffers of each kind a plan may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slots {
    pub inputs: usize,
    pub outputs: usize,
}

/// An order, and the slots that it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Order {
    band: usize,
    stays: Stays,
    pub slots: Slots,
    /// How many panels go up in all.
    pub uploads: usize,
}

/// A size of at most `most` that cuts `len` into nearly equal parts.
fn even(len: usize, most: usize) -> usize {
    len.div_ceil(len.div_ceil(most))
}

impl Room {
    /// The slots for groups of so many tiles, if `inputs` blocks fit beside them.
    fn slots(&self, group: usize, inputs: usize) -> Option<Slots> {
        let left_bytes = self.memory_bytes.checked_sub(inputs * self.input_bytes)?;
        let Some(output_bytes) = self.output_bytes else {
            return Some(Slots { inputs: self.memory_bytes / self.input_bytes, outputs: 0 });
        };
        let tiles = self.short * self.long;
        // The group, and a tile of the last one that is still leaving.
        let needed = (group + 1).min(tiles);
        let spare = left_bytes.checked_sub(needed * output_bytes)? / output_bytes / SPARE_PARTS;
        let outputs = (needed + spare.min(PENDING_TILES)).min(tiles);
        Some(Slots { inputs: (self.memory_bytes - outputs * output_bytes) / self.input_bytes, outputs })
    }

    fn panels_stay(&self) -> Option<Order> {
        let Self { short, long, .. } = *self;
        let lead = if self.output_bytes.is_some() { LEAD.min(short) } else { 1 };
        let (lead, slots) = match self.slots(lead * lead, (short + lead + STREAMING) * self.panel) {
            Some(ample) => (lead, ample),
            // One tile, and a block of each input.
            None => (1, self.slots(1, 2)?),
        };
        let panels = slots.inputs / self.panel;
        let band = even(short, panels.saturating_sub(STREAMING).max(1));
        let stays = Stays::Panels { square: panels.saturating_sub(band + 1).min(band), lead };
        // With no room for a panel to stay, both of each tile's go up.
        let uploads = if panels > STREAMING { short + short.div_ceil(band) * long } else { 2 * short * long };
        Some(Order { band, stays, slots, uploads })
    }

    fn tiles_stay(&self) -> Option<Order> {
        let Self { short, long, .. } = *self;
        let output_bytes = self.output_bytes?;
        let order = |band: usize| {
            let inputs = SOLO_STEPS * band + STREAMING;
            let tiles = self.memory_bytes.checked_sub(inputs * self.input_bytes)? / output_bytes;
            let widest = tiles.checked_sub(1)? / band;
            if widest == 0 {
                return None;
            }
            let width = even(long, widest);
            let slots = self.slots(band * width, inputs)?;
            let uploads = long.div_ceil(width) * short + short.div_ceil(band) * long;
            Some(Order { band, stays: Stays::Tiles { width }, slots, uploads })
        };
        (1..=short).map_while(order).min_by_key(|order| order.uploads)
    }

    /// The order that uploads least.
    pub fn order(&self) -> Option<Order> {
        let (panels, tiles) = (self.panels_stay(), self.tiles_stay());
        // Where they tie, panels stay only if all of them fit, and are smaller than the output.
        let prefers_panels = self.panel <= self.long && panels.is_some_and(|order| order.band >= self.short);
        let by_preference = if prefers_panels { [panels, tiles] } else { [tiles, panels] };
        by_preference.into_iter().flatten().min_by_key(|order| order.uploads)
    }
}

/// Where a tile comes in the work. Fields and variants are declared in the order that they sort.
///
/// The numbers below are groups, in the order that they run. `near` goes down, and `far` across.
///
/// ```text
///            Panels { lead: 2, square: 3 }        Tiles { width: 2 }
///
///               0   0   1   6   9                 0  0  1  1  2
/// band 0        0   0   2   7  10                 0  0  1  1  2
///               3   4   5   8  11                 0  0  1  1  2
///
///              12  15  18  21  24                 3  3  4  4  5
/// band 1       13  16  19  22  25                 3  3  4  4  5
///              14  17  20  23  26                 3  3  4  4  5
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub group: Group,
    /// Within a group, tiles finish down each column of the picture in turn.
    far: usize,
    near: usize,
}

/// Tiles that accumulate side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group {
    band: usize,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// Where panels stay: the corner that the call begins with.
    Lead,
    /// Then one tile at a time of a growing square, which gives the most work for each panel uploaded.
    Square { shell: usize, near: usize, far: usize },
    /// Then one tile at a time along the band.
    Sweep { far: usize, near: usize },
    /// Where tiles stay: a stretch of the band.
    Stretch { index: usize },
}

impl Order {
    /// The rank of the tile at `near` along the shorter side and `far` along the longer.
    pub fn rank(&self, near: usize, far: usize) -> Rank {
        let (band, shell) = (near / self.band, near.max(far));
        let group = match self.stays {
            Stays::Panels { lead, .. } if shell < lead => Group { band: 0, stage: Stage::Lead },
            Stays::Panels { square, .. } if band == 0 && shell < square => {
                Group { band, stage: Stage::Square { shell, near, far } }
            }
            Stays::Panels { .. } => Group { band, stage: Stage::Sweep { far, near } },
            Stays::Tiles { width } => Group { band, stage: Stage::Stretch { index: far / width } },
        };
        Rank { group, far, near }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of each tile's group, in two bands of three.
    fn picture(stays: Stays) -> [[usize; 5]; 6] {
        let order = Order { band: 3, stays, slots: Slots { inputs: 0, outputs: 0 }, uploads: 0 };
        let group = |near, far| order.rank(near, far).group;
        let groups: std::collections::BTreeSet<_> = (0..30).map(|tile| group(tile / 5, tile % 5)).collect();
        std::array::from_fn(|near| std::array::from_fn(|far| groups.range(..group(near, far)).count()))
    }

    #[test]
    fn groups_run_as_they_are_drawn() {
        let panels = [
            [0, 0, 1, 6, 9],
            [0, 0, 2, 7, 10],
            [3, 4, 5, 8, 11],
            [12, 15, 18, 21, 24],
            [13, 16, 19, 22, 25],
            [14, 17, 20, 23, 26],
        ];
        assert_eq!(picture(Stays::Panels { square: 3, lead: 2 }), panels);
        let (first, second) = ([0, 0, 1, 1, 2], [3, 3, 4, 4, 5]);
        assert_eq!(picture(Stays::Tiles { width: 2 }), [first, first, first, second, second, second]);
    }

    /// Four by six tiles with panels of eight blocks, where the device holds so many blocks.
    fn room(blocks: usize) -> Room {
        Room { short: 4, long: 6, panel: 8, memory_bytes: blocks, input_bytes: 1, output_bytes: Some(1) }
    }

    #[test]
    fn with_room_each_panel_goes_up_once() {
        assert_eq!(room(1000).order().unwrap().uploads, 4 + 6);
    }

    #[test]
    fn tiles_stay_where_no_panel_fits() {
        let order = room(15).order().unwrap();
        assert_eq!((order.band, order.stays, order.uploads), (2, Stays::Tiles { width: 3 }, 2 * 4 + 2 * 6));
        assert_eq!(order.slots, Slots { inputs: 8, outputs: 7 });
    }

    #[test]
    fn there_is_no_order_without_room_for_two_inputs_and_two_tiles() {
        assert_eq!(room(3).order(), None);
        assert_eq!(room(4).order().unwrap().uploads, 2 * 4 * 6);
    }
}
