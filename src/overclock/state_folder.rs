//! The folder for what must not be lost. Unlike the cache, nothing in it is ever evicted.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::device::Identity;

/// It is made only once there is something to put in it.
#[derive(Clone, Debug)]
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

    pub(super) fn create(&self) -> io::Result<&Path> {
        let path = self.path()?;
        fs::create_dir_all(path)?;
        Ok(path)
    }

    /// `KIND-UUID.json`, since a card's number and even its slot can change.
    pub(super) fn file_for(&self, kind: &str, card: &Identity) -> io::Result<PathBuf> {
        let uuid = card.uuid.as_deref().unwrap_or_default();
        let uuid = uuid.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        Ok(self.path()?.join(format!("{kind}-{uuid}.json")))
    }

    /// Every card's file of this kind.
    pub(super) fn files(&self, kind: &str) -> io::Result<Vec<PathBuf>> {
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

    /// A failure to use the folder, with its remedy.
    pub fn describe(&self, error: &io::Error) -> String {
        let folder = self.0.as_deref().unwrap_or(Path::new("the state folder")).display();
        format!("{folder}: {error}; name another folder with --state-dir")
    }
}
