//! What kind of failure an error code is, for the function that returned it.

use cltape_format::Call;
use cltape_format::api::{Action, Arg, Function, Returns};
use cltape_model::residency::ran_out_of_memory;
use opencl_sys as cl;

use crate::handles::{is_wait, rejected_kind};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nature {
    /// A question that most programs ask, and to which "no" is an ordinary answer.
    Routine,
    /// Another way to find out what the driver can do.
    Probe,
    /// The program itself failed the user event that the commands waited for.
    Cancelled,
    /// The recorded device lacked the room, and the trace is judged against another.
    OutOfScope,
    /// A query or a release of what is no object. It changes nothing.
    Futile,
    /// A request that another device or driver might grant.
    Refused,
    /// The call reports that an earlier command has failed.
    Fault,
    /// The specification forbids the call.
    Invalid,
}

pub(super) fn cancels(call: &Call) -> bool {
    call.action() == Action::SetUserEvent && (call.args().int(Arg::execution_status) as i32) < 0
}

/// Whether drivers report with this code that a command has failed on the device. NVIDIA's also
/// calls the queue invalid, or returns -9999.
pub(super) fn may_report_fault(code: i32) -> bool {
    use cl::{CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST as ABORTED, CL_OUT_OF_RESOURCES};
    matches!(code, ABORTED | CL_OUT_OF_RESOURCES | cl::CL_INVALID_COMMAND_QUEUE | -9999)
}

/// Whether a larger device might not have failed.
pub(super) fn is_out_of_room(call: &Call, code: i32) -> bool {
    ran_out_of_memory(call)
        || matches!(code, cl::CL_SUCCESS | cl::CL_INVALID_BUFFER_SIZE | cl::CL_INVALID_IMAGE_SIZE)
}

/// Whether a call can do nothing with a missing result but complain.
pub(super) fn is_inert(call: &Call) -> bool {
    matches!(call.action(), Action::Query | Action::Release)
}

impl Nature {
    pub fn of(call: &Call, code: i32) -> Self {
        use cl::{CL_INVALID_OPERATION, CL_INVALID_VALUE};
        let (args, is_bad_handle) = (call.args(), rejected_kind(code).is_some());
        // A queue, or the length of a wait list.
        let has_subject =
            args.values.first().is_some_and(|it| it.object().is_some() || it.int() != 0);
        let creates = matches!(call.function.spec().returns, Returns::New(_));
        match (call.action(), code) {
            (Action::Enumerate, _)
            | (Action::CreateContext, cl::CL_DEVICE_NOT_FOUND | cl::CL_INVALID_PLATFORM)
            | (Action::CreateContext, cl::CL_INVALID_DEVICE_TYPE) => Self::Routine,
            (Action::Query, _) if is_routine_query(call.function) && !is_bad_handle => {
                Self::Routine
            }
            // Programs ask in this way whether a handle is valid, and for the default platform.
            (Action::Query, cl::CL_INVALID_PLATFORM) => Self::Routine,
            _ if is_inert(call) && is_bad_handle => Self::Futile,
            _ if is_wait(call) && may_report_fault(code) && has_subject => Self::Fault,
            (_, cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) => Self::Fault,
            _ if is_bad_handle => Self::Invalid,
            (Action::Query | Action::CreateSubDevices, _)
            | (Action::CreateImage, cl::CL_IMAGE_FORMAT_NOT_SUPPORTED | CL_INVALID_OPERATION)
            | (Action::CreateImage, cl::CL_INVALID_IMAGE_FORMAT_DESCRIPTOR) => Self::Probe,
            (_, cl::CL_INVALID_BUFFER_SIZE) if args.int(Arg::size) == 0 => Self::Invalid,
            (Action::Import | Action::SetExecInfo | Action::SetQueueFlags | Action::Plain, _)
            | (Action::CreateQueue | Action::CreateProgram, CL_INVALID_VALUE) => Self::Refused,
            (_, CL_INVALID_OPERATION) if creates => Self::Refused,
            _ if code <= OF_VENDORS || REFUSALS.contains(&code) => Self::Refused,
            _ => Self::Invalid,
        }
    }
}

fn is_routine_query(function: Function) -> bool {
    matches!(
        function,
        Function::clGetPlatformInfo | Function::clGetDeviceInfo | Function::clGetKernelArgInfo
    )
}

/// Codes from this one down are those of extensions and vendors.
const OF_VENDORS: i32 = -1000;

const REFUSALS: &[i32] = &[
    cl::CL_SUCCESS,
    cl::CL_DEVICE_NOT_AVAILABLE,
    cl::CL_COMPILER_NOT_AVAILABLE,
    cl::CL_LINKER_NOT_AVAILABLE,
    cl::CL_MEM_OBJECT_ALLOCATION_FAILURE,
    cl::CL_OUT_OF_RESOURCES,
    cl::CL_OUT_OF_HOST_MEMORY,
    cl::CL_MAP_FAILURE,
    cl::CL_BUILD_PROGRAM_FAILURE,
    cl::CL_COMPILE_PROGRAM_FAILURE,
    cl::CL_LINK_PROGRAM_FAILURE,
    cl::CL_INVALID_BINARY,
    cl::CL_INVALID_BUILD_OPTIONS,
    cl::CL_INVALID_COMPILER_OPTIONS,
    cl::CL_INVALID_LINKER_OPTIONS,
    cl::CL_INVALID_QUEUE_PROPERTIES,
    cl::CL_INVALID_PROPERTY,
    cl::CL_INVALID_KERNEL_NAME,
    cl::CL_INVALID_WORK_GROUP_SIZE,
    cl::CL_INVALID_WORK_ITEM_SIZE,
    cl::CL_INVALID_BUFFER_SIZE,
    cl::CL_INVALID_IMAGE_SIZE,
];
