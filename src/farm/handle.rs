//! All that the views and the commands get of a running farm.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, watch};

use super::Status;

/// What a farm can be told. Callers must check that the device or pool exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Control {
    /// One device, by its place in the status, or all.
    SetPaused(Option<usize>, bool),
    PreferPool(usize),
    MeasureCeiling,
    Stop,
}

/// The way to watch and steer a farm.
#[derive(Clone)]
pub(crate) struct Handle {
    pub status: watch::Receiver<Arc<Status>>,
    pub controls: mpsc::Sender<Control>,
}

impl Handle {
    pub fn snapshot(&self) -> Arc<Status> {
        self.status.borrow().clone()
    }
}
