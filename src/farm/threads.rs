//! Gives the workers, the verifier and the sensors their threads.
//!
//! None is ever joined: a worker may be stuck in the driver, and a stop must not wait for it.

use std::io;
use std::sync::{Arc, OnceLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

use super::supervisor::{Supervisor, Wiring};
use super::worker::Worker;
use super::worker_shared::WorkerShared;
use super::{Caches, DeviceSetup, Handle, Policy, PoolStatus};
use crate::device::Identity;
use crate::device::Sensors;
use crate::stratum::Client;

/// A round of readings costs milliseconds of CPU for each card.
const SENSOR_INTERVAL: Duration = Duration::from_secs(5);
const FIRST_READING: Duration = Duration::from_secs(2);

/// Starts the threads. Mining starts when the supervisor is run.
pub(crate) fn start(
    client: Client,
    pools: Vec<PoolStatus>,
    devices: Vec<DeviceSetup>,
    caches: Caches,
    policy: Policy,
) -> io::Result<(Supervisor, Handle)> {
    let identities: Vec<_> = devices.iter().map(|device| device.identity.clone()).collect();
    let (supervisor, Wiring { handle, workers, candidates, checked }) =
        Supervisor::new(client, pools, devices, caches, policy);

    let sensors = Arc::new(OnceLock::new());
    for (card, (context, opener)) in identities.into_iter().zip(workers) {
        if card.uuid.is_some() {
            let (sensors, shared) = (sensors.clone(), Arc::downgrade(&context.shared));
            spawn(format!("sensors {}", card.label), move || {
                read_sensors(&sensors, &card, &shared)
            })?;
        }
        spawn(context.label.clone(), move || {
            let shared = context.shared.clone();
            let mut worker = Worker::new(context, opener, Instant::now());
            while let Some(time) = worker.step(Instant::now()) {
                shared.wait(time);
            }
        })?;
    }
    for number in 0..policy.verifier_threads {
        let (candidates, checked) = (candidates.clone(), checked.clone());
        spawn(format!("verifier {number}"), move || {
            let _ = candidates
                .iter()
                .try_for_each(|candidate| checked.blocking_send(candidate.check()));
        })?;
    }
    Ok((supervisor, handle))
}

fn spawn(name: String, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name(name).spawn(work).map(drop)
}

/// A thread for each card, because NVML blocks on one that is in trouble.
fn read_sensors(sensors: &OnceLock<Option<Sensors>>, card: &Identity, shared: &Weak<WorkerShared>) {
    // Loading NVML takes the driver's locks, which start-up needs more.
    thread::sleep(FIRST_READING);
    let warn = |error: &String| {
        tracing::warn!("no temperatures or power, and no pausing for heat: NVML: {error}")
    };
    let Some(sensors) = sensors.get_or_init(|| Sensors::load().inspect_err(warn).ok()) else {
        return;
    };
    loop {
        let readings = sensors.read(card);
        let Some(shared) = shared.upgrade() else { return };
        *shared.readings.lock() = Some(readings);
        drop(shared);
        thread::sleep(SENSOR_INTERVAL);
    }
}
