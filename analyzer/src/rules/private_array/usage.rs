//! Which kernels were launched or failed to build, and what became of their launches.

use std::rc::Rc;

use cltape_format::facts::End;
use cltape_format::{Call, Outcome};
use cltape_model::residency::{ProcessId, ran_out_of_memory};
use cltape_model::{Build, Command, Device, DeviceId, Effect, Kernel, Launch};
use opencl_sys as cl;
use rustc_hash::FxHashMap;

use crate::Site;
use crate::rules::unlaunched::Unlaunched;
use crate::run::TraceStep;

#[derive(Default)]
pub(in crate::rules) struct AllKernelRuns {
    /// By process, device, the call that built the kernel, and its name.
    launched: FxHashMap<(ProcessId, DeviceId, u64, Rc<str>), KernelRuns>,
    failed_builds: Vec<KernelRuns>,
    pub(super) unlaunched: Unlaunched,
}

/// One kernel on one device in one process, or all kernels of a build that failed.
pub(super) struct KernelRuns {
    /// `None` for a failed build.
    pub kernel: Option<Kernel>,
    pub build: Option<Rc<Build>>,
    pub device: Rc<Device>,
    /// The first launch, or the build.
    pub first: Site,
    pub count: u64,
    /// `CL_KERNEL_PRIVATE_MEM_SIZE`, whatever it is worth.
    pub reported: Option<u64>,
    /// The first launch that the driver had no memory for.
    pub refused: Option<Site>,
    /// The largest work-group that is known to have run, of each kind.
    completed: [u64; 2],
    /// The largest launch whose end the process never saw.
    pub unfinished: Option<UnfinishedLaunch>,
    max_group_size: u64,
}

pub(super) struct UnfinishedLaunch {
    pub site: Site,
    pub group: WorkGroup,
    pub end: End,
}

#[derive(Clone, Copy)]
pub(super) struct WorkGroup {
    pub items: u64,
    /// Whether the driver chose the size, so that `items` is only the most that it can be.
    pub is_bound: bool,
}

impl AllKernelRuns {
    pub fn follow(&mut self, step: &TraceStep) {
        for effect in step.effects {
            match effect {
                Effect::Built(build) if has_failed(&build.call) => {
                    let Some(device) = step.target_of(build) else { continue };
                    let usage = KernelRuns::new(step.site(&build.call), Some(build), device);
                    self.failed_builds.push(KernelRuns { count: 1, ..usage });
                }
                Effect::Submitted(command) => self.update(step, command, |usage, launch| {
                    usage.count += 1;
                    if usage.device.is_profile() {
                        // Nothing has run on that device.
                        usage.leave_unfinished(step.site(&command.call), launch, End::default());
                    } else if usage.refused.is_none() && ran_out_of_memory(&command.call) {
                        usage.refused = Some(step.site(&command.call));
                    }
                }),
                Effect::Completed(command)
                    if step.device_of(command).is_some_and(|device| !device.is_profile()) =>
                {
                    self.update(step, command, |usage, launch| {
                        let group = usage.group(launch);
                        let largest = &mut usage.completed[usize::from(group.is_bound)];
                        *largest = group.items.max(*largest);
                    })
                }
                _ => {}
            }
        }
        let Some(end) = step.ended() else { return };
        for (command, _) in step.process.pending() {
            self.update(step, command, |usage, launch| {
                usage.leave_unfinished(step.site(&command.call), launch, end);
            });
        }
    }

    pub(super) fn in_order(self) -> Vec<KernelRuns> {
        let mut usages: Vec<_> = self.launched.into_values().chain(self.failed_builds).collect();
        usages.sort_by_key(|usage| usage.first.key());
        usages
    }

    fn update(
        &mut self,
        step: &TraceStep,
        command: &Command,
        change: impl Fn(&mut KernelRuns, &Launch),
    ) {
        for launch @ Launch { kernel, .. } in &command.launches {
            let Some(device) = step.device_of(command) else { return };
            let build = kernel.build.as_ref();
            let built_by = build.map_or(0, |build| build.call.number);
            let entry =
                self.launched.entry((step.id, device.id, built_by, Rc::clone(&kernel.name)));
            let usage = entry.or_insert_with(|| {
                let figures = kernel.figures(device.id, &step.process.objects);
                KernelRuns {
                    kernel: Some(kernel.clone()),
                    reported: figures.and_then(|figures| figures.private_memory),
                    max_group_size: figures.and_then(|f| f.max_group_size).unwrap_or(u64::MAX),
                    ..KernelRuns::new(step.site(&command.call), build, device)
                }
            });
            change(usage, launch);
        }
    }
}

/// A compiler that crashes or hangs has failed too.
fn has_failed(build: &Call) -> bool {
    use cl::{CL_BUILD_PROGRAM_FAILURE, CL_COMPILE_PROGRAM_FAILURE, CL_LINK_PROGRAM_FAILURE};
    let codes = [CL_BUILD_PROGRAM_FAILURE, CL_COMPILE_PROGRAM_FAILURE, CL_LINK_PROGRAM_FAILURE];
    let is_refused = build.error().is_some_and(|code| codes.contains(&code));
    is_refused || build.outcome == Outcome::Unfinished || ran_out_of_memory(build)
}

impl KernelRuns {
    fn new(first: Site, build: Option<&Rc<Build>>, device: &Rc<Device>) -> Self {
        Self {
            kernel: None,
            build: build.cloned(),
            device: Rc::clone(device),
            first,
            count: 0,
            reported: None,
            refused: None,
            completed: [0; 2],
            unfinished: None,
            max_group_size: u64::MAX,
        }
    }

    pub fn has_completed(&self) -> bool {
        self.completed != [0; 2]
    }

    /// The most work-items in a group of this kind that has run to its end.
    pub fn largest_completed(&self, like: WorkGroup) -> u64 {
        self.completed[usize::from(like.is_bound)]
    }

    fn leave_unfinished(&mut self, site: Site, launch: &Launch, end: End) {
        let group = self.group(launch);
        if self.unfinished.as_ref().is_none_or(|other| other.group.items < group.items) {
            self.unfinished = Some(UnfinishedLaunch { site, group, end });
        }
    }

    fn group(&self, launch: &Launch) -> WorkGroup {
        match launch.items() {
            (Some(items), _) => WorkGroup { items, is_bound: false },
            (None, all) => WorkGroup { items: all.min(self.max_group_size), is_bound: true },
        }
    }
}
