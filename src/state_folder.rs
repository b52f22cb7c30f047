//! The folder for what must not be lost. Unlike the cache, nothing in it is ever evicted.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::device::Identity;

const DRAFT_PREFIX: &str = ".warpick-draft-";
/// A younger draft may be another process's.
const LONGEST_WRITE: Duration = Duration::from_secs(3600);

/// The folder is made only once there is something to put in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StateFolder(Option<PathBuf>);

impl StateFolder {
    /// The one that the user has named, or else the usual one.
    pub fn new(named: Option<&Path>) -> StateFolder {
        let usual = || Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("warpick"));
        StateFolder(named.map(PathBuf::from).or_else(usual))
    }

    pub fn path(&self) -> io::Result<&Path> {
        self.0.as_deref().ok_or_else(|| io::Error::other("this user has no home folder"))
    }

    pub fn create(&self) -> io::Result<&Path> {
        #[cfg(test)]
        crate::testing::check_disk_has_room()?;
        let path = self.path()?;
        fs::create_dir_all(path)?;
        Ok(path)
    }

    /// `KIND-UUID.json`, since a card's number and even its slot can change.
    pub fn file_for(&self, kind: &str, card: &Identity) -> io::Result<PathBuf> {
        let uuid = card.uuid.as_deref().unwrap_or_default();
        let uuid = uuid.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        Ok(self.path()?.join(format!("{kind}-{uuid}.json")))
    }

    /// Every card's file of this kind.
    pub fn files(&self, kind: &str) -> io::Result<Vec<PathBuf>> {
        let Some(folder) = self.0.as_ref().filter(|folder| folder.is_dir()) else {
            return Ok(Vec::new());
        };
        let mut files = Vec::new();
        for entry in fs::read_dir(folder)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if name.starts_with(&format!("{kind}-")) && name.ends_with(".json") {
                files.push(folder.join(name));
            }
        }
        files.sort();
        Ok(files)
    }

    /// `None` if there is no such file. An error names the file.
    pub fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
        let in_file =
            |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
        match fs::read(path) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|error| in_file(error.into())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(in_file(error)),
        }
    }

    /// Writes one of the folder's files as JSON, whole or not at all. Returns once it is on disk.
    pub fn write(&self, path: &Path, content: &impl Serialize) -> io::Result<()> {
        self.write_bytes(path, &serde_json::to_vec_pretty(content)?)
    }

    pub fn write_bytes(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let folder = self.create()?;
        let mut file = tempfile::NamedTempFile::with_prefix_in(DRAFT_PREFIX, folder)?;
        file.write_all(content)?;
        // A service must be able to read what root has written into its folder.
        #[cfg(unix)]
        file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        self.sync_names()
    }

    /// Returns once the file is gone from the disk, if there was one. That takes no room.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        match fs::remove_file(path) {
            Ok(()) => self.sync_names(),
            Err(_) if !path.exists() => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// A change to the names must outlast a machine that hangs a moment later.
    fn sync_names(&self) -> io::Result<()> {
        if cfg!(unix) { fs::File::open(self.path()?)?.sync_all() } else { Ok(()) }
    }

    /// Clears away what a kill or a power cut has left in the middle of a write.
    pub fn remove_old_drafts(&self) {
        let Ok(entries) = self.path().and_then(fs::read_dir) else { return };
        for entry in entries.flatten() {
            let age = entry.metadata().ok().and_then(|file| file.modified().ok()?.elapsed().ok());
            let is_draft = entry.file_name().to_string_lossy().starts_with(DRAFT_PREFIX);
            if is_draft && age > Some(LONGEST_WRITE) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    /// What a command line needs to reach this folder, with a space before it.
    pub fn as_flag(&self) -> String {
        let named = self.0.as_ref().filter(|_| *self != StateFolder::new(None));
        named.map_or(String::new(), |path| format!(" --state-dir {}", path.display()))
    }

    /// A failure to use the folder, with its remedy.
    pub fn describe(&self, error: &io::Error) -> String {
        let folder = self.0.as_deref().unwrap_or(Path::new("the state folder")).display();
        format!("{folder}: {error}; name another folder with --state-dir")
    }
}
