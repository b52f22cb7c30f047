//! The time as the async code reads it, and the wall clock for what must outlast a reboot.

use std::time::{Instant, SystemTime};

/// Seconds since 1970.
pub(crate) type UnixTime = i64;

/// Tokio's time, which tests can pause.
pub(crate) fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

pub(crate) fn unix_now() -> UnixTime {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs() as UnixTime)
}
