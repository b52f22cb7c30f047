//! Works out what should be in force on one card, and makes it so.
//!
//! Every call may wait for NVML. A failure leaves the card with its earlier settings, never half set.

use std::time::Instant;

use super::card::Activity;
use super::changes::Changes;
use super::check::check;
use super::fan::{self, FanControl};
use super::{Fan, Plan, Settings, SettingsError, SettingsStatus, StateFolder};
use crate::device::{Change, ControlError, Controls, Identity, Knob};

/// One card's changes and fans. Nothing is touched until it is given settings.
pub(super) struct Applier {
    card: Identity,
    changes: Changes,
    /// The last plan that has passed the check.
    checked: Plan,
    fans: Option<Fans>,
}

struct Fans {
    control: FanControl,
    count: u32,
    last_update: Option<Instant>,
}

impl Applier {
    pub fn new(card: Identity, folder: StateFolder) -> Applier {
        let changes = Changes::new(card.clone(), folder);
        Applier { card, changes, checked: Plan::default(), fans: None }
    }

    /// Fails unless the card allows all of the plan and its record can be written. Sets nothing.
    pub fn check(&mut self, plan: &Plan) -> Result<(), SettingsError> {
        if plan.is_empty() || *plan == self.checked {
            return Ok(());
        }
        Controls::check_unlocked().map_err(SettingsError::of_card)?;
        let controls = self.changes.controls().map_err(SettingsError::of_card)?;
        for settings in plan.all_settings() {
            check(controls, &self.card, settings)?;
        }
        self.changes.claim()?;
        self.checked = plan.clone();
        Ok(())
    }

    /// Brings into force as much of `settings` as suits the activity.
    pub fn apply(&mut self, settings: Settings, activity: Activity) -> Result<(), SettingsError> {
        let outcome = self.try_to_apply(settings, activity);
        if outcome.is_err() {
            self.put_all_back();
        }
        outcome
    }

    fn try_to_apply(
        &mut self,
        settings: Settings,
        activity: Activity,
    ) -> Result<(), SettingsError> {
        let updated = self.update_fans(settings.fan);
        updated.map_err(|error| SettingsError::of_knob(Knob::Fan(0), &error))?;

        let milliwatts = settings.power_limit_watts.map(|watts| 1000 * watts);
        let mut wanted = Vec::new();
        wanted.extend(milliwatts.map(|milliwatts| Change::PowerLimit { milliwatts }));
        wanted.extend(settings.core_lock.map(|lock| Change::CoreLock { mhz: lock.mhz() }));
        wanted.extend(settings.memory_lock.map(|lock| Change::MemoryLock { mhz: lock.mhz() }));
        if let Some(fans) = &self.fans {
            let percent = fans.control.percent();
            wanted.extend((0..fans.count).map(|number| Change::Fan { number, percent }));
        }
        if activity != Activity::Closed {
            wanted.extend(settings.core_offset_mhz.map(|mhz| Change::CoreOffset { mhz }));
        }
        if matches!(activity, Activity::Mining(_)) {
            wanted.extend(settings.memory_offset_mhz.map(|mhz| Change::MemoryOffset { mhz }));
        }
        self.changes.change_to(&wanted)
    }

    fn update_fans(&mut self, wanted: Option<Fan>) -> Result<(), ControlError> {
        if self.fans.as_ref().map(|fans| fans.control.fan) != wanted {
            self.fans = None;
        }
        let Some(fan) = wanted else { return Ok(()) };
        let controls = self.changes.controls()?;
        let fans = match &mut self.fans {
            Some(fans) => fans,
            None => self.fans.insert(Fans::new(controls, fan)?),
        };
        if fans.last_update.is_some_and(|then| then.elapsed() < fan::INTERVAL) {
            return Ok(());
        }

        let before = fans.control.given_back;
        fans.control.update(&controls.sensors.read(&self.card));
        fans.last_update = Some(Instant::now());
        match fans.control.given_back {
            after if after == before => {}
            Some(reason) => tracing::warn!("{}: {reason}", self.card.label),
            None => tracing::info!("{}'s fan is under our control again", self.card.label),
        }
        Ok(())
    }

    fn put_all_back(&mut self) -> bool {
        self.fans = None;
        self.changes.put_all_back()
    }

    /// Puts everything back for good.
    pub fn finish(&mut self) {
        let had_changes = !self.changes.in_force.is_empty();
        let is_all_back = self.put_all_back();
        self.changes.release();
        if had_changes && is_all_back {
            tracing::info!("{} has its earlier settings back", self.card.label);
        }
    }

    pub fn status(&self) -> SettingsStatus {
        let control = self.fans.as_ref().map(|fans| &fans.control);
        let given_back = control.and_then(|control| control.given_back);
        SettingsStatus {
            problem: given_back.map(|reason| reason.to_string()),
            ..SettingsStatus::new(&self.changes.in_force, control.map(|control| control.fan))
        }
    }
}

impl Fans {
    fn new(controls: &Controls, fan: Fan) -> Result<Fans, ControlError> {
        let (least, most) = controls.range(Knob::Fan(0))?.into_inner();
        let control = FanControl::new(fan, least as u32..=most as u32);
        Ok(Fans { control, count: controls.fan_count()?, last_update: None })
    }
}
