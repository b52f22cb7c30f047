//! The one verdict on the rig, which the dashboards, `/health`, the log and the hooks all show.
//!
//! ```text
//! snapshot ─▶ cards, speed, last_hour ─▶ rules ─▶ findings ─▶ ledger ─▶ problems, and their events
//! ```
//!
//! The [`Judge`] lives in the watchdog, so it remembers what happened before a restart. It is given
//! every snapshot, and has no clock but their uptime. `cards`, `speed` and `last_hour` keep what
//! one snapshot cannot show. The `rules` say what is wrong now, and the `ledger` gives each such
//! `finding` its beginning and its end. A new kind of problem needs only a rule.

mod cards;
mod finding;
mod last_hour;
mod ledger;
mod rules;
mod speed;

#[cfg(test)]
mod tests;

use chrono::{Local, TimeZone};

use super::wording::cards_are;
use crate::farm::{DeviceStatus, Health, Level, State, Status};
use crate::text::printable;
use cards::CardWatch;
use last_hour::LastHour;
use ledger::{Ledger, SECONDS_TO_SETTLE};
use rules::Evidence;
use speed::Speeds;

/// A rig that has been hashing is still well while it builds a DAG for this long. Some coins need a
/// new one every few minutes.
const SHORT_BUILD_SECONDS: f64 = 30.0;

/// Gives each snapshot its verdict.
pub(crate) struct Judge {
    cards: CardWatch,
    speeds: Speeds,
    last_hour: LastHour,
    ledger: Ledger,
    last_uptime: f64,
    /// The uptime at which the present miner last had a hashrate.
    last_hashed: Option<f64>,
    /// The time since the rig last hashed or was paused.
    idle_seconds: f64,
    /// The count of restarts at that moment.
    restarts_before_idle: u64,
    settled: Level,
    /// The time for which the level has differed from `settled`, starts aside.
    unsettled_seconds: f64,
}

impl Judge {
    /// The first snapshot that it is given follows `earlier`.
    pub fn new(earlier: &Status) -> Judge {
        Judge {
            cards: CardWatch::default(),
            speeds: Speeds::default(),
            last_hour: LastHour::new(earlier),
            ledger: Ledger::default(),
            last_uptime: earlier.uptime_seconds,
            last_hashed: None,
            idle_seconds: 0.0,
            restarts_before_idle: earlier.restarts,
            settled: Level::Ok,
            unsettled_seconds: 0.0,
        }
    }

    pub fn assess(&mut self, status: &Status) -> Health {
        let passed_seconds = (status.uptime_seconds - self.last_uptime).max(0.0);
        self.last_uptime = status.uptime_seconds;
        let (mut level, mut summary) = self.follow_activity(status, passed_seconds);
        self.cards.observe(status, passed_seconds);
        self.speeds.observe(status);

        let findings = rules::find(&Evidence {
            status,
            cards: &self.cards,
            speeds: &self.speeds,
            last_hour: &self.last_hour.counts(status),
            ledger: &self.ledger,
            idle_seconds: (level == Level::Starting).then_some(self.idle_seconds),
        });
        let problems = self.ledger.enter(findings, status, passed_seconds);
        if let Some(worst) = problems.first().filter(|worst| worst.level > level) {
            level = worst.level;
            summary = worst.text.clone();
        }

        self.settle(level, passed_seconds);
        let announced = self.ledger.announced();
        Health { level, summary, problems, announced, settled: self.settled }
    }

    /// What the rig is doing, whatever its problems.
    fn follow_activity(&mut self, status: &Status, passed_seconds: f64) -> (Level, String) {
        let now = status.uptime_seconds;
        if status.carried.is_stale {
            self.last_hashed = None;
        } else if status.hashrate.now() > 0.0 {
            self.last_hashed = Some(now);
        }
        let has_just_hashed = self.last_hashed.is_some_and(|then| now - then < SHORT_BUILD_SECONDS);
        let (level, summary) = activity(status, has_just_hashed);

        if level == Level::Starting {
            self.idle_seconds += passed_seconds;
        } else {
            self.idle_seconds = 0.0;
            self.restarts_before_idle = status.restarts;
        }
        match &status.last_restart {
            Some(cause) if status.restarts > self.restarts_before_idle => {
                (level, printable(&format!("Restarting: {cause}")))
            }
            _ => (level, summary),
        }
    }

    fn settle(&mut self, level: Level, passed_seconds: f64) {
        if level == Level::Starting {
            return;
        }
        self.unsettled_seconds += passed_seconds;
        if level == self.settled || self.unsettled_seconds >= SECONDS_TO_SETTLE {
            self.settled = level;
            self.unsettled_seconds = 0.0;
        }
    }
}

fn activity(status: &Status, has_just_hashed: bool) -> (Level, String) {
    let devices = &status.devices;
    let paused: Vec<_> = devices.iter().filter(|device| device.paused_by_user).collect();
    if !paused.is_empty() && paused.len() == devices.len() {
        return (Level::Paused, format!("Paused by request{}", end_of_pause(status)));
    }
    let has_no_rate = status.hashrate.now() == 0.0;
    let is_in_short_build = has_just_hashed && devices.iter().any(is_at_work);
    if has_no_rate && !is_in_short_build {
        return (Level::Starting, format!("Not hashing yet: {}", next_step(status)));
    }
    if has_no_rate || devices.iter().all(|device| device.state != State::Mining) {
        // The hashrate's window may still hold the work before a new epoch or a reconnection.
        return (Level::Ok, format!("Between jobs: {}", next_step(status)));
    }
    if paused.is_empty() {
        (Level::Ok, "All is well".into())
    } else {
        let labels: Vec<_> = paused.iter().map(|card| &card.identity.label).collect();
        (Level::Ok, format!("All is well, but {} paused by request", cards_are(&labels)))
    }
}

/// When the rig's pause ends by itself, as the end of a sentence. It has no colon and space, which
/// would start a cause.
fn end_of_pause(status: &Status) -> String {
    let end = status.pause.and_then(|pause| Local.timestamp_opt(pause.until?, 0).single());
    end.map_or(String::new(), |end| format!(" until {}", end.format("%Y-%m-%d %H:%M")))
}

/// Whether the card has a job, and mines it or is getting ready to.
fn is_at_work(card: &DeviceStatus) -> bool {
    matches!(
        card.state,
        State::BuildingCache(_) | State::Compiling | State::BuildingDag(_) | State::Mining
    )
}

/// What a rig that does not hash is waiting for.
fn next_step(status: &Status) -> &'static str {
    let any = |test: fn(&State) -> bool| status.devices.iter().any(|device| test(&device.state));
    if status.devices.is_empty() || any(|state| *state == State::Starting) {
        "opening the cards"
    } else if any(|state| matches!(state, State::BuildingCache(_))) {
        "building the light cache"
    } else if any(|state| *state == State::Compiling) {
        "compiling the kernel"
    } else if any(|state| matches!(state, State::BuildingDag(_))) {
        "building the DAG"
    } else if any(|state| *state == State::Mining) {
        "waiting for the first results"
    } else if status.connected_pool().is_some() {
        "waiting for a job"
    } else {
        "connecting to a pool"
    }
}
