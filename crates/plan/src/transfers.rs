//! The memory behind a command's pointers, from its enqueue until its result is compared.

use std::ops::Range;

use cltape_format::api::{Arg, Place, Work};
use cltape_format::facts::{Done, Refill};
use cltape_format::layout::Layout;
use cltape_format::mappings::maps_contents;
use cltape_format::transfer::Transfer;
use cltape_format::{Call, CallId, Value};
use cltape_model::Command;
use rustc_hash::FxHashMap;

use crate::arguments::{SYSTEM_SVM, WRONG_SIZE};
use crate::host_memory::{arena, in_reach, put, shared, shared_pointer, upload};
use crate::pending_reads::PendingReads;
use crate::waits::Completion;
use crate::{Operand, Pointer, Region, Result, Scope, Step};

pub const NO_LAYOUT: &str = "its region has no valid layout";
const PRESUMED: &str = "the process died in an upload before its bytes were recorded, so the \
                        replay has those of the last one from the same address";

#[derive(Default)]
pub struct Transfers {
    pending: FxHashMap<CallId, Ends>,
    /// The reads that are done, until the trace says what they had delivered.
    delivered: FxHashMap<CallId, (Region, Layout)>,
}

/// The host's memory that the driver may touch until a command is done.
#[derive(Default, PartialEq)]
struct Ends {
    source: Option<(Region, Layout)>,
    destination: Option<(Region, Layout)>,
    /// What the trace says that it delivered, where that comes before the proof of its end.
    early: Option<Done>,
}

/// Where the bytes of a map that succeeded lay.
pub fn mapped(call: &Call, scope: &Scope<'_>) -> Option<Layout> {
    let transfer = Transfer::new(call.args(), |id| scope.process.objects.image(id));
    transfer.source().and(transfer.mapped(call.returned().filter(|_| call.succeeded())?))
}

impl Transfers {
    /// The operands for a command's pointers. To be called before the model applies the call.
    pub fn prepare(
        &mut self,
        call: &Call,
        work: Work,
        scope: &mut Scope<'_>,
    ) -> Result<Vec<(Arg, Operand)>> {
        let (args, mut operands, mut ends) = (call.args(), Vec::new(), Ends::default());
        let places = match work {
            Work::Copy(from, to) => vec![from, to],
            Work::Fill(place) | Work::Map(place) => vec![place],
            Work::Migrate | Work::Advise => vec![Place::Host(Arg::ptr)],
            Work::Unmap => return Ok(vec![(Arg::ptr, unmap(call, scope)?)]),
            _ => Vec::new(),
        };
        let transfer = Transfer::new(args, |id| scope.process.objects.image(id));
        for place in places.into_iter().filter(|it| it.is_host() && args.int(it.base()) != 0) {
            let mut end = HostEnd { call, place, scope };
            let operand = match (transfer.span(place).map(|span| span.layout), work) {
                (None, _) if args.moves_nothing() => {
                    let shared = shared_pointer(scope.process, args.int(place.base()));
                    Ok(shared.map_or(Operand::Zeros(0), Operand::Pointer))
                }
                (None, _) => Err(NO_LAYOUT.into()),
                // A command buffer touches memory when it runs, which is out of sight.
                (Some(layout), _) if args.object(Arg::command_buffer).is_some() => {
                    end.shared(layout)
                }
                (Some(layout), Work::Copy(from, _)) if from == place => {
                    end.source(layout, &mut ends)
                }
                (Some(layout), Work::Copy(..) | Work::Fill(_)) => {
                    Ok(end.destination(layout, &mut ends))
                }
                (Some(layout), _) => end.shared(layout),
            };
            let or_null = |why| if call.error().is_some() { Ok(Operand::Null) } else { Err(why) };
            operands.push((place.base(), operand.or_else(or_null)?));
        }
        if let Some(layout) = mapped(call, scope).filter(|_| maps_contents(args)) {
            let region = match work {
                Work::Map(place) if place.is_host() => in_reach(scope.process, &layout.extent()),
                _ => Some(Region::Result(call.number)),
            };
            ends.destination = region.map(|region| (region, layout));
        }
        if call.error().is_none() && ends != Ends::default() {
            self.pending.insert(call.id, ends);
        }
        Ok(operands)
    }

    pub fn submit(&self, command: &Command, pending_reads: &mut PendingReads) {
        if let Some((_, layout)) = self.pending.get(&command.call.id).and_then(|it| it.destination)
        {
            pending_reads.expect(command, layout);
        }
    }

    /// The program has filled a write's source while a user event held the write.
    pub fn refill(&self, refill: &Refill, scope: &mut Scope<'_>) -> Result {
        let Some((region, layout)) = self.pending.get(&refill.call).and_then(|it| it.source) else {
            return Ok(());
        };
        // It may have been unmapped or freed since.
        let is_gone = matches!(region, Region::Result(_))
            && in_reach(scope.process, &layout.extent()) != Some(region);
        if is_gone { Ok(()) } else { put(Some(&refill.data), region, layout, scope) }
    }

    pub fn complete(&mut self, command: CallId, completion: Completion, scope: &mut Scope<'_>) {
        let Some(Ends { source, mut destination, early }) = self.pending.remove(&command) else {
            return;
        };
        let pending_reads = &mut scope.memory.pending_reads;
        let is_comparable = destination.is_some_and(|(_, at)| pending_reads.land(command, at));
        if completion == Completion::Certain {
            self.delivered.extend(destination.take_if(|_| is_comparable).map(|it| (command, it)));
            source.iter().chain(&destination).for_each(|&(region, _)| discard_own(region, scope));
            early.into_iter().for_each(|done| self.compare_delivered(done, scope));
        }
    }

    /// The shim counts a command as queued a moment before its call returns. So it can learn of the
    /// command's end through another thread's wait, where the model needs a later one.
    pub fn compare(&mut self, done: &Done, scope: &mut Scope<'_>) -> Result {
        let pending = self.pending.get_mut(&done.call);
        let awaited = pending.as_ref().and_then(|ends| ends.destination);
        let sizes = awaited.or(self.delivered.get(&done.call).copied()).zip(done.data.as_ref());
        if sizes.is_some_and(|((_, layout), data)| data.len() != layout.bytes()) {
            return Err(WRONG_SIZE.into());
        }
        match pending {
            Some(ends) => ends.early = Some(done.clone()),
            None => self.compare_delivered(done.clone(), scope),
        }
        Ok(())
    }

    fn compare_delivered(&mut self, Done { call, data, .. }: Done, scope: &mut Scope<'_>) {
        if let Some((region, layout)) = self.delivered.remove(&call) {
            scope.steps.push(Step::CompareDelivery { call, region, layout, data });
            discard_own(region, scope);
        }
    }

    /// A mapping or a shared allocation is gone, so what lands there can no longer be compared.
    pub fn discard(&mut self, region: Region, range: &Range<u64>, scope: &mut Scope<'_>) {
        let destination = |id| Some(self.pending.get(&id)?.destination?.0);
        scope.memory.pending_reads.spoil_within(range, |id| destination(id) == Some(region));
        self.delivered.retain(|_, (to, _)| *to != region);
        scope.steps.push(Step::Discard(region));
    }
}

fn discard_own(region: Region, scope: &mut Scope<'_>) {
    if matches!(region, Region::Source(_) | Region::Destination(_)) {
        scope.steps.push(Step::Discard(region));
    }
}

/// Writes what the host had written to a mapping, and returns the mapping's pointer.
fn unmap(call: &Call, scope: &mut Scope<'_>) -> Result<Operand> {
    let (args, address, process) = (call.args(), call.args().int(Arg::ptr), scope.process);
    let found = process.mappings().ended_by(args).and_then(|mapping| match mapping.mem {
        Some(_) => Some((Region::Result(mapping.extra.1.number), mapping.layout)),
        None => Some((in_reach(process, &mapping.layout.extent())?, mapping.layout)),
    });
    let Some((region, layout)) = found else {
        return Ok(shared_pointer(process, address).map_or(Operand::Null, Operand::Pointer));
    };
    if let Some(data) = args.get(Arg::ptr).data() {
        put(Some(data), region, layout, scope)?;
    }
    Ok(Operand::Pointer(Pointer { region, address }))
}

/// One end of a transfer that is given by a pointer.
struct HostEnd<'e, 's> {
    call: &'e Call,
    place: Place,
    scope: &'e mut Scope<'s>,
}

impl HostEnd<'_, '_> {
    fn address(&self) -> u64 {
        self.call.args().int(self.place.base())
    }

    fn pointer(&self, region: Region) -> Operand {
        Operand::Pointer(Pointer { region, address: self.address() })
    }

    fn shared(&self, layout: Layout) -> Result<Operand> {
        let found = shared(self.scope.process, &layout.extent());
        let why = || format!("its `{}` {SYSTEM_SVM}", self.place.base().name());
        found.map(|(region, _)| self.pointer(region)).ok_or_else(why)
    }

    fn source(&mut self, layout: Layout, ends: &mut Ends) -> Result<Operand> {
        let (call, data) = (self.call, self.call.args().get(self.place.base()).data());
        // The shim stores no bytes for shared memory, whose contents the steps have put there.
        if data.is_none()
            && let Ok(shared) = self.shared(layout)
        {
            return Ok(shared);
        }
        let (own, size) = (Region::Source(call.number), layout.extent().end - self.address());
        let is_fed = call.error().is_none() && self.scope.memory.pending_reads.touch(layout);
        let is_refilled = self.scope.lookahead.refilled.contains(&call.id);
        let is_plain = layout.bytes() == size && !is_fed && !is_refilled;
        if matches!(call.args().get(self.place.base()), Value::Presumed(..)) {
            self.scope.note(PRESUMED);
        }
        if call.error().is_some() && (data.is_none() || !is_plain) {
            return Ok(Operand::Zeros(size));
        } else if is_plain {
            ends.source = Some((own, layout));
            return upload(data, size, self.scope);
        }
        let common = if is_fed { self.common(layout) } else { None };
        let region = common.unwrap_or_else(|| self.reserve(own, layout));
        put(data, region, layout, self.scope)?;
        ends.source = Some((region, layout));
        Ok(self.pointer(region))
    }

    fn destination(&mut self, layout: Layout, ends: &mut Ends) -> Operand {
        let is_mapped = self.scope.process.mappings().containing(&layout.extent()).is_some();
        match self.shared(layout) {
            Ok(shared) if !is_mapped || self.call.error().is_some() => return shared,
            _ if self.call.error().is_some() => {
                return Operand::Scratch(layout.extent().end - self.address());
            }
            _ => {}
        }
        let own = Region::Destination(self.call.number);
        let region = self.common(layout).unwrap_or_else(|| self.reserve(own, layout));
        ends.destination = Some((region, layout));
        self.pointer(region)
    }

    /// The memory that others use too. An offset into a mapped image would mean other pixels where
    /// a driver has other pitches.
    fn common(&mut self, layout: Layout) -> Option<Region> {
        let (process, range) = (self.scope.process, layout.extent());
        let mapped = process.mappings().containing(&range).and_then(|mapping| mapping.mem);
        let is_image = mapped.is_some_and(|mem| process.objects.image(mem).is_some());
        let device = self.call.args().queue().and_then(|id| process.objects.queue(id)?.device);
        let reached = if is_image { None } else { in_reach(process, &range) };
        reached.or_else(|| arena(&range, device, self.scope))
    }

    fn reserve(&mut self, region: Region, layout: Layout) -> Region {
        self.scope.steps.push(Step::Reserve(region, self.address()..layout.extent().end, None));
        region
    }
}
