//! The times and sizes of a process's calls, as rows of numbers in bounded memory.

use super::shape::{MOST_SHAPES, Shape, bucket};
use super::tally::Tally;
use super::word::Word;
use crate::sys::mapped::Plain;
use std::collections::HashMap;
use std::fmt::Display;

/// The lighter rows lose their sizes when there are this many times more than a report has shapes.
const SPARE_SHAPES: usize = 4;
/// A call is taken to reuse its input if one of so many calls before it, in its row, had that address.
const REMEMBERED_INPUTS: usize = 16;
const ROWS_IN_A_PAGE: usize = 64;

/// What a row is of.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Kind {
    routine: Word<24>,
    job: Word<16>,
    /// Why the calls stayed on the CPU, if they did.
    reason: Word<24>,
    /// Those of the first call. All 0 if they are not known.
    sizes: [usize; 3],
    reads_c: u32,
    on_device: u32,
}

impl Kind {
    /// Calls of `routine` that have these sizes. `job` is LAPACK's.
    pub fn new(routine: impl Display, sizes: [usize; 3], job: &str, reads_c: bool) -> Self {
        let (routine, job) = (Word::of(routine), Word::of(job));
        Self { routine, job, reason: Word::EMPTY, sizes, reads_c: reads_c.into(), on_device: 0 }
    }

    fn without_sizes(self) -> Self {
        Self { job: Word::EMPTY, sizes: [0; 3], ..self }
    }

    fn key(&self) -> Key {
        let Self { routine, job, reason, sizes, on_device, .. } = *self;
        Key { routine, job, reason, buckets: sizes.map(bucket), on_device }
    }
}

/// What the calls of one row have in common.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    routine: Word<24>,
    job: Word<16>,
    reason: Word<24>,
    buckets: [u32; 3],
    on_device: u32,
}

/// Calls of one kind. Times are wall time, but for `thread_seconds`. A row with no calls is free.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Row {
    kind: Kind,
    calls: u64,
    repeats: u64,
    rejected: u64,
    emulated: u64,
    host_seconds: f64,
    device_seconds: f64,
    saved_seconds: f64,
    thread_seconds: f64,
    host_flops: f64,
    device_flops: f64,
    upload_bytes: u64,
    download_bytes: u64,
    kept_bytes: u64,
}

impl Row {
    /// One call, of whose time `wall_share` is its own and the rest that of calls on other threads.
    pub fn of_call(kind: Kind, tally: &Tally, wall_share: f64) -> Self {
        let thread_seconds = tally.host_seconds + tally.device_seconds;
        let reason = tally.reasons.keys().next().map_or(Word::EMPTY, Word::of);
        let kind = Kind { reason, on_device: (tally.device_flops > 0.0).into(), ..kind };
        Self {
            kind: if thread_seconds > 0.0 { kind } else { kind.without_sizes() },
            calls: 1,
            repeats: 0,
            rejected: tally.rejected,
            emulated: tally.emulated,
            host_seconds: wall_share * tally.host_seconds,
            device_seconds: wall_share * tally.device_seconds,
            saved_seconds: wall_share * tally.saved_seconds,
            thread_seconds,
            host_flops: tally.host_flops,
            device_flops: tally.device_flops,
            upload_bytes: tally.upload_bytes,
            download_bytes: tally.download_bytes,
            kept_bytes: tally.kept_bytes,
        }
    }

    fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.repeats += other.repeats;
        self.rejected += other.rejected;
        self.emulated += other.emulated;
        self.host_seconds += other.host_seconds;
        self.device_seconds += other.device_seconds;
        self.saved_seconds += other.saved_seconds;
        self.thread_seconds += other.thread_seconds;
        self.host_flops += other.host_flops;
        self.device_flops += other.device_flops;
        self.upload_bytes += other.upload_bytes;
        self.download_bytes += other.download_bytes;
        self.kept_bytes += other.kept_bytes;
    }

    /// Whether its calls have a time.
    pub fn is_timed(&self) -> bool {
        self.thread_seconds > 0.0
    }

    fn seconds(&self) -> f64 {
        self.host_seconds + self.device_seconds
    }

    pub(super) fn routine(&self) -> String {
        self.kind.routine.to_string()
    }

    /// All of its routine's tally but the counts, which the entry stub adds to as well.
    pub(super) fn tally(&self) -> Tally {
        let Self { rejected, host_seconds, device_seconds, saved_seconds, host_flops, device_flops, .. } = *self;
        let mut tally = Tally {
            rejected,
            emulated: self.emulated,
            host_seconds,
            device_seconds,
            saved_seconds,
            host_flops,
            device_flops,
            upload_bytes: self.upload_bytes,
            download_bytes: self.download_bytes,
            kept_bytes: self.kept_bytes,
            ..Tally::default()
        };
        if self.kind.reason != Word::EMPTY {
            tally.reasons.insert(self.kind.reason.to_string(), self.calls);
            tally.reason_seconds.extend((host_seconds > 0.0).then(|| (self.kind.reason.to_string(), host_seconds)));
        }
        tally
    }

    pub(super) fn shape(&self) -> Option<Shape> {
        let Kind { job, sizes: sizes @ [m, n, k], reads_c, on_device, .. } = self.kind;
        (sizes != [0; 3]).then(|| Shape {
            routine: self.routine(),
            job: job.to_string(),
            m,
            n,
            k,
            reads_c: reads_c != 0,
            on_device: on_device != 0,
            calls: self.calls,
            repeats: self.repeats,
            flops: self.host_flops + self.device_flops,
            seconds: self.seconds(),
            thread_seconds: self.thread_seconds,
            saved_seconds: self.saved_seconds,
        })
    }
}

/// Room for some rows.
#[repr(C)]
pub struct RowPage([Row; ROWS_IN_A_PAGE]);

// SAFETY: it is made of numbers.
unsafe impl Plain for RowPage {}

impl RowPage {
    pub(super) fn rows(&self) -> impl Iterator<Item = Row> {
        self.0.iter().copied().filter(|row| row.calls > 0)
    }
}

/// A row in use.
struct OpenRow {
    row: &'static mut Row,
    /// The addresses of its latest inputs, in a ring.
    inputs: [usize; REMEMBERED_INPUTS],
}

/// The rows of one process.
#[derive(Default)]
pub struct Rows {
    used: HashMap<Key, OpenRow>,
    free: Vec<&'static mut Row>,
}

impl Rows {
    /// Adds a call, whose largest input lay at the address `input`. `new_page` gives more room.
    pub fn add(&mut self, call: Row, input: Option<usize>, mut new_page: impl FnMut() -> &'static mut RowPage) {
        let OpenRow { row, inputs } = self.insert(call, &mut new_page);
        if let Some(address) = input {
            row.repeats += u64::from(inputs.contains(&address));
            inputs[row.calls as usize % REMEMBERED_INPUTS] = address;
        }
        if self.used.len() > SPARE_SHAPES * MOST_SHAPES {
            for row in self.take_lighter() {
                self.insert(Row { kind: row.kind.without_sizes(), ..row }, &mut new_page);
            }
        }
    }

    fn insert(&mut self, more: Row, new_page: &mut impl FnMut() -> &'static mut RowPage) -> &mut OpenRow {
        let Self { used, free } = self;
        used.entry(more.kind.key()).and_modify(|slot| slot.row.add(&more)).or_insert_with(|| {
            if free.is_empty() {
                free.extend(&mut new_page().0);
            }
            let row = free.pop().expect("a page has rows");
            *row = more;
            OpenRow { row, inputs: [0; REMEMBERED_INPUTS] }
        })
    }

    /// Frees all rows but the heaviest, and gives what they held.
    fn take_lighter(&mut self) -> Vec<Row> {
        let mut slots: Vec<_> = self.used.drain().collect();
        slots.sort_by(|(_, a), (_, b)| b.row.seconds().total_cmp(&a.row.seconds()));
        let lighter = slots.split_off(MOST_SHAPES);
        self.used.extend(slots);
        let take = |(_, OpenRow { row, .. })| {
            let held: Row = *row;
            row.calls = 0;
            self.free.push(row);
            held
        };
        lighter.into_iter().map(take).collect()
    }

    /// Those in use.
    pub fn iter(&self) -> impl Iterator<Item = Row> {
        self.used.values().map(|slot| *slot.row)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::mapped;

    fn add(rows: &mut Rows, sizes: [usize; 3], seconds: f64, input: Option<usize>) {
        let tally = Tally { host_seconds: seconds, reasons: [("never".into(), 1)].into(), ..Tally::default() };
        let call = Row::of_call(Kind::new("dgemm", sizes, "", false), &tally, 0.5);
        rows.add(call, input, || Box::leak(mapped::zeroed()));
    }

    #[test]
    fn many_shapes_take_bounded_room_and_lose_no_time_and_a_late_heavy_one_is_kept() {
        let mut rows = Rows::default();
        for index in 0..8000 {
            add(&mut rows, [index % 20, index / 20 % 20, index / 400].map(|power| 2 << power), 1.0, None);
        }
        add(&mut rows, [3; 3], 1e4, None);
        assert!(rows.used.len() + rows.free.len() <= SPARE_SHAPES * MOST_SHAPES + ROWS_IN_A_PAGE);
        let mut total = Tally::default();
        rows.iter().for_each(|row| total.add(&row.tally()));
        assert_eq!((total.host_seconds, total.reasons["never"], total.reason_seconds["never"]), (9e3, 8001, 9e3));
        assert!(rows.iter().filter_map(|row| row.shape()).any(|shape| shape.m == 3 && shape.thread_seconds == 1e4));
    }

    #[test]
    fn an_input_that_comes_back_is_counted() {
        let mut rows = Rows::default();
        for address in [8, 16, 8, 16, 24, 8] {
            add(&mut rows, [100; 3], 1.0, Some(address));
        }
        assert_eq!(rows.iter().map(|row| (row.calls, row.repeats)).collect::<Vec<_>>(), [(6, 3)]);
    }
}
