//! How much more host memory this process may take.

use std::fs;
use std::path::Path;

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

/// Should memory run out after all, this process is the one to go.
pub fn volunteer_for_oom_kill() {
    fs::write("/proc/self/oom_score_adj", "1000").ok();
}

fn headroom_under(root: &Path) -> Option<u64> {
    let machine = figure(&root.join("proc/meminfo"), "MemAvailable:")?.saturating_mul(1024);
    let memberships = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    let groups = memberships.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let hierarchy = match controllers {
            "" => &VERSION_2,
            _ if controllers.split(',').any(|name| name == "memory") => &VERSION_1,
            _ => return None,
        };
        // A container may see its own group at the top, under none of these names.
        let around = Path::new(group.trim_start_matches('/')).ancestors();
        around.filter_map(|group| hierarchy.left_in(&root.join(hierarchy.folder).join(group))).min()
    });
    groups.chain([machine]).min()
}

impl Hierarchy {
    /// `None` for a group without a limit.
    fn left_in(&self, group: &Path) -> Option<u64> {
        let read = |name| fs::read_to_string(group.join(name)).ok()?.trim().parse::<u64>().ok();
        let idle = figure(&group.join("memory.stat"), self.idle_cache).unwrap_or(0);
        Some(read(self.limit)?.saturating_sub(read(self.usage)?.saturating_sub(idle)))
    }
}

fn figure(file: &Path, key: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    text.split_whitespace().skip_while(|&word| word != key).nth(1)?.parse().ok()
}

#[cfg(test)]
mod tests {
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
