//! What a launch needs: a size of work-group, local memory and constant buffers.

use std::collections::BTreeMap;

use cltape_format::Value;
use cltape_format::api::{Arg, Version};
use cltape_format::device_limits::{Exceeded, Limit, Limits, asks_for_local_memory, group_of};
use cltape_format::facts::KernelDetails;
use cltape_system::locks::lock;
use opencl_sys as cl;

use super::compiler::has_source;
use super::devices::PhysicalDevice;
use super::{Admission, Emulation};
use crate::intercept::Call;
use crate::programs;
use crate::session::Session;

#[derive(Clone)]
pub struct KernelNeeds {
    /// Of its own variables, without its arguments.
    local_memory: u64,
    required_group_size: Option<Vec<u64>>,
    /// Empty where the driver gives no argument info.
    address_spaces: Vec<u32>,
    /// The sizes of its `local` arguments, by index.
    locals: BTreeMap<u64, u64>,
    /// The sizes of the buffers in its `constant` arguments, by index.
    constants: BTreeMap<u64, u64>,
}

impl KernelNeeds {
    fn check(&self, local_size: &Value, device: &PhysicalDevice) -> Result<(), Exceeded> {
        let is_required = self.required_group_size.is_some();
        let limits = if is_required { &device.required_limits } else { &device.limits };
        limits.check_group(group_of(local_size, self.required_group_size.as_deref()))?;
        limits.check_local_memory(self.local_memory, self.locals.values().copied())?;
        limits.check_constants(self.constants.values().copied())
    }
}

impl Emulation {
    /// Turns the description of a new kernel into that on the emulated devices.
    pub fn add_kernel(&self, handle: u64, program: u64, details: &mut KernelDetails) {
        details.emulated = true;
        let is_doubled = self.devices_of(program).iter().any(|device| device.doubles_local_memory);
        for figures in &mut details.figures {
            let limits = self.limits_for(figures.required_group_size.is_some());
            limits.tighten(Limit::GroupSize, figures.max_group_size.as_mut_slice());
            if is_doubled {
                figures.local_memory = figures.local_memory.map(|bytes| bytes / 2);
            }
        }
        let figures = || details.figures.iter();
        let kernel = KernelNeeds {
            local_memory: figures().filter_map(|figures| figures.local_memory).min().unwrap_or(0),
            required_group_size: figures().find_map(|figures| figures.required_group_size.clone()),
            address_spaces: details.params.iter().flatten().map(|p| p.address_space).collect(),
            locals: BTreeMap::new(),
            constants: BTreeMap::new(),
        };
        lock(&self.kernels).insert(handle, kernel);
    }

    fn limits_for(&self, requires_size: bool) -> &Limits {
        if requires_size { &self.orders.required_limits } else { &self.orders.limits }
    }

    /// The device's own for a handle that is no kernel.
    pub(super) fn limits_of_kernel(&self, handle: u64) -> &Limits {
        let kernels = lock(&self.kernels);
        self.limits_for(kernels.get(&handle).is_some_and(|it| it.required_group_size.is_some()))
    }

    pub(super) fn clone_kernel(&self, handle: u64, original: u64) {
        let mut kernels = lock(&self.kernels);
        match kernels.get(&original).cloned() {
            Some(kernel) => kernels.insert(handle, kernel),
            None => kernels.remove(&handle),
        };
    }

    /// Follows a `clSetKernelArg` whose value is `handle`, or null.
    #[cold]
    pub fn set_argument(&self, session: &Session, words: [u64; 4], handle: u64) {
        let [kernel, index, size, value] = words;
        let buffer_size = session.handles.details(handle).mem().and_then(|mem| mem.size);
        let mut kernels = lock(&self.kernels);
        let Some(kernel) = kernels.get_mut(&kernel) else { return };
        match kernel.address_spaces.get(index as usize).copied() {
            Some(cl::CL_KERNEL_ARG_ADDRESS_CONSTANT) => {
                kernel.constants.insert(index, buffer_size.unwrap_or(0))
            }
            space if value == 0 && asks_for_local_memory(space, size) => {
                kernel.locals.insert(index, size)
            }
            _ => kernel.locals.remove(&index),
        };
    }

    pub(super) fn check_launch(&self, call: &Call<'_>) -> Admission {
        let (devices, kernels) = (self.devices_of(call.queue()), lock(&self.kernels));
        let Some((device, kernel)) = devices.first().zip(kernels.get(&call.word(Arg::kernel)))
        else {
            return Ok(());
        };
        let local_size = call.args().get(Arg::local_work_size);
        kernel.check(local_size, device).map_err(Exceeded::status)
    }

    /// Only argument info tells a `constant` parameter, and most drivers keep it only if asked.
    pub(super) fn needs_argument_info(&self, call: &Call<'_>) -> bool {
        let limits = [Limit::ConstantBuffer, Limit::ConstantArguments];
        let is_needed = limits.iter().any(|&limit| self.orders.limits.get(limit).is_some());
        if !is_needed || !has_source(call) {
            return false;
        }
        // SAFETY: the driver was about to be given the same program.
        let builds = unsafe { programs::builds(&call.route, call.word(Arg::program)) };
        let devices: Vec<_> = builds.map(|(device, ..)| device).collect();
        call.session.devices.are_all_since(Version(1, 2), &devices)
    }
}
