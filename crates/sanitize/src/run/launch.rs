//! Puts one launch between the calls that check it.

use std::io;
use std::rc::Rc;

use cltape_format::api::Arg;
use cltape_format::{ObjectId, Outcome, Return};
use cltape_model::{Command, Launch, Process};

use super::{ContextState, KernelTally, Orders, ProcessState, Script};
use crate::checks::guards::GuardedLaunch;
use crate::checks::races::Cells;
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

    pub(super) fn is_gated(&self) -> bool {
        self.process.has_gated_commands()
    }

    pub(super) fn is_wanted(&self) -> bool {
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
        let cells = Cells::new(survey.largest, selection.all_groups);
        let open = || ContextState::open([context, device], cells, script);
        self.state.contexts.remove(&context).map_or_else(open, Ok).map(Some)
    }

    /// Gives a kernel that is not rewritten its guard zones, where it can have them.
    fn guard(
        &mut self,
        kernel: ObjectId,
        context: &ContextState,
        script: &mut Script<'_, '_>,
    ) -> io::Result<Option<GuardedLaunch>> {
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
            let mut guard =
                GuardedLaunch::begin(launch, earlier, unwritten, (context.queue, script))?;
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
