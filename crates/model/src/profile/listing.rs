//! cltape's own form of a profile, which `devices --format json` and `probe` write.

use cltape_format::device::{DeviceInfo, Property};
use cltape_format::device_limits::Limit;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Probed, Profile, ProfileCandidate, ProfileFlaw, ProfileSource, VERSION, flaw, pasted};

/// So that a stored listing can be told from those of later layouts.
#[derive(Debug, Serialize)]
pub struct DeviceListing<'a> {
    version: u64,
    devices: Vec<ListedDevice<'a>>,
}

#[derive(Debug, Serialize)]
struct ListedDevice<'a> {
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    platform: Option<&'a str>,
    #[serde(flatten)]
    info: &'a DeviceInfo,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lacking: Vec<&'static str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    sources: &'a [ProfileSource],
    #[serde(skip_serializing_if = "Option::is_none")]
    probed: Option<&'a Probed>,
}

impl<'a> DeviceListing<'a> {
    pub fn of(profiles: &'a [Profile]) -> Self {
        let entry = |profile @ Profile { name, info, sources, probed }: &'a Profile| ListedDevice {
            id: match sources.is_empty() {
                true => format!("{}:{}", info.platform_index, info.index),
                false => name.clone(),
            },
            name: info.text("CL_DEVICE_NAME"),
            platform: info.text("CL_PLATFORM_NAME"),
            info,
            lacking: profile.lacking(),
            sources,
            probed: Some(probed).filter(|&probed| *probed != Probed::default()),
        };
        Self { version: VERSION, devices: profiles.iter().map(entry).collect() }
    }
}

pub fn read(text: &str) -> Result<Vec<ProfileCandidate>, ProfileFlaw> {
    let listing = find(text)?;
    let listed = listing["devices"].as_array().filter(|list| !list.is_empty());
    let listed = listed.ok_or(ProfileFlaw::EmptyListing)?;
    match listing.get("version").filter(|&version| version != VERSION) {
        Some(version) => Err(ProfileFlaw::Version(version.clone())),
        None => Ok(listed.iter().map(candidate).collect()),
    }
}

/// The first object that has `devices`, whatever text stands around it.
fn find(text: &str) -> Result<Value, ProfileFlaw> {
    let mut read = 0;
    for (start, _) in text.match_indices('{') {
        if start < read || !text[start + 1..].trim_start().starts_with('"') {
            continue;
        }
        let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Value>();
        match values.next() {
            Some(Ok(listing)) if listing.get("devices").is_some() => return Ok(listing),
            Some(Err(error)) => {
                let line = pasted::line_breaks(&text[..start]) + error.line();
                let cause = error.to_string().split(" at line ").take(1).collect();
                return Err(ProfileFlaw::Syntax { line, cause });
            }
            _ => read = start + values.byte_offset(),
        }
    }
    Err(ProfileFlaw::EmptyListing)
}

fn candidate(entry: &Value) -> ProfileCandidate {
    // A listing has these names twice, and a shortened one may keep either.
    let names = [("CL_DEVICE_NAME", &entry["name"]), ("CL_PLATFORM_NAME", &entry["platform"])];
    let stated = entry["properties"].as_object().into_iter().flatten();
    let values = names.into_iter().chain(stated.map(|(name, value)| (name.as_str(), value)));
    let properties = values.filter_map(|(name, value)| Some((name.to_owned(), property(value)?)));
    let place = |key: &str| u32::deserialize(&entry[key]).unwrap_or(0);
    let mut profile = Profile::of(DeviceInfo {
        platform_index: place("platform_index"),
        index: place("index"),
        properties: properties.collect(),
        emulated: None,
    });
    let mut flaw = Limit::ALL.iter().find_map(|&limit| {
        let (name, found) = (limit.name(), &entry["properties"][limit.name()]);
        let expected = flaw::check(limit, profile.info.properties.get(name)).err()?;
        (!found.is_null()).then(|| ProfileFlaw::Figure { name, found: found.clone(), expected })
    });
    match Option::deserialize(&entry["probed"]) {
        Ok(probed) => profile.probed = probed.unwrap_or_default(),
        Err(error) => flaw = Some(ProfileFlaw::Probed(error)),
    }
    ProfileCandidate { id: entry["id"].as_str().map(str::to_owned), profile, flaw }
}

fn property(value: &Value) -> Option<Property> {
    match value {
        Value::String(text) => Some(Property::Text(pasted::collapsed(text))),
        other => Property::deserialize(other).ok(),
    }
}
