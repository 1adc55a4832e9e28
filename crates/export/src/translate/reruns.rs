//! The statements by which reruns find out which bytes no kernel writes.

use cltape_format::api::{Function, Heap};
use cltape_format::{Call, ObjectId};
use cltape_model::{Access, Backing, Command, DeviceId};
use cltape_plan::Region;

use super::Translator;
use crate::Result;
use crate::code::{Code, Hole, code, string};
use crate::loops::Topic;

/// With less than this left over by the program, reruns have room enough.
const WORTH_RELEASING: u64 = 64 << 20;

impl Translator<'_, '_, '_> {
    pub fn fill_in_rerun(&mut self, access: &Access, queue: ObjectId) -> Result {
        let device = self.objects().device_of(queue);
        let both = access.allocation().zip(self.variable(queue)).filter(|_| self.life.has_results);
        let Some((allocation, queue)) = both else { return Ok(()) };
        let (call, size) = (&allocation.call, Hole::Size.with(access.layout.bytes()));
        let statement = match allocation.backing {
            Backing::Shared(heap) => {
                let fill = match heap {
                    Heap::Svm => Function::clEnqueueSVMMemFill,
                    _ => Function::clEnqueueMemFillINTEL,
                };
                self.look_up(device, fill)?;
                code!("FILL_IN_RERUN($, $, $, $);", fill.name(), queue, self.result_of(call), size)
            }
            _ => code!("fill_in_rerun($, $);", queue, self.handle(call.result())),
        };
        self.emit(self.topic, statement);
        self.own.script.move_before_arguments();
        Ok(())
    }

    fn result_of(&self, allocation: &Call) -> Code {
        self.address(Region::Result(allocation.number), allocation.result().int())
    }

    /// Reruns happen in the same process, where what the program never released still takes room.
    pub fn make_room_for_reruns(&mut self) {
        let objects = self.objects();
        let mut left: Vec<_> = (self.own.handles.variables.iter())
            .filter_map(|(&id, &variable)| Some((id, variable, objects.mem(id)?.size)))
            .collect();
        if left.iter().fold(0, |sum: u64, (.., size)| sum.saturating_add(*size)) < WORTH_RELEASING {
            return;
        }
        left.sort_by_key(|(id, ..)| *id);
        let early = "// Reruns need the memory that the program left.\nif (!has_differences())\n    return;";
        self.emit(Topic::Setup, code!(early));
        for (id, variable, _) in left {
            for _ in 0..objects.get(id).map_or(0, |mem| mem.references) {
                self.emit(Topic::Setup, code!("clReleaseMemObject($);", variable));
            }
        }
    }

    /// Goes right before a launch that could write fresh memory.
    pub fn watch(&mut self, command: &Command, device: Option<DeviceId>) -> Result {
        let fresh = self.shared.writers.fresh_outputs(command, &self.shared.types);
        let queue = command.queue.and_then(|queue| self.variable(queue));
        let (Some(launch), Some(queue), [_, ..]) = (command.launches.first(), queue, &fresh[..])
        else {
            return Ok(());
        };
        let queue = if self.process.has_user_events() { code!("NULL") } else { code!("$", queue) };
        let head = code!("$, $", queue, string(launch.kernel.name.as_bytes()));
        let types = &self.shared.types;
        let mut outputs: Vec<_> =
            command.allocations().filter(|(_, access)| types.may_write(command, access)).collect();
        outputs.sort_by_key(|(allocation, _)| !fresh.contains(&allocation.call.number));

        let (mut objects, mut statements) = (Vec::new(), Vec::new());
        for (allocation, access) in outputs {
            match allocation.backing {
                Backing::Buffer | Backing::Image => {
                    let argument = command.argument_of(access);
                    let object = argument.and_then(|(it, at)| it.kernel.arguments.get(&at)?.object);
                    objects.extend(object.and_then(|id| Some(code!("$", self.variable(id)?))));
                }
                Backing::Shared(heap) => {
                    self.look_up(device, heap.copier())?;
                    let size = Hole::Size.with(allocation.size.unwrap_or(0));
                    let (at, copy) = (self.result_of(&allocation.call), heap.copier().name());
                    statements.push(code!("watch_shared($, $, $, $);", head, at, size, copy));
                }
                Backing::Pipe => {}
            }
        }
        if !objects.is_empty() {
            statements.insert(0, code!("WATCH_IN_RERUN($, $);", head, Code::list(objects)));
        }
        statements.into_iter().for_each(|statement| self.emit(Topic::Launch, statement));
        Ok(())
    }
}
