//! Platforms, devices and contexts: where the recorded ones give way to those here.

use cltape_format::api::abi::word;
use cltape_format::api::{Arg, Function, ObjectType};
use cltape_format::device::DeviceInfo;
use cltape_format::{Args, Call, ObjectId, Value, facts};
use opencl_sys as cl;

use super::handles::Handle;
use super::marshal::Request;
use super::{Player, Result};

impl Player<'_> {
    /// A platform stands for the one in its place, until one of its devices says better.
    pub(super) fn place_platforms(&mut self, call: &Call) {
        for (index, id) in call.output(Arg::platforms).objects().enumerate() {
            let devices = self.opencl.devices().iter();
            let in_place =
                devices.into_iter().position(|d| d.info.platform_index as usize == index);
            let device = in_place.unwrap_or(self.job.fallback);
            let raw = self.opencl.platforms.get(index).copied();
            let raw = raw.unwrap_or_else(|| self.opencl.platform_of(self.device(device)));
            self.handles.by_id.entry(id).or_insert(Handle {
                raw,
                kind: ObjectType::Platform,
                device,
            });
        }
    }

    pub(super) fn place_device(&mut self, facts: &facts::Device) -> Result {
        if facts.parent.is_none() {
            let host = self.process().map_or("", |process| &process.facts.host);
            let placed = self.job.targets.get(&facts.info.identity(host));
            let index = placed.copied().unwrap_or(self.job.fallback);
            let device = self.device(index);
            self.bind(facts.device, ObjectType::Device, device.handle, index);
            if let Some(platform) = facts.platform {
                self.bind(platform, ObjectType::Platform, self.opencl.platform_of(device), index);
            }
        }
        Ok(())
    }

    /// What was recorded about a device that an object lives on.
    pub(super) fn recorded_device(&self, id: ObjectId) -> Option<&DeviceInfo> {
        let device = *self.objects().devices_of(id).first()?;
        Some(&self.model.devices()[device].info)
    }

    /// Whether a call goes to the kind of driver that it was recorded on.
    pub(super) fn is_recorded_driver(&self, args: Args<'_>) -> bool {
        let recorded = args.subject().and_then(|subject| self.recorded_device(subject));
        let here = &self.device(self.device_for(args)).info;
        recorded.is_none_or(|recorded| recorded.platform_name() == here.platform_name())
    }

    pub(super) fn create_sub_devices(&mut self, call: &Call) -> Result {
        let recorded: Vec<_> = call.output(Arg::devices).objects().collect();
        let mut created = Vec::new();
        let parent = call.args().subject().and_then(|id| self.handle_of(ObjectType::Device, id));
        // A driver that divides no device may have nothing behind the function, as Rusticl.
        let is_indivisible = parent.is_some_and(|parent| {
            let query = self.query(Function::clGetDeviceInfo, parent, &[]);
            query.number(cl::CL_DEVICE_PARTITION_MAX_SUB_DEVICES) == Some(0)
        });
        if !is_indivisible && let Ok(mut request) = self.request(call) {
            request.point(Arg::num_entries_ret, &[]);
            let (status, _) = request.issue();
            if call.error().is_some() {
                self.settle(call, status)?;
            }
            if status == cl::CL_SUCCESS {
                created = request.outputs(Arg::devices, size_of::<usize>());
                created.truncate(request.output(Arg::num_entries_ret, 4) as usize);
            }
        }
        let Some(parent) = parent else { return Ok(()) };
        if created.len() < recorded.len() {
            self.log
                .adapted("the device cannot be divided as recorded, so it stands in for its parts");
        }
        let mut created = created.into_iter().filter(|&raw| raw != 0);
        for id in recorded {
            let raw = created.next().unwrap_or(self.device(parent.device).handle);
            self.bind(id, ObjectType::Device, raw, parent.device);
        }
        created.for_each(|raw| self.release(Handle { raw, ..parent }));
        Ok(())
    }

    pub(super) fn create_context(&mut self, call: &Call) -> Result {
        // Which devices a type stood for is in the fact that follows.
        if call.function == Function::clCreateContextFromType && call.succeeded() {
            return Ok(());
        }
        let mut request = self.request(call)?;
        self.merge_devices(call, &mut request);
        self.conclude(call, request).map(drop)
    }

    pub(super) fn create_described_context(&mut self, facts: &facts::Context) -> Result {
        let devices = self.distinct_devices(facts.devices.iter().copied());
        let Some(first) = devices.first().filter(|_| self.handle(facts.context).is_none()) else {
            return Ok(());
        };
        let platform = self.opencl.platform_of(self.device(first.device));
        let properties = [cl::CL_CONTEXT_PLATFORM as usize, platform as usize, 0];
        let list: Vec<_> = devices.iter().map(|device| device.raw as usize).collect();
        let words = [word(properties.as_ptr()), list.len() as u64, word(list.as_ptr()), 0, 0];
        // SAFETY: both lists are as long as is said, and hold the driver's own handles.
        let context = unsafe { self.create(Function::clCreateContext, &words) }?;
        self.bind(facts.context, ObjectType::Context, context, first.device);
        Ok(())
    }

    /// Two recorded devices may be one here, and a list must name each once.
    pub(super) fn merge_devices(&self, call: &Call, request: &mut Request) {
        let listed = call.args().get(Arg::devices);
        let devices = self.distinct_devices(listed.objects());
        if call.error().is_none() && devices.len() < listed.list().len() {
            request
                .point_to_words(Arg::devices, &devices.iter().map(|d| d.raw).collect::<Vec<_>>());
            request.set(Arg::num_devices, devices.len() as u64);
        }
    }

    fn distinct_devices(&self, recorded: impl Iterator<Item = ObjectId>) -> Vec<Handle> {
        let mut devices = Vec::<Handle>::new();
        for device in recorded.filter_map(|id| self.handle_of(ObjectType::Device, id)) {
            if devices.iter().all(|other| other.raw != device.raw) {
                devices.push(device);
            }
        }
        devices
    }

    /// Only the platform and plain flags carry over: other properties hold pointers of the
    /// recorded process. Those of a call that had failed are kept, as they may be why.
    pub(super) fn context_properties(&self, call: &Call, recorded: &[Value]) -> Vec<u64> {
        let platform = self.opencl.platform_of(self.device(self.device_for(call.args())));
        let pairs =
            recorded.chunks_exact(2).filter_map(|pair| match (pair[0].int() as isize, &pair[1]) {
                (cl::CL_CONTEXT_PLATFORM, Value::Object(_)) => Some([pair[0].int(), platform]),
                (cl::CL_CONTEXT_INTEROP_USER_SYNC, flag) => Some([pair[0].int(), flag.int()]),
                _ if call.error().is_some() => Some([pair[0].int(), 0]),
                (key, _) => {
                    self.log.adapted(format!("the context property {key:#x} was left out"));
                    None
                }
            });
        pairs.flatten().collect()
    }
}
