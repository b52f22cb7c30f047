//! One card in its owner's process: from each wish to a report.
//!
//! This code is told the time, and waits for nothing but the driver. Until the card has been
//! claimed, nothing is set and the claim is tried again. From then on, `held_card` does the work.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::changes::{Changes, has_fixed_fan};
use super::held_card::HeldCard;
use super::machine::Machine;
use super::wish::{Findings, Report, Stage, Wish};
use super::{SettingsError, StateFolder, fan};

/// Between tries to get at a card that cannot be set at all.
const CLAIM_INTERVAL: Duration = Duration::from_secs(4);
/// Between the rounds of a sound card that we do not heat. Rounds are most of what it costs the host.
const IDLE_ROUND: Duration = Duration::from_secs(5);

/// `do_round` must be called after each wish, and after `time_to_next_round` with none.
pub(crate) struct CardSettings {
    machine: Arc<dyn Machine>,
    folder: StateFolder,
    /// The process for which the card is set.
    process: u32,
    wish: Wish,
    claim: Claim,
    checked: Findings,
    /// How many of the read-backs that were asked for have been made.
    read_backs: u64,
    /// Whether the last round has found anything wrong.
    has_problem: bool,
}

enum Claim {
    NotTried,
    Failed { error: SettingsError, at: Instant, has_fixed_fan: bool },
    Held(Box<HeldCard>),
}

impl CardSettings {
    pub fn new(
        machine: Arc<dyn Machine>,
        folder: StateFolder,
        process: u32,
        wish: Wish,
    ) -> CardSettings {
        let checked = Findings::default();
        CardSettings {
            machine,
            folder,
            process,
            wish,
            claim: Claim::NotTried,
            checked,
            read_backs: 0,
            has_problem: false,
        }
    }

    pub fn take_wish(&mut self, wish: Wish) {
        let is_new = wish.settings != self.wish.settings || !wish.to_check.is_empty();
        match &mut self.claim {
            Claim::Held(card) if wish.settings != self.wish.settings => card.start_afresh(),
            Claim::Failed { .. } if is_new => self.claim = Claim::NotTried,
            _ => {}
        }
        self.checked = Findings::default();
        self.wish = wish;
    }

    pub fn do_round(&mut self, now: Instant) -> Report {
        self.claim_if_due(now);
        let to_check = std::mem::take(&mut self.wish.to_check);
        let wish = &self.wish;
        let mut report =
            Report { card: wish.card.id.clone(), serial: wish.serial, ..Report::default() };
        match &mut self.claim {
            Claim::NotTried => unreachable!("it has just been tried"),
            Claim::Failed { error, has_fixed_fan, .. } => {
                report.findings = Findings::for_all(error.clone(), &[wish.settings]);
                if *has_fixed_fan {
                    // Nothing would raise that fan in the heat.
                    report.findings.add(error.clone(), true);
                }
                if !to_check.is_empty() {
                    self.checked = Findings::for_all(error.clone(), &to_check);
                }
            }
            Claim::Held(card) => {
                if !to_check.is_empty() {
                    self.checked = card.check(&to_check);
                }
                if self.read_backs != wish.read_backs {
                    self.read_backs = wish.read_backs;
                    card.read_back_by(now);
                }
                card.do_round(wish, now);
                report.status = card.status();
                report.findings = card.findings(wish);
                report.losses = card.losses;
            }
        }
        self.has_problem = !report.findings.problems.is_empty();
        Report { checked: self.checked.clone(), ..report }
    }

    pub fn time_to_next_round(&self) -> Duration {
        let is_idle = self.wish.stage == Stage::Closed && !self.has_problem;
        if is_idle { IDLE_ROUND } else { fan::INTERVAL }
    }

    /// Puts everything back for good.
    pub fn finish(self) {
        if let Claim::Held(card) = self.claim {
            card.finish();
        }
    }

    fn claim_if_due(&mut self, now: Instant) {
        let is_due = match self.claim {
            Claim::NotTried => true,
            Claim::Failed { at, has_fixed_fan, .. } => {
                now - at >= CLAIM_INTERVAL && (has_fixed_fan || !self.wish.settings.is_empty())
            }
            Claim::Held(_) => false,
        };
        if !is_due {
            return;
        }
        let card = &self.wish.card;
        self.claim = match Changes::claim(&*self.machine, &self.folder, card, self.process) {
            Ok(changes) => {
                let held = HeldCard::new(card.label.clone(), self.folder.clone(), changes, now);
                Claim::Held(Box::new(held))
            }
            Err(error) => {
                let has_fixed_fan = has_fixed_fan(&*self.machine, &self.folder, card);
                Claim::Failed { error, at: now, has_fixed_fan }
            }
        };
    }
}
