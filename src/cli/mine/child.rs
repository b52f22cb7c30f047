//! `warpick mine`, in the child that the watchdog starts: it lists the cards, and runs the farm.
//!
//! The child decides nothing. Its orders come from the parent, and all that it has to say goes
//! there, its failure too.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;

use super::platform::Platform;
use crate::cli::{commands, log_options};
use crate::clock::now;
use crate::config::{Config, Files, GpuErrorAction, Group};
use crate::device::VariantWatch;
use crate::failure::Failure;
use crate::farm::{
    Control, FarmSetup, GroupRef, GroupSetup, Handle, OnGpuError, Policy, Resume, Status,
    Supervisor, Update,
};
use crate::monitor::log::{Log, Options};
use crate::overclock::Gates;
use crate::process;
use crate::process::child::{Link, Parent, send_log};
use crate::rig::pools::Generation;
use crate::rig::{self, CardFinder, DeviceOrder, Installed};
use crate::watchdog::{Begin, FromChild, Miner, Orders, Startup, Task, ToChild};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// Just under four ticks, so that a snapshot with no news is sent once a second.
const LONGEST_QUIET_SECONDS: f64 = 0.9;

/// The parent's messages, sorted by who waits for them.
struct Inbox {
    begin: oneshot::Receiver<Begin>,
    /// Reloads and controls, which wait until there is a farm.
    for_farm: UnboundedReceiver<ToChild>,
}

/// The whole life of a miner that is a process. It fails only if there is no parent to tell.
pub(in crate::cli) fn play() -> Result<(), Failure> {
    let (startup, parent) = Parent::<Miner>::connect()?;
    let link = parent.link.clone();
    link.deliver_blocking(FromChild::Ended(work_as_process(startup, parent)));
    loop {
        std::thread::park();
    }
}

fn work_as_process(startup: Startup, parent: Parent<Miner>) -> Result<(), Failure> {
    let files = startup.files[&startup.generation].clone();
    let invocation = commands::parse_own(startup.arguments.clone(), files)?;
    let config = invocation.config.ok_or_else(|| Failure::usage("only `mine` has a watchdog"))?;
    let log = (startup.task == Task::Mine).then(|| start_log(&config, &startup)).transpose()?;
    let outcome = process::block_on(async |interrupt| {
        work(&Installed, config, startup, parent, interrupt).await
    });
    if let Some(log) = log {
        log.finish();
    }
    outcome
}

/// A timeline that can no longer be written, as on a full disk, is no reason to refuse a restart.
fn start_log(config: &Config, startup: &Startup) -> Result<Log, Failure> {
    let options = log_options(&config.rig.log);
    match Log::start_forwarding(&options, send_log) {
        Err(error) if !startup.is_first_look => {
            let log = Log::start_forwarding(&Options { trace: None, ..options }, send_log)?;
            tracing::warn!("mining goes on without a timeline: {error}");
            Ok(log)
        }
        started => started.map_err(Failure::usage),
    }
}

/// The whole life of a miner that is a task. `config` is the one in force.
pub(super) async fn play_in_task(
    platform: impl Platform,
    config: Config,
    startup: Startup,
    parent: Parent<Miner>,
) {
    let link = parent.link.clone();
    let outcome = work(&platform, config, startup, parent, pending()).await;
    link.send(FromChild::Ended(outcome));
    pending().await
}

async fn work<P: Platform>(
    platform: &P,
    config: Config,
    startup: Startup,
    parent: Parent<Miner>,
    interrupt: impl Future<Output = ()>,
) -> Result<(), Failure> {
    let Parent { messages, link } = parent;
    if startup.task == Task::ListCards {
        let found = finder(platform, &startup).find().await?;
        link.deliver(FromChild::Found(Box::new(found))).await;
        return Ok(());
    }

    let to_parent = link.clone();
    let gates = Gates::new(P::CLOSING_WAIT, move |card, activity| {
        to_parent.send(FromChild::Activity(card, activity));
    });
    let (begin_sender, begin) = oneshot::channel();
    let (to_farm, for_farm) = unbounded_channel();
    let (stop_sender, stop) = oneshot::channel();
    let stop = async {
        tokio::select! {
            _ = stop => {}
            () = interrupt => {}
        }
    };
    let mining = Mining { platform, link: &link, gates: &gates };
    tokio::select! {
        biased;
        never = sort_messages(messages, &gates, begin_sender, stop_sender, to_farm) => never,
        never = send_heartbeats(&link) => never,
        outcome = mining.run(config, startup, Inbox { begin, for_farm }, stop) => outcome,
    }
}

fn finder<'a, P: Platform>(platform: &'a P, startup: &'a Startup) -> CardFinder<'a, P> {
    CardFinder {
        drivers: platform,
        names: startup.names.as_deref(),
        earlier: startup.found.clone(),
        is_first_look: startup.is_first_look,
        failed_starts: startup.failed_starts,
        fails_at_hang: startup.fails_at_hang,
    }
}

/// A stop and the permits are heard even while there is no farm.
async fn sort_messages<Never>(
    mut messages: UnboundedReceiver<ToChild>,
    gates: &Gates,
    begin: oneshot::Sender<Begin>,
    stop: oneshot::Sender<()>,
    to_farm: UnboundedSender<ToChild>,
) -> Never {
    let mut begin = Some(begin);
    let mut stop = Some(stop);
    while let Some(message) = messages.recv().await {
        match message {
            ToChild::Permits(permits) => gates.set_permits(permits),
            ToChild::Begin(orders) => {
                if let Some(begin) = begin.take() {
                    let _ = begin.send(orders);
                }
            }
            ToChild::Control(Control::Stop) => drop(stop.take()),
            other => drop(to_farm.send(other)),
        }
    }
    pending().await
}

/// Shows for ever that the async runtime is alive.
async fn send_heartbeats<Never>(link: &Link<FromChild>) -> Never {
    loop {
        link.deliver(FromChild::Heartbeat).await;
        tokio::time::sleep(HEARTBEAT_INTERVAL).await;
    }
}

/// What a miner has from its start to its end.
struct Mining<'a, P> {
    platform: &'a P,
    link: &'a Link<FromChild>,
    gates: &'a Arc<Gates>,
}

impl<P: Platform> Mining<'_, P> {
    async fn run(
        &self,
        config: Config,
        startup: Startup,
        inbox: Inbox,
        stop: impl Future<Output = ()>,
    ) -> Result<(), Failure> {
        let mut stop = std::pin::pin!(stop);
        let mut generation = Generation::new(startup.generation, config);
        let (supervisor, farm) = tokio::select! {
            () = &mut stop => return Ok(()),
            started = self.start_farm(&mut generation, &startup, inbox.begin) => started?,
        };

        let updates = supervisor.updates();
        let tell_of_unused_cards = async {
            if startup.looks_for_unused_cards
                && farm.snapshot().devices.iter().all(|device| device.identity.opencl.is_none())
            {
                let models = finder(self.platform, &startup).other_cards().await;
                self.link.send(FromChild::UnusedCards(models));
            }
        };
        let serve = async {
            tokio::join!(
                tell_of_unused_cards,
                self.send_snapshots(farm.clone()),
                self.obey(inbox.for_farm, generation, &farm, updates)
            )
        };
        let (reason, _) = rig::run_until(supervisor.run(), &farm, stop, serve).await;
        self.send_snapshot(&farm.snapshot()).await;
        Failure::unless_stopped(reason)
    }

    /// The pools are connected while the cards are listed.
    async fn start_farm(
        &self,
        generation: &mut Generation,
        startup: &Startup,
        begin: oneshot::Receiver<Begin>,
    ) -> Result<(Supervisor, Handle), Failure> {
        let began = now();
        let earlier = Status::from(startup.earlier.clone());
        let network = self.platform.network();
        let args = generation.config.rig.devices.clone();
        let mut groups = generation.connect_all(Vec::new(), &earlier, &network);
        let mut caches = self.platform.caches(&args);

        let finder = finder(self.platform, startup);
        let find_and_ask = async {
            let tell = async |card| self.link.deliver(FromChild::Listing(card)).await;
            let found = finder.find_telling(tell).await?;
            self.link.send(FromChild::Found(Box::new(found.clone())));
            Ok::<_, Failure>((found, begin.await.expect("the parent's messages are always sorted")))
        };
        let (found, begin) = rig::with_head_start(&mut groups, &mut caches, find_and_ask).await?;
        let Begin { mut orders, pauses, left_out } = begin;
        if orders.generation != generation.number {
            *generation = generation.with_files(orders.generation, orders.files)?;
        }
        generation.follow(&mut orders.devices);
        let mut groups = generation.connect_all(groups, &earlier, &network);

        let loading =
            self.platform.openers(&found, &orders.devices, &args, self.variant_watch(startup));
        let loading = finder.with_time_limit("loading the compiler", loading);
        let openers = rig::with_head_start(&mut groups, &mut caches, loading).await?;
        let devices =
            rig::device_setups(&found, &orders.devices, openers, self.gates, &args.state.folder());

        let earlier_groups =
            self.connect_earlier_groups(generation, startup, &earlier, &orders.devices);
        let mut resume = Resume { earlier, pauses, left_out, earlier_groups };
        resume.advance_by(now() - began);
        let on_gpu_error = match generation.config.rig.on_gpu_error {
            GpuErrorAction::Restart | GpuErrorAction::Exit => OnGpuError::EndFarm,
            GpuErrorAction::Continue => OnGpuError::SetAside,
        };
        let policy = Policy { on_gpu_error, ..self.platform.policy() };
        Ok(self.platform.start_farm(FarmSetup { groups, devices, caches, policy, resume })?)
    }

    /// The pools from before a reload that a card still mines for, or that a block still waits for.
    fn connect_earlier_groups(
        &self,
        generation: &Generation,
        startup: &Startup,
        earlier: &Status,
        orders: &[DeviceOrder],
    ) -> Vec<GroupSetup> {
        let generation_of = |group: &GroupRef| {
            let files = startup.files.get(&group.generation)?;
            generation.with_files(group.generation, Files::clone(files)).ok()
        };
        let has_same_pools = |mined: &GroupRef, own: &Group| {
            let keeps_pools =
                |before: Generation| generation.config.keeps_pools(own, &before.config);
            let is_current = mined.generation == generation.number;
            mined.name == own.name && (is_current || generation_of(mined).is_some_and(keeps_pools))
        };

        // Many cards share each pair, and reading a configuration again takes time.
        let mut pairs = BTreeSet::new();
        for order in orders {
            let device = earlier.device(&order.device.identity.id);
            let mined = device.and_then(|device| device.carried.mines_for.as_ref());
            pairs.extend(mined.zip(order.group));
        }
        pairs.retain(|(mined, own)| !has_same_pools(mined, &generation.groups[*own]));
        let mut needed: BTreeSet<_> = pairs.into_iter().map(|(mined, _)| mined).collect();
        needed.extend(&earlier.carried.earlier_groups_with_blocks);

        let connect = |reference: &GroupRef| {
            let before = generation_of(reference)?;
            let group = before.config.groups.iter().find(|group| group.name == reference.name)?;
            Some(before.connect(group, earlier, &self.platform.network()))
        };
        needed.into_iter().filter_map(connect).collect()
    }

    /// The parent must have heard of a trial before it can crash us.
    fn variant_watch(&self, startup: &Startup) -> VariantWatch {
        let link = self.link.clone();
        let on_trial = Arc::new(move |trial| link.deliver_blocking(FromChild::Variant(trial)));
        VariantWatch { banned: startup.banned_variants.clone(), on_trial }
    }

    /// Passes on the newest snapshot, for as long as there is a farm. The way to the parent is most
    /// of what an idle rig costs its host, so those that only repeat the last are thinned out.
    async fn send_snapshots(&self, mut farm: Handle) {
        let mut last_sent = Arc::<Status>::default();
        while farm.status.changed().await.is_ok() {
            let status = farm.snapshot();
            let is_due = status.uptime_seconds - last_sent.uptime_seconds >= LONGEST_QUIET_SECONDS;
            if is_due || status.has_news_since(&last_sent) {
                self.send_snapshot(&status).await;
                last_sent = status;
            }
        }
    }

    async fn send_snapshot(&self, status: &Status) {
        self.link.deliver(FromChild::Snapshot(Box::new(status.clone().into()))).await;
    }

    /// Takes the parent's controls and reloads to the farm.
    async fn obey(
        &self,
        mut messages: UnboundedReceiver<ToChild>,
        mut generation: Generation,
        farm: &Handle,
        updates: UnboundedSender<Update>,
    ) {
        while let Some(message) = messages.recv().await {
            match message {
                ToChild::Control(control) => drop(farm.controls.send(control).await),
                ToChild::Reload(orders) => match self.update_for(orders, &mut generation, farm) {
                    Ok(update) => drop(updates.send(update)),
                    Err(failure) => {
                        tracing::error!("the miner cannot follow the reload: {failure}")
                    }
                },
                ToChild::Begin(_) | ToChild::Permits(_) => {}
            }
        }
    }

    fn update_for(
        &self,
        mut orders: Orders,
        generation: &mut Generation,
        farm: &Handle,
    ) -> Result<Update, Failure> {
        let mut next = generation.with_files(orders.generation, orders.files)?;
        next.follow(&mut orders.devices);
        let groups = next.updates_since(generation, &farm.snapshot(), &self.platform.network());
        *generation = next;
        let devices = orders.devices.iter().map(DeviceOrder::as_update).collect();
        Ok(Update { generation: orders.generation, groups, devices })
    }
}
