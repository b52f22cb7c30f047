//! Brings one card to the values that are wanted, and back to those that it had.
//!
//! No knob is set before its earlier value is in the record, and none that is not wanted is
//! touched. NVML is loaded, and the record made, only when the first change is due.

use super::record::{Record, RecordError};
use super::undo::not_put_back;
use super::{SettingsError, StateFolder};
use crate::device::{Change, ControlError, Controls, Identity, Knob};

/// Our changes to one card.
pub(super) struct Changes {
    card: Identity,
    folder: StateFolder,
    controls: Option<Controls>,
    record: Option<Record>,
    pub in_force: Vec<Change>,
}

impl Changes {
    pub fn new(card: Identity, folder: StateFolder) -> Changes {
        Changes { card, folder, controls: None, record: None, in_force: Vec::new() }
    }

    pub fn controls(&mut self) -> Result<&Controls, ControlError> {
        let controls = match self.controls.take() {
            Some(controls) => controls,
            None => Controls::open(&self.card)?,
        };
        Ok(self.controls.insert(controls))
    }

    /// Makes sure of the record, which also keeps other miners from setting the card.
    pub fn claim(&mut self) -> Result<&mut Record, SettingsError> {
        let record = match self.record.take() {
            Some(record) => record,
            None => {
                Record::claim(&self.folder, &self.card).map_err(|error| self.no_record(error))?
            }
        };
        Ok(self.record.insert(record))
    }

    fn no_record(&self, error: RecordError) -> SettingsError {
        SettingsError::refusal(match error {
            RecordError::InUse => error.to_string(),
            RecordError::Damaged => {
                "the record of its earlier settings is damaged; run `warpick reset-cards`".into()
            }
            RecordError::Io(error) => format!(
                "it is not set, since its earlier settings cannot be recorded in {}",
                self.folder.describe(&error)
            ),
        })
    }

    /// Puts back what is no longer wanted, and then sets the rest in order. After a failure, the
    /// card is part way.
    pub fn change_to(&mut self, wanted: &[Change]) -> Result<(), SettingsError> {
        for earlier in self.changes_to_undo() {
            let knob = earlier.knob();
            if wanted.iter().all(|change| change.knob() != knob) {
                self.put_back(earlier).map_err(|error| SettingsError::of_knob(knob, &error))?;
            }
        }
        for &change in wanted {
            if !self.in_force.contains(&change) {
                self.make(change)?;
            }
        }
        Ok(())
    }

    /// Puts back all that it can, and says so if that is not all.
    pub fn put_all_back(&mut self) -> bool {
        let mut outcome = Ok(());
        for earlier in self.changes_to_undo() {
            outcome = outcome.and(self.put_back(earlier));
        }
        if let Err(error) = &outcome {
            tracing::warn!("{}: {}", self.card.label, not_put_back(error));
        }
        outcome.is_ok()
    }

    /// Lets go of the record, so that others may undo what is left in it.
    pub fn release(&mut self) {
        self.record = None;
    }

    fn changes_to_undo(&self) -> Vec<Change> {
        self.record.as_ref().map_or(Vec::new(), Record::changes_to_undo)
    }

    fn make(&mut self, change: Change) -> Result<(), SettingsError> {
        let knob = change.knob();
        let of_knob = |error| SettingsError::of_knob(knob, &error);
        let is_first_change = !self.claim()?.has(knob);
        if is_first_change {
            let earlier =
                self.controls().and_then(|controls| controls.get(knob)).map_err(of_knob)?;
            let recorded = self.claim()?.add(earlier, change);
            recorded.map_err(|error| self.no_record(error.into()))?;
        } else {
            self.claim()?.note_later_change(change);
        }

        let outcome = self.controls().and_then(|controls| controls.set(change));
        if let Err(error) = outcome {
            if is_first_change && error.is_refusal() {
                // Undoing a lock that we never set would erase someone else's.
                self.forget(knob);
            }
            return Err(of_knob(error));
        }
        self.in_force.retain(|other| other.knob() != knob);
        self.in_force.push(change);
        Ok(())
    }

    fn put_back(&mut self, earlier: Change) -> Result<(), ControlError> {
        self.controls()?.set(earlier)?;
        self.forget(earlier.knob());
        Ok(())
    }

    fn forget(&mut self, knob: Knob) {
        self.in_force.retain(|change| change.knob() != knob);
        if let Some(record) = &mut self.record {
            record.remove(knob);
        }
    }
}
