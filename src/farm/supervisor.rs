//! The farm's event loop: jobs to the workers, and verified shares to the pool.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::device_record::DeviceRecord;
use super::nonces::NonceAllocator;
use super::prefetch::EpochPrefetch;
use super::publisher::Publisher;
use super::verifier::{Candidate, Checked, Outcome};
use super::worker_shared::{Assignment, WorkerContext, WorkerControl};
use super::{Caches, Control, DeviceSetup, Handle, OnGpuError, Policy, PoolStatus, Shares, State};
use crate::clock::now;
use crate::device::{DeviceError, Opener};
use crate::pow::{Job, Share, Verdict};
use crate::stratum::{Client, Command, Event};
use crate::text::printable;
use crate::timeline;
use crate::units::Difficulty;

const QUEUE: usize = 1024;
const HASHRATE_REPORT_INTERVAL: Duration = Duration::from_secs(60);
/// How long a stop waits for the last verdicts.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum StopReason {
    Stopped,
    LoginRefused(String),
    OutOfPools,
    /// This device's error, which either needs a restart or has left no device to mine.
    Device(String, DeviceError),
}

/// The ends of a new supervisor's wires, for whoever runs the workers and the verifier.
pub(super) struct Wiring {
    pub handle: Handle,
    /// What each device's worker is made from. Unlike a worker, it can move between threads.
    pub workers: Vec<(WorkerContext, Opener)>,
    pub candidates: crossbeam_channel::Receiver<Candidate>,
    pub checked: mpsc::Sender<Checked>,
}

pub(crate) struct Supervisor {
    policy: Policy,
    client: Client,
    checked: mpsc::Receiver<Checked>,
    controls: mpsc::Receiver<Control>,
    units: Vec<DeviceRecord>,
    caches: Caches,
    nonces: NonceAllocator,
    publisher: Publisher,
    job: Option<Arc<Job>>,
    outlook: Option<EpochPrefetch>,
    hashrate_reported: Instant,
}

impl Supervisor {
    pub(super) fn new(
        client: Client,
        pools: Vec<PoolStatus>,
        devices: Vec<DeviceSetup>,
        caches: Caches,
        policy: Policy,
    ) -> (Supervisor, Wiring) {
        let (candidates_in, candidates) = crossbeam_channel::bounded(QUEUE);
        let (checked_in, checked) = mpsc::channel(QUEUE);
        let (controls_in, controls) = mpsc::channel(64);

        let each =
            Policy { shares_per_second: policy.shares_per_second / devices.len() as f64, ..policy };
        let wire = |(index, DeviceSetup { identity, open, intensity, heat })| {
            let unit = DeviceRecord::new(identity, heat);
            let (label, post, candidates) =
                (unit.label().into(), unit.post.clone(), candidates_in.clone());
            (
                unit,
                (WorkerContext { index, label, intensity, policy: each, post, candidates }, open),
            )
        };
        let (units, workers) = devices.into_iter().enumerate().map(wire).unzip();
        let mut supervisor = Supervisor {
            policy,
            client,
            checked,
            controls,
            units,
            caches,
            nonces: NonceAllocator::new(),
            publisher: Publisher::new(pools, now()),
            job: None,
            outlook: None,
            hashrate_reported: now(),
        };
        supervisor.publish();
        let handle = Handle { status: supervisor.publisher.subscribe(), controls: controls_in };
        (supervisor, Wiring { handle, workers, candidates, checked: checked_in })
    }

    /// Mines until there is a reason to end. The last snapshot then has no pending share.
    pub async fn run(mut self) -> StopReason {
        let mut ticks = interval(self.policy.tick);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let ending = loop {
            let ending = tokio::select! {
                biased;
                Some(control) = self.controls.recv() => self.on_control(control),
                _ = ticks.tick() => self.on_tick(),
                event = self.client.next_event() => self.on_event(event.unwrap_or(Event::Exhausted)),
                Some(checked) = self.checked.recv() => {
                    self.on_checked(checked);
                    None
                }
            };
            if let Some(ending) = ending {
                break ending;
            }
        };

        self.order_all(|orders| orders.stop = true);
        let _ = timeout(SHUTDOWN_TIMEOUT, self.settle()).await;
        self.refresh_units();
        for unit in &mut self.units {
            unit.status.shares.unanswered += std::mem::take(&mut unit.status.shares.pending);
        }
        self.publish();
        ending
    }

    /// Sends the shares that are still being verified, and waits for all verdicts.
    async fn settle(&mut self) {
        loop {
            let is_waiting = self.units.iter().any(|unit| unit.status.shares.pending > 0);
            tokio::select! {
                Some(checked) = self.checked.recv() => self.on_checked(checked),
                Some(event) = self.client.next_event(), if is_waiting => {
                    if let Event::Verdict { share, verdict, latency } = event {
                        self.on_verdict(&share, &verdict, latency);
                    }
                }
                else => return,
            }
        }
    }

    fn order_all(&self, change: impl Fn(&mut WorkerControl)) {
        self.units.iter().for_each(|unit| unit.post.order(&change));
    }

    fn on_control(&mut self, control: Control) -> Option<StopReason> {
        match control {
            Control::SetPaused(which, paused) => {
                let units = self.units.iter_mut().enumerate();
                let chosen = units.filter(|(index, _)| which.is_none_or(|which| which == *index));
                chosen.for_each(|(_, unit)| unit.set_paused(paused));
            }
            Control::PreferPool(index) => {
                drop(self.client.commands.try_send(Command::Prefer(index)))
            }
            Control::MeasureCeiling => {
                self.order_all(|orders| orders.errands.measure_ceiling = true)
            }
            Control::Stop => return Some(StopReason::Stopped),
        }
        None
    }

    fn on_event(&mut self, event: Event) -> Option<StopReason> {
        match event {
            Event::Connected { pool, dialect } => {
                self.disconnect();
                self.publisher.note_connection(pool, dialect);
            }
            Event::Disconnected => self.disconnect(),
            Event::Job(job) => self.on_job(job),
            Event::Verdict { share, verdict, latency } => {
                self.on_verdict(&share, &verdict, latency)
            }
            Event::Message(text) => {
                tracing::info!("the pool says: {text}");
                self.publisher.status.message = Some(text);
            }
            Event::Refused(reason) => return Some(StopReason::LoginRefused(reason)),
            Event::Exhausted => return Some(StopReason::OutOfPools),
        }
        None
    }

    /// The devices idle, and keep their DAGs.
    fn disconnect(&mut self) {
        self.job = None;
        self.order_all(|orders| orders.assignment = None);
        self.publisher.note_disconnection();
    }

    fn on_job(&mut self, job: Arc<Job>) {
        let epoch = job.work.epoch;
        let is_new_epoch = self.outlook.as_ref().is_none_or(|outlook| outlook.epoch != epoch);
        let (nonces, cache) = (self.nonces.nonces_for(&job), self.caches.current(epoch));
        let assignment = Arc::new(Assignment { job: job.clone(), nonces, cache });
        self.order_all(|orders| {
            orders.assignment = Some(assignment.clone());
            orders.next_cache.take_if(|_| is_new_epoch);
        });

        timeline::mark!("job", job = job.origin.serial, height = job.height);
        if is_new_epoch && self.outlook.replace(EpochPrefetch::new(epoch, now())).is_some() {
            self.publisher.status.epoch_changes += 1;
        }
        // Some pools send several a second. Only a change of terms is news.
        let is_news =
            is_new_epoch || self.job.as_ref().is_none_or(|last| last.target != job.target);
        if is_news && self.publisher.pool.is_some() {
            tracing::info!("{}", describe(&job));
        } else {
            tracing::debug!("{}", describe(&job));
        }
        self.publisher.note_job(&job);
        self.job = Some(job);
    }

    fn on_checked(&mut self, Checked { device, outcome }: Checked) {
        let unit = &mut self.units[device];
        match outcome {
            Outcome::Sample => unit.judge(false),
            Outcome::Share(share) if self.publisher.ledger.is_new(&share) => {
                unit.judge(false);
                unit.status.shares.found += 1;
                unit.status.shares.pending += 1;
                timeline::mark!("submit", job = share.job.origin.serial, nonce = share.nonce);
                if !self.client.submit(share.clone()) {
                    self.on_verdict(&share, &Verdict::Unanswered, None);
                }
            }
            Outcome::Wrong { claimed_share: false } => unit.judge(true),
            Outcome::Share(_) | Outcome::Wrong { claimed_share: true } => {
                unit.judge(true);
                unit.status.shares.found += 1;
                unit.status.shares.invalid += 1;
            }
        }
    }

    fn on_verdict(&mut self, share: &Share, verdict: &Verdict, latency: Option<Duration>) {
        let shares = &mut self.units[share.finder].status.shares;
        shares.pending -= 1;
        let (count, word) = match verdict {
            Verdict::Accepted => (&mut shares.accepted, "accepted"),
            Verdict::Stale => (&mut shares.stale, "stale"),
            Verdict::Rejected(_) => (&mut shares.rejected, "rejected"),
            Verdict::Unanswered => (&mut shares.unanswered, "unanswered"),
        };
        *count += 1;
        if let Some(latency) = latency {
            self.publisher.ledger.latency.record(latency);
        }
        timeline::mark!("verdict", job = share.job.origin.serial, verdict = word);

        let line = || {
            let totals: Shares = self.units.iter().map(|unit| unit.status.shares).sum();
            let (label, difficulty) =
                (self.units[share.finder].label(), Difficulty(share.job.target.difficulty()));
            let latency =
                latency.map_or(String::new(), |time| format!(", {} ms", time.as_millis()));
            let (accepted, all) = (totals.accepted, totals.found - totals.pending);
            format!("{label} share {word} ({accepted} of {all}), difficulty {difficulty}{latency}")
        };
        match verdict {
            Verdict::Accepted if self.publisher.ledger.accept(share, now()) => {
                tracing::info!("{}: a block!", line())
            }
            Verdict::Accepted | Verdict::Stale => tracing::info!("{}", line()),
            Verdict::Unanswered => tracing::warn!("{}", line()),
            Verdict::Rejected(reason) => {
                self.publisher.ledger.reject(reason);
                tracing::warn!("{}: {reason}", line());
            }
        }
    }

    fn on_tick(&mut self) -> Option<StopReason> {
        self.refresh_units();
        self.look_ahead();
        self.publish();
        if now() - self.hashrate_reported >= HASHRATE_REPORT_INTERVAL {
            self.hashrate_reported = now();
            let rate = self.publisher.status.hashrate.now() as u64;
            let _ = self.client.commands.try_send(Command::Hashrate(rate));
        }
        self.reason_to_end()
    }

    fn refresh_units(&mut self) {
        let is_alone = self.units.len() == 1;
        for unit in &mut self.units {
            let was_set_aside = matches!(unit.status.state, State::SetAside(_));
            for (change, delay) in unit.refresh(&self.policy, self.job.as_deref(), now()).switches {
                self.publisher.note_switch(change, delay);
            }
            // The only device's error ends the program, which says it then.
            if let State::SetAside(error) = &unit.status.state
                && !(was_set_aside || is_alone)
            {
                tracing::error!("{} is set aside: {error}", unit.label());
            }
        }
    }

    fn reason_to_end(&self) -> Option<StopReason> {
        let set_aside = self.units.iter().filter_map(|unit| match &unit.status.state {
            State::SetAside(error) => Some((unit.label(), error)),
            _ => None,
        });
        let set_aside: Vec<_> = set_aside.collect();
        let stubborn =
            set_aside.iter().find(|(_, error)| matches!(error, DeviceError::NeedsRestart(_)));
        let (label, error) = match (stubborn, self.policy.on_gpu_error) {
            (Some(stubborn), OnGpuError::EndAfter(time)) => {
                (now() - self.publisher.started >= time).then_some(stubborn)
            }
            _ => set_aside.first().filter(|_| set_aside.len() == self.units.len()),
        }?;
        Some(StopReason::Device(label.to_string(), (*error).clone()))
    }

    /// Has the next epoch prepared when it is near, but never at the cost of the present one.
    fn look_ahead(&mut self) {
        if let (Some(job), Some(outlook)) = (&self.job, &mut self.outlook)
            && self.units.iter().any(|unit| unit.status.state == State::Mining)
            && let Some(next) = outlook.take_due(job, now())
        {
            let cache = self.caches.ahead(next);
            self.order_all(|orders| orders.next_cache.clone_from(&cache));
        }
    }

    fn publish(&mut self) {
        self.publisher.publish(self.units.iter().map(|unit| unit.status.clone()).collect(), now());
    }
}

fn describe(job: &Job) -> String {
    let height = job.height.map_or(String::new(), |height| format!("height {height}, "));
    let (id, difficulty) = (printable(&job.origin.id), Difficulty(job.target.difficulty()));
    format!("job {id:.12}: {height}epoch {}, difficulty {difficulty}", job.work.epoch.number)
}
