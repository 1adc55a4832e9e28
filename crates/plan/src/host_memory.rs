//! Which region stands for each pointer of the recorded process, and how recorded bytes get there.

use std::ops::Range;

use cltape_format::api::{Action, Arg, Heap};
use cltape_format::facts::Snapshot;
use cltape_format::image::Image;
use cltape_format::layout::Layout;
use cltape_format::transfer::initial_contents;
use cltape_format::zero_copy::ZeroCopy;
use cltape_format::{Call, Data, ObjectId};
use cltape_model::{Backing, DeviceId, Exposed, Process};
use opencl_sys::CL_MEM_USE_HOST_PTR;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::arguments::WRONG_SIZE;
use crate::pending_reads::PendingReads;
use crate::{Operand, Pointer, Put, Region, Result, Scope, Step};

#[derive(Default)]
pub struct HostMemory {
    pub pending_reads: PendingReads,
    /// The arenas that have been reserved, by their starts.
    arenas: FxHashSet<u64>,
    /// The memory of each object with `CL_MEM_USE_HOST_PTR`, unless that is shared memory.
    host_pointers: FxHashMap<ObjectId, (Range<u64>, Region)>,
    /// What stands for the address of each buffer whose address was asked for.
    pub device_addresses: FxHashMap<ObjectId, Region>,
}

impl HostMemory {
    /// The steps that follow from the end of an object.
    pub fn forget(&mut self, object: ObjectId) -> impl Iterator<Item = Step> {
        let own = self.host_pointers.remove(&object).map(|(_, region)| region);
        let own = own.filter(|region| matches!(region, Region::HostPointer(_)));
        own.into_iter().chain(self.device_addresses.remove(&object)).map(Step::Discard)
    }
}

/// The SVM or USM allocation that holds all of a range, with its heap.
pub fn shared(process: &Process, range: &Range<u64>) -> Option<(Region, Heap)> {
    let allocation = process.shared_behind(range.start)?;
    let end = allocation.call.result().int().checked_add(allocation.size?)?;
    let Backing::Shared(heap) = allocation.backing else { return None };
    (range.end <= end).then_some((Region::Result(allocation.call.number), heap))
}

pub fn shared_pointer(process: &Process, address: u64) -> Option<Pointer> {
    shared(process, &(address..address)).map(|(region, _)| Pointer { region, address })
}

/// A kernel also takes pointers into a buffer whose address the program has asked for.
pub fn kernel_pointer(process: &Process, address: u64) -> Option<Pointer> {
    shared_pointer(process, address).or_else(|| {
        Some(Pointer { region: Region::Result(process.address_query(address)?.number), address })
    })
}

/// The shared allocation or the mapping that holds all of a range, if the host may touch it.
pub fn in_reach(process: &Process, range: &Range<u64>) -> Option<Region> {
    if let Some((region, heap)) = shared(process, range) {
        return (heap != Heap::UsmDevice).then_some(region);
    }
    let mapping = process.mappings().containing(range).filter(|mapping| mapping.mem.is_some())?;
    Some(Region::Result(mapping.extra.1.number))
}

/// The memory that a driver may touch behind the `host_ptr` of a new buffer or image.
pub fn host_pointer_range(call: &Call) -> Option<Range<u64>> {
    let (args, start) = (call.args(), call.args().int(Arg::host_ptr));
    let size = match call.action() {
        Action::CreateImage => Image::created_by(args)?.initial_room()?,
        _ => args.int(Arg::size),
    };
    Layout::linear(start, size).filter(|_| start != 0).map(|layout| layout.extent())
}

/// The bytes that an upload carried; `None` in a trace without data.
fn carried(data: Option<&Data>, size: u64, scope: &mut Scope<'_>) -> Result<Option<Data>> {
    match data {
        Some(data) if data.len() != size => return Err(WRONG_SIZE.into()),
        Some(_) => {}
        None if scope.process.facts.no_data => {
            scope.note("the trace holds no data, so zeros were uploaded in its place");
        }
        None => return Err("the bytes that it uploads could not be read when recording".into()),
    }
    Ok(data.cloned())
}

pub fn upload(data: Option<&Data>, size: u64, scope: &mut Scope<'_>) -> Result<Operand> {
    Ok(carried(data, size, scope)?.map_or(Operand::Zeros(size), Operand::Upload))
}

/// The memory that a range shares with other commands or objects, if it does.
pub fn arena(
    range: &Range<u64>,
    device: Option<DeviceId>,
    scope: &mut Scope<'_>,
) -> Option<Region> {
    let arena = scope.lookahead.arena(range)?;
    let region = Region::Arena(arena.start);
    if scope.memory.arenas.insert(arena.start) {
        scope.steps.push(Step::Reserve(region, arena.clone(), device));
    }
    Some(region)
}

/// Copies recorded bytes to their place. Those that pending reads are to fill are left to them.
pub fn put(data: Option<&Data>, region: Region, layout: Layout, scope: &mut Scope<'_>) -> Result {
    if let Some(data) = carried(data, layout.bytes(), scope)? {
        let pending_reads = &scope.memory.pending_reads;
        let is_read = !matches!(region, Region::Source(_)) && pending_reads.touch(layout);
        let only = is_read.then(|| pending_reads.gaps(&layout.extent()));
        scope.steps.push(Step::Put(Box::new(Put { data, region, layout, only })));
    }
    Ok(())
}

/// The `host_ptr` of a new buffer or image, and the step that must follow the call.
pub fn host_pointer(call: &Call, scope: &mut Scope<'_>) -> Result<(Operand, Option<Step>)> {
    let (args, range) = (call.args(), host_pointer_range(call));
    let (address, data) = (args.int(Arg::host_ptr), call.output(Arg::host_ptr).data());
    let Some(object) = call.result().object() else {
        // The trace holds contents only for what was created.
        return Ok((Operand::Zeros(range.map_or(0, |range| range.end - range.start)), None));
    };
    let range = range.ok_or("the image's format is one that cltape does not know")?;
    let layout = initial_contents(args, address).ok_or(WRONG_SIZE)?;
    if let Some((region, _)) = shared(scope.process, &range).filter(|_| data.is_none()) {
        return Ok((Operand::Pointer(Pointer { region, address }), None));
    }
    let is_in_place = args.int(Arg::flags) & CL_MEM_USE_HOST_PTR != 0;
    if !is_in_place && layout.bytes() == range.end - range.start {
        return Ok((upload(data, layout.bytes(), scope)?, None));
    }
    let device = args.subject().and_then(|id| scope.process.objects.device_of(id));
    let arena = if is_in_place { arena(&range, device, scope) } else { None };
    let (in_place, copied) = (Region::HostPointer(call.number), Region::Source(call.number));
    let (region, sequel) = match arena {
        Some(arena) => (arena, None),
        None if is_in_place => (in_place, Some(Step::Attach(in_place, object))),
        None => (copied, Some(Step::Discard(copied))),
    };
    if arena.is_none() {
        scope.steps.push(Step::Reserve(region, range.clone(), device));
    }
    put(data, region, layout, scope)?;
    if is_in_place {
        scope.memory.host_pointers.insert(object, (range, region));
    }
    Ok((Operand::Pointer(Pointer { region, address }), sequel))
}

/// Writes what the host had written to memory that it shares with a device.
pub fn store(snapshot: &Snapshot, scope: &mut Scope<'_>) -> Result {
    const UNMAPPED: &str = "the program changes a CL_MEM_USE_HOST_PTR buffer without mapping \
                            it, which the specification leaves undefined";
    let process = scope.process;
    let (region, layout) =
        place_of(snapshot, scope).ok_or("the trace stores into memory that it does not hold")?;
    let whole = snapshot.mem.and_then(|mem| scope.memory.host_pointers.get(&mem));
    if whole.is_some_and(|(whole, _)| !process.mappings().any_starts_in(whole)) {
        scope.note(UNMAPPED);
    }
    put(Some(&snapshot.data), region, layout, scope)?;
    let exposed = process.exposed_by(snapshot);
    let is_read = |it: &Exposed| scope.memory.pending_reads.touch(it.host);
    let reached = exposed.filter(|it| it.zero_copy != ZeroCopy::No && !is_read(it));
    scope.steps.extend(reached.map(|exposed| Step::HandOver(Box::new(exposed), region)));
    Ok(())
}

pub fn compare(snapshot: &Snapshot, scope: &mut Scope<'_>) -> Result {
    let (process, size) = (scope.process, snapshot.data.len());
    let exposed = process.exposed_by(snapshot).map(Box::new);
    let can_fetch = match &exposed {
        Some(exposed) if exposed.host.bytes() != size => return Err(WRONG_SIZE.into()),
        // A driver may put the read behind a command that a user event holds.
        Some(exposed) => scope.references.has(exposed.mem) && !process.has_gated_commands(),
        None => process.shared_at(snapshot.address).is_some(),
    };
    let step = match place_of(snapshot, scope) {
        Some((region, _)) if can_fetch => {
            Step::CompareSnapshot { snapshot: Box::new(snapshot.clone()), region, exposed }
        }
        _ => Step::SkipSnapshot,
    };
    scope.steps.push(step);
    process.released_object_of(snapshot).into_iter().for_each(|id| scope.let_go(id));
    Ok(())
}

fn place_of(snapshot: &Snapshot, scope: &Scope<'_>) -> Option<(Region, Layout)> {
    let layout = Layout::linear(snapshot.address, snapshot.data.len())?;
    let range = layout.extent();
    let region = match snapshot.mem.and_then(|mem| scope.memory.host_pointers.get(&mem)) {
        Some((whole, region)) if whole.start <= range.start && range.end <= whole.end => *region,
        Some(_) => return None,
        None => in_reach(scope.process, &range)?,
    };
    Some((region, layout))
}
