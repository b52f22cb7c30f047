//! Hashrates over several windows, and percentiles of delays.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Delays, Progress, Rates};

const WINDOWS: [u64; 3] = [10, 60, 900];
const RESOLUTION: Duration = Duration::from_millis(500);
const REMEMBERED_DELAYS: usize = 1000;

/// Oldest first. The newest is replaced until it is `RESOLUTION` after the one before.
#[derive(Default)]
pub(super) struct Meter(VecDeque<Progress>);

impl Meter {
    pub fn record(&mut self, progress: Progress) {
        let points = &mut self.0;
        if points.back().is_some_and(|last| progress.at <= last.at) {
            return;
        }
        if let [.., before, last] = points.make_contiguous()
            && last.at - before.at < RESOLUTION
        {
            points.pop_back();
        }
        points.push_back(progress);
        while points.get(1).is_some_and(|second| (progress.at - second.at).as_secs() >= WINDOWS[2])
        {
            points.pop_front();
        }
    }

    /// The two long windows have no rate until they are full.
    pub fn rates(&self) -> Rates {
        let [ten_seconds, one_minute, fifteen_minutes] = WINDOWS.map(|window| {
            let last = self.0.back()?;
            let older = self.0.partition_point(|point| (last.at - point.at).as_secs() >= window);
            let first = older.checked_sub(1).or((window == WINDOWS[0]).then_some(0))?;
            last.rate_since(self.0[first])
        });
        Rates { ten_seconds, one_minute, fifteen_minutes }
    }
}

#[derive(Default)]
pub(super) struct DelayLog {
    recent: VecDeque<Duration>,
    count: u64,
    summary: Option<Delays>,
}

impl DelayLog {
    pub fn record(&mut self, delay: Duration) {
        self.recent.truncate(REMEMBERED_DELAYS - 1);
        self.recent.push_front(delay);
        self.count += 1;
    }

    pub fn summary(&mut self) -> Option<Delays> {
        if self.summary.map_or(0, |summary| summary.count) != self.count {
            let mut delays = Vec::from(self.recent.clone());
            let mut percentile = |percent: usize| {
                let rank = (delays.len() * percent).div_ceil(100) - 1;
                delays.select_nth_unstable(rank).1.as_secs_f64()
            };
            let [median_seconds, p99_seconds, max_seconds] = [50, 99, 100].map(&mut percentile);
            self.summary =
                Some(Delays { count: self.count, median_seconds, p99_seconds, max_seconds });
        }
        self.summary
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    #[test]
    fn each_window_sees_its_own_stretch_and_memory_is_bounded() {
        let (mut meter, start) = (Meter::default(), Instant::now());
        assert_eq!(meter.rates(), Rates::default());
        // 100 hashes a second for an hour, then none for 30 s.
        for tenth in 0..=36_300 {
            let at = start + Duration::from_millis(100 * tenth);
            meter.record(Progress { hashes: 10 * tenth.min(36_000), at });
            if tenth == 50 {
                assert_eq!(meter.rates(), Rates { ten_seconds: Some(100.0), ..Rates::default() });
            }
        }
        let Rates { ten_seconds, one_minute, fifteen_minutes } = meter.rates();
        assert_eq!((ten_seconds, one_minute), (Some(0.0), Some(50.0)));
        assert_eq!(fifteen_minutes.map(f64::round), Some(97.0));
        assert!(meter.0.len() <= 1802);
    }

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let mut log = DelayLog::default();
        assert_eq!(log.summary(), None);
        (1..=200).for_each(|seconds| log.record(Duration::from_secs(seconds)));
        let expected =
            Delays { count: 200, median_seconds: 100.0, p99_seconds: 198.0, max_seconds: 200.0 };
        assert_eq!(log.summary(), Some(expected));
    }
}
