//! Profiles: descriptions of devices that need not be here. People paste and edit them.

mod built_in;
mod choice;
mod clinfo;
mod flaw;
mod listing;
mod pasted;
mod probed;

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use cltape_format::device::DeviceInfo;
use cltape_format::device_limits::{Limit, Limits};

pub use self::built_in::built_in;
use self::choice::ProfileCandidate;
use self::flaw::ProfileFlaw;
pub use self::listing::DeviceListing;
pub use self::probed::{BufferPlace, Ceiling, FailedTrial, PrivateReserve, Probed};

/// Of the JSON form of profiles.
const VERSION: u64 = 1;

/// Far above the dump of any machine, and keeps an endless file from being read.
const LARGEST_FILE: u64 = 16 << 20;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Profile {
    /// The built-in name, or else the device's.
    pub name: String,
    /// What is unknown is absent.
    pub info: DeviceInfo,
    /// Where the figures of a built-in profile come from.
    pub sources: Vec<ProfileSource>,
    pub probed: Probed,
}

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct ProfileSource {
    pub origin: String,
    /// The names of the properties that it gave.
    pub figures: Vec<String>,
}

impl Profile {
    pub fn of(info: DeviceInfo) -> Self {
        Self { name: info.name().to_owned(), info, ..Self::default() }
    }

    /// The names of the properties that rules and driver models need, and that it does not state.
    pub fn lacking(&self) -> Vec<&'static str> {
        let (info, stated) = (&self.info, Limits::of(&self.info));
        let limits = Limit::ALL.iter().filter(|&&limit| stated.get(limit).is_none());
        let numbers = ["CL_DEVICE_MAX_COMPUTE_UNITS", "CL_DEVICE_TYPE"].into_iter();
        let numbers = numbers.filter(|name| info.number(name).is_none());
        let texts = ["CL_PLATFORM_NAME", "CL_DEVICE_VERSION", "CL_DEVICE_EXTENSIONS"].into_iter();
        let texts = texts.filter(|name| info.text(name).is_none());
        limits.map(|limit| limit.name()).chain(numbers).chain(texts).collect()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use the profile {}: {flaw}", path.display())]
pub struct Error {
    path: PathBuf,
    flaw: ProfileFlaw,
}

/// The device that `FILE`, `FILE#NAME` or else a built-in name stands for.
pub fn read(spec: &Path) -> Result<Profile, Error> {
    let (path, selector) = split(spec);
    if !is_file(path)
        && let Some(profile) = path.to_str().and_then(built_in::named)
    {
        return Ok(profile);
    }
    let read = || choice::choose(parse(&load(path)?)?, selector);
    read().map_err(|flaw| Error { path: path.to_owned(), flaw })
}

/// A pipe counts, as in `--profile <(ssh host clinfo)`.
fn is_file(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_dir())
}

/// Either part may hold `#`, so the file is the longest start that exists.
fn split(spec: &Path) -> (&Path, Option<&str>) {
    let text = spec.to_str().filter(|_| !spec.exists()).unwrap_or_default();
    let mut splits = text.rmatch_indices('#').map(|(at, _)| (&text[..at], &text[at + 1..]));
    match splits.find(|(file, _)| is_file(file.as_ref())) {
        Some((file, name)) => (file.as_ref(), Some(name).filter(|name| !name.is_empty())),
        None => (spec, None),
    }
}

fn load(path: &Path) -> Result<Vec<u8>, ProfileFlaw> {
    let file = File::open(path).map_err(|error| match error.kind() {
        ErrorKind::NotFound => ProfileFlaw::Unknown(error, built_in::names()),
        _ => ProfileFlaw::Unreadable(error),
    })?;
    let mut bytes = Vec::new();
    file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > LARGEST_FILE { Err(ProfileFlaw::TooLarge) } else { Ok(bytes) }
}

fn parse(bytes: &[u8]) -> Result<Vec<ProfileCandidate>, ProfileFlaw> {
    let text = pasted::text(bytes);
    let has_key = |wanted: fn(&str) -> bool| pasted::keys(&text).any(|(key, _)| wanted(key));
    let is_dump = has_key(|key| matches!(key, "platforms" | "online"));
    if !is_dump && has_key(|key| key == "devices") {
        listing::read(&text)
    } else if is_dump || has_key(|key| key.starts_with("CL_")) {
        Ok(clinfo::read_json(&text))
    } else {
        Ok(clinfo::read_lines(&text))
    }
}
