//! One DAG on a card, built and then checked in slices so that nothing waits long for it.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::abi::Slice;
use super::driver::{Buffer, Context, Function};
use crate::device::DeviceError;
use crate::pow::{Epoch, LightCache};

/// The check recomputes one node in this many. Even on the smallest DAG, damage to 0.01% of the
/// items then shows 27 times on average. A prime falls in step with no pattern of addresses.
const CHECK_STRIDE: u32 = 31;
/// Damage to fewer nodes than this spoils under 0.3% of the hashes. An overclocked card might
/// never do better, and would then never mine.
const TOLERATED_DAMAGE: f64 = 1e-5;
const MAX_FAILED_CHECKS: u32 = 3;

/// How much one step may do.
#[derive(Clone, Copy)]
pub(super) struct StepSize {
    upload_bytes: usize,
    nodes: u32,
}

impl StepSize {
    /// About 50 ms, for when mining waits for this DAG.
    pub fn long(multiprocessors: u32) -> StepSize {
        StepSize { upload_bytes: 32 << 20, nodes: 32_768 * multiprocessors }
    }

    /// About 1 ms, for between batches: one wave of resident threads.
    pub fn short(multiprocessors: u32) -> StepSize {
        StepSize { upload_bytes: 2 << 20, nodes: 512 * multiprocessors }
    }
}

pub(super) struct Dag {
    pub epoch: Epoch,
    pub nodes: Buffer,
    light: Buffer,
    mismatches: Buffer,
    task: Option<Task>,
    pub is_built: bool,
    pub build_time: Duration,
    failed_checks: u32,
    context: Rc<Context>,
}

/// A pass over the DAG, which builds it or, once it is built, checks it. Each starts from a
/// fresh copy of the light cache: a damaged copy would agree with the DAG made from it.
struct Task {
    cache: Arc<LightCache>,
    uploaded: usize,
    next_node: u32,
}

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Continues,
    Built,
    /// The fraction of the sample that was wrong.
    Checked {
        damage: f64,
        rebuilding: bool,
    },
}

impl Dag {
    pub fn allocate(context: &Rc<Context>, cache: &Arc<LightCache>) -> Result<Dag, DeviceError> {
        let epoch = cache.epoch();
        let mut dag = Dag {
            epoch,
            mismatches: Buffer::new(context, 4)?,
            light: Buffer::new(context, epoch.cache_bytes())?,
            nodes: Buffer::new(context, epoch.dag_bytes())?,
            task: None,
            is_built: false,
            build_time: Duration::ZERO,
            failed_checks: 0,
            context: context.clone(),
        };
        dag.start_pass(cache);
        Ok(dag)
    }

    /// Starts a pass, unless one is under way.
    pub fn start_pass(&mut self, cache: &Arc<LightCache>) {
        assert_eq!(cache.epoch(), self.epoch);
        self.task.get_or_insert_with(|| Task { cache: cache.clone(), uploaded: 0, next_node: 0 });
    }

    pub fn has_task(&self) -> bool {
        self.task.is_some()
    }

    pub fn progress(&self) -> f32 {
        self.task.as_ref().map_or(1.0, |task| task.next_node as f32 / self.epoch.dag_nodes() as f32)
    }

    /// `kernel` is `Kernel::Dag`.
    #[expect(unsafe_code)]
    pub fn step(&mut self, kernel: &Function, size: StepSize) -> Result<Step, DeviceError> {
        let Some(task) = &mut self.task else { return Ok(Step::Continues) };
        if let Some(piece) = task.cache.bytes()[task.uploaded..].chunks(size.upload_bytes).next() {
            self.light.write(task.uploaded as u64, piece)?;
            task.uploaded += piece.len();
            self.mismatches.clear()?;
            return Ok(Step::Continues);
        }

        let (dag, light) = (self.nodes.address, self.light.address);
        let mut slice = Slice::build(self.epoch, dag, light, task.next_node, size.nodes);
        if self.is_built {
            slice = slice.checking(self.epoch, CHECK_STRIDE, self.mismatches.address);
        }
        let started = Instant::now();
        // SAFETY: the slice is dag.cu's parameter. It stays within the epoch's nodes, and the
        // buffers were sized for that epoch.
        unsafe { kernel.launch(slice.count.div_ceil(kernel.block_threads), slice) }?;
        self.context.wait()?;
        if !self.is_built {
            self.build_time += started.elapsed();
        }
        task.next_node = slice.end();
        if task.next_node < self.epoch.dag_nodes() {
            return Ok(Step::Continues);
        }

        (task.uploaded, task.next_node) = (0, 0);
        if self.is_built {
            return self.judge();
        }
        self.is_built = true;
        Ok(Step::Built)
    }

    fn judge(&mut self) -> Result<Step, DeviceError> {
        let sampled = self.epoch.dag_nodes().div_ceil(CHECK_STRIDE);
        let damage = f64::from(self.mismatches.read::<u32>(0)?) / f64::from(sampled);
        let rebuilding = damage > TOLERATED_DAMAGE;
        if rebuilding {
            self.failed_checks += 1;
            (self.is_built, self.build_time) = (false, Duration::ZERO);
        } else {
            (self.task, self.failed_checks) = (None, 0);
        }
        if self.failed_checks >= MAX_FAILED_CHECKS {
            return Err(DeviceError::Failed(format!(
                "the DAG came out damaged {MAX_FAILED_CHECKS} times; lower the card's memory clock"
            )));
        }
        Ok(Step::Checked { damage, rebuilding })
    }
}
