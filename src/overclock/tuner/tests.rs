//! The tuner on simulated cards, each made from a seed.
//!
//! A card's rate is the lower of what its memory and its core allow. Its power is a base, a part
//! for the memory, and the core's clock times the square of a voltage that rises above some clock.

use fastrand::Rng;

use super::*;
use crate::overclock::Lock;

const TRIAL_TIME: Duration = Duration::from_secs(6);
/// For each trial, the wait to settle and for the counts; and for each failure, a new process.
const TRIAL_OVERHEAD: Duration = Duration::from_secs(3);
const RECOVERY_TIME: Duration = Duration::from_secs(40);
const CHECKS_PER_SECOND: f64 = 30.0;
const CLOCK_STEP_MHZ: u32 = 15;
const LEAST_CORE_MHZ: u32 = 210;

struct SimulatedCard {
    boost_mhz: u32,
    memory_mhz: f64,
    /// The core clock below which it holds the memory back, with no offset.
    knee_mhz: f64,
    /// The core clock above which the voltage rises, and its rise for each MHz.
    voltage_knee_mhz: f64,
    voltage_slope: f64,
    base_watts: f64,
    memory_watts: f64,
    watts_per_mhz: f64,
    limit_watts: u32,
    /// The standard deviation of one ordinary trial's rate, and of its power.
    noise: f64,
    /// Above this offset some results are wrong, and well above it the card crashes.
    error_offset_mhz: i32,
    most_offset_mhz: Option<i32>,
    can_lock: bool,
    random: Rng,
}

struct Run {
    end: Step,
    time: Duration,
    tried: Vec<Settings>,
}

impl SimulatedCard {
    fn new(seed: u64) -> SimulatedCard {
        let mut random = Rng::with_seed(seed);
        let mut between = |low: f64, high: f64| low + (high - low) * random.f64();
        let mut card = SimulatedCard {
            boost_mhz: between(1600.0, 2700.0) as u32,
            memory_mhz: between(5000.0, 10_500.0),
            knee_mhz: between(700.0, 1700.0),
            voltage_knee_mhz: between(900.0, 1400.0),
            voltage_slope: between(0.0003, 0.0008),
            base_watts: between(25.0, 60.0),
            memory_watts: between(20.0, 60.0),
            watts_per_mhz: between(0.025, 0.06),
            limit_watts: u32::MAX,
            noise: between(0.002, 0.015),
            error_offset_mhz: between(400.0, 3200.0) as i32,
            most_offset_mhz: Some(between(500.0, 3500.0) as i32)
                .filter(|_| !seed.is_multiple_of(3)),
            can_lock: !seed.is_multiple_of(5),
            random: Rng::with_seed(!seed),
        };
        card.limit_watts = (card.watts(card.boost_mhz, 0) * between(0.8, 1.2)) as u32;
        card
    }

    fn least_limit_watts(&self) -> u32 {
        self.limit_watts * 2 / 5
    }

    fn memory_ratio(&self, offset_mhz: i32) -> f64 {
        1.0 + f64::from(offset_mhz) / 2.0 / self.memory_mhz
    }

    fn watts(&self, core_mhz: u32, offset_mhz: i32) -> f64 {
        let core_mhz = f64::from(core_mhz);
        let volts = 1.0 + self.voltage_slope * (core_mhz - self.voltage_knee_mhz).max(0.0);
        let core_watts = self.watts_per_mhz * core_mhz * volts * volts;
        self.base_watts + self.memory_watts * self.memory_ratio(offset_mhz) + core_watts
    }

    /// With no noise.
    fn truth(&self, settings: Settings) -> Measurement {
        let offset_mhz = settings.memory_offset_mhz.unwrap_or(0);
        let limit = f64::from(settings.power_limit_watts.unwrap_or(self.limit_watts));
        let asked_mhz = settings.core_lock.and_then(Lock::mhz).unwrap_or(self.boost_mhz);
        let mut core_mhz = (asked_mhz + CLOCK_STEP_MHZ / 2) / CLOCK_STEP_MHZ * CLOCK_STEP_MHZ;
        while core_mhz > LEAST_CORE_MHZ && self.watts(core_mhz, offset_mhz) > limit {
            core_mhz -= CLOCK_STEP_MHZ;
        }
        let speed = self.memory_ratio(offset_mhz).min(f64::from(core_mhz) / self.knee_mhz);
        let hashrate = 6.3e3 * self.memory_mhz * speed;
        Measurement { hashrate, watts: self.watts(core_mhz, offset_mhz), core_mhz }
    }

    /// `None` if a result that was checked was wrong, or the card crashed.
    fn measure(&mut self, trial: Trial) -> Option<Measurement> {
        let excess_mhz = trial.settings.memory_offset_mhz.unwrap_or(0) - self.error_offset_mhz;
        // As one RTX 3060 did, it loses about 1% more of its results for each 100 MHz.
        let wrong_fraction =
            if excess_mhz > 0 { 0.001 + 1e-4 * f64::from(excess_mhz) } else { 0.0 };
        let checks = CHECKS_PER_SECOND * trial.time.as_secs_f64();
        let is_all_right = self.random.f64() < (1.0 - wrong_fraction).powf(checks);
        if !is_all_right || excess_mhz > 400 {
            return None;
        }
        let truth = self.truth(trial.settings);
        let deviation = self.noise / trial.time.div_duration_f64(TRIAL_TIME).sqrt();
        let hashrate = truth.hashrate * (1.0 + deviation * self.normal());
        let watts = truth.watts * (1.0 + deviation * self.normal());
        Some(Measurement { hashrate, watts, ..truth })
    }

    fn normal(&mut self) -> f64 {
        (0..12).map(|_| self.random.f64()).sum::<f64>() - 6.0
    }

    fn request(&self, cap_watts: Option<u32>) -> Request {
        let least_watts = self.least_limit_watts();
        let limiter = if self.can_lock {
            Limiter::CoreLock { least_mhz: LEAST_CORE_MHZ }
        } else {
            Limiter::PowerLimit { least_watts, present_watts: self.limit_watts }
        };
        Request {
            cap_watts,
            limiter,
            offsets: self.most_offset_mhz.map(|most_mhz| Offsets { present_mhz: 0, most_mhz }),
            power_limit_watts: cap_watts.map(|cap| cap.max(least_watts)),
            trial_time: TRIAL_TIME,
        }
    }

    fn tune(&mut self, mut tuner: Tuner) -> Run {
        let mut time = Duration::ZERO;
        let mut tried = Vec::new();
        loop {
            let end = tuner.next();
            let Step::Try(trial) = end else { return Run { end, time, tried } };
            let measured = self.measure(trial);
            time += trial.time + TRIAL_OVERHEAD;
            if measured.is_none() {
                time += RECOVERY_TIME;
            }
            tried.push(trial.settings);
            tuner.record(trial, measured);
        }
    }

    /// Every setting that the card's range, the user's maximum and the margin permit.
    fn permitted(&self) -> Vec<Measurement> {
        let safe_mhz = self.most_offset_mhz.unwrap_or(0).min(self.error_offset_mhz - OFFSET_MARGIN);
        let mut all = Vec::new();
        for offset_mhz in (0..safe_mhz).step_by(50).chain([safe_mhz.max(0)]) {
            let offset = Settings { memory_offset_mhz: Some(offset_mhz), ..Settings::default() };
            if self.can_lock {
                let clocks = (LEAST_CORE_MHZ..=self.boost_mhz).step_by(CLOCK_STEP_MHZ as usize);
                let locked = |mhz| Settings { core_lock: Some(Lock::Mhz(mhz)), ..offset };
                all.extend(clocks.map(|mhz| self.truth(locked(mhz))));
            } else {
                let limits = self.least_limit_watts()..=self.limit_watts;
                let limited = |watts| Settings { power_limit_watts: Some(watts), ..offset };
                all.extend(limits.map(|watts| self.truth(limited(watts))));
            }
        }
        all
    }

    /// Holds a run to what is promised of every one. Returns the truth about its result.
    fn check(&self, run: &Run, seed: u64) -> Measurement {
        let Step::Done(tuned) = run.end else { panic!("card {seed}: {:?}", run.end) };
        assert!(run.time < Duration::from_secs(15 * 60), "card {seed}: {:?}", run.time);
        assert!(tuned.settings.memory_offset_mhz <= Some(self.error_offset_mhz), "card {seed}");

        let usual_mhz = self.truth(Settings::default()).core_mhz;
        for settings in &run.tried {
            assert!(settings.memory_offset_mhz <= self.most_offset_mhz, "card {seed}");
            assert!(settings.core_lock.and_then(Lock::mhz) < Some(usual_mhz), "card {seed}");
            assert!(settings.power_limit_watts <= Some(self.limit_watts), "card {seed}");
            assert_eq!(settings.core_offset_mhz, None);
        }
        self.truth(tuned.settings)
    }
}

fn highest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, f64::max)
}

#[test]
fn of_a_hundred_cards_nearly_all_end_within_two_percent_of_their_best_efficiency() {
    let mut misses = Vec::new();
    let mut longest = Duration::ZERO;
    for seed in 0..100 {
        let mut card = SimulatedCard::new(seed);
        let run = card.tune(Tuner::new(card.request(None)));
        let reached = card.check(&run, seed).hashes_per_joule();
        let best = highest(card.permitted().iter().map(Measurement::hashes_per_joule));
        if reached < 0.98 * best {
            misses.push((seed, reached / best));
        }
        longest = longest.max(run.time);
    }
    println!("{} missed: {misses:.3?}; the longest took {longest:?}", misses.len());
    assert!(misses.len() <= 5);
}

#[test]
fn under_a_cap_nearly_all_end_within_two_percent_of_their_best_rate() {
    let mut misses = Vec::new();
    for seed in 100..200 {
        let mut card = SimulatedCard::new(seed);
        let cap = card.limit_watts * 7 / 10;
        let run = card.tune(Tuner::new(card.request(Some(cap))));
        let reached = card.check(&run, seed);
        assert!(reached.watts <= f64::from(cap), "card {seed}");
        let under_cap = card.permitted().into_iter().filter(|each| each.watts <= f64::from(cap));
        let best = highest(under_cap.map(|each| each.hashrate));
        if reached.hashrate < 0.98 * best {
            misses.push((seed, reached.hashrate / best));
        }
    }
    println!("{} missed: {misses:.3?}", misses.len());
    assert!(misses.len() <= 5);
}

#[test]
fn a_cap_below_the_least_power_limit_is_held_by_the_clock_or_refused() {
    let mut card = SimulatedCard { limit_watts: 500, ..SimulatedCard::new(3) };
    let cap = card.watts(800, 0) as u32;
    assert!(cap < card.least_limit_watts());
    let run = card.tune(Tuner::new(card.request(Some(cap))));
    assert!((card.check(&run, 3).watts / f64::from(cap) - 1.0).abs() < 0.03);

    let run = card.tune(Tuner::new(card.request(Some(10))));
    assert!(matches!(run.end, Step::GiveUp(why) if why.contains("under the cap")));
}

#[test]
fn a_setting_that_has_crashed_is_never_tried_again_even_after_a_fresh_start() {
    for seed in [1, 3, 5] {
        for crash_at in (1..45).step_by(4) {
            let mut card = SimulatedCard::new(seed);
            let mut tuner = Tuner::new(card.request(None));
            let mut crashed = Settings::default();
            for number in 0..=crash_at {
                let Step::Try(trial) = tuner.next() else { panic!("it has ended early") };
                crashed = trial.settings;
                tuner.record(trial, card.measure(trial).filter(|_| number < crash_at));
            }
            let mut restarted = tuner.clone();
            restarted.restart(card.request(None));
            for tuner in [tuner, restarted] {
                let run = card.tune(tuner);
                let is_repeated = run.tried.contains(&crashed) && !crashed.is_empty();
                assert!(!is_repeated, "card {seed}, trial {crash_at}: {crashed:?}");
                card.check(&run, seed);
            }
        }
    }
}

#[test]
fn a_card_that_fails_as_it_is_is_not_tuned() {
    let mut card = SimulatedCard { error_offset_mhz: -1000, ..SimulatedCard::new(1) };
    let run = card.tune(Tuner::new(card.request(None)));
    assert_eq!(run.tried, [Settings::default()]);
    assert!(matches!(run.end, Step::GiveUp(why) if why.contains("its own settings")));
}
