//! GPUs: finding them without their vendors' libraries, and naming them to a task.
//!
//! A runtime numbers the GPUs that it can open, and a task can open only its own. So a GPU is
//! named by its UUID. One that has none is named by number, and all device files are left open.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::{Machine, field};

const CUDA: &str = "CUDA_VISIBLE_DEVICES";
const ROCR: &str = "ROCR_VISIBLE_DEVICES";

const NVIDIA_SHARED: [&str; 4] =
    ["/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools", "/dev/nvidia-caps"];
const AMD_SHARED: &str = "/dev/kfd";

/// One GPU.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gpu {
    /// `None` if only the operator knows.
    vendor: Option<Vendor>,
    /// A UUID or a number, as the vendor's variable takes it.
    name: String,
    devices: Vec<PathBuf>,
    /// The device files that its runtime tries before it reads its variable.
    probed: Vec<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Vendor {
    Nvidia,
    Amd,
}

impl Gpu {
    /// A GPU that detection did not find, by the number that its vendor's runtime gives it.
    pub fn numbered(index: u32) -> Self {
        let nvidia = (0..16).map(|minor| format!("/dev/nvidia{minor}").into());
        let others = NVIDIA_SHARED.into_iter().chain([AMD_SHARED, "/dev/dri", "/dev/dxg"]);
        let devices = nvidia.chain(others.map(PathBuf::from)).collect();
        Self { vendor: None, name: index.to_string(), devices, probed: Vec::new() }
    }

    /// The files that a task must be able to open. ROCm passes over another card's if that is not
    /// there, but gives up altogether if it is there and forbidden.
    pub(crate) fn devices(&self, can_hide_others: bool) -> impl Iterator<Item = &PathBuf> {
        self.devices.iter().chain(self.probed.iter().filter(move |_| !can_hide_others))
    }

    /// The variables that show a task these GPUs and no others.
    pub(crate) fn variables(gpus: &[&Self]) -> [(&'static str, String); 3] {
        let names = |vendor| {
            let its = gpus.iter().filter(move |gpu| gpu.vendor.is_none_or(|its| its == vendor));
            its.map(|gpu| gpu.name.as_str()).collect::<Vec<_>>()
        };
        let amd = names(Vendor::Amd);
        // HIP counts within what ROCr shows it, and reads CUDA's variable if it has none.
        let hip: Vec<String> = (0..amd.len()).map(|index| index.to_string()).collect();
        [
            (CUDA, names(Vendor::Nvidia).join(",")),
            (ROCR, amd.join(",")),
            ("HIP_VISIBLE_DEVICES", hip.join(",")),
        ]
    }
}

pub(super) fn detect(machine: &Machine, variable: impl Fn(&str) -> Option<String>) -> Vec<Gpu> {
    [visible(nvidia(machine), variable(CUDA)), visible(amd(machine), variable(ROCR))].concat()
}

/// Like the runtimes, takes numbers and the starts of UUIDs, up to the first that names nothing.
fn visible(all: Vec<Gpu>, list: Option<String>) -> Vec<Gpu> {
    let Some(list) = list else { return all };
    let mut chosen = Vec::new();
    for word in list.split(',').map(str::trim) {
        let gpu = match word.parse::<usize>() {
            Ok(index) => all.get(index),
            Err(_) => all.iter().find(|gpu| !word.is_empty() && gpu.name.starts_with(word)),
        };
        match gpu {
            Some(gpu) if !chosen.contains(gpu) => chosen.push(gpu.clone()),
            _ => break,
        }
    }
    chosen
}

/// The content of `file` in each directory under `parent`, in the order of their numbers.
fn descriptions(machine: &Machine, parent: &str, file: &str) -> Vec<String> {
    let entries = std::fs::read_dir(machine.path(parent)).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
    names.sort_by_key(|name| (name.len(), name.clone()));
    names.iter().map(|name| machine.read(Path::new(parent).join(name).join(file))).collect()
}

/// A container or a batch job sees the description of every GPU, but can open only its own. The
/// numbers in its variables count among those.
fn gpus(
    machine: &Machine,
    vendor: Vendor,
    shared: &[&str],
    described: impl Iterator<Item = (String, Option<String>)>,
) -> Vec<Gpu> {
    let opens = |device| File::options().read(true).write(true).open(machine.path(device)).is_ok();
    let described = Vec::from_iter(described);
    let all = described.iter().filter(|_| vendor == Vendor::Amd).map(|(device, _)| device.into());
    let probed: Vec<PathBuf> = all.collect();
    let present = described.into_iter().filter(|(device, _)| opens(device.clone()));
    let gpu = |((device, uuid), index): ((String, Option<String>), u32)| match uuid {
        Some(name) => {
            let devices = shared.iter().copied().chain([device.as_str()]).map(Into::into).collect();
            Gpu { vendor: Some(vendor), name, devices, probed: probed.clone() }
        }
        None => Gpu { vendor: Some(vendor), ..Gpu::numbered(index) },
    };
    present.zip(0..).map(gpu).collect()
}

fn nvidia(machine: &Machine) -> Vec<Gpu> {
    let describe = |text: String| {
        let device = format!("/dev/nvidia{}", field(&text, "Device Minor:")?);
        // Question marks stand in until the driver has first used the GPU.
        let uuid = field(&text, "GPU UUID:").filter(|uuid| !uuid.contains('?'));
        Some((device, uuid.map(String::from)))
    };
    let all = descriptions(machine, "/proc/driver/nvidia/gpus", "information");
    gpus(machine, Vendor::Nvidia, &NVIDIA_SHARED, all.into_iter().filter_map(describe))
}

fn amd(machine: &Machine) -> Vec<Gpu> {
    let describe = |text: String| {
        let number = |name| field(&text, name)?.parse::<u64>().ok().filter(|number| *number > 0);
        // Processors are listed too.
        number("simd_count ")?;
        let device = format!("/dev/dri/renderD{}", number("drm_render_minor ")?);
        Some((device, number("unique_id ").map(|id| format!("GPU-{id:016x}"))))
    };
    let all = descriptions(machine, "/sys/class/kfd/kfd/topology/nodes", "properties");
    gpus(machine, Vendor::Amd, &[AMD_SHARED], all.into_iter().filter_map(describe))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(variables: &[(&str, &str)]) -> Vec<Gpu> {
        let nvidia = |bus| format!("/proc/driver/nvidia/gpus/0000:{bus}:00.0/information");
        let amd = |node| format!("/sys/class/kfd/kfd/topology/nodes/{node}/properties");
        let (_root, machine) = crate::hardware::tests::machine(&[
            (&nvidia("0a"), "Model: \t A\nGPU UUID: \t GPU-aaaa\nDevice Minor: \t 1\n"),
            (&nvidia("3b"), "Model: \t B\nGPU UUID: \t GPU-bbbb\nDevice Minor: \t 0\n"),
            (&nvidia("5c"), "Model: \t C\nGPU UUID: \t GPU-cccc\nDevice Minor: \t 2\n"),
            (&amd(0), "simd_count 0\ndrm_render_minor 0\n"),
            (&amd(2), "simd_count 416\ndrm_render_minor 128\nunique_id 255\n"),
            (&amd(10), "simd_count 416\ndrm_render_minor 129\n"),
            ("/dev/nvidia0", ""),
            ("/dev/nvidia1", ""),
            ("/dev/dri/renderD128", ""),
            ("/dev/dri/renderD129", ""),
        ]);
        detect(&machine, |name| variables.iter().find(|it| it.0 == name).map(|it| it.1.into()))
    }

    fn names(variables: &[(&str, &str)]) -> Vec<String> {
        found(variables).into_iter().map(|gpu| gpu.name).collect()
    }

    #[test]
    fn gpus_with_device_files_are_found_in_order() {
        assert_eq!(names(&[]), ["GPU-aaaa", "GPU-bbbb", "GPU-00000000000000ff", "1"]);
        let has = |device: &str| found(&[])[0].devices.contains(&device.into());
        assert!(has("/dev/nvidia1") && has("/dev/nvidiactl") && !has("/dev/nvidia0"));
    }

    #[test]
    fn the_node_s_own_variables_narrow_the_choice() {
        assert_eq!(names(&[(CUDA, "1"), (ROCR, "")]), ["GPU-bbbb"]);
        assert_eq!(names(&[(CUDA, "GPU-b,0"), (ROCR, "1")]), ["GPU-bbbb", "GPU-aaaa", "1"]);
        assert_eq!(names(&[(CUDA, "0,7,1"), (ROCR, "-1")]), ["GPU-aaaa"]);
    }

    #[test]
    fn a_batch_job_s_numbers_count_among_the_cards_that_it_can_open() {
        let describe = |at| format!("GPU UUID: GPU-{at}\nDevice Minor: {at}\n");
        let place = |at| format!("/proc/driver/nvidia/gpus/{at}/information");
        // Not even root can open a directory for writing.
        let (_root, machine) = crate::hardware::tests::machine(&[
            (&place(0), &describe(0)),
            (&place(2), &describe(2)),
            ("/dev/nvidia0/closed", ""),
            ("/dev/nvidia2", ""),
        ]);
        let found = detect(&machine, |name| (name == CUDA).then(|| "0".into()));
        assert_eq!(Vec::from_iter(found.iter().map(|it| &it.name)), ["GPU-2"]);
    }

    #[test]
    fn another_amd_card_is_hidden_or_else_open_but_never_forbidden() {
        let all = found(&[]);
        let opens = |can_hide| all[2].devices(can_hide).any(|it| it.ends_with("renderD129"));
        assert_eq!([opens(true), opens(false)], [false, true]);
        assert!(!all[0].devices(false).any(|it| it.ends_with("nvidia0")));
    }

    #[test]
    fn each_vendor_s_variable_lists_only_its_own() {
        let all = found(&[]);
        let values = Gpu::variables(&[&all[1], &all[3]]).map(|(_, value)| value);
        assert_eq!(values, ["GPU-bbbb", "1", "0"]);
    }
}
