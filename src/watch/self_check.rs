//! The first use of the mechanism is on memory of our own, whose changes we know.

use super::kernel::{Kernel, Question, page_bytes};
use super::refusal::Refusal;
use std::io;
use std::ops::Range;

/// A private anonymous mapping.
pub struct Scratch(pub Range<usize>);

fn map(start: usize, bytes: usize, flags: libc::c_int) -> io::Result<usize> {
    let flags = flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: the mapping is new, or takes the place of a scratch.
    let start = unsafe { libc::mmap(start as _, bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
    if start == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(start as usize) }
}

impl Scratch {
    pub fn new(bytes: usize) -> io::Result<Self> {
        map(0, bytes, 0).map(|start| Self(start..start + bytes))
    }

    fn first_word(&self) -> *mut u64 {
        self.0.start as *mut u64
    }

    fn load(&self) {
        // SAFETY: the word is ours.
        unsafe { self.first_word().read_volatile() };
    }

    fn store(&self) {
        // SAFETY: the word is ours.
        unsafe { self.first_word().write_volatile(1) };
    }

    fn let_the_kernel_store(&self) {
        // SAFETY: the page is ours, and has room for the answer.
        unsafe { libc::getrusage(libc::RUSAGE_THREAD, self.first_word().cast()) };
    }

    pub fn discard(&self) {
        // SAFETY: the pages are ours, and nothing refers to their contents.
        unsafe { libc::madvise(self.0.start as _, self.0.len(), libc::MADV_DONTNEED) };
    }

    pub fn map_anew(&self) {
        let _ = map(self.0.start, self.0.len(), libc::MAP_FIXED);
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing refers to it.
        unsafe { libc::munmap(self.0.start as _, self.0.len()) };
    }
}

struct Step {
    name: &'static str,
    act: fn(&Scratch),
    changes: bool,
}

const STEPS: [Step; 6] = [
    Step { name: "a first store", act: Scratch::store, changes: true },
    Step { name: "a load", act: Scratch::load, changes: false },
    Step { name: "a store", act: Scratch::store, changes: true },
    Step { name: "a store by the kernel", act: Scratch::let_the_kernel_store, changes: true },
    Step { name: "MADV_DONTNEED", act: Scratch::discard, changes: true },
    Step { name: "a new mapping", act: Scratch::map_anew, changes: true },
];

/// The quicker question, if this kernel counts pages without a page table as written.
fn best_question(kernel: Kernel) -> io::Result<Question> {
    let table_bytes = page_bytes() / size_of::<usize>() * page_bytes();
    let scratch = Scratch::new(2 * table_bytes)?;
    let start = scratch.0.start.next_multiple_of(table_bytes);
    kernel.register(&scratch.0)?;
    let is_blind = Kernel { question: Question::AnyWritten, ..kernel }.is_unwritten(&(start..start + table_bytes));
    Ok(if is_blind { Question::AllProtected } else { Question::AnyWritten })
}

/// `kernel` with its best question, if it sees each kind of change and nothing else.
pub fn passed(kernel: Kernel) -> Result<Kernel, Refusal> {
    let denied = |error| Refusal::denied("write protection", error);
    let kernel = Kernel { question: best_question(kernel).map_err(denied)?, ..kernel };
    let scratch = Scratch::new(2 * page_bytes()).map_err(denied)?;
    kernel.register(&scratch.0).map_err(denied)?;
    for Step { name, act, changes } in STEPS {
        kernel.protect(&scratch.0).map_err(denied)?;
        let began_unwritten = kernel.is_unwritten(&scratch.0);
        act(&scratch);
        if !began_unwritten || kernel.is_unwritten(&scratch.0) == changes {
            return Err(Refusal::FailedCheck(name));
        }
    }
    Ok(kernel)
}
