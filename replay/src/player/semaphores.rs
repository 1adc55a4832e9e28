//! Events that stand in for semaphores where a driver has none.

use std::collections::VecDeque;

use cltape_format::ObjectId;
use cltape_format::api::abi::word;
use cltape_format::api::{Action, Arg, Function, ObjectType, Work};
use cltape_plan::Invocation;
use rustc_hash::FxHashMap;

use super::Result;
use super::dispatcher::{Dispatcher, Handle};
use crate::job::Halt;

/// The signals of each semaphore that no wait has taken, oldest first.
#[derive(Default)]
pub struct Semaphores(FxHashMap<ObjectId, VecDeque<Handle>>);

impl Semaphores {
    /// Enqueues what a signal or a wait does, and turns the call into the marker that is left of it.
    pub fn stand_in(&mut self, it: &mut Invocation, dispatcher: &Dispatcher<'_>) -> Result {
        let args = it.args();
        let queue = args.queue().and_then(|id| dispatcher.handle(id));
        let queue = queue.ok_or_else(|| Halt::incomplete("a semaphore is used without a queue"))?;
        let events = args.get(Arg::event_wait_list).objects();
        let events: Vec<_> = events.map(|id| dispatcher.raw(Some(id), ObjectType::Event)).collect();
        for semaphore in args.get(Arg::semaphores).objects() {
            let signals = self.0.entry(semaphore).or_default();
            if it.action() == Action::Enqueue(Work::Signal) {
                let (list, mut raw) = (events.first().map_or(0, |_| word(events.as_ptr())), 0);
                let words = [events.len() as u64, list, word(&raw mut raw)];
                // SAFETY: the plan has vetted the queue and the events.
                unsafe {
                    dispatcher.call(Function::clEnqueueMarkerWithWaitList, queue, &words)?;
                    dispatcher.call(Function::clFlush, queue, &[])?;
                }
                signals.push_back(Handle { raw, kind: ObjectType::Event, ..queue });
            } else {
                let why = "the driver has no semaphores, and this wait comes before its signal";
                let signal = signals.pop_front().ok_or_else(|| Halt::incomplete(why))?;
                let words = [1, word(&raw const signal.raw), 0];
                // SAFETY: the plan has vetted the queue, and the event is the player's own.
                unsafe {
                    dispatcher.call(Function::clEnqueueBarrierWithWaitList, queue, &words)?;
                    dispatcher.release(signal);
                }
            }
        }
        it.convert(Function::clEnqueueMarkerWithWaitList);
        Ok(())
    }
}
