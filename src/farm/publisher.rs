//! Puts the snapshot together, from events and from the devices' records.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::meter::DelayLog;
use super::share_stats::ShareStats;
use super::worker_shared::SwitchKind;
use super::{DeviceStatus, JobStatus, PoolStatus, Status, sum_known};
use crate::pow::Job;
use crate::throttle::Throttle;
use crate::units::{Hashrate, megahashes_per_joule};

const SECONDS_BETWEEN_ALARMS: f64 = 600.0;

pub(super) struct Publisher {
    /// Holds what is known from events. `publish` fills in the rest.
    pub status: Status,
    pub ledger: ShareStats,
    /// The pool in use, or last in use.
    pub pool: Option<usize>,
    pub started: Instant,
    /// By `SwitchKind`.
    switches: [DelayLog; 3],
    alarms: Throttle,
    snapshots: watch::Sender<Arc<Status>>,
}

impl Publisher {
    pub fn new(pools: Vec<PoolStatus>, now: Instant) -> Publisher {
        Publisher {
            status: Status { version: env!("CARGO_PKG_VERSION"), pools, ..Status::default() },
            ledger: ShareStats::default(),
            pool: None,
            started: now,
            switches: Default::default(),
            alarms: Throttle::new(1.0 / SECONDS_BETWEEN_ALARMS, 1.0),
            snapshots: watch::Sender::default(),
        }
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Status>> {
        self.snapshots.subscribe()
    }

    pub fn note_connection(&mut self, pool: usize, dialect: String) {
        if self.pool.replace(pool).is_some_and(|last| last != pool) {
            self.status.pool_switches += 1;
        }
        let status = &mut self.status.pools[pool];
        (status.connected, status.dialect) = (true, Some(dialect));
    }

    pub fn note_disconnection(&mut self) {
        self.status.job = None;
        self.status.pools.iter_mut().for_each(|pool| pool.connected = false);
    }

    pub fn note_job(&mut self, job: &Job) {
        let algorithm = job.work.algorithm.name();
        if let Some(pool) = self.pool {
            self.status.pools[pool].algorithm = algorithm;
        }
        self.status.job = Some(JobStatus {
            algorithm,
            height: job.height,
            epoch: job.work.epoch.number,
            difficulty: job.target.difficulty(),
            dag_bytes: job.work.epoch.dag_bytes(),
        });
    }

    pub fn note_switch(&mut self, change: SwitchKind, delay: Duration) {
        self.switches[change as usize].record(delay);
    }

    pub fn publish(&mut self, devices: Vec<DeviceStatus>, now: Instant) {
        self.add_up(&devices);
        self.compare_with_shares(&devices, now);

        let (status, ledger) = (&mut self.status, &mut self.ledger);
        status.uptime_seconds = (now - self.started).as_secs_f64();
        status.rejections = ledger.rejections;
        status.last_rejection.clone_from(&ledger.last_rejection);
        status.best_share = ledger.best_share;
        status.blocks = ledger.blocks;
        status.share_latency = ledger.latency.summary();
        status.seconds_since_share = ledger.last_accepted.map(|then| (now - then).as_secs_f64());
        [status.job_switch, status.period_switch, status.epoch_switch] =
            self.switches.each_mut().map(DelayLog::summary);
        self.snapshots.send_replace(Arc::new(Status { devices, ..status.clone() }));
    }

    fn add_up(&mut self, devices: &[DeviceStatus]) {
        let status = &mut self.status;
        status.hashrate = devices.iter().map(|device| device.hashrate).sum();
        status.shares = devices.iter().map(|device| device.shares).sum();
        status.watts = sum_known(devices.iter().map(|device| device.readings.watts));
        // A card with no power reading must not seem to hash for free.
        let metered =
            sum_known(devices.iter().map(|d| d.readings.watts.and(d.hashrate.ten_seconds)));
        status.megahashes_per_joule = megahashes_per_joule(metered, status.watts);
    }

    fn compare_with_shares(&mut self, devices: &[DeviceStatus], now: Instant) {
        let status = &mut self.status;
        let first_hash = devices.iter().filter_map(|device| device.first_hash).min();
        if let (Some(job), Some(since)) = (&status.job, first_hash) {
            let hashes = devices.iter().map(|device| device.hashes).sum();
            status.implied =
                self.ledger.implied(hashes, status.shares.pending, now - since, job.difficulty);
        }
        if let Some(implied) = status.implied
            && !implied.agrees
            && self.alarms.allow(now)
        {
            tracing::warn!(
                "accepted shares imply {}, but the devices count {}; see which shares are being lost",
                Hashrate(implied.hashrate),
                Hashrate(implied.reported)
            );
        }
    }
}
