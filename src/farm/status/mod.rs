//! What can be watched of a farm, and what is read from that.
//!
//! Every view reads the one `snapshot`. It has `figures`, such as the rates from `meter`, the pauses
//! for `heat`, and the `verdict` that `health` gives, with its `level` and each `problem`. `events`
//! reads what has happened from two snapshots, and `handover` takes one to another process.

pub(crate) mod events;
pub(super) mod figures;
mod groups;
pub(super) mod handover;
pub(super) mod health;
pub(super) mod heat;
pub(super) mod level;
pub(super) mod meter;
pub(super) mod problem;
pub(super) mod snapshot;
pub(super) mod verdict;
mod wording;
