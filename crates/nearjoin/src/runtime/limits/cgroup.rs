//! The memory limits of Linux's control groups, in both versions.
//!
//! A container's limit is on the top group that it sees. Slurm and systemd set theirs further down, often on a group above the
//! process's own, so every group on the way up counts.

use std::fs::read_to_string;
use std::path::Path;

/// Where one version keeps its figures.
struct Version {
    file_system: &'static str,
    /// In a line of `/proc/self/cgroup`, and among the options of its mount. Version 2 has none.
    controller: &'static str,
    /// The limit at which processes are killed, and any at which they are only slowed.
    limits: (&'static str, Option<&'static str>),
    /// The lines of `memory.stat` for what the system cannot take back. Cached files it can.
    held: [&'static str; 2],
}

const VERSIONS: [Version; 2] = [
    Version {
        file_system: "cgroup",
        controller: "memory",
        limits: ("memory.limit_in_bytes", None),
        held: ["total_rss", "total_shmem"],
    },
    Version {
        file_system: "cgroup2",
        controller: "",
        limits: ("memory.max", Some("memory.high")),
        held: ["anon", "shmem"],
    },
];

/// The bytes that the tightest of this process's groups has left, if any has a limit. Files are looked for under `root`.
pub fn room(root: &Path) -> Option<u64> {
    let read = |name| {
        Some(String::from_utf8_lossy(&std::fs::read(root.join("proc/self").join(name)).ok()?).into_owned())
    };
    // systemd's names have backslashes, which only the list of mounts escapes.
    let (groups, mounts) = (read("cgroup")?, read("mountinfo")?.replace(r"\134", r"\"));
    VERSIONS.iter().filter_map(|version| version.room(root, &groups, &mounts)).min()
}

/// The number after a key, in a file that has a line for each.
pub fn field(text: &str, key: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| (words.next()? == key).then(|| words.next()?.parse().ok())?)
}

impl Version {
    fn room(&self, root: &Path, groups: &str, mounts: &str) -> Option<u64> {
        let is_own = |list: &str| list.split(',').any(|name| name == self.controller);
        let own = |line| str::split_once(line, ':')?.1.split_once(':').filter(|(names, _)| is_own(names));
        let (_, group) = groups.lines().find_map(own)?;
        let through = |mount: &str| {
            let words = |text| Vec::from_iter(str::split(text, ' '));
            let (place, kind) = mount.split_once(" - ").map(|(place, kind)| (words(place), words(kind)))?;
            let (&[_, _, _, top, folder, ..], &[file_system, _, options, ..]) = (&place[..], &kind[..])
            else {
                return None;
            };
            let serves = file_system == self.file_system && (self.controller.is_empty() || is_own(options));
            let below = Path::new(group).strip_prefix(top).ok().filter(|_| serves)?;
            let folder = root.join(folder.trim_start_matches('/'));
            below.ancestors().filter_map(|group| self.room_in(&folder.join(group))).min()
        };
        mounts.lines().filter_map(through).min()
    }

    fn room_in(&self, group: &Path) -> Option<u64> {
        let read = |name: &str| read_to_string(group.join(name)).ok();
        let limit = |name: &str| read(name)?.trim().parse::<u64>().ok();
        let (hard, soft) = (limit(self.limits.0), self.limits.1.and_then(limit));
        let figures = hard.or(soft).and_then(|_| read("memory.stat")).unwrap_or_default();
        let held = self.held.iter().filter_map(|key| field(&figures, key)).sum();
        let soft = soft.map(|limit| limit.saturating_sub(held).max(limit / 8));
        hard.map(|limit| limit.saturating_sub(held)).into_iter().chain(soft).min()
    }
}

#[cfg(test)]
mod tests {
    use super::room;

    fn room_with(groups: &str, mount: &str, files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        let mounts = format!("22 1 8:1 / / rw - ext4 /dev/sda1 rw\n{mount}\n");
        for (name, text) in
            [("proc/self/cgroup", groups), ("proc/self/mountinfo", &mounts)].iter().chain(files)
        {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        room(root.path())
    }

    const UNIFIED: &str = "30 22 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate";

    #[test]
    fn a_limit_above_the_own_group_counts_with_all_that_it_holds() {
        let files = [
            ("cg/slurm/job/step/memory.max", "max\n"),
            ("cg/slurm/job/memory.max", "1000\n"),
            ("cg/slurm/job/memory.stat", "anon 300\nanon_thp 200\nfile 650\nshmem 50\n"),
            ("cg/slurm/memory.max", "9000\n"),
            ("cg/slurm/other/memory.max", "10\n"),
        ];
        assert_eq!(room_with("0::/slurm/job/step\n", UNIFIED, &files), Some(650));
        assert_eq!(room_with("0::/slurm\n", UNIFIED, &files), Some(9000));
        assert_eq!(room_with("0::/user\n", UNIFIED, &files), None);
    }

    #[test]
    fn the_limit_at_which_a_unit_is_slowed_counts_too() {
        let files = [("cg/a:b.scope/memory.max", "max\n"), ("cg/a:b.scope/memory.high", "700\n")];
        assert_eq!(room_with("0::/a:b.scope\n", UNIFIED, &files), Some(700));
        let files = [("cg/memory.high", "800\n"), ("cg/memory.stat", "anon 900\n")];
        assert_eq!(room_with("0::/\n", UNIFIED, &files), Some(100));
    }

    #[test]
    fn version_one_is_found_under_the_mount_of_a_container() {
        let mount = "31 22 0:27 /docker/1 /cg/memory ro - cgroup cgroup rw,memory\n32 22 0:28 /docker/1 /cg/cpu ro - cgroup cgroup rw,cpu";
        let files = [
            ("cg/memory/memory.limit_in_bytes", "5000\n"),
            ("cg/memory/memory.stat", "rss 1\ntotal_rss 4500\ntotal_cache 400\n"),
            ("cg/memory/task/memory.limit_in_bytes", "9223372036854771712\n"),
            ("cg/cpu/memory.limit_in_bytes", "1\n"),
        ];
        assert_eq!(room_with("5:cpu:/docker/1\n4:memory:/docker/1/task\n0::/\n", mount, &files), Some(500));
    }
}
