//! What each card has used and cost, today and in all. It is told the date, and does no I/O.
//!
//! A `meter` turns each card's readings into joules, and the [`Totals`] add those up from run to run.
//! Energy costs what the price was when it was used. What was used with no price costs the present one.

mod meter;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::iter::Sum;

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use self::meter::CardMeter;
use crate::config::Price;
use crate::device::DeviceId;
use crate::farm::{Energy, Status};
use crate::run_files::RunFile;
use crate::units::JOULES_PER_KWH;

/// All that is stored. A card that has left the rig stays in it, and so in the rig's figures.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Totals {
    /// The date that `today` is of, on the rig's clock.
    day: NaiveDate,
    cards: BTreeMap<DeviceId, Account>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Account {
    today: Tally,
    total: Tally,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Tally {
    joules: f64,
    /// Those of them that were used with no price, and the cost of the others.
    unpriced_joules: f64,
    cost: f64,
}

impl RunFile for Totals {
    const NAME: &str = "energy";
    const VERSION: u32 = 1;
}

/// Counts the energy of one run, on top of the runs before it.
pub(super) struct EnergyAccounts {
    pub totals: Totals,
    meters: BTreeMap<DeviceId, CardMeter>,
}

impl EnergyAccounts {
    pub fn new(earlier: Totals) -> EnergyAccounts {
        EnergyAccounts { totals: earlier, meters: BTreeMap::new() }
    }

    /// Counts up to the snapshot's uptime, and fills in its `energy` and that of each card.
    pub fn enter(&mut self, status: &mut Status, today: NaiveDate, price: Option<Price>) {
        self.totals.turn_to(today);
        for card in &mut status.devices {
            let id = &card.identity.id;
            let meter = self.meters.entry(id.clone()).or_default();
            // While no miner answers, the snapshot's readings only grow older.
            let watts = card.readings.watts.filter(|_| !status.carried.is_stale);
            let joules = meter.observe(status.uptime_seconds, watts, card.carried.energy_count);
            if meter.has_reading() {
                self.totals.cards.entry(id.clone()).or_default().add(joules, price);
            }
            let account = self.totals.cards.get(id);
            card.energy = account.map(|account| account.shown(meter.reported_joules, price));
        }

        let of_rig: Account = self.totals.cards.values().copied().sum();
        let joules = self.meters.values().map(|meter| meter.reported_joules).sum();
        status.energy = self.totals.has_any_card().then(|| of_rig.shown(joules, price));
    }
}

impl Totals {
    pub fn has_any_card(&self) -> bool {
        !self.cards.is_empty()
    }

    fn turn_to(&mut self, day: NaiveDate) {
        if day != self.day {
            self.day = day;
            self.cards.values_mut().for_each(|account| account.today = Tally::default());
        }
    }
}

impl Account {
    fn add(&mut self, joules: f64, price: Option<Price>) {
        let used = match price {
            Some(price) => Tally { joules, unpriced_joules: 0.0, cost: cost_of(joules, price) },
            None => Tally { joules, unpriced_joules: joules, cost: 0.0 },
        };
        self.today.add(used);
        self.total.add(used);
    }

    fn shown(&self, joules_of_this_run: f64, price: Option<Price>) -> Energy {
        let cost = |tally: Tally| Some(tally.cost + cost_of(tally.unpriced_joules, price?));
        Energy {
            today_kwh: self.today.joules / JOULES_PER_KWH,
            total_kwh: self.total.joules / JOULES_PER_KWH,
            today_cost: cost(self.today),
            total_cost: cost(self.total),
            joules_of_this_run,
        }
    }
}

impl Sum for Account {
    fn sum<I: Iterator<Item = Account>>(accounts: I) -> Account {
        let mut sum = Account::default();
        for account in accounts {
            sum.today.add(account.today);
            sum.total.add(account.total);
        }
        sum
    }
}

impl Tally {
    fn add(&mut self, more: Tally) {
        self.joules += more.joules;
        self.unpriced_joules += more.unpriced_joules;
        self.cost += more.cost;
    }
}

fn cost_of(joules: f64, price: Price) -> f64 {
    joules / JOULES_PER_KWH * price.0
}
