//! `warpick bench`: the farm itself, fed jobs that no hash can meet.

use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::Args;
use serde::Serialize;
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::bench_mining::{self, Mining};
use super::process;
use super::signals::Interrupt;
use super::{Block, Context, Exit, Failure, mine, rig, say};
use crate::config::{DeviceArgs, GpuArgs, Gpus, LogArgs, Seconds};
use crate::device::cuda::Sensors;
use crate::farm::{
    Control, DeviceStatus, Handle, Policy, Progress, State, Status, Supervisor, sum_known,
};
use crate::monitor::report;
use crate::pow::{Hash256, Job, Target, Work};
use crate::stratum::{Client, Event, Pool};
use crate::units::{Hashrate, OrDash};

/// Lets clocks and power settle on each program.
const WARM_UP: Duration = Duration::from_millis(500);
/// More than in mining, so that nearly every batch is vouched for by a result of its own.
const SAMPLES_PER_SECOND: f64 = 30.0;

#[derive(Args)]
pub(super) struct Bench {
    #[command(flatten)]
    pub(super) block: Block,
    /// How long to measure, at each height; warm-up and tuning come on top
    #[arg(long, value_name = "SECONDS", default_value = "10")]
    pub(super) time: Seconds<100>,
    /// Measure this many heights and give the mean; one ProgPoW program can be 10% off it
    #[arg(long, value_name = "COUNT", default_value = "1", value_parser = clap::value_parser!(u16).range(1..))]
    sweep: u16,
    /// The blocks from one height of the sweep to the next
    #[arg(long, value_name = "BLOCKS", default_value = "291")]
    sweep_step: u32,
    /// Also mine for the built-in pool, with a block a second, and measure what that costs
    #[arg(long, conflicts_with = "sweep")]
    mining: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    gpu: GpuArgs,
    #[command(flatten)]
    pub(super) devices: DeviceArgs,
    #[command(flatten)]
    pub(super) log: LogArgs,
}

#[derive(Serialize)]
struct Report {
    algorithm: &'static str,
    height: u64,
    heights: Vec<u64>,
    devices: Vec<DeviceReport>,
    mining: Option<Mining>,
}

#[derive(Serialize)]
struct DeviceReport {
    label: String,
    name: String,
    variant: Option<&'static str>,
    /// The mean of `hashrates`, which has one for each height.
    hashrate: f64,
    hashrates: Vec<f64>,
    ceiling_hashrate: Option<f64>,
    percent_of_ceiling: Option<f64>,
    watts: Option<f64>,
    megahashes_per_joule: Option<f64>,
    dag_seconds: Option<f64>,
    /// From the program's start.
    first_hash_seconds: Option<f64>,
    verified: u64,
    invalid: u64,
}

/// One device's figures at one height.
#[derive(Clone, Copy)]
struct Measurement {
    hashrate: f64,
    watts: Option<f64>,
}

/// Waits until every device satisfies `condition`. A device in trouble ends the benchmark.
pub(super) async fn until_all(
    farm: &Handle,
    condition: impl Fn(&DeviceStatus) -> bool,
) -> Result<Arc<Status>, Failure> {
    let trouble = |status: &Status| {
        status
            .devices
            .iter()
            .find_map(|d| Some(Failure::of_device(&d.identity.label, d.state.error()?.clone())))
    };
    let mut snapshots = farm.status.clone();
    let reached = snapshots
        .wait_for(|status| trouble(status).is_some() || status.devices.iter().all(&condition));
    let status = reached.await.map_err(|error| Failure::new(Exit::Other, error))?.clone();
    trouble(&status).map_or(Ok(status), Err)
}

/// Each device's first exact count after `moment`.
pub(super) async fn progress_after(
    farm: &Handle,
    moment: Instant,
) -> Result<Vec<Progress>, Failure> {
    let status =
        until_all(farm, |device| device.progress.is_some_and(|progress| progress.at >= moment))
            .await?;
    Ok(status.devices.iter().filter_map(|device| device.progress).collect())
}

pub(super) fn rates(from: &[Progress], to: &[Progress]) -> Vec<f64> {
    from.iter().zip(to).map(|(from, to)| to.rate_since(*from).unwrap_or(0.0)).collect()
}

impl Bench {
    pub(super) async fn start(
        &self,
        pools: &[Pool],
        client: Client,
        policy: Policy,
        interrupt: &Interrupt,
    ) -> Result<Option<(Supervisor, Handle)>, Failure> {
        let gpus = Gpus { all: self.gpu.clone(), particular: Vec::new() };
        rig::start(&self.devices, &gpus, (pools, client), policy, interrupt).await
    }

    pub fn run(self, context: &Context) -> Result<(), Failure> {
        process::block_on(async |interrupt| {
            let (algorithm, height) = (self.block.algorithm(), self.block.height());
            let mut heights: Vec<_> = (0..self.sweep)
                .map(|i| height.saturating_add(u64::from(i) * u64::from(self.sweep_step)))
                .collect();
            heights.iter().try_for_each(|height| algorithm.epoch_at(*height).map(drop))?;

            let (mut mining, mut time) = (None, self.time.0);
            if self.mining {
                let Some((measured, periods)) =
                    bench_mining::run(context, &self, interrupt.clone()).await?
                else {
                    return Ok(());
                };
                time /= periods.len() as u32;
                (mining, heights) = (Some(measured), periods);
            }
            let Some(devices) = sweep(context, &self, interrupt, &heights, time).await? else {
                return Ok(());
            };
            if let Some(mining) = &mut mining {
                mining.percent_of_bench = 100.0 * mining.hashrate
                    / devices.iter().map(|device| device.hashrate).sum::<f64>();
            }

            let report = Report { algorithm: algorithm.name(), height, heights, devices, mining };
            if self.json {
                say(serde_json::json!(report))
            } else {
                show(&report)
            }
            match report.devices.iter().find(|device| device.invalid > 0) {
                Some(device) => Err(Failure::new(
                    Exit::GpuError,
                    format!("{} gave wrong hashes; lower its clocks", device.label),
                )),
                None => Ok(()),
            }
        })
    }
}

/// `None` if the user interrupted it.
async fn sweep(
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
    let _progress = report::show_progress(&context.screen, farm.clone());

    let work = async {
        let (mut measured, mut sensors) = (Vec::new(), None);
        for serial in 0..heights.len() as u64 {
            if serial > 0 {
                announce(serial)?;
            }
            until_all(&farm, |d| {
                d.hashing == Some(serial) && d.state == State::Mining && !d.details.is_settling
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
            summarise(
                context,
                device,
                &measured.iter().map(|all: &Vec<_>| all[i]).collect::<Vec<_>>(),
            )
        };
        Ok(status.devices.iter().enumerate().map(report).collect())
    };
    let (ending, outcome) = mine::run_until(supervisor, &farm, interrupt, work).await;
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
    let to = progress_after(
        farm,
        from.iter().map(|progress| progress.at).max().unwrap_or_else(Instant::now) + time,
    )
    .await?;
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
        megahashes_per_joule: watts.map(|watts| hashrate / watts / 1e6),
        dag_seconds: device.details.dag_build.map(|time| time.as_secs_f64()),
        first_hash_seconds: device.first_hash.map(|at| (at - context.started).as_secs_f64()),
        verified: device.verified,
        invalid: device.wrong,
    }
}

fn show(report: &Report) {
    say(format_args!("{} at height {}", report.algorithm, report.height));
    for device in &report.devices {
        say(format_args!("{} {}, variant {}", device.label, device.name, OrDash(device.variant)));
        say(format_args!("  hashrate  {}", Hashrate(device.hashrate)));
        for (height, rate) in
            report.heights.iter().zip(&device.hashrates).filter(|_| report.heights.len() > 1)
        {
            say(format_args!("            {} at {height}", Hashrate(*rate)));
        }
        let ceiling = OrDash(device.ceiling_hashrate.map(Hashrate));
        say(format_args!(
            "  ceiling   {ceiling}, of which it reaches {:.1}%",
            OrDash(device.percent_of_ceiling)
        ));
        say(format_args!(
            "  power     {:.0} W, {:.3} MH/J",
            OrDash(device.watts),
            OrDash(device.megahashes_per_joule)
        ));
        say(format_args!("  DAG       {:.2} s", OrDash(device.dag_seconds)));
        say(format_args!("  checked   {} right, {} wrong", device.verified, device.invalid));
    }
    report.mining.iter().for_each(say);
}
