//! The thing that a reduction keeps, and how it is told in a candidate.

use std::fmt;

use cltape_format::CallId;
use cltape_model::text::Printable;

use super::Result;
use super::candidate::Candidate;
use super::failure::RunFailure;
use super::runner::{CandidateRunner, Side};
use crate::Problem;

/// What an [`Analyzer`](super::Analyzer) has found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RuleFinding {
    pub rule: &'static str,
    pub severity: String,
    pub kernel: Option<String>,
    /// The rule whose finding explains it.
    pub cause: Option<&'static str>,
    /// That of the first of the calls.
    pub function: Option<&'static str>,
    /// The numbers of the calls behind it, the most telling first.
    pub calls: Vec<u64>,
    /// How many of these it is about, so that with others it would be another finding.
    pub decisive: usize,
    /// Whether dropping a release could bring it about, as it could a leak.
    pub needs_releases: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mismatch {
    function: String,
    /// The last that may have written what differs.
    kernel: Option<String>,
    element_type: Option<String>,
    is_unstable: bool,
}

pub enum Symptom {
    Failure(RunFailure),
    /// With whether a device here delivers what was recorded, and so can say what any candidate
    /// should deliver. Without one, all that feeds the read-back must stay as it is.
    Mismatch(Mismatch, bool),
    /// With the ids of the decisive calls.
    Finding(RuleFinding, Vec<CallId>),
}

/// The calls in which a trace shows a symptom.
#[derive(Debug, Clone)]
pub struct Occurrence {
    /// No candidate is without them.
    pub anchors: Vec<CallId>,
    /// They probably matter too.
    pub cited: Vec<CallId>,
}

impl Occurrence {
    pub fn at(call: CallId) -> Self {
        Self { anchors: vec![call], cited: Vec::new() }
    }
}

impl Mismatch {
    pub fn of(problem: &Problem) -> Self {
        let difference = problem.difference.as_ref();
        Self {
            function: problem.function.clone(),
            kernel: problem.kernel.clone(),
            element_type: difference.map(|difference| difference.element_type.clone()),
            is_unstable: difference.is_some_and(|difference| difference.unstable),
        }
    }
}

impl RuleFinding {
    pub(super) fn is_note(&self) -> bool {
        self.severity == "note"
    }

    pub(super) fn occurrence(&self, candidate: &Candidate) -> Occurrence {
        let cited = candidate.ids_of(&self.calls);
        Occurrence { anchors: cited.iter().copied().take(self.decisive).collect(), cited }
    }

    fn is_like(&self, other: &Self) -> bool {
        (self.rule, &self.severity, &self.kernel, self.cause, self.function)
            == (other.rule, &other.severity, &other.kernel, other.cause, other.function)
    }
}

impl Symptom {
    /// Tries a candidate once.
    pub fn find_in(
        &self,
        candidate: &Candidate,
        runner: &CandidateRunner,
    ) -> Result<Option<Occurrence>> {
        let trace = &candidate.trace;
        Ok(match self {
            Self::Failure(failure) => failure.find_in(trace, runner)?.map(Occurrence::at),
            Self::Mismatch(mismatch, has_reference) => {
                let problem = runner.compare(trace, Side::Suspect)?.mismatch;
                let same = problem.filter(|problem| Mismatch::of(problem) == *mismatch);
                let call = same.and_then(|problem| candidate.id_of(problem.call));
                let must_agree =
                    call.is_some() && *has_reference && !runner.patience.is_quick.get();
                if must_agree && !runner.reference_agrees(trace)? {
                    return Ok(None);
                }
                call.map(Occurrence::at)
            }
            Self::Finding(finding, decisive) => {
                let found = (runner.request.analyzer)(trace);
                let alike = found.iter().filter(|other| other.is_like(finding));
                let cited = alike.map(|other| other.occurrence(candidate).cited);
                let mut same = cited.filter(|cited| decisive.iter().all(|id| cited.contains(id)));
                same.next().map(|cited| Occurrence { anchors: decisive.clone(), cited })
            }
        })
    }

    /// Whether a command fails, so that its process must wait for it.
    pub fn is_of_command(&self) -> bool {
        matches!(self, Self::Failure(failure) if failure.is_of_command)
    }

    /// Whether quick tests would save time, and can tell it at all.
    pub fn allows_quick_tests(&self) -> bool {
        match self {
            Self::Failure(failure) => failure.is_hang(),
            Self::Mismatch(mismatch, _) => !mismatch.is_unstable,
            Self::Finding(..) => false,
        }
    }

    /// The device that can tell what earlier commands leave in memory.
    pub fn trusted_side(&self) -> Option<Side> {
        match self {
            Self::Failure(_) => Some(Side::Suspect),
            Self::Mismatch(_, has_reference) => has_reference.then_some(Side::Reference),
            Self::Finding(..) => None,
        }
    }

    /// The value of `--keep` that means it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Failure(_) => "failure",
            Self::Mismatch(..) => "mismatch",
            Self::Finding(finding, ..) => finding.rule,
        }
    }
}

impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kernel, relation) = match self {
            Self::Failure(failure) => return failure.fmt(f),
            Self::Mismatch(mismatch, _) => {
                let kind = if mismatch.is_unstable { "an unstable" } else { "a differing" };
                write!(f, "{kind} result in {}", mismatch.function)?;
                (&mismatch.kernel, ", written by")
            }
            Self::Finding(finding, ..) => {
                write!(f, "the finding {}[{}]", finding.severity, finding.rule)?;
                (&finding.kernel, " on")
            }
        };
        kernel.iter().try_for_each(|name| write!(f, "{relation} kernel `{}`", Printable(name)))
    }
}
