//! How large a device's batches are, what target it is given, and whether its work is believed.

use std::time::{Duration, Instant};

use super::{Policy, Progress};
use crate::device::MAX_BATCH;
use crate::pow::Target;

/// A sound device goes this many expected results without one about once in 300 years.
const SILENCE_LIMIT: f64 = 24.0;

pub(super) struct Pacing {
    policy: Policy,
    /// Hashes per second of the device's busy time.
    rate: f64,
    /// Hashes count only once a later result shows that the device really is hashing.
    unproven: u64,
    expected_results: f64,
    pub progress: Option<Progress>,
}

impl Pacing {
    /// `policy.shares_per_second` is this device's own allowance.
    pub fn new(policy: Policy) -> Pacing {
        Pacing { policy, rate: 1.0, unproven: 0, expected_results: 0.0, progress: None }
    }

    /// Starts afresh, with a device just opened. What its predecessor had not proved is void.
    pub fn restart(&mut self, guessed_rate: f64) {
        (self.rate, self.unproven, self.expected_results) = (guessed_rate, 0, 0.0);
    }

    pub fn size_for(&self, time: Duration) -> u32 {
        ((self.rate * time.as_secs_f64()) as u32).clamp(1, MAX_BATCH)
    }

    pub fn time_for(&self, size: u32) -> Duration {
        Duration::from_secs_f64(f64::from(size) / self.rate)
    }

    /// The job's target, loosened to yield samples or tightened to stem a flood.
    pub fn target_for(&self, job: Target) -> Target {
        let yielding =
            |per_second: f64| Target::from_difficulty(self.rate / per_second).unwrap_or(job);
        let samples = self.policy.samples_per_second;
        job.min(yielding(self.policy.shares_per_second.max(samples))).max(yielding(samples))
    }

    /// Books a finished batch. Returns false if the device has been silent beyond belief.
    pub fn finished(
        &mut self,
        hashed: u32,
        busy: Duration,
        target: Target,
        had_results: bool,
        now: Instant,
    ) -> bool {
        if hashed > 0 {
            // A sliver of a batch is mostly tail, and says little about the rate.
            let expected = self.time_for(hashed);
            let weight =
                0.7 * (4.0 * expected.max(busy).div_duration_f64(self.policy.batch)).min(1.0);
            let fastest = f64::from(MAX_BATCH) / self.policy.batch.as_secs_f64();
            self.rate +=
                weight * ((f64::from(hashed) / busy.as_secs_f64()).clamp(1.0, fastest) - self.rate);
        }
        self.unproven += u64::from(hashed);
        self.expected_results += f64::from(hashed) / target.difficulty();
        if had_results {
            let hashes = self.progress.map_or(0, |progress| progress.hashes) + self.unproven;
            (self.unproven, self.expected_results) = (0, 0.0);
            self.progress = Some(Progress { hashes, at: now });
        }
        self.expected_results < SILENCE_LIMIT
    }
}
