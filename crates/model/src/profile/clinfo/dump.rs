//! Sorting a dump's figures into platforms and devices.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use cltape_format::device::{DeviceInfo, Property};
use cltape_format::device_limits::Limit;

use super::fields::DumpField;
use crate::profile::{Profile, ProfileCandidate, ProfileFlaw, flaw};

const PLATFORM_NAME: &str = "CL_PLATFORM_NAME";

/// Each device gets a copy of its platform's texts.
const LONGEST_PLATFORM_TEXT: usize = 256;

/// Platforms by their ICD suffix, and by the word that they put in a device's version.
const SIGNATURES: [(&str, [&str; 2]); 3] = [
    ("NVIDIA CUDA", ["NV", "CUDA"]),
    ("AMD Accelerated Parallel Processing", ["AMD", "AMD-APP"]),
    ("Portable Computing Language", ["POCL", "HSTR:"]),
];

/// Every dialect lists the platforms, and then the devices of each. Dialects differ in which line
/// comes first and excerpts may lack it, so a record ends where one of its fields comes again.
#[derive(Debug, Default)]
pub struct ClinfoDump {
    has_begun: bool,
    platforms: Vec<BTreeMap<&'static str, String>>,
    platforms_by_name: HashMap<String, usize>,
    /// The last platform's name, until the list of its devices has begun.
    announced: Option<String>,
    lists: Vec<DeviceList>,
    /// Whether further figures may belong to the last device.
    is_open: bool,
    is_offline: bool,
}

#[derive(Debug, Default)]
struct DeviceList {
    platform: Option<usize>,
    suffix: Option<String>,
    devices: Vec<DumpedDevice>,
}

#[derive(Debug, Default)]
struct DumpedDevice {
    /// Also the fields that had no answer.
    seen: BTreeSet<&'static str>,
    properties: BTreeMap<String, Property>,
    flaw: Option<ProfileFlaw>,
}

impl ClinfoDump {
    /// The list of platforms begins. What came before the first one was a person's remarks, and a
    /// second one is another machine's.
    pub fn begin(&mut self) {
        if !self.has_begun {
            *self = Self { has_begun: true, ..Self::default() };
        }
        self.platforms_by_name.clear();
        (self.announced, self.is_open, self.is_offline) = (None, false, false);
    }

    /// The devices of the platform that was named last begin.
    pub fn begin_devices(&mut self) {
        let (name, place) = (self.announced.take(), self.lists.len());
        // Two platforms may have one name, so the place counts first.
        let platform = name.and_then(|name| match self.platforms.get(place) {
            Some(platform) if platform.get(PLATFORM_NAME) == Some(&name) => Some(place),
            _ => self.platforms_by_name.get(&name).copied(),
        });
        self.begin_devices_of(platform);
    }

    /// The devices of the next platform in the list begin.
    pub fn begin_next_devices(&mut self) {
        self.begin_devices_of(Some(self.lists.len()));
    }

    fn begin_devices_of(&mut self, platform: Option<usize>) {
        self.lists.push(DeviceList { platform, ..DeviceList::default() });
        (self.announced, self.is_open, self.is_offline) = (None, false, false);
    }

    pub fn begin_offline_devices(&mut self) {
        (self.is_open, self.is_offline) = (false, true);
    }

    /// Another device begins, of the platform with this ICD suffix.
    pub fn begin_device_of(&mut self, suffix: &str) {
        let current = self.lists.last().map(|list| list.suffix.as_deref().unwrap_or(suffix));
        if self.announced.is_some() || current != Some(suffix) {
            self.begin_devices();
        }
        self.is_open = false;
        if let Some(list) = self.lists.last_mut() {
            list.suffix = Some(suffix.to_owned());
        }
    }

    pub fn state(&mut self, field: &'static DumpField, value: &str, line: usize) {
        let (name, is_answered) = (field.name, !field.notation.is_silent(value));
        let parsed =
            is_answered.then(|| parse(field, value, line)).transpose().map(Option::flatten);
        if name.starts_with("CL_PLATFORM_") {
            return self.state_of_platform(name, parsed.unwrap_or_default());
        }
        let Some(device) = self.device_for(name) else { return };
        match parsed {
            Ok(property) => device.properties.extend(property.map(|found| (name.into(), found))),
            Err(flaw) => device.flaw = device.flaw.take().or(Some(flaw)),
        }
    }

    /// Adds a dimension to the sizes that the device has just stated.
    pub fn extend(&mut self, field: &'static DumpField, value: &str, line: usize) {
        let (name, Some(device)) = (field.name, self.open_device()) else { return };
        match (device.properties.get_mut(name), parse(field, value, line)) {
            (Some(Property::Numbers(sizes)), Ok(Some(Property::Numbers(more)))) => {
                sizes.extend(more);
            }
            (_, Err(flaw)) => device.flaw = device.flaw.take().or(Some(flaw)),
            _ => {}
        }
    }

    /// Whether a device is being described, and has not yet stated this.
    pub fn awaits(&mut self, field: &DumpField) -> bool {
        self.open_device().is_some_and(|device| !device.seen.contains(field.name))
    }

    fn state_of_platform(&mut self, name: &'static str, property: Option<Property>) {
        self.is_open = false;
        let Some(Property::Text(text)) = property else { return };
        let text: String = text.chars().take(LONGEST_PLATFORM_TEXT).collect();
        if self.platforms.last().is_none_or(|platform| platform.contains_key(name)) {
            self.platforms.push(BTreeMap::new());
        }
        let place = self.platforms.len() - 1;
        if name == PLATFORM_NAME {
            self.platforms_by_name.entry(text.clone()).or_insert(place);
            (self.announced, self.is_offline) = (Some(text.clone()), false);
        }
        self.platforms[place].insert(name, text);
    }

    fn open_device(&mut self) -> Option<&mut DumpedDevice> {
        self.lists.last_mut().filter(|_| self.is_open)?.devices.last_mut()
    }

    fn device_for(&mut self, name: &'static str) -> Option<&mut DumpedDevice> {
        if self.is_offline {
            return None;
        }
        if self.announced.is_some() || self.lists.is_empty() {
            self.begin_devices();
        }
        if self.open_device().is_none_or(|device| device.seen.contains(name)) {
            self.lists.last_mut()?.devices.push(DumpedDevice::default());
            self.is_open = true;
        }
        let device = self.open_device()?;
        device.seen.insert(name);
        Some(device)
    }

    pub fn finish(self) -> Vec<ProfileCandidate> {
        // The closing "NULL platform behavior" names devices again, and so may a person.
        let is_described = |device: &DumpedDevice| {
            let is_figure = |property| !matches!(property, &Property::Text(_));
            device.flaw.is_some() || device.properties.values().any(is_figure)
        };
        let mut candidates = Vec::new();
        for (platform_index, list) in (0..).zip(self.lists) {
            let platform = list.platform.and_then(|place| self.platforms.get(place));
            for (index, device) in (0..).zip(list.devices.into_iter().filter(is_described)) {
                let DumpedDevice { mut properties, flaw, .. } = device;
                for (&name, text) in platform.into_iter().flatten() {
                    properties.insert(name.into(), Property::Text(text.clone()));
                }
                let mut info = DeviceInfo { platform_index, index, properties, emulated: None };
                if let Some(name) = signed_platform(&info, list.suffix.as_deref()) {
                    let entry = info.properties.entry(PLATFORM_NAME.into());
                    entry.or_insert(Property::Text(name.into()));
                }
                let id = Some(format!("{platform_index}:{index}"));
                candidates.push(ProfileCandidate { id, profile: Profile::of(info), flaw });
            }
        }
        candidates
    }
}

/// A limit of 0 is how drivers say that they have none to report.
fn parse(field: &DumpField, value: &str, line: usize) -> Result<Option<Property>, ProfileFlaw> {
    let name = field.name;
    let garbled = |expected| ProfileFlaw::Garbled { line, name, found: value.into(), expected };
    let property = field.notation.parse(value).map_err(garbled)?;
    match Limit::ALL.iter().find(|limit| limit.name() == name) {
        Some(_) if property == Property::Number(0) => Ok(None),
        Some(&limit) => {
            flaw::check(limit, Some(&property)).map(|()| Some(property)).map_err(garbled)
        }
        None => Ok(Some(property)),
    }
}

/// The platform of a device in an excerpt that does not name it.
fn signed_platform(info: &DeviceInfo, suffix: Option<&str>) -> Option<&'static str> {
    let version = info.text("CL_DEVICE_VERSION").unwrap_or_default();
    let signed = SIGNATURES.iter().find(|(_, [own_suffix, word])| match suffix {
        Some(suffix) => suffix == *own_suffix,
        None => version.split(' ').any(|found| found == *word),
    });
    signed.map(|&(platform, _)| platform)
}
