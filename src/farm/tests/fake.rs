//! Devices that can be made to fail, and a farm of them on a paused clock.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep};

use crate::device::{
    Batch, BatchState, Device, DeviceError, Found, Identity, Pace, Pending, Readiness,
};
use crate::farm::worker::Worker;
use crate::farm::worker_shared::WorkerShared;
use crate::farm::{
    Caches, DeviceSetup, Handle, HeatLimit, HeatLimits, Policy, PoolStatus, StopReason, Supervisor,
};
use crate::pow::{Epoch, Hash256, Hashes, LightCache, Work};
use crate::stratum::Client;
use crate::testing::small_work;

pub const RATE: f64 = 1e6;
const BUILD_STEPS: u32 = 20;

/// A nonce's difficulty is the greatest power of two that divides it. Like a real hash, this
/// one depends on the header, the DAG and the program.
pub fn fake_hash(work: &Work, nonce: u64) -> Hashes {
    let mix = [
        bytemuck::cast::<_, [u64; 4]>(work.header.0)[0],
        work.epoch.seed_index.into(),
        work.period,
        nonce,
    ];
    let top = u64::MAX.unbounded_shr(nonce.trailing_zeros()) & !1;
    Hashes {
        mix_hash: Hash256(bytemuck::cast(mix)),
        final_hash: Hash256(bytemuck::cast([top.to_be(), 0, 0, 0])),
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Ailment {
    #[default]
    None,
    Hangs,
    /// Ends each batch at once, without the work.
    Cheats,
    WrongHashes,
    /// A third of the hashes are wrong until the DAG is checked.
    DamagedDag,
    /// Every call fails, and so does opening it.
    Vanished,
    /// Its error outlives the context.
    Poisoned,
    /// Its worker never returns from the driver.
    Blocks,
}

/// What the test and the device both see.
#[derive(Default)]
pub struct Card {
    pub ailment: Ailment,
    pub memory: Option<u64>,
    pub dags_built: u32,
    pub built_ahead: u32,
    pub last_batch: Option<Batch>,
}

struct FakeDevice {
    card: Arc<Mutex<Card>>,
    pace: Duration,
    dag: Option<(Epoch, u32)>,
    period: u64,
    /// With the time at which each starts.
    queue: VecDeque<(Batch, Instant)>,
    /// Of the oldest batch.
    reported: u32,
}

impl FakeDevice {
    fn check(&self) -> Result<Ailment, DeviceError> {
        match self.card.lock().ailment {
            Ailment::Vanished | Ailment::Poisoned => Err(DeviceError::Failed("it is gone".into())),
            ailment => Ok(ailment),
        }
    }
}

fn done_by_now(batch: &Batch, start: Instant) -> u32 {
    ((start.elapsed().as_secs_f64() * RATE) as u32).min(batch.size)
}

impl Device for FakeDevice {
    fn pace(&self) -> Pace {
        Pace { poll: self.pace, quick_poll: self.pace, guessed_rate: RATE }
    }

    fn prepare(
        &mut self,
        work: &Work,
        _: Option<&Arc<LightCache>>,
    ) -> Result<Readiness, DeviceError> {
        assert!(self.queue.is_empty());
        self.check()?;
        let needed = work.epoch.device_bytes();
        if let Some(free) = self.card.lock().memory.filter(|free| *free < needed) {
            return Err(DeviceError::TooSmall { needed, free });
        }
        let steps =
            self.dag.filter(|dag| dag.0 == work.epoch).map_or(0, |dag| dag.1.saturating_add(1));
        (self.dag, self.period) = (Some((work.epoch, steps)), work.period);
        self.card.lock().dags_built += u32::from(steps == BUILD_STEPS);
        Ok(if steps < BUILD_STEPS { Readiness::BuildingDag(0.5) } else { Readiness::Ready })
    }

    fn launch(&mut self, batch: &Batch) -> Result<(), DeviceError> {
        assert!(self.queue.len() < 2);
        let end = |(batch, start): &(Batch, Instant)| {
            *start + Duration::from_secs_f64(f64::from(batch.size) / RATE)
        };
        self.queue
            .push_back((*batch, self.queue.back().map_or(Instant::now(), end).max(Instant::now())));
        self.card.lock().last_batch = Some(*batch);
        self.check().map(drop)
    }

    fn poll(&mut self, found: &mut Vec<Found>) -> Result<BatchState, DeviceError> {
        let (ailment, (batch, start)) = (self.check()?, self.queue[0]);
        let (hashed, busy) = match ailment {
            Ailment::Hangs => return Ok(BatchState::Running),
            Ailment::Cheats => (batch.size, Duration::from_micros(5)),
            _ => {
                let hashed = done_by_now(&batch, start);
                // With the DAG and the program that it has, whatever the batch says.
                let work = Work { epoch: self.dag.unwrap().0, period: self.period, ..batch.work };
                let stride = (batch.target.difficulty() as u64).next_power_of_two();
                let first = (batch.first_nonce + u64::from(self.reported)).next_multiple_of(stride);
                for nonce in (first..batch.first_nonce + u64::from(hashed)).step_by(stride as usize)
                {
                    let mut hashes = fake_hash(&work, nonce);
                    let is_wrong = ailment == Ailment::WrongHashes
                        || (ailment == Ailment::DamagedDag && nonce % 3 == 0);
                    hashes.mix_hash.0[0] ^= u8::from(is_wrong);
                    found.push(Found { nonce, hashes });
                }
                (hashed, Duration::from_secs_f64(f64::from(hashed) / RATE))
            }
        };
        self.reported = hashed;
        if hashed < batch.size {
            return Ok(BatchState::Running);
        }
        self.queue.pop_front();
        self.reported = 0;
        Ok(BatchState::Done { hashed, busy })
    }

    fn cancel(&mut self) {
        self.queue.iter_mut().for_each(|(batch, start)| batch.size = done_by_now(batch, *start));
    }

    fn build_ahead(&mut self, _: &Arc<LightCache>) {
        self.card.lock().built_ahead += 1;
    }

    fn check_dag(&mut self) {
        let mut card = self.card.lock();
        if card.ailment == Ailment::DamagedDag {
            card.ailment = Ailment::None;
            card.dags_built += 1;
        }
    }
}

pub struct Farm {
    pub cards: Vec<Arc<Mutex<Card>>>,
    pub shared: Vec<Arc<WorkerShared>>,
    pub handle: Handle,
    pub stop_reason: JoinHandle<StopReason>,
}

impl Farm {
    /// Needs a `LocalSet`. Each worker takes a few steps every `pace`.
    pub fn start(client: Client, intensities: &[u8], policy: Policy, pace: Duration) -> Farm {
        let cards: Vec<Arc<Mutex<Card>>> = intensities.iter().map(|_| Arc::default()).collect();
        let set_up = |(card, &intensity): (&Arc<Mutex<Card>>, _)| {
            let card = card.clone();
            let open = Box::new(move || match card.lock().ailment {
                Ailment::Vanished => Err(DeviceError::Failed("it is gone".into())),
                Ailment::Poisoned => Err(DeviceError::NeedsRestart("it is poisoned".into())),
                _ => Ok(Box::new(FakeDevice {
                    card: card.clone(),
                    pace,
                    dag: None,
                    period: 0,
                    queue: VecDeque::new(),
                    reported: 0,
                }) as _),
            });
            DeviceSetup {
                identity: Identity::default(),
                open,
                intensity,
                heat: HeatLimits {
                    core: Some(HeatLimit { pause_at: 80, resume_at: 60 }),
                    memory: None,
                },
            }
        };
        let cache = Arc::new(Pending::new());
        cache.deliver(Ok(small_work("ethash", 0).1));
        let caches = Caches::with(Box::new(move |_| cache.clone()), || u64::MAX, 3);
        let devices = cards.iter().zip(intensities).map(set_up).collect();
        let (supervisor, wiring) =
            Supervisor::new(client, vec![PoolStatus::default(); 2], devices, caches, policy);

        let shared = wiring.workers.iter().map(|(context, _)| context.shared.clone()).collect();
        let now = || Instant::now().into_std();
        let mut workers: Vec<_> = wiring
            .workers
            .into_iter()
            .map(|(context, opener)| Worker::new(context, opener, now()))
            .zip(cards.clone())
            .collect();
        spawn_local(async move {
            while !workers.is_empty() {
                workers.retain_mut(|(worker, card)| {
                    let is_blocked = card.lock().ailment == Ailment::Blocks;
                    is_blocked || (0..2).all(|_| worker.step(now()).is_some())
                });
                for candidate in wiring.candidates.try_iter() {
                    let truth = fake_hash(&candidate.job.work, candidate.found.nonce);
                    let _ = wiring.checked.send(candidate.check_against(truth)).await;
                }
                sleep(pace).await;
            }
        });
        Farm { cards, shared, handle: wiring.handle, stop_reason: spawn_local(supervisor.run()) }
    }
}
