//! The energy of stub cards whose power is known, from one run to the next.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::harness::*;
use crate::stub_driver::Stub;

/// What a stub card takes with no setting.
const WATTS: f64 = 216.464;
const PRICE: f64 = 0.28;

fn mine_on(stub: &Stub, pool: &str) -> Command {
    let arguments = format!("-a ethash -o {pool} -u W --variant flight4x4 --api-bind 0");
    stub.warpick("86:8192,86:8192", &format!("{arguments} --power-price {PRICE}"))
}

fn uptime(status: &Value) -> f64 {
    status["uptime_seconds"].as_f64().unwrap()
}

fn has_energy(status: &Value) -> bool {
    (0..2).all(|card| status["devices"][card]["watts"].is_number())
}

fn assert_within_a_percent(value: &Value, expected: f64) {
    let ratio = value.as_f64().unwrap() / expected;
    assert!((0.99..=1.01).contains(&ratio), "{value} is {ratio} times {expected}");
}

/// `seconds` is for how long warpick has run, in all its runs.
fn assert_is_right(status: &Value, seconds: f64) {
    let kwh_of_one = WATTS * seconds / 3.6e6;
    for card in 0..2 {
        assert_within_a_percent(&status["devices"][card]["energy"]["total_kwh"], kwh_of_one);
    }
    assert_within_a_percent(&status["energy"]["total_kwh"], 2.0 * kwh_of_one);
    assert_within_a_percent(&status["energy"]["total_cost"], 2.0 * kwh_of_one * PRICE);
}

#[test]
fn the_kwh_are_right_across_a_counter_s_reset_a_restart_and_a_stop() {
    let stub = Stub::build().with_mining().with_compiler().with_sensors();
    stub.set("lacks-energy-1", "");
    let (_pool, address) = pool("-a ethash --height 1 --job-interval 1000");
    let mut miner = Process::start(&mut mine_on(&stub, &address));
    let first = miner.status_when(has_energy);

    stub.set("energy-reset-0", "");
    let after_reset = miner.status_when(|status| uptime(status) > uptime(&first) + 11.0);
    assert!(!stub.path("energy-reset-0").exists(), "the counter has not been read");
    assert_is_right(&after_reset, uptime(&after_reset));

    send_signal("KILL", miner.child_pid());
    let restarted = miner.status_when(|status| status["restarts"] == 1);
    let last = miner.status_when(|status| uptime(status) > uptime(&restarted) + 8.0);
    assert_is_right(&last, uptime(&last));
    miner.stop_with("TERM");

    // The summary has only whole seconds, but the file has the joules of the card with no counter.
    let stored: Value =
        serde_json::from_slice(&fs::read(stub.path("state/energy.json")).unwrap()).unwrap();
    let card = last["devices"][1]["id"].as_str().unwrap();
    let first_run = stored["cards"][card]["total"]["joules"].as_f64().unwrap() / WATTS;
    let summary: f64 = miner.says("stopped after ", 1).split(' ').next().unwrap().parse().unwrap();
    assert!(first_run >= uptime(&last) && (first_run - summary).abs() <= 0.501, "{first_run}");

    let again = Process::start(&mut mine_on(&stub, &address));
    let status = again.status_when(has_energy);
    assert_is_right(&status, first_run + uptime(&status));
    assert!(again.get("/metrics").contains("warpick_energy_cost{period=\"today\"} "));

    let history: Value = serde_json::from_str(&again.get("/api/history?device=0")).unwrap();
    let kinds = history["events"].as_array().unwrap().iter().map(|event| &event["kind"]);
    let of_runs: Vec<_> = kinds.filter(|kind| *kind == "start" || *kind == "stop").collect();
    assert_eq!(of_runs, ["start", "stop", "start"]);
    let powers = history["watts"].as_array().unwrap().iter().filter(|watts| watts.is_number());
    assert!(powers.count() >= 8, "{history}");
}

#[test]
fn a_disk_with_no_room_stops_neither_the_mining_nor_the_count_and_spoils_no_file() {
    let stub = Stub::build().with_mining().with_compiler().with_sensors();
    let (_pool, address) = pool("-a ethash --height 1 --job-interval 1000");
    let mut first = Process::start(&mut mine_on(&stub, &address));
    first.status_when(has_energy);
    first.stop_with("TERM");
    let stored = fs::read(stub.path("state/energy.json")).unwrap();

    let mut miner = Process::start(&mut mine_on(&stub, &address));
    let limit = ["--fsize=0".into(), format!("--pid={}", miner.pid())];
    finished(Command::new("prlimit").args(limit), 0);
    let status =
        miner.status_when(|status| has_energy(status) && status["health"]["level"] == "ok");
    assert!(status["energy"]["total_kwh"].as_f64() > Some(2.0 * WATTS * uptime(&status) / 3.6e6));
    miner.stop_with("TERM");
    miner.says("energy.json cannot be stored", 1);
    assert_eq!(fs::read(stub.path("state/energy.json")).unwrap(), stored);
}
