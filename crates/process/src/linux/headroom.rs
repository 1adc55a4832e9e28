//! How much more host memory this process may take.

use std::path::Path;

use procfs_core::ProcessCGroups;

use super::{figure, parse, read_text};

/// The names of a control group's limit, its usage, and the part of that which is idle file cache.
struct Hierarchy {
    folder: &'static str,
    limit: &'static str,
    usage: &'static str,
    idle_cache: &'static str,
}

const VERSION_1: Hierarchy = Hierarchy {
    folder: "sys/fs/cgroup/memory",
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    idle_cache: "total_inactive_file",
};

const VERSION_2: Hierarchy = Hierarchy {
    folder: "sys/fs/cgroup",
    limit: "memory.max",
    usage: "memory.current",
    idle_cache: "inactive_file",
};

/// The least that the machine and any control group around this process have left, in bytes.
pub fn host_headroom() -> Option<u64> {
    headroom_under(Path::new("/"))
}

fn headroom_under(root: &Path) -> Option<u64> {
    let machine =
        figure(&read_text(root.join("proc/meminfo"))?, "MemAvailable:")?.saturating_mul(1024);
    let memberships = parse::<ProcessCGroups>(root.join("proc/self/cgroup"));
    let groups = memberships.into_iter().flatten().filter_map(|group| {
        let hierarchy = match &group.controllers[..] {
            [] => &VERSION_2,
            names if names.contains(&"memory".into()) => &VERSION_1,
            _ => return None,
        };
        // A container may see its own group at the top, under none of these names.
        let around = Path::new(group.pathname.trim_start_matches('/')).ancestors();
        around.filter_map(|group| hierarchy.left_in(&root.join(hierarchy.folder).join(group))).min()
    });
    groups.chain([machine]).min()
}

impl Hierarchy {
    /// `None` for a group without a limit.
    fn left_in(&self, group: &Path) -> Option<u64> {
        let read = |name| read_text(group.join(name))?.trim().parse::<u64>().ok();
        let idle =
            read_text(group.join("memory.stat")).and_then(|text| figure(&text, self.idle_cache));
        Some(read(self.limit)?.saturating_sub(read(self.usage)?.saturating_sub(idle.unwrap_or(0))))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_tightest_group_counts_and_idle_cache_is_free() {
        let root = tempfile::tempdir().unwrap();
        let headroom_with = |files: &[(&str, &str)]| {
            for (name, text) in files {
                let path = root.path().join(name);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, text).unwrap();
            }
            headroom_under(root.path())
        };
        let machine = ("proc/meminfo", "MemTotal: 900 kB\nMemAvailable: 100 kB\n");
        assert_eq!(headroom_with(&[machine]), Some(102_400));
        let version_2 = [
            ("proc/self/cgroup", "4:cpu,memory:/unseen\n0::/outer/inner\n"),
            ("sys/fs/cgroup/outer/inner/memory.max", "max\n"),
            ("sys/fs/cgroup/outer/inner/memory.current", "100\n"),
            ("sys/fs/cgroup/outer/memory.max", "9000\n"),
            ("sys/fs/cgroup/outer/memory.current", "8000\n"),
            ("sys/fs/cgroup/outer/memory.stat", "active_file 1\ninactive_file 3000\n"),
        ];
        assert_eq!(headroom_with(&version_2), Some(4000));
        let version_1 = [
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "700\n"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "200\n"),
        ];
        assert_eq!(headroom_with(&version_1), Some(500));
    }
}
