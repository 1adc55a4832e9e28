//! The steps that let coarse-grained SVM stand in for fine-grained.
//!
//! A trace holds the host's reads and writes of such memory at moments when no command uses it. So
//! a map around each of them gives the same bytes. A device with fine-grained SVM skips these steps.

use std::ops::Range;

use cltape_format::api::{Action, Arg, Function, Heap, Work};
use cltape_format::transfer::Transfer;
use cltape_format::{ObjectId, Value};
use cltape_model::Process;
use opencl_sys as cl;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::host_memory::host_pointer_range;
use crate::{Condition, Expected, Invocation, Operand, Pointer, Product, Region, Step};

const ATOMICS: &str = "the program asks for SVM atomics, by which it shares memory with a running \
                       kernel";
const GATED: &str = "a transfer takes fine-grained SVM for host memory while a user event holds \
                     commands";
const NO_CONTEXT: &str = "the program uses fine-grained SVM after it has released its context";

/// Bytes of fine-grained SVM that the host is about to touch.
#[derive(Debug, Clone, Copy)]
pub struct SvmAccess {
    pub context: ObjectId,
    pub start: Pointer,
    pub size: u64,
    pub writes: bool,
}

#[derive(Default)]
pub struct FineGrain {
    /// Each allocation, with its context.
    allocations: FxHashMap<Region, ObjectId>,
    /// Those contexts, while they have handles.
    contexts: FxHashSet<ObjectId>,
}

impl Invocation {
    /// Whether it must allocate fine-grained SVM.
    pub fn allocates_fine_grain(&self) -> bool {
        self.action() == Action::Allocate(Heap::Svm)
            && !self.expected.is_failure()
            && self.args().int(Arg::flags) & cl::CL_MEM_SVM_FINE_GRAIN_BUFFER != 0
    }
}

impl FineGrain {
    /// Adds its steps to those of one event.
    pub fn add_to(&mut self, steps: &mut Vec<Step>, process: &Process) {
        let allocates = |step: &Step| matches!(step, Step::Call(it) if it.allocates_fine_grain());
        if self.contexts.is_empty() && self.allocations.is_empty() && !steps.iter().any(allocates) {
            return;
        }
        let mut all = Vec::with_capacity(steps.len());
        for step in steps.drain(..) {
            let (region, range, writes) = match step {
                Step::Call(it) if !it.expected.is_failure() => {
                    self.call(it, process, &mut all);
                    continue;
                }
                Step::Put(ref put) => (put.region, put.layout.extent(), true),
                Step::CompareDelivery { region, layout, .. } => (region, layout.extent(), false),
                Step::CompareSnapshot { ref snapshot, region, .. } => {
                    (region, snapshot.address..snapshot.address + snapshot.data.len(), false)
                }
                other => {
                    self.follow(&other);
                    all.push(other);
                    continue;
                }
            };
            self.map_around([step], (region, range), writes, &mut all);
        }
        *steps = all;
    }

    fn follow(&mut self, step: &Step) {
        match step {
            Step::Discard(region) => _ = self.allocations.remove(region),
            Step::Forget(object) => _ = self.contexts.remove(object),
            _ => {}
        }
    }

    fn call(&mut self, mut it: Box<Invocation>, process: &Process, all: &mut Vec<Step>) {
        let (args, flags) = (it.args(), it.args().int(Arg::flags));
        if let (true, Some(context), Some(&Product::Memory(region, _))) =
            (it.allocates_fine_grain(), args.object(Arg::context), it.product.as_ref())
        {
            self.allocations.insert(region, context);
            self.contexts.insert(context);
            all.push(Step::Call(it));
            all.extend(
                (flags & cl::CL_MEM_SVM_ATOMICS != 0).then_some(Step::NeedFineGrain(ATOMICS)),
            );
            return;
        }
        let pointer = match it.operand(Arg::ptr).or(it.operand(Arg::host_ptr)) {
            Some(&Operand::Pointer(at)) if self.allocations.contains_key(&at.region) => at,
            _ => return all.push(Step::Call(it)),
        };
        match it.action() {
            Action::Enqueue(Work::Map(_) | Work::Unmap) => {
                let substitute = without_map(&it, pointer);
                it.condition = Condition::WithFineGrain;
                all.extend([it, Box::new(substitute)].map(Step::Call));
            }
            Action::Enqueue(Work::Copy(..)) if process.has_gated_commands() => {
                all.extend([Step::NeedFineGrain(GATED), Step::Call(it)]);
            }
            // A read or a write of an object, to which the allocation is plain host memory.
            Action::Enqueue(Work::Copy(from, to)) => {
                let recorded = it.recorded.as_ref().map_or(args, |call| call.args());
                let transfer = Transfer::new(recorded, |id| process.objects.image(id));
                let host = transfer.span(if to.is_host() { to } else { from });
                let range = host.map(|span| span.layout.extent()).unwrap_or_default();
                let [before, after] = [(); 2].map(|()| wait(&it, Function::clFinish));
                all.push(before);
                all.extend(
                    (args.int(Arg::num_events) > 0).then(|| wait(&it, Function::clWaitForEvents)),
                );
                self.map_around(
                    [Step::Call(it), after],
                    (pointer.region, range),
                    to.is_host(),
                    all,
                );
            }
            Action::CreateBuffer | Action::CreateImage if flags & cl::CL_MEM_USE_HOST_PTR == 0 => {
                let range = it.recorded.as_deref().and_then(host_pointer_range).unwrap_or_default();
                self.map_around([Step::Call(it)], (pointer.region, range), false, all);
            }
            _ => all.push(Step::Call(it)),
        }
    }

    fn map_around(
        &self,
        steps: impl IntoIterator<Item = Step>,
        (region, range): (Region, Range<u64>),
        writes: bool,
        all: &mut Vec<Step>,
    ) {
        match self.allocations.get(&region).filter(|_| !range.is_empty()) {
            None => all.extend(steps),
            Some(&context) if self.contexts.contains(&context) => {
                let (start, size) =
                    (Pointer { region, address: range.start }, range.end - range.start);
                all.push(Step::MapSvm(SvmAccess { context, start, size, writes }));
                all.extend(steps.into_iter().chain([Step::UnmapSvm]));
            }
            Some(_) => all.extend([Step::NeedFineGrain(NO_CONTEXT)].into_iter().chain(steps)),
        }
    }
}

/// The program's own map of fine-grained SVM only orders commands, and may stay open while kernels
/// run. A copy of one byte orders them alike, and leaves nothing mapped.
fn without_map(map: &Invocation, pointer: Pointer) -> Invocation {
    let mut copy = Invocation {
        values: map.values.clone(),
        recorded: map.recorded.clone(),
        command: map.command.clone(),
        condition: Condition::WithoutFineGrain,
        function: map.function,
        device: map.device,
        expected: map.expected,
        event: map.event,
        ..Invocation::default()
    };
    copy.convert(Function::clEnqueueSVMMemcpy);
    copy.set(Arg::size, Value::Int(1));
    let copy = copy.with(Arg::dst_ptr, Operand::Scratch(1));
    copy.with(Arg::src_ptr, Operand::Pointer(pointer)).because("in the place of a map or an unmap")
}

/// A wait for the queue or the wait list of an enqueue.
fn wait(enqueue: &Invocation, function: Function) -> Step {
    let mut wait = Invocation {
        function: enqueue.function,
        values: enqueue.values.clone(),
        device: enqueue.device,
        condition: Condition::WithoutFineGrain,
        expected: Expected::Anything,
        ..Invocation::default()
    };
    wait.convert(function);
    Step::Call(Box::new(wait))
}
