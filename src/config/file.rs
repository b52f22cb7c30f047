//! The TOML file as layers.
//!
//! Every error has its line and column, and none quotes a password. Each value is checked here by its
//! flag's parser, while its place in the file is still known.

use std::ops::Range;
use std::path::Path;

use clap::{Arg, Command};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::layers::{GROUP, Layer, Layers, PLACE, has_name, parser_for, reason};
use super::{
    ConfigError, DeviceName, Files, GpuArgs, GpuTable, GroupTable, PoolArgs, RigArgs, SettingArgs,
    groups,
};
use crate::text::printable;

/// How alike an unknown key and a real one must be, from 0 to 1, for that to be suggested.
const SUGGESTION_LIKENESS: f64 = 0.75;

/// Keys by which other miners' files are known.
const JSON_KEYS: [(&str, &str); 6] = [
    ("pool_configs", "BzMiner"),
    ("donate-level", "xmrig"),
    ("api-bind-http", "T-Rex"),
    ("retry-pause", "T-Rex or xmrig"),
    ("secondary-url", "NBMiner"),
    ("POOLS", "lolMiner"),
];

/// What is wrong, and where in the text.
struct SpannedError {
    span: Range<usize>,
    message: String,
}

impl SpannedError {
    fn new(span: Range<usize>, message: impl ToString) -> SpannedError {
        SpannedError { span, message: message.to_string() }
    }

    /// `LINE:COLUMN: MESSAGE`
    fn describe(&self, text: &str) -> String {
        format!("{}: {}", place(text, self.span.start), printable(&self.message))
    }
}

/// `LINE:COLUMN`
fn place(text: &str, offset: usize) -> String {
    let before = &text[..text.floor_char_boundary(offset)];
    let line = before.split('\n').count();
    let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
    format!("{line}:{column}")
}

pub(super) fn read(path: &Path, files: &mut Files) -> Result<Layers, ConfigError> {
    let shown = path.display();
    let bytes =
        files.read(path).map_err(|error| ConfigError(format!("cannot read {shown}: {error}")))?;
    parse(&bytes).map_err(|error| ConfigError(format!("{shown}:{error}")))
}

/// No input may cause a panic.
#[cfg(fuzzing)]
pub fn fuzz(bytes: &[u8]) {
    let Ok(layers) = parse(bytes) else { return };
    let layers = Layers::default().over(layers);
    let _ = layers.rig.build::<RigArgs>();
    for pool in &layers.pools {
        let _ = pool.build::<PoolArgs>();
    }
}

fn parse(bytes: &[u8]) -> Result<Layers, String> {
    // It is UTF-8, unless a byte-order mark says otherwise.
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    // Text pasted from a web page has these for spaces.
    let text = text.replace('\u{a0}', " ");
    if let Some(message) = about_json(&text) {
        return Err(message);
    }
    read_document(&text).map_err(|error| error.describe(&text))
}

/// What to tell the user, if the text is JSON. No TOML file starts as that does.
fn about_json(text: &str) -> Option<String> {
    let is_comment = |line: &str| ["//", "/*", "*"].iter().any(|start| line.starts_with(start));
    let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !is_comment(line))?;
    if !first.starts_with('{') {
        return None;
    }
    let telling_key = JSON_KEYS.iter().find(|(key, _)| text.contains(&format!("\"{key}\"")));
    let miner = telling_key.map_or("another miner", |(_, miner)| miner);
    Some(format!(
        "1:1: this is JSON, and looks like {miner}'s config file, but warpick reads TOML; give its \
         settings as flags (-a ALGO -o URL -u WALLET), and --dry-run prints them as a file for -c"
    ))
}

fn read_document(text: &str) -> Result<Layers, SpannedError> {
    let mut document = parse_toml(text)?;
    let pool_keys = parser_for::<PoolArgs>();
    let gpu_keys = parser_for::<GpuArgs>();
    let device_key = parser_for::<GpuTable>();
    let rig_keys = parser_for::<RigArgs>();

    let mut layers = Layers::default();
    let pool_tables = take_tables(&mut document, "pools")?;
    let group_tables = take_tables(&mut document, "groups")?;
    for table in take_tables(&mut document, "gpus")? {
        let layer =
            read_table(table.get_ref(), &[&device_key, &gpu_keys], &[&rig_keys, &pool_keys])?;
        if layer.get("tuned").is_some() {
            let message = "tuned is for every card; move it above the first [[table]]";
            return Err(SpannedError::new(table.span(), message));
        }
        if layer.get("algo").is_some() {
            allow_only_card_settings(&layer, table.span())?;
        } else {
            require(&layer, "device", table.span())?;
        }
        layers.gpus.push(layer);
    }

    // What is left is the top of the file.
    let top = read_table(&document, &[&pool_keys, &gpu_keys, &rig_keys], &[])?;
    let is_pool_key = |key: &str| find(&[&pool_keys], key).is_some();
    layers.rig = top.only(|key| !is_pool_key(key));
    let list = read_pools(top.only(is_pool_key), 0..0, pool_tables, text)?;
    layers.pool_defaults = list.defaults;
    layers.pools = list.pools;
    for table in group_tables {
        read_group(table, &mut layers, text)?;
    }
    Ok(layers)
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
    text: &str,
) -> Result<PoolList, SpannedError> {
    let pool_keys = parser_for::<PoolArgs>();
    let other_keys = [&parser_for::<RigArgs>(), &parser_for::<GpuArgs>()];
    let as_pool = |mut layer: Layer, span: Range<usize>| {
        layer.set(PLACE, place(text, span.start));
        expand(layer, span)
    };

    let mut defaults = expand(head.only(|key| key != "url"), span.clone())?;
    let mut pools = Vec::new();
    // With a URL, those keys are a pool in themselves: the first, whose secrets are its own.
    if head.get("url").is_some() {
        defaults = defaults.without_private();
        pools.push(as_pool(head, span)?);
    }
    for table in tables {
        let layer = read_table(table.get_ref(), &[&pool_keys], &other_keys)?;
        require(&layer, "url", table.span())?;
        pools.push(as_pool(layer, table.span())?);
    }
    Ok(PoolList { defaults, pools })
}

/// Adds a `[[groups]]` table and its pools to `layers`.
fn read_group(
    mut table: Spanned<DeTable<'_>>,
    layers: &mut Layers,
    text: &str,
) -> Result<(), SpannedError> {
    let span = table.span();
    let pool_keys = parser_for::<PoolArgs>();
    let own_keys = [&parser_for::<GroupTable>(), &pool_keys];
    let other_keys = [&parser_for::<RigArgs>(), &parser_for::<GpuArgs>()];
    let pool_tables = take_tables(table.get_mut(), "groups.pools")?;
    let keys = read_table(table.get_ref(), &own_keys, &other_keys)?;
    require(&keys, "devices", span.clone())?;

    let is_pool_key = |key: &str| find(&[&pool_keys], key).is_some();
    let list = read_pools(keys.only(is_pool_key), span.clone(), pool_tables, text)?;
    if list.pools.is_empty() {
        let message = "this group has no pool; add a table [[groups.pools]] after it";
        return Err(SpannedError::new(span, message));
    }

    let number = layers.groups.len() + 1;
    let name = keys.get("name").map_or(number.to_string(), String::from);
    let mut group = Layer::stack([&keys.only(|key| !is_pool_key(key)), &list.defaults]);
    group.set("name", &name);
    check_against_others(&group, layers).map_err(|message| SpannedError::new(span, message))?;
    layers.groups.push(group);
    for mut pool in list.pools {
        pool.set(GROUP, &name);
        layers.pools.push(pool);
    }
    Ok(())
}

/// A group has its name and its cards to itself.
fn check_against_others(group: &Layer, layers: &Layers) -> Result<(), String> {
    let name = group.get("name").unwrap_or_default();
    if name == groups::MAIN && layers.pools.iter().any(|pool| pool.get(GROUP).is_none()) {
        return Err(format!("{name} is the group of the [[pools]]; give this one another name"));
    }
    let mut cards = groups::devices_of(group);
    cards.retain(|card| *card != DeviceName::Cpu);
    for other in &layers.groups {
        let other_name = other.get("name").unwrap_or_default();
        if other_name == name {
            return Err(format!("two groups are named {name}; give this one another name"));
        }
        if let Some(card) = groups::devices_of(other).iter().find(|card| cards.contains(card)) {
            return Err(groups::in_two(&format!("device {card}"), other_name, name));
        }
    }
    Ok(())
}

fn parse_toml(text: &str) -> Result<DeTable<'_>, SpannedError> {
    let error = match DeTable::parse(text) {
        Ok(document) => return Ok(document.into_inner()),
        Err(error) => error,
    };
    let span = error.span().unwrap_or(0..0);
    let advice = if text.contains('\0') {
        "save the file as UTF-8"
    } else if text.get(span.clone()).is_some_and(|key| key.eq_ignore_ascii_case("gpus")) {
        "beside [[gpus]] tables, write the list of cards as devices = \"0,1\""
    } else {
        "text goes in straight quotes, and a path with \\ in single ones"
    };
    // The error's own `Display` would quote the line, password and all.
    let message = format!("{}; {advice}", error.message());
    Err(SpannedError::new(span, message))
}

fn expand(layer: Layer, table: Range<usize>) -> Result<Layer, SpannedError> {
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
    let gpu_keys = parser_for::<GpuArgs>();
    let setting_keys = parser_for::<SettingArgs>();
    for key in gpu_keys.get_arguments().filter_map(Arg::get_long) {
        if layer.get(key).is_some() && find(&[&setting_keys], key).is_none() {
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

/// The flag that has this name, and its parser.
fn find<'a>(parsers: &[&'a Command], name: &str) -> Option<(&'a Command, &'a Arg)> {
    for parser in parsers {
        if let Some(arg) = parser.get_arguments().find(|arg| has_name(arg, name)) {
            return Some((parser, arg));
        }
    }
    None
}

/// `parsers` have the table's keys, and `elsewhere` those that belong at the top of the file.
fn read_table(
    table: &DeTable<'_>,
    parsers: &[&Command],
    elsewhere: &[&Command],
) -> Result<Layer, SpannedError> {
    let mut layer = Layer::default();
    for (key, value) in table {
        let written = key.get_ref();
        let name = written.to_lowercase().replace('_', "-");
        let Some((parser, arg)) = find(parsers, &name) else {
            let advice = advice_on_unknown(&name, parsers, elsewhere);
            return Err(SpannedError::new(
                key.span(),
                format!("unknown key {written:?}; {advice}"),
            ));
        };
        let long = arg.get_long().unwrap_or_default();
        if layer.get(long).is_some() {
            let message = format!("{long} is given twice, under two spellings; remove one");
            return Err(SpannedError::new(key.span(), message));
        }
        let text = read_value(parser, arg, value.get_ref())
            .map_err(|why| SpannedError::new(value.span(), format!("{written}: {why}")))?;
        layer.set(long, text);
    }
    Ok(layer)
}

fn advice_on_unknown(name: &str, parsers: &[&Command], elsewhere: &[&Command]) -> String {
    if name == "devices" && find(parsers, "url").is_some() {
        return "for some cards to have pools of their own, write a [[groups]] table".into();
    }
    if find(elsewhere, name).is_some() {
        return "move it above the first [[table]]".into();
    }
    if matches!(name, "dry-run" | "config") {
        return "it is only a flag".into();
    }
    let flags = parsers.iter().flat_map(|parser| parser.get_arguments());
    let keys = flags.filter_map(Arg::get_long).chain(["pools", "groups", "gpus"]);
    let likeness = |key: &str| strsim::jaro_winkler(key, name);
    match keys.max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(key) if likeness(key) > SUGGESTION_LIKENESS => {
            format!("did you mean {:?}?", key.replace('-', "_"))
        }
        _ => "the keys are the flags of `warpick mine --help`".into(),
    }
}

/// The value as it would be typed after its flag, checked by that flag's parser.
fn read_value(parser: &Command, arg: &Arg, value: &DeValue<'_>) -> Result<String, String> {
    let long = arg.get_long().unwrap_or_default();
    let written = as_text(value)?;
    let text = match variable_name(&written) {
        Some(name) => {
            std::env::var(name).map_err(|_| format!("the environment has no {name}; set it"))?
        }
        // Only a secret can mean the spaces round it.
        None if matches!(long, "pass" | "api-token") => written,
        None => written.trim().into(),
    };
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return Err("it is not valid text; save the file as UTF-8".into());
    }
    if !arg.get_action().takes_values() {
        return read_switch(&text);
    }
    let flag = format!("--{long}={text}");
    parser.clone().try_get_matches_from([flag]).map_err(|error| reason(&error))?;
    Ok(text)
}

/// The name in `${NAME}`.
fn variable_name(text: &str) -> Option<&str> {
    text.trim().strip_prefix("${")?.strip_suffix('}')
}

fn read_switch(text: &str) -> Result<String, String> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok("true".into()),
        "false" | "no" | "off" | "0" => Ok("false".into()),
        _ => Err("write true or false".into()),
    }
}

fn as_text(value: &DeValue<'_>) -> Result<String, String> {
    match value {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Boolean(switch) => Ok(switch.to_string()),
        DeValue::Float(number) => Ok(number.as_str().into()),
        DeValue::Integer(number) if number.radix() == 10 => Ok(number.as_str().into()),
        DeValue::Array(items) => {
            let items: Result<Vec<_>, _> =
                items.iter().map(|item| as_text(item.get_ref())).collect();
            Ok(items?.join(","))
        }
        // An unquoted Ethereum wallet reads as a hex number.
        _ => Err("put the value in quotes".into()),
    }
}
