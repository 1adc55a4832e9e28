//! The numbers of the calls that later records can refer to.

use std::collections::HashMap;

use cltape_format::api::{Action, Arg, Function};
use cltape_format::{Call, CallId};

/// At least this many of the latest are remembered, so that a trace of any length can be listed.
const REMEMBERED: usize = 400_000;

#[derive(Debug, Default)]
pub struct CallNumbers {
    recent: HashMap<CallId, u64>,
    older: HashMap<CallId, u64>,
}

impl CallNumbers {
    pub fn note(&mut self, call: &Call) {
        let may_be_repeated = matches!(
            call.function,
            Function::clGetEventInfo | Function::clGetEventProfilingInfo | Function::clFlush
        );
        if matches!(call.action(), Action::Enqueue(_))
            || call.args().int(Arg::callback) != 0
            || may_be_repeated
        {
            if self.recent.len() == REMEMBERED {
                self.older = std::mem::take(&mut self.recent);
            }
            self.recent.insert(call.id, call.number);
        }
    }

    pub fn get(&self, id: CallId) -> Option<u64> {
        self.recent.get(&id).or_else(|| self.older.get(&id)).copied()
    }
}
