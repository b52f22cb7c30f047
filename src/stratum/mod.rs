//! A client for pools and nodes. It detects the dialect, reconnects for ever, and fails over.
//!
//! From the inside out: a `dialect` knows the shape of its messages; a `session` is one
//! connection's state, with no I/O and no clock; a `connection` joins that to a `link`; and the
//! `client` decides which pool to be connected to.

mod client;
mod connection;
mod dialect;
mod fault;
mod http;
mod link;
mod pool;
mod session;
mod tls;
mod url;
mod wire;

#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
#[cfg(test)]
mod tests;

pub use client::{Client, Event};
pub(crate) use client::{Command, GiveUp, Options};
pub(crate) use dialect::Dialect;
pub(crate) use link::{Dial, Network, Stream};
pub use pool::Pool;
pub(crate) use pool::{Secret, Timeouts};
pub(crate) use tls::{Fingerprint, Trust};
pub use url::UrlError;
pub(crate) use url::{Address, PoolUrl, Proxy};
