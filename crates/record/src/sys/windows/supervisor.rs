//! Running the program, and standing in for it until it ends.

use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::os::windows::process::CommandExt;
use std::process::{Child, Command};
use std::time::Duration;

use cltape_format::facts::End;
use cltape_process::child::DYING;
use cltape_settings as settings;
use cltape_system::{JobObject, has_ended_within, own, retry, threads_of};
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::Win32::System::JobObjects::JOB_OBJECT_LIMIT_BREAKAWAY_OK;
use windows_sys::Win32::System::Threading::{
    CREATE_SUSPENDED, OpenThread, ResumeThread, THREAD_SUSPEND_RESUME,
};
use windows_sys::core::BOOL;

use super::exit_monitor::ExitMonitor;
use super::{shim, wine};
use crate::sys::{RunEnd, WINDING_UP};

const NAP: Duration = Duration::from_millis(5);

/// What `taskkill` gives its victims.
pub(super) const KILLED: u32 = 1;

/// From its creation on, Ctrl-C is for the program.
pub struct Supervisor {
    job: JobObject,
    monitor: ExitMonitor,
    remark: fn(&str),
}

pub struct RunningProgram {
    supervisor: Supervisor,
    program: Child,
}

impl Supervisor {
    /// `remark` shows what the shim has to say.
    pub fn new(remark: fn(&str)) -> io::Result<Self> {
        // Or a program that asks for a child outside of any job could not start it.
        let job = JobObject::new(JOB_OBJECT_LIMIT_BREAKAWAY_OK, None)?;
        let monitor = ExitMonitor::listen(remark)?;
        // SAFETY: the handler may run on any thread.
        unsafe { SetConsoleCtrlHandler(Some(survive), 1) };
        Ok(Self { job, monitor, remark })
    }

    /// The program shares cltape's console. It is in the job before it can start a child.
    pub fn spawn(self, mut command: Command) -> io::Result<RunningProgram> {
        command.env(settings::EXIT_MONITOR, &self.monitor.name);
        let started = match shim::dll_folder().filter(|_| wine::is_here()) {
            Some(folder) => wine::spawn(command, CREATE_SUSPENDED, folder.into(), self.remark),
            None => command.creation_flags(CREATE_SUSPENDED).spawn(),
        };
        shim::clear_dll_folder();
        let mut program = started?;
        if let Err(error) = self.job.add(program.as_handle()).and_then(|()| resume(&program)) {
            program.kill().ok();
            return Err(error);
        }
        Ok(RunningProgram { supervisor: self, program })
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // SAFETY: it only takes the handler off the list.
        unsafe { SetConsoleCtrlHandler(Some(survive), 0) };
    }
}

/// Leaves Ctrl-C to the program. Ignoring it outright would be inherited.
extern "system" fn survive(event: u32) -> BOOL {
    cltape_process::is_interrupt(event).into()
}

impl RunningProgram {
    pub fn wait(mut self, timeout: Option<Duration>) -> io::Result<RunEnd> {
        let Supervisor { job, monitor, .. } = &self.supervisor;
        let (end, survivors) = if has_ended_within(&self.program, timeout) {
            (self.program.wait()?.into(), wait_for_zero(WINDING_UP, || Ok(monitor.living()))?)
        } else {
            monitor.time_out();
            job.terminate(KILLED)?;
            monitor.kill_all();
            let survivors = wait_for_zero(DYING, || Ok(job.living()?.max(monitor.living())))?;
            monitor.give_up();
            (End::timed_out(), survivors)
        };
        Ok(RunEnd { end, survivors, has_loss: monitor.has_loss() })
    }
}

/// The standard library keeps the handle of a child's thread to itself.
fn resume(child: &Child) -> io::Result<()> {
    for id in threads_of(child.id())? {
        // SAFETY: the handle is new.
        unsafe { ResumeThread(own(OpenThread(THREAD_SUSPEND_RESUME, 0, id))?.as_raw_handle()) };
    }
    Ok(())
}

/// Waits for a count to reach zero, and returns what is left of it.
fn wait_for_zero(patience: Duration, count: impl Fn() -> io::Result<usize>) -> io::Result<usize> {
    retry(patience, NAP, count, |left| matches!(left, Ok(1..)))
}
