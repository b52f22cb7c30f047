//! A made-up chain: its jobs, and the judging of shares for them.

use std::collections::{HashSet, VecDeque};
use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use lru::LruCache;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::watch;

use super::claim::{Claim, Rejection};
use super::rate::ShareRate;
use super::settings::HashFn;
use super::{Misbehaviour, Settings};
use crate::pow::{Epoch, Hash256, InvalidShare, Job, LightCache, Target, Work, WorkError};

const KEPT_CACHES: NonZeroUsize = NonZeroUsize::new(4).unwrap();
const KEPT_JOBS: usize = 64;
const HUGE_EPOCH: u64 = 1000;

/// What a pool has seen since it started. `warpick pool` prints it as JSON.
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

/// The newest job.
#[derive(Clone)]
pub(super) struct Tip {
    pub job: Arc<Job>,
    pub is_new_block: bool,
}

/// What all of a pool's connections share. It moves on only when `advance` is called, and it
/// accepts each nonce of a job once.
pub(crate) struct Chain {
    pub(super) settings: Settings,
    pub(super) tip: watch::Sender<Tip>,
    state: Mutex<State>,
}

/// A job of the present block.
struct LiveJob {
    job: Arc<Job>,
    claimed_nonces: HashSet<u64>,
}

/// A claim for a live job, with all that is needed to hash it.
struct Admitted {
    claim: Claim,
    job: Arc<Job>,
    cache: LazyCache,
}

impl Admitted {
    /// Blocks until the light cache is built.
    fn verify(self) -> Result<Epoch, Rejection> {
        let Admitted { claim, job, cache } = self;
        let cache = cache.wait().as_ref().ok_or(Rejection::Stale)?;
        let verified = job.work.verify(cache, claim.nonce, claim.mix_hash, job.target);
        verified.map_err(Rejection::Invalid)?;
        Ok(job.work.epoch)
    }

    fn verify_with(self, hash: HashFn) -> Result<Epoch, Rejection> {
        let Admitted { claim, job, .. } = self;
        let hashes = hash(&job.work, claim.nonce);
        if claim.mix_hash.is_some_and(|claimed| claimed != hashes.mix_hash) {
            return Err(Rejection::Invalid(InvalidShare::WrongMix));
        }
        if !job.target.is_met_by(hashes.final_hash) {
            return Err(Rejection::Invalid(InvalidShare::AboveTarget));
        }
        Ok(job.work.epoch)
    }
}

struct State {
    /// Newest first.
    live: VecDeque<LiveJob>,
    misbehaviour: Option<Misbehaviour>,
    caches: LruCache<Epoch, LazyCache>,
    tally: Tally,
    rate: ShareRate,
}

fn make_job(settings: &Settings, number: u64) -> Result<Arc<Job>, WorkError> {
    let block = number / settings.jobs_per_block;
    let height = match settings.heights[..] {
        [first] => first.saturating_add(block),
        ref cycle => cycle[(block % cycle.len() as u64) as usize],
    };
    job_at(settings, number, height)
}

fn job_at(settings: &Settings, number: u64, height: u64) -> Result<Arc<Job>, WorkError> {
    let header = Hash256(std::array::from_fn(|_| fastrand::u8(..)));
    let work = Work::new(settings.algorithm, height, header)?;
    Ok(Arc::new(Job::local(number + 1, work, height, settings.target)))
}

impl Chain {
    pub fn new(settings: Settings) -> Result<Arc<Chain>, WorkError> {
        for height in &settings.heights {
            settings.algorithm.epoch_at(*height)?;
        }
        let first = make_job(&settings, 0)?;
        let tip = watch::Sender::new(Tip { job: first.clone(), is_new_block: true });
        let chain = Chain { settings, tip, state: Mutex::new(State::new()) };
        chain.publish(first, true);
        Ok(Arc::new(chain))
    }

    pub fn tally(&self) -> Tally {
        self.state.lock().tally
    }

    /// Whether a share for this job would still be taken.
    #[cfg(test)]
    pub fn is_live(&self, job: &Job) -> bool {
        self.state.lock().live.iter().any(|live| live.job.work == job.work)
    }

    /// Returns a number that is the connection's own.
    pub(super) fn count_connection(&self) -> u64 {
        let tally = &mut self.state.lock().tally;
        tally.connections += 1;
        tally.connections
    }

    pub fn misbehaviour(&self) -> Option<Misbehaviour> {
        self.state.lock().misbehaviour
    }

    /// Starts, changes or ends misbehaviour. A new job makes it known to the miners at once.
    pub fn misbehave(&self, misbehaviour: Option<Misbehaviour>) {
        let before = std::mem::replace(&mut self.state.lock().misbehaviour, misbehaviour);
        let ends_old_jobs =
            [before, misbehaviour].into_iter().flatten().any(Misbehaviour::kills_jobs);
        self.publish_next(ends_old_jobs);
    }

    /// The same with no new job.
    #[cfg(test)]
    pub fn misbehave_in_silence(&self, misbehaviour: Option<Misbehaviour>) {
        self.state.lock().misbehaviour = misbehaviour;
    }

    /// The live jobs of the present block, the newest first.
    pub(super) fn live_jobs(&self) -> Vec<Arc<Job>> {
        self.state.lock().live.iter().map(|live| live.job.clone()).collect()
    }

    /// Whether the nonce solves `job`, for a node whose solutions do not name their job.
    pub(super) async fn solves(&self, job: Arc<Job>, nonce: u64) -> bool {
        let claim = Claim { job_id: None, header: None, nonce, mix_hash: None };
        let cache = self.state.lock().cache(job.work.epoch);
        self.verify(Ok(Admitted { claim, job, cache })).await.is_ok()
    }

    async fn verify(&self, admitted: Result<Admitted, Rejection>) -> Result<Epoch, Rejection> {
        if let Some(hash) = self.settings.fake_hash {
            return admitted?.verify_with(hash);
        }
        let verifying = tokio::task::spawn_blocking(move || admitted?.verify());
        verifying.await.unwrap_or(Err(Rejection::Stale))
    }

    pub(super) fn advance(&self) {
        self.publish_next(false);
    }

    fn publish_next(&self, ends_old_jobs: bool) {
        let number = self.tally().jobs;
        let is_new_block = ends_old_jobs || number.is_multiple_of(self.settings.jobs_per_block);
        let job = match self.misbehaviour() {
            Some(Misbehaviour::Freeze | Misbehaviour::NoWork) => return,
            Some(Misbehaviour::HugeDag) => {
                let height = HUGE_EPOCH * self.settings.algorithm.row().schedule.blocks_per_size();
                job_at(&self.settings, number, height)
            }
            _ => make_job(&self.settings, number),
        };
        if let Ok(job) = job {
            self.publish(job, is_new_block);
        }
    }

    fn publish(&self, job: Arc<Job>, is_new_block: bool) {
        let mut state = self.state.lock();
        state.live.truncate(if is_new_block { 0 } else { KEPT_JOBS });
        state.live.push_front(LiveJob { job: job.clone(), claimed_nonces: HashSet::new() });
        state.tally.jobs += 1;
        // Built now, so that the first share need not wait for it.
        let epoch = job.work.epoch;
        let cache = state.cache(epoch);
        let will_hash = self.settings.fake_hash.is_none() && !state.are_jobs_dead();
        if will_hash && cache.get().is_none() {
            let storage = self.settings.storage.clone();
            let obtain =
                move || storage.read_light_cache(epoch).or_else(|_| LightCache::new(epoch));
            let build = move || cache.get_or_init(|| obtain().ok()).is_some();
            let _ = std::thread::Builder::new().name("pool cache".into()).spawn(build);
        }
        self.tip.send_replace(Tip { job, is_new_block });
    }

    /// Whether a share is stale is settled now, on arrival. The hashing happens when awaited.
    pub(super) fn judge(
        self: &Arc<Self>,
        claim: Result<Claim, Rejection>,
    ) -> impl Future<Output = Result<(), Rejection>> + use<> {
        let chain = self.clone();
        let arrived = Instant::now();
        let admitted = claim.and_then(|claim| self.state.lock().admit(claim));
        async move {
            let verdict = chain.verify(admitted).await;
            chain.state.lock().count(verdict, arrived, chain.settings.target);
            verdict.map(drop)
        }
    }
}

impl State {
    fn new() -> State {
        State {
            live: VecDeque::new(),
            misbehaviour: None,
            caches: LruCache::new(KEPT_CACHES),
            tally: Tally::default(),
            rate: ShareRate::default(),
        }
    }

    fn cache(&mut self, epoch: Epoch) -> LazyCache {
        self.caches.get_or_insert(epoch, LazyCache::default).clone()
    }

    fn are_jobs_dead(&self) -> bool {
        self.misbehaviour.is_some_and(Misbehaviour::kills_jobs)
    }

    fn admit(&mut self, claim: Claim) -> Result<Admitted, Rejection> {
        if self.are_jobs_dead() {
            return Err(Rejection::Stale);
        }
        if self.misbehaviour == Some(Misbehaviour::RejectShares) {
            return Err(Rejection::Unwanted);
        }
        let is_meant = |live: &&mut LiveJob| match &claim.job_id {
            Some(id) => *id == live.job.origin.id,
            None => claim.header == Some(live.job.work.header),
        };
        let live = self.live.iter_mut().find(is_meant).ok_or(Rejection::Stale)?;
        if claim.header.is_some_and(|header| header != live.job.work.header) {
            return Err(Rejection::Malformed);
        }
        if !live.claimed_nonces.insert(claim.nonce) {
            return Err(Rejection::Duplicate);
        }
        let job = live.job.clone();
        let cache = self.cache(job.work.epoch);
        Ok(Admitted { claim, job, cache })
    }

    fn count(&mut self, verdict: Result<Epoch, Rejection>, arrived: Instant, target: Target) {
        match verdict {
            Ok(epoch) => {
                self.tally.accepted += 1;
                self.rate.record(epoch, arrived);
                self.tally.hashrate = self.rate.hashrate(target.difficulty());
            }
            Err(Rejection::Stale) => self.tally.stale += 1,
            Err(rejection) => {
                let (_code, reason) = rejection.code_and_text();
                tracing::warn!("the pool rejects a share: {reason}");
                self.tally.rejected += 1;
            }
        }
    }
}
