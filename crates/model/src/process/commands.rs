//! Works out which memory a new command touches.

use std::cell::OnceCell;
use std::rc::Rc;

use cltape_format::Call;
use cltape_format::api::{Arg, Work};
use cltape_format::facts::KernelParam;
use cltape_format::layout::Layout;
use cltape_format::mappings::maps_contents;
use cltape_format::transfer::{Span, Transfer};
use opencl_sys::{CL_MEM_READ_ONLY, CL_MEM_WRITE_ONLY};
use smallvec::SmallVec;

use super::Process;
use crate::{Access, Allocation, Command, Kernel, Launch, Mode, Through};

impl Command {
    /// The command that `call` would make in the process as it is now.
    pub fn new(call: &Rc<Call>, work: Work, process: &Process) -> Self {
        let (args, objects) = (call.args(), &process.objects);
        let recorded = args.object(Arg::command_buffer).and_then(|id| objects.command_buffer(id));
        let queue = args.queue().or(recorded.and_then(|buffer| buffer.queue));
        let state = queue.and_then(|queue| objects.queue(queue));
        let mut command = Self {
            call: Rc::clone(call),
            work,
            queue,
            in_order: state.is_none_or(|queue| queue.in_order),
            device: state.and_then(|queue| queue.device),
            context: queue.and_then(|queue| objects.context_of(queue)),
            accesses: Vec::new(),
            launches: SmallVec::new(),
            position: OnceCell::new(),
        };
        let transfer = || Transfer::new(args, |id| objects.image(id));
        match work {
            Work::Copy(..) | Work::Fill(_) => {
                let transfer = transfer();
                command.touch(process, transfer.source(), Mode::Read);
                command.touch(process, transfer.destination(), Mode::Write);
            }
            Work::Map(_) => {
                let mode = if maps_contents(args) { Mode::Read } else { Mode::Place };
                command.touch(process, transfer().source(), mode);
            }
            Work::Unmap => {
                let mapping = process.mappings.ended_by(args).filter(|mapping| mapping.writable);
                command.touch(process, mapping.map(|mapping| mapping.extra.0), Mode::Write);
            }
            Work::Migrate | Work::Native => {
                let mode = if work == Work::Native { Mode::ReadWrite } else { Mode::Place };
                for id in args.get(Arg::mem_objects).objects() {
                    if let Some(mem) = objects.mem(id) {
                        command.touch_allocation(&mem.allocation, mem.whole(), mode);
                    }
                }
                for pointer in args.get(Arg::pointers).list().iter().chain([args.get(Arg::ptr)]) {
                    command.touch_shared(process, pointer.int(), mode);
                }
            }
            Work::Launch => {
                if let Some(kernel) = args.object(Arg::kernel).and_then(|id| objects.kernel(id)) {
                    command.launch(process, kernel);
                }
            }
            Work::Run => {
                for part in recorded.iter().flat_map(|buffer| &buffer.commands) {
                    let launch = command.launches.len();
                    command.accesses.extend(part.accesses.iter().map(|access| Access {
                        through: access.through.map(|through| Through { launch, ..through }),
                        ..access.clone()
                    }));
                    command.launches.extend(part.launches.iter().cloned());
                }
            }
            Work::Advise | Work::FreeShared | Work::Marker | Work::Barrier => {}
            Work::Acquire | Work::Relinquish | Work::Signal | Work::Await => {}
        }
        command
    }

    /// The same for a launch whose kernel is no longer as its object is.
    pub(super) fn of_kernel(call: &Rc<Call>, kernel: &Kernel, process: &Process) -> Self {
        let mut command = Self { work: Work::Launch, ..Self::new(call, Work::Marker, process) };
        command.launch(process, kernel);
        command
    }

    fn launch(&mut self, process: &Process, kernel: &Kernel) {
        // Thousands of launches may be pending, so none gets more room than it needs.
        self.accesses.reserve_exact(kernel.arguments.values().filter_map(|it| it.object).count());
        for (&index, argument) in kernel.arguments.iter() {
            let reached = match (argument.object, argument.set_by.args().int(Arg::arg_value)) {
                (Some(id), _) => process.objects.mem(id).map(|mem| {
                    (Rc::clone(&mem.allocation), mem.whole(), mem.flags, mem.offset, mem.image)
                }),
                (None, 0) => None,
                (None, pointer) => process.pointed_to(pointer).map(|(allocation, start)| {
                    let layout = allocation.whole();
                    (allocation, layout, 0, start, None)
                }),
            };
            let Some((allocation, Some(layout), flags, start, image)) = reached else { continue };
            let only_reads = kernel.param(index).is_some_and(KernelParam::only_reads);
            let mode = match flags {
                _ if only_reads || flags & CL_MEM_READ_ONLY != 0 => Mode::Read,
                _ if flags & CL_MEM_WRITE_ONLY != 0 => Mode::Write,
                _ => Mode::ReadWrite,
            };
            let through = Some(Through { launch: 0, index, start, image });
            self.accesses.push(Access { allocation: Some(allocation), layout, mode, through });
        }
        for &pointer in kernel.indirect.as_deref().unwrap_or_default() {
            self.touch_shared(process, pointer, Mode::ReadWrite);
        }
        self.launches.push(Launch::new(&self.call, kernel));
    }

    fn touch_shared(&mut self, process: &Process, pointer: u64, mode: Mode) {
        if let Some((shared, _)) = process.pointed_to(pointer) {
            self.touch_allocation(&shared, shared.whole(), mode);
        }
    }

    fn touch_allocation(&mut self, of: &Rc<Allocation>, layout: Option<Layout>, mode: Mode) {
        let allocation = Some(Rc::clone(of));
        self.accesses.extend(layout.map(|layout| Access {
            allocation,
            layout,
            mode,
            through: None,
        }));
    }

    fn touch(&mut self, process: &Process, span: Option<Span>, mode: Mode) {
        let access = span.and_then(|Span { mem, layout }| {
            let (allocation, layout) = match mem {
                Some(id) => {
                    let mem = process.objects.mem(id)?;
                    (Some(Rc::clone(&mem.allocation)), mem.place(layout)?)
                }
                None => match process.shared_at(layout.extent().start) {
                    Some((shared, offset)) => (Some(shared), layout.moved_to(offset)?),
                    None => (None, layout),
                },
            };
            Some(Access { allocation, layout, mode, through: None })
        });
        self.accesses.extend(access);
    }
}
