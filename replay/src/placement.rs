//! Which device here stands in for each recorded one.

use std::collections::{BTreeMap, BTreeSet};

use cltape_format::device::DeviceInfo;
use cltape_format::notes::DeviceName;
use cltape_model::DeviceId;
use itertools::Itertools;
use opencl_sys::{CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU};
use serde::Serialize;

use crate::selector::{has_in_name, only_one, select};
use crate::survey::Survey;
use crate::{Device, Error, OpenCl, Stage};

#[derive(Debug)]
pub struct Placement {
    /// For each recorded device's identity, an index into this machine's devices.
    pub targets: BTreeMap<String, usize>,
    /// The device for whatever names none.
    pub fallback: usize,
    pub shown: Vec<Placed>,
}

/// A recorded device that did work, and where that work goes.
#[derive(Debug, Clone, Serialize)]
pub struct Placed {
    /// Its number, as `info` lists it.
    pub recorded: usize,
    pub recorded_name: String,
    /// `PLATFORM:INDEX`.
    pub device: String,
    pub name: String,
    pub platform: String,
    /// Whether cltape chose it, because the recorded device is not here.
    pub substituted: bool,
    /// Whether it says anything else about itself than the recorded one did.
    #[serde(skip)]
    pub(crate) is_different: bool,
}

impl Placement {
    /// Fails with a CPU device that gets work. Devices that are only listed are moved off the
    /// CPU too, since a forged trace can use more of them than it shows.
    pub fn avoid_cpus<'a>(&mut self, here: &'a [Device]) -> Result<(), &'a Device> {
        let is_cpu = |index: usize| here[index].info.is_of_type(CL_DEVICE_TYPE_CPU);
        let has_work = |&index: &usize| self.shown.iter().any(|it| it.device == here[index].id());
        let working = (0..here.len()).filter(has_work).max_by_key(|&index| is_cpu(index));
        let working = working.unwrap_or(self.fallback);
        if is_cpu(working) {
            return Err(&here[working]);
        }
        let all = self.targets.values_mut().chain([&mut self.fallback]);
        all.filter(|index| is_cpu(**index)).for_each(|index| *index = working);
        Ok(())
    }
}

impl Stage<'_> {
    pub fn cast(&self, device: Option<&str>, map: &[(String, String)]) -> Result<Placement, Error> {
        self.machine.admit(place(&self.survey, &self.machine.opencl, device, map)?)
    }

    fn working_devices(&self, placement: &Placement) -> impl Iterator<Item = &Device> {
        let (here, recorded) = (self.machine.opencl.devices(), self.survey.model.devices());
        let used = self.survey.used_devices().into_iter();
        used.map(|id| &here[placement.targets[&recorded[id].identity]])
    }

    /// The first device that does work.
    pub fn device_of(&self, placement: &Placement) -> &Device {
        let first = self.working_devices(placement).next();
        first.unwrap_or(&self.machine.opencl.devices()[placement.fallback])
    }

    pub fn name_of(&self, placement: &Placement) -> DeviceName {
        DeviceName::of(&self.device_of(placement).info)
    }

    /// The first device whose results the trace holds.
    pub fn source_of_results(&self, placement: &Placement) -> DeviceName {
        self.survey.sources_of_results().next().unwrap_or_else(|| self.name_of(placement))
    }

    /// Whether all work goes to the very devices and drivers whose results the trace holds.
    pub fn is_own_driver(&self, placement: &Placement) -> bool {
        let names = self.working_devices(placement).map(|it| DeviceName::of(&it.info));
        names.eq(self.survey.sources_of_results())
    }

    /// One device of each driver that does none of the work, the likest to the recorded one first.
    pub fn other_drivers(&self, placement: &Placement) -> Vec<&Device> {
        let driver = |device: &Device| {
            let DeviceName { platform, driver, .. } = DeviceName::of(&device.info);
            (platform, driver)
        };
        let recorded: Vec<_> = self.survey.sources_of_results().collect();
        let all = self.machine.opencl.devices().iter().sorted_by_key(|device| {
            let name = DeviceName::of(&device.info);
            (!recorded.contains(&name), recorded.iter().all(|it| it.platform != name.platform))
        });
        let mut seen: BTreeSet<_> = self.working_devices(placement).map(driver).collect();
        all.filter(|device| seen.insert(driver(device))).collect()
    }
}

fn place(
    survey: &Survey,
    opencl: &OpenCl,
    device: Option<&str>,
    map: &[(String, String)],
) -> Result<Placement, Error> {
    let (here, recorded) = (opencl.devices(), survey.model.devices());
    let everything = device.map(|name| select(name, here)).transpose()?;
    let mut mapped = BTreeMap::new();
    for (from, to) in map {
        mapped.insert(select_recorded(from, survey)?, select(to, here)?);
    }
    let first_gpu = here.iter().position(|device| device.info.is_of_type(CL_DEVICE_TYPE_GPU));
    let used = survey.used_devices();
    let fallback = everything.or(first_gpu).unwrap_or(0);
    let mut placement = Placement { targets: BTreeMap::new(), fallback, shown: Vec::new() };
    for (id, device) in recorded.iter() {
        let (twin, kin) = likest(&device.info, here);
        let target = mapped.get(&id).copied().or(everything).or(twin);
        let index = target.or(kin).unwrap_or(fallback);
        placement.targets.insert(device.identity.clone(), index);
        placement.shown.extend(used.contains(&id).then(|| Placed {
            recorded: id.number(),
            recorded_name: device.info.name().to_owned(),
            device: here[index].id(),
            name: here[index].info.name().to_owned(),
            platform: here[index].info.platform_name().to_owned(),
            substituted: target.is_none(),
            is_different: here[index].info.properties != device.info.properties,
        }));
    }
    for (devices, call) in &survey.contexts {
        let target = |id: &DeviceId| &here[placement.targets[&recorded[*id].identity]];
        let platform = |id| target(id).info.platform_index;
        if let Some([a, b]) =
            devices.windows(2).find(|pair| platform(&pair[0]) != platform(&pair[1]))
        {
            return Err(Error::Choice(format!(
                "recorded devices {a} and {b} share the context of call {call}, and a context \
                 cannot span two platforms: {} and {}; map both to devices of one platform",
                target(a).describe(),
                target(b).describe(),
            )));
        }
    }
    Ok(placement)
}

/// The device of the same name and platform, and one of just that platform. Each is in the same
/// place if there are several.
fn likest(recorded: &DeviceInfo, here: &[Device]) -> (Option<usize>, Option<usize>) {
    let kin = here.iter().positions(|it| it.info.has_platform_of(recorded));
    let twins = kin.clone().filter(|&at| here[at].info.name() == recorded.name());
    let is_elsewhere = |&at: &usize| here[at].info.index != recorded.index;
    (twins.min_by_key(is_elsewhere), kin.min_by_key(is_elsewhere))
}

fn select_recorded(selector: &str, survey: &Survey) -> Result<DeviceId, Error> {
    let devices: Vec<_> = survey.model.devices().iter().collect();
    let candidates = devices.iter().map(|(id, device)| {
        let matches = match selector.parse::<usize>() {
            Ok(number) if number < devices.len() => number == id.number(),
            _ => has_in_name(&device.info, &selector.to_lowercase()),
        };
        (format!("{id} {}", device.info.name()), matches)
    });
    Ok(devices[only_one(selector, "recorded device", candidates.collect())?].0)
}
