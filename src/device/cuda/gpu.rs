//! One card as a `Device`: which kernels and DAGs it holds, and what it does next.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::dag::{Dag, Step, StepSize};
use super::dag_cache::DagCache;
use super::driver::Context;
use super::kernels::Kernels;
use super::queue::Queue;
use super::tuning::StoredTuning;
use super::{CardInfo, Compiler, Kernel, Occupancy, Usage, Variant, ceiling};
use crate::device::{
    Batch, BatchState, Details, Device, DeviceError, Found, Pace, Readiness, Storage,
};
use crate::pow::{Algorithm, LightCache, Target, Work};
use crate::timeline;
use crate::units::Bytes;

/// More than are ever wanted for later at one time.
const MAX_POSTPONED: usize = 4;

#[derive(Clone, Debug, Default)]
pub(crate) struct GpuOptions {
    /// Overrides tuning.
    pub variant: Option<Variant>,
    /// DAGs to keep besides the one in use.
    pub spare_epochs: usize,
    pub storage: Storage,
}

pub(crate) struct Gpu {
    // Dropped first, which cancels its batches: freeing anything else waits for them.
    queue: Queue,
    pub(super) dag_cache: DagCache,
    kernels: Kernels,
    pub(super) context: Rc<Context>,
    card: CardInfo,
    compiler: Arc<Compiler>,
    options: GpuOptions,
    tuning: Option<StoredTuning>,
    /// What `prepare` last found ready.
    ready: Option<(Work, Arc<LightCache>)>,
    build_ahead: Option<Arc<LightCache>>,
    /// Kernels for later that failed. They get another try if mining comes to need them.
    postponed: Vec<Kernel>,
    dag_rebuilds: u64,
}

impl Gpu {
    pub fn open(
        card: &CardInfo,
        compiler: &Arc<Compiler>,
        options: &GpuOptions,
    ) -> Result<Gpu, DeviceError> {
        let mut kernels = Kernels::new(compiler.clone(), compiler.output_for(card)?);
        // Compiled while the context is being made, which takes about as long.
        kernels.want(&[Kernel::Dag]);
        let _span = timeline::span!("open context");
        let context = Context::open(card.driver, card.ordinal)?;
        Ok(Gpu {
            queue: Queue::new(&context)?,
            dag_cache: DagCache::new(&context, options.spare_epochs)?,
            kernels,
            context,
            card: card.clone(),
            compiler: compiler.clone(),
            options: options.clone(),
            tuning: None,
            ready: None,
            build_ahead: None,
            postponed: Vec::new(),
            dag_rebuilds: 0,
        })
    }

    /// Searches one batch and waits for it, for callers that are not mining.
    pub fn search_now(
        &mut self,
        batch: &Batch,
        cache: &Arc<LightCache>,
    ) -> Result<Vec<Found>, DeviceError> {
        self.context.enter()?;
        loop {
            match self.prepare(&batch.work, Some(cache))? {
                Readiness::Ready => break,
                Readiness::BuildingDag(_) => {}
                _ => std::thread::sleep(Duration::from_millis(1)),
            }
        }
        self.launch(batch)?;
        self.context.wait()?;
        let mut found = Vec::new();
        self.poll(&mut found)?;
        Ok(found)
    }

    /// One hash, from the very kernel that mines.
    pub fn hash(
        &mut self,
        work: &Work,
        cache: &Arc<LightCache>,
        nonce: u64,
    ) -> Result<Found, DeviceError> {
        let batch = Batch { work: *work, first_nonce: nonce, size: 1, target: Target::MAX };
        let nothing = || DeviceError::Failed("the search kernel returned nothing".into());
        self.search_now(&batch, cache)?.pop().ok_or_else(nothing)
    }

    pub fn occupancy(&mut self, kernel: Kernel, usage: Usage) -> Result<Occupancy, DeviceError> {
        let function = self.kernels.load_now(&self.context, kernel)?;
        Ok(Occupancy::explain(&self.card, &function, usage))
    }

    fn tuning_for(&mut self, algorithm: Algorithm) -> Result<&StoredTuning, DeviceError> {
        let GpuOptions { variant, storage, .. } = &self.options;
        let tuning = match self.tuning.take().filter(|tuning| tuning.algorithm == algorithm) {
            Some(tuning) => tuning,
            None => StoredTuning::new(
                &self.card,
                algorithm,
                *variant,
                self.compiler.nvrtc.version,
                storage,
            )?,
        };
        Ok(self.tuning.insert(tuning))
    }

    /// The kernels to have at hand for `work`, the most urgent first.
    fn wanted(&self, work: &Work) -> Vec<Kernel> {
        let Some(tuning) = &self.tuning else { return Vec::new() };
        let later = tuning.kernels_for_later(work).filter(|later| !self.postponed.contains(later));
        [Kernel::Dag, tuning.best_kernel(work)].into_iter().chain(later).collect()
    }

    /// Loads a kernel that mining can do without for now, and so survives the failure of.
    fn load_ahead(&mut self, kernel: Kernel) {
        let Err(error) = self.kernels.load(&self.context, kernel) else { return };
        tracing::warn!(
            "{} mines on without a kernel that it wanted for later: {error}",
            self.card.label()
        );
        self.postponed.insert(0, kernel);
        self.postponed.truncate(MAX_POSTPONED);
        if let (Some(tuning), Some(variant)) = (&mut self.tuning, kernel.variant()) {
            tuning.tuner.withdraw(variant);
        }
    }

    fn step_dag(&mut self, at: usize, size: StepSize) -> Result<(), DeviceError> {
        let Some(kernel) = self.kernels.load(&self.context, Kernel::Dag)? else { return Ok(()) };
        let (dag, label) = (&mut self.dag_cache.dags[at], self.card.label());
        let epoch = dag.epoch.number;
        let _span = match dag.is_built {
            true => timeline::span!("check DAG", epoch),
            false => timeline::span!("build DAG", epoch),
        };
        match dag.step(&kernel, size)? {
            Step::Continues => {}
            Step::Built => {
                let (size, time) = (Bytes(dag.epoch.dag_bytes()), dag.build_time);
                tracing::info!("{label} built the {size} DAG of epoch {epoch} in {time:.2?}");
            }
            Step::Checked { damage: 0.0, .. } => tracing::debug!("{label} DAG {epoch} is sound"),
            Step::Checked { damage, rebuilding } => {
                self.dag_rebuilds += u64::from(rebuilding);
                let action = if rebuilding { "rebuilding it" } else { "mining on" };
                let percent = 100.0 * damage;
                tracing::warn!(
                    "{label} has {percent:.4}% of its DAG wrong; {action}. Is its memory overclocked?"
                );
            }
        }
        Ok(())
    }
}

impl Device for Gpu {
    fn pace(&self) -> Pace {
        Pace {
            poll: Duration::from_millis(10),
            quick_poll: Duration::from_micros(50),
            guessed_rate: 1e6 * f64::from(self.card.multiprocessors),
        }
    }

    fn prepare(
        &mut self,
        work: &Work,
        cache: Option<&Arc<LightCache>>,
    ) -> Result<Readiness, DeviceError> {
        self.ready = None;
        let search = self.tuning_for(work.algorithm)?.best_kernel(work);
        self.kernels.want(&self.wanted(work));
        let (true, Some(cache)) = (self.dag_cache.select(work.epoch, cache)?, cache) else {
            return Ok(Readiness::NeedsCache);
        };

        let at = self.dag_cache.dags.len() - 1;
        if !self.dag_cache.dags[at].is_built {
            if self.kernels.load(&self.context, Kernel::Dag)?.is_none() {
                return Ok(Readiness::Compiling);
            }
            let progress = self.dag_cache.dags[at].progress();
            self.step_dag(at, StepSize::long(self.card.multiprocessors))?;
            return Ok(Readiness::BuildingDag(progress));
        }
        if self.kernels.load(&self.context, search)?.is_none() {
            return Ok(Readiness::Compiling);
        }
        self.ready = Some((*work, cache.clone()));
        Ok(Readiness::Ready)
    }

    fn launch(&mut self, batch: &Batch) -> Result<(), DeviceError> {
        let unprepared = || DeviceError::Failed("a batch came before its work was prepared".into());
        let (Some(StoredTuning { tuner, .. }), Some(dag)) =
            (&self.tuning, self.dag_cache.dags.last())
        else {
            return Err(unprepared());
        };
        let loaded =
            |variant| Some((variant, self.kernels.loaded(Kernel::search(&batch.work, variant))?));
        let (variant, function) =
            loaded(tuner.next()).or_else(|| loaded(tuner.best())).ok_or_else(unprepared)?;
        self.queue.launch(batch, dag, variant, &function, self.card.multiprocessors)
    }

    fn poll(&mut self, found: &mut Vec<Found>) -> Result<BatchState, DeviceError> {
        let oldest = self.queue.oldest();
        let state = self.queue.poll(found)?;
        if let BatchState::Done { hashed, busy } = state
            && let (Some((batch, variant)), Some(tuning)) = (oldest, &mut self.tuning)
            // A cancelled batch, or one between chores, is too much tail.
            && hashed == batch.size
            && !self.dag_cache.dags.iter().any(Dag::has_task)
        {
            tuning.record(variant, batch.work.period, hashed, busy);
        }
        Ok(state)
    }

    fn cancel(&mut self) {
        self.queue.cancel();
    }

    fn needs_maintenance(&self) -> bool {
        let Some((work, _)) = &self.ready else { return false };
        self.build_ahead.is_some()
            || self.dag_cache.is_due_to_evict()
            || self.dag_cache.dags.iter().any(Dag::has_task)
            || self.wanted(work).into_iter().any(|kernel| self.kernels.needs_attention(kernel))
    }

    fn maintain(&mut self) -> Result<(), DeviceError> {
        let (Some((work, _)), Some(tuning)) = (&self.ready, &self.tuning) else { return Ok(()) };
        let (wanted, needed) = (self.wanted(work), [Kernel::Dag, tuning.best_kernel(work)]);
        self.kernels.want(&wanted);
        if let Some(&kernel) = wanted.iter().find(|kernel| self.kernels.needs_attention(**kernel)) {
            if needed.contains(&kernel) {
                self.kernels.load(&self.context, kernel)?;
            } else {
                self.load_ahead(kernel);
            }
        } else if let Some(cache) = self.build_ahead.take() {
            self.dag_cache.allocate_ahead(&cache)?;
        } else if self.dag_cache.is_due_to_evict() {
            self.dag_cache.evict()?;
        } else if let Some(at) = self.dag_cache.dags.iter().rposition(Dag::has_task) {
            self.step_dag(at, StepSize::short(self.card.multiprocessors))?;
        }
        Ok(())
    }

    fn build_ahead(&mut self, cache: &Arc<LightCache>) {
        self.build_ahead = Some(cache.clone());
    }

    fn check_dag(&mut self) {
        if let (Some(dag), Some((_, cache))) = (self.dag_cache.dags.last_mut(), &self.ready) {
            dag.start_pass(cache);
        }
    }

    fn measure_ceiling(&mut self) -> Result<Option<f64>, DeviceError> {
        let (Some(dag), Some((work, _))) = (self.dag_cache.dags.last(), &self.ready) else {
            return Ok(None);
        };
        let function = self.kernels.load_now(&self.context, Kernel::Ceiling)?;
        let family = work.algorithm.row().family;
        ceiling::measure(&self.context, &function, dag, family, self.card.multiprocessors).map(Some)
    }

    fn details(&self) -> Details {
        let tuner = self.tuning.as_ref().map(|tuning| &tuning.tuner);
        let tuning = tuner.is_some_and(|tuner| tuner.challenger().is_some());
        let is_loaded = |(work, _): &(Work, _)| {
            self.wanted(work).into_iter().all(|kernel| self.kernels.loaded(kernel).is_some())
        };
        Details {
            is_warming_up: tuning
                || self.needs_maintenance()
                || !self.ready.as_ref().is_some_and(is_loaded),
            variant: tuner.map(|tuner| tuner.best().name),
            tuning,
            dag_build: self
                .dag_cache
                .dags
                .last()
                .filter(|dag| dag.is_built)
                .map(|dag| dag.build_time),
            dag_rebuilds: self.dag_rebuilds,
            usable_bytes: Some(self.dag_cache.usable_bytes),
        }
    }
}
