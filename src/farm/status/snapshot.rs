//! The one snapshot that every view reads. Its JSON form is `/api/status`.
//!
//! Scripts rely on that form, so a field may be added but never renamed or removed. The
//! watchdog reads it back, so each field must survive JSON: no number may be infinite or NaN.

use std::fmt;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize, Serializer};

use super::figures::{Delays, Energy, EnergyCount, Implied, Progress, Rates, Rejections, Shares};
use crate::device::{Details, DeviceError, DeviceId, Identity, Readings};
use crate::farm::{Health, HeatLimits, Pause, Thermostat};
use crate::overclock::{ErrorCounts, SettingsStatus};
use crate::stratum::{NO_KERNEL, PoolState, WaitingBlock};
use crate::version;

/// The whole rig at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Status {
    pub version: String,
    pub commit: Option<String>,
    pub uptime_seconds: f64,
    /// The watchdog fills this in.
    #[serde(skip_deserializing)]
    pub health: Health,
    /// How often the watchdog has replaced the miner process, and why it last did.
    pub restarts: u64,
    pub last_restart: Option<String>,
    /// How many reloads the miner has taken up, which is its configuration's generation.
    pub reloads: u64,
    /// That of the whole rig. The watchdog fills this in, and the next too.
    #[serde(skip_deserializing)]
    pub pause: Option<Pause>,
    #[serde(skip_deserializing)]
    pub energy: Option<Energy>,
    /// In the order of the configuration.
    pub pools: Vec<PoolStatus>,
    pub groups: Vec<GroupStatus>,
    pub pool_switches: u64,
    /// The pool's last message to the operator.
    pub message: Option<String>,
    /// That of the first group that has one.
    pub job: Option<JobStatus>,
    pub epoch_changes: u64,
    pub hashrate: Rates,
    pub implied: Option<Implied>,
    pub watts: Option<f64>,
    pub megahashes_per_joule: Option<f64>,
    pub shares: Shares,
    pub rejections: Rejections,
    pub last_rejection: Option<String>,
    pub share_latency: Option<Delays>,
    pub seconds_since_share: Option<f64>,
    /// The difficulty that the best accepted share would have met.
    pub best_share: Option<f64>,
    pub blocks: u64,
    /// From reading a job to hashing it: with the same program, a new period, and a new epoch.
    pub job_switch: Option<Delays>,
    pub period_switch: Option<Delays>,
    pub epoch_switch: Option<Delays>,
    pub devices: Vec<DeviceStatus>,
    #[serde(skip)]
    pub carried: Carried,
}

/// What the public form leaves out of the rig, and a restart must keep.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Carried {
    /// The pool in use, or last in use. Of several groups', it is the one that was connected last.
    pub last_pool: Option<usize>,
    /// The sum of the accepted shares' difficulties, and of their squares.
    pub work: f64,
    pub work_squared: f64,
    /// The uptime at the first hash.
    pub first_hash: Option<Duration>,
    /// The solo blocks that no node has answered yet.
    pub waiting_blocks: Vec<WaitingBlock>,
    /// The groups from before a reload that are offering some of those.
    pub earlier_groups_with_blocks: Vec<GroupRef>,
    /// No miner answers, so the rest is from the last that did.
    pub is_stale: bool,
    /// The models of the AMD and Intel cards that idle because no `-d` was given. The watchdog
    /// fills this in.
    pub unused_cards: Vec<String>,
}

impl Status {
    /// A status that says nothing but which build this is.
    pub fn of_this_build() -> Status {
        let commit = version::COMMIT.map(String::from);
        Status { version: version::NUMBER.into(), commit, ..Status::default() }
    }

    pub fn device(&self, id: &DeviceId) -> Option<&DeviceStatus> {
        self.devices.iter().find(|device| device.identity.id == *id)
    }

    /// The same device as the one at `place` of a later snapshot. As a rule, it is at that place.
    pub fn same_device(&self, place: usize, later: &DeviceStatus) -> Option<&DeviceStatus> {
        let id = &later.identity.id;
        self.devices
            .get(place)
            .filter(|device| device.identity.id == *id)
            .or_else(|| self.device(id))
    }

    pub fn connected_pool(&self) -> Option<&PoolStatus> {
        self.pools.iter().find(|pool| pool.connected)
    }
}

/// One list of pools, and the devices that mine for it. Both name it in their `group`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct GroupStatus {
    pub name: String,
    /// The place in the status of the pool in use, or last in use.
    pub last_pool: Option<usize>,
    pub pool_switches: u64,
    pub blocks: u64,
    pub job: Option<JobStatus>,
    /// After a reload, the pool that its cards mine on for, since its own give them no work.
    pub earlier_pool: Option<String>,
    /// The next two are the sums over the devices that it has now.
    pub hashrate: Rates,
    pub shares: Shares,
}

/// One pool of a group's list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PoolStatus {
    /// Without login or path.
    pub url: String,
    pub group: String,
    pub algorithm: String,
    /// The rig's name there.
    pub worker: Option<String>,
    /// The first in its list, or the one that the user has preferred since. The others are backups.
    pub first_choice: bool,
    pub connected: bool,
    pub dialect: Option<String>,
    pub state: PoolState,
    /// In words, and as a name for scripts. They stay after the pool has recovered.
    pub last_problem: Option<String>,
    pub last_problem_kind: Option<String>,
    /// How often it has stopped paying while it was being mined.
    pub times_not_paying: u64,
}

impl PoolStatus {
    /// `HOST:PORT`.
    pub fn address(&self) -> &str {
        self.url.rsplit('/').next().unwrap_or_default()
    }

    /// Why it is not being mined, as a clause that starts with its address.
    pub fn trouble(&self) -> String {
        match &self.last_problem {
            Some(problem) if self.last_problem_kind.as_deref() == Some(NO_KERNEL) => {
                format!("{} cannot be mined here: {problem}", self.address())
            }
            Some(problem) => format!("{} failed: {problem}", self.address()),
            None => format!("{} is not ready yet", self.address()),
        }
    }
}

/// The job that is being mined.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct JobStatus {
    pub algorithm: String,
    pub height: Option<u64>,
    pub epoch: u32,
    /// Hashes per share.
    pub difficulty: f64,
    pub dag_bytes: u64,
}

/// One device. Its counts are since the start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DeviceStatus {
    #[serde(flatten)]
    pub identity: Identity,
    /// With none, it is idle.
    pub group: Option<String>,
    #[serde(serialize_with = "by_name", skip_deserializing)]
    pub state: State,
    /// The cause of a fault or a pause.
    pub reason: Option<String>,
    /// Whether no driver lists it.
    pub missing: bool,
    /// A pause holds even while a fault is the card's state.
    pub paused_by_user: bool,
    /// After a reload, it still gets its jobs from the pool that it had before.
    pub on_earlier_pool: bool,
    pub hashrate: Rates,
    pub hashes: u64,
    pub megahashes_per_joule: Option<f64>,
    pub shares: Shares,
    /// Results that the CPU found right and wrong, samples included.
    pub verified: u64,
    pub wrong: u64,
    pub faults: u64,
    pub dag_rebuilds: u64,
    pub variant: Option<String>,
    #[serde(flatten)]
    pub readings: Readings,
    /// The card's power limit, clocks and fan. The watchdog fills this in, and the next two.
    pub settings: SettingsStatus,
    /// One that was asked for this card alone.
    #[serde(skip_deserializing)]
    pub pause: Option<Pause>,
    #[serde(skip_deserializing)]
    pub energy: Option<Energy>,
    /// The first height whose DAG does not fit, and the time until then.
    pub outgrown_at_height: Option<u64>,
    pub outgrown_in_seconds: Option<f64>,
    #[serde(skip)]
    pub carried: DeviceCarried,
    #[serde(skip)]
    pub details: Details,
    /// The serial of the job that it has been seen to hash.
    #[serde(skip)]
    pub hashing: Option<u64>,
    #[serde(skip)]
    pub progress: Option<Progress>,
    #[serde(skip)]
    pub first_hash: Option<Instant>,
    /// `Some` once it has been asked for and measured, or found unmeasurable.
    #[serde(skip)]
    pub ceiling: Option<Option<f64>>,
}

/// What the public form leaves out of a device, and a restart must keep.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DeviceCarried {
    pub heat: HeatLimits,
    pub thermostat: Thermostat,
    /// If the process must be replaced now, this card may be the cause.
    pub is_suspect: bool,
    /// The group whose jobs it gets. After a reload, that need not be its own.
    pub mines_for: Option<GroupRef>,
    /// Which of its temperature limits cannot be watched, as the end of "GPU0 is".
    pub unwatched: Option<String>,
    /// The percentage of the time to mine.
    pub intensity: u8,
    /// The job that it is to mine.
    pub workload: Option<Workload>,
    /// The card's own time for its `hashes`, without rests, waits and DAG builds.
    pub busy: Duration,
    /// The card is tuning, or has work on the side, and so is not at its full speed.
    pub is_distracted: bool,
    pub energy_count: Option<EnergyCount>,
}

/// All of a job that has a lasting effect on a card's rate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Workload {
    pub algorithm: String,
    pub dag_bytes: u64,
}

/// One group of one configuration.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct GroupRef {
    pub generation: u64,
    pub name: String,
}

impl DeviceStatus {
    /// The counts that can tell of offsets that are too high.
    pub fn error_counts(&self) -> ErrorCounts {
        ErrorCounts { wrong_results: self.wrong, faults: self.faults + self.dag_rebuilds }
    }

    pub(in crate::farm) fn pause_reason(&self) -> Option<&'static str> {
        if self.carried.thermostat.is_too_hot {
            Some("too hot")
        } else if self.paused_by_user {
            Some("by request")
        } else {
            None
        }
    }

    /// Sets the state, and the reason that goes with it.
    pub(in crate::farm) fn set_state(&mut self, state: State) {
        self.reason = match &state {
            State::Paused => self.pause_reason().map(Into::into),
            state => state.error().map(ToString::to_string),
        };
        self.missing = state.is_missing();
        self.state = state;
    }
}

fn by_name<S: Serializer>(state: &State, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(state.name())
}

/// What a device is doing. A number is the fraction done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum State {
    #[default]
    Starting,
    /// There is no job.
    Idle,
    BuildingCache(f32),
    Compiling,
    BuildingDag(f32),
    Mining,
    OutOfNonces,
    Paused,
    /// The card lacks a setting without which it must not mine.
    Held(DeviceError),
    TooSmall(DeviceError),
    /// The card cannot mine the job's algorithm, though it can mine others.
    NoKernel(DeviceError),
    /// The card's worker has not come back from a call into the driver.
    Stalled,
    Recovering(DeviceError),
    /// The card has spoiled earlier processes, and waits for another try.
    LeftOut(DeviceError),
    /// The card will not be tried again in this process.
    SetAside(DeviceError),
}

impl State {
    pub fn name(&self) -> &'static str {
        match self {
            State::Starting => "starting",
            State::Idle => "idle",
            State::BuildingCache(_) => "building_cache",
            State::Compiling => "compiling",
            State::BuildingDag(_) => "building_dag",
            State::Mining => "mining",
            State::OutOfNonces => "out_of_nonces",
            State::Paused => "paused",
            State::Held(_) => "waiting_for_settings",
            State::TooSmall(_) => "too_small",
            State::NoKernel(_) => "no_kernel",
            State::Stalled => "stalled",
            State::Recovering(_) => "recovering",
            State::LeftOut(_) | State::SetAside(_) => "set_aside",
        }
    }

    pub fn error(&self) -> Option<&DeviceError> {
        match self {
            State::Held(error)
            | State::TooSmall(error)
            | State::NoKernel(error)
            | State::Recovering(error)
            | State::LeftOut(error)
            | State::SetAside(error) => Some(error),
            _ => None,
        }
    }

    /// Whether only a new process can get it mining again.
    pub fn needs_restart(&self) -> bool {
        matches!(self, State::SetAside(DeviceError::NeedsRestart(_)))
    }

    /// Whether the driver did not list it, as far as this process is concerned.
    pub fn is_missing(&self) -> bool {
        matches!(self, State::SetAside(DeviceError::Missing(_)))
    }

    /// Whether it is sound, and only waits for a job that it can mine.
    pub fn is_unfit(&self) -> bool {
        matches!(self, State::TooSmall(_) | State::NoKernel(_))
    }

    pub fn is_faulty(&self) -> bool {
        *self == State::Stalled || self.error().is_some()
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            State::BuildingCache(done) => f.pad(&format!("cache {:.0}%", 100.0 * done)),
            State::BuildingDag(done) => f.pad(&format!("DAG {:.0}%", 100.0 * done)),
            State::LeftOut(_) | State::SetAside(_) => f.pad("disabled"),
            other => f.pad(&other.name().replace('_', " ")),
        }
    }
}
