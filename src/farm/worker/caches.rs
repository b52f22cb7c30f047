//! Light caches: read from disk or built in the background, and the recent ones kept.
//!
//! No call here waits. A cache is built only for as long as it is held here, and the spare ones go
//! when memory is short. A holder of a `PendingCache` may therefore see it end as `GivenUp`.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::device::{BuildPool, Pending, Storage};
use crate::pow::{Epoch, LightCache};
use crate::timeline;

type Outcome = Result<Arc<LightCache>, CacheError>;
pub(in crate::farm) type PendingCache = Arc<Pending<Outcome>>;

/// Spare caches are held only while this much memory stays available.
const HEADROOM_BYTES: u64 = 512 << 20;
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Why a cache was not made.
#[derive(Debug)]
pub(crate) enum CacheError {
    /// With the cause and the remedy.
    NoMemory(String),
    /// Another was wanted before it was ready.
    GivenUp,
}

/// The light caches that one group holds. Clones go their own ways, but share each epoch's cache.
#[derive(Clone)]
pub(crate) struct Caches {
    maker: Arc<Mutex<Maker>>,
    available_bytes: fn() -> u64,
    /// The one in use is first.
    recent: VecDeque<Arc<Entry>>,
    keep: usize,
    /// How often the one in use has found no memory, and when it was last tried again.
    failures: u32,
    retried_at: Option<Instant>,
}

struct Maker {
    make: Box<dyn Fn(Epoch) -> PendingCache + Send>,
    /// Those that any group holds.
    held: Vec<Weak<Entry>>,
}

struct Entry {
    epoch: Epoch,
    cache: PendingCache,
}

impl Entry {
    fn is_built(&self) -> bool {
        matches!(self.cache.get(), Some(Ok(_)))
    }

    fn has_failed(&self) -> bool {
        matches!(self.cache.get(), Some(Err(_)))
    }
}

/// Ends the build, if there still is one.
impl Drop for Entry {
    fn drop(&mut self) {
        self.cache.deliver(Err(CacheError::GivenUp));
    }
}

impl Caches {
    /// Holds at most `keep` epochs, the one in use included, so `keep` is at least 1.
    pub fn new(storage: Storage, keep: usize) -> Caches {
        // Two threads, so that a cache built ahead never delays one that is needed now.
        let build_pool =
            BuildPool::new("cache", 2, move |epoch, pending| obtain(&storage, *epoch, pending));
        Caches::with(Box::new(move |epoch| build_pool.request(&epoch)), available_bytes, keep)
    }

    pub(in crate::farm) fn with(
        make: Box<dyn Fn(Epoch) -> PendingCache + Send>,
        available_bytes: fn() -> u64,
        keep: usize,
    ) -> Caches {
        let recent = VecDeque::new();
        let maker = Arc::new(Mutex::new(Maker { make, held: Vec::new() }));
        Caches { maker, available_bytes, recent, keep, failures: 0, retried_at: None }
    }

    /// The cache to mine with from now on.
    pub fn current(&mut self, epoch: Epoch) -> PendingCache {
        if self.recent.front().is_none_or(|current| current.epoch != epoch) {
            self.switch_to(epoch);
        }
        self.recent[0].cache.clone()
    }

    fn switch_to(&mut self, epoch: Epoch) {
        let held = self.take(epoch);
        // A chain can go back and forth over a boundary faster than either cache is built.
        let is_neighbour = |entry: &Entry| entry.epoch.number.abs_diff(epoch.number) == 1;
        self.recent.retain(|entry| entry.is_built() || is_neighbour(entry));
        let spares = if self.has_room_for(epoch) { self.keep - 1 } else { 0 };
        self.recent.truncate(spares);

        let entry = held.unwrap_or_else(|| self.request(epoch));
        self.recent.push_front(entry);
        self.failures = 0;
        self.retried_at = None;
    }

    /// A cache for later, if there is room for one.
    pub(in crate::farm) fn ahead(&mut self, epoch: Epoch) -> Option<PendingCache> {
        if self.keep < 2 || !self.has_room_for(epoch) {
            return None;
        }
        let held = self.take(epoch);
        self.recent.truncate(self.keep - 1);

        let entry = held.unwrap_or_else(|| self.request(epoch));
        let cache = entry.cache.clone();
        self.recent.insert(self.recent.len().min(1), entry);
        Some(cache)
    }

    pub(in crate::farm) fn is_built(&self, epoch: Epoch) -> bool {
        self.recent.iter().any(|entry| entry.epoch == epoch && entry.is_built())
    }

    /// For when no cache is wanted at present.
    pub(in crate::farm) fn give_up_builds(&mut self) {
        self.recent.retain(|entry| entry.is_built());
    }

    /// If the one in use has found no memory, drops the spare ones and starts it again. Returns
    /// whether it has, so that `current` is now another.
    pub(in crate::farm) fn retry_if_failed(&mut self, now: Instant) -> bool {
        let Some(current) = self.recent.front() else { return false };
        let Some(Err(CacheError::NoMemory(reason))) = current.cache.get() else { return false };
        if self.retried_at.is_some_and(|then| now - then < RETRY_INTERVAL) {
            return false;
        }
        self.retried_at = Some(now);
        self.failures = self.failures.saturating_add(1);
        // The first failure is ours to mend: a limit such as `ulimit -v` shows in no other way.
        if self.failures == 2 {
            tracing::error!("{reason}");
        }

        let epoch = current.epoch;
        self.recent.clear();
        let entry = self.request(epoch);
        self.recent.push_front(entry);
        true
    }

    fn request(&self, epoch: Epoch) -> Arc<Entry> {
        let mut maker = self.maker.lock();
        maker.held.retain(|entry| entry.strong_count() > 0);
        let mut held = maker.held.iter().filter_map(Weak::upgrade);
        if let Some(shared) = held.find(|entry| entry.epoch == epoch && !entry.has_failed()) {
            return shared;
        }
        let entry = Arc::new(Entry { epoch, cache: (maker.make)(epoch) });
        maker.held.push(Arc::downgrade(&entry));
        entry
    }

    /// Takes the entry for `epoch` out, if there is one that has not failed.
    fn take(&mut self, epoch: Epoch) -> Option<Arc<Entry>> {
        self.recent.retain(|entry| !entry.has_failed());
        let position = self.recent.iter().position(|entry| entry.epoch == epoch)?;
        self.recent.remove(position)
    }

    fn has_room_for(&self, epoch: Epoch) -> bool {
        (self.available_bytes)() >= epoch.cache_bytes() + HEADROOM_BYTES
    }
}

fn available_bytes() -> u64 {
    let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let system = System::new_with_specifics(ram);
    let in_container =
        system.cgroup_limits().map(|limits| limits.total_memory.saturating_sub(limits.rss));
    system.available_memory().min(in_container.unwrap_or(u64::MAX))
}

/// Runs on a thread of the build pool.
fn obtain(storage: &Storage, epoch: Epoch, pending: &Pending<Outcome>) {
    let number = epoch.number;
    let started = Instant::now();
    let _span = timeline::span!("light cache", epoch = number);
    if epoch.seed().is_none() {
        // A cache with no seed is a constant, and quicker to make than to read.
        pending.deliver(build(epoch, pending));
        return;
    }
    match storage.read_light_cache(epoch) {
        Ok(cache) => {
            tracing::info!("read the light cache of epoch {number} in {:.2?}", started.elapsed());
            pending.deliver(Ok(cache.into()));
            return;
        }
        Err(error) => tracing::debug!("no stored light cache for epoch {number}: {error}"),
    }

    let outcome = pending.deliver(build(epoch, pending));
    if let Ok(cache) = outcome {
        tracing::info!("built the light cache of epoch {number} in {:.2?}", started.elapsed());
        storage.write_light_cache(cache);
    }
}

fn build(epoch: Epoch, pending: &Pending<Outcome>) -> Outcome {
    let report_progress = |fraction| {
        pending.set_progress(fraction);
        let is_given_up = pending.get().is_some();
        if is_given_up { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
    };
    match LightCache::build(epoch, report_progress) {
        Ok(cache) => Ok(cache.into()),
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Err(CacheError::GivenUp),
        Err(error) => Err(CacheError::NoMemory(format!(
            "no memory for a light cache of {} ({error}); free some",
            crate::units::Bytes(epoch.cache_bytes())
        ))),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::testing::small_work;

    fn epoch(number: u64) -> Epoch {
        small_work("ethash", number * 30_000).0.epoch
    }

    fn held(caches: &Caches) -> Vec<u32> {
        caches.recent.iter().map(|entry| entry.epoch.number).collect()
    }

    #[test]
    fn three_epochs_are_kept_until_memory_is_short() {
        let mut caches = Caches::new(Storage(None), 3);
        caches.available_bytes = || u64::MAX;
        for number in [1, 2, 3, 1, 4] {
            caches.current(epoch(number)).wait();
        }
        assert_eq!(held(&caches), [4, 1, 3]);
        caches.ahead(epoch(5)).unwrap();
        assert_eq!(held(&caches), [4, 5, 1]);

        caches.available_bytes = || HEADROOM_BYTES;
        assert!(caches.ahead(epoch(6)).is_none());
        caches.current(epoch(7));
        assert_eq!(held(&caches), [7]);
    }

    /// Caches that are made only when the test delivers them.
    fn never_built() -> Caches {
        Caches::with(Box::new(|_| Arc::new(Pending::new())), || u64::MAX, 3)
    }

    #[test]
    fn a_build_is_given_up_for_another_epoch_unless_that_is_its_neighbour() {
        let mut caches = never_built();
        let far = caches.current(epoch(900));
        let before_boundary = caches.current(epoch(1));
        assert!(matches!(far.get(), Some(Err(CacheError::GivenUp))));

        let after_boundary = caches.current(epoch(2));
        assert!(Arc::ptr_eq(&before_boundary, &caches.current(epoch(1))));
        assert!(before_boundary.get().is_none() && after_boundary.get().is_none());
    }

    #[test]
    fn a_build_that_two_groups_wait_for_goes_on_until_both_have_left_it() {
        let mut first = never_built();
        let mut second = first.clone();
        let cache = first.current(epoch(900));
        assert!(Arc::ptr_eq(&cache, &second.current(epoch(900))));
        first.current(epoch(1));
        assert!(cache.get().is_none());
        second.current(epoch(1));
        assert!(matches!(cache.get(), Some(Err(CacheError::GivenUp))));
    }

    #[test]
    fn a_cache_that_finds_no_memory_is_tried_again_each_second_without_the_spare_ones() {
        let mut caches = never_built();
        caches.current(epoch(1)).deliver(Ok(small_work("ethash", 0).1));
        let start = Instant::now();
        for (millis, is_due) in [(0, true), (999, false), (1000, true)] {
            caches.current(epoch(5)).deliver(Err(CacheError::NoMemory(String::new())));
            let is_retried = caches.retry_if_failed(start + Duration::from_millis(millis));
            assert_eq!(is_retried, is_due, "after {millis} ms");
            assert_eq!(held(&caches), [5]);
        }
        assert!(caches.current(epoch(5)).get().is_none());
    }

    #[test]
    fn a_stored_cache_of_ethash_is_never_taken_for_xhash_s_and_ergo_s_is_not_stored() {
        let folder = tempfile::tempdir().unwrap();
        let storage = Storage(Some(folder.path().into()));
        for name in ["ethash", "xhash", "autolykos2", "ethash", "xhash"] {
            let (work, sound) = small_work(name, 0);
            let pending = Pending::new();
            obtain(&storage, work.epoch, &pending);
            assert!(pending.wait().as_ref().unwrap().bytes() == sound.bytes(), "{name}");
        }
        assert_eq!(folder.path().read_dir().unwrap().count(), 2);
    }

    #[test]
    fn a_stored_cache_is_used_and_a_damaged_one_is_rebuilt() {
        let folder = tempfile::tempdir().unwrap();
        let storage = Storage(Some(folder.path().into()));
        let get = || {
            let pending = Pending::new();
            obtain(&storage, epoch(1), &pending);
            (pending.wait().as_ref().unwrap().bytes().to_vec(), pending.progress() > 0.0)
        };
        let (sound, was_built) = get();
        assert!(was_built);
        assert_eq!(get(), (sound.clone(), false));

        let path = folder.path().join("warpick-light-1-251");
        let mut stored = fs::read(&path).unwrap();
        stored[5000] ^= 1;
        fs::write(&path, stored).unwrap();
        assert_eq!(get(), (sound.clone(), true));
        assert_eq!(get(), (sound, false));
    }
}
