//! Keeps one card at what is wished for it. It is told the time, and waits for nothing but the
//! driver.
//!
//! Each round reads the card back, puts back what is no longer wanted, and sets what is missing. A
//! knob that fails costs the card no other. The card mines without it, unless it is the power limit,
//! which may be what protects a circuit, or a fan that we hold and cannot raise.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::changes::{self, Changes, NotMade, can_be_read, no_record, not_put_back};
use super::check::{check, check_change, check_fan, watts_of};
use super::fan::{self, Alarm, FanControl};
use super::setting::{Setting, is_above_lock};
use super::wish::{Findings, Stage, Wish};
use super::{Cause, Fan, Settings, SettingsError, SettingsStatus, StateFolder};
use crate::device::{Change, ControlError, Knob};

const READ_BACK_INTERVAL: Duration = Duration::from_secs(10);
/// Stands for all of the fans, where the trouble is not with one.
const FIRST_FAN: Knob = Knob::Fan(0);

/// A card whose controls, lock and record we have.
pub(super) struct HeldCard {
    label: String,
    folder: StateFolder,
    changes: Changes,
    settings: BTreeMap<Knob, Setting>,
    fans: Option<Fans>,
    /// What each power limit that was wished for in percent comes to.
    watts_by_percent: BTreeMap<u32, u32>,
    read_back_at: Instant,
    pub losses: u64,
    /// Whether the driver has let us set the card, or why not. `None` until it is known.
    permission: Option<Result<(), SettingsError>>,
}

struct Fans {
    control: FanControl,
    count: u32,
    update_at: Instant,
}

/// A call has not returned. The round ends, so that the report is not held up by another.
struct Hung;

impl HeldCard {
    pub fn new(label: String, folder: StateFolder, changes: Changes, now: Instant) -> HeldCard {
        let settings = BTreeMap::new();
        let read_back_at = now + READ_BACK_INTERVAL;
        HeldCard {
            label,
            folder,
            changes,
            settings,
            fans: None,
            watts_by_percent: BTreeMap::new(),
            read_back_at,
            losses: 0,
            permission: None,
        }
    }

    pub fn check(&mut self, all_settings: &[Settings]) -> Findings {
        check(&mut *self.changes.controls, all_settings)
    }

    pub fn do_round(&mut self, wish: &Wish, now: Instant) {
        if let Some(percent) = wish.settings.power_limit_percent {
            self.learn_watts(percent, now);
        }
        // The next round goes on with the other knobs.
        let _ = self.bring_into_force(&self.in_watts(wish), now);
    }

    fn learn_watts(&mut self, percent: u32, now: Instant) {
        let is_known = self.watts_by_percent.contains_key(&percent);
        if is_known || !self.setting(Knob::PowerLimit).may_try(now) {
            return;
        }
        match watts_of(&mut *self.changes.controls, percent) {
            Ok(watts) => drop(self.watts_by_percent.insert(percent, watts)),
            Err(error) => self.setting(Knob::PowerLimit).note_failure(error, now),
        }
    }

    /// The wish with its power limit in watts, if those are known.
    fn in_watts(&self, wish: &Wish) -> Wish {
        let mut wish = wish.clone();
        let percent = wish.settings.power_limit_percent;
        if let Some(watts) = percent.and_then(|percent| self.watts_by_percent.get(&percent)) {
            wish.settings.power_limit_watts = Some(*watts);
            wish.settings.power_limit_percent = None;
        }
        wish
    }

    /// Puts everything back for good.
    pub fn finish(self) {
        let HeldCard { label, mut changes, .. } = self;
        let had_changes = !changes.record.content.earlier.is_empty();
        let mut put_all_back =
            || changes::put_all_back(&mut *changes.controls, &mut changes.record);
        // Nobody comes after us, so what has failed gets a second try.
        match put_all_back().or_else(|_| put_all_back()) {
            Ok(()) if had_changes => tracing::info!("{label} has its earlier settings back"),
            Ok(()) => {}
            Err(error) => tracing::warn!("{label}: {}", not_put_back(&error)),
        }
        changes.record.close();
    }

    /// For when other settings are wanted, which deserve a try of their own.
    pub fn start_afresh(&mut self) {
        self.settings.values_mut().for_each(Setting::start_afresh);
        self.permission.take_if(|permission| permission.is_err());
    }

    /// Has the next round read the card back.
    pub fn read_back_by(&mut self, time: Instant) {
        self.read_back_at = time;
    }

    fn setting(&mut self, knob: Knob) -> &mut Setting {
        self.settings.entry(knob).or_default()
    }

    fn is_overheated(&self) -> bool {
        self.fans.as_ref().is_some_and(|fans| fans.control.alarm == Some(Alarm::Overheated))
    }

    fn bring_into_force(&mut self, wish: &Wish, now: Instant) -> Result<(), Hung> {
        self.update_fans(wish.settings.fan, now);
        let wanted = self.wanted_changes(wish);
        // Fans that no longer follow the card's own curve must wait for no other knob.
        for &change in &wanted {
            let knob = change.knob();
            if matches!(knob, Knob::Fan(_))
                && (self.changes.record.has(knob) || self.is_overheated())
            {
                self.make_if_due(change, now)?;
            }
        }
        self.put_back_unwanted(&wanted, now)?;
        if now >= self.read_back_at {
            self.read_back_at = now + READ_BACK_INTERVAL;
            self.read_back(&wanted, now)?;
        }
        for &change in &wanted {
            self.make_if_due(change, now)?;
        }
        if let Some(knob) = wish.to_try.filter(|_| self.permission.is_none()) {
            self.try_permission(knob);
        }
        Ok(())
    }

    fn update_fans(&mut self, wanted: Option<Fan>, now: Instant) {
        let before = self.fans.take();
        let Some(fan) = wanted else { return };
        let alarm = before.as_ref().and_then(|fans| fans.control.alarm);
        let is_inherited = before.is_none();
        let is_new = before.as_ref().is_none_or(|fans| fans.control.fan != fan);
        let mut fans = match before.filter(|fans| fans.control.fan == fan) {
            Some(fans) => fans,
            None if !self.setting(FIRST_FAN).may_try(now) => return,
            None => match self.learn_fans(fan, now) {
                Ok(fans) => fans,
                Err(error) => return self.setting(FIRST_FAN).note_failure(error, now),
            },
        };
        // A card that has overheated must cool, whatever has been asked since.
        fans.control.alarm = alarm;
        if is_new
            && self.changes.record.has(FIRST_FAN)
            && let Some(percent) = self.read(FIRST_FAN).and_then(Change::value)
        {
            fans.control.go_on_from(percent as u32);
            if is_inherited {
                fans.control.infer_alarm_from(percent as u32);
            }
        }
        if now >= fans.update_at {
            // A little early, since the rounds are not exactly on time.
            fans.update_at = now + fan::INTERVAL * 3 / 4;
            fans.control.update(&self.changes.controls.heat_readings());
        }
        self.fans = Some(fans);
    }

    fn learn_fans(&mut self, fan: Fan, now: Instant) -> Result<Fans, SettingsError> {
        let controls = &mut *self.changes.controls;
        let of_fan = |error| SettingsError::of_knob(FIRST_FAN, &error);
        check_fan(controls, fan)?;
        let (least, most) = controls.range(FIRST_FAN).map_err(of_fan)?.into_inner();
        let control = FanControl::new(fan, least as u32..=most as u32);
        Ok(Fans { control, count: controls.fan_count().map_err(of_fan)?, update_at: now })
    }

    /// As much of the wish as suits the GPU's stage, in the order in which it is made.
    fn wanted_changes(&self, wish: &Wish) -> Vec<Change> {
        let mut wanted = wish.settings.changes();
        wanted.retain(|change| match change.knob() {
            Knob::CoreOffset => wish.stage != Stage::Closed,
            Knob::MemoryOffset => wish.stage == Stage::Mining,
            _ => true,
        });
        if let Some(fans) = &self.fans {
            let percent = fans.control.percent();
            wanted.extend((0..fans.count).map(|number| Change::Fan { number, percent }));
        }
        wanted.sort_by_key(|change| change.knob());
        wanted
    }

    fn put_back_unwanted(&mut self, wanted: &[Change], now: Instant) -> Result<(), Hung> {
        let is_wanted = |knob: Knob| wanted.iter().any(|change| change.knob() == knob);
        for earlier in self.changes.record.changes_to_undo() {
            let knob = earlier.knob();
            let setting = self.setting(knob);
            // An offset is a danger where it is not wanted.
            let is_due =
                if knob.is_offset() { setting.may_try_urgently(now) } else { setting.may_try(now) };
            if is_wanted(knob) || !is_due {
                continue;
            }
            let Changes { controls, record, .. } = &mut self.changes;
            match changes::put_back(&mut **controls, record, earlier) {
                Ok(()) => *self.setting(knob) = Setting::default(),
                Err(error) => {
                    let message = format!("cannot put its {knob} back: {error}");
                    let cause =
                        if error == ControlError::Hung { Cause::Hung } else { Cause::Fault };
                    self.setting(knob).note_failure(SettingsError::new(cause, message), now);
                    end_round_if_hung(&error)?;
                }
            }
        }
        for (knob, setting) in &mut self.settings {
            if !is_wanted(*knob) && !self.changes.record.has(*knob) {
                setting.reported = None;
            }
        }
        Ok(())
    }

    fn read_back(&mut self, wanted: &[Change], now: Instant) -> Result<(), Hung> {
        self.watch_locks(wanted, now);
        for knob in wanted.iter().map(|change| change.knob()) {
            if !can_be_read(knob) || !self.setting(knob).is_readable() {
                continue;
            }
            let reading = self.changes.controls.get(knob);
            if self.setting(knob).note_reading(reading.clone().ok(), now) {
                tracing::warn!("{}: something else has changed its {knob}", self.label);
                self.losses += 1;
            }
            reading.map(drop).or_else(|error| end_round_if_hung(&error))?;
        }
        Ok(())
    }

    /// A lock cannot be read, and only a clock above it shows that it is lost.
    fn watch_locks(&mut self, wanted: &[Change], now: Instant) {
        if wanted.iter().all(|change| can_be_read(change.knob())) {
            return;
        }
        let readings = self.changes.controls.readings();
        let clocks = [
            (Knob::CoreLock, readings.core_mhz, Knob::CoreOffset),
            (Knob::MemoryLock, readings.memory_mhz, Knob::MemoryOffset),
        ];
        for (knob, running_mhz, offset) in clocks {
            let made = |knob| self.settings.get(&knob)?.made?.value();
            let Some((running_mhz, lock_mhz)) = running_mhz.zip(made(knob)) else { continue };
            // Another program's offset shifts the clock as ours does.
            let offset_mhz =
                made(offset).or_else(|| self.changes.controls.get(offset).ok()?.value());
            if is_above_lock(running_mhz, lock_mhz as u32, offset_mhz.unwrap_or(0) as i32) {
                tracing::warn!("{} has lost its {knob}, and runs at {running_mhz} MHz", self.label);
                self.losses += 1;
                self.setting(knob).note_loss(knob, now);
                self.setting(knob).reported = None;
            }
        }
    }

    fn make_if_due(&mut self, change: Change, now: Instant) -> Result<(), Hung> {
        let knob = change.knob();
        let is_fan = matches!(knob, Knob::Fan(_));
        let is_urgent = is_fan && self.is_overheated();
        let setting = self.setting(knob);
        let is_due = if is_urgent { setting.may_try_urgently(now) } else { setting.may_try(now) };
        if setting.made == Some(change) || !is_due {
            return Ok(());
        }
        // A fan's speed is within its range already.
        if !is_fan && let Err(error) = check_change(&mut *self.changes.controls, change) {
            self.setting(knob).note_failure(error, now);
            return Ok(());
        }

        match self.changes.make(change) {
            Ok(()) => {
                self.permission = Some(Ok(()));
                let echo = self.read(knob);
                self.setting(knob).note_made(change, echo, now);
                if !can_be_read(knob) {
                    // A clock takes a moment to come down to a new lock.
                    self.read_back_at = self.read_back_at.max(now + fan::INTERVAL);
                }
                Ok(())
            }
            Err(NotMade::Record(error)) => {
                let error = no_record(&self.folder, &error);
                self.setting(knob).note_failure(error, now);
                Ok(())
            }
            Err(NotMade::Driver(error)) => self.deal_with_failure(knob, &error, now),
        }
    }

    fn deal_with_failure(
        &mut self,
        knob: Knob,
        error: &ControlError,
        now: Instant,
    ) -> Result<(), Hung> {
        let setting = self.setting(knob);
        setting.note_failure(SettingsError::of_knob(knob, error), now);
        setting.reported = None;
        end_round_if_hung(error)?;

        // A fan that we cannot steer is better left to the card, unless that could slow it in the
        // heat.
        if let Knob::Fan(number) = knob
            && self.changes.record.has(knob)
            && !self.is_overheated()
        {
            let _ = self.changes.controls.set(Change::Fan { number, percent: None });
        }
        self.setting(knob).reported = self.read(knob);
        Ok(())
    }

    fn read(&mut self, knob: Knob) -> Option<Change> {
        if can_be_read(knob) { self.changes.controls.get(knob).ok() } else { None }
    }

    /// Otherwise a lack of permission would show only hours later, with a backup pool's coin.
    fn try_permission(&mut self, knob: Knob) {
        let Some(present) = self.read(knob) else { return };
        self.permission = Some(match self.changes.controls.set(present) {
            Err(error @ ControlError::NoPermission) => Err(SettingsError::of_knob(knob, &error)),
            _ => Ok(()),
        });
    }

    pub fn status(&self) -> SettingsStatus {
        let reported: Vec<_> =
            self.settings.values().filter_map(|setting| setting.reported).collect();
        SettingsStatus::new(&reported, self.fans.as_ref().map(|fans| fans.control.fan))
    }

    pub fn findings(&self, wish: &Wish) -> Findings {
        let wish = &self.in_watts(wish);
        let mut findings = Findings::default();
        for (knob, setting) in &self.settings {
            if let Some(error) = setting.error() {
                findings.add(error.clone(), self.endangers_card(*knob, setting, wish));
            } else if setting.made.is_some() && setting.reported.is_none() {
                let message = format!("its {knob} cannot be read back; see what nvidia-smi says");
                findings.add(SettingsError::new(Cause::Fault, message), false);
            }
        }
        // A round that a hung call has ended may not have got as far as the limit.
        let limit = self.settings.get(&Knob::PowerLimit).and_then(|setting| setting.reported);
        if findings.hold.is_none() && exceeds_power_limit(limit, wish) && !self.has_set_limit(wish)
        {
            findings.add(SettingsError::of_knob(Knob::PowerLimit, &ControlError::Hung), true);
        }
        if wish.stage == Stage::BuildingDag && self.changes.record.has(Knob::MemoryOffset) {
            let message = "its memory offset cannot be taken off, and would damage a new DAG";
            findings.add(SettingsError::new(Cause::Fault, message), true);
        }
        if let Some(Err(error)) = &self.permission {
            findings.add(error.clone(), false);
        }
        if let Some(alarm) = self.fans.as_ref().and_then(|fans| fans.control.alarm) {
            let has_slow_fan = self.settings.iter().any(|(knob, fan)| self.is_slow_fan(*knob, fan));
            let stops_card = alarm == Alarm::Overheated && has_slow_fan;
            findings.add(SettingsError::new(Cause::Heat, alarm.to_string()), stops_card);
        }
        findings
    }

    /// Whether `knob` is a fan that we hold, and that is not known to be at full speed.
    fn is_slow_fan(&self, knob: Knob, setting: &Setting) -> bool {
        let is_lost = setting.error().is_some_and(|error| error.cause == Cause::Lost);
        let is_ours = matches!(knob, Knob::Fan(_)) && self.changes.record.has(knob) && !is_lost;
        let full = self.fans.as_ref().map_or(100, |fans| fans.control.full_percent);
        let is_safe = |word: Change| word.value().is_none_or(|percent| percent >= full.into());
        is_ours && !setting.reported.is_some_and(is_safe)
    }

    fn has_set_limit(&self, wish: &Wish) -> bool {
        let made = self.settings.get(&Knob::PowerLimit).and_then(|setting| setting.made?.value());
        made == wish.settings.power_limit_watts.map(i64::from)
    }

    /// Whether the card must wait, now that `setting` has failed.
    fn endangers_card(&self, knob: Knob, setting: &Setting, wish: &Wish) -> bool {
        match knob {
            Knob::PowerLimit => exceeds_power_limit(setting.reported, wish),
            _ => self.is_slow_fan(knob, setting),
        }
    }
}

/// Whether the card may draw more than the user allows, given its word on its limit.
fn exceeds_power_limit(reported: Option<Change>, wish: &Wish) -> bool {
    let Some(allowed_watts) = wish.settings.power_limit_watts else {
        // A percentage that is not yet known in watts may be any.
        return wish.settings.has_power_limit();
    };
    reported.and_then(Change::value).is_none_or(|watts| watts > allowed_watts.into())
}

fn end_round_if_hung(error: &ControlError) -> Result<(), Hung> {
    if *error == ControlError::Hung { Err(Hung) } else { Ok(()) }
}
