//! What a trace means: which objects live, what each command touches, and what is pending.
//!
//! Feed a trace's events to a [`Model`] in order. It keeps only what is alive, so it does not
//! grow with the length of a run, and it takes any sequence of events without complaint.

pub mod callers;
mod device;
pub mod driver;
mod element;
mod launched;
pub mod measured;
mod number;
mod objects;
mod order;
pub mod privacy;
mod process;
pub mod profile;
pub mod residency;
pub mod text;
mod unrecorded;

use std::collections::BTreeMap;
use std::rc::Rc;

use cltape_format::api::ObjectType;
use cltape_format::layout::Layout;
use cltape_format::read::{Event, EventKind};
use cltape_format::{Call, ObjectId};

pub use device::{Device, DeviceId, Devices};
pub use element::{Element, Field, Scalar};
pub use launched::{ArgumentKind, LaunchArgument, Launched, TypedParam, dimensions};
pub use number::Number;
pub use objects::command::{Access, Command, Launch, Mode, Through};
pub use objects::ended::{Ended, Stamp};
pub use objects::kernel::{Argument, Arguments, Kernel};
pub use objects::memory::{Allocation, Backing, Mem};
pub use objects::program::{Binaries, Build, Origin, Program};
pub use objects::{CommandBuffer, Object, Objects, Queue, State, takes};
pub use order::{Order, Position};
pub use process::in_flight::{InFlight, KernelLaunches};
pub use process::{BACKLOG, Exposed, Process, RELEASED_HOST_POINTERS, RUNNING_CALLBACKS, Window};
pub use unrecorded::Unrecorded;

/// What one event did, in the process that it belongs to.
#[derive(Debug, Clone)]
pub enum Effect {
    /// Memory was asked for. If the call failed, no [`Self::Freed`] follows.
    Requested(Rc<Allocation>),
    /// The program holds nothing that refers to the memory any more, or has ended. Pending
    /// commands do not count: the trace does not say when the driver is done with them.
    Freed(Rc<Allocation>),
    /// A build, a compilation or a link was entered. It may have failed.
    Built(Rc<Build>),
    /// An enqueue was entered. It may have failed.
    Submitted(Rc<Command>),
    /// An accepted command may begin as far as user events go, and has its place in the
    /// [`Order`]. Unless one held it back, this comes with [`Self::Submitted`].
    Ready(Rc<Command>),
    /// The program has learnt that the command is over.
    Completed(Rc<Command>),
    /// The mapping that this call made is over, by an unmap or with its object.
    Unmapped(Rc<Call>, Layout),
    /// The last reference to an object is gone, those of its children included.
    Ended(ObjectId, ObjectType),
}

/// The state of all processes of one trace.
#[derive(Debug, Default)]
pub struct Model {
    processes: Vec<Process>,
    /// Each process's place among them, by its number in the trace.
    places: BTreeMap<u32, usize>,
    /// The entry of `places` that was needed last.
    latest: Option<(u32, usize)>,
    machine: CommonState,
}

/// What processes have in common.
#[derive(Debug, Default)]
struct CommonState {
    devices: Devices,
    binaries: Binaries,
    launches: u64,
    forgets_backlog: bool,
}

impl Model {
    /// A model whose memory is bounded even if the program never waits: the older half of more
    /// than [`BACKLOG`] pending commands counts as done.
    pub fn bounded() -> Self {
        let machine = CommonState { forgets_backlog: true, ..CommonState::default() };
        Self { machine, ..Self::default() }
    }

    /// The same, with a profile in the place of every device.
    pub fn against(profile: Option<&profile::Profile>) -> Self {
        let mut model = Self::bounded();
        model.machine.devices.profile = profile.cloned();
        model
    }

    /// Advances by one event, and replaces the contents of `effects` with what it did.
    /// Returns the event's process.
    ///
    /// A call takes effect when it is entered, but for what the program learns by its return.
    /// The facts that describe a new object follow the entry of the call that creates it.
    #[inline]
    pub fn apply(&mut self, event: &Event, effects: &mut Vec<Effect>) -> &Process {
        effects.clear();
        let place = self.place_of(event.process);
        let process = &mut self.processes[place];
        if matches!(event.kind, EventKind::Enter(_) | EventKind::Exit(_)) {
            process.last_active = event.time;
        }
        match &event.kind {
            EventKind::Enter(call) => process.enter(call, event.thread, &mut self.machine, effects),
            EventKind::Exit(call) => process.exit(call, effects),
            EventKind::Fact(fact) => process.learn(fact, &mut self.machine, effects),
            EventKind::Ended(end) => process.finish(*end, effects),
        }
        process
    }

    #[inline]
    fn place_of(&mut self, number: u32) -> usize {
        match self.latest {
            Some((latest, place)) if latest == number => place,
            _ => self.turn_to(number),
        }
    }

    fn turn_to(&mut self, number: u32) -> usize {
        let place = *self.places.entry(number).or_insert_with(|| {
            self.processes.push(Process::default());
            self.processes.len() - 1
        });
        self.latest.insert((number, place)).1
    }

    /// A process by its number in the trace. One that has ended keeps its last state.
    pub fn process(&self, number: u32) -> Option<&Process> {
        self.places.get(&number).map(|&place| &self.processes[place])
    }

    /// The same, but a process of which nothing has been applied yet is there too.
    #[inline]
    pub fn process_or_new(&mut self, number: u32) -> &Process {
        let place = self.place_of(number);
        &self.processes[place]
    }

    pub fn processes(&self) -> impl Iterator<Item = (u32, &Process)> {
        self.places.iter().map(|(&number, &place)| (number, &self.processes[place]))
    }

    /// The calls that any process has made, or may have made, without a record of their arguments.
    pub fn unrecorded(&self) -> Unrecorded {
        let mut all = Unrecorded::default();
        self.processes.iter().for_each(|process| all.merge(&process.unrecorded));
        all
    }

    pub fn devices(&self) -> &Devices {
        &self.machine.devices
    }

    pub fn binaries(&self) -> &Binaries {
        &self.machine.binaries
    }
}
