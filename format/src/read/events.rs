//! All lanes merged by time, and their calls numbered.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::lane::{Item, LaneReader};
use super::{Flaw, Trace};
use crate::Call;
use crate::api::Action;
use crate::facts::End;
use crate::limits::{self, Passed};
use crate::record::Fact;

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
struct Lane<'t> {
    reader: LaneReader<'t>,
    process: u32,
    thread: u64,
    calls: Vec<Rc<Call>>,
}

#[derive(Debug, Default)]
struct Process {
    open_lanes: usize,
    end: End,
    /// What `record` saw, which stands in a lane of its own.
    witnessed: Option<End>,
    has_ended: bool,
}

impl Process {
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
    lanes: Vec<Lane<'t>>,
    /// Each unfinished lane, by the time of its next item.
    order: BinaryHeap<Reverse<(u64, usize)>>,
    processes: FxHashMap<u32, Process>,
    ended: Option<Event>,
    calls: u64,
    trace: &'t Trace,
    /// What the calls so far have added to what they released.
    references: u64,
}

impl<'t> Events<'t> {
    pub(super) fn new(trace: &'t Trace, only: Option<u32>) -> Self {
        let (lanes, order, processes) = Default::default();
        let mut events =
            Self { lanes, order, processes, ended: None, calls: 0, trace, references: 0 };
        let wanted = (only.unwrap_or(0), 0)..=(only.unwrap_or(u32::MAX), u32::MAX);
        for (&(process, lane), chunks) in trace.lanes.range(wanted) {
            let mut reader = LaneReader::new(trace, lane, chunks);
            let Some(time) = reader.peek() else { continue };
            events.order.push(Reverse((time, events.lanes.len())));
            let state = events.processes.entry(process).or_default();
            state.open_lanes += 1;
            state.witnessed = reader.next_end().or(state.witnessed);
            events.lanes.push(Lane { reader, process, thread: 0, calls: Vec::new() });
        }
        events
    }
}

fn references_added(call: &Call) -> i64 {
    let Some(returned) = call.returned() else { return 0 };
    match call.action() {
        Action::Retain | Action::Allocate(_) => 1,
        Action::Release | Action::Free => -1,
        // These name the same few objects again and again.
        Action::Enumerate => 0,
        _ => {
            let outputs = returned.outputs.iter().map(|(_, value)| value).chain([&returned.result]);
            outputs
                .map(|value| value.object().iter().count() + value.objects().count())
                .sum::<usize>() as i64
        }
    }
}

impl Iterator for Events<'_> {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        loop {
            if let Some(ended) = self.ended.take() {
                return Some(ended);
            }
            if self.references > limits::REFERENCES {
                self.trace.note(Flaw::Beyond(Passed::References));
                self.lanes.iter_mut().for_each(|lane| lane.reader.stop());
                self.references = 0;
            }
            let mut first = self.order.peek_mut()?;
            let lane = &mut self.lanes[first.0.1];
            let (time, item) = lane.reader.take()?;
            let kind = match item {
                Item::Enter(mut call) => {
                    self.calls += 1;
                    Rc::make_mut(&mut call).number = self.calls;
                    self.references =
                        self.references.saturating_add_signed(references_added(&call));
                    lane.calls.extend(call.returned().map(|_| Rc::clone(&call)));
                    Some(EventKind::Enter(call))
                }
                Item::Exit => lane.calls.pop().map(EventKind::Exit),
                Item::Thread(thread) => {
                    lane.thread = thread;
                    None
                }
                Item::Fact(fact) => match *fact {
                    // Destructors can still call OpenCL after a process has reported its end.
                    Fact::End(end) => {
                        self.processes.entry(lane.process).or_default().end.merge(end);
                        None
                    }
                    _ => Some(EventKind::Fact(fact)),
                },
            };
            let event = |kind, lane: &Lane<'_>| Event {
                time,
                process: lane.process,
                thread: lane.thread,
                lane: lane.reader.lane,
                kind,
            };
            if let Some(next) = lane.reader.peek() {
                first.0.0 = next;
            } else {
                PeekMut::pop(first);
                let process = self.processes.entry(lane.process).or_default();
                process.open_lanes -= 1;
                process.witnessed.take_if(|_| lane.thread == 0);
                if process.is_over() && !std::mem::replace(&mut process.has_ended, true) {
                    process.end.merge(process.witnessed.unwrap_or_default());
                    self.ended = Some(event(EventKind::Ended(process.end), lane));
                }
            }
            if let Some(kind) = kind {
                return Some(event(kind, lane));
            }
        }
    }
}
