//! NVIDIA's management library, which knows the memory in use on each card and by each process.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::{CStr, c_char};
use std::mem;

use cltape_format::notes::Card;
use nvml_wrapper_sys::bindings::{
    NvmlLib, nvmlDevice_t, nvmlMemory_v2_t, nvmlProcessInfo_t,
    nvmlReturn_enum_NVML_SUCCESS as SUCCESS,
};

const LIBRARY: &str = if cfg!(windows) { "nvml.dll" } else { "libnvidia-ml.so.1" };

/// In place of a process's bytes, where the system manages the card's memory.
const NOT_AVAILABLE: u64 = u64::MAX;

/// A function's address, or why this version of the library has none.
type DeviceQuery<T, E> = Result<unsafe extern "C" fn(nvmlDevice_t, *mut T) -> u32, E>;
type ListProcesses = unsafe extern "C" fn(nvmlDevice_t, *mut u32, *mut nvmlProcessInfo_t) -> u32;

/// The memory of a whole card, in bytes.
#[derive(Debug, Clone, Copy)]
pub struct GpuMemory {
    /// By all programs together.
    pub used: u64,
    pub free: u64,
}

pub struct Gpu {
    pub card: Card,
    nvml: &'static NvmlLib,
    /// An `nvmlDevice_t`, which any thread may use.
    handle: usize,
}

/// Every card that NVML can reach; none where it is missing. It may take seconds.
pub fn gpus() -> Vec<Gpu> {
    let (Ok(nvml), mut count) = (start(), 0) else { return Vec::new() };
    if let Ok(get) = nvml.nvmlDeviceGetCount_v2 {
        // SAFETY: `count` is a valid place for the result.
        unsafe { get(&raw mut count) };
    }
    (0..count).filter_map(|index| Gpu::open(nvml, index)).collect()
}

/// The version of NVIDIA's driver, or why NVML does not work.
pub fn nvidia_driver() -> Result<String, String> {
    let get = start()?.nvmlSystemGetDriverVersion.as_ref().map_err(cause)?;
    // SAFETY: the room is as large as is said.
    read_text(|room, len| unsafe { get(room, len) })
}

/// The library is never unloaded.
fn start() -> Result<&'static NvmlLib, String> {
    // SAFETY: the library is the driver's, and the function takes no arguments.
    unsafe {
        let nvml = Box::leak(Box::new(NvmlLib::new(LIBRARY).map_err(|error| cause(&error))?));
        check(nvml.nvmlInit_v2.as_ref().map_err(cause)?())?;
        Ok(nvml)
    }
}

impl Gpu {
    fn open(nvml: &'static NvmlLib, index: u32) -> Option<Self> {
        let mut handle = std::ptr::null_mut();
        // SAFETY: the handle is the library's, the results are plain data, and each room is as
        // large as is said.
        unsafe {
            check(nvml.nvmlDeviceGetHandleByIndex_v2.as_ref().ok()?(index, &raw mut handle))
                .ok()?;
            let text = |get: unsafe extern "C" fn(_, _, _) -> _| {
                read_text(|room, len| get(handle, room, len)).ok()
            };
            let uuid = nvml.nvmlDeviceGetUUID.as_ref().ok().copied().and_then(text);
            let name = nvml.nvmlDeviceGetName.as_ref().ok().copied().and_then(text);
            let pci = ask(&nvml.nvmlDeviceGetPciInfo_v3, handle, mem::zeroed());
            let card = Card {
                pci: pci.map(|it| format!("{:04x}:{:02x}:{:02x}.0", it.domain, it.bus, it.device)),
                uuid: uuid.and_then(|uuid| Some(uuid.strip_prefix("GPU-")?.replace('-', ""))),
                name: name.unwrap_or_else(|| "NVIDIA GPU".into()),
            };
            Some(Self { card, nvml, handle: handle as usize })
        }
    }

    pub fn memory(&self) -> Option<GpuMemory> {
        let (version, handle) = (size_of::<nvmlMemory_v2_t>() as u32 | 2 << 24, self.handle as _);
        // SAFETY: the handle is the library's, and the results are plain numbers.
        unsafe {
            let empty = nvmlMemory_v2_t { version, ..mem::zeroed() };
            let v2 = ask(&self.nvml.nvmlDeviceGetMemoryInfo_v2, handle, empty);
            v2.map(|v2| GpuMemory { used: v2.used, free: v2.free }).or_else(|| {
                // This one counts the driver's own reserve as used.
                let v1 = ask(&self.nvml.nvmlDeviceGetMemoryInfo, handle, mem::zeroed())?;
                Some(GpuMemory { used: v1.used, free: v1.free })
            })
        }
    }

    /// The bytes of each process, by its pid. In a container the pids may be the host's. `None`
    /// where the card does not say.
    pub fn processes(&self) -> Option<BTreeMap<u32, u64>> {
        // In the drivers 535.43 to 535.86, version 3 fills larger records than the header's.
        let list =
            |v2: &Result<_, _>, v3: &Result<_, _>| self.list(*v2.as_ref().or(v3.as_ref()).ok()?);
        let nvml = self.nvml;
        let compute = list(
            &nvml.nvmlDeviceGetComputeRunningProcesses_v2,
            &nvml.nvmlDeviceGetComputeRunningProcesses_v3,
        )?;
        let graphics = list(
            &nvml.nvmlDeviceGetGraphicsRunningProcesses_v2,
            &nvml.nvmlDeviceGetGraphicsRunningProcesses_v3,
        );
        // A process that is in both lists has the same figure in each.
        let all = compute.into_iter().chain(graphics.into_iter().flatten());
        let known = all.filter(|process| process.usedGpuMemory != NOT_AVAILABLE);
        Some(known.map(|process| (process.pid, process.usedGpuMemory)).collect())
    }

    fn list(&self, get: ListProcesses) -> Option<Vec<nvmlProcessInfo_t>> {
        [64, 4096].into_iter().find_map(|mut count: u32| {
            // SAFETY: the records are plain numbers, and the list is as long as is said.
            unsafe {
                let mut list = vec![mem::zeroed(); count as usize];
                check(get(self.handle as _, &raw mut count, list.as_mut_ptr())).ok()?;
                list.truncate(count as usize);
                Some(list)
            }
        })
    }
}

/// # Safety
/// The handle must be the library's.
unsafe fn ask<T, E>(get: &DeviceQuery<T, E>, handle: nvmlDevice_t, mut answer: T) -> Option<T> {
    // SAFETY: `answer` is of the type that the function fills.
    (unsafe { get.as_ref().ok()?(handle, &raw mut answer) } == SUCCESS).then_some(answer)
}

fn read_text(get: impl FnOnce(*mut c_char, u32) -> u32) -> Result<String, String> {
    let mut text = [0_u8; 96];
    check(get(text.as_mut_ptr().cast(), text.len() as u32))?;
    Ok(CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into_owned())
}

fn check(status: u32) -> Result<(), String> {
    if status == SUCCESS { Ok(()) } else { Err(format!("it fails with error {status}")) }
}

fn cause(error: &impl Error) -> String {
    error.source().unwrap_or(error).to_string()
}
