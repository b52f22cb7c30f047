//! The speed that a card's fans should have. It is told the readings, and does no I/O.
//!
//! A fan that has been set no longer follows the temperature. So it goes to full speed when the card
//! overheats, and stays there until the card has been seen to cool. The card's own curve would not
//! do for that: it follows the core, which may be cool while the memory is not. That curve takes
//! over only while the card cannot be watched.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::{Fan, FanTarget};
use crate::device::Readings;

/// How often `update` expects new readings of a card that mines.
pub(super) const INTERVAL: Duration = Duration::from_secs(2);

/// In °C: a little above what cards allow themselves, and below where they slow down.
const CORE_OVERHEATS_AT: u32 = 85;
const MEMORY_OVERHEATS_AT: u32 = 105;
/// How far below those a card must be before its fans slow down again.
const COOLING: u32 = 10;

const FIRST_PERCENT: u32 = 60;
/// Percentage points for each degree of warming, and at each update for each degree too many.
const PROPORTIONAL_GAIN: f64 = 2.0;
const INTEGRAL_GAIN: f64 = 0.15;

/// Why the fans do not do what the user has asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Alarm {
    #[error("its temperature cannot be read, so it controls its own fan until it can")]
    NoReading,
    #[error("it has overheated, so its fan is at full speed until it has cooled")]
    Overheated,
}

/// Runs the fans of one card.
pub(super) struct FanControl {
    pub fan: Fan,
    pub alarm: Option<Alarm>,
    pub full_percent: u32,
    range: RangeInclusive<f64>,
    percent: f64,
    /// The degrees above the target at the last update.
    excess: Option<f64>,
}

impl FanControl {
    /// `card_range` has the speeds that the card allows.
    pub fn new(fan: Fan, card_range: RangeInclusive<u32>) -> FanControl {
        let (mut least, mut most) = card_range.into_inner();
        let full_percent = most;
        let first = match fan {
            Fan::Percent(percent) => percent,
            Fan::Automatic => FIRST_PERCENT,
            Fan::Hold(target) => {
                most = target.most_percent.unwrap_or(most).min(most);
                least = target.least_percent.unwrap_or(least).max(least).min(most);
                target.first_percent.unwrap_or(FIRST_PERCENT).clamp(least, most)
            }
        };
        let range = f64::from(least)..=f64::from(most);
        FanControl { fan, alarm: None, full_percent, range, percent: first.into(), excess: None }
    }

    /// For fans that are set already. A new target is held from their present speed.
    pub fn go_on_from(&mut self, percent: u32) {
        if let Fan::Hold(_) = self.fan {
            self.percent = f64::from(percent).clamp(*self.range.start(), *self.range.end());
        }
    }

    /// For fans that an earlier owner has left at `percent`, which may be for heat.
    pub fn infer_alarm_from(&mut self, percent: u32) {
        if percent == self.full_percent && self.percent() != Some(percent) {
            self.alarm = Some(Alarm::Overheated);
        }
    }

    /// `None` leaves it to the card.
    pub fn percent(&self) -> Option<u32> {
        match self.alarm {
            _ if self.fan == Fan::Automatic => None,
            Some(Alarm::NoReading) => None,
            Some(Alarm::Overheated) => Some(self.full_percent),
            None => Some(self.percent.round() as u32),
        }
    }

    pub fn update(&mut self, readings: &Readings) {
        self.alarm = self.reason_for_alarm(readings);
        let Fan::Hold(target) = self.fan else { return };
        if self.alarm == Some(Alarm::Overheated) {
            self.percent = *self.range.end();
        }
        let excess = excess(target, readings).filter(|_| self.alarm.is_none());
        if let Some(now) = excess
            && let Some(before) = self.excess
        {
            let change = PROPORTIONAL_GAIN * (now - before) + INTEGRAL_GAIN * now;
            self.percent = (self.percent + change).clamp(*self.range.start(), *self.range.end());
        }
        self.excess = excess;
    }

    fn reason_for_alarm(&self, readings: &Readings) -> Option<Alarm> {
        let needs_memory = match self.fan {
            Fan::Automatic => return None,
            Fan::Percent(_) => false,
            Fan::Hold(target) => target.memory_celsius.is_some(),
        };
        let was_overheated = self.alarm == Some(Alarm::Overheated);
        let cooling = if was_overheated { COOLING } else { 0 };
        let is_hot = readings.core_celsius >= Some(CORE_OVERHEATS_AT - cooling)
            || readings.memory_celsius >= Some(MEMORY_OVERHEATS_AT - cooling)
            || readings.is_slowed_by_heat();
        let is_blind =
            readings.core_celsius.is_none() || (needs_memory && readings.memory_celsius.is_none());
        if is_hot || (is_blind && was_overheated) {
            return Some(Alarm::Overheated);
        }
        // No curve can do more than full speed.
        let needs_watching = self.fan != Fan::Percent(self.full_percent);
        (is_blind && needs_watching).then_some(Alarm::NoReading)
    }
}

/// The degrees by which the part that is worst off is above its target.
fn excess(target: FanTarget, readings: &Readings) -> Option<f64> {
    let above =
        |reading: Option<u32>, target: Option<u32>| Some(f64::from(reading?) - f64::from(target?));
    let core = above(readings.core_celsius, target.core_celsius);
    let memory = above(readings.memory_celsius, target.memory_celsius);
    core.into_iter().chain(memory).reduce(f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(core_celsius: Option<u32>) -> Readings {
        Readings { core_celsius, ..Readings::default() }
    }

    /// Half an hour of a card whose heat sink takes a minute to follow. Returns the last half.
    fn temperatures_and_speeds(target: FanTarget, watts: f64) -> Vec<(f64, u32)> {
        let mut control = FanControl::new(Fan::Hold(target), 30..=100);
        let mut celsius: f64 = 35.0;
        let mut course = Vec::new();
        for _ in 0..900 {
            control.update(&at(Some(celsius.round() as u32)));
            let percent = control.percent().unwrap();
            let settles_at = 25.0 + watts / (1.5 + 0.05 * f64::from(percent));
            celsius += (settles_at - celsius) * INTERVAL.as_secs_f64() / 60.0;
            course.push((celsius, percent));
        }
        course.split_off(450)
    }

    #[test]
    fn a_temperature_is_held_to_a_degree_within_the_speeds_allowed() {
        let target = FanTarget { core_celsius: Some(65), ..FanTarget::default() };
        for watts in [130.0, 180.0, 250.0] {
            for (celsius, _) in temperatures_and_speeds(target, watts) {
                assert!((celsius - 65.0).abs() < 1.0, "{celsius} at {watts} W");
            }
        }
        let bounded = FanTarget { least_percent: Some(20), most_percent: Some(70), ..target };
        assert!(temperatures_and_speeds(bounded, 50.0).iter().all(|(_, speed)| *speed == 30));
        assert!(temperatures_and_speeds(bounded, 250.0).iter().all(|(_, speed)| *speed == 70));
    }

    #[test]
    fn a_fan_is_the_card_s_while_it_is_unwatched_and_at_full_speed_until_the_card_has_cooled() {
        let mut control = FanControl::new(Fan::Percent(40), 30..=100);
        let steps = [
            (Some(84), Some(40)),
            (None, None),
            (Some(80), Some(40)),
            (Some(85), Some(100)),
            (None, Some(100)),
            (Some(75), Some(100)),
            (Some(74), Some(40)),
        ];
        for (celsius, expected) in steps {
            control.update(&at(celsius));
            assert_eq!(control.percent(), expected, "at {celsius:?}");
        }
    }

    #[test]
    fn a_new_owner_does_not_slow_the_fans_of_a_card_that_has_yet_to_cool() {
        let target = FanTarget { core_celsius: Some(80), ..FanTarget::default() };
        for (fan, left_at) in [(Fan::Percent(40), 100), (Fan::Hold(target), 90)] {
            let mut control = FanControl::new(fan, 30..=100);
            control.go_on_from(left_at);
            control.infer_alarm_from(left_at);
            control.update(&at(Some(80)));
            assert_eq!(control.percent(), Some(left_at));
        }
    }

    #[test]
    fn no_sign_of_heat_slows_any_fan() {
        let bounded =
            FanTarget { core_celsius: Some(60), most_percent: Some(70), ..FanTarget::default() };
        let signs = [
            at(Some(85)),
            Readings { memory_celsius: Some(105), ..at(Some(55)) },
            Readings { throttled_by: vec!["temperature".into()], ..at(Some(55)) },
            Readings { throttled_by: vec!["overheating".into()], ..at(None) },
        ];
        for fan in [Fan::Percent(40), Fan::Percent(100), Fan::Hold(bounded)] {
            for readings in &signs {
                let mut control = FanControl::new(fan, 30..=100);
                control.update(readings);
                assert_eq!(control.percent(), Some(100), "{fan} with {readings:?}");
            }
        }
    }
}
