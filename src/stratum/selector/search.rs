//! Which pools to try, when, and what to do with a connection once it is made.
//!
//! Attempts overlap. Each pool has a head start on the next, short enough that the whole list is
//! being tried within one reply timeout, and the first pool to have work is mined.

use std::time::Instant;

use super::record::Attempt;
use super::{Decision, Selector};
use crate::stratum::fault::Fault;
use crate::stratum::{Event, GiveUp};

impl Selector {
    /// Whether nothing is being mined, or only a pool that does not pay.
    fn needs_a_pool(&self) -> bool {
        self.active.as_ref().is_none_or(|active| active.has_failed)
    }

    fn has_work(&self) -> bool {
        self.active.as_ref().is_some_and(|active| active.no_work.is_none())
    }

    /// The pools that are listed before the one in use.
    fn better_pools(&self) -> Vec<usize> {
        let active = self.active_pool();
        self.order.iter().copied().take_while(|&pool| Some(pool) != active).collect()
    }

    /// The pools worth trying, best first.
    fn candidates(&self, now: Instant) -> Vec<usize> {
        if !self.needs_a_pool() {
            return self.better_pools();
        }
        // First one that is owed a fresh login, last the one in use, and between them those that
        // have failed go after those that have not.
        let mut pools = self.order.clone();
        pools.sort_by_key(|&pool| {
            let record = &self.pools[pool];
            let is_in_use = self.active_pool() == Some(pool);
            (!record.is_owed_fresh_login, is_in_use, record.is_unpaying, record.is_penalised(now))
        });
        pools
    }

    fn due(&self, pool: usize) -> Option<Instant> {
        let record = &self.pools[pool];
        match &self.active {
            _ if record.attempt != Attempt::None => None,
            None => Some(record.due_while_idle()),
            Some(active) if active.has_failed => Some(record.due_while_unpaid()),
            Some(_) => record.due_for_return(),
        }
    }

    /// The next pool to try, and when.
    pub(super) fn next_attempt(&self, now: Instant) -> Option<(usize, Instant)> {
        let mut not_before = now;
        let mut attempts = Vec::new();
        for pool in self.candidates(now) {
            attempts.extend(self.due(pool).map(|due| (pool, due.max(not_before))));
            if let Some(end) = self.pools[pool].head_start_until {
                not_before = not_before.max(end);
            }
        }
        attempts.into_iter().min_by_key(|(_, due)| *due)
    }

    /// Decides on an attempt if one is due, or on giving up.
    pub(super) fn search(&mut self, now: Instant) {
        let is_exhausted = self.pools.iter().all(|record| record.has_had_its_turn);
        if self.options.give_up == GiveUp::AfterLastPool && is_exhausted && self.needs_a_pool() {
            return self.decisions.push_back(Decision::GiveUp(Event::Exhausted));
        }
        let Some((pool, _)) = self.next_attempt(now).filter(|(_, due)| *due <= now) else { return };

        if self.active_pool() == Some(pool) {
            // With nothing better to be had, one that does not pay gets a new login now and then.
            self.end_stay(now);
            self.pools[pool].is_owed_fresh_login = true;
            self.decisions.push_back(Decision::Leave);
        }
        let head_start = self.reply_timeout / self.pools.len().try_into().unwrap_or(u32::MAX);
        let record = &mut self.pools[pool];
        record.attempt = Attempt::LoggingIn;
        record.head_start_until = (!record.is_down).then(|| now + head_start);
        let next_address = record.is_down || record.is_unpaying || record.is_owed_fresh_login;
        let redirect = record.redirect.take();
        self.decisions.push_back(Decision::Connect { pool, redirect, next_address });
    }

    pub(super) fn on_connected(&mut self, pool: usize, work_problem: Option<Fault>, now: Instant) {
        // One without work is no better than the pool in use.
        if self.active.is_some()
            && let Some(fault) = work_problem
        {
            return self.on_failed(pool, fault, now);
        }
        let can_wait = self.has_work() && !self.needs_a_pool();
        let record = &mut self.pools[pool];
        if can_wait && record.attempt == Attempt::LoggingIn && !self.options.switch_notice.is_zero()
        {
            record.attempt = Attempt::Announced;
            record.head_start_until = Some(now + self.options.switch_notice);
            return self.decisions.push_back(Decision::Announce(pool));
        }
        record.attempt = Attempt::None;
        record.head_start_until = None;
        self.mine(pool, work_problem, now);
    }

    pub(super) fn on_failed(&mut self, pool: usize, fault: Fault, now: Instant) {
        let record = &mut self.pools[pool];
        record.attempt = Attempt::None;
        record.head_start_until = None;
        record.is_down = true;
        record.is_owed_fresh_login = false;
        record.has_had_its_turn = true;
        record.return_at = self.options.return_interval.map(|wait| now + wait);

        match self.final_event(pool, &fault) {
            Some(event) => self.decisions.push_back(Decision::GiveUp(event)),
            None => self.pools[pool].fail(fault, now),
        }
    }

    /// A login that has never worked is the user's to mend. Later, the pool is at fault.
    fn final_event(&self, pool: usize, fault: &Fault) -> Option<Event> {
        let is_mistake = |other: usize| {
            let last = self.pools[other].last_problem.as_ref();
            let last = if other == pool { Some(fault) } else { last };
            last.is_some_and(Fault::is_users_mistake)
        };
        if self.options.has_logged_in || !(0..self.pools.len()).all(is_mistake) {
            return None;
        }
        let reason = format!("{}: {fault}", self.pools[pool].address);
        Some(match fault {
            Fault::Unsupported(_) => Event::Unsupported(reason),
            _ => Event::Refused(reason),
        })
    }

    pub(super) fn on_prefer(&mut self, preferred: usize, now: Instant) {
        if preferred >= self.pools.len() {
            return;
        }
        self.order.sort_by_key(|&pool| (pool != preferred, pool));
        self.plan_returns(now);
        self.pools[preferred].pardon(now);
    }

    /// For when a pool has been settled on: only better ones are still worth trying.
    pub(super) fn plan_returns(&mut self, now: Instant) {
        if self.needs_a_pool() {
            return;
        }
        let has_work = self.has_work();
        let better = self.better_pools();
        for (pool, record) in self.pools.iter_mut().enumerate() {
            record.return_at = self.options.return_interval.map(|wait| now + wait);
            record.is_owed_fresh_login = false;
            record.head_start_until = None;
            if record.attempt == Attempt::None {
                continue;
            }
            let is_better = better.contains(&pool);
            if is_better && !record.is_down && record.last_problem.is_none() {
                tracing::warn!("{}: {}", record.address, Fault::Slow);
                record.last_problem = Some(Fault::Slow);
            }
            let may_take_over = is_better && !record.is_penalised(now);
            if has_work && !may_take_over {
                record.attempt = Attempt::None;
                self.decisions.push_back(Decision::Abandon(pool));
            }
        }
    }

    /// After a good spell, earlier failures say little: every pool gets a new turn.
    pub(super) fn start_round(&mut self, now: Instant) {
        for record in &mut self.pools {
            record.has_had_its_turn = false;
        }
        self.retry_all_at_once(now);
    }

    pub(super) fn retry_all_at_once(&mut self, now: Instant) {
        for record in &mut self.pools {
            record.retry_at_once(now);
        }
    }
}
