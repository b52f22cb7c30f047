//! The files in which one run of the miner leaves things for the next: its energy, its lasting pauses
//! and its history.
//!
//! Several miners can share a state folder, each with cards of its own, and a disk can be copied to
//! another rig. So the folder holds numbered sets of these files, and a run claims the set that one
//! of its cards has had. As a rule there is only the first, whose names have no number.
//!
//! Each file has a version, and is written whole or not at all. No trouble with one stops the mining.
//! Every call here blocks; a `writer` does that off the runtime's thread.

mod writer;

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) use self::writer::Writer;
use crate::device::DeviceId;
use crate::state_folder::StateFolder;

/// The history's file, which is the largest by far, and makes way for the others on a full disk.
pub(crate) const HISTORY: &str = "history";
/// Twice the cards that a rig can have.
const MOST_SETS: u32 = 256;

/// The content of one of the files. It is a JSON object.
pub(crate) trait RunFile: Serialize + DeserializeOwned + Send + Sync + 'static {
    const NAME: &str;
    const VERSION: u32;

    /// Whether it says no more than having no file does.
    fn is_blank(&self) -> bool {
        false
    }
}

/// The way to one run's set. Nothing is read or written until that has been claimed.
#[derive(Clone)]
pub(crate) struct RunFiles {
    folder: StateFolder,
    claim: Arc<OnceLock<Claim>>,
}

struct Claim {
    number: u32,
    /// Keeps other miners from the set. A folder that cannot be written has none.
    _lock: Option<File>,
}

/// The cards that have had a set.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Holders {
    last_run: BTreeSet<DeviceId>,
    any_run: BTreeSet<DeviceId>,
}

impl RunFile for Holders {
    const NAME: &str = "run";
    const VERSION: u32 = 1;
}

#[derive(Serialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

impl RunFiles {
    pub fn new(folder: StateFolder) -> RunFiles {
        RunFiles { folder, claim: Arc::default() }
    }

    /// Only the first call does anything.
    pub fn claim(&self, cards: BTreeSet<DeviceId>) {
        if self.claim.get().is_some() {
            return;
        }
        let Some(claim) = self.find_set(&cards) else { return };
        self.claim.get_or_init(|| claim);
        self.folder.remove_old_drafts();

        let before: Holders = self.read().unwrap_or_default();
        let holders = Holders { any_run: &before.any_run | &cards, last_run: cards };
        if holders != before {
            // Without it, the set is still the first free one at the next start.
            let _ = self.write(&holders);
        }
    }

    /// The set that one of these cards has had, best in its last run, or else one that no card has.
    fn find_set(&self, cards: &BTreeSet<DeviceId>) -> Option<Claim> {
        let rank = |number: u32| {
            let path = self.path(Holders::NAME, number).ok();
            match path.and_then(|path| read_versioned::<Holders>(&path).ok()?) {
                Some(holders) if !holders.last_run.is_disjoint(cards) => Some(0),
                Some(holders) if !holders.any_run.is_disjoint(cards) => Some(1),
                Some(_of_other_cards) => None,
                None => Some(2),
            }
        };
        let ranked = (1..=MOST_SETS).filter_map(|number| Some((rank(number)?, number)));
        BTreeSet::from_iter(ranked).into_iter().find_map(|(_, number)| self.lock(number))
    }

    /// `None` if another miner has the set.
    fn lock(&self, number: u32) -> Option<Claim> {
        let open = || {
            let path = self.folder.create()?.join(format!(".run-{number}.lock"));
            // One that root has made can still be locked by another user.
            File::open(&path).or_else(|_| File::create(&path))
        };
        let file = open().ok();
        match file.as_ref().map(File::try_lock) {
            Some(Err(TryLockError::WouldBlock)) => None,
            _ => Some(Claim { number, _lock: file }),
        }
    }

    fn path(&self, name: &str, number: u32) -> io::Result<PathBuf> {
        let suffix = if number == 1 { String::new() } else { format!("-{number}") };
        Ok(self.folder.path()?.join(format!("{name}{suffix}.json")))
    }

    fn own_path(&self, name: &str) -> io::Result<PathBuf> {
        let claim = self.claim.get().ok_or_else(|| io::Error::other("no set of files is free"))?;
        self.path(name, claim.number)
    }

    /// `None` if there is no such file. One that cannot be read is put aside, and not written over.
    pub fn read<T: RunFile>(&self) -> Option<T> {
        let path = self.own_path(T::NAME).ok().filter(|path| path.exists())?;
        read_versioned(&path).unwrap_or_else(|error| {
            let aside = path.with_extension("unread");
            let _ = fs::rename(&path, &aside);
            tracing::warn!("cannot read {error}; it is left as {}", aside.display());
            None
        })
    }

    pub fn write<T: RunFile>(&self, content: &T) -> io::Result<()> {
        let path = self.own_path(T::NAME)?;
        if content.is_blank() {
            return self.folder.remove(&path);
        }
        let bytes = serde_json::to_vec(&Versioned { version: T::VERSION, content })?;
        match self.folder.write_bytes(&path, &bytes) {
            Err(error) if is_lack_of_room(&error) && T::NAME != HISTORY => {
                self.folder.remove(&self.own_path(HISTORY)?)?;
                self.folder.write_bytes(&path, &bytes)
            }
            outcome => outcome,
        }
    }
}

fn is_lack_of_room(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// An error starts with the file's name.
fn read_versioned<T: RunFile>(path: &Path) -> io::Result<Option<T>> {
    #[derive(Deserialize)]
    struct Head {
        version: u32,
    }
    match StateFolder::read(path)? {
        Some(Head { version }) if version > T::VERSION => {
            Err(io::Error::other(format!("{}: a later warpick has written it", path.display())))
        }
        _ => StateFolder::read(path),
    }
}
