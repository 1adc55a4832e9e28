//! The kernels that ran in a process's own memory. One that wrote out of bounds there need not
//! crash: the program does, later, on what was overwritten.

use std::cmp::Reverse;
use std::rc::Rc;

use cltape_model::residency::ProcessId;
use cltape_model::text::{Count, Grouped};
use cltape_model::{Command, Device, InFlight, KernelLaunches, Launch, Objects};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::run::TraceStep;
use crate::{Finding, Launched};

const KERNELS_KEPT: usize = 1000;
const KERNELS_SHOWN: usize = 4;

#[derive(Default)]
pub(crate) struct Overruns(FxHashMap<ProcessId, FxHashMap<Rc<str>, CpuKernel>>);

/// One kernel, with its launch that had the most work-items for the memory that it may write.
struct CpuKernel {
    all: KernelLaunches,
    items_per_byte: f64,
    command: Rc<Command>,
    /// The launch's place among the command's.
    place: usize,
    /// Describes its buffers as they were then, when they were alive.
    launched: Launched,
}

impl Overruns {
    pub fn add(&mut self, id: ProcessId, command: &Rc<Command>, on: &Device, objects: &Objects) {
        if command.launches.is_empty() || !on.recorded().runs_in_process {
            return;
        }
        let kernels = self.0.entry(id).or_default();
        for (place, launch) in command.launches.iter().enumerate() {
            let smallest = written(command, place).map(|(_, bytes)| bytes).min();
            let items_per_byte =
                smallest.map_or(0.0, |bytes| launch.items().1 as f64 / bytes as f64);
            let suspect = |all| CpuKernel {
                all,
                items_per_byte,
                command: Rc::clone(command),
                place,
                launched: Launched::with_params(launch, &[], objects),
            };
            let has_room = kernels.len() < KERNELS_KEPT;
            match kernels.get_mut(&launch.kernel.name) {
                Some(known) => {
                    known.all.launches += 1;
                    if items_per_byte > known.items_per_byte {
                        *known = suspect(known.all.clone());
                    }
                }
                None if has_room => {
                    let first = KernelLaunches::of(command).nth(place);
                    kernels.extend(first.map(|all| (Rc::clone(&launch.kernel.name), suspect(all))));
                }
                None => {}
            }
        }
    }

    pub fn forget(&mut self, process: ProcessId) {
        self.0.remove(&process);
    }

    /// Names the kernels of a process that crashes at this step. Returns whether there are any.
    pub fn cite(&self, step: &TraceStep, finding: &mut Finding) -> bool {
        let Some(kernels) = self.0.get(&step.id) else { return false };
        let all: InFlight = kernels.values().map(|suspect| suspect.all.clone()).collect();
        finding.note(format!(
            "on a CPU device kernels run in the program's own memory, so one that writes out of \
             bounds may have overrun the heap. The trace does not show whether any did. What \
             ran there: {all}"
        ));
        let rank = |it: &&CpuKernel| (Reverse(it.items_per_byte.to_bits()), it.all.first_call);
        for suspect in kernels.values().sorted_by_key(rank).take(KERNELS_SHOWN) {
            let launched = suspect.describe(step);
            finding.cite(step.site(&suspect.command.call), format!("launches {launched}"));
            finding.launches.push(launched);
            finding.notes.extend(suspect.excess(step));
        }
        true
    }
}

impl CpuKernel {
    fn launch(&self) -> &Launch {
        &self.command.launches[self.place]
    }

    fn describe(&self, step: &TraceStep) -> Launched {
        let mut launched = step.describe_launch(&self.command, self.launch());
        let arguments = launched.arguments.iter_mut().zip(&self.launched.arguments);
        for ((now, then), argument) in arguments.zip(self.launch().kernel.arguments.values()) {
            if argument.object.is_some() {
                now.value.clone_from(&then.value);
            }
        }
        launched
    }

    /// Says so where there are more work-items than elements in memory that the kernel writes.
    fn excess(&self, step: &TraceStep) -> Option<String> {
        let (launch, device) = (self.launch(), step.device_of(&self.command)?);
        let source = step.sources.footprint(step.trace, &launch.kernel, device).ok()?;
        let items = launch.items().1;
        written(&self.command, self.place).find_map(|(index, bytes)| {
            let elements = bytes.checked_div(source.pointees.get(index)?.as_ref()?.size)?;
            let name = &source.params.get(index)?.name;
            (source.usages.get(index)?.writes && items > elements).then(|| {
                format!(
                    "call {} has {} work-items, and `{}` writes to `{name}`, which has {}; that is \
                     harmless only if the kernel keeps its indices in range",
                    self.command.call.number,
                    Grouped(items),
                    launch.kernel.name,
                    Count(elements, "element"),
                )
            })
        })
    }
}

/// The index and the size of each buffer argument that a launch may write.
fn written(command: &Command, place: usize) -> impl Iterator<Item = (usize, u64)> {
    command.accesses.iter().filter(|access| access.mode.writes()).filter_map(move |access| {
        let through = access.through.filter(|it| it.launch == place && it.image.is_none())?;
        Some((through.index as usize, access.layout.bytes()))
    })
}
