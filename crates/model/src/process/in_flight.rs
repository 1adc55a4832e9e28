//! The kernels that may be running, any of which may be behind a crash, a hang or a failed wait.

use std::fmt;
use std::rc::Rc;

use serde::Serialize;

use crate::text::{Count, list};
use crate::{Command, Launch, Process};

/// Launches, folded by their kernels' names. The kernel with the oldest launch comes first.
#[derive(Debug, Clone, Default, Serialize)]
pub struct InFlight(Vec<KernelLaunches>);

#[derive(Debug, Clone, Serialize)]
pub struct KernelLaunches {
    pub kernel: String,
    pub launches: u64,
    /// The number of the call that enqueued the oldest.
    pub first_call: u64,
    /// That launch's own number.
    pub first_launch: u64,
}

impl Process {
    /// All launches since the last wait that showed them done. Those that the driver refused, or
    /// that a user event holds back, cannot be running.
    pub fn in_flight(&self) -> InFlight {
        let forgotten = self.forgotten.values().flat_map(|of_queue| &of_queue.0).cloned();
        let running =
            self.pending().filter(|(it, is_gated)| !is_gated && it.call.error().is_none());
        forgotten.chain(running.flat_map(|(command, _)| KernelLaunches::of(command))).collect()
    }

    /// The launches that wait for a user event. They can be behind a hang, but no crash.
    pub fn held_back(&self) -> InFlight {
        let held = self.pending().filter(|(_, is_gated)| *is_gated);
        held.flat_map(|(command, _)| KernelLaunches::of(command)).collect()
    }

    /// The oldest launch of a kernel in flight, unless a bounded model has forgotten it.
    pub fn first_launch(&self, of: &KernelLaunches) -> Option<(&Rc<Command>, &Launch)> {
        let (command, _) = self.pending().find(|(it, _)| it.call.number == of.first_call)?;
        Some((command, command.launches.iter().find(|launch| *launch.kernel.name == of.kernel)?))
    }
}

impl KernelLaunches {
    /// One for each of the command's launches.
    pub fn of(command: &Command) -> impl Iterator<Item = Self> {
        command.launches.iter().map(|launch| Self {
            kernel: launch.kernel.name.to_string(),
            launches: 1,
            first_call: command.call.number,
            first_launch: launch.number,
        })
    }
}

impl InFlight {
    pub fn kernels(&self) -> &[KernelLaunches] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The kernel's name, where there is just one. Of several, none is to be blamed.
    pub fn only(&self) -> Option<&str> {
        let [only] = &self.0[..] else { return None };
        Some(&only.kernel)
    }

    pub(crate) fn add(&mut self, more: impl Iterator<Item = KernelLaunches>) {
        *self = self.0.drain(..).chain(more).collect();
    }
}

impl FromIterator<KernelLaunches> for InFlight {
    fn from_iter<I: IntoIterator<Item = KernelLaunches>>(all: I) -> Self {
        let mut all = Vec::from_iter(all);
        all.sort_by(|a, b| (&a.kernel, a.first_call).cmp(&(&b.kernel, b.first_call)));
        all.dedup_by(|later, first| {
            let is_same = later.kernel == first.kernel;
            first.launches += if is_same { later.launches } else { 0 };
            is_same
        });
        all.sort_by_key(|folded| folded.first_call);
        Self(all)
    }
}

/// ``kernel `scale` ``, or ``kernels `scale` (30 launches), `sum` (1 launch)``
impl fmt::Display for InFlight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 32;
        let counted =
            |of: &KernelLaunches| format!("`{}` ({})", of.kernel, Count(of.launches, "launch"));
        match &self.0[..] {
            [] => f.write_str("no kernel"),
            [KernelLaunches { kernel, launches: 1, .. }] => write!(f, "kernel `{kernel}`"),
            [only] => write!(f, "kernel {}", counted(only)),
            several => write!(f, "kernels {}", list(several.iter().map(counted), SHOWN)),
        }
    }
}
