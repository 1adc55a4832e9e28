//! Finds out whether a kernel that could write fresh memory writes anything at all.
//!
//! That tells padding, which a working kernel leaves alone, from the output of one that never ran.

use std::collections::HashSet;
use std::rc::Rc;

use cltape_format::Data;
use cltape_format::api::Function;
use cltape_model::Command;

use super::handles::Handle;
use super::host::filled;
use super::inspection::Direction;
use super::{Player, Result};
use crate::job::{Message, Task};

#[derive(Default)]
pub struct Activity {
    /// Each kernel that has changed something, with each allocation that it could write then.
    active: HashSet<(Rc<str>, u64)>,
}

impl Player<'_> {
    /// The hashes of what a launch may write, if it is to be watched.
    pub(super) fn before_launch(
        &self,
        command: &Command,
        queue: Handle,
    ) -> Result<Option<Vec<Data>>> {
        let is_new = |output| !self.activity.active.contains(&output);
        let is_watched = matches!(self.job.task, Task::Watch) && self.outputs(command).any(is_new);
        if is_watched { self.hash_outputs(command, queue) } else { Ok(None) }
    }

    pub(super) fn after_launch(
        &mut self,
        command: &Command,
        queue: Handle,
        before: Vec<Data>,
    ) -> Result {
        if self.hash_outputs(command, queue)?.is_some_and(|after| after != before) {
            for (kernel, allocation) in self.outputs(command).collect::<Vec<_>>() {
                self.log.write(&Message::Active(kernel.to_string(), allocation));
                self.activity.active.insert((kernel, allocation));
            }
        }
        Ok(())
    }

    fn outputs(&self, command: &Command) -> impl Iterator<Item = (Rc<str>, u64)> {
        let written = command.allocations().filter(|(_, access)| access.mode.writes());
        let numbers = written.map(|(allocation, _)| allocation.call.number);
        let fresh = numbers.filter(|number| self.memory.fresh.contains(number));
        fresh.filter_map(|number| Some((Rc::clone(&command.launches.first()?.kernel.name), number)))
    }

    /// `None` where a user event holds commands, so that waiting might never end.
    fn hash_outputs(&self, command: &Command, queue: Handle) -> Result<Option<Vec<Data>>> {
        if self.has_gated_commands() {
            return Ok(None);
        }
        // SAFETY: the queue is the command's own.
        unsafe { self.call(Function::clFinish, &[queue.raw]) };
        let written = command.allocations().filter(|(_, access)| access.mode.writes());
        let hashes = written.map(|(_, access)| {
            let mut bytes = filled(0, access.layout.bytes())?;
            self.transfer(Direction::Read, access, &mut bytes, queue)?;
            Ok(Data::of(&bytes))
        });
        hashes.collect::<Result<_>>().map(Some)
    }
}
