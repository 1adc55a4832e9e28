//! For `--timing`: each launch's time on its device.

use std::collections::{BTreeMap, VecDeque};

use cltape_format::api::Function;
use opencl_sys as cl;

use super::Player;
use super::handles::Handle;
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

impl Player<'_> {
    pub(super) fn time(&mut self, event: Handle, kernel: &str) {
        self.timers.held.push_back((self.retained(event), kernel.to_owned()));
        while self.timers.held.len() > BACKLOG
            && self.timers.held.front().is_some_and(|(event, _)| self.is_over(*event))
        {
            self.collect_oldest();
        }
    }

    /// Tells the supervisor the times of the launches that are done.
    pub(super) fn report_times(&mut self) {
        while !self.timers.held.is_empty() {
            self.collect_oldest();
        }
        for (kernel, total) in std::mem::take(&mut self.timers.totals) {
            self.log.write(&Message::Timing(kernel, total));
        }
    }

    fn is_over(&self, event: Handle) -> bool {
        let status = self
            .query(Function::clGetEventInfo, event, &[])
            .number(cl::CL_EVENT_COMMAND_EXECUTION_STATUS);
        status.is_none_or(|status| status as i32 <= cl::CL_COMPLETE)
    }

    fn collect_oldest(&mut self) {
        let Some((event, kernel)) = self.timers.held.pop_front() else { return };
        let query = self.query(Function::clGetEventProfilingInfo, event, &[]);
        let times =
            [cl::CL_PROFILING_COMMAND_START, cl::CL_PROFILING_COMMAND_END].map(|t| query.number(t));
        if let ([Some(started), Some(ended)], true) = (times, self.is_over(event)) {
            self.timers.totals.entry(kernel).or_default().add(Total::of(started, ended));
        }
        self.release(event);
    }
}
