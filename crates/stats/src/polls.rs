//! Loops that ask for an event's status until it changes.

use cltape_format::Call;
use cltape_format::api::Function;
use opencl_sys::{CL_EVENT_COMMAND_EXECUTION_STATUS, CL_PROFILING_INFO_NOT_AVAILABLE};

use crate::durations::MICROSECOND;
use crate::lines::Site;

/// A thread that polls more rarely sleeps or works in between.
const SPIN_PERIOD: f64 = 50.0 * MICROSECOND;
const LEAST_POLLS: u64 = 10;

/// The polls of one thread, with no other call between them but `clFlush`.
#[derive(Debug)]
pub(crate) struct PollLoop {
    pub lane: u32,
    pub site: Site,
    pub polls: u64,
    pub start: u64,
    pub end: u64,
    /// The share of its calls.
    pub in_calls: f64,
    /// [`WallClock::outside`](crate::wall::WallClock::outside) at its start and its end.
    pub outside: [f64; 2],
}

impl PollLoop {
    /// Whether the thread did nothing but wait.
    pub fn is_spinning(&self) -> bool {
        self.polls >= LEAST_POLLS && self.length() < self.polls as f64 * SPIN_PERIOD
    }

    pub fn length(&self) -> f64 {
        self.end.saturating_sub(self.start) as f64
    }
}

#[inline]
pub(crate) fn is_poll(call: &Call) -> bool {
    match call.function {
        Function::clGetEventInfo => call.args().asks_for(CL_EVENT_COMMAND_EXECUTION_STATUS),
        Function::clGetEventProfilingInfo => call.error() == Some(CL_PROFILING_INFO_NOT_AVAILABLE),
        _ => false,
    }
}
