//! Flags and file to one validated `Config`.
//!
//! Every setting is defined once, as a flag in `args`. The file's keys are those flags' names,
//! and its values go through the same parsers. Both sources become `layers` of key and value,
//! which are stacked and then read into the structs of `args`.

mod args;
mod compat;
mod file;
mod flags;
mod guess;
mod layers;
mod show;
mod values;

#[cfg(test)]
mod tests;

use std::path::PathBuf;

pub(crate) use args::*;
pub(crate) use compat::translate;
#[cfg(fuzzing)]
pub use file::fuzz;
pub(crate) use flags::repeatable;
use layers::{Layer, Layers};
pub(crate) use values::*;

use crate::farm::HeatLimits;
use crate::pow::Venue;
use crate::stratum::{GiveUp, Options, Pool, Timeouts, Trust};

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
}

/// Settings for all GPUs, and for particular ones.
#[derive(Clone, Debug, Default)]
pub(crate) struct Gpus {
    pub all: GpuArgs,
    pub particular: Vec<(DeviceName, GpuArgs)>,
}

impl Config {
    /// `matches` are those of `MineArgs`.
    pub fn resolve(matches: &clap::ArgMatches) -> Result<Config, ConfigError> {
        let file = matches.get_one::<PathBuf>("config").map(|path| file::read(path)).transpose()?;
        let layers = flags::read(matches)?.over(file.unwrap_or_default());
        let Layers { rig, pools, gpus, .. } = &layers;
        if pools.is_empty() {
            return Err(ConfigError(
                "no pool is given; add -o stratum+tcp://HOST:PORT, or a [[pools]] table in the file".into(),
            ));
        }

        let rig_args: RigArgs = rig.build()?;
        let pools = pools
            .iter()
            .map(|layer| pool(layer, &rig_args.network))
            .collect::<Result<Vec<_>, _>>()?;
        let particular =
            gpus.iter().map(|layer| Ok((layer.build::<GpuTable>()?.device, layer.build()?)));
        let gpus =
            Gpus { all: rig.build()?, particular: particular.collect::<Result<_, ConfigError>>()? };
        gpus.check()?;
        Ok(Config { shown: show::toml(&layers, &pools), pools, rig: rig_args, gpus })
    }

    pub fn client_options(&self) -> Options {
        let NetworkArgs { failover_return, exit_after_last_pool, .. } = self.rig.network;
        Options {
            return_interval: Some(failover_return.0).filter(|time| !time.is_zero()),
            give_up: if exit_after_last_pool { GiveUp::AfterLastPool } else { GiveUp::IfRefused },
        }
    }
}

fn pool(layer: &Layer, network: &NetworkArgs) -> Result<Pool, ConfigError> {
    let args: PoolArgs = layer.build()?;
    let mut url =
        args.url.ok_or_else(|| ConfigError("a [[pools]] table has no url; add one".into()))?;
    url.tls |= args.tls;
    let problem = |text: &str| ConfigError(format!("{url}: {text}"));
    let user = args.user.unwrap_or_default();
    let (algorithm, algorithm_is_open) = match args.algo {
        Some(AlgorithmChoice::Named(algorithm)) => (algorithm, false),
        Some(AlgorithmChoice::Auto) => {
            guess::algorithm(args.reward_address.as_ref().unwrap_or(&user), &url.address.host)
        }
        None => return Err(problem("no algorithm is given; add, say, -a kawpow or --coin RVN")),
    };

    if user.is_empty() && !url.http {
        return Err(problem("no login is given; add -u WALLET"));
    }
    if url.http && algorithm.row().venue == Venue::Firo && args.reward_address.is_none() {
        return Err(problem("a Firo node needs to know whom to pay; add --reward-address"));
    }
    if args.dialect.is_some_and(|dialect| dialect.is_http() != url.http) {
        return Err(problem("getwork and solo go with http:// URLs, and no other dialect does"));
    }
    let trust = match (args.tls_fingerprint, &args.tls_ca) {
        (Some(_), _) if !url.tls => {
            return Err(problem("a fingerprint needs TLS; use stratum+ssl://"));
        }
        (Some(pin), _) => Trust::Pinned(pin),
        (None, Some(path)) => {
            Trust::authority(path).map_err(|cause| problem(&format!("--tls-ca {cause}")))?
        }
        (None, None) => Trust::Public,
    };
    let defaults = Pool::at(url, if args.testnet { algorithm.on_testnet() } else { algorithm });
    Ok(Pool {
        algorithm_is_open,
        user,
        worker: args.worker.filter(|name| !name.is_empty()),
        password: args.pass.unwrap_or(defaults.password.clone()),
        dialect: args.dialect,
        trust,
        proxy: args.proxy,
        reward_address: args.reward_address,
        report_hashrate: args.report_hashrate,
        subscribe_extranonce: !args.no_extranonce_subscribe,
        allow_redirect: args.allow_redirect,
        timeouts: Timeouts {
            reply: network.reply_timeout.0,
            job: network.job_timeout.0,
            poll: network.poll_interval.0,
        },
        ..defaults
    })
}

/// What one device is to do.
pub(crate) struct GpuSettings {
    pub intensity: u8,
    pub variant: Option<crate::device::cuda::Variant>,
    pub heat: HeatLimits,
}

impl Gpus {
    /// Finds the mistakes that `settings` would, before any device is known.
    fn check(&self) -> Result<(), ConfigError> {
        self.settings(0, |_| false)?;
        self.particular
            .iter()
            .try_for_each(|(name, _)| self.settings(0, |other| other == name).map(drop))
    }

    /// For the device at `position` among those in use, which `is_named` recognises.
    pub fn settings(
        &self,
        position: usize,
        is_named: impl Fn(&DeviceName) -> bool,
    ) -> Result<GpuSettings, ConfigError> {
        let own = self.particular.iter().rfind(|(name, _)| is_named(name)).map(|(_, args)| args);
        macro_rules! get {
            ($field:ident) => {
                own.and_then(|own| own.$field.as_ref())
                    .or(self.all.$field.as_ref())
                    .map(|list| list.nth(position))
            };
        }
        let limits = |stop: Option<Celsius>, start: Option<Celsius>| match (stop, start) {
            (None | Some(Celsius(0)), _) => Ok(None),
            (Some(stop), None) => Ok(Some((stop.0, stop.0.saturating_sub(10)))),
            (Some(stop), Some(start)) if start.0 < stop.0 => Ok(Some((stop.0, start.0))),
            _ => Err(ConfigError(
                "a temperature to start at must be below the one to stop at".into(),
            )),
        };
        Ok(GpuSettings {
            intensity: get!(intensity).map_or(100, |percent| percent.0),
            variant: get!(variant),
            heat: HeatLimits {
                core: limits(get!(temp_stop), get!(temp_start))?,
                memory: limits(get!(memory_temp_stop), get!(memory_temp_start))?,
            },
        })
    }
}
