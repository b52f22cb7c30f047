//! The farm's event loop: jobs to the workers, and verified shares to the pool.
//!
//! The supervisor runs on the network thread, so nothing here may be slow or wait for a worker.
//! Every share that is found ends in exactly one count.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::group_id::GroupId;
use super::pools::feed::ShareResult;
use super::pools::groups::Groups;
use super::publisher::Publisher;
use super::worker::record::{DeviceRecord, SharedStage};
use super::worker::shared::{WorkerContext, WorkerControl};
use super::worker::verifier::{Candidate, Checked, Outcome};
use super::{
    Control, FarmSetup, Handle, OnGpuError, Pauses, Policy, Shares, State, StopReason, Update,
};
use crate::clock::{now, unix_now};
use crate::device::Opener;
use crate::pow::{Share, Verdict};
use crate::stratum::Event;
use crate::timeline;
use crate::units::Difficulty;

const RESULT_QUEUE: usize = 1024;
const CONTROL_QUEUE: usize = 64;
/// How long a stop waits for the last verdicts.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(500);

/// The other ends of a new supervisor's queues, for whoever runs the workers and the verifier.
pub(super) struct Wiring {
    pub handle: Handle,
    /// What each device's worker is made from. Unlike a worker, it can move between threads.
    pub workers: Vec<(WorkerContext, Opener)>,
    pub candidates: crossbeam_channel::Receiver<Candidate>,
    pub checked: mpsc::Sender<Checked>,
}

/// A card has come through a stage in which others may have been waiting for it.
struct StagePassed {
    stage: SharedStage,
    is_on_opencl: bool,
}

/// Owns the farm's state. Nothing is mined until it is run.
pub(crate) struct Supervisor {
    policy: Policy,
    groups: Groups,
    checked: mpsc::Receiver<Checked>,
    controls: mpsc::Receiver<Control>,
    updates: mpsc::UnboundedReceiver<Update>,
    update_sender: mpsc::UnboundedSender<Update>,
    devices: Vec<DeviceRecord>,
    pauses: Pauses,
    publisher: Publisher,
    /// A card needed a restart at the last tick already.
    needed_restart: bool,
}

impl Supervisor {
    pub(super) fn new(setup: FarmSetup) -> (Supervisor, Wiring) {
        let FarmSetup { groups, devices: setups, caches, policy, mut resume } = setup;
        let (candidate_sender, candidates) = crossbeam_channel::bounded(RESULT_QUEUE);
        let (checked_sender, checked) = mpsc::channel(RESULT_QUEUE);
        let (control_sender, controls) = mpsc::channel(CONTROL_QUEUE);
        let (update_sender, updates) = mpsc::unbounded_channel();
        let mut groups = Groups::new(groups, &caches, &resume.earlier, now());
        groups.resume_earlier(std::mem::take(&mut resume.earlier_groups), &caches, now());

        groups.resume_blocks(&resume.earlier);

        // The rig's allowance of shares is split evenly between the devices.
        let shares_per_second = policy.shares_per_second / setups.len() as f64;
        let mut devices = Vec::new();
        let mut workers = Vec::new();
        for (index, setup) in setups.into_iter().enumerate() {
            let mut device = DeviceRecord::new(setup.identity, setup.heat, setup.gate);
            device.status.carried.intensity = setup.intensity;
            let earlier = resume.earlier.device(device.id()).cloned().unwrap_or_default();
            device.resume(&earlier, resume.pauses.is_paused(device.id()));
            groups.enrol(&mut device, setup.group);
            device.mines_for = groups.earlier_one(earlier.carried.mines_for.as_ref());
            let context = WorkerContext {
                index,
                label: device.label().into(),
                intensity: setup.intensity,
                left_out: resume.left_out.iter().find(|card| card.device == *device.id()).cloned(),
                policy: Policy { shares_per_second, ..policy },
                shared: device.shared.clone(),
                candidates: candidate_sender.clone(),
            };
            devices.push(device);
            workers.push((context, setup.open));
        }

        groups.move_devices(&mut devices);

        let mut supervisor = Supervisor {
            policy,
            groups,
            checked,
            controls,
            updates,
            update_sender,
            devices,
            publisher: Publisher::new(&resume.earlier, now()),
            pauses: resume.pauses,
            needed_restart: false,
        };
        supervisor.publish();
        let handle = Handle { status: supervisor.publisher.subscribe(), controls: control_sender };
        (supervisor, Wiring { handle, workers, candidates, checked: checked_sender })
    }

    /// The way to change the farm's settings while it runs.
    pub fn updates(&self) -> mpsc::UnboundedSender<Update> {
        self.update_sender.clone()
    }

    /// Mines until there is a reason to stop. The last snapshot then has no pending share.
    pub async fn run(mut self) -> StopReason {
        let reason = self.mine().await;

        self.update_workers(|control| control.stop = true);
        let _ = timeout(SHUTDOWN_TIMEOUT, self.collect_last_verdicts()).await;
        self.refresh_devices();
        for device in &mut self.devices {
            device.status.shares.give_up_pending();
        }
        self.publish();
        reason
    }

    async fn mine(&mut self) -> StopReason {
        let mut ticks = interval(self.policy.tick);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let stop_reason = tokio::select! {
                biased;
                Some(control) = self.controls.recv() => self.on_control(control),
                _ = ticks.tick() => self.on_tick(),
                Some(update) = self.updates.recv() => {
                    self.on_update(update);
                    None
                }
                (group, event) = self.groups.next_event() => self.on_event(group, event),
                Some(checked) = self.checked.recv() => {
                    self.on_checked(checked);
                    None
                }
            };
            if let Some(reason) = stop_reason {
                return reason;
            }
        }
    }

    /// Sends the shares that are still being verified, and waits for all verdicts.
    async fn collect_last_verdicts(&mut self) {
        loop {
            let awaits_verdicts = self.groups.awaits_verdicts();
            tokio::select! {
                biased;
                Some(checked) = self.checked.recv() => self.on_checked(checked),
                (group, event) = self.groups.next_event(), if awaits_verdicts => {
                    // The farm has its reason to stop already.
                    let _ = self.on_event(group, event);
                }
                else => return,
            }
        }
    }

    fn update_workers(&self, change: impl Fn(&mut WorkerControl)) {
        for device in &self.devices {
            device.shared.update_control(&change);
        }
    }

    fn total_shares(&self) -> Shares {
        self.devices.iter().map(|device| device.status.shares).sum()
    }

    fn on_control(&mut self, control: Control) -> Option<StopReason> {
        match control {
            Control::Pause(device, pause) => {
                self.pauses.pause(device, pause);
                self.follow_pauses();
            }
            Control::Resume(device) => {
                self.pauses.resume(device);
                self.follow_pauses();
            }
            Control::PreferPool(index) => self.groups.prefer(index),
            Control::MeasureCeiling => {
                self.update_workers(|control| control.requests.measure_ceiling = true);
            }
            Control::Stop => return Some(StopReason::Stopped),
        }
        None
    }

    fn follow_pauses(&mut self) {
        for device in &mut self.devices {
            device.set_paused(self.pauses.is_paused(device.id()));
        }
    }

    fn on_update(&mut self, update: Update) {
        // The new groups go on from this, and an earlier update may not be in the last one yet.
        self.publish();
        self.groups.replace(update.generation, update.groups, &self.publisher.latest(), now());
        for device in &mut self.devices {
            let own = update.devices.iter().find(|update| update.id == *device.id());
            self.groups.enrol(device, own.and_then(|update| update.group));
            let Some(update) = own else { continue };
            device.set_limits(update.intensity, update.heat);
        }
        self.groups.move_devices(&mut self.devices);
        self.publish();
    }

    fn on_event(&mut self, group: GroupId, event: Event) -> Option<StopReason> {
        if matches!(event, Event::BlockWaiting) {
            // The watchdog must have it at once, in case this process is about to die.
            self.publish();
        }
        match self.groups.handle(group, event, &self.devices, now()) {
            Some(result) => self.on_verdict(&result),
            None => self.groups.move_devices(&mut self.devices),
        }
        self.groups.reason_to_end(&self.devices)
    }

    fn on_checked(&mut self, checked: Checked) {
        match checked.outcome {
            Outcome::Sample => self.devices[checked.device].record_right_result(),
            Outcome::Share(share, group) => self.on_share(share, group),
            Outcome::Wrong { claimed_share } => {
                self.devices[checked.device].record_wrong_result(claimed_share);
            }
        }
    }

    fn on_share(&mut self, share: Share, group: GroupId) {
        let device = &mut self.devices[share.finder];
        let is_new = self.groups.record_share(&share);
        if !is_new {
            device.record_wrong_result(true);
            return;
        }
        device.record_right_result();
        device.status.shares.found += 1;
        device.status.shares.pending += 1;

        timeline::mark!("submit", job = share.job.origin.serial, nonce = share.nonce);
        let is_queued = self.groups.submit(group, share.clone());
        if !is_queued {
            let verdict = Verdict::Unanswered;
            self.on_verdict(&ShareResult { share, verdict, latency: None, is_block: false });
        }
    }

    fn on_verdict(&mut self, result: &ShareResult) {
        self.devices[result.share.finder].status.shares.record(&result.verdict);
        let word = verdict_word(&result.verdict);
        timeline::mark!("verdict", job = result.share.job.origin.serial, verdict = word);

        let line = self.verdict_line(result);
        match &result.verdict {
            Verdict::Accepted if result.is_block => tracing::info!("{line}: a block!"),
            Verdict::Accepted | Verdict::Stale => tracing::info!("{line}"),
            Verdict::Unanswered => tracing::warn!("{line}"),
            Verdict::Rejected(reason) => tracing::warn!("{line}: {reason}"),
        }
    }

    fn verdict_line(&self, result: &ShareResult) -> String {
        let label = self.devices[result.share.finder].label();
        let word = verdict_word(&result.verdict);
        let totals = self.total_shares();
        let accepted = totals.accepted;
        let decided = totals.found - totals.pending;
        let difficulty = Difficulty(result.share.job.target.difficulty());
        let latency = match result.latency {
            Some(time) => format!(", {} ms", time.as_millis()),
            None => String::new(),
        };
        format!("{label} share {word} ({accepted} of {decided}), difficulty {difficulty}{latency}")
    }

    fn on_tick(&mut self) -> Option<StopReason> {
        if self.pauses.end_due(unix_now()) {
            self.follow_pauses();
        }
        self.refresh_devices();
        self.groups.tick(&mut self.devices, now());
        self.publish();

        let reason = self.reason_to_end();
        self.needed_restart = self.devices.iter().any(|device| device.status.state.needs_restart());
        reason
    }

    fn refresh_devices(&mut self) {
        let is_alone = self.devices.len() == 1;
        let mut stages_passed = Vec::new();
        for device in &mut self.devices {
            let was_set_aside = matches!(device.status.state, State::SetAside(_));
            let stage = device.stage;
            let job = self.groups.job_of(device);
            let events = device.refresh(&self.policy, job, now());
            for (kind, delay) in events.switches {
                self.publisher.note_switch(kind, delay);
            }
            if device.stage != stage {
                let is_on_opencl = device.is_on_opencl();
                stages_passed.extend(stage.map(|stage| StagePassed { stage, is_on_opencl }));
            }
            // The only device's error ends the farm, and is said then.
            if let State::SetAside(error) = &device.status.state
                && !(was_set_aside || is_alone)
            {
                tracing::error!("{} is disabled: {error}", device.label());
            }
        }

        // Cards wait only for those that share their driver and their compiler.
        for StagePassed { stage, is_on_opencl } in stages_passed {
            for device in &mut self.devices {
                if device.is_on_opencl() == is_on_opencl {
                    device.allow_more_time(stage);
                }
            }
        }
    }

    fn reason_to_end(&self) -> Option<StopReason> {
        if let Some(reason) = self.groups.reason_to_end(&self.devices) {
            return Some(reason);
        }
        let is_set_aside =
            |device: &DeviceRecord| matches!(device.status.state, State::SetAside(_));
        let is_none_left = self.devices.iter().all(is_set_aside);
        let spoiled = self.devices.iter().find(|device| device.status.state.needs_restart());

        let has_to_end = match self.policy.on_gpu_error {
            // One more tick shows which other cards have failed with it.
            OnGpuError::EndFarm if spoiled.is_some() => self.needed_restart || is_none_left,
            _ => is_none_left,
        };
        if !has_to_end {
            return None;
        }
        let device = spoiled.or(self.devices.first())?;
        let error = device.status.state.error()?;
        Some(StopReason::Device(device.label().into(), error.clone()))
    }

    fn publish(&mut self) {
        self.publisher.publish(&mut self.groups, &self.devices, now());
    }
}

fn verdict_word(verdict: &Verdict) -> &'static str {
    match verdict {
        Verdict::Accepted => "accepted",
        Verdict::Stale => "stale",
        Verdict::Rejected(_) => "rejected",
        Verdict::Unanswered => "unanswered",
    }
}
