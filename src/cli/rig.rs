//! From the user's choice of devices to a farm that runs on them.

use std::sync::Arc;

use super::Failure;
use super::process;
use super::signals::Interrupt;
use crate::config::{CompilerArgs, DeviceArgs, DeviceName, Gpus, List};
use crate::device::cuda::{self, Build, Compiler, Cuda, Driver, Gpu};
use crate::device::gpu::{CardInfo, GpuOptions, Runtime};
use crate::device::{Cpu, DeviceError, Opener, Storage};
use crate::farm::{
    self, Caches, Control, DeviceSetup, Handle, Policy, PoolStatus, StopReason, Supervisor,
};
use crate::stratum::{Client, Pool};
use crate::units::Bytes;

/// The devices to use, and the compiler for the GPUs among them.
pub(super) struct Rig {
    /// `None` is the CPU.
    devices: Vec<Option<(CardInfo, Arc<Compiler>)>>,
    args: DeviceArgs,
}

fn names(name: DeviceName, card: &CardInfo) -> bool {
    name == DeviceName::Index(card.index) || name == DeviceName::Pci(card.pci)
}

/// The cards named, in that order, or else all.
pub(super) fn choose_cards(list: Option<&List<DeviceName>>) -> Result<Vec<CardInfo>, Failure> {
    let mut all = cuda::cards()?;
    process::keep_numbers(&mut all);
    let Some(list) = list else { return Ok(all) };
    let mut chosen: Vec<CardInfo> = Vec::new();
    for &name in list.0.iter().filter(|name| **name != DeviceName::Cpu) {
        match all.iter().find(|card| names(name, card)) {
            Some(card) if chosen.iter().any(|other| other.index == card.index) => {}
            Some(card) => chosen.push(card.clone()),
            // The fault that caused the restart may have taken a card off the bus.
            None if process::restarts() > 0 => tracing::error!("GPU {name} is gone"),
            None => {
                return Err(Failure::usage(format!(
                    "there is no GPU {name}; `warpick devices` lists them"
                )));
            }
        }
    }
    if chosen.is_empty() {
        Err(DeviceError::Unusable("none of the devices named is a GPU that is there".into()).into())
    } else {
        Ok(chosen)
    }
}

pub(super) fn build(args: &CompilerArgs) -> Build {
    if args.line_info { Build::LineInfo } else { Build::Release }
}

pub(super) fn compiler(
    args: &CompilerArgs,
    cards: &[CardInfo],
) -> Result<Arc<Compiler>, DeviceError> {
    Cuda::find(args.nvrtc.as_deref(), cards, build(args), args.force_ptx).map(Compiler::new)
}

impl Rig {
    pub fn find(args: DeviceArgs) -> Result<Rig, Failure> {
        let listed = args.devices.as_ref().map_or(&[][..], |list| &list.0);
        let cpus = listed.iter().filter(|name| **name == DeviceName::Cpu).count();
        let mut devices = Vec::new();
        if args.has_gpu() {
            let cards = choose_cards(args.devices.as_ref())?;
            let compiler = compiler(&args.compiler, &cards)?;
            // One unsuitable card is set aside later. If all are, there is nothing to start.
            if cards.iter().all(|card| compiler.runtime.target_for(card).is_err()) {
                compiler.runtime.target_for(&cards[0])?;
            }
            devices.extend(cards.into_iter().map(|card| Some((card, compiler.clone()))));
        }
        devices.resize(devices.len() + cpus, None);
        Ok(Rig { devices, args })
    }

    fn log_summary(&self) {
        let versions = self.devices.iter().flatten().next().and_then(|(_, compiler)| {
            let driver = Driver::load().ok()?.version;
            Some(format!(", driver for CUDA {driver}, NVRTC {}", compiler.runtime.nvrtc.version))
        });
        tracing::info!("warpick {}{}", env!("CARGO_PKG_VERSION"), versions.unwrap_or_default());
        for device in &self.devices {
            match device {
                Some((card, _)) => {
                    let (label, memory) = (card.label(), Bytes(card.memory_bytes));
                    tracing::info!(
                        "{label} is {}, {}, {memory}, at {}",
                        card.name,
                        card.arch,
                        card.pci
                    );
                }
                None => tracing::info!(
                    "mining on the CPU, which is far too slow for anything but tests"
                ),
            }
        }
    }

    fn setups(&self, gpus: &Gpus) -> Result<Vec<DeviceSetup>, Failure> {
        let first_cpu = self.devices.iter().flatten().count();
        let is_named = |name, device: &Option<(CardInfo, _)>| {
            device.as_ref().map_or(name == DeviceName::Cpu, |(card, _)| names(name, card))
        };
        for (name, _) in &gpus.particular {
            if !self.devices.iter().any(|device| is_named(*name, device)) {
                tracing::warn!("the settings for GPU {name} are for no device in use");
            }
        }
        let set_up = |(position, device): (usize, &Option<(CardInfo, Arc<Compiler>)>)| {
            // Its place in `-d`, or its number: unlike `position`, those survive the loss of a card.
            let place = match (&self.args.devices, device) {
                (Some(list), Some(_)) => list.0.iter().position(|name| is_named(*name, device)),
                (_, device) => device.as_ref().map(|(card, _)| card.index),
            };
            let settings =
                gpus.settings(place.unwrap_or(position), |name| is_named(*name, device))?;
            let (identity, open): (_, Opener) = match device.clone() {
                None => {
                    (Cpu::identity(position - first_cpu), Box::new(|| Ok(Box::new(Cpu::default()))))
                }
                Some((card, compiler)) => {
                    let spare_epochs = usize::from(self.args.keep_epochs) - 1;
                    let options = GpuOptions {
                        variant: settings.variant,
                        layout: self.args.dag_layout.forced(),
                        is_throttled: settings.intensity < 100,
                        spare_epochs,
                        storage: storage(&self.args),
                    };
                    (
                        card.identity(),
                        Box::new(move || Ok(Box::new(Gpu::open(&card, &compiler, &options)?))),
                    )
                }
            };
            Ok(DeviceSetup { identity, open, intensity: settings.intensity, heat: settings.heat })
        };
        self.devices.iter().enumerate().map(set_up).collect()
    }
}

fn storage(args: &DeviceArgs) -> Storage {
    let usual = || Some(dirs::cache_dir()?.join("warpick"));
    Storage(args.cache_dir.clone().or_else(usual).filter(|_| !args.no_disk_cache))
}

/// Finds the devices and starts a farm on them. `None` if the user interrupts.
pub(super) async fn start(
    args: &DeviceArgs,
    gpus: &Gpus,
    (pools, mut client): (&[Pool], Client),
    policy: Policy,
    interrupt: &Interrupt,
) -> Result<Option<(Supervisor, Handle)>, Failure> {
    let mut caches = Caches::new(storage(args), args.keep_epochs.into());
    // The driver can take seconds to wake, and the light cache need not wait for it.
    let head_start = async {
        client.peek_first_job().await.map(|job| caches.current(job.work.epoch));
        std::future::pending().await
    };
    let owned = args.clone();
    let rig = tokio::select! {
        rig = process::unless_interrupted(interrupt, || Rig::find(owned)) => rig,
        never = head_start => never,
    };
    let Some(rig) = rig.transpose()? else { return Ok(None) };
    rig.log_summary();

    let describe = |pool: &Pool| PoolStatus {
        url: pool.url.to_string(),
        algorithm: pool.algorithm.name(),
        ..PoolStatus::default()
    };
    Ok(Some(farm::start(
        client,
        pools.iter().map(describe).collect(),
        rig.setups(gpus)?,
        caches,
        policy,
    )?))
}

/// Runs the farm until it ends, the user interrupts, or `work` is done, whose output is returned.
pub(super) async fn run_until<T>(
    supervisor: Supervisor,
    handle: &Handle,
    interrupt: Interrupt,
    work: impl Future<Output = T>,
) -> (StopReason, Option<T>) {
    let mut running = std::pin::pin!(supervisor.run());
    let output = tokio::select! {
        ending = &mut running => return (ending, None),
        () = interrupt => None,
        output = work => Some(output),
    };
    (tokio::join!(running, handle.controls.send(Control::Stop)).0, output)
}
