//! The supervisor's record of one device: its counts, its heat, and whether it has hung.
//!
//! Times are counted in ticks, so that a process that was suspended does not seem stuck.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::accuracy::{Accuracy, Remedy};
use super::shared::{WorkerEvents, WorkerReport, WorkerShared};
use crate::device::{DeviceError, DeviceId, Identity};
use crate::farm::group_id::GroupId;
use crate::farm::status::heat::unwatched;
use crate::farm::status::meter::Meter;
use crate::farm::{
    DeviceCarried, DeviceStatus, EnergyCount, HeatLimits, Policy, Progress, State, Workload,
};
use crate::overclock::Gate;
use crate::pow::{Algorithm, Epoch, Job, Work};
use crate::units::megahashes_per_joule;

/// A compile has `Policy::stuck`, doubled for each earlier fault of the card but no more often than
/// this. Otherwise a host that is only slow would start the same compile again for ever.
const MOST_COMPILE_DOUBLINGS: u64 = 3;

/// The stages in which a card may have to wait while the driver or the compiler serves another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::farm) enum SharedStage {
    Opening,
    Compiling,
}

/// One device as the supervisor sees it. `refresh` must be called once a tick.
pub(in crate::farm) struct DeviceRecord {
    pub shared: Arc<WorkerShared>,
    pub status: DeviceStatus,
    /// The group that it belongs to, and the one that it mines for. They differ after a reload.
    pub group: Option<GroupId>,
    pub mines_for: Option<GroupId>,
    /// For a GPU that is there.
    gate: Option<Gate>,
    /// Why it must wait for its settings.
    hold: Option<String>,
    /// Where the worker was at the last tick.
    pub stage: Option<SharedStage>,
    /// The epoch that it has no room or no kernel for, while that keeps it idle.
    pub unfit_for: Option<Epoch>,
    /// The counts of the processes before this one. A worker's own start from zero.
    earlier: EarlierCounts,
    meter: Meter,
    accuracy: Accuracy,
    heartbeat: u64,
    silent_for: Duration,
    compiling_for: Duration,
    /// The times that it was found stuck, which its worker cannot count.
    hangs: u64,
    readings_age: Duration,
    /// Whether the first readings have come, or are overdue.
    has_readings: bool,
    forecast_for: Option<ForecastBasis>,
    /// The greatest that the chain could have had at that time.
    latest_height: Option<u64>,
}

/// What `outgrown_at_height` was worked out from.
#[derive(PartialEq)]
struct ForecastBasis {
    algorithm: Algorithm,
    epoch: Epoch,
    has_height: bool,
    usable_bytes: u64,
}

#[derive(Default)]
struct EarlierCounts {
    hashes: u64,
    busy: Duration,
    faults: u64,
    dag_rebuilds: u64,
}

impl DeviceRecord {
    pub fn new(identity: Identity, heat: HeatLimits, gate: Option<Gate>) -> DeviceRecord {
        let carried = DeviceCarried { heat, ..DeviceCarried::default() };
        DeviceRecord {
            shared: Arc::default(),
            status: DeviceStatus { identity, carried, ..DeviceStatus::default() },
            gate,
            hold: None,
            group: None,
            mines_for: None,
            stage: None,
            unfit_for: None,
            earlier: EarlierCounts::default(),
            meter: Meter::default(),
            accuracy: Accuracy::default(),
            heartbeat: 0,
            silent_for: Duration::ZERO,
            compiling_for: Duration::ZERO,
            hangs: 0,
            readings_age: Duration::ZERO,
            has_readings: false,
            forecast_for: None,
            latest_height: None,
        }
    }

    /// Takes over the counts and pauses that this device had in the process before this one.
    pub fn resume(&mut self, earlier: &DeviceStatus, paused_by_user: bool) {
        self.earlier = EarlierCounts {
            hashes: earlier.hashes,
            busy: earlier.carried.busy,
            faults: earlier.faults,
            dag_rebuilds: earlier.dag_rebuilds,
        };
        let status = &mut self.status;
        status.hashes = earlier.hashes;
        status.carried.busy = earlier.carried.busy;
        status.faults = earlier.faults;
        status.dag_rebuilds = earlier.dag_rebuilds;
        status.shares = earlier.shares;
        status.verified = earlier.verified;
        status.wrong = earlier.wrong;
        status.paused_by_user = paused_by_user;
        status.carried.thermostat = earlier.carried.thermostat;
        status.carried.unwatched.clone_from(&earlier.carried.unwatched);
        self.apply_pauses();
    }

    pub fn is_on_opencl(&self) -> bool {
        self.status.identity.opencl.is_some()
    }

    pub fn id(&self) -> &DeviceId {
        &self.status.identity.id
    }

    pub fn label(&self) -> &str {
        &self.status.identity.label
    }

    /// False only where it is known that the device cannot mine `work` now.
    pub fn may_mine(&self, work: &Work) -> bool {
        let bytes = work.card_bytes();
        match &self.status.state {
            State::SetAside(_) => false,
            State::NoKernel(_) if self.unfit_for == Some(work.epoch) => false,
            State::TooSmall(DeviceError::TooSmall { needed, .. }) if *needed <= bytes => false,
            _ => self.status.identity.memory_bytes.is_none_or(|memory| bytes <= memory),
        }
    }

    /// False only where it is known that `work` does not fit.
    pub fn has_room_for(&self, work: &Work) -> bool {
        let room = self.status.details.usable_bytes.or(self.status.identity.memory_bytes);
        room.is_none_or(|room| work.card_bytes() <= room)
    }

    pub fn set_paused(&mut self, paused: bool) {
        if self.status.paused_by_user != paused {
            tracing::info!("{} is {}", self.label(), if paused { "paused" } else { "resumed" });
        }
        self.status.paused_by_user = paused;
        self.apply_pauses();
    }

    /// New limits take effect at once, by the last readings.
    pub fn set_limits(&mut self, intensity: u8, heat: HeatLimits) {
        self.shared.update_control(|control| control.requests.new_intensity = Some(intensity));
        self.status.carried.intensity = intensity;
        if heat == self.status.carried.heat {
            return;
        }
        self.status.carried.heat = heat;
        self.watch_heat();
    }

    fn apply_pauses(&self) {
        let is_paused = self.status.pause_reason().is_some() || self.hold.is_some();
        self.shared.update_control(|control| control.paused = is_paused);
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

    /// Another card has come through `stage`, so this one may only have been waiting its turn.
    pub fn allow_more_time(&mut self, stage: SharedStage) {
        if self.stage != Some(stage) || self.status.state.needs_restart() {
            return;
        }
        match stage {
            SharedStage::Opening => self.silent_for = Duration::ZERO,
            SharedStage::Compiling => self.compiling_for = Duration::ZERO,
        }
    }

    /// Reads the worker's report and the sensors into `status`.
    pub fn refresh(&mut self, policy: &Policy, job: Option<&Job>, now: Instant) -> WorkerEvents {
        let report = self.shared.take_report();
        self.take_readings(policy);
        self.take_energy_count(now);
        self.watch_gate();
        self.update_state(&report, policy);
        self.update_rates(report.progress, now);
        self.unfit_for = report.unfit_for;

        let status = &mut self.status;
        status.variant = report.details.variant.map(Into::into);
        status.dag_rebuilds = self.earlier.dag_rebuilds + report.details.dag_rebuilds;
        status.carried.busy = self.earlier.busy + report.busy;
        status.carried.is_distracted =
            report.details.is_warming_up || report.details.has_side_build;
        status.carried.workload = job.map(|job| Workload {
            algorithm: job.work.algorithm.name().into(),
            dag_bytes: job.work.epoch.dag_bytes(),
        });
        status.details = report.details;
        status.hashing = report.hashing;
        status.first_hash = report.first_hash;
        status.ceiling = report.ceiling;
        status.shares.found += report.events.overflow;
        status.shares.unanswered += report.events.overflow;

        self.forecast(job);
        report.events
    }

    /// A card that must wait for its settings is paused, as far as its worker can tell.
    fn watch_gate(&mut self) {
        let hold = self.gate.as_ref().and_then(Gate::hold);
        if hold == self.hold {
            return;
        }
        match &hold {
            Some(cause) => tracing::error!("{} waits, and does not mine: {cause}", self.label()),
            None => tracing::info!("{} no longer waits for its settings", self.label()),
        }
        self.hold = hold;
        self.apply_pauses();
    }

    fn held_state(&self, of_worker: &State) -> Option<State> {
        let cause = self.hold.clone()?;
        let is_only_held = *of_worker == State::Paused && !self.status.paused_by_user;
        is_only_held.then_some(State::Held(DeviceError::Failed(cause)))
    }

    /// Takes the worker's word for its state, unless it has stopped getting anywhere.
    fn update_state(&mut self, report: &WorkerReport, policy: &Policy) {
        if report.heartbeat == self.heartbeat {
            self.silent_for += policy.tick;
        } else {
            self.silent_for = Duration::ZERO;
        }
        self.heartbeat = report.heartbeat;

        if report.state == State::Compiling {
            self.compiling_for += policy.tick;
        } else {
            self.compiling_for = Duration::ZERO;
        }
        self.stage = match report.state {
            State::Starting => Some(SharedStage::Opening),
            State::Compiling => Some(SharedStage::Compiling),
            _ => None,
        };

        let compile_limit = policy.stuck * (1 << self.earlier.faults.min(MOST_COMPILE_DOUBLINGS));
        let stuck = |cause: &str| State::SetAside(DeviceError::NeedsRestart(cause.into()));
        let state = if self.silent_for > policy.stuck {
            stuck("a call into the driver does not return")
        } else if self.compiling_for > compile_limit {
            stuck("the compiler does not finish its kernel")
        } else if self.silent_for > policy.hang && report.state != State::Starting {
            State::Stalled
        } else {
            self.held_state(&report.state).unwrap_or_else(|| report.state.clone())
        };

        let is_stuck = state.needs_restart() && !report.state.needs_restart();
        if is_stuck && !self.status.state.needs_restart() {
            self.hangs += 1;
        }
        self.status.faults = self.earlier.faults + report.faults + self.hangs;
        self.status.carried.is_suspect =
            state.needs_restart() || state == State::Stalled || report.owes_probe;
        self.status.set_state(state);
    }

    fn update_rates(&mut self, progress: Option<Progress>, now: Instant) {
        let status = &mut self.status;
        status.progress = progress;
        if let Some(progress) = progress {
            status.hashes = self.earlier.hashes + progress.hashes;
            // While it mines, its count is exact only at the moment that the worker gave.
            let at = if status.state == State::Mining { progress.at } else { now };
            self.meter.record(Progress { at, ..progress });
        }

        status.hashrate = self.meter.rates();
        if status.state.is_faulty() {
            status.hashrate.ten_seconds = Some(0.0);
        }
        status.megahashes_per_joule =
            megahashes_per_joule(status.hashrate.ten_seconds, status.readings.watts);
    }

    /// Takes the sensors' newest readings, and withdraws those that have grown old.
    fn take_readings(&mut self, policy: &Policy) {
        let fresh = self.shared.readings.lock().take();
        self.readings_age =
            if fresh.is_some() { Duration::ZERO } else { self.readings_age + policy.tick };
        if fresh.is_none() && self.readings_age <= policy.stuck {
            return;
        }
        self.has_readings = true;
        self.status.readings = fresh.unwrap_or_default();
        self.watch_heat();
    }

    fn take_energy_count(&mut self, now: Instant) {
        if let Some((joules, read_at)) = self.shared.energy_count.lock().take() {
            self.status.carried.energy_count = Some(EnergyCount { joules, age: now - read_at });
        }
    }

    fn watch_limits(&mut self) {
        let status = &mut self.status;
        let trouble =
            unwatched(status.carried.heat, &status.readings).filter(|_| self.gate.is_some());
        if let Some(trouble) = trouble.filter(|_| trouble != status.carried.unwatched.as_deref()) {
            tracing::warn!("{} is {trouble}", status.identity.label);
        }
        status.carried.unwatched = trouble.map(String::from);
    }

    fn watch_heat(&mut self) {
        if self.has_readings {
            self.watch_limits();
        }
        let status = &mut self.status;
        let was_too_hot = status.carried.thermostat.is_too_hot;
        status.carried.thermostat.update(status.carried.heat, &status.readings);
        if status.carried.thermostat.is_too_hot == was_too_hot {
            return;
        }
        if was_too_hot {
            tracing::warn!("{} has cooled, and resumes", self.label());
        } else {
            tracing::warn!("{} is too hot, and pauses to cool", self.label());
        }
        self.apply_pauses();
    }

    /// Works out when the DAG will outgrow the card.
    fn forecast(&mut self, job: Option<&Job>) {
        let Some(job) = job else { return };
        let Some(usable_bytes) = self.status.details.usable_bytes else {
            // A closed card keeps its forecast. A mining one has more room than its driver admits.
            if self.status.state == State::Mining {
                self.forecast_for = None;
                self.status.outgrown_at_height = None;
                self.status.outgrown_in_seconds = None;
            }
            return;
        };
        let Work { algorithm, epoch, .. } = job.work;
        let basis =
            ForecastBasis { algorithm, epoch, has_height: job.height.is_some(), usable_bytes };
        if self.forecast_for.as_ref() != Some(&basis) {
            self.forecast_for = Some(basis);
            self.latest_height = job.height.or_else(|| last_height_of(algorithm, epoch));
            self.status.outgrown_at_height =
                self.latest_height.and_then(|height| algorithm.outgrows(height, usable_bytes));
        }

        self.status.outgrown_in_seconds = None;
        if let Some(end) = self.status.outgrown_at_height
            && let Some(height) = job.height.or(self.latest_height)
        {
            let blocks = end.saturating_sub(height);
            self.status.outgrown_in_seconds = Some(blocks as f64 * algorithm.row().block_seconds);
        }
    }
}

/// A job with no height may be its epoch's last. Going by that, no warning comes too late.
fn last_height_of(algorithm: Algorithm, epoch: Epoch) -> Option<u64> {
    let first_height = algorithm.row().schedule.growth()?.first_height_of(epoch.seed()?.index);
    Some(algorithm.next_epoch_height(first_height)? - 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pow::{Hash256, Target};
    use crate::testing::algorithm;

    /// The height at which a card is outgrown, and the days until then.
    fn forecast(name: &str, height: u64, has_height: bool, usable_bytes: u64) -> (u64, f64) {
        let work = Work::new(algorithm(name), height, Hash256::default()).unwrap();
        let job = Job {
            height: has_height.then_some(height),
            ..Job::local(1, work, height, Target::MAX)
        };
        let mut device = DeviceRecord::new(Identity::default(), HeatLimits::default(), None);
        device.shared.report.lock().details.usable_bytes = Some(usable_bytes);
        device.refresh(&Policy::default(), Some(&job), Instant::now());
        let days = device.status.outgrown_in_seconds.unwrap() / 86_400.0;
        (device.status.outgrown_at_height.unwrap(), days.round())
    }

    fn needed_at(name: &str, height: u64) -> u64 {
        Work::new(algorithm(name), height, Hash256::default()).unwrap().card_bytes()
    }

    #[test]
    fn a_job_with_no_height_gets_the_earliest_forecast_that_its_epoch_allows() {
        let room = needed_at("etchash", 24_060_000);
        assert_eq!(forecast("etchash", 24_000_000, true, room), (24_120_000, 19.0));
        assert_eq!(forecast("etchash", 24_000_000, false, room), (24_120_000, 9.0));
    }

    #[test]
    fn conflux_s_forecast_counts_the_scratch_memory_and_the_pace_of_its_heights() {
        let room = needed_at("octopus", 314 << 19) - 1;
        assert_eq!(forecast("octopus", 313 << 19, true, room), (314 << 19, 7.0));
    }

    #[test]
    fn a_compile_gets_more_time_after_each_restart_for_the_card() {
        let policy = Policy { tick: Duration::from_secs(1), ..Policy::default() };
        for (faults, limit_seconds) in [(0, 30), (1, 60), (3, 240), (100, 240)] {
            let mut device = DeviceRecord::new(Identity::default(), HeatLimits::default(), None);
            device.resume(&DeviceStatus { faults, ..DeviceStatus::default() }, false);
            device.shared.report.lock().state = State::Compiling;
            for second in 1..=limit_seconds + 1 {
                device.shared.report.lock().heartbeat += 1;
                device.refresh(&policy, None, Instant::now());
                assert_eq!(device.status.state.needs_restart(), second > limit_seconds);
            }
        }
    }
}
