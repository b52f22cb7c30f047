//! Joins a pool client to the devices.
//!
//! The `supervisor` runs on the async runtime. It hands jobs to one `worker` thread per device
//! through that device's `post`. Workers send what they find to the `verifier` threads, whose
//! results return to the supervisor, and from there go to the pool. Everything that can be
//! watched is published as one `Status`.

mod caches;
mod health;
mod ledger;
mod meter;
mod nonces;
mod pacing;
mod policy;
mod post;
mod status;
mod supervisor;
mod threads;
mod unit;
mod verifier;
mod worker;

#[cfg(test)]
mod tests;

pub(crate) use caches::Caches;
pub(crate) use health::HeatLimits;
pub(crate) use policy::{DeviceSetup, OnGpuError, Policy};
pub(crate) use status::*;
pub(crate) use supervisor::{Control, Ending, Handle, Supervisor};
pub(crate) use threads::start;
