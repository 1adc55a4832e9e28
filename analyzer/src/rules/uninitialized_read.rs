//! Bytes that nothing can have written are copied or read back, or are all that a read-only
//! kernel argument holds.

use std::collections::BTreeMap;
use std::rc::Rc;

use cltape_format::api::{Arg, Work};
use cltape_format::layout::Layout;
use cltape_format::mappings::maps_writable;
use cltape_model::residency::ProcessId;
use cltape_model::text::Size;
use cltape_model::{Access, Allocation, Backing, Command, Effect, Mode, Order};
use cltape_source::Usage;
use opencl_sys::CL_MEM_ALLOC_HOST_PTR;
use rangemap::RangeSet;
use rustc_hash::FxHashMap;

use super::{Check, Rule};
use crate::accesses::{Accessor, CommandAccess, describe_allocation, note_if_incomplete};
use crate::run::{MergedRun, TraceStep, total};
use crate::{AnalysisReport, Finding, Severity, Site, Standing};

pub(super) const RULE: Rule =
    Rule { name: "uninitialized-read", explanation: include_str!("uninitialized_read.md") };

/// How many holes are followed in an allocation, and how many rows in a rectangle. Beyond that,
/// more counts as written than was.
const MAX_PIECES: usize = 256;

#[derive(Default)]
pub(super) struct UninitializedRead {
    processes: FxHashMap<ProcessId, UnwrittenMemory>,
    suspects: UnwrittenReads,
}

/// The allocations of one process that have unwritten bytes, by the call that made each.
#[derive(Default)]
struct UnwrittenMemory {
    objects: FxHashMap<u64, UnwrittenBytes>,
    /// A kernel can reach these through any pointer, so they are followed until the next launch.
    shared: FxHashMap<u64, UnwrittenBytes>,
}

struct UnwrittenBytes {
    unwritten: RangeSet<u64>,
    /// The last read of such bytes.
    read: Option<CommandAccess>,
}

#[derive(Default)]
struct UnwrittenReads(FxHashMap<(ProcessId, Accessor), UnwrittenRead>);

/// The first read of its kind.
struct UnwrittenRead {
    process: ProcessId,
    touch: CommandAccess,
    bytes: u64,
    count: u64,
}

impl Check for UninitializedRead {
    fn observe(&mut self, step: &TraceStep) {
        for effect in step.effects {
            match effect {
                Effect::Requested(allocation) => {
                    if let Some(contents) = UnwrittenBytes::of(allocation) {
                        let memory = self.processes.entry(step.id).or_default();
                        memory.like(allocation).insert(allocation.call.number, contents);
                    }
                }
                Effect::Freed(allocation) => {
                    if let Some(memory) = self.processes.get_mut(&step.id) {
                        memory.like(allocation).remove(&allocation.call.number);
                    }
                }
                Effect::Ready(command) => self.run(step, command),
                _ => {}
            }
        }
    }

    fn conclude(self: Box<Self>, run: &MergedRun, report: &mut AnalysisReport) {
        let mut suspects: Vec<_> = self.suspects.0.into_values().collect();
        suspects.sort_by_key(|UnwrittenRead { process, touch, .. }| {
            (process.trace, touch.command.call.number, touch.index)
        });
        let mut folded = BTreeMap::new();
        for suspect in suspects.iter().filter(|suspect| suspect.only_reads(run)) {
            let Some(allocation) = suspect.touch.access().allocation() else { continue };
            let argument = suspect.touch.argument().map(|(_, index)| index);
            let index = *folded.entry((suspect.touch.subject(), argument)).or_insert_with(|| {
                report.findings.push(Finding { count: 0, ..suspect.finding(run, allocation) });
                report.findings.len() - 1
            });
            report.findings[index].count += suspect.count;
        }
    }
}

impl UninitializedRead {
    fn run(&mut self, step: &TraceStep, command: &Rc<Command>) {
        let Some(memory) = self.processes.get_mut(&step.id) else { return };
        if memory.objects.is_empty() && memory.shared.is_empty() {
            return;
        }
        // A kernel may read through one argument what it has written through another.
        for is_writing in [true, false] {
            for touch in CommandAccess::all(command).filter(|touch| writes(touch) == is_writing) {
                let Some(allocation) = touch.access().allocation() else { continue };
                let (all, number) = (memory.like(allocation), allocation.call.number);
                let Some(contents) = all.get_mut(&number) else { continue };
                if is_writing {
                    if let Some(read) = contents.overtaken_by(&touch, &step.process.order) {
                        self.suspects.withdraw(step.id, &read);
                    }
                    if may_only_read(&touch) {
                        self.suspects.add(step.id, &touch, contents.read_by(&touch));
                    }
                    contents.write(&touch);
                } else if touch.access().mode == Mode::Read {
                    self.suspects.add(step.id, &touch, contents.read_by(&touch));
                }
                if contents.unwritten.is_empty() {
                    all.remove(&number);
                }
            }
        }
        if !command.launches.is_empty() && !memory.shared.is_empty() {
            memory.shared = FxHashMap::default();
        }
    }
}

impl UnwrittenMemory {
    fn like(&mut self, allocation: &Allocation) -> &mut FxHashMap<u64, UnwrittenBytes> {
        match allocation.backing {
            Backing::Shared(_) => &mut self.shared,
            _ => &mut self.objects,
        }
    }
}

impl UnwrittenBytes {
    /// `None` where something other than a command can fill the memory.
    fn of(allocation: &Allocation) -> Option<Self> {
        let args = allocation.call.args();
        let is_blank = match allocation.backing {
            Backing::Pipe => false,
            Backing::Shared(heap) => !heap.is_open_to_host(allocation.flags),
            // Properties can name the memory of another API.
            Backing::Buffer | Backing::Image => {
                args.int(Arg::host_ptr) == 0 && args.get(Arg::properties).list().len() < 2
            }
        };
        let size =
            allocation.size.filter(|&size| size > 0 && is_blank && allocation.is_granted())?;
        Some(Self { unwritten: std::iter::once(0..size).collect(), read: None })
    }

    fn write(&mut self, touch: &CommandAccess) {
        let layout = touch.access().layout;
        if self.unwritten.len() > MAX_PIECES {
            self.unwritten.clear();
        } else if layout.runs().nth(MAX_PIECES).is_some() {
            self.unwritten.remove(layout.extent());
        } else {
            layout.runs().for_each(|run| self.unwritten.remove(run));
        }
    }

    /// How many unwritten bytes a read is certain to get.
    fn read_by(&mut self, touch: &CommandAccess) -> u64 {
        let (layout, is_kernel) = (touch.access().layout, touch.argument().is_some());
        // A kernel that was given the memory as read-only may still have written it.
        let is_doubtful =
            |read: &CommandAccess| read.argument().is_some() && read.actor() != touch.actor();
        if self.read.as_ref().is_some_and(is_doubtful) {
            return 0;
        }
        let bytes = self.unwritten_in(layout);
        if bytes == 0 || (is_kernel && bytes < layout.bytes()) {
            return 0;
        }
        self.read = Some(touch.clone());
        bytes
    }

    fn unwritten_in(&self, layout: Layout) -> u64 {
        let holes = self.unwritten.overlapping(layout.extent());
        let mut rows = 16 * MAX_PIECES;
        let holes = holes.filter_map(|hole| Layout::linear(hole.start, hole.end - hole.start));
        total(holes.map(|hole| {
            let shared = hole.shared_with(&layout, rows).inspect(|_| rows -= 1);
            total(shared.map(|run| run.end - run.start))
        }))
    }

    /// The read that this write may run ahead of. That is a `queue-race` instead.
    fn overtaken_by(&mut self, write: &CommandAccess, order: &Order) -> Option<CommandAccess> {
        self.read.take_if(|read| {
            let positions = read.command.position().zip(write.command.position());
            let mut shared = read.access().layout.shared_with(&write.access().layout, MAX_PIECES);
            positions.is_some_and(|(read, write)| !order.precedes(read, write))
                && shared.next().is_some()
        })
    }
}

fn writes(touch: &CommandAccess) -> bool {
    let Access { mode, .. } = touch.access();
    // Programs map pinned memory just to get at it, and are careless about the flags.
    let is_pinned = |allocation: &Rc<Allocation>| allocation.flags & CL_MEM_ALLOC_HOST_PTR != 0;
    match touch.command.work {
        Work::Map(_) => {
            maps_writable(touch.command.call.args())
                || touch.access().allocation().is_some_and(is_pinned)
        }
        _ => mode.writes(),
    }
}

/// Whether only the source can say that a kernel's argument is read-only.
fn may_only_read(touch: &CommandAccess) -> bool {
    touch.access().mode == Mode::ReadWrite
        && touch.argument().is_some_and(|(launch, index)| launch.kernel.param(index).is_none())
}

impl UnwrittenReads {
    fn add(&mut self, process: ProcessId, touch: &CommandAccess, bytes: u64) {
        if bytes > 0 {
            let first = || UnwrittenRead { process, touch: touch.clone(), bytes, count: 0 };
            self.0.entry((process, touch.actor())).or_insert_with(first).count += 1;
        }
    }

    fn withdraw(&mut self, process: ProcessId, read: &CommandAccess) {
        let key = (process, read.actor());
        let Some(suspect) = self.0.get_mut(&key) else { return };
        suspect.count -= 1;
        if suspect.count == 0 || Rc::ptr_eq(&suspect.touch.command, &read.command) {
            self.0.remove(&key);
        }
    }
}

impl UnwrittenRead {
    fn only_reads(&self, run: &MergedRun) -> bool {
        if self.touch.argument().is_none() {
            return true;
        }
        let is_declared = self.touch.access().mode == Mode::Read;
        match self.touch.parameter(run, self.process).map(|parameter| parameter.usage) {
            Ok(Usage { reads, writes, is_open, is_const, .. }) => {
                !writes && (reads || is_open) && (is_const || (is_declared && !is_open))
            }
            Err(_) => is_declared,
        }
    }

    fn finding(&self, run: &MergedRun, allocation: &Allocation) -> Finding {
        let (touch, memory) = (&self.touch, describe_allocation(allocation));
        let (layout, bytes) = (touch.access().layout, Size(self.bytes));
        let message = if allocation.size == Some(self.bytes) {
            format!("{} reads {memory} that nothing has written", touch.subject())
        } else {
            format!("{} reads {bytes} that nothing has written, in {memory}", touch.subject())
        };
        let mut finding = Finding::new(&RULE, Severity::Warning, message);
        finding.kernel = touch.kernel();
        finding.set_bytes("never written", self.bytes, Standing::Measured);
        let role = match touch.argument() {
            Some((launch, index)) => {
                format!("passes it as the read-only {}", launch.kernel.describe_argument(index))
            }
            None => format!("reads {} from offset {}", Size(layout.bytes()), layout.extent().start),
        };
        finding.cite(touch.site(self.process), role);
        let role = format!("creates the {} without contents", allocation.backing.noun());
        finding.cite(Site::new(self.process, &allocation.call), role);
        finding
            .note("new memory is zero on some drivers, and holds what was there before on others");
        note_if_incomplete(&mut finding, run, self.process);
        finding.with_help(
            "write or fill the memory first, or create it with CL_MEM_COPY_HOST_PTR; if that was \
             meant to happen, check the handle, offset and size of the write",
        )
    }
}
