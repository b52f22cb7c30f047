//! Keeps one device busy, and deals with its faults.
//!
//! `step` never waits for the network, the compiler, the verifier or a log. It is told the time
//! and says how long to sleep, so a thread can drive it, and so can a simulation.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;

use super::pacing::Pacing;
use super::post::{Assignment, Change, Orders, Post, Progress};
use super::verifier::Candidate;
use super::{Policy, State};
use crate::backoff::Backoff;
use crate::device::{Batch, BatchState, Device, DeviceError, Found, Opener, Readiness};
use crate::pow::{Epoch, LightCache, Work};
use crate::throttle::Throttle;
use crate::timeline;

/// With nothing to do, it still wakes this often to show that it is alive.
const IDLE: Duration = Duration::from_secs(1);
/// Between looks at a compile or a light cache that mining waits for.
const WAITING: Duration = Duration::from_millis(3);

/// All that a worker is made from. Unlike a worker, it can move between threads.
pub(super) struct Seed {
    pub index: usize,
    pub label: String,
    pub open: Opener,
    pub intensity: u8,
    pub policy: Policy,
    pub post: Arc<Post>,
    pub candidates: Sender<Candidate>,
}

pub(super) struct Worker {
    seed: Seed,
    /// `None` while it waits to be opened, at `resume_at`.
    device: Option<Box<dyn Device>>,
    /// No opening or launching before this.
    resume_at: Option<Instant>,
    backoff: Backoff,
    failed_at: Option<Instant>,
    state: State,
    pacing: Pacing,
    samples: Throttle,
    in_flight: VecDeque<InFlight>,
    /// When the oldest batch in flight got its turn.
    turn_began: Instant,
    eager_since: Option<Instant>,
    /// The serial and work of the job that the device was last seen to hash.
    hashing: Option<(u64, Work)>,
    building_ahead: Option<Epoch>,
    owes_ceiling: bool,
    warned_of_flood: bool,
}

struct InFlight {
    assignment: Arc<Assignment>,
    cache: Arc<LightCache>,
    batch: Batch,
    cancelled: bool,
    had_results: bool,
    /// Not `turn_began`, which can predate a slow kernel load.
    first_polled: Option<Instant>,
}

impl Worker {
    pub fn new(seed: Seed, now: Instant) -> Worker {
        let policy = seed.policy;
        Worker {
            seed,
            device: None,
            resume_at: None,
            backoff: Backoff::new(policy.first_retry, policy.longest_retry),
            failed_at: None,
            state: State::Starting,
            pacing: Pacing::new(policy),
            samples: Throttle::new(policy.checked_samples_per_second, 2.0),
            in_flight: VecDeque::new(),
            turn_began: now,
            eager_since: None,
            hashing: None,
            building_ahead: None,
            owes_ceiling: false,
            warned_of_flood: false,
        }
    }

    /// Does what is due. Returns how long to sleep, or `None` once told to stop.
    pub fn step(&mut self, now: Instant) -> Option<Duration> {
        let orders = self.seed.post.take_orders();
        if orders.stop {
            return None;
        }
        self.owes_ceiling |= orders.errands.measure_ceiling;
        let mut device = self.device.take();
        let outcome = match &mut device {
            Some(device) => self.drive(&mut **device, &orders, now),
            None => self.open(now).map(|opened| {
                device = opened;
                if device.is_some() {
                    Duration::ZERO
                } else {
                    self.time_to_resume(now).unwrap_or(IDLE)
                }
            }),
        };
        if let Err(error) = &outcome {
            self.fail(error, now);
        }

        let mut report = self.seed.post.report.lock();
        report.heartbeat += 1;
        report.state.clone_from(&self.state);
        report.hashing = self.hashing.map(|(serial, _)| serial);
        report.progress = self.pacing.progress;
        report.details = device.as_ref().map(|device| device.details()).unwrap_or_default();
        drop(report);
        // A failed device is dropped only now, after the report: closing a hung card can block.
        self.device = device.filter(|_| outcome.is_ok());
        Some(outcome.unwrap_or_default().min(IDLE))
    }

    fn time_to_resume(&self, now: Instant) -> Option<Duration> {
        self.resume_at.map(|at| at.saturating_duration_since(now)).filter(|time| !time.is_zero())
    }

    fn open(&mut self, now: Instant) -> Result<Option<Box<dyn Device>>, DeviceError> {
        if matches!(self.state, State::SetAside(_)) || self.time_to_resume(now).is_some() {
            return Ok(None);
        }
        let device = (self.seed.open)()?;
        self.pacing.restart(device.pace().guessed_rate);
        self.state = State::Idle;
        Ok(Some(device))
    }

    fn fail(&mut self, error: &DeviceError, now: Instant) {
        self.in_flight.clear();
        (self.hashing, self.building_ahead) = (None, None);
        self.seed.post.report.lock().faults += 1;
        if matches!(error, DeviceError::Unusable(_) | DeviceError::NeedsRestart(_)) {
            self.state = State::SetAside(error.clone());
            return;
        }
        if self
            .failed_at
            .replace(now)
            .is_some_and(|then| now - then > 2 * self.seed.policy.longest_retry)
        {
            self.backoff.reset();
        }
        let wait = self.backoff.next();
        tracing::error!("{} failed: {error}; trying it again in {wait:.0?}", self.seed.label);
        (self.state, self.resume_at) = (State::Recovering(error.clone()), Some(now + wait));
    }

    fn drive(
        &mut self,
        device: &mut dyn Device,
        orders: &Orders,
        now: Instant,
    ) -> Result<Duration, DeviceError> {
        self.run_errands(device, orders)?;
        self.collect(device, now)?;

        let wanted = orders.assignment.as_ref().filter(|_| !orders.paused);
        let is_wanted =
            |batch: &InFlight| wanted.is_some_and(|wanted| Arc::ptr_eq(wanted, &batch.assignment));
        if self.in_flight.iter().any(|batch| batch.cancelled || !is_wanted(batch)) {
            device.cancel();
            self.in_flight.iter_mut().for_each(|batch| batch.cancelled = true);
            return Ok(self.eager_wait(device, now));
        }
        let Some(assignment) = wanted else {
            self.state = if orders.paused { State::Paused } else { State::Idle };
            self.hashing = None;
            return Ok(IDLE);
        };

        let cache = match assignment.cache.get().cloned().transpose() {
            Ok(cache) => cache,
            // It is the host that failed, so the card keeps its DAGs. The next job tries again.
            Err(reason) => {
                self.state = State::Recovering(DeviceError::Failed(reason));
                return Ok(IDLE);
            }
        };
        if self.in_flight.is_empty()
            && let Some(wait) = self.get_ready(device, assignment, cache.as_ref(), now)?
        {
            return Ok(wait);
        }
        if let Some(cache) = cache {
            self.fill_queue(device, assignment, &cache, now)?;
        }
        Ok(self.time_to_next_look(device, now))
    }

    fn run_errands(&mut self, device: &mut dyn Device, orders: &Orders) -> Result<(), DeviceError> {
        if orders.errands.condemn {
            return Err(DeviceError::Failed("its hashes are wrong; lower its clocks".into()));
        }
        if orders.errands.check_dag {
            device.check_dag();
        }
        if let Some(Ok(cache)) = orders.next_cache.as_ref().and_then(|pending| pending.get())
            && self.building_ahead.replace(cache.epoch()) != Some(cache.epoch())
        {
            device.build_ahead(cache);
        }
        Ok(())
    }

    /// With the queue empty: does a chore, and readies the device. Returns a wait if it is not.
    fn get_ready(
        &mut self,
        device: &mut dyn Device,
        assignment: &Assignment,
        cache: Option<&Arc<LightCache>>,
        now: Instant,
    ) -> Result<Option<Duration>, DeviceError> {
        // A new job goes before rest and chores.
        if self.is_hashing(assignment) {
            if let Some(rest) = self.time_to_resume(now) {
                return Ok(Some(rest));
            }
            if device.has_chores() {
                device.do_chore()?;
            } else if std::mem::take(&mut self.owes_ceiling) {
                let ceiling = device.measure_ceiling()?;
                self.seed.post.report.lock().ceiling = Some(ceiling);
                return Ok(Some(Duration::ZERO));
            }
        }

        let (state, wait) = match device.prepare(&assignment.job.work, cache) {
            Ok(Readiness::Ready) => return Ok(None),
            Ok(Readiness::NeedsCache) => {
                (State::BuildingCache(assignment.cache.progress()), WAITING)
            }
            Ok(Readiness::Compiling) => (State::Compiling, WAITING),
            Ok(Readiness::BuildingDag(fraction)) => (State::BuildingDag(fraction), Duration::ZERO),
            Err(error @ DeviceError::TooSmall { .. }) => {
                if !matches!(self.state, State::TooSmall(_)) {
                    tracing::warn!("{} idles until a job fits: {error}", self.seed.label);
                }
                (State::TooSmall(error), IDLE)
            }
            Err(error) => return Err(error),
        };
        self.state = state;
        Ok(Some(wait))
    }

    fn is_hashing(&self, assignment: &Assignment) -> bool {
        self.hashing.is_some_and(|(serial, _)| serial == assignment.job.origin.serial)
    }

    fn fill_queue(
        &mut self,
        device: &mut dyn Device,
        assignment: &Arc<Assignment>,
        cache: &Arc<LightCache>,
        now: Instant,
    ) -> Result<(), DeviceError> {
        // A second batch keeps the card busy while this thread sleeps. Chores and rests need
        // the queue to run empty instead, and often.
        let needs_gaps = device.has_chores() || self.owes_ceiling || self.seed.intensity < 100;
        let Policy { batch, short_batch, .. } = self.seed.policy;
        let (depth, time) = match device.details().tuning {
            _ if needs_gaps => (1, short_batch),
            // The tuner decides between batches.
            true => (2, batch / 4),
            false => (2, batch),
        };
        let job = &assignment.job;

        while self.in_flight.len() < depth {
            let Some((first_nonce, size)) = assignment.nonces.take(self.pacing.size_for(time))
            else {
                if self.in_flight.is_empty() && self.state != State::OutOfNonces {
                    tracing::warn!(
                        "{} has used up the job's nonces and waits for the next",
                        self.seed.label
                    );
                    self.state = State::OutOfNonces;
                }
                return Ok(());
            };
            let target = self.pacing.target_for(job.target);
            if target < job.target && !std::mem::replace(&mut self.warned_of_flood, true) {
                let (label, most) = (&self.seed.label, self.seed.policy.shares_per_second);
                tracing::warn!(
                    "{label} sends only its best {most:.0} shares a second; ask for a higher difficulty"
                );
            }
            let batch = Batch { work: job.work, first_nonce, size, target };
            device.launch(&batch)?;
            if self.in_flight.is_empty() {
                self.turn_began = now;
            }
            let (assignment, cache) = (assignment.clone(), cache.clone());
            self.in_flight.push_back(InFlight {
                assignment,
                cache,
                batch,
                cancelled: false,
                had_results: false,
                first_polled: None,
            });
            self.pacing.progress.get_or_insert(Progress { hashes: 0, at: now });
            self.state = State::Mining;
        }
        Ok(())
    }

    fn time_to_next_look(&mut self, device: &dyn Device, now: Instant) -> Duration {
        let pace = device.pace();
        let Some(oldest) = self.in_flight.front() else { return IDLE };
        let time_left = (self.turn_began + self.pacing.time_for(oldest.batch.size))
            .saturating_duration_since(now);
        // With nothing queued behind it, be there when it ends.
        let is_last = self.in_flight.len() == 1;
        if !self.is_hashing(&oldest.assignment) || (is_last && time_left.is_zero()) {
            return self.eager_wait(device, now);
        }
        self.eager_since = None;
        if is_last { (time_left * 3 / 4).clamp(pace.quick_poll, pace.poll) } else { pace.poll }
    }

    /// For something that is due any moment. The longer it fails to come, the longer the wait.
    fn eager_wait(&mut self, device: &dyn Device, now: Instant) -> Duration {
        let pace = device.pace();
        ((now - *self.eager_since.get_or_insert(now)) / 8).clamp(pace.quick_poll, pace.poll)
    }

    /// Passes on new results, and books the batches that have ended.
    fn collect(&mut self, device: &mut dyn Device, now: Instant) -> Result<(), DeviceError> {
        while let Some(mut oldest) = self.in_flight.pop_front() {
            let mut found = Vec::new();
            let state = device.poll(&mut found)?;
            oldest.had_results |= !found.is_empty();
            found.into_iter().for_each(|found| self.forward(&oldest, found, now));
            if state != BatchState::Queued && !oldest.cancelled {
                self.note_start(&oldest.assignment, now);
            }
            if let BatchState::Done { hashed, busy } = state {
                self.book(&oldest, hashed, busy, now)?;
                continue;
            }
            let (waited, limit) =
                (now - *oldest.first_polled.get_or_insert(now), self.seed.policy.hang);
            self.in_flight.push_front(oldest);
            if waited > limit {
                return Err(DeviceError::Failed(format!(
                    "it hangs: a batch has taken over {limit:.0?}"
                )));
            }
            break;
        }
        Ok(())
    }

    fn forward(&mut self, from: &InFlight, found: Found, now: Instant) {
        let is_share = from.assignment.job.target.is_met_by(found.hashes.final_hash);
        // A share serves as a sample too, and so uses up a token.
        if !self.samples.allow(now) && !is_share {
            return;
        }
        let (job, cache) = (from.assignment.job.clone(), from.cache.clone());
        let in_batch =
            found.nonce.wrapping_sub(from.batch.first_nonce) < u64::from(from.batch.size);
        let candidate = Candidate { device: self.seed.index, job, cache, found, in_batch };
        if self.seed.candidates.try_send(candidate).is_err() && is_share {
            self.seed.post.report.lock().news.overflow += 1;
        }
    }

    fn note_start(&mut self, assignment: &Assignment, now: Instant) {
        if self.is_hashing(assignment) {
            return;
        }
        let job = &assignment.job;
        let change =
            self.hashing.replace((job.origin.serial, job.work)).map(|(_, before)| match job.work {
                work if work.epoch != before.epoch => Change::Epoch,
                work if work.period != before.period => Change::Period,
                _ => Change::Job,
            });
        let mut report = self.seed.post.report.lock();
        report.first_hash.get_or_insert(now);
        report.news.switches.extend(change.map(|change| (change, now - job.origin.received)));
    }

    fn book(
        &mut self,
        done: &InFlight,
        hashed: u32,
        busy: Duration,
        now: Instant,
    ) -> Result<(), DeviceError> {
        timeline::mark!(
            "batch",
            track = self.seed.label,
            ago_us = (now - self.turn_began).as_micros() as u64,
            lasted_us = busy.as_micros() as u64,
            job = done.assignment.job.origin.serial,
            hashes = hashed,
        );
        (self.turn_began, self.eager_since) = (now, None);
        let intensity = u32::from(self.seed.intensity);
        self.resume_at = Some(now + busy * (100 - intensity) / intensity);

        let is_believable =
            self.pacing.finished(hashed, busy, done.batch.target, done.had_results, now);
        if !is_believable || (hashed < done.batch.size && !done.cancelled) {
            return Err(DeviceError::Failed("it ends its batches without doing the work".into()));
        }
        Ok(())
    }
}
