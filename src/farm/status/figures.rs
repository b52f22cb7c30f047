//! The figures that a snapshot is made of: rates, counts of shares, delays and energy.
//!
//! Their JSON forms are parts of `/api/status`, with its rules.

use std::fmt;
use std::iter::Sum;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::pow::Verdict;

/// A count of hashes, and the moment at which it was exact.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Progress {
    pub hashes: u64,
    pub at: Instant,
}

impl Progress {
    pub fn rate_since(self, earlier: Progress) -> Option<f64> {
        let time = self.at - earlier.at;
        if time.is_zero() {
            return None;
        }
        Some((self.hashes - earlier.hashes) as f64 / time.as_secs_f64())
    }
}

/// Hashes per second. `None` is "no data yet", which is not zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rates {
    #[serde(rename = "10s")]
    pub ten_seconds: Option<f64>,
    #[serde(rename = "1m")]
    pub one_minute: Option<f64>,
    #[serde(rename = "15m")]
    pub fifteen_minutes: Option<f64>,
}

impl Rates {
    pub fn now(self) -> f64 {
        self.ten_seconds.unwrap_or(0.0)
    }
}

/// The sum of those that are known, if any is.
pub(crate) fn sum_known(values: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    values.into_iter().flatten().reduce(|a, b| a + b)
}

impl Sum for Rates {
    fn sum<I: Iterator<Item = Rates>>(rates: I) -> Rates {
        rates.fold(Rates::default(), |a, b| Rates {
            ten_seconds: sum_known([a.ten_seconds, b.ten_seconds]),
            one_minute: sum_known([a.one_minute, b.one_minute]),
            fifteen_minutes: sum_known([a.fifteen_minutes, b.fifteen_minutes]),
        })
    }
}

/// Since the first hash: the rate that accepted shares imply, its 95% interval, and the rate
/// that the devices counted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Implied {
    pub hashrate: f64,
    pub low: f64,
    pub high: f64,
    pub reported: f64,
    pub agrees: bool,
}

/// `found` is always the sum of the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shares {
    pub found: u64,
    pub accepted: u64,
    pub rejected: u64,
    pub stale: u64,
    pub invalid: u64,
    pub unanswered: u64,
    pub pending: u64,
}

impl Shares {
    /// Those that earned nothing.
    pub fn lost(&self) -> u64 {
        self.rejected + self.stale + self.invalid + self.unanswered
    }

    /// Moves one pending share to the count for its verdict.
    pub(in crate::farm) fn record(&mut self, verdict: &Verdict) {
        self.pending -= 1;
        match verdict {
            Verdict::Accepted => self.accepted += 1,
            Verdict::Stale => self.stale += 1,
            Verdict::Rejected(_) => self.rejected += 1,
            Verdict::Unanswered => self.unanswered += 1,
        }
    }

    /// For when no more verdicts can come.
    pub(in crate::farm) fn give_up_pending(&mut self) {
        self.unanswered += self.pending;
        self.pending = 0;
    }
}

impl Sum for Shares {
    fn sum<I: Iterator<Item = Shares>>(shares: I) -> Shares {
        shares.fold(Shares::default(), |a, b| Shares {
            found: a.found + b.found,
            accepted: a.accepted + b.accepted,
            rejected: a.rejected + b.rejected,
            stale: a.stale + b.stale,
            invalid: a.invalid + b.invalid,
            unanswered: a.unanswered + b.unanswered,
            pending: a.pending + b.pending,
        })
    }
}

impl fmt::Display for Shares {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shares { accepted, rejected, stale, invalid, unanswered, .. } = self;
        write!(
            f,
            "{accepted} accepted, {rejected} rejected, {stale} stale, {invalid} invalid, {unanswered} unanswered"
        )
    }
}

/// The rejected shares, by the reason that the pool gave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Rejections {
    pub low_difficulty: u64,
    pub duplicate: u64,
    pub invalid: u64,
    pub unauthorized: u64,
    pub other: u64,
}

/// The percentiles are of the last thousand.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Delays {
    pub count: u64,
    pub median_seconds: f64,
    pub p99_seconds: f64,
    pub max_seconds: f64,
}

/// What a card or the rig has used, on this calendar day and in all. The costs need a price.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Energy {
    pub today_kwh: f64,
    pub total_kwh: f64,
    pub today_cost: Option<f64>,
    pub total_cost: Option<f64>,
    /// Unlike the others, this starts from zero with warpick, and never falls.
    #[serde(skip)]
    pub joules_of_this_run: f64,
}

/// A reading of a card's own energy counter. Only the difference between two means anything.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct EnergyCount {
    pub joules: f64,
    /// The reading's age in the first snapshot that had it.
    pub age: Duration,
}
