//! `warpick demo`: mines a few shares for the built-in pool, on loopback, and ends by itself.
//!
//! The demo succeeds only if that pool has accepted a share.

use std::time::Duration;

use clap::Args;

use super::mine::Mined;
use super::{Choice, Context, mine};
use crate::config::{Config, DeviceArgs, DeviceName, List};
use crate::failure::{Exit, Failure};
use crate::farm::{Handle, Status};
use crate::pow::{Algorithm, Target};
use crate::process;
use crate::process::signals::Interrupt;
use crate::rig::PresentCards;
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
        process::block_on(async |interrupt| demo(context, algorithm, self.devices, interrupt).await)
    }
}

async fn demo(
    context: &Context,
    algorithm: Algorithm,
    devices: DeviceArgs,
    interrupt: Interrupt,
) -> Result<(), Failure> {
    let devices =
        process::unless_interrupted(&interrupt, process::blocking(|| gpus_or_cpu(devices))).await;
    let Some(devices) = devices else { return Ok(()) };

    let difficulty = if devices.has_gpu() { GPU_DIFFICULTY } else { CPU_DIFFICULTY };
    let target = Target::from_difficulty(difficulty).unwrap_or(Target::MAX);
    // The first epoch has the smallest DAG, which is the quickest to build.
    let chain = Chain::new(Settings::new(algorithm, 1, target))?;
    let listener = process::listen(([127, 0, 0, 1], 0).into()).await?;
    let url = listener.local_addr()?.to_string();
    tokio::spawn(sim::serve(chain.clone(), listener));

    let mut config = Config::from_arguments(&["-a", algorithm.name(), "-o", &url, "-u", "demo"])?;
    // The environment may name one, and it could not reach our loopback.
    config.pools[0].proxy = None;
    config.rig.devices = devices;
    // A broken card is to end the demo, and not to be tried again.
    config.rig.no_watchdog = true;
    let Mined { outcome, last_status } =
        mine::mine(context, &config, None, interrupt, until_over).await;
    outcome?;

    let accepted = chain.tally().accepted;
    if accepted == 0 {
        return Err(why_no_share(&last_status));
    }
    tracing::info!("the demo worked: the built-in pool accepted {accepted} shares");
    Ok(())
}

/// Waits until there are enough shares, or no hope of any.
async fn until_over(mut farm: Handle) {
    let is_over = farm.status.wait_for(|status| {
        let fits_no_card = !status.devices.is_empty()
            && status.devices.iter().all(|device| device.state.is_unfit());
        fits_no_card || status.shares.accepted >= ENOUGH_SHARES
    });
    let _ = tokio::time::timeout(TIME_LIMIT, is_over).await;
}

fn why_no_share(status: &Status) -> Failure {
    for device in &status.devices {
        if let Some(error) = device.state.error() {
            return Failure::of_device(&device.identity.label, error.clone());
        }
    }
    Failure::new(Exit::Other, "no share was accepted; `warpick doctor` may tell why")
}

/// The devices that the user named, or else the GPUs, or else the CPU.
fn gpus_or_cpu(args: DeviceArgs) -> DeviceArgs {
    if args.devices.is_some() {
        return args;
    }
    let present = PresentCards::find(None, &args.state.folder());
    match present.and_then(|cards| Ok(cards.compilers_if_any_serves(&args.compiler)?)) {
        Ok(_) => args,
        Err(failure) => {
            tracing::warn!("the demo runs on the CPU, because of this: {failure}");
            DeviceArgs { devices: Some(List(vec![DeviceName::Cpu])), ..args }
        }
    }
}
