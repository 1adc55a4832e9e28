//! The profiles that cltape carries, from the files in `crates/model/profiles/`.

use std::collections::BTreeMap;

use cltape_format::device::Property;
use serde::Deserialize;

use super::{Profile, ProfileSource};

const FILES: [&str; 3] = [
    include_str!("../../profiles/amd.toml"),
    include_str!("../../profiles/nvidia.toml"),
    include_str!("../../profiles/others.toml"),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BuiltInCard {
    #[serde(default)]
    aliases: Vec<String>,
    sources: Vec<Figures>,
}

/// A figure can stand only under its origin.
#[derive(Deserialize)]
struct Figures {
    origin: String,
    #[serde(flatten)]
    properties: BTreeMap<String, Property>,
}

fn cards() -> impl Iterator<Item = (String, BuiltInCard)> {
    FILES.into_iter().flat_map(|file| {
        toml::from_str::<BTreeMap<String, BuiltInCard>>(file)
            .expect("the tests read every built-in file")
    })
}

fn profile((name, card): (String, BuiltInCard)) -> Profile {
    let mut profile = Profile { name, ..Profile::default() };
    for Figures { origin, properties } in card.sources {
        let figures = properties.keys().cloned().collect();
        profile.sources.push(ProfileSource { origin, figures });
        profile.info.properties.extend(properties);
    }
    profile
}

/// Every built-in profile, vendor by vendor.
pub fn built_in() -> Vec<Profile> {
    cards().map(profile).collect()
}

/// Case, spaces and hyphens do not matter.
pub(super) fn named(wanted: &str) -> Option<Profile> {
    let bare = |name: &str| name.replace([' ', '-', '_'], "").to_lowercase();
    let is_wanted = |(name, card): &(String, BuiltInCard)| {
        card.aliases.iter().chain([name]).any(|name| bare(name) == bare(wanted))
    };
    cards().find(is_wanted).map(profile)
}

pub(super) fn names() -> String {
    cards().map(|(name, _)| name).collect::<Vec<_>>().join(", ")
}
