//! Tells `record` of this process, so that it can write down how the process ends, and
//! sample its memory.

use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use cltape_settings::GOODBYE;
use cltape_system::retry;
use windows_sys::Win32::Foundation::ERROR_PIPE_BUSY;
use windows_sys::Win32::Storage::FileSystem::SECURITY_IDENTIFICATION;
use windows_sys::Win32::System::Pipes::PeekNamedPipe;

/// The longest that a sample holds the program up.
const PATIENCE: Duration = Duration::from_millis(200);
/// The same for a process's first message, of which `record` must not hear after its death.
const FIRST_PATIENCE: Duration = Duration::from_secs(5);
const NAP: Duration = Duration::from_micros(200);

/// The connection, which `record` sees closed when the process dies.
static PIPE: OnceLock<File> = OnceLock::new();

pub struct MonitorLink {
    pipe: &'static File,
    /// Whether an answer is yet to come.
    is_late: Mutex<bool>,
}

impl MonitorLink {
    /// Without a monitor, only an orderly exit is recorded.
    pub fn join(name: &OsStr, process: u32, trace: &Path) -> Option<Self> {
        let pipe = connect(name, process, trace.to_str()?)?;
        let is_late = !take_answer(&pipe, FIRST_PATIENCE);
        Some(Self { pipe: PIPE.get_or_init(|| pipe), is_late: is_late.into() })
    }

    /// Hands `record` a line to print. Returns whether it was there to take it.
    pub fn tell(name: &OsStr, kind: u32, text: &str) -> bool {
        connect(name, kind, text).is_some_and(|pipe| take_answer(&pipe, FIRST_PATIENCE))
    }

    /// Waits for the answer, unless another thread does so or the last one is still missing.
    pub fn ask_for_sample(&self) {
        let (Ok(mut is_late), mut pipe) = (self.is_late.try_lock(), self.pipe) else { return };
        if !*is_late || take_answer(pipe, Duration::ZERO) {
            *is_late = pipe.write_all(&[0]).is_ok() && !take_answer(pipe, PATIENCE);
        }
    }

    /// No child inherits the pipe.
    pub fn close_in_child(&self) {}
}

pub(super) fn say_goodbye() {
    PIPE.get().map(|mut pipe| pipe.write_all(&[GOODBYE]));
}

fn connect(name: &OsStr, number: u32, text: &str) -> Option<File> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).security_qos_flags(SECURITY_IDENTIFICATION);
    let open = || options.open(name).map_err(|error| error.raw_os_error().map(i32::cast_unsigned));
    let is_busy = |opened: &_| matches!(opened, Err(Some(ERROR_PIPE_BUSY)));
    let mut pipe = retry(FIRST_PATIENCE, NAP, open, is_busy).ok()?;
    pipe.write_all(&[&number.to_le_bytes(), text.as_bytes()].concat()).ok()?;
    Some(pipe)
}

/// A read alone would wait for good for a `record` that has been suspended.
fn take_answer(mut pipe: &File, patience: Duration) -> bool {
    let (handle, mut waiting) = (pipe.as_raw_handle(), 0);
    // SAFETY: the handle is open, and only the count is asked for.
    let is_silent = || unsafe {
        PeekNamedPipe(handle, null_mut(), 0, null_mut(), &mut waiting, null_mut()) != 0
            && waiting == 0
    };
    retry(patience, NAP, is_silent, |&is_silent| is_silent);
    waiting > 0 && pipe.read_exact(&mut [0]).is_ok()
}
