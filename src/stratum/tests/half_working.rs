//! Pools that work just enough to look sound, and outages that end unevenly.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use serde_json::json;
use tokio::time::{sleep, timeout};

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

/// Sends a clean job with this target ten times a second.
async fn ends_each_job_at_once(mut peer: Peer, target: Target) -> Option<()> {
    peer.greet("ab").await?;
    for number in 0.. {
        peer.write(notify(number, 1, target)).await?;
        sleep(Duration::from_millis(100)).await;
    }
    None
}

#[tokio::test(start_paused = true)]
async fn a_pool_whose_jobs_end_before_their_shares_can_be_sent_is_left() {
    let mut rig = with_backup(Host::serving(|peer| ends_each_job_at_once(peer, Target::MAX)));
    rig.share_interval = None;
    for _ in 0..45 {
        let job = rig.job.clone();
        rig.run_for(secs(1)).await;
        if rig.mining() == Some(1) {
            return;
        }
        if let Some(job) = job {
            rig.find_share(&job);
        }
    }
    panic!("the pool is kept");
}

#[tokio::test(start_paused = true)]
async fn a_pool_whose_target_is_zero_is_left() {
    let zero = Target::from_compact(0);
    let mut rig = with_backup(Host::serving(move |peer| ends_each_job_at_once(peer, zero)));
    rig.share_interval = None;
    assert!(rig.run_until(secs(45), |rig| rig.mining() == Some(1)).await);
}

async fn accepts_every_share(mut peer: Peer) -> Option<()> {
    peer.greet("ab").await?;
    peer.write(notify(1, 1, Target::MAX)).await?;
    loop {
        let request = peer.read().await?;
        peer.write(json!({"id": request["id"], "result": true})).await?;
    }
}

#[tokio::test(start_paused = true)]
async fn the_only_pool_is_not_backed_off_from_if_it_pays_between_its_hang_ups() {
    let brief = Host::serving(|peer| timeout(secs(8), accepts_every_share(peer)));
    let mut rig = Rig::start("kawpow", &[("a:1", brief)]);
    rig.run_for(secs(1000)).await;
    assert!(rig.count(&Verdict::Accepted) > 800, "{}", rig.count(&Verdict::Accepted));
}

/// Turns every eth-proxy login away. It counts any other greeting, and hangs up on it.
async fn busy_eth_proxy(mut peer: Peer, unknown_methods: Arc<AtomicU32>) -> Option<()> {
    let request = peer.read().await?;
    if request["method"] != "eth_submitLogin" {
        unknown_methods.fetch_add(1, Relaxed);
        return None;
    }
    peer.write(json!({"id": request["id"], "error": {"code": -1, "message": "Server busy"}})).await
}

#[tokio::test(start_paused = true)]
async fn a_busy_pool_that_hangs_up_on_other_greetings_hears_too_few_of_them_to_ban_us() {
    let unknown_methods = Arc::new(AtomicU32::new(0));
    let counter = unknown_methods.clone();
    let busy = Host::serving(move |peer| busy_eth_proxy(peer, counter.clone()));
    let mut rig = Rig::start("ethash", &[("a:1", busy)]);
    rig.run_for(secs(3500)).await;
    assert!(unknown_methods.load(Relaxed) < 5, "{unknown_methods:?}");

    rig.net.set("a:1", Host::serving(speaks_only_eth_proxy));
    assert!(rig.run_until(secs(40), |rig| rig.job.is_some()).await);
}

/// Gives work when it is first asked, and pushes after that. It counts any further request for
/// work, and hangs up on it, after `last_words` if it has any.
async fn dislikes_polls(
    mut peer: Peer,
    last_words: Option<&str>,
    polls: Arc<AtomicU32>,
) -> Option<()> {
    for result in [json!(true), work(1)] {
        let request = peer.read().await?;
        peer.write(json!({"id": request["id"], "result": result})).await?;
    }
    for number in 2.. {
        if let Ok(poll) = timeout(secs(10), peer.read()).await {
            polls.fetch_add(1, Relaxed);
            return peer.write(json!({"id": poll?["id"], "error": last_words?})).await;
        }
        peer.write(json!({"id": 0, "result": work(number)})).await?;
    }
    None
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_hangs_up_on_polls_is_spared_them_on_later_connections() {
    for (last_words, expected) in [(Some("Method not found"), 1), (None, 2)] {
        let polls = Arc::new(AtomicU32::new(0));
        let counter = polls.clone();
        let host = Host::serving(move |peer| dislikes_polls(peer, last_words, counter.clone()));
        let mut rig = Rig::start("ethash", &[("stratum1+tcp://a:1", host)]);
        rig.share_interval = None;
        rig.run_for(secs(600)).await;
        assert_eq!(polls.load(Relaxed), expected, "{last_words:?}");
        assert_eq!(rig.mining(), Some(0));
    }
}
