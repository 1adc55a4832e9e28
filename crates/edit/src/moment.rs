//! A moment between two commands, and the probes that read memory there.

use std::io;

use cltape_format::CallId;
use cltape_format::read::{Event, EventKind, Trace};
use cltape_model::{Access, Effect, Process};
use rustc_hash::FxHashSet;

use crate::{
    AddedCall, Edited, KnownContents, MemoryRange, ProcessEnd, Selection, Subset, Treatment,
};

/// A place in the order in which commands can run. A user event makes that differ from the order of
/// their calls. As a [`Selection`], it keeps all that comes before.
#[derive(Debug, Clone, Default)]
pub struct Moment {
    pub known: KnownContents,
    /// The number and the time of the last call that has been entered.
    pub(crate) call: u64,
    time: u64,
    /// The commands up to there that cannot have run.
    pub(crate) waiting: FxHashSet<CallId>,
    processes: FxHashSet<u32>,
}

/// A part of a trace, with reads added.
pub struct Probe {
    pub edited: Edited,
    pub reads: Vec<CallId>,
}

impl Moment {
    pub(crate) fn frozen(&self) -> Self {
        let (waiting, processes) = (self.waiting.clone(), self.processes.clone());
        Self { known: self.known.frozen(), waiting, processes, ..*self }
    }

    /// To be called before the event's effects are followed.
    pub(crate) fn enter(&mut self, event: &Event, process: &Process) {
        match &event.kind {
            EventKind::Enter(call) => {
                (self.call, self.time) = (call.number, call.entered());
                self.processes.insert(event.process);
            }
            EventKind::Fact(fact) => self.known.learn(fact, process),
            EventKind::Exit(_) | EventKind::Ended(_) => {}
        }
    }

    pub(crate) fn follow(&mut self, effect: &Effect, writes: &[&Access]) {
        let mut is_prompt = false;
        match effect {
            Effect::Submitted(command) if command.call.error().is_none() => {
                self.waiting.insert(command.call.id);
            }
            // A user event that fails ends the commands that it held.
            Effect::Ready(command) | Effect::Completed(command) => {
                self.waiting.remove(&command.call.id);
                is_prompt = command.call.number == self.call;
            }
            _ => {}
        }
        self.known.follow(effect, writes, is_prompt);
    }

    /// The trace up to here, with a read of each range at its end.
    pub fn probe(&self, trace: &Trace, ranges: &[MemoryRange]) -> io::Result<Probe> {
        Probe::new(trace, Subset::new(self), ranges)
    }
}

impl Probe {
    pub(crate) fn new(
        trace: &Trace,
        mut edit: Subset<'_>,
        last: &[MemoryRange],
    ) -> io::Result<Self> {
        for range in last {
            edit.add_at_end(range.process, AddedCall::Read(range.clone(), None));
        }
        Ok(Self { edited: Edited::new(trace, &mut edit)?, reads: edit.reads() })
    }
}

impl Selection for Moment {
    fn treatment(&self, call: CallId) -> Treatment {
        let stays = call.1 <= self.time && !self.waiting.contains(&call);
        if stays { Treatment::Keep } else { Treatment::Drop }
    }

    /// Nothing is compared, so the recorded results need not be copied.
    fn is_stale(&self, _call: CallId) -> bool {
        true
    }

    fn last_call(&self, process: u32) -> Option<u64> {
        self.processes.contains(&process).then_some(self.call)
    }

    fn end(&self, _process: u32) -> ProcessEnd {
        ProcessEnd::Clean
    }

    fn keeps_samples(&self) -> bool {
        false
    }
}
