//! The files that a configuration names, each read from disk only once.
//!
//! The watchdog hands its copies to every miner process, so that a restart keeps the settings
//! that were in force, whatever has become of the files since.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use serde::{Deserialize, Serialize};

/// Each file that has been read, with its content.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Files(Vec<(PathBuf, Vec<u8>)>);

impl Files {
    pub(super) fn read(&mut self, path: &Path) -> io::Result<Vec<u8>> {
        if let Some((_, content)) = self.0.iter().find(|(known, _)| known == path) {
            return Ok(content.clone());
        }
        let content = fs::read(path)?;
        self.0.push((path.into(), content.clone()));
        Ok(content)
    }
}

/// The content is left out, as it may hold a password.
impl fmt::Debug for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(path, _)| path)).finish()
    }
}
