//! Finds the OpenCL library that the program would have got without the shim.
//!
//! The shim answers to that library's name, so the dynamic linker cannot be asked for it. Its
//! search is redone here, and the result opened by absolute path.

use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use libloading::Library;
use libloading::os::unix::{self, RTLD_LAZY, RTLD_LOCAL};

use crate::settings;

const NAMES: [&str; 2] = ["libOpenCL.so.1", "libOpenCL.so"];
const ANY_FUNCTION: &CStr = c"clGetPlatformIDs";

pub fn open_loader() -> Option<(PathBuf, Library)> {
    if let Some(chosen) = &settings::get().loader {
        return open(chosen.clone());
    }
    let caller = caller();
    // A library that the caller is linked to under another name comes first: a Python wheel's own
    // loader, or a driver.
    let linked = caller.into_iter().chain([libc::RTLD_NEXT]).filter_map(|scope| {
        // SAFETY: the scope is a loaded object or a pseudo-handle.
        library_at(unsafe { libc::dlsym(scope, ANY_FUNCTION.as_ptr()) })
    });
    let folders = caller.map(search_path).unwrap_or_default();
    // The system's folders end the list, and the linker's cache comes before them.
    let is_system = |folder: &&PathBuf| {
        let folder = folder.strip_prefix("/usr").or(folder.strip_prefix("/")).unwrap_or(folder);
        folder.starts_with("lib") || folder.starts_with("lib64")
    };
    let (own, system) =
        folders.split_at(folders.len() - folders.iter().rev().take_while(is_system).count());
    let by_name = NAMES.into_iter().flat_map(|name| {
        let within = move |folder: &PathBuf| folder.join(name);
        own.iter().map(within).chain(cached(name)).chain(system.iter().map(within))
    });
    linked.chain(by_name).find_map(open)
}

fn open(path: PathBuf) -> Option<(PathBuf, Library)> {
    // SAFETY: it is the library that the program would have loaded.
    let library = unsafe { unix::Library::open(Some(&path), RTLD_LAZY | RTLD_LOCAL) }.ok()?;
    // SAFETY: only the presence of the symbols is tested.
    let has = |symbol: &CStr| unsafe { library.get::<usize>(symbol).is_ok() };
    // This shim, or another version's from an outer `record`, is a layer as well.
    (has(ANY_FUNCTION) && !has(c"clInitLayer")).then(|| (path, library.into()))
}

pub fn library_at(address: *const c_void) -> Option<PathBuf> {
    object_at(address).map(|(path, _)| path)
}

/// The loaded object that holds an address: its path, and its handle.
fn object_at(address: *const c_void) -> Option<(PathBuf, *mut c_void)> {
    const RTLD_DL_LINKMAP: c_int = 2;
    let (mut info, mut handle) = (MaybeUninit::uninit(), std::ptr::null_mut());
    // SAFETY: any address may be asked about, and on success both outputs are set.
    unsafe {
        (libc::dladdr1(address, info.as_mut_ptr(), &raw mut handle, RTLD_DL_LINKMAP) != 0)
            .then(|| (path_of(info.assume_init().dli_fname), handle))
    }
}

/// The handle of the object that has called the shim.
fn caller() -> Option<*mut c_void> {
    let (_, shim) = object_at(caller as *const c_void)?;
    let mut frames = [std::ptr::null_mut(); 32];
    // SAFETY: the array is as long as is said.
    let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
    let objects = frames.iter().take(depth as usize).filter_map(|&frame| object_at(frame));
    let (path, _) = objects.into_iter().find(|(_, object)| *object != shim)?;
    // Opening it again gives it a search scope of its own. The executable has no name to open.
    // SAFETY: it is loaded already, so no code runs.
    let opened = unsafe { unix::Library::open(Some(&path), RTLD_LAZY | libc::RTLD_NOLOAD) };
    Some(opened.unwrap_or_else(|_| unix::Library::this()).into_raw())
}

/// The folders in which the dynamic linker looks for an object's libraries, but for its cache.
fn search_path(object: *mut c_void) -> Vec<PathBuf> {
    #[repr(C)]
    #[derive(Clone, Copy)]
    struct SearchEntry {
        name: *const c_char,
        flags: c_uint,
    }
    /// `Dl_serinfo`, whose folders follow it.
    #[repr(C)]
    #[derive(Clone, Copy, Default)]
    struct Head {
        size: usize,
        count: c_uint,
    }
    let mut head = [Head::default(); 2];
    // SAFETY: the linker is given a handle of its own, and then the room that it asked for.
    unsafe {
        if libc::dlinfo(object, libc::RTLD_DI_SERINFOSIZE, head.as_mut_ptr().cast()) != 0 {
            return Vec::new();
        }
        let mut room = vec![head[0]; head[0].size.div_ceil(size_of::<Head>()) + 1];
        if libc::dlinfo(object, libc::RTLD_DI_SERINFO, room.as_mut_ptr().cast()) != 0 {
            return Vec::new();
        }
        let folders = room.as_ptr().add(1).cast::<SearchEntry>();
        (0..head[0].count as usize).map(|index| path_of(folders.add(index).read().name)).collect()
    }
}

/// The paths that the linker's cache has for a name, in its order of preference.
fn cached(name: &str) -> Vec<PathBuf> {
    const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
    const HEADER: usize = 48;
    const ENTRY: usize = 24;
    let file = std::fs::read("/etc/ld.so.cache").unwrap_or_default();
    // An older table may stand in front.
    let start = file.windows(MAGIC.len()).position(|window| window == MAGIC);
    let cache = &file[start.unwrap_or(file.len())..];
    let number = |at: usize| Some(u32::from_ne_bytes(*cache.get(at..)?.first_chunk()?) as usize);
    let text = |at| Some(CStr::from_bytes_until_nul(cache.get(number(at)?..)?).ok()?.to_bytes());
    let entries = (0..number(MAGIC.len()).unwrap_or(0)).map(|index| HEADER + index * ENTRY);
    let matching = entries.filter(|entry| text(entry + 4) == Some(name.as_bytes()));
    matching.filter_map(|entry| Some(OsStr::from_bytes(text(entry + 8)?).into())).collect()
}

/// # Safety
/// `text` must be a C string.
unsafe fn path_of(text: *const c_char) -> PathBuf {
    // SAFETY: the caller vouches for it.
    OsStr::from_bytes(unsafe { CStr::from_ptr(text) }.to_bytes()).into()
}
