//! The runs that a verdict rests on, and what they say of single bytes.

use std::ops::Range;
use std::rc::Rc;

use cltape_compare::{Types, Writers};
use cltape_format::Data;
use cltape_format::read::{MissingData, Trace};
use cltape_model::{Effect, Model};

use crate::job::{Pattern, Piece};
use crate::run::Run;

/// The third run tells bytes that follow the pattern from bytes that differ every time.
pub const PATTERNS: [Pattern; 3] = [Pattern::First, Pattern::Second, Pattern::First];

#[derive(Default)]
pub struct Evidence {
    /// With fresh memory as the driver leaves it.
    pub first: Run,
    /// Whether the device and its driver are those whose results the trace holds.
    pub is_own_driver: bool,
    /// None, or a run for each of [`PATTERNS`].
    pub patterned: Vec<Run>,
    /// Whether there is none because one of them stopped early.
    pub has_failed_rerun: bool,
    /// In the first of those.
    pub idle: Option<Idle>,
    pub zeroed: Option<Run>,
    pub second_driver: Option<SecondDriver>,
}

/// A run on another driver, with the first pattern.
pub struct SecondDriver {
    pub device: String,
    pub run: Run,
    pub idle: Option<Idle>,
}

/// The first kernel that could have written fresh memory, and changed nothing at all in any launch
/// on that memory. From there on, a byte that is unwritten may be one that it has failed to write.
pub struct Idle {
    pub kernel: Rc<str>,
    pub call: u64,
}

/// One read-back in each run.
pub struct Versions {
    pub expected: Vec<u8>,
    pub actual: Vec<u8>,
    pub patterned: Vec<Vec<u8>>,
    pub zeroed: Option<Vec<u8>>,
    pub on_second_driver: Option<Vec<u8>>,
}

/// How a number behaves on the device here.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Behaviour {
    Steady,
    /// It changes from run to run.
    Unstable,
    /// It is fresh memory, or a copy of that.
    Unwritten,
    /// It is computed from fresh memory.
    Derived,
}

impl Evidence {
    pub(super) fn versions(
        &self,
        trace: &Trace,
        piece: Piece,
        recorded: &Data,
    ) -> Result<Versions, MissingData> {
        // A run that kept nothing delivered what was recorded.
        let of = |run: &Run| run.read(piece).unwrap_or_else(|| trace.read(recorded));
        Ok(Versions {
            expected: trace.read(recorded)?,
            actual: of(&self.first)?,
            patterned: self.patterned.iter().map(of).collect::<Result<_, _>>()?,
            zeroed: self.zeroed.as_ref().map(of).transpose()?,
            on_second_driver: self
                .second_driver
                .as_ref()
                .map(|second_driver| of(&second_driver.run))
                .transpose()?,
        })
    }
}

impl Idle {
    pub fn find(trace: &Trace, run: &Run, types: &Types<'_>) -> Option<Self> {
        let (mut model, mut effects, mut writers) =
            (Model::default(), Vec::new(), Writers::default());
        for event in trace.events() {
            model.apply(&event, &mut effects);
            for effect in &effects {
                if let Effect::Submitted(command) = effect
                    && let Some(launch) = command.launches.first()
                    && command.call.error().is_none()
                {
                    let kernel = Rc::clone(&launch.kernel.name);
                    let is_active =
                        |&output: &u64| run.active.contains(&(kernel.to_string(), output));
                    if !writers.fresh_outputs(command, types).iter().all(is_active) {
                        return Some(Self { kernel, call: command.call.number });
                    }
                }
                writers.apply(effect, types);
            }
        }
        None
    }
}

impl Versions {
    pub fn behaviour(&self, number: Range<usize>) -> Behaviour {
        let [first, second, again] = &self.patterned[..] else { return Behaviour::Steady };
        let differ = |a: &[u8], b: &[u8]| a.get(number.clone()) != b.get(number.clone());
        // Where the type is not known, a byte of a number that was computed from fresh memory can
        // come out the same under both patterns by chance. So the word around it counts too.
        let word = number.start - number.start % 4;
        let is_derived = |at: usize| {
            first.get(at) == again.get(at) && first.get(at) != second.get(at) && !self.is_fresh(at)
        };
        if differ(first, again) {
            Behaviour::Unstable
        } else if self.is_unwritten(number.clone()) {
            Behaviour::Unwritten
        } else if differ(first, second) || (word..word + 4).any(is_derived) {
            Behaviour::Derived
        } else if differ(first, &self.actual) {
            Behaviour::Unstable
        } else {
            Behaviour::Steady
        }
    }

    /// Whether both runs with one pattern agree on these bytes.
    pub fn is_repeatable(&self, bytes: Range<usize>) -> bool {
        let run = |index: usize| self.patterned.get(index).map(|run| run.get(bytes.clone()));
        run(0) == run(2)
    }

    /// Whether some of these bytes were left as they were filled, and the others are as recorded.
    fn is_unwritten(&self, mut bytes: Range<usize>) -> bool {
        let agrees = |at| self.patterned.iter().all(|run| run.get(at) == self.expected.get(at));
        self.has_fresh(bytes.clone()) && bytes.all(|at| self.is_fresh(at) || agrees(at))
    }

    pub fn has_fresh(&self, mut bytes: Range<usize>) -> bool {
        bytes.any(|at| self.is_fresh(at))
    }

    /// Whether zeros in place of the pattern would give the recorded bytes.
    pub fn was_zero(&self, bytes: Range<usize>) -> bool {
        bytes.filter(|&at| self.is_fresh(at)).all(|at| self.expected.get(at) == Some(&0))
    }

    /// Whether the second driver too left the fresh ones as they were filled.
    pub fn is_unwritten_there(&self, mut bytes: Range<usize>) -> bool {
        let there = self.on_second_driver.as_deref().unwrap_or_default();
        bytes.all(|at| {
            let fresh = self.is_fresh(at).then_some(&(Pattern::First as u8));
            there.get(at) == fresh.or(self.expected.get(at))
        })
    }

    fn is_fresh(&self, at: usize) -> bool {
        let mut runs = self.patterned.iter().zip(PATTERNS);
        !self.patterned.is_empty() && runs.all(|(run, fill)| run.get(at) == Some(&(fill as u8)))
    }
}
