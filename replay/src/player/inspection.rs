//! For `diff`: keeps what each launch leaves in memory, or makes that what another run had.

use std::collections::HashMap;
use std::io;
use std::rc::Rc;

use cltape_format::Data;
use cltape_format::read::Trace;
use cltape_model::{Access, Command, Launch};

use super::Result;
use super::contents::Contents;
use super::log::PlayerLog;
use crate::job::{Job, Message, Piece, Task};

pub struct Inspection<'a> {
    task: &'a Task,
    log: &'a PlayerLog,
    /// What the run to follow has kept, and where.
    leader: Option<(HashMap<Piece, Data>, Trace)>,
    /// The launches that have not been looked at, as a user event holds commands. The plan releases
    /// nothing meanwhile.
    waiting: Vec<Rc<Command>>,
}

impl<'a> Inspection<'a> {
    pub fn new(job: &'a Job, log: &'a PlayerLog) -> io::Result<Self> {
        let mut leader = None;
        if let Task::Inspect { follow: Some(folder), .. } = &job.task {
            let kept = folder.messages(job.process).filter_map(|message| match message {
                Message::Kept(piece, data) => Some((piece, data)),
                _ => None,
            });
            leader =
                Some((kept.collect(), Trace::open(&folder.store()).map_err(io::Error::other)?));
        }
        Ok(Self { task: &job.task, log, leader, waiting: Vec::new() })
    }

    pub fn add(&mut self, command: &Rc<Command>) {
        if self.task.inspects() && !command.launches.is_empty() {
            self.waiting.push(Rc::clone(command));
        }
    }

    /// Launches that ran together are told apart only by their memory: each allocation goes to the
    /// last one that may have written it.
    pub fn catch_up(&mut self, contents: Contents<'_>) -> Result {
        if self.waiting.is_empty() {
            return Ok(());
        }
        let (waiting, mut last_writers) = (std::mem::take(&mut self.waiting), HashMap::new());
        for command in &waiting {
            contents.finish(command)?;
            for (allocation, access) in command.allocations() {
                if self.is_output(command, access) {
                    last_writers.insert(allocation.call.number, command.call.id);
                }
            }
        }
        for command in &waiting {
            if waiting.len() > 1 {
                self.log.write(&Message::Together(command.call.id, waiting.len()));
            }
            for (at, access) in command.accesses.iter().enumerate() {
                let writer = access.allocation().and_then(|it| last_writers.get(&it.call.number));
                if writer == Some(&command.call.id) && self.is_output(command, access) {
                    self.inspect(command, at, contents)?;
                }
            }
        }
        Ok(())
    }

    fn is_output(&self, command: &Command, access: &Access) -> bool {
        let Task::Inspect { undeclared, .. } = self.task else { return false };
        let is_undeclared = |(launch, index): (&Launch, _)| {
            undeclared.contains(&(launch.kernel.name.to_string(), index))
        };
        access.mode.writes() || command.argument_of(access).is_some_and(is_undeclared)
    }

    fn inspect(&self, command: &Command, at: usize, contents: Contents<'_>) -> Result {
        let (piece, access) = (Piece::Output(command.call.id, at), &command.accesses[at]);
        let Some(mut block) = contents.read(command, access)? else {
            self.log.note("the contents of pipes are not compared");
            return Ok(());
        };
        contents.memory.relocation.to_recorded(block.bytes_mut());
        let Some((kept, store)) = &self.leader else {
            return self.log.keep(piece, [block.bytes()]);
        };
        let differing = kept.get(&piece).filter(|theirs| **theirs != Data::of(block.bytes()));
        let Some(theirs) = differing else { return Ok(()) };
        self.log.keep(piece, [block.bytes()])?;
        let mut theirs = store.read(theirs)?;
        contents.memory.relocation.to_here(&mut theirs);
        contents.write(command, access, theirs)
    }
}
