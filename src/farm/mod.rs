//! Joins the pool clients to the devices.
//!
//! The `supervisor` runs on the async runtime. Each of its `groups` takes jobs from a `feed`, and
//! hands them to one `worker` thread for each of its devices, through `worker_shared`. A worker's
//! `pipeline` of batches sends what it finds to the `verifier` threads, whose results return to the
//! supervisor, and from there go to the pool. The `publisher` puts all that can be watched into one
//! `Status`, with a verdict on its `health`. `events` reads what has happened from two snapshots.
//!
//! No share reaches a pool unverified, and no worker waits for the network.

mod accuracy;
mod caches;
mod device_record;
pub(crate) mod events;
mod feed;
mod group;
mod group_status;
mod groups;
mod handle;
mod handover;
mod health;
mod heat;
mod meter;
mod nonces;
mod pacing;
mod pipeline;
mod policy;
mod prefetch;
mod publisher;
mod setup;
mod share_stats;
mod status;
mod supervisor;
mod tally;
mod threads;
mod verifier;
mod worker;
mod worker_shared;

#[cfg(test)]
pub(crate) mod tests;

pub(crate) use caches::Caches;
pub(crate) use group_status::GroupStatus;
pub(crate) use handle::{Control, Handle};
pub(crate) use handover::Handover;
pub(crate) use health::{Health, Judge, Level};
pub(crate) use heat::{HeatLimit, HeatLimits, Thermostat};
pub(crate) use policy::{OnGpuError, Policy};
pub(crate) use setup::{
    DeviceSetup, DeviceUpdate, FarmSetup, GroupSetup, GroupUpdate, LeftOut, Pauses, Resume, Update,
};
pub(crate) use status::*;
pub(crate) use supervisor::{StopReason, Supervisor};
pub(crate) use threads::start;
