//! Settings that are valid, but are unlikely to do what was meant. Each gets a warning.

use super::layers::{Layer, Layers};
use super::{Config, GpuArgs, List};
use crate::pow::ProtocolFamily;
use crate::stratum::{Pool, Trust};

/// Keys that do nothing without another.
const DEPENDENT: [(&str, &str); 4] = [
    ("api-hosts", "api-bind"),
    ("log-file-size", "log-file"),
    ("temp-start", "temp-stop"),
    ("memory-temp-start", "memory-temp-stop"),
];

/// Flags that make the file's pools alike in what sets them apart.
pub(super) fn about_overrides(flags: &Layers, file: &Layers) -> Vec<String> {
    let differ_in = |key: &str| {
        let value =
            |pool: &Layer| pool.get(key).or(file.pool_defaults.get(key)).map(str::to_lowercase);
        let mut values = file.pools.iter().map(value);
        let first = values.next();
        values.any(|value| Some(value) != first)
    };
    let keys = ["algo", "user"].into_iter();
    keys.filter(|key| flags.pool_overrides.get(key).is_some() && differ_in(key))
        .map(|key| format!("the file's pools differ in {key}, but the flag is for all of them; to change one, edit the file"))
        .collect()
}

/// `layers` are those that `config` was made from.
pub(super) fn about(config: &Config, layers: &Layers) -> Vec<String> {
    let is_set =
        |key| layers.gpus.iter().chain([&layers.rig]).any(|layer| layer.get(key).is_some());
    let dependent = DEPENDENT.iter().filter(|(key, needed)| is_set(key) && !is_set(needed));
    let mut warnings: Vec<_> =
        dependent.map(|(key, needed)| format!("--{key} does nothing without --{needed}")).collect();
    warnings.extend(about_authority(&config.pools, &layers.pools));
    warnings.extend(about_reward(&config.pools));
    if let Some(devices) = &config.rig.devices.devices {
        warnings.extend(about_lists(&config.gpus.all, devices.0.len()));
    }
    warnings
}

fn about_authority(pools: &[Pool], layers: &[Layer]) -> Option<String> {
    let is_given = layers.iter().any(|layer| layer.get("tls-ca").is_some());
    let is_used =
        pools.iter().any(|pool| pool.url.tls && matches!(pool.trust, Trust::Authority(_)));
    (is_given && !is_used).then(|| {
        "--tls-ca does nothing here: it needs a stratum+ssl:// or https:// URL, and no --tls-fingerprint".into()
    })
}

fn about_reward(pools: &[Pool]) -> Option<String> {
    let mut given = pools.iter().filter(|pool| pool.reward_address.is_some()).peekable();
    given.peek()?;
    let is_used = given
        .any(|pool| pool.url.http && pool.algorithm.row().protocol_family == ProtocolFamily::Firo);
    (!is_used).then(|| {
        "--reward-address is only for Firo's nodes: a pool pays the login, and another node the \
         address that it was started with (-miningaddress, --miner.etherbase)"
            .into()
    })
}

fn about_lists(args: &GpuArgs, devices: usize) -> Option<String> {
    fn length<T>(list: &Option<List<T>>) -> usize {
        list.as_ref().map_or(0, |list| list.0.len())
    }
    let lengths = [
        ("intensity", length(&args.intensity)),
        ("variant", length(&args.variant)),
        ("temp-stop", length(&args.temp_stop)),
        ("temp-start", length(&args.temp_start)),
        ("memory-temp-stop", length(&args.memory_temp_stop)),
        ("memory-temp-start", length(&args.memory_temp_start)),
    ];
    let (key, length) = lengths.into_iter().find(|(_, length)| *length > devices)?;
    Some(format!("--{key} has {length} values, but -d names only {devices}; the rest are ignored"))
}
