//! The source of a non-blocking write changes before the program has learnt that the write is done.

use std::ops::Range;
use std::rc::Rc;

use cltape_format::api::{Action, Arg, Work};
use cltape_format::facts::{Done, Refill};
use cltape_format::read::EventKind;
use cltape_format::record::Fact;
use cltape_format::{Call, CallId};
use cltape_model::residency::ProcessId;
use cltape_model::text::{Count, Size};
use cltape_model::{Access, Command, Effect};
use opencl_sys::CL_MEM_USE_HOST_PTR;
use rangemap::RangeMap;
use rustc_hash::FxHashMap;

use super::{Check, Rule};
use crate::finding::Repeats;
use crate::run::{MergedRun, TraceStep};
use crate::{AnalysisReport, Finding, Severity, Standing};

pub(super) const RULE: Rule =
    Rule { name: "host-memory-race", explanation: include_str!("host_memory_race.md") };

const ALL_MEMORY: Range<u64> = 0..u64::MAX;
/// Beyond this many ranges, the driver is taken to have written everywhere.
const MAX_RANGES: usize = 4096;

#[derive(Default)]
pub(super) struct HostMemoryRace {
    processes: FxHashMap<ProcessId, PendingWrites>,
    /// By function, and whether the source was gone.
    findings: Repeats<(&'static str, bool)>,
    /// The writes whose data the trace does not hold.
    unchecked: u64,
}

/// The non-blocking writes of one process that it does not know to be done.
#[derive(Default)]
struct PendingWrites {
    pending: FxHashMap<CallId, PendingWrite>,
    /// The last time at which a command may have changed an address, since there were uploads.
    changed: RangeMap<u64, u64>,
}

struct PendingWrite {
    command: Rc<Command>,
    source: Range<u64>,
    /// The first byte of the mapping that holds the source, which stands for its map and unmap.
    mapping: Option<Range<u64>>,
    /// The source's hash when the write was free to begin, and the time of that.
    digest: u64,
    since: u64,
    /// The call by which the program learnt of its end, unless a callback told it.
    awaited_by: Option<Rc<Call>>,
    /// When a destructor or a free told it.
    told_at: Option<u64>,
}

impl Check for HostMemoryRace {
    fn observe(&mut self, step: &TraceStep) {
        for effect in step.effects {
            // A command that runs while a write is pending either begins or ends in that time.
            let (Effect::Ready(command) | Effect::Completed(command)) = effect else { continue };
            let Some(uploads) = self.uploads(step) else { break };
            changed_by(command).for_each(|range| uploads.excuse(range, step.event.time));
            if let Effect::Completed(_) = effect {
                uploads.complete(step, command);
            }
        }
        match &step.event.kind {
            EventKind::Enter(_) => self.add(step).unwrap_or_default(),
            EventKind::Fact(fact) => self.learn(step, fact).unwrap_or_default(),
            EventKind::Ended(_) => drop(self.processes.remove(&step.id)),
            EventKind::Exit(_) => {}
        }
    }

    fn conclude(self: Box<Self>, _: &MergedRun, report: &mut AnalysisReport) {
        report.findings.extend(self.findings.findings());
        if self.unchecked > 0 {
            let writes = Count(self.unchecked, "non-blocking write");
            report.gap(&RULE, format!("the trace does not hold the data of {writes}"));
        }
    }
}

impl HostMemoryRace {
    fn add(&mut self, step: &TraceStep) -> Option<()> {
        let (command, _) = step.accepted?;
        let args = command.call.args();
        let Work::Copy(from, _) = command.work else { return None };
        if !from.is_host() || args.is_blocking() {
            return None;
        }
        let (pointer, access) = (args.get(from.base()), command.accesses.first()?);
        let Some(data) = pointer.data() else {
            self.unchecked += u64::from(access.allocation().is_none());
            return None;
        };
        let source = addresses(access)?;
        let upload = PendingWrite {
            command: Rc::clone(command),
            mapping: step.process.mapping_of(&source).and_then(first_byte),
            source,
            digest: data.digest(),
            since: step.event.time,
            awaited_by: None,
            told_at: None,
        };
        self.processes.entry(step.id).or_default().pending.insert(command.call.id, upload);
        Some(())
    }

    fn learn(&mut self, step: &TraceStep, fact: &Fact) -> Option<()> {
        let uploads = self.uploads(step)?;
        match fact {
            Fact::Refill(Refill { call, data }) => {
                let upload = uploads.pending.get_mut(call)?;
                (upload.digest, upload.since) = (data.digest(), step.event.time);
            }
            Fact::Done(Done { call, source, .. }) => {
                let upload = uploads.pending.remove(call)?;
                // In older traces the source is looked at only after the next wait.
                let is_late = upload.told_at.is_some_and(|at| step.process.last_active > at);
                if *source != Some(upload.digest) && !is_late && !uploads.is_excused(&upload) {
                    let is_gone = source.is_none();
                    let key = (upload.command.call.function.name(), is_gone);
                    self.findings.add(key, || upload.finding(step, is_gone));
                }
            }
            _ => {}
        }
        Some(())
    }

    fn uploads(&mut self, step: &TraceStep) -> Option<&mut PendingWrites> {
        self.processes.get_mut(&step.id).filter(|uploads| !uploads.pending.is_empty())
    }
}

impl PendingWrites {
    fn complete(&mut self, step: &TraceStep, command: &Command) {
        let Some(upload) = self.pending.get_mut(&command.call.id) else { return };
        match &step.event.kind {
            EventKind::Exit(call) => {
                upload.awaited_by = Some(Rc::clone(call));
                upload.told_at = (call.action() == Action::Free).then_some(step.event.time);
            }
            EventKind::Fact(fact) if matches!(&**fact, Fact::Callback(it) if it.event.is_none()) => {
                upload.told_at = Some(step.event.time);
            }
            // A user event has failed, and the write never runs.
            EventKind::Enter(_) => drop(self.pending.remove(&command.call.id)),
            _ => {}
        }
    }

    fn excuse(&mut self, range: Range<u64>, time: u64) {
        let is_full = self.changed.len() >= MAX_RANGES;
        self.changed.insert(if is_full { ALL_MEMORY } else { range }, time);
    }

    /// Whether a command may have made the change. If none orders it, that is a `queue-race`.
    fn is_excused(&self, upload: &PendingWrite) -> bool {
        let ranges = upload.mapping.iter().chain([&upload.source]);
        ranges.flat_map(|range| self.changed.overlapping(range)).any(|(_, &at)| at >= upload.since)
    }
}

impl PendingWrite {
    fn finding(&self, step: &TraceStep, is_gone: bool) -> Finding {
        let (call, bytes) = (&self.command.call, self.command.transferred().unwrap_or(0));
        let (function, size) = (call.function, Size(bytes));
        let fate = if is_gone { "was freed" } else { "changed" };
        let message = format!(
            "the source of a non-blocking {function} ({size}) {fate} before the write was known to \
             be done"
        );
        let mut finding = Finding::new(&RULE, Severity::Warning, message);
        finding.set_bytes("source", bytes, Standing::Measured);
        finding.cite(step.site(call), "may return before it has read its source");
        let state = if is_gone { "can no longer be read" } else { "holds other bytes" };
        match &self.awaited_by {
            Some(wait) => {
                let role =
                    format!("first shows that the write is done; by then the source {state}");
                finding.cite(step.site(wait), role);
            }
            None => finding.note(format!("when the program hears of its end, the source {state}")),
        }
        finding.note(
            "a driver may read the source at any time until then, so the device may get the old \
             bytes, the new ones or a mix",
        );
        finding.with_help(
            "make the write blocking, or wait for its event before the memory is changed or freed, \
             or goes out of scope",
        )
    }
}

/// The host's memory that the driver may change or take away for a command.
fn changed_by(command: &Command) -> impl Iterator<Item = Range<u64>> {
    let special = match command.work {
        Work::Native => Some(ALL_MEMORY),
        Work::Map(place) if place.is_host() => first_byte(command.call.args().int(place.base())),
        Work::Map(_) => first_byte(command.call.result().int()),
        Work::Unmap => first_byte(command.call.args().int(Arg::ptr)),
        _ => None,
    };
    let is_map = matches!(command.work, Work::Map(_));
    let written = command.accesses.iter().filter(move |access| is_map || access.mode.writes());
    written.filter_map(addresses).chain(special)
}

/// Where the host sees the bytes of an access without mapping them.
fn addresses(access: &Access) -> Option<Range<u64>> {
    let base = match access.allocation() {
        None => 0,
        Some(allocation) if allocation.flags & CL_MEM_USE_HOST_PTR != 0 => {
            allocation.call.args().int(Arg::host_ptr)
        }
        Some(allocation) => Some(allocation.call.result().int()).filter(|&shared| shared != 0)?,
    };
    Some(access.layout.moved_by(base)?.extent())
}

fn first_byte(address: u64) -> Option<Range<u64>> {
    Some(address..address.checked_add(1)?)
}
