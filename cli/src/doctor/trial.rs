//! Trying out a library, in a child process.

use std::error::Error;
use std::ffi::{CStr, c_char, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, ptr};

use clap::ValueEnum;
use cltape_replay::{Device, OpenCl};
use libloading::Library;
use opencl_sys as cl;

use crate::sys::Supervisor;

/// The hidden command that calls [`Trial::perform`].
pub const COMMAND: &str = "try-library";

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// What was found, in a few words each, or what went wrong.
pub type Answer = Result<Vec<String>, String>;

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum Trial {
    /// Only load it.
    Load,
    /// Ask a loader for its name and version.
    Identify,
    /// Ask a loader for its devices.
    Devices,
    /// Ask NVML for the version of NVIDIA's driver.
    Nvml,
}

impl Trial {
    /// Performs it in a child, whose environment `prepare` may change.
    pub fn run(self, library: impl AsRef<Path>, prepare: impl FnOnce(&mut Command)) -> Answer {
        let attempt = || {
            let answer = tempfile::NamedTempFile::new()?;
            let mut command = Command::new(env::current_exe()?);
            command.arg(COMMAND).args(self.to_possible_value().as_ref().map(|v| v.get_name()));
            command.args(["--".as_ref(), library.as_ref(), answer.path()]);
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
            prepare(&mut command);
            let end = Supervisor::new()?.spawn(command)?.wait(Some(TIME_LIMIT))?.end;
            let answer = serde_json::from_slice(&fs::read(answer.path())?);
            answer.map_err(|_| anyhow::anyhow!("the process that tried it {end}"))
        };
        attempt().unwrap_or_else(|error| Err(error.to_string()))
    }

    /// Runs the library's code in this process, which should do nothing else.
    pub fn perform(self, library: &Path) -> Answer {
        cltape_format::sys::crash_quietly();
        // SAFETY: it is one that the system or the user has installed for programs to load.
        let library = unsafe { Library::new(library) }.map_err(|error| cause(&error))?;
        // Drivers leave threads and exit handlers behind, which need their code.
        let library = Loaded(ManuallyDrop::new(library));
        match self {
            Self::Load => Ok(Vec::new()),
            Self::Identify => Ok(library.identify()),
            Self::Devices => Ok(devices(ManuallyDrop::into_inner(library.0))),
            Self::Nvml => library.nvidia_driver().map(|version| vec![version]),
        }
    }
}

fn devices(loader: Library) -> Vec<String> {
    let describe = |Device { info, .. }: &_| format!("{} ({})", info.name(), info.platform_name());
    OpenCl::of(loader).devices().iter().map(describe).collect()
}

fn cause(error: &dyn Error) -> String {
    error.source().unwrap_or(error).to_string()
}

struct Loaded(ManuallyDrop<Library>);

impl Loaded {
    /// Its name and version by `cl_loader_info`, which older loaders lack.
    fn identify(&self) -> Vec<String> {
        const NAME_AND_VERSION: [u32; 2] = [3, 2];
        type Ask = unsafe extern "system" fn(u32, usize, *mut c_void, *mut usize) -> i32;
        type Find = unsafe extern "system" fn(*const c_char) -> Option<Ask>;
        let answers = NAME_AND_VERSION.into_iter().map_while(|param| {
            let mut text = [0_u8; 256];
            // SAFETY: the signatures are the specified ones, and the room is as large as is said.
            let status = unsafe {
                let find = self.0.get::<Find>("clGetExtensionFunctionAddress").ok()?;
                let ask = find(c"clGetICDLoaderInfoOCLICD".as_ptr())?;
                ask(param, text.len(), text.as_mut_ptr().cast(), ptr::null_mut())
            };
            terminated(&text).filter(|_| status == cl::CL_SUCCESS)
        });
        answers.collect()
    }

    fn nvidia_driver(&self) -> Result<String, String> {
        type Start = unsafe extern "C" fn() -> i32;
        type Ask = unsafe extern "C" fn(*mut c_char, u32) -> i32;
        let mut text = [0_u8; 80];
        // SAFETY: the signatures are those of nvml.h, and the room is as large as is said.
        let status = unsafe {
            let start = self.0.get::<Start>("nvmlInit_v2").map_err(|error| cause(&error))?;
            let ask = self.0.get::<Ask>("nvmlSystemGetDriverVersion").map_err(|e| cause(&e))?;
            match start() {
                0 => ask(text.as_mut_ptr().cast(), text.len() as u32),
                error => error,
            }
        };
        terminated(&text).filter(|_| status == 0).ok_or(format!("it fails with error {status}"))
    }
}

fn terminated(bytes: &[u8]) -> Option<String> {
    Some(CStr::from_bytes_until_nul(bytes).ok()?.to_string_lossy().into_owned())
}
