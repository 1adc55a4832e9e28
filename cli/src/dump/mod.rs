//! A trace as lines, for people and for programs.

mod call;
mod fact;
mod field;
mod filter;
mod numbers;
pub mod perfetto;
mod printed;
mod value;

use std::fmt;

use cltape_format::read::{Event, EventKind, Trace};
use cltape_model::callers::Callers;
use cltape_model::{Effect, Model, Objects};
use serde::Serialize;

use call::CallLine;
use fact::FactLine;
pub use filter::{Filter, FilterOptions};
use numbers::CallNumbers;
use printed::PrintedLines;

/// Turns a trace's events into lines, in order.
#[derive(Debug, Default)]
pub struct Dump {
    model: Model,
    effects: Vec<Effect>,
    numbers: CallNumbers,
    callers: Callers,
    printed: PrintedLines,
}

#[derive(Debug, Serialize)]
pub struct DumpLine {
    #[serde(flatten)]
    subject: LineBody,
    process: u32,
    /// `None` for an end and for what was printed, which are the whole process's.
    thread: Option<u64>,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
enum LineBody {
    Call(CallLine),
    Fact(FactLine),
}

impl Dump {
    pub fn of(trace: &Trace) -> Self {
        Self {
            model: Model::bounded(),
            callers: Callers::of(trace, |_, _| true),
            printed: PrintedLines::of(trace),
            ..Self::default()
        }
    }

    /// What kernels have printed up to an event, or with none to the end, and then its own line.
    pub fn lines(
        &mut self,
        event: Option<&Event>,
        filter: &mut Filter,
    ) -> impl Iterator<Item = DumpLine> + use<> {
        let printed = self.printed.take_until(event.map_or(u64::MAX, |event| event.time));
        let printed =
            printed.filter(|line| filter.passes_process(line.process) && !filter.picks_calls());
        let printed = printed.map(|line| DumpLine {
            subject: LineBody::Fact(FactLine::printed(line.time, &line.text)),
            process: line.process,
            thread: None,
        });
        printed
            .collect::<Vec<_>>()
            .into_iter()
            .chain(event.and_then(|event| self.line(event, filter)))
    }

    /// A call has one line, at its entry.
    fn line(&mut self, event: &Event, filter: &mut Filter) -> Option<DumpLine> {
        let no_objects = Objects::default();
        if !filter.passes(event, self.objects(event).unwrap_or(&no_objects)) {
            self.model.apply(event, &mut self.effects);
            return None;
        }
        // A release ends its object, so a call is described before it takes effect.
        let mut subject = match &event.kind {
            EventKind::Enter(call) => {
                self.numbers.note(call);
                let objects = self.objects(event).unwrap_or(&no_objects);
                let host = self.callers.get(event.process, call.stack);
                Some(LineBody::Call(CallLine::new(call, objects, host)))
            }
            EventKind::Ended(end) => Some(LineBody::Fact(FactLine::end(event.time, *end))),
            EventKind::Exit(_) | EventKind::Fact(_) => None,
        };
        self.model.apply(event, &mut self.effects);
        if let Some(LineBody::Call(line)) = &mut subject {
            line.add_effects(&self.effects);
        } else if let EventKind::Fact(fact) = &event.kind {
            let objects = self.objects(event).unwrap_or(&no_objects);
            subject = Some(LineBody::Fact(FactLine::new(event.time, fact, objects, &self.numbers)));
        }
        let thread = Some(event.thread).filter(|_| !matches!(event.kind, EventKind::Ended(_)));
        Some(DumpLine { subject: subject?, process: event.process, thread })
    }

    fn objects(&self, event: &Event) -> Option<&Objects> {
        Some(&self.model.process(event.process)?.objects)
    }
}

impl fmt::Display for DumpLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (number, time, exit, body): (_, _, _, &dyn fmt::Display) = match &self.subject {
            LineBody::Call(line) => (line.call.to_string(), line.entered, line.exited, line),
            LineBody::Fact(line) => (String::new(), line.time, None, line),
        };
        let (time, exit) = (seconds(time), exit.map(seconds).unwrap_or_default());
        let thread = self.thread.map(|thread| format!("t{thread}")).unwrap_or_default();
        write!(f, "{number:>7} {time:>10} {exit:>10} p{} {thread:<8} {body}", self.process)
    }
}

fn seconds(nanoseconds: u64) -> String {
    format!("{}.{:06}", nanoseconds / 1_000_000_000, nanoseconds / 1000 % 1_000_000)
}
