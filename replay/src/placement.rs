//! Which device here stands in for each recorded one.

use std::collections::{BTreeMap, BTreeSet};

use cltape_format::device::DeviceInfo;
use cltape_format::notes::DeviceName;
use cltape_model::DeviceId;
use opencl_sys::{CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU};
use serde::Serialize;

use crate::selector::{has_in_name, only_one, select};
use crate::survey::Survey;
use crate::{Device, Error, OpenCl};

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

    /// The devices that do the work.
    pub fn devices<'d>(&self, survey: &Survey, here: &'d [Device]) -> Vec<&'d Device> {
        let identities = survey.used_devices().into_iter().map(|id| &survey.model.devices()[id]);
        identities.map(|recorded| &here[self.targets[&recorded.identity]]).collect()
    }

    /// Whether all work goes to the very devices and drivers whose results the trace holds.
    pub fn is_own_driver(&self, survey: &Survey, here: &[Device]) -> bool {
        let names = self.devices(survey, here).into_iter().map(|it| DeviceName::of(&it.info));
        names.eq(survey.sources_of_results())
    }

    /// One device of each driver that does none of the work, the likest to the recorded one first.
    pub fn other_drivers<'d>(&self, survey: &Survey, here: &'d [Device]) -> Vec<&'d Device> {
        let driver = |device: &Device| {
            let DeviceName { platform, driver, .. } = DeviceName::of(&device.info);
            (platform, driver)
        };
        let recorded: Vec<_> = survey.sources_of_results().collect();
        let mut all: Vec<_> = here.iter().collect();
        all.sort_by_key(|device| {
            let name = DeviceName::of(&device.info);
            (!recorded.contains(&name), recorded.iter().all(|it| it.platform != name.platform))
        });
        let mut seen: BTreeSet<_> = self.devices(survey, here).into_iter().map(driver).collect();
        all.into_iter().filter(|device| seen.insert(driver(device))).collect()
    }
}

pub fn place(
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
        let target = mapped.get(&id).copied().or(everything).or_else(|| twin(&device.info, here));
        let index = target.or_else(|| same_platform(&device.info, here)).unwrap_or(fallback);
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

/// The device of the same name, in the same place if there are several.
fn twin(recorded: &DeviceInfo, here: &[Device]) -> Option<usize> {
    let names = |info: &'_ DeviceInfo| (info.name().to_owned(), info.platform_name().to_owned());
    let twins = (0..here.len()).filter(|&index| names(&here[index].info) == names(recorded));
    twins.min_by_key(|&index| here[index].info.index != recorded.index)
}

fn same_platform(recorded: &DeviceInfo, here: &[Device]) -> Option<usize> {
    let kin =
        (0..here.len()).filter(|&at| here[at].info.platform_name() == recorded.platform_name());
    kin.min_by_key(|&index| here[index].info.index != recorded.index)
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
