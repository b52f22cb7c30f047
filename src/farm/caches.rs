//! Light caches: read from disk or built in the background, and the recent ones kept.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::device::{BuildPool, Pending, Storage};
use crate::pow::{Epoch, LightCache};
use crate::timeline;

type Outcome = Result<Arc<LightCache>, String>;
pub(super) type PendingCache = Arc<Pending<Outcome>>;

/// Spare caches are held only while this much memory stays available.
const HEADROOM_BYTES: u64 = 512 << 20;

pub(crate) struct Caches {
    make: Box<dyn Fn(Epoch) -> PendingCache + Send>,
    available_bytes: fn() -> u64,
    /// The one in use is first.
    recent: VecDeque<(Epoch, PendingCache)>,
    keep: usize,
}

impl Caches {
    /// Holds at most `keep` epochs, the one in use included.
    pub fn new(storage: Storage, keep: usize) -> Caches {
        // Two threads, so that a cache built ahead never delays one that is needed now.
        let build_pool =
            BuildPool::new("cache", 2, move |epoch, pending| obtain(&storage, *epoch, pending));
        Caches::with(Box::new(move |epoch| build_pool.request(&epoch)), available_bytes, keep)
    }

    pub(super) fn with(
        make: Box<dyn Fn(Epoch) -> PendingCache + Send>,
        available_bytes: fn() -> u64,
        keep: usize,
    ) -> Caches {
        Caches { make, available_bytes, recent: VecDeque::new(), keep }
    }

    /// The cache to mine with from now on.
    pub fn current(&mut self, epoch: Epoch) -> PendingCache {
        self.recent.retain(|(_, cache)| !matches!(cache.get(), Some(Err(_))));
        if self.recent.front().is_none_or(|(current, _)| *current != epoch) {
            let keep = if self.has_room_for(epoch) { self.keep } else { 1 };
            let cache = (self.make)(epoch);
            self.recent.retain(|(other, cache)| *other != epoch && cache.get().is_some());
            self.recent.push_front((epoch, cache));
            self.recent.truncate(keep);
        }
        self.recent[0].1.clone()
    }

    /// A cache for later, if there is room for one.
    pub(super) fn ahead(&mut self, epoch: Epoch) -> Option<PendingCache> {
        if self.keep < 2 || !self.has_room_for(epoch) {
            return None;
        }
        let cache = (self.make)(epoch);
        self.recent.retain(|(other, _)| *other != epoch);
        self.recent.truncate(self.keep - 1);
        self.recent.insert(self.recent.len().min(1), (epoch, cache.clone()));
        Some(cache)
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

fn obtain(storage: &Storage, epoch: Epoch, pending: &Pending<Outcome>) {
    let (number, started) = (epoch.number, Instant::now());
    let _span = timeline::span!("light cache", epoch = number);
    // The size alone does not name it: Etchash has had some sizes twice, with different seeds.
    let file = format!("light-{}-{}", epoch.seed_index, epoch.cache_entries);
    match LightCache::filled_by(epoch, |bytes| storage.read(&file, bytes)) {
        Ok(cache) => {
            tracing::info!("read the light cache of epoch {number} in {:.2?}", started.elapsed());
            pending.deliver(Ok(cache.into()));
            return;
        }
        Err(error) => tracing::debug!("no stored light cache for epoch {number}: {error}"),
    }

    let built =
        LightCache::build(epoch, |fraction| pending.set_progress(fraction)).map_err(|error| {
            format!(
                "no memory for a light cache of {} bytes ({error}); free some",
                epoch.cache_bytes()
            )
        });
    let built = built.inspect_err(|reason| tracing::error!("{reason}"));
    if let Ok(cache) = pending.deliver(built.map(Arc::new)) {
        tracing::info!("built the light cache of epoch {number} in {:.2?}", started.elapsed());
        storage.write(&file, cache.bytes());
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
        caches.recent.iter().map(|(epoch, _)| epoch.number).collect()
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
