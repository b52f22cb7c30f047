//! One card as a `Device`: which kernels and DAGs it holds, and what it does next.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::dag::{Dag, Step, StepSize};
use super::driver::Context;
use super::kernels::Kernels;
use super::queue::Queue;
use super::shelf::Shelf;
use super::tuner::{Memory, Tuner};
use super::{Card, Compiler, Kernel, Occupancy, Usage, Variant, ceiling};
use crate::device::{
    Batch, BatchState, Details, Device, DeviceError, Found, Pace, Readiness, Storage,
};
use crate::pow::{Algorithm, Family, LightCache, Target, Work};
use crate::timeline;
use crate::units::Bytes;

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
    pub(super) shelf: Shelf,
    kernels: Kernels,
    pub(super) context: Rc<Context>,
    card: Card,
    compiler: Arc<Compiler>,
    options: GpuOptions,
    tuning: Option<(Algorithm, Tuner, Memory)>,
    /// What `prepare` last found ready.
    ready: Option<(Work, Arc<LightCache>)>,
    build_ahead: Option<Arc<LightCache>>,
    /// Kernels for later that failed. They get another try if mining comes to need them.
    postponed: Vec<Kernel>,
    dag_rebuilds: u64,
}

impl Gpu {
    pub fn open(
        card: &Card,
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
            shelf: Shelf::new(&context, options.spare_epochs)?,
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

    /// Makes this card the thread's, for callers that drive several from one thread.
    pub fn enter(&self) -> Result<(), DeviceError> {
        self.context.enter()
    }

    /// Searches one batch and waits for it, for callers that are not mining.
    pub fn search_now(
        &mut self,
        batch: &Batch,
        cache: &Arc<LightCache>,
    ) -> Result<Vec<Found>, DeviceError> {
        self.enter()?;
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

    fn tune_for(&mut self, algorithm: Algorithm) -> Result<(), DeviceError> {
        if self.tuning.as_ref().is_some_and(|tuning| tuning.0 == algorithm) {
            return Ok(());
        }
        let (family, shared) = (algorithm.row().family, self.card.shared_bytes_per_block);
        let mut candidates = Variant::candidates(family, shared, self.options.variant)
            .map_err(DeviceError::Unusable)?;
        let memory =
            Memory::new(&self.options.storage, &self.card, algorithm, self.compiler.nvrtc.version);
        if let Some(known) = memory.recall().filter(|known| candidates.contains(known)) {
            candidates = vec![known];
        }
        self.tuning = Some((algorithm, Tuner::new(&candidates), memory));
        Ok(())
    }

    fn tuner(&self) -> Option<&Tuner> {
        self.tuning.as_ref().map(|tuning| &tuning.1)
    }

    /// The kernels to have at hand for `work`. Mining needs the first two.
    fn wanted(&self, work: &Work) -> Vec<Kernel> {
        let Some(tuner) = self.tuner() else { return Vec::new() };
        let mut wanted = vec![Kernel::Dag, Kernel::search(work, tuner.best())];
        if let Family::ProgPow(params) = work.algorithm.row().family {
            // Where each block has its own program, two blocks can come within one compile.
            let ahead = if params.period == 1 { 2 } else { 1 };
            wanted.extend(
                (1..=ahead).map(|n| Kernel::ProgPow(tuner.best(), params, work.period + n)),
            );
        }
        wanted.extend(tuner.challenger().map(|challenger| Kernel::search(work, challenger)));
        let later =
            wanted.split_off(2).into_iter().filter(|kernel| !self.postponed.contains(kernel));
        wanted.extend(later);
        wanted
    }

    /// Loads a kernel that mining can do without for now, and so survives the failure of.
    fn load_ahead(&mut self, kernel: Kernel) {
        let Err(error) = self.kernels.load(&self.context, kernel) else { return };
        tracing::warn!(
            "{} mines on without a kernel that it wanted for later: {error}",
            self.card.label()
        );
        self.postponed.truncate(3);
        self.postponed.insert(0, kernel);
        if let Some((_, tuner, _)) = &mut self.tuning {
            kernel.variant().into_iter().for_each(|variant| tuner.withdraw(variant));
        }
    }

    fn step_dag(&mut self, at: usize, size: StepSize) -> Result<(), DeviceError> {
        let Some(kernel) = self.kernels.load(&self.context, Kernel::Dag)? else { return Ok(()) };
        let (dag, label) = (&mut self.shelf.dags[at], self.card.label());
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
        self.tune_for(work.algorithm)?;
        let wanted = self.wanted(work);
        self.kernels.want(&wanted);
        let (true, Some(cache)) = (self.shelf.select(work.epoch, cache)?, cache) else {
            return Ok(Readiness::NeedsCache);
        };

        let at = self.shelf.dags.len() - 1;
        if !self.shelf.dags[at].is_built {
            if self.kernels.load(&self.context, Kernel::Dag)?.is_none() {
                return Ok(Readiness::Compiling);
            }
            let progress = self.shelf.dags[at].progress();
            self.step_dag(at, StepSize::long(self.card.multiprocessors))?;
            return Ok(Readiness::BuildingDag(progress));
        }
        if self.kernels.load(&self.context, wanted[1])?.is_none() {
            return Ok(Readiness::Compiling);
        }
        self.ready = Some((*work, cache.clone()));
        Ok(Readiness::Ready)
    }

    fn launch(&mut self, batch: &Batch) -> Result<(), DeviceError> {
        let unprepared = || DeviceError::Failed("a batch came before its work was prepared".into());
        let (Some(tuner), Some(dag)) = (self.tuner(), self.shelf.dags.last()) else {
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
            && let (Some((kernel, size)), Some((work, _))) = (oldest, &self.ready)
            && let (Some(variant), Some((algorithm, tuner, memory))) =
                (kernel.variant(), &mut self.tuning)
            // A cancelled batch, or one between chores, is too much tail.
            && hashed == size
            && !self.shelf.dags.iter().any(Dag::has_task)
            && tuner.record(variant, work.period, hashed, busy)
        {
            memory.remember(tuner.best());
            tracing::info!("{} is tuned for {algorithm}: {}", self.card.label(), tuner.best().name);
        }
        Ok(state)
    }

    fn cancel(&mut self) {
        self.queue.cancel();
    }

    fn has_chores(&self) -> bool {
        let Some((work, _)) = &self.ready else { return false };
        self.build_ahead.is_some()
            || self.shelf.is_due_to_give_way()
            || self.shelf.dags.iter().any(Dag::has_task)
            || self.wanted(work).into_iter().any(|kernel| self.kernels.needs_attention(kernel))
    }

    fn do_chore(&mut self) -> Result<(), DeviceError> {
        let Some((work, _)) = &self.ready else { return Ok(()) };
        let wanted = self.wanted(work);
        self.kernels.want(&wanted);
        if let Some(&kernel) = wanted.iter().find(|kernel| self.kernels.needs_attention(**kernel)) {
            if wanted[..2].contains(&kernel) {
                self.kernels.load(&self.context, kernel)?;
            } else {
                self.load_ahead(kernel);
            }
        } else if let Some(cache) = self.build_ahead.take() {
            self.shelf.allocate_ahead(&cache)?;
        } else if self.shelf.is_due_to_give_way() {
            self.shelf.give_way()?;
        } else if let Some(at) = self.shelf.dags.iter().rposition(Dag::has_task) {
            self.step_dag(at, StepSize::short(self.card.multiprocessors))?;
        }
        Ok(())
    }

    fn build_ahead(&mut self, cache: &Arc<LightCache>) {
        self.build_ahead = Some(cache.clone());
    }

    fn check_dag(&mut self) {
        if let (Some(dag), Some((_, cache))) = (self.shelf.dags.last_mut(), &self.ready) {
            dag.start_pass(cache);
        }
    }

    fn measure_ceiling(&mut self) -> Result<Option<f64>, DeviceError> {
        let (Some(dag), Some((work, _))) = (self.shelf.dags.last(), &self.ready) else {
            return Ok(None);
        };
        let function = self.kernels.load_now(&self.context, Kernel::Ceiling)?;
        ceiling::measure(
            &self.context,
            &function,
            dag,
            work.algorithm.row().family,
            self.card.multiprocessors,
        )
        .map(Some)
    }

    fn details(&self) -> Details {
        let tuning = self.tuner().is_some_and(|tuner| tuner.challenger().is_some());
        let is_loaded = |(work, _): &(Work, _)| {
            self.wanted(work).into_iter().all(|kernel| self.kernels.loaded(kernel).is_some())
        };
        Details {
            is_settling: tuning || self.has_chores() || !self.ready.as_ref().is_some_and(is_loaded),
            variant: self.tuner().map(|tuner| tuner.best().name),
            tuning,
            dag_build: self.shelf.dags.last().filter(|dag| dag.is_built).map(|dag| dag.build_time),
            dag_rebuilds: self.dag_rebuilds,
            usable_bytes: Some(self.shelf.usable_bytes),
        }
    }
}
