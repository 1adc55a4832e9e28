//! The devices and contexts that all else starts from.

use cltape_format::api::Arg;
use cltape_format::{Args, ObjectId, Value};
use cltape_model::DeviceId;
use opencl_sys as cl;

use super::Translator;
use super::arguments::{Given, partition};
use crate::code::{Code, Hole, code};
use crate::loops::Topic;
use crate::runtime::Runtime;
use crate::variables::Variable;

impl Translator<'_, '_, '_> {
    pub fn find_devices(&mut self) {
        self.device_or_first(None);
        for &device in &self.life.devices {
            self.device_or_first(Some(device));
        }
    }

    /// The variable of a recorded device, which is looked for at its first use. `None` stands for
    /// the process's first, or for the program's where the process saw none.
    pub fn device_or_first(&mut self, id: Option<DeviceId>) -> Variable {
        let (known, program) = (self.shared.survey.model.devices(), &mut self.shared.program);
        let id = id.or(self.life.devices.first().copied());
        let id = id.or_else(|| known.iter().next().map(|(id, _)| id));
        let entry = program.devices.entry(id);
        let place = entry.index();
        entry.or_insert_with(|| {
            let device = known.iter().find(|(other, _)| Some(*other) == id);
            device.map(|(_, it)| it.info.clone()).unwrap_or_default()
        });
        let family = program.families.named(None, "device", "cl_device_id");
        let variable = program.families.member(family, place as u64);
        if self.own.handles.found.insert(variable.index) {
            let index = Hole::Unsigned.with(variable.index);
            self.emit(Topic::Setup, code!("$ = find_device(&recorded[$]);", variable, index));
        }
        variable
    }

    /// Two recorded devices may be one where the program runs, and a list must name each once.
    pub fn distinct_devices(&mut self, args: Args<'_>) -> Given {
        let listed @ [_, _, ..] = args.get(Arg::devices).list() else { return Given::new() };
        let devices: Vec<_> = listed.iter().map(|device| self.handle(device)).collect();
        self.need(Runtime::DeviceLists);
        vec![
            (Arg::num_devices, Code::default()),
            (Arg::devices, code!("DISTINCT($)", Code::list(devices))),
        ]
    }

    pub fn divide_device(&mut self, args: Args<'_>, parts: &[ObjectId]) {
        let parent = self.handle(&args.values[0]);
        for &part in parts {
            let families = &mut self.shared.program.families;
            let family = families.named(None, "sub_device", "cl_device_id");
            let variable = self.own.occupancy.take_unused(families, family);
            self.own.handles.variables.insert(part, variable);
        }
        if let Some(first) = parts.first().and_then(|&first| self.variable(first)) {
            self.need(Runtime::DeviceLists);
            let (how, count) = (partition(args.get(Arg::properties).list()), parts.len() as u64);
            let statement = code!("divide_device($, $, $, &$);", parent, how, count, first);
            self.emit(Topic::Setup, statement);
        }
    }

    pub fn context_properties(&mut self, device: Option<DeviceId>, listed: &[Value]) -> Code {
        let spell = |[key, value]: &[Value; 2]| match (key.int() as isize, value) {
            (_, Value::Object(_)) => {
                let device = self.device_or_first(device);
                code!("CL_CONTEXT_PLATFORM, (intptr_t)platform_of($)", device)
            }
            (cl::CL_CONTEXT_INTEROP_USER_SYNC, _) => {
                code!("CL_CONTEXT_INTEROP_USER_SYNC, $", value.int())
            }
            _ => code!("$, $", key.int(), value.int()),
        };
        let pairs = listed.as_chunks().0.iter().map(spell);
        Code::array("cl_context_properties", pairs.chain([code!("0")]))
    }
}
