//! Which pool to be connected to: retries, failover, and the return to a better one.
//!
//! The selector touches no socket and is told the time. Its caller reports what happens through
//! `handle`, then calls `poll` until that gives `None`, and again at `deadline`.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::fault::Fault;
use super::{Address, Event, GiveUp, Options, Pool};
use crate::backoff::Backoff;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// A connection that lasted this long was no failure.
const STEADY: Duration = Duration::from_secs(10);
/// The same failure is logged again after this many repeats.
const QUIET_REPEATS: u32 = 20;

/// What happened. Pools are named by their place in the user's list.
pub(super) enum Input {
    /// An attempt logged in. Its connection is dropped unless `Decision::Mine` follows.
    Connected { pool: usize, has_job: bool },
    /// An attempt failed.
    Failed { pool: usize, fault: Fault },
    /// The connection in use has ended.
    Disconnected(Fault),
    /// The user makes this pool the first choice.
    Prefer(usize),
}

/// What the caller is to do.
pub(super) enum Decision {
    /// Start an attempt, at `redirect` if there is one.
    Connect { pool: usize, redirect: Option<Address> },
    /// Cancel this pool's attempt.
    Abandon(usize),
    /// Mine on the connection just made, and close any other.
    Mine(usize),
    /// Send this event, and stop.
    GiveUp(Event),
}

/// One pool's retry state.
struct PoolState {
    address: Address,
    /// Where it asked us to go next, once.
    redirect: Option<Address>,
    backoff: Backoff,
    retry_at: Instant,
    last_fault: Option<Fault>,
}

impl PoolState {
    fn fail(&mut self, fault: Fault, now: Instant) {
        let mut wait = self.backoff.next();
        if let Fault::Redirected(address, asked) = &fault {
            self.redirect = Some(address.clone());
            wait = wait.max(*asked);
        }
        self.retry_at = now + wait;

        let is_repeat = self.last_fault.as_ref() == Some(&fault);
        if !is_repeat || self.backoff.failures().is_multiple_of(QUIET_REPEATS) {
            tracing::warn!("{}: {fault}", self.address);
        }
        self.last_fault = Some(fault);
    }
}

/// The pool being mined.
struct Active {
    pool: usize,
    since: Instant,
    /// Whether it took over from a worse pool.
    took_over: bool,
}

pub(super) struct Selector {
    pools: Vec<PoolState>,
    /// Best first.
    order: Vec<usize>,
    options: Options,
    active: Option<Active>,
    attempt: Option<usize>,
    /// The pools still to be tried on this pass down the list, if one is under way.
    pass: Option<VecDeque<usize>>,
    next_pass: Option<Instant>,
    /// The better pools still to be tried while a backup is mined.
    probes: VecDeque<usize>,
    next_probes: Option<Instant>,
    decisions: VecDeque<Decision>,
}

impl Selector {
    pub fn new(pools: &[Pool], options: Options, now: Instant) -> Selector {
        let state = |pool: &Pool| PoolState {
            address: pool.url.address.clone(),
            redirect: None,
            backoff: Backoff::new(FIRST_RETRY, LONGEST_RETRY),
            retry_at: now,
            last_fault: None,
        };
        let mut order: Vec<usize> = (0..pools.len()).collect();
        order.sort_by_key(|&pool| Some(pool) != options.preferred);
        Selector {
            pools: pools.iter().map(state).collect(),
            order,
            options,
            active: None,
            attempt: None,
            pass: None,
            next_pass: Some(now),
            probes: VecDeque::new(),
            next_probes: None,
            decisions: VecDeque::new(),
        }
    }

    pub fn handle(&mut self, input: Input, now: Instant) {
        match input {
            Input::Connected { pool, has_job } => {
                self.attempt = None;
                if has_job || self.active.is_none() {
                    self.mine(pool, now);
                } else {
                    self.after_probe(now);
                }
            }
            Input::Failed { pool, fault } => {
                self.attempt = None;
                if self.active.is_some() {
                    tracing::debug!("pool {pool} is still down: {fault}");
                    self.after_probe(now);
                } else {
                    self.on_failed(pool, fault, now);
                }
            }
            Input::Disconnected(fault) => self.on_disconnected(fault, now),
            Input::Prefer(preferred) => {
                self.order.sort_by_key(|&pool| (pool != preferred, pool));
                if self.active.is_some() {
                    self.stop_probing();
                    self.next_probes = Some(now);
                }
            }
        }
    }

    pub fn poll(&mut self, now: Instant) -> Option<Decision> {
        if let Some(decision) = self.decisions.pop_front() {
            return Some(decision);
        }
        if self.attempt.is_some() {
            return None;
        }
        match &self.active {
            Some(active) => self.probe(active.pool, now),
            None => self.go_down_the_list(now),
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.next_pass.or(self.next_probes)
    }

    fn connect(&mut self, pool: usize) -> Decision {
        self.attempt = Some(pool);
        Decision::Connect { pool, redirect: self.pools[pool].redirect.take() }
    }

    fn go_down_the_list(&mut self, now: Instant) -> Option<Decision> {
        if self.next_pass.is_some_and(|due| due <= now) {
            self.next_pass = None;
            self.pass = Some(self.order.iter().copied().collect());
        }
        while let Some(pool) = self.pass.as_mut()?.pop_front() {
            if self.pools[pool].retry_at <= now {
                return Some(self.connect(pool));
            }
        }
        if self.options.give_up == GiveUp::AfterLastPool {
            return Some(Decision::GiveUp(Event::Exhausted));
        }
        self.start_again(now);
        None
    }

    fn start_again(&mut self, not_before: Instant) {
        let soonest = self.pools.iter().map(|state| state.retry_at).min();
        self.pass = None;
        self.next_pass = soonest.map(|soonest| soonest.max(not_before));
    }

    fn probe(&mut self, current: usize, now: Instant) -> Option<Decision> {
        if self.next_probes.is_some_and(|due| due <= now) {
            self.next_probes = None;
            self.probes = self.order.iter().copied().take_while(|&pool| pool != current).collect();
        }
        let pool = self.probes.pop_front()?;
        Some(self.connect(pool))
    }

    fn after_probe(&mut self, now: Instant) {
        if self.probes.is_empty() {
            self.next_probes = self.options.return_interval.map(|wait| now + wait);
        }
    }

    fn stop_probing(&mut self) {
        self.probes.clear();
        self.next_probes = None;
        if let Some(pool) = self.attempt.take() {
            self.decisions.push_back(Decision::Abandon(pool));
        }
    }

    fn mine(&mut self, pool: usize, now: Instant) {
        let previous = self.leave(now);
        self.active = Some(Active { pool, since: now, took_over: previous.is_some() });
        self.pools[pool].last_fault = None;
        self.options.has_logged_in = true;
        self.after_probe(now);
        self.decisions.push_back(Decision::Mine(pool));
    }

    fn leave(&mut self, now: Instant) -> Option<Active> {
        let active = self.active.take()?;
        self.stop_probing();
        if now - active.since >= STEADY {
            self.pools[active.pool].backoff.reset();
        }
        Some(active)
    }

    /// A login that has never worked is the user's to mend. Later, the pool is at fault.
    fn on_failed(&mut self, pool: usize, fault: Fault, now: Instant) {
        let refuses = |other: usize| {
            let last = self.pools[other].last_fault.as_ref();
            let last = if other == pool { Some(&fault) } else { last };
            matches!(last, Some(Fault::Refused(_)))
        };
        let may_give_up = self.options.give_up != GiveUp::Never && !self.options.has_logged_in;
        if may_give_up && (0..self.pools.len()).all(refuses) {
            let reason = format!("{}: {fault}", self.pools[pool].address);
            self.decisions.push_back(Decision::GiveUp(Event::Refused(reason)));
        } else {
            self.pools[pool].fail(fault, now);
        }
    }

    fn on_disconnected(&mut self, fault: Fault, now: Instant) {
        let Some(active) = self.leave(now) else { return };
        let was_steady = now - active.since >= STEADY && !matches!(fault, Fault::Silent(..));
        let was_redirected = matches!(fault, Fault::Redirected(..));
        self.pools[active.pool].fail(fault, now);
        if was_steady {
            // One dropped connection is no reason to leave a pool.
            self.start_again(self.pools[active.pool].retry_at.min(now + FIRST_RETRY));
        } else if was_redirected || active.took_over {
            self.start_again(now);
        }
    }
}
