//! An open SYCL device.

use super::api::{Bridge, Kernel, Session, Space};
use crate::device::{Buffer, Device, Direction, Event, Fault, HostAddress, KernelKind, LaneOpener, Transfer, Work};
use crate::op::Call;
use crate::plan::{Queue, View};
use crate::routine::{Elem, Operand};
use std::sync::Arc;

pub struct Sycl {
    bridge: Bridge,
    /// Its place in the bridge's list.
    index: usize,
    /// The bridge never destroys it.
    session: Session,
}

impl Sycl {
    pub fn open(bridge: Bridge, index: usize) -> Result<Box<dyn Device>, Fault> {
        let mut session = Session::default();
        // SAFETY: the output is a local, and the bridge checks the index.
        bridge.check(unsafe { (bridge.open)(index, &mut session) })?;
        Ok(Box::new(Self { bridge, index, session }))
    }

    fn allocate_in(&self, space: Space, bytes: usize) -> Result<*mut u8, Fault> {
        let mut start = std::ptr::null_mut();
        // SAFETY: the session is live, and the output is a local.
        self.bridge.check(unsafe { (self.bridge.allocate)(self.session, space, bytes, &mut start) })?;
        Ok(start.cast())
    }
}

/// The call as the bridge takes it.
fn describe(call: &Call<View<Buffer>>) -> Result<Kernel, Fault> {
    let address = |operand| {
        let block = call.block(operand);
        block.place.buffer.address_at(block.place.offset * block.format.bytes())
    };
    Ok(Kernel {
        // The bridge's `Elem`.
        elem: match call.routine.elem {
            Elem::S => 0,
            Elem::D => 1,
            Elem::C => 2,
            Elem::Z => 3,
            Elem::Bf16 => 4,
            Elem::I8 => 5,
        },
        kind: match KernelKind::of(call.routine)? {
            KernelKind::Gemm => b'g',
            KernelKind::Trmm => b'm',
            KernelKind::Trsm => b's',
        },
        side: call.side.letter(),
        uplo: call.uplo.letter(),
        transa: call.transa.letter(),
        transb: call.transb.letter(),
        diag: call.diag.letter(),
        m: call.m,
        n: call.n,
        k: call.k,
        lda: call.a.ld,
        ldb: call.b.ld,
        ldc: call.c.ld,
        alpha: [call.alpha.re, call.alpha.im],
        beta: [call.beta.re, call.beta.im],
        a: address(Operand::A),
        b: address(Operand::B),
        c: address(Operand::C),
    })
}

impl Device for Sycl {
    fn allocate(&mut self, bytes: usize) -> Result<Buffer, Fault> {
        self.allocate_in(Space::Device, bytes).map(Buffer::from_ptr)
    }

    unsafe fn release(&mut self, buffer: Buffer) {
        // SAFETY: this session allocated it, and it is idle, as the trait requires.
        unsafe { (self.bridge.release)(self.session, buffer.address_at(0).as_ptr().cast()) };
    }

    fn allocate_staging(&mut self, bytes: usize) -> Result<HostAddress, Fault> {
        self.allocate_in(Space::Staging, bytes).map(|start| HostAddress::new(start as usize))
    }

    unsafe fn release_staging(&mut self, staging: HostAddress) {
        // SAFETY: this session allocated it, and it is idle, as the trait requires.
        unsafe { (self.bridge.release)(self.session, staging.as_ptr().cast()) };
    }

    fn lane_opener(&self) -> Option<LaneOpener> {
        let Self { bridge, index, .. } = *self;
        Some(Arc::new(move || Self::open(bridge, index)))
    }

    unsafe fn submit(&mut self, work: Work, after: &[Event]) -> Result<Event, Fault> {
        let Self { bridge, session, .. } = *self;
        let queue = match work.queue() {
            Queue::Upload => 0,
            Queue::Compute => 1,
            Queue::Download => 2,
        };
        let mut event = Event(0);
        let status = match work {
            Work::Direct(_) => return Err(Fault::no_direct_copies()),
            Work::Staged(Transfer { direction, staging, device, offset, bytes }) => {
                let (staging, device) = (staging.as_ptr(), device.address_at(offset).as_ptr());
                let (from, to) = match direction {
                    Direction::Up => (staging, device),
                    Direction::Down => (device, staging),
                };
                // SAFETY: both ends outlast the copy, as the trait requires. The bridge checks the events.
                unsafe {
                    (bridge.copy)(
                        session,
                        queue,
                        to.cast(),
                        from.cast(),
                        bytes,
                        after.as_ptr(),
                        after.len(),
                        &mut event,
                    )
                }
            }
            Work::Kernel(call) => {
                let kernel = describe(call)?;
                // SAFETY: the buffers outlast the kernel, as the trait requires. The bridge copies the description.
                unsafe { (bridge.launch)(session, queue, &kernel, after.as_ptr(), after.len(), &mut event) }
            }
        };
        bridge.check(status).map(|()| event)
    }

    fn wait(&mut self, event: Event) -> Result<(), Fault> {
        // SAFETY: the session is live, and the bridge checks the index.
        self.bridge.check(unsafe { (self.bridge.wait)(self.session, event) })
    }

    fn drain(&mut self) -> Result<(), Fault> {
        // SAFETY: the session is live.
        self.bridge.check(unsafe { (self.bridge.drain)(self.session) })
    }
}
