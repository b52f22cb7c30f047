//! Conflux's dialect, in the node's form and in a pool's.

use serde_json::json;

use super::*;
use crate::pow::Hash256;
use crate::testing::net::header;

fn conflux() -> Script {
    let mut script =
        Script::new(pool("tcp://cfx:aa.rig1@node.example:32525", "octopus"), Dialect::Conflux);
    let greeting = script.sent().remove(0);
    assert_eq!(greeting["method"], "mining.subscribe");
    assert_eq!(greeting["params"], json!(["cfx:aa.rig1", "x"]));
    script.hear(json!({"id": greeting["id"], "jsonrpc": "2.0", "result": true}));
    script
}

fn notify(params: Value) -> Value {
    json!({"id": 17, "method": "mining.notify", "params": params})
}

fn job_at(height: Value) -> Value {
    notify(json!(["0xjob", height, format!("0x{}", header(1)), "0x100"]))
}

#[test]
fn the_dot_in_a_verbose_wallet_starts_no_workers_name() {
    let worker_in = |user| pool("h:1", "octopus").login(user, "x").worker_name();
    assert_eq!(worker_in("CFX:TYPE.USER:AA"), None);
    assert_eq!(worker_in("CFX:TYPE.USER:AA.rig1").as_deref(), Some("rig1"));
    assert_eq!(worker_in("cfx:aa.rig1").as_deref(), Some("rig1"));
}

#[test]
fn a_height_may_be_text_or_a_number_and_a_job_gets_no_answer() {
    for height in [json!("141557760"), json!(141_557_760)] {
        let mut script = conflux();
        let job = script.hear(job_at(height)).job().unwrap();
        assert_eq!(job.work.epoch.number, 270);
        assert!(script.sent().is_empty());
    }
}

#[test]
fn a_hash_that_equals_the_boundary_is_no_share() {
    let job = conflux().hear(job_at(json!(1))).job().unwrap();
    let hash = |hex: &str| format!("{hex:0>64}").parse::<Hash256>().unwrap();
    assert!(job.target.is_met_by(hash("ff")));
    assert!(!job.target.is_met_by(hash("100")));
}

#[test]
fn each_form_of_verdict_is_understood() {
    let rejected = |reason: &str| Verdict::Rejected(reason.into());
    for (result, expected) in [
        (json!([true]), Verdict::Accepted),
        (json!(true), Verdict::Accepted),
        (json!(false), rejected("no reason given")),
        (json!([false, "Solution for a stale job! worker_id = W"]), Verdict::Stale),
        (json!([false, "Problem already solved, nonce = 7"]), Verdict::Stale),
        (json!([false, "Incorrect Nonce!"]), rejected("Incorrect Nonce!")),
    ] {
        let mut script = conflux();
        let job = script.hear(job_at(json!(1))).job().unwrap();
        let request = script.submit(share(&job, 0x4c_91e3));
        let header = format!("0x{}", header(1));
        assert_eq!(
            request["params"],
            json!(["cfx:aa.rig1", "0xjob", "0x00000000004c91e3", header])
        );

        script.hear(json!({"id": request["id"], "jsonrpc": "2.0", "result": result}));
        assert_eq!(script.verdict(), Some(expected), "{result}");
    }
}

#[test]
fn a_bare_no_is_staleness_once_a_later_block_has_come() {
    let mut script = conflux();
    let job = script.hear(job_at(json!(1))).job().unwrap();
    let request = script.submit(share(&job, 7));
    script.hear(notify(json!(["0xnext", 2, format!("0x{}", header(2)), "0x100"]))).job().unwrap();
    script.hear(json!({"id": request["id"], "jsonrpc": "2.0", "result": false}));
    assert_eq!(script.verdict(), Some(Verdict::Stale));
}

#[test]
fn a_malformed_or_absurd_job_is_skipped_with_its_cause() {
    let header = format!("0x{}", header(1));
    for (params, cause) in [
        (json!(["j", "-1", header, "0x1"]), "no valid height"),
        (json!(["j", 1.5, header, "0x1"]), "no valid height"),
        (json!(["j", u64::MAX, header, "0x1"]), "beyond the largest epoch"),
        (json!(["j", 1, "0x12", "0x1"]), "its header is bad"),
        (json!(["j", 1, header, "0x0"]), "its boundary is zero"),
        (json!(["j", 1, header, format!("0x1{:064}", 0)]), "its boundary is bad"),
        (json!(["j", 1, header]), "it has no boundary"),
    ] {
        let mut script = conflux();
        assert!(script.hear(notify(params)).job().is_none());
        let problem = script.session.work_problem().unwrap().to_string();
        assert!(problem.contains(cause), "{problem}");
        assert!(script.hear(job_at(json!(1))).job().is_some());
    }
}
