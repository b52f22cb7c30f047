//! `warpick bench --mining`: what a pool's stream of jobs costs, measured from the outside in.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use super::Bench;
use super::host::{driving_time, peak_resident_bytes};
use super::observe::{progress_after, rates, until_all};
use super::report::Mining;
use crate::cli::signals::Interrupt;
use crate::cli::{Context, Exit, Failure, rig};
use crate::farm::{DeviceStatus, Handle, Policy};
use crate::pow::{Algorithm, Family};
use crate::stratum::{Client, Dialect, Pool};

/// Blocks for starting up, before the measured stretch.
const LEAD_IN: u64 = 9;
/// Blocks for building the next DAG, before the epoch step.
const APPROACH: u64 = 20;
/// Where the DAG is frozen, any height is valid, and this run must count on from it.
const GREATEST_HEIGHT: u64 = u64::MAX / 2;
/// A few shares a second from a GPU, and from a CPU.
const GPU_DIFFICULTY: &str = "5e7";
const CPU_DIFFICULTY: &str = "100";

/// The built-in pool, in a process of its own so that its memory and CPU do not count as ours.
struct PoolProcess(Child);

impl PoolProcess {
    fn start(
        algorithm: Algorithm,
        heights: &[u64],
        difficulty: &str,
    ) -> Result<(PoolProcess, Pool), Failure> {
        let list = heights.iter().map(u64::to_string).collect::<Vec<_>>().join(",");
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(["pool", "-a", algorithm.name(), "--heights", &list, "--difficulty", difficulty])
            .args(["--listen=0", "--job-interval=1", "--jobs-per-block=1"])
            .arg(format!("--time={}", heights.len()));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        // Each second is a height on its command line, which the system limits.
        let failed = |error| {
            Failure::new(
                Exit::Other,
                format!("cannot start the built-in pool: {error}; try a shorter --time"),
            )
        };
        let mut process = PoolProcess(command.spawn().map_err(failed)?);
        let mut address = String::new();
        if let Some(output) = &mut process.0.stdout {
            BufReader::new(output).read_line(&mut address)?;
        }
        let pool = Pool::new(&address, algorithm)
            .map_err(|_| Failure::new(Exit::Other, "the built-in pool did not start"))?;
        // This dialect gives heights for every algorithm.
        Ok((process, Pool { dialect: Some(Dialect::KawPow), ..pool.login("bench", "x") }))
    }
}

impl Drop for PoolProcess {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Returns the figures, and a height of each period in the measured stretch.
pub(super) async fn run(
    context: &Context,
    bench: &Bench,
    interrupt: Interrupt,
) -> Result<Option<(Mining, Vec<u64>)>, Failure> {
    let (algorithm, start) = (bench.block.algorithm(), bench.block.height());
    let blocks = bench.time.0.as_secs().max(1);
    if start > GREATEST_HEIGHT {
        return Err(Failure::usage(format!("--mining takes a --height up to {GREATEST_HEIGHT}")));
    }
    // The stretch holds whole periods, so that the sweep after it can run the same programs.
    let (first, period) = match algorithm.row().family {
        Family::Ethash => (start + LEAD_IN, blocks),
        Family::ProgPow(params) => {
            let period = params.period.min(blocks);
            ((start + LEAD_IN).next_multiple_of(period), period)
        }
    };
    let end = first + blocks.next_multiple_of(period);
    let step = algorithm.next_epoch_height(end).filter(|step| *step > end + APPROACH);
    let last_leg = step.map_or(end + 1..end + 4, |step| step - APPROACH..step + 4);
    let heights: Vec<u64> = (start..=end).chain(last_leg.clone()).collect();

    let (_process, pool) = PoolProcess::start(
        algorithm,
        &heights,
        if bench.devices.has_gpu() { GPU_DIFFICULTY } else { CPU_DIFFICULTY },
    )?;
    let pools = [pool];
    let Some((supervisor, farm)) =
        bench.start(&pools, Client::start(pools.to_vec()), Policy::default(), &interrupt).await?
    else {
        return Ok(None);
    };
    let work = async {
        until_height(&farm, first).await?;
        let is_steady = |device: &DeviceStatus| device.hashing.is_some() && !device.details.tuning;
        if !farm.snapshot().devices.iter().all(is_steady) {
            tracing::warn!(
                "start-up or tuning runs into the measurement; run it again, now that their results are stored"
            );
        }
        let (from, cpu_before, began) =
            (progress_after(&farm, Instant::now()).await?, driving_time(), Instant::now());
        until_height(&farm, end).await?;
        // Taken now, because the leap to the epoch's end is no step that a miner could foresee.
        let period_switch = farm.snapshot().period_switch;
        let to = progress_after(&farm, Instant::now()).await?;
        let cpu = cpu_before
            .zip(driving_time())
            .map(|(a, b)| b.saturating_sub(a).div_duration_f64(began.elapsed()));
        until_height(&farm, last_leg.end - 2).await?;
        Ok::<_, Failure>((rates(&from, &to), cpu, period_switch))
    };
    let (ending, outcome) = rig::run_until(supervisor, &farm, interrupt, work).await;
    Failure::unless_stopped(ending)?;
    let Some((rates, cpu, period_switch)) = outcome.transpose()? else { return Ok(None) };

    let status = farm.snapshot();
    let faulty = status.devices.iter().find(|device| device.wrong > 0);
    let first_hash = status.devices.iter().filter_map(|device| device.first_hash).max();
    let mining = Mining {
        hashrate: rates.iter().sum(),
        percent_of_bench: 0.0,
        job_switch: status.job_switch,
        period_switch,
        epoch_switch: status.epoch_switch,
        first_hash_seconds: first_hash.map(|at| (at - context.started).as_secs_f64()),
        host_cpu_percent: cpu.map(|share| 100.0 * share / rates.len() as f64),
        peak_resident_bytes: peak_resident_bytes(),
        shares: status.shares,
        faulty: faulty.map(|device| device.identity.label.clone()),
    };
    Ok(Some((mining, (first..end).step_by(period as usize).collect())))
}

async fn until_height(farm: &Handle, height: u64) -> Result<(), Failure> {
    let mut snapshots = farm.status.clone();
    let reached = snapshots.wait_for(|status| match &status.job {
        Some(job) => job.height >= Some(height),
        None => status.pools[0].dialect.is_some(),
    });
    let is_connected = reached.await.is_ok_and(|status| status.job.is_some());
    until_all(farm, |_| true).await?;
    is_connected.then_some(()).ok_or_else(|| {
        Failure::new(Exit::Other, "the built-in pool ended before the measurement did")
    })
}
