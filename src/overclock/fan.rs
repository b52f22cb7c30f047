//! The speed that a card's fans should have. It is told the readings, and does no I/O.
//!
//! A fan that has been set no longer follows the temperature. So the card gets it back whenever
//! it cannot be watched or overheats, and keeps it until it has been seen to cool.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::{Fan, FanTarget};
use crate::device::Readings;

/// How often `update` expects new readings.
pub(super) const INTERVAL: Duration = Duration::from_secs(2);

/// In °C: a little above what cards allow themselves, and below where they slow down.
const CORE_OVERHEATS_AT: u32 = 85;
const MEMORY_OVERHEATS_AT: u32 = 105;
/// How far below those a card must be before its fans are taken over again.
const COOLING: u32 = 10;

const FIRST_PERCENT: u32 = 60;
/// Percentage points for each degree of warming, and at each update for each degree too many.
const PROPORTIONAL_GAIN: f64 = 2.0;
const INTEGRAL_GAIN: f64 = 0.15;

/// Why the card has its fans back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum GivenBack {
    #[error("its temperature cannot be read, so it controls its own fan until it can")]
    NoReading,
    #[error("it has overheated, so it controls its own fan until it has cooled")]
    Overheated,
}

/// Runs the fans of one card.
pub(super) struct FanControl {
    pub fan: Fan,
    pub given_back: Option<GivenBack>,
    range: RangeInclusive<f64>,
    percent: f64,
    /// The degrees above the target at the last update.
    excess: Option<f64>,
}

impl FanControl {
    /// `card_range` has the speeds that the card allows.
    pub fn new(fan: Fan, card_range: RangeInclusive<u32>) -> FanControl {
        let (mut least, mut most) = card_range.into_inner();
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
        FanControl { fan, given_back: None, range, percent: first.into(), excess: None }
    }

    /// `None` leaves it to the card.
    pub fn percent(&self) -> Option<u32> {
        let is_ours = self.fan != Fan::Automatic && self.given_back.is_none();
        is_ours.then(|| self.percent.round() as u32)
    }

    pub fn update(&mut self, readings: &Readings) {
        self.given_back = self.reason_to_give_back(readings);
        let Fan::Hold(target) = self.fan else { return };
        if self.given_back == Some(GivenBack::Overheated) {
            self.percent = *self.range.end();
        }
        let excess = excess(target, readings).filter(|_| self.given_back.is_none());
        if let Some(now) = excess
            && let Some(before) = self.excess
        {
            let change = PROPORTIONAL_GAIN * (now - before) + INTEGRAL_GAIN * now;
            self.percent = (self.percent + change).clamp(*self.range.start(), *self.range.end());
        }
        self.excess = excess;
    }

    fn reason_to_give_back(&self, readings: &Readings) -> Option<GivenBack> {
        let needs_memory = match self.fan {
            Fan::Automatic => return None,
            Fan::Percent(_) => false,
            Fan::Hold(target) => target.memory_celsius.is_some(),
        };
        let was_overheated = self.given_back == Some(GivenBack::Overheated);
        if readings.core_celsius.is_none() || (needs_memory && readings.memory_celsius.is_none()) {
            return self.given_back.or(Some(GivenBack::NoReading));
        }
        let cooling = if was_overheated { COOLING } else { 0 };
        let is_hot = readings.core_celsius >= Some(CORE_OVERHEATS_AT - cooling)
            || readings.memory_celsius >= Some(MEMORY_OVERHEATS_AT - cooling)
            || readings.is_slowed_by_heat();
        is_hot.then_some(GivenBack::Overheated)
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
    fn the_card_gets_its_fan_back_while_it_is_unwatched_and_until_it_has_cooled() {
        let mut control = FanControl::new(Fan::Percent(40), 30..=100);
        let steps = [
            (Some(84), Some(40)),
            (None, None),
            (Some(80), Some(40)),
            (Some(85), None),
            (None, None),
            (Some(75), None),
            (Some(74), Some(40)),
        ];
        for (celsius, expected) in steps {
            control.update(&at(celsius));
            assert_eq!(control.percent(), expected, "at {celsius:?}");
        }
        control.update(&Readings { throttled_by: vec!["temperature".into()], ..at(Some(60)) });
        assert_eq!(control.given_back, Some(GivenBack::Overheated));
    }
}
