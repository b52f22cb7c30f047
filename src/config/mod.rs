//! Flags and files to one validated `Config`.
//!
//! Every setting is defined once, as a flag in `args`. The file's keys are those flags' names,
//! and its values go through the same parsers. Each source becomes `layers` of key and value,
//! which are stacked and then read into the structs of `args`.
//!
//! Nothing here touches a device or the network, and no error or warning shows a secret.

mod args;
mod card_choice;
mod card_settings;
mod environment;
mod file;
mod files;
mod flags;
mod gpus;
mod groups;
mod guess;
mod keys;
mod layer;
mod layers;
mod model;
mod other_miners;
mod passwords;
mod pools;
mod reload;
mod secrets;
mod show;
mod slips;
mod values;
mod warnings;

#[cfg(test)]
mod tests;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;

pub(crate) use args::*;
pub(crate) use card_choice::CardChoice;
pub(crate) use card_settings::{SettingArgs, StateArgs};
#[cfg(fuzzing)]
pub use file::fuzz;
pub(crate) use files::{Files, read_small_file};
pub(crate) use flags::{ignoring_blank_variables, repeatable};
pub(crate) use gpus::{GpuSettings, Gpus, WrittenSetting};
pub(crate) use groups::{Group, Membership, all_devices};
use keys::PLACE;
use layers::Layers;
#[cfg(fuzzing)]
pub use other_miners::fuzz::line as fuzz_line;
pub(crate) use other_miners::translate;
pub(crate) use reload::Changes;
pub(crate) use secrets::{SecretVariables, may_be_secret_url};
pub(crate) use values::*;

use crate::stratum::{GiveUp, Options, Pool};

/// Time for the cards to compile a better pool's kernel, while they still mine the present one.
const SWITCH_NOTICE: Duration = Duration::from_secs(2);

/// What is wrong with the settings, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct ConfigError(pub String);

impl ConfigError {
    /// `place` is in a file, and so is `None` for what is on the command line.
    fn at(self, place: Option<&str>) -> ConfigError {
        match place {
            Some(place) => ConfigError(format!("{place}: {self}")),
            None => self,
        }
    }
}

/// The files given with `-c`, in order.
fn paths_in(matches: &clap::ArgMatches) -> Vec<&Path> {
    matches.get_many::<PathBuf>("config").into_iter().flatten().map(PathBuf::as_path).collect()
}

/// The first of `arguments` is the command's name.
fn match_mining_flags(
    arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>,
) -> Result<clap::ArgMatches, ConfigError> {
    let parser = repeatable(MineArgs::augment_args(clap::Command::new("mine")));
    let matches = ignoring_blank_variables(parser).try_get_matches_from(arguments);
    matches.map_err(|error| ConfigError(layer::reason(&error)))
}

/// The settings of `warpick mine`, checked as far as they can be before any device is known.
#[derive(Clone)]
pub(crate) struct Config {
    /// Those of every group. Empty only where they are `Pools::Optional`.
    pub pools: Vec<Pool>,
    pub groups: Vec<Group>,
    pub rig: RigArgs,
    pub gpus: Gpus,
    /// The settings as `--dry-run` prints them.
    pub shown: String,
    /// Warnings for the log, once there is one.
    pub warnings: Vec<String>,
    /// What the settings were read from.
    pub files: Files,
    matches: clap::ArgMatches,
    /// Complete, with the flags over the file.
    layers: Layers,
    /// After a reload, the keys that the file has changed in vain.
    needs_restart: Vec<String>,
}

/// The command line and the layers are left out, as they may hold a password.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

/// Whether settings must have a pool.
#[derive(PartialEq)]
enum Pools {
    Needed,
    Optional,
}

impl Config {
    /// `matches` are those of `MineArgs`. A file that is in `files` is not read from disk.
    pub fn resolve(matches: &clap::ArgMatches, files: Files) -> Result<Config, ConfigError> {
        Config::build(matches, files, Pools::Needed)
    }

    /// What these files say, to be looked at. The pools may be left to a command line.
    pub fn of_files(paths: &[PathBuf]) -> Result<Config, ConfigError> {
        let flags = paths.iter().flat_map(|path| [OsStr::new("--config"), path.as_os_str()]);
        let matches = match_mining_flags([OsStr::new("mine")].into_iter().chain(flags))?;
        Config::build(&matches, Files::default(), Pools::Optional)
    }

    fn build(
        matches: &clap::ArgMatches,
        mut files: Files,
        pools: Pools,
    ) -> Result<Config, ConfigError> {
        let paths = paths_in(matches);
        let mut warnings = Vec::new();
        let mut file = file::read_all(&paths, &mut files, &mut warnings)?;
        environment::lay_under(&mut file, matches.contains_id("url"))?;
        let flags = flags::read(matches, &file.for_other_pools())?;
        slips::check_overrides(&flags.pool_overrides, &file)?;
        warnings.extend(warnings::about_overrides(&flags, &file));
        let mut layers = flags.over(&file);
        if layers.pools.is_empty() && pools == Pools::Needed {
            let text = "no pool is given; add -o stratum+tcp://HOST:PORT, or a [[pools]] table in \
                        the file, or set WARPICK_URL";
            let place = paths.last().map(|path| format!("{}:1:1", path.display()));
            return Err(ConfigError(text.into()).at(place.as_deref()));
        }
        warnings.extend(slips::settle_authorities(&mut layers, &flags, &file)?);
        files.secret_variables.add_holders_of(&layers);
        // The lists were written for these devices, even where a reload keeps the earlier in use.
        let order = Gpus::order_in(&layers.rig)?;
        let mut needs_restart = Vec::new();
        if let Some(in_force) = &files.before_reload {
            needs_restart = reload::keep_fixed_keys(&mut layers.rig, in_force);
        }

        let rig: RigArgs = layers.rig.build()?;
        let mut pools = Vec::new();
        for layer in &layers.pools {
            let pool = pools::build(layer, &rig.network, &mut files);
            pools.push(pool.map_err(|error| error.at(layer.get(PLACE)))?);
        }
        let groups = groups::build(&layers)?;
        let gpus = Gpus::build(&layers, order)?;
        gpus.check()?;

        let shown = show::toml(&layers, &pools);
        let matches = matches.clone();
        let mut config = Config {
            pools,
            groups,
            rig,
            gpus,
            shown,
            warnings,
            files,
            matches,
            layers,
            needs_restart,
        };
        slips::check(&config, &flags)?;
        let more_warnings = warnings::about(&config);
        config.warnings.extend(more_warnings);
        Ok(config)
    }

    /// The settings of `warpick mine` with these arguments, which may be another miner's.
    pub fn from_arguments(arguments: &[&str]) -> Result<Config, ConfigError> {
        let translation = translate(arguments.iter().map(ToString::to_string).collect())?;
        Config::resolve(&match_mining_flags(translation.arguments)?, Files::default())
    }

    /// Whether the key is set for the rig, or in any `[[gpus]]` table.
    fn has_gpu_or_rig_key(&self, key: &str) -> bool {
        self.layers.gpus.iter().chain([&self.layers.rig]).any(|layer| layer.get(key).is_some())
    }

    pub fn pools_of(&self, group: &Group) -> &[Pool] {
        &self.pools[group.pools.clone()]
    }

    /// How each group's client is to choose among its pools.
    pub fn client_options(&self) -> Options {
        let NetworkArgs { failover_return, exit_after_last_pool, .. } = self.rig.network;
        Options {
            return_interval: Some(failover_return.0).filter(|time| !time.is_zero()),
            switch_notice: SWITCH_NOTICE,
            give_up: if exit_after_last_pool { GiveUp::AfterLastPool } else { GiveUp::IfRefused },
            // A refused login must not end a miner that has other work, or had until a reload.
            has_logged_in: self.groups.len() > 1 || self.files.before_reload.is_some(),
            ..Options::default()
        }
    }
}
