//! The devices and contexts that all else starts from.

use cltape_format::api::{Arg, Function};
use cltape_format::device::DeviceInfo;
use cltape_format::{Args, Call, Value, facts};
use cltape_model::DeviceId;
use opencl_sys as cl;

use super::arguments::partition;
use super::calls::Request;
use super::{Translator, refusal};
use crate::Result;
use crate::code::{Code, Hole, code};
use crate::loops::Topic;
use crate::runtime::Module;
use crate::variables::Variable;

impl Translator<'_, '_, '_> {
    pub(super) fn find_devices(&mut self) {
        self.first_device();
        for &device in &self.life.devices {
            self.device(Some(device));
        }
    }

    pub(super) fn first_device(&mut self) -> Variable {
        self.device(self.life.devices.first().copied())
    }

    /// The variable of a recorded device, which is looked for at its first use. A process that saw
    /// none takes the program's first.
    pub(super) fn device(&mut self, id: Option<DeviceId>) -> Variable {
        let (known, common) = (self.common.survey.model.devices(), &mut *self.common);
        let id = id.or_else(|| known.iter().next().map(|(id, _)| id));
        let place = common.devices.iter().position(|&listed| Some(listed) == id);
        let place = place.unwrap_or(common.devices.len());
        if place == common.program.devices.len() {
            common.devices.extend(id);
            let info = known.iter().find(|(other, _)| Some(*other) == id);
            common
                .program
                .devices
                .push(info.map_or_else(DeviceInfo::default, |(_, d)| d.info.clone()));
        }
        let family = common.program.families.named(None, "device", "cl_device_id");
        let variable = common.program.families.member(family, place as u64);
        if self.own.handles.found.insert(variable.index) {
            let index = Hole::Unsigned.with(variable.index);
            self.emit(Topic::Setup, code!("$ = find_device(&recorded[$]);", variable, index));
        }
        variable
    }

    /// The device whose driver gets a call.
    pub(super) fn device_for(&mut self, args: Args<'_>) -> Variable {
        let mut named = args.values.iter().flat_map(|v| v.object().into_iter().chain(v.objects()));
        match named.find_map(|id| self.objects().devices_of(id).first().copied()) {
            Some(device) => self.device(Some(device)),
            None => self.first_device(),
        }
    }

    /// Two recorded devices may be one where the program runs, and a list must name each once.
    pub(super) fn merge_devices(&mut self, request: &mut Request<'_>) {
        let listed = request.call.args().get(Arg::devices).list();
        if listed.len() > 1
            && request.failure.is_none()
            && let Some(both) = self.distinct(listed)
        {
            request.give(Arg::num_devices, Code::default());
            request.give(Arg::devices, both);
        }
    }

    /// A count and a list.
    fn distinct(&mut self, devices: &[Value]) -> Option<Code> {
        let devices =
            devices.iter().map(|device| self.handle(device)).collect::<Option<Vec<_>>>()?;
        if let [only] = &devices[..] {
            return Some(code!("1, &$", *only));
        }
        self.need(Module::DeviceLists);
        Some(code!("DISTINCT($)", Code::list(devices)))
    }

    pub(super) fn create_sub_devices(&mut self, call: &Call) -> Result {
        let (args, parts) = (call.args(), call.output(Arg::devices).objects());
        let parent = args.values.first().and_then(|parent| self.handle(parent));
        let parent = parent.ok_or_else(|| refusal("its device had been released"))?;
        let mut variables = Vec::new();
        for part in parts {
            let families = &mut self.common.program.families;
            let family = families.named(None, "sub_device", "cl_device_id");
            variables.push(self.own.occupancy.take_unused(families, family));
            self.bind(part, variables[variables.len() - 1]);
        }
        if let Some(&first) = variables.first() {
            self.need(Module::DeviceLists);
            let (how, count) =
                (partition(args.get(Arg::properties).list()), variables.len() as u64);
            self.emit(
                Topic::Setup,
                code!("divide_device($, $, $, &$);", parent, how, count, first),
            );
        }
        Ok(())
    }

    pub(super) fn create_context(&mut self, call: &Call) -> Result {
        // Which devices a type stood for is in the fact that follows.
        if call.function == Function::clCreateContextFromType && call.succeeded() {
            return Ok(());
        }
        let mut request = Request::new(call, Topic::Setup);
        self.merge_devices(&mut request);
        self.issue(request)
    }

    pub(super) fn create_described_context(&mut self, facts: &facts::Context) -> Result {
        if self.variable(facts.context).is_some() {
            return Ok(());
        }
        let devices: Vec<_> = facts.devices.iter().map(|&device| Value::Object(device)).collect();
        let devices = self.distinct(&devices).filter(|_| !devices.is_empty());
        let devices = devices.ok_or_else(|| refusal("a context's devices are not known"))?;
        let context = self.take(None, "context", "cl_context");
        self.bind(facts.context, context);
        let statement =
            code!("$ = CREATE(clCreateContext, NULL, $, NULL, NULL);", context, devices);
        self.emit(Topic::Setup, statement);
        Ok(())
    }

    /// Only the platform and plain flags carry over: other properties hold pointers of the
    /// recorded process. Those of a call that had failed are kept, as they may be why.
    pub(super) fn context_properties(&mut self, call: &Call, recorded: &[Value]) -> Code {
        let mut kept = Vec::new();
        for [key, value] in recorded.as_chunks().0 {
            match (key.int() as isize, value) {
                (cl::CL_CONTEXT_PLATFORM, Value::Object(_)) => kept.push(code!(
                    "CL_CONTEXT_PLATFORM, (intptr_t)platform_of($)",
                    self.device_for(call.args())
                )),
                (cl::CL_CONTEXT_INTEROP_USER_SYNC, flag) => {
                    kept.push(code!("CL_CONTEXT_INTEROP_USER_SYNC, $", flag.int()));
                }
                _ if call.error().is_some() => kept.push(code!("$, 0", key.int())),
                (key, _) => self.note(format!("the context property {key:#x} is left out")),
            }
        }
        Code::array("cl_context_properties", kept.into_iter().chain([code!("0")]))
    }
}
