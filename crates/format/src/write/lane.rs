//! The records of one thread at a time.

use std::io;
use std::sync::Arc;

use super::TraceFile;
use super::chunks::Chunks;
use super::clock::CycleClock;
use super::polls::Polls;
use super::room::Purpose;
use crate::api::Function;
use crate::container::{RECORDS, STATE};
use crate::record::{self, Fact};
use crate::{Args, CallId, Encoder, Return, Value};

const CHUNK_LIMIT: u64 = 256 << 10;

/// Writes records in order, each with a later time than the one before.
#[derive(Debug)]
pub struct Lane {
    pub(super) chunks: Chunks,
    clock: CycleClock,
    pub(super) polls: Polls,
}

impl Lane {
    pub fn new(file: Arc<TraceFile>, process: u32) -> Self {
        let number = file.add_lane();
        Self::numbered(file, process, number)
    }

    /// A lane for the fact of a process's end. It takes its room at once, if need be from what
    /// recording has left.
    pub fn for_end(file: Arc<TraceFile>, process: u32) -> io::Result<Self> {
        file.ring().map_or(Ok(()), |ring| ring.hold(process))?;
        let mut lane = Self::new(file, process);
        lane.chunks.make_lasting();
        lane.chunks.purpose = Purpose::Closing;
        lane.chunks.claim_ahead().map(|()| lane)
    }

    /// A lane for the state before a ring's present segment. With the number of an older lane, it
    /// stands for that one's records so far.
    pub fn for_state(file: Arc<TraceFile>, process: u32, number: Option<u32>) -> Self {
        let number = number.unwrap_or_else(|| file.add_lane());
        Self::of(Chunks::new(file, STATE, process, number, CHUNK_LIMIT))
    }

    pub(super) fn numbered(file: Arc<TraceFile>, process: u32, number: u32) -> Self {
        Self::of(Chunks::new(file, RECORDS, process, number, CHUNK_LIMIT))
    }

    fn of(chunks: Chunks) -> Self {
        Self { chunks, clock: CycleClock::default(), polls: Polls::default() }
    }

    pub fn number(&self) -> u32 {
        self.chunks.lane()
    }

    /// Goes on in a ring's present segment. Each state since its own must stand for it.
    pub fn resume(&mut self) {
        if self.is_of_older_segment() {
            self.polls = Polls::default();
            self.chunks.resume();
        }
    }

    /// Its chunks may then be dropped, so nothing more may be written to it unless it is resumed.
    #[inline(always)]
    pub fn is_of_older_segment(&self) -> bool {
        self.chunks.is_of_older_segment()
    }

    #[inline(always)]
    fn append(&mut self, tag: u64, time: u64, body: impl FnOnce(&mut Encoder)) -> io::Result<()> {
        if self.has_polls() {
            self.end_polls_before(tag)?;
        }
        self.chunks.append(tag, time, body)
    }

    /// Says whose the records from here on are. A lane can outlive its thread and serve another.
    pub fn thread(&mut self, thread: u64) -> io::Result<()> {
        self.thread_at(thread, self.chunks.file.now())
    }

    pub(super) fn thread_at(&mut self, thread: u64, time: u64) -> io::Result<()> {
        self.append(record::THREAD, time, |body| body.int(thread))
    }

    pub fn enter(&mut self, args: Args<'_>) -> io::Result<CallId> {
        self.enter_at(args, self.chunks.file.now())
    }

    pub fn enter_at(&mut self, args: Args<'_>, time: u64) -> io::Result<CallId> {
        self.enter_with(args.function, time, |body| {
            args.values.iter().for_each(|it| body.value(it))
        })
    }

    /// For a call so short that building its values would be much of its cost. `arguments` must
    /// write one value for each of the function's parameters.
    #[inline(always)]
    pub fn enter_with(
        &mut self,
        function: Function,
        time: u64,
        arguments: impl FnOnce(&mut Encoder),
    ) -> io::Result<CallId> {
        self.append(record::ENTER, time, |body| {
            body.int(function.0.into());
            arguments(body);
        })?;
        Ok(CallId(self.chunks.lane(), self.chunks.time))
    }

    /// Reads the clock, from which [`Self::roughly_now`] then counts.
    #[inline(always)]
    pub fn now(&mut self) -> u64 {
        self.clock.read(&self.chunks.file)
    }

    /// The time for a call that even reading the clock would slow.
    #[inline(always)]
    pub fn roughly_now(&mut self) -> u64 {
        self.clock.roughly(&self.chunks.file)
    }

    /// Names the [`Stack`](crate::notes::Stack) that the latest open call came from.
    pub fn caller(&mut self, stack: u32) -> io::Result<()> {
        self.append(record::CALLER, self.chunks.time, |body| body.int(stack.into()))
    }

    /// Replaces an argument of the latest open call.
    pub fn amend(&mut self, position: usize, value: &Value) -> io::Result<()> {
        self.append(record::AMENDMENT, self.chunks.time, |body| {
            body.int(position as u64);
            body.value(value);
        })
    }

    /// Says that such an argument has the bytes that were [presumed](Value::Presumed).
    pub fn confirm(&mut self, position: usize) -> io::Result<()> {
        self.amend(position, &Value::Null)
    }

    /// Ends the latest call that is still open.
    pub fn exit(&mut self, returned: &Return) -> io::Result<()> {
        self.exit_at(returned, self.chunks.file.now())
    }

    pub fn exit_at(&mut self, returned: &Return, time: u64) -> io::Result<()> {
        self.append(record::EXIT, time, |body| body.returned(returned))
    }

    /// Ends a short call, which gives back only a status.
    #[inline(always)]
    pub fn exit_quickly(&mut self, status: i32) -> io::Result<()> {
        let time = self.roughly_now();
        self.append(record::EXIT, time, |body| body.int(status as u64))
    }

    pub fn fact(&mut self, fact: &Fact) -> io::Result<()> {
        self.fact_at(fact, self.chunks.file.now())
    }

    /// Writes a fact about an earlier moment, which must not be before the lane's last record.
    pub fn fact_at(&mut self, fact: &Fact, time: u64) -> io::Result<()> {
        self.append(fact.tag(), time, |body| fact.encode(body))
    }
}
