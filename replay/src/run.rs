//! What one pass over a trace came to.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use cltape_compare::Parameter;
use cltape_edit::Upload;
use cltape_format::facts::KernelParam;
use cltape_format::read::{MissingData, Trace};
use cltape_format::{CallId, Data};
use tempfile::TempDir;

use crate::driver_output::DriverOutput;
use crate::job::{Halt, Message, Piece, Retry, RunFolder, Spared};
use crate::shared_progress::ProgressSlot;
use crate::{Outcome, Problem, RecordedFailures, Total};

#[derive(Debug, Default)]
pub struct Run {
    pub calls: u64,
    pub launches: u64,
    pub exact: u64,
    pub recorded_failures: RecordedFailures,
    /// The gravest reason for which a process stopped early, with its last call.
    pub halt: Option<(Halt, CallId)>,
    /// The first call from which on a process did not do what the program did, and why.
    pub departure: Option<(CallId, String)>,
    /// The launches whose local size was refused and could not change, each with what to tell.
    pub refused_sizes: HashMap<CallId, String>,
    /// What may have caused a halt, through no fault of the program's valid calls.
    pub suspects: Spared,
    pub adaptations: Vec<String>,
    pub notes: Vec<String>,
    pub kept: HashMap<Piece, Data>,
    /// What was kept after a departure. Where that differs, it says nothing of the device.
    pub doubtful: HashMap<Piece, Data>,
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
    pub folder: RunFolder,
    /// The bytes that were kept, and what removes the folder. `None` until they are gathered.
    store: Option<(Rc<Trace>, TempDir)>,
}

impl Run {
    /// Gathers what the players have left, each with its process, its progress, and how it died.
    pub fn gather<'a>(
        &mut self,
        folder: TempDir,
        players: impl Iterator<Item = (u32, &'a ProgressSlot, Option<Halt>)>,
    ) -> io::Result<()> {
        self.folder = RunFolder(folder.path().into());
        let store = Trace::open(&self.folder.store()).map_err(io::Error::other)?;
        self.store = Some((Rc::new(store), folder));
        for (process, slot, death) in players {
            self.calls += slot.calls.get();
            self.launches += slot.launches.get();
            self.exact += slot.exact.get();
            self.recorded_failures.reproduced += slot.reproduced.get();
            self.recorded_failures.gone += slot.gone.get();
            let has_crashed = death.as_ref().is_some_and(|halt| halt.outcome == Outcome::Crashed);
            self.is_overdue |= death.as_ref().is_some_and(|halt| halt.outcome == Outcome::Timeout);
            self.suspects.invalid_calls |= has_crashed && slot.unrefused.get() > 0;
            self.suspects.argument_info |= slot.option_in_doubt.get() > 0;
            let mut has_departed = false;
            for message in self.folder.messages(process).chain(death.map(Message::Halt)) {
                has_departed |= matches!(message, Message::Departed(..));
                self.hear(message, slot, has_departed);
            }
        }
        Ok(())
    }

    fn hear(&mut self, message: Message, slot: &ProgressSlot, has_departed: bool) {
        match message {
            Message::Halt(mut halt) => {
                halt.reason
                    .extend(self.refused_sizes.get(&slot.call()).map(|why| format!("; {why}")));
                let halts = self.halt.take().into_iter().chain([(halt, slot.call())]);
                self.halt = halts.min_by_key(|(halt, call)| (halt.outcome, call.1));
            }
            Message::Adapted(text) => self.adaptations.push(text),
            Message::Departed(call, why) => drop(self.departure.get_or_insert((call, why))),
            Message::Note(text) => self.notes.push(text),
            Message::Kept(piece, data) if has_departed => drop(self.doubtful.insert(piece, data)),
            Message::Kept(piece, data) => drop(self.kept.insert(piece, data)),
            Message::Parameter(which, param) => drop(self.parameters.insert(which, param)),
            Message::Together(call, launches) => drop(self.together.insert(call, launches)),
            Message::Refused(_) => {}
            Message::Retried(retry) => self.retries.push(retry),
            Message::Active(kernel, output) => drop(self.active.insert((kernel, output))),
            Message::Timing(kernel, total) => self.timing.entry(kernel).or_default().add(total),
        }
    }

    /// The bytes of a piece, if the run has kept them.
    pub fn read(&self, piece: Piece) -> Option<Result<Vec<u8>, MissingData>> {
        Some(self.store.as_ref()?.0.read(self.kept.get(&piece)?))
    }

    /// What a read has delivered, if the run has kept that.
    pub fn delivered(&self, read: CallId) -> Option<Upload> {
        self.upload(self.kept.get(&Piece::Delivery(read))?)
    }

    pub fn upload(&self, kept: &Data) -> Option<Upload> {
        Some(Upload::Kept(Rc::clone(&self.store.as_ref()?.0), kept.clone()))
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
