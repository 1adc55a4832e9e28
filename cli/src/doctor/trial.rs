//! Trying out a library, in a child process.

use std::error::Error;
use std::ffi::{CStr, OsString, c_char, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::time::Duration;
use std::{io, ptr};

use cltape_process::child::{self, Child};
use cltape_replay::{Device, OpenCl};
use cltape_system::OPENCL_LOADER;
use libloading::Library;
use opencl_sys as cl;
use serde::{Deserialize, Serialize};

/// The hidden command that calls [`perform`].
pub const COMMAND: &str = "try-library";

pub const TIME_LIMIT: Duration = Duration::from_secs(30);

/// What was found, in a few words each, or what went wrong.
pub type Answer = Result<Vec<String>, String>;

#[derive(Debug, Serialize, Deserialize)]
pub enum LibraryTrial {
    /// Only load this library.
    Load(OsString),
    /// Ask this loader for its name and version.
    Identify(OsString),
    /// Ask the usual loader for its devices.
    Devices,
    /// Ask NVML for the version of NVIDIA's driver.
    Nvml,
}

impl LibraryTrial {
    /// Performs it in a child. With `vendors`, a loader finds only the drivers in that folder.
    pub fn run(&self, vendors: Option<&Path>) -> Answer {
        let attempt = || {
            let mut command = child::command(&child::own_command(COMMAND)?)?;
            if let Some(vendors) = vendors {
                // CUDA's loader finds nothing in a folder whose name does not end with a slash.
                command.env("OCL_ICD_VENDORS", vendors.join("")).env_remove("OCL_ICD_FILENAMES");
            }
            Child::run(&mut command, self, TIME_LIMIT)
        };
        let (end, answer) = attempt().map_err(|error| error.to_string())?;
        answer.unwrap_or_else(|| Err(format!("the process that tried it {end}")))
    }
}

/// Runs a library's code in this process, which should do nothing else.
pub fn perform() -> io::Result<()> {
    let (trial, mut parent) = child::accept()?;
    parent.reply(&match trial {
        LibraryTrial::Load(library) => load(library).map(|_| Vec::new()),
        LibraryTrial::Identify(loader) => load(loader).map(|loader| identify(&loader)),
        LibraryTrial::Devices => load(OPENCL_LOADER.into()).map(devices),
        LibraryTrial::Nvml => cltape_sampling::nvidia_driver().map(|version| vec![version]),
    })
}

/// Drivers leave threads and exit handlers behind, which need their code.
fn load(library: OsString) -> Result<ManuallyDrop<Library>, String> {
    // SAFETY: it is one that the system or the user has installed for programs to load.
    let loaded = unsafe { Library::new(library) };
    loaded.map(ManuallyDrop::new).map_err(|error| error.source().unwrap_or(&error).to_string())
}

fn devices(loader: ManuallyDrop<Library>) -> Vec<String> {
    let describe = |Device { info, .. }: &_| format!("{} ({})", info.name(), info.platform_name());
    OpenCl::of(ManuallyDrop::into_inner(loader)).devices().iter().map(describe).collect()
}

/// A loader's name and version by `cl_loader_info`, which older loaders lack.
fn identify(loader: &Library) -> Vec<String> {
    const NAME_AND_VERSION: [u32; 2] = [3, 2];
    type Ask = unsafe extern "system" fn(u32, usize, *mut c_void, *mut usize) -> i32;
    type Find = unsafe extern "system" fn(*const c_char) -> Option<Ask>;
    let answers = NAME_AND_VERSION.into_iter().map_while(|param| {
        let mut text = [0_u8; 256];
        // SAFETY: the signatures are the specified ones, and the room is as large as is said.
        let status = unsafe {
            let find = loader.get::<Find>("clGetExtensionFunctionAddress").ok()?;
            let ask = find(c"clGetICDLoaderInfoOCLICD".as_ptr())?;
            ask(param, text.len(), text.as_mut_ptr().cast(), ptr::null_mut())
        };
        let text = CStr::from_bytes_until_nul(&text).ok()?;
        (status == cl::CL_SUCCESS).then(|| text.to_string_lossy().into_owned())
    });
    answers.collect()
}
