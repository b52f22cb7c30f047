//! The files that a configuration names, each read from disk only once.
//!
//! The watchdog hands its copies to every miner process, so that a restart keeps the settings
//! that were in force, whatever has become of the files since. A reload makes new copies.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use serde::{Deserialize, Serialize};

use super::layers::Layer;

/// Each file that has been read, with its content.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Files {
    contents: Vec<(PathBuf, Vec<u8>)>,
    /// After a reload, the rig's settings before it. Some of those stay in force.
    pub(super) before_reload: Option<Layer>,
}

impl Files {
    /// No file has been read yet.
    pub(super) fn for_reload(in_force: Layer) -> Files {
        Files { contents: Vec::new(), before_reload: Some(in_force) }
    }

    /// As it was when it was read.
    pub fn content(&self, path: &Path) -> Option<&[u8]> {
        let (_, content) = self.contents.iter().find(|(known, _)| known == path)?;
        Some(content)
    }

    pub(super) fn read(&mut self, path: &Path) -> io::Result<Vec<u8>> {
        if let Some(content) = self.content(path) {
            return Ok(content.into());
        }
        let content = fs::read(path)?;
        self.contents.push((path.into(), content.clone()));
        Ok(content)
    }
}

/// The content is left out, as it may hold a password.
impl fmt::Debug for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.contents.iter().map(|(path, _)| path)).finish()
    }
}
