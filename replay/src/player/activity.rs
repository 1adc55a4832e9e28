//! Finds out whether a kernel that could write fresh memory writes anything at all.
//!
//! That tells padding, which a working kernel leaves alone, from the output of one that never ran.

use std::collections::HashSet;
use std::rc::Rc;

use cltape_format::Data;
use cltape_model::{Access, Command};

use super::Result;
use super::contents::Contents;
use super::log::PlayerLog;
use crate::job::Message;

type Hashes = Vec<Option<Data>>;

/// Allocations go by the calls that made them.
#[derive(Default)]
pub struct Activity {
    /// Those that the program gave no contents.
    fresh: HashSet<u64>,
    /// Each kernel that has changed something, with each of those that it could write then.
    active: HashSet<(Rc<str>, u64)>,
}

impl Activity {
    pub fn add_fresh(&mut self, access: &Access) {
        self.fresh.extend(access.allocation().map(|allocation| allocation.call.number));
    }

    /// The hashes of what a launch may write, if it is to be watched.
    pub fn before(&self, command: &Command, contents: Contents<'_>) -> Result<Option<Hashes>> {
        let is_new = self.outputs(command).any(|output| !self.active.contains(&output));
        (is_new && command.call.error().is_none()).then(|| hashes(command, contents)).transpose()
    }

    pub fn after(
        &mut self,
        command: &Command,
        before: &Hashes,
        contents: Contents<'_>,
        log: &PlayerLog,
    ) -> Result {
        if hashes(command, contents)? != *before {
            for (kernel, allocation) in self.outputs(command).collect::<Vec<_>>() {
                log.write(&Message::Active(kernel.to_string(), allocation));
                self.active.insert((kernel, allocation));
            }
        }
        Ok(())
    }

    fn outputs(&self, command: &Command) -> impl Iterator<Item = (Rc<str>, u64)> {
        let written = command.allocations().filter(|(_, access)| access.mode.writes());
        let numbers = written.map(|(allocation, _)| allocation.call.number);
        let fresh = numbers.filter(|number| self.fresh.contains(number));
        fresh.filter_map(|number| Some((Rc::clone(&command.launches.first()?.kernel.name), number)))
    }
}

fn hashes(command: &Command, contents: Contents<'_>) -> Result<Hashes> {
    contents.finish(command).ok();
    let written = command.allocations().filter(|(_, access)| access.mode.writes());
    written
        .map(|(_, access)| Ok(contents.read(command, access)?.map(|it| Data::of(it.bytes()))))
        .collect()
}
