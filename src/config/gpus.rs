//! Which of the GPU settings go to which device.
//!
//! A `[[gpus]]` table that chooses the device counts first, then the setting for all. Where that is a
//! list, the device takes the value at its position. Card settings may also have tables for one
//! algorithm: one that chooses the device counts before all else, and one for all devices just after
//! the device's other tables. Of two like tables that have the same key, the later counts.

use super::keys::{as_in_file, keys};
use super::layer::Layer;
use super::layers::Layers;
use super::{CardChoice, Celsius, ConfigError, DeviceArgs, DeviceName, GpuArgs, GpuTable, List};
use crate::device::Variant;
use crate::farm::{HeatLimit, HeatLimits};
use crate::overclock::{Plan, Settings};
use crate::pow::Algorithm;

/// How far a card cools, unless the user says otherwise.
const DEFAULT_COOLING: u32 = 10;

/// Settings for all GPUs, and for particular ones.
#[derive(Clone, Default)]
pub(crate) struct Gpus {
    for_all: Table,
    /// The `-d` that the lists follow. With none, they go by the cards' numbers.
    pub order: Option<List<DeviceName>>,
    /// The one that counts least comes first.
    tables: Vec<Table>,
}

/// Settings that stand together. What is `None` holds for any.
#[derive(Clone, Default)]
struct Table {
    cards: Option<CardChoice>,
    algorithm: Option<Algorithm>,
    args: GpuArgs,
    /// The same settings, as they were written.
    written: Layer,
}

/// One of a device's settings, as a file has it.
#[derive(Clone, PartialEq)]
pub(crate) struct WrittenSetting {
    pub key: String,
    pub value: String,
    pub place: Option<String>,
}

/// What one device is to do.
pub(crate) struct GpuSettings {
    /// The percentage of the time to mine.
    pub intensity: u8,
    /// `None` leaves it to tuning.
    pub variant: Option<Variant>,
    pub heat: HeatLimits,
}

impl Gpus {
    /// For a command that has only flags.
    pub fn of_flags(all: &GpuArgs, devices: &DeviceArgs) -> Gpus {
        let for_all = Table { args: all.clone(), ..Table::default() };
        Gpus { for_all, order: devices.devices.clone(), tables: Vec::new() }
    }

    pub(super) fn order_in(rig: &Layer) -> Result<Option<List<DeviceName>>, ConfigError> {
        rig.get("devices").map(str::parse).transpose().map_err(ConfigError)
    }

    pub(super) fn build(
        layers: &Layers,
        order: Option<List<DeviceName>>,
    ) -> Result<Gpus, ConfigError> {
        let mut tables = Vec::new();
        for layer in &layers.gpus {
            let GpuTable { device, kind, algo } = layer.build()?;
            let cards = CardChoice::new(Vec::from_iter(device), kind);
            let written = layer.clone();
            tables.push(Table { cards, algorithm: algo, args: layer.build()?, written });
        }
        tables.sort_by_key(|table| (table.cards.is_some(), table.algorithm.is_some()));

        let written = layers.rig.clone();
        let for_all = Table { args: written.build()?, written, ..Table::default() };
        Ok(Gpus { for_all, order, tables })
    }

    /// Whether the results of `warpick tune` are to be used.
    pub fn is_tuned(&self) -> bool {
        self.for_all.args.settings.tuned
    }

    fn choices(&self) -> impl Iterator<Item = &CardChoice> {
        self.tables.iter().filter_map(|table| table.cards.as_ref())
    }

    /// Finds the errors that `settings` would, before any device is known.
    pub(super) fn check(&self) -> Result<(), ConfigError> {
        // Until then, a table for one address cannot be told from a device listed by number.
        let positions = match &self.order {
            Some(list) if self.choices().next().is_none() => list.0.len(),
            _ => 1,
        };
        for position in 0..positions {
            self.settings(position, |_| false)?;
        }
        // Which tables a model shares with others shows only on its rig.
        for choice in self.choices().filter(|choice| !choice.is_by_kind()) {
            self.settings(0, |other| other == choice)?;
        }
        Ok(())
    }

    /// For each setting that takes a list, its flag and the number of values given.
    pub fn lengths_of_lists(&self) -> Vec<(&'static str, usize)> {
        fn length<T>(list: &Option<List<T>>) -> usize {
            list.as_ref().map_or(0, |list| list.0.len())
        }
        let all = &self.for_all.args;
        vec![
            ("--intensity", length(&all.intensity)),
            ("--variant", length(&all.variant)),
            ("--temp-stop", length(&all.temp_stop)),
            ("--temp-start", length(&all.temp_start)),
            ("--memory-temp-stop", length(&all.memory_temp_stop)),
            ("--memory-temp-start", length(&all.memory_temp_start)),
            ("--pl", length(&all.settings.pl)),
            ("--lock-cclock", length(&all.settings.lock_cclock)),
            ("--lock-mclock", length(&all.settings.lock_mclock)),
            ("--cclock", length(&all.settings.cclock)),
            ("--mclock", length(&all.settings.mclock)),
            ("--fan", length(&all.settings.fan)),
        ]
    }

    /// For the device at `position` in the lists. `is_chosen` says whether a table is for it.
    pub fn settings(
        &self,
        position: usize,
        is_chosen: impl Fn(&CardChoice) -> bool,
    ) -> Result<GpuSettings, ConfigError> {
        let tables = self.tables_for(is_chosen);
        let sources = tables_on(None, &tables).map(|table| &table.args).collect();
        let lookup = Lookup { sources, position };
        let core = heat_limit(
            "temp",
            lookup.get(|args| &args.temp_stop),
            lookup.get(|args| &args.temp_start),
        )?;
        let memory = heat_limit(
            "memory-temp",
            lookup.get(|args| &args.memory_temp_stop),
            lookup.get(|args| &args.memory_temp_start),
        )?;
        Ok(GpuSettings {
            intensity: lookup.get(|args| &args.intensity).map_or(100, |percent| percent.0),
            variant: lookup.get(|args| &args.variant),
            heat: HeatLimits { core, memory },
        })
    }

    /// The devices that the tables name.
    pub fn named_devices(&self) -> Vec<DeviceName> {
        let mut names = Vec::new();
        for &name in self.choices().flat_map(|choice| &choice.names) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    /// The same device's power limit, clocks and fan. `tuned` has those that the user leaves open.
    pub fn plan(
        &self,
        position: usize,
        is_chosen: impl Fn(&CardChoice) -> bool,
        tuned: &Plan,
    ) -> Plan {
        let tables = self.tables_for(is_chosen);
        let over = |below: Settings, algorithm| {
            let sources = tables_on(algorithm, &tables).map(|table| &table.args.settings);
            sources.fold(below, |below, args| args.over(below, position))
        };
        let mut plan = Plan { usual: over(Settings::default(), None), ..tuned.clone() };
        for algorithm in Algorithm::all() {
            let result = tuned.settings(Some(algorithm));
            let mut settings = over(result, Some(algorithm));
            // A lock that was found for one speed of the memory holds a faster one back.
            if tuned.by_algorithm.contains_key(algorithm.name())
                && !settings.has_conditions_of(&result)
            {
                settings = over(Settings::default(), Some(algorithm));
                plan.untuned.insert(algorithm.name());
            }
            plan.by_algorithm.insert(algorithm.name(), settings);
        }
        plan
    }

    /// All that is written for the same device, while it mines `algorithm`.
    pub fn written_for(
        &self,
        position: usize,
        is_chosen: impl Fn(&CardChoice) -> bool,
        algorithm: Option<Algorithm>,
    ) -> Vec<WrittenSetting> {
        let tables = self.tables_for(is_chosen);
        let written = Layer::stack(tables_on(algorithm, &tables).map(|table| &table.written));
        let setting = |key: &String| {
            let List(mut values) = written.get(key)?.parse::<List<String>>().ok()?;
            let value = values.swap_remove(position.min(values.len() - 1));
            let place = written.place_of(key).map(String::from);
            Some(WrittenSetting { key: as_in_file(key), value, place })
        };
        keys::<GpuArgs>().iter().filter_map(setting).collect()
    }

    /// Those of one device. The one that counts least comes first.
    fn tables_for(&self, is_chosen: impl Fn(&CardChoice) -> bool) -> Vec<&Table> {
        let tables = [&self.for_all].into_iter().chain(&self.tables);
        tables.filter(|table| table.cards.as_ref().is_none_or(&is_chosen)).collect()
    }
}

/// Those that hold while `algorithm` is mined.
fn tables_on<'a>(
    algorithm: Option<Algorithm>,
    tables: &[&'a Table],
) -> impl Iterator<Item = &'a Table> {
    let holds = move |table: &&Table| table.algorithm.is_none() || table.algorithm == algorithm;
    tables.iter().copied().filter(holds)
}

/// Where one device's settings come from.
struct Lookup<'a> {
    /// The one that counts least comes first.
    sources: Vec<&'a GpuArgs>,
    position: usize,
}

impl Lookup<'_> {
    /// The device's value for a field, if the user gave one.
    fn get<T: Copy>(&self, field: fn(&GpuArgs) -> &Option<List<T>>) -> Option<T> {
        let list = self.sources.iter().rev().find_map(|args| field(args).as_ref())?;
        Some(list.nth(self.position))
    }
}

/// `None` with no temperature to stop at, or with 0.
fn heat_limit(
    flag: &str,
    stop: Option<Celsius>,
    start: Option<Celsius>,
) -> Result<Option<HeatLimit>, ConfigError> {
    let Some(Celsius(pause_at @ 1..)) = stop else { return Ok(None) };
    let start = start.filter(|start| start.0 > 0);
    let resume_at = start.map_or(pause_at.saturating_sub(DEFAULT_COOLING), |start| start.0);
    if resume_at >= pause_at {
        return Err(ConfigError(format!(
            "--{flag}-start ({resume_at}) must be below --{flag}-stop ({pause_at}); change one, as a flag or in the file"
        )));
    }
    Ok(Some(HeatLimit { pause_at, resume_at }))
}
