//! Views of the farm's snapshot, and the log.
//!
//! Each view reads a [`Handle`](crate::farm::Handle), and none of them can hold up mining: a slow
//! client, terminal or disk loses output instead. The API's imports run one way, from `server`
//! through `http` and `ethminer` to `api`.

mod api;
mod ethminer;
pub(crate) mod history;
mod http;
pub(crate) mod log;
mod log_file;
mod metrics;
mod non_blocking;
pub(crate) mod report;
mod server;
mod trace;
pub(crate) mod tui;
mod web;

#[cfg(test)]
mod tests;

pub(crate) use api::{Access, ReloadRequest, Reloaded};
pub(crate) use server::serve;
