//! Reading the config file again while mining, with the watchdog and without it.

use std::fs;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::harness::*;
use crate::stub_nvml::SettableRig;

/// A miner on the CPU, and its file.
pub struct Miner {
    pub process: Process,
    file: NamedTempFile,
}

impl Miner {
    pub fn start(text: &str, more: &str) -> Miner {
        Miner::start_by(warpick, text, more)
    }

    pub fn start_by(
        program: impl Fn(&str) -> std::process::Command,
        text: &str,
        more: &str,
    ) -> Miner {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        let mut command = program(&format!("--api-bind 0 --api-token {TOKEN} {more} -c"));
        Miner { process: Process::start(command.arg(file.path())), file }
    }

    /// In one step, so that a miner that watches the file never finds it half written.
    pub fn save(&self, text: &str) {
        let new = NamedTempFile::new().unwrap();
        fs::write(&new, text).unwrap();
        new.persist(self.file.path()).unwrap();
    }

    /// Through the API. Returns its answer.
    pub fn reload(&self, text: &str) -> Value {
        self.save(text);
        let address = self.process.api_address();
        serde_json::from_str(&http(&address, "POST /api/reload", "").unwrap()).unwrap()
    }

    /// Waits until the pool at this place is connected, and a few more shares have been accepted.
    fn mines_for(&self, place: usize, address: &str) -> Value {
        let connected = self.process.status_when(|status| {
            let pool = &status["pools"][place];
            pool["connected"] == true && pool["url"] == format!("stratum+tcp://{address}")
        });
        let accepted = |status: &Value| status["shares"]["accepted"].as_u64().unwrap();
        self.process.status_when(|status| accepted(status) > accepted(&connected) + 10)
    }
}

fn file_for(address: &str) -> String {
    format!("algo = 'ethash'\nuser = 'W'\n\n[[pools]]\nurl = '{address}'\n")
}

#[test]
fn a_new_pool_loses_no_share_and_a_broken_file_changes_nothing() {
    for mode in ["", "--no-watchdog"] {
        let (mut first_pool, first) = easy_pool("-a ethash");
        let (mut second_pool, second) = easy_pool("-a ethash");
        // A pool answers nothing while it builds its light cache.
        let arguments = format!("-d cpu --reply-timeout 100 {mode}");
        let mut miner = Miner::start(&file_for(&first), &arguments);
        miner.mines_for(0, &first);
        let farm_pid = miner.process.farm_pid();

        miner.save(&file_for(&second).replace("'W'", "'W"));
        send_signal("USR1", miner.process.pid());
        let error = miner.process.says("nothing is reloaded, and mining goes on: ", 1);
        assert!(error.contains(":2:10: "), "{error}");
        miner.mines_for(0, &first);

        miner.save(&format!("tui = true\n{}", file_for(&second)));
        // As `pkill -USR1 warpick` does.
        send_signal("USR1", farm_pid);
        send_signal("USR1", miner.process.pid());
        assert!(miner.process.says("reloaded: the pools are now ", 1).ends_with(&second));
        miner.process.says("the change to tui needs a restart", 1);
        let status = miner.mines_for(0, &second);
        assert_eq!(status["pool_switches"], 1);
        assert_eq!(miner.process.farm_pid(), farm_pid);

        // A stop waits only briefly for verdicts, which a busy machine may not give in time.
        miner.process.post("/api/pause");
        miner.process.status_when(|status| {
            status["devices"][0]["state"] == "paused" && status["shares"]["pending"] == 0
        });
        miner.process.stop_with("TERM");
        first_pool.stop_with("TERM");
        second_pool.stop_with("TERM");
        let tallies = [first_pool.json(), second_pool.json()];
        let accepted: u64 = tallies.iter().map(|tally| tally["accepted"].as_u64().unwrap()).sum();
        let summary =
            format!(": {accepted} accepted, 0 rejected, 0 stale, 0 invalid, 0 unanswered");
        let log = miner.process.log();
        assert!(miner.process.says("stopped after", 1).contains(&summary), "{summary}\n{log}");
        assert_eq!(log.matches("the light cache of epoch").count(), 1, "{log}");
    }
}

#[test]
fn the_api_tells_what_has_changed_and_a_restart_keeps_that() {
    let (_first_pool, first) = easy_pool("-a ethash");
    let (_second_pool, second) = easy_pool("-a ethash");
    let miner = Miner::start(&format!("devices = 'cpu'\n{}", file_for(&first)), "");
    miner.mines_for(0, &first);

    let edited = format!("devices = 'cpu,cpu'\n{}", file_for(&second));
    let changed = [format!("the pools are now stratum+tcp://{second}")];
    let expected =
        json!({"ok": true, "reloads": 1, "changed": changed, "needs_restart": ["devices"]});
    assert_eq!(miner.reload(&edited), expected);
    assert!(miner.reload("algo = ")["error"].as_str().unwrap().contains(":1:8: "));

    send_signal("KILL", miner.process.child_pid());
    miner.process.status_when(|status| status["restarts"] == 1);
    let status = miner.mines_for(0, &second);
    assert_eq!(status["devices"].as_array().unwrap().len(), 1);
}

#[test]
fn the_old_pool_is_mined_until_the_new_one_has_work_and_the_health_says_so() {
    let (_first_pool, first) = easy_pool("-a ethash");
    let miner = Miner::start(&file_for(&first), "-d cpu");
    miner.mines_for(0, &first);
    let accepted = |status: &Value| status["shares"]["accepted"].as_u64().unwrap();

    let port = free_port();
    let mistyped = format!("127.0.0.1:{port}");
    assert_eq!(miner.reload(&file_for(&mistyped))["ok"], true);
    let reloaded = miner.process.reports(&format!("Still mining for {first}"));
    miner.process.status_when(|status| accepted(status) > accepted(&reloaded) + 10);

    send_signal("KILL", miner.process.child_pid());
    let restarted = miner.process.status_when(|status| status["restarts"] == 1);
    miner.process.status_when(|status| accepted(status) > accepted(&restarted) + 10);

    let arguments = format!("pool -a ethash --height 1 --difficulty 10 --listen {port}");
    let _second_pool = Process::start(&mut warpick(&arguments));
    miner.mines_for(0, &mistyped);
    assert!(!miner.process.problems().contains("Still mining"));
}

#[test]
fn the_preferred_pool_stays_preferred_when_a_backup_is_added() {
    let (_first_pool, first) = easy_pool("-a ethash");
    let (_second_pool, second) = easy_pool("-a ethash");
    let two_pools = format!("{}[[pools]]\nurl = '{second}'\n", file_for(&first));
    let miner = Miner::start(&two_pools, "-d cpu");
    miner.mines_for(0, &first);
    miner.process.post("/api/pools/1/prefer");
    miner.mines_for(1, &second);

    miner.reload(&format!("{two_pools}[[pools]]\nurl = '127.0.0.1:{}'", free_port()));
    miner.process.status_when(|status| status["pools"][2].is_object());
    assert_eq!(miner.mines_for(1, &second)["pool_switches"], 1);
}

#[test]
fn saving_the_file_reloads_it_if_that_is_asked_for() {
    let (_first_pool, first) = easy_pool("-a ethash");
    let (_second_pool, second) = easy_pool("-a ethash");
    let watching = Miner::start(&file_for(&first), "-d cpu --watch-config");
    let other = Miner::start(&file_for(&first), "-d cpu --intensity 10");
    for miner in [&other, &watching] {
        miner.process.says("share accepted", 1);
        miner.save(&file_for(&second));
    }
    watching.process.says("reloaded", 1);
    watching.mines_for(0, &second);
    assert_eq!(watching.process.log().matches("reloaded").count(), 1);
    assert!(!other.process.log().contains("reloaded"));
}

#[test]
fn a_card_takes_new_settings_and_keeps_its_dag_and_one_out_of_range_changes_nothing() {
    let (_first_pool, first) = pool("-a ethash --height 1 --job-interval 1000");
    let (_second_pool, second) = pool("-a ethash --height 1 --job-interval 1000");
    let rig = SettableRig::new(2);
    let file = |watts: &str, address: &str| format!("pl = '{watts}'\n{}", file_for(address));
    let more = "--variant flight4x4 --keep-epochs 1";
    let mut miner = Miner::start_by(|line| rig.warpick(line), &file("150,_", &first), more);
    let verified = |status: &Value| status["devices"][1]["verified"].as_u64().unwrap_or(0);
    miner.process.status_when(|status| verified(status) > 0);

    let refusal = miner.reload(&file("120,9000", &second));
    assert!(refusal["error"].as_str().unwrap().starts_with("GPU1: --pl 9000"), "{refusal}");
    assert_eq!(rig.changed(0), ["power-limit 150000"]);
    assert_eq!(miner.process.status()["pools"][0]["url"], format!("stratum+tcp://{first}"));

    assert_eq!(miner.reload(&file("_,120", &second))["ok"], true);
    rig.wait_until_changed(0, &[]);
    rig.wait_until_changed(1, &["power-limit 120000"]);
    let moved = miner.process.status_when(|status| status["pool_switches"] == 1);
    miner.process.status_when(|status| verified(status) > verified(&moved) + 1);
    miner.process.stop_with("TERM");
    rig.wait_until_changed(1, &[]);
    let log = miner.process.log();
    assert_eq!(log.matches("GPU1 built the ").count(), 1, "{log}");
}

#[test]
fn a_card_that_lacks_a_new_setting_mines_on_with_the_others() {
    let (_pool, address) = pool("-a ethash --height 1 --job-interval 1000");
    let rig = SettableRig::new(1);
    rig.stub.set("refuse-core-lock-0", "3");
    let file = |settings: &str| format!("{settings}\n{}", file_for(&address));
    let miner = Miner::start_by(|line| rig.warpick(line), &file("pl = 150"), "--variant flight4x4");
    miner.process.status_when(|status| status["devices"][0]["state"] == "mining");

    miner.reload(&file("pl = 120\nlock_cclock = 1200"));
    miner.process.says("GPU0: cannot set its core lock", 1);
    let status = miner.process.status_when(|status| {
        let settings = &status["devices"][0]["settings"];
        settings["problem"].is_string() && settings["power_limit_watts"] == 120
    });
    assert_eq!(status["devices"][0]["faults"], 0);
    assert_eq!(rig.changed(0), ["power-limit 120000"]);
}

#[test]
fn an_offset_that_a_reload_has_raised_is_stepped_down_at_the_first_crash() {
    let (_pool, address) = pool("-a ethash --height 1 --job-interval 1000");
    let rig = SettableRig::new(1);
    let file = |mhz: i32| format!("cclock = {mhz}\n{}", file_for(&address));
    let miner = Miner::start_by(|line| rig.warpick(line), &file(-100), "--variant flight4x4");
    rig.wait_until_changed(0, &["core-offset -100"]);
    miner.reload(&file(200));
    rig.wait_until_changed(0, &["core-offset 200"]);

    send_signal("ABRT", miner.process.child_pid());
    rig.wait_until_changed(0, &["core-offset 150"]);
}
