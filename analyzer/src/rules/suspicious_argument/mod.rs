//! The bytes of a number that a kernel is given look like those of another type.

mod mistake;

use std::rc::Rc;

use cltape_format::Call;
use cltape_format::api::Arg;
use cltape_model::residency::ProcessId;
use cltape_model::text::argument_label;
use cltape_model::{Command, Device, Launch, TypedParam};
use cltape_source::{NumberRole, NumberUse};
use rustc_hash::FxHashMap;

use super::{Check, Rule};
use crate::accesses::{Doubts, NO_SUCH_PARAMETER};
use crate::finding::Repeats;
use crate::run::{MergedRun, TraceStep};
use crate::{AnalysisReport, Finding, Quote, Severity};
use mistake::{Mistake, Verdict};

pub(super) const RULE: Rule =
    Rule { name: "suspicious-argument", explanation: include_str!("explanation.md") };

#[derive(Default)]
pub(super) struct SuspiciousArgument {
    /// By process, the call that built the kernel, and its name.
    kernels: FxHashMap<(ProcessId, u64, Rc<str>), KernelNumbers>,
    doubts: Doubts,
}

#[derive(Default)]
struct KernelNumbers {
    /// Read once the kernel is given a number.
    params: Option<Rc<[TypedParam]>>,
    /// By the argument's index, and the place in the program that sets it.
    settings: FxHashMap<(u64, Option<u32>), Setting>,
}

/// What one place in the program has passed for one argument.
#[derive(Default)]
struct Setting {
    /// The last call that was judged.
    latest: u64,
    /// A wrong type shows in every value, and chance only in some.
    is_cleared: bool,
    finding: Option<Box<Finding>>,
}

/// One number of one launch.
struct Given<'a> {
    step: &'a TraceStep<'a>,
    command: &'a Command,
    device: &'a Device,
    launch: &'a Launch,
    index: u64,
    set_by: &'a Call,
    bytes: &'a [u8],
}

impl Check for SuspiciousArgument {
    fn observe(&mut self, step: &TraceStep) {
        let Some((command, device)) = step.accepted else { return };
        for launch in &command.launches {
            let numbers = launch.kernel.arguments.iter().filter_map(|(&index, argument)| {
                let set_by = &*argument.set_by;
                let bytes = set_by.args().get(Arg::arg_value).as_bytes()?;
                let given = Given { step, command, device, launch, index, set_by, bytes };
                // Zero is the same in every type.
                bytes.iter().any(|&byte| byte != 0).then_some(given)
            });
            let mut numbers = numbers.peekable();
            if numbers.peek().is_some() {
                let built_by = launch.kernel.build.as_ref().map_or(0, |build| build.call.number);
                let key = (step.id, built_by, Rc::clone(&launch.kernel.name));
                let kernel = self.kernels.entry(key).or_default();
                for given in numbers {
                    kernel.judge(&given).unwrap_or_else(|reason| self.doubts.add(reason, launch));
                }
            }
        }
    }

    fn conclude(self: Box<Self>, _: &MergedRun, report: &mut AnalysisReport) {
        let mut found = Vec::new();
        for ((.., name), kernel) in self.kernels {
            for ((index, _), Setting { is_cleared, finding, .. }) in kernel.settings {
                let finding = finding.filter(|_| !is_cleared);
                found.extend(finding.map(|finding| ((Rc::clone(&name), index), finding)));
            }
        }
        found.sort_by_key(|(_, finding)| finding.sites.first().map(|site| site.key()));
        let mut repeats = Repeats::default();
        found.into_iter().for_each(|(key, finding)| repeats.keep_gravest(key, *finding));
        report.findings.extend(repeats.findings());
        self.doubts.report(&RULE, report, |kernels| {
            format!("whether {kernels} is given numbers of the right types")
        });
    }
}

impl KernelNumbers {
    /// Fails with the reason where it would take the source to tell.
    fn judge(&mut self, given: &Given) -> Result<(), Rc<str>> {
        let Given { step, device, launch, index, set_by, bytes, .. } = *given;
        let setting = self.settings.entry((index, set_by.stack)).or_default();
        if setting.is_cleared
            || std::mem::replace(&mut setting.latest, set_by.number) == set_by.number
        {
            return Ok(());
        }
        let read = || step.sources.params(step.trace, &launch.kernel, device);
        let Some(param) = self.params.get_or_insert_with(read).get(index as usize) else {
            setting.is_cleared = true;
            return given.usage().map(drop);
        };
        let element = param.element.as_ref().filter(|_| !param.info.takes_memory());
        let verdict = element.map(|element| Verdict::of(element, bytes, || given.reach()));
        match (verdict.unwrap_or(Verdict::Plausible), &mut setting.finding) {
            (Verdict::Plausible, _) => setting.is_cleared = true,
            (Verdict::Neutral, _) => {}
            (Verdict::Suspect(_), Some(finding)) => finding.count += 1,
            (Verdict::Suspect(mistake), None) => {
                let usage = match given.usage() {
                    Err(reason) if mistake.needs_source() => return Err(reason),
                    usage => usage.ok(),
                };
                let roles = usage.as_ref().map_or(&[NumberRole::Any][..], |usage| &usage.roles);
                if mistake.is_borne_out(&param.info.name, roles) {
                    setting.finding = Some(Box::new(given.finding(param, &mistake, usage)));
                }
            }
        }
        Ok(())
    }
}

impl Given<'_> {
    /// The most that an offset or a count of the launch could sensibly be.
    fn reach(&self) -> u64 {
        let sizes = self.command.allocations().filter_map(|(allocation, _)| allocation.size);
        sizes.fold(self.launch.items().1, u64::max)
    }

    fn usage(&self) -> Result<NumberUse, Rc<str>> {
        let Self { step, launch, device, index, .. } = *self;
        let source = step.sources.footprint(step.trace, &launch.kernel, device)?;
        Ok(source.numbers.get(index as usize).ok_or(NO_SUCH_PARAMETER)?.clone())
    }

    fn finding(&self, param: &TypedParam, mistake: &Mistake, usage: Option<NumberUse>) -> Finding {
        let (name, label) =
            (&self.launch.kernel.name, argument_label(self.index, Some(&param.info)));
        let (own_type, value) = (&mistake.declared, mistake.declared.show(self.bytes));
        let message = format!(
            "argument {label} of kernel `{name}` is the {own_type} {value}, {}",
            mistake.describe(self.bytes)
        );
        let mut finding = Finding::new(&RULE, Severity::Warning, message);
        finding.kernel = Some(name.to_string());
        let declaration = usage.and_then(|usage| usage.declaration);
        finding.source = declaration.map(|at| Quote::of(&at, format!("it gets {value}")));
        finding.cite(self.step.site(self.set_by), "sets it");
        finding.cite(self.step.site(&self.command.call), "launches the kernel");
        finding.note("clSetKernelArg copies bytes, and converts nothing");
        finding.with_help(format!("pass the address of a variable of type cl_{own_type}; in PyOpenCL, pass `cltypes.{own_type}(value)`"))
    }
}
