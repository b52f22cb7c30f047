//! Opens a stream to a pool: the name, the socket, the proxy and TLS, each with its own timeout.

use std::io;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;
use tokio_socks::tcp::Socks5Stream;

use super::fault::Fault;
use super::{Address, Pool, Stream};

/// How long one of a name's addresses has to itself before the next is tried as well.
const HEAD_START: Duration = Duration::from_millis(500);

/// The way to the network. Tests pass their own.
pub(crate) trait Dial: Send + Sync {
    fn dial(&self, address: &Address) -> BoxFuture<'static, io::Result<Stream>>;
}

pub(crate) struct Network;

impl Dial for Network {
    fn dial(&self, address: &Address) -> BoxFuture<'static, io::Result<Stream>> {
        let Address { host, port } = address.clone();
        Box::pin(async move {
            let attempts = (0..).zip(lookup_host((host, port)).await?).map(|(rank, address)| {
                tokio::time::sleep(HEAD_START * rank)
                    .then(move |()| TcpStream::connect(address))
                    .boxed()
            });
            let attempts: Vec<_> = attempts.collect();
            if attempts.is_empty() {
                return Err(io::Error::other("the name has no address"));
            }
            let (stream, _) = futures_util::future::select_ok(attempts).await?;
            stream.set_nodelay(true)?;
            let keepalive = TcpKeepalive::new()
                .with_time(Duration::from_secs(30))
                .with_interval(Duration::from_secs(5));
            SockRef::from(&stream).set_tcp_keepalive(&keepalive)?;
            Ok(Box::new(stream) as Stream)
        })
    }
}

/// Connects, through the pool's proxy and with its TLS. Each stage has its own timeout.
pub(super) async fn open_stream(dialer: &dyn Dial, pool: &Pool) -> Result<Stream, Fault> {
    async fn stage<T>(
        pool: &Pool,
        name: &str,
        work: impl Future<Output = Result<T, String>>,
    ) -> Result<T, Fault> {
        let limit = pool.timeouts.reply;
        let late = |_| Err(format!("{name} timed out after {limit:.0?}"));
        timeout(limit, work).await.unwrap_or_else(late).map_err(Fault::Unreachable)
    }

    let address = &pool.url.address;
    let first_hop = pool.proxy.as_ref().map_or(address, |proxy| &proxy.address);
    let failed = |error| {
        format!("cannot connect to {first_hop}: {error}; check the address and the network")
    };
    let mut stream =
        stage(pool, "connecting", dialer.dial(first_hop).map(|r| r.map_err(failed))).await?;

    if let Some(proxy) = &pool.proxy {
        // The name goes to the proxy unresolved, so no lookup leaves this machine.
        let target = (address.host.as_str(), address.port);
        let tunnel = async {
            match &proxy.login {
                Some((user, password)) => {
                    Socks5Stream::connect_with_password_and_socket(
                        stream,
                        target,
                        user,
                        &password.0,
                    )
                    .await
                }
                None => Socks5Stream::connect_with_socket(stream, target).await,
            }
            .map_err(|error| format!("the proxy at {first_hop} failed: {error}"))
        };
        stream = Box::new(stage(pool, "the proxy", tunnel).await?);
    }
    if pool.url.tls {
        stream = stage(pool, "the TLS handshake", pool.trust.secure(&address.host, stream)).await?;
    }
    Ok(stream)
}
