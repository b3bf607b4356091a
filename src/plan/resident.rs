//! The steps of a call that is on the device all at once.
//!
//! ```text
//! upload     A  B  C
//! compute             kernel .. kernel
//! download                              C
//! host                                     commit
//! ```
//!
//! Each matrix has a buffer of its own, so nothing is evicted and there is no order to choose.
//! Until the one commit, C is as the caller left it.

use super::step::{Action, PerQueue, Program, Slot, Source, Step};
use super::ways::Ways;
use crate::op::{Block, Call, Origin};
use crate::routine::Operand;

/// A matrix that has a buffer.
struct Resident {
    block: Block<Origin>,
    slot: Slot,
    /// The step that fills the buffer, unless its contents do not matter.
    upload: Option<usize>,
}

impl Resident {
    fn source(&self) -> Source {
        Source::packed(&self.block, self.slot)
    }
}

/// Writes a resident program: first the matrices, then the kernels, then the result.
struct Builder {
    ways: Ways,
    program: Program,
    /// The last upload, until a kernel has waited for it.
    unawaited_upload: Option<usize>,
    last_kernel: Option<usize>,
}

impl Builder {
    fn new(ways: Ways) -> Self {
        Self { ways, program: Program::default(), unawaited_upload: None, last_kernel: None }
    }

    /// Gives `block` a buffer, with arbitrary contents.
    fn reserve(&mut self, block: Block<Origin>) -> Resident {
        let slot = self.program.add_slot(self.ways.slot_bytes(&block));
        Resident { block, slot, upload: None }
    }

    /// Gives `block` a buffer, and fills it.
    fn upload(&mut self, block: Block<Origin>) -> Resident {
        let resident = self.reserve(block);
        let step = self.program.push(Step::queued(Action::Upload(block, resident.slot), PerQueue::default()));
        self.unawaited_upload = Some(step);
        Resident { upload: Some(step), ..resident }
    }

    /// Queues run in order, so one wait covers every upload so far, and every kernel after it.
    fn run(&mut self, kernel: Call<Source>) {
        let after = PerQueue { upload: self.unawaited_upload.take(), ..PerQueue::default() };
        self.last_kernel = Some(self.program.push(Step::queued(Action::Kernel(kernel), after)));
    }

    /// Brings the result back, and commits it.
    fn finish(mut self, result: &Resident) -> Program {
        let after = PerQueue { upload: result.upload, compute: self.last_kernel, download: None };
        let download = self.program.push(Step::queued(Action::Download(result.block, result.slot), after));
        self.program.push(Step::commit(result.block, download));
        self.program
    }
}

/// The program of a level-3 call.
pub fn program(call: &Call<Origin>, ways: Ways) -> Program {
    let mut builder = Builder::new(ways);
    let mut input = |operand| {
        let block = call.block(operand);
        if call.operands().contains(&operand) && ways.needs_slot(&block) {
            builder.upload(block).source()
        } else {
            Source::InPlace(block.place)
        }
    };
    let a = input(Operand::A);
    let b = input(Operand::B);
    let output = call.block(Operand::C);
    let c = if call.reads_c() { builder.upload(output) } else { builder.reserve(output) };
    for kernel in call.placed([a, b, c.source()]).lowered() {
        builder.run(kernel);
    }
    builder.finish(&c)
}
