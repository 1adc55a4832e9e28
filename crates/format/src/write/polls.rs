//! Counting the calls that ask the same again and get the same answer, in place of writing them.

use std::io;

use super::Lane;
use crate::CallId;
use crate::api::Function;
use crate::record::{self, Fact};
use crate::tally::{self, Tally};

/// More than the records of one poll take.
const POLL_ROOM: usize = 256;

/// All that tells one poll's entry from another's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Question(pub Function, pub [u64; 4]);

/// The same for its exit: the status, and what was written to the program's memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Answer(pub i32, pub Option<u64>);

/// The polls that a lane has written since its last record of any other kind.
#[derive(Debug, Default)]
pub(super) struct Polls {
    open: Vec<(Question, Answer, Tally)>,
    /// The place of the one that was repeated last.
    latest: usize,
    /// Whether the records up to the next exit are those of a further poll.
    expects_poll: bool,
}

impl Lane {
    /// Notes that a poll is entered again, and returns the time. `None` for a new one, whose records
    /// must follow.
    pub fn enter_repeat(&mut self, question: Question) -> Option<u64> {
        let Polls { open, latest, expects_poll } = &mut self.polls;
        let mut places = (*latest + 1..open.len()).chain(0..open.len());
        let Some(place) = places.find(|&place| open[place].0 == question) else {
            *expects_poll = !open.is_empty();
            return None;
        };
        let entered = self.now();
        let tally = &mut self.polls.open[place].2;
        (tally.entered, tally.is_in_call, self.polls.latest) = (entered, true, place);
        self.show_tally(place);
        Some(entered)
    }

    /// Counts it, if its answer is the same. Otherwise its records must follow.
    pub fn exit_repeat(&mut self, question: Question, answer: Answer) -> bool {
        let (now, place) = (self.now(), self.polls.latest);
        // A callback within it has ended all counts, and may have begun others.
        let is_same =
            |it: &&mut (_, _, Tally)| (it.0, it.1) == (question, answer) && it.2.is_in_call;
        let Some((_, _, tally)) = self.polls.open.get_mut(place).filter(is_same) else {
            return false;
        };
        tally.nanoseconds += now.saturating_sub(tally.entered);
        (tally.last, tally.count, tally.is_in_call) = (now, tally.count + 1, false);
        self.show_tally(place);
        true
    }

    #[inline(always)]
    pub fn has_polls(&self) -> bool {
        !self.polls.open.is_empty()
    }

    /// Lets the repeats of a poll that has just been written be counted.
    pub fn count_repeats(&mut self, call: CallId, question: Question, answer: Answer) {
        let place = self.polls.open.len();
        if place < tally::MOST
            && self.chunks.holds(call)
            && self.chunks.room() >= tally::room_for(place + 1) + POLL_ROOM
        {
            self.polls.open.push((question, answer, Tally { call: call.1, ..Tally::default() }));
            self.show_tally(place);
            self.chunks.put_at_end(2, place as u64 + 1);
            self.chunks.put_at_end(1, tally::MAGIC);
        }
    }

    fn show_tally(&mut self, place: usize) {
        let first = 2 + (place + 1) * tally::WORDS;
        for (index, word) in self.polls.open[place].2.words().into_iter().enumerate() {
            self.chunks.put_at_end(first - index, word);
        }
    }

    /// Writes the counts as facts, unless the record with this tag belongs to a further poll.
    #[cold]
    pub(super) fn end_polls_before(&mut self, tag: u64) -> io::Result<()> {
        if self.polls.expects_poll
            && matches!(tag, record::ENTER | record::CALLER | record::EXIT)
            && self.chunks.room() >= tally::room_for(self.polls.open.len()) + POLL_ROOM
        {
            self.polls.expects_poll = tag != record::EXIT;
            return Ok(());
        }
        self.chunks.put_at_end(1, 0);
        let mut open = std::mem::take(&mut self.polls).open;
        open.sort_by_key(|(.., tally)| tally.last);
        for (Question(function, _), Answer(status, _), tally) in open {
            if let Some(repeated) = tally.fact(self.chunks.lane(), function.0, status) {
                self.fact_at(&Fact::Repeated(repeated), tally.last)?;
            }
        }
        Ok(())
    }
}
