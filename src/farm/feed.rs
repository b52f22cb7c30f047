//! The farm's view of one source of jobs: a pool client, and what has been heard from it.
//!
//! A feed turns the client's events into the few changes that the supervisor acts on. It knows
//! nothing of workers, nonces or light caches. Its caller must pass every event from
//! `next_event` to `handle`, and call `tick` regularly.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::prefetch::EpochPrefetch;
use super::share_stats::ShareStats;
use super::{JobStatus, PoolStatus, Status, StopReason};
use crate::pow::{Epoch, Job, Share, Verdict, Work};
use crate::stratum::{Client, Command, Event};
use crate::text::printable;
use crate::timeline;
use crate::units::Difficulty;

const HASHRATE_REPORT_INTERVAL: Duration = Duration::from_secs(60);

/// What an event means for the devices.
pub(super) enum FeedChange {
    /// Mine this job from now on.
    Assign { job: Arc<Job>, is_new_epoch: bool },
    /// There is no job. The devices keep their DAGs.
    Idle,
    /// Another pool is about to take over, with this work.
    Upcoming(Work),
    /// A share that was submitted has met its fate.
    Verdict(ShareResult),
    /// No job will ever come again.
    Ended(StopReason),
}

/// The fate of one share. Each share that is submitted gets exactly one.
pub(super) struct ShareResult {
    pub share: Share,
    pub verdict: Verdict,
    /// How long the pool took, if it answered.
    pub latency: Option<Duration>,
    /// It was accepted, and it also meets the network's target.
    pub is_block: bool,
}

/// One list of pools, of which at most one is mined at a time.
pub(super) struct Feed {
    pub stats: ShareStats,
    client: Client,
    /// In the order of the configuration.
    pools: Vec<PoolStatus>,
    /// Each pool's `times_not_paying` in the processes before this one.
    earlier_times_not_paying: Vec<u64>,
    /// The pool in use, or last in use.
    current_pool: Option<usize>,
    pool_switches: u64,
    /// The pool's last message to the operator.
    message: Option<String>,
    job: Option<Arc<Job>>,
    /// For the epoch last mined. It outlasts a disconnection.
    prefetch: Option<EpochPrefetch>,
    epoch_changes: u64,
    /// The epoch that the client has been told fits no card.
    too_big: Option<Epoch>,
    hashrate_reported_at: Instant,
}

impl Feed {
    /// `pools` describes the client's pools, in the same order. The counts go on from `earlier`.
    pub fn new(client: Client, mut pools: Vec<PoolStatus>, earlier: &Status, now: Instant) -> Feed {
        for (pool, earlier) in pools.iter_mut().zip(&earlier.pools) {
            pool.dialect.clone_from(&earlier.dialect);
            pool.last_problem.clone_from(&earlier.last_problem);
            pool.last_problem_kind.clone_from(&earlier.last_problem_kind);
            pool.times_not_paying = earlier.times_not_paying;
        }
        Feed {
            stats: ShareStats::resume(earlier, now),
            client,
            earlier_times_not_paying: pools.iter().map(|pool| pool.times_not_paying).collect(),
            pools,
            current_pool: earlier.totals.last_pool,
            pool_switches: earlier.pool_switches,
            message: earlier.message.clone(),
            job: None,
            prefetch: None,
            epoch_changes: earlier.epoch_changes,
            too_big: None,
            hashrate_reported_at: now,
        }
    }

    /// The job to mine, while there is one.
    pub fn job(&self) -> Option<&Arc<Job>> {
        self.job.as_ref()
    }

    /// Waits for the client's next event. Nothing is lost if the wait is cancelled.
    pub async fn next_event(&mut self) -> Event {
        self.client.next_event().await.unwrap_or(Event::Exhausted)
    }

    /// Takes an event into account, and says what it changes for the devices.
    pub fn handle(&mut self, event: Event, now: Instant) -> Option<FeedChange> {
        match event {
            Event::Connected { pool, dialect } => {
                // The old pool's job must not be mined for the new one.
                self.on_disconnected();
                self.on_connected(pool, dialect);
                Some(FeedChange::Idle)
            }
            Event::Disconnected => {
                self.on_disconnected();
                Some(FeedChange::Idle)
            }
            Event::Job(job) => Some(self.on_job(job, now)),
            Event::JobWithdrawn => {
                self.job = None;
                Some(FeedChange::Idle)
            }
            Event::Upcoming(job) => Some(FeedChange::Upcoming(job.work)),
            Event::Verdict { share, verdict, latency } => {
                Some(FeedChange::Verdict(self.on_verdict(share, verdict, latency, now)))
            }
            Event::Message(text) => {
                tracing::info!("the pool says: {text}");
                self.message = Some(text);
                None
            }
            Event::Refused(reason) => Some(FeedChange::Ended(StopReason::LoginRefused(reason))),
            Event::Unsupported(reason) => Some(FeedChange::Ended(StopReason::Unsupported(reason))),
            Event::Exhausted => Some(FeedChange::Ended(StopReason::OutOfPools)),
        }
    }

    /// Hands in a share. Returns false if it could not be queued, and then no verdict will come.
    #[must_use]
    pub fn submit(&mut self, share: Share) -> bool {
        self.client.submit(share)
    }

    /// Makes this pool the first choice.
    pub fn prefer(&mut self, pool: usize) {
        let _ = self.client.commands.try_send(Command::Prefer(pool));
    }

    /// Says which epoch's DAG fits no card, so that a pool that asks for it can be left.
    pub fn set_too_big(&mut self, epoch: Option<Epoch>) {
        if epoch == self.too_big {
            return;
        }
        let sent = self.client.commands.try_send(Command::TooBig(epoch));
        if sent.is_ok() {
            self.too_big = epoch;
        }
    }

    /// Does what is due by the clock. `hashrate` is that of the devices that mine this feed.
    pub fn tick(&mut self, hashrate: f64, now: Instant) {
        if now - self.hashrate_reported_at >= HASHRATE_REPORT_INTERVAL {
            self.hashrate_reported_at = now;
            let _ = self.client.commands.try_send(Command::Hashrate(hashrate as u64));
        }
    }

    /// The next epoch, the first time that it is near enough to prepare for.
    pub fn take_due_epoch(&mut self, now: Instant) -> Option<Epoch> {
        let job = self.job.as_ref()?;
        self.prefetch.as_mut()?.take_due(job, now)
    }

    /// Fills in the parts of a snapshot that describe the pools, the job and the shares' fates.
    pub fn describe(&mut self, status: &mut Status, now: Instant) {
        self.read_standings();
        status.pools.clone_from(&self.pools);
        status.pool_switches = self.pool_switches;
        status.message.clone_from(&self.message);
        status.job = self.job.as_deref().map(job_status);
        status.epoch_changes = self.epoch_changes;
        status.totals.last_pool = self.current_pool;

        let stats = &mut self.stats;
        status.totals.work = stats.work;
        status.totals.work_squared = stats.work_squared;
        status.rejections = stats.rejections;
        status.last_rejection.clone_from(&stats.last_rejection);
        status.best_share = stats.best_share;
        status.blocks = stats.blocks;
        status.share_latency = stats.latency.summary();
        status.seconds_since_share = stats.last_accepted.map(|then| (now - then).as_secs_f64());
    }

    fn read_standings(&mut self) {
        let standings = self.client.standings.borrow();
        for (index, (pool, standing)) in self.pools.iter_mut().zip(standings.iter()).enumerate() {
            pool.state = standing.state;
            pool.first_choice = standing.is_first_choice;
            pool.times_not_paying =
                self.earlier_times_not_paying[index] + standing.times_not_paying;
            if let Some(problem) = &standing.last_problem {
                pool.last_problem = Some(problem.to_string());
                pool.last_problem_kind = Some(problem.kind().into());
            }
        }
    }

    fn on_connected(&mut self, pool: usize, dialect: String) {
        if self.current_pool.is_some_and(|last| last != pool) {
            self.pool_switches += 1;
            self.message = None;
        }
        self.current_pool = Some(pool);
        self.pools[pool].connected = true;
        self.pools[pool].dialect = Some(dialect);
    }

    fn on_disconnected(&mut self) {
        self.job = None;
        for pool in &mut self.pools {
            pool.connected = false;
        }
    }

    fn on_job(&mut self, job: Arc<Job>, now: Instant) -> FeedChange {
        timeline::mark!("job", job = job.origin.serial, height = job.height);
        let epoch = job.work.epoch;
        let last_epoch = self.prefetch.as_ref().map(|prefetch| prefetch.epoch);
        let is_new_epoch = last_epoch != Some(epoch);
        if is_new_epoch {
            self.prefetch = Some(EpochPrefetch::new(epoch, now));
        }
        if is_new_epoch && last_epoch.is_some() {
            self.epoch_changes += 1;
        }

        // Some pools send several jobs a second, so most are logged only for debugging.
        let is_new_target = self.job.as_ref().is_none_or(|last| last.target != job.target);
        if (is_new_epoch || is_new_target) && self.current_pool.is_some() {
            tracing::info!("{}", job_line(&job));
        } else {
            tracing::debug!("{}", job_line(&job));
        }

        // With `-a auto`, only a job tells which algorithm the pool mines.
        if let Some(pool) = self.current_pool {
            self.pools[pool].algorithm = job.work.algorithm.name().into();
        }
        self.job = Some(job.clone());
        FeedChange::Assign { job, is_new_epoch }
    }

    fn on_verdict(
        &mut self,
        share: Share,
        verdict: Verdict,
        latency: Option<Duration>,
        now: Instant,
    ) -> ShareResult {
        if let Some(latency) = latency {
            self.stats.latency.record(latency);
        }
        let mut is_block = false;
        match &verdict {
            Verdict::Accepted => is_block = self.stats.accept(&share, now),
            Verdict::Rejected(reason) => self.stats.reject(reason),
            Verdict::Stale | Verdict::Unanswered => {}
        }
        ShareResult { share, verdict, latency, is_block }
    }
}

fn job_status(job: &Job) -> JobStatus {
    JobStatus {
        algorithm: job.work.algorithm.name().into(),
        height: job.height,
        epoch: job.work.epoch.number,
        difficulty: job.target.difficulty(),
        dag_bytes: job.work.epoch.dag_bytes(),
    }
}

fn job_line(job: &Job) -> String {
    let id = printable(&job.origin.id);
    let height = job.height.map_or(String::new(), |height| format!("height {height}, "));
    let difficulty = Difficulty(job.target.difficulty());
    format!("job {id:.12}: {height}epoch {}, difficulty {difficulty}", job.work.epoch.number)
}
