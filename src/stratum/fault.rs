//! Why a connection ended. The texts are safe to print.

use std::time::Duration;

use super::Address;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Fault {
    /// Nothing was said: the name, the socket, the proxy or TLS failed.
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Lost(String),
    #[error("timed out after {1:.0?} waiting for {0}")]
    Silent(&'static str, Duration),
    #[error(
        "it did not understand us ({0}); check the port, the algorithm and whether it needs TLS"
    )]
    WrongDialect(String),
    #[error("the login was refused ({0}); check the wallet or user name, and the password")]
    Refused(String),
    #[error("it broke a limit: {0}")]
    Limit(String),
    #[error("it asked us to reconnect to {0}")]
    Redirected(Address, Duration),
}
