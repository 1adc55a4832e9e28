//! Mapped memory, from the map to the unmap.

use cltape_format::api::{self, Arg};
use cltape_format::mappings::{Mapping, maps_contents, maps_writable};
use cltape_format::transfer::Transfer;
use opencl_sys::CL_MEM_OBJECT_IMAGE1D_ARRAY;

use super::Translator;
use super::calls::Request;
use super::host::{Place, Subject};
use super::transfers::Flight;
use crate::Result;
use crate::code::{Code, Hole, code};
use crate::variables::Variable;

#[derive(Debug, Clone)]
pub struct Mapped {
    pub place: Place,
    /// Those that are free again after the unmap.
    variables: Vec<Variable>,
}

impl Translator<'_, '_, '_> {
    pub(super) fn map(&mut self, request: &mut Request<'_>, from: api::Place, flight: &mut Flight) {
        let (call, args) = (request.call, request.call.args());
        let transfer = Transfer::new(args, |id| self.objects().image(id));
        let returned = call.returned().filter(|_| call.succeeded());
        let Some(layout) = returned.and_then(|returned| transfer.mapped(returned)) else { return };
        let (stem, mem) = (&flight.subject.stem, args.object(from.base()));
        let mapped = if from.is_host() {
            let Some(place) = self.in_shared(&layout.extent()) else { return };
            Mapped { place, variables: Vec::new() }
        } else {
            let pointer = self.take(stem.clone(), "map", "char *");
            request.target = Some(pointer);
            let place = Place::new(pointer, layout.extent().start);
            let mut mapped = Mapped { place, variables: vec![pointer] };
            let image = mem.and_then(|id| self.objects().image(id));
            if let Some((image, [width, rows, slices])) = image.zip(args.get(Arg::region).ints()) {
                let [row, slice] = [Arg::row_pitch, Arg::slice_pitch].map(|pitch| {
                    let variable = self.take(stem.clone(), pitch.name(), "size_t");
                    request.give(pitch, code!("&$", variable));
                    variable
                });
                mapped.variables.extend([row, slice]);
                // The layers of a 1D array are the rows of its regions, and step by the slice pitch.
                let row = if image.kind == CL_MEM_OBJECT_IMAGE1D_ARRAY { slice } else { row };
                let extent = [width * image.pixel, rows, slices].map(|n| Hole::Unsigned.with(n));
                mapped.place.rows = Some(code!("BOX($, $, $)", Code::list(extent), row, slice));
            }
            mapped
        };
        flight.destination = maps_contents(args).then(|| (layout, mapped.place.clone()));
        let mapping = Mapping { mem, layout, writable: maps_writable(args), extra: mapped };
        self.own.transfers.mappings.insert(mapping);
    }

    /// Writes what the host had written to the mapping. Returns the mapping, if it ends.
    pub(super) fn unmap(
        &mut self,
        request: &mut Request<'_>,
        of: &Subject,
    ) -> Result<Option<Mapping<Mapped>>> {
        let args = request.call.args();
        let address = args.int(Arg::ptr);
        let Some(mapping) = self.own.transfers.mappings.ended_by(args).cloned() else {
            request.give(Arg::ptr, self.shared_pointer(address).unwrap_or(code!("NULL")));
            return Ok(None);
        };
        request.give(Arg::ptr, mapping.extra.place.at(address));
        if request.call.error().is_some() {
            return Ok(None);
        }
        if let Some(data) = args.get(Arg::ptr).data() {
            self.put(of, Some(data), mapping.layout, &mapping.extra.place)?;
        }
        Ok(self.own.transfers.mappings.end(args))
    }

    pub(super) fn end_mapping(&mut self, mapping: Mapping<Mapped>) {
        let range = mapping.layout.extent();
        match self.own.transfers.mappings.containing(&range) {
            Some(_) => self.forget_reads_through(&mapping.extra.variables),
            None => self.forget_reads_into(&range),
        }
        mapping.extra.variables.into_iter().for_each(|free| self.own.occupancy.give_back(free));
    }

    /// A program may release what it never unmapped.
    pub(super) fn forget_mappings(&mut self, is_over: impl Fn(&Mapping<Mapped>) -> bool) {
        for mapping in self.own.transfers.mappings.end_all(is_over) {
            self.end_mapping(mapping);
        }
    }
}
