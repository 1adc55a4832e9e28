//! What `/proc` tells about the memory of a process, on the host and on graphics cards.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::Path;

use cltape_format::notes::Card;

/// In bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ResidentSet {
    pub now: u64,
    pub peak: u64,
}

impl ResidentSet {
    /// `None` for a process that has ended.
    pub fn of(pid: u32) -> Option<Self> {
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field = |name| bytes(fields(&status).find(|(key, _)| *key == name)?.1);
        let now = field("VmRSS")?;
        Some(Self { now, peak: field("VmHWM").unwrap_or(now) })
    }
}

/// One reading of the statistics that Linux's `drm-usage-stats` document specifies.
///
/// Descriptors that were duplicated or inherited show one client again, which counts only for the
/// first process that is asked about.
#[derive(Debug, Default)]
pub struct DrmClients {
    counted: HashSet<(Card, String)>,
}

impl DrmClients {
    /// The bytes that a process has resident on each card.
    pub fn of(&mut self, pid: u32) -> BTreeMap<Card, u64> {
        if ["/dev/dri", "/dev/accel"].iter().any(|folder| Path::new(folder).exists()) {
            self.within(format!("/proc/{pid}").as_ref())
        } else {
            BTreeMap::new()
        }
    }

    fn within(&mut self, process: &Path) -> BTreeMap<Card, u64> {
        let is_card = |file: &Path| file.starts_with("/dev/dri") || file.starts_with("/dev/accel");
        let descriptors = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
        let infos = descriptors
            .filter(|descriptor| fs::read_link(descriptor.path()).is_ok_and(|file| is_card(&file)))
            .map(|descriptor| process.join("fdinfo").join(descriptor.file_name()));
        let mut cards = BTreeMap::<Card, u64>::new();
        for info in infos.filter_map(|path| fs::read(path).ok()) {
            if let Some((card, bytes)) = self.count(&String::from_utf8_lossy(&info)) {
                let sum = cards.entry(card).or_default();
                *sum = sum.saturating_add(bytes);
            }
        }
        cards
    }

    fn count(&mut self, info: &str) -> Option<(Card, u64)> {
        let fields: BTreeMap<_, _> = fields(info).collect();
        let text = |key| fields.get(key).map(|&value| value.to_owned());
        let card = Card { pci: text("drm-pdev"), uuid: None, name: text("drm-driver")? };
        if text("drm-client-id").is_some_and(|id| !self.counted.insert((card.clone(), id))) {
            return None;
        }
        // Some versions of amdgpu give a region under both keys.
        let regions = ["drm-memory-", "drm-resident-"].into_iter().flat_map(|prefix| {
            let figures = fields.iter();
            figures.filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, bytes(value)?)))
        });
        let regions: BTreeMap<_, _> = regions.collect();
        // A card with memory of its own also lists what it can reach of the host's.
        let is_own = |region: &str| region.starts_with("vram") || region.starts_with("local");
        let has_own = regions.keys().any(|region| is_own(region));
        let counted = regions.into_iter().filter(|(region, _)| is_own(region) == has_own);
        Some((card, counted.map(|(_, bytes)| bytes).reduce(u64::saturating_add)?))
    }
}

fn fields(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().filter_map(|line| line.split_once(':')).map(|(key, value)| (key, value.trim()))
}

fn bytes(value: &str) -> Option<u64> {
    let mut words = value.split_whitespace();
    let number: u64 = words.next()?.parse().ok()?;
    number.checked_mul(match words.next() {
        None => 1,
        Some("kB" | "KiB") => 1 << 10,
        Some("MiB") => 1 << 20,
        Some(_) => return None,
    })
}
