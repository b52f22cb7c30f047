//! One rig's HTTP API, from the outside. No request outlasts the deadline, or follows a redirect.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::{io, thread};

use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Bytes;
use hyper::client::conn::http1::handshake;
use hyper::header::{self, HeaderValue};
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use super::rig_status::{RigStatus, Text};
use super::rigs::Rig;

/// Ten times the status of the largest rig.
const MOST_ANSWER_BYTES: usize = 2 << 20;

pub(super) struct Client {
    pub rig: Rig,
    /// Sent only with a request for control.
    pub token: Option<HeaderValue>,
    pub deadline: Instant,
}

/// Why a request has come to nothing. The text is safe to print.
#[derive(Debug, thiserror::Error)]
pub(super) enum Trouble {
    #[error("it has not answered in time; check that it is on, and that its port is open")]
    TooLate,
    #[error("{0}; check its name, that warpick runs there, and its api_bind")]
    Unreachable(io::Error),
    #[error("what answers there is not warpick's API; check the port")]
    NotWarpick,
    #[error("{0}")]
    Refused(Text),
}

#[derive(Deserialize)]
struct Refusal {
    error: Text,
}

impl Client {
    pub async fn status(&self) -> Result<RigStatus, Trouble> {
        self.call(Method::GET, "/api/status").await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str) -> Result<T, Trouble> {
        self.call(Method::POST, path).await
    }

    async fn call<T: DeserializeOwned>(&self, method: Method, path: &str) -> Result<T, Trouble> {
        let exchange = timeout_at(self.deadline, self.exchange(method, path));
        let (status, body) = exchange.await.map_err(|_| Trouble::TooLate)??;
        if status != StatusCode::OK {
            let Refusal { error } = read_json(&body)?;
            return Err(Trouble::Refused(error));
        }
        read_json(&body)
    }

    async fn exchange(&self, method: Method, path: &str) -> Result<(StatusCode, Bytes), Trouble> {
        let (stream, address) = self.connect().await.map_err(Trouble::Unreachable)?;
        // A rig answers to its address, but to a name only if that is in its api_hosts.
        let host = SocketAddr::new(address.ip(), address.port()).to_string();
        let mut request = Request::builder().uri(path).header(header::HOST, host);
        if let Some(token) = self.token.as_ref().filter(|_| method == Method::POST) {
            request = request.header(header::AUTHORIZATION, token);
        }
        let request = request.method(method).body(Empty::<Bytes>::new());

        let (mut sender, connection) = handshake(TokioIo::new(stream)).await.map_err(broken)?;
        let _io = JoinSet::from_iter([connection]);
        let response = sender.send_request(request.expect("its parts are ours")).await;
        let response = response.map_err(broken)?;
        let status = response.status();
        let body = Limited::new(response.into_body(), MOST_ANSWER_BYTES).collect().await;
        Ok((status, body.map_err(|_| Trouble::NotWarpick)?.to_bytes()))
    }

    async fn connect(&self) -> io::Result<(TcpStream, SocketAddr)> {
        let stream = TcpStream::connect(&look_up(&self.rig).await?[..]).await?;
        let address = stream.peer_addr()?;
        Ok((stream, address))
    }
}

/// On a thread of its own. In the runtime's few, the names of rigs that are off would hold up the rest.
async fn look_up(rig: &Rig) -> io::Result<Vec<SocketAddr>> {
    if let Ok(address) = rig.host.parse::<IpAddr>() {
        return Ok(vec![SocketAddr::new(address, rig.port)]);
    }
    let (answer, answered) = oneshot::channel();
    let name = (rig.host.clone(), rig.port);
    thread::Builder::new().spawn(move || answer.send(name.to_socket_addrs()))?;
    Ok(answered.await.map_err(io::Error::other)??.collect())
}

fn broken(error: hyper::Error) -> Trouble {
    if error.is_parse() {
        Trouble::NotWarpick
    } else {
        Trouble::Unreachable(io::Error::other(error))
    }
}

fn read_json<T: DeserializeOwned>(body: &[u8]) -> Result<T, Trouble> {
    serde_json::from_slice(body).map_err(|_| Trouble::NotWarpick)
}
