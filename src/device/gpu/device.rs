//! One card as a [`Device`]: which kernels and DAGs it holds, and what it does next.
//!
//! `prepare` does only what the next batch cannot do without. All else is maintenance, a small
//! piece at a time: loading kernels for later, checking the DAG, and building the next one.

use std::sync::Arc;

use super::dag::{Dag, Step, StepSize};
use super::dag_cache::DagCache;
use super::kernel_cache::KernelCache;
use super::queue::Queue;
use super::recipes::recipe_for;
use super::tuning::StoredTuning;
use super::{Card, CardInfo, Compiler, Function, Kernel, Runtime, Variant, ceiling};
use crate::device::{
    Batch, BatchState, Details, Device, DeviceError, Found, Pace, Readiness, Result, Storage,
};
use crate::pow::{Algorithm, LightCache, Work};
use crate::timeline;
use crate::units::Bytes;

/// More than are ever wanted for later at one time.
const MAX_POSTPONED: usize = 4;

/// The user's choices for one card.
#[derive(Clone, Debug, Default)]
pub(crate) struct GpuOptions {
    /// Overrides tuning.
    pub variant: Option<Variant>,
    /// DAGs to keep besides the one in use.
    pub spare_epochs: usize,
    pub storage: Storage,
}

/// An open card of runtime `R`. It stays on the thread that opened it.
pub(crate) struct Gpu<R: Runtime> {
    // Dropped first, which cancels its batches: freeing anything else waits for them.
    queue: Queue<R::Card>,
    pub(super) dags: DagCache<R::Card>,
    pub(super) kernels: KernelCache<R>,
    pub(super) card: R::Card,
    info: CardInfo,
    compiler: Arc<Compiler<R>>,
    options: GpuOptions,
    tuning: Option<StoredTuning>,
    prepared: Option<Prepared>,
    /// The light cache of a DAG that is to be built for later.
    to_build_ahead: Option<Arc<LightCache>>,
    /// Kernels for later that failed. They get another try if mining comes to need them.
    postponed: Vec<Kernel>,
    dag_rebuilds: u64,
}

/// What `prepare` last found ready.
struct Prepared {
    work: Work,
    cache: Arc<LightCache>,
}

impl<R: Runtime> Gpu<R> {
    pub fn open(
        info: &CardInfo,
        compiler: &Arc<Compiler<R>>,
        options: &GpuOptions,
    ) -> Result<Gpu<R>> {
        let target = compiler.runtime.target_for(info)?;
        let mut kernels = KernelCache::new(compiler.clone(), target);
        // Compiled while the card is being opened, which takes about as long.
        kernels.want(&[Kernel::Dag]);

        let _span = timeline::span!("open context");
        let card = compiler.runtime.open(info)?;
        Ok(Gpu {
            queue: Queue::new(&card, info.multiprocessors)?,
            dags: DagCache::new(&card, options.spare_epochs)?,
            kernels,
            card,
            info: info.clone(),
            compiler: compiler.clone(),
            options: options.clone(),
            tuning: None,
            prepared: None,
            to_build_ahead: None,
            postponed: Vec::new(),
            dag_rebuilds: 0,
        })
    }

    /// Searches with `variant` alone from the next `prepare` on, or with `None` tunes afresh.
    pub fn use_variant(&mut self, variant: Option<Variant>) {
        self.options.variant = variant;
        self.tuning = None;
        self.prepared = None;
    }

    fn tuning_for(&mut self, algorithm: Algorithm) -> Result<&StoredTuning> {
        let tuning = match self.tuning.take() {
            Some(tuning) if tuning.algorithm == algorithm => tuning,
            _ => {
                let code_version = self.compiler.runtime.code_version();
                StoredTuning::new(&self.info, algorithm, &self.options, &code_version)?
            }
        };
        Ok(self.tuning.insert(tuning))
    }

    /// The kernels that mining `work` cannot do without.
    fn needed_kernels(&self, work: &Work) -> Vec<Kernel> {
        match &self.tuning {
            Some(tuning) => vec![Kernel::Dag, tuning.best_kernel(work)],
            None => Vec::new(),
        }
    }

    /// The kernels to have at hand for `work`, the most urgent first.
    fn wanted_kernels(&self, work: &Work) -> Vec<Kernel> {
        let mut kernels = self.needed_kernels(work);
        if let Some(tuning) = &self.tuning {
            let for_later = tuning.kernels_for_later(work).into_iter();
            kernels.extend(for_later.filter(|kernel| !self.postponed.contains(kernel)));
        }
        kernels
    }

    /// Loads a kernel that mining can do without for now, and so survives the failure of.
    fn load_ahead(&mut self, kernel: Kernel) {
        let Err(error) = self.kernels.load(&self.card, kernel) else { return };
        let label = self.info.label();
        tracing::warn!("{label} mines on without a kernel that it wanted for later: {error}");
        self.postponed.insert(0, kernel);
        self.postponed.truncate(MAX_POSTPONED);
        if let Some(tuning) = &mut self.tuning
            && let Some(variant) = kernel.variant()
        {
            tuning.tuner.withdraw(variant);
        }
    }

    /// Takes a step in the most urgent task of any DAG. Returns false if that waits for a compile.
    fn step_dag(&mut self, size: StepSize) -> Result<bool> {
        let Some(function) = self.kernels.load(&self.card, Kernel::Dag)? else { return Ok(false) };
        let Some(dag) = self.dags.with_task() else { return Ok(true) };
        let epoch = dag.epoch.number;
        let _span = if dag.is_built {
            timeline::span!("check DAG", epoch)
        } else {
            timeline::span!("build DAG", epoch)
        };
        let step = dag.step(&self.card, &function, size)?;
        log_step(&self.info.label(), dag, &step);
        if let Step::Checked { rebuilding: true, .. } = step {
            self.dag_rebuilds += 1;
        }
        Ok(true)
    }

    /// The threads of the best search kernel that fit on the card at once. `work` is prepared.
    pub(super) fn resident_threads(&self, work: &Work) -> u32 {
        let best = self.tuning.as_ref().map(|tuning| tuning.best_kernel(work));
        let function = best.and_then(|kernel| self.kernels.loaded(kernel)).expect("it is prepared");
        function.resident_blocks() * function.block_threads() * self.info.multiprocessors
    }

    fn has_every_wanted_kernel(&self) -> bool {
        let Some(prepared) = &self.prepared else { return false };
        let wanted = self.wanted_kernels(&prepared.work);
        wanted.into_iter().all(|kernel| self.kernels.loaded(kernel).is_some())
    }
}

fn log_step<C: Card>(label: &str, dag: &Dag<C>, step: &Step) {
    let epoch = dag.epoch.number;
    match *step {
        Step::Continues => {}
        Step::Built => {
            let size = Bytes(dag.epoch.dag_bytes());
            let time = dag.build_time;
            tracing::info!("{label} built the {size} DAG of epoch {epoch} in {time:.2?}");
        }
        Step::Checked { damage: 0.0, .. } => tracing::debug!("{label} DAG {epoch} is sound"),
        Step::Checked { damage, rebuilding } => {
            let action = if rebuilding { "rebuilding it" } else { "mining on" };
            let percent = 100.0 * damage;
            tracing::warn!(
                "{label} has {percent:.4}% of its DAG wrong; {action}. Is its memory overclocked?"
            );
        }
    }
}

impl<R: Runtime> Device for Gpu<R> {
    fn pace(&self) -> Pace {
        self.card.pace()
    }

    fn prepare(&mut self, work: &Work, cache: Option<&Arc<LightCache>>) -> Result<Readiness> {
        self.prepared = None;
        let search = self.tuning_for(work.algorithm)?.best_kernel(work);
        self.kernels.want(&self.wanted_kernels(work));

        // Selected first, so that a DAG that is too large is refused before its cache is built.
        self.dags.select(&self.card, work.epoch, cache)?;
        let Some(cache) = cache else { return Ok(Readiness::NeedsCache) };

        if let Some(dag) = self.dags.in_use()
            && !dag.is_built
        {
            let progress = dag.progress();
            let has_stepped = self.step_dag(StepSize::long(self.info.multiprocessors))?;
            return Ok(if has_stepped {
                Readiness::BuildingDag(progress)
            } else {
                Readiness::Compiling
            });
        }

        let function = self.kernels.load(&self.card, search)?;
        if function.is_none() {
            return Ok(Readiness::Compiling);
        }
        self.prepared = Some(Prepared { work: *work, cache: cache.clone() });
        Ok(Readiness::Ready)
    }

    fn launch(&mut self, batch: &Batch) -> Result<()> {
        let unprepared = || DeviceError::Failed("a batch came before its work was prepared".into());
        let tuner = &self.tuning.as_ref().ok_or_else(unprepared)?.tuner;
        let dag = self.dags.in_use().ok_or_else(unprepared)?;
        // While the challenger is being compiled, the best stands in.
        for variant in [tuner.next(), tuner.best()] {
            if let Some(function) = self.kernels.loaded(Kernel::search(&batch.work, variant)) {
                return self.queue.launch(&self.card, batch, dag, variant, &function);
            }
        }
        Err(unprepared())
    }

    fn poll(&mut self, found: &mut Vec<Found>) -> Result<BatchState> {
        let Some((batch, variant)) = self.queue.oldest() else { return Ok(BatchState::Queued) };
        let state = self.queue.poll(found)?;
        let BatchState::Done { hashed, busy } = state else { return Ok(state) };

        // A cancelled batch, or a short one between slices of a DAG, is too much tail.
        let is_fair = hashed == batch.size && !self.dags.has_task();
        if is_fair && let Some(tuning) = &mut self.tuning {
            tuning.record(variant, batch.work.period, hashed, busy);
        }
        Ok(state)
    }

    fn cancel(&mut self) {
        self.queue.cancel();
    }

    fn needs_maintenance(&self) -> bool {
        let Some(prepared) = &self.prepared else { return false };
        let wanted = self.wanted_kernels(&prepared.work);
        wanted.into_iter().any(|kernel| self.kernels.needs_attention(kernel))
            || self.to_build_ahead.is_some()
            || self.dags.is_due_to_evict()
            || self.dags.has_task()
    }

    fn maintain(&mut self) -> Result<()> {
        let Some(Prepared { work, .. }) = self.prepared else { return Ok(()) };
        let wanted = self.wanted_kernels(&work);
        self.kernels.want(&wanted);

        let compiled = wanted.into_iter().find(|kernel| self.kernels.needs_attention(*kernel));
        if let Some(kernel) = compiled {
            if self.needed_kernels(&work).contains(&kernel) {
                self.kernels.load(&self.card, kernel)?;
            } else {
                self.load_ahead(kernel);
            }
            return Ok(());
        }

        let to_build_ahead = self.to_build_ahead.take();
        if let Some(cache) = to_build_ahead {
            self.dags.allocate_ahead(&self.card, &cache)?;
        } else if self.dags.is_due_to_evict() {
            self.dags.evict(&self.card)?;
        } else {
            self.step_dag(StepSize::short(self.info.multiprocessors))?;
        }
        Ok(())
    }

    fn build_ahead(&mut self, cache: &Arc<LightCache>) {
        self.to_build_ahead = Some(cache.clone());
    }

    fn check_dag(&mut self) {
        if let Some(prepared) = &self.prepared
            && let Some(dag) = self.dags.in_use_mut()
        {
            dag.start_check(&prepared.cache);
        }
    }

    fn measure_ceiling(&mut self) -> Result<Option<f64>> {
        let Some(prepared) = &self.prepared else { return Ok(None) };
        let Some(dag) = self.dags.in_use() else { return Ok(None) };
        let function = self.kernels.load_now(&self.card, Kernel::Ceiling)?;
        let reads = recipe_for(&prepared.work.algorithm.row().family).dag_reads(dag.epoch);
        ceiling::measure(&self.card, &function, dag, reads, self.info.multiprocessors).map(Some)
    }

    fn details(&self) -> Details {
        let tuner = self.tuning.as_ref().map(|tuning| &tuning.tuner);
        let is_tuning = tuner.is_some_and(|tuner| tuner.challenger().is_some());
        let built_dag = self.dags.in_use().filter(|dag| dag.is_built);
        Details {
            variant: tuner.map(|tuner| tuner.best().name),
            tuning: is_tuning,
            is_warming_up: is_tuning || self.needs_maintenance() || !self.has_every_wanted_kernel(),
            dag_build: built_dag.map(|dag| dag.build_time),
            dag_rebuilds: self.dag_rebuilds,
            usable_bytes: Some(self.dags.usable_bytes()),
        }
    }
}
