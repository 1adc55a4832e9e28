//! The calls that objects, arguments and memory go back to.

use std::ops::Range;

use cltape_format::api::{Action, Arg, Function};
use cltape_format::{Call, ObjectId, Value};
use cltape_model::{Argument, Command, Process};
use rangemap::RangeMap;
use rustc_hash::FxHashMap;

/// Which call of one process is behind each thing that a later call can name.
#[derive(Default)]
pub struct Origins {
    pub objects: FxHashMap<ObjectId, Origin>,
    /// By object and the count of references that each raised it to.
    pub retains: FxHashMap<(ObjectId, u64), u32>,
    pub maps: FxHashMap<u64, Vec<u32>>,
    /// For a call that sets a kernel's argument to the value that it has, the one that gave it that.
    pub repeats: FxHashMap<u32, u32>,
    /// By allocation.
    pub contents: FxHashMap<u64, Contents>,
    /// The reads that are still to fill the host's memory.
    pub incoming: RangeMap<u64, u32>,
    pub thread: Option<u64>,
    /// The lanes of the calls that have not returned.
    pub open: Vec<u32>,
}

#[derive(Clone, Copy)]
pub struct Origin {
    pub created: u32,
    /// The last call that changed it for good, which itself needs the one before.
    pub shaped: u32,
    /// The last build that succeeded, or else a failed one, which is why later calls fail.
    pub built: Option<u32>,
    /// The last build of either kind.
    pub tried: u32,
}

#[derive(Default)]
pub struct Contents {
    /// Unless it overwrote all that was there, it reads from the writer before.
    pub writer: Option<u32>,
    pub written: Range<u64>,
    pub is_used: bool,
}

/// A call's place in the graph.
pub fn index(call: &Call) -> u32 {
    (call.number - 1) as u32
}

pub fn objects_in(value: &Value) -> impl Iterator<Item = ObjectId> {
    let lookalike = if let Value::Lookalike(_, id) = *value { Some(id) } else { None };
    value.object().into_iter().chain(lookalike).chain(value.objects())
}

impl Origins {
    /// Notes the objects that a call creates or changes.
    pub fn register(&mut self, call: &Call) {
        let (args, own) = (call.args(), index(call));
        let outputs = call.returned().into_iter().flat_map(|returned| &returned.outputs);
        for id in outputs.map(|(_, value)| value).chain([call.result()]).flat_map(objects_in) {
            let origin = Origin { created: own, shaped: own, built: None, tried: own };
            self.objects.entry(id).or_insert(origin);
        }
        let Some(subject) = args.subject().and_then(|id| self.objects.get_mut(&id)) else { return };
        let shapes = match call.action() {
            Action::Build | Action::Compile => {
                subject.tried = own;
                if call.error().is_none() || subject.built.is_none() {
                    subject.built = Some(own);
                }
                false
            }
            Action::SetQueueFlags | Action::SetExecInfo | Action::Append(_) => true,
            _ => matches!(
                call.function,
                Function::clSetProgramSpecializationConstant | Function::clFinalizeCommandBufferKHR
            ),
        };
        if shapes && call.error().is_none() {
            subject.shaped = own;
        }
    }

    pub fn note_repeat(
        &mut self,
        call: &Call,
        thread: u64,
        process: Option<&Process>,
    ) -> Option<u32> {
        let args = Some(call.args()).filter(|args| args.function == Function::clSetKernelArg)?;
        let before =
            process?.objects.kernel(args.subject()?)?.arguments.get(&args.int(Arg::arg_index))?;
        // The first value is the kernel, which may be a clone.
        let is_same =
            before.thread == thread && before.set_by.values.get(1..) == call.values.get(1..);
        self.repeats.insert(index(call), is_same.then(|| self.first_to_set(before))?)
    }

    pub fn first_to_set(&self, argument: &Argument) -> u32 {
        let call = index(&argument.set_by);
        self.repeats.get(&call).copied().unwrap_or(call)
    }

    /// The map or the allocation that an address points into.
    pub fn of_address(&self, address: u64, process: &Process) -> Option<u32> {
        let mapping = process.mapping_of(&(address..address.saturating_add(1)));
        let map = mapping.and_then(|start| self.maps.get(&start)?.last().copied());
        // A pointer may point just past its allocation.
        let shared = || process.shared_at(address).or(process.shared_at(address.checked_sub(1)?));
        map.or_else(|| Some(index(&shared()?.0.call)))
    }

    pub fn land(&mut self, command: &Command) {
        for access in command.accesses.iter().filter(|access| access.allocation().is_none()) {
            let reads = self.incoming.overlapping(access.layout.extent());
            let own = reads.filter(|(_, read)| **read == index(&command.call));
            let own: Vec<_> = own.map(|(range, _)| range.clone()).collect();
            own.into_iter().for_each(|range| self.incoming.remove(range));
        }
    }
}
