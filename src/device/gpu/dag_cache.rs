//! The DAGs that a card holds, and which of them go when memory is short.
//!
//! The DAG in use is never freed for a spare one, nor for one that could not fit anyway. Every
//! call that takes the card needs its queue empty.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Card;
use super::dag::Dag;
use crate::device::{DeviceError, Result};
use crate::pow::{Epoch, LightCache};

/// Spare DAGs are kept only while other programs would still find this much memory.
const HEADROOM_BYTES: u64 = 1 << 30;
const MEMORY_CHECK_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct DagCache<C: Card> {
    /// In order of their last use, so the one in use is last.
    dags: Vec<Dag<C>>,
    /// Free memory and what the DAGs hold, when an epoch was last asked for.
    usable_bytes: u64,
    max_spares: usize,
    memory_checked: Instant,
}

impl<C: Card> DagCache<C> {
    pub fn new(card: &C, max_spares: usize) -> Result<DagCache<C>> {
        Ok(DagCache {
            dags: Vec::new(),
            usable_bytes: card.free_bytes()?,
            max_spares,
            memory_checked: Instant::now(),
        })
    }

    /// The most memory that the card could give to an epoch.
    pub fn usable_bytes(&self) -> u64 {
        self.usable_bytes
    }

    pub fn in_use(&self) -> Option<&Dag<C>> {
        self.dags.last()
    }

    pub fn in_use_mut(&mut self) -> Option<&mut Dag<C>> {
        self.dags.last_mut()
    }

    pub fn has_task(&self) -> bool {
        self.dags.iter().any(Dag::has_task)
    }

    /// The DAG whose task is the most urgent.
    pub fn with_task(&mut self) -> Option<&mut Dag<C>> {
        self.dags.iter_mut().rfind(|dag| dag.has_task())
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.dags.len()
    }

    /// Makes the DAG of `epoch` the one in use. If it is not there, it is allocated once `cache`
    /// is given; whether it fits is known before that.
    pub fn select(
        &mut self,
        card: &C,
        epoch: Epoch,
        cache: Option<&Arc<LightCache>>,
    ) -> Result<()> {
        if let Some(position) = self.dags.iter().position(|dag| dag.epoch == epoch) {
            self.dags[position..].rotate_left(1);
            return Ok(());
        }

        let held_bytes: u64 = self.dags.iter().map(|dag| dag.epoch.device_bytes()).sum();
        self.usable_bytes = card.free_bytes()? + held_bytes;
        let needed = epoch.device_bytes();
        let too_small = DeviceError::TooSmall { needed, free: self.usable_bytes };
        if needed > self.usable_bytes {
            // The DAGs stay: a job that fits one may come back.
            return Err(too_small);
        }
        let Some(cache) = cache else { return Ok(()) };

        self.make_room(card, epoch, 0)?;
        match Dag::allocate(card, cache) {
            Ok(dag) => self.dags.push(dag),
            Err(DeviceError::TooSmall { .. }) => return Err(too_small),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Allocates a DAG for later, if that takes nothing from the one in use.
    pub fn allocate_ahead(&mut self, card: &C, cache: &Arc<LightCache>) -> Result<()> {
        let epoch = cache.epoch();
        if self.dags.iter().any(|dag| dag.epoch == epoch) {
            return Ok(());
        }
        let has_room = self.make_room(card, epoch, 1)?;
        if !has_room {
            return Ok(());
        }
        let before_the_one_in_use = self.dags.len().saturating_sub(1);
        match Dag::allocate(card, cache) {
            Ok(dag) => self.dags.insert(before_the_one_in_use, dag),
            Err(DeviceError::TooSmall { .. }) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Frees the oldest DAGs, but never the last `keep`. Returns whether `epoch` then has room
    /// and to spare.
    fn make_room(&mut self, card: &C, epoch: Epoch, keep: usize) -> Result<bool> {
        let wanted_bytes = epoch.device_bytes() + HEADROOM_BYTES;
        while self.dags.len() > self.max_spares || card.free_bytes()? < wanted_bytes {
            if self.dags.len() <= keep {
                return Ok(false);
            }
            self.dags.remove(0);
        }
        Ok(true)
    }

    /// Whether it is time for `evict`.
    pub fn is_due_to_evict(&self) -> bool {
        self.dags.len() > 1 && self.memory_checked.elapsed() > MEMORY_CHECK_INTERVAL
    }

    /// Frees a spare DAG if another program has come to need the memory.
    pub fn evict(&mut self, card: &C) -> Result<()> {
        self.memory_checked = Instant::now();
        if self.dags.len() > 1 && card.free_bytes()? < HEADROOM_BYTES / 2 {
            self.dags.remove(0);
        }
        Ok(())
    }
}
