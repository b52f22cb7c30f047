//! Thirty days of sixteen faulty cards and two hostile pools, with the real client between.
//!
//! The farm's own times are stretched so that a step can be ten seconds. The network's are not.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::fake::{Ailment, Farm, fake_hash, on_paused_clock};
use crate::farm::{Control, OnGpuError, Policy, Shares, State, Status, StopReason};
use crate::pow::{Hash256, Target, Work, parse_hex_u64};
use crate::stratum::{Client, Options, Pool};
use crate::testing::algorithm;
use crate::testing::net::{FakeNet, Host, Peer, header, notify};

const HOUR: Duration = Duration::from_secs(3600);
const STEP: Duration = Duration::from_secs(10);
const ADDRESSES: [&str; 2] = ["a:1", "b:1"];

/// What the pools saw, and did.
#[derive(Default)]
struct PoolLog {
    /// The pools have stopped being hostile.
    is_calm: bool,
    jobs: u64,
    seen: HashSet<(Hash256, u64)>,
    accepted: u64,
    rejected: u64,
    /// Shares that were wrong or repeated. A panic in a pool's task would go unnoticed.
    bad_shares: Vec<Value>,
}

/// A hostile pool's end of one connection.
struct HostilePool {
    peer: Peer,
    log: Arc<Mutex<PoolLog>>,
    prefix: String,
    target: Target,
}

fn height_of(job: u64) -> u64 {
    7000 + job / 2
}

impl HostilePool {
    async fn serve(peer: Peer, log: Arc<Mutex<PoolLog>>) -> Option<()> {
        let prefix = format!("{:04x}", fastrand::u16(..));
        let target = Target::from_difficulty(f64::from(1 << fastrand::u32(27..30))).unwrap();
        let mut pool = HostilePool { peer, log, prefix, target };
        pool.peer.greet(&pool.prefix).await?;
        loop {
            pool.send_job().await?;
            pool.perhaps_fail().await?;
            let next_job = Instant::now() + Duration::from_millis(fastrand::u64(1..120_000));
            while let Ok(request) = timeout_at(next_job, pool.peer.read()).await {
                let request = request?;
                if request["method"] == "mining.submit" {
                    pool.check(&request);
                    pool.answer(&request).await?;
                }
            }
        }
    }

    fn one_in(&self, times: u32) -> bool {
        !self.log.lock().is_calm && fastrand::u32(..times) == 0
    }

    async fn send_job(&mut self) -> Option<()> {
        self.log.lock().jobs += 1;
        let number = self.log.lock().jobs;
        self.peer.write(notify(number, height_of(number), self.target)).await
    }

    /// `None` hangs up.
    async fn perhaps_fail(&mut self) -> Option<()> {
        if self.one_in(100) {
            None
        } else if self.one_in(300) {
            self.peer.stay_silent().await
        } else if self.one_in(300) {
            self.peer.write_raw(&[b'{'; 70_000]).await
        } else if self.one_in(20) {
            self.peer.write_raw(b"52ba\"]}\n{\"method\":\"mining.notify\",\"params\":[1]}\n").await
        } else {
            Some(())
        }
    }

    fn check(&self, request: &Value) {
        let text = |at: usize| request["params"][at].as_str().unwrap_or_default();
        let job = text(1).parse().unwrap_or(0);
        let nonce = parse_hex_u64(text(2)).unwrap_or(0);
        let work = Work::new(algorithm("kawpow"), height_of(job), header(job)).unwrap();
        let truth = fake_hash(&work, nonce);
        let is_sound = text(4).parse() == Ok(truth.mix_hash)
            && self.target.is_met_by(truth.final_hash)
            && text(2).starts_with(&format!("0x{}", self.prefix));

        let mut log = self.log.lock();
        let is_new = log.seen.insert((header(job), nonce));
        if !(is_new && is_sound) {
            log.bad_shares.push(request.clone());
        }
    }

    /// Now and then it rejects a share, answers twice, or does not answer.
    async fn answer(&mut self, request: &Value) -> Option<()> {
        if self.one_in(200) {
            return Some(());
        }
        let accepts = !self.one_in(50);
        let answer = json!({"id": request["id"], "result": accepts});
        let times = if self.one_in(50) { 2 } else { 1 };
        self.peer.write_raw(format!("{answer}\n").repeat(times).as_bytes()).await?;

        let mut log = self.log.lock();
        if accepts {
            log.accepted += 1;
        } else {
            log.rejected += 1;
        }
        Some(())
    }
}

fn audit(status: &Status, log: &PoolLog) {
    for device in &status.devices {
        let Shares { found, accepted, rejected, stale, invalid, unanswered, pending } =
            device.shares;
        assert_eq!(found, accepted + rejected + stale + invalid + unanswered + pending);
        assert!(pending < 10, "shares are piling up");
    }
    assert_eq!(log.bad_shares, [] as [Value; 0]);
    assert!(status.shares.accepted <= log.accepted);
    assert!(status.shares.rejected <= log.rejected);
    assert_eq!(status.rejections.other, status.shares.rejected);
}

/// Takes some pools off the network, and gives some cards a fault.
fn draw_faults(net: &FakeNet, hostile: &Host, farm: &Farm) {
    let outages = [Host::Refusing, Host::Dark, Host::Unresolved];
    for address in ADDRESSES {
        let host = outages.get(fastrand::usize(..12)).unwrap_or(hostile);
        net.set(address, host.clone());
    }
    let ailments = [
        Ailment::Hangs,
        Ailment::Cheats,
        Ailment::WrongHashes,
        Ailment::DamagedDag,
        Ailment::Vanished,
        Ailment::Blocks,
    ];
    for card in &farm.cards {
        let mut card = card.lock();
        card.ailment = ailments.get(fastrand::usize(..200)).copied().unwrap_or_default();
        card.memory = (fastrand::u32(..200) == 0).then_some(1 << 20);
    }
}

async fn simulate() {
    let net = Arc::new(FakeNet::default());
    let log = Arc::new(Mutex::new(PoolLog::default()));
    let shared_log = log.clone();
    let hostile = Host::serving(move |peer| HostilePool::serve(peer, shared_log.clone()));
    let pools = ADDRESSES.map(|url| Pool::new(url, algorithm("kawpow")).unwrap());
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

    for _ in 0..30 * 24 * 6 {
        draw_faults(&net, &hostile, &farm);
        sleep(HOUR / 6).await;
        audit(&farm.handle.snapshot(), &log.lock());
    }

    // Once the faults are over, everything works again.
    log.lock().is_calm = true;
    net.set(ADDRESSES[0], hostile);
    for card in &farm.cards {
        *card.lock() = Default::default();
    }
    sleep(HOUR).await;
    let mut snapshots = farm.handle.status.clone();
    let all_mine = snapshots.wait_for(|status| {
        let is_mining = status.devices.iter().all(|device| device.state == State::Mining);
        is_mining && status.pools[0].connected
    });
    assert!(timeout(HOUR, all_mine).await.is_ok());

    farm.handle.controls.send(Control::Stop).await.unwrap();
    assert_eq!(farm.stop_reason.await.unwrap(), StopReason::Stopped);
    let status = farm.handle.snapshot();
    let log = log.lock();
    audit(&status, &log);
    println!("{}; {} pool switches", status.shares, status.pool_switches);

    // Every kind of event has really happened.
    let Shares { accepted, rejected, stale, invalid, unanswered, pending, .. } = status.shares;
    assert!(accepted > 50_000);
    assert!(rejected.min(stale).min(invalid).min(unanswered) > 100);
    assert!(status.pool_switches > 100);
    assert!(status.epoch_changes >= 2);
    assert!(status.devices.iter().all(|device| device.faults > 10));

    // Every share that a pool saw has a count, and every answer that it gave was heard or timed out.
    assert_eq!(pending, 0);
    assert!(log.seen.len() as u64 <= accepted + rejected + unanswered);
    assert!(log.accepted + log.rejected - accepted - rejected <= unanswered);
}

#[test]
fn every_share_is_accounted_for_over_thirty_days() {
    on_paused_clock(simulate());
}
