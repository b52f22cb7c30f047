//! What the shares add up to.

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use super::meter::DelayLog;
use super::{Implied, Rejections};
use crate::pow::{Hash256, Share, Target};

const REMEMBERED_SHARES: usize = 1 << 14;
const Z_95: f64 = 1.96;
/// Looked at again and again, a 95% interval would cry wolf. This one does not.
const Z_ALARM: f64 = 4.5;
/// Stale shares and start-up always cost a little.
const ALARM_MARGIN: f64 = 0.03;
/// Shares arrive at once, but hashes are counted only when their batch has ended.
const COUNTING_LAG_SECONDS: f64 = 1.0;

#[derive(Default)]
pub(super) struct ShareStats {
    sent: HashSet<(Hash256, u64)>,
    sent_in_order: VecDeque<(Hash256, u64)>,
    /// The sum of the accepted shares' difficulties, and of their squares.
    work: f64,
    work_squared: f64,
    pub best_share: Option<f64>,
    pub blocks: u64,
    pub rejections: Rejections,
    pub last_rejection: Option<String>,
    pub last_accepted: Option<Instant>,
    pub latency: DelayLog,
}

impl ShareStats {
    /// False for a share seen before, which only a faulty device can produce.
    pub fn is_new(&mut self, share: &Share) -> bool {
        let key = (share.job.work.header, share.nonce);
        if self.sent_in_order.len() == REMEMBERED_SHARES
            && let Some(oldest) = self.sent_in_order.pop_front()
        {
            self.sent.remove(&oldest);
        }
        let is_new = self.sent.insert(key);
        self.sent_in_order.extend(is_new.then_some(key));
        is_new
    }

    /// Returns whether it is a block.
    pub fn accept(&mut self, share: &Share, now: Instant) -> bool {
        let (difficulty, hash) = (share.job.target.difficulty(), share.hashes.final_hash);
        self.work += difficulty;
        self.work_squared += difficulty * difficulty;
        self.best_share = Some(Target::from(hash).difficulty().max(self.best_share.unwrap_or(0.0)));
        self.last_accepted = Some(now);
        let is_block = share.job.block_target.is_some_and(|target| target.is_met_by(hash));
        self.blocks += u64::from(is_block);
        is_block
    }

    /// Sorts by the usual wordings, so that a pool cannot make the kinds grow without bound.
    pub fn reject(&mut self, reason: &str) {
        let text = reason.to_lowercase();
        let says = |words: &[&str]| words.iter().any(|word| text.contains(word));
        *match () {
            () if says(&["duplicate"]) => &mut self.rejections.duplicate,
            () if says(&["difficulty", "target", "high-hash"]) => {
                &mut self.rejections.low_difficulty
            }
            () if says(&["authori", "subscri"]) => &mut self.rejections.unauthorized,
            () if says(&["valid", "mix", "nonce", "malformed"]) => &mut self.rejections.invalid,
            () => &mut self.rejections.other,
        } += 1;
        self.last_rejection = Some(reason.into());
    }

    /// The rate that the accepted shares imply, beside the `hashes` that the devices counted.
    /// `difficulty`, the present one, sets the scale until a share has been accepted.
    pub fn implied(
        &self,
        hashes: u64,
        pending: u64,
        time: Duration,
        difficulty: f64,
    ) -> Option<Implied> {
        let seconds = Some(time.as_secs_f64()).filter(|seconds| *seconds > 0.0)?;
        // Shares of mixed difficulty count as fewer shares of one difficulty.
        let unit = if self.work > 0.0 { self.work_squared / self.work } else { difficulty };
        let interval =
            |z| poisson_interval(self.work / unit, z).map(|shares| shares * unit / seconds);
        let ([low, high], [lowest, highest]) = (interval(Z_95), interval(Z_ALARM));
        let reported = hashes as f64 / seconds;
        let if_all_pending_count = highest + pending as f64 * difficulty / seconds;
        let if_counting_lags = lowest * (1.0 - COUNTING_LAG_SECONDS / seconds);
        let agrees = (if_counting_lags * (1.0 - ALARM_MARGIN)
            ..=if_all_pending_count * (1.0 + ALARM_MARGIN))
            .contains(&reported);
        Some(Implied { hashrate: self.work / seconds, low, high, reported, agrees })
    }
}

/// Byar's approximation to the exact interval for the mean, given a count.
fn poisson_interval(count: f64, z: f64) -> [f64; 2] {
    let bound = |n: f64, z: f64| n * (1.0 - 1.0 / (9.0 * n) + z / (3.0 * n.sqrt())).powi(3);
    [if count > 0.0 { bound(count, -z).max(0.0) } else { 0.0 }, bound(count + 1.0, z)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_matches_the_published_tables() {
        for (count, exact) in
            [(0.0, [0.0, 3.689]), (10.0, [4.795, 18.39]), (100.0, [81.36, 121.63])]
        {
            let [low, high] = poisson_interval(count, Z_95);
            assert!((low - exact[0]).abs() < 0.03 && (high - exact[1]).abs() < 0.03, "{count}");
        }
    }

    #[test]
    fn only_a_real_gap_is_a_disagreement() {
        let after = |shares: f64, hashes| {
            let ledger = ShareStats {
                work: shares * 1e3,
                work_squared: shares * 1e6,
                ..ShareStats::default()
            };
            ledger.implied(hashes, 0, Duration::from_secs(100), 1e3).unwrap()
        };
        assert_eq!(
            (after(400.0, 450_000).hashrate, after(400.0, 450_000).reported),
            (4000.0, 4500.0)
        );
        assert!(after(400.0, 450_000).agrees && after(0.0, 5000).agrees);
        assert!(!after(400.0, 600_000).agrees && !after(0.0, 50_000).agrees);
    }

    #[test]
    fn many_shares_from_a_batch_that_is_not_yet_counted_are_no_disagreement() {
        let after = |seconds: u64, hashes| {
            let shares = 700.0 * seconds as f64;
            let ledger = ShareStats { work: shares, work_squared: shares, ..ShareStats::default() };
            ledger.implied(hashes, 0, Duration::from_secs(seconds), 1.0).unwrap().agrees
        };
        assert!(after(1, 420) && after(2, 1120));
        assert!(!after(100, 42_000));
    }
}
