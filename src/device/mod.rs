//! Things that search nonces: GPUs, and the CPU behind the same trait.
//!
//! The farm sees only [`Device`]. `gpu` implements it once for every kind of card, over a runtime:
//! `cuda`, `opencl`, or `host` in tests. What a device finds is a claim, which its user must check.

mod build_pool;
mod controls;
mod cpu;
pub(crate) mod cuda;
pub(crate) mod gpu;
#[cfg(test)]
pub(crate) mod host;
mod hwmon;
mod identity;
pub(crate) mod opencl;
mod pci;
mod power_meter;
mod rig_sensors;
mod sensors;
mod stay_awake;
mod storage;
pub(crate) mod sysfs;
mod time_limit;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use build_pool::{BuildPool, Pending};
pub(crate) use controls::{Change, ControlError, Controls, Knob};
pub(crate) use cpu::Cpu;
pub(crate) use gpu::{Layout, Variant, VariantOnModel, VariantTrial, VariantWatch};
pub(crate) use identity::{DeviceId, Identity, Vendor};
pub(crate) use pci::PciAddress;
pub(crate) use rig_sensors::RigSensors;
pub(crate) use sensors::{BY_OVERHEATING, BY_POWER_LIMIT, BY_TEMPERATURE, Sensors};
pub(crate) use stay_awake::stay_awake;
pub(crate) use storage::Storage;
pub(crate) use time_limit::TimeLimited;

use crate::pow::{Hashes, LightCache, Target, Work};
use crate::units::Bytes;

type Result<T, E = DeviceError> = std::result::Result<T, E>;

/// The most nonces in one batch. The kernels count them in 31 bits.
pub(crate) const MAX_BATCH: u32 = 1 << 30;

/// Nonces to try. They do not wrap round.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Batch {
    pub work: Work,
    pub first_nonce: u64,
    pub size: u32,
    /// A device may also report hashes that match it only in their top 64 bits.
    pub target: Target,
}

/// A device's claim that a nonce has these hashes. Check it with [`Work::hash`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    /// The nonce.
    pub nonce: u64,
    /// What the device says it hashes to.
    pub hashes: Hashes,
}

/// Where a launched batch stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum BatchState {
    Queued,
    Running,
    /// `hashed` falls short of the batch's size if it was cancelled. `busy` is the device's time.
    Done {
        hashed: u32,
        busy: Duration,
    },
}

/// Whether a device can search some work, or what it is waiting for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Readiness {
    Ready,
    NeedsCache,
    Compiling,
    /// The fraction done.
    BuildingDag(f32),
    /// The card's clocks and limits do not suit the work yet.
    NeedsSettings,
}

/// How a device likes to be driven.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pace {
    /// The sleep between polls of a running batch, and so the most that a result waits.
    pub poll: Duration,
    /// The sleep while a batch is about to start or to be cancelled.
    pub quick_poll: Duration,
    /// Hashes per second to size the first batch by.
    pub guessed_rate: f64,
    /// A limit for a device whose batches cannot be cancelled, since a new job waits for them.
    pub longest_batch: Duration,
}

/// What a device can say about itself while it works.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Details {
    pub variant: Option<&'static str>,
    pub layout: Option<Layout>,
    pub tuning: bool,
    /// The device is not yet at full speed: it needs maintenance, or is still tuning.
    pub is_warming_up: bool,
    /// The search also builds the next DAG, and is slower for that.
    pub has_side_build: bool,
    /// The device's time for the DAG in use, without cache, compile or check.
    pub dag_build: Option<Duration>,
    pub dag_rebuilds: u64,
    /// The most memory that it could give to an epoch.
    pub usable_bytes: Option<u64>,
}

/// Why a device cannot do what it was asked. The text gives the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum DeviceError {
    /// The DAG does not fit.
    #[error(
        "the DAG does not fit: it needs {} and {} are free, {} MiB too few; \
         close other programs that use the card, or mine a coin with a smaller DAG",
        Bytes(*.needed),
        Bytes(*.free),
        .needed.saturating_sub(*.free).div_ceil(1 << 20)
    )]
    TooSmall {
        /// Bytes for the DAG and the light cache.
        needed: u64,
        /// Bytes that the card has to give.
        free: u64,
    },
    /// The driver, the compiler or the card is missing or unsuitable. Trying again will not help.
    #[error("{0}")]
    Unusable(String),
    /// The driver does not list the card. Trying again in this process will not help.
    #[error("{0}")]
    Missing(String),
    /// Something went wrong that opening the device again may cure.
    #[error("{0}")]
    Failed(String),
    /// CUDA keeps an earlier error until the process ends.
    #[error("{0}")]
    NeedsRestart(String),
    /// The card has no kernel for this algorithm. It can mine others.
    #[error("{0}")]
    Unsupported(String),
}

/// A queue of batches, driven from one thread. No call waits for more than a moment.
///
/// `prepare`, `maintain` and `measure_ceiling` need the queue empty: on a GPU, loading a
/// kernel or freeing memory waits for every kernel that is running.
pub(crate) trait Device {
    fn pace(&self) -> Pace;

    /// Takes a step towards being able to search `work`. Call it until it says `Ready`.
    /// Some steps need no light cache, so they can be taken while that is still being built.
    fn prepare(
        &mut self,
        work: &Work,
        cache: Option<&Arc<LightCache>>,
    ) -> Result<Readiness, DeviceError>;

    /// Queues a batch of the work last prepared. At most two may be queued.
    fn launch(&mut self, batch: &Batch) -> Result<(), DeviceError>;

    /// Looks at the oldest batch, and adds its new results to `found`. `Done` removes it.
    fn poll(&mut self, found: &mut Vec<Found>) -> Result<BatchState, DeviceError>;

    /// Makes the queued batches end early. They must still be polled until they are done.
    fn cancel(&mut self);

    /// Whether there is work on the side: a kernel to load, or a DAG to check or build ahead.
    fn needs_maintenance(&self) -> bool {
        false
    }

    /// Does a millisecond or two of that work. `prepare` must follow before the next launch.
    fn maintain(&mut self) -> Result<(), DeviceError> {
        Ok(())
    }

    /// Whether `prepare` for this work, or the maintenance after it, may write to a DAG.
    fn has_dag_to_build(&self, _work: &Work) -> bool {
        false
    }

    /// Asks for this epoch's DAG to be built as maintenance, if memory allows.
    fn build_ahead(&mut self, _cache: &Arc<LightCache>) {}

    /// Gives up whatever holds a light cache in the host's memory, which has run short. Call it
    /// only after `prepare` has said `NeedsCache`.
    fn release_light_caches(&mut self) {}

    /// Asks for the kernel of work that may come soon to be made ready, as maintenance.
    fn compile_ahead(&mut self, _work: &Work) {}

    /// Asks for the DAG in use to be checked as maintenance, and rebuilt if it is damaged.
    fn check_dag(&mut self) {}

    /// Says that the device rests between batches, so that what it measures is not to be stored.
    fn note_throttled(&mut self) {}

    /// The hashes per second that the memory would allow for the work last prepared.
    fn measure_ceiling(&mut self) -> Result<Option<f64>, DeviceError> {
        Ok(None)
    }

    fn details(&self) -> Details {
        Details::default()
    }
}

/// Opens a device, on the thread that will drive it. It is called again after a fault.
pub(crate) type Opener = Box<dyn FnMut() -> Result<Box<dyn Device>, DeviceError> + Send>;

/// What a card's sensors say. Any reading may be missing.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Readings {
    pub core_celsius: Option<u32>,
    pub memory_celsius: Option<u32>,
    pub fan_percent: Option<u32>,
    pub watts: Option<f64>,
    pub core_mhz: Option<u32>,
    pub memory_mhz: Option<u32>,
    pub throttled_by: Vec<String>,
}
