//! From the user's choice of devices to a farm that runs on them.
//!
//! A device's place in the status follows from `-d` and the cards' numbers alone. So it is the
//! same after a restart, even if a card has gone.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;

use super::cards::{Listing, Search};
use super::signals::Interrupt;
use super::{Failure, card_settings, process};
use crate::clock::now;
use crate::config::{CompilerArgs, DeviceArgs, DeviceName, GpuSettings, Gpus, List};
use crate::device::cuda::{self, Build, Compiler, Cuda, Driver, Gpu};
use crate::device::gpu::{CardInfo, GpuOptions, Runtime};
use crate::device::{Cpu, DeviceError, Identity, Opener, Storage};
use crate::farm::{
    self, Caches, Control, DeviceSetup, FarmSetup, Handle, Policy, PoolStatus, Resume, Supervisor,
};
use crate::overclock::Plan;
use crate::stratum::{Client, Pool};
use crate::units::Bytes;
use crate::watchdog::{Inventory, Roster};

/// The devices to use: the GPUs in the order of `-d`, and then the CPUs.
pub(super) struct Rig {
    slots: Vec<Slot>,
    args: DeviceArgs,
    inventory: Inventory,
}

enum Slot {
    Gpu(CardInfo, Arc<Compiler>),
    /// A GPU that is wanted, but not there or not answering.
    Absent(Identity),
    Cpu(Identity),
}

impl Slot {
    fn identity(&self) -> Identity {
        match self {
            Slot::Gpu(card, _) => card.identity(),
            Slot::Absent(identity) | Slot::Cpu(identity) => identity.clone(),
        }
    }

    fn is_named(&self, name: DeviceName) -> bool {
        match self {
            Slot::Cpu(_) => name == DeviceName::Cpu,
            _ => names(name, &self.identity()),
        }
    }
}

fn names(name: DeviceName, card: &Identity) -> bool {
    match name {
        DeviceName::Index(index) => card.index == Some(index),
        DeviceName::Pci(address) => card.pci == Some(address.to_string()),
        DeviceName::Cpu => false,
    }
}

fn gpu_names(list: &List<DeviceName>) -> impl Iterator<Item = DeviceName> {
    list.0.iter().copied().filter(|name| *name != DeviceName::Cpu)
}

fn no_such_gpu(name: DeviceName) -> Failure {
    Failure::usage(format!("there is no GPU {name}; `warpick devices` lists them"))
}

fn no_gpu_named() -> Failure {
    DeviceError::Unusable("none of the devices named is a GPU that is there".into()).into()
}

/// The cards named, in that order, or else all. Each must be there.
pub(super) fn choose_cards(list: Option<&List<DeviceName>>) -> Result<Vec<CardInfo>, Failure> {
    let all = cuda::cards()?;
    let Some(list) = list else { return Ok(all) };
    let mut chosen: Vec<CardInfo> = Vec::new();
    for name in gpu_names(list) {
        let card = all.iter().find(|card| names(name, &card.identity()));
        let card = card.ok_or_else(|| no_such_gpu(name))?;
        if chosen.iter().all(|other| other.index != card.index) {
            chosen.push(card.clone());
        }
    }
    if chosen.is_empty() { Err(no_gpu_named()) } else { Ok(chosen) }
}

/// The cards named, in that order, or else all that were ever seen. They need not be there.
fn wanted_cards(list: Option<&List<DeviceName>>, numbered: &[Identity]) -> Vec<Identity> {
    let Some(list) = list else { return numbered.to_vec() };
    let mut wanted: Vec<Identity> = Vec::new();
    for name in gpu_names(list) {
        if wanted.iter().any(|card| names(name, card)) {
            continue;
        }
        let known = numbered.iter().find(|card| names(name, card));
        wanted.push(known.cloned().unwrap_or_else(|| never_seen(name)));
    }
    wanted
}

fn never_seen(name: DeviceName) -> Identity {
    match name {
        DeviceName::Index(index) => {
            Identity { label: format!("GPU{index}"), index: Some(index), ..Identity::default() }
        }
        _ => Identity {
            label: format!("GPU {name}"),
            pci: Some(name.to_string()),
            ..Identity::default()
        },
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

/// One unsuitable card is set aside later. If all are, there is nothing to start.
fn compiler_for_some(
    args: &CompilerArgs,
    cards: &[CardInfo],
) -> Result<Arc<Compiler>, DeviceError> {
    let compiler = compiler(args, cards)?;
    if cards.iter().all(|card| compiler.runtime.target_for(card).is_err()) {
        compiler.runtime.target_for(&cards[0])?;
    }
    Ok(compiler)
}

impl Rig {
    /// For a measurement, which needs every device that is named.
    pub fn find(args: DeviceArgs) -> Result<Rig, Failure> {
        let mut gpus = Vec::new();
        if args.has_gpu() {
            let cards = choose_cards(args.devices.as_ref())?;
            let compiler = compiler_for_some(&args.compiler, &cards)?;
            gpus.extend(cards.into_iter().map(|card| Slot::Gpu(card, compiler.clone())));
        }
        Ok(Rig::with_cpus(gpus, args, Inventory::default()))
    }

    /// For mining, which goes on as long as one of the GPUs that are named is there.
    pub fn search(args: DeviceArgs, search: &Search) -> Result<Rig, Failure> {
        if !args.has_gpu() {
            return Ok(Rig::with_cpus(Vec::new(), args, Inventory::default()));
        }
        let Listing { mut cards, inventory } = search.list()?;
        let wanted = wanted_cards(args.devices.as_ref(), &inventory.numbered);
        cards.retain(|card| wanted.iter().any(|wanted| wanted.index == Some(card.index)));
        if cards.is_empty() {
            return Err(why_no_card(&args, search, &inventory));
        }

        let compiler_args = args.compiler.clone();
        let present = cards.clone();
        let load = move || compiler_for_some(&compiler_args, &present);
        let compiler = search.with_time_limit("loading the compiler", load)?;

        let mut gpus = Vec::new();
        for identity in wanted {
            gpus.push(match cards.iter().find(|card| Some(card.index) == identity.index) {
                Some(card) => Slot::Gpu(card.clone(), compiler.clone()),
                None => Slot::Absent(identity),
            });
        }
        Ok(Rig::with_cpus(gpus, args, inventory))
    }

    fn with_cpus(mut slots: Vec<Slot>, args: DeviceArgs, inventory: Inventory) -> Rig {
        let listed = args.devices.iter().flat_map(|list| &list.0);
        let cpus = listed.filter(|name| **name == DeviceName::Cpu).count();
        slots.extend((0..cpus).map(|number| Slot::Cpu(Cpu::identity(number))));
        Rig { slots, args, inventory }
    }

    pub fn roster(&self) -> Roster {
        let mut roster = Roster { inventory: self.inventory.clone(), ..Roster::default() };
        for (position, slot) in self.slots.iter().enumerate() {
            match slot {
                Slot::Gpu(..) => roster.present.push(position),
                Slot::Absent(_) => roster.absent.push(position),
                Slot::Cpu(_) => {}
            }
        }
        roster
    }

    fn log_summary(&self) {
        let versions = self.versions().unwrap_or_default();
        tracing::info!("warpick {}{versions}", env!("CARGO_PKG_VERSION"));
        for slot in &self.slots {
            match slot {
                Slot::Gpu(card, _) => {
                    let CardInfo { name, arch, pci, .. } = card;
                    let memory = Bytes(card.memory_bytes);
                    tracing::info!("{} is {name}, {arch}, {memory}, at {pci}", card.label());
                }
                Slot::Cpu(_) => tracing::info!(
                    "mining on the CPU, which is far too slow for anything but tests"
                ),
                // The farm says so, as it sets the card aside.
                Slot::Absent(_) => {}
            }
        }
    }

    fn versions(&self) -> Option<String> {
        let nvrtc = self.slots.iter().find_map(|slot| match slot {
            Slot::Gpu(_, compiler) => Some(compiler.runtime.nvrtc.version),
            _ => None,
        })?;
        let driver = Driver::load().ok()?.version;
        Some(format!(", driver for CUDA {driver}, NVRTC {nvrtc}"))
    }

    fn setups(&self, gpus: &Gpus) -> Result<Vec<DeviceSetup>, Failure> {
        for (name, _) in &gpus.particular {
            if !self.slots.iter().any(|slot| slot.is_named(*name)) {
                tracing::warn!("the settings for GPU {name} are for no device in use");
            }
        }
        let mut setups = Vec::new();
        for (position, slot) in self.slots.iter().enumerate() {
            let place = self.place_in_list(slot).unwrap_or(position);
            let settings = gpus.settings(place, |name| slot.is_named(*name))?;
            setups.push(DeviceSetup {
                identity: slot.identity(),
                open: self.opener(slot, &settings),
                intensity: settings.intensity,
                heat: settings.heat,
                settings: None,
            });
        }
        Ok(setups)
    }

    /// Each device's card settings. `None` for one that is no GPU, or is not there.
    fn plans(&self, gpus: &Gpus) -> Vec<Option<Plan>> {
        let mut plans = Vec::new();
        for (position, slot) in self.slots.iter().enumerate() {
            let place = self.place_in_list(slot).unwrap_or(position);
            plans.push(match slot {
                Slot::Absent(_) | Slot::Cpu(_) => None,
                _ => Some(gpus.plan(place, |name| slot.is_named(*name))),
            });
        }
        plans
    }

    /// Where `-d` names a GPU. Lists of settings follow that order.
    fn place_in_list(&self, slot: &Slot) -> Option<usize> {
        let list = self.args.devices.as_ref()?;
        list.0.iter().position(|name| names(*name, &slot.identity()))
    }

    fn opener(&self, slot: &Slot, settings: &GpuSettings) -> Opener {
        match slot {
            Slot::Gpu(card, compiler) => {
                let card = card.clone();
                let compiler = compiler.clone();
                let options = GpuOptions {
                    variant: settings.variant,
                    layout: self.args.dag_layout.forced(),
                    is_throttled: settings.intensity < 100,
                    spare_epochs: usize::from(self.args.keep_epochs) - 1,
                    storage: storage(&self.args),
                };
                Box::new(move || Ok(Box::new(Gpu::open(&card, &compiler, &options)?)))
            }
            Slot::Absent(identity) => {
                let error = self.why_absent(identity);
                Box::new(move || Err(error.clone()))
            }
            Slot::Cpu(_) => Box::new(|| Ok(Box::new(Cpu::default()))),
        }
    }

    fn why_absent(&self, identity: &Identity) -> DeviceError {
        let is_listed = self.inventory.unanswered.iter().any(|card| card.pci == identity.pci);
        let cause = if is_listed { "the driver does not answer for it" } else { "it is missing" };
        DeviceError::Unusable(format!(
            "{cause}; check its riser and its power, and whether `warpick devices` lists it"
        ))
    }
}

/// None of the wanted cards has answered.
fn why_no_card(args: &DeviceArgs, search: &Search, inventory: &Inventory) -> Failure {
    if !inventory.unanswered.is_empty() {
        let cause = "the driver does not answer for the cards; check the risers".into();
        return DeviceError::NeedsRestart(cause).into();
    }
    let is_first_start = search.earlier.numbered.is_empty();
    match args.devices.iter().flat_map(gpu_names).next() {
        Some(name) if is_first_start => no_such_gpu(name),
        _ => no_gpu_named(),
    }
}

fn storage(args: &DeviceArgs) -> Storage {
    if args.no_disk_cache {
        return Storage(None);
    }
    let usual = || Some(dirs::cache_dir()?.join("warpick"));
    Storage(args.cache_dir.clone().or_else(usual))
}

/// The pools as a status shows them before any has been tried.
pub(super) fn describe_pools(pools: &[Pool]) -> Vec<PoolStatus> {
    let describe = |pool: &Pool| PoolStatus {
        url: pool.url.to_string(),
        algorithm: pool.algorithm.name().into(),
        worker: pool.worker_name(),
        ..PoolStatus::default()
    };
    pools.iter().map(describe).collect()
}

/// All that a farm needs besides its devices. `pools` are those of `client`.
pub(super) struct Launch<'a> {
    pub args: &'a DeviceArgs,
    pub gpus: &'a Gpus,
    pub pools: &'a [Pool],
    pub client: Client,
    pub policy: Policy,
    pub resume: Resume,
}

/// Has `find` find the devices, and starts a farm on them. `None` if the user interrupts.
pub(super) async fn start(
    launch: Launch<'_>,
    find: impl FnOnce() -> Result<Rig, Failure> + Send + 'static,
    interrupt: &Interrupt,
) -> Result<Option<(Supervisor, Handle)>, Failure> {
    let Launch { args, gpus, pools, mut client, policy, mut resume } = launch;
    let began = now();
    let mut caches = Caches::new(storage(args), args.keep_epochs.into());
    // The driver can take seconds to wake, and the light cache need not wait for it.
    let head_start = async {
        if let Some(job) = client.peek_first_job().await {
            caches.current(job.work.epoch);
        }
        pending().await
    };
    let state_folder = args.state.folder();
    let left_in = state_folder.clone();
    let find = move || {
        card_settings::undo_abandoned(&left_in);
        find()
    };
    let found = tokio::select! {
        found = process::unless_interrupted(interrupt, find) => found,
        never = head_start => never,
    };
    let Some(rig) = found.transpose()? else { return Ok(None) };
    rig.log_summary();

    let setups = rig.setups(gpus)?;
    let plans = rig.plans(gpus);
    let attaching = card_settings::attach(setups, plans, &state_folder, &resume.earlier, interrupt);
    let Some(devices) = attaching.await? else { return Ok(None) };

    resume.advance_by(now() - began);
    let pools = describe_pools(pools);
    Ok(Some(farm::start(FarmSetup { client, pools, devices, caches, policy, resume })?))
}

/// Runs a farm until it ends, the user interrupts, or `work` is done. Returns how the farm ended,
/// and the output of `work` if it was done.
pub(super) async fn run_until<End, T>(
    farm: impl Future<Output = End>,
    handle: &Handle,
    interrupt: Interrupt,
    work: impl Future<Output = T>,
) -> (End, Option<T>) {
    let mut farm = pin!(farm);
    let output = tokio::select! {
        end = &mut farm => return (end, None),
        () = interrupt => None,
        output = work => Some(output),
    };
    // Together, since the queue of controls may be full until the farm reads it.
    let (end, _) = tokio::join!(farm, handle.controls.send(Control::Stop));
    (end, output)
}
