//! Naming a device on the command line.

use cltape_format::device::DeviceInfo;
use itertools::Itertools;
use opencl_sys::{CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU};

use crate::{Device, Error};

/// The index of the one device that `selector` names: by `PLATFORM:INDEX`, by type, or by part of
/// its or its platform's name.
pub fn select(selector: &str, devices: &[Device]) -> Result<usize, Error> {
    let wanted = selector.to_lowercase();
    let is_id = devices.iter().any(|device| device.id() == wanted);
    let matches = |device: &Device| match wanted.as_str() {
        id if is_id => device.id() == id,
        "cpu" => device.info.is_of_type(CL_DEVICE_TYPE_CPU),
        "gpu" => device.info.is_of_type(CL_DEVICE_TYPE_GPU),
        part => has_in_name(&device.info, part),
    };
    let candidates = devices.iter().map(|device| (device.describe(), matches(device)));
    only_one(selector, "device", candidates.collect())
}

/// Whether `part`, in lower case, is in the name of the device or its platform. PoCL's platform
/// is known by a short name that stands only in its version.
pub fn has_in_name(info: &DeviceInfo, part: &str) -> bool {
    let names = format!("{}\n{}", info.name(), info.platform_name()).to_lowercase();
    let version = info.text("CL_PLATFORM_VERSION").unwrap_or_default().to_lowercase();
    names.contains(part) || (part != "opencl" && version.split(' ').any(|word| word == part))
}

/// The index of the only candidate that matches, or an error that lists the choices.
pub fn only_one(selector: &str, noun: &str, all: Vec<(String, bool)>) -> Result<usize, Error> {
    let matching: Vec<_> = all.iter().positions(|(_, matches)| *matches).collect();
    let (complaint, choices) = match matching[..] {
        [index] => return Ok(index),
        [] => {
            let complaint = format!("no {noun} matches \"{selector}\"; choose one of these");
            (complaint, (0..all.len()).collect())
        }
        _ => (format!("\"{selector}\" is ambiguous; choose one {noun} by its number"), matching),
    };
    let choices = choices.into_iter().map(|index| &all[index].0).join("; ");
    Err(Error::Choice(format!("{complaint}: {choices}")))
}
