//! What the rules about a process's end have in common.

use cltape_format::facts::End;
use cltape_model::residency::ProcessId;

use crate::Finding;
use crate::run::MergedRun;

pub(super) const SIGKILL: i32 = 9;
pub(super) const SIGSEGV: i32 = 11;

/// Whether it got one of the signals with which people and programs stop a process that works.
pub(super) fn was_asked_to_stop(end: End) -> bool {
    const SIGHUP: i32 = 1;
    const SIGINT: i32 = 2;
    const SIGPIPE: i32 = 13;
    const SIGTERM: i32 = 15;
    !end.timed_out && matches!(end.signal, Some(SIGHUP | SIGINT | SIGPIPE | SIGTERM))
}

/// Puts the process's name before the message.
pub(super) fn of(run: &MergedRun, process: ProcessId, finding: Finding) -> Finding {
    Finding { message: format!("{} {}", run.describe_process(process), finding.message), ..finding }
}

/// The gravest of these findings, and of those the first.
pub(super) fn gravest<'a>(
    all: impl DoubleEndedIterator<Item = &'a Finding>,
) -> Option<&'a Finding> {
    all.rev().max_by_key(|finding| finding.severity)
}

/// Sends the reader to a finding that may explain the death.
pub(super) fn point_to(cause: &Finding, is_likely: bool, death: &mut Finding) {
    death.cause = Some(cause.rule);
    let advice = format!("start with the {}[{}] in this report", cause.severity, cause.rule);
    if is_likely {
        death.help = Some(format!("{advice}, which is the likely cause"));
    } else {
        death.note(format!("{advice}, which may be the cause"));
    }
}
