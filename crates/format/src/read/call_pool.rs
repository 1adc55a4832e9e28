//! Calls whose memory can serve again.

use std::collections::VecDeque;
use std::rc::Rc;

use crate::api::{Function, MAX_PARAMS};
use crate::{Call, CallId, Outcome, Value};

/// Enough for the calls between two waits of most programs.
const MOST: usize = 4096;

/// Readers hold a call until its command is done, and then drop thousands at once, which is the
/// allocator's slowest case. So calls that were handed out wait here until nothing else holds them.
///
/// Without the pool, reading a call takes 1.6 times as long.
#[derive(Debug, Default)]
pub(super) struct CallPool {
    /// By the number of arguments, so that each has just the room and mostly the kinds of value
    /// that its next use needs.
    waiting: [VecDeque<Rc<Call>>; MAX_PARAMS + 1],
}

impl CallPool {
    #[inline(always)]
    pub fn keep(&mut self, call: &Rc<Call>) {
        self.waiting[call.values.len()].push_back(Rc::clone(call));
    }

    /// A call with this many values and any contents, which nothing else holds.
    #[inline(always)]
    pub fn take(&mut self, values: usize) -> Rc<Call> {
        let waiting = &mut self.waiting[values];
        if waiting.front().is_some_and(|oldest| Rc::strong_count(oldest) == 1)
            && let Some(pooled) = waiting.pop_front()
        {
            return pooled;
        }
        // One that is held for good must not keep the others from serving.
        if waiting.len() >= MOST {
            waiting.pop_front();
        } else if !waiting.is_empty() {
            waiting.rotate_left(1);
        }
        fresh(values)
    }
}

#[inline(never)]
fn fresh(values: usize) -> Rc<Call> {
    let (id, function, outcome) = (CallId(0, 0), Function(0), Outcome::Lost);
    let values = vec![Value::Null; values];
    Rc::new(Call { number: 0, id, function, values, outcome, stack: None })
}
