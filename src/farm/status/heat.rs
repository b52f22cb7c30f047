//! When a card pauses for heat, and when it may mine again.
//!
//! A part that gives no reading never starts a pause: most cards do not tell their memory's heat.
//! But a pause ends only when every part that was seen hot has been seen to cool.

use serde::{Deserialize, Serialize};

use crate::device::Readings;

/// In degrees Celsius.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HeatLimit {
    pub pause_at: u32,
    pub resume_at: u32,
}

/// What the user has set for one card. A part with no limit is not watched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HeatLimits {
    pub core: Option<HeatLimit>,
    pub memory: Option<HeatLimit>,
}

/// Whether one card is paused for heat. It must be given every round of readings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Thermostat {
    pub is_too_hot: bool,
    core_celsius: Option<u32>,
    memory_celsius: Option<u32>,
}

impl Thermostat {
    pub(in crate::farm) fn update(&mut self, limits: HeatLimits, readings: &Readings) {
        if self.is_too_hot {
            // A sensor that fails keeps its last value.
            self.core_celsius = readings.core_celsius.or(self.core_celsius);
            self.memory_celsius = readings.memory_celsius.or(self.memory_celsius);
        } else {
            self.core_celsius = readings.core_celsius;
            self.memory_celsius = readings.memory_celsius;
        }
        self.is_too_hot = self.exceeds(limits.core, self.core_celsius)
            || self.exceeds(limits.memory, self.memory_celsius);
    }

    fn exceeds(&self, limit: Option<HeatLimit>, celsius: Option<u32>) -> bool {
        let Some(limit) = limit else { return false };
        let Some(celsius) = celsius else { return false };
        if self.is_too_hot { celsius > limit.resume_at } else { celsius >= limit.pause_at }
    }
}

/// Which limit `readings` leave without effect, as the end of the sentence "GPU0 is".
pub(in crate::farm) fn unwatched(limits: HeatLimits, readings: &Readings) -> Option<&'static str> {
    if limits.core.is_some() && readings.core_celsius.is_none() {
        Some(
            "not reporting its core's temperature, so --temp-stop cannot protect it; check its driver",
        )
    } else if limits.memory.is_some() && readings.memory_celsius.is_none() {
        Some(
            "not reporting its memory's temperature, so --memory-temp-stop cannot protect it; use --temp-stop",
        )
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step has the core's reading, the memory's, and whether the card is then too hot.
    fn follow(steps: &[(Option<u32>, Option<u32>, bool)]) {
        let limits = HeatLimits {
            core: Some(HeatLimit { pause_at: 80, resume_at: 60 }),
            memory: Some(HeatLimit { pause_at: 100, resume_at: 90 }),
        };
        let mut thermostat = Thermostat::default();
        for (step, &(core_celsius, memory_celsius, expected)) in steps.iter().enumerate() {
            let readings = Readings { core_celsius, memory_celsius, ..Readings::default() };
            thermostat.update(limits, &readings);
            assert_eq!(thermostat.is_too_hot, expected, "step {step}");
        }
    }

    #[test]
    fn heat_pauses_at_one_temperature_and_resumes_at_another() {
        follow(&[
            (Some(79), Some(99), false),
            (Some(80), Some(50), true),
            (Some(61), Some(50), true),
            (Some(60), Some(91), true),
            (Some(60), Some(90), false),
            (Some(50), Some(100), true),
        ]);
    }

    #[test]
    fn a_hot_part_whose_reading_fails_keeps_the_card_paused() {
        follow(&[(Some(85), Some(50), true), (None, Some(50), true), (Some(55), None, false)]);
        follow(&[(Some(50), Some(105), true), (Some(50), None, true), (None, Some(80), false)]);
    }

    #[test]
    fn a_part_that_gives_no_reading_neither_starts_a_pause_nor_prolongs_one() {
        follow(&[(None, None, false), (Some(85), None, true), (Some(55), None, false)]);
    }
}
