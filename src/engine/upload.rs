//! An upload on its way through staging, in chunks: each is on the link while the next is packed.

use super::access::Arrays;
use super::download::Downloads;
use super::members;
use super::staging::{Ring, Staging};
use super::stop::{Declined, Stop};
use crate::check::noise;
use crate::device::{Event, PinnedSlice};
use crate::op::{Block, Diagonal, Fill, Item, List, Place, Problem, Tile, ValidBlock, cuts};
use crate::pack::{self, ACROSS_EDGE, CopyPool, Scale, Stores};
use crate::plan::{self, Plan, Source, UPLOADS_IN_FLIGHT, Unit, Upload, upload_chunk_bytes};
use crate::routine::{Intent, Operand, Role, Scalar, Trans, Width};
use crate::sys::lock;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};

/// A part of an upload's image that goes in one copy: some whole columns, or some rows of one.
pub struct PendingChunk {
    part: Tile,
    pub offset_bytes: usize,
    pub bytes: usize,
}

/// The part of the staging that uploads pass through.
pub struct UploadRing<'a> {
    staging: PinnedSlice<'a>,
    chunk_bytes: usize,
    ring: Ring,
    /// The copy that reads each piece of the ring.
    in_flight: VecDeque<Event>,
}

impl<'a> UploadRing<'a> {
    /// For the uploads of `plan`. It is no larger than they need, so that it stays in the cache.
    pub fn new(staging: PinnedSlice<'a>, plan: &Plan, copy_threads: usize) -> Self {
        // A transposed or mirrored matrix is read across its columns, so each thread needs several.
        let least_chunk = |upload: &Upload| match upload.source {
            Source::Adjoint(_) | Source::Matrix(Block { fill: Fill::Mirrored(..), .. }) => {
                copy_threads * ACROSS_EDGE * upload.image.packed_column_bytes()
            }
            _ => 0,
        };
        let wanted_bytes = plan.uploads().map(least_chunk).fold(upload_chunk_bytes(copy_threads), usize::max);
        let chunk_bytes = wanted_bytes.min(staging.bytes() / UPLOADS_IN_FLIGHT);
        let largest_bytes =
            plan.uploads().map(|upload| upload.image.packed_column_bytes()).fold(chunk_bytes, usize::max);
        let ring = Ring::new(Staging::aligned(UPLOADS_IN_FLIGHT * largest_bytes).min(staging.bytes()));
        Self { staging, chunk_bytes, ring, in_flight: VecDeque::new() }
    }

    /// The chunks of some columns of an image. A column that is longer than the staging goes in pieces.
    pub fn chunks(&self, image: Block<()>, cols: Range<usize>) -> impl Iterator<Item = PendingChunk> + use<> {
        let (width, column_bytes, size) =
            (image.columns_in(self.chunk_bytes), image.packed_column_bytes(), image.format.bytes());
        let is_whole = column_bytes <= self.staging.bytes();
        // A power of two keeps each piece aligned.
        let height = if is_whole { image.rows } else { (1 << self.chunk_bytes.ilog2()) / size };
        cols.clone().step_by(width).flat_map(move |first| {
            let cols = first..cols.end.min(first + width);
            cuts(image.rows, height).map(move |rows| PendingChunk {
                offset_bytes: first * column_bytes + rows.start * size,
                bytes: if is_whole { cols.len() * column_bytes } else { rows.len() * size },
                part: Tile { rows, cols: cols.clone() },
            })
        })
    }

    /// A free piece, or else the copy to wait for before [`release_oldest`](Self::release_oldest).
    pub fn take(&mut self, bytes: usize) -> Result<PinnedSlice<'a>, Event> {
        let piece = self.ring.take(bytes).map(|offset| self.staging.part(offset, bytes));
        piece.ok_or_else(|| *self.in_flight.front().expect("an empty ring holds any one chunk"))
    }

    /// Notes the copy that reads the piece that was taken last.
    pub fn note_queued(&mut self, copy: Event) {
        self.in_flight.push_back(copy);
    }

    /// Frees the oldest piece, whose copy is complete.
    pub fn release_oldest(&mut self) {
        self.in_flight.pop_front();
        self.ring.release_oldest();
    }

    /// The copies that are not known to be complete.
    pub fn in_flight(&self) -> Vec<Event> {
        self.in_flight.iter().copied().collect()
    }
}

/// Fills the chunks of one upload, and looks at a LAPACK call's input on the way.
pub struct Packer<'a> {
    pub plan: &'a Plan,
    pub upload: &'a Upload,
    pub pool: &'a Arc<CopyPool>,
    pub stores: Stores,
    pub pivot_width: Width,
    /// Of the matrix's chunks so far.
    pub scale: Scale,
}

impl Packer<'_> {
    /// Writes a chunk to `room`, which is free.
    pub fn pack(
        &mut self,
        arrays: &Arrays,
        downloads: &Downloads,
        chunk: &PendingChunk,
        room: PinnedSlice,
    ) -> Result<(), Stop> {
        assert_eq!(room.bytes(), chunk.bytes);
        let (rows, number) = (chunk.part.rows.clone(), Item::Number(self.upload.image.format));
        let own = |part| arrays.own.matrices().locate(part, Intent::In);
        match &self.upload.source {
            Source::Matrix(part) => self.pack_matrix(own(part), Trans::N, chunk, room),
            Source::Adjoint(part) => self.pack_matrix(own(part), Trans::C, chunk, room),
            Source::Enclosing(part) => {
                self.pack_matrix(arrays.enclosing.locate(part, Intent::In), Trans::N, chunk, room)
            }
            Source::Downloaded(id) => self.pack_matrix(downloads.matrix(*id), Trans::N, chunk, room),
            Source::Shared(group, operand) => {
                let member = arrays.own.expect_batch().members(*group, 0..1).next().expect("no group is empty");
                self.pack_matrix(member.operand(*operand), Trans::N, chunk, room)
            }
            Source::Load(unit) => {
                let Unit::Load(load) = &self.plan.units[*unit] else { unreachable!("that unit is a load") };
                members::pack(arrays.own.expect_batch(), load, room, self.stores, self.pool)
            }
            Source::List(role) => {
                let list = arrays.own.expect_task().list(*role);
                let item = if *role == Role::Pivots { Item::Integer(self.pivot_width) } else { number };
                return write_entries(rows.map(|row| list.get(row)).collect(), item, room);
            }
            Source::Constant(value) => return write_entries(vec![*value; rows.len()], number, room),
            Source::Random => return write_entries(rows.map(|row| noise(row as u64).into()).collect(), number, room),
            Source::Reciprocals(id) => {
                let (values, Problem { layout, elem, .. }) = (downloads.values(*id), arrays.own.expect_task().problem);
                let rank = plan::rank(&values, &layout.jobs, elem);
                let reciprocal = |row: usize| if row < rank { values[row].recip().into() } else { Scalar::ZERO };
                return write_entries(rows.map(reciprocal).collect(), number, room);
            }
        }
        Ok(())
    }

    /// Packs op(`matrix`), where `trans` is N or C. It may have fewer rows than the image.
    fn pack_matrix(&mut self, matrix: ValidBlock, trans: Trans, chunk: &PendingChunk, room: PinnedSlice) {
        let (image, Tile { rows, cols }, stores) = (self.upload.image, &chunk.part, self.stores);
        let [height, width] = if trans == Trans::N { [matrix.rows, matrix.cols] } else { [matrix.cols, matrix.rows] };
        assert!(width == image.cols && height <= image.rows && (matrix.fill == Fill::Full || rows.len() == image.rows));
        let (first, height) = (rows.start.min(height), rows.end.min(height).saturating_sub(rows.start));
        let from = match trans {
            Trans::N => Block { place: matrix.place.at(first, 0, matrix.format), rows: height, ..*matrix },
            Trans::T | Trans::C => Block { place: matrix.place.at(0, first, matrix.format), cols: height, ..*matrix },
        };
        let to = Block { rows: height, ..image.placed(image.packed_with(cols.start, room.start().as_ptr())) };
        let (is_screened, largest) = (self.plan.operation.problem().is_some(), Mutex::new(self.scale));
        let note = |scale: Scale| {
            let mut largest = lock(&largest);
            *largest = scale.max(*largest);
        };
        // SAFETY: `from` lies within a valid block, the room holds these columns of `to`, and each thread has its own.
        unsafe {
            match trans {
                Trans::N if is_screened => {
                    self.pool.by_columns(&from, cols, |cols| note(Scale::packing(&from, cols, to.place, stores)))
                }
                Trans::N => self.pool.by_columns(&from, cols, |cols| pack::pack_columns(&from, cols, to.place, stores)),
                Trans::T | Trans::C => self.pool.by_ranges(cols, ACROSS_EDGE, |cols| {
                    pack::copy_across(from.place, to.place, 0..height, cols.clone(), from.format, trans);
                    note(Scale::of(&to, cols));
                }),
            }
        }
        self.scale = *lock(&largest);
    }

    /// Comes after the last chunk. A LAPACK call goes on only with matrices that LAPACK would not rescale: vendors do
    /// not, and lose digits or never return. An A of zeros is as extreme as any.
    pub fn finish(self) -> Result<(), Stop> {
        let (Some(Problem { elem, .. }), Source::Matrix(part) | Source::Adjoint(part) | Source::Enclosing(part)) =
            (self.plan.operation.problem(), self.upload.source)
        else {
            return Ok(());
        };
        let least_normal = if elem.is_double() { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() };
        let (least, largest) = (least_normal.sqrt() / elem.epsilon(), self.scale.value(part.format));
        let has_ones = matches!(part.fill, Fill::Triangle(_, Diagonal::Unit));
        let may_be_zero = part.place.operand != Operand::A;
        let is_ordinary = largest <= least.recip() && (largest >= least || has_ones || largest == 0.0 && may_be_zero);
        if is_ordinary { Ok(()) } else { Err(Declined::Extreme.into()) }
    }
}

fn write_entries(entries: Vec<Scalar>, item: Item, room: PinnedSlice) -> Result<(), Stop> {
    if !entries.iter().all(|entry| entry.is_finite()) {
        return Err(Declined::Extreme.into());
    }
    // SAFETY: the room is pinned memory of ours that no copy is reading, and holds so many items.
    unsafe { List::new(room.start().as_ptr() as usize, room.bytes() / item.bytes(), item, Intent::Out) }.fill(entries);
    Ok(())
}
