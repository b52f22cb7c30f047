//! The file that says how to undo our changes to one card.
//!
//! A knob's earlier value is on disk before the knob is changed, and stays there until it has been
//! put back. The process that sets the card holds a lock on the file. So one that is not locked
//! was left by a process that has died, and two miners never set the same card.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::StateFolder;
use crate::device::{Change, Identity, Knob};

pub(super) const KIND: &str = "undo";
/// The JSON is filled up with spaces. An update is then one write in place, which a kill cannot
/// cut in two and a full disk cannot refuse.
const FILE_BYTES: usize = 2048;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Content {
    pub card: Identity,
    pub process: u32,
    /// Linux's name for the time since its start. No setting outlasts that.
    boot: Option<String>,
    /// What puts each changed knob back, in the order in which they were first changed.
    pub earlier: Vec<Change>,
    /// Whether an offset among our changes raises a clock.
    pub is_overclocked: bool,
}

/// An open record. Dropping it leaves the file, unless there is nothing left to undo.
pub(super) struct Record {
    path: PathBuf,
    file: File,
    /// Whether the lock is ours. Without it, the record is another process's to keep.
    pub is_held: bool,
    pub content: Content,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum RecordError {
    #[error("another warpick is setting it; stop that one first")]
    InUse,
    #[error("it is damaged")]
    Damaged,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Record {
    /// Takes over the card's record, with whatever could not be undone, or starts an empty one.
    pub fn claim(folder: &StateFolder, card: &Identity) -> Result<Record, RecordError> {
        let path = folder.file_for(KIND, card)?;
        if !path.exists() {
            return Record::create(folder.create()?, path, card);
        }
        let mut record = Record::open(&path)?;
        if !record.is_held {
            return Err(RecordError::InUse);
        }
        record.content = Content::new(card, record.content.earlier.clone());
        Ok(record)
    }

    /// The file gets its name only when it is whole and locked.
    fn create(folder: &Path, path: PathBuf, card: &Identity) -> Result<Record, RecordError> {
        let content = Content::new(card, Vec::new());
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.as_file().lock()?;
        write(file.as_file_mut(), &content)?;
        match file.persist_noclobber(&path) {
            Ok(file) => Ok(Record { path, file, is_held: true, content }),
            Err(_) if path.exists() => Err(RecordError::InUse),
            Err(failure) => Err(failure.error.into()),
        }
    }

    /// Reads a record, and takes its lock if that is free.
    pub fn open(path: &Path) -> Result<Record, RecordError> {
        let mut file = File::options().read(true).write(true).open(path)?;
        let is_held = match file.try_lock() {
            Ok(()) => true,
            Err(TryLockError::WouldBlock) => false,
            Err(TryLockError::Error(error)) => return Err(error.into()),
        };
        let mut bytes = Vec::new();
        let read = file.read_to_end(&mut bytes);
        let mut content: Content = match (read, serde_json::from_slice(&bytes)) {
            (Ok(_), Ok(content)) => content,
            // Its owner may be writing, and on Windows the lock forbids even reading.
            _ if !is_held => return Err(RecordError::InUse),
            (Err(error), _) => return Err(error.into()),
            (_, Err(_)) => return Err(RecordError::Damaged),
        };
        let boots = content.boot.clone().zip(this_boot());
        if boots.is_some_and(|(then, now)| then != now) {
            // Undoing now would erase what has been set since.
            content.earlier.clear();
        }
        Ok(Record { path: path.into(), file, is_held, content })
    }

    pub fn has(&self, knob: Knob) -> bool {
        self.content.earlier.iter().any(|change| change.knob() == knob)
    }

    /// Notes that `change` is about to replace `earlier`. Returns once that is on disk.
    pub fn add(&mut self, earlier: Change, change: Change) -> io::Result<()> {
        let mut content = self.content.clone();
        content.earlier.push(earlier);
        content.is_overclocked |= change.is_overclock();
        write(&mut self.file, &content)?;
        self.file.sync_data()?;
        self.content = content;
        Ok(())
    }

    /// Notes that `change` is about to replace an earlier one of ours.
    pub fn note_later_change(&mut self, change: Change) {
        if change.is_overclock() && !self.content.is_overclocked {
            self.content.is_overclocked = true;
            // If this fails, it at worst takes a second crash to step the offset down.
            let _ = write(&mut self.file, &self.content);
        }
    }

    /// For a knob that is back at its earlier value.
    pub fn remove(&mut self, knob: Knob) {
        self.content.earlier.retain(|change| change.knob() != knob);
        let has_offset = self.content.earlier.iter().any(|change| change.knob().is_offset());
        self.content.is_overclocked &= has_offset;
        // If this fails, the knob is at worst put back twice.
        let _ = write(&mut self.file, &self.content);
    }

    /// What to set, in order. Offsets go first, as they may be stable only under the locks.
    pub fn changes_to_undo(&self) -> Vec<Change> {
        let mut changes: Vec<_> = self.content.earlier.iter().rev().copied().collect();
        changes.sort_by_key(|change| !change.knob().is_offset());
        changes
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        if self.is_held && self.content.earlier.is_empty() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl Content {
    fn new(card: &Identity, earlier: Vec<Change>) -> Content {
        let process = std::process::id();
        Content { card: card.clone(), process, boot: this_boot(), earlier, is_overclocked: false }
    }
}

fn write(file: &mut File, content: &Content) -> io::Result<()> {
    let json = serde_json::to_string(content)?;
    file.rewind()?;
    file.write_all(format!("{json:FILE_BYTES$}").as_bytes())
}

fn this_boot() -> Option<String> {
    let id = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(id.trim().into())
}
