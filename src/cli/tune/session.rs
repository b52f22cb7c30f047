//! Runs one card's tuner: it sets each trial's settings, has them measured, and keeps the journal.
//!
//! A trial is in the journal before its settings are made. So if it ends the process or hangs the
//! machine, the next run knows not to repeat it.

use std::io;

use super::heartbeat::blocking;
use super::measure::{Probe, Spoiled};
use super::meter::Meter;
use super::report::{self, Outcome};
use super::request::Limits;
use super::{Aim, Tune};
use crate::device::{Controls, Identity};
use crate::failure::Failure;
use crate::farm::{Control, Handle, Status};
use crate::overclock::tuner::{Measurement, Request, Step, Trial, Tuned, Tuner};
use crate::overclock::{
    Cause, ErrorCounts, Journal, Owner, Refusal, Settings, SettingsError, TuningFiles,
};
use crate::process;
use crate::rig::failure_of;

/// So many trials may be repeated because another program has used the card.
const MOST_SHARED_TRIALS: u32 = 5;

/// The tuning of one card.
pub(super) struct Session {
    card: Identity,
    owner: Owner,
    meter: Meter,
    /// What the user has given, which stays in force through all trials.
    held: Settings,
    files: TuningFiles,
    journal: Journal,
    /// The card's counts as the trial under way began.
    errors_before: ErrorCounts,
    /// Whether the last trial has gone well.
    is_steady: bool,
}

/// A session for each device of `status`, in order. It fails if any cannot be tuned.
pub(super) async fn open_all(
    tune: &Tune,
    status: &Status,
    owner: &Owner,
) -> Result<Vec<Session>, Failure> {
    let refusal = |card: &Identity, error| failure_of(Refusal { label: card.label.clone(), error });
    let mut cards = Vec::new();
    for device in &status.devices {
        let card = device.identity.clone();
        let aim = tune.aim;
        let read = process::blocking(move || read_limits(&card, aim)).await;
        cards.push((&device.identity, read.map_err(|error| refusal(&device.identity, error))?));
    }

    let algorithm = tune.block.algorithm();
    let mut sessions = Vec::new();
    for (card, (controls, limits)) in cards {
        let held = owner.start_trials(&card.id).settings(Some(algorithm));
        let allowed = owner.stepped_down(&card.id, held);
        if allowed != held {
            let message = format!("it has had errors with {held}; tune it with {allowed}, or less");
            return Err(refusal(card, SettingsError::new(Cause::Mistake, message)));
        }
        let request = limits.try_out(owner, &card.id, held, tune.aim).await;
        let request = request.map_err(|error| refusal(card, error))?;
        let files =
            TuningFiles { folder: tune.devices.state.folder(), card: card.clone(), algorithm };
        sessions.push(Session {
            card: card.clone(),
            owner: owner.clone(),
            meter: Meter::new(controls, card.clone()),
            held,
            journal: take_up_journal(&files, request),
            files,
            errors_before: ErrorCounts::default(),
            is_steady: false,
        });
    }
    Ok(sessions)
}

fn read_limits(card: &Identity, aim: Aim) -> Result<(Controls, Limits), SettingsError> {
    if card.uuid.is_none() {
        let message = "only NVIDIA cards on CUDA can be tuned; name those with -d";
        return Err(SettingsError::new(Cause::Mistake, message));
    }
    Controls::check_unlocked().map_err(SettingsError::of_card)?;
    let controls = Controls::open(card).map_err(SettingsError::of_card)?;
    let limits = Limits::read(&controls, card, aim)?;
    Ok((controls, limits))
}

/// Goes on from where an earlier run was, if there was one.
fn take_up_journal(files: &TuningFiles, request: Request) -> Journal {
    let Some(mut journal) = files.read_journal() else {
        return Journal { tuner: Tuner::new(request), under_way: None };
    };
    let blamed = journal.blame_trial();
    if let Some(Trial { settings, .. }) = blamed {
        let label = &files.card.label;
        tracing::warn!("tuning crashed while {label} had {settings}, so that is not tried again");
    }
    if journal.tuner.request() != request {
        journal.tuner.restart(request);
    }
    journal
}

impl Session {
    pub fn label(&self) -> &str {
        &self.card.label
    }

    /// Tunes the card, stores the result, and leaves the card paused.
    pub async fn run(&mut self, farm: &Handle) -> Outcome {
        let outcome = self.run_trials(farm).await;
        if let Err(cause) = &outcome {
            tracing::error!("{} is not tuned: {cause}", self.label());
        }
        let _ = self.set(Settings::default()).await;
        let _ = farm.controls.send(Control::set_paused(Some(self.card.id.clone()), true)).await;
        outcome
    }

    async fn run_trials(&mut self, farm: &Handle) -> Outcome {
        let card = self.card.id.clone();
        let probe = Probe { farm, card: &card };
        let mut shared_trials = 0;
        loop {
            let trial = match self.journal.tuner.next() {
                Step::Try(trial) => trial,
                Step::Done(tuned) => return self.store(tuned).await,
                Step::GiveUp(cause) => return Err(cause.into()),
            };
            let outcome = self.run_trial(&probe, trial).await;
            self.is_steady = outcome.is_ok();
            let under_way = self.journal.under_way.take();
            match outcome {
                Ok(measured) => self.record(trial, Some(measured)),
                Err(Spoiled::Failed) if under_way.is_some() => self.record(trial, None),
                Err(Spoiled::Shared) if shared_trials == MOST_SHARED_TRIALS => {
                    return Err("another program keeps using it; stop that, and tune again".into());
                }
                Err(Spoiled::Shared) => shared_trials += 1,
                Err(Spoiled::Disturbed) => {
                    tracing::info!("{} was disturbed, so a trial is repeated", self.label())
                }
                Err(Spoiled::Failed) => {}
                Err(Spoiled::Unusable(cause)) => return Err(cause),
            }
            self.save().await?;
        }
    }

    async fn run_trial(&mut self, probe: &Probe<'_>, trial: Trial) -> Result<Measurement, Spoiled> {
        let settling_time = self.journal.tuner.request().trial_time / 3;
        if !self.is_steady {
            // The aftermath of one failure must not be taken for another.
            self.set(Settings::default()).await.map_err(unusable)?;
            probe.until_steady(settling_time).await?;
        }
        self.errors_before = probe.error_counts();
        self.journal.under_way = Some(trial);
        self.save().await.map_err(Spoiled::Unusable)?;

        let losses_before = self.owner.losses(&self.card.id).await;
        match self.set(trial.settings).await {
            // The setting itself may be what hangs the driver.
            Err(error) if error.cause == Cause::Hung => return Err(Spoiled::Failed),
            outcome => outcome.map_err(unusable)?,
        }
        probe.settle(settling_time, self.errors_before).await?;
        let measured = probe.measure(&self.meter, trial.time, self.errors_before).await?;
        // Something else may have changed the settings that were being measured.
        let has_kept_settings = self.owner.losses(&self.card.id).await == losses_before;
        if has_kept_settings { Ok(measured) } else { Err(Spoiled::Disturbed) }
    }

    fn with_held(&self, chosen: Settings) -> Settings {
        let Settings { memory_lock, core_offset_mhz, fan, .. } = self.held;
        let memory_offset_mhz = self.held.memory_offset_mhz.or(chosen.memory_offset_mhz);
        Settings { memory_lock, core_offset_mhz, memory_offset_mhz, fan, ..chosen }
    }

    async fn set(&self, chosen: Settings) -> Result<(), SettingsError> {
        self.owner.try_settings(&self.card.id, self.with_held(chosen)).await
    }

    fn record(&mut self, trial: Trial, measured: Option<Measurement>) {
        self.journal.tuner.record(trial, measured);
        let line = report::progress_line(self.journal.tuner.progress(), trial, measured);
        tracing::info!("{} {line}", self.label());
    }

    async fn save(&self) -> Result<(), String> {
        let files = self.files.clone();
        let journal = self.journal.clone();
        let saved = blocking(move || files.write_journal(&journal)).await;
        saved.map_err(|error| self.cannot_write(&error))
    }

    async fn store(&self, tuned: Tuned) -> Outcome {
        let files = self.files.clone();
        let settings = Settings { fan: None, ..self.with_held(tuned.settings) };
        let tuned = Tuned { settings, ..tuned };
        let stored = blocking(move || files.write_result(&tuned)).await;
        stored.map_err(|error| self.cannot_write(&error))?;
        Ok(tuned)
    }

    fn cannot_write(&self, error: &io::Error) -> String {
        format!("cannot write to {}", self.files.folder.describe(error))
    }

    /// For when the farm has ended first, with this last status. Unlike after a crash, the trial
    /// under way is blamed only if this card has had trouble.
    pub fn break_off(&mut self, status: &Status) {
        let under_way = self.journal.under_way.take();
        let has_failed = status
            .device(&self.card.id)
            .is_some_and(|device| device.error_counts().exceed(self.errors_before));
        if let Some(trial) = under_way.filter(|_| has_failed) {
            self.record(trial, None);
        }
        self.save_for_next_run();
    }

    /// Leaves nothing in the journal but the settings that have failed.
    pub fn start_afresh_next_time(&mut self) {
        self.journal.tuner.restart(self.journal.tuner.request());
        self.save_for_next_run();
    }

    /// Only once every card is done. Until then, a new process needs the journal for its table.
    pub fn remove_journal(&self) {
        let _ = self.files.remove_journal();
    }

    fn save_for_next_run(&self) {
        if let Err(error) = self.files.write_journal(&self.journal) {
            tracing::warn!("{}: {}", self.label(), self.cannot_write(&error));
        }
    }
}

fn unusable(error: SettingsError) -> Spoiled {
    Spoiled::Unusable(error.message)
}
