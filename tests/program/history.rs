//! `/api/history` and the health verdict, in the watchdog and without one.

use serde_json::Value;

use crate::harness::*;

fn history(miner: &Process) -> Value {
    serde_json::from_str(&miner.get("/api/history")).unwrap()
}

fn history_when(miner: &Process, condition: impl Fn(&Value) -> bool) -> Value {
    until(|| format!("a change in {}", history(miner)), || Some(history(miner)).filter(&condition))
}

fn column<'a>(history: &'a Value, name: &str) -> &'a [Value] {
    history[name].as_array().unwrap()
}

fn points_with_a_rate(history: &Value) -> usize {
    column(history, "hashrate").iter().filter(|rate| rate.is_number()).count()
}

#[test]
fn the_history_survives_kill_9_of_the_mining_process() {
    let (_pool, address) = easy_pool("-a ethash");
    let miner = cpu_miner(&format!("-a ethash -o {address} -u W --intensity 20 --api-bind 0"));
    let before = history_when(&miner, |history| points_with_a_rate(history) >= 2);
    send_signal("KILL", miner.child_pid());
    miner.status_when(|status| status["restarts"] == 1 && status["health"]["level"] == "ok");

    let after = history(&miner);
    // The last point was still under way.
    let finished = column(&before, "time").len() - 1;
    for name in ["time", "hashrate", "accepted"] {
        assert_eq!(column(&after, name)[..finished], column(&before, name)[..finished], "{name}");
    }
    assert_eq!(after["events"][0]["kind"], "start");
    assert_eq!(after["events"][1]["kind"], "restart");
    assert!(after["events"][1]["text"].as_str().unwrap().contains("SIGKILL"));
}

#[test]
fn one_verdict_names_the_cause_of_a_failover_in_the_status_the_health_check_and_the_log() {
    let (first, address) = easy_pool("-a ethash --message hello");
    let (_backup, backup) = easy_pool("-a ethash");
    let miner = cpu_miner(&format!(
        "-a ethash -o {address} -o {backup} -u W.rig7 --intensity 20 --api-bind 0 --no-watchdog \
         --report-interval 1"
    ));
    let well = miner.status_when(|status| status["health"]["summary"] == "All is well");
    assert_eq!(well["worker"], "rig7");
    assert_eq!(well["message"], "hello");

    drop(first);
    let verdict = format!("Mining for the backup {backup}, because {address} failed: ");
    let failed_over = miner
        .status_when(|status| status["health"]["summary"].as_str().unwrap().starts_with(&verdict));
    assert_eq!(failed_over["health"]["level"], "warning");
    assert_eq!(failed_over["message"], Value::Null, "that was the other pool's");
    miner.says(&format!("health warning: {verdict}"), 1);
    let check = miner.get("/health");
    assert!(check.contains(r#""ok":true"#) && check.contains(&verdict), "{check}");

    let events = history(&miner)["events"].to_string();
    assert!(
        events.contains(&format!("Changed to the backup {backup}, because {address} failed: ")),
        "{events}"
    );
}
