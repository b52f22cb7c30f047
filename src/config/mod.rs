//! Flags and file to one validated `Config`.
//!
//! Every setting is defined once, as a flag in `args`. The file's keys are those flags' names,
//! and its values go through the same parsers. Both sources become `layers` of key and value,
//! which are stacked and then read into the structs of `args`.

mod args;
mod compat;
mod file;
mod flags;
mod gpus;
mod guess;
mod layers;
mod pools;
mod show;
mod values;
mod warnings;

#[cfg(test)]
mod tests;

use std::path::PathBuf;

use clap::Args;

pub(crate) use args::*;
pub(crate) use compat::translate;
#[cfg(fuzzing)]
pub use file::fuzz;
pub(crate) use flags::repeatable;
pub(crate) use gpus::Gpus;
use layers::Layers;
pub(crate) use values::*;

use crate::stratum::{GiveUp, Options, Pool};

/// A mistake of the user's, with what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct ConfigError(pub String);

#[derive(Debug)]
pub(crate) struct Config {
    /// Never empty.
    pub pools: Vec<Pool>,
    pub rig: RigArgs,
    pub gpus: Gpus,
    /// The settings as `--dry-run` prints them.
    pub shown: String,
    /// Warnings for the log, once there is one.
    pub warnings: Vec<String>,
}

impl Config {
    /// `matches` are those of `MineArgs`.
    pub fn resolve(matches: &clap::ArgMatches) -> Result<Config, ConfigError> {
        let file = matches.get_one::<PathBuf>("config").map(|path| file::read(path)).transpose()?;
        let (flags, file) = (flags::read(matches)?, file.unwrap_or_default());
        let warnings = warnings::about_overrides(&flags, &file);
        let layers = flags.over(file);
        let Layers { rig, pools, gpus, .. } = &layers;
        if pools.is_empty() {
            return Err(ConfigError(
                "no pool is given; add -o stratum+tcp://HOST:PORT, or a [[pools]] table in the file".into(),
            ));
        }

        let rig_args: RigArgs = rig.build()?;
        let pools = pools
            .iter()
            .map(|layer| pools::build(layer, &rig_args.network))
            .collect::<Result<Vec<_>, _>>()?;
        let particular =
            gpus.iter().map(|layer| Ok((layer.build::<GpuTable>()?.device, layer.build()?)));
        let gpus =
            Gpus { all: rig.build()?, particular: particular.collect::<Result<_, ConfigError>>()? };
        gpus.check(rig_args.devices.devices.as_ref())?;
        let shown = show::toml(&layers, &pools);
        let mut config = Config { pools, rig: rig_args, gpus, shown, warnings };
        config.warnings.extend(warnings::about(&config, &layers));
        Ok(config)
    }

    /// The settings of `warpick mine` with these arguments, which may be another miner's.
    pub fn from_arguments(arguments: &[&str]) -> Result<Config, ConfigError> {
        let arguments = translate(arguments.iter().map(ToString::to_string).collect())?.arguments;
        let parser = repeatable(MineArgs::augment_args(clap::Command::new("mine")));
        let matches = parser.try_get_matches_from(arguments);
        Config::resolve(&matches.map_err(|error| ConfigError(layers::reason(&error)))?)
    }

    pub fn client_options(&self) -> Options {
        let NetworkArgs { failover_return, exit_after_last_pool, .. } = self.rig.network;
        Options {
            return_interval: Some(failover_return.0).filter(|time| !time.is_zero()),
            give_up: if exit_after_last_pool { GiveUp::AfterLastPool } else { GiveUp::IfRefused },
            ..Options::default()
        }
    }
}
