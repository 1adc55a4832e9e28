//! The moments at which the memory in use is worth a look.
//!
//! `record` samples at intervals, and would miss what is there only until the next call. So the
//! shim has it look before memory is given back, and when the driver has run out. AMD's query
//! needs a device's handle, so only the shim can make it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use cltape_format::api::{Action, Function};
use cltape_format::device::DeviceInfo;
use cltape_format::notes::{self, Card, Source};
use cltape_format::record::Note;
use cltape_system::locks::lock;
use cltape_system::monotonic_clock;
use opencl_sys as cl;

use crate::intercept::Call;

const FREE_LOOKS: u64 = 8;
/// After those, looking takes at most this part of the time.
const TIME_SHARE: u64 = 200;

#[derive(Default)]
pub struct MemorySampling {
    /// Whether a call may have taken memory since `record` last looked.
    has_grown: AtomicBool,
    has_context: AtomicBool,
    pub has_amd_cards: AtomicBool,
    amd_cards: Mutex<Vec<AmdCard>>,
    releases: RateLimit,
    failures: RateLimit,
    growths: RateLimit,
}

#[derive(Clone)]
struct AmdCard {
    device: u64,
    card: Card,
    capacity: u64,
    noted: Option<u64>,
}

/// Keeps one reason for looking from slowing a program that gives it in a loop.
#[derive(Default)]
struct RateLimit {
    looks: AtomicU64,
    /// On the monotonic clock.
    resumes: AtomicU64,
}

#[inline(always)]
pub fn before(call: &Call<'_>, action: Action) {
    let usage = &call.session.usage;
    let gives_back = match action {
        Action::Release => call.function != Function::clReleaseEvent,
        other => other == Action::Free,
    };
    if gives_back && usage.has_grown.load(Relaxed) {
        usage.releases.spend(|| usage.look(call));
    } else if action == Action::CreateContext && !usage.has_context.swap(true, Relaxed) {
        // All that is in use now belongs to others.
        usage.look(call);
    }
}

#[inline(always)]
pub fn after(call: &Call<'_>, action: Action, status: i32) {
    use Action::{CreateContext, CreateQueue, Enqueue, Finish, Wait};
    let usage = &call.session.usage;
    let may_take = action.creates_memory()
        || matches!(action, CreateContext | CreateQueue | Enqueue(_) | Finish | Wait);
    if may_take {
        usage.note_growth();
    }
    if (cl::CL_OUT_OF_HOST_MEMORY..=cl::CL_MEM_OBJECT_ALLOCATION_FAILURE).contains(&status) {
        usage.failures.spend(|| usage.look(call));
    } else if may_take && usage.has_amd_cards.load(Relaxed) {
        usage.growths.spend(|| usage.ask_amd(call));
    }
}

impl MemorySampling {
    #[inline(always)]
    pub fn note_growth(&self) {
        // Threads would contend for a flag that each of their calls wrote.
        if !self.has_grown.load(Relaxed) {
            self.has_grown.store(true, Relaxed);
        }
    }

    /// Call it once for each root device.
    pub fn add_device(&self, device: u64, info: &DeviceInfo) {
        if info.has_extension("cl_amd_device_attribute_query")
            && info.is_of_type(cl::CL_DEVICE_TYPE_GPU)
            && let Some(capacity) = info.global_memory()
        {
            let card = AmdCard { device, card: Card::of(info), capacity, noted: None };
            lock(&self.amd_cards).push(card);
            self.has_amd_cards.store(true, Relaxed);
        }
    }

    fn look(&self, call: &Call<'_>) {
        self.has_grown.store(false, Relaxed);
        call.session.have_memory_sampled();
        self.ask_amd(call);
    }

    fn ask_amd(&self, call: &Call<'_>) {
        let cards = lock(&self.amd_cards).clone();
        for (index, AmdCard { device, card, capacity, .. }) in cards.into_iter().enumerate() {
            // SAFETY: a root device keeps its handle for the life of the process.
            let query = unsafe { call.query(Function::clGetDeviceInfo, &[device]) };
            // All that is free, then the largest free block, in KiB.
            let answer = query.words(cl::CL_DEVICE_GLOBAL_FREE_MEMORY_AMD).unwrap_or_default();
            let Some(free) = answer.first() else { continue };
            let bytes = capacity.saturating_sub(free.saturating_mul(1024));
            if lock(&self.amd_cards)[index].noted.replace(bytes) != Some(bytes) {
                let (source, card, capacity) = (Source::Amd, Some(card), Some(capacity));
                let usage =
                    notes::Usage { source, card, process: None, bytes, capacity, peak: None };
                call.session.add_note(&Note::Usage(usage));
            }
        }
    }
}

impl RateLimit {
    #[inline(never)]
    fn spend(&self, look: impl FnOnce()) {
        let start = monotonic_clock();
        if start < self.resumes.load(Relaxed) {
            return;
        }
        look();
        if self.looks.fetch_add(1, Relaxed) >= FREE_LOOKS {
            self.resumes.store(start + (monotonic_clock() - start) * TIME_SHARE, Relaxed);
        }
    }
}
