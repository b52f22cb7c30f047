//! `warpick devices`: the cards under the rig's numbers, their sensors' readings, and what a config
//! file would give each. It opens no card.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use super::say;
use crate::config::{Config, DeviceName, Seconds, StateArgs};
use crate::device::opencl::Listed;
use crate::device::{Identity, Readings, RigSensors};
use crate::failure::{Exit, Failure};
use crate::process;
use crate::rig::{
    self, CardFinder, Device, Drivers, FoundCards, Installed, Numbering, Preview, remembered,
};
use crate::state_folder::StateFolder;
use crate::text::printable;
use crate::units::{Bytes, OrDash};

#[derive(Args)]
pub(super) struct Devices {
    /// Show what this file gives each card, and from which line; a later file overrides it
    #[arg(short, long, value_name = "FILE")]
    config: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// List every OpenCL device, a processor or an NVIDIA card too, by its name for -d
    #[arg(long)]
    opencl: bool,
    /// Show the sensors' readings, again and again
    #[arg(long, value_name = "SECONDS", num_args = 0..=1, default_missing_value = "1")]
    watch: Option<Seconds<100>>,
    /// Forget the missing cards, and number the others afresh
    #[arg(long)]
    forget: bool,
    #[command(flatten)]
    state: StateArgs,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    identity: Identity,
    /// Whether the rig remembers it, and no driver lists it.
    missing: bool,
    #[serde(flatten)]
    readings: Readings,
    /// `None` without a file, and for a card that the file does not use.
    config: Option<&'a Preview>,
}

impl Devices {
    pub fn run(self) -> Result<(), Failure> {
        let config = self.read_config()?;
        let folder = match &config {
            Some(config) if self.state.state_dir.is_none() => config.rig.devices.state.folder(),
            _ => self.state.folder(),
        };
        let found = self.find(&folder)?;
        let previews = config.map(|config| rig::preview(&config, &found, &folder)).transpose()?;
        let preview_of = |card: &Device| {
            let is_its = |preview: &&Preview| preview.device.identity.label == card.identity.label;
            previews.iter().flatten().find(is_its)
        };

        let cards = self.cards_of(&found);
        // Having no GPU is an answer here, not a failure.
        if cards.is_empty() && self.opencl {
            tracing::warn!("no OpenCL driver lists a device; install one, and check with `clinfo`");
        } else if let Some(error) = &found.no_cuda
            && cards.iter().all(|card| found.look_for(card).is_none())
        {
            tracing::warn!("{error}");
        }
        let sensors = RigSensors::warning_of("no readings");
        if !self.json {
            for card in &cards {
                self.show_card(card, &found);
                if previews.is_some() {
                    show_preview(preview_of(card));
                }
            }
        }
        if cards.iter().any(|card| found.look_for(card).is_none()) {
            let flag = folder.as_flag();
            tracing::warn!(
                "to forget a card that is out for good, run `warpick devices --forget{flag}`"
            );
        }

        let show_rows = || {
            let row = |card| Row { config: preview_of(card), ..Row::read(card, &found, &sensors) };
            let rows: Vec<_> = cards.iter().map(row).collect();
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

    fn read_config(&self) -> Result<Option<Config>, Failure> {
        if self.config.is_empty() {
            return Ok(None);
        }
        let config = Config::of_files(&self.config)?;
        for warning in &config.warnings {
            tracing::warn!("{warning}");
        }
        Ok(Some(config))
    }

    /// Looks at the cards, and remembers their numbers, since the user may go on to write lists by
    /// them.
    fn find(&self, folder: &StateFolder) -> Result<FoundCards, Failure> {
        let before = if self.forget {
            Numbering::forgetting(Installed.kernel_cards().held)
        } else {
            remembered::read(folder)
        };
        let finder = CardFinder::once(&Installed, Some(&[DeviceName::All]), before.clone());
        let found = process::wait_for(finder.find())??;
        for news in &found.news {
            tracing::info!("{news}");
        }

        if !self.forget {
            // Whoever may not write there can still look.
            let _ = remembered::write(folder, &found.numbering, &before);
            return Ok(found);
        }
        remembered::replace(folder, &found.numbering).map_err(|error| {
            let place = folder.describe(&error);
            Failure::new(Exit::Other, format!("cannot forget the cards in {place}"))
        })?;
        tracing::info!(
            "the cards are numbered afresh; check your lists, and then restart the miner"
        );
        Ok(found)
    }

    fn cards_of(&self, found: &FoundCards) -> Vec<Device> {
        let mut names = vec![DeviceName::All];
        if self.opencl {
            names = found
                .opencl_devices()
                .iter()
                .map(|device| DeviceName::OpenCl(device.number))
                .collect();
        }
        let named = names.into_iter().flat_map(|name| found.named(name));
        named.filter(|device| !found.is_hidden(device)).collect()
    }

    fn show_card(&self, device: &Device, found: &FoundCards) {
        let Identity { label, pci, name, .. } = &device.identity;
        let address = OrDash(pci.as_ref()).to_string();
        let Some(card) = found.look_for(device) else {
            return say(format!("{label:<5} {address:<12}  {:<17}  {name}", "missing").trim_end());
        };
        let facts =
            format!("{address:<12}  {:<6} {:>10}  {name}", card.arch, Bytes(card.memory_bytes));
        let number = card.identity().opencl;
        match found.opencl_devices().iter().find(|device| Some(device.number) == number) {
            Some(Listed { number, platform, driver, .. }) if self.opencl => {
                say(format_args!("opencl:{number:<2} {facts}, on {platform} {driver}"));
            }
            Some(_) => say(format_args!("{label:<5} {facts}, through OpenCL")),
            None => say(format_args!("{label:<5} {facts}")),
        }
    }
}

impl Row<'_> {
    fn read(device: &Device, found: &FoundCards, sensors: &RigSensors) -> Self {
        let identity = device.identity.clone();
        let missing = found.look_for(device).is_none();
        // Another card may have moved up to a missing one's address.
        let readings = if missing { Readings::default() } else { sensors.read(&identity) };
        Row { identity, missing, readings, config: None }
    }
}

/// The lines under a card. `None` is a card that the file does not use.
fn show_preview(preview: Option<&Preview>) {
    let show = |text: String, from: Option<&str>| {
        let line = format!("      {text:<60}  {}", from.unwrap_or_default());
        say(printable(line.trim_end()));
    };
    let Some(Preview { group, settings, .. }) = preview else {
        return show(
            "is not used; `devices` at the top of the file chooses the cards".into(),
            None,
        );
    };
    match group {
        Some(group) => {
            let text = format!("group {}: {} at {}", group.name, group.algorithm, group.url);
            show(text, group.from.as_deref());
        }
        None => show("has no pool in the file".into(), None),
    }
    for setting in settings {
        let condition = setting.only_for.map(|name| format!(", while it mines {name}"));
        let text = format!("{} = {}{}", setting.key, setting.value, condition.unwrap_or_default());
        show(text, setting.from.as_deref());
    }
}

fn show_readings(Row { identity, readings, .. }: &Row<'_>) {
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
