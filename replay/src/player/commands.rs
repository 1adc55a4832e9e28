//! Enqueues: the host memory behind their pointers, and their mappings.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use cltape_format::api::{Arg, Function, ObjectType, Place, Work};
use cltape_format::facts::Refill;
use cltape_format::layout::Layout;
use cltape_format::mappings::{Mapping, Mappings, maps_contents, maps_writable};
use cltape_format::transfer::Transfer;
use cltape_format::{Args, Call, CallId, ObjectId};
use cltape_model::Command;
use opencl_sys::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_SUCCESS};

use super::handles::Handle;
use super::host::{Bytes, Room};
use super::marshal::{Request, SYSTEM_SVM};
use super::{Player, Result};
use crate::job::Halt;
use crate::timing;

const WORD: usize = size_of::<usize>();

#[derive(Default)]
pub struct Commands {
    /// With where each is here, and the pointer that the driver returned.
    mappings: Mappings<Bytes>,
    /// The pending commands that use the player's memory.
    pub in_flight: HashMap<CallId, Flight>,
    /// By command buffer and recorded value.
    sync_points: HashMap<(ObjectId, u64), u64>,
}

/// Host memory that the driver may touch until a command is done.
#[derive(Default)]
pub struct Flight {
    /// The source as recorded and here, and whether it is memory that reads land in too.
    source: Option<(Layout, Bytes, bool)>,
    destination: Option<(Layout, Bytes)>,
    rooms: Vec<Room>,
}

impl Player<'_> {
    pub(super) fn enqueue(&mut self, call: &Rc<Call>, work: Work) -> Result {
        let mut request = self.request(call)?;
        let command = self.process().map(|process| Rc::new(Command::new(call, work, process)));
        let ran_out_of_memory = call.error() == Some(CL_MEM_OBJECT_ALLOCATION_FAILURE);
        let queue = command.as_ref().and_then(|command| self.handle(command.queue?));
        if let Some((command, queue)) =
            command.as_ref().zip(queue).filter(|_| call.error().is_none() || ran_out_of_memory)
        {
            self.first_use(command, queue)?;
        }
        let mut flight = self.point_to_memory(call, work, &mut request)?;
        let must_wait_later = self.unblock(call, &mut request);
        let timed = command.as_deref().and_then(timing::label).filter(|_| self.job.task.times());
        // The callback of a free runs when the commands before it are done, and the calls that it
        // makes must wait as long.
        let calls_back = work == Work::FreeShared && request.word(Arg::callback) != 0;
        if (timed.is_some() || calls_back) && request.word(Arg::event) == 0 {
            request.point(Arg::event, &[]);
        }
        let (status, result) = request.issue();
        let event = request.output(Arg::event, WORD);
        if status == CL_SUCCESS {
            let handle = Handle { raw: event, kind: ObjectType::Event, device: request.device };
            timed.into_iter().for_each(|kernel| self.time(handle, kernel));
            if calls_back {
                self.expect_callback(call.id, handle);
            }
            self.note_effects(call, work, &request, result, &mut flight);
            if let Some(command) = &command {
                self.seat.launches.add(command.launches.len() as u64);
                self.follow_stray_writes(command);
                self.submit(command, flight, must_wait_later.then_some(event), request.device);
            }
        }
        self.adopt(call, &request, result);
        if let Some((command, queue)) = command.zip(queue).filter(|_| status == CL_SUCCESS) {
            self.inspect(&command, queue)?;
        }
        if must_wait_later && status == CL_SUCCESS { Ok(()) } else { self.settle(call, status) }
    }

    /// A command buffer reads memory when it runs, which for the program's own is out of sight.
    pub(super) fn append(&mut self, call: &Call, work: Work) -> Result {
        let (args, mut request) = (call.args(), self.request(call)?);
        for (place, layout) in self.host_ends(args, work) {
            match layout.and_then(|layout| self.memory.shared.locate(&layout.extent())) {
                Some(here) => request.set(place.base(), here),
                None if call.error().is_some() => {}
                None => return Err(system_svm(call, place.base())),
            }
        }
        let (status, _) = request.issue();
        if let Some(buffer) = args.subject().filter(|_| request.word(Arg::sync_point) != 0) {
            let recorded = call.output(Arg::sync_point).int();
            self.commands
                .sync_points
                .insert((buffer, recorded), request.output(Arg::sync_point, 4));
        }
        self.settle(call, status)
    }

    pub(super) fn sync_point(&self, args: Args<'_>, recorded: u64) -> u64 {
        let here =
            args.subject().and_then(|buffer| self.commands.sync_points.get(&(buffer, recorded)));
        here.copied().unwrap_or(recorded)
    }

    /// The program has filled a write's source while a user event held the write.
    pub(super) fn refill(&mut self, refill: &Refill) -> Result {
        match self.commands.in_flight.get(&refill.call).and_then(|flight| flight.source) {
            Some((recorded, here, is_fed)) => {
                self.upload(Some(&refill.data), recorded, here, is_fed)
            }
            None => Ok(()),
        }
    }

    /// Where recorded addresses are here, if they lie in a mapping or a shared allocation.
    pub(super) fn locate(&self, recorded: Layout) -> Option<Bytes> {
        let range = recorded.extent();
        let in_mapping = || {
            let mapping = self.commands.mappings.containing(&range)?;
            let (there, here) = (mapping.layout, mapping.extra.layout());
            // With other pitches, an offset into a mapped image means other pixels.
            (here.moved_to(there.extent().start) == Some(there))
                .then(|| here.extent().start + (range.start - there.extent().start))
        };
        let start = self.memory.shared.locate(&range).or_else(in_mapping)?;
        // SAFETY: all of it lies in a live mapping or allocation, and the player forgets these
        // bytes when that ends.
        recorded.moved_to(start).map(|layout| unsafe { Bytes::new(layout) })
    }

    pub(super) fn is_mapped(&self, range: &Range<u64>) -> bool {
        self.commands.mappings.any_starts_in(range)
    }

    pub(super) fn forget_shared(&mut self, address: u64) {
        if let Some(range) = self.memory.shared.remove(address) {
            self.forget_reads_into(&range);
            self.forget_mappings(|m| m.mem.is_none() && range.contains(&m.layout.extent().start));
        }
    }

    /// A program may release what it never unmapped.
    pub(super) fn forget_mappings(&mut self, is_over: impl Fn(&Mapping<Bytes>) -> bool) {
        for mapping in self.commands.mappings.end_all(is_over) {
            self.forget_reads_into(&mapping.layout.extent());
        }
    }

    /// The ends of a transfer that are given by a pointer, with their recorded layouts.
    fn host_ends(&self, args: Args<'_>, work: Work) -> Vec<(Place, Option<Layout>)> {
        let places = match work {
            Work::Copy(from, to) => vec![from, to],
            Work::Fill(place) | Work::Map(place) => vec![place],
            Work::Migrate | Work::Advise => vec![Place::Host(Arg::ptr)],
            _ => Vec::new(),
        };
        let transfer = Transfer::new(args, |id| self.objects().image(id));
        let by_pointer =
            places.into_iter().filter(|place| args.int(place.base()) != 0 && place.is_host());
        by_pointer.map(|place| (place, transfer.span(place).map(|span| span.layout))).collect()
    }

    fn point_to_memory(
        &mut self,
        call: &Call,
        work: Work,
        request: &mut Request,
    ) -> Result<Flight> {
        let (args, mut flight) = (call.args(), Flight::default());
        if work == Work::Unmap {
            request.set(Arg::ptr, self.prepare_unmap(call)?);
        }
        if work == Work::FreeShared && args.int(Arg::callback) == 0 && call.error().is_none() {
            args.get(Arg::pointers)
                .list()
                .iter()
                .for_each(|pointer| self.forget_shared(pointer.int()));
        }
        for (place, layout) in self.host_ends(args, work) {
            let pointer = args.int(place.base());
            let here = match layout
                .map(|layout| self.find_end(call, work, place, layout, &mut flight))
            {
                // An origin puts the first byte beyond the pointer.
                Some(Ok(here)) => layout.map_or(0, |layout| {
                    here.layout()
                        .extent()
                        .start
                        .wrapping_sub(layout.extent().start.wrapping_sub(pointer))
                }),
                None if moves_nothing(args) => {
                    self.memory.shared.translate(pointer).unwrap_or_else(|| request.keep(None, &[]))
                }
                _ if call.error().is_some() => 0,
                Some(Err(halt)) => return Err(halt),
                None => {
                    return Err(Halt::incomplete(format!(
                        "{} cannot be replayed: its region has no valid layout",
                        call.function
                    )));
                }
            };
            request.set(place.base(), here);
        }
        Ok(flight)
    }

    /// Finds or makes the memory for one end of a transfer, and fills it if it is a source.
    fn find_end(
        &mut self,
        call: &Call,
        work: Work,
        place: Place,
        recorded: Layout,
        flight: &mut Flight,
    ) -> Result<Bytes> {
        let range = recorded.extent();
        let data = call.args().get(place.base()).data();
        let is_shared = self.memory.shared.locate(&range).is_some();
        let located = self.locate(recorded);
        match work {
            // The shim stores no bytes for shared memory, whose contents replay has already.
            Work::Copy(from, _) if from == place && (data.is_some() || !is_shared) => {
                let is_fed = self.is_being_read(recorded);
                let here = if is_fed {
                    located.or_else(|| self.mirrored(recorded)).ok_or_else(|| {
                        Halt::incomplete("a pending read feeds a write, and the system grants no address space to mirror that")
                    })?
                } else {
                    flight.room_for(recorded)?
                };
                if data.is_some() || call.error().is_none() {
                    self.upload(data, recorded, here, is_fed)?;
                }
                flight.source = Some((recorded, here, is_fed));
                Ok(here)
            }
            Work::Copy(_, to) | Work::Fill(to) if to == place && call.error().is_some() => {
                located.map_or_else(|| flight.room_for(recorded), Ok)
            }
            Work::Copy(_, to) | Work::Fill(to) if to == place => {
                let known = located.or_else(|| self.mirrored(recorded));
                let here = known.map_or_else(|| flight.room_for(recorded), Ok)?;
                let is_hosts = !is_shared || self.commands.mappings.containing(&range).is_some();
                flight.destination = is_hosts.then_some((recorded, here));
                Ok(here)
            }
            _ => located.ok_or_else(|| system_svm(call, place.base())),
        }
    }

    fn mirrored(&mut self, recorded: Layout) -> Option<Bytes> {
        let here = recorded.moved_to(self.host.mirror(&recorded.extent())?)?;
        // SAFETY: the mirror is never unmapped.
        Some(unsafe { Bytes::new(here) })
    }

    /// Writes what the host had written to a mapping, and returns the mapping's address here.
    fn prepare_unmap(&mut self, call: &Call) -> Result<u64> {
        let args = call.args();
        let Some(Mapping { layout, extra: here, .. }) =
            self.commands.mappings.ended_by(args).cloned()
        else {
            return Ok(self.memory.shared.translate(args.int(Arg::ptr)).unwrap_or(0));
        };
        if call.error().is_none() {
            if let Some(data) = args.get(Arg::ptr).data() {
                self.upload(Some(data), layout, here, true)?;
            }
            self.commands.mappings.end(args);
            if self.commands.mappings.containing(&layout.extent()).is_none() {
                self.forget_reads_into(&layout.extent());
            }
        }
        Ok(here.layout().extent().start)
    }

    /// Follows a map that the driver has accepted.
    fn note_effects(
        &mut self,
        call: &Call,
        work: Work,
        request: &Request,
        result: u64,
        flight: &mut Flight,
    ) {
        let Work::Map(place) = work else { return };
        let (args, transfer) =
            (call.args(), Transfer::new(call.args(), |id| self.objects().image(id)));
        let pitches = [Arg::row_pitch, Arg::slice_pitch].map(|pitch| request.output(pitch, WORD));
        let here = match place {
            Place::Host(_) => Layout::linear(request.word(Arg::ptr), args.int(Arg::size)),
            _ => transfer.mapped_at(result, pitches),
        };
        let recorded =
            call.returned().filter(|_| call.succeeded()).and_then(|value| transfer.mapped(value));
        let Some((layout, here)) = recorded.zip(here) else {
            if !place.is_host() {
                let words = [request.word(Arg::queue), request.word(place.base()), result, 0, 0, 0];
                // SAFETY: the driver has just mapped it.
                unsafe { self.call(Function::clEnqueueUnmapMemObject, &words) };
            }
            return;
        };
        if here.moved_to(layout.extent().start) != Some(layout) {
            self.log.adapted("mapped images have other pitches here, so their rows were moved");
        }
        // SAFETY: the driver has just mapped it, and the player forgets it at the unmap.
        let here = unsafe { Bytes::new(here) };
        let (mem, writable) = (args.object(place.base()), maps_writable(args));
        self.commands.mappings.insert(Mapping { mem, layout, writable, extra: here });
        flight.destination = maps_contents(args).then_some((layout, here));
    }
}

impl Flight {
    pub fn is_empty(&self) -> bool {
        self.source.is_none() && self.destination.is_none() && self.rooms.is_empty()
    }

    pub fn destination(&self) -> Option<(Layout, Bytes)> {
        self.destination
    }

    /// Keeps its memory for good.
    pub fn leak(&mut self) {
        std::mem::forget(std::mem::take(&mut self.rooms));
    }

    fn room_for(&mut self, recorded: Layout) -> Result<Bytes> {
        let range = recorded.extent();
        let mut room = Room::new(range.end - range.start)?;
        let here =
            recorded.moved_to(room.address()).ok_or_else(|| Halt::incomplete("no such memory"))?;
        self.rooms.push(room);
        // SAFETY: the room was made for this layout, and lives as long as the flight.
        Ok(unsafe { Bytes::new(here) })
    }
}

fn moves_nothing(args: Args<'_>) -> bool {
    match args.get(Arg::region).ints::<3>() {
        Some(region) => region.contains(&0),
        None => args.function.position(Arg::size).is_some() && args.int(Arg::size) == 0,
    }
}

pub fn system_svm(call: &Call, pointer: Arg) -> Halt {
    Halt::incomplete(format!(
        "{} cannot be replayed: its `{}` {SYSTEM_SVM}",
        call.function,
        pointer.name()
    ))
}
