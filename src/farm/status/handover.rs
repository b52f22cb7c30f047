//! A snapshot on its way between processes, and what becomes of it while no farm runs.
//!
//! The last snapshot of one miner process is all that the next needs to go on counting. Whatever
//! `/api/status` shows crosses by itself. Any other field crosses only if it is in `carried`.

use serde::{Deserialize, Serialize};

use crate::device::DeviceId;
use crate::farm::{Carried, DeviceCarried, DeviceStatus, Rates, State, Status};
use crate::stratum::PoolState;

/// A `Status` with the parts that its public JSON form leaves out.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Handover {
    status: Status,
    carried: Carried,
    /// The public form has only the name of each state.
    devices: Vec<(State, DeviceCarried)>,
}

impl From<Status> for Handover {
    fn from(status: Status) -> Handover {
        let pack = |device: &DeviceStatus| (device.state.clone(), device.carried.clone());
        let devices = status.devices.iter().map(pack).collect();
        Handover { carried: status.carried.clone(), devices, status }
    }
}

impl From<Handover> for Status {
    fn from(handover: Handover) -> Status {
        let mut status = Status { carried: handover.carried, ..handover.status };
        for (device, packed) in status.devices.iter_mut().zip(handover.devices) {
            (device.state, device.carried) = packed;
        }
        status
    }
}

impl Status {
    /// The cards that may be why the farm needs a new process.
    pub fn suspects(&self) -> Vec<DeviceId> {
        let suspects = self.devices.iter().filter(|device| device.carried.is_suspect);
        suspects.map(|device| device.identity.id.clone()).collect()
    }

    /// Moves the clock on, with nothing else changed.
    pub fn advance_to(&mut self, uptime_seconds: f64) {
        let passed = (uptime_seconds - self.uptime_seconds).max(0.0);
        self.uptime_seconds = uptime_seconds;
        if let Some(seconds) = &mut self.seconds_since_share {
            *seconds += passed;
        }
    }

    /// Whether anything has changed since `earlier` that time alone would not change.
    pub fn has_news_since(&self, earlier: &Status) -> bool {
        let at_that_time = Status {
            uptime_seconds: earlier.uptime_seconds,
            seconds_since_share: earlier.seconds_since_share,
            implied: earlier.implied,
            ..self.clone()
        };
        at_that_time != *earlier
    }

    /// For when the farm's process has stopped answering.
    pub fn show_stalled(&mut self) {
        self.show_no_hashing();
        for device in &mut self.devices {
            device.set_state(State::Stalled);
        }
    }

    /// For when the farm's process has ended. The verdicts that it waited for will never come.
    pub fn show_ended(&mut self) {
        self.show_no_hashing();
        self.job = None;
        self.shares.give_up_pending();
        for group in &mut self.groups {
            group.job = None;
            group.shares.give_up_pending();
        }
        for pool in &mut self.pools {
            pool.connected = false;
            pool.state = PoolState::Standby;
        }
        for device in &mut self.devices {
            device.shares.give_up_pending();
            device.carried.is_suspect = false;
            if let Some(error) = device.state.error().filter(|_| device.state.needs_restart()) {
                device.set_state(State::Recovering(error.clone()));
            } else if device.state.error().is_none() && device.state != State::Paused {
                device.set_state(State::Starting);
            }
        }
    }

    fn show_no_hashing(&mut self) {
        self.carried.is_stale = true;
        let stopped = |rates: Rates| Rates { ten_seconds: Some(0.0), ..rates };
        self.hashrate = stopped(self.hashrate);
        self.megahashes_per_joule = None;
        for group in &mut self.groups {
            group.hashrate = stopped(group.hashrate);
        }
        for device in &mut self.devices {
            device.hashrate = stopped(device.hashrate);
            device.megahashes_per_joule = None;
        }
    }
}
