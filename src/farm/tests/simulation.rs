//! Thirty days of sixteen faulty cards and two hostile pools, with the real client between.
//!
//! The farm's own times are stretched so that a step can be ten seconds. The network's are not.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::LocalSet;
use tokio::time::{Instant, sleep, timeout_at};

use super::fake::{Ailment, Farm, fake_hash};
use crate::farm::{Control, OnGpuError, Policy, Shares, State, Status, StopReason};
use crate::pow::{Hash256, Target, Work, parse_hex_u64};
use crate::stratum::{Client, Options, Pool};
use crate::testing::algorithm;
use crate::testing::net::{FakeNet, Host, Peer, header, notify};

const HOUR: Duration = Duration::from_secs(3600);
const STEP: Duration = Duration::from_secs(10);

/// What the pools saw.
#[derive(Default)]
struct Books {
    is_calm: bool,
    jobs: u64,
    seen: HashSet<(Hash256, u64)>,
    said_yes: u64,
    said_no: u64,
    /// Shares that were wrong or repeated. A panic in a pool's task would go unnoticed.
    offences: Vec<Value>,
}

fn height_of(job: u64) -> u64 {
    7000 + job / 2
}

async fn hostile_pool(mut peer: Peer, books: Arc<Mutex<Books>>) -> Option<()> {
    let prefix = format!("{:04x}", fastrand::u16(..));
    let target = Target::from_difficulty(f64::from(1 << fastrand::u32(27..30))).unwrap();
    let one_in = |n: u32| !books.lock().is_calm && fastrand::u32(..n) == 0;
    peer.greet(&prefix).await?;
    loop {
        let number = books.lock().jobs + 1;
        books.lock().jobs = number;
        peer.write(notify(number, height_of(number), target)).await?;
        match () {
            () if one_in(100) => return None,
            () if one_in(300) => return peer.stay_silent().await,
            () if one_in(300) => peer.write_raw(&[b'{'; 70_000]).await?,
            () if one_in(20) => {
                peer.write_raw(b"52ba\"]}\n{\"method\":\"mining.notify\",\"params\":[1]}\n").await?
            }
            () => {}
        }

        let next_job = Instant::now() + Duration::from_millis(fastrand::u64(1..120_000));
        while let Ok(request) = timeout_at(next_job, peer.read()).await {
            let Some(request) =
                Some(request?).filter(|request| request["method"] == "mining.submit")
            else {
                continue;
            };
            let text = |at: usize| request["params"][at].as_str().unwrap_or_default();
            let (job, nonce) = (text(1).parse().ok()?, parse_hex_u64(text(2)).ok()?);
            let truth = fake_hash(
                &Work::new(algorithm("kawpow"), height_of(job), header(job)).ok()?,
                nonce,
            );
            let is_sound = text(4).parse() == Ok(truth.mix_hash)
                && target.is_met_by(truth.final_hash)
                && text(2)[2..6] == prefix;
            if !(books.lock().seen.insert((header(job), nonce)) && is_sound) {
                books.lock().offences.push(request.clone());
            }
            let accepts = !one_in(50);
            if !one_in(200) {
                let answer = json!({"id": request["id"], "result": accepts});
                let times = 1 + usize::from(one_in(50));
                peer.write_raw(format!("{answer}\n").repeat(times).as_bytes()).await?;
                let books = &mut *books.lock();
                *(if accepts { &mut books.said_yes } else { &mut books.said_no }) += 1;
            }
        }
    }
}

fn audit(status: &Status, books: &Books) {
    for Shares { found, accepted, rejected, stale, invalid, unanswered, pending } in
        status.devices.iter().map(|d| d.shares)
    {
        assert_eq!(found, accepted + rejected + stale + invalid + unanswered + pending);
        assert!(pending < 10, "shares are piling up");
    }
    assert_eq!(books.offences, [] as [Value; 0]);
    assert!(status.shares.accepted <= books.said_yes && status.shares.rejected <= books.said_no);
    assert_eq!(status.rejections.other, status.shares.rejected);
}

async fn simulate() {
    let (net, books) = (Arc::new(FakeNet::default()), Arc::new(Mutex::new(Books::default())));
    let shared = books.clone();
    let hostile = Host::serving(move |peer| hostile_pool(peer, shared.clone()));
    let pools = ["a:1", "b:1"].map(|url| Pool::new(url, algorithm("kawpow")).unwrap());
    let policy = Policy {
        batch: 2 * STEP,
        hang: 6 * STEP,
        stuck: HOUR,
        first_retry: 3 * STEP,
        samples_per_second: 0.05,
        checked_samples_per_second: 0.02,
        tick: STEP,
        on_gpu_error: OnGpuError::SetAside,
        ..Policy::default()
    };
    let client = Client::start_with(pools.into(), Options::default(), net.clone());
    let farm = Farm::start(client, &[100; 16], policy, STEP);

    let ailments = [
        Ailment::Hangs,
        Ailment::Cheats,
        Ailment::WrongHashes,
        Ailment::DamagedDag,
        Ailment::Vanished,
        Ailment::Blocks,
    ];
    for _ in 0..30 * 24 * 6 {
        for address in ["a:1", "b:1"] {
            net.set(
                address,
                [Host::Refusing, Host::Dark, Host::Unresolved]
                    .get(fastrand::usize(..12))
                    .unwrap_or(&hostile)
                    .clone(),
            );
        }
        for card in &farm.cards {
            card.lock().ailment = ailments.get(fastrand::usize(..200)).copied().unwrap_or_default();
            card.lock().memory = (fastrand::u32(..200) == 0).then_some(1 << 20);
        }
        sleep(HOUR / 6).await;
        audit(&farm.handle.snapshot(), &books.lock());
    }

    // When the storm is over, everything works again.
    books.lock().is_calm = true;
    net.set("a:1", hostile);
    farm.cards.iter().for_each(|card| *card.lock() = Default::default());
    sleep(HOUR).await;
    let mut snapshots = farm.handle.status.clone();
    let all_mine = snapshots
        .wait_for(|s| s.pools[0].connected && s.devices.iter().all(|d| d.state == State::Mining));
    assert!(tokio::time::timeout(HOUR, all_mine).await.is_ok());

    farm.handle.controls.send(Control::Stop).await.unwrap();
    assert_eq!(farm.stop_reason.await.unwrap(), StopReason::Stopped);
    let (status, books) = (farm.handle.snapshot(), books.lock());
    audit(&status, &books);
    let Shares { accepted, rejected, stale, invalid, unanswered, pending, .. } = status.shares;
    println!(
        "{}; {} pool switches, {} epochs",
        status.shares, status.pool_switches, status.epoch_changes
    );
    assert!(
        accepted > 50_000 && rejected.min(stale).min(invalid).min(unanswered) > 100 && pending == 0
    );
    assert!(
        status.pool_switches > 100
            && status.epoch_changes >= 2
            && status.devices.iter().all(|device| device.faults > 10)
    );
    // Every share that a pool saw has a count, and every answer that it gave was heard or timed out.
    assert!(books.seen.len() as u64 <= accepted + rejected + unanswered);
    assert!(books.said_yes + books.said_no - accepted - rejected <= unanswered);
}

#[test]
fn every_share_is_accounted_for_over_thirty_days() {
    fastrand::seed(std::env::var("WARPICK_SEED").map_or(1, |seed| seed.parse().unwrap()));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    LocalSet::new().block_on(&runtime, simulate());
}
