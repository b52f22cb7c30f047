//! The built-in pool, for the demo, benchmarks and tests. It judges shares as a real pool does,
//! in every dialect, and as a node over HTTP. It shares no protocol code with the client.

mod chain;
mod claim;
mod node;
mod server;
mod stratum;

pub(crate) use chain::{Chain, Settings};
pub(crate) use server::serve;
pub(crate) use stratum::ServerDialect;
