//! One card's energy in this run, from its readings. It is told the time, and does no I/O.
//!
//! The last reading of the power is taken to hold until the next. Where the card counts its own
//! energy, each reading of that counter then corrects the sum. A counter starts again when the driver
//! is loaded or the card is reset, and across such a step the power alone is believed.

use crate::farm::EnergyCount;

/// A reading of the power stands in for the time before or after it for no longer than this.
const LONGEST_GAP_SECONDS: f64 = 30.0;
/// More than any card takes.
const MOST_WATTS: f64 = 2000.0;
/// How far the readings of the power may fall short of the truth.
const POWER_MARGIN: f64 = 1.5;

#[derive(Default)]
pub(super) struct CardMeter {
    /// The best knowledge of the joules since the start. A correction can lower it.
    joules: f64,
    /// The uptime up to which those are counted.
    counted_until: f64,
    /// The highest that `joules` has been, since a total must never fall.
    pub reported_joules: f64,
    /// The last reading, and its uptime.
    watts: Option<(f64, f64)>,
    anchor: Option<Anchor>,
}

/// The last reading of the counter.
#[derive(Clone, Copy)]
struct Anchor {
    counter: f64,
    uptime: f64,
    /// The meter's own at that moment.
    joules: f64,
}

impl CardMeter {
    /// Whether the card has ever told its power or its energy.
    pub fn has_reading(&self) -> bool {
        self.watts.is_some() || self.anchor.is_some()
    }

    /// Returns the joules that have been used since the call before.
    pub fn observe(&mut self, uptime: f64, watts: Option<f64>, count: Option<EnergyCount>) -> f64 {
        if let Some(watts) = watts.filter(|watts| (0.0..=MOST_WATTS).contains(watts)) {
            self.watts = Some((watts, uptime));
        }
        let watts = match self.watts {
            Some((watts, read_at)) if uptime - read_at <= LONGEST_GAP_SECONDS => watts,
            _ => 0.0,
        };
        // The first reading also stands for the time before it.
        if self.watts.is_some() {
            self.joules += watts * (uptime - self.counted_until).min(LONGEST_GAP_SECONDS);
            self.counted_until = uptime;
        }

        let is_new =
            |count: &EnergyCount| self.anchor.is_none_or(|last| last.counter != count.joules);
        if let Some(count) = count.filter(is_new) {
            self.correct_by(count, uptime, watts);
        }
        let gained = (self.joules - self.reported_joules).max(0.0);
        self.reported_joules += gained;
        gained
    }

    fn correct_by(&mut self, count: EnergyCount, uptime: f64, watts: f64) {
        let age = count.age.as_secs_f64();
        let joules_since_reading = watts * age;
        let mut new = Anchor {
            counter: count.joules,
            uptime: uptime - age,
            joules: self.joules - joules_since_reading,
        };
        if let Some(last) = self.anchor.filter(|last| new.follows(last)) {
            new.joules = last.joules + (new.counter - last.counter);
            self.joules = new.joules + joules_since_reading;
        }
        self.anchor = Some(new);
    }
}

impl Anchor {
    /// Whether the counter has simply gone on since `last`.
    fn follows(&self, last: &Anchor) -> bool {
        let step = self.counter - last.counter;
        let is_possible = (0.0..=MOST_WATTS * (self.uptime - last.uptime)).contains(&step);
        // So young a counter may have started again, and passed its old value since.
        let may_be_new = self.counter <= POWER_MARGIN * (self.joules - last.joules);
        is_possible && !may_be_new
    }
}
