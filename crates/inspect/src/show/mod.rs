//! One launch, with the data of its arguments.

mod argument;
mod array;
mod filling;
mod picture;
mod statistics;
mod text;

use std::ops::RangeInclusive;
use std::rc::Rc;

use cltape_edit::MemoryState;
use cltape_format::api::{Arg, names};
use cltape_format::notes::DeviceName;
use cltape_model::callers::{Caller, Callers};
use cltape_model::text::list;
use cltape_model::{ArgumentKind, Command, Element, TypedParam};
use cltape_source::Inspector;
use serde::Serialize;

use crate::launches::{FoundLaunch, LaunchName};
use crate::{Error, NO_DATA, Replayer, Result};
pub use argument::ArgumentView;
pub use array::Array;
pub use picture::SOFTWARE;

pub struct ShowOptions<'a> {
    pub launch: &'a LaunchName,
    /// An argument's name or index. Without one, all are shown.
    pub argument: Option<&'a str>,
    pub before: bool,
    pub elements: Option<RangeInclusive<u64>>,
    /// The type to read memory as, with its name.
    pub read_as: Option<&'a (String, Element)>,
}

#[derive(Debug, Serialize)]
pub struct LaunchView {
    pub launch: u64,
    call: u64,
    kernel: String,
    pub global_size: Vec<u64>,
    local_size: Option<Vec<u64>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    global_offset: Vec<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<Caller>,
    /// Whether memory is shown as it was before the launch.
    before: bool,
    pub arguments: Vec<ArgumentView>,
    notes: Vec<String>,
    /// Why the contents of some arguments are not there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing: Option<String>,
}

pub fn show(replayer: Replayer<'_>, options: &ShowOptions<'_>) -> Result<LaunchView> {
    let trace = replayer.trace;
    let inspector = Inspector::new(&replayer.options.compiler);
    let (mut view, command, recorded_on, has_data) = options.launch.find(trace, |found| {
        let mut view = LaunchView::new(found, &found.params(trace, &inspector), options);
        let (process, stack) = (found.process_number, found.command.call.stack);
        let callers = Callers::of(trace, |own, at| (own, Some(at)) == (process, stack));
        view.host = callers.get(process, stack).cloned();
        let device = found.device().map(|device| DeviceName::of(&device.info)).unwrap_or_default();
        (view, Rc::clone(found.command), device, !found.process.facts.no_data)
    })?;
    options.argument.map_or(Ok(()), |name| view.keep_only(name))?;
    if view.arguments.iter().all(|argument| argument.memory.is_none()) {
        if options.read_as.is_some() || options.elements.is_some() {
            return Err(Error::Request("--as and --elements are for a buffer or an image".into()));
        }
        return Ok(view);
    } else if !has_data {
        return Ok(LaunchView { missing: Some(NO_DATA.to_owned()), ..view });
    }
    // Reading a source takes a while, so only the kernels that touch what is shown are asked.
    let memories = view.arguments.iter().flat_map(|argument| &argument.memory);
    let shown: Vec<_> = memories.map(|memory| memory.range.allocation.call.number).collect();
    let calls = command.call.number..=command.call.number;
    let state = MemoryState::around(trace, calls, |command, access, process| {
        match access.allocation().is_some_and(|allocation| shown.contains(&allocation.call.number))
        {
            true => inspector.may_write(trace, command, access, process),
            false => access.mode.writes(),
        }
    });
    view.note_course(&command, &state);
    let recorded_on = trace.reference().map_or(recorded_on, |reference| reference.device);
    view.fill(replayer, &state, &recorded_on, options)?;
    Ok(view)
}

impl LaunchView {
    fn new(found: FoundLaunch<'_>, params: &[TypedParam], options: &ShowOptions<'_>) -> Self {
        let FoundLaunch { launch, command, .. } = found;
        let offsets = launch.call.args().get(Arg::global_work_offset).list().iter();
        let mut global_offset: Vec<_> = offsets.map(|offset| offset.int()).collect();
        if global_offset.iter().all(|&offset| offset == 0) {
            global_offset.clear();
        }
        let describe = |(&index, argument)| {
            let param = params.get(index as usize);
            let kind = ArgumentKind::of(argument, param, &found.process.objects);
            ArgumentView::new(found, index, &kind, param, options.read_as)
        };
        Self {
            launch: launch.number,
            call: command.call.number,
            kernel: launch.kernel.name.to_string(),
            global_size: launch.global_size(),
            local_size: launch.local_size(),
            global_offset,
            host: None,
            before: options.before,
            arguments: launch.kernel.arguments.iter().map(describe).collect(),
            notes: Vec::new(),
            missing: None,
        }
    }

    fn keep_only(&mut self, name: &str) -> Result {
        let names = list(self.arguments.iter().map(|it| format!("`{}`", it.name)), 64);
        let by_name = self.arguments.iter().find(|it| it.name == name).map(|it| it.index);
        let index = by_name.or(name.trim_start_matches("arg").parse().ok());
        self.arguments.retain(|argument| Some(argument.index) == index);
        if !self.arguments.is_empty() {
            return Ok(());
        }
        let names = if names.is_empty() { "none".to_owned() } else { names };
        Err(Error::Request(format!(
            "kernel `{}` has no argument `{name}`; it has {names}",
            self.kernel
        )))
    }

    /// Says where "before" and "after" do not mean this launch alone.
    fn note_course(&mut self, command: &Command, state: &MemoryState) {
        if command.launches.len() > 1 {
            let count = command.launches.len();
            self.notes.push(format!(
                "it is one of {count} launches of a command buffer, which run as one"
            ));
        }
        let idle = match (command.call.error(), &state.after) {
            (Some(error), _) => format!("the driver refused it with {}", names::status(error)),
            (None, None) => "it waits for a user event that is never set".to_owned(),
            (None, Some(_)) => return,
        };
        self.notes.push(format!("the launch never ran: {idle}"));
        self.before = true;
    }
}
