//! What `stats` reports. These types are its JSON.

use std::cmp::Reverse;

use cltape_format::read::Trace;
use cltape_model::Model;
use cltape_model::callers::{Caller, Callers};
use cltape_model::text::{Count, Grouped, Size};
use serde::{Serialize, Serializer};

use crate::Nanos;
use crate::durations::Durations;
use crate::lines::Lines;
use crate::wall::Shares;

/// Each list has the dearest first.
#[derive(Debug, Serialize)]
pub struct Stats {
    pub trace: String,
    /// The wall time, from the start of the recording to its last record.
    pub seconds: Nanos,
    pub calls: u64,
    pub processes: u64,
    pub split: Split,
    pub devices: Vec<DeviceTime>,
    pub functions: Vec<FunctionTime>,
    pub kernels: Vec<KernelTime>,
    pub transfers: Vec<TransferTime>,
    pub advice: Vec<Advice>,
    /// What the trace does not tell, in sentences.
    pub not_known: Vec<String>,
}

/// The parts add up to the wall time. In JSON it is each part's time under its key.
#[derive(Debug)]
pub struct Split(pub [Part; 8]);

/// One part of a [`Split`].
#[derive(Debug, Clone, Copy)]
pub struct Part {
    /// Its name in the JSON.
    pub key: &'static str,
    pub label: &'static str,
    /// The function that has most of its time.
    pub mostly: Option<&'static str>,
    pub time: Nanos,
}

#[derive(Debug, Serialize)]
pub struct DeviceTime {
    pub device: String,
    /// Its launches and transfers, and how many of them it has timed.
    pub commands: u64,
    pub timed: u64,
    /// How long it ran at least one of those.
    pub busy: Option<Nanos>,
}

#[derive(Debug, Serialize)]
pub struct Times {
    /// How many had a known duration. The other figures are of those, and 0 without any.
    pub timed: u64,
    pub seconds: Nanos,
    pub median: Nanos,
    pub max: Nanos,
    pub lines: Vec<HostLine>,
}

#[derive(Debug, Serialize)]
pub struct HostLine {
    pub host: Caller,
    /// One of its calls.
    pub call: u64,
    pub seconds: Nanos,
}

#[derive(Debug, Serialize)]
pub struct FunctionTime {
    pub function: &'static str,
    pub calls: u64,
    #[serde(flatten)]
    pub times: Times,
}

#[derive(Debug, Serialize)]
pub struct KernelTime {
    pub kernel: String,
    pub launches: u64,
    /// What its first launch took more than the others, if that looks like a compilation.
    pub first_launch: Option<Nanos>,
    #[serde(flatten)]
    pub times: Times,
}

#[derive(Debug, Serialize)]
pub struct TransferTime {
    pub transfer: &'static str,
    pub count: u64,
    pub bytes: u64,
    pub bytes_per_second: Option<u64>,
    #[serde(flatten)]
    pub times: Times,
}

#[derive(Debug, Serialize)]
pub struct Advice {
    pub rule: &'static str,
    /// What happens, where, and the time at stake.
    pub message: String,
    pub help: &'static str,
    /// About what following it gains.
    pub seconds: Nanos,
    pub count: u64,
    /// The first call that it is about.
    pub call: u64,
    pub lines: Vec<HostLine>,
}

/// A table of functions, kernels or transfers, as the text and the HTML report show it.
pub struct TimeTable<'a> {
    /// That of the names, those of the figures, and that of the host lines.
    pub headings: Vec<&'static str>,
    pub rows: Vec<TimeRow<'a>>,
}

pub struct TimeRow<'a> {
    pub name: &'a str,
    pub count: u64,
    pub times: &'a Times,
    /// Each as a number, where it is known, and as text.
    pub figures: Vec<(Option<u64>, String)>,
}

impl Stats {
    pub fn tables(&self) -> [TimeTable<'_>; 3] {
        let total = if self.is_estimated() { "estimate" } else { "total" };
        let functions = self.functions.iter().map(|it| it.times.row(it.function, it.calls, &[]));
        let kernels = self.kernels.iter().map(|it| {
            let text = it.first_launch.map(|time| format!("+{time}")).unwrap_or_default();
            it.times.row(&it.kernel, it.launches, &[(it.first_launch.map(|time| time.0), text)])
        });
        let transfers = self.transfers.iter().map(|it| {
            let rate = figure(it.bytes_per_second, |rate| format!("{}/s", Size(rate)));
            it.times.row(it.transfer, it.count, &[figure(Some(it.bytes), Size), rate])
        });
        let table = |first: &[_], more: &[_], rows| TimeTable {
            headings: [first, &["median", "max"], more, &["from"]].concat(),
            rows,
        };
        [
            table(&["function", "calls", "total"], &[], functions.collect()),
            table(&["kernel", "launches", total], &["first launch"], kernels.collect()),
            table(&["transfer", "count", total], &["bytes", "bandwidth"], transfers.collect()),
        ]
    }

    /// Whether durations come from waits, for want of the device's times.
    fn is_estimated(&self) -> bool {
        !self.devices.is_empty() && self.devices.iter().all(|device| device.timed == 0)
    }

    /// `was_timed` says that the recorder asked for the device's times.
    pub(crate) fn note_gaps(&mut self, trace: &Trace, model: &Model, was_timed: bool) {
        let untimed: u64 = self.devices.iter().map(|it| it.commands - it.timed).sum();
        if self.is_estimated() {
            let remedy =
                if was_timed { "The driver gives no times" } else { "Record with `--timing`" };
            self.not_known.push(format!(
                "how busy a device was, and how a wait divides among kernels, transfers and \
                 compilation. Their times are estimates from waits. {remedy}."
            ));
        } else if untimed > 0 {
            self.not_known.push(format!(
                "the times of {}, which the device did not give",
                Count(untimed, "command")
            ));
        }
        if trace.lacks_start() {
            self.not_known.push("the start of the run, which --keep-last has dropped".into());
        }
        if !trace.flaws().is_empty() {
            self.not_known.push("the rest of the run, since the trace is incomplete".into());
        }
        if let Some(call) = model.processes().find_map(|(_, process)| process.unfinished.last()) {
            self.not_known.push(format!(
                "how long {} (call {}) would have taken: it never returned, and counts until its \
                 process ended",
                call.function, call.number
            ));
        }
    }
}

impl Split {
    pub(crate) fn of(shares: &Shares, mostly: Option<&'static str>) -> Self {
        let part = |key, label, share| Part { key, label, mostly: None, time: Nanos(share as u64) };
        Self([
            part("program", "the program's own work", shares.program),
            part("builds", "builds", shares.builds),
            part("first_launches", "compiling in first launches", shares.first_launches),
            Part { mostly, ..part("other_calls", "other calls", shares.other_calls) },
            part("kernels", "waits for kernels", shares.kernels),
            part("transfers", "waits for transfers", shares.transfers),
            // Without the device's times, a wait for both cannot be divided.
            part("unsplit", "waits for kernels and transfers, not split", shares.unsplit),
            part("recording", "recording results and times", shares.recording),
        ])
    }

    /// Those that took any time, the longest first.
    pub fn largest_parts(&self) -> Vec<Part> {
        let mut parts: Vec<_> = self.0.into_iter().filter(|it| it.time.0 > 0).collect();
        parts.sort_by_key(|part| Reverse(part.time));
        parts
    }
}

impl Serialize for Split {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.map(|part| (part.key, part.time)))
    }
}

impl Part {
    /// `other calls, mostly clGetProgramInfo`
    pub fn describe(&self) -> String {
        self.mostly.map_or(self.label.to_owned(), |name| format!("{}, mostly {name}", self.label))
    }
}

impl DeviceTime {
    /// `device 0 (T4) was busy for 1.20 s, 12% of the run`
    pub fn describe(&self, wall: Nanos) -> String {
        let Self { device, commands, .. } = self;
        match self.busy {
            Some(busy) => {
                format!("{device} was busy for {busy}, {} of the run", busy.percent_of(wall))
            }
            None => format!("{device} got {}", Count(*commands, "command")),
        }
    }
}

impl Times {
    pub(crate) fn of(durations: &Durations, lines: &Lines, callers: &Callers) -> Self {
        Self {
            timed: durations.count,
            seconds: Nanos(durations.total),
            median: Nanos(durations.median()),
            max: Nanos(durations.max),
            lines: lines.named(callers),
        }
    }

    fn row<'a>(&'a self, name: &'a str, count: u64, more: &[(Option<u64>, String)]) -> TimeRow<'a> {
        let counted = match self.timed {
            timed if timed == 0 || timed == count => Grouped(count).to_string(),
            timed => format!("{} ({} timed)", Grouped(count), Grouped(timed)),
        };
        let times = [self.seconds, self.median, self.max];
        let times = times.map(|time| figure((self.timed > 0).then_some(time.0), Nanos));
        TimeRow {
            name,
            count,
            times: self,
            figures: [&[(Some(count), counted)], &times[..], more].concat(),
        }
    }

    /// The dearest host line: `solver.c:41`, with `and others` if there are any.
    pub fn place(&self) -> String {
        let Some(first) = self.lines.first() else { return String::new() };
        let host = first.describe();
        let bare = host.split_once(' ').map_or(&*host, |(_preposition, rest)| rest);
        let others = if self.lines.len() > 1 { " and others" } else { "" };
        format!("{bare}{others}")
    }
}

impl HostLine {
    /// `at solver.c:41`, or `in gemm (libblas.so)`.
    pub(crate) fn describe(&self) -> String {
        let function = self.host.function.as_deref().map(without_templates);
        Caller { function, ..self.host.clone() }.to_string()
    }
}

fn figure<D: ToString>(number: Option<u64>, show: fn(u64) -> D) -> (Option<u64>, String) {
    (number, number.map_or("-".to_owned(), |number| show(number).to_string()))
}

/// C++ names can fill several lines.
fn without_templates(name: &str) -> String {
    let mut depth = 0_usize;
    let outer = name.chars().filter(|&c| {
        let was_outside = depth == 0;
        match c {
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            _ => {}
        }
        was_outside && depth == 0
    });
    let short: String = outer.collect();
    // Rust's `<T as Trait>::f` and `operator<` are better left whole.
    if depth > 0 || name.starts_with('<') { name.to_owned() } else { short }
}
