//! The TOML file as layers. Every mistake is reported with its line and column.

use std::ops::Range;
use std::path::Path;

use clap::{Arg, Command};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::layers::{Layer, Layers, PRIVATE, parser_for, reason};
use super::{ConfigError, GpuArgs, GpuTable, PoolArgs, RigArgs};
use crate::text::printable;

/// Where in the text, and what.
type SpannedError = (Range<usize>, String);

pub(super) fn read(path: &Path) -> Result<Layers, ConfigError> {
    let shown = path.display();
    let bytes = std::fs::read(path)
        .map_err(|error| ConfigError(format!("cannot read {shown}: {error}")))?;
    parse(&bytes).map_err(|error| ConfigError(format!("{shown}:{error}")))
}

/// No input may cause a panic.
#[cfg(fuzzing)]
pub fn fuzz(bytes: &[u8]) {
    if let Ok(layers) = parse(bytes) {
        let layers = Layers::default().over(layers);
        let _ = layers.rig.build::<RigArgs>();
        layers.pools.iter().for_each(|pool| drop(pool.build::<PoolArgs>()));
    }
}

pub(super) fn parse(bytes: &[u8]) -> Result<Layers, String> {
    // A byte-order mark, if there is one, says otherwise.
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    // Text pasted from a web page has these for spaces.
    let text = text.replace('\u{a0}', " ");
    read_document(&text).map_err(|(span, what)| {
        let before = &text[..text.floor_char_boundary(span.start)];
        let (line, column) = (
            before.split('\n').count(),
            before.chars().rev().take_while(|c| *c != '\n').count() + 1,
        );
        format!("{line}:{column}: {}", printable(&what))
    })
}

fn read_document(text: &str) -> Result<Layers, SpannedError> {
    // The error's own `Display` would quote the line, password and all.
    let mut document = DeTable::parse(text)
        .map_err(|error| {
            let advice = if text.contains('\0') {
                "save the file as UTF-8"
            } else {
                "text goes in straight quotes, and a path with \\ in single ones"
            };
            (error.span().unwrap_or(0..0), format!("{}; {advice}", error.message()))
        })?
        .into_inner();

    let (pool, gpu, rig) =
        (parser_for::<PoolArgs>(), parser_for::<GpuArgs>(), parser_for::<RigArgs>());
    let mut layers = Layers::default();
    let expanded = |layer: Layer, span| layer.expanded().map_err(|error| (span, error.0));
    for (span, table) in take_tables(&mut document, "pools")? {
        let layer = read_table(&table, &[&pool], &[&rig, &gpu])?;
        layers.pools.push(expanded(require(layer, "url", &span)?, span)?);
    }
    for (span, table) in take_tables(&mut document, "gpus")? {
        let layer = read_table(&table, &[&parser_for::<GpuTable>(), &gpu], &[&rig, &pool])?;
        layers.gpus.push(require(layer, "device", &span)?);
    }

    let top = read_table(&document, &[&pool, &gpu, &rig], &[])?;
    let is_pools = |key: &str| pool.get_arguments().any(|arg| arg.get_long() == Some(key));
    layers.rig = top.only(|key| !is_pools(key));
    layers.pool_defaults = expanded(top.only(|key| is_pools(key) && key != "url"), 0..0)?;
    if top.get("url").is_some() {
        layers.pool_defaults = layers.pool_defaults.only(|key| !PRIVATE.contains(&key));
        layers.pools.insert(0, expanded(top.only(is_pools), 0..0)?);
    }
    Ok(layers)
}

fn require(layer: Layer, key: &str, table: &Range<usize>) -> Result<Layer, SpannedError> {
    if layer.get(key).is_some() {
        Ok(layer)
    } else {
        Err((table.clone(), format!("this table has no {key}; add one")))
    }
}

fn take_tables<'a>(
    document: &mut DeTable<'a>,
    name: &str,
) -> Result<Vec<(Range<usize>, DeTable<'a>)>, SpannedError> {
    let Some(value) = document.remove(name) else { return Ok(Vec::new()) };
    let mistake = (value.span(), format!("start each with a line [[{name}]], in double brackets"));
    let tables = value.get_ref().as_array().ok_or(mistake.clone())?.iter();
    tables
        .map(|table| Ok((table.span(), table.get_ref().as_table().ok_or(mistake.clone())?.clone())))
        .collect()
}

fn find<'a>(parsers: &[&'a Command], name: &str) -> Option<(&'a Command, &'a Arg)> {
    let answers_to = |arg: &&Arg| {
        arg.get_long() == Some(name) || arg.get_all_aliases().is_some_and(|all| all.contains(&name))
    };
    parsers.iter().find_map(|parser| Some((*parser, parser.get_arguments().find(answers_to)?)))
}

/// `elsewhere` has the keys that belong at the top of the file.
fn read_table(
    table: &DeTable<'_>,
    parsers: &[&Command],
    elsewhere: &[&Command],
) -> Result<Layer, SpannedError> {
    let mut layer = Layer::default();
    for (key, value) in table {
        let name = key.get_ref().replace('_', "-");
        let Some((parser, arg)) = find(parsers, &name) else {
            let advice = match find(elsewhere, &name) {
                Some(_) => "move it above the first [[table]]".into(),
                None if matches!(&*name, "dry-run" | "config") => "it is only a flag".into(),
                None => suggest(&name, parsers),
            };
            return Err((key.span(), format!("unknown key {:?}; {advice}", key.get_ref())));
        };
        let long = arg.get_long().unwrap_or_default();
        if layer.get(long).is_some() {
            return Err((
                key.span(),
                format!("{long} is given twice, under two spellings; remove one"),
            ));
        }
        let text = read_value(parser, arg, value)
            .map_err(|why| (value.span(), format!("{}: {why}", key.get_ref())))?;
        layer.set(long, text);
    }
    Ok(layer)
}

fn suggest(name: &str, parsers: &[&Command]) -> String {
    let keys = parsers.iter().flat_map(|parser| parser.get_arguments()).filter_map(Arg::get_long);
    let name = name.to_lowercase();
    let likeness = |key: &str| strsim::jaro_winkler(key, &name);
    match keys.chain(["pools", "gpus"]).max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(key) if likeness(key) > 0.75 => format!("did you mean {:?}?", key.replace('-', "_")),
        _ => "the keys are the flags of `warpick mine --help`".into(),
    }
}

/// The value as it would be typed after its flag, checked by that flag's parser.
fn read_value(parser: &Command, arg: &Arg, value: &Spanned<DeValue<'_>>) -> Result<String, String> {
    let written = as_text(value.get_ref())?;
    let text = match written.trim().strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) {
        Some(name) => {
            std::env::var(name).map_err(|_| format!("the environment has no {name}; set it"))?
        }
        // Only a secret can mean the spaces round it.
        None if matches!(arg.get_long(), Some("pass" | "api-token")) => written,
        None => written.trim().into(),
    };
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return Err("it is not valid text; save the file as UTF-8".into());
    }
    if !arg.get_action().takes_values() {
        return match text.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok("true".into()),
            "false" | "no" | "off" | "0" => Ok("false".into()),
            _ => Err("write true or false".into()),
        };
    }
    let flag = format!("--{}={text}", arg.get_long().unwrap_or_default());
    parser.clone().try_get_matches_from([flag]).map_err(|error| reason(&error))?;
    Ok(text)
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
