//! What a farm is started with.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Caches, HeatLimits, Policy, PoolStatus, Status};
use crate::device::{Identity, Opener};
use crate::overclock::CardGuard;
use crate::stratum::Client;

/// Everything that one farm needs. There must be at least one device.
pub(crate) struct FarmSetup {
    pub client: Client,
    /// The client's pools, in the same order.
    pub pools: Vec<PoolStatus>,
    pub devices: Vec<DeviceSetup>,
    pub caches: Caches,
    pub policy: Policy,
    pub resume: Resume,
}

/// One device as the farm is given it: not yet opened.
pub(crate) struct DeviceSetup {
    pub identity: Identity,
    pub open: Opener,
    /// The percentage of the time to mine.
    pub intensity: u8,
    pub heat: HeatLimits,
    /// For a card whose power limit, clocks and fans can be set.
    pub settings: Option<CardGuard>,
}

/// What a farm takes over from the one in the process before it. The default is a first start.
/// Devices are matched by their place in the status.
#[derive(Default)]
pub(crate) struct Resume {
    /// The last snapshot, with no share pending and its clock moved on to now.
    pub earlier: Status,
    pub pauses: Pauses,
    pub left_out: Vec<LeftOut>,
}

impl Resume {
    /// Allows for the time that passes before the farm starts.
    pub fn advance_by(&mut self, time: Duration) {
        self.earlier.advance_to(self.earlier.uptime_seconds + time.as_secs_f64());
        for card in &mut self.left_out {
            card.wait = card.wait.saturating_sub(time);
        }
    }
}

/// The pauses that the user has asked for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Pauses {
    /// The last word on all devices, and what has been said of single ones since.
    all: bool,
    single: BTreeMap<usize, bool>,
}

impl Pauses {
    /// `None` is every device.
    pub fn set(&mut self, device: Option<usize>, paused: bool) {
        match device {
            Some(device) => {
                self.single.insert(device, paused);
            }
            None => *self = Pauses { all: paused, single: BTreeMap::new() },
        }
    }

    pub fn is_paused(&self, device: usize) -> bool {
        self.single.get(&device).copied().unwrap_or(self.all)
    }
}

/// A card that is not to be opened yet, because of its faults in earlier processes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LeftOut {
    pub device: usize,
    pub wait: Duration,
    pub reason: String,
}
