//! A LAPACK call's workspaces. A device needs none of them, but the call must be one that the
//! caller's LAPACK would take, and must leave in each what that would: the best length.

use crate::host::{Arguments, Width};
use crate::op::{Item, List, Problem};
use crate::routine::{Intent, Space};
use crate::sys::dl::Address;

/// A length among the arguments.
#[derive(Clone, Copy)]
pub struct Length {
    pub given: i64,
    /// Its place among the words that are passed.
    pub word: usize,
}

/// By [`Space`].
#[derive(Clone, Copy, Default)]
pub struct Workspaces {
    pub addresses: [Address; Space::ALL.len()],
    pub lengths: [Option<Length>; Space::ALL.len()],
    /// Whether the lengths are passed as LAPACKE passes them.
    pub are_by_value: bool,
}

impl Workspaces {
    pub fn is_query(&self) -> bool {
        self.lengths.iter().flatten().any(|length| length.given == Space::QUERY)
    }

    /// Each workspace that has a length, with its first element.
    ///
    /// # Safety
    /// They are those of a valid call of `problem` in this width, which has not returned.
    unsafe fn firsts(&self, problem: &Problem, width: Width) -> impl Iterator<Item = (Space, Length, List<'_>)> {
        let elem = problem.elem;
        Space::ALL.into_iter().filter_map(move |space| {
            let item = Item::of_workspace(space, elem, width);
            let length = self.lengths[space as usize]?;
            // SAFETY: a workspace that has a length has at least one element, even in a query.
            Some((space, length, unsafe { List::new(self.addresses[space as usize], 1, item, Intent::Out) }))
        })
    }

    /// Answers a query where there is no LAPACK to ask.
    ///
    /// # Safety
    /// As for [`firsts`](Self::firsts).
    pub unsafe fn give_least(&self, problem: &Problem, width: Width) {
        // SAFETY: the program's workspaces each have a first element, and nothing else uses it during a query.
        for (space, _, first) in unsafe { self.firsts(problem, width) } {
            // Single precision may round a length down, so it gets one unit in the last place more.
            let least = problem.least_workspace(space) as f64;
            first.set(0, (least * (1.0 + problem.elem.epsilon())).floor().into());
        }
    }

    /// Asks `lapack` for the best lengths, and says whether each that was given is sure to be enough.
    ///
    /// # Safety
    /// As for [`firsts`](Self::firsts). `arguments` are that call's, and `lapack` takes them.
    pub unsafe fn suffice(
        &self,
        problem: &Problem,
        width: Width,
        mut arguments: Arguments,
        lapack: Option<Address>,
    ) -> bool {
        // One that is too short for any call may have no first element.
        if self.lengths.iter().flatten().any(|length| length.given < 1) {
            return false;
        }
        let query = Space::QUERY;
        let word = if self.are_by_value { query as usize } else { &raw const query as usize };
        self.lengths.iter().flatten().for_each(|length| arguments.set_word(length.word, word));
        // SAFETY: a query writes only `info` and the first element of each workspace. -1 is the same in either width.
        unsafe {
            match lapack {
                Some(lapack) if self.lengths.iter().any(Option::is_some) => _ = arguments.call(lapack),
                Some(_) | None => self.give_least(problem, width),
            }
            self.firsts(problem, width).all(|(space, length, first)| {
                length.given as f64 >= first.get(0).re.min(problem.least_workspace(space) as f64)
            })
        }
    }
}
