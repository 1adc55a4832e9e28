//! The embedded shim: unpacking it, and getting a program to load it.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Context;
use cltape_settings as settings;
use cltape_system::{OPENCL_LOADER, read_path, rename, wide};
use windows_sys::Win32::Storage::FileSystem::GetShortPathNameW;
use windows_sys::Win32::System::LibraryLoader::{GetDllDirectoryW, SetDllDirectoryW};

use super::wine;
use crate::{Recorder, Shim};

/// A way into a program. Each misses some programs that the other reaches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Injection {
    /// The folder of `SetDllDirectory` comes before the system's, which `PATH` does not, and all
    /// descendants inherit it.
    DllFolder,
    Layer,
}

impl Injection {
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
    pub fn remedy(self) -> String {
        let remedy = match (self, wine::is_here()) {
            (Self::DllFolder, true) => "Under Wine, set WINEDLLOVERRIDES to opencl=n,b.",
            (Self::DllFolder, false) => "Remove any OpenCL.dll from the folder of cltape.exe.",
            (Self::Layer, true) => {
                "Wine's loader has no layers, and to others Wine's user is an administrator."
            }
            (Self::Layer, false) => {
                "Layers need a working driver and a recent loader, and do not work when run as \
                 administrator."
            }
        };
        remedy.to_owned()
    }
}

impl Shim {
    /// Any number of processes may do this at once: the file appears whole or not at all.
    pub fn unpack(recorder: Recorder) -> anyhow::Result<Self> {
        const ADVICE: &str = "set LOCALAPPDATA to a folder of your own";
        let helper = env::current_exe().context("cannot find cltape's own binary")?;
        // Programs load any library from the folder, so none that users share will do.
        let place = env::var_os("LOCALAPPDATA").map(PathBuf::from).filter(|p| p.is_absolute());
        let place = place.with_context(|| format!("cannot unpack the recording library; {ADVICE}"));
        let folder = in_ascii(place?).join("cltape").join(recorder.hash);
        unpack_into(&folder, recorder.library).map_err(|error| {
            let folder = folder.display();
            anyhow::anyhow!("cannot unpack the recording library ({folder}: {error}); {ADVICE}")
        })?;
        Ok(Self { folder, helper })
    }

    pub fn library(&self) -> PathBuf {
        self.folder.join(OPENCL_LOADER)
    }

    /// Makes the command's process tree load the shim by each of the `ways`. It must be the next
    /// that a [`Supervisor`](super::Supervisor) starts.
    pub fn inject(&self, command: &mut Command, ways: &[Injection]) {
        let inherited = |name| env::var_os(name).filter(|list| !list.is_empty());
        let list = |entries: [Option<OsString>; 2]| {
            Vec::from_iter(entries.into_iter().flatten()).join(OsStr::new(";"))
        };
        if ways.contains(&Injection::DllFolder) {
            // SAFETY: the path is terminated.
            unsafe { SetDllDirectoryW(wide(&self.folder).as_ptr()) };
            // That takes the working folder out of the search for libraries, and this puts it back.
            command.env("PATH", list([inherited("PATH"), Some(".".into())]));
        }
        if ways.contains(&Injection::Layer) {
            let layers = [Some(self.library().into()), inherited("OPENCL_LAYERS")];
            command.env("OPENCL_LAYERS", list(layers));
        }
        command.env(settings::HELPER, &self.helper);
    }
}

/// A shim's folder, if a child of this process would inherit one.
pub(super) fn dll_folder() -> Option<PathBuf> {
    // SAFETY: the room is as large as is said.
    let folder = read_path(|room, len| unsafe { GetDllDirectoryW(len, room) })?;
    (folder.parent()?.ends_with("cltape") && folder.join(OPENCL_LOADER).is_file()).then_some(folder)
}

/// Leaves the usual search, less the working folder, which may hold a stranger's files. An empty
/// name would say that, but Wine takes it for none; this folder is searched first anyway.
pub(super) fn clear_dll_folder() {
    let binary = env::current_exe().unwrap_or_default();
    // SAFETY: the path is terminated.
    unsafe { SetDllDirectoryW(wide(binary.parent().unwrap_or(&binary)).as_ptr()) };
}

/// Khronos's loader and the shells garble other letters, so the short name serves where it can.
fn in_ascii(folder: PathBuf) -> PathBuf {
    if folder.as_os_str().is_ascii() {
        return folder;
    }
    // SAFETY: the path is terminated, and the room is as large as is said.
    read_path(|room, len| unsafe { GetShortPathNameW(wide(&folder).as_ptr(), room, len) })
        .unwrap_or(folder)
}

fn unpack_into(folder: &Path, bytes: &[u8]) -> io::Result<()> {
    let library = folder.join(OPENCL_LOADER);
    let is_there = || fs::read(&library).is_ok_and(|contents| contents == bytes);
    if is_there() {
        return Ok(());
    }
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    // Closed first, as a file that is open for writing cannot be loaded. Nor can one that is loaded
    // be replaced, but then another cltape has been quicker.
    let draft = file.into_temp_path();
    let placed = if is_there() { Ok(()) } else { rename(&draft, &library) };
    placed.or_else(|error| if is_there() { Ok(()) } else { Err(error) })
}
