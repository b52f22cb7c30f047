//! Situations that have broken other miners, with two devices and the test as the pool.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::LocalSet;
use tokio::time::{Instant, timeout_at};

use super::fake::{Ailment, Farm, RATE, fake_hash};
use crate::device::{DeviceError, Readings};
use crate::farm::{Control, DeviceStatus, OnGpuError, Policy, State, StopReason};
use crate::pow::{Hash256, Job, Target, Verdict, Work};
use crate::stratum::{Client, Command, Event};
use crate::testing::algorithm;
use crate::testing::net::header;

struct Scene {
    farm: Farm,
    events: mpsc::Sender<Event>,
    commands: mpsc::Receiver<Command>,
    serial: u64,
    submitted: HashSet<(Hash256, u64)>,
    answers: bool,
}

fn play_with(policy: Policy, intensities: &[u8], script: impl AsyncFnOnce(&mut Scene)) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    LocalSet::new().block_on(&runtime, async {
        let ((commands_in, commands), (events, events_out)) =
            (mpsc::channel(1024), mpsc::channel(1024));
        let policy = Policy { shares_per_second: 200.0, ..policy };
        let farm = Farm::start(
            Client::on(commands_in, events_out),
            intensities,
            policy,
            Duration::from_millis(2),
        );
        script(&mut Scene {
            farm,
            events,
            commands,
            serial: 0,
            submitted: HashSet::new(),
            answers: true,
        })
        .await;
    });
}

fn play(script: impl AsyncFnOnce(&mut Scene)) {
    play_with(Policy::default(), &[100, 100], script);
}

impl Scene {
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
        let (end, before) =
            (Instant::now() + Duration::from_secs_f64(seconds), self.submitted.len());
        while let Ok(Some(command)) = timeout_at(end, self.commands.recv()).await {
            let Command::Submit(share) = command else { continue };
            assert_eq!(share.hashes, fake_hash(&share.job.work, share.nonce));
            assert!(
                share.job.target.is_met_by(share.hashes.final_hash)
                    && share.job.nonces().contains(&share.nonce)
            );
            assert!(self.submitted.insert((share.job.work.header, share.nonce)), "sent twice");
            if self.answers {
                self.events
                    .try_send(Event::Verdict { share, verdict: Verdict::Accepted, latency: None })
                    .unwrap();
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

    fn afflict(&self, index: usize, ailment: Ailment) {
        self.farm.cards[index].lock().ailment = ailment;
    }
}

#[test]
fn no_share_comes_from_the_wrong_dag_or_program() {
    play(async |scene| {
        // The first changes come in the middle of a build.
        for (height, seconds) in
            [(7499, 0.01), (7500, 0.01), (7499, 1.0), (7500, 0.005), (7501, 0.005)]
        {
            scene.mine("kawpow", height, seconds).await;
        }
        for height in [7502, 2, 3, 5, 6, 300, 5] {
            assert!(scene.mine("kawpow", height, 1.0).await >= 10, "{height}");
        }
        let status = scene.farm.handle.snapshot();
        assert_eq!((status.shares.invalid, status.devices[0].faults), (0, 0));
        assert_eq!(status.period_switch.unwrap().count, 8);
    });
}

#[test]
fn the_next_epoch_is_prepared_only_when_it_is_near() {
    play(async |scene| {
        for (height, expected) in [(7000, 0), (7400, 1), (7401, 1)] {
            scene.mine("kawpow", height, 1.0).await;
            assert_eq!(scene.farm.cards[0].lock().built_ahead, expected);
        }
    });
}

#[test]
fn a_small_card_idles_and_returns_while_the_other_mines() {
    play(async |scene| {
        scene.farm.cards[0].lock().memory = Some(2 << 30);
        scene.mine("ethash", 0, 2.0).await;
        scene.mine("ethash", 400 * 30_000, 12.0).await;
        let reason = scene.device(0).reason.unwrap();
        let needed = algorithm("ethash").epoch_at(400 * 30_000).unwrap().device_bytes();
        assert!(
            reason.contains(&format!("needs {needed} bytes and 2147483648 are free")),
            "{reason}"
        );
        assert!(scene.device(0).hashrate.now() == 0.0 && scene.is_at_full_rate(1));

        scene.mine("ethash", 0, 12.0).await;
        assert!(scene.is_at_full_rate(0) && scene.is_at_full_rate(1));
        assert_eq!(scene.farm.cards[0].lock().dags_built, 1, "it kept its DAG");
    });
}

#[test]
fn a_failing_card_shows_zero_within_ten_seconds_and_is_recovered() {
    for ailment in
        [Ailment::Hangs, Ailment::Cheats, Ailment::WrongHashes, Ailment::Vanished, Ailment::Blocks]
    {
        play(async |scene| {
            // So hard that only the samples can tell.
            let job =
                Job { target: Target::from_difficulty(1e15).unwrap(), ..scene.job("kawpow", 1) };
            scene.send(job);
            scene.pass(15.0).await;
            scene.afflict(0, ailment);
            let mut lowest = f64::MAX;
            for _ in 0..40 {
                scene.pass(0.25).await;
                lowest = lowest.min(scene.device(0).hashrate.now());
                assert!(
                    scene.device(0).hashrate.now() < 1.1 * RATE,
                    "{ailment:?} inflates the rate"
                );
            }
            assert_eq!(lowest, 0.0, "{ailment:?}");

            scene.pass(15.0).await;
            assert!(scene.is_at_full_rate(1) && scene.device(0).faults < 8, "{ailment:?}");
            scene.afflict(0, Ailment::None);
            scene.pass(60.0).await;
            assert!(scene.is_at_full_rate(0), "{ailment:?}");
        });
    }
}

#[test]
fn an_error_that_only_a_restart_clears_ends_the_farm_or_sets_the_card_aside() {
    for ailment in [Ailment::Poisoned, Ailment::Blocks] {
        play(async |scene| {
            scene.mine("kawpow", 1, 2.0).await;
            scene.afflict(0, ailment);
            scene.pass(35.0).await;
            assert!(matches!(
                (&mut scene.farm.stop_reason).await,
                Ok(StopReason::Device(_, DeviceError::NeedsRestart(_)))
            ));
        });
    }
    play_with(
        Policy { on_gpu_error: OnGpuError::SetAside, ..Policy::default() },
        &[100, 100],
        async |scene| {
            scene.afflict(0, Ailment::Poisoned);
            scene.mine("kawpow", 1, 20.0).await;
            assert!(
                matches!(scene.device(0).state, State::SetAside(_)) && scene.is_at_full_rate(1)
            );
            scene.afflict(1, Ailment::Poisoned);
            scene.pass(5.0).await;
            assert!(scene.farm.stop_reason.is_finished(), "no card is left");
        },
    );
}

#[test]
fn wrong_results_are_counted_against_their_card_and_get_its_dag_checked() {
    play(async |scene| {
        scene.mine("kawpow", 1, 1.0).await;
        scene.afflict(1, Ailment::DamagedDag);
        scene.pass(10.0).await;
        assert_eq!(scene.farm.cards[1].lock().ailment, Ailment::None);
        assert_eq!(
            (scene.device(0).wrong, scene.device(1).wrong, scene.device(1).faults),
            (0, 2, 0)
        );
    });
}

#[test]
fn repeated_work_goes_on_where_it_stopped_and_a_small_range_runs_out() {
    play(async |scene| {
        let with_prefix =
            |job: Job, prefix: &str| Job { extranonce: prefix.parse().unwrap(), ..job };
        let [a, b] = [(); 2].map(|()| with_prefix(scene.job("kawpow", 1), "12345678"));
        for job in [&a, &a, &b, &a] {
            scene.send(job.clone());
            assert!(scene.pass(1.0).await >= 10);
        }

        let small = Job {
            target: Target::from_difficulty(16_384.0).unwrap(),
            ..with_prefix(scene.job("kawpow", 1), "123456789abc")
        };
        for expected in [4, 0] {
            scene.send(small.clone());
            scene.pass(0.01).await;
            assert!(scene.pass(1.0).await <= expected);
            assert_eq!(
                [scene.device(0).state, scene.device(1).state],
                [State::OutOfNonces, State::OutOfNonces]
            );
        }
        assert_eq!(
            scene.submitted.iter().filter(|(header, _)| *header == small.work.header).count(),
            4
        );
        assert_eq!(scene.farm.handle.snapshot().shares.invalid, 0, "a repeat would count here");
    });
}

#[test]
fn a_target_that_every_hash_meets_is_mined_without_a_flood() {
    play(async |scene| {
        let job = Job { target: Target::MAX, ..scene.job("kawpow", 1) };
        scene.send(job);
        assert!((1000..=2000).contains(&scene.pass(10.0).await));
        assert!(!scene.farm.handle.snapshot().implied.unwrap().agrees, "the pool credits far less");
    });
}

#[test]
fn cards_idle_with_their_dag_through_an_outage_a_pause_and_heat() {
    play(async |scene| {
        scene.mine("kawpow", 1, 1.0).await;
        scene.events.try_send(Event::Disconnected).unwrap();
        scene.pass(0.1).await;
        assert_eq!((scene.pass(120.0).await, scene.device(0).state), (0, State::Idle));

        scene.farm.handle.controls.try_send(Control::SetPaused(Some(1), true)).unwrap();
        for (celsius, reason) in [(85, Some("too hot")), (70, Some("too hot")), (55, None)] {
            scene.heat(0, celsius);
            scene.mine("kawpow", 2, 2.0).await;
            assert_eq!(scene.device(0).reason.as_deref(), reason);
            assert_eq!(scene.device(1).reason.as_deref(), Some("by request"));
        }
        assert_eq!(
            (scene.device(0).state, scene.farm.cards[0].lock().dags_built),
            (State::Mining, 1)
        );
    });
}

#[test]
fn readings_that_stop_coming_are_withdrawn_and_a_hot_card_waits_for_new_ones() {
    play(async |scene| {
        scene.heat(0, 85);
        scene.heat(1, 55);
        scene.mine("kawpow", 1, 25.0).await;
        assert_eq!(scene.device(1).readings.core_celsius, Some(55));
        scene.pass(10.0).await;
        assert_eq!([0, 1].map(|index| scene.device(index).readings.core_celsius), [None; 2]);
        assert_eq!([scene.device(0).state, scene.device(1).state], [State::Paused, State::Mining]);

        // What a round of failed calls gives.
        *scene.farm.shared[0].readings.lock() = Some(Readings::default());
        scene.pass(2.0).await;
        assert_eq!(scene.device(0).state, State::Paused);

        scene.heat(0, 55);
        scene.pass(2.0).await;
        assert_eq!(scene.device(0).state, State::Mining);
    });
}

#[test]
fn a_low_intensity_mines_in_short_batches_with_rests() {
    play_with(Policy::default(), &[25, 100], async |scene| {
        scene.mine("kawpow", 1, 20.0).await;
        assert!(
            (0.2..=0.26).contains(&(scene.device(0).hashrate.now() / RATE))
                && scene.is_at_full_rate(1)
        );
        assert!(scene.farm.cards[0].lock().last_batch.unwrap().size <= 6100);
    });
}

#[test]
fn shares_still_open_at_the_end_count_as_unanswered() {
    play(async |scene| {
        let accepted = scene.mine("kawpow", 1, 2.0).await as u64;
        scene.answers = false;
        scene.pass(1.0).await;
        scene.farm.handle.controls.try_send(Control::Stop).unwrap();
        scene.pass(1.0).await;
        let shares = scene.farm.handle.snapshot().shares;
        assert_eq!(
            (shares.found, shares.accepted, shares.pending),
            (scene.submitted.len() as u64, accepted, 0)
        );
        assert_eq!(shares.unanswered, shares.found - accepted);
    });
}
