//! The large inputs that this process has seen lately, wherever their calls ran.

use super::history::{CacheState, History};
use super::{part, samples};
use crate::op::{Block, ValidBlock, ValidOperation};
use crate::pack::pages;
use crate::plan::Kept;
use crate::routine::{Elem, LapackKind, Operand};
use crate::sys::lock;
use crate::sys::process::PerProcess;
use crate::watch::{self, Declined};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// A smaller matrix crosses the link in the time that a call takes anyway.
const LEAST_BYTES: usize = 1 << 20;
/// The gaps between columns are watched too, so a matrix may span at most this many times its size.
const MOST_SPREAD: usize = 8;
/// So many are remembered, which bounds the search.
const MOST_ENTRIES: usize = 256;

/// The last one seen comes first.
static ENTRIES: PerProcess<Mutex<VecDeque<Arc<CacheEntry>>>> = PerProcess::new(Mutex::default);

/// Tells the open devices apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceId(usize);

impl DeviceId {
    /// One that no other device has.
    pub fn unique() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

struct State {
    history: History,
    /// The devices that have a copy.
    holders: Vec<DeviceId>,
}

impl State {
    fn end_copies(&mut self, is_gone: impl Fn(DeviceId) -> bool) {
        if self.holders.extract_if(.., |holder| is_gone(*holder)).count() > 0 {
            self.history.note_end_of_copy();
        }
    }
}

/// A place and a shape, and what has been seen there. The memory may be gone.
pub struct CacheEntry {
    pub matrix: Block,
    state: Mutex<State>,
}

impl CacheEntry {
    pub fn is_kept_on(&self, device: DeviceId) -> bool {
        lock(&self.state).holders.contains(&device)
    }

    fn is_kept(&self) -> bool {
        !lock(&self.state).holders.is_empty()
    }

    pub fn note_copy(&self, device: DeviceId) {
        let mut state = lock(&self.state);
        state.holders.push(device);
        state.history.note_copy();
    }

    pub fn gain_bytes(&self) -> i64 {
        lock(&self.state).history.gain_bytes()
    }

    pub fn note_use(&self) {
        lock(&self.state).history.note_use();
    }

    pub fn note_end_of_copy(&self, device: DeviceId) {
        lock(&self.state).end_copies(|holder| holder == device);
    }

    /// Notes a change that its fingerprint did not show.
    pub fn note_change(&self) {
        let mut state = lock(&self.state);
        state.history.correct();
        state.end_copies(|_| true);
    }

    /// Notes why it is not being kept.
    pub fn back_off(&self, cause: impl std::fmt::Display) {
        let Block { rows, cols, place, .. } = self.matrix;
        log::debug!("the {rows} x {cols} matrix at {:p} is not kept: {cause}", place.ptr);
        lock(&self.state).history.back_off();
    }

    /// Notes that it has come back, and asks early what would stop it from being kept, so that no price counts on that.
    fn note_return(&self, fingerprint: u64) {
        let mut state = lock(&self.state);
        if !state.history.see(fingerprint) {
            state.end_copies(|_| true);
        }
        let (history, is_kept) = (state.history, !state.holders.is_empty());
        drop(state);
        if is_kept || history.state() == CacheState::Passing {
            return;
        }
        if let Err(refusal) = watch::availability() {
            self.back_off(refusal);
        } else if history.has_just_qualified() && !watch::is_private(&pages::span(&self.matrix)) {
            self.back_off(Declined::NotPrivate);
        }
    }
}

/// An input of one call, and the matrix that it is, or is a part of.
#[derive(Clone)]
pub struct Lookup {
    pub(super) entry: Arc<CacheEntry>,
    /// Which input of the program's call it is.
    pub operand: Operand,
    /// Otherwise the call does not have the rest of that matrix, which must not be read.
    is_whole: bool,
}

impl Lookup {
    /// Notes an input of a call that writes `outputs`, unless it is not of a kind that is kept.
    pub(super) fn of(operand: Operand, input: ValidBlock, outputs: &[Block]) -> Option<Self> {
        let is_standard = Elem::STANDARD.iter().any(|elem| elem.input() == input.format);
        if input.packed_bytes() < LEAST_BYTES || !is_standard {
            return None;
        }
        let span = pages::span(&input);
        let is_written = |output: &Block| pages::span(output).start < span.end && span.start < pages::span(output).end;
        if span.len() / MOST_SPREAD > input.packed_bytes() || outputs.iter().any(is_written) {
            return None;
        }
        let fingerprint = samples::fingerprint(input);

        let mut entries = lock(ENTRIES.get());
        let serves = |entry: &Arc<CacheEntry>| part::within(&entry.matrix, &input).is_some() && entry.is_kept();
        let known = entries.iter().position(serves).or_else(|| entries.iter().position(|one| one.matrix == *input));
        let Some(entry) = known.and_then(|index| entries.remove(index)) else {
            if entries.len() >= MOST_ENTRIES {
                let oldest = entries.iter().rposition(|entry| !entry.is_kept())?;
                entries.remove(oldest);
            }
            let state =
                Mutex::new(State { history: History::new(input.packed_bytes(), fingerprint), holders: Vec::new() });
            entries.push_front(Arc::new(CacheEntry { matrix: *input, state }));
            return Some(Self { entry: entries[0].clone(), operand, is_whole: true });
        };
        entries.push_front(entry.clone());
        drop(entries);
        let is_whole = entry.matrix == *input;
        if is_whole {
            entry.note_return(fingerprint);
        }
        Some(Self { entry, operand, is_whole })
    }

    /// What a device could do with it now; with `None`, one that has not been started.
    pub fn state(&self, device: Option<DeviceId>) -> CacheState {
        let state = lock(&self.entry.state);
        if device.is_some_and(|device| state.holders.contains(&device)) {
            CacheState::Kept
        } else if self.is_whole {
            state.history.state()
        } else {
            CacheState::Passing
        }
    }

    /// Whether any device has it, or might keep it.
    pub fn comes_back(&self) -> bool {
        self.entry.is_kept() || self.state(None) != CacheState::Passing
    }

    /// The matrix that is kept, or would be.
    pub fn matrix(&self) -> Block<()> {
        self.entry.matrix.placed(())
    }
}

/// Those of a call's two inputs.
#[derive(Clone, Default)]
pub struct Lookups([Option<Lookup>; 2]);

impl Lookups {
    /// Notes the inputs of a call of the program's. It is made once, however the call is cut later.
    pub fn of(arrays: &ValidOperation) -> Self {
        let look_up = |operand, output| {
            let matrices = arrays.matrices();
            Lookup::of(operand, matrices.whole(operand), &[*matrices.whole(output)])
        };
        match arrays {
            ValidOperation::Blas(call) => {
                let a = look_up(Operand::A, Operand::C);
                let b = match call.routine.kind.has_b() {
                    true if call.block(Operand::B) == call.block(Operand::A) => a.clone(),
                    true => look_up(Operand::B, Operand::C),
                    false => None,
                };
                Self([a, b])
            }
            // These only solve with their A.
            ValidOperation::Lapack(task)
                if [LapackKind::Getrs, LapackKind::Potrs, LapackKind::Trtrs].contains(&task.problem.kind) =>
            {
                Self([look_up(Operand::A, Operand::B), None])
            }
            ValidOperation::Lapack(_) | ValidOperation::Batch(_) => Self::default(),
        }
    }

    /// Each that there is.
    pub fn iter(&self) -> impl Iterator<Item = (Operand, &Lookup)> {
        Operand::ALL.into_iter().zip(&self.0).filter_map(|(operand, lookup)| Some((operand, lookup.as_ref()?)))
    }

    /// Those of a part of the call, which may take either of its inputs from either matrix.
    pub fn within(&self, part: &ValidOperation) -> Self {
        let ValidOperation::Blas(part) = part else { return self.clone() };
        Self([Operand::A, Operand::B].map(|operand| {
            let input = part.operands().contains(&operand).then(|| part.block(operand))?;
            self.0.iter().flatten().find(|lookup| part::within(&lookup.entry.matrix, &input).is_some()).cloned()
        }))
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// Those of the inputs that are to be `kept`.
    pub fn only(&self, kept: Kept) -> Self {
        Self([Operand::A, Operand::B].map(|operand| self.0[operand as usize].clone().filter(|_| kept.has(operand))))
    }
}
