//! Waits that double up to a cap. Jitter keeps a farm's rigs from all retrying at once.

use std::time::Duration;

/// Call `next` after each failure, and `reset` after a success.
#[derive(Clone, Debug)]
pub(crate) struct Backoff {
    first: Duration,
    cap: Duration,
    failures: u32,
}

impl Backoff {
    pub fn new(first: Duration, cap: Duration) -> Backoff {
        Backoff { first, cap, failures: 0 }
    }

    /// Counts a failure, and returns how long to wait: from half of the full wait to all of it.
    pub fn next(&mut self) -> Duration {
        // Limited so that the shift cannot overflow.
        let doublings = self.failures.min(20);
        let full = self.first.saturating_mul(1 << doublings).min(self.cap);
        self.failures = self.failures.saturating_add(1);
        full.mul_f64(0.5 + fastrand::f64() / 2.0)
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }

    /// Since the last `reset`.
    pub fn failures(&self) -> u32 {
        self.failures
    }
}
