//! What this process costs its host. Only Linux tells.

use std::fs;
use std::time::Duration;

/// Threads whose time is not the cost of driving a GPU.
const OTHER_WORK: [&str; 3] = ["compiler", "cache", "verifier"];

/// The CPU time of the living threads, the driver's own included.
pub(super) fn driving_time() -> Option<Duration> {
    let of_thread = |folder: std::path::PathBuf| {
        let name = fs::read_to_string(folder.join("comm")).ok()?;
        let nanos: u64 =
            fs::read_to_string(folder.join("schedstat")).ok()?.split(' ').next()?.parse().ok()?;
        tracing::debug!("thread {} has used {nanos} ns", name.trim_end());
        (!OTHER_WORK.iter().any(|other| name.starts_with(other)))
            .then(|| Duration::from_nanos(nanos))
    };
    fs::read_dir("/proc/self/task")
        .ok()?
        .flatten()
        .filter_map(|thread| of_thread(thread.path()))
        .reduce(|a, b| a + b)
}

pub(super) fn peak_resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    Some(1024 * status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<u64>().ok()?)
}
