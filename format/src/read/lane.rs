//! One lane's records, with each call's entry joined to its exit.

use std::collections::VecDeque;
use std::rc::Rc;

use super::trace::Chunk;
use super::{Flaw, Trace};
use crate::facts::End;
use crate::limits::{self, Passed};
use crate::record::{Fact, Frame, Record};
use crate::{Call, CallId, Outcome};

#[derive(Debug)]
pub(super) enum Item {
    /// Nothing else holds it yet.
    Enter(Rc<Call>),
    /// The end of the latest call that was entered, returns, and has not yet done so.
    Exit,
    Thread(u64),
    Fact(Box<Fact>),
}

#[derive(Debug)]
pub(super) struct LaneReader<'t> {
    trace: &'t Trace,
    pub lane: u32,
    chunks: std::slice::Iter<'t, Chunk>,
    current: Option<&'t Chunk>,
    next_sequence: u64,
    payload: Vec<u8>,
    position: usize,
    time: u64,
    /// Items read ahead, with their times. Only calls made from callbacks make this longer than
    /// a call and its facts.
    ahead: VecDeque<(u64, Item)>,
    /// The places in `ahead` of the calls whose exit is still to be read.
    open: Vec<usize>,
}

impl<'t> LaneReader<'t> {
    pub fn new(trace: &'t Trace, lane: u32, chunks: &'t [Chunk]) -> Self {
        Self {
            trace,
            lane,
            chunks: chunks.iter(),
            current: None,
            next_sequence: 0,
            payload: Vec::new(),
            position: 0,
            time: 0,
            ahead: VecDeque::new(),
            open: Vec::new(),
        }
    }

    /// The time of the next item.
    pub fn peek(&mut self) -> Option<u64> {
        while self.ahead.is_empty() || !self.open.is_empty() {
            if self.ahead.len() > limits::NESTED_RECORDS {
                self.trace.note(Flaw::Beyond(Passed::NestedRecords));
                self.abandon_calls(&Outcome::Lost);
            } else if self.position < self.payload.len() {
                self.read_record();
            } else if !self.load_chunk() {
                let whole = self.trace.flaws().is_empty();
                self.abandon_calls(if whole { &Outcome::Unfinished } else { &Outcome::Lost });
                self.payload = Vec::new();
                break;
            }
        }
        self.ahead.front().map(|(time, _)| *time)
    }

    /// Makes what has been read ahead the lane's last.
    pub fn stop(&mut self) {
        (self.chunks, self.position) = ([].iter(), self.payload.len());
    }

    /// The process's end, if that is the next item.
    pub fn next_end(&self) -> Option<End> {
        let (_, Item::Fact(fact)) = self.ahead.front()? else { return None };
        if let Fact::End(end) = **fact { Some(end) } else { None }
    }

    /// The item whose time [`Self::peek`] gave.
    pub fn take(&mut self) -> Option<(u64, Item)> {
        self.ahead.pop_front()
    }

    fn read_record(&mut self) {
        let mut rest = &self.payload[self.position..];
        let frame = Frame::split_off(&mut rest);
        self.position = self.payload.len() - rest.len();
        self.time = self.time.saturating_add(frame.as_ref().map_or(0, |frame| frame.elapsed));
        let item = match frame.and_then(Frame::decode) {
            Some(Record::Enter(function, values)) => {
                self.open.push(self.ahead.len());
                let id = CallId(self.lane, self.time);
                let outcome = Outcome::Lost;
                Item::Enter(Rc::new(Call { number: 0, id, function, values, outcome, stack: None }))
            }
            Some(Record::Exit(value)) => {
                // Without an entry, it belongs to a call in a part that was lost.
                let Some(place) = self.open.pop() else { return };
                self.end_call(place, Outcome::Returned { time: self.time, value });
                Item::Exit
            }
            Some(Record::Thread(thread)) => {
                self.abandon_calls(&Outcome::Unfinished);
                Item::Thread(thread)
            }
            Some(Record::Caller(stack)) => {
                if let Some((_, Item::Enter(call))) =
                    self.open.last().map(|&at| &mut self.ahead[at])
                {
                    Rc::make_mut(call).stack = Some(stack);
                }
                return;
            }
            Some(Record::Fact(fact)) => Item::Fact(fact),
            Some(Record::Note(_) | Record::Unknown) => return,
            None => return self.skip_chunk(),
        };
        self.ahead.push_back((self.time, item));
    }

    /// Returns false at the end of the lane.
    fn load_chunk(&mut self) -> bool {
        let Some(chunk) = self.chunks.next() else { return false };
        if chunk.header.sequence != self.next_sequence {
            if self.trace.flaws().is_empty() {
                self.trace.note(Flaw::Damaged { offset: chunk.header.offset });
            }
            self.abandon_calls(&Outcome::Lost);
        }
        self.next_sequence = chunk.header.sequence.wrapping_add(1);
        (self.current, self.position, self.time) = (Some(chunk), 0, chunk.header.time);
        if !self.trace.read_records(chunk, &mut self.payload) {
            self.skip_chunk();
        }
        true
    }

    fn skip_chunk(&mut self) {
        if let Some(chunk) = self.current {
            self.trace.note_damage(chunk);
        }
        self.position = self.payload.len();
        self.abandon_calls(&Outcome::Lost);
    }

    fn abandon_calls(&mut self, outcome: &Outcome) {
        while let Some(place) = self.open.pop() {
            self.end_call(place, outcome.clone());
        }
    }

    fn end_call(&mut self, place: usize, outcome: Outcome) {
        if let (_, Item::Enter(call)) = &mut self.ahead[place] {
            Rc::make_mut(call).outcome = outcome;
        }
    }
}
