//! Accepts miners, and moves the chain on. One port serves stratum and HTTP.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, SinkExt, StreamExt};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, interval_at, timeout};
use tokio_util::codec::{Framed, LinesCodec};

use super::chain::Tip;
use super::stratum::{MinerConnection, Response};
use super::{Chain, node};

const MAX_LINE_BYTES: usize = 10 * 1024;
const MAX_UNJUDGED: usize = 4096;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Serves until it is dropped.
pub(crate) async fn serve(chain: Arc<Chain>, listener: TcpListener) {
    let period = chain.settings.job_interval;
    let mut jobs = interval_at(Instant::now() + period, period);
    let mut miners = JoinSet::new();
    loop {
        tokio::select! {
            _ = jobs.tick() => chain.advance(),
            Ok((stream, _)) = listener.accept() => {
                let lifetime = chain.settings.drop_after.unwrap_or(Duration::MAX);
                miners.spawn(timeout(lifetime, serve_one(chain.clone(), stream)));
            }
            Some(_) = miners.join_next() => {}
        }
    }
}

async fn serve_one(chain: Arc<Chain>, stream: TcpStream) -> Result<(), Failure> {
    let connection = chain.count_connection();
    let mut first_byte = [0];
    stream.set_nodelay(true)?;
    stream.peek(&mut first_byte).await?;
    if first_byte != *b"{" {
        let service = TowerToHyperService::new(node::router(chain));
        return Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?);
    }

    let mut lines = Framed::new(stream, LinesCodec::new_with_max_length(MAX_LINE_BYTES));
    let mut miner = MinerConnection::new(&chain.settings, connection);
    let mut tip = chain.tip.subscribe();
    // Spawned, so that they are verified side by side, and answered in order.
    let mut verdicts = FuturesOrdered::new();
    loop {
        let outgoing = tokio::select! {
            Ok(()) = tip.changed() => {
                let Tip { job, is_new_block } = tip.borrow_and_update().clone();
                miner.announce(&job, is_new_block, false)
            }
            Some((id, Ok(verdict))) = verdicts.next() => vec![miner.verdict(&id, verdict)],
            line = lines.next(), if verdicts.len() < MAX_UNJUDGED => {
                let Some(line) = line else { return Ok(()) };
                let job = tip.borrow().job.clone();
                match miner.respond(&serde_json::from_str(&line?)?, &job) {
                    Response::Lines(lines) => lines,
                    Response::LoggedIn(lines) => [lines, miner.announce(&job, true, true)].concat(),
                    Response::HangUp(line) => return Ok(lines.send(line.to_string()).await?),
                    Response::Share(id, claim) => {
                        verdicts.push_back(tokio::spawn(chain.judge(claim)).map(|verdict| (id, verdict)));
                        continue;
                    }
                }
            }
        };
        for line in outgoing {
            lines.send(line.to_string()).await?;
        }
    }
}
