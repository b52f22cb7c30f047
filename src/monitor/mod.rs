//! Views of the farm's snapshot, and the log. None of them can hold up mining.

mod api;
mod ethminer;
mod http;
pub(crate) mod log;
mod metrics;
mod non_blocking;
pub(crate) mod report;
mod trace;
pub(crate) mod tui;

#[cfg(test)]
mod tests;

pub(crate) use api::{Access, serve};
