//! The calls that create, use and give up memory.

use cltape_format::Value;
use cltape_format::api::{Action, Arg, Heap, Work};
use cltape_format::device::Commit;
use cltape_format::device_limits::{Exceeded, Limit, Limits};
use cltape_format::image::Image;
use cltape_system::locks::lock;

use super::devices::DeviceSet;
use super::ledger::DeviceKey;
use super::residency::Key;
use super::{Admission, Emulation};
use crate::commands::Touched;
use crate::handles::Details;
use crate::intercept::Call;

/// What a call was given before the driver ran, and gives back if the driver refuses it.
#[derive(Default)]
pub enum Grant {
    #[default]
    Nothing,
    Allocation {
        size: u64,
        reserved_on: Option<DeviceKey>,
    },
    Residence(DeviceKey, Vec<Key>),
}

impl Emulation {
    pub(super) fn allocate(&self, call: &Call<'_>) -> Admission<Grant> {
        let Some(size) = requested_size(call) else { return Ok(Grant::Nothing) };
        let named = Some(call.word(Arg::device)).filter(|&device| device != 0);
        let devices = self.devices_of(named.unwrap_or(call.word(Arg::context)));
        if devices.is_empty() {
            return Ok(Grant::Nothing);
        }
        if call.args().memory_flags() & self.orders.lifting_flags == 0 {
            fits_any(&devices, |limits| limits.check(Limit::Allocation, size))?;
        }
        if call.action() == Action::Allocate(Heap::UsmHost) {
            return Ok(Grant::Nothing);
        }
        let reserved_on = match &*devices {
            [only] if self.orders.mark.commit == Commit::AtCreation => {
                lock(&self.holdings).reserve(only, size)?;
                Some(only.key)
            }
            _ => None,
        };
        Ok(Grant::Allocation { size, reserved_on })
    }

    pub(super) fn check_alignment(&self, call: &Call<'_>) -> Admission {
        let Some([origin]) = call.args().get(Arg::buffer_create_info).ints() else { return Ok(()) };
        fits_any(&self.devices_of(call.word(Arg::buffer)), |limits| limits.check_origin(origin))
    }

    /// Follows the object or the shared memory that the driver has just made.
    pub(super) fn add_memory(&self, call: &Call<'_>, result: u64, grant: Grant) {
        let creator = match call.session.handles.details(result) {
            _ if matches!(call.action(), Action::Allocate(_)) => None,
            Details::Mem(mem) => Some(mem.storage.creator),
            _ => return,
        };
        let mut holdings = lock(&self.holdings);
        if let Grant::Allocation { size, reserved_on } = grant {
            holdings.add(creator.map_or(Key::Shared(result), Key::Object), size, reserved_on);
        }
        if let Some(creator) = creator {
            holdings.add_object(result, creator);
            self.inherit_devices(result, call.word_at(0));
        }
    }

    /// Makes what a command uses resident on its device.
    pub(super) fn commit(&self, call: &Call<'_>, work: Work) -> Admission<Grant> {
        if work == Work::FreeShared && call.word(Arg::callback) == 0 {
            let pointers = call.args().get(Arg::pointers).list().iter().map(Value::int);
            pointers.for_each(|pointer| lock(&self.holdings).end(Key::Shared(pointer)));
        }
        let devices = self.devices_of(call.queue());
        match devices.first() {
            Some(device) if work != Work::FreeShared && !call.args().migrates_to_host() => {
                let keys = self.used_by(call);
                Ok(Grant::Residence(device.key, lock(&self.holdings).commit(keys, device)?))
            }
            _ => Ok(Grant::Nothing),
        }
    }

    /// What has migrated stays on no other device.
    pub(super) fn migrate(&self, call: &Call<'_>) {
        let target = self.devices_of(call.queue()).first().map(|device| device.key);
        let target = target.filter(|_| !call.args().migrates_to_host());
        for key in self.used_by(call) {
            lock(&self.holdings).evict(key, |device| Some(device) != target);
        }
    }

    pub(super) fn revoke(&self, grant: Grant) {
        match grant {
            Grant::Allocation { size, reserved_on: Some(device) } => {
                lock(&self.holdings).cancel(device, size);
            }
            Grant::Residence(device, keys) => {
                let mut holdings = lock(&self.holdings);
                keys.into_iter().for_each(|key| holdings.evict(key, |other| other == device));
            }
            _ => {}
        }
    }

    fn used_by(&self, call: &Call<'_>) -> Vec<Key> {
        let mut targets = call.targets();
        let listed = call.words_behind(Arg::mem_objects, Arg::num_mem_objects);
        let listed = listed.into_iter().flatten();
        targets.extend(listed.filter_map(|handle| Touched::output(call.session, handle)));
        let pointers = call.args().get(Arg::pointers).list().iter();
        targets.extend(pointers.map(|pointer| Touched::Pointer(pointer.int())));

        let holdings = lock(&self.holdings);
        let key_of = |target: &Touched| match target.address() {
            Some(address) => holdings.shared_at(address),
            None => Some(Key::Object(target.mem()?.storage.creator)),
        };
        targets.iter().filter_map(key_of).collect()
    }
}

/// The specification refuses a creation only where no device of the context can take it.
fn fits_any(devices: &DeviceSet, check: impl Fn(&Limits) -> Result<(), Exceeded>) -> Admission {
    let checks = devices.iter().map(|device| check(&device.limits));
    checks.reduce(Result::or).unwrap_or(Ok(())).map_err(Exceeded::status)
}

/// The bytes of new storage that a call asks for; `None` for a view, or an unknown format.
fn requested_size(call: &Call<'_>) -> Option<u64> {
    let is_view = call.shared_host_ptr().is_some()
        || Image::created_by(call.args()).is_some_and(|image| image.parent.is_some());
    if is_view { None } else { call.args().requested_size() }
}
