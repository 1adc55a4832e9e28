//! Kernels: what the driver says of each, and which memory their arguments reach.

use std::sync::Arc;

use cltape_format::api::{Action, Arg, Function, Version};
use cltape_format::facts::{self, KernelDetails, KernelFigures, KernelParam};
use cltape_format::record::Fact;
use cltape_format::{ObjectId, Value};
use cltape_system::locks::lock;
use opencl_sys as cl;

use crate::commands::{Reach, Touched};
use crate::handles::Details;
use crate::intercept::Call;
use crate::programs;

/// # Safety
/// The driver must just have handed `handle` out.
pub unsafe fn adopt(call: &Call<'_>, handle: u64) -> ObjectId {
    let session = call.session;
    if call.action() == Action::CloneKernel {
        let reach = match call.details(Arg::kernel) {
            Details::Work(original) => original.copy(),
            _ => Reach::default(),
        };
        return session.handles.add(handle, Details::Work(Arc::new(reach)));
    }
    // SAFETY: passed on to the caller.
    let query = unsafe { call.query(Function::clGetKernelInfo, &[handle]) };
    let name = query.text(cl::CL_KERNEL_FUNCTION_NAME).unwrap_or_default();
    // Some libraries create their kernels anew for each launch.
    let program = match call.details(Arg::program) {
        Details::Program(program) => program,
        _ => Arc::default(),
    };
    let described = lock(&program.described).get(&name).cloned();
    let is_described = described.is_some();
    let mut details = (!is_described || session.emulation.is_some()).then(|| {
        // SAFETY: the driver has just made a kernel of this program.
        let builds = unsafe { programs::builds(&call.route, call.word(Arg::program)) };
        let built = builds.filter(|(_, status, _)| *status == cl::CL_BUILD_SUCCESS);
        let devices: Vec<_> = built.map(|(device, ..)| device).collect();
        let count = query.number(cl::CL_KERNEL_NUM_ARGS).unwrap_or(0);
        // SAFETY: the kernel keeps its program's devices alive.
        let (params, figures) =
            unsafe { (params(call, handle, count, &devices), figures(call, handle, &devices)) };
        KernelDetails { params, figures, emulated: false }
    });
    if let Some((emulation, details)) = session.emulation.as_ref().zip(details.as_mut()) {
        emulation.add_kernel(handle, call.word(Arg::program), details);
    }
    let details = details.filter(|_| !is_described);
    let only_reads = described.unwrap_or_else(|| {
        let params = details.iter().flat_map(|details| details.params.iter().flatten());
        params.map(KernelParam::only_reads).collect()
    });
    let reach = Reach::for_kernel(Arc::clone(&only_reads));
    let kernel = session.handles.add(handle, Details::Work(Arc::new(reach)));
    session.note(Fact::Kernel(facts::Kernel { kernel, name: name.clone(), details }));
    lock(&program.described).insert(name, only_reads);
    kernel
}

/// # Safety
/// `kernel` must be valid.
unsafe fn params(
    call: &Call<'_>,
    kernel: u64,
    count: u64,
    devices: &[u64],
) -> Option<Vec<KernelParam>> {
    // A loader calls a driver's slot unchecked, and a driver before OpenCL 1.2 has none for this.
    if !call.session.devices.are_all_since(Version(1, 2), devices) {
        return None;
    }
    // SAFETY: passed on to the caller.
    let query = |index| unsafe { call.query(Function::clGetKernelArgInfo, &[kernel, index]) };
    (0..count).map(|index| KernelParam::ask(&query(index))).collect()
}

/// # Safety
/// `kernel` and `devices` must be valid.
unsafe fn figures(call: &Call<'_>, kernel: u64, devices: &[u64]) -> Vec<KernelFigures> {
    let figures = devices.iter().filter_map(|&device| {
        // SAFETY: passed on to the caller.
        let query = unsafe { call.query(Function::clGetKernelWorkGroupInfo, &[kernel, device]) };
        Some(KernelFigures {
            device: call.session.handles.id(device)?,
            private_memory: query.number(cl::CL_KERNEL_PRIVATE_MEM_SIZE),
            local_memory: query.number(cl::CL_KERNEL_LOCAL_MEM_SIZE),
            max_group_size: query.number(cl::CL_KERNEL_WORK_GROUP_SIZE),
            group_size_multiple: query.number(cl::CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE),
            required_group_size: query
                .words(cl::CL_KERNEL_COMPILE_WORK_GROUP_SIZE)
                .filter(|sizes| sizes.iter().any(|&size| size != 0)),
        })
    });
    figures.collect()
}

/// Follows the pointers that a call has set.
pub fn after_set(call: &Call<'_>) {
    let Details::Work(reach) = call.details(Arg::kernel) else { return };
    const INDIRECT_ACCESS: [u32; 2] = [
        cl::CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL,
        cl::CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL,
    ];
    let param = call.word(Arg::param_name) as u32;
    let pointer = Touched::Pointer(call.word(Arg::arg_value));
    match call.values.last() {
        Some(Value::List(pointers)) => reach.set_indirect(pointers.iter().map(Value::int)),
        // No argument has this index.
        _ if INDIRECT_ACCESS.contains(&param) => reach.set(u64::MAX, None, Some(Touched::Anything)),
        _ if call.action() == Action::SetExecInfo => {}
        _ => reach.set(call.word(Arg::arg_index), None, Some(pointer)),
    }
}
