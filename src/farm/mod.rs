//! Joins the pool clients to the devices.
//!
//! The `supervisor` runs on the async runtime. It takes jobs from the `pools` and hands them to one
//! `worker` thread for each device. What a worker finds is checked on other `threads`, returns to
//! the supervisor, and from there goes to the pool. The `publisher` puts all that can be watched
//! into one `status`.
//!
//! No share reaches a pool unverified, and no worker waits for the network.

mod group_id;
mod handle;
mod pauses;
mod policy;
mod pools;
mod publisher;
mod setup;
mod status;
mod supervisor;
mod threads;
mod worker;

#[cfg(test)]
pub(crate) mod tests;

pub(crate) use handle::{Control, Handle, StopReason};
pub(crate) use pauses::{Pause, Pauses};
pub(crate) use policy::{OnGpuError, Policy};
pub(crate) use setup::{
    DeviceSetup, DeviceUpdate, FarmSetup, GroupSetup, GroupUpdate, LeftOut, Resume, Update,
};
pub(crate) use status::events;
pub(crate) use status::figures::*;
pub(crate) use status::handover::Handover;
pub(crate) use status::health::Judge;
pub(crate) use status::heat::{HeatLimit, HeatLimits, Thermostat};
pub(crate) use status::level::Level;
pub(crate) use status::problem::{Announced, Problem, ProblemKind, Subject};
pub(crate) use status::snapshot::*;
pub(crate) use status::verdict::Health;
pub(crate) use supervisor::Supervisor;
pub(crate) use threads::start;
pub(crate) use worker::caches::Caches;
