//! Watches on this kernel.

use super::kernel::{Kernel, Question, page_bytes};
use super::self_check::Scratch;
use super::{Declined, Watch, before_writing};
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

/// Mappings that lie side by side are merged, so the tests take turns.
fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    crate::sys::lock(&TURN)
}

struct Pages(Scratch);

impl Pages {
    fn new(count: usize) -> Self {
        let pages = Self(Scratch::new(count * page_bytes()).unwrap());
        (0..count).for_each(|page| pages.write(page));
        pages
    }

    fn at(&self, pages: Range<usize>) -> Range<usize> {
        self.0.0.start + pages.start * page_bytes()..self.0.0.start + pages.end * page_bytes()
    }

    fn watch(&self, pages: Range<usize>) -> Watch {
        Watch::start(self.at(pages)).expect("these tests need Linux 6.7 or later, and userfaultfd")
    }

    fn write(&self, page: usize) {
        // SAFETY: the page is the scratch's.
        unsafe { (self.at(page..page + 1).start as *mut u8).write_volatile(1) };
    }
}

fn holds(watch: &Watch, bytes: &Range<usize>) -> bool {
    watch.is_unwritten(bytes, |count, scan| (0..count).for_each(scan))
}

fn is_whole(watch: &Watch) -> bool {
    holds(watch, watch.pages())
}

#[test]
fn a_write_is_seen_only_by_those_who_ask_about_its_page() {
    let (_turn, pages) = (turn(), Pages::new(8));
    let watch = pages.watch(1..7);
    pages.write(0);
    pages.write(7);
    assert!(is_whole(&watch));
    pages.write(5);
    assert!(!is_whole(&watch) && !holds(&watch, &(pages.at(5..6).end - 1..pages.at(5..6).end)));
    // The poller may have ended it.
    assert!(holds(&watch, &pages.at(0..5)) || watch.has_ended());
}

#[test]
fn a_second_watch_does_not_hide_a_write_from_the_first() {
    let (_turn, pages) = (turn(), Pages::new(8));
    let first = pages.watch(0..5);
    pages.write(4);
    let second = pages.watch(3..8);
    assert!(!is_whole(&first) && is_whole(&second));
}

#[test]
fn the_end_of_one_watch_leaves_the_pages_that_it_shared() {
    let (_turn, pages) = (turn(), Pages::new(8));
    let (first, second) = (pages.watch(0..5), pages.watch(3..8));
    drop(first);
    assert!(is_whole(&second));
    pages.write(3);
    assert!(!is_whole(&second));
}

#[test]
fn our_own_write_ends_a_watch_before_it_happens() {
    let (_turn, pages) = (turn(), Pages::new(8));
    let (first, second) = (pages.watch(0..4), pages.watch(4..8));
    before_writing(&pages.at(3..4));
    assert!(!is_whole(&first) && is_whole(&second));
}

#[test]
fn a_watched_mapping_can_still_be_resized() {
    let (_turn, mut pages) = (turn(), Pages::new(8));
    let watch = pages.watch(1..7);
    let (old, bytes) = (pages.at(0..8), 4096 * page_bytes());
    // SAFETY: the mapping is the scratch's, which is told where it has gone.
    let start = unsafe { libc::mremap(old.start as _, old.len(), bytes, libc::MREMAP_MAYMOVE) };
    assert_ne!(start, libc::MAP_FAILED, "{}", std::io::Error::last_os_error());
    pages.0.0 = start as usize..start as usize + bytes;
    drop(watch);
    assert!(is_whole(&pages.watch(1..7)));
}

#[test]
fn both_questions_see_pages_that_were_discarded_or_mapped_anew() {
    let _turn = turn();
    let changes: [fn(&Scratch); 2] = [Scratch::discard, Scratch::map_anew];
    for (change, is_quick) in changes.into_iter().flat_map(|change| [(change, false), (change, true)]) {
        let pages = Pages::new(2048);
        let watch = pages.watch(0..2048);
        let best = watch.kernel();
        let kernel = if is_quick { best } else { Kernel { question: Question::AllProtected, ..best } };
        assert!(kernel.is_unwritten(watch.pages()));
        change(&pages.0);
        assert!(!kernel.is_unwritten(&pages.at(512..1536)));
    }
}

#[test]
fn the_poller_ends_a_watch_whose_pages_are_being_rewritten() {
    let (_turn, pages) = (turn(), Pages::new(256));
    let watch = pages.watch(0..256);
    (0..64).for_each(|page| pages.write(page));
    let mut pauses = std::iter::repeat_with(|| std::thread::sleep(std::time::Duration::from_millis(5))).take(2000);
    assert!(pauses.any(|()| watch.has_ended()));
}

#[test]
fn a_files_pages_are_declined() {
    let _turn = turn();
    let code = page_bytes as fn() -> usize as usize / page_bytes() * page_bytes();
    assert_eq!(Watch::start(code..code + page_bytes()).err(), Some(Declined::NotPrivate));
}
