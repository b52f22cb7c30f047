//! Whether a pool takes the shares, judged from its verdicts.
//!
//! The balance counts how far lost shares are ahead of accepted ones. Failing takes both a number
//! of shares and a length of time: the number keeps a slow rig from leaving over a little bad
//! luck, and the time keeps a fast one from leaving over the stale shares of one new block.

use std::time::{Duration, Instant};

use crate::pow::Verdict;
use crate::stratum::fault::Fault;

/// How far and for how long a pool may be behind.
struct Allowance {
    shares: i32,
    time: Duration,
}

/// A pool that loses 2% at random gets five behind once in 300 million shares.
const TRUSTED: Allowance = Allowance { shares: 5, time: Duration::from_secs(8) };
const ON_TRIAL: Allowance = Allowance { shares: 3, time: Duration::from_secs(2) };
/// Keeps a burst of losses from counting long after it has ended.
const MAX_DEFICIT: i32 = 16;

/// One pool's record. It outlasts connections, so a pool cannot clear it by hanging up.
#[derive(Default)]
pub(super) struct ShareBalance {
    /// It has failed, and has not been three shares ahead since.
    is_on_trial: bool,
    /// Lost shares less accepted ones. Only a pool on trial gets credit for being ahead.
    deficit: i32,
    behind_since: Option<Instant>,
    /// Accepted shares less lost ones since it last failed, if it ever has.
    net_since_failure: Option<i64>,
    /// The shares sent since the pool last answered one, and when the first of them went.
    unanswered: i32,
    waiting_since: Option<Instant>,
}

impl ShareBalance {
    pub fn is_on_trial(&self) -> bool {
        self.is_on_trial
    }

    /// Whether it has yet to make up for its last failure. The few shares that pass a trial do
    /// not, if as many are lost after them.
    pub fn is_still_failing(&self) -> bool {
        self.is_on_trial || self.net_since_failure.is_some_and(|net| net <= 0)
    }

    pub fn start_trial(&mut self) {
        *self = ShareBalance { is_on_trial: true, net_since_failure: Some(0), ..Self::default() };
    }

    pub fn on_login(&mut self) {
        self.stop_waiting();
    }

    pub fn on_submitted(&mut self, now: Instant) {
        self.unanswered = self.unanswered.saturating_add(1);
        self.waiting_since.get_or_insert(now);
    }

    /// Returns the fault, if with this share the pool has failed.
    pub fn record(&mut self, verdict: Verdict, now: Instant) -> Option<Fault> {
        let sent = self.waiting_since.unwrap_or(now);
        if verdict != Verdict::Unanswered {
            self.stop_waiting();
        }
        if let Some(net) = &mut self.net_since_failure {
            *net += if verdict == Verdict::Accepted { 1 } else { -1 };
        }
        let fault = match verdict {
            Verdict::Accepted => {
                self.credit();
                return None;
            }
            Verdict::Rejected(reason) => Fault::RejectedShares(reason),
            Verdict::Stale => Fault::StaleShares,
            Verdict::Unanswered => Fault::UnansweredShares,
        };

        self.deficit = (self.deficit + 1).min(MAX_DEFICIT);
        if self.deficit <= 0 {
            return None;
        }
        let behind_since = *self.behind_since.get_or_insert(sent);
        let behind_for = now - behind_since;
        let allowance = if self.is_on_trial { ON_TRIAL } else { TRUSTED };
        (self.deficit >= allowance.shares && behind_for >= allowance.time).then_some(fault)
    }

    /// Since when a pool on trial has left a whole trial's worth of shares without an answer.
    pub fn silent_since(&self) -> Option<Instant> {
        self.waiting_since.filter(|_| self.is_on_trial && self.unanswered >= ON_TRIAL.shares)
    }

    fn credit(&mut self) {
        self.deficit -= 1;
        if self.deficit <= 0 {
            self.behind_since = None;
        }
        if self.deficit <= -ON_TRIAL.shares {
            self.is_on_trial = false;
        }
        if !self.is_on_trial {
            self.deficit = self.deficit.max(0);
        }
    }

    fn stop_waiting(&mut self) {
        self.unanswered = 0;
        self.waiting_since = None;
    }
}
