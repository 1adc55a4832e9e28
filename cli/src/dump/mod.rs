//! A trace as lines, for people and for programs.

mod call;
mod fact;
mod field;
mod filter;
mod numbers;
pub mod perfetto;
mod printed;
mod value;

use std::{fmt, io};

use cltape_format::api::{Action, Arg};
use cltape_format::read::{Event, EventKind, Trace};
use cltape_model::callers::Callers;
use cltape_model::{Effect, Model};
use cltape_source::{Compiler, Inspector};
use serde::Serialize;

use call::CallLine;
use fact::FactLine;
pub use filter::{Filter, FilterOptions};
use numbers::CallNumbers;

/// Turns a trace's events into lines, in order.
struct Dumper<'t> {
    trace: &'t Trace,
    inspector: Inspector,
    model: Model,
    effects: Vec<Effect>,
    numbers: CallNumbers,
    callers: Callers,
}

#[derive(Debug, Serialize)]
pub struct EventLine {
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

/// Hands `write` the lines of the events, and between them what kernels have printed. The compiler
/// tells the parameters that the driver has not described.
pub fn each_line(
    trace: &Trace,
    compiler: &Compiler,
    filter: &mut Filter,
    mut write: impl FnMut(EventLine) -> io::Result<()>,
) -> io::Result<()> {
    let mut dumper = Dumper {
        trace,
        inspector: Inspector::new(compiler),
        effects: Vec::new(),
        numbers: CallNumbers::default(),
        model: Model::bounded(),
        callers: Callers::of(trace, |_, _| true),
    };
    let mut printed = printed::lines(trace);
    printed.retain(|line| filter.passes_process(line.process) && !filter.picks_calls());
    let mut printed = printed.into_iter().peekable();
    for event in trace.events().map(Some).chain([None]) {
        let until = event.as_ref().map_or(u64::MAX, |event| event.time);
        while let Some(line) = printed.next_if(|line| line.time <= until) {
            let subject = LineBody::Fact(FactLine::printed(line.time, &line.text));
            write(EventLine { subject, process: line.process, thread: None })?;
        }
        event.and_then(|event| dumper.line(&event, filter)).map_or(Ok(()), &mut write)?;
    }
    Ok(())
}

impl Dumper<'_> {
    /// A call has one line, at its entry.
    fn line(&mut self, event: &Event, filter: &mut Filter) -> Option<EventLine> {
        let objects = &self.model.process_or_new(event.process).objects;
        if !filter.passes(event, objects) {
            self.model.apply(event, &mut self.effects);
            return None;
        }
        // A release ends its object, so a call is described before it takes effect.
        let subject = if let EventKind::Enter(call) = &event.kind {
            self.numbers.note(call);
            let host = self.callers.get(event.process, call.stack);
            let mut line = CallLine::new(call, objects, host);
            let process = self.model.apply(event, &mut self.effects);
            line.add_effects(&self.effects);
            if call.action() == Action::SetArg
                && let Some(id) = call.args().subject()
                && let Some(kernel) = process.objects.kernel(id)
                && let Some(device) =
                    process.objects.device_of(id).and_then(|it| process.device(it))
                && let params = self.inspector.params(self.trace, kernel, device)
                && let Some(param) = params.get(call.args().int(Arg::arg_index) as usize)
            {
                line.name_argument(call, param);
            }
            LineBody::Call(line)
        } else {
            let objects = &self.model.apply(event, &mut self.effects).objects;
            LineBody::Fact(match &event.kind {
                EventKind::Fact(fact) => FactLine::new(event.time, fact, objects, &self.numbers),
                EventKind::Ended(end) => FactLine::end(event.time, *end),
                EventKind::Enter(_) | EventKind::Exit(_) => return None,
            })
        };
        let thread = Some(event.thread).filter(|_| !matches!(event.kind, EventKind::Ended(_)));
        Some(EventLine { subject, process: event.process, thread })
    }
}

impl fmt::Display for EventLine {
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
