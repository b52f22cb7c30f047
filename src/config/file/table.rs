//! One table's keys and values, as a layer.
//!
//! A key is a flag's name or one of its other names, in any letter case. Each value is checked by
//! that flag's parser, while its place in the file is still known.

use clap::{Arg, Command};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::syntax::SpannedError;
use super::{Source, variables};
use crate::config::keys::{SECRET, as_in_file, is_name_of};
use crate::config::layer::{Layer, reason};
use crate::config::{has_blank_place, secrets};

/// How alike an unknown key and a real one must be, from 0 to 1, for that to be suggested.
const SUGGESTION_LIKENESS: f64 = 0.75;

pub(super) fn has_key(parser: &Command, name: &str) -> bool {
    find(&[parser], name).is_some()
}

/// The flag that has this name, and its parser.
fn find<'a>(parsers: &[&'a Command], name: &str) -> Option<(&'a Command, &'a Arg)> {
    let has_name = |arg: &&Arg| arg.get_long().is_some_and(|key| is_name_of(key, name));
    for parser in parsers {
        if let Some(arg) = parser.get_arguments().find(has_name) {
            return Some((parser, arg));
        }
    }
    None
}

/// `parsers` have the table's keys, and `elsewhere` those that belong at the top of the file.
pub(super) fn read_table(
    table: &DeTable<'_>,
    parsers: &[&Command],
    elsewhere: &[&Command],
    source: &mut Source<'_>,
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
        let text = read_value(parser, arg, value, source)
            .map_err(|why| SpannedError::new(value.span(), format!("{written}: {why}")))?;
        layer.set_at(long, text, source.place(key.span()));
    }
    Ok(layer)
}

fn advice_on_unknown(name: &str, parsers: &[&Command], elsewhere: &[&Command]) -> String {
    let is_of_kind = matches!(name, "model" | "min-memory" | "max-memory");
    if is_of_kind && elsewhere.is_empty() {
        return "it belongs in a [[gpus]] or a [[groups]] table".into();
    }
    if (is_of_kind || name == "devices") && find(parsers, "url").is_some() {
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
            format!("did you mean {:?}?", as_in_file(key))
        }
        _ => "the keys are the flags of `warpick mine --help`".into(),
    }
}

/// The value as it would be typed after its flag, checked by that flag's parser.
fn read_value(
    parser: &Command,
    arg: &Arg,
    value: &Spanned<DeValue<'_>>,
    source: &mut Source<'_>,
) -> Result<String, String> {
    let long = arg.get_long().unwrap_or_default();
    let written = as_text(value.get_ref())?;
    let is_password = secrets::has_braces_only_in_secret(long, &written);
    let expansion = variables::expand(&written, is_password, variables::from_environment)?;
    // Only a secret can mean the spaces round it.
    let mut text =
        if SECRET.contains(&long) { expansion.text } else { expansion.text.trim().into() };
    if secrets::holds_secret(long, &text) {
        expansion.names.iter().for_each(|name| source.secret_variables.add(name));
    }

    let mut warn = |what: &str| {
        let warning = format!("{}: {} {what}", source.place(value.span()), as_in_file(long));
        source.warnings.push(warning);
    };
    if expansion.has_doubt {
        warn("has a ${..} that names no variable, and is used as it stands; write $${ to say so");
    }
    if let Some(list) = without_blanks(long, &text) {
        warn(&format!("has a blank place, and is read as {list:?}; write it so"));
        text = list;
    }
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

/// A flag's list may have no blank place, but a stored file's may. `None` if there is nothing to mend.
fn without_blanks(key: &str, list: &str) -> Option<String> {
    if !has_blank_place(list) {
        return None;
    }
    let places = list.trim_end_matches([',', ' ']).split(',').map(str::trim);
    let places: Vec<_> = match key {
        "devices" | "variant" | "api-hosts" => places.filter(|place| !place.is_empty()).collect(),
        _ if key == "intensity" || key.contains("temp-") => {
            places.map(|place| if place.is_empty() { "_" } else { place }).collect()
        }
        _ => return None,
    };
    Some(places.join(","))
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
