//! Hashing, share verification, a pool client and GPU search for Ethash, Etchash, XHash, Octopus,
//! Autolykos2 and the ProgPoW family: KawPow, FiroPoW, ProgPowZ and their kin.
//!
//! Checking a share, as a pool does:
//!
//! ```
//! use warpick::{Hash256, LightCache, Target, Work};
//!
//! let work = Work::new("kawpow".parse()?, 0, Hash256([0; 32]))?;
//! let cache = LightCache::new(work.epoch())?; // seconds to build, so keep one per epoch
//!
//! let mix_hash = work.hash(&cache, 0).mix_hash; // as a miner would send it
//! assert!(work.verify(&cache, 0, Some(mix_hash), Target::MAX).is_ok());
//! assert!(work.verify(&cache, 1, Some(mix_hash), Target::MAX).is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Feature | Adds |
//! | --- | --- |
//! | none | Hashing, verification and targets |
//! | `stratum` | The module `stratum`, a client for pools and nodes |
//! | `cuda` | The module `gpu`, which searches on NVIDIA cards |
//! | `cli` (default) | Both, and the `warpick` program |

// Without the program, much of what only it calls is still compiled.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports, unused_macros))]

mod backoff;
mod pow;
mod text;
mod throttle;
mod units;

#[cfg(feature = "stratum")]
mod clock;
#[cfg(feature = "stratum")]
pub mod stratum;

#[cfg(feature = "cuda")]
mod device;
#[cfg(feature = "cuda")]
pub mod gpu;
#[cfg(feature = "cuda")]
mod timeline;

#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cli")]
mod config;
#[cfg(feature = "cli")]
mod failure;
#[cfg(feature = "cli")]
mod farm;
#[cfg(feature = "cli")]
mod monitor;
#[cfg(feature = "cli")]
mod overclock;
#[cfg(feature = "cli")]
mod process;
#[cfg(feature = "cli")]
mod rig;
#[cfg(feature = "cli")]
mod run_files;
#[cfg(feature = "cli")]
mod sim;
#[cfg(feature = "cli")]
mod state_folder;
#[cfg(feature = "cli")]
mod version;
#[cfg(feature = "cli")]
mod watchdog;

#[cfg(test)]
mod testing;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main as run_program;
#[cfg(fuzzing)]
pub use config::{fuzz as fuzz_config, fuzz_line};
pub use pow::{
    Algorithm, Epoch, Hash256, Hashes, InvalidShare, Job, LightCache, ParseHexError, Share, Target,
    UnknownAlgorithm, Verdict, Work, WorkError,
};
