//! What a parameter or a result is. Capture, printing and replay are written once for each kind.

use super::{Arg, Function};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Uint,
    Int,
    Size,
    Bool,
    /// A constant with a name in the OpenCL headers.
    Enum,
    Bits(Flags),
    /// A pointer into the program's memory or into shared memory. The row's action says which
    /// bytes behind it matter.
    Address,
    /// A pointer that means nothing outside the program.
    Opaque,
    Callback(Notification),

    Handle(ObjectType),
    Handles(ObjectType, Arg),
    WaitList,
    SyncPoints,

    Text,
    Texts(Arg),
    Enums(Arg),
    Sizes(Arg),
    Addresses(Arg),
    /// Three sizes: an origin or a region. The origin of a level of detail may have a fourth.
    Triple,
    Bytes(Arg),
    /// Bytes that may be many, and so are stored by content.
    Blob(Arg),
    /// Pairs of 64-bit key and value, ended by a zero key.
    Properties,
    /// The same with pointer-sized elements, among which is a platform.
    ContextProperties,
    /// How to divide a device: a scheme, its figures, and a zero.
    Partition,
    BufferRegion,
    ImageFormat,
    ImageDesc,
    Color,
    Sources,
    Binaries,
    KernelArg,
    ExecInfo,
    /// See [`DispatchConfig`](crate::dispatch::DispatchConfig).
    DispatchConfigs,

    OutStatus,
    OutUint,
    OutUlong,
    OutSize,
    OutEvent,
    OutSyncPoint,
    OutHandles(ObjectType),
    /// Room for elements of this many bytes.
    OutArray(u8, Arg),
    /// Room for a query's answer.
    Answer,
}

impl Kind {
    /// The parameter that says how many elements this one points to.
    pub const fn counted_by(self) -> Option<Arg> {
        match self {
            Self::Handles(_, counter)
            | Self::Texts(counter)
            | Self::Enums(counter)
            | Self::Sizes(counter)
            | Self::Addresses(counter)
            | Self::Bytes(counter)
            | Self::Blob(counter)
            | Self::OutArray(_, counter) => Some(counter),
            Self::WaitList => Some(Arg::num_events),
            Self::SyncPoints => Some(Arg::num_sync_points),
            Self::DispatchConfigs => Some(Arg::num_configs),
            Self::Sources => Some(Arg::count),
            Self::Binaries => Some(Arg::num_devices),
            Self::KernelArg => Some(Arg::arg_size),
            Self::ExecInfo | Self::Answer => Some(Arg::param_value_size),
            Self::OutHandles(_) => Some(Arg::num_entries),
            _ => None,
        }
    }

    /// Whether the driver writes through this parameter.
    pub const fn is_output(self) -> bool {
        matches!(
            self,
            Self::OutStatus
                | Self::OutUint
                | Self::OutUlong
                | Self::OutSize
                | Self::OutEvent
                | Self::OutSyncPoint
                | Self::OutHandles(_)
                | Self::OutArray(..)
                | Self::Answer
        )
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Returns {
    Status,
    New(ObjectType),
    /// Mapped or shared memory.
    Pointer,
    EntryPoint,
    Void,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ObjectType {
    Platform,
    Device,
    Context,
    Queue,
    Mem,
    Sampler,
    Program,
    Kernel,
    Event,
    CommandBuffer,
    Semaphore,
}

impl ObjectType {
    pub fn noun(self) -> &'static str {
        self.row().0
    }

    pub fn c_type(self) -> &'static str {
        self.row().1
    }

    /// The function that gives up a reference to such an object.
    pub fn releaser(self) -> Option<Function> {
        self.row().2
    }

    fn row(self) -> (&'static str, &'static str, Option<Function>) {
        match self {
            Self::Platform => ("platform", "cl_platform_id", None),
            Self::Device => ("device", "cl_device_id", Some(Function::clReleaseDevice)),
            Self::Context => ("context", "cl_context", Some(Function::clReleaseContext)),
            Self::Queue => ("queue", "cl_command_queue", Some(Function::clReleaseCommandQueue)),
            Self::Mem => ("mem", "cl_mem", Some(Function::clReleaseMemObject)),
            Self::Sampler => ("sampler", "cl_sampler", Some(Function::clReleaseSampler)),
            Self::Program => ("program", "cl_program", Some(Function::clReleaseProgram)),
            Self::Kernel => ("kernel", "cl_kernel", Some(Function::clReleaseKernel)),
            Self::Event => ("event", "cl_event", Some(Function::clReleaseEvent)),
            Self::CommandBuffer => (
                "command-buffer",
                "cl_command_buffer_khr",
                Some(Function::clReleaseCommandBufferKHR),
            ),
            Self::Semaphore => {
                ("semaphore", "cl_semaphore_khr", Some(Function::clReleaseSemaphoreKHR))
            }
        }
    }
}

/// A family of bit flags.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flags {
    DeviceType,
    QueueFlags,
    MemFlags,
    MapFlags,
    MigrationFlags,
    /// One whose names the Khronos headers lack.
    VendorFlags,
}

/// A callback's signature.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Notification {
    ContextError,
    Destructor,
    Built,
    EventStatus,
    SvmFree,
}
