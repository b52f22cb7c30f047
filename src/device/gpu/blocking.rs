//! Calls that wait for the card and the compiler, for the tools and the library. A worker, which
//! must never wait, uses none of them.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::{Card, Function, Gpu, Kernel, Runtime};
use crate::device::{Batch, Device, DeviceError, Found, MAX_BATCH, Readiness, Result};
use crate::pow::{Hash256, LightCache, Target, Work};

const COMPILER_POLL: Duration = Duration::from_millis(1);
/// Long enough for the tuner to judge by, and far too short to upset a display.
const TIMED_BATCH: Duration = Duration::from_millis(100);

impl<R: Runtime> Gpu<R> {
    /// Builds the DAG and compiles the kernel, if `work` needs either.
    pub fn prepare_now(&mut self, work: &Work, cache: &Arc<LightCache>) -> Result<()> {
        self.card.make_current()?;
        loop {
            match self.prepare(work, Some(cache))? {
                // Callers test or time the best kernel, so no other may stand in for it.
                Readiness::Ready if self.has_best_kernel(work) => return Ok(()),
                Readiness::BuildingDag(_) => {}
                _ => thread::sleep(COMPILER_POLL),
            }
        }
    }

    fn has_best_kernel(&self, work: &Work) -> bool {
        self.kernels.loaded(Kernel::Search(self.best_kernel(work))).is_some()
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

    /// Searches until the DAG is checked and the card is tuned.
    pub fn warm_up(&mut self, work: &Work, cache: &Arc<LightCache>) -> Result<()> {
        let mut rate = self.pace().guessed_rate;
        loop {
            self.prepare_now(work, cache)?;
            if self.needs_maintenance() {
                self.maintain()?;
            } else if self.details().is_warming_up {
                rate = self.time_a_batch(work, cache, rate)?;
            } else {
                return Ok(());
            }
        }
    }

    /// Searches for about `time`, and returns the hashes per second by the host's clock.
    pub fn measure_rate(
        &mut self,
        work: &Work,
        cache: &Arc<LightCache>,
        time: Duration,
    ) -> Result<f64> {
        let rate = self.time_a_batch(work, cache, self.pace().guessed_rate)?;
        let batches = (time.div_duration_f64(TIMED_BATCH) as u32).max(1);
        let mut sum = 0.0;
        for _ in 0..batches {
            sum += self.time_a_batch(work, cache, rate)?;
        }
        Ok(sum / f64::from(batches))
    }

    /// Returns the rate of a batch that is sized by `expected_rate`, and finds nothing.
    fn time_a_batch(
        &mut self,
        work: &Work,
        cache: &Arc<LightCache>,
        expected_rate: f64,
    ) -> Result<f64> {
        let size = ((expected_rate * TIMED_BATCH.as_secs_f64()) as u32).clamp(1, MAX_BATCH);
        let batch = Batch { work: *work, first_nonce: 0, size, target: Hash256::default().into() };
        let began = Instant::now();
        self.search_now(&batch, cache)?;
        Ok(f64::from(size) / began.elapsed().as_secs_f64())
    }

    /// The threads of the best search kernel that fit on the card at once. `work` is prepared.
    pub(super) fn resident_threads(&mut self, work: &Work) -> Result<u32> {
        let best = self.best_kernel(work);
        let blocks = self.resident_blocks(Kernel::Search(best))?;
        Ok(blocks * best.variant.block_threads * self.info.multiprocessors)
    }

    /// How many blocks of `kernel` fit on one multiprocessor, by the driver's word.
    pub fn resident_blocks(&mut self, kernel: Kernel) -> Result<u32> {
        let function = self.kernels.load_now(&self.card, kernel)?;
        Ok(function.resident_blocks())
    }
}
