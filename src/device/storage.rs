//! The folder for things that cost only time to lose: light caches and tuning results.
//!
//! A file is `warpick` and a format version (8 bytes), the CRC-32 of its name and content
//! (4 bytes, little-endian), then the content. Anything else counts as absent.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::pow::{Epoch, LightCache, Primitives};

const MAGIC: &[u8; 8] = b"warpick1";
const PREFIX: &str = "warpick-";
const MAX_BYTES: u64 = 1 << 30;
const MAX_FILES: usize = 256;

/// With no folder, nothing is found and nothing is kept.
#[derive(Clone, Debug, Default)]
pub(crate) struct Storage(pub Option<PathBuf>);

fn header(name: &str, content: &[u8]) -> Vec<u8> {
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(name.as_bytes());
    checksum.update(content);
    [&MAGIC[..], &checksum.finalize().to_le_bytes()].concat()
}

impl Storage {
    /// Fills `content` from the file `name`, which must be sound and of exactly that size.
    pub fn read(&self, name: &str, content: &mut [u8]) -> io::Result<()> {
        let folder = self.0.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let path = folder.join(format!("{PREFIX}{name}"));
        let mut file = File::open(&path)?;
        let mut stored = [0; MAGIC.len() + 4];
        file.read_exact(&mut stored)?;
        file.read_exact(content)?;
        if stored[..] != header(name, content) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "wrong version or checksum"));
        }
        // A read-only disk refuses, and that is fine.
        let _ = mark_as_used(&path);
        Ok(())
    }

    /// Stores a file, whole or not at all. Failure is worth a note and no more.
    pub fn write(&self, name: &str, content: &[u8]) {
        let Some(folder) = &self.0 else { return };
        let attempt = || {
            fs::create_dir_all(folder)?;
            make_room(folder, MAX_BYTES.saturating_sub(content.len() as u64))?;
            let mut file = tempfile::Builder::new().prefix(PREFIX).tempfile_in(folder)?;
            file.write_all(&header(name, content))?;
            file.write_all(content)?;
            file.persist(folder.join(format!("{PREFIX}{name}")))?;
            io::Result::Ok(())
        };
        if let Err(error) = attempt() {
            let folder = folder.display();
            tracing::info!("{name} was not saved in {folder}: {error}; --cache-dir names another");
        }
    }

    pub fn read_light_cache(&self, epoch: Epoch) -> io::Result<LightCache> {
        let name = name_of_light_cache(epoch).ok_or(io::ErrorKind::NotFound)?;
        LightCache::filled_by(epoch, |bytes| self.read(&name, bytes))
    }

    pub fn write_light_cache(&self, cache: &LightCache) {
        if let Some(name) = name_of_light_cache(cache.epoch()) {
            self.write(&name, cache.bytes());
        }
    }
}

/// The size alone does not name a cache: Etchash has had some sizes twice, with different seeds.
/// A cache with no seed is a constant, which is not stored.
fn name_of_light_cache(epoch: Epoch) -> Option<String> {
    let seed = epoch.seed()?;
    let kind = match seed.primitives {
        Primitives::Ethash => "light",
        Primitives::XHash => "xhash-light",
    };
    Some(format!("{kind}-{}-{}", seed.index, epoch.cache_entries))
}

/// Windows sets a file's time only through a handle that may write.
fn mark_as_used(path: &Path) -> io::Result<()> {
    File::options().write(true).open(path)?.set_modified(SystemTime::now())
}

/// Removes our least recently used files, abandoned temporary ones included.
fn make_room(folder: &Path, mut allowance: u64) -> io::Result<()> {
    let mut files = Vec::new();
    for file in fs::read_dir(folder)?.flatten() {
        if is_ours(&file.path())
            && let Ok(metadata) = file.metadata()
        {
            files.push((metadata, file.path()));
        }
    }
    files.sort_by_key(|(metadata, _)| Reverse(metadata.modified().ok()));
    for (rank, (metadata, path)) in files.into_iter().enumerate() {
        match allowance.checked_sub(metadata.len()) {
            Some(rest) if rank < MAX_FILES => allowance = rest,
            // Another miner may have been quicker.
            _ => drop(fs::remove_file(path)),
        }
    }
    Ok(())
}

/// The user may have pointed us at a folder that holds other things too.
fn is_ours(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if !name.starts_with(PREFIX) {
        return false;
    }
    // Without the version, since another release's files are ours too.
    let mut start = [0; MAGIC.len() - 1];
    let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && MAGIC.starts_with(&start)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_format_is_the_documented_one() {
        let folder = tempfile::tempdir().unwrap();
        let storage = Storage(Some(folder.path().into()));
        storage.write("1234", b"56789");
        let stored = fs::read(folder.path().join("warpick-1234")).unwrap();
        assert_eq!(stored, b"warpick1\x26\x39\xf4\xcb56789");

        let mut content = [0; 5];
        storage.read("1234", &mut content).unwrap();
        assert_eq!(&content, b"56789");
    }

    #[test]
    fn damage_of_any_kind_reads_as_absent() {
        let folder = tempfile::tempdir().unwrap();
        let storage = Storage(Some(folder.path().into()));
        let path = folder.path().join("warpick-a");
        storage.write("a", b"content");
        let sound = fs::read(&path).unwrap();
        for i in 0..sound.len() {
            let mut flipped = sound.clone();
            flipped[i] ^= 1;
            for damaged in [&flipped[..], &sound[..i]] {
                fs::write(&path, damaged).unwrap();
                assert!(storage.read("a", &mut [0; 7]).is_err(), "byte {i}");
            }
        }
    }

    #[test]
    fn the_oldest_files_are_evicted_and_strangers_stay() {
        let folder = tempfile::tempdir().unwrap();
        let storage = Storage(Some(folder.path().into()));
        fs::write(folder.path().join("warpick-0.1.0.tar.gz"), [0; 500]).unwrap();
        for (name, age) in [("old", 20), ("new", 10)] {
            storage.write(name, &[0; 100]);
            let file =
                File::options().write(true).open(folder.path().join(format!("warpick-{name}")));
            file.unwrap().set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
        }
        make_room(folder.path(), 150).unwrap();
        assert!(storage.read("old", &mut [0; 100]).is_err());
        assert!(storage.read("new", &mut [0; 100]).is_ok());
        assert!(folder.path().join("warpick-0.1.0.tar.gz").exists());
    }

    #[test]
    fn reading_a_file_marks_it_as_used_and_leaves_it_whole() {
        let folder = tempfile::tempdir().unwrap();
        let storage = Storage(Some(folder.path().into()));
        let path = folder.path().join("warpick-a");
        storage.write("a", b"content");
        let yesterday = SystemTime::now() - Duration::from_secs(86_400);
        File::options().write(true).open(&path).unwrap().set_modified(yesterday).unwrap();

        storage.read("a", &mut [0; 7]).unwrap();
        let modified = fs::metadata(&path).unwrap().modified().unwrap();
        assert!(modified > yesterday + Duration::from_secs(3600));
        storage.read("a", &mut [0; 7]).unwrap();
    }

    #[test]
    fn an_unwritable_folder_costs_nothing_else() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let storage = Storage(Some(file.path().join("below-a-file")));
        storage.write("a", b"content");
        assert!(storage.read("a", &mut [0; 7]).is_err());
    }
}
