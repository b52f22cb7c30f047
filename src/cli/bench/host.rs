//! What this process costs its host.
//!
//! The figures come from `/proc`, so they are `None` on any system but Linux.

use std::fs;
use std::path::Path;
use std::time::Duration;

/// Threads whose time is not the cost of driving a GPU.
const OTHER_WORK: [&str; 3] = ["compiler", "cache", "verifier"];

/// The CPU time of the living threads, the driver's own included.
pub(super) fn driving_time() -> Option<Duration> {
    let mut total = None;
    for thread in fs::read_dir("/proc/self/task").ok()?.flatten() {
        if let Some(time) = driving_time_of(&thread.path()) {
            total = Some(total.unwrap_or(Duration::ZERO) + time);
        }
    }
    total
}

/// `None` for a thread that does other work, or that has ended.
fn driving_time_of(thread: &Path) -> Option<Duration> {
    let name = fs::read_to_string(thread.join("comm")).ok()?;
    let statistics = fs::read_to_string(thread.join("schedstat")).ok()?;
    let first_field = statistics.split(' ').next()?;
    let nanos: u64 = first_field.parse().ok()?;
    tracing::debug!("thread {} has used {nanos} ns", name.trim_end());

    let does_other_work = OTHER_WORK.iter().any(|other| name.starts_with(other));
    (!does_other_work).then_some(Duration::from_nanos(nanos))
}

pub(super) fn peak_resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let (_, rest) = status.split_once("VmHWM:")?;
    let first_field = rest.split_whitespace().next()?;
    let kibibytes: u64 = first_field.parse().ok()?;
    Some(1024 * kibibytes)
}
