//! `warpick bench`

mod host;
mod mining;
mod observe;
mod report;
mod sweep;

use clap::Args;

use self::report::Report;
use super::signals::Interrupt;
use super::{Block, Context, Exit, Failure, process, rig, say};
use crate::config::{DeviceArgs, GpuArgs, Gpus, LogArgs, Seconds};
use crate::farm::{Handle, Policy, Supervisor};
use crate::stratum::{Client, Pool};

#[derive(Args)]
pub(super) struct Bench {
    #[command(flatten)]
    block: Block,
    /// How long to measure, at each height; warm-up and tuning come on top
    #[arg(long, value_name = "SECONDS", default_value = "10")]
    time: Seconds<100>,
    /// Measure this many heights and give the mean; one ProgPoW program can be 10% off it
    #[arg(long, value_name = "COUNT", default_value = "1", value_parser = clap::value_parser!(u16).range(1..))]
    sweep: u16,
    /// The blocks from one height of --sweep to the next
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
    devices: DeviceArgs,
    #[command(flatten)]
    pub log: LogArgs,
}

impl Bench {
    async fn start(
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
            let Some(report) = self.measure(context, interrupt).await? else {
                tracing::warn!("stopped before the end, so there is no result");
                return Ok(());
            };
            if self.json {
                say(serde_json::json!(report))
            } else {
                say(&report)
            }
            match report.faulty() {
                Some(label) => Err(Failure::new(
                    Exit::GpuError,
                    format!("{label} gave wrong hashes; lower its clocks"),
                )),
                None => Ok(()),
            }
        })
    }

    /// `None` if the user interrupted it.
    async fn measure(
        &self,
        context: &Context,
        interrupt: Interrupt,
    ) -> Result<Option<Report>, Failure> {
        let (algorithm, height) = (self.block.algorithm(), self.block.height());
        let mut heights: Vec<_> = (0..self.sweep)
            .map(|i| height.saturating_add(u64::from(i) * u64::from(self.sweep_step)))
            .collect();
        heights.iter().try_for_each(|height| algorithm.epoch_at(*height).map(drop))?;

        let (mut mining, mut time) = (None, self.time.0);
        if self.mining {
            let Some((measured, periods)) = mining::run(context, self, interrupt.clone()).await?
            else {
                return Ok(None);
            };
            time /= periods.len() as u32;
            (mining, heights) = (Some(measured), periods);
        }
        let Some(devices) = sweep::run(context, self, interrupt, &heights, time).await? else {
            return Ok(None);
        };
        if let Some(mining) = &mut mining {
            let benched: f64 = devices.iter().map(|device| device.hashrate).sum();
            mining.percent_of_bench = 100.0 * mining.hashrate / benched;
        }
        Ok(Some(Report { algorithm: algorithm.name(), height, heights, devices, mining }))
    }
}
