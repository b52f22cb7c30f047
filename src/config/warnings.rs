//! Settings that are valid, but are unlikely to do what was meant. Each gets a warning.
//!
//! With most of these, mining on is right. The others are `slips` in a stored file, which must open.

use super::keys::{DEPENDENT, keys, parser_for};
use super::layer::Layer;
use super::layers::Layers;
use super::slips::{differ, login_without_wallet, unused_reward_address, wallet};
use super::{Config, DeviceName, GpuArgs, List, RigArgs, SettingArgs};
use crate::stratum::{Pool, Trust};

/// Flags that make the file's pools alike in what sets them apart.
pub(super) fn about_overrides(flags: &Layers, file: &Layers) -> Vec<String> {
    let mut warnings = Vec::new();
    if !flags.pools.is_empty() && !file.groups.is_empty() {
        warnings
            .push("-o takes the place of every group's pools; to change one, edit the file".into());
    }
    let has_new_login = flags.pool_overrides.get("user").is_some();
    if has_new_login && differ(&file.pools_under(&Layers::default()), wallet) {
        let text = "the file's pools differ in user, but the flag is for all of them; \
                    to change one, edit the file";
        warnings.push(text.into());
    }
    warnings
}

pub(super) fn about(config: &Config) -> Vec<String> {
    let layers = &config.layers;
    let is_set = |key: &str| config.has_gpu_or_rig_key(key);
    let mut warnings = Vec::new();
    for (key, needed) in DEPENDENT {
        // `--dry-run` prints defaults too, and its output may have been saved as the file.
        if is_set(key) && !is_default(&layers.rig, key) && !is_set(needed) {
            warnings.push(format!("--{key} does nothing without --{needed}"));
        }
    }
    let parser = parser_for::<SettingArgs>();
    let lists = parser.get_arguments().filter(|arg| arg.get_action().takes_values());
    if config.gpus.is_tuned() || lists.filter_map(clap::Arg::get_long).any(is_set) {
        warnings.extend(about_card_settings(config));
    }
    if config.rig.watch_config && config.paths().is_empty() {
        warnings.push("--watch-config does nothing without --config".into());
    }
    warnings.extend(about_authority(&config.pools, &layers.pools));
    warnings.extend(login_without_wallet(&config.pools));
    warnings.extend(unused_reward_address(&config.pools));
    if let Some(devices) = &config.gpus.order {
        warnings.extend(about_lists(&layers.rig, &devices.0));
    }
    warnings
}

fn is_default(rig: &Layer, key: &str) -> bool {
    let Some(value) = rig.get(key) else { return false };
    let parser = parser_for::<RigArgs>();
    let arg = parser.get_arguments().find(|arg| arg.get_long() == Some(key));
    arg.is_some_and(|arg| arg.get_default_values() == [value])
}

fn about_card_settings(config: &Config) -> Option<String> {
    let has_gpu = config.rig.devices.has_gpu();
    (!has_gpu).then(|| "power limits, clocks and fans do nothing on the CPU".into())
}

fn about_authority(pools: &[Pool], layers: &[Layer]) -> Option<String> {
    let is_given = layers.iter().any(|layer| layer.get("tls-ca").is_some());
    let is_used = pools.iter().any(|pool| matches!(pool.trust, Trust::Authority(_)));
    (is_given && !is_used).then(|| "--tls-ca does nothing beside --tls-fingerprint".into())
}

/// The first list that has more values than there are devices.
fn about_lists(rig: &Layer, devices: &[DeviceName]) -> Option<String> {
    // How many cards `all` or a vendor's name stands for is not known yet.
    if !devices.iter().all(|name| name.is_single()) {
        return None;
    }
    let named = devices.len();
    for key in keys::<GpuArgs>() {
        let Some(Ok(List(values))) = rig.get(&key).map(str::parse::<List<String>>) else {
            continue;
        };
        let length = values.len();
        if length > named {
            return Some(format!(
                "--{key} has {length} values, but -d names only {named}; no card mines until they agree"
            ));
        }
    }
    None
}
