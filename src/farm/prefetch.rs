//! When it is time to prepare the next epoch.

use std::time::{Duration, Instant};

use crate::pow::{Epoch, Job};

/// The next epoch is prepared from this many blocks before it...
const BLOCKS_AHEAD: u64 = 120;
/// ...or, where jobs have no height, once the present one has been mined this long.
const SETTLED: Duration = Duration::from_secs(600);

/// The view from the epoch last mined.
pub(super) struct EpochPrefetch {
    pub epoch: Epoch,
    since: Instant,
    has_seen_to_next: bool,
}

impl EpochPrefetch {
    pub fn new(epoch: Epoch, now: Instant) -> EpochPrefetch {
        EpochPrefetch { epoch, since: now, has_seen_to_next: false }
    }

    /// The next epoch, the first time that it is near. `job` is of the present one.
    pub fn take_due(&mut self, job: &Job, now: Instant) -> Option<Epoch> {
        let algorithm = job.work.algorithm;
        let length = algorithm.row().epoch_length;
        let first_height = match job.height {
            _ if self.has_seen_to_next => None,
            // Finding an epoch's sizes takes a search for primes, so most heights skip it.
            Some(height) if length - height % length <= BLOCKS_AHEAD => {
                algorithm.next_epoch_height(height).filter(|next| next - height <= BLOCKS_AHEAD)
            }
            None if now - self.since >= SETTLED => {
                algorithm.next_epoch_height(u64::from(self.epoch.seed_index) * length)
            }
            _ => None,
        };
        let next = algorithm.epoch_at(first_height?).ok()?;
        self.has_seen_to_next = true;
        Some(next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pow::{Hash256, Target, Work};
    use crate::testing::algorithm;

    fn job(name: &str, height: u64) -> Job {
        let work = Work::new(algorithm(name), height, Hash256::default()).unwrap();
        Job::local(1, work, height, Target::MAX)
    }

    #[test]
    fn only_a_boundary_that_changes_the_dag_is_prepared_for() {
        let now = Instant::now();
        for (name, height, expected) in [
            ("kawpow", 7379, None),
            ("kawpow", 7380, Some(1)),
            ("etchash", 11_729_999, None),
            ("etchash", 11_759_999, Some(196)),
            ("firopow", 1_299_999, None),
            ("firopow", u64::MAX, None),
        ] {
            let job = job(name, height);
            let due = EpochPrefetch::new(job.work.epoch, now).take_due(&job, now);
            assert_eq!(due.map(Epoch::number), expected, "{name} at {height}");
        }
    }

    #[test]
    fn without_heights_the_next_epoch_is_due_once_after_ten_minutes() {
        let (job, start) = (Job { height: None, ..job("etchash", 11_700_000) }, Instant::now());
        let mut prefetch = EpochPrefetch::new(job.work.epoch, start);
        let due = [599, 600, 601].map(|seconds| {
            prefetch.take_due(&job, start + Duration::from_secs(seconds)).map(Epoch::number)
        });
        assert_eq!(due, [None, Some(196), None]);
    }
}
