//! NVIDIA's management library, which knows the memory in use on each card and by each process.
//!
//! Names, signatures and layouts are those of `nvml.h`.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_uint};
use std::mem::ManuallyDrop;

use cltape_format::notes::Card;
use libloading::Library;

use crate::sys::NVML;

const SUCCESS: i32 = 0;
const INSUFFICIENT_SIZE: i32 = 7;
/// In place of a process's bytes, where the system manages the card's memory.
const NOT_AVAILABLE: u64 = u64::MAX;

type Handle = usize;
type Get<T> = unsafe extern "C" fn(Handle, *mut T) -> i32;
type GetText = unsafe extern "C" fn(Handle, *mut c_char, c_uint) -> i32;
type GetProcesses = unsafe extern "C" fn(Handle, *mut c_uint, *mut ProcessInfo) -> i32;

/// `nvmlMemory_t`, which counts the driver's own reserve as used.
#[repr(C)]
#[derive(Default)]
struct MemoryV1 {
    total: u64,
    free: u64,
    used: u64,
}

/// `nvmlMemory_v2_t`.
#[repr(C)]
#[derive(Default)]
struct MemoryV2 {
    version: u32,
    total: u64,
    reserved: u64,
    free: u64,
    used: u64,
}

/// `nvmlProcessInfo_v2_t`.
#[repr(C)]
#[derive(Clone, Default)]
struct ProcessInfo {
    pid: u32,
    bytes: u64,
    instances: [u32; 2],
}

/// `nvmlPciInfo_t`.
#[repr(C)]
#[derive(Default)]
struct PciInfo {
    legacy_id: [u8; 16],
    domain: u32,
    bus: u32,
    device: u32,
    product_ids: [u32; 2],
    id: [u8; 32],
}

/// The memory of a whole card, in bytes.
#[derive(Debug, Clone, Copy)]
pub struct Memory {
    /// By all programs together.
    pub used: u64,
    pub free: u64,
}

/// The library is thread-safe, and is never unloaded.
#[derive(Debug)]
struct Nvml {
    library: ManuallyDrop<Library>,
}

#[derive(Debug)]
pub struct Gpu {
    pub card: Card,
    handle: Handle,
    memory_v1: Option<Get<MemoryV1>>,
    memory_v2: Option<Get<MemoryV2>>,
    /// The lists of compute and of graphics processes.
    process_lists: Vec<GetProcesses>,
}

/// Every card that NVML can reach; none where it is missing. It may take seconds.
pub fn gpus() -> Vec<Gpu> {
    Nvml::start().map(|nvml| nvml.gpus()).unwrap_or_default()
}

impl Nvml {
    fn start() -> Option<Self> {
        // SAFETY: the library is the driver's, and the function takes no arguments.
        unsafe {
            let nvml = Self { library: ManuallyDrop::new(Library::new(NVML).ok()?) };
            let start = nvml.function::<unsafe extern "C" fn() -> i32>("nvmlInit_v2")?;
            (start() == SUCCESS).then_some(nvml)
        }
    }

    fn gpus(&self) -> Vec<Gpu> {
        type Count = unsafe extern "C" fn(*mut c_uint) -> i32;
        let mut count = 0;
        // SAFETY: the signature is the header's. After a failure there are no cards.
        unsafe { self.function::<Count>("nvmlDeviceGetCount_v2").map(|get| get(&raw mut count)) };
        (0..count).filter_map(|index| self.gpu(index)).collect()
    }

    fn gpu(&self, index: c_uint) -> Option<Gpu> {
        type ByIndex = unsafe extern "C" fn(c_uint, *mut Handle) -> i32;
        let mut handle = 0;
        // SAFETY: the signatures are the header's, and the handle is the library's.
        unsafe {
            let by_index = self.function::<ByIndex>("nvmlDeviceGetHandleByIndex_v2")?;
            (by_index(index, &raw mut handle) == SUCCESS).then_some(())?;
            let pci = ask(self.function("nvmlDeviceGetPciInfo_v3"), handle, PciInfo::default());
            let uuid = self.text("nvmlDeviceGetUUID", handle);
            let card = Card {
                pci: pci
                    .map(|pci| format!("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device)),
                uuid: uuid.and_then(|uuid| Some(uuid.strip_prefix("GPU-")?.replace('-', ""))),
                name: self.text("nvmlDeviceGetName", handle).unwrap_or_else(|| "NVIDIA GPU".into()),
            };
            // In the drivers 535.43 to 535.86, version 3 fills larger records than the header's.
            let process_list = |kind| {
                let name = |version| format!("nvmlDeviceGet{kind}RunningProcesses_v{version}");
                self.function(&name(2)).or_else(|| self.function(&name(3)))
            };
            Some(Gpu {
                card,
                handle,
                memory_v1: self.function("nvmlDeviceGetMemoryInfo"),
                memory_v2: self.function("nvmlDeviceGetMemoryInfo_v2"),
                process_lists: ["Compute", "Graphics"]
                    .into_iter()
                    .filter_map(process_list)
                    .collect(),
            })
        }
    }

    /// # Safety
    /// The function must be a [`GetText`], and the handle the library's.
    unsafe fn text(&self, function: &str, handle: Handle) -> Option<String> {
        let mut text = [0_u8; 96];
        // SAFETY: the room is as large as is said, and the caller vouches for the rest.
        let status = unsafe {
            self.function::<GetText>(function)?(handle, text.as_mut_ptr().cast(), text.len() as _)
        };
        let text = CStr::from_bytes_until_nul(&text).ok().filter(|_| status == SUCCESS)?;
        Some(text.to_string_lossy().into_owned())
    }

    /// # Safety
    /// `F` must be the function's type.
    unsafe fn function<F: Copy>(&self, name: &str) -> Option<F> {
        // SAFETY: the caller vouches for the type, and the library stays loaded.
        unsafe { self.library.get::<F>(name).ok().map(|function| *function) }
    }
}

impl Gpu {
    pub fn memory(&self) -> Option<Memory> {
        let version = size_of::<MemoryV2>() as u32 | 2 << 24;
        // SAFETY: the handle is the library's.
        unsafe {
            let v2 = ask(self.memory_v2, self.handle, MemoryV2 { version, ..MemoryV2::default() });
            v2.map(|MemoryV2 { used, free, .. }| Memory { used, free }).or_else(|| {
                let v1 = ask(self.memory_v1, self.handle, MemoryV1::default());
                v1.map(|MemoryV1 { used, free, .. }| Memory { used, free })
            })
        }
    }

    /// The bytes of each process, by its pid. In a container the pids may be the host's. `None`
    /// where the card does not say.
    pub fn processes(&self) -> Option<BTreeMap<u32, u64>> {
        let mut lists = self.process_lists.iter().map(|&get| self.process_list(get));
        let compute = lists.next()??;
        // A process that is in both lists has the same figure in each.
        let all = compute.into_iter().chain(lists.flatten().flatten());
        let known = all.filter(|process| process.bytes != NOT_AVAILABLE);
        Some(known.map(|process| (process.pid, process.bytes)).collect())
    }

    fn process_list(&self, get: GetProcesses) -> Option<Vec<ProcessInfo>> {
        for room in [64, 4096] {
            let (mut list, mut count) = (vec![ProcessInfo::default(); room], room as c_uint);
            // SAFETY: the handle is the library's, and the list is as long as is said.
            match unsafe { get(self.handle, &raw mut count, list.as_mut_ptr()) } {
                SUCCESS => {
                    list.truncate(count as usize);
                    return Some(list);
                }
                INSUFFICIENT_SIZE => {}
                _ => break,
            }
        }
        None
    }
}

/// # Safety
/// The handle must be the library's.
unsafe fn ask<T>(get: Option<Get<T>>, handle: Handle, mut answer: T) -> Option<T> {
    // SAFETY: `answer` is of the type that the function fills.
    (unsafe { get?(handle, &raw mut answer) } == SUCCESS).then_some(answer)
}
