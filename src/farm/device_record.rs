//! The supervisor's record of one device.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::health::{Accuracy, Remedy};
use super::meter::Meter;
use super::worker_shared::{WorkerEvents, WorkerShared};
use super::{DeviceStatus, HeatLimits, Policy, Progress, State};
use crate::device::{DeviceError, Identity, Readings};
use crate::pow::{Epoch, Job};
use crate::units::megahashes_per_joule;

pub(super) struct DeviceRecord {
    pub shared: Arc<WorkerShared>,
    pub status: DeviceStatus,
    meter: Meter,
    accuracy: Accuracy,
    heartbeat: u64,
    /// Counted in ticks, so that a process stopped and resumed does not seem stuck.
    silent_for: Duration,
    /// Likewise.
    readings_age: Duration,
    paused_by_user: bool,
    too_hot: bool,
    /// The epoch for which `outgrown_at_height` was worked out.
    forecast_for: Option<Epoch>,
}

impl DeviceRecord {
    pub fn new(identity: Identity, heat: HeatLimits) -> DeviceRecord {
        DeviceRecord {
            shared: Arc::default(),
            status: DeviceStatus { identity, heat, ..DeviceStatus::default() },
            meter: Meter::default(),
            accuracy: Accuracy::default(),
            heartbeat: 0,
            silent_for: Duration::ZERO,
            readings_age: Duration::ZERO,
            paused_by_user: false,
            too_hot: false,
            forecast_for: None,
        }
    }

    pub fn label(&self) -> &str {
        &self.status.identity.label
    }

    pub fn set_paused(&mut self, paused: bool) {
        if std::mem::replace(&mut self.paused_by_user, paused) != paused {
            tracing::info!("{} is {}", self.label(), if paused { "paused" } else { "resumed" });
        }
        self.shared.update_control(|control| control.paused = paused || self.too_hot);
    }

    /// Counts a result that the CPU has confirmed.
    pub fn record_right_result(&mut self) {
        self.status.verified += 1;
        self.watch_accuracy(false);
    }

    /// Counts a result that the CPU has refuted, or that the device had given before.
    pub fn record_wrong_result(&mut self, claimed_share: bool) {
        tracing::warn!("{} gave a wrong result, which was not sent", self.label());
        self.status.wrong += 1;
        if claimed_share {
            self.status.shares.found += 1;
            self.status.shares.invalid += 1;
        }
        self.watch_accuracy(true);
    }

    fn watch_accuracy(&mut self, was_wrong: bool) {
        let Some(remedy) = self.accuracy.record(was_wrong) else { return };
        self.shared.update_control(|control| match remedy {
            Remedy::CheckDag => control.requests.check_dag = true,
            Remedy::Reopen => control.requests.force_reopen = true,
        });
    }

    /// Reads the worker's report and the sensors into `status`. Called once a tick.
    pub fn refresh(&mut self, policy: &Policy, job: Option<&Job>, now: Instant) -> WorkerEvents {
        let report = self.shared.take_report();
        let is_silent =
            std::mem::replace(&mut self.heartbeat, report.heartbeat) == report.heartbeat;
        self.silent_for = if is_silent { self.silent_for + policy.tick } else { Duration::ZERO };
        let state = match report.state {
            // A rig's contexts are made one after another, which can take minutes.
            State::Starting if self.silent_for < 10 * policy.stuck => State::Starting,
            _ if self.silent_for > policy.stuck => State::SetAside(DeviceError::NeedsRestart(
                "a call into the driver does not return".into(),
            )),
            _ if self.silent_for > policy.hang => State::Stalled,
            state => state,
        };
        if let Some(progress) = report.progress {
            // While it mines, its count is exact only at the moment that the worker gave.
            self.meter.record(if state == State::Mining {
                progress
            } else {
                Progress { at: now, ..progress }
            });
        }

        self.take_readings(policy);
        let status = &mut self.status;
        status.hashrate = self.meter.rates();
        if state.is_faulty() {
            status.hashrate.ten_seconds = Some(0.0);
        }
        status.megahashes_per_joule =
            megahashes_per_joule(status.hashrate.ten_seconds, status.readings.watts);
        status.reason = match &state {
            State::Paused => Some(if self.too_hot { "too hot" } else { "by request" }.into()),
            state => state.error().map(ToString::to_string),
        };
        status.state = state;
        status.hashes = report.progress.map_or(0, |progress| progress.hashes);
        (status.variant, status.dag_rebuilds) =
            (report.details.variant, report.details.dag_rebuilds);
        (status.faults, status.details, status.progress) =
            (report.faults, report.details, report.progress);
        (status.hashing, status.first_hash, status.ceiling) =
            (report.hashing, report.first_hash, report.ceiling);
        status.shares.found += report.events.overflow;
        status.shares.unanswered += report.events.overflow;

        self.forecast(job);
        report.events
    }

    /// Old readings are withdrawn. A card that was last seen too hot waits for a temperature.
    fn take_readings(&mut self, policy: &Policy) {
        let fresh = self.shared.readings.lock().take();
        self.readings_age =
            if fresh.is_some() { Duration::ZERO } else { self.readings_age + policy.tick };
        if fresh.is_none() && self.readings_age <= policy.stuck {
            return;
        }
        let tells_heat =
            |readings: &Readings| readings.core_celsius.or(readings.memory_celsius).is_some();
        let before = std::mem::replace(&mut self.status.readings, fresh.unwrap_or_default());
        if tells_heat(&self.status.readings) {
            self.watch_heat();
        } else if tells_heat(&before) {
            tracing::warn!(
                "{}'s sensors have stopped answering, so its heat is not watched; see what nvidia-smi says",
                self.label()
            );
        }
    }

    fn watch_heat(&mut self) {
        let too_hot = self.status.heat.is_too_hot(&self.status.readings, self.too_hot);
        if std::mem::replace(&mut self.too_hot, too_hot) != too_hot {
            let news =
                if too_hot { "is too hot, and pauses to cool" } else { "has cooled, and resumes" };
            tracing::warn!("{} {news}", self.label());
            self.set_paused(self.paused_by_user);
        }
    }

    /// Works out when the DAG will outgrow the card.
    fn forecast(&mut self, job: Option<&Job>) {
        let (Some(job), Some(bytes)) = (job, self.status.details.usable_bytes) else { return };
        let algorithm = job.work.algorithm;
        if self.forecast_for.replace(job.work.epoch) != Some(job.work.epoch) {
            self.status.outgrown_at_height =
                job.height.and_then(|height| algorithm.outgrows(height, bytes));
        }
        let blocks = self
            .status
            .outgrown_at_height
            .zip(job.height)
            .map(|(end, now)| end.saturating_sub(now));
        self.status.outgrown_in_seconds =
            blocks.map(|blocks| blocks as f64 * algorithm.row().block_seconds);
    }
}
