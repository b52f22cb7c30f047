//! Jobs to the workers, verified shares to the pool, and everything into the snapshot.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, watch};
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::ledger::Ledger;
use super::meter::DelayLog;
use super::nonces::NonceBook;
use super::post::Assignment;
use super::unit::Unit;
use super::verifier::{Candidate, Checked, Outcome};
use super::worker::Seed;
use super::{
    Caches, DeviceSetup, JobStatus, OnGpuError, Policy, PoolStatus, State, Status, sum_known,
};
use crate::clock::now;
use crate::device::DeviceError;
use crate::pow::{Epoch, Job, Share, Verdict};
use crate::stratum::{Client, Command, Event};
use crate::text::printable;
use crate::throttle::Throttle;
use crate::timeline;
use crate::units::{Difficulty, Hashrate};

const QUEUE: usize = 1024;
/// The next epoch is prepared from this many blocks before it...
const BLOCKS_AHEAD: u64 = 120;
/// ...or, where jobs have no height, once the present one has been mined this long.
const SETTLED: Duration = Duration::from_secs(600);
const HASHRATE_REPORT_INTERVAL: Duration = Duration::from_secs(60);
/// How long a stop waits for the last verdicts.
const LAST_WORDS: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Control {
    /// One device, by its place in the status, or all.
    SetPaused(Option<usize>, bool),
    PreferPool(usize),
    MeasureCeiling,
    Stop,
}

/// The way to watch and steer a farm.
#[derive(Clone)]
pub(crate) struct Handle {
    pub status: watch::Receiver<Arc<Status>>,
    pub controls: mpsc::Sender<Control>,
}

impl Handle {
    pub fn snapshot(&self) -> Arc<Status> {
        self.status.borrow().clone()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Ending {
    Stopped,
    LoginRefused(String),
    OutOfPools,
    /// This device's error, which either needs a restart or has left no device to mine.
    Device(String, DeviceError),
}

/// The ends of a new supervisor's wires, for whoever runs the workers and the verifier.
pub(super) struct Wiring {
    pub handle: Handle,
    pub seeds: Vec<Seed>,
    pub candidates: crossbeam_channel::Receiver<Candidate>,
    pub checked: mpsc::Sender<Checked>,
}

pub(crate) struct Supervisor {
    policy: Policy,
    client: Client,
    checked: mpsc::Receiver<Checked>,
    controls: mpsc::Receiver<Control>,
    publisher: watch::Sender<Arc<Status>>,
    units: Vec<Unit>,
    caches: Caches,
    nonces: NonceBook,
    ledger: Ledger,
    /// By `Change`.
    switches: [DelayLog; 3],
    /// Holds what is known from events. `publish` fills in the rest.
    status: Status,
    last_pool: Option<usize>,
    job: Option<Arc<Job>>,
    /// The epoch last mined, since when, and whether the next one has been seen to.
    epoch: Option<(Epoch, Instant, bool)>,
    started: Instant,
    hashrate_reported: Instant,
    alarms: Throttle,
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
        let (publisher, status) = watch::channel(Arc::default());

        let each =
            Policy { shares_per_second: policy.shares_per_second / devices.len() as f64, ..policy };
        let wire = |(index, DeviceSetup { identity, open, intensity, heat })| {
            let unit = Unit::new(identity, heat);
            let (label, post, candidates) =
                (unit.label().into(), unit.post.clone(), candidates_in.clone());
            (unit, Seed { index, label, open, intensity, policy: each, post, candidates })
        };
        let (units, seeds) = devices.into_iter().enumerate().map(wire).unzip();
        let mut supervisor = Supervisor {
            policy,
            client,
            checked,
            controls,
            publisher,
            units,
            caches,
            nonces: NonceBook::new(),
            ledger: Ledger::default(),
            switches: Default::default(),
            status: Status { version: env!("CARGO_PKG_VERSION"), pools, ..Status::default() },
            last_pool: None,
            job: None,
            epoch: None,
            started: now(),
            hashrate_reported: now(),
            alarms: Throttle::new(1.0 / 600.0, 1.0),
        };
        supervisor.publish();
        let handle = Handle { status, controls: controls_in };
        (supervisor, Wiring { handle, seeds, candidates, checked: checked_in })
    }

    /// Mines until there is a reason to end. The last snapshot then has no pending share.
    pub async fn run(mut self) -> Ending {
        let mut ticks = interval(self.policy.tick);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let ending = loop {
            let ending = tokio::select! {
                biased;
                Some(control) = self.controls.recv() => self.on_control(control),
                _ = ticks.tick() => self.on_tick(),
                event = self.client.next_event() => event.map_or(Some(Ending::OutOfPools), |e| self.on_event(e)),
                Some(checked) = self.checked.recv() => {
                    self.on_checked(checked);
                    None
                }
            };
            if let Some(ending) = ending {
                break ending;
            }
        };

        self.units.iter().for_each(|unit| unit.post.order(|orders| orders.stop = true));
        let _ = timeout(LAST_WORDS, self.settle()).await;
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

    fn on_control(&mut self, control: Control) -> Option<Ending> {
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
                self.units
                    .iter()
                    .for_each(|unit| unit.post.order(|o| o.errands.measure_ceiling = true));
            }
            Control::Stop => return Some(Ending::Stopped),
        }
        None
    }

    fn on_event(&mut self, event: Event) -> Option<Ending> {
        match event {
            Event::Connected { pool, dialect } => {
                self.status.pool_switches +=
                    u64::from(self.last_pool.replace(pool).is_some_and(|last| last != pool));
                self.disconnect();
                let status = &mut self.status.pools[pool];
                (status.connected, status.dialect) = (true, Some(dialect));
            }
            Event::Disconnected => self.disconnect(),
            Event::Job(job) => self.on_job(job),
            Event::Verdict { share, verdict, latency } => {
                self.on_verdict(&share, &verdict, latency)
            }
            Event::Message(text) => {
                tracing::info!("the pool says: {text}");
                self.status.message = Some(text);
            }
            Event::Refused(reason) => return Some(Ending::LoginRefused(reason)),
            Event::Exhausted => return Some(Ending::OutOfPools),
        }
        None
    }

    /// The devices idle, and keep their DAGs.
    fn disconnect(&mut self) {
        self.job = None;
        self.units.iter().for_each(|unit| unit.post.order(|orders| orders.assignment = None));
        self.status.pools.iter_mut().for_each(|pool| pool.connected = false);
    }

    fn on_job(&mut self, job: Arc<Job>) {
        let epoch = job.work.epoch;
        let is_new_epoch = self.epoch.is_none_or(|(last, ..)| last != epoch);
        let (nonces, cache) = (self.nonces.nonces_for(&job), self.caches.current(epoch));
        let assignment = Arc::new(Assignment { job: job.clone(), nonces, cache });
        for unit in &self.units {
            unit.post.order(|orders| {
                orders.assignment = Some(assignment.clone());
                orders.next_cache.take_if(|_| is_new_epoch);
            });
        }

        timeline::mark!("job", job = job.origin.serial, height = job.height);
        if is_new_epoch {
            self.status.epoch_changes +=
                u64::from(self.epoch.replace((epoch, now(), false)).is_some());
        }
        let describe = || {
            let height = job.height.map_or(String::new(), |height| format!("height {height}, "));
            let (id, difficulty) = (printable(&job.origin.id), Difficulty(job.target.difficulty()));
            format!("job {id:.12}: {height}epoch {}, difficulty {difficulty}", epoch.number)
        };
        // Some pools send several a second. Only a change of terms is news.
        let is_news =
            is_new_epoch || self.job.as_ref().is_none_or(|last| last.target != job.target);
        if is_news && self.last_pool.is_some() {
            tracing::info!("{}", describe());
        } else {
            tracing::debug!("{}", describe());
        }
        if let Some(pool) = self.last_pool {
            self.status.pools[pool].algorithm = job.work.algorithm.name();
        }
        self.job = Some(job);
    }

    fn on_checked(&mut self, Checked { device, outcome }: Checked) {
        let unit = &mut self.units[device];
        match outcome {
            Outcome::Sample => unit.judge(false),
            Outcome::Share(share) if self.ledger.is_new(&share) => {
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
        latency.into_iter().for_each(|latency| self.ledger.latency.record(latency));
        timeline::mark!("verdict", job = share.job.origin.serial, verdict = word);

        let line = || {
            let totals: super::Shares = self.units.iter().map(|unit| unit.status.shares).sum();
            let (label, difficulty) =
                (self.units[share.finder].label(), Difficulty(share.job.target.difficulty()));
            let latency =
                latency.map_or(String::new(), |time| format!(", {} ms", time.as_millis()));
            let (accepted, all) = (totals.accepted, totals.found - totals.pending);
            format!("{label} share {word} ({accepted} of {all}), difficulty {difficulty}{latency}")
        };
        match verdict {
            Verdict::Accepted if self.ledger.accept(share, now()) => {
                tracing::info!("{}: a block!", line())
            }
            Verdict::Accepted | Verdict::Stale => tracing::info!("{}", line()),
            Verdict::Unanswered => tracing::warn!("{}", line()),
            Verdict::Rejected(reason) => {
                self.ledger.reject(reason);
                tracing::warn!("{}: {reason}", line());
            }
        }
    }

    fn on_tick(&mut self) -> Option<Ending> {
        self.refresh_units();
        self.look_ahead();
        self.publish();
        if now() - self.hashrate_reported >= HASHRATE_REPORT_INTERVAL {
            self.hashrate_reported = now();
            let _ =
                self.client.commands.try_send(Command::Hashrate(self.status.hashrate.now() as u64));
        }
        self.reason_to_end()
    }

    fn refresh_units(&mut self) {
        let is_alone = self.units.len() == 1;
        for unit in &mut self.units {
            let was_set_aside = matches!(unit.status.state, State::SetAside(_));
            for (change, delay) in unit.refresh(&self.policy, self.job.as_deref(), now()).switches {
                self.switches[change as usize].record(delay);
            }
            // The only device's error ends the program, which says it then.
            if let State::SetAside(error) = &unit.status.state
                && !(was_set_aside || is_alone)
            {
                tracing::error!("{} is set aside: {error}", unit.label());
            }
        }
    }

    fn reason_to_end(&self) -> Option<Ending> {
        let set_aside = self.units.iter().filter_map(|unit| match &unit.status.state {
            State::SetAside(error) => Some((unit.label(), error)),
            _ => None,
        });
        let set_aside: Vec<_> = set_aside.collect();
        let stubborn =
            set_aside.iter().find(|(_, error)| matches!(error, DeviceError::NeedsRestart(_)));
        let (label, error) = match (stubborn, self.policy.on_gpu_error) {
            (Some(stubborn), OnGpuError::EndAfter(time)) => {
                (now() - self.started >= time).then_some(stubborn)
            }
            _ => set_aside.first().filter(|_| set_aside.len() == self.units.len()),
        }?;
        Some(Ending::Device(label.to_string(), (*error).clone()))
    }

    /// Has the next epoch prepared when it is near, but never at the cost of the present one.
    fn look_ahead(&mut self) {
        let (Some(job), Some((epoch, since, seen_to @ false))) = (&self.job, &mut self.epoch)
        else {
            return;
        };
        if !self.units.iter().any(|unit| unit.status.state == State::Mining) {
            return;
        }
        let algorithm = job.work.algorithm;
        let length = algorithm.row().epoch_length;
        let height = match job.height {
            Some(height) if length - height % length <= BLOCKS_AHEAD => height,
            None if now() - *since >= SETTLED => u64::from(epoch.seed_index) * length,
            _ => return,
        };
        let next = algorithm
            .next_epoch_height(height)
            .filter(|at| job.height.is_none() || at - height <= BLOCKS_AHEAD);
        let Some(next) = next.and_then(|at| algorithm.epoch_at(at).ok()) else { return };
        *seen_to = true;
        let cache = self.caches.ahead(next);
        self.units
            .iter()
            .for_each(|unit| unit.post.order(|orders| orders.next_cache.clone_from(&cache)));
    }

    fn publish(&mut self) {
        let (status, ledger, now) = (&mut self.status, &mut self.ledger, now());
        status.uptime_seconds = (now - self.started).as_secs_f64();
        status.job = self.job.as_ref().map(|job| JobStatus {
            algorithm: job.work.algorithm.name(),
            height: job.height,
            epoch: job.work.epoch.number,
            difficulty: job.target.difficulty(),
            dag_bytes: job.work.epoch.dag_bytes(),
        });
        let devices: Vec<_> = self.units.iter().map(|unit| unit.status.clone()).collect();
        status.hashrate = devices.iter().map(|device| device.hashrate).sum();
        status.shares = devices.iter().map(|device| device.shares).sum();
        status.watts = sum_known(devices.iter().map(|device| device.readings.watts));
        let metered =
            sum_known(devices.iter().map(|d| d.readings.watts.and(d.hashrate.ten_seconds)));
        status.megahashes_per_joule =
            metered.zip(status.watts).map(|(rate, watts)| rate / watts.max(1.0) / 1e6);

        if let (Some(job), Some(since)) =
            (&status.job, devices.iter().filter_map(|d| d.first_hash).min())
        {
            let hashes = devices.iter().map(|device| device.hashes).sum();
            status.implied =
                ledger.implied(hashes, status.shares.pending, now - since, job.difficulty);
        }
        if let Some(implied) =
            status.implied.filter(|implied| !implied.agrees && self.alarms.allow(now))
        {
            tracing::warn!(
                "accepted shares imply {}, but the devices count {}; see which shares are being lost",
                Hashrate(implied.hashrate),
                Hashrate(implied.reported)
            );
        }
        (status.rejections, status.best_share, status.blocks) =
            (ledger.rejections, ledger.best_share, ledger.blocks);
        status.last_rejection.clone_from(&ledger.last_rejection);
        status.share_latency = ledger.latency.summary();
        status.seconds_since_share = ledger.last_accepted.map(|then| (now - then).as_secs_f64());
        [status.job_switch, status.period_switch, status.epoch_switch] =
            self.switches.each_mut().map(DelayLog::summary);
        self.publisher.send_replace(Arc::new(Status { devices, ..status.clone() }));
    }
}
