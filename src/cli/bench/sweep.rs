//! The rate at each of several heights: the farm itself, fed jobs that no hash can meet.

use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tokio::time::sleep;

use super::Bench;
use super::observe::{progress_after, rates, until_all};
use super::report::DeviceReport;
use crate::cli::signals::Interrupt;
use crate::cli::{Context, Exit, Failure, rig};
use crate::device::Sensors;
use crate::farm::{Control, DeviceStatus, Handle, Policy, State, sum_known};
use crate::monitor::report::show_progress;
use crate::pow::{Hash256, Job, Target, Work};
use crate::stratum::{Client, Event};
use crate::units::megahashes_per_joule;

/// Lets clocks and power settle on each program.
const WARM_UP: Duration = Duration::from_millis(500);
/// More than in mining, so that nearly every batch is vouched for by a result of its own.
const SAMPLES_PER_SECOND: f64 = 30.0;

/// One device's figures at one height.
#[derive(Clone, Copy)]
struct Measurement {
    hashrate: f64,
    watts: Option<f64>,
}

/// `None` if the user interrupted it.
pub(super) async fn run(
    context: &Context,
    bench: &Bench,
    interrupt: Interrupt,
    heights: &[u64],
    time: Duration,
) -> Result<Option<Vec<DeviceReport>>, Failure> {
    let ((commands, _unread), (jobs, events)) = (mpsc::channel(1), mpsc::channel(1));
    let policy = Policy {
        samples_per_second: SAMPLES_PER_SECOND,
        checked_samples_per_second: 10.0,
        tick: Duration::from_millis(25),
        ..Policy::default()
    };
    let announce = |serial: u64| {
        let height = heights[serial as usize];
        let work = Work::new(bench.block.algorithm(), height, Hash256([serial as u8; 32]))?;
        let job = Job::local(serial, work, height, Target::from(Hash256::default()));
        jobs.try_send(Event::Job(job.into())).map_err(|error| Failure::new(Exit::Other, error))
    };
    announce(0)?;
    let Some((supervisor, farm)) =
        bench.start(&[], Client::on(commands, events), policy, &interrupt).await?
    else {
        return Ok(None);
    };
    let _progress = show_progress(&context.screen, farm.clone());

    let work = async {
        let (mut measured, mut sensors) = (Vec::new(), None);
        for serial in 0..heights.len() as u64 {
            if serial > 0 {
                announce(serial)?;
            }
            until_all(&farm, |d| {
                d.hashing == Some(serial) && d.state == State::Mining && !d.details.is_warming_up
            })
            .await?;
            if serial == 0 && bench.devices.has_gpu() {
                sensors =
                    tokio::task::spawn_blocking(|| Sensors::load().ok()).await.unwrap_or(None);
            }
            sleep(WARM_UP).await;
            measured.push(measure(&farm, time, sensors.as_ref()).await?);
        }
        let _ = farm.controls.send(Control::MeasureCeiling).await;
        let status = until_all(&farm, |device| device.ceiling.is_some()).await?;
        let report = |(i, device)| {
            let own: Vec<_> = measured.iter().map(|all: &Vec<_>| all[i]).collect();
            summarise(context, device, &own)
        };
        Ok(status.devices.iter().enumerate().map(report).collect())
    };
    let (ending, outcome) = rig::run_until(supervisor, &farm, interrupt, work).await;
    Failure::unless_stopped(ending)?;
    outcome.transpose()
}

async fn measure(
    farm: &Handle,
    time: Duration,
    sensors: Option<&Sensors>,
) -> Result<Vec<Measurement>, Failure> {
    let energy = || -> Vec<_> {
        farm.snapshot()
            .devices
            .iter()
            .map(|d| Some((sensors?.joules(&d.identity)?, Instant::now())))
            .collect()
    };
    let (from, energy_before) = (progress_after(farm, Instant::now()).await?, energy());
    let began = from.iter().map(|progress| progress.at).max().unwrap_or_else(Instant::now);
    let to = progress_after(farm, began + time).await?;
    let (status, energy_after) = (farm.snapshot(), energy());
    let measurement = |(i, hashrate): (usize, f64)| {
        let counted = energy_before[i]
            .zip(energy_after[i])
            .map(|(a, b)| (b.0 - a.0) / (b.1 - a.1).as_secs_f64());
        Measurement { hashrate, watts: counted.or(status.devices[i].readings.watts) }
    };
    Ok(rates(&from, &to).into_iter().enumerate().map(measurement).collect())
}

fn summarise(context: &Context, device: &DeviceStatus, measured: &[Measurement]) -> DeviceReport {
    let hashrates: Vec<_> = measured.iter().map(|each| each.hashrate).collect();
    let hashrate = hashrates.iter().sum::<f64>() / measured.len() as f64;
    let watts =
        sum_known(measured.iter().map(|each| each.watts)).map(|sum| sum / measured.len() as f64);
    let ceiling_hashrate = device.ceiling.flatten();
    DeviceReport {
        label: device.identity.label.clone(),
        name: device.identity.name.clone(),
        variant: device.variant,
        hashrate,
        hashrates,
        ceiling_hashrate,
        percent_of_ceiling: ceiling_hashrate.map(|ceiling| 100.0 * hashrate / ceiling),
        watts,
        megahashes_per_joule: megahashes_per_joule(Some(hashrate), watts),
        dag_seconds: device.details.dag_build.map(|time| time.as_secs_f64()),
        first_hash_seconds: device.first_hash.map(|at| (at - context.started).as_secs_f64()),
        verified: device.verified,
        invalid: device.wrong,
    }
}
