//! Pools that work just enough to look sound, and outages that end unevenly.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::*;
use crate::pow::Target;
use crate::sim::Misbehaviour;
use crate::testing::net::{Host, Peer, notify};
use crate::testing::rig::{Rig, pool_settings, secs};

fn with_backup(first: Host) -> Rig {
    Rig::start("kawpow", &[("a:1", first), ("b:1", sound_pool("kawpow"))])
}

async fn accepts_only_the_first_shares(mut peer: Peer) -> Option<()> {
    peer.greet("ab").await?;
    peer.write(notify(1, 1, Target::MAX)).await?;
    let mut shares = 0;
    loop {
        let request = peer.read().await?;
        shares += u32::from(request["method"] == "mining.submit");
        peer.write(json!({"id": request["id"], "result": shares <= 4})).await?;
    }
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_accepts_only_the_first_shares_of_each_login_is_left() {
    for milliseconds in [50, 1000] {
        let mut rig = with_backup(Host::serving(accepts_only_the_first_shares));
        rig.share_interval = Some(Duration::from_millis(milliseconds));
        assert!(rig.run_until(secs(45), |rig| rig.mining() == Some(1)).await);
        assert_eq!(rig.logins_at(0).len(), 2);
    }
}

/// Has work for `with_work`, then none for three seconds, and so on.
async fn has_gaps_in_its_work(mut peer: Peer, with_work: Duration) -> Option<()> {
    peer.greet("ab").await?;
    for number in 0.. {
        let mut job = notify(number, 1, Target::MAX);
        peer.write(job.clone()).await?;
        sleep(with_work).await;
        job["params"][1] = "no header".into();
        peer.write(job).await?;
        sleep(secs(3)).await;
    }
    None
}

#[tokio::test(start_paused = true)]
async fn short_gaps_in_a_pools_work_add_up_only_if_they_outweigh_the_work() {
    for (milliseconds, is_left) in [(200, true), (5000, false)] {
        let with_work = Duration::from_millis(milliseconds);
        let mut rig = with_backup(Host::serving(move |peer| has_gaps_in_its_work(peer, with_work)));
        rig.share_interval = None;
        assert_eq!(rig.run_until(secs(45), |rig| rig.mining() == Some(1)).await, is_left);
        assert_eq!(rig.logins.len() > 1, is_left);
    }
}

#[tokio::test(start_paused = true)]
async fn a_backup_that_comes_back_is_mined_within_one_reply_timeout() {
    for outage in [100, 107, 113, 121] {
        let mut rig = Rig::start("kawpow", &[("a:1", Host::Refusing), ("b:1", Host::Refusing)]);
        rig.run_for(secs(outage)).await;
        rig.net.set("b:1", sound_pool("kawpow"));
        assert!(rig.run_until(secs(10), |rig| rig.mining() == Some(1)).await, "after {outage} s");
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_first_address_is_not_tried_in_every_dialect() {
    let silent = Host::silent();
    let mut rig = Rig::start("ethash", &[("a:1", Host::Unresolved)]);
    rig.net.set_addresses("a:1", vec![silent, sound_pool("ethash")]);
    assert!(rig.run_until(secs(11), |rig| rig.job.is_some()).await);
}

/// Hangs up on any other greeting, without a word.
async fn speaks_only_eth_proxy(mut peer: Peer) -> Option<()> {
    let login = peer.read().await.filter(|login| login["method"] == "eth_submitLogin")?;
    peer.write(json!({"id": login["id"], "result": true})).await?;
    peer.write(json!({"id": 0, "result": work(1)})).await?;
    peer.stay_silent().await
}

#[tokio::test(start_paused = true)]
async fn a_server_that_has_changed_its_dialect_is_found_again() {
    let (before, chain) = Host::built_in(pool_settings("ethash"));
    let mut rig = Rig::start("ethash", &[("a:1", before)]);
    rig.share_interval = None;
    rig.run_for(secs(20)).await;

    chain.misbehave(Some(Misbehaviour::HangUp));
    rig.net.set("a:1", Host::serving(speaks_only_eth_proxy));
    assert!(rig.run_until(secs(300), |rig| rig.logins.len() == 2).await);
}

/// Sends its job, and only then reads the request that it cannot bear.
async fn hangs_up_on_extranonce_subscribe(mut peer: Peer) -> Option<()> {
    peer.greet("ab").await?;
    sleep(Duration::from_millis(20)).await;
    peer.write(notify(1, 1, Target::MAX)).await?;
    sleep(Duration::from_millis(20)).await;
    loop {
        let request = peer.read().await.filter(|request| request["method"] == "mining.submit")?;
        peer.write(json!({"id": request["id"], "result": true})).await?;
    }
}

#[tokio::test(start_paused = true)]
async fn a_method_that_ends_the_connection_is_dropped_even_if_a_job_comes_first() {
    let mut rig = Rig::start("kawpow", &[("a:1", Host::serving(hangs_up_on_extranonce_subscribe))]);
    rig.run_for(secs(60)).await;
    assert_eq!(rig.logins.len(), 3);
    assert!(rig.count(&Verdict::Accepted) > 30);
}
