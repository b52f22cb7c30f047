//! What this process costs its host.
//!
//! The figures come from `/proc`, so they are `None` on any system but Linux.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Threads whose time is not the cost of driving a GPU.
const OTHER_WORK: [&str; 3] = ["compiler", "cache", "verifier"];

/// The CPU time of each thread that drives the devices, the driver's own included.
pub(super) struct DrivingTimes(HashMap<PathBuf, Duration>);

impl DrivingTimes {
    pub fn read() -> Option<DrivingTimes> {
        let mut times = HashMap::new();
        for thread in fs::read_dir("/proc/self/task").ok()?.flatten() {
            if let Some(time) = driving_time_of(&thread.path()) {
                times.insert(thread.path(), time);
            }
        }
        (!times.is_empty()).then_some(DrivingTimes(times))
    }

    /// Thread by thread, since one that has ended meanwhile takes all of its time out of a sum.
    pub fn since(&self, earlier: &DrivingTimes) -> Duration {
        let before = |thread| earlier.0.get(thread).copied().unwrap_or_default();
        self.0.iter().map(|(thread, time)| time.saturating_sub(before(thread))).sum()
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_ends_takes_nothing_from_the_others() {
        let times = |threads: &[(&str, u64)]| {
            let entry = |&(id, seconds): &(&str, u64)| (id.into(), Duration::from_secs(seconds));
            DrivingTimes(threads.iter().map(entry).collect())
        };
        let earlier = times(&[("worker", 1), ("start-up", 50)]);
        let later = times(&[("worker", 3), ("sensors", 1)]);
        assert_eq!(later.since(&earlier), Duration::from_secs(3));
    }
}
