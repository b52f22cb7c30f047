//! `warpick devices`

use clap::Args;
use serde::Serialize;

use super::{Failure, process, say};
use crate::config::Seconds;
use crate::device::Sensors;
use crate::device::cuda::CardInfo;
use crate::device::{Identity, Readings};
use crate::units::{Bytes, OrDash};

#[derive(Args)]
pub(super) struct Devices {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Show the sensors' readings, again and again
    #[arg(long, value_name = "SECONDS", num_args = 0..=1, default_missing_value = "1")]
    watch: Option<Seconds<100>>,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    identity: Identity,
    #[serde(flatten)]
    readings: Readings,
}

impl Devices {
    pub fn run(self) -> Result<(), Failure> {
        // Having no GPU is an answer here, not a failure.
        let cards =
            CardInfo::all().inspect_err(|error| tracing::warn!("{error}")).unwrap_or_default();
        let sensors = (!cards.is_empty()).then(Sensors::load);
        let sensors = sensors.and_then(|loaded| {
            loaded.inspect_err(|error| tracing::warn!("no readings: NVML: {error}")).ok()
        });
        let read = || -> Vec<Row> {
            let row = |identity| Row {
                readings: sensors.as_ref().map(|s| s.read(&identity)).unwrap_or_default(),
                identity,
            };
            cards.iter().map(CardInfo::identity).map(row).collect()
        };
        if !self.json {
            cards.iter().for_each(|card| {
                say(format_args!(
                    "{:<5} {}  {:<6} {:>10}  {}",
                    card.label(),
                    card.pci,
                    card.arch,
                    Bytes(card.memory_bytes),
                    card.name
                ));
            });
        }
        let Some(interval) = self.watch.filter(|_| !cards.is_empty()) else {
            if self.json {
                say(serde_json::json!(read()));
            }
            return Ok(());
        };
        process::block_on(async |interrupt| {
            loop {
                if self.json {
                    say(serde_json::json!(read()))
                } else {
                    read().iter().for_each(show_readings)
                }
                if tokio::time::timeout(interval.0, interrupt.clone()).await.is_ok() {
                    return Ok(());
                }
            }
        })
    }
}

fn show_readings(Row { identity, readings }: &Row) {
    let throttles: String =
        readings.throttled_by.iter().map(|reason| format!(", held back by {reason}")).collect();
    say(format_args!(
        "{:<5} core {:>3} C {:>4} MHz, memory {:>3} C {:>5} MHz, fan {:>3}%, {:>4.0} W{throttles}",
        identity.label,
        OrDash(readings.core_celsius),
        OrDash(readings.core_mhz),
        OrDash(readings.memory_celsius),
        OrDash(readings.memory_mhz),
        OrDash(readings.fan_percent),
        OrDash(readings.watts),
    ));
}
