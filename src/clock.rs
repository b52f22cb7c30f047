//! The time as the async code reads it.

use std::time::Instant;

/// Tokio's time, which tests can pause.
pub(crate) fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}
