//! `warpick devices`: the cards and their sensors' readings. It opens no card.

use clap::Args;
use serde::Serialize;

use super::{Failure, process, say};
use crate::config::Seconds;
use crate::device::Sensors;
use crate::device::cuda;
use crate::device::gpu::CardInfo;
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
            cuda::cards().inspect_err(|error| tracing::warn!("{error}")).unwrap_or_default();
        let sensors = if cards.is_empty() { None } else { load_sensors() };
        if !self.json {
            cards.iter().for_each(show_card);
        }

        let show_rows = || {
            let rows: Vec<_> = cards.iter().map(|card| Row::read(card, sensors.as_ref())).collect();
            if self.json {
                say(serde_json::json!(rows));
            } else {
                rows.iter().for_each(show_readings);
            }
        };
        match self.watch {
            Some(interval) if !cards.is_empty() => process::block_on(async |interrupt| {
                loop {
                    show_rows();
                    let interrupted = tokio::time::timeout(interval.0, interrupt.clone()).await;
                    if interrupted.is_ok() {
                        return Ok(());
                    }
                }
            })?,
            _ if self.json => show_rows(),
            _ => {}
        }
        Ok(())
    }
}

impl Row {
    fn read(card: &CardInfo, sensors: Option<&Sensors>) -> Row {
        let identity = card.identity();
        let readings = sensors.map(|sensors| sensors.read(&identity)).unwrap_or_default();
        Row { identity, readings }
    }
}

fn load_sensors() -> Option<Sensors> {
    Sensors::load().inspect_err(|error| tracing::warn!("no readings: NVML: {error}")).ok()
}

fn show_card(card: &CardInfo) {
    let CardInfo { pci, arch, name, .. } = card;
    let memory = Bytes(card.memory_bytes);
    say(format_args!("{:<5} {pci}  {arch:<6} {memory:>10}  {name}", card.label()));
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
