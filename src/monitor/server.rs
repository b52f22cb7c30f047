//! The one listening port. A connection's first byte tells ethminer's API from HTTP.
//!
//! Connections are limited in number and in age, so no client can use up the miner's memory or
//! file handles.

use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::api::{Access, Api, READ_TIMEOUT};
use super::{ethminer, http};
use crate::farm::Handle;

const MAX_CONNECTIONS: usize = 64;
/// Bounds what a client that never reads can hold.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(3600);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Serves until it is dropped, which closes every connection too.
pub(crate) async fn serve(listener: TcpListener, access: Access, farm: Handle) {
    let is_on_loopback = listener.local_addr().is_ok_and(|address| address.ip().is_loopback());
    let api = Arc::new(Api { access, farm, is_on_loopback });
    let router = http::router(api.clone());
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file handles, probably.
            sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        forget_finished(&mut connections);
        if connections.len() < MAX_CONNECTIONS {
            let connection = serve_one(stream, api.clone(), router.clone());
            connections.spawn(timeout(CONNECTION_LIFETIME, connection));
        }
    }
}

fn forget_finished<T: 'static>(tasks: &mut JoinSet<T>) {
    while let Some(_finished) = tasks.try_join_next() {}
}

async fn serve_one(stream: TcpStream, api: Arc<Api>, router: axum::Router) {
    let mut first = [0];
    let peeked = timeout(READ_TIMEOUT, stream.peek(&mut first)).await;
    let Ok(Ok(1)) = peeked else { return };

    // HTTP starts with a method's name, and JSON with a brace.
    if first[0].is_ascii_alphabetic() {
        http::serve(stream, router).await;
    } else {
        ethminer::serve(stream, &api).await;
    }
}
