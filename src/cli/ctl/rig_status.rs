//! The parts of `/api/status` that `ctl` goes by.
//!
//! A rig may run an earlier release or a later one, so this has types of its own. It may also be no
//! warpick at all: each text is made safe as it is read, and a figure that cannot be true is dropped.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::farm::{Level, Pause};
use crate::text::printable;

/// Above any rig's hashrate, watts or cost.
const GREATEST_FIGURE: f64 = 1e13;

#[derive(Deserialize)]
pub(super) struct RigStatus {
    pub version: Text,
    pub worker: Text,
    pub health: Health,
    pub hashrate: Rates,
    #[serde(default)]
    pub watts: Figure,
    pub energy: Option<Energy>,
    pub pause: Option<Pause>,
    /// `None` from a release that has no timed or lasting pause.
    pub reloads: Option<u64>,
    pub groups: Vec<Group>,
    pub pools: Vec<Pool>,
    pub devices: Vec<Device>,
}

#[derive(Deserialize)]
pub(super) struct Health {
    pub level: Level,
    pub summary: Text,
}

#[derive(Deserialize)]
pub(super) struct Rates {
    #[serde(rename = "10s")]
    pub now: Figure,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub(super) struct Energy {
    pub today_kwh: Figure,
    pub total_kwh: Figure,
    pub today_cost: Figure,
    pub total_cost: Figure,
}

#[derive(Deserialize)]
pub(super) struct Group {
    pub name: Text,
    pub hashrate: Rates,
    pub job: Option<Job>,
}

#[derive(Deserialize)]
pub(super) struct Job {
    pub algorithm: Text,
}

#[derive(Deserialize)]
pub(super) struct Pool {
    pub url: Text,
    pub group: Text,
    pub first_choice: bool,
    pub state: Text,
    pub last_problem: Option<Text>,
}

#[derive(Deserialize)]
pub(super) struct Device {
    pub group: Option<Text>,
    pub state: Text,
    pub paused_by_user: bool,
    #[serde(default)]
    pub on_earlier_pool: bool,
    #[serde(default)]
    pub missing: bool,
}

/// Text that cannot steer a terminal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String")]
pub(super) struct Text(pub String);

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(from = "Option<f64>")]
pub(super) struct Figure(pub Option<f64>);

impl From<String> for Text {
    fn from(text: String) -> Text {
        Text(printable(&text))
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl From<Option<f64>> for Figure {
    fn from(value: Option<f64>) -> Figure {
        Figure(value.filter(|value| (0.0..GREATEST_FIGURE).contains(value)))
    }
}

impl Device {
    pub fn is_mining(&self) -> bool {
        self.state.0 == "mining"
    }
}

impl Pool {
    /// Whether `name` is its URL, its `HOST:PORT` or its `HOST`.
    pub fn is_called(&self, name: &str) -> bool {
        let address = self.url.0.rsplit('/').next().unwrap_or_default();
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        [&self.url.0, address, host].iter().any(|own| own.eq_ignore_ascii_case(name))
    }
}

impl RigStatus {
    /// Whether it earns, or has been told not to.
    pub fn is_well(&self) -> bool {
        self.health.level.is_working() || self.health.level == Level::Paused
    }

    /// `Err` says what still keeps a group from mining for its first choice. A paused card needs only
    /// to have that pool's work, and a missing one says nothing of any pool.
    pub fn check_first_choices(&self) -> Result<(), String> {
        let present = self.devices.iter().filter(|card| !card.missing);
        if present.clone().all(|card| card.group.is_none()) {
            return Err(self.health.summary.to_string());
        }
        for pool in self.pools.iter().filter(|pool| pool.first_choice) {
            let is_member = |card: &&Device| card.group.as_ref() == Some(&pool.group);
            let cards: Vec<_> = present.clone().filter(is_member).collect();
            if cards.is_empty() {
                continue;
            }
            let has_job = self.groups.iter().any(|own| own.name == pool.group && own.job.is_some());
            if pool.state.0 != "mining" || !has_job {
                let cause =
                    pool.last_problem.as_ref().map_or("it has given no job", |text| &text.0);
                return Err(format!("{} is not mined: {cause}", pool.url));
            }
            let have_moved = cards.iter().all(|card| !card.on_earlier_pool);
            let are_paused = cards.iter().all(|card| card.paused_by_user);
            if !(have_moved && (are_paused || cards.iter().any(|card| card.is_mining()))) {
                return Err(format!(
                    "the cards do not mine for {}: {}",
                    pool.url, self.health.summary
                ));
            }
        }
        Ok(())
    }
}
