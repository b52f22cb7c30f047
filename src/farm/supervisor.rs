//! The farm's event loop: jobs to the workers, and verified shares to the pool.
//!
//! It runs on the network thread, so nothing here may be slow or wait for a worker. Every share
//! that is found ends in exactly one count.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::device_record::DeviceRecord;
use super::feed::{Feed, FeedChange, ShareResult};
use super::nonces::NonceAllocator;
use super::publisher::Publisher;
use super::verifier::{Candidate, Checked, Outcome};
use super::worker_shared::{Assignment, WorkerContext, WorkerControl};
use super::{Caches, Control, FarmSetup, Handle, OnGpuError, Policy, Shares, State};
use crate::clock::now;
use crate::device::{DeviceError, Opener};
use crate::pow::{Epoch, Job, Share, Verdict};
use crate::stratum::Event;
use crate::timeline;
use crate::units::Difficulty;

const RESULT_QUEUE: usize = 1024;
const CONTROL_QUEUE: usize = 64;
/// How long a stop waits for the last verdicts.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(500);

/// Why the farm stopped.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum StopReason {
    Stopped,
    LoginRefused(String),
    /// No pool can be mined, or a card cannot be set, as the user has asked.
    Unsupported(String),
    OutOfPools,
    /// This device's error, which either needs a restart or has left no device to mine.
    Device(String, DeviceError),
}

/// The other ends of a new supervisor's queues, for whoever runs the workers and the verifier.
pub(super) struct Wiring {
    pub handle: Handle,
    /// What each device's worker is made from. Unlike a worker, it can move between threads.
    pub workers: Vec<(WorkerContext, Opener)>,
    pub candidates: crossbeam_channel::Receiver<Candidate>,
    pub checked: mpsc::Sender<Checked>,
}

/// Owns the farm's state. Nothing is mined until it is run.
pub(crate) struct Supervisor {
    policy: Policy,
    feed: Feed,
    checked: mpsc::Receiver<Checked>,
    controls: mpsc::Receiver<Control>,
    devices: Vec<DeviceRecord>,
    caches: Caches,
    /// Whether the workers were given a light cache with the last job.
    has_assigned_cache: bool,
    nonces: NonceAllocator,
    publisher: Publisher,
    /// A card needed a restart at the last tick already.
    needed_restart: bool,
}

impl Supervisor {
    pub(super) fn new(setup: FarmSetup) -> (Supervisor, Wiring) {
        let FarmSetup { client, pools, devices: setups, caches, policy, resume } = setup;
        let (candidate_sender, candidates) = crossbeam_channel::bounded(RESULT_QUEUE);
        let (checked_sender, checked) = mpsc::channel(RESULT_QUEUE);
        let (control_sender, controls) = mpsc::channel(CONTROL_QUEUE);

        // The rig's allowance of shares is split evenly between the devices.
        let shares_per_second = policy.shares_per_second / setups.len() as f64;
        let mut devices = Vec::new();
        let mut workers = Vec::new();
        for (index, setup) in setups.into_iter().enumerate() {
            let mut device = DeviceRecord::new(setup.identity, setup.heat);
            device.settings = setup.settings;
            let earlier = resume.earlier.devices.get(index).cloned().unwrap_or_default();
            device.resume(&earlier, resume.pauses.is_paused(index));
            let context = WorkerContext {
                index,
                label: device.label().into(),
                intensity: setup.intensity,
                left_out: resume.left_out.iter().find(|card| card.device == index).cloned(),
                policy: Policy { shares_per_second, ..policy },
                shared: device.shared.clone(),
                candidates: candidate_sender.clone(),
            };
            devices.push(device);
            workers.push((context, setup.open));
        }

        let mut supervisor = Supervisor {
            policy,
            feed: Feed::new(client, pools, &resume.earlier, now()),
            checked,
            controls,
            devices,
            caches,
            has_assigned_cache: false,
            nonces: NonceAllocator::new(),
            publisher: Publisher::new(&resume.earlier, now()),
            needed_restart: false,
        };
        supervisor.publish();
        let handle = Handle { status: supervisor.publisher.subscribe(), controls: control_sender };
        (supervisor, Wiring { handle, workers, candidates, checked: checked_sender })
    }

    /// Mines until there is a reason to stop. The last snapshot then has no pending share.
    pub async fn run(mut self) -> StopReason {
        let reason = self.mine().await;

        self.update_workers(|control| control.stop = true);
        // All at once. Dropping the records waits for them.
        for card in self.devices.iter().filter_map(DeviceRecord::card) {
            card.start_putting_back();
        }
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
                event = self.feed.next_event() => self.on_event(event),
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
        let mut is_feed_alive = true;
        loop {
            let awaits_verdicts = is_feed_alive && self.total_shares().pending > 0;
            tokio::select! {
                Some(checked) = self.checked.recv() => self.on_checked(checked),
                event = self.feed.next_event(), if awaits_verdicts => {
                    match self.feed.handle(event, now()) {
                        Some(FeedChange::Verdict(result)) => self.on_verdict(&result),
                        Some(FeedChange::Ended(_)) => is_feed_alive = false,
                        _ => {}
                    }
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
            Control::SetPaused(chosen, paused) => {
                for (index, device) in self.devices.iter_mut().enumerate() {
                    if chosen.is_none_or(|chosen| chosen == index) {
                        device.set_paused(paused);
                    }
                }
            }
            Control::PreferPool(index) => self.feed.prefer(index),
            Control::MeasureCeiling => {
                self.update_workers(|control| control.requests.measure_ceiling = true);
            }
            Control::Stop => return Some(StopReason::Stopped),
        }
        None
    }

    fn on_event(&mut self, event: Event) -> Option<StopReason> {
        match self.feed.handle(event, now())? {
            FeedChange::Assign { job, is_new_epoch } => self.assign(job, is_new_epoch),
            FeedChange::Idle => self.update_workers(|control| control.assignment = None),
            FeedChange::Upcoming(work) => {
                self.update_workers(|control| control.requests.compile_ahead = Some(work));
            }
            FeedChange::Verdict(result) => self.on_verdict(&result),
            FeedChange::Ended(reason) => return Some(reason),
        }
        None
    }

    fn assign(&mut self, job: Arc<Job>, is_new_epoch: bool) {
        let nonces = self.nonces.nonces_for(&job);
        let cache = if self.wants_cache(job.work.epoch) {
            Some(self.caches.current(job.work.epoch))
        } else {
            self.caches.give_up_builds();
            None
        };
        self.has_assigned_cache = cache.is_some();
        let assignment = Arc::new(Assignment { job, nonces, cache });
        self.update_workers(|control| {
            control.assignment = Some(assignment.clone());
            if is_new_epoch {
                control.next_cache = None;
            }
        });
    }

    /// A cache can take a minute and half a gigabyte, so none is built for a DAG that fits nowhere.
    fn wants_cache(&self, epoch: Epoch) -> bool {
        self.caches.is_built(epoch) || self.devices.iter().any(|device| device.may_mine(epoch))
    }

    /// Hands out the job again if its light cache has become wanted or unwanted, or has failed.
    fn review_cache(&mut self) {
        let Some(job) = self.feed.job().cloned() else { return };
        let is_wanted = self.wants_cache(job.work.epoch);
        let is_retried = self.caches.retry_if_failed(now());
        if is_retried || is_wanted != self.has_assigned_cache {
            self.assign(job, true);
        }
    }

    fn on_checked(&mut self, checked: Checked) {
        match checked.outcome {
            Outcome::Sample => self.devices[checked.device].record_right_result(),
            Outcome::Share(share) => self.on_share(share),
            Outcome::Wrong { claimed_share } => {
                self.devices[checked.device].record_wrong_result(claimed_share);
            }
        }
    }

    fn on_share(&mut self, share: Share) {
        let device = &mut self.devices[share.finder];
        let is_new = self.nonces.record_share(&share);
        if !is_new {
            device.record_wrong_result(true);
            return;
        }
        device.record_right_result();
        device.status.shares.found += 1;
        device.status.shares.pending += 1;

        timeline::mark!("submit", job = share.job.origin.serial, nonce = share.nonce);
        let is_queued = self.feed.submit(share.clone());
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
        self.refresh_devices();
        self.review_cache();
        self.check_job_fits();
        self.prefetch_next_epoch();
        self.publish();
        self.feed.tick(self.publisher.latest().hashrate.now(), now());

        let reason = self.reason_to_end();
        self.needed_restart = self.devices.iter().any(|device| device.status.state.needs_restart());
        reason
    }

    fn refresh_devices(&mut self) {
        let is_alone = self.devices.len() == 1;
        let job = self.feed.job().map(Arc::as_ref);
        let mut stages_passed = Vec::new();
        for device in &mut self.devices {
            let was_set_aside = matches!(device.status.state, State::SetAside(_));
            let stage = device.stage;
            let events = device.refresh(&self.policy, job, now());
            for (kind, delay) in events.switches {
                self.publisher.note_switch(kind, delay);
            }
            if device.stage != stage {
                stages_passed.extend(stage);
            }
            // The only device's error ends the farm, as a mistake does, and is said then.
            if let State::SetAside(error) = &device.status.state
                && !(was_set_aside || is_alone || device.settings_mistake().is_some())
            {
                tracing::error!("{} is set aside: {error}", device.label());
            }
        }

        for stage in stages_passed {
            for device in &mut self.devices {
                device.allow_more_time(stage);
            }
        }
    }

    /// Tells the feed if no card in service has room for the job's DAG, or if one is mining again.
    fn check_job_fits(&mut self) {
        let Some(epoch) = self.feed.job().map(|job| job.work.epoch) else { return };
        let is_too_small = |device: &DeviceRecord| device.too_small_for == Some(epoch);
        let cannot_help = |device: &DeviceRecord| {
            is_too_small(device)
                || matches!(device.status.state, State::SetAside(_) | State::LeftOut(_))
        };
        if self.devices.iter().any(is_too_small) && self.devices.iter().all(cannot_help) {
            self.feed.set_too_big(Some(epoch));
        } else if self.devices.iter().any(|device| device.status.state == State::Mining) {
            self.feed.set_too_big(None);
        }
    }

    fn reason_to_end(&self) -> Option<StopReason> {
        if let Some(mistake) = self.devices.iter().find_map(DeviceRecord::settings_mistake) {
            return Some(StopReason::Unsupported(mistake));
        }
        let is_set_aside =
            |device: &DeviceRecord| matches!(device.status.state, State::SetAside(_));
        let is_none_left = self.devices.iter().all(is_set_aside);
        let spoiled = self.devices.iter().find(|device| device.status.state.needs_restart());

        let has_to_end = match self.policy.on_gpu_error {
            OnGpuError::EndAfter(time) if spoiled.is_some() => {
                // One more tick shows which other cards have failed with it.
                let is_known_who_failed = self.needed_restart || is_none_left;
                is_known_who_failed && now() - self.publisher.started >= time
            }
            _ => is_none_left,
        };
        if !has_to_end {
            return None;
        }
        let device = spoiled.or(self.devices.first())?;
        let error = device.status.state.error()?;
        Some(StopReason::Device(device.label().into(), error.clone()))
    }

    /// Has the next epoch prepared when it is near, but never at the cost of the present one.
    fn prefetch_next_epoch(&mut self) {
        let is_mining = self.devices.iter().any(|device| device.status.state == State::Mining);
        if !is_mining {
            return;
        }
        let Some(next) = self.feed.take_due_epoch(now()) else { return };
        if !self.wants_cache(next) {
            return;
        }
        let cache = self.caches.ahead(next);
        self.update_workers(|control| control.next_cache.clone_from(&cache));
    }

    fn publish(&mut self) {
        let devices = self.devices.iter().map(|device| device.status.clone()).collect();
        self.publisher.publish(&mut self.feed, devices, now());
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
