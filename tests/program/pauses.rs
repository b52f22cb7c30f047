//! Pauses that end by themselves, and those that outlast a reboot.

use serde_json::{Value, json};

use crate::harness::*;
use crate::stub_driver::Stub;

struct Rig {
    stub: Stub,
    pool: (Process, String),
}

impl Rig {
    fn new() -> Rig {
        let stub = Stub::build().with_mining().with_compiler();
        Rig { stub, pool: pool("-a ethash --height 1 --job-interval 1000") }
    }

    /// Dropping the miner kills it, as a power cut would.
    fn start(&self) -> Process {
        let mining = format!("-a ethash -o {} -u W --variant flight4x4", self.pool.1);
        let arguments = format!("{mining} --api-bind 0 --api-token {TOKEN}");
        Process::start(&mut self.stub.warpick("86:8192,86:8192", &arguments))
    }
}

fn wait_for_states(miner: &Process, states: [&str; 2]) -> Value {
    miner.status_when(|status| (0..2).all(|card| status["devices"][card]["state"] == states[card]))
}

#[test]
fn a_lasting_pause_outlasts_a_power_cut_until_a_resume_and_a_plain_one_does_not() {
    let rig = Rig::new();
    let miner = rig.start();
    miner.post("/api/pause?lasting=true");
    miner.status_when(|status| status["pause"] == json!({"until": null, "lasting": true}));
    drop(miner);

    rig.stub.set("calls", "");
    let mut miner = rig.start();
    assert_eq!(wait_for_states(&miner, ["paused"; 2])["health"]["level"], "paused");
    assert!(!std::fs::read_to_string(rig.stub.path("calls")).unwrap().contains("search"));
    miner.post("/api/resume");
    miner.post("/api/devices/0/pause");
    miner.post("/api/devices/1/pause?lasting=true");
    miner.status_when(|status| status["devices"][1]["pause"]["lasting"] == true);
    miner.stop_with("TERM");

    let mut miner = rig.start();
    wait_for_states(&miner, ["mining", "paused"]);
    miner.post("/api/resume");
    wait_for_states(&miner, ["mining"; 2]);
    miner.stop_with("TERM");
    assert!(!rig.stub.path("state/pauses.json").exists());
}

#[test]
fn a_timed_pause_ends_by_itself_after_a_restart_and_a_reboot_and_leaves_a_card_s_own() {
    let rig = Rig::new();
    let miner = rig.start();
    miner.post("/api/devices/1/pause?lasting=true");
    let answer = http(&miner.api_address(), "POST /api/pause?seconds=8&lasting=true", "").unwrap();
    let end = serde_json::from_str::<Value>(&answer).unwrap()["until"].as_u64().unwrap();
    miner.status_when(|status| status["pause"] == json!({"until": end, "lasting": true}));
    drop(miner);

    let miner = rig.start();
    miner.status_when(|status| status["devices"][1]["paused_by_user"] == true);
    send_signal("KILL", miner.child_pid());
    miner.status_when(|status| status["restarts"] == 1);
    let status = wait_for_states(&miner, ["mining", "paused"]);
    assert!(std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() >= end, "it has ended early");
    assert_eq!(status["pause"], Value::Null);
}

#[test]
fn the_demo_takes_no_notice_of_a_lasting_pause() {
    let state = tempfile::tempdir().unwrap();
    let flag = format!("--state-dir {}", state.path().display());
    let mut miner = cpu_miner(&format!(
        "-a ethash -o 127.0.0.1:1 -u W --api-bind 0 --api-token {TOKEN} {flag}"
    ));
    miner.post("/api/pause?lasting=true");
    miner.status_when(|status| status["pause"]["lasting"] == true);
    miner.stop_with("TERM");
    finished(&mut warpick(&format!("demo -a ethash -d cpu {flag}")), 0);
    assert!(state.path().join("pauses.json").exists());
}
