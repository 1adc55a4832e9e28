//! What a function does, beyond what the kinds of its parameters say.

use super::{Arg, Function};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Changes nothing.
    Query,
    /// Lists platforms or devices.
    Enumerate,
    /// Finds an extension's function.
    Lookup,
    /// Changes something in the driver that cltape need not follow.
    Plain,
    Retain,
    Release,
    SetCallback,

    CreateSubDevices,
    CreateContext,
    CreateQueue,
    SetQueueFlags,
    CreateBuffer,
    CreateSubBuffer,
    CreateImage,
    CreatePipe,
    CreateSampler,
    CreateSemaphore,
    /// Wraps an object from outside OpenCL.
    Import,
    Allocate(Heap),
    Free,

    CreateProgram,
    Build,
    Compile,
    Link,
    CreateKernels,
    CloneKernel,
    SetArg,
    SetExecInfo,

    CreateUserEvent,
    SetUserEvent,
    Wait,
    Finish,

    Enqueue(Work),
    CreateCommandBuffer,
    /// Adds work to a command buffer.
    Append(Work),
    /// Changes launches in a command buffer.
    Update,

    /// The function is from a later version of cltape.
    Unknown,
}

impl Action {
    pub const fn work(self) -> Option<Work> {
        match self {
            Self::Enqueue(work) | Self::Append(work) => Some(work),
            _ => None,
        }
    }

    /// Whether it is a question, which changes nothing. Programs expect some of these to fail.
    pub const fn only_asks(self) -> bool {
        matches!(self, Self::Query | Self::Enumerate | Self::Lookup)
    }

    /// Whether it asks for a buffer, an image, a pipe or shared memory. A sub-buffer is none.
    pub const fn creates_memory(self) -> bool {
        matches!(
            self,
            Self::CreateBuffer | Self::CreateImage | Self::CreatePipe | Self::Allocate(_)
        )
    }

    /// Whether it builds, compiles or links a program.
    pub const fn runs_compiler(self) -> bool {
        matches!(self, Self::Build | Self::Compile | Self::Link)
    }

    /// Why no trace can hold what it takes to do this again.
    pub const fn unreplayable(self) -> Option<&'static str> {
        match self {
            Self::Enqueue(Work::Native) => Some("a native kernel is code of the program itself"),
            Self::Unknown => Some("it was recorded by a later version of cltape"),
            _ => None,
        }
    }
}

/// What a command does on its queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Work {
    /// From the first place to the second. The extent is the `region` or `size` parameter.
    Copy(Place, Place),
    Fill(Place),
    Map(Place),
    Unmap,
    Migrate,
    Advise,
    FreeShared,
    Launch,
    Native,
    /// Runs a command buffer.
    Run,
    /// Takes imported memory over from its other user.
    Acquire,
    /// Gives it back.
    Relinquish,
    /// Signals semaphores.
    Signal,
    /// Waits for semaphores.
    Await,
    Marker,
    Barrier,
}

/// The parameters that locate one end of a transfer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// Buffer and offset.
    Buffer(Arg, Arg),
    /// Buffer, origin, row pitch and slice pitch.
    BufferRect(Arg, Arg, Arg, Arg),
    /// Image and origin.
    Image(Arg, Arg),
    /// Program and offset, for the global variable that the call names.
    Variable(Arg, Arg),
    /// A pointer, to the program's memory or to shared memory.
    Host(Arg),
    /// Pointer, origin, row pitch and slice pitch.
    HostRect(Arg, Arg, Arg, Arg),
    /// Pointer, row pitch and slice pitch, for the pixels of the call's `image`.
    HostPixels(Arg, Arg, Arg),
}

impl Place {
    /// Whether it is given by a pointer, and not by a memory object.
    pub const fn is_host(self) -> bool {
        matches!(self, Self::Host(_) | Self::HostRect(..) | Self::HostPixels(..))
    }

    /// The parameter that holds the object or the pointer.
    pub const fn base(self) -> Arg {
        match self {
            Self::Buffer(base, ..)
            | Self::BufferRect(base, ..)
            | Self::Image(base, ..)
            | Self::Variable(base, ..)
            | Self::Host(base)
            | Self::HostRect(base, ..)
            | Self::HostPixels(base, ..) => base,
        }
    }
}

/// Where memory that is known by its address comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Heap {
    Svm,
    UsmHost,
    UsmDevice,
    UsmShared,
}

impl Heap {
    /// Whether the host may read and write such memory without any call.
    pub const fn is_open_to_host(self, flags: u64) -> bool {
        match self {
            Self::Svm => flags & opencl_sys::CL_MEM_SVM_FINE_GRAIN_BUFFER != 0,
            Self::UsmHost | Self::UsmShared => true,
            Self::UsmDevice => false,
        }
    }

    /// The function that copies to and from such memory.
    pub const fn copier(self) -> Function {
        match self {
            Self::Svm => Function::clEnqueueSVMMemcpy,
            _ => Function::clEnqueueMemcpyINTEL,
        }
    }
}
