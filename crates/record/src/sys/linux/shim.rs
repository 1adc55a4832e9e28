//! The embedded shim: unpacking it, and getting a program to load it.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, bail, ensure};
use cltape_settings as settings;

use super::private_folder;
use crate::{Recorder, Shim};

const LIBRARY_NAME: &str = "libcltape_shim.so";
const LOADER_NAMES: [&str; 2] = ["libOpenCL.so", "libOpenCL.so.1"];

/// A way into a program. Each misses some programs that another reaches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Injection {
    Preload,
    LibraryPath,
    Layer,
}

impl Injection {
    pub const ALL: [Self; 3] = [Self::Preload, Self::LibraryPath, Self::Layer];

    /// For `doctor`: what it is, and which programs it reaches.
    pub fn describe(self) -> String {
        let (name, reach) = match self {
            Self::Preload => ("preload", "programs that link OpenCL"),
            Self::LibraryPath => ("library path", "programs that open OpenCL by name"),
            Self::Layer => ("layer", "programs that bring a loader or open one by its path"),
        };
        format!("{name} ({}), for {reach}", self.variable())
    }

    /// What to do where it does not work.
    pub fn remedy(self) -> String {
        match self {
            Self::Layer => "Layers need a working driver, and ocl-icd 2.3 or Khronos's loader; \
                            CUDA's has none."
                .to_owned(),
            _ => format!("Allow {} here.", self.variable()),
        }
    }

    fn variable(self) -> &'static str {
        match self {
            Self::Preload => "LD_PRELOAD",
            Self::LibraryPath => "LD_LIBRARY_PATH",
            Self::Layer => "OPENCL_LAYERS",
        }
    }

    /// The user's own entries, without those that an outer `record` added.
    fn inherited(self) -> Vec<OsString> {
        let list = env::var_os(self.variable()).unwrap_or_default();
        let is_separator = |&byte: &u8| byte == b':' || (byte == b' ' && self == Self::Preload);
        let is_ours = |entry: &Path| match self {
            Self::Preload | Self::Layer => entry.ends_with(LIBRARY_NAME),
            Self::LibraryPath => fs::read_link(entry.join(LOADER_NAMES[0]))
                .is_ok_and(|to| to == Path::new(LIBRARY_NAME)),
        };
        // An empty entry in a library path means the working folder, but an empty list does not.
        let entries = list.as_bytes().split(is_separator).filter(|_| !list.is_empty());
        entries.map(OsStr::from_bytes).filter(|e| !is_ours(e.as_ref())).map(Into::into).collect()
    }
}

impl Shim {
    /// Any number of processes may do this at once: each file appears whole or not at all.
    pub fn unpack(recorder: Recorder) -> anyhow::Result<Self> {
        let helper = env::current_exe().context("cannot find cltape's own binary")?;
        let mut refusals = Vec::new();
        for place in private_folder::candidates() {
            match unpack_into(&place, recorder, &helper) {
                Ok(folder) => return Ok(Self { folder, helper }),
                Err(error) => refusals.push(format!("{}: {error:#}", place.display())),
            }
        }
        bail!(
            "cannot unpack the recording library ({}); set XDG_CACHE_HOME to a folder of your own \
             that programs may run from",
            refusals.join("; ")
        )
    }

    pub fn library(&self) -> PathBuf {
        self.folder.join(LIBRARY_NAME)
    }

    /// Makes the command's process tree load the shim by each of the `ways`.
    pub fn inject(&self, command: &mut Command, ways: &[Injection]) {
        for &way in ways {
            let mut entries = way.inherited();
            match way {
                // Last, where the `RTLD_NEXT` of the user's own preloads finds it.
                Injection::Preload => entries.push(self.library().into()),
                Injection::LibraryPath => entries.insert(0, self.folder.clone().into()),
                // First, since ocl-icd passes only the first layer on to child processes.
                Injection::Layer => entries.insert(0, self.library().into()),
            }
            command.env(way.variable(), entries.join(OsStr::new(":")));
        }
        // AddressSanitizer aborts a program in which any library precedes its own.
        let sanitizer = ["verify_asan_link_order=0".into()].into_iter();
        let sanitizer: Vec<_> = sanitizer.chain(env::var_os("ASAN_OPTIONS")).collect();
        command.env("ASAN_OPTIONS", sanitizer.join(OsStr::new(":")));
        command.env(settings::HELPER, &self.helper);
    }
}

fn unpack_into(place: &Path, recorder: Recorder, helper: &Path) -> anyhow::Result<PathBuf> {
    let folder = private_folder::claim(&private_folder::claim(place)?.join(recorder.hash))?;
    let library = folder.join(LIBRARY_NAME);
    if !library.symlink_metadata().is_ok_and(|file| file.len() == recorder.library.len() as u64) {
        let fits = cltape_system::check_size_limit(recorder.library.len() as u64).is_ok();
        ensure!(fits, "the limit on file sizes is too low for it");
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(recorder.library)?;
        // From here on its name and size vouch for it, even after a crash of the machine.
        file.as_file().sync_all()?;
        file.persist(library)?;
    }
    // Links, not copies: the dynamic linker then loads it once, by however many names.
    for name in LOADER_NAMES {
        link(&folder, name, LIBRARY_NAME.as_ref())?;
    }
    link(&folder, settings::HELPER_NAME, helper)?;
    Ok(folder)
}

fn link(folder: &Path, name: &str, target: &Path) -> io::Result<()> {
    let path = folder.join(name);
    if !fs::read_link(&path).is_ok_and(|current| current == target) {
        tempfile::Builder::new().make_in(folder, |fresh| symlink(target, fresh))?.persist(path)?;
    }
    Ok(())
}
