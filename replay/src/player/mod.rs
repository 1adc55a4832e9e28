//! Executes the plan of one recorded process.

mod activity;
mod adaptations;
mod block;
mod builder;
mod calls;
mod contents;
mod dispatcher;
mod fine_grain;
mod inspection;
mod local_size;
mod log;
mod memory;
mod parameters;
mod raw_call;
mod read_backs;
mod relocation;
mod semaphores;
mod timers;

use std::convert::Infallible;
use std::io;
use std::path::Path;

use cltape_format::read::{EventKind, Trace};
use cltape_format::{Call, ObjectId};
use cltape_model::{Model, Process};
use cltape_plan::{Common, Planner, Step, blames_the_call};
use opencl_sys::CL_INVALID_OPERATION;
use rustc_hash::FxHashSet;

use crate::job::{Halt, Job, Message};
use crate::shared_progress::{ProgressSlot, SharedProgress};
use crate::{Device, Error, OpenCl};
use activity::Activity;
use builder::Builder;
use contents::Contents;
use dispatcher::Dispatcher;
use fine_grain::FineGrain;
use inspection::Inspection;
use local_size::Regrouped;
use log::PlayerLog;
use memory::Memory;
use parameters::Parameters;
use read_backs::ReadBacks;
use semaphores::Semaphores;
use timers::Timers;

type Result<T = ()> = std::result::Result<T, Halt>;

struct Player<'a> {
    job: &'a Job,
    shared_progress: &'a SharedProgress,
    slot: &'a ProgressSlot,
    log: &'a PlayerLog,
    dispatcher: Dispatcher<'a>,
    memory: Memory<'a>,
    builder: Builder<'a>,
    parameters: Parameters,
    read_backs: ReadBacks<'a>,
    inspection: Inspection<'a>,
    activity: Activity,
    timers: Timers,
    fine_grain: FineGrain,
    regrouped: Regrouped,
    semaphores: Semaphores,
    /// The objects that a fallback has made.
    substitutes: FxHashSet<ObjectId>,
}

/// The child's side of [`replay`](crate::replay): plays its job, and ends the process.
/// It returns only if it cannot begin.
pub fn play() -> std::result::Result<Infallible, Error> {
    let (job, _): (Job, _) = cltape_process::child::accept()?;
    let opencl = OpenCl::load()?;
    let folder = &job.folder;
    let trace = Trace::open(Path::new(&job.trace)).map_err(io::Error::other)?;
    let shared_progress = SharedProgress::open(&folder.shared_progress())?;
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
    let (job, trace, shared_progress) = (&job, &trace, &shared_progress);
    let (slot, log) =
        (&shared_progress.slots()[job.slot], &PlayerLog::create(folder, job.process)?);
    let mut player = Player {
        job,
        shared_progress,
        slot,
        log,
        dispatcher: Dispatcher::new(&opencl, job),
        memory: Memory::new(trace, log),
        builder: Builder::new(job, slot, log)?,
        parameters: Parameters::default(),
        read_backs: ReadBacks::new(&job.task, slot, log),
        inspection: Inspection::new(job, log)?,
        activity: Activity::default(),
        timers: Timers::default(),
        fine_grain: FineGrain::default(),
        regrouped: Regrouped::default(),
        semaphores: Semaphores::default(),
        substitutes: FxHashSet::default(),
    };
    if let Err(halt) = player.play_all() {
        log.write(&Message::Halt(halt));
    }
    player.timers.report(&player.dispatcher, log);
    flush_c_streams();
    slot.finished.set(1);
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

fn is_wanted(job: &Job, call: &Call) -> bool {
    // With a pattern, buffers let the host in, and a transfer that they had refused would run.
    let is_let_in = job.pattern.is_some() && call.error() == Some(CL_INVALID_OPERATION);
    !(is_let_in || (job.spared.invalid_calls && call.error().is_some_and(blames_the_call)))
}

impl Player<'_> {
    fn play_all(&mut self) -> Result {
        let (job, mut model, mut effects) = (self.job, Model::default(), Vec::new());
        let is_wanted = |call: &Call, _| is_wanted(job, call);
        let common = Common::new(self.memory.trace, &is_wanted);
        let mut planner = Planner::new(&common, &job.lookahead);
        for event in self.memory.trace.events_of(job.process) {
            self.slot.time.set(event.time);
            if let EventKind::Enter(call) = &event.kind {
                self.slot.set_call(call.id);
            }
            let mut steps = planner.lower(&event, &mut model, &mut effects);
            let process = model.process_or_new(job.process);
            steps.try_for_each(|step| self.take(step, process))?;
            self.slot.calls.add(matches!(event.kind, EventKind::Enter(_)).into());
        }
        Ok(())
    }

    fn take(&mut self, step: Step, process: &Process) -> Result {
        let Self { dispatcher, memory, log, .. } = self;
        match step {
            Step::Platforms(platforms) => dispatcher.place_platforms(&platforms),
            Step::Device(facts) => dispatcher.place_device(&facts, process),
            Step::Call(mut invocation) => self.call(&mut invocation, process)?,
            Step::Forget(object) => {
                dispatcher.forget(object);
                self.parameters.forget(object);
                self.substitutes.remove(&object);
            }
            Step::Reserve(region, range, device) => {
                // Another driver may need a better alignment than the program's.
                memory.reserve(region, range, dispatcher.is_recorded_driver(device))?;
            }
            Step::Attach(region, object) => memory.attach(region, object, dispatcher),
            Step::Discard(region) => memory.discard(region),
            Step::Put(put) => memory.put(&put)?,
            Step::HandOver(exposed, region) => {
                Contents { dispatcher, memory }.hand_over(&exposed, region);
            }
            Step::FirstUse { access, queue, fills } => {
                let Some(pattern) = self.job.pattern else { return Ok(()) };
                self.activity.add_fresh(&access);
                if fills {
                    Contents { dispatcher, memory }.fill(&access, pattern as u8, queue)?;
                }
            }
            Step::CompareDelivery { call, region, layout, data } => {
                self.read_backs.compare_delivery(call, (region, layout), data.as_ref(), memory)?;
            }
            Step::CompareSnapshot { snapshot, region, exposed } => {
                let (exposed, contents) = (exposed.as_deref(), Contents { dispatcher, memory });
                self.read_backs.compare_snapshot(&snapshot, region, exposed, contents)?;
            }
            Step::SkipSnapshot => {}
            Step::MapSvm(access) => self.fine_grain.map(access, dispatcher, memory)?,
            Step::UnmapSvm => self.fine_grain.unmap(dispatcher)?,
            Step::NeedFineGrain(reason) => self.fine_grain.need(reason)?,
            Step::TakeTurn => self.shared_progress.wait_for(self.slot.time.get()),
            Step::LastWait => self.slot.in_last_wait.set(1),
            Step::Adapted(text) | Step::LeftOut(text) => log.adapted(text),
            Step::Note(text) => log.note(text),
            Step::Depart(text) => log.write(&Message::Departed(self.slot.call(), text)),
            Step::Refuse(refusal) => return Err(Halt::incomplete(refusal.tell("replayed"))),
        }
        Ok(())
    }
}
