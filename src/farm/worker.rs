//! Decides what one device does next, and deals with its faults.
//!
//! `step` never waits for the network, the compiler, the verifier or a log. It is told the time
//! and says how long to sleep, so a thread can drive it, and so can a simulation.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::State;
use super::pipeline::Pipeline;
use super::worker_shared::{Assignment, WorkerContext, WorkerControl};
use crate::backoff::Backoff;
use crate::device::{Device, DeviceError, Opener, Readiness};
use crate::pow::{Epoch, LightCache};

/// With nothing to do, it still wakes this often to show that it is alive.
const IDLE: Duration = Duration::from_secs(1);
/// Between looks at a compile or a light cache that mining waits for.
const WAITING: Duration = Duration::from_millis(3);

pub(super) struct Worker {
    context: WorkerContext,
    opener: Opener,
    /// `None` until it is opened, and after a fault.
    device: Option<Box<dyn Device>>,
    open_at: Instant,
    backoff: Backoff,
    failed_at: Option<Instant>,
    state: State,
    pipeline: Pipeline,
    building_ahead: Option<Epoch>,
    owes_ceiling: bool,
}

impl Worker {
    pub fn new(context: WorkerContext, opener: Opener, now: Instant) -> Worker {
        Worker {
            opener,
            device: None,
            open_at: now,
            backoff: Backoff::new(context.policy.first_retry, context.policy.longest_retry),
            failed_at: None,
            state: State::Starting,
            pipeline: Pipeline::new(context.clone(), now),
            building_ahead: None,
            owes_ceiling: false,
            context,
        }
    }

    /// Does what is due. Returns how long to sleep, or `None` once told to stop.
    pub fn step(&mut self, now: Instant) -> Option<Duration> {
        let control = self.context.shared.take_control();
        if control.stop {
            return None;
        }
        self.owes_ceiling |= control.requests.measure_ceiling;
        let mut device = self.device.take();
        let outcome = match &mut device {
            Some(device) => self.drive(&mut **device, &control, now),
            None if matches!(self.state, State::SetAside(_)) => Ok(IDLE),
            None if now < self.open_at => Ok(self.open_at - now),
            None => self.open().map(|opened| {
                device = Some(opened);
                Duration::ZERO
            }),
        };
        if let Err(error) = &outcome {
            self.fail(error, now);
        }

        let mut report = self.context.shared.report.lock();
        report.heartbeat += 1;
        report.state.clone_from(&self.state);
        report.hashing = self.pipeline.hashing.map(|(serial, _)| serial);
        report.progress = self.pipeline.pacing.progress;
        report.details = device.as_ref().map(|device| device.details()).unwrap_or_default();
        drop(report);
        // A failed device is dropped only now, after the report: closing a hung card can block.
        self.device = device.filter(|_| outcome.is_ok());
        Some(outcome.unwrap_or_default().min(IDLE))
    }

    fn open(&mut self) -> Result<Box<dyn Device>, DeviceError> {
        let device = (self.opener)()?;
        self.pipeline.pacing.restart(device.pace().guessed_rate);
        self.state = State::Idle;
        Ok(device)
    }

    fn fail(&mut self, error: &DeviceError, now: Instant) {
        self.pipeline.abandon();
        self.building_ahead = None;
        self.context.shared.report.lock().faults += 1;
        if matches!(error, DeviceError::Unusable(_) | DeviceError::NeedsRestart(_)) {
            self.state = State::SetAside(error.clone());
            return;
        }
        let forgiven_after = 2 * self.context.policy.longest_retry;
        if self.failed_at.replace(now).is_some_and(|then| now - then > forgiven_after) {
            self.backoff.reset();
        }
        let wait = self.backoff.next();
        tracing::error!("{} failed: {error}; trying it again in {wait:.0?}", self.context.label);
        self.state = State::Recovering(error.clone());
        self.open_at = now + wait;
    }

    fn drive(
        &mut self,
        device: &mut dyn Device,
        control: &WorkerControl,
        now: Instant,
    ) -> Result<Duration, DeviceError> {
        self.handle_requests(device, control)?;
        self.pipeline.collect(device, now)?;

        let wanted = control.assignment.as_ref().filter(|_| !control.paused);
        if let Some(wait) = self.pipeline.cancel_others(device, wanted, now) {
            return Ok(wait);
        }
        let Some(assignment) = wanted else {
            self.state = if control.paused { State::Paused } else { State::Idle };
            self.pipeline.hashing = None;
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
        if self.pipeline.is_empty()
            && let Some(wait) = self.get_ready(device, assignment, cache.as_ref(), now)?
        {
            return Ok(wait);
        }
        let Some(cache) = cache else { return Ok(WAITING) };
        self.pipeline.fill(device, assignment, &cache, self.owes_ceiling, now)?;
        let wait = self.pipeline.time_to_next_poll(device.pace(), now);
        if wait.is_none() && self.state != State::OutOfNonces {
            let label = &self.context.label;
            tracing::warn!("{label} has used up the job's nonces and waits for the next");
        }
        self.state = if wait.is_some() { State::Mining } else { State::OutOfNonces };
        Ok(wait.unwrap_or(IDLE))
    }

    fn handle_requests(
        &mut self,
        device: &mut dyn Device,
        control: &WorkerControl,
    ) -> Result<(), DeviceError> {
        if control.requests.force_reopen {
            return Err(DeviceError::Failed("its hashes are wrong; lower its clocks".into()));
        }
        if control.requests.check_dag {
            device.check_dag();
        }
        if let Some(Ok(cache)) = control.next_cache.as_ref().and_then(|pending| pending.get())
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
        if self.pipeline.is_hashing(assignment) {
            if now < self.pipeline.rests_until {
                return Ok(Some(self.pipeline.rests_until - now));
            }
            if device.needs_maintenance() {
                device.maintain()?;
            } else if std::mem::take(&mut self.owes_ceiling) {
                let ceiling = device.measure_ceiling()?;
                self.context.shared.report.lock().ceiling = Some(ceiling);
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
                    tracing::warn!("{} idles until a job fits: {error}", self.context.label);
                }
                (State::TooSmall(error), IDLE)
            }
            Err(error) => return Err(error),
        };
        self.state = state;
        Ok(Some(wait))
    }
}
