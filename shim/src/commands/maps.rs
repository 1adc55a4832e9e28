//! Mappings, from the map that the driver has accepted to their unmap.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use cltape_format::layout::Layout;
use cltape_format::locks::lock;
use cltape_format::mappings::{Mapping, maps_contents, maps_results, maps_writable};
use cltape_format::pending::Ticket;
use cltape_format::{ObjectId, Return, Value};

use super::Commands;
use super::objects::Storage;
use super::region::Region;
use super::state::Mapped;
use crate::intercept::Call;

/// Follows a command that the driver has accepted, if it is a map.
pub fn begin(call: &Call<'_>, returned: &Return, map: Ticket, commands: &mut Commands) {
    let (args, Some(layout)) = (call.args(), call.transfer().mapped(returned)) else { return };
    let (mem, storage) = mapped_object(call).unzip();
    let (writable, has_contents) = (maps_writable(args), maps_contents(args));
    // An unmap uploads all that was mapped, which must not cover up a kernel's wrong results.
    let was_launched = storage.as_ref().is_some_and(|s| s.was_launched.load(Ordering::Relaxed));
    if let Some(watch) = commands.pending.get_mut(map) {
        watch.destination =
            (maps_results(args) || (has_contents && was_launched)).then_some(layout);
    }
    // Where the device works in the `host_ptr`, the mapping is part of that and watched with it.
    let region = storage.filter(|s| writable && s.host_memory.is_none()).map(|storage| {
        let region = Region::mapped(layout.extent());
        lock(&storage.mappings).push(Arc::clone(&region));
        region
    });
    let extra = Mapped { map, has_contents, region };
    commands.mappings.insert(Mapping { mem, layout, writable, extra });
}

/// Stops watching the mapping that an unmap ends, and returns it if the host may have written it.
pub fn close(call: &Call<'_>) -> Option<Layout> {
    let commands = &mut *lock(&call.session.commands);
    let Mapping { layout, writable, extra: mapped, .. } =
        commands.mappings.ended_by(call.args())?;
    mapped.region.iter().for_each(|region| region.close());
    // A map that the program never waited for has shown it nothing, and may not be filled yet.
    let unseen = commands.pending.get_mut(mapped.map).map(|map| map.destination = None).is_some();
    (*writable && !(unseen && mapped.has_contents)).then_some(*layout)
}

/// Forgets the mapping whose unmap the driver has accepted.
pub fn end(call: &Call<'_>, commands: &mut Commands) {
    let region = commands.mappings.end(call.args()).and_then(|mapping| mapping.extra.region);
    if let Some((region, (_, storage))) = region.zip(mapped_object(call)) {
        lock(&storage.mappings).retain(|other| !Arc::ptr_eq(other, &region));
    }
}

/// The buffer or image of a map or an unmap, which follows the queue. SVM has none.
fn mapped_object(call: &Call<'_>) -> Option<(ObjectId, Arc<Storage>)> {
    let id = call.values.get(1).and_then(Value::object)?;
    Some((id, Arc::clone(&call.mem(id)?.storage)))
}
