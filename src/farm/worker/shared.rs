//! Where the supervisor and one worker leave things for each other.
//!
//! Each lock is held only to copy a few fields, and never across a call into the driver. So the
//! supervisor goes on even when the worker is stuck.

use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use parking_lot::{Condvar, Mutex};

use super::caches::PendingCache;
use super::nonces::Nonces;
use super::verifier::Candidate;
use crate::device::{Details, Readings};
use crate::farm::group_id::GroupId;
use crate::farm::{LeftOut, Policy, Progress, State};
use crate::pow::{Epoch, Job, LightCache, Work};

/// Windows rounds a wait on a condition variable up to its timer's tick, but not a plain sleep.
const WINDOWS_TICK: Duration = Duration::from_millis(16);

/// What a worker is built from, besides the means to open its device.
#[derive(Clone)]
pub(in crate::farm) struct WorkerContext {
    /// The device's place in this farm.
    pub index: usize,
    pub label: String,
    /// The percentage of the time to mine. Only the pipeline's copy is kept up to date.
    pub intensity: u8,
    pub left_out: Option<LeftOut>,
    pub policy: Policy,
    pub shared: Arc<WorkerShared>,
    pub candidates: Sender<Candidate>,
}

/// A job with what it takes to mine it.
pub(in crate::farm) struct Assignment {
    /// Where its shares are to go.
    pub group: GroupId,
    pub job: Arc<Job>,
    pub nonces: Arc<Nonces>,
    /// `None` while the job's DAG fits no device.
    pub cache: Option<PendingCache>,
}

impl Assignment {
    /// The light cache, once it has been built.
    pub fn ready_cache(&self) -> Option<&Arc<LightCache>> {
        self.cache.as_ref()?.get()?.as_ref().ok()
    }
}

/// What the supervisor wants of a worker.
#[derive(Clone, Default)]
pub(in crate::farm) struct WorkerControl {
    /// Only the newest counts.
    pub assignment: Option<Arc<Assignment>>,
    /// The coming epoch's, when it is time to build its DAG.
    pub next_cache: Option<PendingCache>,
    pub paused: bool,
    pub stop: bool,
    pub requests: Requests,
}

/// Things to do once. Reading the control clears them.
#[derive(Clone, Default)]
pub(in crate::farm) struct Requests {
    pub check_dag: bool,
    pub measure_ceiling: bool,
    /// The percentage of the time to mine from now on.
    pub new_intensity: Option<u8>,
    /// Work that is about to be assigned, whose kernel should be ready by then.
    pub compile_ahead: Option<Work>,
    /// The device's hashes are wrong: treat it as having failed.
    pub force_reopen: bool,
}

/// What had to change for a device to take up a new job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::farm) enum SwitchKind {
    Job,
    Period,
    Epoch,
}

impl SwitchKind {
    pub fn between(before: &Work, after: &Work) -> SwitchKind {
        if before.epoch != after.epoch {
            SwitchKind::Epoch
        } else if before.period != after.period {
            SwitchKind::Period
        } else {
            SwitchKind::Job
        }
    }
}

/// What a worker says of itself after each step. `DeviceStatus` explains the fields.
#[derive(Clone, Default)]
pub(in crate::farm) struct WorkerReport {
    /// Rises with every step that the worker takes.
    pub heartbeat: u64,
    pub state: State,
    /// The epoch that `State::TooSmall` or `State::NoKernel` is about.
    pub unfit_for: Option<Epoch>,
    pub details: Details,
    pub hashing: Option<u64>,
    pub progress: Option<Progress>,
    pub busy: Duration,
    pub first_hash: Option<Instant>,
    pub faults: u64,
    /// The device has failed, and does not know yet whether that has spoiled the process.
    pub owes_probe: bool,
    pub ceiling: Option<Option<f64>>,
    pub events: WorkerEvents,
}

/// The parts of a report that are handed over once.
#[derive(Clone, Default)]
pub(in crate::farm) struct WorkerEvents {
    /// From reading each job to hashing it.
    pub switches: Vec<(SwitchKind, Duration)>,
    /// Shares that found the verifier's queue full.
    pub overflow: u64,
}

/// The state that the supervisor, one worker and its card's sensor thread all hold.
#[derive(Default)]
pub(in crate::farm) struct WorkerShared {
    control: Mutex<ControlSlot>,
    control_changed: Condvar,
    pub report: Mutex<WorkerReport>,
    /// The sensors' newest, until the supervisor takes them.
    pub readings: Mutex<Option<Readings>>,
    /// Likewise the joules on the card's own counter, and when they were read.
    pub energy_count: Mutex<Option<(f64, Instant)>>,
}

#[derive(Default)]
struct ControlSlot {
    control: WorkerControl,
    /// The value has changed since the worker last looked.
    is_unread: bool,
}

impl WorkerShared {
    /// Changes the control, and wakes the worker.
    pub fn update_control(&self, change: impl FnOnce(&mut WorkerControl)) {
        let mut slot = self.control.lock();
        change(&mut slot.control);
        slot.is_unread = true;
        self.control_changed.notify_one();
    }

    pub fn take_control(&self) -> WorkerControl {
        let mut slot = self.control.lock();
        slot.is_unread = false;
        let requests = take(&mut slot.control.requests);
        WorkerControl { requests, ..slot.control.clone() }
    }

    /// Sleeps for `time`, or until the control changes.
    pub fn wait(&self, time: Duration) {
        let mut slot = self.control.lock();
        if slot.is_unread || time.is_zero() {
            return;
        }
        if cfg!(windows) && time < WINDOWS_TICK {
            drop(slot);
            std::thread::sleep(time);
        } else {
            self.control_changed.wait_for(&mut slot, time);
        }
    }

    pub fn take_report(&self) -> WorkerReport {
        let mut report = self.report.lock();
        let events = take(&mut report.events);
        WorkerReport { events, ..report.clone() }
    }
}
