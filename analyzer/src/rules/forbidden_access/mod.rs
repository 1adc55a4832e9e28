//! A command uses memory in a way that the specification leaves undefined.

mod argument;
mod flags;
mod images;
mod mapped;

use std::rc::Rc;

use super::{Check, Rule};
use crate::accesses::Doubts;
use crate::finding::Repeats;
use crate::run::{MergedRun, TraceStep};
use crate::{AnalysisReport, Severity};
use argument::KernelArgument;

pub(super) const RULE: Rule =
    Rule { name: "forbidden-access", explanation: include_str!("explanation.md") };

#[derive(Default)]
pub(super) struct ForbiddenAccess {
    mappings: mapped::OpenMappings,
    found: Found,
}

#[derive(Default)]
struct Found {
    repeats: Repeats<Offence>,
    doubts: Doubts,
}

/// What the repeats of a finding have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Offence {
    /// The kernel, or else the function.
    by: Rc<str>,
    argument: Option<u64>,
    /// What forbids it.
    against: &'static str,
    severity: Severity,
}

impl Check for ForbiddenAccess {
    fn observe(&mut self, step: &TraceStep) {
        if let Some((command, _)) = step.accepted {
            for access in &command.accesses {
                let Some(argument) = KernelArgument::of(step, command, access) else { continue };
                flags::check(&argument, &mut self.found);
                images::check(&argument, &mut self.found);
            }
        }
        self.mappings.observe(step, &mut self.found);
    }

    fn conclude(self: Box<Self>, _: &MergedRun, report: &mut AnalysisReport) {
        report.findings.extend(self.found.repeats.findings());
        self.found.doubts.report(&RULE, report, |kernels| {
            format!("whether {kernels} keeps to the flags and maps of its memory")
        });
    }
}

fn severity(is_certain: bool) -> Severity {
    if is_certain { Severity::Error } else { Severity::Warning }
}
