//! Running the program, and standing in for it until it ends.

use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::os::windows::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use cltape_format::facts::End;
use cltape_format::settings;
use cltape_format::sys::{Job, has_ended_within, own, threads_of};
use windows_sys::Win32::System::JobObjects::JOB_OBJECT_LIMIT_BREAKAWAY_OK;
use windows_sys::Win32::System::Threading::{
    CREATE_SUSPENDED, OpenThread, ResumeThread, THREAD_SUSPEND_RESUME,
};

use super::interrupt::Handler;
use super::witness::Witness;
use super::{shim, wine};
use crate::sys::{DYING, Ending, WINDING_UP};

const NAP: Duration = Duration::from_millis(5);

/// What `taskkill` gives its victims.
pub(super) const KILLED: u32 = 1;

/// From its creation on, Ctrl-C is for the program.
#[derive(Debug)]
pub struct Supervisor {
    job: Job,
    witness: Witness,
    _keys: Handler,
}

#[derive(Debug)]
pub struct Running {
    supervisor: Supervisor,
    program: Child,
}

impl Supervisor {
    pub fn new() -> io::Result<Self> {
        // Or a program that asks for a child outside of any job could not start it.
        let job = Job::new(JOB_OBJECT_LIMIT_BREAKAWAY_OK, None)?;
        Ok(Self { job, witness: Witness::listen()?, _keys: Handler::standing_by() })
    }

    /// The program shares cltape's console. It is in the job before it can start a child.
    pub fn spawn(self, mut command: Command) -> io::Result<Running> {
        command.env(settings::WITNESS, self.witness.name());
        let started = match shim::dll_folder().filter(|_| wine::is_here()) {
            Some(folder) => wine::spawn(command, CREATE_SUSPENDED, folder),
            None => command.creation_flags(CREATE_SUSPENDED).spawn(),
        };
        shim::clear_dll_folder();
        let mut program = started?;
        if let Err(error) = self.job.add(program.as_handle()).and_then(|()| resume(&program)) {
            program.kill().ok();
            return Err(error);
        }
        Ok(Running { supervisor: self, program })
    }
}

impl Running {
    pub fn wait(mut self, timeout: Option<Duration>) -> io::Result<Ending> {
        let Supervisor { job, witness, .. } = &self.supervisor;
        let (end, survivors) = if has_ended_within(&self.program, timeout) {
            let status = self.program.wait()?.code().unwrap_or_default().cast_unsigned();
            (End::on_windows(status, true), dwindle(WINDING_UP, || Ok(witness.living()))?)
        } else {
            witness.time_out();
            job.terminate(KILLED)?;
            witness.kill_all();
            let survivors = dwindle(DYING, || Ok(job.living()?.max(witness.living())))?;
            witness.give_up();
            (End { timed_out: true, ..End::default() }, survivors)
        };
        Ok(Ending { end, survivors, has_loss: witness.has_heard_of_loss() })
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
fn dwindle(patience: Duration, count: impl Fn() -> io::Result<usize>) -> io::Result<usize> {
    let began = Instant::now();
    loop {
        let left = count()?;
        if left == 0 || began.elapsed() >= patience {
            return Ok(left);
        }
        std::thread::sleep(NAP);
    }
}
