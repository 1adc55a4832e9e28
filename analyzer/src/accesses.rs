//! What the rules about reads and writes have in common: names for the parties, and what a
//! kernel's source says of an argument.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use cltape_format::api::Function;
use cltape_model::residency::ProcessId;
use cltape_model::text::{Size, indefinite, list};
use cltape_model::{Access, Allocation, Command, Launch};
use cltape_source::Usage;

use crate::run::MergedRun;
use crate::{AnalysisReport, Finding, Rule, Site};

pub(crate) const NO_SUCH_PARAMETER: &str = "its source in the trace has no such parameter";
pub(crate) const TOO_INDIRECT: &str = "its use of the argument is too indirect to follow";

/// One access of a command.
#[derive(Clone)]
pub(crate) struct CommandAccess {
    pub command: Rc<Command>,
    /// Its place among the command's accesses.
    pub index: usize,
}

/// What the repeats of an access have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Accessor {
    Transfer(Function),
    Kernel { name: Rc<str>, built_by: u64, argument: u64 },
}

/// A kernel's parameter, by its source.
pub(crate) struct ParamUsage {
    pub usage: Usage,
    /// The size of what it points to.
    pub element: Option<u64>,
}

/// The kernels whose sources left a rule's question open, by the reason.
#[derive(Default)]
pub(crate) struct Doubts(BTreeMap<Rc<str>, BTreeSet<Rc<str>>>);

impl Doubts {
    pub fn add(&mut self, reason: Rc<str>, launch: &Launch) {
        self.0.entry(reason).or_default().insert(Rc::clone(&launch.kernel.name));
    }

    /// `question` is what to ask of "kernel `scale`".
    pub fn report(self, rule: &Rule, report: &mut AnalysisReport, question: fn(&str) -> String) {
        for (reason, kernels) in self.0 {
            let kernels = list(kernels.iter().map(|name| format!("kernel `{name}`")), 4);
            report.gap(rule, format!("could not tell {}: {reason}", question(&kernels)));
        }
    }
}

impl CommandAccess {
    pub fn all(command: &Rc<Command>) -> impl Iterator<Item = Self> {
        (0..command.accesses.len()).map(|index| Self { command: Rc::clone(command), index })
    }

    pub fn access(&self) -> &Access {
        &self.command.accesses[self.index]
    }

    /// The launch and the argument's index, where a kernel makes it.
    pub fn argument(&self) -> Option<(&Launch, u64)> {
        self.command.argument_of(self.access())
    }

    pub fn kernel(&self) -> Option<String> {
        self.argument().map(|(launch, _)| launch.kernel.name.to_string())
    }

    pub fn actor(&self) -> Accessor {
        match self.argument() {
            Some((Launch { kernel, .. }, argument)) => Accessor::Kernel {
                name: Rc::clone(&kernel.name),
                built_by: kernel.build.as_ref().map_or(0, |build| build.call.number),
                argument,
            },
            None => Accessor::Transfer(self.command.call.function),
        }
    }

    /// ``kernel `scale` `` or `clEnqueueReadBuffer`.
    pub fn subject(&self) -> String {
        match self.kernel() {
            Some(name) => format!("kernel `{name}`"),
            None => self.command.call.function.to_string(),
        }
    }

    pub fn site(&self, process: ProcessId) -> Site {
        Site::new(process, &self.command.call)
    }

    /// The parameter through which a kernel makes it, or why that cannot be read.
    pub fn parameter(&self, run: &MergedRun, process: ProcessId) -> Result<ParamUsage, Rc<str>> {
        let (Launch { kernel, .. }, index) = self.argument().ok_or(NO_SUCH_PARAMETER)?;
        let device = self.command.device.and_then(|id| run.process(process)?.device(id));
        let device = device.ok_or("the trace does not describe its device")?;
        let found = run.sources.footprint(run.trace(process), kernel, device)?;
        let index = usize::try_from(index).or(Err(NO_SUCH_PARAMETER))?;
        let element = found.pointees.get(index).and_then(|element| Some(element.as_ref()?.size));
        Ok(ParamUsage { usage: *found.usages.get(index).ok_or(NO_SUCH_PARAMETER)?, element })
    }
}

/// `a buffer of 4 MiB`
pub(crate) fn describe_allocation(allocation: &Allocation) -> String {
    let size = allocation.size.map(|size| format!(" of {}", Size(size)));
    indefinite(allocation.backing.noun()) + &size.unwrap_or_default()
}

/// For a finding that rests on the absence of a call.
pub(crate) fn note_if_incomplete(finding: &mut Finding, run: &MergedRun, process: ProcessId) {
    if !run.is_whole(process) {
        finding.note("the trace is incomplete, so a call that makes this right may be missing");
    }
}
