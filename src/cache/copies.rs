//! The copies that one engine holds.

use super::entries::{CacheEntry, DeviceId, Lookup};
use super::part;
use super::validator::Validator;
use crate::device::Buffer;
use crate::op::{Block, Origin, ValidBlock};
use crate::pack::CopyPool;
use crate::plan::View;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A matrix, packed in a buffer of its own.
struct DeviceCopy {
    entry: Arc<CacheEntry>,
    device: DeviceId,
    buffer: Arc<Buffer>,
    validator: Validator,
    uses: AtomicUsize,
}

impl Drop for DeviceCopy {
    fn drop(&mut self) {
        self.entry.note_end_of_copy(self.device);
    }
}

/// One call's use of a copy, which stays for at least as long as this does.
pub struct CopyInUse {
    kept: Arc<DeviceCopy>,
    part: Block<Origin>,
    /// Whether this very call has made the copy.
    is_fresh: bool,
}

impl CopyInUse {
    /// For the call that has made the copy.
    pub fn fresh(self) -> Self {
        Self { is_fresh: true, ..self }
    }

    /// Where kernels find the input. What they compute counts only once the copy [is current](Self::is_current).
    pub fn view(&self) -> View<&Buffer> {
        let matrix = &self.kept.entry.matrix;
        self.part.within(&matrix.placed(self.kept.buffer.view(matrix.packed_ld()))).place
    }

    /// Whether `input`, which this stands for, is as it was when it was copied. If not, the copy is not offered again.
    pub fn is_current(&self, input: ValidBlock, pool: &Arc<CopyPool>) -> bool {
        if self.is_fresh {
            return true;
        }
        let DeviceCopy { entry, validator, uses, .. } = &*self.kept;
        let holds = validator.holds(input, uses.fetch_add(1, Relaxed), pool);
        if holds {
            entry.note_use()
        } else {
            entry.note_change()
        }
        holds
    }

    /// The input, unless this very call has uploaded it.
    pub fn spared(&self) -> Option<Block<()>> {
        (!self.is_fresh).then(|| self.part.placed(()))
    }
}

/// A matrix that is being watched, and has yet to be copied.
pub struct Watched {
    entry: Arc<CacheEntry>,
    validator: Validator,
}

impl Lookup {
    /// Begins to watch `matrix`, which is all of the one that was looked up, if that is allowed.
    pub fn watch(&self, matrix: ValidBlock) -> Option<Watched> {
        assert_eq!(*matrix, self.entry.matrix, "only a whole matrix is watched");
        let validator = Validator::begin(matrix).inspect_err(|declined| self.entry.back_off(declined)).ok()?;
        Some(Watched { entry: self.entry.clone(), validator })
    }

    /// Notes why the device has not kept it.
    pub fn turn_away(&self, cause: impl std::fmt::Display) {
        self.entry.back_off(cause);
    }
}

/// The one that was used last comes last.
#[derive(Default)]
pub struct Copies(Vec<Arc<DeviceCopy>>);

fn is_being_read(kept: &Arc<DeviceCopy>) -> bool {
    Arc::strong_count(kept) > 1
}

impl Copies {
    /// What they take of the device.
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|kept| kept.buffer.bytes()).sum()
    }

    /// The part of that which the present call reads.
    pub fn bytes_being_read(&self) -> usize {
        self.0.iter().filter(|kept| is_being_read(kept)).map(|kept| kept.buffer.bytes()).sum()
    }

    /// The copy of the matrix that was looked up, if there is one that holds `input`.
    pub fn find(&mut self, lookup: &Lookup, input: &Block) -> Option<CopyInUse> {
        // An older copy of it may be waiting to be swept.
        let index = self.0.iter().rposition(|kept| Arc::ptr_eq(&kept.entry, &lookup.entry))?;
        let part = part::within(&lookup.entry.matrix, input)?;
        self.0[index..].rotate_left(1);
        Some(CopyInUse { kept: self.0.last()?.clone(), part, is_fresh: false })
    }

    /// Takes a buffer that holds the packed matrix.
    pub fn add(&mut self, Watched { entry, validator }: Watched, device: DeviceId, buffer: Arc<Buffer>) {
        entry.note_copy(device);
        self.0.push(Arc::new(DeviceCopy { entry, device, buffer, validator, uses: AtomicUsize::new(0) }));
    }

    /// Frees those whose matrices are known to have changed.
    pub fn sweep(&mut self) {
        self.0.retain(|kept| {
            if kept.validator.has_lapsed() && kept.entry.is_kept_on(kept.device) {
                kept.entry.note_change();
            }
            kept.entry.is_kept_on(kept.device) || is_being_read(kept)
        });
    }

    /// Frees the least recently used until at most `most_bytes` are left, or only those that are being read.
    pub fn shrink(&mut self, most_bytes: usize) {
        let mut bytes = self.bytes();
        self.0.retain(|kept| {
            let goes = bytes > most_bytes && !is_being_read(kept);
            bytes -= if goes { kept.buffer.bytes() } else { 0 };
            !goes
        });
    }
}
