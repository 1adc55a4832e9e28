//! For `--timing`: each launch's time on its device.

use std::collections::{BTreeMap, VecDeque};

use cltape_format::api::Function;
use opencl_sys as cl;

use super::dispatcher::{Dispatcher, Handle};
use super::log::PlayerLog;
use crate::Total;
use crate::job::Message;

/// With more events than this held, those that are done are collected.
const BACKLOG: usize = 1024;

#[derive(Default)]
pub struct Timers {
    /// The player holds a reference to each event.
    held: VecDeque<(Handle, String)>,
    totals: BTreeMap<String, Total>,
}

impl Timers {
    /// # Safety
    /// The event must be alive.
    pub unsafe fn add(&mut self, event: Handle, kernel: &str, dispatcher: &Dispatcher<'_>) {
        // SAFETY: passed on to the caller.
        if unsafe { dispatcher.call(Function::clRetainEvent, event, &[]) }.is_ok() {
            self.held.push_back((event, kernel.to_owned()));
        }
        while self.held.len() > BACKLOG && self.collect_oldest(dispatcher) {}
    }

    /// Tells the supervisor the times of the launches that are done.
    pub fn report(&mut self, dispatcher: &Dispatcher<'_>, log: &PlayerLog) {
        while self.collect_oldest(dispatcher) || self.held.pop_front().is_some() {}
        for (kernel, total) in std::mem::take(&mut self.totals) {
            log.write(&Message::Timing(kernel, total));
        }
    }

    /// Returns false where it is not done.
    fn collect_oldest(&mut self, dispatcher: &Dispatcher<'_>) -> bool {
        let Some((event, kernel)) = self.held.front() else { return false };
        // SAFETY: the event is held.
        let ask = |function, name| unsafe { dispatcher.query(function, *event, &[]) }.number(name);
        let status = ask(Function::clGetEventInfo, cl::CL_EVENT_COMMAND_EXECUTION_STATUS);
        if status.is_some_and(|status| status as i32 > cl::CL_COMPLETE) {
            return false;
        }
        let times = [cl::CL_PROFILING_COMMAND_START, cl::CL_PROFILING_COMMAND_END];
        if let [Some(started), Some(ended)] =
            times.map(|it| ask(Function::clGetEventProfilingInfo, it))
        {
            self.totals.entry(kernel.clone()).or_default().add(Total::of(started, ended));
        }
        // SAFETY: the event is held, and is forgotten next.
        unsafe { dispatcher.release(*event) };
        self.held.pop_front().is_some()
    }
}
