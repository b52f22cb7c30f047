//! Two groups of devices in one miner, each with its own coin and its own pools.

use serde_json::Value;

use crate::harness::*;
use crate::mining::PATIENT;
use crate::reload::Miner;

fn accepted(status: &Value, group: usize) -> u64 {
    status["groups"][group]["shares"]["accepted"].as_u64().unwrap()
}

/// Waits until both groups have had more shares accepted than in `earlier`.
fn both_mine(miner: &Process, earlier: &Value) -> Value {
    miner.status_when(|status| {
        (0..2).all(|group| accepted(status, group) > accepted(earlier, group) + 3)
    })
}

#[test]
fn two_groups_mine_two_coins_and_the_failover_of_one_leaves_the_other_alone() {
    for mode in ["", "--no-watchdog"] {
        let (first_pool, first) = easy_pool("-a ethash");
        let (_backup_pool, backup) = easy_pool("-a ethash");
        let (mut other_pool, other) = easy_pool("-a kawpow");
        let file = format!(
            "user = 'W'\n\
             [[groups]]\nname = 'rvn'\ndevices = 'cpu'\nalgo = 'kawpow'\nurl = '{other}'\n\
             [[groups]]\nname = 'eth'\ndevices = 'cpu'\nalgo = 'ethash'\n\
             [[groups.pools]]\nurl = '{first}'\n[[groups.pools]]\nurl = '{backup}'\n"
        );
        let mut started = Miner::start(&file, &format!("{PATIENT} {mode}"));
        let miner = &mut started.process;
        let before = both_mine(miner, &miner.status());
        assert_eq!(before["groups"][0]["job"]["algorithm"], "kawpow");
        assert_eq!(before["groups"][1]["job"]["algorithm"], "ethash");
        assert_eq!(before["devices"][1]["group"], "eth");
        assert_eq!(before["shares"]["accepted"], accepted(&before, 0) + accepted(&before, 1));

        drop(first_pool);
        let failed_over = miner.status_when(|status| status["pools"][2]["connected"] == true);
        let after = both_mine(miner, &failed_over);
        assert_eq!(after["groups"][0]["pool_switches"], 0);
        assert_eq!(after["groups"][1]["pool_switches"], 1);
        let metrics = miner.get("/metrics");
        assert!(metrics.contains(r#"warpick_device_group{device="CPU1",group="eth"} 1"#));
        assert!(metrics.contains(r#"warpick_group_job_height{group="rvn"} 1"#), "{metrics}");

        miner.stop_with("TERM");
        other_pool.stop_with("TERM");
        assert_eq!(miner.log().matches(&format!("connected to stratum+tcp://{other}")).count(), 1);
        for lost in ["rejected", "stale", "invalid", "unanswered"] {
            assert_eq!(after["groups"][0]["shares"][lost], 0);
        }
        assert!(other_pool.json()["accepted"].as_u64() >= Some(accepted(&after, 0)));
    }
}

#[test]
fn a_restart_keeps_each_groups_choice_and_a_refused_login_stops_no_other_group() {
    let (_first_pool, first) = easy_pool("-a ethash");
    let (_second_pool, second) = easy_pool("-a ethash");
    let (_refusing_pool, refusing) = easy_pool("-a ethash --password other");
    let file = format!(
        "user = 'W'\nalgo = 'ethash'\ndevices = 'cpu,cpu'\nurl = '{refusing}'\n\
         [[groups]]\ndevices = 'cpu'\nurl = '{first}'\n[[groups.pools]]\nurl = '{second}'\n"
    );
    let started = Miner::start(&file, PATIENT);
    let miner = &started.process;
    miner.status_when(|status| status["pools"][0]["last_problem_kind"] == "login_refused");
    miner.post("/api/pools/2/prefer");
    miner.status_when(|status| status["pools"][2]["connected"] == true);

    send_signal("KILL", miner.child_pid());
    let restarted = miner.status_when(|status| status["restarts"] == 1);
    let after = miner.status_when(|status| accepted(status, 1) > accepted(&restarted, 1));
    assert_eq!(after["pools"][2]["connected"], true);
    assert_eq!(after["pools"][0]["first_choice"], true);
    assert_eq!(after["groups"][1]["pool_switches"], restarted["groups"][1]["pool_switches"]);
}
