//! Commands that run on memory while it is mapped.

use std::ops::Range;
use std::rc::Rc;

use cltape_format::api::{Place, Work};
use cltape_format::layout::{Layout, overlap};
use cltape_format::mappings::maps_writable;
use cltape_model::residency::ProcessId;
use cltape_model::text::Size;
use cltape_model::{Access, Allocation, Backing, Command, Effect, Mem, Mode};
use cltape_source::Direction;
use rustc_hash::FxHashMap;

use super::argument::KernelArgument;
use super::{Found, Offence, RULE, severity};
use crate::accesses::describe_allocation;
use crate::run::TraceStep;
use crate::{Finding, Severity};

/// The maps that are followed in one allocation.
const MAX_MAPS: usize = 64;
/// How many rows of two rectangles are compared, over both.
const ROWS: usize = 128;

/// The model ends a mapping when its unmap is enqueued. Here it lasts until that can run, which a
/// user event may put off.
#[derive(Default)]
pub(super) struct OpenMappings {
    /// By process, and the call that made the allocation.
    open: FxHashMap<(ProcessId, u64), Vec<OpenMapping>>,
    /// The allocation of each, by process and the call that maps it.
    allocations: FxHashMap<(ProcessId, u64), u64>,
    /// The map that each unmap will end, while a user event holds that back.
    held_unmaps: FxHashMap<(ProcessId, u64), u64>,
}

struct OpenMapping {
    map: Rc<Command>,
    allocation: Rc<Allocation>,
    /// Within the allocation: the bytes that the host sees, and the object that counts as mapped.
    bytes: Layout,
    object: Range<u64>,
    is_writable: bool,
    /// Whether no user event holds the map back.
    is_ready: bool,
}

impl OpenMappings {
    pub fn observe(&mut self, step: &TraceStep, found: &mut Found) {
        for effect in step.effects {
            match effect {
                Effect::Submitted(map) if matches!(map.work, Work::Map(_)) => self.map(step, map),
                _ if self.open.is_empty() => {}
                Effect::Ready(command) => {
                    match self.held_unmaps.remove(&(step.id, command.call.number)) {
                        Some(map) => self.unmap(step.id, map),
                        None => self.run(step, command, found),
                    }
                }
                Effect::Unmapped(map, _) => match step.accepted {
                    Some((unmap, _)) if unmap.position().is_none() => {
                        self.held_unmaps.insert((step.id, unmap.call.number), map.number);
                    }
                    _ => self.unmap(step.id, map.number),
                },
                Effect::Freed(allocation) => {
                    let ended = self.open.remove(&(step.id, allocation.call.number));
                    for mapping in ended.into_iter().flatten() {
                        self.allocations.remove(&(step.id, mapping.map.call.number));
                    }
                }
                _ => {}
            }
        }
    }

    fn map(&mut self, step: &TraceStep, map: &Rc<Command>) {
        let Some(mapping) = OpenMapping::of(step, map) else { return };
        let allocation = mapping.allocation.call.number;
        let open = self.open.entry((step.id, allocation)).or_default();
        if open.len() < MAX_MAPS {
            open.push(mapping);
            self.allocations.insert((step.id, map.call.number), allocation);
        }
    }

    fn unmap(&mut self, process: ProcessId, map: u64) {
        let Some(allocation) = self.allocations.remove(&(process, map)) else { return };
        let Some(open) = self.open.get_mut(&(process, allocation)) else { return };
        open.retain(|mapping| mapping.map.call.number != map);
        if open.is_empty() {
            self.open.remove(&(process, allocation));
        }
    }

    fn run(&mut self, step: &TraceStep, command: &Command, found: &mut Found) {
        for (allocation, access) in command.allocations() {
            let Some(open) = self.open.get_mut(&(step.id, allocation.call.number)) else {
                continue;
            };
            let in_the_way = open.iter().filter(|it| it.is_in_the_way(step, command, access));
            let gravest = in_the_way.min_by_key(|it| (!it.shares_bytes(access), !it.is_writable));
            match (gravest, KernelArgument::of(step, command, access)) {
                (Some(mapping), Some(argument)) => mapping.judge_launch(&argument, found),
                (Some(mapping), None) if access.through.is_none() => {
                    mapping.judge_transfer(step, command, access, found);
                }
                _ => {}
            }
            open.iter_mut().for_each(|it| it.is_ready |= it.map.call.number == command.call.number);
        }
    }
}

impl OpenMapping {
    fn of(step: &TraceStep, map: &Rc<Command>) -> Option<Self> {
        let (allocation, access) = map.allocations().next().filter(|_| map.call.succeeded())?;
        if matches!(allocation.backing, Backing::Shared(it) if it.is_open_to_host(allocation.flags))
        {
            return None;
        }
        let object = object_of(step, map, access).map_or_else(|| allocation.whole(), Mem::whole)?;
        Some(Self {
            map: Rc::clone(map),
            allocation: Rc::clone(allocation),
            bytes: access.layout,
            object: object.extent(),
            is_writable: maps_writable(map.call.args()),
            is_ready: false,
        })
    }

    /// Whether the specification rules the access out, if a kernel makes use of it.
    fn is_in_the_way(&self, step: &TraceStep, command: &Command, access: &Access) -> bool {
        let args = command.call.args();
        let is_forbidden = match command.work {
            Work::Launch | Work::Run => access.through.is_some() || access.mode != Mode::ReadWrite,
            // SVM may be mapped any number of times.
            Work::Map(place) => {
                !place.is_host()
                    && (self.is_writable || maps_writable(args))
                    && self.shares_bytes(access)
            }
            // Mapped SVM is the host's memory to a transfer from or to an object.
            Work::Copy(from, to) if from.is_host() != to.is_host() => {
                !place_of(command, access).is_some_and(Place::is_host)
            }
            Work::Copy(..) | Work::Fill(_) => true,
            _ => false,
        };
        let may_conflict = self.is_writable
            || access.mode != Mode::Read
            || access.through.is_some()
            || matches!(command.work, Work::Map(_));
        let is_related = || {
            overlap(&self.object, &access.layout.extent())
                || object_of(step, command, access).is_some_and(|mem| !mem.is_view)
        };
        let positions = self.map.position().zip(command.position());
        is_forbidden
            && may_conflict
            && self.is_ready
            && positions.is_some_and(|(map, own)| step.process.order.precedes(map, own))
            && is_related()
    }

    fn shares_bytes(&self, access: &Access) -> bool {
        self.bytes.shared_with(&access.layout, ROWS).next().is_some()
    }

    fn judge_launch(&self, argument: &KernelArgument, found: &mut Found) {
        let touch = match argument.touch(Direction::Store) {
            Ok(None) | Err(_) if self.is_writable => argument.touch(Direction::Load),
            store => store,
        };
        let touch = match touch {
            Ok(None) => return,
            Ok(touch) => touch,
            // Whatever it does there is forbidden.
            Err(_) if self.is_writable => None,
            Err(reason) => return found.doubts.add(reason, argument.launch),
        };
        let is_all_mapped = self.bytes.bytes() == self.object.end - self.object.start
            && self.shares_bytes(argument.access)
            && argument.access.layout.bytes() <= self.bytes.bytes();
        let severity =
            self.severity(is_all_mapped && touch.as_ref().is_some_and(|it| it.is_certain));
        found.repeats.add(argument.offence(self.state(), severity), || {
            let memory = format!("which is {}", self.state());
            let finding = argument.finding(touch.as_ref(), &memory, severity);
            self.explain(argument.step, finding, is_all_mapped)
        });
    }

    fn judge_transfer(
        &self,
        step: &TraceStep,
        command: &Command,
        access: &Access,
        found: &mut Found,
    ) {
        let (function, is_map) = (command.call.function, matches!(command.work, Work::Map(_)));
        let shares_bytes = self.shares_bytes(access);
        let severity = self.severity(shares_bytes && !is_map);
        let by = function.name().into();
        found.repeats.add(Offence { by, argument: None, against: self.state(), severity }, || {
            let verb = match access.mode {
                _ if is_map => "maps",
                Mode::Read => "reads",
                _ => "writes",
            };
            let memory = describe_allocation(&self.allocation);
            let message = format!("{function} {verb} {memory} that is {}", self.state());
            let mut finding = Finding::new(&RULE, severity, message);
            finding.cite(step.site(&command.call), format!("{verb} {}", describe(&access.layout)));
            self.explain(step, finding, shares_bytes)
        });
    }

    fn severity(&self, touches_mapped_bytes: bool) -> Severity {
        severity(touches_mapped_bytes && !self.allocation.is_host_backed())
    }

    fn state(&self) -> &'static str {
        if self.is_writable { "mapped for writing" } else { "mapped for reading" }
    }

    fn explain(&self, step: &TraceStep, mut finding: Finding, is_mapped_part: bool) -> Finding {
        finding.cite(step.site(&self.map.call), format!("maps {}", describe(&self.bytes)));
        finding.note(
            "that is undefined: it works where a map shows the device's own memory, and not where \
             it shows a copy",
        );
        if !is_mapped_part {
            finding.note(
                "a map of a part counts for the whole object, its parent and its sub-buffers",
            );
        }
        finding.with_help("unmap it first, and map it again afterwards")
    }
}

/// The end of a transfer that an access stands for.
fn place_of(command: &Command, access: &Access) -> Option<Place> {
    match command.work {
        Work::Copy(from, to) => Some(if access.mode.writes() { to } else { from }),
        Work::Fill(place) | Work::Map(place) => Some(place),
        _ => None,
    }
}

/// The buffer or image by which a transfer names the memory, if it is still there.
fn object_of<'a>(step: &TraceStep<'a>, command: &Command, access: &Access) -> Option<&'a Mem> {
    step.process.objects.mem(command.call.args().object(place_of(command, access)?.base())?)
}

fn describe(bytes: &Layout) -> String {
    format!("{} from offset {}", Size(bytes.bytes()), bytes.extent().start)
}
