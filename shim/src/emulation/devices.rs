//! The emulated devices: what they report, and which of them stand behind a handle.

use std::sync::Arc;

use cltape_format::Data;
use cltape_format::api::{Arg, Function, Version};
use cltape_format::device::DeviceInfo;
use cltape_format::device_limits::{Limit, Limits};
use cltape_format::features::Feature;
use cltape_system::host_name;
use cltape_system::locks::lock;
use opencl_sys as cl;

use super::Emulation;
use super::ledger::DeviceKey;
use crate::intercept::Call;
use crate::memory;

/// A physical device. Its sub-devices share it.
pub struct PhysicalDevice {
    pub key: DeviceKey,
    name: String,
    /// Those of the profile, as far as the real device can grant them.
    pub limits: Limits,
    /// Those for a kernel with `reqd_work_group_size`.
    pub required_limits: Limits,
    /// What its compiler must be told before each source.
    pub directives: String,
    /// The real compiler's OpenCL C, where a build asks for none.
    pub default_standard: Option<Version>,
    pub doubles_local_memory: bool,
    /// What the profile has, and the real device lacks.
    missing: Vec<String>,
}

/// Those that make programs take another path.
const NOTABLE: [Feature; 6] = [
    Feature::Extension("cl_khr_fp64"),
    Feature::Extension("cl_khr_fp16"),
    Feature::Images,
    Feature::Svm(cl::CL_DEVICE_SVM_COARSE_GRAIN_BUFFER),
    Feature::SubGroups,
    Feature::Il,
];

/// Each physical device once.
pub type DeviceSet = Arc<[Arc<PhysicalDevice>]>;

impl Emulation {
    /// Turns the description of a device into that of the emulated one.
    pub fn add_device(&self, handle: u64, parent: Option<u64>, info: &mut DeviceInfo) {
        let real = info.clone();
        let limits = self.orders.limits.impose_on(info);
        self.hide_features(info);
        info.emulated = Some(self.orders.mark.clone());
        let devices = parent
            .map(|parent| self.devices_of(parent))
            .unwrap_or_else(|| [Arc::new(self.physical_device(real, limits))].into());
        lock(&self.devices).insert(handle, devices);
    }

    fn physical_device(&self, mut real: DeviceInfo, limits: Limits) -> PhysicalDevice {
        let orders = &self.orders;
        let is_missing = |&&feature: &&Feature| {
            orders.card.has(feature) == Some(true) && real.has(feature) == Some(false)
        };
        let version = real.text("CL_DRIVER_VERSION").unwrap_or_default();
        let is_real = |[platform, start]: &[String; 2]| {
            real.platform_name().starts_with(platform) && version.starts_with(start)
        };
        PhysicalDevice {
            key: Data::of(real.identity(&host_name()).as_bytes()).digest(),
            name: real.name().to_owned(),
            limits,
            directives: self.directives_for(&real),
            default_standard: real.default_standard(),
            doubles_local_memory: orders.doubling_drivers.iter().any(is_real),
            missing: NOTABLE.iter().filter(is_missing).map(Feature::to_string).collect(),
            required_limits: orders.required_limits.impose_on(&mut real),
        }
    }

    pub fn add_context(&self, handle: u64, members: &[u64]) {
        let mut devices: Vec<_> =
            members.iter().flat_map(|&member| self.devices_of(member).to_vec()).collect();
        devices.sort_by_key(|device| device.key);
        devices.dedup_by_key(|device| device.key);
        // Only here, since a device that the program merely lists is of no concern to it.
        devices.iter().for_each(|device| self.report_shortfall(device));
        lock(&self.devices).insert(handle, devices.into());
    }

    /// Gives a new object the devices of another.
    pub(super) fn inherit_devices(&self, handle: u64, from: u64) {
        let devices = self.devices_of(from);
        lock(&self.devices).insert(handle, devices);
    }

    /// Those of a device, a context, a queue, a program or a memory object; none for an unknown handle.
    pub(super) fn devices_of(&self, handle: u64) -> DeviceSet {
        lock(&self.devices).get(&handle).cloned().unwrap_or_default()
    }

    fn report_shortfall(&self, device: &PhysicalDevice) {
        let kept = Limit::ALL.iter().filter_map(|&limit| {
            let granted = device.limits.figures(limit);
            (granted != self.orders.limits.figures(limit)).then(|| {
                let figures: Vec<_> = granted.iter().map(u64::to_string).collect();
                format!("{} at {}", limit.name(), figures.join("x"))
            })
        });
        let kept: Vec<_> = kept.collect();
        if !kept.is_empty() {
            self.folder.add_shortfall(&format!("{} keeps {}", device.name, kept.join(", "))).ok();
        }
        if !device.missing.is_empty() {
            let missing = device.missing.join(", ");
            self.folder.add_shortfall(&format!("{} lacks {missing}", device.name)).ok();
        }
    }

    /// Puts the profile's figures into the answer that the driver has just given, before the trace
    /// takes it down.
    pub fn tighten_answer(&self, call: &Call<'_>) -> Option<()> {
        let is_asked = |limit: &Limit| call.asks(Function::clGetDeviceInfo, limit.query());
        let limit = Limit::ALL.iter().copied().find(is_asked).or_else(|| {
            call.asks(Function::clGetKernelWorkGroupInfo, cl::CL_KERNEL_WORK_GROUP_SIZE)
                .then_some(Limit::GroupSize)
        })?;
        let size = call.number_behind(Arg::param_value_size_ret, size_of::<usize>())?;
        let width = if limit == Limit::ItemSizes { size_of::<usize>() as u64 } else { size };
        let (answer, count) = (call.word(Arg::param_value), size.checked_div(width)?);
        // SAFETY: it is the call's own argument.
        let mut figures: Vec<_> =
            unsafe { memory::numbers(answer, count, width as usize) }?.collect();
        self.limits_of_kernel(call.word(Arg::kernel)).tighten(limit, &mut figures);
        let bytes = figures.into_iter().flat_map(|figure| match width {
            4 => (figure as u32).to_ne_bytes().to_vec(),
            _ => figure.to_ne_bytes().to_vec(),
        });
        call.answer(&bytes.collect::<Vec<_>>());
        Some(())
    }
}
