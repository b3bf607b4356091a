//! Where a program's downloads wait for its end.

use super::declined::{Declined, Unsolved};
use crate::device::{Device, HostAddress};
use crate::engine::memory::Memory;
use crate::op::{Block, Item, List, Problem, Valid, ValidBlock};
use crate::routine::{Elem, Intent, Role, Width};
use crate::solve::{self, Held, Output, Program, Spectrum};

/// Each download begins on a boundary that suits its columns.
const ALIGNMENT: usize = 128;

/// Room for every download of one program. It is the engine's until its next call.
pub struct Results<'a> {
    program: &'a Program,
    pivot_width: Width,
    /// By download.
    starts: Vec<HostAddress>,
    /// How many of them have arrived.
    arrived: usize,
    /// The room, if it is not pinned.
    heap: Option<Vec<u128>>,
}

impl<'a> Results<'a> {
    /// In the staging if that has the room, or else in other pinned memory, or else on the heap.
    pub fn new(
        program: &'a Program,
        pivot_width: Width,
        memory: &mut Memory,
        device: &mut dyn Device,
    ) -> Result<Self, Unsolved> {
        let (mut offsets, mut bytes) = (Vec::new(), 0);
        for held in (0..program.downloads.len()).map(Held) {
            offsets.push(bytes);
            bytes += program.held(held).packed_bytes().next_multiple_of(ALIGNMENT);
        }
        let pinned = match memory.staging().and_then(|staging| staging.downloads().take(bytes)) {
            Some(start) => Some(start),
            None => memory.holding(device, bytes)?,
        };
        let mut heap = Vec::new();
        if pinned.is_none() {
            heap.try_reserve_exact(bytes / size_of::<u128>()).map_err(|_| Declined::NoRoom)?;
        }
        let start = pinned.unwrap_or(HostAddress::new(heap.as_mut_ptr() as usize));
        let starts = offsets.into_iter().map(|offset| start.plus(offset)).collect();
        Ok(Self { program, pivot_width, starts, arrived: 0, heap: pinned.is_none().then_some(heap) })
    }

    pub fn pivot_width(&self) -> Width {
        self.pivot_width
    }

    /// Whether a device can copy straight to the room.
    pub fn is_pinned(&self) -> bool {
        self.heap.is_none()
    }

    pub fn start(&self, held: Held) -> HostAddress {
        self.starts[held.0]
    }

    /// # Safety
    /// That download and all before it are complete.
    pub unsafe fn note_arrival(&mut self, held: Held) {
        self.arrived = held.0 + 1;
    }

    /// A download that has arrived.
    pub fn matrix(&self, held: Held) -> ValidBlock<'_> {
        assert!(held.0 < self.arrived, "a download that has not arrived");
        let block: Block<()> = self.program.held(held);
        // SAFETY: the room holds a packed copy of that array.
        unsafe { Valid::new(block.placed(block.packed_with(0, self.start(held).as_ptr()))) }
    }

    /// One that is a list in this role.
    pub fn list(&self, held: Held, role: Role) -> List<'_> {
        let column = self.matrix(held);
        let item = if role == Role::Pivots { Item::Integer(self.pivot_width) } else { Item::Number(column.format) };
        // SAFETY: no item is larger than an element of that column.
        unsafe { List::new(column.place.ptr as usize, column.rows, item, Intent::In) }
    }

    /// One that is real values.
    pub fn values(&self, held: Held) -> Vec<f64> {
        self.list(held, Role::Values).to_vec().iter().map(|value| value.re).collect()
    }

    /// Whether all of one that is a column of numbers is finite.
    pub fn is_finite(&self, held: Held) -> bool {
        self.list(held, Role::Values).to_vec().iter().all(|value| value.is_finite())
    }

    /// The [`normalizer`](solve::normalizer) of a probe.
    pub fn normalizer(&self, probe: Held, elem: Elem) -> f64 {
        solve::normalizer(&self.list(probe, Role::Values).to_vec(), elem)
    }

    /// The eigenvalues of the matrix as it was before it was scaled.
    pub fn eigenvalues(&self, spectrum: Spectrum, elem: Elem) -> Vec<f64> {
        let normalizer = self.normalizer(spectrum.probe, elem);
        self.values(spectrum.scaled).iter().map(|value| value / normalizer).collect()
    }

    /// Whether every list is finite, and every pivot names a row: the program would index with it.
    pub fn are_sane(&self, problem: &Problem) -> bool {
        self.program.outputs.iter().all(|output| match *output {
            Output::List(held, Role::Pivots, _) => {
                (0..problem.shorter()).all(|step| self.list(held, Role::Pivots).row(step) < problem.layout.m)
            }
            Output::List(held, ..) | Output::Rank(held) => self.is_finite(held),
            Output::Eigenvalues(Spectrum { scaled, probe }) => self.is_finite(scaled) && self.is_finite(probe),
            Output::Matrix(..) => true,
        })
    }
}
