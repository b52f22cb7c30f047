//! A network in memory, for tests on a paused clock.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::time::Instant;
use tokio_util::codec::{Framed, LinesCodec};

use super::algorithm;
use crate::pow::{Hash256, Target, seed_hash};
use crate::stratum::{Address, Dial, Stream};

/// What a miner finds at an address.
#[derive(Clone)]
pub enum Host {
    Refusing,
    Unresolved,
    /// Never answers the attempt to connect.
    Dark,
    Serving(Arc<dyn Fn(Peer) -> BoxFuture<'static, ()> + Send + Sync>),
}

impl Host {
    pub fn serving<F: Future<Output: Send> + Send + 'static>(
        serve: impl Fn(Peer) -> F + Send + Sync + 'static,
    ) -> Host {
        Host::Serving(Arc::new(move |peer| serve(peer).map(drop).boxed()))
    }
}

/// Hosts by `name:port`. A change to one affects only later connections.
#[derive(Default)]
pub struct FakeNet {
    hosts: Mutex<HashMap<String, Host>>,
    pub dials: Mutex<Vec<(String, Instant)>>,
}

impl FakeNet {
    pub fn set(&self, address: &str, host: Host) {
        self.hosts.lock().unwrap().insert(address.into(), host);
    }
}

impl Dial for FakeNet {
    fn dial(&self, address: &Address) -> BoxFuture<'static, io::Result<Stream>> {
        self.dials.lock().unwrap().push((address.to_string(), Instant::now()));
        let host = self.hosts.lock().unwrap().get(&address.to_string()).cloned();
        Box::pin(async move {
            match host.unwrap_or(Host::Unresolved) {
                Host::Refusing => Err(io::ErrorKind::ConnectionRefused.into()),
                Host::Unresolved => Err(io::Error::other("no such name")),
                Host::Dark => std::future::pending().await,
                Host::Serving(serve) => {
                    let (ours, theirs) = tokio::io::duplex(1 << 16);
                    tokio::spawn(serve(Peer(Framed::new(theirs, LinesCodec::new()))));
                    Ok(Box::new(ours) as Stream)
                }
            }
        })
    }
}

/// The server's end of a connection. Each method gives `None` once the miner has gone.
pub struct Peer(Framed<DuplexStream, LinesCodec>);

impl Peer {
    pub async fn read(&mut self) -> Option<Value> {
        Some(serde_json::from_str(&self.0.next().await?.ok()?).unwrap())
    }

    pub async fn write_raw(&mut self, bytes: &[u8]) -> Option<()> {
        self.0.get_mut().write_all(bytes).await.ok()
    }

    pub async fn write(&mut self, message: Value) -> Option<()> {
        self.write_raw(format!("{message}\n").as_bytes()).await
    }

    /// Takes a miner through KawPow stratum's subscription and login.
    pub async fn greet(&mut self, extranonce: &str) -> Option<()> {
        for result in [json!([null, extranonce]), json!(true)] {
            let request = self.read().await?;
            self.write(json!({"id": request["id"], "result": result})).await?;
        }
        Some(())
    }

    /// Reads, and says nothing.
    pub async fn stay_silent(&mut self) -> Option<()> {
        loop {
            self.read().await?;
        }
    }
}

/// A header that is its number's own.
pub fn header(number: u64) -> Hash256 {
    Hash256(bytemuck::cast([number; 4]))
}

/// A clean KawPow job whose id is `number`.
pub fn notify(number: u64, height: u64, target: Target) -> Value {
    let seed = seed_hash(algorithm("kawpow").epoch_at(height).unwrap()).to_string();
    let params = json!([
        number.to_string(),
        header(number).to_string(),
        seed,
        target.to_string(),
        true,
        height
    ]);
    json!({"id": null, "method": "mining.notify", "params": params})
}
