//! A trace in the JSON of Chrome's trace events, which Perfetto opens.
//!
//! Perfetto drops a slice that overlaps another of its thread without nesting. Calls always nest.
//! Commands do not, so a queue gets several made-up threads, and what fits none of them becomes an
//! asynchronous slice, which has a track to itself.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};

use cltape_analyzer::{CommandSpan, Spans};
use cltape_format::api::names;
use cltape_format::read::{Event, EventKind, Trace};
use cltape_format::record::Fact;
use cltape_format::{Call, ObjectId, Outcome};
use cltape_model::callers::Callers;
use cltape_model::measured::{Measured, Series};
use cltape_model::residency::{Change, PoolId, ProcessId, Residency};
use cltape_model::text::Printable;
use cltape_model::{Effect, Model};
use serde::Serialize;
use serde_json::{Value, json};

use super::Filter;
use super::call::CallLine;
use crate::output;

const ROWS: usize = 8;
/// Above the id of any real thread.
const FIRST_ROW: u64 = 1 << 30;
/// The made-up process of counters that belong to no recorded one.
const MACHINE: u32 = 1 << 29;

pub fn write(trace: &Trace, filter: &mut Filter, mut out: impl Write) -> io::Result<()> {
    out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
    let mut writer =
        PerfettoWriter { out, separator: "\n", processes: HashMap::new(), rows_made: 0 };
    let (mut model, mut residency, mut spans) =
        (Model::bounded(), Residency::default(), Spans::default());
    let (mut effects, mut changes, mut ready) = (Vec::new(), Vec::new(), Vec::new());
    let callers = Callers::of(trace, |_, _| true);
    for event in trace.events() {
        let objects = &model.process_or_new(event.process).objects;
        let passes = filter.passes(&event, objects);
        let call = match &event.kind {
            EventKind::Enter(call) if passes => {
                let host = callers.get(event.process, call.stack);
                Some((call, CallLine::new(call, objects, host)))
            }
            _ => None,
        };
        let process = model.apply(&event, &mut effects);
        let id = ProcessId { trace: 0, number: event.process };
        residency.apply((id, process), &event, &effects, &|_, _| None, &mut changes);
        if !filter.passes_process(id.number) {
            continue;
        }
        if let Some((call, mut line)) = call {
            line.add_effects(&effects);
            writer.call(&event, call, &line)?;
        }
        effects.retain(|effect| passes || !matches!(effect, Effect::Submitted(_)));
        spans.apply(id, &event, &effects, |span| ready.push(span));
        ready.drain(..).try_for_each(|span| writer.command(id.number, &span))?;
        changes.iter().try_for_each(|change| writer.count(&event, change, &residency))?;
        writer.mark_life(&event)?;
    }
    writer.measured(&Measured::of(trace), filter)?;
    writer.out.write_all(b"\n]}\n")
}

#[derive(Serialize)]
struct TraceEvent<'a, A> {
    ph: &'a str,
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    cat: &'a str,
    pid: u32,
    tid: u64,
    /// In microseconds.
    ts: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id2: Option<Value>,
    args: A,
}

impl<'a, A> TraceEvent<'a, A> {
    fn new(ph: &'a str, name: &'a str, (pid, tid): (u32, u64), time: u64, args: A) -> Self {
        let ts = microseconds(time);
        Self { ph, name, cat: "", pid, tid, ts, dur: None, id2: None, args }
    }
}

struct PerfettoWriter<W> {
    out: W,
    separator: &'static str,
    processes: HashMap<u32, ProcessRows>,
    rows_made: u64,
}

#[derive(Default)]
struct ProcessRows {
    threads: HashSet<u64>,
    /// For each queue, its rows' thread ids and when their last slices end.
    queues: HashMap<Option<ObjectId>, Vec<(u64, u64)>>,
    asked: HashMap<PoolId, u64>,
}

impl<W: Write> PerfettoWriter<W> {
    fn emit(&mut self, event: &TraceEvent<impl Serialize>) -> io::Result<()> {
        let json = output::harmless(serde_json::to_string(event)?);
        write!(self.out, "{}{json}", std::mem::replace(&mut self.separator, ",\n"))
    }

    fn name(&mut self, what: &str, track: (u32, u64), name: &str) -> io::Result<()> {
        let args = json!({"name": Printable(name).to_string()});
        self.emit(&TraceEvent::new("M", what, track, 0, args))
    }

    fn call(&mut self, event: &Event, call: &Call, line: &CallLine) -> io::Result<()> {
        let track = (event.process, event.thread);
        if self.processes.entry(event.process).or_default().threads.insert(event.thread) {
            self.name("thread_name", track, "calls of thread")?;
        }
        let (ph, dur) = match call.outcome {
            Outcome::Returned { time, .. } => ("X", Some(time.saturating_sub(event.time))),
            Outcome::Unfinished => ("B", None),
            Outcome::Lost => ("X", Some(0)),
        };
        let name = match call.error() {
            Some(code) => format!("{} = {}", call.function, names::status(code)),
            None => call.function.to_string(),
        };
        let slice = TraceEvent::new(ph, &name, track, event.time, line);
        self.emit(&TraceEvent { cat: "call", dur: dur.map(microseconds), ..slice })
    }

    fn command(&mut self, process: u32, span: &CommandSpan) -> io::Result<()> {
        let (command, name) = (&span.command, Printable(span.name()).to_string());
        let args = json!({
            "call": command.call.number,
            "queue": command.queue.map(|queue| queue.to_string()),
            "bytes": command.transferred(),
            "shown": span.basis.to_string(),
        });
        let slice = |ph, row, time| TraceEvent {
            cat: "command",
            ..TraceEvent::new(ph, &name, (process, row), time, &args)
        };
        if let Some(row) = self.row_for(process, span)? {
            let dur = Some(microseconds(span.end - span.start));
            return self.emit(&TraceEvent { dur, ..slice("X", row, span.start) });
        }
        [("b", span.start), ("e", span.end)].into_iter().try_for_each(|(ph, time)| {
            let id2 = Some(json!({"local": format!("{:#x}", command.call.number)}));
            self.emit(&TraceEvent { id2, ..slice(ph, FIRST_ROW, time) })
        })
    }

    /// Claims the span's time on one of its queue's rows.
    fn row_for(&mut self, process: u32, span: &CommandSpan) -> io::Result<Option<u64>> {
        let command = &span.command;
        let queues = &mut self.processes.entry(process).or_default().queues;
        let rows = queues.entry(command.queue).or_default();
        // Times are read back from decimal fractions, so slices that touch might overlap.
        if let Some((row, end)) = rows.iter_mut().find(|(_, end)| *end < span.start) {
            *end = span.end;
            return Ok(Some(*row));
        }
        if rows.len() == ROWS {
            return Ok(None);
        }
        self.rows_made += 1;
        let row = FIRST_ROW + self.rows_made;
        rows.push((row, span.end));
        let queue = command.queue.map_or("?".to_owned(), |queue| queue.to_string());
        let device = command.device.map(|id| format!(" on device {id}")).unwrap_or_default();
        let name = format!("queue {queue}{device}, row {}", rows.len());
        self.name("thread_name", (process, row), &name).map(|()| Some(row))
    }

    fn count(&mut self, event: &Event, change: &Change, residency: &Residency) -> io::Result<()> {
        let pool = change.resident().pool;
        let asked = &mut self.processes.entry(event.process).or_default().asked;
        let bytes = asked.entry(pool).or_default();
        *bytes = change.applied_to(*bytes);
        let (bytes, device) = (*bytes, residency.pool(pool).device.id);
        self.counter(event.process, &format!("asked of device {device}"), event.time, bytes)
    }

    fn counter(&mut self, process: u32, name: &str, time: u64, bytes: u64) -> io::Result<()> {
        self.emit(&TraceEvent::new("C", name, (process, 0), time, json!({"bytes": bytes})))
    }

    /// Names a process as it starts, and tells how it ends.
    fn mark_life(&mut self, event: &Event) -> io::Result<()> {
        match &event.kind {
            EventKind::Fact(fact) => {
                let Fact::Process(facts) = &**fact else { return Ok(()) };
                let name = format!("{} (pid {})", facts.program().unwrap_or("?"), facts.pid);
                self.name("process_name", (event.process, 0), &name)
            }
            EventKind::Ended(end) => {
                self.processes.remove(&event.process);
                self.rows_made += 1;
                let track = (event.process, FIRST_ROW + self.rows_made);
                self.name("thread_name", track, "end")?;
                self.emit(&TraceEvent::new("i", &end.to_string(), track, event.time, json!({})))
            }
            _ => Ok(()),
        }
    }

    fn measured(&mut self, measured: &Measured, filter: &Filter) -> io::Result<()> {
        let mut all: Vec<(u32, String, &Series)> = Vec::new();
        all.extend(measured.resident.iter().map(|(&pid, series)| (pid, "the host".into(), series)));
        for used in &measured.cards {
            let address = used.card.pci.as_ref().or(used.card.uuid.as_ref());
            let card = format!("{} {}", used.card.name, address.map_or("", String::as_str));
            all.extend(used.processes.iter().map(|(&pid, series)| (pid, card.clone(), series)));
            all.extend(used.total.iter().map(|series| (MACHINE, card.clone(), series)));
        }
        all.retain(|&(process, ..)| process == MACHINE || filter.passes_process(process));
        if all.iter().any(|&(process, ..)| process == MACHINE) {
            self.name("process_name", (MACHINE, 0), "all programs")?;
        }
        for (process, place, series) in all {
            let name = format!("measured on {} ({})", Printable(place.trim()), series.source);
            for sample in series.samples() {
                self.counter(process, &name, sample.time, sample.bytes)?;
            }
        }
        Ok(())
    }
}

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1000.0
}
