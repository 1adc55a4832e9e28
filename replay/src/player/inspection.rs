//! For `diff`: keeps what each launch leaves in memory, or makes that what another run had.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::rc::Rc;

use cltape_format::Data;
use cltape_format::api::abi::word;
use cltape_format::api::{Action, Function, Heap};
use cltape_format::image::Image;
use cltape_format::read::Trace;
use cltape_model::{Access, Command};

use super::handles::{Handle, succeeded};
use super::host::filled;
use super::{Player, Result};
use crate::job::{Folder, Message, Piece, Task};

#[derive(Default)]
pub struct Inspection {
    /// What the run to follow has kept, and where.
    leader: Option<(HashMap<Piece, Data>, Trace)>,
    /// The launches that have not been looked at, as a user event holds commands.
    waiting: Vec<(Rc<Command>, Handle)>,
}

impl Inspection {
    pub fn following(folder: &Path, process: u32) -> io::Result<Self> {
        let kept = Folder(folder).messages(process).filter_map(|message| match message {
            Message::Kept(piece, data) => Some((piece, data)),
            _ => None,
        });
        let store = Trace::open(&Folder(folder).store()).map_err(io::Error::other)?;
        Ok(Self { leader: Some((kept.collect(), store)), waiting: Vec::new() })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

impl Player<'_> {
    pub(super) fn inspect(&mut self, command: &Rc<Command>, queue: Handle) -> Result {
        if self.job.task.inspects() && !command.launches.is_empty() {
            self.inspection.waiting.push((Rc::clone(command), queue));
        }
        if matches!(self.job.task, Task::Stepwise) && !self.has_gated_commands() {
            // SAFETY: the queue has just taken a command.
            unsafe { self.call(Function::clFinish, &[queue.raw]) };
        }
        if self.has_gated_commands() { Ok(()) } else { self.inspect_waiting() }
    }

    /// Launches that ran together are told apart only by their memory: each allocation goes to the
    /// last one that may have written it.
    pub(super) fn inspect_waiting(&mut self) -> Result {
        let waiting = std::mem::take(&mut self.inspection.waiting);

        let mut last_writers = HashMap::new();
        for (index, (command, queue)) in waiting.iter().enumerate() {
            // SAFETY: the queue is alive, as releases are put off while launches wait.
            succeeded(Function::clFinish, unsafe { self.call(Function::clFinish, &[queue.raw]) })?;
            let written = command.allocations().filter(|(_, access)| access.mode.writes());
            last_writers.extend(written.map(|(allocation, _)| (allocation.call.number, index)));
        }
        for (index, (command, queue)) in waiting.iter().enumerate() {
            if waiting.len() > 1 {
                self.log.write(&Message::Together(command.call.id, waiting.len()));
            }
            for (at, access) in command.accesses.iter().enumerate() {
                let is_last = access
                    .allocation()
                    .is_some_and(|a| last_writers.get(&a.call.number) == Some(&index));
                if is_last && access.mode.writes() {
                    self.inspect_output(Piece::Output(command.call.id, at), access, *queue)?;
                }
            }
        }
        Ok(())
    }

    fn inspect_output(&self, piece: Piece, access: &Access, queue: Handle) -> Result {
        let mut bytes = filled(0, access.layout.bytes())?;
        if !self.transfer(Direction::Read, access, &mut bytes, queue)? {
            self.log.note("the contents of pipes are not compared");
            return Ok(());
        }
        self.memory.shared.to_recorded(&mut bytes);
        let Some((kept, store)) = &self.inspection.leader else {
            return self.keep(piece, [&bytes[..]]);
        };
        let Some(theirs) = kept.get(&piece).filter(|theirs| **theirs != Data::of(&bytes)) else {
            return Ok(());
        };
        self.keep(piece, [&bytes[..]])?;
        let mut theirs = store.read(theirs)?;
        theirs.resize(bytes.len(), 0);
        self.memory.shared.to_here(&mut theirs);
        self.transfer(Direction::Write, access, &mut theirs, queue).map(drop)
    }

    /// Reads or writes all that an access names, and waits for that. `bytes` must have its size.
    /// Returns false for memory that the host cannot reach.
    pub(super) fn transfer(
        &self,
        way: Direction,
        access: &Access,
        bytes: &mut [u8],
        queue: Handle,
    ) -> Result<bool> {
        let Some(creation) = access.allocation().map(|allocation| &allocation.call) else {
            return Ok(false);
        };
        let (start, size, host) =
            (access.layout.extent().start, bytes.len() as u64, word(bytes.as_mut_ptr()));
        let pick = |read, write| if way == Direction::Read { read } else { write };
        let mem = creation
            .result()
            .object()
            .and_then(|id| self.handles.by_id.get(&id))
            .map(|mem| mem.raw);
        let image = Image::created_by(creation.args()).filter(|image| image.bytes() == size);
        let (origin, region) =
            ([0_usize; 3], image.map(|image| image.size.map(|side| side as usize)));
        let shared = creation.result().int().saturating_add(start);
        let shared = self.memory.shared.locate(&(shared..shared.saturating_add(size)));
        let (function, words) = match (creation.action(), mem, &region, shared) {
            (Action::CreateBuffer, Some(mem), ..) => (
                pick(Function::clEnqueueReadBuffer, Function::clEnqueueWriteBuffer),
                vec![mem, 1, start, size, host],
            ),
            (Action::CreateImage, Some(mem), Some(region), _) => {
                let words = vec![mem, 1, word(&origin), word(region), 0, 0, host];
                (pick(Function::clEnqueueReadImage, Function::clEnqueueWriteImage), words)
            }
            (Action::Allocate(heap), .., Some(shared)) => {
                let copy = if heap == Heap::Svm {
                    Function::clEnqueueSVMMemcpy
                } else {
                    Function::clEnqueueMemcpyINTEL
                };
                let [to, from] =
                    if way == Direction::Read { [host, shared] } else { [shared, host] };
                (copy, vec![1, to, from, size])
            }
            _ => return Ok(false),
        };
        let Some((function, entry)) = self.find(function, queue.device) else { return Ok(false) };
        // SAFETY: the handles are the driver's own, the bytes are as many as is said, and the call
        // blocks until it is done with them.
        let status =
            unsafe { function.invoke(entry, &[&[queue.raw], &words[..], &[0; 3]].concat()) };
        succeeded(function, status as i32)?;
        if way == Direction::Write {
            // A blocking write may return once it has copied the bytes, and other queues could
            // then overtake it.
            // SAFETY: the queue is alive.
            succeeded(Function::clFinish, unsafe { self.call(Function::clFinish, &[queue.raw]) })?;
        }
        Ok(true)
    }
}
