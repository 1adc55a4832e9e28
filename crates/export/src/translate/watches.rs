//! The statements by which a rerun finds out whether a kernel writes anything.

use cltape_format::api::{Function, Heap};
use cltape_model::{Backing, Command};

use super::Translator;
use crate::Result;
use crate::code::{Code, Hole, code, string};
use crate::loops::Topic;

impl Translator<'_, '_, '_> {
    /// Goes right before a launch that could write fresh memory.
    pub(super) fn watch(&mut self, command: &Command) -> Result {
        let fresh = self.common.writers.fresh_outputs(command, &mut self.common.types);
        let queue = command.queue.and_then(|queue| self.variable(queue));
        let (Some(launch), Some(queue), [_, ..]) = (command.launches.first(), queue, &fresh[..])
        else {
            return Ok(());
        };
        let queue = if self.has_user_events() { code!("NULL") } else { code!("$", queue) };
        let head = code!("$, $", queue, string(launch.kernel.name.as_bytes()));
        let types = &mut self.common.types;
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
                    let copy = match heap {
                        Heap::Svm => Function::clEnqueueSVMMemcpy,
                        _ => Function::clEnqueueMemcpyINTEL,
                    };
                    self.look_up(&command.call, copy)?;
                    let size = Hole::Size.with(allocation.size.unwrap_or(0));
                    statements.extend(
                        self.shared_pointer(allocation.call.result().int()).map(|at| {
                            code!("watch_shared($, $, $, $);", head, at, size, copy.name())
                        }),
                    );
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
