//! What a device makes of a kernel's private memory.

use cltape_format::facts::End;
use cltape_model::driver::PrivateMemory;
use cltape_model::text::{Grouped, Size};

use super::usage::{KernelRuns, UnfinishedLaunch};
use crate::rules::death::SIGSEGV;
use crate::run::MergedRun;
use crate::{Finding, Severity, Standing};

const ON_GPUS: &str = "on a GPU, so much private memory takes device memory for every work-item \
                       that could run at once, and some drivers hang on it or refuse the build";

/// Adds the calls and the reasons to a warning, and makes it an error where the kernel cannot run.
/// What has run to its end can run, whatever the model says.
pub(super) fn apply(run: &MergedRun, usage: &KernelRuns, bytes: u64, finding: &mut Finding) {
    let device = &usage.device;
    if let Some(limit) = device.private_limit().filter(|&limit| bytes > limit)
        && !usage.has_completed()
    {
        finding.severity = Severity::Error;
        finding.set_limit("limit", limit, Standing::Estimated);
        let driver = &device.driver.name;
        finding.note(format!("{driver} allows one work-item {} bytes", Grouped(limit)));
    } else {
        match *device.driver.private_memory {
            _ if device.private_cost().is_some() => in_reserve(usage, bytes, finding),
            PrivateMemory::GroupStack { bytes: stack } => {
                on_stack(run, usage, bytes, stack, finding)
            }
            _ => finding.note(ON_GPUS),
        }
    }
    if finding.sites.is_empty() {
        let role = if usage.kernel.is_some() { "launches it" } else { "fails to build it" };
        finding.cite(usage.refused.as_ref().unwrap_or(&usage.first).clone(), role);
    }
}

fn on_stack(run: &MergedRun, usage: &KernelRuns, bytes: u64, stack: u64, finding: &mut Finding) {
    let room = (stack - 1) / bytes.max(1);
    let shared = format!(
        "{} keeps a whole work-group's private memory on one thread's stack, usually {}",
        usage.device.driver.name,
        Size(stack)
    );
    let overflow = usage.unfinished.as_ref().filter(|UnfinishedLaunch { site, group, end }| {
        let completed = usage.largest_completed(*group);
        // The stack may be larger than usual, the group smaller than its bound, or the launch's
        // end in a lost part of the trace. Only a crash settles those doubts.
        let is_sure = usage.device.driver.private_memory.is_sure()
            && !group.is_bound
            && completed <= room
            && run.is_whole(site.process_id());
        group.items > room.max(completed) && (is_sure || is_memory_fault(*end))
    });
    let Some(UnfinishedLaunch { site, group, .. }) = overflow else {
        finding.note(ON_GPUS);
        finding.note(format!("{shared}, which has room for {} of these work-items", Grouped(room)));
        return;
    };
    let (items, needed) = (Grouped(group.items), bytes.saturating_mul(group.items));
    let up_to = if group.is_bound { "up to " } else { "" };
    finding.severity = Severity::Error;
    finding.message += ", which overflows the stack";
    finding.cite(site.clone(), format!("launches it in work-groups of {up_to}{items}"));
    finding.set_limit("limit at this group size", stack / group.items, Standing::Estimated);
    finding.note(format!("{shared}; {items} work-items need {}", Size(needed)));
    if let Some(help) = finding.help.as_mut().filter(|_| room > 0) {
        *help = format!("use a local size of at most {}; better, {help}", Grouped(room));
    }
}

fn in_reserve(usage: &KernelRuns, bytes: u64, finding: &mut Finding) {
    let (device, reserve) = (&usage.device, usage.device.private_reserve(bytes));
    finding.figure("reserve", reserve, Standing::Estimated);
    finding.note(format!(
        "{} reserves that for every thread that could be resident, however small the launch: {} of \
         device memory",
        device.driver.name,
        Size(reserve)
    ));
    let exceeded =
        device.memory.filter(|&memory| reserve > memory.saturating_sub(device.context_reserve()));
    if !usage.has_completed() && (usage.refused.is_some() || exceeded.is_some()) {
        finding.severity = Severity::Error;
        finding.message += ", which the device has no room for";
    }
    if let Some(memory) = device.memory {
        finding.figure("device memory", memory, Standing::Reported);
    }
}

fn is_memory_fault(end: End) -> bool {
    const SIGBUS: i32 = 7;
    matches!(end.signal, Some(SIGBUS | SIGSEGV))
}
