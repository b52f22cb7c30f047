//! Picks a card's fastest variant while it mines, so tuning costs no start-up time.
//!
//! The best so far meets each other variant in a trial: a turn each, on the same program, since
//! programs differ more than variants do. A turn's start does not count. On a card at its power
//! limit, it still runs at the clocks that the other variant left.

use std::time::Duration;

use super::Variant;

const SETTLING: Duration = Duration::from_millis(250);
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
    /// The period of the trial, and the tallies of the best and of the challenger.
    trial: (u64, [Tally; 2]),
}

#[derive(Clone, Copy, Default)]
struct Tally {
    settling: Duration,
    hashes: u64,
    busy: Duration,
}

impl VariantTuner {
    /// `candidates` is not empty, and starts with the likeliest.
    pub fn new(candidates: &[Variant]) -> VariantTuner {
        let challengers = candidates[1..].to_vec();
        VariantTuner { best: candidates[0], challengers, wins: 0, trial: Default::default() }
    }

    pub fn best(&self) -> Variant {
        self.best
    }

    /// `None` once tuning is over.
    pub fn challenger(&self) -> Option<Variant> {
        self.challengers.first().copied()
    }

    pub fn withdraw(&mut self, challenger: Variant) {
        self.challengers.retain(|other| *other != challenger);
        (self.wins, self.trial.1) = Default::default();
    }

    /// The variant whose turn it is.
    pub fn next(&self) -> Variant {
        self.challenger().filter(|_| self.trial.1[1].busy < MEASURED).unwrap_or(self.best)
    }

    /// Takes a whole batch into account. Returns true when that ends the tuning.
    pub fn record(&mut self, variant: Variant, period: u64, hashes: u32, busy: Duration) -> bool {
        let Some(challenger) = self.challenger() else { return false };
        if self.trial.0 != period {
            self.trial = (period, Default::default());
        }
        let [best, other] = &mut self.trial.1;
        let tally = match variant {
            _ if variant == challenger => &mut *other,
            _ if variant == self.best && other.busy >= MEASURED => &mut *best,
            _ => return false,
        };
        if tally.settling < SETTLING {
            tally.settling += busy;
            return false;
        }
        tally.hashes += u64::from(hashes);
        tally.busy += busy;
        if best.busy < MEASURED {
            return false;
        }

        let [best, other] =
            self.trial.1.map(|tally| tally.hashes as f64 / tally.busy.as_secs_f64());
        tracing::debug!(
            "{} makes {:.3} of {}'s rate",
            challenger.name,
            other / best,
            self.best.name
        );
        self.trial.1 = Default::default();
        self.wins = if other > best * MARGIN { self.wins + 1 } else { 0 };
        if self.wins == WINS_NEEDED {
            self.best = challenger;
        }
        if matches!(self.wins, 0 | WINS_NEEDED) {
            self.withdraw(challenger);
        }
        self.challengers.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pow::Family;

    #[test]
    fn the_fastest_variant_wins_although_periods_differ_more_than_variants() {
        let variants = Variant::fitting(Family::Ethash, u32::MAX);
        let mut tuner = VariantTuner::new(&variants);
        let mut finished = false;
        for batch in 0..200_u64 {
            let (variant, period) = (tuner.next(), batch / 20);
            let speed =
                [1000, 1003, 1030, 900][variants.iter().position(|v| *v == variant).unwrap()];
            // The second is lucky in its first trial.
            let speed = speed + if variant == variants[1] && batch < 10 { 100 } else { 0 };
            let program_speed = 100 - 4 * period as u32;
            finished |=
                tuner.record(variant, period, speed * program_speed, Duration::from_millis(100));
        }
        assert!(finished);
        assert_eq!((tuner.next(), tuner.next()), (variants[2], variants[2]));
    }
}
