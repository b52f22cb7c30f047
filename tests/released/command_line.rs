//! Commands, flags, aliases, settings and exit statuses.

use std::process::{Command, Output};

use crate::golden;
use crate::harness::{Process, pool, program};
use crate::stage::{Stage, add_line};

/// Runs a line that ends at once, with none of this machine's settings in its environment.
fn run(line: &str) -> Output {
    let mut command = Command::new(program());
    command.env_clear().current_dir("tests/released");
    add_line(&mut command, line);
    command.output().unwrap()
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(start)?;
    let (inside, _) = rest.split_once(end)?;
    Some(inside)
}

/// Each flag's entry in a help text, on one line.
fn help_entries(help: &str) -> Vec<String> {
    let mut entries: Vec<String> = Vec::new();
    for line in help.lines() {
        let starts_entry = ["  -", "      --", "  <"].iter().any(|start| line.starts_with(start));
        if starts_entry {
            entries.push(line.trim().into());
        } else if let Some(entry) = entries.last_mut() {
            *entry += &format!(" {}", line.trim());
        }
    }
    entries
}

/// What scripts can rely on in an entry such as `-a, --algo <ALGO>  The algorithm [default: x]`.
fn flag_facts(entry: &str) -> Vec<String> {
    let mut words = entry.split_whitespace().peekable();
    let short = words.next_if(|word| word.ends_with(','));
    let name = words.next().unwrap();
    let takes = match words.next().unwrap_or_default() {
        _ if name.starts_with('<') => "is an argument",
        word if word.starts_with('<') => "takes a value",
        word if word.starts_with("[<") => "may take a value",
        _ => "is a switch",
    };

    let mut facts = vec![format!("{name} {takes}")];
    if let Some(short) = short {
        facts.push(format!("{name} is also {}", short.trim_end_matches(',')));
    }
    if let Some(variable) = between(entry, "[env: ", "]") {
        facts.push(format!("{name} reads {}", variable.trim_end_matches('=')));
    }
    // A default of several words is prose, which may be reworded.
    if let Some(default) = between(entry, "[default: ", "]").filter(|text| !text.contains(' ')) {
        facts.push(format!("{name} defaults to {default}"));
    }
    if let Some(values) = between(entry, "[possible values: ", "]") {
        facts.extend(values.split(", ").map(|value| format!("{name} may be {value}")));
    }
    // Values that have a description are listed as `- value: description`.
    if let Some((_, list)) = entry.split_once("Possible values:") {
        for item in list.split(" - ").skip(1) {
            let value = item.split([':', ' ']).next().unwrap();
            facts.push(format!("{name} may be {value}"));
        }
    }
    facts
}

#[test]
fn commands_and_their_flags() {
    golden::check("flags", |line| {
        let entries = help_entries(text(&run(line).stdout));
        entries.iter().flat_map(|entry| flag_facts(entry)).collect()
    });
}

#[test]
fn hidden_aliases() {
    golden::check("aliases", |line| {
        let output = run(line);
        let error = text(&output.stderr);
        match between(error, " for '", "'") {
            Some(flag) => vec![format!("is {}", flag.split(' ').next().unwrap())],
            None => error.lines().take(1).map(String::from).collect(),
        }
    });
}

/// What `--dry-run` prints, as `key = value` and `pools[0].key = value`, or else the error.
fn resolved_settings(line: &str) -> Vec<String> {
    let output = run(&format!("{line} --dry-run"));
    if !output.status.success() {
        return text(&output.stderr).lines().take(1).map(String::from).collect();
    }
    let mut facts = Vec::new();
    for (key, value) in text(&output.stdout).parse::<toml::Table>().unwrap() {
        let toml::Value::Array(tables) = value else {
            facts.push(format!("{key} = {value}"));
            continue;
        };
        facts.push(format!("{key} has {}", tables.len()));
        for (index, table) in tables.iter().enumerate() {
            for (inner_key, value) in table.as_table().unwrap() {
                facts.push(format!("{key}[{index}].{inner_key} = {value}"));
            }
        }
    }
    facts
}

#[test]
fn config_files_and_keys() {
    golden::check("config", resolved_settings);
}

#[test]
fn command_lines_ours_and_other_miners() {
    // config.txt has the defaults, which every case would repeat.
    let mut defaults = resolved_settings("-c config/minimal.toml");
    defaults.retain(|fact| !fact.starts_with("pools"));
    golden::check("lines", |line| {
        let mut facts = resolved_settings(line);
        facts.retain(|fact| !defaults.contains(fact));
        facts
    });
}

#[test]
fn exit_statuses() {
    let stage = Stage::new();
    let (_pool, address) = pool("-a ethash --height 1 --password right");
    golden::check("exit_statuses", |line| {
        let mut process = Process::start(&mut stage.command(&line.replace("{pool}", &address)));
        match process.exit_status() {
            Some(status) => vec![format!("exits with {status}")],
            None => vec!["is killed by a signal".into()],
        }
    });
}
