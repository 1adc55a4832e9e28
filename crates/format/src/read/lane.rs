//! One lane's records, with each call's entry joined to its exit.

use std::rc::Rc;

use super::call_pool::CallPool;
use super::trace::Chunk;
use super::{Flaw, Trace};
use crate::facts::End;
use crate::limits::{self, ExceededLimit};
use crate::record::{Fact, Record, RecordFrame};
use crate::{Call, CallId, Outcome, Return, Value};

/// A call whose records take no more bytes is worth keeping for its memory.
const SMALL_CALL: u64 = 256;

#[derive(Debug)]
pub(super) enum LaneItem {
    /// Nothing else holds it yet.
    Enter(Rc<Call>),
    /// The end of the latest call that was entered, returns, and has not yet done so.
    Exit {
        is_small: bool,
    },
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
    /// Items read ahead, with their times, the next one last. Only calls made from callbacks make
    /// this longer than a call and its facts.
    ahead: Vec<(u64, LaneItem)>,
    /// The calls whose exit is still to be read: each one's place in `ahead`, and `passed` as it
    /// was before its entry.
    open: Vec<(usize, u64)>,
    /// The bytes of all records so far.
    passed: u64,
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
            ahead: Vec::new(),
            open: Vec::new(),
            passed: 0,
        }
    }

    /// The time of the next item.
    #[inline(always)]
    pub fn peek(&mut self, pool: &mut CallPool) -> Option<u64> {
        if self.ahead.is_empty() {
            self.read_ahead(pool);
        }
        self.ahead.last().map(|(time, _)| *time)
    }

    /// Reads one item, and if that is a call, all up to its exit.
    fn read_ahead(&mut self, pool: &mut CallPool) {
        while self.ahead.is_empty() || !self.open.is_empty() {
            if self.ahead.len() > limits::NESTED_RECORDS {
                self.trace.note(Flaw::Beyond(ExceededLimit::NestedRecords));
                self.abandon_calls(&Outcome::Lost);
            } else if self.position < self.payload.len() {
                if self.read_record(pool).is_none() {
                    self.skip_chunk();
                }
            } else if !self.load_chunk() {
                let whole = self.trace.flaws().is_empty();
                self.abandon_calls(if whole { &Outcome::Unfinished } else { &Outcome::Lost });
                self.payload = Vec::new();
                break;
            }
        }
        self.ahead.reverse();
    }

    /// About how many of the lane's bytes in the file are still to be read.
    pub fn bytes_left(&self) -> u64 {
        let unread = (self.payload.len().saturating_sub(self.position)) as u64;
        let stored = self.current.map_or(0, |chunk| chunk.len);
        let in_current = stored * unread / self.payload.len().max(1) as u64;
        in_current + self.chunks.clone().map(|chunk| chunk.len).sum::<u64>()
    }

    /// Makes what has been read ahead the lane's last.
    pub fn stop(&mut self) {
        (self.chunks, self.position) = ([].iter(), self.payload.len());
    }

    /// The process's end, if that is the next item.
    pub fn next_end(&self) -> Option<End> {
        let (_, LaneItem::Fact(fact)) = self.ahead.last()? else { return None };
        if let Fact::End(end) = **fact { Some(end) } else { None }
    }

    /// The item whose time [`Self::peek`] gave.
    #[inline(always)]
    pub fn take(&mut self) -> Option<(u64, LaneItem)> {
        self.ahead.pop()
    }

    /// `None` for a record that is damaged.
    #[inline(always)]
    fn read_record(&mut self, pool: &mut CallPool) -> Option<()> {
        let mut rest = &self.payload[self.position..];
        let frame = RecordFrame::split_off(&mut rest)?;
        let (before, end) = (self.passed, self.payload.len() - rest.len());
        self.passed += (end - self.position) as u64;
        (self.position, self.time) = (end, self.time.saturating_add(frame.elapsed));
        let item = match frame.decode()? {
            Record::Enter(function, body) => {
                let mut pooled = pool.take(function.spec().params.len());
                let call = Rc::get_mut(&mut pooled)?;
                body.arguments(&mut call.values)?;
                (call.id, call.function, call.stack) =
                    (CallId(self.lane, self.time), function, None);
                self.open.push((self.ahead.len(), before));
                LaneItem::Enter(pooled)
            }
            Record::Exit(body) => {
                // Without an entry, it belongs to a call in a part that was lost.
                let Some(&(place, start)) = self.open.last() else {
                    return body.exit(&mut Return::default());
                };
                let outcome = &mut Self::call_at(&mut self.ahead, place)?.outcome;
                if !matches!(outcome, Outcome::Returned { .. }) {
                    *outcome = Outcome::Returned { time: 0, value: Return::default() };
                }
                let Outcome::Returned { time, value } = outcome else { return None };
                body.exit(value)?;
                *time = self.time;
                self.open.pop();
                LaneItem::Exit { is_small: self.passed - start <= SMALL_CALL }
            }
            Record::Thread(thread) => {
                self.abandon_calls(&Outcome::Unfinished);
                LaneItem::Thread(thread)
            }
            Record::Caller(stack) => {
                if let Some(&(place, _)) = self.open.last() {
                    Self::call_at(&mut self.ahead, place)?.stack = Some(stack);
                }
                return Some(());
            }
            Record::Amendment(position, value) => {
                if let Some(&(place, _)) = self.open.last() {
                    let argument =
                        Self::call_at(&mut self.ahead, place)?.values.get_mut(position)?;
                    *argument = match (std::mem::take(argument), *value) {
                        (Value::Presumed(address, data), Value::Null) => {
                            Value::Memory(address, data)
                        }
                        (_, value) => value,
                    };
                }
                return Some(());
            }
            Record::Fact(fact) => LaneItem::Fact(fact),
            Record::Note(_) | Record::Unknown => return Some(()),
        };
        self.ahead.push((self.time, item));
        Some(())
    }

    /// Returns false at the end of the lane.
    #[cold]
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
            self.abandon_calls(&Outcome::Lost);
        }
        true
    }

    #[cold]
    fn skip_chunk(&mut self) {
        if let Some(chunk) = self.current {
            self.trace.note_damage(chunk);
        }
        self.position = self.payload.len();
        self.abandon_calls(&Outcome::Lost);
    }

    #[cold]
    fn abandon_calls(&mut self, outcome: &Outcome) {
        while let Some((place, _)) = self.open.pop() {
            if let Some(call) = Self::call_at(&mut self.ahead, place) {
                call.outcome = outcome.clone();
            }
        }
    }

    #[inline(always)]
    fn call_at(ahead: &mut [(u64, LaneItem)], place: usize) -> Option<&mut Call> {
        match ahead.get_mut(place)? {
            (_, LaneItem::Enter(call)) => Rc::get_mut(call),
            _ => None,
        }
    }
}
