//! A card of known power, read as the sensors read it, on a clock that is passed in.

use std::time::Duration;

use super::*;
use crate::farm::EnergyCount;
use crate::farm::tests::sample::healthy_rig;

const TICK_SECONDS: f64 = 0.25;
const TICKS_BETWEEN_READINGS: u32 = 20;
const FIRST_READING: u32 = 8;

struct Bench {
    accounts: EnergyAccounts,
    status: Status,
    ticks: u32,
    today: NaiveDate,
    price: Option<Price>,
    /// `None` for a card that has none.
    counter: Option<f64>,
    true_joules: f64,
}

impl Bench {
    fn new(counter: Option<f64>) -> Bench {
        Bench {
            accounts: EnergyAccounts::new(Totals::default()),
            status: Status { uptime_seconds: 0.0, ..healthy_rig(1) },
            ticks: 0,
            today: NaiveDate::default(),
            price: None,
            counter,
            true_joules: 0.0,
        }
    }

    /// `watts` is given the tick's number.
    fn run(&mut self, seconds: u32, watts: impl Fn(u32) -> f64) -> Energy {
        for _ in 0..seconds * 4 {
            self.ticks += 1;
            let joules = watts(self.ticks) * TICK_SECONDS;
            self.true_joules += joules;
            self.counter = self.counter.map(|count| count + joules);
            self.status.uptime_seconds += TICK_SECONDS;
            if self.ticks % TICKS_BETWEEN_READINGS == FIRST_READING && !self.status.carried.is_stale
            {
                let card = &mut self.status.devices[0];
                card.readings.watts = Some(watts(self.ticks));
                card.carried.energy_count =
                    self.counter.map(|joules| EnergyCount { joules, age: Duration::ZERO });
            }

            let before = self.status.energy.unwrap_or_default().total_kwh;
            self.accounts.enter(&mut self.status, self.today, self.price);
            assert!(self.status.energy.unwrap_or_default().total_kwh >= before);
        }
        self.status.energy.unwrap()
    }

    fn assert_is_right(&self) {
        let joules = self.status.energy.unwrap().total_kwh * JOULES_PER_KWH;
        assert!((joules / self.true_joules - 1.0).abs() < 0.01, "{joules} {}", self.true_joules);
    }
}

#[test]
fn a_steady_card_is_counted_from_the_start_and_through_a_restart_with_or_without_a_counter() {
    for counter in [Some(5e8), Some(0.0), None] {
        let mut bench = Bench::new(counter);
        bench.run(3, |_| 200.0);
        bench.assert_is_right();
        bench.status.carried.is_stale = true;
        bench.run(12, |_| 200.0);
        bench.status.carried.is_stale = false;
        bench.run(10, |_| 200.0);
        bench.assert_is_right();
    }
}

#[test]
fn the_counter_corrects_readings_that_catch_only_the_peaks_or_miss_a_long_outage() {
    let mut bench = Bench::new(Some(5e8));
    bench.run(1200, |tick| if tick % 2 == 0 { 300.0 } else { 100.0 });
    bench.assert_is_right();
    bench.status.carried.is_stale = true;
    bench.run(600, |_| 40.0);
    bench.status.carried.is_stale = false;
    bench.run(5, |_| 40.0);
    bench.assert_is_right();
}

#[test]
fn a_counter_that_starts_again_or_leaps_costs_nothing() {
    for (first, later) in [(5e8, 0.0), (0.0, 0.0), (5e8, 1e15), (5e8, 4e8)] {
        let mut bench = Bench::new(Some(first));
        bench.run(3, |_| 200.0);
        bench.counter = Some(later);
        bench.run(30, |_| 200.0);
        bench.assert_is_right();
    }
}

#[test]
fn a_day_starts_from_zero_and_a_new_price_leaves_the_past_alone() {
    let is_near = |value: Option<f64>, expected: f64| (value.unwrap() - expected).abs() < 1e-6;
    let mut bench = Bench::new(None);
    assert_eq!(bench.run(3600, |_| 1000.0).total_cost, None);

    bench.price = Some(Price(0.25));
    assert!(is_near(bench.run(3600, |_| 1000.0).total_cost, 0.5));

    bench.today = bench.today.succ_opt().unwrap();
    bench.price = Some(Price(0.5));
    let energy = bench.run(3600, |_| 1000.0);
    assert!(is_near(Some(energy.today_kwh), 1.0) && is_near(Some(energy.total_kwh), 3.0));
    assert!(is_near(energy.today_cost, 0.5) && is_near(energy.total_cost, 1.25), "{energy:?}");
}

#[test]
fn a_card_that_has_left_stays_in_the_rig_s_total_and_one_with_no_sensor_has_none() {
    let mut bench = Bench::new(None);
    let before = bench.run(60, |_| 100.0);
    bench.status.devices = healthy_rig(2).devices.split_off(1);
    bench.accounts.enter(&mut bench.status, bench.today, None);
    assert_eq!(bench.status.energy, Some(before));
    assert_eq!(bench.status.devices[0].energy, None);
}
