//! Finds the OpenCL library that the program would have got without the shim.
//!
//! The shim answers to that library's name, so each candidate is opened by its absolute path.

use std::env;
use std::ffi::c_void;
use std::path::{self, PathBuf};
use std::ptr::null_mut;

use cltape_system::{OPENCL_LOADER, read_path};
use libloading::Library;
use libloading::os::windows::{self, LOAD_WITH_ALTERED_SEARCH_PATH};
use windows_sys::Win32::System::Diagnostics::Debug::RtlPcToFileHeader;
use windows_sys::Win32::System::LibraryLoader::GetModuleFileNameW;
use windows_sys::Win32::System::SystemInformation::GetSystemDirectoryW;

use crate::settings;

pub fn open_loader() -> Option<(PathBuf, Library)> {
    if let Some(chosen) = &settings::get().loader {
        return open(path::absolute(chosen).ok()?);
    }
    // SAFETY: the room is as large as is said.
    let system = read_path(|room, len| unsafe { GetSystemDirectoryW(room, len) });
    let search_path = env::var_os("PATH").unwrap_or_default();
    let folders = system.into_iter().chain(env::split_paths(&search_path));
    folders.filter_map(|folder| path::absolute(folder.join(OPENCL_LOADER)).ok()).find_map(open)
}

fn open(path: PathBuf) -> Option<(PathBuf, Library)> {
    // SAFETY: it is the library that the program would have loaded.
    let library =
        unsafe { windows::Library::load_with_flags(&path, LOAD_WITH_ALTERED_SEARCH_PATH) }.ok()?;
    // SAFETY: only the presence of the symbols is tested.
    let has = |symbol: &str| unsafe { library.get::<usize>(symbol).is_ok() };
    // This shim, or another copy of it, is a layer as well.
    (has("clGetPlatformIDs") && !has("clInitLayer")).then(|| (path, library.into()))
}

pub fn library_at(address: *const c_void) -> Option<PathBuf> {
    let module = base_of(address as usize)?;
    // SAFETY: a module's handle is its base, and the room is as large as is said.
    read_path(|room, len| unsafe { GetModuleFileNameW(module as _, room, len) })
}

/// Where the module that holds an address begins.
pub(super) fn base_of(address: usize) -> Option<usize> {
    // SAFETY: any address may be asked about.
    let base = unsafe { RtlPcToFileHeader(address as _, &mut null_mut()) };
    (!base.is_null()).then_some(base as usize)
}
