//! Puts back, from the records, what another process has changed and cannot put back itself.
//!
//! With no record, NVML is not even loaded. Each card has its own thread, so one that hangs the
//! driver holds up no other. What cannot be put back stays in its record for another try.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use super::StateFolder;
use super::record::{KIND, Record, RecordError};
use crate::device::{Change, ControlError, Controls, Identity};

const TIME_LIMIT: Duration = Duration::from_secs(10);

/// Which changes to undo.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// All those of processes that have ended.
    Abandoned,
    /// The same, and those of this process, which has been killed but is stuck in the driver.
    AbandonedOrOf(u32),
    /// Only the offsets of this process, which is about to be killed. Its records stay as they are.
    OffsetsOf(u32),
}

/// What became of one record.
pub(crate) enum Undone {
    PutBack {
        card: Box<Identity>,
        was_overclocked: bool,
    },
    /// A miner that is running has set this card.
    InUse,
    /// With the card, the cause and the remedy.
    Failed(String),
}

impl Undone {
    pub fn log(&self) {
        match self {
            Undone::PutBack { card, .. } => {
                tracing::info!("{} has its earlier settings back", card.label);
            }
            Undone::InUse => {}
            Undone::Failed(message) => tracing::warn!("{message}"),
        }
    }
}

/// Blocks until it is done, or has taken too long. A record with nothing to undo gives no entry.
pub(crate) fn undo(folder: &StateFolder, scope: Scope) -> Vec<Undone> {
    let paths = match folder.files(KIND) {
        Ok(paths) => paths,
        Err(error) => {
            let cause = folder.describe(&error);
            return vec![Undone::Failed(format!("cannot look for settings to undo in {cause}"))];
        }
    };
    let deadline = Instant::now() + TIME_LIMIT;
    let answers: Vec<_> = paths.iter().map(|path| start_undoing(path.clone(), scope)).collect();

    let mut outcomes = Vec::new();
    for (path, answer) in paths.iter().zip(answers) {
        match answer.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(outcome) => outcomes.extend(outcome),
            Err(_) => outcomes.push(Undone::Failed(format!(
                "the driver does not answer for the card of {}; a reboot puts its settings back",
                path.display()
            ))),
        }
    }
    outcomes
}

fn start_undoing(path: PathBuf, scope: Scope) -> mpsc::Receiver<Option<Undone>> {
    let (sender, answer) = mpsc::channel();
    let work = move || drop(sender.send(undo_file(&path, scope)));
    // With no thread there is no answer, as from a driver that hangs.
    let _ = thread::Builder::new().name("undo".into()).spawn(work);
    answer
}

fn undo_file(path: &Path, scope: Scope) -> Option<Undone> {
    let shown = path.display();
    match Record::open(path) {
        Ok(record) => undo_record(record, scope),
        Err(RecordError::InUse) => Some(Undone::InUse),
        Err(RecordError::Io(error)) if error.kind() == io::ErrorKind::NotFound => None,
        Err(RecordError::Io(error)) => Some(Undone::Failed(format!(
            "cannot open {shown}: {error}; run `warpick reset-cards` as the user who mined"
        ))),
        Err(RecordError::Damaged) => {
            // Otherwise it would keep the card from ever being set again.
            let _ = fs::rename(path, path.with_extension("damaged"));
            Some(Undone::Failed(format!(
                "{shown} is damaged, so its card may keep our settings; a reboot puts them back"
            )))
        }
    }
}

fn undo_record(mut record: Record, scope: Scope) -> Option<Undone> {
    let owner = record.content.process;
    match scope {
        Scope::OffsetsOf(process) => {
            if process == owner {
                take_offsets_off(&record);
            }
            return None;
        }
        Scope::AbandonedOrOf(process) if process == owner => record.is_held = true,
        Scope::AbandonedOrOf(_) | Scope::Abandoned => {}
    }
    put_back(record)
}

fn take_offsets_off(record: &Record) {
    let mut changes = record.changes_to_undo();
    changes.retain(|change| change.knob().is_offset());
    // What fails here is tried again after the kill, and reported then.
    let _ = set_each(&record.content.card, &changes, |_| {});
}

fn put_back(mut record: Record) -> Option<Undone> {
    let changes = record.changes_to_undo();
    if changes.is_empty() {
        return None;
    }
    if !record.is_held {
        return Some(Undone::InUse);
    }
    let was_overclocked = record.content.is_overclocked;
    let card = record.content.card.clone();
    let outcome = set_each(&card, &changes, |done| record.remove(done.knob()));
    Some(match outcome {
        Ok(()) => Undone::PutBack { card: Box::new(card), was_overclocked },
        Err(error) => Undone::Failed(format!("{}: {}", card.label, not_put_back(&error))),
    })
}

/// Goes on after a failure, and returns the first.
fn set_each(
    card: &Identity,
    changes: &[Change],
    mut on_done: impl FnMut(Change),
) -> Result<(), ControlError> {
    let controls = Controls::open(card)?;
    let mut outcome = Ok(());
    for &change in changes {
        match controls.set(change) {
            Ok(()) => on_done(change),
            Err(error) => outcome = outcome.and(Err(error)),
        }
    }
    outcome
}

pub(super) fn not_put_back(error: &ControlError) -> String {
    format!("not all of its earlier settings are back: {error}. `warpick reset-cards` tries again")
}
