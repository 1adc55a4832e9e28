//! Which memory is committed on which physical device, over all processes of all traces.
//!
//! OpenCL has no query for this, so it is worked out from the calls and the [`crate::driver`]
//! models. Where those leave a doubt, memory counts as not resident.

mod pool;

use std::rc::Rc;

use cltape_format::api::{Action, Arg, Heap, ObjectType, Work};
use cltape_format::read::{Event, EventKind};
use cltape_format::record::Fact;
use cltape_format::{Call, ObjectId};
use opencl_sys as cl;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub use self::pool::{Holding, Level, Pool, PoolId, Resident, Share};
use crate::driver::Commit;
use crate::{Allocation, Backing, Command, Device, DeviceId, Effect, Kernel, Mode, Process};

/// A process among those of several traces.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessId {
    pub trace: usize,
    pub number: u32,
}

/// What a call that ran out of memory asked for is placed and evicted by the same event.
#[derive(Debug, Clone)]
pub enum Change {
    Placed(Rc<Resident>),
    Evicted(Rc<Resident>),
}

impl Change {
    pub fn resident(&self) -> &Rc<Resident> {
        let (Self::Placed(resident) | Self::Evicted(resident)) = self;
        resident
    }

    /// What a total that includes its resident's bytes, or is to include them, becomes.
    pub fn applied_to(&self, total: u64) -> u64 {
        match self {
            Self::Placed(resident) => total.saturating_add(resident.bytes),
            Self::Evicted(resident) => total.saturating_sub(resident.bytes),
        }
    }
}

/// Whether the call failed with one of the codes by which drivers say that memory has run out.
pub fn ran_out_of_memory(call: &Call) -> bool {
    use cl::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES};
    matches!(
        call.error(),
        Some(CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_RESOURCES | CL_OUT_OF_HOST_MEMORY)
    )
}

/// Sizes a kernel's private memory by its source, for a device whose driver cannot say.
pub type PrivateSizer<'a> = &'a dyn Fn(&Kernel, &Device) -> Option<u64>;

#[derive(Debug, Default)]
pub struct Residency {
    pools: Vec<Pool>,
    by_identity: FxHashMap<String, PoolId>,
    tenants: FxHashMap<ProcessId, ProcessResidents>,
}

/// One live process.
#[derive(Debug, Default)]
struct ProcessResidents {
    pools: FxHashMap<DeviceId, PoolId>,
    held: FxHashMap<ResidentKey, SmallVec<[Rc<Resident>; 1]>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum ResidentKey {
    /// By the number of the call that asked for it.
    Allocation(u64),
    Context(ObjectId),
    /// A context keeps the largest reserve that any of its kernels has needed.
    Private(ObjectId),
}

impl Residency {
    /// Follows an event that the process's model has just applied, and replaces the contents of
    /// `changes` with what it did. The events of all traces must come in order of time.
    #[inline]
    pub fn apply(
        &mut self,
        (id, process): (ProcessId, &Process),
        event: &Event,
        effects: &[Effect],
        sizer: PrivateSizer<'_>,
        changes: &mut Vec<Change>,
    ) {
        changes.clear();
        match &event.kind {
            EventKind::Enter(call)
                if !effects.is_empty() || call.action() == Action::CreateQueue =>
            {
                let (tenant, thread) = (self.tenants.entry(id).or_default(), event.thread);
                let pools = &mut self.pools[..];
                Update { pools, tenant, id, process, thread, call, sizer, changes }.apply(effects);
            }
            EventKind::Fact(fact) if matches!(**fact, Fact::Device(_)) => self.meet(id, process),
            EventKind::Ended(_) => {
                let held = self.tenants.remove(&id).unwrap_or_default().held;
                for resident in held.into_values().flatten() {
                    self.pools[resident.pool.0].evict(&resident);
                    changes.push(Change::Evicted(resident));
                }
            }
            _ => {}
        }
    }

    /// Every device that any process has seen, used or not.
    pub fn pools(&self) -> &[Pool] {
        &self.pools
    }

    pub fn pool(&self, id: PoolId) -> &Pool {
        &self.pools[id.0]
    }

    pub fn pool_of(&self, device: &Device) -> Option<&Pool> {
        self.by_identity.get(&device.identity).map(|&id| self.pool(id))
    }

    fn meet(&mut self, id: ProcessId, process: &Process) {
        let known = &mut self.tenants.entry(id).or_default().pools;
        for device in process.devices() {
            known.entry(device.id).or_insert_with(|| {
                *self.by_identity.entry(device.identity.clone()).or_insert_with(|| {
                    let pool = PoolId(self.pools.len());
                    self.pools.push(Pool::new(pool, Rc::clone(device)));
                    pool
                })
            });
        }
    }
}

/// The entry of one call, being applied.
struct Update<'a> {
    pools: &'a mut [Pool],
    tenant: &'a mut ProcessResidents,
    id: ProcessId,
    process: &'a Process,
    thread: u64,
    call: &'a Rc<Call>,
    sizer: PrivateSizer<'a>,
    changes: &'a mut Vec<Change>,
}

impl Update<'_> {
    #[inline(never)]
    fn apply(mut self, effects: &[Effect]) {
        if self.call.error().is_some() && !ran_out_of_memory(self.call) {
            return;
        }
        if self.call.action() == Action::CreateQueue {
            self.create_queue();
        }
        for effect in effects {
            match effect {
                Effect::Requested(allocation) => self.request(allocation),
                Effect::Submitted(command) => drop(self.submit(command)),
                Effect::Freed(allocation) => self.evict(key_of(allocation), |_| true),
                Effect::Ended(context, ObjectType::Context) => {
                    self.evict(ResidentKey::Context(*context), |_| true);
                    self.evict(ResidentKey::Private(*context), |_| true);
                }
                _ => {}
            }
        }
        // What the call has placed although it failed does not stay.
        if self.call.error().is_some() {
            let number = self.call.number;
            let keys: Vec<_> = self.changes.iter().map(|change| change.resident().key).collect();
            for key in keys {
                self.evict(key, |copy| copy.call.number == number);
            }
        }
    }

    fn create_queue(&mut self) -> Option<()> {
        let args = self.call.args();
        let id = self.process.objects.device_of(args.object(Arg::device)?)?;
        let device = self.process.device(id)?;
        let key = ResidentKey::Context(args.subject()?);
        self.place(key, device, Holding::Context, device.context_reserve());
        Some(())
    }

    fn request(&mut self, allocation: &Rc<Allocation>) {
        // A driver that runs out of memory at creation has shown that it commits it then.
        let is_refused = self.call.error().is_some();
        if let [only] = *allocation.devices
            && let Some(device) = self.process.device(only)
            && (is_refused || allocation.is_granted() && device.commit() == Commit::AtCreation)
        {
            self.commit(allocation, device);
        }
    }

    fn submit(&mut self, command: &Command) -> Option<()> {
        let device = self.process.device(command.device?)?;
        let pool = *self.tenant.pools.get(&device.id)?;
        let is_accepted = self.call.error().is_none();
        for (allocation, access) in command.allocations() {
            if command.call.args().migrates_to_host() {
                self.evict(key_of(allocation), |_| is_accepted);
                continue;
            }
            let outdates = access.mode != Mode::Read && !*device.driver.keeps_stale_copies;
            if allocation.devices.len() > 1 && (outdates || command.work == Work::Migrate) {
                self.evict(key_of(allocation), |copy| is_accepted && copy.pool != pool);
            }
            let copies = self.tenant.held.get(&key_of(allocation));
            if !copies.is_some_and(|copies| copies.iter().any(|copy| copy.pool == pool)) {
                self.commit(allocation, device);
            }
        }
        if device.private_cost().is_some() {
            self.reserve_private_memory(command, device);
        }
        Some(())
    }

    fn reserve_private_memory(&mut self, command: &Command, device: &Rc<Device>) -> Option<()> {
        let (objects, pool) = (&self.process.objects, *self.tenant.pools.get(&device.id)?);
        let needs = command.launches.iter().filter_map(|launch| {
            let bytes = if *device.recorded().driver.reports_private_memory {
                launch.kernel.figures(device.id, objects)?.private_memory?
            } else {
                (self.sizer)(&launch.kernel, device)?
            };
            Some((device.private_reserve(bytes), &launch.kernel.name))
        });
        let (bytes, kernel) = needs.max()?;
        let key = ResidentKey::Private(objects.context_of(command.queue?)?);
        self.evict(key, |reserve| reserve.pool == pool && reserve.bytes < bytes);
        self.place(key, device, Holding::Private(Rc::clone(kernel)), bytes);
        Some(())
    }

    fn commit(&mut self, allocation: &Rc<Allocation>, device: &Rc<Device>) {
        let Some(size) = allocation.size else { return };
        // A CPU's memory is the host's, but for what is asked for as the host's alone. An
        // emulated device counts memory in the same way.
        let info = &device.info;
        let counts_host_memory = info.is_of_type(cl::CL_DEVICE_TYPE_CPU) || info.emulated.is_some();
        let stays_on_host = allocation.backing == Backing::Shared(Heap::UsmHost)
            || allocation.is_host_backed() && !counts_host_memory;
        // What is too large by itself has a finding of its own.
        let is_impossible = if device.is_profile() {
            device.refuses(size) && device.memory.is_some_and(|memory| size > memory)
        } else {
            self.call.error().is_some() && device.refuses(size)
        };
        if !stays_on_host && !is_impossible {
            let holding = Holding::Allocation(Rc::clone(allocation));
            self.place(key_of(allocation), device, holding, size);
        }
    }

    /// Does nothing where the key already has a resident on this device.
    fn place(&mut self, key: ResidentKey, device: &Rc<Device>, holding: Holding, bytes: u64) {
        let (Some(&id), 1..) = (self.tenant.pools.get(&device.id), bytes) else { return };
        let copies = self.tenant.held.entry(key).or_default();
        if copies.iter().any(|copy| copy.pool == id) {
            return;
        }
        let pool = &mut self.pools[id.0];
        if pool.peak() == 0 || device.memory > pool.device.memory {
            pool.device = Rc::clone(device);
        }
        let resident = Rc::new(Resident {
            holding,
            bytes,
            pool: id,
            process: self.id,
            thread: self.thread,
            call: Rc::clone(self.call),
            key,
            serial: pool.admitted + 1,
        });
        pool.admit(&resident);
        copies.push(Rc::clone(&resident));
        self.changes.push(Change::Placed(resident));
    }

    fn evict(&mut self, key: ResidentKey, leaves: impl Fn(&Resident) -> bool) {
        let Some(copies) = self.tenant.held.get_mut(&key) else { return };
        copies.retain(|copy| {
            let leaves = leaves(copy);
            if leaves {
                self.pools[copy.pool.0].evict(copy);
                self.changes.push(Change::Evicted(Rc::clone(copy)));
            }
            !leaves
        });
        if copies.is_empty() {
            self.tenant.held.remove(&key);
        }
    }
}

fn key_of(allocation: &Allocation) -> ResidentKey {
    ResidentKey::Allocation(allocation.call.number)
}
