//! `warpick pool`: runs the built-in pool until it is stopped. It prints its address first and
//! its tally last, and nothing else, so that scripts can read both.

use std::future::pending;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use tokio::time::sleep;

use super::{Block, say};
use crate::config::{self, List, Seconds};
use crate::device::Storage;
use crate::failure::Failure;
use crate::pow::Target;
use crate::process;
use crate::sim::{self, Chain, Misbehaviour, ServerDialect, Settings};

#[derive(Args)]
pub(super) struct Pool {
    #[command(flatten)]
    block: Block,
    /// Heights for the blocks to take in turn, again and again
    #[arg(long, value_name = "LIST", conflicts_with = "height")]
    heights: Option<List<u64>>,
    /// Where to listen; port 0 picks one. The address is the first line of output
    #[arg(long, value_name = "[ADDR:]PORT", default_value = "127.0.0.1:3333", value_parser = config::socket_address)]
    listen: SocketAddr,
    /// Hashes per share
    #[arg(long, value_name = "HASHES", default_value = "1e8", value_parser = config::difficulty)]
    difficulty: Target,
    /// The time between jobs
    #[arg(long, value_name = "SECONDS", default_value = "10")]
    job_interval: Seconds<1>,
    /// Jobs before the height moves on, which makes the earlier jobs stale
    #[arg(long, value_name = "COUNT", default_value = "6", value_parser = clap::value_parser!(u64).range(1..))]
    jobs_per_block: u64,
    /// Speak only this stratum dialect
    #[arg(long, ignore_case = true)]
    dialect: Option<ServerDialect>,
    /// The length of each miner's extranonce
    #[arg(long, value_name = "COUNT", default_value = "4", value_parser = clap::value_parser!(u8).range(..=14))]
    extranonce_digits: u8,
    /// Refuse logins without this password
    #[arg(long)]
    password: Option<String>,
    /// Show this to each miner
    #[arg(long, value_name = "TEXT")]
    message: Option<String>,
    /// Hang up on each miner after this long
    #[arg(long, value_name = "SECONDS")]
    drop_after: Option<Seconds<1>>,
    /// Misbehave in this way, to see what a miner does about it
    #[arg(long, value_name = "HOW")]
    misbehave: Option<Misbehaviour>,
    /// Behave well for this long first
    #[arg(long, value_name = "SECONDS", requires = "misbehave")]
    misbehave_after: Option<Seconds>,
    /// Behave well again after this long
    #[arg(long, value_name = "SECONDS", requires = "misbehave")]
    misbehave_for: Option<Seconds>,
    /// Read the light caches that a miner has stored here, which is quicker than building them
    #[arg(long, value_name = "DIR", env = "WARPICK_CACHE_DIR")]
    cache_dir: Option<PathBuf>,
    /// Stop after this long. The tally, as JSON, is the last line of output
    #[arg(long, value_name = "SECONDS")]
    time: Option<Seconds>,
}

impl Pool {
    pub fn run(self) -> Result<(), Failure> {
        let algorithm = self.block.algorithm();
        let chain = Chain::new(Settings {
            algorithm,
            heights: self.heights.map_or(vec![self.block.height()], |list| list.0),
            target: self.difficulty,
            job_interval: self.job_interval.0,
            jobs_per_block: self.jobs_per_block,
            dialect: self.dialect,
            extranonce_digits: self.extranonce_digits.into(),
            password: self.password,
            message: self.message,
            drop_after: self.drop_after.map(|time| time.0),
            storage: Storage(self.cache_dir),
            fake_hash: None,
        })?;
        process::block_on(async |interrupt| {
            let listener = process::listen(self.listen).await?;
            say(listener.local_addr()?);
            tracing::info!("the {algorithm} pool is listening; it pays nothing");
            let misbehaving = async {
                let Some(misbehaviour) = self.misbehave else { return pending().await };
                if let Some(delay) = self.misbehave_after {
                    sleep(delay.0).await;
                }
                chain.misbehave(Some(misbehaviour));
                sleep(self.misbehave_for.map_or(Duration::MAX, |time| time.0)).await;
                chain.misbehave(None);
                pending().await
            };
            tokio::select! {
                // Misbehaviour that starts at once must do so before the first miner is served.
                biased;
                () = misbehaving => {}
                () = sim::serve(chain.clone(), listener) => {}
                () = sleep(self.time.map_or(Duration::MAX, |time| time.0)) => {}
                () = interrupt => {}
            }
            say(serde_json::json!(chain.tally()));
            Ok(())
        })
    }
}
