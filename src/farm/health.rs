//! When a card's results or temperatures call for action.

use crate::device::Readings;

/// In degrees Celsius.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct HeatLimit {
    pub pause_at: u32,
    pub resume_at: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct HeatLimits {
    pub core: Option<HeatLimit>,
    pub memory: Option<HeatLimit>,
}

impl HeatLimits {
    /// A part with no sensor is never too hot: most cards do not tell their memory's heat.
    pub(super) fn is_too_hot(self, readings: &Readings, was_too_hot: bool) -> bool {
        let exceeds = |limits: Option<HeatLimit>, celsius: Option<u32>| {
            limits.zip(celsius).is_some_and(|(limit, celsius)| {
                if was_too_hot { celsius > limit.resume_at } else { celsius >= limit.pause_at }
            })
        };
        exceeds(self.core, readings.core_celsius) || exceeds(self.memory, readings.memory_celsius)
    }
}

/// The last 64 checked results, a set bit for each wrong one, the newest lowest.
#[derive(Default)]
pub(super) struct Accuracy(u64);

#[derive(Debug, PartialEq)]
pub(super) enum Remedy {
    CheckDag,
    Reopen,
}

impl Accuracy {
    pub fn record(&mut self, wrong: bool) -> Option<Remedy> {
        self.0 = self.0 << 1 | u64::from(wrong);
        // One stray error is overclocking's usual price. A second suggests the DAG.
        if self.0.trailing_ones() >= 5 || self.0.count_ones() >= 24 {
            self.0 = 0;
            Some(Remedy::Reopen)
        } else {
            (wrong && self.0.count_ones() >= 2).then_some(Remedy::CheckDag)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heat_pauses_at_one_temperature_and_resumes_at_another() {
        let limit = |pause_at, resume_at| Some(HeatLimit { pause_at, resume_at });
        let limits = HeatLimits { core: limit(80, 60), memory: limit(100, 90) };
        let mut hot = false;
        let course =
            [(79, 99), (80, 50), (61, 50), (60, 91), (60, 90), (50, 100)].map(|(core, memory)| {
                let (core_celsius, memory_celsius) = (Some(core), Some(memory));
                hot = limits.is_too_hot(
                    &Readings { core_celsius, memory_celsius, ..Readings::default() },
                    hot,
                );
                hot
            });
        assert_eq!(course, [false, true, true, true, false, true]);
        assert!(!limits.is_too_hot(&Readings::default(), true));
    }

    #[test]
    fn wrong_results_call_first_for_a_check_and_then_for_more() {
        let mut accuracy = Accuracy::default();
        assert_eq!(accuracy.record(true), None);
        (0..64).for_each(|_| assert_eq!(accuracy.record(false), None));
        assert_eq!(accuracy.record(true), None);
        (0..3).for_each(|_| assert_eq!(accuracy.record(true), Some(Remedy::CheckDag)));
        assert_eq!(accuracy.record(true), Some(Remedy::Reopen));
    }
}
