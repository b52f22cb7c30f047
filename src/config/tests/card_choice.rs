//! Tables that go by model and memory, through to the cards that they reach.

use super::with_file;
use crate::config::{CardChoice, Config, DeviceName, Membership, all_devices};
use crate::device::Identity;
use crate::overclock::Plan;

const POOL: &str = "algo = 'kawpow'\nuser = 'W'\n";

/// With the mebibytes that their drivers give.
fn rig() -> Vec<Identity> {
    let cards = [
        ("NVIDIA GeForce GTX 1660 SUPER", 5745),
        ("NVIDIA GeForce RTX 3070", 7840),
        ("NVIDIA GeForce RTX 3070 Ti", 8192),
        ("NVIDIA GeForce RTX 3080", 9877),
    ];
    let card = |(number, (name, mebibytes)): (usize, (&str, u64))| Identity {
        name: name.into(),
        memory_bytes: Some(mebibytes << 20),
        ..Identity::labelled(format!("GPU{number}"))
    };
    cards.into_iter().enumerate().map(card).collect()
}

fn is_named(number: usize, name: DeviceName) -> bool {
    name == DeviceName::Index(number) || !name.is_single()
}

fn config(tables: &str) -> Config {
    with_file(format!("{POOL}url = 'main:1'\n{tables}"), &[]).unwrap()
}

fn watts(tables: &str) -> Vec<u32> {
    let gpus = config(tables).gpus;
    let of_card = |(number, card): (usize, &Identity)| {
        let is_chosen = |choice: &CardChoice| choice.includes(card, |name| is_named(number, name));
        let plan = gpus.plan(number, is_chosen, &Plan::default());
        plan.settings("kawpow".parse().ok()).power_limit_watts.unwrap_or(0)
    };
    rig().iter().enumerate().map(of_card).collect()
}

/// Each of `choices` is the keys of one group, which is named by its number.
fn groups(choices: &[&str]) -> Vec<String> {
    let tables: String =
        choices.iter().map(|keys| format!("[[groups]]\n{keys}\nurl = 'a:1'\n")).collect();
    let config = config(&tables);
    let membership = Membership::of(&config.groups, &Vec::from_iter(&rig()), is_named).unwrap();
    assert_eq!(membership.warnings, [""; 0]);
    membership.groups.iter().map(|place| config.groups[place.unwrap()].name.clone()).collect()
}

#[test]
fn a_size_is_that_on_the_box_and_both_bounds_are_included() {
    let cases = [
        ("max_memory = 6", [1, 0, 0, 0]),
        ("min_memory = 8", [0, 1, 1, 1]),
        ("min_memory = '8 GB'\nmax_memory = '8GiB'", [0, 1, 1, 0]),
        ("max-memory = '7840 MiB'", [1, 1, 1, 0]),
        ("min_memory = 8.5", [0, 0, 0, 1]),
        ("model = ['RTX 3070', 'RTX 3080']\nmin_memory = 10", [0, 0, 0, 1]),
        ("model = 'RTX 3070'\ndevice = 2", [0, 0, 0, 0]),
        ("model = 'RTX 3070'\nalgo = 'kawpow'", [0, 1, 0, 0]),
        ("model = 'RTX 3070'\nalgo = 'etchash'", [0, 0, 0, 0]),
    ];
    for (keys, expected) in cases {
        assert_eq!(watts(&format!("[[gpus]]\n{keys}\npl = 1\n")), expected, "{keys}");
    }
}

#[test]
fn the_later_of_two_tables_counts() {
    let tables = "[[gpus]]\nmin_memory = 8\npl = 150\n[[gpus]]\nmodel = '3070'\npl = 130\n";
    assert_eq!(watts(tables), [0, 130, 150, 150]);
}

#[test]
fn a_card_is_in_the_first_group_that_fits_unless_one_has_its_number() {
    assert_eq!(groups(&["model = 'RTX 3070'", "max_memory = 8"]), ["2", "1", "2", "main"]);
    assert_eq!(groups(&["max_memory = 8", "devices = 1"]), ["1", "2", "1", "main"]);
    assert_eq!(groups(&["max_memory = 6", "devices = 'nvidia'"]), ["1", "2", "2", "2"]);
    assert_eq!(groups(&["model = 'RTX 5090'", "min_memory = 1"]), ["2"; 4]);
}

#[test]
fn groups_by_kind_leave_the_choice_of_cards_open_and_survive_a_dry_run() {
    let file = format!("{POOL}[[groups]]\nmodel = ['RTX 3070', '3080']\nurl = 'a:1'\n");
    let config = with_file(file + "[[gpus]]\nmax_memory = 6\npl = 80\n", &[]).unwrap();
    assert_eq!(all_devices(&config.groups), None);
    assert!(config.shown.contains(r#"model = "RTX 3070,3080""#), "{}", config.shown);
    assert_eq!(with_file(&config.shown, &[]).unwrap().shown, config.shown);
}

#[test]
fn a_mistake_in_a_choice_is_named_with_its_place() {
    let cases = [
        ("[[gpus]]\nmin_memory = 8192", "FILE:5:14: min_memory: write the gigabytes"),
        ("[[gpus]]\nmin_memory = 8\nmax_memory = 6", "FILE:4:1: min_memory is above max_memory"),
        ("[[gpus]]\nmodel = 'RTX 30*'", "FILE:5:9: model: it takes no pattern"),
        ("[[gpus]]\npl = 100", "FILE:4:1: this table has no device, model, min_memory or"),
        ("model = '3070'", "FILE:4:1: unknown key \"model\"; it belongs in a [[gpus]] or"),
        ("[[pools]]\nmodel = '3070'", "FILE:5:1: unknown key \"model\"; for some cards to have"),
    ];
    for (text, expected) in cases {
        let error = with_file(format!("{POOL}url = 'a:1'\n{text}"), &[]).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn a_reload_tells_of_a_new_order_and_names_a_table_by_its_keys() {
    let tables = ["[[gpus]]\nmin_memory = 8\npl = 150\n", "[[gpus]]\nmodel = '3070'\npl = 130\n"];
    let before = config(&tables.concat());
    let swapped = config(&[tables[1], tables[0]].concat());
    assert_eq!(swapped.changes_since(&before).changed, ["the [[gpus]] tables are in a new order"]);
    let lowered = config(&tables.concat().replace("130", "120"));
    assert_eq!(lowered.changes_since(&before).changed, ["model 3070: pl is now \"120\""]);
}
