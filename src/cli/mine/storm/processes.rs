//! warpick's three processes as tasks that can be killed or frozen, and a service that starts the
//! first.
//!
//! Each has a set of tasks of its own, which end with it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use nix::sys::signal::Signal;
use tokio::sync::watch;
use tokio::task::{AbortHandle, LocalSet, spawn_local};
use tokio::time::{Instant, sleep, timeout};

use super::drivers::SimulatedDrivers;
use super::events::{Blow, Victim};
use super::listener;
use super::nvml::SimulatedNvml;
use super::world::SharedWorld;
use crate::cli::commands::parse_own;
use crate::cli::mine::child::play_in_task;
use crate::clock::now;
use crate::config::{Config, Files};
use crate::failure::Failure;
use crate::farm::Handle;
use crate::overclock::{CardSettings, FromOwner, OwnerRole, Scope, undo_in_turn};
use crate::process::child::{Child, Parent, Process, Role};
use crate::testing::net::FakeNet;
use crate::watchdog::{Miner, Setup, SharedRig, Watchdog};

const SERVICE_RESTART_DELAY: Duration = Duration::from_secs(30);

/// The simulated machine's processes.
pub(super) struct System {
    tasks: Rc<LocalSet>,
    world: SharedWorld,
    network: Arc<FakeNet>,
    arguments: Vec<String>,
    processes: RefCell<Vec<Rc<SimulatedProcess>>>,
    /// What the last start has made, for as long as that runs.
    pub run: watch::Sender<Option<Run>>,
    /// Each failure with which warpick has ended by itself, and when it had been started.
    pub failures: RefCell<Vec<(Failure, Instant)>>,
    is_service_enabled: Cell<bool>,
}

/// The way to a running warpick.
#[derive(Clone)]
pub(super) struct Run {
    pub config: Rc<Config>,
    pub farm: Handle,
    pub rig: Rc<SharedRig>,
}

struct SimulatedProcess {
    role: Victim,
    task: AbortHandle,
    is_frozen: Rc<Cell<bool>>,
    killed_by: Cell<Option<Signal>>,
}

impl SimulatedProcess {
    fn end_by(&self, signal: Signal) {
        self.killed_by.set(self.killed_by.get().or(Some(signal)));
        self.task.abort();
    }
}

impl Process for Rc<SimulatedProcess> {
    fn id(&self) -> u32 {
        0
    }

    fn kill(&mut self) {
        self.end_by(Signal::SIGKILL);
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        let signal = self.killed_by.get().map_or(0, |signal| signal as i32);
        self.task.is_finished().then(|| ExitStatus::from_raw(signal))
    }
}

impl System {
    /// `arguments` are those that the service gives to warpick.
    pub fn new(
        tasks: Rc<LocalSet>,
        world: SharedWorld,
        network: Arc<FakeNet>,
        arguments: Vec<String>,
    ) -> Rc<System> {
        Rc::new(System {
            tasks,
            world,
            network,
            arguments,
            processes: RefCell::default(),
            run: watch::Sender::new(None),
            failures: RefCell::default(),
            is_service_enabled: Cell::new(false),
        })
    }

    /// Starts warpick, and does so again whenever it has ended.
    pub fn start_service(self: &Rc<Self>) {
        self.is_service_enabled.set(true);
        let system = self.clone();
        self.tasks.spawn_local(async move {
            let mut runs = system.run.subscribe();
            for process_id in 1.. {
                if !system.is_service_enabled.get() {
                    return;
                }
                let parent = system.spawn(Victim::Parent, system.clone().be_parent(process_id));
                let _ = runs.wait_for(Option::is_some).await;
                while !parent.task.is_finished() {
                    sleep(Duration::from_secs(1)).await;
                }
                system.run.send_replace(None);
                sleep(SERVICE_RESTART_DELAY).await;
            }
        });
    }

    /// The next end of warpick is its last.
    pub fn disable_service(&self) {
        self.is_service_enabled.set(false);
    }

    pub fn strike(&self, victim: Victim, blow: Blow) {
        for process in self.processes.borrow().iter() {
            // Nothing would ever replace an orphan that is frozen.
            let is_frozen_orphan = victim == Victim::Parent && process.is_frozen.get();
            match blow {
                _ if is_frozen_orphan => process.end_by(Signal::SIGKILL),
                _ if process.role != victim => {}
                Blow::Kill => process.end_by(Signal::SIGKILL),
                Blow::Crash => process.end_by(Signal::SIGABRT),
                Blow::Freeze => process.is_frozen.set(true),
            }
        }
    }

    fn spawn(
        &self,
        role: Victim,
        work: impl Future<Output = ()> + 'static,
    ) -> Rc<SimulatedProcess> {
        let is_frozen = Rc::new(Cell::new(false));
        let mut work = Box::pin(async move { LocalSet::new().run_until(work).await });
        let frozen = is_frozen.clone();
        let unless_frozen =
            poll_fn(
                move |context| {
                    if frozen.get() { Poll::Pending } else { work.poll_unpin(context) }
                },
            );
        let task = self.tasks.spawn_local(unless_frozen);
        let process = Rc::new(SimulatedProcess {
            role,
            task: task.abort_handle(),
            is_frozen,
            killed_by: Cell::new(None),
        });

        let world = self.world.clone();
        self.tasks.spawn_local(async move {
            if let Some(panic) = task.await.err().filter(|error| error.is_panic()) {
                world.lock().breaches.push(format!("{role:?}: {panic}"));
            }
        });
        let mut processes = self.processes.borrow_mut();
        processes.retain(|process| !process.task.is_finished());
        processes.push(process.clone());
        process
    }

    fn config_from(&self, files: Files) -> Config {
        parse_own(self.arguments.clone(), files).unwrap().config.unwrap()
    }

    async fn be_parent(self: Rc<Self>, process_id: u32) {
        let started = Instant::now();
        let config = self.config_from(Files::default());
        let for_miner = self.clone();
        let for_owner = self.clone();
        let setup = Setup {
            arguments: self.arguments.clone(),
            start_miner: Box::new(move |startup| Ok(for_miner.start_miner(startup))),
            can_replace: true,
            start_owner: Box::new(move |mut startup| {
                startup.process = process_id;
                Ok(for_owner.start_owner(startup))
            }),
            // Each simulated minute would wait for the real disk.
            run_files: None,
        };
        let (watchdog, farm) = Watchdog::new(&config, setup);
        spawn_local(listener::listen(farm.clone(), self.world.clone()));
        // A pause is not kept from one start to the next.
        for card in &mut self.world.lock().cards {
            card.is_paused_by_user = false;
        }
        self.run.send_replace(Some(Run { config: Rc::new(config), farm, rig: watchdog.rig() }));
        if let Err(failure) = watchdog.run().await {
            self.failures.borrow_mut().push((failure, started));
        }
    }

    fn start_miner(&self, startup: <Miner as Role>::Startup) -> Child<Miner> {
        let config = self.config_from(startup.files[&startup.generation].clone());
        let drivers = SimulatedDrivers::new(self.world.clone(), self.network.clone());
        Child::inside(|parent| {
            Box::new(self.spawn(Victim::Miner, play_in_task(drivers, config, startup, parent)))
        })
    }

    fn start_owner(&self, startup: <OwnerRole as Role>::Startup) -> Child<OwnerRole> {
        let nvml = SimulatedNvml::new(self.world.clone());
        Child::inside(|parent| Box::new(self.spawn(Victim::Owner, be_owner(nvml, startup, parent))))
    }
}

/// As `OwnerRole::serve`, but the cards take turns in place of having a thread each.
async fn be_owner(
    nvml: SimulatedNvml,
    startup: <OwnerRole as Role>::Startup,
    mut parent: Parent<OwnerRole>,
) {
    let nvml = Arc::new(nvml);
    if !startup.is_successor {
        undo_in_turn(&*nvml, &startup.folder, Scope::Abandoned);
    }
    parent.link.send(FromOwner::Ready);

    let mut cards: BTreeMap<_, CardSettings> = BTreeMap::new();
    loop {
        let next_round = cards.values().map(CardSettings::time_to_next_round).min();
        match timeout(next_round.unwrap_or(Duration::from_secs(60)), parent.messages.recv()).await {
            Ok(Some(wish)) => match cards.get_mut(&wish.card.id) {
                Some(card) => card.take_wish(wish),
                None => {
                    let id = wish.card.id.clone();
                    let folder = startup.folder.clone();
                    cards
                        .insert(id, CardSettings::new(nvml.clone(), folder, startup.process, wish));
                }
            },
            Ok(None) => break,
            Err(_time_for_a_round) => {}
        }
        for card in cards.values_mut() {
            parent.link.send(FromOwner::Report(Box::new(card.do_round(now()))));
        }
    }

    cards.into_values().for_each(CardSettings::finish);
    if startup.is_successor {
        undo_in_turn(&*nvml, &startup.folder, Scope::AbandonedOrOf(startup.process));
    }
    parent.link.send(FromOwner::Finished);
}
