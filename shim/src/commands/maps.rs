//! Mappings, from the map that the driver has accepted to their unmap.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use cltape_format::Return;
use cltape_format::api::Arg;
use cltape_format::layout::Layout;
use cltape_format::mappings::{Mapping, maps_contents, maps_results, maps_writable};
use cltape_format::pending::Ticket;
use cltape_format::zero_copy::ZeroCopy;
use cltape_system::locks::lock;

use super::Commands;
use super::objects::MemState;
use super::region::Region;
use super::state::MapState;
use crate::intercept::Call;

/// Follows a command that the driver has accepted, if it is a map.
pub fn begin(call: &Call<'_>, returned: &Return, map: Ticket, commands: &mut Commands) {
    let (args, Some(layout)) = (call.args(), call.transfer().mapped(returned)) else { return };
    let mem = mapped_object(call);
    let (writable, has_contents) = (maps_writable(args), maps_contents(args));
    // An unmap uploads all that was mapped, which must not cover up a kernel's wrong results.
    let was_launched =
        mem.as_ref().is_some_and(|mem| mem.storage.was_launched.load(Ordering::Relaxed));
    if let Some(watch) = commands.pending.get_mut(map) {
        watch.destination =
            (maps_results(args) || (has_contents && was_launched)).then_some(layout);
    }
    // Where the device works in the `host_ptr`, the mapping is part of that and watched with it.
    let region = mem.as_ref().filter(|mem| mem.storage.host_memory.is_none()).and_then(|mem| {
        let view = mem.view(args.int(Arg::offset), writable);
        let is_watched = writable || view.zero_copy != ZeroCopy::No;
        let region = is_watched.then(|| Region::new(layout, Some(view)))?;
        lock(&mem.storage.mappings).push(Arc::clone(&region));
        Some(region)
    });
    let extra = MapState { map, has_contents, is_for_reading: maps_results(args), region };
    commands.mappings.insert(Mapping { mem: mem.map(|mem| mem.id), layout, writable, extra });
}

/// Stops watching the mapping that an unmap ends, and returns it if the host may have written it.
pub fn close(call: &Call<'_>) -> Option<Layout> {
    let commands = &mut *lock(&call.session.commands);
    let Mapping { layout, writable, extra: mapped, .. } =
        commands.mappings.ended_by(call.args())?;
    if let Some(region) = &mapped.region {
        region.record_last_results(call.session);
        region.close();
    }
    // A map that the program never waited for has shown it nothing, and may not be filled yet.
    let unseen = commands.pending.get_mut(mapped.map).map(|map| map.destination = None).is_some();
    (*writable && !(unseen && mapped.has_contents)).then_some(*layout)
}

/// Forgets the mapping whose unmap the driver has accepted.
pub fn end(call: &Call<'_>, commands: &mut Commands) {
    let region = commands.mappings.end(call.args()).and_then(|mapping| mapping.extra.region);
    if let Some((region, mem)) = region.zip(mapped_object(call)) {
        lock(&mem.storage.mappings).retain(|other| !Arc::ptr_eq(other, &region));
    }
}

/// The buffer or image of a map or an unmap. SVM has none.
fn mapped_object(call: &Call<'_>) -> Option<Arc<MemState>> {
    call.mem(call.args().memory()?)
}
