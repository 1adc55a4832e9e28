//! Memory that comes from outside OpenCL, by a descriptor, a handle or a pointer.
//!
//! Those mean something only in the recorded process. In another, the same number names another
//! file, so it must never reach a driver.

use opencl_sys as cl;

use crate::Args;
use crate::api::{Action, Arg};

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

/// `CL_MEM_EXT_HOST_PTR_QCOM`: the `host_ptr` leads to a descriptor, and not to the contents.
const DESCRIBED_HOST_POINTER: u64 = 1 << 29;

impl Args<'_> {
    /// Why no trace can hold what it takes to make this call again, as far as the call shows.
    pub fn unreplayable(self) -> Option<&'static str> {
        const EXTERNAL: &str =
            "it may name external memory, by a descriptor or a handle of the recorded process";
        let external = || names_external_memory(self).then_some(EXTERNAL);
        self.action().unreplayable().or_else(external)
    }
}

/// Whether a call may name such memory. Any vendor can add a kind of handle, so a property that
/// is not known counts as one.
fn names_external_memory(args: Args<'_>) -> bool {
    let can_import =
        matches!(args.action(), Action::CreateBuffer | Action::CreateImage | Action::Allocate(_));
    can_import && {
        let mut keys = args.get(Arg::properties).list().iter().step_by(2);
        keys.any(|key| !PLAIN_PROPERTIES.contains(&key.int()))
            || (args.int(Arg::flags) & DESCRIBED_HOST_POINTER != 0 && args.int(Arg::host_ptr) != 0)
    }
}
