//! Enqueues, with the memory behind their pointers, and the commands of command buffers.

use std::rc::Rc;

use cltape_format::api::{self, Arg, Work};
use cltape_format::facts::Refill;
use cltape_format::layout::Layout;
use cltape_format::mappings::Mappings;
use cltape_format::transfer::Transfer;
use cltape_format::{Args, Call, CallId, ObjectId};
use cltape_model::Command;
use rustc_hash::FxHashMap;

use super::calls::Request;
use super::host::{Place, Subject};
use super::maps::Mapped;
use super::{Translator, refusal};
use crate::Result;
use crate::code::{Code, Hole, code};
use crate::loops::Topic;
use crate::variables::Variable;

#[derive(Default)]
pub struct Transfers {
    pub mappings: Mappings<Mapped>,
    /// The pending commands that use the host's memory.
    pub in_flight: FxHashMap<CallId, Flight>,
    /// By command buffer and recorded value.
    sync_points: FxHashMap<(ObjectId, u64), Variable>,
}

/// The host's memory that the driver may touch until a command is done.
#[derive(Default)]
pub struct Flight {
    pub subject: Subject,
    source: Option<(Layout, Place)>,
    pub destination: Option<(Layout, Place)>,
    /// The memory that it has to itself.
    pub rooms: Vec<Variable>,
    /// Whether it reads loaded memory.
    pub borrows: bool,
}

fn topic_of(work: Work) -> Topic {
    match work {
        Work::Launch | Work::Run => Topic::Launch,
        Work::Marker | Work::Barrier => Topic::Sequel,
        _ => Topic::Transfer,
    }
}

impl Translator<'_, '_, '_> {
    pub(super) fn enqueue(&mut self, call: &Rc<Call>, work: Work) -> Result {
        let (args, command) = (call.args(), Command::new(call, work, self.process));
        let mut request = Request::new(call, topic_of(work));
        if call.error().is_none() {
            self.first_use(&command, request.topic)?;
        }
        let mut flight = Flight { subject: self.subject_of(&command), ..Flight::default() };
        let waits_later = self.unblock(&mut request);
        let awaited = self.expect_end(&mut request, waits_later);
        let mut unmapped = None;
        match work {
            Work::Copy(from, to) => {
                let must_last = waits_later.is_some() || !args.is_blocking();
                self.point_to_source(&mut request, from, must_last, &mut flight)?;
                self.point_to_destination(&mut request, to, &mut flight)?;
            }
            Work::Map(place) => self.map(&mut request, place, &mut flight),
            Work::Unmap => unmapped = self.unmap(&mut request, &flight.subject)?,
            _ => {}
        }
        if call.error().is_none() {
            self.watch(&command)?;
        }
        self.issue(request)?;
        unmapped.into_iter().for_each(|mapping| self.end_mapping(mapping));
        if call.error().is_some() && waits_later.is_none() {
            return Ok(());
        }
        if work == Work::FreeShared && args.int(Arg::callback) == 0 {
            args.get(Arg::pointers).list().iter().for_each(|freed| self.forget_shared(freed.int()));
        }
        if let Some((layout, _)) = flight.destination {
            self.expect_read(&command, layout);
        }
        if flight.borrows || flight.source.is_some() || flight.destination.is_some() {
            self.own.host.borrowers += u64::from(flight.borrows);
            self.own.transfers.in_flight.insert(call.id, flight);
        }
        self.submit(&command, waits_later, awaited);
        Ok(())
    }

    /// The object or allocation whose bytes a transfer carries.
    fn subject_of(&mut self, command: &Command) -> Subject {
        let args = command.call.args();
        let mem =
            [Arg::buffer, Arg::image, Arg::memobj].into_iter().find_map(|arg| args.object(arg));
        let creation = match (command.work, mem) {
            (Work::Launch | Work::Run, _) => None,
            (_, Some(mem)) => self.objects().get(mem).map(|mem| mem.created_by()),
            (_, None) => command.allocations().next().map(|(shared, _)| shared.call.number),
        };
        let subject =
            |call| Subject { stem: self.argument_name(call), scalar: self.scalar_of(call) };
        creation.map(subject).unwrap_or_default()
    }

    /// The pointer and the bytes of one end of a copy, where that takes more than its kind does.
    fn host_end(
        &mut self,
        request: &mut Request<'_>,
        end: api::Place,
    ) -> Result<Option<(u64, Layout)>> {
        let (args, pointer) = (request.call.args(), request.call.args().int(end.base()));
        if !end.is_host() || pointer == 0 {
            return Ok(None);
        }
        match Transfer::new(args, |id| self.objects().image(id)).span(end) {
            Some(span) => return Ok(Some((pointer, span.layout))),
            None if args.moves_nothing() => {
                request.give(end.base(), self.shared_pointer(pointer).unwrap_or(code!("zeros(0)")));
            }
            None if request.failure.is_some() => request.give(end.base(), code!("NULL")),
            None => return Err(refusal("its region has no valid layout")),
        }
        Ok(None)
    }

    fn point_to_source(
        &mut self,
        request: &mut Request<'_>,
        end: api::Place,
        must_last: bool,
        flight: &mut Flight,
    ) -> Result {
        let Some((pointer, layout)) = self.host_end(request, end)? else { return Ok(()) };
        let (call, range) = (request.call, layout.extent());
        let data = call.args().get(end.base()).data();
        // The shim stores no bytes for shared memory, whose contents the program has already.
        if let Some(shared) = self.in_shared(&range).filter(|_| data.is_none()) {
            request.give(end.base(), shared.at(pointer));
            return Ok(());
        }
        if data.is_none() && call.error().is_some() {
            request
                .give(end.base(), code!("zeros($)", Hole::Size.with(bounded(range.end - pointer))));
            return Ok(());
        }
        let is_plain = layout.bytes() == range.end - pointer;
        let place = if self.is_being_read(layout) {
            let common = self.locate(&range).or_else(|| self.in_arena(&range));
            common.ok_or_else(|| refusal("a pending read fills a part of its source"))?
        } else if is_plain && !self.common.survey.refilled.contains(&call.id) {
            flight.borrows = true;
            request
                .give(end.base(), self.upload(&flight.subject, data, layout.bytes(), must_last)?);
            return Ok(());
        } else {
            self.room_for(flight, pointer, range.end)
        };
        self.put(&flight.subject, data, layout, &place)?;
        request.give(end.base(), place.at(pointer));
        flight.source = Some((layout, place));
        Ok(())
    }

    fn point_to_destination(
        &mut self,
        request: &mut Request<'_>,
        end: api::Place,
        flight: &mut Flight,
    ) -> Result {
        let Some((pointer, layout)) = self.host_end(request, end)? else { return Ok(()) };
        let range = layout.extent();
        let place = match self.locate(&range).or_else(|| self.in_arena(&range)) {
            Some(place) => place,
            None if request.failure.is_some() => {
                let size = Hole::Size.with(bounded(range.end - pointer));
                request.give(end.base(), code!("host_memory($)", size));
                return Ok(());
            }
            None => self.room_for(flight, pointer, range.end),
        };
        request.give(end.base(), place.at(pointer));
        let is_mapped = self.own.transfers.mappings.containing(&range).is_some();
        if is_mapped || self.in_shared(&range).is_none() {
            flight.destination = Some((layout, place));
        }
        Ok(())
    }

    fn room_for(&mut self, flight: &mut Flight, start: u64, end: u64) -> Place {
        let place = self.room(flight.subject.stem.clone(), start..end);
        flight.rooms.push(place.variable);
        place
    }

    /// The program has filled a write's source while a user event held the write.
    pub(super) fn refill(&mut self, refill: &Refill) -> Result {
        let flight = self.own.transfers.in_flight.get(&refill.call);
        match flight.and_then(|flight| Some((flight.subject.clone(), flight.source.clone()?))) {
            Some((of, (layout, place))) => self.put(&of, Some(&refill.data), layout, &place),
            None => Ok(()),
        }
    }

    /// Its pointers must be shared ones: it reads memory when it runs, which is out of sight.
    pub(super) fn append(&mut self, call: &Call, work: Work) -> Result {
        self.plain(call, topic_of(work))
    }

    pub(super) fn new_sync_point(&mut self, call: &Call) -> Option<Variable> {
        let key = (call.args().subject()?, call.output(Arg::sync_point).int());
        let variable = self.take(None, "sync_point", "cl_uint");
        self.own.transfers.sync_points.extend(call.succeeded().then_some((key, variable)));
        Some(variable)
    }

    pub(super) fn sync_point(&self, args: Args<'_>, recorded: u64) -> Code {
        let known =
            args.subject().and_then(|id| self.own.transfers.sync_points.get(&(id, recorded)));
        known.map_or_else(|| code!("$", u64::from(recorded as u32)), |point| code!("$", *point))
    }
}

/// A call may have failed because of an absurd size, which must not make the program give up.
pub fn bounded(size: u64) -> u64 {
    if size <= 64 << 30 { size } else { 4096 }
}
