//! A call that is in the driver, or a callback that is in the program's code.
//!
//! Either may last for hours, so a snapshot cannot wait for its end. It repeats the entry after the
//! state, and the thread's lane goes on in the new segment.

use cltape_format::api::{Action, Arg};
use cltape_format::{Call, Outcome, Value};

use crate::session::Session;
use crate::{intercept, thread};

#[derive(Clone)]
pub struct OpenCall {
    pub thread: u64,
    pub lane: u32,
    /// `None` for a callback.
    pub entry: Option<Call>,
    /// Whether a snapshot has waited for it in vain.
    pub is_long: bool,
}

impl OpenCall {
    /// An upload's bytes stay behind in their segment, so it keeps only the address.
    pub fn of(call: &intercept::Call<'_>) -> Option<Self> {
        let (id, function, stack) = (call.id?, call.function, call.stack);
        let values = call.values.iter().map(|value| match value {
            Value::Memory(address, _) | Value::Presumed(address, _) => Value::Int(*address),
            other => other.clone(),
        });
        let (values, outcome) = (values.collect(), Outcome::Unfinished);
        Some(Self::new(id.0, Some(Call { number: 0, id, function, values, outcome, stack })))
    }

    pub fn callback(session: &Session) -> Option<Self> {
        session.write(|lane| Ok(Self::new(lane.number(), None)))
    }

    fn new(lane: u32, entry: Option<Call>) -> Self {
        Self { thread: thread::system_id(), lane, entry, is_long: false }
    }

    pub fn is_own(&self) -> bool {
        self.thread == thread::system_id()
    }

    /// Whether no memory may be read meanwhile: it may change or end that, or hold a lock of the
    /// driver's that the read needs. A callback takes a snapshot only when it is about to enqueue,
    /// so the driver allows that there.
    pub fn keeps_device(&self) -> bool {
        use Action::{Enqueue, Finish, Free, Release, SetUserEvent};
        self.entry.as_ref().map_or(!self.is_own(), |call| {
            matches!(call.action(), Enqueue(_) | Finish | Release | Free | SetUserEvent)
                || call.args().int(Arg::callback) != 0 && !self.is_own()
        })
    }
}
