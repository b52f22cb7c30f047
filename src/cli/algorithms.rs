//! `warpick algorithms`

use clap::Args;
use serde::Serialize;

use super::{Choice, Failure, say};
use crate::config;
use crate::device::cuda;
use crate::pow::Algorithm;
use crate::units::{Bytes, OrDash};

/// What a context and the kernels take from a card's memory, roughly. A desktop takes more.
const OVERHEAD_BYTES: u64 = 200 << 20;

#[derive(Args)]
#[command(mut_arg("algo", |algo| algo.help("List only this algorithm")))]
pub(super) struct Algorithms {
    #[command(flatten)]
    choice: Choice,
    /// The height for the DAG sizes [default: about where each chain stands]
    #[arg(long)]
    height: Option<u64>,
    /// Reckon for a card with this much memory, in place of those in this machine
    #[arg(long, value_name = "GIB", value_parser = config::gibibytes)]
    memory: Option<f64>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    name: &'static str,
    coins: &'static [&'static str],
    height: u64,
    epoch: Option<u32>,
    dag_bytes: Option<u64>,
    cards: Vec<Fit>,
}

#[derive(Serialize)]
struct Fit {
    card: String,
    /// Whether the DAG of the row's height does.
    fits: bool,
    /// `None` if no height fits, or if all do.
    last_height: Option<u64>,
}

impl Algorithms {
    pub fn run(self) -> Result<(), Failure> {
        let cards: Vec<(String, u64)> = match self.memory {
            Some(gib) => vec![(format!("{gib} GiB"), (gib * f64::from(1 << 30)) as u64)],
            None => cuda::cards()
                .unwrap_or_default()
                .iter()
                .map(|card| (card.label(), card.memory_bytes))
                .collect(),
        };
        let row = |algorithm: Algorithm| {
            let height = self.height.unwrap_or(algorithm.row().typical_height);
            let epoch = algorithm.epoch_at(height).ok();
            let fit = |(card, memory): &(String, u64)| {
                let bytes = memory.saturating_sub(OVERHEAD_BYTES);
                let fits = epoch.is_some_and(|epoch| epoch.device_bytes() <= bytes);
                // Forks have shrunk some DAGs, so where it fits now, the past is no guide.
                let outgrown = algorithm.outgrows(if fits { height } else { 0 }, bytes);
                Fit {
                    card: card.clone(),
                    fits,
                    last_height: outgrown.and_then(|height| height.checked_sub(1)),
                }
            };
            let (epoch, dag_bytes) = epoch.map(|epoch| (epoch.number, epoch.dag_bytes())).unzip();
            Row {
                name: algorithm.name(),
                coins: algorithm.row().coins,
                height,
                epoch,
                dag_bytes,
                cards: cards.iter().map(fit).collect(),
            }
        };
        let rows: Vec<_> = Algorithm::all()
            .filter(|algorithm| self.choice.get().is_none_or(|only| only == *algorithm))
            .map(row)
            .collect();
        if self.json {
            say(serde_json::json!(rows));
            return Ok(());
        }

        let heads: String =
            cards.iter().map(|(card, _)| format!("{:>20}", format!("{card} fits to"))).collect();
        say(format_args!("algorithm        coins        height  epoch        DAG{heads}"));
        for Row { name, coins, height, epoch, dag_bytes, cards } in rows {
            let limit = |fit: &Fit| {
                fit.last_height
                    .map_or(if fit.fits { "any height" } else { "none" }.into(), |h| h.to_string())
            };
            let limits: String = cards.iter().map(|fit| format!("{:>20}", limit(fit))).collect();
            say(format_args!(
                "{name:<16} {:<9} {height:>9} {:>6} {:>10}{limits}",
                coins.join(" "),
                OrDash(epoch),
                OrDash(dag_bytes.map(Bytes))
            ));
        }
        Ok(())
    }
}
