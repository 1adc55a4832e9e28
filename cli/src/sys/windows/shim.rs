//! The embedded shim: unpacking it, and getting a program to load it.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::windows::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::ptr::null;
use std::{env, fs};

use anyhow::Context;
use cltape_format::settings;
use cltape_format::sys::wide;
use windows_sys::Win32::System::LibraryLoader::{GetDllDirectoryW, SetDllDirectoryW};

use super::{LOADER, LONGEST_PATH, wine};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim"));

/// A way into a program. Each misses some programs that the other reaches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Way {
    /// The folder of `SetDllDirectory` comes before the system's, which `PATH` does not, and all
    /// descendants inherit it.
    DllFolder,
    Layer,
}

impl Way {
    pub const ALL: [Self; 2] = [Self::DllFolder, Self::Layer];

    /// For `doctor`: what it is, and which programs it reaches.
    pub fn describe(self) -> &'static str {
        match self {
            Self::DllFolder => "DLL folder, for programs that link OpenCL.dll or open it by name",
            Self::Layer => {
                "layer (OPENCL_LAYERS), for programs that bring a loader or open one by its path"
            }
        }
    }

    /// What to do where it does not work.
    pub fn remedy(self) -> &'static str {
        match (self, wine::is_here()) {
            (Self::DllFolder, true) => "Under Wine, set WINEDLLOVERRIDES to opencl=n,b.",
            (Self::DllFolder, false) => "Remove any OpenCL.dll from the folder of cltape.exe.",
            (Self::Layer, true) => {
                "Wine's loader has no layers, and to others Wine's user is an administrator."
            }
            (Self::Layer, false) => {
                "Layers need a working driver and a recent loader, and do not work when run as \
                 administrator."
            }
        }
    }
}

/// The shim, in a folder that is named for its contents.
#[derive(Debug)]
pub struct Shim {
    folder: PathBuf,
    /// The running binary, which the shim starts to list a program's includes.
    helper: PathBuf,
}

impl Shim {
    /// Any number of processes may do this at once: the file appears whole or not at all.
    pub fn unpack() -> anyhow::Result<Self> {
        const ADVICE: &str = "set LOCALAPPDATA to a folder of your own";
        let helper = env::current_exe().context("cannot find cltape's own binary")?;
        // Programs load any library from the folder, so none that users share will do.
        let place = env::var_os("LOCALAPPDATA").map(PathBuf::from).filter(|p| p.is_absolute());
        let place = place.with_context(|| format!("cannot unpack the recording library; {ADVICE}"));
        let folder = place?.join("cltape").join(env!("SHIM_HASH"));
        unpack_into(&folder).map_err(|error| {
            let folder = folder.display();
            anyhow::anyhow!("cannot unpack the recording library ({folder}: {error}); {ADVICE}")
        })?;
        Ok(Self { folder, helper })
    }

    pub fn library(&self) -> PathBuf {
        self.folder.join(LOADER)
    }

    /// Makes the command's process tree load the shim by each of the `ways`. It must be the next
    /// that a [`Supervisor`](super::Supervisor) starts.
    pub fn inject(&self, command: &mut Command, ways: &[Way]) {
        let inherited = |name| env::var_os(name).filter(|list| !list.is_empty());
        let list = |entries: [Option<OsString>; 2]| {
            Vec::from_iter(entries.into_iter().flatten()).join(OsStr::new(";"))
        };
        if ways.contains(&Way::DllFolder) {
            // SAFETY: the path is terminated.
            unsafe { SetDllDirectoryW(wide(&self.folder).as_ptr()) };
            // That takes the working folder out of the search for libraries, and this puts it back.
            command.env("PATH", list([inherited("PATH"), Some(".".into())]));
        }
        if ways.contains(&Way::Layer) {
            let layers = [Some(self.library().into()), inherited("OPENCL_LAYERS")];
            command.env("OPENCL_LAYERS", list(layers));
        }
        command.env(settings::HELPER, &self.helper);
    }
}

/// The folder that a child of this process would inherit.
pub(super) fn dll_folder() -> Option<OsString> {
    let mut room = vec![0; LONGEST_PATH];
    // SAFETY: the room is as large as is said.
    let len = unsafe { GetDllDirectoryW(room.len() as u32, room.as_mut_ptr()) };
    Some(OsString::from_wide(room.get(..len as usize)?)).filter(|folder| !folder.is_empty())
}

pub(super) fn reset_dll_folder() {
    // SAFETY: null stands for the usual search.
    unsafe { SetDllDirectoryW(null()) };
}

fn unpack_into(folder: &Path) -> io::Result<()> {
    let library = folder.join(LOADER);
    let is_there = || fs::read(&library).is_ok_and(|contents| contents == LIBRARY);
    if is_there() {
        return Ok(());
    }
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(LIBRARY)?;
    // Closed first, as a file that is open for writing cannot be loaded. Nor can one that is loaded
    // be replaced, but then another cltape has been quicker.
    let placed = file.into_temp_path().persist(&library);
    placed.or_else(|failure| if is_there() { Ok(()) } else { Err(failure.error) })
}
