//! What one pass over a trace came to.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use cltape_compare::Parameter;
use cltape_edit::Upload;
use cltape_format::facts::KernelParam;
use cltape_format::read::{MissingData, Trace};
use cltape_format::{CallId, Data};
use tempfile::TempDir;

use crate::board::Seat;
use crate::driver_output::DriverOutput;
use crate::job::{Halt, Message, Piece, Retry, RunFolder, Spared};
use crate::{Outcome, Problem, RecordedFailures, Total};

#[derive(Debug)]
pub struct Run {
    pub calls: u64,
    pub launches: u64,
    pub exact: u64,
    pub recorded_failures: RecordedFailures,
    /// The gravest reason for which a process stopped early, with its last call.
    pub halt: Option<(Halt, CallId)>,
    /// The first call from which on a process did not do what the program did, and why.
    departure: Option<(CallId, String)>,
    /// What may have caused that, through no fault of the program's valid calls.
    pub suspects: Spared,
    pub adaptations: Vec<String>,
    pub notes: Vec<String>,
    pub kept: HashMap<Piece, Data>,
    /// What was kept after a departure. Where that differs, it says nothing of the device.
    doubtful: HashMap<Piece, Data>,
    pub parameters: HashMap<Parameter, KernelParam>,
    pub together: HashMap<CallId, usize>,
    pub timing: BTreeMap<String, Total>,
    pub retries: Vec<Retry>,
    /// As in [`Message::Active`].
    pub active: HashSet<(String, u64)>,
    pub driver_output: DriverOutput,
    /// How long it took to get to its last call.
    pub busy: Duration,
    /// Whether a time limit ended it.
    pub is_overdue: bool,
    store: Rc<Trace>,
    folder: TempDir,
}

impl Run {
    /// Gathers what the players have left, each with its process, its seat, and how it died.
    pub fn gather<'a>(
        folder: TempDir,
        players: impl Iterator<Item = (u32, &'a Seat, Option<Halt>)>,
    ) -> io::Result<Self> {
        let store = Trace::open(&RunFolder(folder.path()).store()).map_err(io::Error::other)?;
        let (adaptations, notes, kept, parameters, together, timing) = Default::default();
        let (recorded_failures, halt) = Default::default();
        let mut run = Self {
            calls: 0,
            launches: 0,
            exact: 0,
            recorded_failures,
            halt,
            departure: None,
            suspects: Spared::default(),
            adaptations,
            notes,
            kept,
            doubtful: HashMap::new(),
            parameters,
            together,
            timing,
            retries: Vec::new(),
            active: HashSet::new(),
            driver_output: DriverOutput::default(),
            busy: Duration::ZERO,
            is_overdue: false,
            store: Rc::new(store),
            folder,
        };
        for (process, seat, death) in players {
            run.calls += seat.calls.get();
            run.launches += seat.launches.get();
            run.exact += seat.exact.get();
            run.recorded_failures.reproduced += seat.reproduced.get();
            run.recorded_failures.gone += seat.gone.get();
            let has_crashed = death.as_ref().is_some_and(|halt| halt.outcome == Outcome::Crashed);
            run.is_overdue |= death.as_ref().is_some_and(|halt| halt.outcome == Outcome::Timeout);
            run.suspects.invalid_calls |= has_crashed && seat.unrefused.get() > 0;
            run.suspects.argument_info |= seat.option_in_doubt.get() > 0;
            let log = RunFolder(run.folder.path()).messages(process);
            let mut has_departed = false;
            for message in log.chain(death.map(Message::Halt)) {
                has_departed |= matches!(message, Message::Departed(..));
                match message {
                    Message::Kept(piece, data) if has_departed => {
                        drop(run.doubtful.insert(piece, data))
                    }
                    message => run.hear(message, seat),
                }
            }
        }
        Ok(run)
    }

    fn hear(&mut self, message: Message, seat: &Seat) {
        match message {
            Message::Halt(halt) => {
                let halts = self.halt.take().into_iter().chain([(halt, seat.call())]);
                self.halt = halts.min_by_key(|(halt, call)| (halt.outcome, call.1));
            }
            Message::Adapted(text) => self.adaptations.push(text),
            Message::Departed(call, why) => drop(self.departure.get_or_insert((call, why))),
            Message::Note(text) => self.notes.push(text),
            Message::Kept(piece, data) => drop(self.kept.insert(piece, data)),
            Message::Parameter(which, param) => drop(self.parameters.insert(which, param)),
            Message::Together(call, launches) => drop(self.together.insert(call, launches)),
            Message::Retried(retry) => self.retries.push(retry),
            Message::Active(kernel, output) => drop(self.active.insert((kernel, output))),
            Message::Timing(kernel, total) => self.timing.entry(kernel).or_default().add(total),
        }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The bytes of a piece, if the run has kept them.
    pub fn read(&self, piece: Piece) -> Option<Result<Vec<u8>, MissingData>> {
        self.kept.get(&piece).map(|data| self.store.read(data))
    }

    /// What a read has delivered, if the run has kept that.
    pub fn delivered(&self, read: CallId) -> Option<Upload> {
        Some(Upload::Kept(Rc::clone(&self.store), self.kept.get(&Piece::Delivery(read))?.clone()))
    }

    pub fn delivered_anyway(&self, read: CallId) -> Option<Upload> {
        let doubtful = self.doubtful.get(&Piece::Delivery(read));
        self.delivered(read)
            .or(doubtful.map(|data| Upload::Kept(Rc::clone(&self.store), data.clone())))
    }

    pub fn has_departed(&self) -> bool {
        self.departure.is_some()
    }

    /// Why it did not get as far as another run, if it did not.
    pub fn halt_before(&self, other: &Self) -> Option<&Halt> {
        let is_short = self.calls < other.calls || other.halt.is_none();
        self.halt.as_ref().filter(|_| is_short).map(|(halt, _)| halt)
    }

    /// Why it stopped early or departed from the recording, if it did.
    pub fn problem(&self, trace: &Trace) -> Option<(Outcome, Problem)> {
        let departure = self.departure.clone().map(|(call, why)| (Halt::incomplete(why), call));
        let (Halt { outcome, reason, log }, call) = self.halt.clone().or(departure)?;
        let place =
            Problem::at(trace, call, matches!(outcome, Outcome::Crashed | Outcome::Timeout));
        Some((outcome, Problem { message: reason, log, ..place }))
    }
}
