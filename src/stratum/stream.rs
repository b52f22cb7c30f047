//! A connection's bytes, whatever carries them: a socket, a proxy's tunnel, TLS or a test's pipe.

use tokio::io::{AsyncRead, AsyncWrite};

pub(crate) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// An open connection. Dropping it closes it.
pub(crate) type Stream = Box<dyn Duplex>;
