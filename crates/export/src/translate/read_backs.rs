//! Which reads and maps can be compared with the recording, and the statements that do it.

use std::ops::Range;

use cltape_format::facts::{Done, Snapshot};
use cltape_format::layout::{Layout, overlap};
use cltape_format::{CallId, Data};
use cltape_model::{Command, Mode};
use cltape_replay::{Landings, Shape};
use rustc_hash::FxHashMap;

use super::host::{Place, Subject, WRONG_SIZE};
use super::transfers::Flight;
use super::{Translator, refusal};
use crate::Result;
use crate::code::{Code, Hole, code, string};
use crate::description::describe;
use crate::files::Bytes;
use crate::loops::Topic;
use crate::variables::Variable;

pub const UNCOMPARED: &str =
    "some results that the program could read without a call were not compared";

/// A longer description of types goes into a file.
const MAX_DESCRIPTION: usize = 60;

#[derive(Default)]
pub struct ReadBacks {
    landings: Landings,
    /// How many have been compared.
    count: u64,
    /// The types of what pending reads deliver.
    shapes: FxHashMap<CallId, Shape>,
    /// The reads that are done, until the trace says what they had delivered.
    delivered: FxHashMap<CallId, (Flight, Option<Shape>)>,
}

impl Translator<'_, '_, '_> {
    pub(super) fn expect_read(&mut self, command: &Command, layout: Layout) {
        let queue = command.queue.and_then(|id| self.objects().queue(id));
        let (id, in_order) = (command.call.id, queue.is_none_or(|queue| queue.in_order));
        let landings = &mut self.own.read_backs.landings;
        if !landings.expect(command, layout.coarsened(), in_order) || !self.life.has_results {
            return landings.spoil(id);
        }
        let read = command.allocations().find(|(_, access)| access.mode == Mode::Read);
        let shape = read.and_then(|(from, access)| self.shape(from.call.number, access.layout));
        self.own.read_backs.shapes.extend(shape.map(|shape| (id, shape)));
    }

    /// `None` for a layout with too many rows.
    fn shape(&mut self, allocation: u64, layout: Layout) -> Option<Shape> {
        let (writers, types) = (&self.common.writers, &mut self.common.types);
        (layout.coarsened() == layout).then(|| writers.shape(allocation, layout, types))
    }

    pub(super) fn is_being_read(&self, layout: Layout) -> bool {
        self.own.read_backs.landings.touch(layout.coarsened())
    }

    pub(super) fn not_being_read(&self, run: &Range<u64>) -> Vec<Range<u64>> {
        self.own.read_backs.landings.gaps(run)
    }

    /// The memory that these reads land in is going away.
    pub(super) fn forget_reads_into(&mut self, range: &Range<u64>) {
        let reads = &mut self.own.read_backs;
        reads.landings.spoil_within(range);
        reads.delivered.retain(|_, (flight, _)| {
            flight.destination.as_ref().is_none_or(|(layout, _)| !overlap(&layout.extent(), range))
        });
    }

    /// The memory stays mapped, but the variables that lead to it get other uses.
    pub(super) fn forget_reads_through(&mut self, variables: &[Variable]) {
        let uses = |flight: &Flight| {
            flight
                .destination
                .as_ref()
                .is_some_and(|(_, place)| variables.contains(&place.variable))
        };
        let (reads, in_flight) = (&mut self.own.read_backs, &self.own.transfers.in_flight);
        reads.landings.spoil_if(|id| in_flight.get(&id).is_some_and(uses));
        reads.delivered.retain(|_, (flight, _)| !uses(flight));
    }

    /// A command is done.
    pub(super) fn land(&mut self, id: CallId) {
        let Some(flight) = self.own.transfers.in_flight.remove(&id) else { return };
        self.own.host.borrowers -= u64::from(flight.borrows);
        let reads = &mut self.own.read_backs;
        let (shape, layout) =
            (reads.shapes.remove(&id), flight.destination.as_ref().map(|to| to.0));
        if layout.is_some_and(|layout| reads.landings.land(id, layout.coarsened())) {
            reads.delivered.insert(id, (flight, shape));
        } else {
            self.clear(flight);
        }
    }

    /// A command was ended by a user event. No wait tells when the driver is done with its memory.
    pub(super) fn abort(&mut self, id: CallId) {
        self.own.read_backs.landings.spoil(id);
        if let Some(flight) = self.own.transfers.in_flight.get_mut(&id) {
            (flight.rooms, flight.borrows) = (Vec::new(), false);
        }
        self.land(id);
    }

    fn clear(&mut self, flight: Flight) {
        flight.rooms.into_iter().for_each(|room| self.own.occupancy.give_back(room));
    }

    pub(super) fn compare_delivery(&mut self, done: &Done) -> Result {
        self.own.read_backs.landings.spoil(done.call);
        let Some((flight, shape)) = self.own.read_backs.delivered.remove(&done.call) else {
            return Ok(());
        };
        if let Some(((layout, place), data)) = flight.destination.as_ref().zip(done.data.as_ref()) {
            if data.len() != layout.bytes() {
                return Err(refusal(WRONG_SIZE));
            }
            self.compare(&flight.subject, place.packed(*layout), data, shape)?;
        }
        self.clear(flight);
        Ok(())
    }

    pub(super) fn compare_snapshot(&mut self, snapshot: &Snapshot) -> Result {
        let Some((place, actual, (from, within))) = self.find_snapshot(snapshot) else {
            self.common.program.caveats.insert(UNCOMPARED);
            return Ok(());
        };
        if within.bytes() != snapshot.data.len() {
            return Err(refusal(WRONG_SIZE));
        }
        let (of, shape) = (self.subject_at(&place), self.shape(from, within));
        self.compare(&of, actual, &snapshot.data, shape)
    }

    /// Where the host sees it, a pointer to its bytes, and its allocation with its layout there.
    fn find_snapshot(&mut self, snapshot: &Snapshot) -> Option<(Place, Code, (u64, Layout))> {
        // No difference could count.
        if snapshot.tentative {
            return None;
        }
        let (place, (from, within)) = (self.place_of(snapshot)?, self.process.shown_by(snapshot)?);
        let actual = match self.process.exposed_by(snapshot) {
            Some(exposed) if exposed.host.bytes() == snapshot.data.len() => {
                self.fetch(&exposed, &place)?
            }
            _ => place.at(snapshot.address),
        };
        Some((place, actual, (from.call.number, within)))
    }

    fn compare(&mut self, of: &Subject, actual: Code, data: &Data, shape: Option<Shape>) -> Result {
        let name =
            |role: &str| of.stem.as_ref().map_or(role.to_owned(), |stem| format!("{stem}-{role}"));
        let shape = shape.unwrap_or_default();
        let scalar = shape.scalar(data.len()).or(of.scalar);
        let expected = Subject { stem: Some(name("expected").into()), scalar };
        let expected = self.contents(&expected, Bytes::Recorded(data), false)?;
        let types = match describe(&shape) {
            short if short.len() <= MAX_DESCRIPTION => code!("$", string(short.as_bytes())),
            long => {
                let file = Subject { stem: Some(name("types").into()), scalar: None };
                self.contents(&file, Bytes::Made(long.as_bytes()), false)?
            }
        };
        let size = Hole::Size.with(data.len());
        let arguments = Code::list([types, size, actual, expected]);
        let statement = match &shape.lineage.ordered_by {
            Some(by) => {
                code!("EXPECT_AFTER_ATOMICS($, $);", string(by.to_string().as_bytes()), arguments)
            }
            None => code!("EXPECT($);", arguments),
        };
        self.emit(Topic::Sequel, statement);
        self.own.read_backs.count += 1;
        if shape.lineage.is_iterated() {
            let (first, own) = (&mut self.common.program.first_iterated, self.own.read_backs.count);
            *first = Some(first.map_or(own, |first| first.min(own)));
        }
        Ok(())
    }
}
