//! The large inputs that this process has seen lately, wherever their calls ran.

use super::history::{History, Standing};
use super::{part, samples};
use crate::engine::pages;
use crate::engine::shared::{DeviceId, Shared};
use crate::op::{Block, Call, Task, ValidBlock, ValidCall};
use crate::plan::Kept;
use crate::routine::{Driver, Elem, Operand};
use crate::sys::lock;
use crate::sys::process::PerProcess;
use crate::watch::{self, Declined};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

/// A smaller matrix crosses the link in the time that a call takes anyway.
const LEAST_BYTES: usize = 1 << 20;
/// The gaps between columns are watched too, so a matrix may span at most this many times its size.
const MOST_SPREAD: usize = 8;
/// So many are remembered, which bounds the search.
const MOST_REGULARS: usize = 256;

/// The last one seen comes first.
static REGULARS: PerProcess<Mutex<VecDeque<Arc<Regular>>>> = PerProcess::new(Mutex::default);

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
pub struct Regular {
    pub matrix: Block,
    state: Mutex<State>,
}

impl Regular {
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
        if !state.history.sight(fingerprint) {
            state.end_copies(|_| true);
        }
        let (history, is_kept) = (state.history, !state.holders.is_empty());
        drop(state);
        if is_kept || history.standing() == Standing::Passing {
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
pub struct Sighting {
    pub(super) regular: Arc<Regular>,
    /// Otherwise the rest of that matrix is not on loan, and must not be read.
    is_whole: bool,
}

impl Sighting {
    /// Notes an input of a call that writes `outputs`, unless it is not of a kind that is kept.
    pub fn of(input: ValidBlock, outputs: &[Block]) -> Option<Self> {
        let is_standard = Elem::STANDARD.iter().any(|elem| elem.input() == input.format);
        if input.packed_bytes() < LEAST_BYTES || !is_standard {
            return None;
        }
        let span = pages::span(&input);
        let is_written = |output: &Block| pages::span(output).start < span.end && span.start < pages::span(output).end;
        if span.len() / MOST_SPREAD > input.packed_bytes() || outputs.iter().any(is_written) {
            return None;
        }
        // SAFETY: the block is valid.
        let fingerprint = unsafe { samples::fingerprint(&input) };

        let mut regulars = lock(REGULARS.get());
        let serves = |regular: &Arc<Regular>| part::within(&regular.matrix, &input).is_some() && regular.is_kept();
        let known = regulars.iter().position(serves).or_else(|| regulars.iter().position(|one| one.matrix == *input));
        let Some(regular) = known.and_then(|index| regulars.remove(index)) else {
            if regulars.len() >= MOST_REGULARS {
                let oldest = regulars.iter().rposition(|regular| !regular.is_kept())?;
                regulars.remove(oldest);
            }
            let state =
                Mutex::new(State { history: History::new(input.packed_bytes(), fingerprint), holders: Vec::new() });
            regulars.push_front(Arc::new(Regular { matrix: *input, state }));
            return Some(Self { regular: regulars[0].clone(), is_whole: true });
        };
        regulars.push_front(regular.clone());
        drop(regulars);
        let is_whole = regular.matrix == *input;
        if is_whole {
            regular.note_return(fingerprint);
        }
        Some(Self { regular, is_whole })
    }

    /// What a device could do with it now; with `None`, one that has not been started.
    pub fn standing(&self, device: Option<&Shared>) -> Standing {
        let state = lock(&self.regular.state);
        if device.is_some_and(|device| state.holders.contains(&device.id())) {
            Standing::Kept
        } else if self.is_whole {
            state.history.standing()
        } else {
            Standing::Passing
        }
    }

    /// Whether any device has it, or might keep it.
    pub fn comes_back(&self) -> bool {
        self.regular.is_kept() || self.standing(None) != Standing::Passing
    }

    /// The matrix that is kept, or would be.
    pub fn matrix(&self) -> Block<()> {
        self.regular.matrix.placed(())
    }
}

/// Those of a call's two inputs.
#[derive(Clone, Default)]
pub struct Sightings([Option<Sighting>; 2]);

impl Sightings {
    /// Notes the inputs of a call of the program's. It is made once, however the call is cut later.
    pub fn of(call: &ValidCall) -> Self {
        let sight = |operand| Sighting::of(call.operand(operand), &[call.block(Operand::C)]);
        let a = sight(Operand::A);
        let b = if call.block(Operand::B) == call.block(Operand::A) { a.clone() } else { sight(Operand::B) };
        Self([a, b])
    }

    /// Notes the A of a driver that only solves with it.
    pub fn of_task(task: &Task) -> Self {
        let only_solves = [Driver::Getrs, Driver::Potrs, Driver::Trtrs].contains(&task.problem.driver);
        let sight = || Sighting::of(task.matrix(Operand::A), &[*task.matrix(Operand::B)]);
        Self([only_solves.then(sight).flatten(), None])
    }

    /// Each that there is.
    pub fn iter(&self) -> impl Iterator<Item = (Operand, &Sighting)> {
        Operand::ALL.into_iter().zip(&self.0).filter_map(|(operand, sighting)| Some((operand, sighting.as_ref()?)))
    }

    /// Those of a part of the call, which may take either of its inputs from either matrix.
    pub fn within(&self, part: &Call) -> Self {
        Self([Operand::A, Operand::B].map(|operand| {
            let input = part.operands().contains(&operand).then(|| part.block(operand))?;
            self.0.iter().flatten().find(|sighting| part::within(&sighting.regular.matrix, &input).is_some()).cloned()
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
