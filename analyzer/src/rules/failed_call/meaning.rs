//! What the specification says that an error code means, for when the trace shows no more.

use cltape_format::Call;
use cltape_format::api::{Action, Work};
use cltape_model::text::noun;
use opencl_sys as cl;

use crate::handles::rejected_kind;

pub(super) fn meaning(call: &Call, code: i32) -> String {
    match (for_action(call.action(), code).or(in_general(code)), rejected_kind(code)) {
        (Some(text), _) => text.to_owned(),
        (None, Some(kind)) => format!("the driver does not accept the {}", noun(kind)),
        (None, None) => "the code is an extension's or the vendor's own".to_owned(),
    }
}

fn for_action(action: Action, code: i32) -> Option<&'static str> {
    use Action::{Build, Compile, CreateBuffer, CreateImage, CreateSubBuffer, Enqueue, Query};
    use cl::{CL_INVALID_OPERATION, CL_INVALID_VALUE};
    Some(match (action, code) {
        (Query, CL_INVALID_VALUE) => {
            "the driver does not know the query, or has too little room to answer"
        }
        (CreateBuffer | CreateImage, CL_INVALID_VALUE) => "the flags are not valid together",
        (CreateSubBuffer, CL_INVALID_VALUE) => "the region or the flags do not fit the parent",
        (CreateSubBuffer, cl::CL_INVALID_MEM_OBJECT) => {
            "the parent is no buffer, or is a sub-buffer"
        }
        // PoCL gives this code for a format that it lacks.
        (CreateImage, CL_INVALID_OPERATION) => "no device of the context has such images",
        (Action::CreateSubDevices, CL_INVALID_VALUE) => "the device cannot be divided in this way",
        (Build | Compile, CL_INVALID_OPERATION) => {
            "the program still has kernels or a build under way, or has nothing to build from"
        }
        (Action::Link, CL_INVALID_OPERATION) => "an input is not compiled for each of the devices",
        (Action::SetUserEvent, CL_INVALID_VALUE) => {
            "the status is neither CL_COMPLETE nor negative"
        }
        (Action::SetUserEvent, CL_INVALID_OPERATION) => "the event's status has been set before",
        (Action::SetUserEvent, cl::CL_INVALID_EVENT) => "the event is no user event",
        (Enqueue(Work::Unmap), CL_INVALID_VALUE) => "the pointer is not from a map of this object",
        (Enqueue(Work::Launch), cl::CL_OUT_OF_RESOURCES) => {
            "the kernel needs more registers, local memory or arguments than the device has"
        }
        _ => return None,
    })
}

fn in_general(code: i32) -> Option<&'static str> {
    Some(match code {
        cl::CL_SUCCESS => {
            "the device lacks such memory or the room, or the size or alignment is not valid"
        }
        cl::CL_DEVICE_NOT_FOUND => "the platform has no device of this type",
        cl::CL_DEVICE_NOT_AVAILABLE => "the device is not available now",
        cl::CL_COMPILER_NOT_AVAILABLE => "the device has no compiler",
        cl::CL_LINKER_NOT_AVAILABLE => "the device has no linker",
        cl::CL_MEM_OBJECT_ALLOCATION_FAILURE => "the driver found no room for a buffer or an image",
        cl::CL_OUT_OF_RESOURCES => "the driver ran out of something on the device",
        cl::CL_OUT_OF_HOST_MEMORY => "the driver ran out of something on the host",
        cl::CL_PROFILING_INFO_NOT_AVAILABLE => {
            "the queue lacks CL_QUEUE_PROFILING_ENABLE, or the event is no finished command's"
        }
        cl::CL_MEM_COPY_OVERLAP => "the source and the destination overlap",
        cl::CL_IMAGE_FORMAT_MISMATCH => "the two images have different formats",
        cl::CL_IMAGE_FORMAT_NOT_SUPPORTED => "the device does not have the image's format",
        cl::CL_BUILD_PROGRAM_FAILURE => "the program does not build",
        cl::CL_COMPILE_PROGRAM_FAILURE => "the program does not compile",
        cl::CL_LINK_PROGRAM_FAILURE => "the programs do not link",
        cl::CL_MAP_FAILURE => "the driver could not map the region",
        cl::CL_MISALIGNED_SUB_BUFFER_OFFSET => {
            "a sub-buffer's origin is not aligned for the device"
        }
        cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST => {
            "a command that it waits for has failed"
        }
        cl::CL_DEVICE_PARTITION_FAILED | cl::CL_INVALID_DEVICE_PARTITION_COUNT => {
            "the device cannot be divided in this way"
        }
        cl::CL_KERNEL_ARG_INFO_NOT_AVAILABLE => {
            "the program was not built with -cl-kernel-arg-info"
        }
        cl::CL_INVALID_VALUE => "a size, an offset, a flag or a pointer is not valid",
        cl::CL_INVALID_DEVICE_TYPE => "there is no such type of device",
        cl::CL_INVALID_QUEUE_PROPERTIES => "the device does not have queues with these properties",
        cl::CL_INVALID_HOST_PTR => "the host pointer does not go with the flags",
        cl::CL_INVALID_IMAGE_FORMAT_DESCRIPTOR => "the image's format is not valid",
        cl::CL_INVALID_IMAGE_DESCRIPTOR => "the image's type, sizes or pitches are not valid",
        cl::CL_INVALID_IMAGE_SIZE => "the image is larger than the device allows",
        cl::CL_INVALID_BINARY => "the binary is not for this device or this version of the driver",
        cl::CL_INVALID_BUILD_OPTIONS
        | cl::CL_INVALID_COMPILER_OPTIONS
        | cl::CL_INVALID_LINKER_OPTIONS => "the driver does not accept the options",
        cl::CL_INVALID_PROGRAM_EXECUTABLE => "the program has not been built for the device",
        cl::CL_INVALID_KERNEL_NAME => "the program has no kernel of this name",
        cl::CL_INVALID_KERNEL_DEFINITION => "the kernel's parameters differ between the devices",
        cl::CL_INVALID_ARG_INDEX => "the kernel has no argument of this index",
        cl::CL_INVALID_ARG_VALUE => "the value does not suit the parameter",
        cl::CL_INVALID_ARG_SIZE => "the size is not that of the parameter's type",
        cl::CL_INVALID_KERNEL_ARGS => "an argument has not been set",
        cl::CL_INVALID_WORK_DIMENSION => "the device does not have this number of dimensions",
        cl::CL_INVALID_WORK_GROUP_SIZE | cl::CL_INVALID_WORK_ITEM_SIZE => {
            "the local size is not one that the kernel and the device allow"
        }
        cl::CL_INVALID_GLOBAL_OFFSET => "the offset and the global size pass the device's range",
        cl::CL_INVALID_GLOBAL_WORK_SIZE => "the global size is missing, zero or too large",
        cl::CL_INVALID_OPERATION => "the device or the object does not allow this",
        cl::CL_INVALID_GL_OBJECT | cl::CL_INVALID_MIP_LEVEL => "the OpenGL object cannot be shared",
        cl::CL_INVALID_BUFFER_SIZE | cl::CL_INVALID_PIPE_SIZE => {
            "the size is zero, or more than the device allows"
        }
        cl::CL_INVALID_PROPERTY => {
            "a property is unknown, repeated or has a value that is not valid"
        }
        cl::CL_INVALID_SPEC_ID => "the module has no specialization constant of this id",
        cl::CL_MAX_SIZE_RESTRICTION_EXCEEDED => "the size is more than the module allows",
        cl::CL_PLATFORM_NOT_FOUND_KHR => "the loader found no driver",
        _ => return None,
    })
}
