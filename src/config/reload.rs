//! A configuration that is read again while it is in use, and how it differs from the one before.
//!
//! The pools, the groups, the price, and the network's and the cards' settings can change. Every other
//! key keeps the value that it had at the start, even in a miner process that the watchdog starts later.
//! No text from here shows a password.

use std::collections::BTreeSet;
use std::path::Path;

use super::card_choice::CardKind;
use super::keys::{FIXED_GPU_KEY, as_in_file, fixed_keys, keys};
use super::layer::Layer;
use super::{
    Config, ConfigError, EnergyArgs, Files, GpuArgs, Group, NetworkArgs, PoolArgs, paths_in, show,
};
use crate::text::printable;

/// What a reload has found, in words for the user.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Changes {
    pub changed: Vec<String>,
    /// The keys that differ from those in force, until warpick is started again.
    pub needs_restart: Vec<String>,
}

/// Those of `keys` whose values differ.
fn differing(keys: Vec<String>, before: &Layer, after: &Layer) -> Vec<String> {
    keys.into_iter().filter(|key| before.get(key) != after.get(key)).collect()
}

/// Gives the fixed keys in `rig` their values that are `in_force`, and returns those that had others.
pub(super) fn keep_fixed_keys(rig: &mut Layer, in_force: &Layer) -> Vec<String> {
    let fixed = fixed_keys();
    let is_fixed = |key: &str| fixed.iter().any(|own| own == key);
    let changed = differing(fixed.clone(), in_force, rig);
    *rig = Layer::stack([&rig.only(|key| !is_fixed(key)), &in_force.only(is_fixed)]);
    changed.iter().map(|key| as_in_file(key)).collect()
}

fn describe_value(key: &str, layer: &Layer) -> String {
    match layer.get(key).and_then(|text| show::quoted_value(key, text)) {
        Some(value) => format!("{} is now {value}", as_in_file(key)),
        None => format!("{} is no longer set", as_in_file(key)),
    }
}

/// Whether those that are in both lists stand in another order.
fn is_reordered(before: Vec<String>, after: Vec<String>) -> bool {
    let mut kept: Vec<_> = before.iter().filter(|name| after.contains(name)).collect();
    let mut now: Vec<_> = after.iter().filter(|name| before.contains(name)).collect();
    kept.dedup();
    now.dedup();
    kept != now
}

/// What a `[[gpus]]` table is for.
fn subject_of(table: &Layer) -> String {
    let device = table.get("device").map(|name| format!("device {name}"));
    let of_kind = |key: &String| Some(format!("{} {}", as_in_file(key), table.get(key)?));
    let kind_keys = keys::<CardKind>();
    let cards: Vec<_> = device.into_iter().chain(kind_keys.iter().filter_map(of_kind)).collect();
    let cards = Some(cards.join(", ")).filter(|cards| !cards.is_empty());
    let parts: Vec<_> = cards.as_deref().into_iter().chain(table.get("algo")).collect();
    printable(&parts.join(" on ").to_lowercase())
}

impl Config {
    /// The files given with `-c`, in order.
    pub fn paths(&self) -> Vec<&Path> {
        paths_in(&self.matches)
    }

    /// The same command line, over the files as they are on disk now.
    pub fn read_again(&self) -> Result<Config, ConfigError> {
        if self.paths().is_empty() {
            return Err(ConfigError("there is no file to read; start warpick with -c FILE".into()));
        }
        let config = self.with_files(self.files.for_reload(self.layers.rig.clone()))?;
        // With a pool from elsewhere, an empty file is valid, and would lift every limit.
        let is_empty = |files: &Files, path| files.content(path).is_some_and(<[u8]>::is_empty);
        for path in self.paths() {
            if is_empty(&config.files, path) && !is_empty(&self.files, path) {
                let path = path.display();
                let text = format!("{path}:1:1: it is empty; is it still being written?");
                return Err(ConfigError(text));
            }
        }
        Ok(config)
    }

    /// The same command line, over the files that another process has read again.
    pub fn with_files(&self, files: Files) -> Result<Config, ConfigError> {
        Config::resolve(&self.matches, files)
    }

    /// Whether `group`, one of ours, can go on with the connections that it has under `before`.
    pub fn keeps_pools(&self, group: &Group, before: &Config) -> bool {
        let network = differing(keys::<NetworkArgs>(), &before.layers.rig, &self.layers.rig);
        network.is_empty() && self.pool_changes(group, before).is_empty()
    }

    pub fn changes_since(&self, before: &Config) -> Changes {
        let mut changes =
            Changes { needs_restart: self.needs_restart.clone(), changed: Vec::new() };
        self.note_group_changes(before, &mut changes);
        let live_keys = [keys::<NetworkArgs>(), keys::<EnergyArgs>(), keys::<GpuArgs>()].concat();
        for key in differing(live_keys, &before.layers.rig, &self.layers.rig) {
            changes.changed.push(describe_value(&key, &self.layers.rig));
        }
        self.note_table_changes(before, &mut changes);
        self.note_new_order(before, &mut changes);
        changes
    }

    /// Where several tables fit one card, their order decides.
    fn note_new_order(&self, before: &Config, changes: &mut Changes) {
        let tables = |config: &Config| config.layers.gpus.iter().map(subject_of).collect();
        let groups = |config: &Config| config.groups.iter().map(|own| own.name.clone()).collect();
        if is_reordered(tables(before), tables(self)) {
            changes.changed.push("the [[gpus]] tables are in a new order".into());
        }
        if is_reordered(groups(before), groups(self)) {
            changes.changed.push("the groups are in a new order".into());
        }
    }

    fn group_named(&self, name: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.name == name)
    }

    fn note_group_changes(&self, before: &Config, changes: &mut Changes) {
        for group in &self.groups {
            let mut lines = self.pool_changes(group, before);
            let earlier = before.group_named(&group.name).and_then(|old| old.cards.as_ref());
            if let Some(cards) = group.cards.as_ref().filter(|cards| Some(*cards) != earlier) {
                lines.push(format!("the devices are now {cards}"));
            }
            let is_plain = self.groups.len() == 1 && group.cards.is_none();
            let prefix = if is_plain { String::new() } else { format!("group {}: ", group.name) };
            changes.changed.extend(lines.iter().map(|line| format!("{prefix}{line}")));
        }
        for gone in before.groups.iter().filter(|old| self.group_named(&old.name).is_none()) {
            changes.changed.push(format!("group {} is gone", gone.name));
        }
    }

    fn pool_changes(&self, group: &Group, before: &Config) -> Vec<String> {
        let urls = |config: &Config, group: &Group| -> Vec<String> {
            config.pools_of(group).iter().map(|pool| pool.url.to_string()).collect()
        };
        let new_urls = urls(self, group);
        let new_list = format!("the pools are now {}", new_urls.join(", "));
        let Some(old_group) = before.group_named(&group.name) else { return vec![new_list] };
        let old_urls = urls(before, old_group);

        let mut lines = Vec::new();
        if new_urls != old_urls {
            lines.push(new_list);
        }
        let mut unmatched: Vec<_> = old_urls.iter().zip(old_group.pools.clone()).collect();
        for (url, place) in new_urls.iter().zip(group.pools.clone()) {
            let Some(at) = unmatched.iter().position(|(old, _)| *old == url) else { continue };
            let (_, old_place) = unmatched.remove(at);
            let keys = self.changed_pool_keys(place, before, old_place);
            if !keys.is_empty() {
                lines.push(format!("{url} has a new {}", keys.join(", ")));
            }
        }
        lines
    }

    /// Only the keys are named, since a value may be a password.
    fn changed_pool_keys(&self, place: usize, before: &Config, old_place: usize) -> Vec<String> {
        let layer = &self.layers.pools[place];
        let mut changed = differing(keys::<PoolArgs>(), &before.layers.pools[old_place], layer);
        if let Some(path) = layer.get("tls-ca").map(Path::new)
            && changed.is_empty()
            && self.files.content(path) != before.files.content(path)
        {
            changed.push("tls-ca".into());
        }
        changed.iter().map(|key| as_in_file(key)).collect()
    }

    fn note_table_changes(&self, before: &Config, changes: &mut Changes) {
        let all_tables = before.layers.gpus.iter().chain(&self.layers.gpus);
        let subjects: BTreeSet<_> = all_tables.map(subject_of).collect();
        for subject in subjects {
            let merged = |config: &Config| {
                Layer::stack(config.layers.gpus.iter().filter(|table| subject_of(table) == subject))
            };
            let table = merged(self);
            for key in differing(keys::<GpuArgs>(), &merged(before), &table) {
                if key == FIXED_GPU_KEY {
                    changes.needs_restart.push(format!("{key} of {subject}"));
                } else {
                    changes.changed.push(format!("{subject}: {}", describe_value(&key, &table)));
                }
            }
        }
    }
}
