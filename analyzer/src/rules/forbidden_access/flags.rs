//! Stores to read-only memory, and loads from write-only memory.

use cltape_format::api::Heap;
use cltape_model::Backing;
use cltape_model::text::indefinite;
use cltape_source::Direction;
use opencl_sys::{CL_MEM_READ_ONLY, CL_MEM_WRITE_ONLY};

use super::argument::KernelArgument;
use super::{Found, severity};
use crate::Site;

const FORBIDDING: [(u64, &str, Direction); 2] = [
    (CL_MEM_READ_ONLY, "CL_MEM_READ_ONLY", Direction::Store),
    (CL_MEM_WRITE_ONLY, "CL_MEM_WRITE_ONLY", Direction::Load),
];

pub(super) fn check(argument: &KernelArgument, found: &mut Found) -> Option<()> {
    let (step, allocation, mem) = (argument.step, argument.access.allocation()?, argument.mem());
    let flags = match mem {
        Some(mem) => mem.flags,
        None if allocation.backing == Backing::Shared(Heap::Svm) => allocation.flags,
        None => return None,
    };
    let (flag, name, direction) = FORBIDDING.into_iter().find(|(flag, ..)| flags & flag != 0)?;
    let touch = argument.touch(direction);
    let touch = touch.map_err(|reason| found.doubts.add(reason, argument.launch)).ok()??;
    let severity = severity(touch.is_certain && !touch.follows_store);
    found.repeats.add(argument.offence(name, severity), || {
        let noun = mem.map_or(allocation.backing.noun(), |mem| mem.noun());
        let memory = format!("{} with {name}", indefinite(noun));
        let mut finding = argument.finding(Some(&touch), &memory, severity);
        if allocation.flags & flag != 0 {
            let role = format!("creates the {} with that flag", allocation.backing.noun());
            finding.cite(step.site(&allocation.call), role);
        }
        let object = argument.object().and_then(|id| step.process.objects.get(id));
        if let Some(created) = object.and_then(|object| object.created) {
            finding.cite(Site::stamped(step.id, created), format!("creates the {noun}"));
        }
        finding.note(match direction {
            Direction::Store => "that is undefined: a driver may drop the store, or fault",
            Direction::Load if touch.follows_store => {
                "that is undefined, even where the kernel has stored the value itself"
            }
            Direction::Load => "that is undefined: a driver need not give the device the contents",
        });
        finding
            .with_help("create it with CL_MEM_READ_WRITE; the flags speak of kernels, not the host")
    });
    Some(())
}
