//! Profiles: descriptions of devices that need not be here. People edit them by hand.

mod probed;

use std::path::{Path, PathBuf};
use std::{fs, io};

use cltape_format::device::{DeviceInfo, Property};
use cltape_format::emulation::Limit;
use opencl_sys::CL_DEVICE_TYPE_GPU;
use serde_json::Value;

pub use self::probed::{PrivateReserve, Probed};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Profile {
    /// The built-in name, or else the device's.
    pub name: String,
    /// What is unknown is absent.
    pub info: DeviceInfo,
    /// Where the figures of a built-in profile come from.
    pub sources: Vec<Source>,
    pub probed: Probed,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Source {
    pub origin: String,
    /// The names of the properties that it gave.
    pub figures: Vec<String>,
}

pub fn built_in() -> Vec<Profile> {
    Vec::new()
}

/// The layout of `cltape devices --format json`.
pub const LISTING_VERSION: u64 = 1;

#[derive(Debug, thiserror::Error)]
#[error("cannot use the profile {}: {flaw}", path.display())]
pub struct Error {
    path: PathBuf,
    flaw: Flaw,
}

#[derive(Debug, thiserror::Error)]
enum Flaw {
    #[error("{0}")]
    Unreadable(#[from] io::Error),
    #[error("it is not JSON ({0}); make one with `cltape devices --format json`")]
    Syntax(#[from] serde_json::Error),
    #[error("it lists no \"devices\"; make one with `cltape devices --format json`")]
    NoDevices,
    #[error("it has version {0}, and this cltape reads version {LISTING_VERSION}")]
    Version(Value),
    #[error("no device matches \"{0}\"; choose one of these: {1}")]
    NoMatch(String, String),
    #[error("\"{0}\" is ambiguous; choose one device by its number: {1}")]
    Ambiguous(String, String),
    #[error("{name} is {found}, and must be {expected}")]
    Figure { name: &'static str, found: Value, expected: &'static str },
}

/// The device that `FILE` or `FILE#NAME` stands for. What the file leaves out is absent.
pub fn read(profile: &Path) -> Result<Profile, Error> {
    let (path, selector) = split(profile);
    let read = || parse(&decode(&fs::read(path)?), selector);
    let info = read().map_err(|flaw| Error { path: path.to_owned(), flaw })?;
    Ok(Profile { name: info.name().to_owned(), info, ..Profile::default() })
}

/// Either part may hold `#`, so the file is the longest start that exists.
fn split(profile: &Path) -> (&Path, Option<&str>) {
    let text = profile.to_str().filter(|_| !profile.exists()).unwrap_or_default();
    let mut splits = text.rmatch_indices('#').map(|(at, _)| (&text[..at], &text[at + 1..]));
    match splits.find(|(file, _)| Path::new(file).is_file()) {
        Some((file, name)) => (file.as_ref(), Some(name).filter(|name| !name.is_empty())),
        None => (profile, None),
    }
}

/// Notepad puts a byte-order mark in front, and PowerShell's `>` writes UTF-16.
fn decode(bytes: &[u8]) -> String {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units)
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [_, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    text.trim_start_matches('\u{feff}').to_owned()
}

fn parse(text: &str, selector: Option<&str>) -> Result<DeviceInfo, Flaw> {
    let listing: Value = serde_json::from_str(text)?;
    let listed = listing["devices"].as_array().filter(|list| !list.is_empty());
    let entries: Vec<_> = listed.ok_or(Flaw::NoDevices)?.iter().map(Entry::new).collect();
    if let Some(version) = listing.get("version").filter(|&version| version != LISTING_VERSION) {
        return Err(Flaw::Version(version.clone()));
    }
    let first_gpu = entries.iter().find(|entry| entry.info.is_of_type(CL_DEVICE_TYPE_GPU));
    let entry = match selector {
        Some(selector) => select(&entries, selector)?,
        None => first_gpu.unwrap_or(&entries[0]),
    };
    Limit::ALL.iter().try_for_each(|&limit| entry.check(limit))?;
    Ok(entry.info.clone())
}

/// By number, by the whole name, or by part of the device's or its platform's name.
fn select<'a, 'j>(entries: &'a [Entry<'j>], selector: &str) -> Result<&'a Entry<'j>, Flaw> {
    let wanted = selector.to_lowercase();
    let tests: [&dyn Fn(&Entry<'_>) -> bool; 3] = [
        &|entry| entry.json["id"] == *wanted,
        &|entry| entry.info.name().to_lowercase() == wanted,
        &|entry| {
            let names = [entry.info.name(), entry.info.platform_name()];
            names.iter().any(|name| name.to_lowercase().contains(&wanted))
        },
    ];
    let passing = tests.map(|test| entries.iter().filter(|entry| test(entry)).collect::<Vec<_>>());
    match passing.iter().find(|passing| !passing.is_empty()).map(Vec::as_slice) {
        Some(&[only]) => Ok(only),
        Some(several) => Err(Flaw::Ambiguous(selector.into(), list(several.iter().copied()))),
        None => Err(Flaw::NoMatch(selector.into(), list(entries.iter()))),
    }
}

fn list<'a>(entries: impl Iterator<Item = &'a Entry<'a>>) -> String {
    let describe = |entry: &Entry<'_>| match entry.json["id"].as_str() {
        Some(id) => format!("{id} {}", entry.info.name()),
        None => entry.info.name().to_owned(),
    };
    entries.map(describe).collect::<Vec<_>>().join("; ")
}

/// One device of a listing.
struct Entry<'a> {
    json: &'a Value,
    info: DeviceInfo,
}

impl<'a> Entry<'a> {
    fn new(json: &'a Value) -> Self {
        // A listing has these names twice, and a shortened one may keep either.
        let names = [("CL_DEVICE_NAME", &json["name"]), ("CL_PLATFORM_NAME", &json["platform"])];
        let stated = json["properties"].as_object().into_iter().flatten();
        let values = names.into_iter().chain(stated.map(|(name, value)| (name.as_str(), value)));
        let properties = values.filter_map(|(name, value)| {
            Some((name.to_owned(), serde_json::from_value::<Property>(value.clone()).ok()?))
        });
        Self { json, info: DeviceInfo { properties: properties.collect(), ..Default::default() } }
    }

    /// A mistyped limit must not pass for one that was left out.
    fn check(&self, limit: Limit) -> Result<(), Flaw> {
        let (name, found) = (limit.name(), &self.json["properties"][limit.name()]);
        let is_positive = |value: &Value| value.as_u64().is_some_and(|figure| figure > 0);
        let (is_valid, expected) = match limit {
            Limit::ItemSizes => (
                found.as_array().is_some_and(|sizes| sizes.iter().all(is_positive)),
                "a list of whole numbers above 0",
            ),
            Limit::AlignmentBits => (
                found.as_u64().is_some_and(|bits| bits >= 8 && bits.is_power_of_two()),
                "a number of bits that is a power of two, from 8 on",
            ),
            _ => (is_positive(found), "a whole number above 0, without quotes or a unit"),
        };
        if is_valid || found.is_null() {
            return Ok(());
        }
        Err(Flaw::Figure { name, found: found.clone(), expected })
    }
}
