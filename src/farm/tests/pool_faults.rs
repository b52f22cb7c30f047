//! The farm, the real client and two built-in pools that misbehave in turn. The client's times
//! are the defaults, and the one card finds about a share a second.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::fake::{Farm, fake_hash, on_paused_clock};
use crate::farm::{Policy, State};
use crate::pow::Target;
use crate::sim::{Chain, Misbehaviour, Settings};
use crate::stratum::{Client, Options, Pool};
use crate::testing::algorithm;
use crate::testing::net::{FakeNet, Host};
use crate::testing::rig::secs;

const STEP: Duration = Duration::from_secs(1);
const FAULT_SECONDS: u64 = 600;

struct Scene {
    farm: Farm,
    chains: Vec<Arc<Chain>>,
}

impl Scene {
    fn start() -> Scene {
        Scene::start_with(|_| ())
    }

    fn start_with(adjust_first_pool: impl Fn(&mut Settings)) -> Scene {
        let net = Arc::new(FakeNet::default());
        let target = Target::from_difficulty(f64::from(1 << 20)).unwrap();
        let settings = Settings {
            fake_hash: Some(fake_hash),
            heights: vec![7600, 7601],
            ..Settings::new(algorithm("kawpow"), 0, target)
        };
        let mut first = settings.clone();
        adjust_first_pool(&mut first);
        let mut chains = Vec::new();
        let mut pools = Vec::new();
        for (address, settings) in [("a:1", first), ("b:1", settings)] {
            let (host, chain) = Host::built_in(settings);
            net.set(address, host);
            chains.push(chain);
            pools.push(Pool::new(address, algorithm("kawpow")).unwrap());
        }

        let policy = Policy {
            batch: 2 * STEP,
            hang: 6 * STEP,
            samples_per_second: 0.5,
            checked_samples_per_second: 0.1,
            tick: STEP,
            ..Policy::default()
        };
        let options = Options { switch_notice: 2 * STEP, ..Options::default() };
        let client = Client::start_with(pools, options, net);
        let farm = Farm::start(client, &[100], policy, STEP);
        farm.cards[0].lock().memory = Some(4 << 30);
        Scene { farm, chains }
    }

    /// The pool that the card is hashing for.
    fn mining(&self) -> Option<usize> {
        let status = self.farm.handle.snapshot();
        let is_hashing = status.job.is_some() && status.devices[0].state == State::Mining;
        status.pools.iter().position(|pool| pool.connected).filter(|_| is_hashing)
    }

    /// Lets time pass. Returns the seconds of it that were not mined for a sound pool.
    async fn unpaid_seconds_in(&self, seconds: u64) -> u64 {
        let mut unpaid = 0;
        for _ in 0..seconds {
            sleep(STEP).await;
            let is_paid =
                self.mining().is_some_and(|pool| self.chains[pool].misbehaviour().is_none());
            unpaid += u64::from(!is_paid);
        }
        unpaid
    }
}

#[test]
fn a_pool_whose_jobs_are_too_big_for_every_card_is_left() {
    on_paused_clock(async {
        let scene = Scene::start();
        scene.chains[0].misbehave(Some(Misbehaviour::HugeDag));
        sleep(secs(25)).await;
        assert_eq!(scene.mining(), Some(1));
        assert!(scene.unpaid_seconds_in(3600).await < 60);

        scene.chains[0].misbehave(None);
        sleep(secs(2000)).await;
        assert_eq!(scene.mining(), Some(0));
    });
}

#[test]
fn a_pool_that_leaves_the_card_too_few_nonces_is_left() {
    on_paused_clock(async {
        let scene = Scene::start_with(|settings| settings.extranonce_digits = 14);
        sleep(secs(45)).await;
        assert_eq!(scene.mining(), Some(1));
        assert!(scene.unpaid_seconds_in(3600).await < 60);
    });
}

#[test]
fn a_better_pools_kernel_is_compiled_while_the_backup_is_still_mined() {
    on_paused_clock(async {
        let scene = Scene::start();
        let card = &scene.farm.cards[0];
        scene.chains[0].misbehave(Some(Misbehaviour::HangUp));
        sleep(secs(20)).await;
        assert!(card.lock().compiled_ahead.is_empty());

        scene.chains[0].misbehave(None);
        while card.lock().compiled_ahead.is_empty() {
            assert_eq!(scene.mining(), Some(1));
            sleep(STEP / 10).await;
        }
        assert_eq!(scene.mining(), Some(1));
        sleep(4 * STEP).await;
        assert_eq!(scene.mining(), Some(0));
        let card = card.lock();
        assert_eq!(card.compiled_ahead, [card.last_batch.unwrap().work]);
    });
}

#[test]
fn nearly_all_of_two_days_is_mined_for_a_pool_that_pays() {
    mine_through_faults(2 * 24);
}

#[test]
#[ignore = "takes minutes; .ci/run runs it"]
fn nearly_all_of_thirty_days_is_mined_for_a_pool_that_pays() {
    mine_through_faults(30 * 24);
}

/// Each hour, the pool that is being mined fails for ten minutes, in one way drawn at random.
fn mine_through_faults(hours: u64) {
    use Misbehaviour::*;
    let faults = [
        RejectShares,
        IgnoreShares,
        CutShares,
        Freeze,
        WrongCoin,
        HugeDag,
        NoWork,
        Redirect,
        Silence,
        HangUp,
        Busy,
    ];
    on_paused_clock(async {
        let scene = Scene::start();
        sleep(secs(60)).await;
        let mut losses = faults.map(|_| Vec::new());
        for _ in 0..hours {
            let kind = fastrand::usize(..faults.len());
            let chain = &scene.chains[scene.mining().unwrap_or(0)];
            chain.misbehave(Some(faults[kind]));
            let during = scene.unpaid_seconds_in(FAULT_SECONDS).await;
            chain.misbehave(None);
            let after = scene.unpaid_seconds_in(3600 - FAULT_SECONDS).await;
            losses[kind].push(during + after);
        }

        for (fault, seconds) in faults.iter().zip(&losses) {
            let mean = seconds.iter().sum::<u64>() as f64 / seconds.len() as f64;
            println!("{fault:?}: {} times, {mean:.1} s lost on average", seconds.len());
        }
        let unpaid: u64 = losses.iter().flatten().sum();
        let paid_share = 1.0 - unpaid as f64 / (hours * 3600) as f64;
        println!("{:.2}% of the time was mined for a paying pool", 100.0 * paid_share);
        assert!(paid_share >= 0.99);
    });
}
