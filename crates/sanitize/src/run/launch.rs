//! Puts one launch between the calls that check it.

use std::collections::btree_map::Entry;
use std::io;
use std::rc::Rc;

use cltape_format::api::Arg;
use cltape_format::{ObjectId, Outcome, Return};
use cltape_model::{Command, Launch, Process};

use super::arguments::{CheckedLaunch, ContextState};
use super::{KernelTally, Orders, ProcessState, Script};
use crate::checks::guards::{Guard, GuardedLaunch};
use crate::checks::races::{Cells, Sample};
use crate::checks::{KNOWS_GLOBAL, TIMED};
use crate::programs::Method;
use crate::rewrite::KernelLayout;

pub(super) struct LaunchEdit<'a> {
    pub orders: Orders<'a>,
    pub command: &'a Command,
    pub launch: &'a Launch,
    pub process: &'a Process,
    /// `None` for a kernel that is not rewritten.
    pub layout: Option<&'a KernelLayout>,
    pub state: &'a mut ProcessState,
    /// Without this launch.
    pub tally: &'a mut KernelTally,
}

impl LaunchEdit<'_> {
    pub fn write(mut self, script: &mut Script<'_, '_>) -> io::Result<Option<GuardedLaunch>> {
        let (mut call, is_gated) = (Rc::clone(&self.launch.call), self.is_gated());
        let (Some(queue), Some(kernel)) = (self.command.queue, call.args().object(Arg::kernel))
        else {
            return script.whole(call).map(|()| None);
        };
        let Some(mut context) = self.take_context(queue, script)? else {
            return script.whole(call).map(|()| None);
        };
        let guard = match self.layout {
            Some(layout) => self.set_arguments(kernel, layout, &mut context, script).map(|()| None),
            None => self.guard(kernel, &context, script),
        }?;
        self.state.contexts.insert(context.queue.context, context);
        self.tally.launches += 1;
        self.tally.gated += u64::from(is_gated);

        if call.returned().is_none() {
            let value = Return::default();
            Rc::make_mut(&mut call).outcome = Outcome::Returned { time: 0, value };
        }
        script.whole(call)?;
        if is_gated {
            self.state.busy.insert(queue);
        } else {
            script.finish(queue)?;
        }
        guard.map(|guard| guard.end(script)).transpose()
    }

    fn is_gated(&self) -> bool {
        self.process.has_gated_commands()
    }

    fn is_wanted(&self) -> bool {
        self.orders.selection.contains(self.launch)
    }

    /// What the checks keep in the queue's context, out of the process's state.
    fn take_context(
        &mut self,
        queue: ObjectId,
        script: &mut Script<'_, '_>,
    ) -> io::Result<Option<ContextState>> {
        let context = self.process.objects.context_of(queue);
        let Some((context, &device)) = context.zip(self.state.devices.get(&queue)) else {
            return Ok(None);
        };
        let Orders { survey, selection, .. } = self.orders;
        Ok(Some(match self.state.contexts.entry(context) {
            Entry::Occupied(known) => known.remove(),
            Entry::Vacant(_) => {
                let cells = Cells::new(survey.largest, selection.all_groups);
                ContextState::open([context, device], cells, script)?
            }
        }))
    }

    fn set_arguments(
        &mut self,
        kernel: ObjectId,
        layout: &KernelLayout,
        context: &mut ContextState,
        script: &mut Script<'_, '_>,
    ) -> io::Result<()> {
        let Self { orders, command, launch, .. } = *self;
        let (is_wanted, is_gated) = (self.is_wanted(), self.is_gated());
        let sample = (orders.checks.watches() && is_wanted && !is_gated)
            .then(|| Sample::of(launch, self.tally.launches, orders.selection.all_groups));
        let is_timed = orders.timed_launch == Some(launch.number);
        let knows_global = !self.state.has_shared_memory && !layout.has_global_variables;
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        let number = flag(is_wanted || is_timed, launch.number)
            | flag(is_timed, TIMED)
            | flag(knows_global, KNOWS_GLOBAL);
        let checked =
            CheckedLaunch { command, launch, kernel, layout, number, sample: sample.as_ref() };
        for (allocation, access) in command.allocations() {
            if is_gated || checked.writes_unmarked(access) {
                self.state.unwritten.forget(allocation, script)?;
            }
        }
        let fits = checked.set_arguments(context, &mut self.state.unwritten, script)?;
        self.tally.too_large += u64::from(!fits);
        self.tally.sampled += u64::from(sample.is_some_and(|it| !it.is_whole));
        Ok(())
    }

    /// Gives a kernel that is not rewritten its guard zones, where it can have them.
    fn guard(
        &mut self,
        kernel: ObjectId,
        context: &ContextState,
        script: &mut Script<'_, '_>,
    ) -> io::Result<Option<Guard>> {
        let (objects, earlier) = (&self.process.objects, self.tally.launches);
        let build = self.launch.kernel.build.as_ref();
        let family = build.and_then(|build| self.orders.survey.programs.family(build.call.number));
        let method = family.map_or(Method::Nothing, |family| family.method);
        let mut guarded = None;
        if self.is_wanted() && !self.is_gated() && method < Method::Nothing {
            for queue in std::mem::take(&mut self.state.busy) {
                if objects.get(queue).is_some_and(|it| it.references > 0) {
                    script.finish(queue)?;
                }
            }
            let (launch, unwritten) = ((self.launch, kernel, objects), &self.state.unwritten);
            let mut guard = Guard::begin(launch, earlier, unwritten, (context.queue, script))?;
            if method == Method::GuardsAndTrials {
                guard.run_trials(self.command, earlier, script)?;
            }
            guard.fill(None, script)?;
            guarded = Some(guard);
        }
        for (allocation, _) in self.command.allocations() {
            self.state.unwritten.forget(allocation, script)?;
        }
        Ok(guarded)
    }
}
