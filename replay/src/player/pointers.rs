//! The memory behind a transfer's pointers, from its enqueue until it is done.

use cltape_format::api::{Arg, Place, Work};
use cltape_format::facts::Refill;
use cltape_format::layout::Layout;
use cltape_format::transfer::Transfer;
use cltape_format::{Args, Call};

use super::host::{Bytes, Room};
use super::marshal::{Request, SYSTEM_SVM};
use super::{Player, Result};
use crate::job::Halt;

/// Host memory that the driver may touch until a command is done.
#[derive(Default)]
pub struct Flight {
    /// The source as recorded and here, and whether it is memory that reads land in too.
    source: Option<(Layout, Bytes, bool)>,
    pub destination: Option<(Layout, Bytes)>,
    rooms: Vec<Room>,
}

impl Player<'_> {
    /// The ends of a transfer that are given by a pointer, with their recorded layouts.
    pub(super) fn host_ends(&self, args: Args<'_>, work: Work) -> Vec<(Place, Option<Layout>)> {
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

    pub(super) fn point_to_memory(
        &mut self,
        call: &Call,
        work: Work,
        request: &mut Request,
    ) -> Result<Flight> {
        let (args, mut flight) = (call.args(), Flight::default());
        if work == Work::Unmap {
            request.set(Arg::ptr, self.prepare_unmap(call)?);
        }
        if work == Work::FreeShared && call.error().is_none() {
            self.forget_ended(args, work);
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
                None if args.moves_nothing() => {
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

    /// Forgets the memory that an unmap or a free ends.
    pub(super) fn forget_ended(&mut self, args: Args<'_>, work: Work) {
        if work == Work::Unmap {
            self.end_mapping(args);
        } else if work == Work::FreeShared && args.int(Arg::callback) == 0 {
            let pointers = args.get(Arg::pointers).list();
            pointers.iter().for_each(|pointer| self.forget_shared(pointer.int()));
        }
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
                let is_fed = self.read_backs.landings.touch(recorded);
                let here = if is_fed {
                    self.locate_for_host(recorded).or_else(|| self.mirrored(recorded)).ok_or_else(|| {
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

    /// The program has filled a write's source while a user event held the write.
    pub(super) fn refill(&mut self, refill: &Refill) -> Result {
        match self.commands.in_flight.get(&refill.call).and_then(|flight| flight.source) {
            Some((recorded, here, false)) => self.upload(Some(&refill.data), recorded, here, false),
            // It may have been unmapped or freed since.
            Some((recorded, ..)) => {
                let here = self.locate_for_host(recorded).or_else(|| self.mirrored(recorded));
                here.map_or(Ok(()), |here| self.upload(Some(&refill.data), recorded, here, true))
            }
            None => Ok(()),
        }
    }
}

impl Flight {
    pub fn is_empty(&self) -> bool {
        self.source.is_none() && self.destination.is_none() && self.rooms.is_empty()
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

pub fn system_svm(call: &Call, pointer: Arg) -> Halt {
    Halt::incomplete(format!(
        "{} cannot be replayed: its `{}` {SYSTEM_SVM}",
        call.function,
        pointer.name()
    ))
}
