//! When each command ran, as well as a trace can tell.

use std::collections::VecDeque;
use std::rc::Rc;

use cltape_format::facts::Timing;
use cltape_format::read::{Event, EventKind};
use cltape_format::record::Fact;
use cltape_format::{CallId, Outcome};
use cltape_model::residency::ProcessId;
use cltape_model::{Command, Effect};
use cltape_stats::DeviceClocks;
use derive_more::Display;
use rustc_hash::FxHashMap;

/// Device times follow the wait by which a thread learns of an end, but a callback by any amount.
/// So each thread's latest commands are held back, in case theirs still come.
const HELD_BACK: usize = 1024;

/// A command's stretch of time, in its trace's nanoseconds.
#[derive(Debug)]
pub struct CommandSpan {
    pub command: Rc<Command>,
    pub start: u64,
    pub end: u64,
    pub basis: SpanBasis,
}

/// What the two ends of a span are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum SpanBasis {
    #[display("as timed by the device")]
    Device,
    #[display("from submission until the program learnt of the end")]
    Learnt,
    #[display("from submission until the process ended, never seen to finish")]
    Pending,
}

/// Gives each accepted command one [`CommandSpan`], in no fixed order.
#[derive(Debug, Default)]
pub struct Spans(FxHashMap<ProcessId, OpenCommands>);

/// The commands of one process that have no span yet.
#[derive(Debug, Default)]
struct OpenCommands {
    /// Each with the time at which the program learnt of its end.
    commands: FxHashMap<CallId, (Rc<Command>, Option<u64>)>,
    /// By the thread that learnt of their ends, oldest first.
    held_back: FxHashMap<u64, VecDeque<CallId>>,
    clocks: DeviceClocks,
}

impl Spans {
    /// Follows an event that the process's model has just applied.
    pub fn apply(
        &mut self,
        process: ProcessId,
        event: &Event,
        effects: &[Effect],
        mut emit: impl FnMut(CommandSpan),
    ) {
        let open = self.0.entry(process).or_default();
        match &event.kind {
            EventKind::Enter(_) => open.give_up(event, &mut emit),
            EventKind::Exit(_) => {}
            EventKind::Fact(fact) => match &**fact {
                Fact::Timing(timing) => open.time(timing, event.time).into_iter().for_each(emit),
                Fact::Callback(_) => open.give_up(event, &mut emit),
                _ => {}
            },
            EventKind::Ended(_) => {
                let mut rest: Vec<_> = std::mem::take(open).commands.into_values().collect();
                rest.sort_unstable_by_key(|(command, _)| command.call.number);
                return rest.into_iter().for_each(|rest| emit(untimed(rest, event.time)));
            }
        }
        for effect in effects {
            match effect {
                Effect::Submitted(command) if command.call.error().is_none() => {
                    open.commands.insert(command.call.id, (Rc::clone(command), None));
                }
                Effect::Completed(command) => {
                    if let Some((_, learnt)) = open.commands.get_mut(&command.call.id) {
                        *learnt = Some(event.time);
                        open.held_back.entry(event.thread).or_default().push_back(command.call.id);
                    }
                }
                _ => {}
            }
        }
    }
}

impl OpenCommands {
    fn give_up(&mut self, event: &Event, emit: &mut impl FnMut(CommandSpan)) {
        let Some(held) = self.held_back.get_mut(&event.thread) else { return };
        let oldest = held.drain(..held.len().saturating_sub(HELD_BACK));
        let open = oldest.filter_map(|id| self.commands.remove(&id));
        open.for_each(|command| emit(untimed(command, event.time)));
    }

    fn time(&mut self, timing: &Timing, now: u64) -> Option<CommandSpan> {
        let (command, _) = self.commands.get(&timing.call)?;
        let exited = match command.call.outcome {
            Outcome::Returned { time, .. } => time,
            Outcome::Unfinished | Outcome::Lost => now,
        };
        let [start, end] = self.clocks.place(command.device, timing, exited, now)?;
        let (command, _) = self.commands.remove(&timing.call)?;
        Some(CommandSpan { command, start, end, basis: SpanBasis::Device })
    }
}

fn untimed((command, learnt): (Rc<Command>, Option<u64>), now: u64) -> CommandSpan {
    let start = command.call.entered();
    let basis = if learnt.is_some() { SpanBasis::Learnt } else { SpanBasis::Pending };
    CommandSpan { command, start, end: learnt.unwrap_or(now).max(start), basis }
}

impl CommandSpan {
    /// The kernel's name, or else the function's without `clEnqueue`.
    pub fn name(&self) -> &str {
        match &self.command.launches[..] {
            [launch] if !launch.kernel.name.is_empty() => &launch.kernel.name,
            _ => self.command.call.function.name().trim_start_matches("clEnqueue"),
        }
    }
}
