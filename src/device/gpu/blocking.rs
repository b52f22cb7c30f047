//! Calls that wait for the card and the compiler, for the tools and the library. A worker, which
//! must never wait, uses none of them.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::{Card, Function, Gpu, Kernel, Runtime};
use crate::device::{Batch, Device, DeviceError, Found, Readiness, Result};
use crate::pow::{LightCache, Target, Work};

const COMPILER_POLL: Duration = Duration::from_millis(1);

impl<R: Runtime> Gpu<R> {
    /// Builds the DAG and compiles the kernel, if `work` needs either.
    pub fn prepare_now(&mut self, work: &Work, cache: &Arc<LightCache>) -> Result<()> {
        self.card.make_current()?;
        loop {
            match self.prepare(work, Some(cache))? {
                Readiness::Ready => return Ok(()),
                Readiness::BuildingDag(_) => {}
                Readiness::Compiling | Readiness::NeedsCache => thread::sleep(COMPILER_POLL),
            }
        }
    }

    /// Searches one batch. The results come in no particular order.
    pub fn search_now(&mut self, batch: &Batch, cache: &Arc<LightCache>) -> Result<Vec<Found>> {
        self.prepare_now(&batch.work, cache)?;
        self.launch(batch)?;
        self.card.wait()?;
        let mut found = Vec::new();
        self.poll(&mut found)?;
        Ok(found)
    }

    /// One hash, from the very kernel that mines.
    pub fn hash(&mut self, work: &Work, cache: &Arc<LightCache>, nonce: u64) -> Result<Found> {
        let batch = Batch { work: *work, first_nonce: nonce, size: 1, target: Target::MAX };
        let mut found = self.search_now(&batch, cache)?;
        found.pop().ok_or_else(|| DeviceError::Failed("the search kernel returned nothing".into()))
    }

    /// How many blocks of `kernel` fit on one multiprocessor, by the driver's word.
    pub fn resident_blocks(&mut self, kernel: Kernel) -> Result<u32> {
        let function = self.kernels.load_now(&self.card, kernel)?;
        Ok(function.resident_blocks())
    }
}
