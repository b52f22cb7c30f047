//! What the built-in pool is started with. None of it changes while the pool runs.

use std::time::Duration;

use super::ServerDialect;
use crate::device::Storage;
use crate::pow::{Algorithm, Hashes, Target, Work};

pub(super) type HashFn = fn(&Work, u64) -> Hashes;

/// What a pool serves, and how it treats its miners.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub algorithm: Algorithm,
    /// With one, the height rises from there. With several, blocks take them in a cycle.
    pub heights: Vec<u64>,
    pub target: Target,
    pub job_interval: Duration,
    /// A new block kills the earlier jobs.
    pub jobs_per_block: u64,
    /// The only stratum dialect to answer in, if not all.
    pub dialect: Option<ServerDialect>,
    pub extranonce_digits: usize,
    /// The only password to accept, if not any.
    pub password: Option<String>,
    /// Shown to each miner after its login.
    pub message: Option<String>,
    /// Hangs up on each miner after this long.
    pub drop_after: Option<Duration>,
    /// Where to look for a light cache before building it.
    pub storage: Storage,
    /// Stands in for the proof of work, so that a simulation needs no light cache.
    pub fake_hash: Option<HashFn>,
}

impl Settings {
    pub fn new(algorithm: Algorithm, height: u64, target: Target) -> Settings {
        Settings {
            algorithm,
            heights: vec![height],
            target,
            job_interval: Duration::from_secs(10),
            jobs_per_block: 6,
            dialect: None,
            extranonce_digits: 4,
            password: None,
            message: None,
            drop_after: None,
            storage: Storage(None),
            fake_hash: None,
        }
    }
}
