//! The DAGs that a card holds, and which of them give way when memory is short.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::dag::Dag;
use super::driver::Context;
use crate::device::DeviceError;
use crate::pow::{Epoch, LightCache};

/// Spare DAGs are kept only while other programs would still find this much memory.
const HEADROOM_BYTES: u64 = 1 << 30;
const MEMORY_CHECK_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct DagCache {
    /// In order of their last use, so the one in use is last.
    pub dags: Vec<Dag>,
    /// Free memory, and what the DAGs hold.
    pub usable_bytes: u64,
    max_spares: usize,
    memory_checked: Instant,
    context: Rc<Context>,
}

impl DagCache {
    pub fn new(context: &Rc<Context>, max_spares: usize) -> Result<DagCache, DeviceError> {
        let (usable_bytes, context) = (context.free_bytes()?, context.clone());
        Ok(DagCache {
            dags: Vec::new(),
            usable_bytes,
            max_spares,
            memory_checked: Instant::now(),
            context,
        })
    }

    /// Puts the DAG of `epoch` last, allocating it if need be. False if that needs the cache.
    pub fn select(
        &mut self,
        epoch: Epoch,
        cache: Option<&Arc<LightCache>>,
    ) -> Result<bool, DeviceError> {
        if let Some(at) = self.dags.iter().position(|dag| dag.epoch == epoch) {
            self.dags[at..].rotate_left(1);
            return Ok(true);
        }
        let held = self.dags.iter().map(|dag| dag.epoch.device_bytes()).sum::<u64>();
        self.usable_bytes = self.context.free_bytes()? + held;
        let too_small =
            DeviceError::TooSmall { needed: epoch.device_bytes(), free: self.usable_bytes };
        if epoch.device_bytes() > self.usable_bytes {
            // The DAGs stay: a job that fits one may come back.
            return Err(too_small);
        }
        let Some(cache) = cache else { return Ok(false) };

        self.make_room(epoch, 0)?;
        match Dag::allocate(&self.context, cache) {
            Ok(dag) => self.dags.push(dag),
            Err(DeviceError::TooSmall { .. }) => return Err(too_small),
            Err(error) => return Err(error),
        }
        Ok(true)
    }

    /// Allocates a DAG for later, if that takes nothing from the one in use.
    pub fn allocate_ahead(&mut self, cache: &Arc<LightCache>) -> Result<(), DeviceError> {
        if self.dags.iter().any(|dag| dag.epoch == cache.epoch())
            || !self.make_room(cache.epoch(), 1)?
        {
            return Ok(());
        }
        match Dag::allocate(&self.context, cache) {
            Ok(dag) => self.dags.insert(self.dags.len().saturating_sub(1), dag),
            Err(DeviceError::TooSmall { .. }) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Frees the oldest DAGs, but never the last `keep`. Returns whether `epoch` then has room
    /// and to spare.
    fn make_room(&mut self, epoch: Epoch, keep: usize) -> Result<bool, DeviceError> {
        while self.dags.len() > self.max_spares
            || self.context.free_bytes()? < epoch.device_bytes() + HEADROOM_BYTES
        {
            if self.dags.len() <= keep {
                return Ok(false);
            }
            self.dags.remove(0);
        }
        Ok(true)
    }

    pub fn is_due_to_evict(&self) -> bool {
        self.dags.len() > 1 && self.memory_checked.elapsed() > MEMORY_CHECK_INTERVAL
    }

    /// Frees a spare DAG if another program has come to need the memory.
    pub fn evict(&mut self) -> Result<(), DeviceError> {
        self.memory_checked = Instant::now();
        if self.dags.len() > 1 && self.context.free_bytes()? < HEADROOM_BYTES / 2 {
            self.dags.remove(0);
        }
        Ok(())
    }
}
