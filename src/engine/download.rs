//! Where downloads wait until their unit is committed, and reading them there.

use super::staging::{ALIGNMENT, Ring};
use super::stop::Stop;
use crate::device::{Event, HostAddress, PinnedSlice};
use crate::op::{Block, Item, List, Place, Valid, ValidBlock};
use crate::plan::{self, DownloadId, Plan, Spectrum};
use crate::routine::{Elem, Intent, Role, Width};
use std::collections::VecDeque;
use std::ops::Range;

/// The room that the downloads of a plan's first unit take together. Only a LAPACK call's can exceed the staging.
pub fn waiting_bytes(plan: &Plan) -> usize {
    let ids = if plan.units.is_empty() { 0..0 } else { plan.downloads_of(0) };
    plan.downloads[ids].iter().map(|download| download.image.packed_bytes().next_multiple_of(ALIGNMENT)).sum()
}

/// A download that has been queued.
pub struct Queued {
    /// Its last copy, until that is known to be complete.
    pub event: Option<Event>,
    /// Where its room begins.
    pub start: HostAddress,
    /// The columns that have gone straight to the caller's matrix. Without any, an empty range at the end. The room has
    /// all the others, and after them the column of the device's findings on these.
    pub direct_cols: Range<usize>,
}

/// The room for one download.
pub enum Room<'a> {
    Pinned(PinnedSlice<'a>),
    /// The device cannot reach it, so it is filled by way of `staging`.
    Heap {
        start: HostAddress,
        staging: PinnedSlice<'a>,
    },
}

/// The downloads that have not been committed, the oldest first.
pub struct Downloads<'a> {
    plan: &'a Plan,
    pivot_width: Width,
    pinned: PinnedSlice<'a>,
    /// Their room if that is too small.
    heap: Option<Vec<u128>>,
    ring: Ring,
    queued: VecDeque<Queued>,
    /// How many have been committed.
    released: usize,
}

impl<'a> Downloads<'a> {
    pub fn new(plan: &'a Plan, pinned: PinnedSlice<'a>, pivot_width: Width) -> Result<Self, Stop> {
        let (bytes, mut heap) = (waiting_bytes(plan), None);
        if bytes > pinned.bytes() {
            heap.insert(Vec::new()).try_reserve_exact(bytes / size_of::<u128>()).map_err(|_| Stop::NoRoom)?;
        }
        let ring = Ring::new(bytes.max(pinned.bytes()));
        Ok(Self { plan, pivot_width, pinned, heap, ring, queued: VecDeque::new(), released: 0 })
    }

    /// Room for the next, unless earlier ones must be committed first.
    pub fn take(&mut self, bytes: usize) -> Option<Room<'a>> {
        let offset = self.ring.take(bytes)?;
        Some(match &mut self.heap {
            Some(heap) => {
                Room::Heap { start: HostAddress::new(heap.as_mut_ptr() as usize + offset), staging: self.pinned }
            }
            None => Room::Pinned(self.pinned.part(offset, bytes)),
        })
    }

    /// Notes the download into the room that was taken last.
    pub fn note_queued(&mut self, download: Queued) {
        self.queued.push_back(download);
    }

    /// One that has been queued, and not committed.
    pub fn get(&self, id: DownloadId) -> Option<&Queued> {
        self.queued.get(id.0 - self.released)
    }

    /// Notes that one is complete. The queue runs in order, so all before it are too.
    pub fn note_arrival(&mut self, id: DownloadId) {
        self.queued.range_mut(..=id.0 - self.released).for_each(|download| download.event = None);
    }

    /// Frees the room of so many of the oldest.
    pub fn release(&mut self, count: usize) {
        self.queued.drain(..count).for_each(|_| self.ring.release_oldest());
        self.released += count;
    }

    /// One that has arrived.
    pub fn arrived(&self, id: DownloadId) -> &Queued {
        self.get(id).filter(|download| download.event.is_none()).expect("a download that has not arrived")
    }

    /// Some of the columns that wait in the room of one that has arrived, counted as they lie there.
    pub fn staged(&self, id: DownloadId, cols: Range<usize>) -> ValidBlock<'_> {
        let (Queued { start, direct_cols, .. }, image) = (self.arrived(id), self.plan.downloads[id.0].image);
        assert!(cols.end <= image.cols - direct_cols.len() + usize::from(!direct_cols.is_empty()));
        let first = start.plus(cols.start * image.packed_column_bytes());
        // SAFETY: the copies of these columns are complete, and their room is ours until they are released.
        unsafe { Valid::new(Block { cols: cols.len(), ..image.placed(image.packed_with(0, first.as_ptr())) }) }
    }

    /// All of one that had no direct copies.
    pub fn matrix(&self, id: DownloadId) -> ValidBlock<'_> {
        self.staged(id, 0..self.plan.downloads[id.0].image.cols)
    }

    /// The rows of such a one from `first_row` on, as a block of this shape.
    pub fn part(&self, id: DownloadId, first_row: usize, shape: Block<()>) -> ValidBlock<'_> {
        let whole = self.matrix(id);
        assert!(first_row + shape.rows <= whole.rows && (shape.cols, shape.format) == (whole.cols, whole.format));
        // SAFETY: it lies within that valid block, of which every element is stored.
        unsafe { Valid::new(shape.placed(whole.place.at(first_row, 0, whole.format))) }
    }

    /// One that is a list in this role.
    pub fn list(&self, id: DownloadId, role: Role) -> List<'_> {
        let column = self.matrix(id);
        let item = if role == Role::Pivots { Item::Integer(self.pivot_width) } else { Item::Number(column.format) };
        // SAFETY: no item is larger than an element of that column.
        unsafe { List::new(column.place.ptr as usize, column.rows, item, Intent::In) }
    }

    /// One that is real values.
    pub fn values(&self, id: DownloadId) -> Vec<f64> {
        self.list(id, Role::Values).to_vec().iter().map(|value| value.re).collect()
    }

    /// The [`normalizer`](plan::normalizer) of a probe.
    pub fn normalizer(&self, probe: DownloadId, elem: Elem) -> f64 {
        plan::normalizer(&self.list(probe, Role::Values).to_vec(), elem)
    }

    /// The eigenvalues of the matrix as it was before it was scaled.
    pub fn eigenvalues(&self, spectrum: Spectrum, elem: Elem) -> Vec<f64> {
        let normalizer = self.normalizer(spectrum.probe, elem);
        self.values(spectrum.scaled).iter().map(|value| value / normalizer).collect()
    }
}
