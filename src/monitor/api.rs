//! The one listening port. A connection's first byte tells ethminer's API from HTTP.

use std::sync::Arc;
use std::time::Duration;

use ring::digest::{SHA256, digest};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::{ethminer, http};
use crate::farm::{Control, Handle};

const MAX_CONNECTIONS: usize = 64;
/// For the first byte, and for the head of each HTTP request.
pub(super) const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// Bounds what a client that never reads can hold.
const LIFETIME: Duration = Duration::from_secs(3600);

/// Who may do what.
#[derive(Clone, Default)]
pub(crate) struct Access {
    pub token: Option<String>,
    /// No control, even with the token.
    pub read_only: bool,
    /// Names that may stand in `Host`, besides `localhost` and IP addresses.
    pub hosts: Vec<String>,
}

pub(super) struct Api {
    pub access: Access,
    pub farm: Handle,
    pub is_on_loopback: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Denied {
    #[error("this API is read-only; control needs the miner started with --api-token")]
    NoToken,
    #[error("this API is read-only; control needs the miner started with no minus before the port")]
    ReadOnly,
    #[error("the token is missing or wrong")]
    WrongToken,
    #[error("there is no such device or pool")]
    NoSuchThing,
    #[error("the miner is busy or stopping; try again")]
    Busy,
}

impl Api {
    pub fn is_token(&self, offered: &str) -> bool {
        // Digests are compared, so the time taken says nothing about the token.
        let [expected, offered] = [self.access.token.as_deref(), Some(offered)]
            .map(|text| Some(digest(&SHA256, text?.as_bytes())));
        expected.zip(offered).is_some_and(|(a, b)| a.as_ref() == b.as_ref())
    }

    pub fn control(&self, has_token: bool, control: Control) -> Result<(), Denied> {
        let status = self.farm.snapshot();
        match control {
            _ if self.access.read_only => Err(Denied::ReadOnly),
            _ if self.access.token.is_none() => Err(Denied::NoToken),
            _ if !has_token => Err(Denied::WrongToken),
            Control::SetPaused(Some(index), _) if index >= status.devices.len() => {
                Err(Denied::NoSuchThing)
            }
            Control::PreferPool(index) if index >= status.pools.len() => Err(Denied::NoSuchThing),
            _ => self.farm.controls.try_send(control).map_err(|_| Denied::Busy),
        }
    }
}

/// Serves until it is dropped.
pub(crate) async fn serve(listener: TcpListener, access: Access, farm: Handle) {
    let is_on_loopback = listener.local_addr().is_ok_and(|address| address.ip().is_loopback());
    let api = Arc::new(Api { access, farm, is_on_loopback });
    let router = http::router(api.clone());
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file handles, probably.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        if connections.len() < MAX_CONNECTIONS {
            connections.spawn(timeout(LIFETIME, serve_one(stream, api.clone(), router.clone())));
        }
    }
}

async fn serve_one(stream: TcpStream, api: Arc<Api>, router: axum::Router) {
    let mut first = [0];
    match timeout(READ_TIMEOUT, stream.peek(&mut first)).await {
        Ok(Ok(1)) if first[0].is_ascii_alphabetic() => http::serve(stream, router).await,
        Ok(Ok(1)) => ethminer::serve(stream, &api).await,
        _ => {}
    }
}
