//! One device's batches, from their launch to their results and the count of their hashes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::pacing::Pacing;
use super::verifier::Candidate;
use super::worker_shared::{Assignment, SwitchKind, WorkerContext};
use super::{Policy, Progress};
use crate::device::{Batch, BatchState, Device, DeviceError, Found};
use crate::pow::{LightCache, Work};
use crate::throttle::Throttle;
use crate::timeline;

/// The second batch keeps the card busy while the worker sleeps.
const FULL: usize = 2;

pub(super) struct Pipeline {
    pub pacing: Pacing,
    /// The serial and work of the job that the device was last seen to hash.
    pub hashing: Option<(u64, Work)>,
    /// Below full intensity, each batch earns a rest.
    pub rests_until: Instant,
    context: WorkerContext,
    samples: Throttle,
    in_flight: VecDeque<InFlight>,
    /// When the oldest batch in flight got its turn.
    turn_began: Instant,
    eager_since: Option<Instant>,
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

impl Pipeline {
    pub fn new(context: WorkerContext, now: Instant) -> Pipeline {
        Pipeline {
            pacing: Pacing::new(context.policy),
            hashing: None,
            rests_until: now,
            samples: Throttle::new(context.policy.checked_samples_per_second, 2.0),
            context,
            in_flight: VecDeque::new(),
            turn_began: now,
            eager_since: None,
            warned_of_flood: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.in_flight.is_empty()
    }

    pub fn is_hashing(&self, assignment: &Assignment) -> bool {
        self.hashing.is_some_and(|(serial, _)| serial == assignment.job.origin.serial)
    }

    /// Forgets the batches of a device that has failed.
    pub fn abandon(&mut self) {
        self.in_flight.clear();
        self.hashing = None;
    }

    /// Cancels the batches unless they are all for `wanted`. Returns a wait while they end.
    pub fn cancel_others(
        &mut self,
        device: &mut dyn Device,
        wanted: Option<&Arc<Assignment>>,
        now: Instant,
    ) -> Option<Duration> {
        let is_wanted = |batch: &InFlight| {
            !batch.cancelled && wanted.is_some_and(|wanted| Arc::ptr_eq(wanted, &batch.assignment))
        };
        if self.in_flight.iter().all(is_wanted) {
            return None;
        }
        device.cancel();
        self.in_flight.iter_mut().for_each(|batch| batch.cancelled = true);
        Some(self.eager_wait(device, now))
    }

    /// Launches batches while there is room for them and the job has nonces left.
    pub fn fill(
        &mut self,
        device: &mut dyn Device,
        assignment: &Arc<Assignment>,
        cache: &Arc<LightCache>,
        has_request: bool,
        now: Instant,
    ) -> Result<(), DeviceError> {
        if self.in_flight.len() == FULL {
            return Ok(());
        }
        let Policy { batch, short_batch, .. } = self.context.policy;
        let (depth, time) =
            if has_request || device.needs_maintenance() || self.context.intensity < 100 {
                // Chores and rests need the queue to run empty, and often.
                (1, short_batch)
            } else if device.details().tuning {
                // The tuner decides between batches.
                (FULL, batch / 4)
            } else {
                (FULL, batch)
            };

        let job = &assignment.job;
        while self.in_flight.len() < depth
            && let Some((first_nonce, size)) = assignment.nonces.take(self.pacing.size_for(time))
        {
            let target = self.pacing.target_for(job.target);
            if target < job.target && !std::mem::replace(&mut self.warned_of_flood, true) {
                let (label, most) = (&self.context.label, self.context.policy.shares_per_second);
                tracing::warn!(
                    "{label} sends only its best {most:.0} shares a second; ask for a higher difficulty"
                );
            }
            let batch = Batch { work: job.work, first_nonce, size, target };
            device.launch(&batch)?;
            if self.in_flight.is_empty() {
                self.turn_began = now;
            }
            self.in_flight.push_back(InFlight {
                assignment: assignment.clone(),
                cache: cache.clone(),
                batch,
                cancelled: false,
                had_results: false,
                first_polled: None,
            });
            self.pacing.progress.get_or_insert(Progress { hashes: 0, at: now });
        }
        Ok(())
    }

    /// `None` with nothing in flight.
    pub fn time_to_next_look(&mut self, device: &dyn Device, now: Instant) -> Option<Duration> {
        let pace = device.pace();
        let oldest = self.in_flight.front()?;
        let time_left = (self.turn_began + self.pacing.time_for(oldest.batch.size))
            .saturating_duration_since(now);
        // With nothing queued behind it, be there when it ends.
        let is_last = self.in_flight.len() == 1;
        if !self.is_hashing(&oldest.assignment) || (is_last && time_left.is_zero()) {
            return Some(self.eager_wait(device, now));
        }
        self.eager_since = None;
        Some(if is_last {
            (time_left * 3 / 4).clamp(pace.quick_poll, pace.poll)
        } else {
            pace.poll
        })
    }

    /// For something that is due any moment. The longer it fails to come, the longer the wait.
    fn eager_wait(&mut self, device: &dyn Device, now: Instant) -> Duration {
        let pace = device.pace();
        ((now - *self.eager_since.get_or_insert(now)) / 8).clamp(pace.quick_poll, pace.poll)
    }

    /// Passes on new results, and books the batches that have ended.
    pub fn collect(&mut self, device: &mut dyn Device, now: Instant) -> Result<(), DeviceError> {
        while let Some(mut oldest) = self.in_flight.pop_front() {
            let mut found = Vec::new();
            let state = device.poll(&mut found)?;
            oldest.had_results |= !found.is_empty();
            for found in found {
                self.forward(&oldest, found, now);
            }
            if state != BatchState::Queued && !oldest.cancelled {
                self.note_start(&oldest.assignment, now);
            }
            if let BatchState::Done { hashed, busy } = state {
                self.book(&oldest, hashed, busy, now)?;
                continue;
            }
            let (waited, limit) =
                (now - *oldest.first_polled.get_or_insert(now), self.context.policy.hang);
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
        let candidate = Candidate { device: self.context.index, job, cache, found, in_batch };
        if self.context.candidates.try_send(candidate).is_err() && is_share {
            self.context.shared.report.lock().events.overflow += 1;
        }
    }

    fn note_start(&mut self, assignment: &Assignment, now: Instant) {
        if self.is_hashing(assignment) {
            return;
        }
        let job = &assignment.job;
        let change =
            self.hashing.replace((job.origin.serial, job.work)).map(|(_, before)| match job.work {
                work if work.epoch != before.epoch => SwitchKind::Epoch,
                work if work.period != before.period => SwitchKind::Period,
                _ => SwitchKind::Job,
            });
        let mut report = self.context.shared.report.lock();
        report.first_hash.get_or_insert(now);
        report.events.switches.extend(change.map(|change| (change, now - job.origin.received)));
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
            track = self.context.label,
            ago_us = (now - self.turn_began).as_micros() as u64,
            lasted_us = busy.as_micros() as u64,
            job = done.assignment.job.origin.serial,
            hashes = hashed,
        );
        (self.turn_began, self.eager_since) = (now, None);
        let intensity = u32::from(self.context.intensity);
        self.rests_until = now + busy * (100 - intensity) / intensity;

        let is_believable =
            self.pacing.finished(hashed, busy, done.batch.target, done.had_results, now);
        if !is_believable || (hashed < done.batch.size && !done.cancelled) {
            return Err(DeviceError::Failed("it ends its batches without doing the work".into()));
        }
        Ok(())
    }
}
