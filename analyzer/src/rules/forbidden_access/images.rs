//! One image as both a kernel's source and its target.

use cltape_source::Direction;
use opencl_sys as cl;

use super::argument::{KernelArgument, quote};
use super::{Found, RULE, severity};
use crate::Finding;

const QUALIFIERS: [(u32, &str); 3] = [
    (cl::CL_KERNEL_ARG_ACCESS_READ_ONLY, "read_only"),
    (cl::CL_KERNEL_ARG_ACCESS_WRITE_ONLY, "write_only"),
    (cl::CL_KERNEL_ARG_ACCESS_READ_WRITE, "read_write"),
];

/// Holds an image against the earlier arguments of its launch.
pub(super) fn check(later: &KernelArgument, found: &mut Found) -> Option<()> {
    let KernelArgument { step, command, launch, .. } = *later;
    let image = later.object().filter(|_| later.is_image())?;
    let all = command.accesses.iter().filter_map(|it| KernelArgument::of(step, command, it));
    let mut same = all.filter(|other| {
        std::ptr::eq(other.launch, launch)
            && other.index < later.index
            && other.object() == Some(image)
    });
    let earlier = same.next()?;
    let [Some(first), Some(second)] = [&earlier, later].map(qualifier) else {
        return later.source().map_err(|reason| found.doubts.add(reason, launch)).map(drop).ok();
    };
    if first == second {
        return None;
    }
    let touches = [&earlier, later].map(|argument| {
        let directions = [Direction::Store, Direction::Load].into_iter();
        directions.map(|it| argument.touch(it)).find_map(Result::transpose)
    });
    let severity = severity(touches.iter().all(Option::is_some));
    found.repeats.add(later.offence("another argument", severity), || {
        let (name, [one, other]) = (&launch.kernel.name, [&earlier, later].map(|it| it.describe()));
        let message =
            format!("kernel `{name}` gets one image as its {first} {one} and its {second} {other}");
        let mut finding = Finding::new(&RULE, severity, message);
        finding.kernel = Some(name.to_string());
        let mut quotes = touches.iter().rev().flatten().flatten().filter_map(quote);
        (finding.source, finding.other_source) = (quotes.next(), quotes.next());
        finding.cite(step.site(&command.call), "launches it");
        finding.note("that is undefined even pixel by pixel, since reads may come from a cache");
        finding.with_help("write to a second image, or take it once, as `read_write`")
    });
    Some(())
}

/// Drivers give it by itself, and libclang as part of the type.
fn qualifier(argument: &KernelArgument) -> Option<&'static str> {
    let param = argument.param()?;
    let has = |&(code, word): &(u32, &str)| param.access == code || param.type_name.contains(word);
    QUALIFIERS.into_iter().find(has).map(|(_, word)| word)
}
