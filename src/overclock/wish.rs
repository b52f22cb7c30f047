//! What the owner is told of one card, and what it answers.
//!
//! A wish is all that is wanted of the card, and replaces the one before. So a new owner needs
//! nothing but the last.

use serde::{Deserialize, Serialize};

use super::{Settings, SettingsError, SettingsStatus};
use crate::device::{DeviceId, Identity, Knob};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Wish {
    pub card: Identity,
    /// Rises with each wish for the card.
    pub serial: u64,
    pub settings: Settings,
    pub stage: Stage,
    /// Settings to hold against what the card allows, without making them.
    pub to_check: Vec<Settings>,
    /// A knob to set to the value that it has, if nothing else shows that we may set the card.
    pub to_try: Option<Knob>,
    /// Rises whenever the card is to be read back at once.
    pub read_backs: u64,
}

/// What a GPU is doing, as far as that matters to its offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Stage {
    /// Without a context, a GeForce card raises its memory clock, and an offset can crash it.
    Closed,
    /// An error from the memory offset would stay in the DAG.
    BuildingDag,
    Mining,
}

/// What a round has come to. It is also the sign that the card's thread is alive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Report {
    pub card: DeviceId,
    /// That of the wish which has been carried out as far as it can be.
    pub serial: u64,
    pub status: SettingsStatus,
    pub findings: Findings,
    /// How often a setting has been found lost, under this owner.
    pub losses: u64,
    /// About the wish's `to_check`.
    pub checked: Findings,
}

/// What a card lacks, or would lack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Findings {
    pub problems: Vec<SettingsError>,
    /// The one of them without whose remedy the card must not mine.
    pub hold: Option<SettingsError>,
}

impl Findings {
    /// For a cause that keeps every one of `settings` from the card.
    pub fn for_all(error: SettingsError, settings: &[Settings]) -> Findings {
        let mut findings = Findings::default();
        for each in settings.iter().filter(|each| !each.is_empty()) {
            findings.add(error.clone(), each.has_power_limit());
        }
        findings
    }

    pub fn add(&mut self, error: SettingsError, stops_card: bool) {
        if stops_card && self.hold.is_none() {
            self.hold = Some(error.clone());
        }
        if !self.problems.contains(&error) {
            self.problems.push(error);
        }
    }
}
