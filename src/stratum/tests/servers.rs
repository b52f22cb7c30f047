//! Real servers' habits, each read as it is meant.

use std::sync::Mutex;

use serde_json::json;

use super::*;
use crate::pow::Target;
use crate::sim::{Chain, Misbehaviour, ServerDialect, Settings};
use crate::stratum::Options;
use crate::testing::net::{FakeNet, Host, Peer, header, notify};
use crate::testing::rig::{Rig, pool_settings, secs};

/// Mines for five minutes, in which the pool must accept every share on one connection.
async fn mines(name: &str, dialect: ServerDialect, habit: Misbehaviour) -> Arc<Chain> {
    let settings = Settings { dialect: Some(dialect), ..pool_settings(name) };
    let (host, chain) = Host::built_in(settings);
    chain.misbehave(Some(habit));
    let mut rig = Rig::start(name, &[("a:1", host)]);
    assert!(rig.run_until(secs(1), |rig| rig.job.is_some()).await, "{dialect:?}");
    let first = rig.job.clone().unwrap();
    assert!((first.target.difficulty() / 1e6 - 1.0).abs() < 1e-3, "{dialect:?}");

    rig.run_for(secs(300)).await;
    // A poll can miss a new block by a second.
    assert!(rig.count(&Verdict::Stale) < 15, "{dialect:?}");
    assert!(rig.count(&Verdict::Accepted) > 250, "{dialect:?}");
    assert_eq!(chain.tally().rejected, 0, "{dialect:?}");
    assert_eq!(rig.logins.len(), 1, "{dialect:?}");
    chain
}

#[tokio::test(start_paused = true)]
async fn zano_pools_accept_with_a_status() {
    mines("progpowz", ServerDialect::EthProxy, Misbehaviour::StatusOk).await;
}

#[tokio::test(start_paused = true)]
async fn work_under_id_0_settles_the_request_for_it() {
    mines("ethash", ServerDialect::EthProxy, Misbehaviour::IdZero).await;
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_pushes_nothing_is_polled() {
    mines("ethash", ServerDialect::EthProxy, Misbehaviour::NoPush).await;
}

#[tokio::test(start_paused = true)]
async fn a_job_waits_for_its_nonce_prefix_and_its_difficulty() {
    mines("kawpow", ServerDialect::KawPow, Misbehaviour::JobFirst).await;
    mines("ethash", ServerDialect::EthereumStratum1, Misbehaviour::JobFirst).await;
    mines("ethash", ServerDialect::EthereumStratum2, Misbehaviour::JobFirst).await;
}

#[tokio::test(start_paused = true)]
async fn a_job_whose_seed_is_an_epoch_behind_is_mined_by_its_height() {
    mines("kawpow", ServerDialect::KawPow, Misbehaviour::OldSeed).await;
}

/// Speaks as open-etc-pool does, hanging up after every error, and notes each unknown method.
async fn strict_eth_proxy(
    mut peer: Peer,
    has_work: bool,
    unknown_methods: Arc<Mutex<Vec<Value>>>,
) -> Option<()> {
    loop {
        let request = peer.read().await?;
        let id = &request["id"];
        let error = match request["method"].as_str()? {
            "eth_submitLogin" if request["params"][0] == "W" => {
                peer.write(json!({"id": id, "result": true})).await?;
                continue;
            }
            "eth_getWork" if has_work => {
                peer.write(json!({"id": id, "result": work(1)})).await?;
                continue;
            }
            "eth_submitLogin" => json!({"code": -1, "message": "Invalid login"}),
            "eth_getWork" => json!({"code": 0, "message": "Work not ready"}),
            _ => {
                unknown_methods.lock().unwrap().push(request["method"].clone());
                json!({"code": -3, "message": "Method not found"})
            }
        };
        return peer.write(json!({"id": id, "result": null, "error": error})).await;
    }
}

fn at_strict_eth_proxy(user: &str, has_work: bool) -> (Rig, Arc<Mutex<Vec<Value>>>) {
    let unknown_methods = Arc::new(Mutex::new(Vec::new()));
    let noted = unknown_methods.clone();
    let net = Arc::new(FakeNet::default());
    net.set("a:1", Host::serving(move |peer| strict_eth_proxy(peer, has_work, noted.clone())));
    let pool = Pool { report_hashrate: true, ..pool("a:1", "ethash").login(user, "x") };
    let mut rig = Rig::start_with(vec![pool], Options::default(), net);
    rig.share_interval = None;
    (rig, unknown_methods)
}

#[tokio::test(start_paused = true)]
async fn a_pool_with_no_work_hears_one_wrong_greeting() {
    let (mut rig, unknown_methods) = at_strict_eth_proxy("W", false);
    rig.run_for(secs(7200)).await;
    assert_eq!(*unknown_methods.lock().unwrap(), ["mining.subscribe"]);
}

#[tokio::test(start_paused = true)]
async fn the_dialect_from_before_a_restart_needs_no_search() {
    let net = Arc::new(FakeNet::default());
    net.set("a:1", Host::serving(|peer| strict_eth_proxy(peer, true, Arc::default())));
    let pool = Pool { last_dialect: Some(Dialect::EthProxy), ..pool("W@a:1", "ethash") };
    let mut rig = Rig::start_with(vec![pool], Options::default(), net);
    assert!(rig.run_until(secs(1), |rig| rig.job.is_some()).await);
    assert_eq!(rig.net.dial_count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_refused_method_is_not_sent_again() {
    let (mut rig, unknown_methods) = at_strict_eth_proxy("W", true);
    for _ in 0..10 {
        rig.run_for(secs(60)).await;
        assert!(rig.client.commands.try_send(crate::stratum::Command::Hashrate(1)).is_ok());
    }
    assert_eq!(*unknown_methods.lock().unwrap(), ["mining.subscribe", "eth_submitHashrate"]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_login_with_a_worker_in_it_names_the_flag_for_that() {
    let (mut rig, unknown_methods) = at_strict_eth_proxy("W.rig1", true);
    rig.run_for(secs(60)).await;
    let Some(Event::Refused(reason)) = rig.last_event else { panic!("it is not refused") };
    assert!(reason.contains("Invalid login") && reason.contains("-w rig1"), "{reason}");
    assert_eq!(*unknown_methods.lock().unwrap(), ["mining.subscribe"]);
}

#[test]
fn a_workers_name_is_sent_once() {
    let named_twice = || {
        let pool = pool("h:1", "ethash").login("account.rig1", "x");
        Pool { worker: Some("rig1".into()), ..pool }
    };
    let mut stratum = Script::new(named_twice(), Dialect::KawPow);
    stratum.hear(json!({"id": 1, "result": [null, "ab"]}));
    assert_eq!(stratum.sent()[1]["params"][0], "account.rig1");

    let login = &Script::new(named_twice(), Dialect::EthProxy).sent()[0];
    assert_eq!(login["params"][0], "account");
    assert_eq!(login["worker"], "rig1");
}

/// The verdict on a share that gets this answer.
fn verdict_for(mut answer: Value) -> Verdict {
    let mut script = kawpow();
    let job = script.hear(notify(1, 5, Target::MAX)).job().unwrap();
    answer["id"] = script.submit(share(&job, 1))["id"].clone();
    script.hear(&answer).verdict().unwrap_or_else(|| panic!("no verdict for {answer}"))
}

#[test]
fn staleness_is_known_in_each_servers_words() {
    for words in [
        "Block header hash not found in block data",
        "wrong work",
        "invalid jobid",
        "Invalid job id",
        "Block expired",
        "nojob",
        "Job not found",
        "Unknown job",
        "job_id is outdated",
        "stale-prevblk",
        "job id is invalid",
        "Cannot find job",
        "jobnotfound",
        "Job id mismatch",
        "Share for old block",
        "share is for the previous block",
        "work is out of date",
        "job timed out",
        "Unknown block template",
    ] {
        assert_eq!(verdict_for(json!({"error": [20, words]})), Verdict::Stale, "{words}");
        assert_eq!(verdict_for(json!({"result": words})), Verdict::Stale, "{words}");
        assert_eq!(verdict_for(json!({"result": [words]})), Verdict::Stale, "{words}");
        let inside = json!({"result": {"status": "error", "reason": words}});
        assert_eq!(verdict_for(inside), Verdict::Stale, "{words}");
        let beside = json!({"result": false, "reject-reason": words});
        assert_eq!(verdict_for(beside), Verdict::Stale, "{words}");
    }
    for words in [
        "Low difficulty share",
        "invalid nonce",
        "Duplicate share",
        "Unknown worker",
        "wrong worker",
    ] {
        assert_eq!(verdict_for(json!({"error": [20, words]})), Verdict::Rejected(words.into()));
    }
}

#[test]
fn acceptance_is_known_in_each_servers_words() {
    for result in [
        json!({"status": "OK"}),
        json!({"status": "accepted"}),
        json!({"accepted": true}),
        json!("ok"),
        json!(["OK"]),
        json!([true]),
        json!(1),
        json!({"result": true}),
        json!({"success": true}),
        json!("Block accepted"),
    ] {
        assert_eq!(verdict_for(json!({"result": result})), Verdict::Accepted, "{result}");
    }
    let empty = [json!([]), json!(""), json!({}), json!(0), json!([0, "", null])];
    let spelt_out = ["OK", "success", "No error"].map(|words| json!({"code": 0, "message": words}));
    for no_error in empty.into_iter().chain(spelt_out) {
        assert_eq!(verdict_for(json!({"result": true, "error": no_error})), Verdict::Accepted);
    }
    for result in [json!({"status": "not ok"}), json!([false, "not ok"]), json!("not ok")] {
        assert_eq!(verdict_for(json!({"result": result})), Verdict::Rejected("not ok".into()));
    }
}

#[test]
fn an_answer_may_repeat_the_method() {
    assert_eq!(verdict_for(json!({"method": "mining.submit", "result": true})), Verdict::Accepted);
    let late = json!({"method": "mining.submit", "error": [21, "Job not found"]});
    assert_eq!(verdict_for(late), Verdict::Stale);
}

#[test]
fn an_error_with_no_id_is_the_oldest_shares_unless_it_is_about_a_method() {
    let low = "Low difficulty share";
    for (words, verdict) in [(low, Some(Verdict::Rejected(low.into()))), ("Method not found", None)]
    {
        let mut script = kawpow();
        let job = script.hear(notify(1, 5, Target::MAX)).job().unwrap();
        script.submit(share(&job, 1));
        assert_eq!(script.hear(json!({"id": null, "error": [20, words]})).verdict(), verdict);
    }
}

#[tokio::test(start_paused = true)]
async fn a_port_for_another_algorithm_hears_too_few_unknown_methods_to_ban_us() {
    let unknown_methods = Arc::new(Mutex::new(Vec::new()));
    let noted = unknown_methods.clone();
    let host = Host::serving(move |peer| strict_eth_proxy(peer, true, noted.clone()));
    let mut rig = Rig::start("kawpow", &[("a:1", host)]);
    rig.run_for(secs(3600)).await;
    assert_eq!(unknown_methods.lock().unwrap().len(), 3);
    rig.run_for(secs(3600)).await;
    assert_eq!(unknown_methods.lock().unwrap().len(), 4);
}

#[test]
fn a_job_is_taken_from_any_message() {
    let mut eth_proxy = Script::new(pool("tcp://W@h:1", "ethash"), Dialect::EthProxy);
    let messages = [
        json!({"id": 1, "result": work(1)}),
        json!({"id": "push", "result": work(2)}),
        json!({"id": 7, "method": "eth_getWork", "params": work(3)}),
    ];
    for (number, message) in (1..).zip(messages) {
        assert_eq!(eth_proxy.hear(message).job().unwrap().work.header, header(number));
    }

    let mut node = Script::new(pool("http://h", "ethash"), Dialect::Getwork);
    assert!(node.hear(json!({"id": 0, "result": work(1)})).job().is_some());

    let params = &notify(1, 5, Target::MAX)["params"];
    assert!(kawpow().hear(json!({"id": 0, "result": params})).job().is_some());
}

#[test]
fn a_pool_that_answers_the_login_under_id_0_may_answer_shares_so_too() {
    for (login_id, verdict) in [(0, Some(Verdict::Accepted)), (1, None)] {
        let mut script = Script::new(pool("tcp://W@h:1", "ethash"), Dialect::EthProxy);
        script.hear(json!({"id": login_id, "result": true}));
        let job = script.hear(json!({"id": 0, "result": work(1)})).job().unwrap();
        script.submit(share(&job, 1));
        assert_eq!(script.hear(json!({"id": 0, "result": true})).verdict(), verdict);
    }
}

#[test]
fn a_pool_is_polled_only_until_it_is_seen_to_push() {
    let mut script = Script::new(pool("tcp://W@h:1", "ethash"), Dialect::EthProxy);
    script.hear(json!({"id": 1, "result": true})).hear(json!({"id": 2, "result": work(1)}));
    assert!(script.session.deadline() < script.now + secs(1));
    script.hear(json!({"id": 0, "result": work(2)}));
    assert_eq!(script.session.deadline(), script.now + secs(30));
}

#[test]
fn a_nonce_prefix_that_overtakes_an_answer_without_one_is_kept() {
    let mut script = Script::new(pool("tcp://W@h:1", "kawpow"), Dialect::KawPow);
    script.hear(json!({"method": "mining.set_extranonce", "params": ["ab"]}));
    script.hear(json!({"id": 1, "result": true})).hear(json!({"id": 2, "result": true}));
    let job = script.hear(notify(1, 5, Target::MAX)).job().unwrap();
    assert_eq!(*job.nonces().start(), 0xab << 56);
}

#[test]
fn a_clean_job_in_another_coins_layout_ends_the_earlier_ones() {
    let mut script = kawpow();
    script.hear(notify(1, 5, Target::MAX));
    let bitcoin = json!(["2", header(2).to_string(), "01", "ff", [], "20", "1d00ffff", "5f", true]);
    script.hear(json!({"method": "mining.notify", "params": bitcoin}));
    assert!(script.session.job().is_none());
}
