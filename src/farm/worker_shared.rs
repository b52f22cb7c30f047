//! Where the supervisor and one worker leave things for each other. Neither waits for the other.

use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use parking_lot::{Condvar, Mutex};

use super::caches::PendingCache;
use super::nonces::Nonces;
use super::verifier::Candidate;
use super::{Policy, Progress, State};
use crate::device::{Details, Readings};
use crate::pow::Job;

/// A worker's place in the farm.
#[derive(Clone)]
pub(super) struct WorkerContext {
    pub index: usize,
    pub label: String,
    /// The percentage of the time to mine.
    pub intensity: u8,
    pub policy: Policy,
    pub shared: Arc<WorkerShared>,
    pub candidates: Sender<Candidate>,
}

/// A job with what it takes to mine it.
pub(super) struct Assignment {
    pub job: Arc<Job>,
    pub nonces: Arc<Nonces>,
    pub cache: PendingCache,
}

#[derive(Clone, Default)]
pub(super) struct WorkerControl {
    /// Only the newest counts.
    pub assignment: Option<Arc<Assignment>>,
    /// The coming epoch's, when it is time to build its DAG.
    pub next_cache: Option<PendingCache>,
    pub paused: bool,
    pub stop: bool,
    pub requests: Requests,
}

/// WorkerControl that are carried out once.
#[derive(Clone, Default)]
pub(super) struct Requests {
    pub check_dag: bool,
    pub measure_ceiling: bool,
    /// The device's hashes are wrong: treat it as having failed.
    pub force_reopen: bool,
}

/// What had to change for a device to take up a new job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SwitchKind {
    Job,
    Period,
    Epoch,
}

#[derive(Clone, Default)]
pub(super) struct WorkerReport {
    /// Rises with every step that the worker takes.
    pub heartbeat: u64,
    pub state: State,
    pub details: Details,
    pub hashing: Option<u64>,
    pub progress: Option<Progress>,
    pub first_hash: Option<Instant>,
    pub faults: u64,
    pub ceiling: Option<Option<f64>>,
    pub events: WorkerEvents,
}

/// The parts of a report that are handed over once.
#[derive(Clone, Default)]
pub(super) struct WorkerEvents {
    /// From reading each job to hashing it.
    pub switches: Vec<(SwitchKind, Duration)>,
    /// Shares that found the verifier's queue full.
    pub overflow: u64,
}

#[derive(Default)]
pub(super) struct WorkerShared {
    /// And whether they have changed since the worker last looked.
    control: Mutex<(WorkerControl, bool)>,
    bell: Condvar,
    pub report: Mutex<WorkerReport>,
    /// The sensors' newest, until the supervisor takes them.
    pub readings: Mutex<Option<Readings>>,
}

impl WorkerShared {
    pub fn update_control(&self, change: impl FnOnce(&mut WorkerControl)) {
        let mut control = self.control.lock();
        change(&mut control.0);
        control.1 = true;
        self.bell.notify_one();
    }

    pub fn take_control(&self) -> WorkerControl {
        let mut control = self.control.lock();
        control.1 = false;
        let requests = take(&mut control.0.requests);
        WorkerControl { requests, ..control.0.clone() }
    }

    /// Sleeps for `time`, or until the control change.
    pub fn wait(&self, time: Duration) {
        let mut control = self.control.lock();
        if !control.1 && !time.is_zero() {
            self.bell.wait_for(&mut control, time);
        }
    }

    pub fn take_report(&self) -> WorkerReport {
        let mut report = self.report.lock();
        let events = take(&mut report.events);
        WorkerReport { events, ..report.clone() }
    }
}
