//! The launches of a trace: listing them, and finding one by its number or its kernel.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::str::FromStr;

use cltape_format::read::Trace;
use cltape_model::text::{Count, Grouped, Printable, list};
use cltape_model::{Command, Device, Effect, Launch, Model, Process, TypedParam, dimensions};
use cltape_source::Inspector;
use serde::Serialize;
use tabwriter::TabWriter;

use crate::{Error, Result};

/// More launches than this are folded by kernel.
const LISTED: usize = 40;

/// `412`, or `scale:3` for a kernel's third launch.
#[derive(Debug, Clone)]
pub struct LaunchName {
    kernel: Option<String>,
    number: u64,
}

/// A launch, with the model as it is after its call.
#[derive(Clone, Copy)]
pub struct FoundLaunch<'a> {
    pub launch: &'a Launch,
    pub command: &'a Rc<Command>,
    pub process: &'a Process,
    pub process_number: u32,
}

#[derive(Debug, Serialize)]
pub struct LaunchList {
    launches: Vec<ListedLaunch>,
    #[serde(skip)]
    is_folded: bool,
}

#[derive(Debug, Serialize)]
struct ListedLaunch {
    launch: u64,
    call: u64,
    kernel: String,
    global_size: Vec<u64>,
    local_size: Option<Vec<u64>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    failed: bool,
}

impl From<u64> for LaunchName {
    fn from(number: u64) -> Self {
        Self { kernel: None, number }
    }
}

impl FromStr for LaunchName {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let (kernel, number) = text.rsplit_once(':').map_or((None, text), |it| (Some(it.0), it.1));
        let number = number.trim().replace(',', "").parse();
        let number =
            number.map_err(|_| "give a launch's number, or KERNEL:N for a kernel's Nth")?;
        Ok(Self { kernel: kernel.map(|name| name.trim().to_owned()), number })
    }
}

impl FoundLaunch<'_> {
    pub fn device(&self) -> Option<&Rc<Device>> {
        self.process.device(self.command.device?)
    }

    pub fn params(&self, trace: &Trace, inspector: &Inspector) -> Rc<[TypedParam]> {
        self.device().map(|it| inspector.params(trace, &self.launch.kernel, it)).unwrap_or_default()
    }
}

/// Shows `visit` each launch in order, until it gives an answer.
pub fn each_launch<T>(
    trace: &Trace,
    mut visit: impl FnMut(FoundLaunch<'_>) -> Option<T>,
) -> Option<T> {
    let (mut model, mut effects) = (Model::bounded(), Vec::new());
    trace.events().find_map(|event| {
        let (process, process_number) = (model.apply(&event, &mut effects), event.process);
        let Effect::Submitted(command) = effects.first()? else { return None };
        let found = |launch| FoundLaunch { launch, command, process, process_number };
        command.launches.iter().map(found).find_map(&mut visit)
    })
}

/// How often each kernel was launched.
#[derive(Default)]
struct LaunchCounts(BTreeMap<Rc<str>, u64>);

impl LaunchCounts {
    /// Returns the launch's place among its kernel's, from 1.
    fn add(&mut self, kernel: &Rc<str>) -> u64 {
        *self.0.entry(Rc::clone(kernel)).and_modify(|count| *count += 1).or_insert(1)
    }

    fn no_launch(&self, number: u64) -> Error {
        Error::Request(match self.0.values().sum() {
            0 => "the trace has no launch".to_owned(),
            count => format!(
                "there is no launch {number}: the trace has {}, numbered from 1",
                Count(count, "launch")
            ),
        })
    }

    fn no_kernel(&self, name: &str) -> Error {
        let names = list(self.0.keys().map(|name| format!("`{name}`")), 20);
        match self.0.is_empty() {
            true => self.no_launch(1),
            false => Error::Request(format!("no kernel `{name}` is launched; there are {names}")),
        }
    }
}

impl LaunchName {
    pub fn find<T>(&self, trace: &Trace, mut take: impl FnMut(FoundLaunch<'_>) -> T) -> Result<T> {
        let mut counts = LaunchCounts::default();
        let found = each_launch(trace, |found| {
            let (launch, nth) = (found.launch, counts.add(&found.launch.kernel.name));
            let is_named = match &self.kernel {
                Some(kernel) => **kernel == *launch.kernel.name && nth == self.number,
                None => launch.number == self.number,
            };
            is_named.then(|| take(found))
        });
        found.ok_or_else(|| match self.kernel.as_deref().map(|name| (name, counts.0.get(name))) {
            None => counts.no_launch(self.number),
            Some((name, None)) => counts.no_kernel(name),
            Some((name, Some(&count))) => Error::Request(format!(
                "there is no launch {name}:{}: kernel `{name}` has {}, numbered from 1",
                self.number,
                Count(count, "launch")
            )),
        })
    }
}

/// The numbers of the calls from the first of these launches to the last, and of the launches that
/// those calls make. The range may be open at its end.
pub fn calls_of(trace: &Trace, wanted: &RangeInclusive<u64>) -> Result<[RangeInclusive<u64>; 2]> {
    let (mut counts, mut first, mut last) = (LaunchCounts::default(), None, (0, 0));
    each_launch(trace, |FoundLaunch { launch, command, .. }| {
        counts.add(&launch.kernel.name);
        if wanted.contains(&launch.number) {
            let siblings = command.launches.iter().map(|it| (command.call.number, it.number));
            (first, last) = (first.or(siblings.clone().min()), siblings.max().unwrap_or(last));
        }
        (launch.number >= *wanted.end()).then_some(())
    });
    match first {
        None => Err(counts.no_launch(*wanted.start())),
        Some(_) if last.1 < *wanted.end() && *wanted.end() != u64::MAX => {
            Err(counts.no_launch(*wanted.end()))
        }
        Some(first) => Ok([first.0..=last.0, first.1..=last.1]),
    }
}

impl LaunchList {
    /// Those of one kernel are never folded.
    pub fn of(trace: &Trace, kernel: Option<&str>, lists_all: bool) -> Result<Self> {
        let (mut launches, mut counts) = (Vec::new(), LaunchCounts::default());
        each_launch::<()>(trace, |FoundLaunch { launch, command, .. }| {
            counts.add(&launch.kernel.name);
            if kernel.is_none_or(|name| *name == *launch.kernel.name) {
                launches.push(ListedLaunch {
                    launch: launch.number,
                    call: command.call.number,
                    kernel: launch.kernel.name.to_string(),
                    global_size: launch.global_size(),
                    local_size: launch.local_size(),
                    failed: command.call.error().is_some(),
                });
            }
            None
        });
        match kernel {
            Some(name) if launches.is_empty() => Err(counts.no_kernel(name)),
            _ => {
                let is_folded = launches.len() > LISTED && kernel.is_none() && !lists_all;
                Ok(Self { launches, is_folded })
            }
        }
    }

    fn rows(&self) -> Vec<String> {
        let row = |it: &ListedLaunch| {
            let ListedLaunch { launch, call, kernel, .. } = it;
            let failed = if it.failed { "\tfailed" } else { "" };
            format!("{launch}\t{call}\t{}\t{}{failed}", Printable(kernel), it.sizes())
        };
        let heading = "launch\tcall\tkernel\tglobal size\tlocal size".to_owned();
        [heading].into_iter().chain(self.launches.iter().map(row)).collect()
    }

    fn folded_rows(&self) -> Vec<String> {
        let mut kernels = BTreeMap::<_, Vec<_>>::new();
        self.launches.iter().for_each(|it| kernels.entry(&it.kernel).or_default().push(it));
        let mut kernels: Vec<_> = kernels.into_values().collect();
        kernels.sort_by_key(|launches| launches[0].launch);
        let row = |all: Vec<&ListedLaunch>| {
            let (first, last) = (all[0], all[all.len() - 1].launch);
            let is_steady = |it: &&ListedLaunch| it.sizes() == first.sizes();
            let sizes = if all.iter().all(is_steady) { first.sizes() } else { "varies\t".into() };
            let (kernel, count) = (Printable(&first.kernel), Grouped(all.len() as u64));
            let failed =
                all.iter().find(|it| it.failed).map(|it| format!("\t{} failed", it.launch));
            format!(
                "{kernel}\t{count}\t{}\t{last}\t{sizes}{}",
                first.launch,
                failed.unwrap_or_default()
            )
        };
        let heading = "kernel\tlaunches\tfirst\tlast\tglobal size\tlocal size".to_owned();
        [heading].into_iter().chain(kernels.into_iter().map(row)).collect()
    }
}

impl ListedLaunch {
    fn sizes(&self) -> String {
        let local = self.local_size.as_deref().map_or("any".into(), dimensions);
        format!("{}\t{local}", dimensions(&self.global_size))
    }
}

impl fmt::Display for LaunchList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.launches.is_empty() {
            return writeln!(f, "the trace has no launch");
        }
        let rows = if self.is_folded { self.folded_rows() } else { self.rows() };
        let mut table = TabWriter::new(Vec::new());
        writeln!(table, "{}", rows.join("\n")).map_err(|_| fmt::Error)?;
        f.write_str(&String::from_utf8_lossy(&table.into_inner().map_err(|_| fmt::Error)?))?;
        let lists = if self.is_folded { "--kernel NAME or --all lists them, and " } else { "" };
        let count = Count(self.launches.len() as u64, "launch");
        writeln!(f, "{count}; {lists}--launch N or KERNEL:N opens one")
    }
}
