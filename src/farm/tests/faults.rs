//! Situations that have broken other miners, with two devices and the test as the pool.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::fake::{Ailment, Farm, RATE, fake_hash, on_paused_clock};
use super::sample::card_id;
use crate::device::{DeviceError, Readings};
use crate::farm::{Control, DeviceStatus, OnGpuError, Policy, State, StopReason};
use crate::pow::{Hash256, Job, Target, Verdict, Work};
use crate::stratum::{Client, Command, Event};
use crate::testing::algorithm;
use crate::testing::net::header;
use crate::units::Bytes;

/// A farm of fake devices, and the pool's end of its client.
struct Rig {
    farm: Farm,
    events: mpsc::Sender<Event>,
    commands: mpsc::Receiver<Command>,
    serial: u64,
    submitted: HashSet<(Hash256, u64)>,
    pool_answers: bool,
}

fn with_rig(policy: Policy, intensities: &[u8], script: impl AsyncFnOnce(&mut Rig)) {
    on_paused_clock(async {
        let (command_sender, commands) = mpsc::channel(1024);
        let (events, event_receiver) = mpsc::channel(1024);
        let client = Client::on(command_sender, event_receiver);
        let policy = Policy { shares_per_second: 200.0, ..policy };
        let mut rig = Rig {
            farm: Farm::start(client, intensities, policy, Duration::from_millis(2)),
            events,
            commands,
            serial: 0,
            submitted: HashSet::new(),
            pool_answers: true,
        };
        script(&mut rig).await;
    });
}

fn with_two_cards(script: impl AsyncFnOnce(&mut Rig)) {
    with_rig(Policy::default(), &[100, 100], script);
}

impl Rig {
    /// About eight shares a second from each device.
    fn job(&mut self, name: &str, height: u64) -> Job {
        self.serial += 1;
        let work = Work::new(algorithm(name), height, header(self.serial)).unwrap();
        let mut job =
            Job::local(self.serial, work, height, Target::from_difficulty(131_072.0).unwrap());
        job.origin.received = Instant::now().into_std();
        job
    }

    fn send(&mut self, mut job: Job) {
        self.serial += 1;
        job.origin.serial = self.serial;
        self.events.try_send(Event::Job(Arc::new(job))).unwrap();
    }

    /// Lets time pass. Every share must be right for its own job, and new. Returns their number.
    async fn pass(&mut self, seconds: f64) -> usize {
        let end = Instant::now() + Duration::from_secs_f64(seconds);
        let before = self.submitted.len();
        while let Ok(Some(command)) = timeout_at(end, self.commands.recv()).await {
            let Command::Submit(share) = command else { continue };
            assert_eq!(share.hashes, fake_hash(&share.job.work, share.nonce));
            assert!(share.job.target.is_met_by(share.hashes.final_hash));
            assert!(share.job.nonces().contains(&share.nonce));
            let is_new = self.submitted.insert((share.job.work.header, share.nonce));
            assert!(is_new, "sent twice");
            if self.pool_answers {
                let verdict = Event::Verdict { share, verdict: Verdict::Accepted, latency: None };
                self.events.try_send(verdict).unwrap();
            }
        }
        self.submitted.len() - before
    }

    async fn mine(&mut self, name: &str, height: u64, seconds: f64) -> usize {
        let job = self.job(name, height);
        self.send(job);
        self.pass(seconds).await
    }

    fn device(&self, index: usize) -> DeviceStatus {
        self.farm.handle.snapshot().devices[index].clone()
    }

    fn is_at_full_rate(&self, index: usize) -> bool {
        (self.device(index).hashrate.now() / RATE - 1.0).abs() < 0.02
    }

    fn heat(&self, index: usize, celsius: u32) {
        let readings = Readings { core_celsius: Some(celsius), ..Readings::default() };
        *self.farm.shared[index].readings.lock() = Some(readings);
    }

    fn set_ailment(&self, index: usize, ailment: Ailment) {
        self.farm.cards[index].lock().ailment = ailment;
    }
}

#[test]
fn no_share_comes_from_the_wrong_dag_or_program() {
    with_two_cards(async |rig| {
        // The first changes come in the middle of a build.
        for (height, seconds) in
            [(7499, 0.01), (7500, 0.01), (7499, 1.0), (7500, 0.005), (7501, 0.005)]
        {
            rig.mine("kawpow", height, seconds).await;
        }
        for height in [7502, 2, 3, 5, 6, 300, 5] {
            assert!(rig.mine("kawpow", height, 1.0).await >= 10, "{height}");
        }
        let status = rig.farm.handle.snapshot();
        assert_eq!(status.shares.invalid, 0);
        assert_eq!(status.devices[0].faults, 0);
        assert_eq!(status.period_switch.unwrap().count, 8);
    });
}

#[test]
fn the_next_epoch_is_prepared_only_when_it_is_near() {
    with_two_cards(async |rig| {
        for (height, expected) in [(7000, 0), (7400, 1), (7401, 1)] {
            rig.mine("kawpow", height, 1.0).await;
            assert_eq!(rig.farm.cards[0].lock().built_ahead, expected);
        }
    });
}

#[test]
fn a_small_card_idles_and_returns_while_the_other_mines() {
    with_two_cards(async |rig| {
        rig.farm.cards[0].lock().memory = Some(2 << 30);
        rig.mine("ethash", 0, 2.0).await;
        rig.mine("ethash", 400 * 30_000, 12.0).await;
        let reason = rig.device(0).reason.unwrap();
        let needed = algorithm("ethash").epoch_at(400 * 30_000).unwrap().bytes();
        assert!(
            reason.contains(&format!("needs {} and 2.00 GiB are free", Bytes(needed))),
            "{reason}"
        );
        assert!(rig.device(0).hashrate.now() == 0.0 && rig.is_at_full_rate(1));

        rig.mine("ethash", 0, 12.0).await;
        assert!(rig.is_at_full_rate(0) && rig.is_at_full_rate(1));
        assert_eq!(rig.farm.cards[0].lock().dags_built, 1, "it kept its DAG");
    });
}

#[test]
fn a_failing_card_shows_zero_within_ten_seconds_and_is_recovered() {
    for ailment in
        [Ailment::Hangs, Ailment::Cheats, Ailment::WrongHashes, Ailment::Vanished, Ailment::Blocks]
    {
        with_two_cards(async |rig| {
            // So hard that only the samples can tell.
            let job =
                Job { target: Target::from_difficulty(1e15).unwrap(), ..rig.job("kawpow", 1) };
            rig.send(job);
            rig.pass(15.0).await;
            rig.set_ailment(0, ailment);
            let mut lowest = f64::MAX;
            for _ in 0..40 {
                rig.pass(0.25).await;
                lowest = lowest.min(rig.device(0).hashrate.now());
                assert!(rig.device(0).hashrate.now() < 1.1 * RATE, "{ailment:?} inflates the rate");
            }
            assert_eq!(lowest, 0.0, "{ailment:?}");

            rig.pass(15.0).await;
            assert!(rig.is_at_full_rate(1) && rig.device(0).faults < 8, "{ailment:?}");
            rig.set_ailment(0, Ailment::None);
            rig.pass(60.0).await;
            assert!(rig.is_at_full_rate(0), "{ailment:?}");
        });
    }
}

#[test]
fn the_time_in_which_the_miner_was_stopped_is_no_hang() {
    with_two_cards(async |rig| {
        rig.mine("kawpow", 1, 2.0).await;
        // As with SIGSTOP or a suspend, the clock jumps and the batch is where it was.
        rig.set_ailment(0, Ailment::Hangs);
        tokio::time::advance(Duration::from_secs(12)).await;
        rig.pass(0.3).await;
        rig.set_ailment(0, Ailment::None);
        rig.pass(1.0).await;
        assert_eq!(rig.device(0).faults, 0);
        assert_eq!(rig.device(0).state, State::Mining);
    });
}

#[test]
fn an_error_that_only_a_restart_clears_ends_the_farm_or_sets_the_card_aside() {
    for ailment in [Ailment::Poisoned, Ailment::Blocks] {
        with_two_cards(async |rig| {
            rig.mine("kawpow", 1, 2.0).await;
            rig.set_ailment(0, ailment);
            rig.pass(35.0).await;
            assert!(matches!(
                (&mut rig.farm.stop_reason).await,
                Ok(StopReason::Device(_, DeviceError::NeedsRestart(_)))
            ));
        });
    }
    with_rig(
        Policy { on_gpu_error: OnGpuError::SetAside, ..Policy::default() },
        &[100, 100],
        async |rig| {
            rig.set_ailment(0, Ailment::Poisoned);
            rig.mine("kawpow", 1, 20.0).await;
            assert!(matches!(rig.device(0).state, State::SetAside(_)) && rig.is_at_full_rate(1));
            rig.set_ailment(1, Ailment::Poisoned);
            rig.pass(5.0).await;
            assert!(rig.farm.stop_reason.is_finished(), "no card is left");
        },
    );
}

#[test]
fn wrong_results_are_counted_against_their_card_and_get_its_dag_checked() {
    with_two_cards(async |rig| {
        rig.mine("kawpow", 1, 1.0).await;
        rig.set_ailment(1, Ailment::DamagedDag);
        rig.pass(10.0).await;
        assert_eq!(rig.farm.cards[1].lock().ailment, Ailment::None);
        assert_eq!(rig.device(0).wrong, 0);
        assert_eq!(rig.device(1).wrong, 2);
        assert_eq!(rig.device(1).faults, 0);
    });
}

#[test]
fn repeated_work_goes_on_where_it_stopped_and_a_small_range_runs_out() {
    with_two_cards(async |rig| {
        let with_prefix =
            |job: Job, prefix: &str| Job { extranonce: prefix.parse().unwrap(), ..job };
        let a = with_prefix(rig.job("kawpow", 1), "12345678");
        let b = with_prefix(rig.job("kawpow", 1), "12345678");
        for job in [&a, &a, &b, &a] {
            rig.send(job.clone());
            assert!(rig.pass(1.0).await >= 10);
        }

        let small = Job {
            target: Target::from_difficulty(16_384.0).unwrap(),
            ..with_prefix(rig.job("kawpow", 1), "123456789abc")
        };
        for expected in [4, 0] {
            rig.send(small.clone());
            rig.pass(0.01).await;
            assert!(rig.pass(1.0).await <= expected);
            assert_eq!(
                [rig.device(0).state, rig.device(1).state],
                [State::OutOfNonces, State::OutOfNonces]
            );
        }
        assert_eq!(
            rig.submitted.iter().filter(|(header, _)| *header == small.work.header).count(),
            4
        );
        assert_eq!(rig.farm.handle.snapshot().shares.invalid, 0, "a repeat would count here");
    });
}

#[test]
fn a_target_that_every_hash_meets_is_mined_without_a_flood() {
    with_two_cards(async |rig| {
        let job = Job { target: Target::MAX, ..rig.job("kawpow", 1) };
        rig.send(job);
        assert!((1000..=2000).contains(&rig.pass(10.0).await));
        assert!(!rig.farm.handle.snapshot().implied.unwrap().agrees, "the pool credits far less");
    });
}

#[test]
fn cards_idle_with_their_dag_through_an_outage_a_pause_and_heat() {
    with_two_cards(async |rig| {
        rig.mine("kawpow", 1, 1.0).await;
        rig.events.try_send(Event::Disconnected).unwrap();
        rig.pass(0.1).await;
        assert_eq!(rig.pass(120.0).await, 0);
        assert_eq!(rig.device(0).state, State::Idle);

        rig.farm.handle.controls.try_send(Control::set_paused(Some(card_id(1)), true)).unwrap();
        for (celsius, reason) in [(85, Some("too hot")), (70, Some("too hot")), (55, None)] {
            rig.heat(0, celsius);
            rig.mine("kawpow", 2, 2.0).await;
            assert_eq!(rig.device(0).reason.as_deref(), reason);
            assert_eq!(rig.device(1).reason.as_deref(), Some("by request"));
        }
        assert_eq!(rig.device(0).state, State::Mining);
        assert_eq!(rig.farm.cards[0].lock().dags_built, 1);
    });
}

#[test]
fn readings_that_stop_coming_are_withdrawn_and_a_hot_card_waits_for_new_ones() {
    with_two_cards(async |rig| {
        rig.heat(0, 85);
        rig.heat(1, 55);
        rig.mine("kawpow", 1, 25.0).await;
        assert_eq!(rig.device(1).readings.core_celsius, Some(55));
        rig.pass(10.0).await;
        assert_eq!([0, 1].map(|index| rig.device(index).readings.core_celsius), [None; 2]);
        assert_eq!([rig.device(0).state, rig.device(1).state], [State::Paused, State::Mining]);

        // What a round of failed calls gives.
        *rig.farm.shared[0].readings.lock() = Some(Readings::default());
        rig.pass(2.0).await;
        assert_eq!(rig.device(0).state, State::Paused);

        rig.heat(0, 55);
        rig.pass(2.0).await;
        assert_eq!(rig.device(0).state, State::Mining);
    });
}

#[test]
fn a_low_intensity_mines_in_short_batches_with_rests() {
    with_rig(Policy::default(), &[25, 100], async |rig| {
        rig.mine("kawpow", 1, 20.0).await;
        assert!(
            (0.2..=0.26).contains(&(rig.device(0).hashrate.now() / RATE)) && rig.is_at_full_rate(1)
        );
        assert!(rig.farm.cards[0].lock().last_batch.unwrap().size <= 6100);
    });
}

#[test]
fn shares_still_open_at_the_end_count_as_unanswered() {
    with_two_cards(async |rig| {
        let accepted = rig.mine("kawpow", 1, 2.0).await as u64;
        rig.pool_answers = false;
        rig.pass(1.0).await;
        rig.farm.handle.controls.try_send(Control::Stop).unwrap();
        rig.pass(1.0).await;
        let shares = rig.farm.handle.snapshot().shares;
        assert_eq!(shares.found, rig.submitted.len() as u64);
        assert_eq!(shares.accepted, accepted);
        assert_eq!(shares.pending, 0);
        assert_eq!(shares.unanswered, shares.found - accepted);
    });
}
