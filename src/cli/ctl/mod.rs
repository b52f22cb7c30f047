//! `warpick ctl`: asks or tells one rig or many, all at once, through their HTTP API.
//!
//! ```text
//! rigs ─▶ for each: errand ⇄ client ⇄ the rig ─▶ outcome ─▶ report
//! ```
//!
//! It connects only to the `rigs` that are named. One time limit holds for them all, and a rig that
//! fails has an outcome like any other. What a rig says is read by `rig_status`, and stays text.

mod client;
mod errand;
mod report;
mod rig_status;
mod rigs;
mod when;

use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::{Local, NaiveTime};
use clap::{Args, Subcommand};
use futures_util::future::join_all;
use hyper::header::HeaderValue;
use tokio::time::Instant;

use self::client::Client;
use self::errand::{Errand, Outcome};
use self::rigs::Rig;
use crate::config::{Seconds, read_small_file};
use crate::failure::{Exit, Failure};
use crate::process;

const TOKEN_VARIABLE: &str = "WARPICK_API_TOKEN";

#[derive(Args)]
pub(super) struct Ctl {
    #[command(subcommand)]
    command: Command,
    /// Read the rigs from this file too, one to a line
    #[arg(long = "rigs", value_name = "FILE", global = true)]
    rigs_file: Option<PathBuf>,
    /// Read the API's token from this file, and not from WARPICK_API_TOKEN
    #[arg(long, value_name = "FILE", global = true)]
    token_file: Option<PathBuf>,
    /// Give up on a rig after this long [default: 5 for status, 300 for wait, and else 30]
    #[arg(long, value_name = "SECONDS", global = true)]
    timeout: Option<Seconds<100>>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Show each rig's health, hashrate and power, and the totals
    Status(Named),
    /// Pause every card
    Pause {
        /// Resume after this long, such as 90m or 8h
        #[arg(long = "for", value_name = "TIME", value_parser = when::length)]
        length: Option<Duration>,
        /// Resume when this machine's clock next shows this time, such as 22:00
        #[arg(long, value_name = "HH:MM", value_parser = when::time_of_day, conflicts_with = "length")]
        until: Option<NaiveTime>,
        /// Stay paused through a stop or a reboot
        #[arg(long)]
        lasting: bool,
        #[command(flatten)]
        named: Named,
    },
    /// Resume every card
    Resume(Named),
    /// Make one of a rig's pools the first choice of its group
    Prefer {
        /// The pool's HOST or HOST:PORT, its number from 0, or `first` for the top of each list
        pool: String,
        #[command(flatten)]
        named: Named,
    },
    /// Have each rig read its config file again
    Reload(Named),
    /// Wait until each rig mines for its first choice of pool
    Wait(Named),
}

#[derive(Args)]
struct Named {
    /// A rig, as HOST or HOST:PORT; the usual port is 4067
    #[arg(value_name = "RIG")]
    rigs: Vec<String>,
}

impl Ctl {
    pub fn run(self) -> Result<(), Failure> {
        let (errand, named) = self.command.into_errand();
        let rigs = rigs::collect(&named.rigs, self.rigs_file.as_deref())?;
        let token = errand.needs_token().then(|| token(self.token_file.as_deref())).transpose()?;
        let time_limit = self.timeout.map_or(errand.usual_time_limit(), |seconds| seconds.0);

        process::allow_many_connections();
        let outcomes = process::wait_for(visit_all(rigs, &errand, token, time_limit))?;
        report::print(&errand, &outcomes, self.json);

        let failed = outcomes.iter().filter(|outcome| !outcome.is_ok).count();
        if failed > 0 {
            let message = format!("{failed} of {} rigs {}", outcomes.len(), errand.shortfall());
            return Err(Failure::new(Exit::Other, message));
        }
        Ok(())
    }
}

impl Command {
    fn into_errand(self) -> (Errand, Named) {
        match self {
            Command::Status(named) => (Errand::Status, named),
            Command::Pause { length, until, lasting, named } => {
                let length = length.or(until.map(|time| when::time_until(time, Local::now())));
                (Errand::Pause { length, lasting }, named)
            }
            Command::Resume(named) => (Errand::Resume, named),
            Command::Prefer { pool, named } => (Errand::Prefer(pool), named),
            Command::Reload(named) => (Errand::Reload, named),
            Command::Wait(named) => (Errand::Wait, named),
        }
    }
}

async fn visit_all(
    rigs: Vec<Rig>,
    errand: &Errand,
    token: Option<HeaderValue>,
    time_limit: Duration,
) -> Vec<Outcome> {
    let deadline = Instant::now() + time_limit;
    let visit = |rig| errand.carry_out(Client { rig, token: token.clone(), deadline });
    join_all(rigs.into_iter().map(visit)).await
}

/// As the value of an `Authorization` header. It is never a flag, which `ps` would show.
fn token(file: Option<&Path>) -> Result<HeaderValue, Failure> {
    let text = match file {
        Some(path) => read_text(path)?,
        None => std::env::var(TOKEN_VARIABLE).unwrap_or_default(),
    };
    let token = text.trim();
    if token.is_empty() {
        return Err(Failure::usage(format!(
            "this needs the rigs' token; put it in {TOKEN_VARIABLE}, or in a file for --token-file"
        )));
    }
    HeaderValue::from_bytes(format!("Bearer {token}").as_bytes())
        .map_err(|_| Failure::usage("the token has more than one line; give it alone"))
}

fn read_text(path: &Path) -> Result<String, Failure> {
    let bytes = read_small_file(path)
        .map_err(|error| Failure::usage(format!("cannot read {}: {error}", path.display())))?;
    // A file is UTF-8, unless a byte-order mark says otherwise.
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
