//! Sets the arguments that a rewritten kernel has gained.

use std::collections::BTreeMap;
use std::io;

use cltape_edit::uploads::hull;
use cltape_format::ObjectId;
use cltape_format::api::Arg;
use cltape_model::Access;
use cltape_source::syntax::Space;

use super::launch::LaunchEdit;
use super::{ContextState, Script};
use crate::checks::races::{Sample, Watched};
use crate::checks::uninitialized::WORD;
use crate::checks::{KNOWS_GLOBAL, TIMED};
use crate::rewrite::{KernelLayout, LARGEST_GRANULE, PointerParameter, Traits};

impl LaunchEdit<'_> {
    pub(super) fn set_arguments(
        &mut self,
        kernel: ObjectId,
        layout: &KernelLayout,
        state: &mut ContextState,
        script: &mut Script<'_, '_>,
    ) -> io::Result<()> {
        let Self { orders, command, launch, .. } = *self;
        for (allocation, access) in command.allocations() {
            if self.is_gated() || writes_unmarked(&layout.traits, access) {
                self.state.unwritten.forget(allocation, script)?;
            }
        }
        let wanted = (orders.checks.watches() && self.is_wanted() && !self.is_gated())
            .then(|| Sample::of(launch, self.tally.launches, orders.selection.all_groups));
        // A number from the call that has set an argument.
        let given = |pointer: &PointerParameter, arg| {
            let argument = launch.kernel.arguments.get(&(pointer.index as u64));
            argument.map_or(0, |it| it.set_by.args().int(arg))
        };
        let reach = |index| {
            let access = command
                .accesses
                .iter()
                .find(|it| it.through.is_some_and(|it| it.index == index as u64))?;
            Some((access.allocation()?, access.layout.extent(), access.through?.start))
        };
        let local_size = |pointer: &PointerParameter| {
            (pointer.space == Space::Local).then(|| given(pointer, Arg::arg_size))
        };
        let padded = |bytes: u64| bytes.checked_next_multiple_of(LARGEST_GRANULE).unwrap_or(bytes);
        let local_bytes = layout
            .pointers
            .iter()
            .filter_map(local_size)
            .fold(layout.local_bytes, |all, it| all.saturating_add(padded(it)));

        // Arguments that share an allocation share its cells.
        let mut watched = BTreeMap::new();
        for pointer in layout.pointers.iter().filter(|it| it.space == Space::Global && !it.is_const)
        {
            watched.extend(reach(pointer.index).map(|(allocation, ..)| {
                (allocation.call.number, Watched { bytes: 0..0, offset: 0 })
            }));
        }
        for (allocation, bytes, _) in layout.pointers.iter().filter_map(|it| reach(it.index)) {
            watched
                .entry(allocation.call.number)
                .and_modify(|it| it.bytes = hull(&it.bytes, &bytes));
        }
        let (room, count) = (state.cells.room(layout.granule()), watched.len());
        let sample = wanted.as_ref().filter(|it| it.slots.saturating_mul(local_bytes) <= room);
        let mut used = sample.map_or(0, |sample| sample.slots * local_bytes);
        watched.retain(|_, it| {
            let end = used.saturating_add(padded(it.bytes.end - it.bytes.start));
            let fits = sample.is_some() && end <= room;
            if fits {
                it.offset = std::mem::replace(&mut used, end);
            }
            fits
        });
        let fits = wanted.is_none() || (sample.is_some() && watched.len() == count);
        self.tally.too_large += u64::from(!fits);
        self.tally.sampled += u64::from(wanted.as_ref().is_some_and(|it| !it.is_whole));
        let (table, must_clear) = state.cells.reserve(used, layout.granule());
        if must_clear {
            let cells = state
                .table
                .map_or_else(|| script.create_buffer(state.queue, state.cells.bytes()), Ok)?;
            script.fill(state.queue, *state.table.insert(cells), 0..state.cells.bytes(), 0)?;
        }

        let first = layout.parameters as u64;
        let (groups, interval_bits) = sample.map_or((0, 0), |it| (it.count, it.interval_bits));
        script.set_buffer(kernel, first, Some(state.log))?;
        script.set_buffer(kernel, first + 1, state.table)?;
        script.set_ulong4(kernel, first + 2, table)?;
        let number = self.flagged_number(layout);
        script.set_ulong4(kernel, first + 3, [number, local_bytes, groups, interval_bits])?;
        let mut local_offset = layout.local_bytes;
        for (pointer, index) in layout.pointers.iter().zip((first + 4..).step_by(2)) {
            let (given, marks) = match (reach(pointer.index), local_size(pointer)) {
                (Some((allocation, bytes, start)), _) => {
                    let cells = watched.get(&allocation.call.number).map_or(0, |it| {
                        table[2] * layout.granule() + it.offset + bytes.start - it.bytes.start
                    });
                    let given =
                        [start - bytes.start, bytes.end - bytes.start, cells, bytes.start / WORD];
                    (given, self.state.unwritten.marks(allocation, state.queue, script)?)
                }
                (None, Some(size)) => {
                    let next = local_offset.saturating_add(padded(size));
                    ([0, size, std::mem::replace(&mut local_offset, next), 0], None)
                }
                // With fine-grained system SVM, a pointer can lead to memory of unknown size.
                _ if given(pointer, Arg::arg_value) != 0 => ([1 << 62, 1 << 63, 0, 0], None),
                _ => ([0; 4], None),
            };
            script.set_ulong4(kernel, index, given)?;
            script.set_buffer(kernel, index + 1, marks)?;
        }
        script.finish(state.queue.queue)
    }

    /// The launch's number, with the flags beside it.
    fn flagged_number(&self, layout: &KernelLayout) -> u64 {
        let is_timed = self.orders.timed_launch == Some(self.launch.number);
        let knows_global = !self.state.has_shared_memory && !layout.has_global_variables;
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        flag(self.is_wanted() || is_timed, self.launch.number)
            | flag(is_timed, TIMED)
            | flag(knows_global, KNOWS_GLOBAL)
    }
}

/// Whether a kernel can write to some memory without marking it.
fn writes_unmarked(traits: &Traits, access: &Access) -> bool {
    traits.unchecked.is_some()
        || (traits.searches && access.allocation().is_some_and(|it| it.is_shared()))
        || access.through.is_none_or(|it| it.image.is_some())
}
