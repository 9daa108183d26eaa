//! How much memory a process takes.

use std::fs;

/// A figure of a running process's memory, such as `VmRSS:`, in MB.
pub(crate) fn memory(process: u32, figure: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kibibytes: f64 = status.split_once(figure)?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}
