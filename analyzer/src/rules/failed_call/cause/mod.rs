//! Why a call failed, as far as the trace shows.

mod kernel;
mod memory;

use std::rc::Rc;

use cltape_format::api::{Action, Arg, Flags, Kind, ObjectType, names};
use cltape_format::{Call, Value};
use cltape_model::Stamp;
use cltape_model::text::{Count, indefinite, noun};
use opencl_sys as cl;

use super::RULE;
use super::meaning::meaning;
use super::nature::{Nature, may_report_fault};
use crate::handles::{parameters, rejected_kind};
use crate::run::{MergedRun, TraceStep};
use crate::{Finding, Severity, Site};
pub(super) use kernel::built_elsewhere;

const FAULT: &str = "an earlier command has probably failed";
const ERRORS_SHOWN: usize = 3;
/// The most characters that are quoted of a text from the trace.
const QUOTE_LENGTH: usize = 240;

/// Gives a better message from the kernel's source, where the driver does not tell enough.
type Refinement = Box<dyn FnOnce(&MergedRun) -> Option<String>>;

pub struct FailureCause {
    /// What it adds to the finding on the failure. Its message is to follow a colon.
    pub part: Finding,
    refinement: Option<Refinement>,
}

impl From<String> for FailureCause {
    fn from(text: String) -> Self {
        Self { part: Finding::new(&RULE, Severity::Error, text), refinement: None }
    }
}

impl FailureCause {
    pub fn of(step: &TraceStep, call: &Rc<Call>, code: i32, nature: Nature) -> Self {
        (bad_handle(step, call, code).or_else(|| bad_list(call)).map(Self::from))
            .or_else(|| (nature == Nature::Fault).then(|| in_flight(step, FAULT))?)
            .or_else(|| kernel::cause(step, call, code))
            .or_else(|| memory::cause(step, call, code))
            .unwrap_or_else(|| {
                let text = meaning(call, code) + &request(call, code).unwrap_or_default();
                let doubt = "the code may also report a fault of an earlier launch";
                let fault =
                    may_report_fault(code).then(|| in_flight(step, &format!("{text}; {doubt}")));
                fault.flatten().unwrap_or(text.into())
            })
    }

    pub fn cancelled(step: &TraceStep, by: Stamp) -> Self {
        Self::from("the program has cancelled the commands that it waits for".to_owned())
            .citing(Site::stamped(step.id, by), "fails a user event")
    }

    pub fn consult_source(&mut self, run: &MergedRun) {
        if let Some(text) = self.refinement.take().and_then(|refine| refine(run)) {
            self.part.message = text;
        }
    }

    fn refined_by(self, refine: impl FnOnce(&MergedRun) -> Option<String> + 'static) -> Self {
        Self { refinement: Some(Box::new(refine)), ..self }
    }

    fn citing(mut self, site: Site, role: &str) -> Self {
        self.part.cite(site, role);
        self
    }

    fn with_help(self, help: &str) -> Self {
        Self { part: self.part.with_help(help), ..self }
    }
}

/// The lines of a build log that name errors, or its first ones where none does.
pub(super) fn first_errors(log: &str) -> Vec<String> {
    let lines = || log.lines().map(str::trim).filter(|line| !line.is_empty());
    let is_error = |line: &&str| line.to_ascii_lowercase().contains("error");
    let has_errors = lines().any(|line| is_error(&line));
    lines().filter(|line| !has_errors || is_error(line)).take(ERRORS_SHOWN).map(quote).collect()
}

fn quote(text: &str) -> String {
    match text.char_indices().nth(QUOTE_LENGTH) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

fn bad_handle(step: &TraceStep, call: &Call, code: i32) -> Option<String> {
    let (kind, objects) = (rejected_kind(code)?, &step.process.objects);
    parameters(call).filter(|handle| handle.kind == kind).find_map(|handle| {
        let is_listed = matches!(call.args().get(handle.name), Value::List(_));
        let place =
            format!("{}`{}`", if is_listed { "an element of " } else { "" }, handle.name.name());
        let id = match handle.value {
            Value::Null => return Some(format!("{place} is null")),
            Value::Object(id) => *id,
            _ => return Some(format!("{place} is no handle that this process was seen to get")),
        };
        let object = objects.get(id)?;
        if object.state.kind() != kind {
            let [is, wanted] = [object.state.noun(), noun(kind)].map(indefinite);
            return Some(format!("{place} is {is}, and not {wanted}; it may be a stale handle"));
        }
        let device = objects.device_of(id).filter(|_| kind == ObjectType::Device)?;
        let own = objects.devices_of(objects.context_of(call.args().subject()?)?);
        let device = step.process.device(device).filter(|_| !own.contains(&device))?;
        Some(format!("{device} is not in the context"))
    })
}

/// A list of handles that disagrees with its length.
fn bad_list(call: &Call) -> Option<String> {
    let mut lists = call.function.spec().params.iter();
    lists.find_map(|param| {
        let (Kind::WaitList | Kind::Handles(..)) = param.kind else { return None };
        let counter = param.kind.counted_by()?;
        let (name, count) = (param.name.name(), call.args().int(counter));
        match (call.args().get(param.name), count) {
            (Value::Null, 0) if call.action() == Action::Wait => {
                Some("there is no event to wait for".into())
            }
            (Value::Null, 0) => None,
            (Value::Null, _) => {
                Some(format!("`{name}` is null, but said to have {}", Count(count, "element")))
            }
            (_, 0) => Some(format!("`{name}` is empty, and so must be null")),
            _ => None,
        }
    })
}

/// Kernels run after their enqueue has returned, and a later call reports the fault of any of them.
fn in_flight(step: &TraceStep, text: &str) -> Option<FailureCause> {
    let kernels = Some(step.process.in_flight()).filter(|kernels| !kernels.is_empty())?;
    let mut cause = FailureCause::from(format!("{text}, with {kernels} in flight")).with_help(
        "check the kernels in flight for accesses out of bounds; `cltape sanitize` names them",
    );
    cause.part.name_in_flight(step, kernels);
    Some(cause)
}

/// What the call asked for, where that tells one such failure from another.
fn request(call: &Call, code: i32) -> Option<String> {
    let args = call.args();
    let constant =
        |value| names::constant(value).map_or_else(|| format!("{value:#x}"), String::from);
    let has = |arg| call.function.position(arg).is_some();
    let what = match code {
        cl::CL_INVALID_BUILD_OPTIONS
        | cl::CL_INVALID_COMPILER_OPTIONS
        | cl::CL_INVALID_LINKER_OPTIONS => {
            format!("`{}`", quote(&args.get(Arg::options).text()))
        }
        cl::CL_IMAGE_FORMAT_NOT_SUPPORTED
        | cl::CL_INVALID_IMAGE_FORMAT_DESCRIPTOR
        | cl::CL_INVALID_OPERATION => {
            args.get(Arg::image_format).ints::<2>()?.map(constant).join(", ")
        }
        cl::CL_INVALID_QUEUE_PROPERTIES => names::flags(Flags::QueueFlags, args.queue_flags()),
        cl::CL_DEVICE_NOT_FOUND if has(Arg::device_type) => {
            names::flags(Flags::DeviceType, args.int(Arg::device_type))
        }
        cl::CL_INVALID_VALUE if has(Arg::param_name) => constant(args.int(Arg::param_name)),
        cl::CL_INVALID_VALUE if has(Arg::host_ptr) => {
            names::flags(Flags::MemFlags, args.int(Arg::flags))
        }
        _ => return None,
    };
    Some(format!(" ({what})"))
}
