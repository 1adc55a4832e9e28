//! All lanes merged by time, and their calls numbered.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::call_pool::CallPool;
use super::lane::{LaneItem, LaneReader};
use super::{Flaw, Trace};
use crate::api::Action;
use crate::facts::End;
use crate::limits::{self, ExceededLimit};
use crate::record::Fact;
use crate::{Call, Value};

#[derive(Debug, Clone)]
pub struct Event {
    /// Nanoseconds since the trace began.
    pub time: u64,
    /// The process's number in the trace, from 1.
    pub process: u32,
    /// The system's id of the thread.
    pub thread: u64,
    /// The lane that holds it.
    pub lane: u32,
    pub kind: EventKind,
}

#[derive(Debug, Clone)]
pub enum EventKind {
    /// A call is entered. It comes with its outcome, although that lies ahead.
    Enter(Rc<Call>),
    Exit(Rc<Call>),
    /// Never [`Fact::End`], which arrives as [`Self::Ended`].
    Fact(Box<Fact>),
    /// Each process's last event, whether or not its end was recorded.
    Ended(End),
}

#[derive(Debug)]
struct LaneState<'t> {
    reader: LaneReader<'t>,
    process: u32,
    thread: u64,
    calls: Vec<Rc<Call>>,
}

#[derive(Debug, Default)]
struct ProcessLanes {
    open_lanes: usize,
    end: End,
    /// What `record` saw, which stands in a lane of its own.
    witnessed: Option<End>,
    has_ended: bool,
}

impl ProcessLanes {
    /// `record` learns of an exit late, by when another process may have taken the memory. So an
    /// exit that the process reported itself counts from the process's own last record.
    fn is_over(&self) -> bool {
        let confirms_exit = |seen: End| End { exit_code: None, ..seen } == End::default();
        match self.open_lanes {
            0 => true,
            1 => self.end.exit_code.is_some() && self.witnessed.is_some_and(confirms_exit),
            _ => false,
        }
    }
}

/// The events of a trace, read as a stream: it holds one chunk for each lane.
#[derive(Debug)]
pub struct Events<'t> {
    lanes: Vec<LaneState<'t>>,
    /// The lane whose item comes next.
    first: Option<usize>,
    /// Each other unfinished lane, by the time of its next item.
    order: BinaryHeap<Reverse<(u64, usize)>>,
    processes: FxHashMap<u32, ProcessLanes>,
    ended: Option<Event>,
    calls: u64,
    trace: &'t Trace,
    /// What the calls so far have added to what they released.
    references: u64,
    pool: CallPool,
}

impl Trace {
    /// All that happened, in order.
    pub fn events(&self) -> Events<'_> {
        Events::new(self, None)
    }

    /// Whether two threads of a process may have made calls at the same time. A lane passes to
    /// another thread only when its own has ended.
    pub fn has_threads(&self) -> bool {
        let own_lanes = |it: &ProcessLanes| it.open_lanes - usize::from(it.witnessed.is_some());
        self.events().processes.values().any(|process| own_lanes(process) > 1)
    }

    /// What one process did. Its calls are numbered among themselves.
    pub fn events_of(&self, process: u32) -> Events<'_> {
        Events::new(self, Some(process))
    }
}

impl<'t> Events<'t> {
    fn new(trace: &'t Trace, only: Option<u32>) -> Self {
        let (lanes, first, order, processes, ended, calls, references, pool) = Default::default();
        let mut events =
            Self { lanes, first, order, processes, ended, calls, trace, references, pool };
        let wanted = (only.unwrap_or(0), 0)..=(only.unwrap_or(u32::MAX), u32::MAX);
        for (&(process, lane), chunks) in trace.lanes.range(wanted) {
            let mut reader = LaneReader::new(trace, lane, chunks);
            let Some(time) = reader.peek(&mut events.pool) else { continue };
            events.order.push(Reverse((time, events.lanes.len())));
            let state = events.processes.entry(process).or_default();
            state.open_lanes += 1;
            state.witnessed = reader.next_end().or(state.witnessed);
            events.lanes.push(LaneState { reader, process, thread: 0, calls: Vec::new() });
        }
        events.first = events.order.pop().map(|Reverse((_, index))| index);
        events
    }

    /// About how many bytes of records are still to be read. It looks at every chunk's size.
    pub fn bytes_left(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.reader.bytes_left()).sum()
    }

    #[cold]
    fn stop_at_limit(&mut self) {
        self.trace.note(Flaw::Beyond(ExceededLimit::References));
        self.lanes.iter_mut().for_each(|lane| lane.reader.stop());
        self.references = 0;
    }

    /// Hands the turn to the earliest lane, given the time of this one's next item.
    fn pass_turn(&mut self, index: usize, next: u64) {
        if let Some(mut earliest) = self.order.peek_mut() {
            self.first = Some(std::mem::replace(&mut earliest.0, (next, index)).1);
        }
    }

    /// The lane's last item came at `time`, which may be its process's end.
    #[cold]
    fn close_lane(&mut self, index: usize, time: u64) {
        self.first = self.order.pop().map(|Reverse((_, index))| index);
        let lane = &self.lanes[index];
        let process = self.processes.entry(lane.process).or_default();
        process.open_lanes -= 1;
        process.witnessed.take_if(|_| lane.thread == 0);
        if process.is_over() && !std::mem::replace(&mut process.has_ended, true) {
            process.end.merge(process.witnessed.unwrap_or_default());
            self.ended = Some(lane.event(time, EventKind::Ended(process.end)));
        }
    }
}

impl LaneState<'_> {
    #[inline(always)]
    fn event(&self, time: u64, kind: EventKind) -> Event {
        Event { time, process: self.process, thread: self.thread, lane: self.reader.lane, kind }
    }
}

#[inline(always)]
fn references_added(call: &Call) -> i64 {
    let Some(returned) = call.returned() else { return 0 };
    let objects = |value: &Value| value.named_objects().count();
    match call.action() {
        Action::Retain | Action::Allocate(_) => 1,
        Action::Release | Action::Free => -1,
        // These name the same few objects again and again.
        Action::Enumerate => 0,
        _ => {
            let outputs = returned.outputs.iter().map(|(_, value)| objects(value));
            (objects(&returned.result) + outputs.sum::<usize>()) as i64
        }
    }
}

impl Iterator for Events<'_> {
    type Item = Event;

    #[inline]
    fn next(&mut self) -> Option<Event> {
        loop {
            if self.ended.is_some() {
                return self.ended.take();
            }
            if self.references > limits::REFERENCES {
                self.stop_at_limit();
            }
            let index = self.first?;
            let lane = &mut self.lanes[index];
            let (time, item) = lane.reader.take()?;
            let kind = match item {
                LaneItem::Enter(mut call) => {
                    self.calls += 1;
                    Rc::get_mut(&mut call)?.number = self.calls;
                    self.references =
                        self.references.saturating_add_signed(references_added(&call));
                    if call.returned().is_some() {
                        lane.calls.push(Rc::clone(&call));
                    }
                    Some(EventKind::Enter(call))
                }
                LaneItem::Exit { is_small } => lane.calls.pop().map(|call| {
                    if is_small {
                        self.pool.keep(&call);
                    }
                    EventKind::Exit(call)
                }),
                LaneItem::Thread(thread) => {
                    lane.thread = thread;
                    None
                }
                LaneItem::Fact(fact) => match *fact {
                    // Destructors can still call OpenCL after a process has reported its end.
                    Fact::End(end) => {
                        self.processes.entry(lane.process).or_default().end.merge(end);
                        None
                    }
                    _ => Some(EventKind::Fact(fact)),
                },
            };
            match lane.reader.peek(&mut self.pool) {
                Some(next) if self.order.peek().is_some_and(|other| other.0 < (next, index)) => {
                    self.pass_turn(index, next);
                }
                Some(_) => {}
                None => self.close_lane(index, time),
            }
            if let Some(kind) = kind {
                return Some(self.lanes[index].event(time, kind));
            }
        }
    }
}
