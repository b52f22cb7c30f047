//! Gives the workers, the verifier and the sensors their threads.
//!
//! None is ever joined: a worker may be stuck in the driver, and a stop must not wait for it.

use std::io;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use tokio::sync::mpsc::Sender;

use super::supervisor::Supervisor;
use super::worker::shared::{WorkerContext, WorkerShared};
use super::worker::step::Worker;
use super::worker::verifier::{Candidate, Checked};
use super::{DeviceSetup, FarmSetup, Handle};
use crate::device::{Identity, Opener, RigSensors, TimeLimited};

/// A round of readings costs milliseconds of CPU for each card.
const SENSOR_INTERVAL: Duration = Duration::from_secs(5);
const READING_TIME_LIMIT: Duration = Duration::from_secs(15);
const FIRST_READING: Duration = Duration::from_secs(2);

/// Starts the threads. Mining starts when the supervisor is run.
pub(crate) fn start(setup: FarmSetup) -> io::Result<(Supervisor, Handle)> {
    let with_sensors = |device: &DeviceSetup| device.gate.as_ref().map(|_| device.identity.clone());
    let cards: Vec<_> = setup.devices.iter().map(with_sensors).collect();
    let verifier_threads = setup.policy.verifier_threads;
    let (supervisor, wiring) = Supervisor::new(setup);

    let sensors = Arc::new(RigSensors::warning_of(
        "no temperatures or power, and no pausing for heat, until it loads",
    ));
    for (card, (context, opener)) in cards.into_iter().zip(wiring.workers) {
        if let Some(card) = card {
            let name = format!("sensors {}", card.label);
            let sensors = sensors.clone();
            let shared = Arc::downgrade(&context.shared);
            spawn(name, move || read_sensors(sensors, &card, &shared))?;
        }
        spawn(context.label.clone(), move || run_worker(context, opener))?;
    }
    for number in 0..verifier_threads {
        let candidates = wiring.candidates.clone();
        let checked = wiring.checked.clone();
        spawn(format!("verifier {number}"), move || verify(&candidates, &checked))?;
    }
    Ok((supervisor, wiring.handle))
}

fn spawn(name: String, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name(name).spawn(work).map(drop)
}

fn run_worker(context: WorkerContext, opener: Opener) {
    let shared = context.shared.clone();
    let mut worker = Worker::new(context, opener, Instant::now());
    while let Some(time) = worker.step(Instant::now()) {
        shared.wait(time);
    }
}

fn verify(candidates: &Receiver<Candidate>, checked: &Sender<Checked>) {
    for candidate in candidates {
        let sent = checked.blocking_send(candidate.check());
        if sent.is_err() {
            return;
        }
    }
}

/// A thread for each card, because NVML blocks on one that is in trouble.
fn read_sensors(sensors: Arc<RigSensors>, card: &Identity, worker: &Weak<WorkerShared>) {
    // Loading NVML takes the driver's locks, which start-up needs more.
    thread::sleep(FIRST_READING);
    let mut sensors = TimeLimited::new(sensors, READING_TIME_LIMIT);
    loop {
        let card = card.clone();
        let read = move |sensors: &RigSensors| {
            let readings = sensors.read(&card);
            (readings, sensors.joules(&card).map(|joules| (joules, Instant::now())))
        };
        let (readings, energy_count) = sensors.call(read).unwrap_or_default();
        let Some(shared) = worker.upgrade() else { return };
        *shared.readings.lock() = Some(readings);
        *shared.energy_count.lock() = energy_count;
        drop(shared);
        thread::sleep(SENSOR_INTERVAL);
    }
}
