//! Mapped memory, and where recorded addresses in it or in shared memory are here.

use std::ops::Range;

use cltape_format::api::{Arg, Function, Heap, Place, Work};
use cltape_format::layout::Layout;
use cltape_format::mappings::{Mapping, maps_contents, maps_writable};
use cltape_format::transfer::Transfer;
use cltape_format::{Args, Call};
use cltape_model::Backing;

use super::host::Bytes;
use super::marshal::Request;
use super::{Player, Result};

use super::pointers::Flight;

const WORD: usize = size_of::<usize>();

impl Player<'_> {
    /// Writes what the host had written to a mapping, and returns the mapping's address here.
    pub(super) fn prepare_unmap(&mut self, call: &Call) -> Result<u64> {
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
            self.end_mapping(args);
        }
        Ok(here.layout().extent().start)
    }

    /// Reads into it can still be compared where another mapping keeps the same bytes in place.
    pub(super) fn end_mapping(&mut self, unmap: Args<'_>) {
        let Some(ended) = self.commands.mappings.end(unmap) else { return };
        let (recorded, here) = (ended.layout.extent(), ended.extra.layout().extent());
        let other = self.commands.mappings.containing(&recorded).map(|m| m.extra.layout().extent());
        if !other.is_some_and(|other| other.start <= here.start && here.end <= other.end) {
            self.forget_reads_into(&recorded);
        }
    }

    /// Follows a map that the driver has accepted.
    pub(super) fn follow_map(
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

    /// The same for bytes that the player itself is to touch, which a device's own it cannot.
    pub(super) fn locate_for_host(&self, recorded: Layout) -> Option<Bytes> {
        let shared = self.process().and_then(|process| process.shared_at(recorded.extent().start));
        let is_remote =
            shared.is_some_and(|(all, _)| all.backing == Backing::Shared(Heap::UsmDevice));
        self.locate(recorded).filter(|_| !is_remote)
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
}
