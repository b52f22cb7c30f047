//! One config file for rigs with different cards, which it chooses by model and by memory.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;
use crate::stub_nvml::SettableRig;

/// Each with the memory that its driver gives, in MiB.
const GTX_1660: (&str, u32) = ("NVIDIA GeForce GTX 1660 SUPER", 5745);
const RTX_3070: (&str, u32) = ("NVIDIA GeForce RTX 3070", 7840);
const RTX_3070_TI: (&str, u32) = ("NVIDIA GeForce RTX 3070 Ti", 7840);
const RTX_3090: (&str, u32) = ("NVIDIA GeForce RTX 3090", 24_124);

const FILE: &str = "\
worker = '${HOSTNAME}'
pl = 200

[[gpus]]
model = 'RTX 3070'
pl = 130

[[gpus]]
max_memory = 6
pl = 100

[[gpus]]
model = 'RTX 5090'
pl = 450

[[groups]]
name = 'small'
max_memory = 6
algo = 'ethash'
user = 'SMALL'
url = 'SMALL_POOL'

[[pools]]
algo = 'etchash'
user = 'LARGE'
url = 'LARGE_POOL'
";

struct Rig {
    rig: SettableRig,
    /// As `STUB_CARDS` has them.
    cards: String,
}

impl Rig {
    /// `cards` are in the order of their numbers.
    fn with(cards: &[(&str, u32)], file: &str) -> Rig {
        let rig = SettableRig::new(cards.len());
        for (number, (name, _)) in cards.iter().enumerate() {
            rig.stub.set(&format!("name-{number}"), name);
        }
        rig.stub.set("farm.toml", file);
        let sizes: Vec<_> = cards.iter().rev().map(|(_, size)| format!("86:{size}")).collect();
        Rig { rig, cards: sizes.join(",") }
    }

    fn warpick(&self, arguments: &str) -> Command {
        let mut command = self.rig.warpick(&format!("{arguments} -c farm.toml"));
        command.env("STUB_CARDS", &self.cards).current_dir(self.rig.stub.path(""));
        command
    }

    fn mine(&self, name: &str) -> Process {
        let arguments = format!("--variant flight4x4 --api-bind 0 --api-token {TOKEN}");
        Process::start(self.warpick(&arguments).env("HOSTNAME", name))
    }
}

fn of_each(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

fn all_mine(status: &Value) -> bool {
    let cards = status["devices"].as_array().unwrap();
    let mines = |card: &Value| card["state"] == "mining" && card["on_earlier_pool"] == false;
    !cards.is_empty() && cards.iter().all(mines)
}

/// The two pools, and the file that names them.
fn farm() -> ([Process; 2], String) {
    let (small_pool, small) = pool("-a ethash --height 1 --job-interval 1000");
    let (large_pool, large) = pool("-a etchash --height 1 --job-interval 1000");
    ([small_pool, large_pool], FILE.replace("SMALL_POOL", &small).replace("LARGE_POOL", &large))
}

#[test]
fn one_file_gives_three_different_rigs_their_settings_and_their_coins() {
    let (_pools, file) = farm();
    let cases = [
        ("north", vec![RTX_3070, RTX_3070_TI], vec![130, 200], vec!["main", "main"]),
        ("south", vec![GTX_1660, GTX_1660], vec![100, 100], vec!["small", "small"]),
        (
            "barn",
            vec![RTX_3090, GTX_1660, RTX_3070],
            vec![200, 100, 130],
            vec!["main", "small", "main"],
        ),
    ];
    for (name, cards, watts, mut groups) in cases {
        let rig = Rig::with(&cards, &file);
        let miner = rig.mine(name);
        let status =
            miner.status_when(|status| all_mine(status) && status["health"]["level"] == "ok");
        assert_eq!(of_each(&status["devices"], "group"), json!(groups));
        for (card, watts) in watts.iter().enumerate() {
            assert_eq!(rig.rig.changed(card), [format!("power-limit {watts}000")], "{name}");
        }

        // A pool for which the rig has no card hears nothing of it.
        groups.sort();
        groups.dedup();
        assert_eq!(of_each(&status["pools"], "group"), json!(groups));
        assert_eq!(miner.log().matches("connected to").count(), groups.len());
        for group in status["groups"].as_array().unwrap() {
            let coin = if group["name"] == "small" { "ethash" } else { "etchash" };
            assert_eq!(group["job"]["algorithm"], coin);
        }
        assert_eq!(status["worker"], name);
        assert!(!miner.log().contains("WARN"), "{}", miner.log());
    }
}

#[test]
fn a_reload_can_give_a_group_its_first_card_and_take_its_last() {
    let (_pools, file) = farm();
    let rig = Rig::with(&[RTX_3070], &file);
    let miner = rig.mine("north");
    miner.status_when(all_mine);
    for (text, group) in
        [(file.replace("max_memory = 6", "max_memory = 8"), "small"), (file, "main")]
    {
        rig.rig.stub.set("farm.toml", &text);
        http(&miner.api_address(), "POST /api/reload", "").unwrap();
        let has_moved = |status: &Value| status["devices"][0]["group"] == group && all_mine(status);
        assert_eq!(of_each(&miner.status_when(has_moved)["groups"], "name"), json!([group]));
    }
}

#[test]
fn a_card_that_is_missing_at_the_start_gets_the_tables_for_its_memory() {
    let (_pools, file) = farm();
    let rig = Rig::with(&[GTX_1660, RTX_3070], &file);
    finished(&mut rig.warpick("devices"), 0);
    // Its size is known only once it is back.
    let remembered = rig.rig.stub.path("state/cards.json");
    let text = fs::read_to_string(&remembered).unwrap();
    fs::write(&remembered, text.replace("memory_bytes", "unknown")).unwrap();

    rig.rig.stub.set("gone-0", "");
    let miner = rig.mine("barn");
    miner.status_when(|status| status["devices"][1]["state"] == "mining");
    rig.rig.stub.clear("gone-0");
    send_signal("KILL", miner.child_pid());
    assert_eq!(miner.status_when(all_mine)["devices"][0]["group"], "small");
    assert_eq!(rig.rig.changed(0), ["power-limit 100000"]);
}

#[test]
fn devices_shows_what_each_card_would_get_and_from_which_line_and_sets_none() {
    let rig = Rig::with(&[GTX_1660, RTX_3070, RTX_3070_TI], &FILE.replace("_POOL", ".example:1"));
    let listed = finished(&mut rig.warpick("devices --json"), 0).json();
    let expected = [("small", 16, "100", 10), ("main", 23, "130", 6), ("main", 23, "200", 2)];
    for (card, (group, group_line, watts, line)) in listed.as_array().unwrap().iter().zip(expected)
    {
        let config = &card["config"];
        assert_eq!(config["group"]["name"], group);
        assert_eq!(config["group"]["from"], format!("farm.toml:{group_line}"));
        let from = format!("farm.toml:{line}");
        let setting = json!({"key": "pl", "value": watts, "only_for": null, "from": from});
        assert_eq!(config["settings"], json!([setting]));
    }

    let output = finished(&mut rig.warpick("devices"), 0).output();
    let words: Vec<_> = output.split_whitespace().collect();
    let expected = "RTX 3070 group main: etchash at stratum+tcp://large.example:1 farm.toml:23 \
                    pl = 130 farm.toml:6 GPU2";
    assert!(words.join(" ").contains(expected), "{output}");
    assert!((0..3).all(|card| rig.rig.calls(card).is_empty()));

    rig.rig.stub.set("farm.toml", "devices = [2, 1]\npl = [120, 140]\n");
    let listed = finished(&mut rig.warpick("devices --json"), 0).json();
    assert_eq!(listed[0]["config"], Value::Null);
    assert_eq!(listed[1]["config"]["settings"][0]["value"], "140");
}
