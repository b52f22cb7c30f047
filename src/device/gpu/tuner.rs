//! Picks a card's fastest variant while it mines, so tuning costs no start-up time.
//!
//! The best so far meets each other variant in a trial: a turn each, on the same program, since
//! programs differ more than variants do. A turn's start does not count. On a card at its power
//! limit, it still runs at the clocks that the other variant left.
//!
//! The tuner is pure. Its owner launches what `next` says, and reports each whole batch.

use std::time::Duration;

use super::Variant;

const WARM_UP: Duration = Duration::from_millis(250);
const MEASURED: Duration = Duration::from_millis(350);
/// A challenger must win by more than the noise.
const MARGIN: f64 = 1.01;
/// A card at its power limit wanders by more than that margin, so one win may be luck.
const WINS_NEEDED: u32 = 3;

pub(super) struct VariantTuner {
    best: Variant,
    challengers: Vec<Variant>,
    /// Of the first challenger. A single loss puts it out.
    wins: u32,
    trial: Trial,
}

#[derive(Default)]
struct Trial {
    period: u64,
    challenger: Turn,
    best: Turn,
}

#[derive(Default)]
struct Turn {
    warm_up: Duration,
    hashes: u64,
    busy: Duration,
}

impl Turn {
    fn add(&mut self, hashes: u32, busy: Duration) {
        if self.warm_up < WARM_UP {
            self.warm_up += busy;
        } else {
            self.hashes += u64::from(hashes);
            self.busy += busy;
        }
    }

    fn is_over(&self) -> bool {
        self.busy >= MEASURED
    }

    fn rate(&self) -> f64 {
        self.hashes as f64 / self.busy.as_secs_f64()
    }
}

impl VariantTuner {
    /// `candidates` is not empty, and starts with the likeliest.
    pub fn new(candidates: &[Variant]) -> VariantTuner {
        let challengers = candidates[1..].to_vec();
        VariantTuner { best: candidates[0], challengers, wins: 0, trial: Trial::default() }
    }

    pub fn best(&self) -> Variant {
        self.best
    }

    /// `None` once tuning is over.
    pub fn challenger(&self) -> Option<Variant> {
        self.challengers.first().copied()
    }

    /// Takes a variant out of the running, and starts the next challenger afresh.
    pub fn withdraw(&mut self, challenger: Variant) {
        self.challengers.retain(|other| *other != challenger);
        self.wins = 0;
        self.trial = Trial::default();
    }

    /// The variant whose turn it is.
    pub fn next(&self) -> Variant {
        match self.challenger() {
            // The challenger runs first. The best follows, on the same program.
            Some(challenger) if !self.trial.challenger.is_over() => challenger,
            _ => self.best,
        }
    }

    /// Takes a whole batch into account. Returns true when that ends the tuning.
    pub fn record(&mut self, variant: Variant, period: u64, hashes: u32, busy: Duration) -> bool {
        let Some(challenger) = self.challenger() else { return false };
        if self.trial.period != period {
            self.trial = Trial { period, ..Trial::default() };
        }
        if variant == challenger {
            self.trial.challenger.add(hashes, busy);
        } else if variant == self.best && self.trial.challenger.is_over() {
            self.trial.best.add(hashes, busy);
        }
        if !self.trial.best.is_over() {
            return false;
        }
        self.judge(challenger);
        self.challengers.is_empty()
    }

    fn judge(&mut self, challenger: Variant) {
        let ratio = self.trial.challenger.rate() / self.trial.best.rate();
        tracing::debug!("{} makes {ratio:.3} of {}'s rate", challenger.name, self.best.name);
        self.trial = Trial::default();
        if ratio <= MARGIN {
            self.withdraw(challenger);
            return;
        }
        self.wins += 1;
        if self.wins == WINS_NEEDED {
            self.best = challenger;
            self.withdraw(challenger);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pow::Family;

    #[test]
    fn the_fastest_variant_wins_although_periods_differ_more_than_variants() {
        let variants = Variant::of(Family::Ethash);
        let speeds = [1000, 1003, 1030, 900];
        let mut tuner = VariantTuner::new(variants);
        let mut has_ended = false;
        for batch in 0..200_u64 {
            let variant = tuner.next();
            let position = variants.iter().position(|other| *other == variant).unwrap();
            // The second is lucky in its first trial.
            let luck = if position == 1 && batch < 10 { 100 } else { 0 };
            let period = batch / 20;
            let program_speed = 100 - 4 * period as u32;
            let hashes = (speeds[position] + luck) * program_speed;
            has_ended |= tuner.record(variant, period, hashes, Duration::from_millis(100));
        }
        assert!(has_ended);
        assert_eq!(tuner.next(), variants[2]);
    }
}
