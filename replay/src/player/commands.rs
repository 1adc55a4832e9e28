//! Enqueues, and the commands that are added to command buffers.

use std::collections::HashMap;
use std::rc::Rc;

use cltape_format::api::{Arg, ObjectType, Work};
use cltape_format::mappings::Mappings;
use cltape_format::{Args, Call, CallId, ObjectId};
use cltape_model::Command;
use opencl_sys::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_SUCCESS};

use super::handles::Handle;
use super::host::Bytes;
use super::pointers::{Flight, system_svm};
use super::{Player, Result};
use crate::timing;

const WORD: usize = size_of::<usize>();

#[derive(Default)]
pub struct Commands {
    /// With where each is here, and the pointer that the driver returned.
    pub mappings: Mappings<Bytes>,
    /// The pending commands that use the player's memory.
    pub in_flight: HashMap<CallId, Flight>,
    /// By command buffer and recorded value.
    sync_points: HashMap<(ObjectId, u64), u64>,
}

impl Player<'_> {
    pub(super) fn enqueue(&mut self, call: &Rc<Call>, work: Work) -> Result {
        let mut request = self.request(call)?;
        let command = self.process().map(|process| Rc::new(Command::new(call, work, process)));
        let ran_out_of_memory = call.error() == Some(CL_MEM_OBJECT_ALLOCATION_FAILURE);
        let queue =
            command.as_ref().and_then(|command| self.handle_of(ObjectType::Queue, command.queue?));
        let mut before = None;
        if let Some((command, queue)) =
            command.as_ref().zip(queue).filter(|_| call.error().is_none() || ran_out_of_memory)
        {
            self.first_use(command, queue)?;
            before = self.before_launch(command, queue)?;
        }
        let mut flight = self.point_to_memory(call, work, &mut request)?;
        let must_wait_later = self.unblock(call, &mut request);
        let timed = command.as_deref().and_then(timing::label).filter(|_| self.job.task.times());
        let is_awaited = self.job.lookahead.is_awaited(call.id);
        if (timed.is_some() || is_awaited) && request.word(Arg::event) == 0 {
            request.point(Arg::event, &[]);
        }
        let (status, result) = request.issue();
        let event = request.output(Arg::event, WORD);
        if status == CL_SUCCESS {
            let handle = Handle { raw: event, kind: ObjectType::Event, device: request.device };
            timed.into_iter().for_each(|kernel| self.time(handle, kernel));
            if call.error().is_some() {
                self.forget_ended(call.args(), work);
            }
            self.follow_map(call, work, &request, result, &mut flight);
            if let Some(command) = &command {
                self.seat.launches.add(command.launches.len() as u64);
                self.follow_stray_writes(command);
                let ticket = self.submit(command, flight, must_wait_later.then_some(handle));
                if is_awaited {
                    self.expect_end(call.id, handle, ticket);
                }
            }
        }
        self.adopt(call, &request, result);
        if let Some((command, queue)) = command.zip(queue).filter(|_| status == CL_SUCCESS) {
            before.map_or(Ok(()), |before| self.after_launch(&command, queue, before))?;
            self.inspect(&command, queue)?;
        }
        if must_wait_later && status == CL_SUCCESS { Ok(()) } else { self.settle(call, status) }
    }

    /// A command buffer reads memory when it runs, which for the program's own is out of sight.
    pub(super) fn append(&mut self, call: &Call, work: Work) -> Result {
        let (args, mut request) = (call.args(), self.request(call)?);
        for (place, layout) in self.host_ends(args, work) {
            match layout.and_then(|layout| self.memory.shared.locate(&layout.extent())) {
                Some(here) => request.set(place.base(), here),
                None if call.error().is_some() => {}
                None => return Err(system_svm(call, place.base())),
            }
        }
        let (status, _) = request.issue();
        if let Some(buffer) = args.subject().filter(|_| request.word(Arg::sync_point) != 0) {
            let recorded = call.output(Arg::sync_point).int();
            self.commands
                .sync_points
                .insert((buffer, recorded), request.output(Arg::sync_point, 4));
        }
        self.settle(call, status)
    }

    pub(super) fn sync_point(&self, args: Args<'_>, recorded: u64) -> u64 {
        let here =
            args.subject().and_then(|buffer| self.commands.sync_points.get(&(buffer, recorded)));
        here.copied().unwrap_or(recorded)
    }
}
