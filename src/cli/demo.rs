//! `warpick demo`

use std::time::Duration;

use clap::Args;

use super::rig::Rig;
use super::{Choice, Context, Exit, Failure, mine, process};
use crate::config::{Config, DeviceArgs, DeviceName, List};
use crate::farm::{Handle, State};
use crate::pow::Target;
use crate::sim::{self, Chain, Settings};

const ENOUGH_SHARES: u64 = 10;
const TIME_LIMIT: Duration = Duration::from_secs(90);
/// A few shares a second from a GPU, and from a CPU.
const GPU_DIFFICULTY: f64 = 2e7;
const CPU_DIFFICULTY: f64 = 60.0;

#[derive(Args)]
#[command(mut_arg("algo", |algo| algo.default_value("kawpow")))]
pub(super) struct Demo {
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    devices: DeviceArgs,
}

impl Demo {
    pub fn run(self, context: &Context) -> Result<(), Failure> {
        let algorithm = self.choice.get().expect("it has a default");
        process::block_on(async |interrupt| {
            let devices = process::unless_interrupted(&interrupt, || gpus_or_cpu(self.devices));
            let Some(devices) = devices.await else { return Ok(()) };
            let difficulty = if devices.has_gpu() { GPU_DIFFICULTY } else { CPU_DIFFICULTY };
            // The first epoch has the smallest DAG, which is the quickest to build.
            let chain = Chain::new(Settings::new(
                algorithm,
                1,
                Target::from_difficulty(difficulty).unwrap_or(Target::MAX),
            ))?;
            let listener = process::listen(([127, 0, 0, 1], 0).into()).await?;
            let url = listener.local_addr()?.to_string();
            tokio::spawn(sim::serve(chain.clone(), listener));

            let mut config =
                Config::from_arguments(&["-a", algorithm.name(), "-o", &url, "-u", "demo"])?;
            // The environment may name one, and it could not reach our loopback.
            config.pools[0].proxy = None;
            config.rig.devices = devices;
            let watch = async |mut handle: Handle| {
                let is_over = handle.status.wait_for(|status| {
                    status.shares.accepted >= ENOUGH_SHARES
                        || status
                            .devices
                            .iter()
                            .all(|device| matches!(device.state, State::TooSmall(_)))
                });
                let _ = tokio::time::timeout(TIME_LIMIT, is_over).await;
            };
            let status = mine::mine(context, &config, interrupt, watch).await?;

            let trouble = status
                .devices
                .iter()
                .find_map(|device| Some((&device.identity.label, device.state.error()?)));
            match (chain.tally().accepted, trouble) {
                (0, Some((label, error))) => Err(Failure::of_device(label, error.clone())),
                (0, None) => Err(Failure::new(
                    Exit::Other,
                    "no share was accepted; `warpick doctor` may tell why",
                )),
                (accepted, _) => {
                    tracing::info!("the demo worked: the built-in pool accepted {accepted} shares");
                    Ok(())
                }
            }
        })
    }
}

fn gpus_or_cpu(args: DeviceArgs) -> DeviceArgs {
    match args.devices.is_none().then(|| Rig::find(args.clone())) {
        Some(Err(failure)) => {
            tracing::warn!("the demo runs on the CPU, because of this: {failure}");
            DeviceArgs { devices: Some(List(vec![DeviceName::Cpu])), ..args }
        }
        _ => args,
    }
}
