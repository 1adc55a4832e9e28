//! The summary, for people.

use std::cmp::Reverse;
use std::fmt::{self, Display, Formatter};

use cltape_model::text::{Count, Grouped, Printable, Size};

use super::{DeviceSummary, ProcessSummary, TraceSummary};

/// A longer list of processes is cut; JSON has them all.
const PROCESSES_SHOWN: usize = 32;

const MEMORY_LIMITS: [(&str, &str); 4] = [
    ("CL_DEVICE_GLOBAL_MEM_SIZE", "global"),
    ("CL_DEVICE_MAX_MEM_ALLOC_SIZE", "in one allocation"),
    ("CL_DEVICE_LOCAL_MEM_SIZE", "local"),
    ("CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE", "constant"),
];

impl Display for TraceSummary {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { started, seconds, .. } = self;
        let (file, size) = (Printable(&self.file), Size(self.file_bytes));
        writeln!(f, "{file}: {size}, {seconds:.3} s from {started}")?;
        if self.calls == 0 {
            writeln!(f, "  No OpenCL call was recorded.")?;
        } else {
            let (calls, failed) = (Count(self.calls, "call"), Grouped(self.failed_calls));
            let processes = Count(self.processes as u64, "process");
            let launches = Count(self.launches, "launch");
            writeln!(f, "  {calls} ({failed} failed) in {processes}, {launches}")?;
            let (transferred, stored) = (Size(self.transferred_bytes), Size(self.stored_bytes));
            writeln!(f, "  {transferred} transferred, {stored} of data stored")?;
        }
        if self.repeated_calls > 0 {
            let repeats = Grouped(self.repeated_calls);
            writeln!(f, "  {repeats} of the calls repeat a poll, and are only counted.")?;
        }
        if self.lacks_start {
            writeln!(f, "  It holds only the end of the run: --keep-last has dropped the start.")?;
        }
        for process in self.process_list.iter().take(PROCESSES_SHOWN) {
            write!(f, "\n{process}")?;
        }
        if let Some(more @ 1..) = self.process_list.len().checked_sub(PROCESSES_SHOWN) {
            writeln!(f, "\n… and {more} more, which --format json lists")?;
        }
        for device in &self.devices {
            write!(f, "\n{device}")?;
        }
        for card in &self.cards {
            write!(f, "\n{card}")?;
        }
        let mut functions: Vec<_> = self.functions.iter().collect();
        functions.sort_by_key(|&(_, calls)| Reverse(calls));
        let functions =
            functions.iter().map(|(name, calls)| format!("{:>11}  {name}", Grouped(**calls)));
        section(f, "Calls", functions)?;
        self.write_cautions(f)
    }
}

impl TraceSummary {
    fn write_cautions(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let unfinished = self.unfinished.iter().map(|call| {
            format!("call {}, {}, in process {}", call.call, call.function, call.process)
        });
        section(f, "Unfinished", unfinished)?;
        let unreplayable = self.unreplayable.iter().map(|(function, work)| {
            let calls = Count(work.calls, "call");
            format!("{function} ({calls}, from call {}): {}", work.first_call, work.reason)
        });
        section(f, "Cannot be replayed", unreplayable)?;
        let unknown = self.unknown_extensions.iter().map(|(name, &was_found)| {
            let note = if was_found { "calls to it are not recorded" } else { "no driver had it" };
            format!("{name}: {note}")
        });
        section(f, "Extension functions that cltape does not know", unknown)?;
        section(f, "Flaws", self.flaws.iter().cloned())
    }
}

impl Display for ProcessSummary {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { process, calls, facts, end, resident_peak } = self;
        writeln!(f, "Process {process}: {}", Printable(&facts.command.join(" ")))?;
        row(f, "end", format_args!("{end}, after {}", Count(*calls, "call")))?;
        row(f, "where", format_args!("pid {} on {}, {}", facts.pid, facts.host, facts.system))?;
        if let Some(peak) = *resident_peak {
            row(f, "resident", format_args!("at most {} of host memory", Size(peak)))?;
        }
        let (version, way, loader) = (&facts.recorder, &facts.way_in, &facts.loader);
        let data = if facts.no_data { ", without data" } else { "" };
        let way =
            if way == "layer" { "as a layer of the loader" } else { "in front of the loader" };
        row(f, "recorded", format_args!("by cltape {version}, {way}{data}"))?;
        if !loader.is_empty() {
            row(f, "loader", loader)?;
        }
        facts.environment.iter().enumerate().try_for_each(|(index, (name, value))| {
            row(f, if index == 0 { "environment" } else { "" }, format_args!("{name}={value}"))
        })
    }
}

impl Display for DeviceSummary {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let info = &self.info;
        let text = |name| info.text(name).unwrap_or("unknown");
        writeln!(f, "Device {}: {}", self.device, Printable(&self.name))?;
        let driver = text("CL_DRIVER_VERSION");
        row(f, "platform", format_args!("{}, driver {driver}", self.platform))?;
        row(f, "version", text("CL_DEVICE_VERSION"))?;
        row(f, "identity", &self.identity)?;
        if let Some(emulated) = &info.emulated {
            row(f, "emulates", &emulated.profile)?;
        }
        let memory = MEMORY_LIMITS
            .iter()
            .filter_map(|(name, meaning)| Some(format!("{} {meaning}", Size(info.number(name)?))));
        row(f, "memory", memory.collect::<Vec<_>>().join(", "))?;
        let units = info.number("CL_DEVICE_MAX_COMPUTE_UNITS");
        units.zip(info.number("CL_DEVICE_MAX_WORK_GROUP_SIZE")).map_or(Ok(()), |(units, group)| {
            let (units, group) = (Count(units, "unit"), Grouped(group));
            row(f, "compute", format_args!("{units}, work-groups of up to {group}"))
        })
    }
}

fn row(f: &mut Formatter<'_>, label: &str, value: impl Display) -> fmt::Result {
    writeln!(f, "  {label:<12} {}", Printable(&value.to_string()))
}

/// Writes nothing where there are no lines.
fn section(f: &mut Formatter<'_>, title: &str, lines: impl Iterator<Item = String>) -> fmt::Result {
    let mut lines = lines.peekable();
    if lines.peek().is_some() {
        writeln!(f, "\n{title}")?;
    }
    lines.try_for_each(|line| writeln!(f, "  {}", Printable(&line)))
}
