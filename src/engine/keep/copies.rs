//! The copies that one engine holds.

use super::evidence::Evidence;
use super::part;
use super::regulars::{Regular, Sighting};
use crate::device::{Buffer, Device};
use crate::engine::ledger::Loan;
use crate::engine::shared::DeviceId;
use crate::engine::stop::Stop;
use crate::op::{Block, Fill, Origin};
use crate::plan::View;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A matrix, packed in a buffer of its own.
struct Kept {
    regular: Arc<Regular>,
    device: DeviceId,
    buffer: Buffer,
    bytes: usize,
    evidence: Evidence,
    uses: AtomicUsize,
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.regular.note_end_of_copy(self.device);
    }
}

/// One call's use of a copy, which stays for at least as long as this does.
pub struct Reading {
    kept: Arc<Kept>,
    part: Block<Origin>,
    /// Whether this very call has made the copy.
    is_fresh: bool,
}

impl Reading {
    /// For the call that has made the copy.
    pub fn fresh(self) -> Self {
        Self { is_fresh: true, ..self }
    }

    /// Where kernels find the input. What they compute counts only once the copy [is current](Self::is_current).
    pub fn view(&self) -> View<Buffer> {
        let matrix = &self.kept.regular.matrix;
        self.part.within(&matrix.placed(View::new(self.kept.buffer, matrix.packed_ld()))).place
    }

    /// Whether the input is as it was when it was copied. If not, the copy is not offered again.
    ///
    /// # Safety
    /// The input's stored elements are readable while they are on loan.
    pub unsafe fn is_current(&self, loan: &Loan) -> Result<bool, Stop> {
        if self.is_fresh {
            return Ok(true);
        }
        let Kept { regular, evidence, uses, .. } = &*self.kept;
        // SAFETY: as this function requires.
        let holds =
            loan.ledger.read(|| unsafe { evidence.holds(&self.part, uses.fetch_add(1, Relaxed), loan.crew) })?;
        if holds {
            regular.note_use()
        } else {
            regular.note_change()
        }
        Ok(holds)
    }

    /// What the call would have had to upload.
    pub fn spared_bytes(&self) -> usize {
        match self.part.fill {
            _ if self.is_fresh => 0,
            Fill::Full => self.part.packed_bytes(),
            Fill::Triangle(..) | Fill::Mirrored(..) => self.part.packed_bytes() / 2,
        }
    }
}

/// A matrix that is being watched, and has yet to be copied.
pub struct Watched {
    regular: Arc<Regular>,
    evidence: Evidence,
}

impl Watched {
    pub fn matrix(&self) -> &Block {
        &self.regular.matrix
    }
}

impl Sighting {
    /// Begins to watch the matrix, if that is allowed.
    ///
    /// # Safety
    /// All of it is readable while it is on loan, as that of a [returning](super::Standing::Returning) input is.
    pub(in crate::engine) unsafe fn watch(&self, loan: &Loan) -> Result<Option<Watched>, Stop> {
        // SAFETY: as this function requires.
        let evidence = loan.ledger.read(|| unsafe { Evidence::begin(&self.regular.matrix) })?;
        let evidence = evidence.inspect_err(|declined| self.regular.back_off(declined)).ok();
        Ok(evidence.map(|evidence| Watched { regular: self.regular.clone(), evidence }))
    }

    /// Notes that the device has no room for it.
    pub(in crate::engine) fn turn_away(&self) {
        self.regular.back_off(Stop::NoRoom);
    }
}

/// The one that was used last comes last. Every method that takes a device is given the same one,
/// with no work queued. Dropping this forgets the buffers.
#[derive(Default)]
pub struct Copies(Vec<Arc<Kept>>);

fn is_being_read(kept: &Arc<Kept>) -> bool {
    Arc::strong_count(kept) > 1
}

impl Copies {
    /// What they take of the device.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|kept| kept.bytes).sum()
    }

    /// The part of that which the present call reads.
    pub fn bytes_being_read(&self) -> usize {
        self.0.iter().filter(|kept| is_being_read(kept)).map(|kept| kept.bytes).sum()
    }

    /// The copy of the matrix that was sighted, if there is one that holds `input`.
    pub fn find(&mut self, sighting: &Sighting, input: &Block) -> Option<Reading> {
        // An older copy of it may be waiting to be swept.
        let index = self.0.iter().rposition(|kept| Arc::ptr_eq(&kept.regular, &sighting.regular))?;
        let part = part::within(&sighting.regular.matrix, input)?;
        self.0[index..].rotate_left(1);
        Some(Reading { kept: self.0.last()?.clone(), part, is_fresh: false })
    }

    /// Takes a buffer of so many bytes that holds the packed matrix.
    pub fn add(&mut self, Watched { regular, evidence }: Watched, device: DeviceId, buffer: Buffer, bytes: usize) {
        regular.note_copy(device);
        self.0.push(Arc::new(Kept { regular, device, buffer, bytes, evidence, uses: AtomicUsize::new(0) }));
    }

    /// Frees those whose matrices are known to have changed.
    pub fn sweep(&mut self, device: &mut dyn Device) {
        self.free(device, |kept| {
            if kept.evidence.has_lapsed() && kept.regular.is_kept_on(kept.device) {
                kept.regular.note_change();
            }
            !kept.regular.is_kept_on(kept.device) && !is_being_read(kept)
        });
    }

    /// Frees the least recently used until at most `most_bytes` are left, or only those that are being read.
    pub fn shrink(&mut self, device: &mut dyn Device, most_bytes: usize) {
        let mut bytes = self.bytes();
        self.free(device, |kept| {
            let goes = bytes > most_bytes && !is_being_read(kept);
            bytes -= if goes { kept.bytes } else { 0 };
            goes
        });
    }

    fn free(&mut self, device: &mut dyn Device, mut goes: impl FnMut(&Arc<Kept>) -> bool) {
        for kept in self.0.extract_if(.., |kept| goes(kept)) {
            // SAFETY: this device allocated it, no work is queued, and no reading of it is left.
            unsafe { device.release(kept.buffer) };
        }
    }
}
