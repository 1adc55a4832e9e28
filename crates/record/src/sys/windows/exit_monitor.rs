//! Hears of each recorded process, writes down how it ends, and has its memory sampled.
//!
//! Each process has a thread here, which holds its handle: so its status can be read, and its id is
//! not reused.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::thread;

use cltape_format::RunId;
use cltape_format::facts::End;
use cltape_sampling::Sampler;
use cltape_settings::{GOODBYE, LOSS, REMARK};
use cltape_system::{LONGEST_PATH, check, has_ended_within, own, terminate, wide};
use windows_sys::Win32::Storage::FileSystem::PIPE_ACCESS_DUPLEX;
use windows_sys::Win32::System::Pipes::{
    ConnectNamedPipe, CreateNamedPipeW, GetNamedPipeClientProcessId, PIPE_READMODE_MESSAGE,
    PIPE_REJECT_REMOTE_CLIENTS, PIPE_TYPE_MESSAGE, PIPE_UNLIMITED_INSTANCES,
};
use windows_sys::Win32::System::Threading::{
    GetExitCodeProcess, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE,
    PROCESS_TERMINATE,
};

use super::supervisor::KILLED;
use crate::monitor::{EndNote, ShimRemarks};

pub struct ExitMonitor {
    pub name: String,
    shared: Arc<SharedState>,
}

struct SharedState(Mutex<MonitorState>);

struct MonitorState {
    watched: HashMap<u32, Arc<RecordedProcess>>,
    /// `None` once the monitor has been dropped.
    sampler: Option<Sampler>,
    /// Set when the timeout strikes, which then is the cause of every end.
    timed_out: bool,
    remarks: ShimRemarks,
}

struct RecordedProcess {
    end: EndNote,
    process: OwnedHandle,
}

impl ExitMonitor {
    pub fn listen(remark: fn(&str)) -> io::Result<Self> {
        let name = format!(r"\\.\pipe\cltape-{}", RunId::random());
        let state = MonitorState {
            watched: HashMap::new(),
            sampler: Some(Sampler::start()),
            timed_out: false,
            remarks: ShimRemarks::new(remark),
        };
        let (first, shared) = (new_instance(&name)?, Arc::new(SharedState(state.into())));
        let monitor = Self { name: name.clone(), shared: Arc::clone(&shared) };
        thread::Builder::new().name("monitor".into()).spawn(move || shared.admit(&name, first))?;
        Ok(monitor)
    }

    /// How many recorded processes have not ended.
    pub fn living(&self) -> usize {
        self.shared.lock().watched.len()
    }

    /// Whether a process has said that it runs on unrecorded.
    pub fn has_loss(&self) -> bool {
        self.shared.lock().remarks.has_loss
    }

    pub fn time_out(&self) {
        self.shared.lock().timed_out = true;
    }

    /// For those that have left the program's job.
    pub fn kill_all(&self) {
        self.shared.lock().watched.values().for_each(|watched| terminate(&watched.process, KILLED));
    }

    /// Records the timeout as the end of those that it could not kill.
    pub fn give_up(&self) {
        for (_, watched) in self.shared.lock().watched.drain() {
            watched.end.write(End::timed_out());
        }
    }
}

impl Drop for ExitMonitor {
    fn drop(&mut self) {
        let sampler = self.shared.lock().sampler.take();
        drop(sampler);
        // Wakes the thread that admits callers, so that it ends.
        OpenOptions::new().read(true).write(true).open(&self.name).ok();
    }
}

impl SharedState {
    fn lock(&self) -> MutexGuard<'_, MonitorState> {
        cltape_system::locks::lock(&self.0)
    }

    fn admit(self: Arc<Self>, name: &str, mut pipe: File) -> io::Result<()> {
        loop {
            // SAFETY: the handle is open and synchronous. It fails for a caller that was quicker,
            // whose message is there all the same.
            unsafe { ConnectNamedPipe(pipe.as_raw_handle(), null_mut()) };
            if self.lock().sampler.is_none() {
                return Ok(());
            }
            // A name that has no instance for a moment would turn callers away.
            let caller = std::mem::replace(&mut pipe, new_instance(name)?);
            let shared = Arc::clone(&self);
            thread::Builder::new().spawn(move || shared.serve(&caller))?;
        }
    }

    fn serve(&self, mut pipe: &File) -> io::Result<()> {
        let mut message = vec![0; size_of::<u32>() + 3 * LONGEST_PATH];
        let len = pipe.read(&mut message)?;
        let (number, text) =
            message[..len].split_first_chunk().ok_or(io::ErrorKind::InvalidData)?;
        let (number, text) = (u32::from_le_bytes(*number), text.to_vec());
        drop(message);
        if !matches!(number, REMARK | LOSS) {
            return self.watch(pipe, number, String::from_utf8_lossy(&text).into_owned().into());
        }
        self.lock().remarks.add(number, &text);
        pipe.write_all(&[0])?;
        // Closing first could take the answer away.
        pipe.read(&mut [0]).map(drop)
    }

    /// Returns when the process has ended.
    fn watch(&self, mut pipe: &File, number: u32, trace: PathBuf) -> io::Result<()> {
        let (pid, process) = caller_of(pipe)?;
        let watched = Arc::new(RecordedProcess { end: EndNote::reserve(&trace, number), process });
        let mut state = self.lock();
        state.sampler.iter().for_each(|sampler| sampler.join(pid, number, trace.clone()));
        state.watched.insert(pid, Arc::clone(&watched));
        drop(state);
        pipe.write_all(&[0]).ok();

        let (mut has_exited, mut request) = (false, [0]);
        while pipe.read_exact(&mut request).is_ok() {
            if request == [GOODBYE] {
                has_exited = true;
            } else {
                self.sample();
                pipe.write_all(&[0]).ok();
            }
        }
        let end = watched.await_end(has_exited);
        let mut state = self.lock();
        if state.watched.remove(&pid).is_some() {
            watched.end.write(End { timed_out: state.timed_out, ..end });
        }
        state.sampler.iter().for_each(|sampler| sampler.leave(pid));
        Ok(())
    }

    fn sample(&self) {
        let (done, waiting) = mpsc::channel::<()>();
        let done = move || drop(done);
        self.lock().sampler.iter().zip([done]).for_each(|(sampler, done)| sampler.sample_now(done));
        waiting.recv().ok();
    }
}

impl RecordedProcess {
    fn await_end(&self, has_exited: bool) -> End {
        let mut status = 0;
        // SAFETY: the handle is open, and `status` is a valid place for the result.
        let is_known = has_ended_within(&self.process, None)
            && unsafe { GetExitCodeProcess(self.process.as_raw_handle(), &raw mut status) } != 0;
        if is_known { End::on_windows(status, has_exited) } else { End::default() }
    }
}

/// With the default rights, only this user and administrators can write to it.
fn new_instance(name: &str) -> io::Result<File> {
    const ROOM: u32 = 4096;
    let mode = PIPE_TYPE_MESSAGE | PIPE_READMODE_MESSAGE | PIPE_REJECT_REMOTE_CLIENTS;
    let (name, many) = (wide(name), PIPE_UNLIMITED_INSTANCES);
    // SAFETY: the name is terminated, and the handle is new.
    let pipe = unsafe {
        own(CreateNamedPipeW(name.as_ptr(), PIPE_ACCESS_DUPLEX, mode, many, ROOM, ROOM, 0, null()))
    };
    pipe.map(File::from)
}

fn caller_of(pipe: &File) -> io::Result<(u32, OwnedHandle)> {
    let rights = PROCESS_SYNCHRONIZE | PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_TERMINATE;
    let mut pid = 0;
    // SAFETY: the pipe is open, `pid` is a valid place for the result, and the handle is new.
    unsafe {
        check(GetNamedPipeClientProcessId(pipe.as_raw_handle(), &raw mut pid))?;
        Ok((pid, own(OpenProcess(rights, 0, pid))?))
    }
}
