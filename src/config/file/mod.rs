//! The TOML files as layers.
//!
//! This module knows which tables a file has, and `table` reads what is in each. Every error has its
//! line and column, and none quotes a password.

mod stack;
mod syntax;
mod table;
mod variables;

use std::ops::Range;
use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use self::stack::Stack;
use self::syntax::{SpannedError, decode, parse_toml, place};
use self::table::{has_key, read_table};
pub(super) use self::variables::from_environment as variable;
use super::card_choice::CardKind;
use super::keys::{GROUP, PLACE, keys, parser_for};
use super::layer::Layer;
use super::layers::Layers;
use super::{
    ConfigError, DeviceName, Files, GpuArgs, GpuTable, GroupTable, PoolArgs, RigArgs,
    SecretVariables, SettingArgs, groups,
};

/// The files as one, each over those before it.
pub(super) fn read_all(
    paths: &[&Path],
    files: &mut Files,
    warnings: &mut Vec<String>,
) -> Result<Layers, ConfigError> {
    let mut stack = Stack::default();
    for path in paths {
        let name = path.display().to_string();
        let bytes = files
            .read(path)
            .map_err(|error| ConfigError(format!("cannot read {name}: {error}")))?;
        let text = decode(&bytes);
        let secret_variables = &files.secret_variables;
        let layers = parse(&mut Source { name: &name, text: &text, secret_variables, warnings })?;
        stack.add(layers).map_err(|error| error.at(Some(&name)))?;
    }
    Ok(stack.layers)
}

/// One file, while it is being read.
struct Source<'a> {
    name: &'a str,
    text: &'a str,
    secret_variables: &'a SecretVariables,
    warnings: &'a mut Vec<String>,
}

impl Source<'_> {
    /// `PATH:LINE:COLUMN`
    fn place(&self, span: Range<usize>) -> String {
        format!("{}:{}", self.name, place(self.text, span.start))
    }
}

/// No input may cause a panic.
#[cfg(fuzzing)]
pub fn fuzz(bytes: &[u8]) {
    let text = &decode(bytes);
    let secret_variables = &SecretVariables::default();
    let mut source = Source { name: "", text, secret_variables, warnings: &mut Vec::new() };
    let Ok(file) = parse(&mut source) else { return };
    let mut stack = Stack::default();
    for _ in 0..2 {
        let _ = stack.add(file.clone());
    }
    let layers = Layers::default().over(&stack.layers);
    let _ = layers.rig.build::<RigArgs>();
    for pool in &layers.pools {
        let _ = pool.build::<PoolArgs>();
    }
}

fn parse(source: &mut Source<'_>) -> Result<Layers, ConfigError> {
    let Source { name, text, .. } = *source;
    let layers = parse_toml(text)
        .and_then(|document| read_document(document, source).map_err(|error| error.describe(text)));
    layers.map_err(|error| ConfigError(format!("{name}:{error}")))
}

fn read_document(
    mut document: DeTable<'_>,
    source: &mut Source<'_>,
) -> Result<Layers, SpannedError> {
    let pool_keys = parser_for::<PoolArgs>();
    let gpu_keys = parser_for::<GpuArgs>();
    let rig_keys = parser_for::<RigArgs>();

    let mut layers = Layers::default();
    let pool_tables = take_tables(&mut document, "pools")?;
    let group_tables = take_tables(&mut document, "groups")?;
    for table in take_tables(&mut document, "gpus")? {
        layers.gpus.push(read_gpu_table(&table, source)?);
    }

    // What is left is the top of the file.
    let top = read_table(&document, &[&pool_keys, &gpu_keys, &rig_keys], &[], source)?;
    let is_pool_key = |key: &str| has_key(&pool_keys, key);
    layers.rig = top.only(|key| !is_pool_key(key));
    let list = read_pools(top.only(is_pool_key), 0..0, pool_tables, source)?;
    layers.pool_defaults = list.defaults;
    layers.pools = list.pools;
    for table in group_tables {
        read_group(table, &mut layers, source)?;
    }
    Ok(layers)
}

fn read_gpu_table(
    table: &Spanned<DeTable<'_>>,
    source: &mut Source<'_>,
) -> Result<Layer, SpannedError> {
    let own_keys = [&parser_for::<GpuTable>(), &parser_for::<GpuArgs>()];
    let other_keys = [&parser_for::<RigArgs>(), &parser_for::<PoolArgs>()];
    let layer = read_table(table.get_ref(), &own_keys, &other_keys, source)?;
    if layer.get("tuned").is_some() {
        let message = "tuned is for every card; move it above the first [[table]]";
        return Err(SpannedError::new(table.span(), message));
    }
    let kind = read_kind(&layer, table.span())?;
    if layer.get("algo").is_some() {
        allow_only_card_settings(&layer, table.span())?;
    } else {
        require_cards(&layer, "device", &kind, table.span())?;
    }
    Ok(layer)
}

fn read_kind(layer: &Layer, table: Range<usize>) -> Result<CardKind, SpannedError> {
    let kind: CardKind = layer.build().map_err(|error| SpannedError::new(table.clone(), error))?;
    kind.check().map_err(|error| SpannedError::new(table, error))?;
    Ok(kind)
}

/// `key` is the one by which such a table names its cards.
fn require_cards(
    layer: &Layer,
    key: &str,
    kind: &CardKind,
    table: Range<usize>,
) -> Result<(), SpannedError> {
    if kind.is_given() || layer.get(key).is_some() {
        return Ok(());
    }
    let message = format!("this table has no {key}, model, min_memory or max_memory; add one");
    Err(SpannedError::new(table, message))
}

/// The pools of the file as a whole, or those of one group.
struct PoolList {
    defaults: Layer,
    pools: Vec<Layer>,
}

/// `head` has the pool keys that stand above the `tables`, at `span`.
fn read_pools(
    head: Layer,
    span: Range<usize>,
    tables: Vec<Spanned<DeTable<'_>>>,
    source: &mut Source<'_>,
) -> Result<PoolList, SpannedError> {
    let pool_keys = parser_for::<PoolArgs>();
    let other_keys = [&parser_for::<RigArgs>(), &parser_for::<GpuArgs>()];
    let as_pool = |mut layer: Layer, span: Range<usize>, source: &Source<'_>| {
        layer.set(PLACE, source.place(span.clone()));
        resolve_coin(layer, span)
    };

    let mut defaults = resolve_coin(head.only(|key| key != "url"), span.clone())?;
    let mut pools = Vec::new();
    // With a URL, those keys are a pool in themselves: the first, whose secrets are its own.
    if head.get("url").is_some() {
        defaults = defaults.without_private();
        pools.push(as_pool(head, span, source)?);
    }
    for table in tables {
        let layer = read_table(table.get_ref(), &[&pool_keys], &other_keys, source)?;
        require(&layer, "url", table.span())?;
        pools.push(as_pool(layer, table.span(), source)?);
    }
    Ok(PoolList { defaults, pools })
}

/// Adds a `[[groups]]` table and its pools to `layers`.
fn read_group(
    mut table: Spanned<DeTable<'_>>,
    layers: &mut Layers,
    source: &mut Source<'_>,
) -> Result<(), SpannedError> {
    let span = table.span();
    let pool_keys = parser_for::<PoolArgs>();
    let own_keys = [&parser_for::<GroupTable>(), &pool_keys];
    let other_keys = [&parser_for::<RigArgs>(), &parser_for::<GpuArgs>()];
    let pool_tables = take_tables(table.get_mut(), "groups.pools")?;
    let keys = read_table(table.get_ref(), &own_keys, &other_keys, source)?;
    let kind = read_kind(&keys, span.clone())?;
    require_cards(&keys, "devices", &kind, span.clone())?;

    let is_pool_key = |key: &str| has_key(&pool_keys, key);
    let list = read_pools(keys.only(is_pool_key), span.clone(), pool_tables, source)?;
    if list.pools.is_empty() {
        let message = "this group has no pool; add a table [[groups.pools]] after it";
        return Err(SpannedError::new(span, message));
    }

    let number = layers.groups.len() + 1;
    let name = keys.get("name").map_or(number.to_string(), String::from);
    let mut group = Layer::stack([&keys.only(|key| !is_pool_key(key)), &list.defaults]);
    group.set("name", &name);
    group.set(PLACE, source.place(span.clone()));
    check_against_others(&group, layers).map_err(|message| SpannedError::new(span, message))?;
    layers.groups.push(group);
    for mut pool in list.pools {
        pool.set(GROUP, &name);
        layers.pools.push(pool);
    }
    Ok(())
}

/// A group has its name to itself, and the cards that it names.
fn check_against_others(group: &Layer, layers: &Layers) -> Result<(), String> {
    let name = group.get("name").unwrap_or_default();
    if name == groups::MAIN && layers.pools.iter().any(|pool| pool.get(GROUP).is_none()) {
        return Err(format!("{name} is the group of the [[pools]]; give this one another name"));
    }
    let mut cards = groups::cards_named_by(group);
    cards.retain(|card| *card != DeviceName::Cpu);
    for other in &layers.groups {
        let other_name = other.get("name").unwrap_or_default();
        if other_name == name {
            return Err(format!("two groups are named {name}; give this one another name"));
        }
        if let Some(card) = groups::cards_named_by(other).iter().find(|card| cards.contains(card)) {
            return Err(groups::in_two(&format!("device {card}"), other_name, name));
        }
    }
    Ok(())
}

fn resolve_coin(layer: Layer, table: Range<usize>) -> Result<Layer, SpannedError> {
    layer.with_coin_as_algorithm().map_err(|error| SpannedError::new(table, error))
}

fn require(layer: &Layer, key: &str, table: Range<usize>) -> Result<(), SpannedError> {
    match layer.get(key) {
        Some(_) => Ok(()),
        None => Err(SpannedError::new(table, format!("this table has no {key}; add one"))),
    }
}

/// Nothing else follows a card from one algorithm to the next.
fn allow_only_card_settings(layer: &Layer, table: Range<usize>) -> Result<(), SpannedError> {
    let setting_keys = keys::<SettingArgs>();
    for key in keys::<GpuArgs>() {
        if layer.get(&key).is_some() && !setting_keys.contains(&key) {
            let message =
                format!("{key} cannot differ by algorithm; move it to a table with no algo");
            return Err(SpannedError::new(table, message));
        }
    }
    Ok(())
}

/// Removes the `[[HEADER]]` tables from the table that they are in, and returns them.
fn take_tables<'a>(
    document: &mut DeTable<'a>,
    header: &str,
) -> Result<Vec<Spanned<DeTable<'a>>>, SpannedError> {
    let name = header.rsplit('.').next().unwrap_or(header);
    let mut keys = Vec::new();
    for (key, value) in document.iter() {
        // `gpus = "0,1"` is the flag of that name.
        let is_flag = name == "gpus" && is_plain_value(value.get_ref());
        if key.get_ref().eq_ignore_ascii_case(name) && !is_flag {
            keys.push(key.get_ref().to_string());
        }
    }
    let mut tables = Vec::new();
    for value in keys.iter().filter_map(|key| document.remove(key.as_str())) {
        let not_tables = || {
            let advice = format!("start each with a line [[{header}]], in double brackets");
            SpannedError::new(value.span(), advice)
        };
        for item in value.get_ref().as_array().ok_or_else(not_tables)?.iter() {
            let table = item.get_ref().as_table().ok_or_else(not_tables)?;
            tables.push(Spanned::new(item.span(), table.clone()));
        }
    }
    // Tables whose names differ in case still count in the order of the file.
    tables.sort_by_key(|table| table.span().start);
    Ok(tables)
}

/// Whether it is neither a table nor a list of tables.
fn is_plain_value(value: &DeValue<'_>) -> bool {
    match value.as_array() {
        Some(items) => items.iter().any(|item| !item.get_ref().is_table()),
        None => !value.is_table(),
    }
}
