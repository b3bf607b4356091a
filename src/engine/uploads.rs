//! Blocks on their way up through staging, in chunks: each is on the link while the next is packed.

use super::ledger::Loan;
use super::staging::{Ring, Staging};
use super::stop::Stop;
use crate::device::{Buffer, Device, Direction, Event, Fault, HostAddress, Transfer, Work};
use crate::op::{Block, Fill, Place, cuts};
use crate::pack::{self, ACROSS_EDGE, Stores};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What one upload carries for each hand, and at least: a link nears its rate at 2 MiB.
const BYTES_PER_HAND: usize = 512 << 10;
const LEAST_BYTES: usize = 2 << 20;
/// Uploads on their way at once: one being packed, one on the link, and two between them.
const IN_FLIGHT: usize = 4;

/// How the host reads what it packs.
#[derive(Clone, Copy)]
pub enum Packing {
    Down,
    /// Across the columns too, as for a mirror image. Each hand then needs several of them.
    Across,
}

/// The answer to a request for staging.
pub enum Room {
    At(HostAddress),
    /// There is none. Wait for this copy, and ask again.
    After(Event),
}

pub struct Uploads {
    chunk_bytes: usize,
    ring: Ring,
    /// The copy that reads each piece of that ring.
    in_flight: VecDeque<Event>,
    /// The oldest piece is being waited for.
    is_waiting: bool,
}

impl Uploads {
    /// For blocks whose packed columns are at most `longest_column` bytes.
    pub fn new(staging: &Staging, hands: usize, longest_column: usize, packing: Packing) -> Self {
        let bytes_per_hand = match packing {
            Packing::Down => BYTES_PER_HAND,
            Packing::Across => BYTES_PER_HAND.max(ACROSS_EDGE * longest_column),
        };
        let chunk_bytes = (hands * bytes_per_hand).max(LEAST_BYTES).min(staging.block_bytes() / IN_FLIGHT);
        let ring = staging.uploads(IN_FLIGHT * chunk_bytes.max(longest_column));
        Self { chunk_bytes, ring, in_flight: VecDeque::new(), is_waiting: false }
    }

    /// The chunks of some columns of `block`.
    pub fn chunks<P>(&self, block: &Block<P>, cols: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<P> {
        let width = block.columns_in(self.chunk_bytes);
        cols.clone().step_by(width).map(move |start| start..cols.end.min(start + width))
    }

    /// A free piece of staging, to be filled and then queued.
    ///
    /// # Safety
    /// If the last answer named an event, that has been waited for.
    pub unsafe fn try_room(&mut self, bytes: usize) -> Room {
        if std::mem::take(&mut self.is_waiting) {
            self.ring.release_oldest();
        }
        self.ring.take(bytes).map(Room::At).unwrap_or_else(|| {
            self.is_waiting = true;
            Room::After(self.in_flight.pop_front().expect("an empty ring holds any one upload"))
        })
    }

    /// The same, for whoever has nothing else to do while it waits. After a failure, nothing more may be sent.
    pub fn room(&mut self, device: &mut dyn Device, loan: &Loan, bytes: usize) -> Result<HostAddress, Fault> {
        loop {
            // SAFETY: each event is waited for.
            match unsafe { self.try_room(bytes) } {
                Room::At(address) => return Ok(address),
                Room::After(oldest) => loan.wait(device, oldest)?,
            }
        }
    }

    /// Queues the copy from the last piece, to begin after these events.
    ///
    /// # Safety
    /// The copy is within that piece and a buffer, which outlast the drain.
    pub unsafe fn queue(&mut self, device: &mut dyn Device, copy: Transfer, after: &[Event]) -> Result<Event, Fault> {
        // SAFETY: as this function requires.
        unsafe { device.submit(Work::Staged(copy), after) }.inspect(|&event| self.in_flight.push_back(event))
    }

    /// The last copy that was queued.
    pub fn last(&self) -> Option<Event> {
        self.in_flight.back().copied()
    }
}

/// Packs some columns of a block, and gives the copy that puts them in their place in its image in `device`.
///
/// # Safety
/// The block is readable while it is on loan, and `staging` is a free piece with room for those columns.
pub unsafe fn pack_chunk(
    block: &Block,
    cols: &Range<usize>,
    staging: HostAddress,
    stores: Stores,
    loan: &Loan,
    device: Buffer,
) -> Result<Transfer, Stop> {
    let (packed, column_bytes) = (block.packed_with(cols.start, staging.as_ptr()), block.packed_column_bytes());
    // SAFETY: as this function requires, and each hand has its own columns.
    let pack = |cols| unsafe { pack::pack_columns(block, cols, packed, stores) };
    loan.ledger.read(|| loan.crew.by_columns(block, cols, pack))?;
    let (offset, bytes) = (cols.start * column_bytes, cols.len() * column_bytes);
    Ok(Transfer { direction: Direction::Up, staging, device, offset, bytes })
}

/// Whether [`send_whole`] can cut the matrix to fit. A half-stored one goes in whole columns.
pub fn can_send_whole(matrix: &Block<()>, staging: &Staging) -> bool {
    matrix.fill == Fill::Full || matrix.packed_column_bytes() <= staging.block_bytes()
}

/// Uploads a matrix of any size into one buffer. After a failure, work may still be queued.
///
/// # Safety
/// The matrix is readable while it is on loan, and [`can_send_whole`]. The buffer has its packed
/// size, and stays until the device is drained.
pub unsafe fn send_whole(
    device: &mut dyn Device,
    staging: &Staging,
    stores: Stores,
    loan: &Loan,
    heartbeat: &AtomicU64,
    matrix: &Block,
    buffer: Buffer,
) -> Result<(), Stop> {
    let (size, column_bytes) = (matrix.format.bytes(), matrix.packed_column_bytes());
    let packing = match matrix.fill {
        Fill::Full | Fill::Triangle(..) => Packing::Down,
        Fill::Mirrored(..) => Packing::Across,
    };
    let mut uploads = Uploads::new(staging, loan.crew.pace().hands, column_bytes, packing);
    let mut send = |block: &Block, offset: usize| {
        for cols in uploads.chunks(block, 0..block.cols) {
            let room = uploads.room(device, loan, cols.len() * block.packed_column_bytes())?;
            // SAFETY: as this function requires, and the room is for these columns.
            unsafe {
                let copy = pack_chunk(block, &cols, room, stores, loan, buffer)?;
                uploads.queue(device, Transfer { offset: offset + copy.offset, ..copy }, &[])?;
            }
            heartbeat.fetch_add(1, Relaxed);
        }
        Ok::<_, Stop>(())
    };
    if column_bytes <= staging.block_bytes() {
        send(matrix, 0)?;
    } else {
        // A power of two leaves no padding between the pieces of a column.
        let piece_rows = (1 << (staging.block_bytes() / 2).ilog2()) / size;
        for (rows, col) in (0..matrix.cols).flat_map(|col| cuts(matrix.rows, piece_rows).map(move |rows| (rows, col))) {
            let place = matrix.place.at(rows.start, col, matrix.format);
            send(&Block { place, rows: rows.len(), cols: 1, ..*matrix }, col * column_bytes + rows.start * size)?;
        }
    }
    uploads.in_flight.into_iter().try_for_each(|event| loan.wait(device, event))?;
    // A caller that has jumped out of the call may have left its part of the last chunk half packed.
    loan.ledger.check()
}
