//! All that the views and the commands get of a running farm.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, watch};

use super::{Pause, Status};
use crate::device::{DeviceError, DeviceId};

/// What a farm can be told. A device or a pool that it does not have is ignored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Control {
    /// One device, or all.
    Pause(Option<DeviceId>, Pause),
    Resume(Option<DeviceId>),
    PreferPool(usize),
    MeasureCeiling,
    Stop,
}

impl Control {
    /// A pause with no end, or a resume.
    pub fn set_paused(device: Option<DeviceId>, is_paused: bool) -> Control {
        if is_paused { Control::Pause(device, Pause::default()) } else { Control::Resume(device) }
    }
}

/// Why the farm stopped.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum StopReason {
    Stopped,
    LoginRefused(String),
    /// No pool can be mined as the user has asked.
    Unsupported(String),
    OutOfPools,
    /// This device's error, which either needs a restart or has left no device to mine.
    Device(String, DeviceError),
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
