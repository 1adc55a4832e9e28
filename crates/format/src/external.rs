//! Memory, events and semaphores that come from outside OpenCL.
//!
//! A descriptor, a handle or a pointer names them, and means something only in the recorded
//! process. In another, the same number names another file, so it must never reach a driver. Such a
//! call is repeated in a plain form, or not at all.

use opencl_sys as cl;

use crate::api::{Action, Arg, Function, ObjectType, Origin, Returns, Work};
use crate::{Args, Call, Return, Value};

/// The properties of memory that are known to hold only a number.
const PLAIN_PROPERTIES: [u64; 8] = [
    cl::CL_MEM_FLAGS as u64,
    cl::CL_MEM_ALLOC_FLAGS_IMG,
    cl::CL_MEM_ALLOC_FLAGS_INTEL,
    cl::CL_MEM_ALLOC_BUFFER_LOCATION_INTEL,
    cl::CL_MEM_CHANNEL_INTEL as u64,
    cl::CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT,
    0x4218,  // CL_MEM_LOCALLY_UNCACHED_RESOURCE_INTEL
    0x10001, // CL_MEM_FLAGS_INTEL
];

/// Those of a semaphore that only queues signal and wait for. Early revisions list its devices by
/// the key for memory.
const PLAIN_SEMAPHORE_PROPERTIES: [u64; 3] = [
    cl::CL_SEMAPHORE_TYPE_KHR as u64,
    cl::CL_SEMAPHORE_DEVICE_HANDLE_LIST_KHR as u64,
    cl::CL_MEM_DEVICE_HANDLE_LIST_KHR,
];

/// `CL_MEM_EXT_HOST_PTR_QCOM`: the `host_ptr` leads to a descriptor, and not to the contents.
const DESCRIBED_HOST_POINTER: u64 = 1 << 29;

const KERNEL_ACCESS: u64 = cl::CL_MEM_READ_WRITE | cl::CL_MEM_WRITE_ONLY | cl::CL_MEM_READ_ONLY;

impl Args<'_> {
    /// Whether the call may name something outside OpenCL. Any vendor can add a kind of handle, so
    /// a property that is not known counts as one.
    pub fn is_external(self) -> bool {
        let has_other_than = |known: &[u64]| {
            let mut keys = self.get(Arg::properties).list().iter().step_by(2);
            keys.any(|key| !known.contains(&key.int()))
        };
        match self.action() {
            Action::Import | Action::Enqueue(Work::Acquire | Work::Relinquish) => true,
            Action::Query => self.function.spec().origin == Origin::Gl,
            Action::CreateSemaphore => has_other_than(&PLAIN_SEMAPHORE_PROPERTIES),
            Action::CreateBuffer | Action::CreateImage | Action::Allocate(_) => {
                has_other_than(&PLAIN_PROPERTIES)
                    || (self.int(Arg::flags) & DESCRIBED_HOST_POINTER != 0
                        && self.int(Arg::host_ptr) != 0)
            }
            _ => false,
        }
    }

    pub fn imports_memory(self) -> bool {
        let returns = self.function.spec().returns;
        matches!(returns, Returns::New(ObjectType::Mem) | Returns::Pointer) && self.is_external()
    }

    /// The function and the arguments that make a plain object like the one that was imported.
    /// `None` for any other call, and where the trace does not describe the memory.
    pub fn plain_creation(self, returned: &Return) -> Option<(Function, Vec<Value>)> {
        let (function, own) = match returned.output(self.function, Arg::errcode_ret).list() {
            [size] => (Function::clCreateBuffer, vec![size.clone()]),
            [format, desc] => (Function::clCreateImage, vec![format.clone(), desc.clone()]),
            _ => return None,
        };
        let flags = Value::Int(self.int(Arg::flags) & KERNEL_ACCESS);
        let head = [self.get(Arg::context).clone(), flags];
        Some((function, [&head[..], &own, &[Value::Null, Value::Null]].concat()))
    }
}

impl Call {
    /// See [`Args::plain_creation`].
    pub fn plain_creation(&self) -> Option<Self> {
        let returned = self.returned().filter(|_| self.args().imports_memory())?;
        let (function, values) = self.args().plain_creation(returned)?;
        Some(Self { values, ..self.converted(function) })
    }

    /// Why no trace can hold what it takes to make this call again, as far as the call shows.
    pub fn unreplayable(&self) -> Option<&'static str> {
        const UNSEEN: &str = "it imports memory from a graphics API or other external memory, \
                              whose contents the trace lacks";
        let is_unseen = || self.args().imports_memory() && self.plain_creation().is_none();
        self.action().unreplayable().or_else(|| is_unseen().then_some(UNSEEN))
    }
}
