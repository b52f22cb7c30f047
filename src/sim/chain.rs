//! A made-up chain: its jobs, and the judging of shares for them.

use std::collections::{HashSet, VecDeque};
use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::watch;

use super::ServerDialect;
use super::claim::{Claim, Rejection};
use crate::pow::{Algorithm, Epoch, Hash256, Job, LightCache, Target, Work, WorkError};

const KEPT_CACHES: NonZeroUsize = NonZeroUsize::new(4).unwrap();
const KEPT_JOBS: usize = 64;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub algorithm: Algorithm,
    /// With one, the height rises from there. With several, blocks take them in a cycle.
    pub heights: Vec<u64>,
    pub target: Target,
    pub job_interval: Duration,
    /// A new block kills the earlier jobs.
    pub jobs_per_block: u64,
    /// The only stratum dialect to answer in, if not all.
    pub dialect: Option<ServerDialect>,
    pub extranonce_digits: usize,
    /// The only password to accept, if not any.
    pub password: Option<String>,
    /// Shown to each miner after its login.
    pub message: Option<String>,
    /// Hangs up on each miner after this long.
    pub drop_after: Option<Duration>,
}

impl Settings {
    pub fn new(algorithm: Algorithm, height: u64, target: Target) -> Settings {
        Settings {
            algorithm,
            heights: vec![height],
            target,
            job_interval: Duration::from_secs(10),
            jobs_per_block: 6,
            dialect: None,
            extranonce_digits: 4,
            password: None,
            message: None,
            drop_after: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Tally {
    pub connections: u64,
    pub jobs: u64,
    pub accepted: u64,
    pub stale: u64,
    pub rejected: u64,
    /// What the accepted shares imply, leaving out the waits for a first share in each epoch.
    pub hashrate: Option<f64>,
}

type LazyCache = Arc<OnceLock<Option<LightCache>>>;

pub(crate) struct Chain {
    pub(super) settings: Settings,
    /// The newest job, and whether it began a block.
    pub(super) tip: watch::Sender<(Arc<Job>, bool)>,
    state: Mutex<State>,
}

struct State {
    /// The jobs of the present block, each with the nonces handed in for it.
    live: VecDeque<(Arc<Job>, HashSet<u64>)>,
    caches: LruCache<Epoch, LazyCache>,
    tally: Tally,
    last_share: Option<(Epoch, Instant)>,
    steady_shares: u64,
    steady_time: Duration,
}

fn make_job(settings: &Settings, number: u64) -> Result<Arc<Job>, WorkError> {
    let block = number / settings.jobs_per_block;
    let height = match settings.heights[..] {
        [first] => first.saturating_add(block),
        ref cycle => cycle[(block % cycle.len() as u64) as usize],
    };
    let header = Hash256(std::array::from_fn(|_| fastrand::u8(..)));
    let work = Work::new(settings.algorithm, height, header)?;
    Ok(Arc::new(Job::local(number + 1, work, height, settings.target)))
}

impl Chain {
    pub fn new(settings: Settings) -> Result<Arc<Chain>, WorkError> {
        settings
            .heights
            .iter()
            .try_for_each(|height| settings.algorithm.epoch_at(*height).map(drop))?;
        let first = make_job(&settings, 0)?;
        let tip = watch::Sender::new((first.clone(), true));
        let chain = Chain { settings, tip, state: Mutex::new(State::new()) };
        chain.publish(first, true);
        Ok(Arc::new(chain))
    }

    pub fn tally(&self) -> Tally {
        self.state.lock().tally
    }

    /// Returns a number that is the connection's own.
    pub(super) fn count_connection(&self) -> u64 {
        let tally = &mut self.state.lock().tally;
        tally.connections += 1;
        tally.connections
    }

    pub(super) fn advance(&self) {
        let number = self.tally().jobs;
        if let Ok(job) = make_job(&self.settings, number) {
            self.publish(job, number.is_multiple_of(self.settings.jobs_per_block));
        }
    }

    fn publish(&self, job: Arc<Job>, is_new_block: bool) {
        let mut state = self.state.lock();
        state.live.truncate(if is_new_block { 0 } else { KEPT_JOBS });
        state.live.push_front((job.clone(), HashSet::new()));
        state.tally.jobs += 1;
        // Built now, so that the first share need not wait for it.
        let (epoch, cache) = (job.work.epoch, state.cache(job.work.epoch));
        if cache.get().is_none() {
            let build = move || cache.get_or_init(|| LightCache::new(epoch).ok()).is_some();
            let _ = std::thread::Builder::new().name("pool cache".into()).spawn(build);
        }
        self.tip.send_replace((job, is_new_block));
    }

    /// Whether a share is stale is settled now, on arrival. The hashing happens when awaited.
    pub(super) fn judge(
        self: &Arc<Self>,
        claim: Result<Claim, Rejection>,
    ) -> impl Future<Output = Result<(), Rejection>> + use<> {
        let (chain, arrived) = (self.clone(), Instant::now());
        let admitted = claim.and_then(|claim| Ok((self.state.lock().admit(&claim)?, claim)));
        async move {
            let verify = move || {
                let ((job, cache), claim) = admitted?;
                let cache = cache.wait().as_ref().ok_or(Rejection::Stale)?;
                job.work
                    .verify(cache, claim.nonce, claim.mix_hash, job.target)
                    .map_err(Rejection::Invalid)?;
                Ok(job.work.epoch)
            };
            let verdict =
                tokio::task::spawn_blocking(verify).await.unwrap_or(Err(Rejection::Stale));
            chain.state.lock().count(verdict, arrived, chain.settings.target);
            verdict.map(drop)
        }
    }
}

impl State {
    fn new() -> State {
        State {
            live: VecDeque::new(),
            caches: LruCache::new(KEPT_CACHES),
            tally: Tally::default(),
            last_share: None,
            steady_shares: 0,
            steady_time: Duration::ZERO,
        }
    }

    fn cache(&mut self, epoch: Epoch) -> LazyCache {
        self.caches.get_or_insert(epoch, LazyCache::default).clone()
    }

    fn admit(&mut self, claim: &Claim) -> Result<(Arc<Job>, LazyCache), Rejection> {
        let is_meant = |job: &Job| match &claim.job_id {
            Some(id) => *id == job.origin.id,
            None => claim.header == Some(job.work.header),
        };
        let (job, nonces) =
            self.live.iter_mut().find(|(job, _)| is_meant(job)).ok_or(Rejection::Stale)?;
        if claim.header.is_some_and(|header| header != job.work.header) {
            return Err(Rejection::Malformed);
        }
        if !nonces.insert(claim.nonce) {
            return Err(Rejection::Duplicate);
        }
        let job = job.clone();
        let cache = self.cache(job.work.epoch);
        Ok((job, cache))
    }

    fn count(&mut self, verdict: Result<Epoch, Rejection>, arrived: Instant, target: Target) {
        match verdict {
            Err(Rejection::Stale) => self.tally.stale += 1,
            Err(rejection) => {
                tracing::warn!("the pool rejects a share: {}", rejection.code_and_text().1);
                self.tally.rejected += 1;
            }
            Ok(epoch) => {
                self.tally.accepted += 1;
                // Shares are verified side by side, so they are not counted in order of arrival.
                let latest = self.last_share.filter(|last| last.0 == epoch).map(|last| last.1);
                self.last_share =
                    Some((epoch, latest.map_or(arrived, |latest| latest.max(arrived))));
                if let Some(latest) = latest {
                    self.steady_shares += 1;
                    self.steady_time += arrived.saturating_duration_since(latest);
                    let work = self.steady_shares as f64 * target.difficulty();
                    self.tally.hashrate = Some(work / self.steady_time.as_secs_f64());
                }
            }
        }
    }
}
