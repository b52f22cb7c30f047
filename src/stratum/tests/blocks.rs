//! A solo block reaches its node, whatever happens to the connections.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::*;
use crate::sim::{Chain, Misbehaviour, Settings};
use crate::stratum::{GiveUp, Options};
use crate::testing::net::{FakeNet, Host, Peer};
use crate::testing::rig::{Rig, pool_settings, secs};

/// A rig that has a node's template, and finds a block only when it is told to.
async fn solo(name: &str) -> (Rig, Arc<Chain>) {
    let (node, chain) = Host::built_in(pool_settings(name));
    let mut rig = Rig::start(name, &[("http://a:1", node)]);
    rig.share_interval = None;
    rig.run_for(Duration::from_millis(1200)).await;
    (rig, chain)
}

#[tokio::test(start_paused = true)]
async fn a_block_is_offered_again_after_any_fault_of_its_connection() {
    use Misbehaviour::*;
    for name in ["kawpow", "ethash"] {
        for misbehaviour in [CutShares, IgnoreShares, HangUp, Silence, Busy] {
            let (mut rig, chain) = solo(name).await;
            chain.misbehave(Some(misbehaviour));
            rig.find_share(&rig.job.clone().unwrap());
            rig.run_for(secs(1)).await;
            chain.misbehave(None);
            rig.run_for(secs(30)).await;
            assert_eq!(chain.tally().accepted, 1, "{name}, {misbehaviour:?}");
            assert_eq!(rig.count(&Verdict::Accepted), 1);
            assert_eq!(rig.fates.len(), 1);
        }
    }
}

/// Gives this response to any HTTP request.
async fn respond(mut peer: Peer, status: u16, body: Value) -> Option<()> {
    sleep(Duration::from_millis(1)).await;
    let body = body.to_string();
    let head =
        format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}", body.len());
    peer.write_raw(format!("{head}\r\n\r\n{body}").as_bytes()).await?;
    sleep(secs(1)).await;
    None
}

/// A rig whose block has had this response for two seconds, and the node that it stands in for.
async fn block_answered_with(name: &str, status: u16, body: Value) -> (Rig, Host, Arc<Chain>) {
    let (node, chain) = Host::built_in(pool_settings(name));
    let net = Arc::new(FakeNet::default());
    net.set("a:1", node.clone());
    let paying_us = Pool { reward_address: Some("W".into()), ..pool("http://a:1", name) };
    let mut rig = Rig::start_with(vec![paying_us], Options::default(), net);
    rig.share_interval = None;
    rig.run_for(secs(1)).await;
    let template = rig.job.clone().unwrap();

    rig.net.set("a:1", Host::serving(move |peer| respond(peer, status, body.clone())));
    chain.misbehave(Some(Misbehaviour::HangUp));
    rig.run_for(secs(1)).await;
    rig.find_share(&template);
    rig.run_for(secs(2)).await;
    (rig, node, chain)
}

#[tokio::test(start_paused = true)]
async fn a_nodes_reason_against_a_block_is_a_verdict_even_if_it_sounds_like_trouble() {
    let reason = "bad-blk-length: size limits failed";
    let (rig, ..) = block_answered_with("kawpow", 200, json!({"id": 1, "result": reason})).await;
    assert_eq!(rig.count(&Verdict::Rejected(reason.into())), 1);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_stays_busy_is_quoted() {
    let busy = Host::serving(|peer| respond(peer, 503, "Work queue depth exceeded".into()));
    let mut rig = Rig::start("kawpow", &[("http://a:1", busy)]);
    rig.run_for(secs(20)).await;
    let problem = rig.client.standings.borrow()[0].last_problem.clone().unwrap();
    assert!(problem.to_string().contains("Work queue depth exceeded"), "{problem}");
}

#[tokio::test(start_paused = true)]
async fn json_that_is_not_the_nodes_verdict_does_not_end_a_blocks_delivery() {
    let crash = json!({"id": 1, "error": {"code": -32603, "message": "method handler crashed"}});
    let garbled = json!({"id": null, "error": {"code": -32700, "message": "Parse error"}});
    let cancelled = json!({"id": 1, "error": {"code": -32000, "message": "context canceled"}});
    for name in ["kawpow", "firopow"] {
        for (status, body) in [
            (502, json!({"error": "no healthy host"})),
            (429, json!({"message": "slow"})),
            (404, json!({"message": "no route"})),
            (200, json!({})),
            (200, crash.clone()),
            (500, json!({"error": "Something went wrong"})),
            (404, json!({"error": {"code": 404, "message": "Not Found"}})),
            (408, json!({"id": 1, "error": "slow client"})),
            (500, garbled.clone()),
            (200, cancelled.clone()),
        ] {
            let case = format!("{name}: {status} {body}");
            let (mut rig, node, chain) = block_answered_with(name, status, body).await;
            assert!(rig.fates.is_empty(), "{case}");

            rig.net.set("a:1", node);
            chain.misbehave(None);
            rig.run_for(secs(2)).await;
            assert_eq!(chain.tally().accepted, 1, "{case}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_block_goes_down_the_polling_connection_if_no_other_can_be_made() {
    for no_connection in [Host::Refusing, Host::Dark] {
        let (mut rig, chain) = solo("kawpow").await;
        rig.net.set("a:1", no_connection);
        rig.find_share(&rig.job.clone().unwrap());
        rig.run_for(secs(1)).await;
        assert_eq!(chain.tally().accepted, 1);
        assert_eq!(rig.logins.len(), 1);
        assert_eq!(rig.mining(), Some(0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_block_found_after_the_move_to_a_backup_still_goes_to_its_node() {
    let (node, chain) = Host::built_in(pool_settings("kawpow"));
    let backup = sound_pool("kawpow");
    let mut rig = Rig::start("kawpow", &[("http://a:1", node), ("b:1", backup)]);
    rig.share_interval = None;
    rig.run_for(secs(1)).await;
    let template = rig.job.clone().unwrap();

    chain.misbehave(Some(Misbehaviour::HangUp));
    assert!(rig.run_until(secs(10), |rig| rig.mining() == Some(1)).await);
    rig.find_share(&template);
    rig.run_for(secs(15)).await;
    chain.misbehave(None);
    rig.run_for(secs(5)).await;
    assert_eq!(chain.tally().accepted, 1);
    assert_eq!(rig.count(&Verdict::Accepted), 1);
}

#[tokio::test(start_paused = true)]
async fn a_block_is_given_up_once_the_chain_has_moved_on() {
    let (mut rig, chain) = solo("kawpow").await;
    chain.misbehave(Some(Misbehaviour::CutShares));
    rig.find_share(&rig.job.clone().unwrap());
    rig.run_for(secs(40)).await;
    assert!(rig.fates.is_empty());
    rig.run_for(secs(30)).await;
    assert_eq!(rig.count(&Verdict::Unanswered), 1);
}

#[tokio::test(start_paused = true)]
async fn a_block_that_is_handed_in_while_the_client_gives_up_gets_a_verdict_or_is_refused() {
    for seconds_later in [0, 3] {
        let (node, chain) = Host::built_in(pool_settings("kawpow"));
        let net = Arc::new(FakeNet::default());
        net.set("a:1", node);
        let options = Options { give_up: GiveUp::AfterLastPool, ..Options::default() };
        let mut rig = Rig::start_with(vec![pool("http://a:1", "kawpow")], options, net);
        rig.share_interval = None;
        rig.run_for(secs(1)).await;
        let template = rig.job.clone().unwrap();

        // The client does not stop at once, as it is still offering this one.
        chain.misbehave(Some(Misbehaviour::HangUp));
        rig.find_share(&template);
        assert!(rig.run_until(secs(1), |rig| rig.job.is_none()).await);
        rig.run_for(secs(seconds_later)).await;
        let is_taken = rig.client.submit(share(&template, 7));

        rig.run_for(secs(60)).await;
        assert!(matches!(rig.last_event, Some(Event::Exhausted)));
        assert_eq!(rig.fates.len(), 1 + usize::from(is_taken), "{seconds_later} s later");
    }
}

/// Each hour the node fails for up to ten minutes, and a block is found just then.
#[tokio::test(start_paused = true)]
async fn in_thirty_days_every_block_is_delivered_or_has_outlived_its_header() {
    use Misbehaviour::*;
    let settings =
        Settings { job_interval: secs(60), jobs_per_block: 10, ..pool_settings("kawpow") };
    let (node, chain) = Host::built_in(settings);
    let backup = sound_pool("kawpow");
    let net = Arc::new(FakeNet::default());
    net.set("a:1", node);
    net.set("b:1", backup);
    let mut pools = vec![pool("http://a:1", "kawpow"), pool("W@b:1", "kawpow")];
    // Two polls a second would take most of the test's time.
    pools[0].timeouts.poll = secs(20);
    let mut rig = Rig::start_with(pools, Options::default(), net);
    rig.share_interval = None;

    let mut still_wanted = 0;
    for hour in 1..=30 * 24 {
        rig.run_for(secs(3000)).await;
        assert_eq!(rig.mining(), Some(0));
        let template = rig.job.clone().unwrap();
        chain.misbehave(fastrand::choice([CutShares, IgnoreShares, HangUp, Silence, Busy]));
        rig.find_share(&template);
        rig.run_for(secs(fastrand::u64(1..=600))).await;
        chain.misbehave(None);

        // An offer that is being ignored takes one reply timeout to end.
        rig.run_for(secs(11)).await;
        if chain.is_live(&template) {
            still_wanted += 1;
            assert_eq!(rig.fates[hour - 1].verdict, Verdict::Accepted);
        }
        assert_eq!(rig.fates.len(), hour);
    }
    let delivered = rig.count(&Verdict::Accepted);
    println!("{delivered} of {} blocks were delivered; the rest outlived their headers", rig.found);
    assert!(still_wanted > 200);
    assert_eq!(chain.tally().accepted, delivered as u64);
}
