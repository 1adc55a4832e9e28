//! Plays one recorded process, on one thread, in the order in which its calls were entered.

mod activity;
mod adaptations;
mod calls;
mod commands;
mod contexts;
mod handles;
mod host;
mod inspection;
mod kernels;
mod log;
mod maps;
mod marshal;
mod memory;
mod pointers;
mod programs;
mod read_backs;
mod relocation;
mod timers;
mod vetting;
mod waits;
mod zero_copy;

use std::io;
use std::path::Path;
use std::rc::Rc;

use cltape_format::api::Function;
use cltape_format::facts::End;
use cltape_format::read::{Event, EventKind, Trace};
use cltape_format::record::Fact;
use cltape_format::{Call, Outcome};
use cltape_model::{Effect, Model, Objects, Process, Unrecorded};

use crate::board::{Board, Seat};
use crate::job::{Folder, Halt, Job, Task};
use crate::{Device, Error, OpenCl};

pub use calls::blames_the_call;

type Result<T = ()> = std::result::Result<T, Halt>;

/// Each part of the state belongs to the module of its name.
struct Player<'a> {
    job: &'a Job,
    trace: &'a Trace,
    opencl: &'a OpenCl,
    board: &'a Board,
    seat: &'a Seat,
    log: log::Log,
    /// As it was before the call that is being played.
    model: Model,
    handles: handles::Handles,
    host: host::Host,
    memory: memory::Memory,
    programs: programs::Programs,
    kernels: kernels::Kernels,
    commands: commands::Commands,
    read_backs: read_backs::ReadBacks,
    waits: waits::Waits,
    inspection: inspection::Inspection,
    activity: activity::Activity,
    timers: timers::Timers,
    zero_copy: zero_copy::Kept,
}

/// The child's side of [`replay`](crate::replay): plays its job, and ends the process.
/// It returns only if it cannot begin.
pub fn play() -> Error {
    match try_play() {
        Ok(never) => match never {},
        Err(error) => error,
    }
}

fn try_play() -> std::result::Result<std::convert::Infallible, Error> {
    let (job, _): (Job, _) = cltape_process::child::accept()?;
    let opencl = OpenCl::load()?;
    let folder = Folder(Path::new(&job.folder));
    let trace = Trace::open(Path::new(&job.trace)).map_err(io::Error::other)?;
    let board = Board::open(&folder.board())?;
    for &index in job.targets.values().chain([&job.fallback]) {
        let wanted = &job.devices[index];
        if opencl.devices().get(index).map(Device::describe).as_ref() != Some(wanted) {
            return Err(Error::Choice(format!("a child process does not see the device {wanted}")));
        }
    }
    if job.is_confined {
        // The user's folder is closed to it, and some drivers write where they stand.
        std::env::set_current_dir(folder.scratch())?;
    }
    let mut player = Player {
        job: &job,
        trace: &trace,
        opencl: &opencl,
        board: &board,
        seat: &board.seats()[job.seat],
        log: log::Log::create(&folder.log(job.process))?,
        model: Model::default(),
        handles: handles::Handles::default(),
        host: host::Host::default(),
        memory: memory::Memory::default(),
        programs: programs::Programs::new(folder.workshop(job.process))?,
        kernels: kernels::Kernels::default(),
        commands: commands::Commands::default(),
        read_backs: read_backs::ReadBacks::open(&folder.store())?,
        waits: waits::Waits::default(),
        inspection: match &job.task {
            Task::Inspect { follow: Some(run) } => {
                inspection::Inspection::following(run.as_ref(), job.process)?
            }
            _ => inspection::Inspection::default(),
        },
        activity: activity::Activity::default(),
        timers: timers::Timers::default(),
        zero_copy: zero_copy::Kept::default(),
    };
    if let Err(halt) = trace.events_of(job.process).try_for_each(|event| player.step(&event)) {
        player.log.halt(halt);
    }
    player.report_times();
    flush_c_streams();
    player.seat.finished.set(1);
    // Nothing is dropped: commands that are still pending may be using the player's memory.
    cltape_system::end_abruptly()
}

/// Some drivers leave what kernels print in the C library's buffer until the process exits.
fn flush_c_streams() {
    unsafe extern "C" {
        fn fflush(stream: *mut std::ffi::c_void) -> std::ffi::c_int;
    }
    // SAFETY: null stands for all streams.
    unsafe { fflush(std::ptr::null_mut()) };
}

impl Player<'_> {
    fn step(&mut self, event: &Event) -> Result {
        self.seat.time.set(event.time);
        let mut effects = Vec::new();
        match &event.kind {
            EventKind::Enter(call) => return self.enter(event, call),
            EventKind::Exit(call) => self.exit(call)?,
            EventKind::Fact(fact) => {
                self.model.apply(event, &mut effects);
                self.catch_up(&effects)?;
                return self.learn(event.time, fact);
            }
            EventKind::Ended(end) => self.end(event.time, *end)?,
        }
        self.model.apply(event, &mut effects);
        self.catch_up(&effects)
    }

    fn enter(&mut self, event: &Event, call: &Rc<Call>) -> Result {
        self.seat.set_call(call.id);
        if call.outcome == Outcome::Lost {
            let flaw = self.trace.flaws().first().map(ToString::to_string);
            return Err(Halt::incomplete(flaw.unwrap_or("the trace is damaged".to_owned())));
        }
        if let Some(reason) = self.process().and_then(|process| process.unreplayable(call)) {
            return Err(Halt::incomplete(format!(
                "{} cannot be replayed: {reason}",
                call.function
            )));
        }
        self.vet(call)?;
        if self.changes_memory_use(call) {
            self.board.wait_for(event.time);
        }
        let mut effects = Vec::new();
        let is_invalid = call.error().is_some_and(calls::blames_the_call);
        let accepted = self.seat.gone.get();
        self.seat.unrefused.add(is_invalid.into());
        if is_invalid && self.job.spared.invalid_calls {
            self.model.apply(event, &mut effects);
        } else if call.action().runs_compiler() {
            // A build needs what the model makes of it, and any other call what was there before.
            self.model.apply(event, &mut effects);
            let build = effects.iter().find_map(|effect| match effect {
                Effect::Built(build) => Some(build),
                _ => None,
            });
            self.build(call, build)?;
        } else {
            self.perform(call)?;
            self.model.apply(event, &mut effects);
            if call.function == Function::clReleaseEvent {
                self.forget_if_ended(call.args().subject());
            }
        }
        if is_invalid && self.seat.gone.get() == accepted {
            self.seat.unrefused.set(self.seat.unrefused.get() - 1);
        }
        self.seat.calls.add(1);
        Ok(())
    }

    fn learn(&mut self, time: u64, fact: &Fact) -> Result {
        match fact {
            Fact::Process(process) => self.check_machine(process),
            Fact::Device(device) => self.place_device(device),
            Fact::Context(context) => self.create_described_context(context),
            Fact::Kernel(kernel) => self.create_listed_kernel(kernel),
            Fact::Done(done) => self.check_delivery(done),
            Fact::Seen(snapshot) => {
                self.check_snapshot(time, snapshot)?;
                self.let_go_after(snapshot);
                Ok(())
            }
            Fact::Refill(refill) => self.refill(refill),
            Fact::Stored(snapshot) => self.store(snapshot),
            Fact::Callback(callback) => self.called_back(callback),
            Fact::UnknownFunction(facts) => {
                Unrecorded::obstacle(facts).map_or(Ok(()), |reason| Err(Halt::incomplete(reason)))
            }
            Fact::End(_) | Fact::Headers(_) | Fact::Build(_) | Fact::Timing(_) => Ok(()),
        }
    }

    /// A process keeps its memory until the others have come as far as they had at its end.
    fn end(&mut self, time: u64, end: End) -> Result {
        if end.exit_code.is_none() && !end.replaced {
            self.wait_where_it_died(end)?;
        }
        self.board.wait_for(time);
        Ok(())
    }

    fn check_machine(&self, process: &cltape_format::facts::Process) -> Result {
        let is_alike = process.pointer_bits == usize::BITS
            && process.big_endian == cfg!(target_endian = "big");
        is_alike.then_some(()).ok_or_else(|| {
            Halt::incomplete(format!(
                "it was recorded on {}, whose pointer size or byte order differs from this machine's",
                process.system
            ))
        })
    }

    fn process(&self) -> Option<&Process> {
        self.model.process(self.job.process)
    }

    fn objects(&self) -> &Objects {
        self.process().map_or(&self.handles.no_objects, |process| &process.objects)
    }
}
