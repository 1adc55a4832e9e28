//! Buffers, images and shared allocations: their creation, and what is in them at first.

use std::ops::Range;

use cltape_format::api::{Arg, Function, Heap, Work};
use cltape_format::facts::Snapshot;
use cltape_format::layout::Layout;
use cltape_format::mappings::maps_results;
use cltape_format::transfer::initial_contents;
use cltape_format::{Call, ObjectId};
use cltape_model::{Access, Allocation, Backing, Command, Mode};
use opencl_sys as cl;
use rustc_hash::FxHashMap;

use super::calls::Request;
use super::host::{ALIGNMENT, Place, Subject, WRONG_SIZE};
use super::transfers::bounded;
use super::{Translator, refusal};
use crate::Result;
use crate::code::{Hole, code};
use crate::loops::Topic;
use crate::runtime::Module;
use crate::survey::{host_pointer_range, range};
use crate::variables::Variable;

/// With less than this left over by the program, reruns have room enough.
const WORTH_RELEASING: u64 = 64 << 20;

#[derive(Default)]
pub struct Memory {
    host_pointers: FxHashMap<ObjectId, HostPointer>,
    /// The allocations that no command has used yet, by the call that made them. Those without
    /// contents have their variable.
    unused: FxHashMap<u64, Option<Variable>>,
}

/// The memory of an object with `CL_MEM_USE_HOST_PTR`.
struct HostPointer {
    range: Range<u64>,
    place: Place,
    is_its_own: bool,
}

impl Memory {
    pub fn forget(&mut self, allocation: &Allocation) {
        self.unused.remove(&allocation.call.number);
    }
}

impl Translator<'_, '_, '_> {
    pub(super) fn create_mem(&mut self, call: &Call) -> Result {
        self.wait_for_other_processes(Topic::Memory);
        let (args, mut request) = (call.args(), Request::new(call, Topic::Memory));
        let address = args.int(Arg::host_ptr);
        let host_pointer = if address == 0 { None } else { self.point_to_contents(&mut request)? };
        self.issue(request)?;
        let created = call.result().object().and_then(|id| Some((id, self.variable(id)?)));
        let Some((id, mem)) = created else { return Ok(()) };
        self.own.memory.unused.insert(call.number, Some(mem).filter(|_| address == 0));
        if let Some(pointer) = host_pointer {
            if pointer.is_its_own {
                self.emit(Topic::Memory, code!("free_with($, $);", mem, pointer.place.variable));
            }
            self.own.memory.host_pointers.insert(id, pointer);
            self.keep_for_late_results(id, mem);
        }
        Ok(())
    }

    /// Gives a request its `host_ptr`. Returns that memory where the object goes on using it.
    fn point_to_contents(&mut self, request: &mut Request<'_>) -> Result<Option<HostPointer>> {
        let (call, args) = (request.call, request.call.args());
        let (address, data) = (args.int(Arg::host_ptr), call.output(Arg::host_ptr).data());
        let is_in_place = args.int(Arg::flags) & cl::CL_MEM_USE_HOST_PTR != 0;
        let range = host_pointer_range(call);
        let size = range.as_ref().map_or(0, |range| range.end - range.start);
        if !call.succeeded() {
            // The trace holds contents only for what was created.
            request.give(Arg::host_ptr, code!("zeros($)", Hole::Size.with(bounded(size))));
            return Ok(None);
        }
        let range =
            range.ok_or_else(|| refusal("the image's format is one that cltape does not know"))?;
        let layout = initial_contents(args, address).ok_or_else(|| refusal(WRONG_SIZE))?;
        let of =
            Subject { stem: self.argument_name(call.number), scalar: self.scalar_of(call.number) };
        let shared = self.in_shared(&range).filter(|_| data.is_none());
        if shared.is_none() && !is_in_place && layout.bytes() == size {
            request.give(Arg::host_ptr, self.upload(&of, data, size, false)?);
            return Ok(None);
        }
        let is_shared = shared.is_some();
        let common = shared.or_else(|| is_in_place.then(|| self.in_arena(&range))?);
        let is_its_own = common.is_none() && is_in_place;
        let place = match common {
            Some(place) => place,
            None if is_in_place => self.storage(&of, &range),
            None => self.room(of.stem.clone(), range.clone()),
        };
        if !is_shared {
            self.put(&of, data, layout, &place)?;
        }
        request.give(Arg::host_ptr, place.at(address));
        if !is_in_place && !is_shared {
            self.own.occupancy.give_back(place.variable);
        }
        Ok(is_in_place.then_some(HostPointer { range, place, is_its_own }))
    }

    /// Memory that lasts as long as its object, and is as badly aligned as the program's was.
    fn storage(&mut self, of: &Subject, range: &Range<u64>) -> Place {
        let variable = self.take(of.stem.clone(), "storage", "char *");
        let start = range.start - range.start % ALIGNMENT;
        let size = Hole::Size.with(range.end - start);
        self.emit(Topic::Transfer, code!("$ = host_memory($);", variable, size));
        Place::new(variable, start)
    }

    pub(super) fn forget_host_pointer(&mut self, id: ObjectId) {
        if self.own.zero_copy.holds(id) {
            return;
        }
        if let Some(pointer) = self.own.memory.host_pointers.remove(&id).filter(|p| p.is_its_own) {
            self.own.occupancy.give_back(pointer.place.variable);
        }
    }

    pub(super) fn allocate(&mut self, call: &Call, heap: Heap) -> Result {
        self.wait_for_other_processes(Topic::Memory);
        let (stem, mut request) =
            (self.argument_name(call.number), Request::new(call, Topic::Memory));
        let variable = self.take(stem, if heap == Heap::Svm { "svm" } else { "usm" }, "char *");
        request.target = Some(variable);
        self.issue(request)?;
        let (args, size) = (call.args(), call.args().int(Arg::size));
        let Some(range) = range(call.result().int(), size) else {
            self.own.occupancy.give_back(variable);
            return Ok(());
        };
        if self.life.stores_pointers {
            self.need(Module::Pointers);
            let (size, address) = (Hole::Size.with(size), Hole::Hex.with(range.start));
            self.emit(
                Topic::Memory,
                code!("note_recorded_address($, $, $);", variable, size, address),
            );
        }
        let is_open = heap.is_open_to_host(args.int(Arg::flags));
        self.own.memory.unused.insert(call.number, Some(variable).filter(|_| !is_open));
        self.own.host.shared.insert(range.start, (range.end, variable));
        self.own.host.ever_shared.insert(range);
        Ok(())
    }

    pub(super) fn free(&mut self, call: &Call) -> Result {
        self.wait_for_other_processes(Topic::Release);
        let (address, mut request) =
            (call.args().int(Arg::ptr), Request::new(call, Topic::Release));
        request.give(Arg::ptr, self.shared_pointer(address).unwrap_or(code!("NULL")));
        self.issue(request)?;
        if call.error().is_none() {
            self.forget_shared(address);
        }
        Ok(())
    }

    pub(super) fn forget_shared(&mut self, address: u64) {
        if let Some((end, variable)) = self.own.host.shared.remove(&address) {
            let range = address..end;
            self.forget_reads_into(&range);
            self.forget_mappings(|m| m.mem.is_none() && range.contains(&m.layout.extent().start));
            self.own.occupancy.give_back(variable);
        }
    }

    /// Writes what the host had written to memory that it shares with a device.
    pub(super) fn store(&mut self, snapshot: &Snapshot) -> Result {
        let missing = || refusal("it stores into memory that it does not hold");
        let layout = Layout::linear(snapshot.address, snapshot.data.len()).ok_or_else(missing)?;
        let place = self.place_of(snapshot).ok_or_else(missing)?;
        let exposed = self.process.exposed_by(snapshot);
        self.put(&self.subject_at(&place), Some(&snapshot.data), layout, &place)?;
        exposed.inspect(|exposed| self.hand_over(exposed, &place));
        Ok(())
    }

    /// The memory that holds the bytes of a snapshot.
    pub(super) fn place_of(&self, snapshot: &Snapshot) -> Option<Place> {
        let range = Layout::linear(snapshot.address, snapshot.data.len())?.extent();
        match snapshot.mem {
            None => self.locate(&range),
            Some(mem) => (self.own.memory.host_pointers.get(&mem))
                .filter(|whole| whole.range.start <= range.start && range.end <= whole.range.end)
                .map(|whole| whole.place.clone()),
        }
    }

    pub(super) fn subject_at(&self, place: &Place) -> Subject {
        let stem = self.common.program.families.get(place.variable.family).stem.clone();
        Subject { stem, scalar: None }
    }

    /// Notes which memory a command is the first to use, for reruns to fill with their pattern.
    /// Doing it no earlier keeps a driver from committing what the program never touches.
    pub(super) fn first_use(&mut self, command: &Command, topic: Topic) -> Result {
        let Some(queue) = command.queue.and_then(|queue| self.variable(queue)) else {
            return Ok(());
        };
        for (allocation, access) in command.allocations() {
            let Some(fresh) = self.own.memory.unused.remove(&allocation.call.number) else {
                continue;
            };
            // Most drivers commit memory now.
            self.wait_for_other_processes(topic);
            let matters = self.life.has_results && !overwrites(command, access, allocation);
            let Some(fresh) = fresh.filter(|_| matters) else { continue };
            let statement = match allocation.backing {
                Backing::Shared(heap) => {
                    let is_svm = heap == Heap::Svm;
                    let fill = [Function::clEnqueueMemFillINTEL, Function::clEnqueueSVMMemFill];
                    let fill = fill[usize::from(is_svm)];
                    self.look_up(&command.call, fill)?;
                    let size = Hole::Size.with(allocation.size.unwrap_or(0));
                    code!("FILL_IN_RERUN($, $, $, $);", fill.name(), queue, fresh, size)
                }
                _ => code!("fill_in_rerun($, $);", queue, fresh),
            };
            self.emit(topic, statement);
            self.own.script.move_before_arguments();
        }
        Ok(())
    }

    /// Reruns happen in the same process, where what the program never released still takes room.
    pub(super) fn make_room_for_reruns(&mut self) {
        let objects = self.objects();
        let mut left: Vec<_> = (self.own.handles.variables.iter())
            .filter_map(|(&id, &variable)| Some((id, variable, objects.mem(id)?.size)))
            .collect();
        if left.iter().fold(0, |sum: u64, (.., size)| sum.saturating_add(*size)) < WORTH_RELEASING {
            return;
        }
        left.sort_by_key(|(id, ..)| *id);
        let early = "// Reruns need the memory that the program left.\nif (!has_differences())\n    return;";
        self.emit(Topic::Setup, code!(early));
        for (id, variable, _) in left {
            for _ in 0..objects.get(id).map_or(0, |mem| mem.references) {
                self.emit(Topic::Setup, code!("clReleaseMemObject($);", variable));
            }
        }
    }
}

/// Whether a command leaves nothing of what was in an allocation.
fn overwrites(command: &Command, access: &Access, allocation: &Allocation) -> bool {
    let writes = match command.work {
        Work::Copy(..) | Work::Fill(_) => access.mode == Mode::Write,
        Work::Map(_) => !maps_results(command.call.args()),
        _ => false,
    };
    writes && Some(access.layout.bytes()) == allocation.size
}
