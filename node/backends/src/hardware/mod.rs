//! What this machine has, within the limits that the node runs under.

mod cgroup;
mod gpu;

use std::path::{Path, PathBuf};
use std::process::Command;

use smartgrid_proto::Size;

pub(crate) use self::cgroup::own_cgroups;
pub use self::gpu::Gpu;

/// The resources that a node may use.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hardware {
    /// Within its affinity and the CPU quotas of its cgroups; at least one.
    pub cores: u32,
    /// Within the memory limits of its cgroups.
    pub memory: Size,
    /// Free space for scratch.
    pub disk: Size,
    /// Within its own `CUDA_VISIBLE_DEVICES` and `ROCR_VISIBLE_DEVICES`.
    pub gpus: Vec<Gpu>,
    /// Such as `linux`.
    pub os: String,
    /// Such as `x86_64`.
    pub arch: String,
    /// The version of the GNU C library, such as `2.36`, if the system has that one.
    pub glibc: Option<String>,
}

impl Hardware {
    /// Looks at this machine. `scratch` need not exist yet.
    pub fn detect(scratch: &Path) -> Self {
        let machine = Machine("/".into());
        let allowed = rustix::thread::sched_getaffinity(None).map(|cores| cores.count());
        let fallback = || std::thread::available_parallelism().map_or(1, |it| it.get() as u32);
        Self {
            cores: machine.cores(allowed.unwrap_or_else(|_| fallback())),
            memory: machine.memory(),
            disk: free_space(scratch),
            gpus: gpu::detect(&machine, |name| std::env::var(name).ok()),
            os: std::env::consts::OS.into(),
            arch: std::env::consts::ARCH.into(),
            glibc: glibc(),
        }
    }
}

/// Asks the system, since this program may be linked with another C library.
fn glibc() -> Option<String> {
    let output = Command::new("/usr/bin/getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    Some(str::from_utf8(&output.stdout).ok()?.strip_prefix("glibc ")?.trim().into())
}

fn free_space(path: &Path) -> Size {
    let path = std::path::absolute(path).unwrap_or_default();
    let mount = path.ancestors().find_map(|path| rustix::fs::statvfs(path).ok());
    Size(mount.map_or(0, |mount| mount.f_bavail.saturating_mul(mount.f_frsize)))
}

/// The directory that holds `proc`, `sys` and `dev`.
struct Machine(PathBuf);

impl Machine {
    fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.join(path.as_ref().strip_prefix("/").unwrap_or(path.as_ref()))
    }

    /// A file that is absent says nothing.
    fn read(&self, path: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&std::fs::read(self.path(path)).unwrap_or_default()).into_owned()
    }

    fn cores(&self, allowed: u32) -> u32 {
        cgroup::cores(self).map_or(allowed, |quota| quota.min(allowed.into()) as u32).max(1)
    }

    fn memory(&self) -> Size {
        let info = self.read("/proc/meminfo");
        let total = field(&info, "MemTotal:").and_then(|it| it.strip_suffix(" kB")?.parse().ok());
        let total = total.map(|kibibytes: u64| kibibytes.saturating_mul(1024));
        Size(total.into_iter().chain(cgroup::memory(self)).min().unwrap_or(0))
    }
}

/// The rest of the line that begins with `name`.
fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    pub(super) fn machine(files: &[(&str, &str)]) -> (tempfile::TempDir, Machine) {
        let root = tempfile::tempdir().unwrap();
        let machine = Machine(root.path().into());
        for (path, content) in files {
            std::fs::create_dir_all(machine.path(path).parent().unwrap()).unwrap();
            std::fs::write(machine.path(path), content).unwrap();
        }
        (root, machine)
    }

    #[test]
    #[cfg(target_env = "gnu")]
    fn the_c_librarys_version_is_detected() {
        let version = glibc().unwrap();
        assert!(version.strip_prefix("2.").unwrap().parse::<u32>().unwrap() >= 17, "{version}");
    }

    const MEMINFO: (&str, &str) = ("/proc/meminfo", "MemTotal:    8388608 kB\nMemFree: 1 kB\n");

    #[test]
    fn without_limits_the_node_has_the_whole_machine() {
        let (_root, machine) = machine(&[MEMINFO]);
        assert_eq!((machine.cores(16), machine.memory()), (16, Size(8 << 30)));
    }

    #[test]
    fn the_tightest_ancestor_of_a_v2_cgroup_counts() {
        let (_root, machine) = machine(&[
            MEMINFO,
            ("/proc/self/cgroup", "0::/a/b\n"),
            ("/proc/self/mountinfo", "3 2 0:9 / /sys/fs/cgroup rw shared:4 - cgroup2 none rw\n"),
            ("/sys/fs/cgroup/a/cpu.max", "350000 100000\n"),
            ("/sys/fs/cgroup/a/memory.max", "1073741824\n"),
            ("/sys/fs/cgroup/a/b/cpu.max", "max 100000\n"),
            ("/sys/fs/cgroup/a/b/memory.max", "2147483648\n"),
        ]);
        assert_eq!((machine.cores(16), machine.memory()), (3, Size(1 << 30)));
        assert_eq!(machine.cores(2), 2);
    }

    #[test]
    fn v1_limits_are_found_where_a_container_mounts_its_own_cgroup() {
        let (_root, machine) = machine(&[
            MEMINFO,
            ("/proc/self/cgroup", "4:memory:/box/1/in\n3:cpuset:/\n2:cpu,cpuacct:/box/1\n"),
            (
                "/proc/self/mountinfo",
                "3 2 0:9 /box/1 /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n\
                 4 2 0:8 /box/1 /cg/memory rw - cgroup cgroup rw,memory\n",
            ),
            ("/cg/cpu/cpu.cfs_quota_us", "50000\n"),
            ("/cg/cpu/cpu.cfs_period_us", "100000\n"),
            ("/cg/memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("/cg/memory/in/memory.limit_in_bytes", "536870912\n"),
        ]);
        assert_eq!((machine.cores(16), machine.memory()), (1, Size(512 << 20)));
    }

    #[test]
    fn scratch_that_does_not_exist_yet_has_the_space_of_its_parent() {
        let base = tempfile::tempdir().unwrap();
        assert!(Hardware::detect(&base.path().join("not/yet")).disk > Size(0));
    }
}
