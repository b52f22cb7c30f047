//! What a farm is started with, and what can be changed while it runs.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Caches, GroupRef, HeatLimits, Pauses, Policy, PoolStatus, Status};
use crate::device::{DeviceId, Identity, Opener};
use crate::overclock::Gate;
use crate::stratum::Client;

/// Everything that one farm needs. There must be at least one group and one device.
pub(crate) struct FarmSetup {
    pub groups: Vec<GroupSetup>,
    pub devices: Vec<DeviceSetup>,
    pub caches: Caches,
    pub policy: Policy,
    pub resume: Resume,
}

/// One list of pools.
pub(crate) struct GroupSetup {
    pub name: String,
    /// That of the configuration which the pools are from.
    pub generation: u64,
    pub client: Client,
    /// The client's pools, in the same order.
    pub pools: Vec<PoolStatus>,
}

/// One device as the farm is given it: not yet opened.
pub(crate) struct DeviceSetup {
    pub identity: Identity,
    pub open: Opener,
    /// The place of its group. With none, it is idle.
    pub group: Option<usize>,
    /// The percentage of the time to mine.
    pub intensity: u8,
    pub heat: HeatLimits,
    /// For a GPU that is there. It has sensors, and it may have to wait for its settings.
    pub gate: Option<Gate>,
}

/// A running farm's new settings.
pub(crate) struct Update {
    pub generation: u64,
    /// Every group that there is to be. Never empty.
    pub groups: Vec<GroupUpdate>,
    /// One for each device.
    pub devices: Vec<DeviceUpdate>,
}

pub(crate) enum GroupUpdate {
    /// The farm's group of this name goes on as it is.
    Keep(String),
    /// The group takes the place of the group of its name, if there is one.
    Start(GroupSetup),
}

impl GroupSetup {
    pub fn reference(&self) -> GroupRef {
        GroupRef { generation: self.generation, name: self.name.clone() }
    }
}

impl GroupUpdate {
    pub(super) fn name(&self) -> &str {
        match self {
            GroupUpdate::Keep(name) | GroupUpdate::Start(GroupSetup { name, .. }) => name,
        }
    }
}

/// The parts of a `DeviceSetup` that can change.
pub(crate) struct DeviceUpdate {
    pub id: DeviceId,
    pub group: Option<usize>,
    pub intensity: u8,
    pub heat: HeatLimits,
}

/// What a farm takes over from the one in the process before it. The default is a first start.
#[derive(Default)]
pub(crate) struct Resume {
    /// The last snapshot, with no share pending and its clock moved on to now.
    pub earlier: Status,
    pub pauses: Pauses,
    pub left_out: Vec<LeftOut>,
    /// The pools that some devices were still mining for, since their own had no work after a
    /// reload.
    pub earlier_groups: Vec<GroupSetup>,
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

/// A card that is not to be opened yet, because of its faults in earlier processes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LeftOut {
    pub device: DeviceId,
    pub wait: Duration,
    pub reason: String,
}
