//! The JSON that commands print, and the facts in any JSON value.

use serde_json::Value;

use crate::golden;
use crate::harness::{cpu_miner, easy_pool, finished};
use crate::stage::Stage;

/// Each field's path, and `path: type` for those that are not null. A list's items share a path.
pub fn types(value: &Value) -> Vec<String> {
    let mut facts = Vec::new();
    if !value.is_null() {
        add_types("json", value, &mut facts);
    }
    facts
}

fn add_types(path: &str, value: &Value, facts: &mut Vec<String>) {
    facts.push(path.into());
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            for (key, field) in fields {
                add_types(&format!("{path}.{key}"), field, facts);
            }
        }
        Value::Array(items) => {
            facts.push(format!("{path}: list"));
            for item in items {
                add_types(&format!("{path}[]"), item, facts);
            }
        }
        scalar => facts.push(format!("{path}: {}", type_name(scalar))),
    }
}

pub fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "list",
        Value::Object(_) => "object",
    }
}

/// The value at each path that has no further parts. A list's items are numbered.
pub fn leaves(path: &str, value: &Value) -> Vec<(String, Value)> {
    let mut found = Vec::new();
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                found.extend(leaves(&format!("{path}.{key}"), field));
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                found.extend(leaves(&format!("{path}[{index}]"), item));
            }
        }
        scalar => found.push((path.into(), scalar.clone())),
    }
    found
}

/// The types in the last line of a command's output, and in its log where that is JSON.
fn printed_types(stage: &Stage, line: &str) -> Vec<String> {
    let process = finished(&mut stage.command(line), 0);
    let mut facts = types(&process.json());
    if line.contains("--log-json") {
        let first_line = process.log().lines().next().map(serde_json::from_str);
        add_types("log", &first_line.unwrap().unwrap(), &mut facts);
    }
    facts
}

#[test]
fn fields_of_commands() {
    let stage = Stage::new();
    golden::check("json", |line| printed_types(&stage, line));
}

/// Apart from the rest, since it waits for a pool's blocks.
#[test]
fn fields_of_bench() {
    let stage = Stage::new();
    golden::check("json_bench", |line| printed_types(&stage, line));
}

#[test]
fn fields_of_pool() {
    golden::check("json_pool", |algorithm| {
        let (mut pool, address) = easy_pool(algorithm);
        cpu_miner(&format!("{algorithm} -o {address} -u W")).says("share accepted", 2);
        pool.stop_with("TERM");
        types(&pool.json())
    });
}

#[test]
fn other_miners_commands() {
    let stage = Stage::new();
    golden::check("other_commands", |line| {
        let process = finished(&mut stage.command(line), 0);
        let first_line = process.output().lines().next().unwrap_or_default().to_owned();
        let first_words: Vec<_> = first_line.split_whitespace().take(4).collect();
        vec![format!("starts with {}", first_words.join(" "))]
    });
}
