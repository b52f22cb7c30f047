//! Accepts miners, and moves the chain on. One port serves stratum and HTTP.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, SinkExt, StreamExt};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval_at, timeout};
use tokio_util::codec::{Framed, LinesCodec};

use super::chain::Tip;
use super::stratum::{MinerConnection, Response};
use super::{Chain, Misbehaviour, node};
use crate::stratum::Stream;

const MAX_LINE_BYTES: usize = 10 * 1024;
const MAX_UNJUDGED: usize = 4096;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Serves until it is dropped.
pub(crate) async fn serve(chain: Arc<Chain>, listener: TcpListener) {
    let mut tasks = JoinSet::new();
    tasks.spawn(make_jobs(chain.clone()));
    loop {
        tokio::select! {
            Ok((stream, _)) = listener.accept() => {
                let _ = stream.set_nodelay(true);
                tasks.spawn(serve_one(chain.clone(), Box::new(stream)));
            }
            Some(_) = tasks.join_next() => {}
        }
    }
}

/// Moves the chain on at its job interval, for ever.
pub(crate) async fn make_jobs(chain: Arc<Chain>) {
    let period = chain.settings.job_interval;
    let mut ticks = interval_at(Instant::now() + period, period);
    loop {
        ticks.tick().await;
        chain.advance();
    }
}

/// Serves one miner until either side hangs up.
pub(crate) async fn serve_one(chain: Arc<Chain>, stream: Stream) {
    let lifetime = chain.settings.drop_after.unwrap_or(Duration::MAX);
    let _ = timeout(lifetime, serve_either_protocol(chain, stream)).await;
}

async fn serve_either_protocol(chain: Arc<Chain>, stream: Stream) -> Result<(), Failure> {
    let connection = chain.count_connection();
    if chain.misbehaviour() == Some(Misbehaviour::HangUp) {
        return Ok(());
    }
    let mut stream = BufReader::new(stream);
    let first_bytes = stream.fill_buf().await?;
    if first_bytes.starts_with(b"{") {
        serve_stratum(chain, Box::new(stream), connection).await
    } else {
        Ok(node::serve(chain, Box::new(stream)).await?)
    }
}

async fn serve_stratum(chain: Arc<Chain>, stream: Stream, connection: u64) -> Result<(), Failure> {
    let mut lines = Framed::new(stream, LinesCodec::new_with_max_length(MAX_LINE_BYTES));
    let mut miner = MinerConnection::new(&chain, connection);
    let mut tip = chain.tip.subscribe();
    // Spawned, so that they are verified side by side, and answered in order.
    let mut verdicts = FuturesOrdered::new();
    loop {
        let response = tokio::select! {
            // In a fixed order, so that a simulation takes the same course on every run.
            biased;
            Ok(()) = tip.changed() => {
                let Tip { job, is_new_block } = tip.borrow_and_update().clone();
                miner.on_new_job(&job, is_new_block)
            }
            Some((id, Ok(verdict))) = verdicts.next() => {
                Response::Lines(vec![miner.verdict(&id, verdict)])
            }
            line = lines.next(), if verdicts.len() < MAX_UNJUDGED => {
                let Some(line) = line else { return Ok(()) };
                let job = tip.borrow().job.clone();
                miner.respond(&serde_json::from_str(&line?)?, &job)
            }
        };
        if chain.misbehaviour() == Some(Misbehaviour::Silence) {
            continue;
        }
        match response {
            Response::Lines(outgoing) => {
                for line in outgoing {
                    lines.send(line.to_string()).await?;
                }
            }
            Response::Share(id, claim) => {
                let judging = tokio::spawn(chain.judge(claim));
                verdicts.push_back(judging.map(|verdict| (id, verdict)));
            }
            Response::HangUp(Some(line)) => return Ok(lines.send(line.to_string()).await?),
            Response::HangUp(None) => return Ok(()),
        }
    }
}
