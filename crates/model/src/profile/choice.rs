//! Which of a file's devices is meant.

use opencl_sys::{CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU};

use super::{Profile, ProfileFlaw};
use crate::text;

const DEVICES_SHOWN: usize = 12;

/// One device of a file.
#[derive(Debug, Default)]
pub struct ProfileCandidate {
    /// `PLATFORM:INDEX`.
    pub id: Option<String>,
    pub profile: Profile,
    /// It matters only where this device is chosen.
    pub flaw: Option<ProfileFlaw>,
}

pub fn choose(
    mut all: Vec<ProfileCandidate>,
    selector: Option<&str>,
) -> Result<Profile, ProfileFlaw> {
    let is_gpu = |one: &ProfileCandidate| one.profile.info.is_of_type(CL_DEVICE_TYPE_GPU);
    let index = match selector {
        _ if all.is_empty() => return Err(ProfileFlaw::NoDevice),
        Some(selector) => select(&all, selector)?,
        None => all.iter().position(is_gpu).unwrap_or(0),
    };
    let chosen = all.swap_remove(index);
    chosen.flaw.map_or(Ok(chosen.profile), Err)
}

/// By number, by the whole name, by type, or by part of the device's or its platform's name.
fn select(all: &[ProfileCandidate], selector: &str) -> Result<usize, ProfileFlaw> {
    let wanted = selector.to_lowercase();
    let tests: [&dyn Fn(&ProfileCandidate) -> bool; 4] = [
        &|one| one.id.as_ref() == Some(&wanted),
        &|one| one.profile.name.to_lowercase() == wanted,
        &|one| match wanted.as_str() {
            "cpu" => one.profile.info.is_of_type(CL_DEVICE_TYPE_CPU),
            "gpu" => one.profile.info.is_of_type(CL_DEVICE_TYPE_GPU),
            _ => false,
        },
        &|one| one.has_in_name(&wanted),
    ];
    let passing = tests.map(|test| (0..all.len()).filter(|&at| test(&all[at])).collect::<Vec<_>>());
    let Some(passing) = passing.iter().find(|passing| !passing.is_empty()) else {
        return Err(ProfileFlaw::NoMatch(selector.into(), list(all.iter())));
    };
    // Among twins there is nothing to choose.
    if passing.iter().all(|&at| all[at].names() == all[passing[0]].names()) {
        return Ok(passing[0]);
    }
    Err(ProfileFlaw::Ambiguous(selector.into(), list(passing.iter().map(|&at| &all[at]))))
}

fn list<'a>(candidates: impl Iterator<Item = &'a ProfileCandidate>) -> String {
    let describe = |one: &ProfileCandidate| match &one.id {
        Some(id) => format!("{id} {}", one.profile.info.card_name()),
        None => one.profile.info.card_name().to_owned(),
    };
    text::list(candidates.map(describe), DEVICES_SHOWN)
}

impl ProfileCandidate {
    fn names(&self) -> [&str; 3] {
        [&self.profile.name, self.profile.info.card_name(), self.profile.info.platform_name()]
    }

    /// PoCL's platform is known by a short name that stands only in its version.
    fn has_in_name(&self, part: &str) -> bool {
        let version = self.profile.info.text("CL_PLATFORM_VERSION").unwrap_or_default();
        self.names().iter().any(|name| name.to_lowercase().contains(part))
            || version.split(' ').skip(1).any(|word| word.eq_ignore_ascii_case(part))
    }
}
