//! A process's memory on graphics cards, as Linux's drivers tell it. Other systems have no figure.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::Path;

use cltape_format::notes::Card;

const DEVICE_FOLDERS: [&str; 2] = ["/dev/dri", "/dev/accel"];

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
        let has_cards = DEVICE_FOLDERS.iter().any(|folder| Path::new(folder).exists());
        if has_cards { self.within(format!("/proc/{pid}").as_ref()) } else { BTreeMap::new() }
    }

    fn within(&mut self, process: &Path) -> BTreeMap<Card, u64> {
        let is_card = |file: &Path| DEVICE_FOLDERS.iter().any(|folder| file.starts_with(folder));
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
        let lines = info.lines().filter_map(|line| line.split_once(':'));
        let fields: BTreeMap<_, _> = lines.map(|(key, value)| (key, value.trim())).collect();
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

fn bytes(value: &str) -> Option<u64> {
    let mut words = value.split_whitespace();
    let number: u64 = words.next()?.parse().ok()?;
    number.checked_mul(match words.next() {
        None => 1,
        Some("KiB") => 1 << 10,
        Some("MiB") => 1 << 20,
        Some(_) => return None,
    })
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    const MIB: u64 = 1 << 20;

    /// The cards and bytes of a process with these descriptors, each a file and its `fdinfo`.
    fn read(clients: &mut DrmClients, descriptors: &[(&str, &str)]) -> Vec<(String, u64)> {
        let process = tempfile::tempdir().unwrap();
        let [files, infos] = ["fd", "fdinfo"].map(|name| process.path().join(name));
        fs::create_dir(&files).and_then(|()| fs::create_dir(&infos)).unwrap();
        for (number, (file, info)) in descriptors.iter().enumerate() {
            symlink(file, files.join(number.to_string())).unwrap();
            let info = format!("pos:\t0\nflags:\t02100002\n{}", info.replace("; ", "\n"));
            fs::write(infos.join(number.to_string()), info).unwrap();
        }
        let cards = clients.within(process.path()).into_iter();
        cards.map(|(card, bytes)| (card.pci.unwrap_or(card.name), bytes)).collect()
    }

    #[test]
    fn each_drivers_regions_and_units_are_understood() {
        for (info, bytes) in [
            ("drm-memory-vram:\t2048 KiB; drm-memory-gtt: \t8192 KiB; drm-memory-cpu: \t0 KiB", 2),
            ("drm-total-vram:\t9 MiB; drm-resident-vram:\t3 MiB; drm-memory-vram:\t3072 KiB", 3),
            ("drm-resident-system0:\t7 MiB; drm-resident-local0:\t4194304", 4),
            ("drm-resident-vram0:\t1 MiB; drm-resident-vram1:\t4 MiB; drm-resident-gtt:\t9", 5),
            ("drm-resident-system0:\t6 MiB; drm-resident-stolen-system0:\t0", 6),
            ("drm-shared-memory:\t1 MiB; drm-resident-memory:\t7 MiB; drm-engine-gpu:\t5 ns", 7),
        ] {
            let info = format!("drm-driver:\tany; {info}");
            let found = read(&mut DrmClients::default(), &[("/dev/dri/renderD128", &info)]);
            assert_eq!(found, [("any".to_owned(), bytes * MIB)], "{info}");
        }
    }

    #[test]
    fn a_client_counts_once_on_its_card_however_many_descriptors_and_processes_share_it() {
        let client = |bus, id| {
            format!(
                "drm-driver:\txe; drm-pdev:\t0000:0{bus}:00.0; drm-client-id:\t{id}; \
                 drm-resident-vram0:\t{id} MiB"
            )
        };
        let infos = [client(3, 1), client(3, 1), client(3, 2), client(4, 1)];
        let descriptors = infos.each_ref().map(|info| ("/dev/dri/card0", info.as_str()));
        let mut clients = DrmClients::default();
        let expected = [("0000:03:00.0".to_owned(), 3 * MIB), ("0000:04:00.0".to_owned(), MIB)];
        assert_eq!(read(&mut clients, &descriptors), expected);
        assert_eq!(read(&mut clients, &descriptors), []);
    }

    #[test]
    fn what_gives_no_figure_is_not_taken_for_zero() {
        let descriptors = [
            ("/dev/dri/card0", "drm-driver:\ti915; drm-engine-render:\t25662044495 ns"),
            ("/dev/dri/card1", "drm-driver:\tnew; drm-resident-vram:\t3 pages"),
            ("/dev/dri/card2", ""),
            ("/home/notes", "drm-driver:\tnone; drm-resident-vram:\t3 MiB"),
        ];
        assert_eq!(read(&mut DrmClients::default(), &descriptors), []);
    }
}
