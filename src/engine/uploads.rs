//! Blocks on their way up through staging, in chunks: each is on the link while the next is packed.

use super::ledger::Loan;
use super::staging::{Ring, Staging};
use super::stop::Stop;
use crate::device::{Buffer, Device, Direction, Event, Transfer, Work};
use crate::op::{Block, Fill, Place, cuts};
use crate::pack::{self, Stores};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What one upload carries for each hand, and at least: a link nears its rate at 2 MiB.
const BYTES_PER_HAND: usize = 512 << 10;
const LEAST_BYTES: usize = 2 << 20;
/// Uploads on their way at once: one being packed, one on the link, and two between them.
const IN_FLIGHT: usize = 4;

/// Some columns of a block, and where in a buffer its packed image begins.
pub struct Chunk<'a> {
    pub block: &'a Block,
    pub cols: Range<usize>,
    pub buffer: Buffer,
    pub offset: usize,
}

/// What became of an attempt to send a chunk.
pub enum Sent {
    Queued(Event),
    /// The staging is full. Wait for this copy, and try again.
    After(Event),
}

pub struct Uploads {
    chunk_bytes: usize,
    stores: Stores,
    ring: Ring,
    /// The copy that reads each piece of that ring.
    in_flight: VecDeque<Event>,
    /// The oldest piece is being waited for.
    is_waiting: bool,
}

impl Uploads {
    /// For blocks whose packed columns are at most `longest_column` bytes.
    pub fn new(staging: &Staging, hands: usize, longest_column: usize, stores: Stores) -> Self {
        let chunk_bytes = (hands * BYTES_PER_HAND).max(LEAST_BYTES).min(staging.block_bytes() / IN_FLIGHT);
        let ring = staging.uploads(IN_FLIGHT * chunk_bytes.max(longest_column));
        Self { chunk_bytes, stores, ring, in_flight: VecDeque::new(), is_waiting: false }
    }

    /// The chunks of some columns of `block`.
    pub fn chunks(&self, block: &Block, cols: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let width = block.columns_in(self.chunk_bytes);
        cols.clone().step_by(width).map(move |start| start..cols.end.min(start + width))
    }

    /// Packs a chunk and queues its copy, to begin after these events.
    ///
    /// # Safety
    /// The block is readable while it is on loan, and the buffer holds its image until the device is
    /// drained. If the last attempt named an event, that has been waited for.
    pub unsafe fn send(
        &mut self,
        device: &mut dyn Device,
        loan: &Loan,
        chunk: &Chunk,
        after: &[Event],
    ) -> Result<Sent, Stop> {
        let Chunk { block, ref cols, buffer, offset } = *chunk;
        if std::mem::take(&mut self.is_waiting) {
            self.ring.release_oldest();
        }
        let (offset, bytes) =
            (offset + cols.start * block.packed_column_bytes(), cols.len() * block.packed_column_bytes());
        let Some(staging) = self.ring.take(bytes) else {
            self.is_waiting = true;
            return Ok(Sent::After(self.in_flight.pop_front().expect("an empty ring holds any one upload")));
        };
        let (packed, stores) = (block.packed_with(cols.start, staging.as_ptr()), self.stores);
        // SAFETY: the ledger keeps the matrix valid, this piece of staging is free, and each hand has its own columns.
        let pack = |cols| unsafe { pack::pack_columns(block, cols, packed, stores) };
        loan.ledger.read(|| loan.crew.by_columns(block, cols, pack))?;
        let copy = Transfer { direction: Direction::Up, staging, device: buffer, offset, bytes };
        // SAFETY: the copy is within the staging and the buffer, which outlast the drain.
        let event = unsafe { device.submit(Work::Staged(copy), after) }?;
        self.in_flight.push_back(event);
        Ok(Sent::Queued(event))
    }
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
    let mut uploads = Uploads::new(staging, loan.crew.pace().hands, column_bytes, stores);
    let mut send = |block: &Block, offset| {
        for cols in uploads.chunks(block, 0..block.cols) {
            let chunk = Chunk { block, cols, buffer, offset };
            // SAFETY: as this function requires, and each event is waited for.
            while let Sent::After(oldest) = unsafe { uploads.send(device, loan, &chunk, &[]) }? {
                loan.wait(device, oldest)?;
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
