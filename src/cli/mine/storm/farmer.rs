//! The rig's user and its bad luck: writes the config file, runs the pools, and brings each event
//! about.

use std::fmt::Write;
use std::fs;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tempfile::TempDir;
use tokio::task::LocalSet;
use tokio::time::{Instant, sleep, timeout_at};

use super::events::{Blow, CardEvent, DriverState, Edit, Event, PoolState, RigShape, Victim};
use super::processes::{Run, System};
use super::world::{
    Card, FAN_PERCENT, OTHER_TOOL_S_LIMIT, REVISIONS, SharedWorld, Values, World, first_settings,
};
use crate::device::{ControlError, Knob};
use crate::farm::Control;
use crate::farm::tests::fake::{Ailment, RATE};
use crate::pow::Target;
use crate::state_folder::StateFolder;
use crate::testing::IS_DISK_FULL;
use crate::testing::net::{FakeNet, Host, Peer, notify};

/// The first is for the cards with even numbers, or for all. A job's number has its pool's parity.
const POOLS: [&str; 2] = ["even.example:1", "odd.example:1"];
const MISTYPED_POOL: &str = "even.example:2";
const JOB_INTERVAL: Duration = Duration::from_secs(30);
const JOB_TIMEOUT_SECONDS: u32 = 40;
/// A pool that has gone down closes its connections within this time.
const POOL_S_PACE: Duration = Duration::from_secs(5);
/// A card is slowed only after it has mined for this long, so that it has a past to fall short of.
const TIME_AT_FULL_SPEED: Duration = Duration::from_secs(60);

pub(super) struct Farmer {
    pub rig: RigShape,
    pub world: SharedWorld,
    pub system: Rc<System>,
    /// Which set of values is in force.
    pub revision: u32,
    /// The run in which a pool that is not there has been put into force.
    mistyped_in: Option<Run>,
    pub last_event: Instant,
    folder: TempDir,
}

impl Farmer {
    pub fn start(rig: &RigShape, tasks: Rc<LocalSet>) -> Farmer {
        IS_DISK_FULL.set(false);
        let network = Arc::new(FakeNet::default());
        let world = Arc::new(Mutex::new(World::new(rig)));
        for (parity, address) in POOLS.into_iter().enumerate() {
            let world = world.clone();
            network.set(address, Host::serving(move |peer| be_pool(peer, parity, world.clone())));
        }
        network.set(MISTYPED_POOL, Host::Refusing);

        let folder = tempfile::tempdir().unwrap();
        let path_of = |name: &str| folder.path().join(name).display().to_string();
        let arguments = ["mine", "-c", &path_of("rig.toml"), "--state-dir", &path_of("state")];
        let system = System::new(tasks, world.clone(), network, arguments.map(String::from).into());

        let farmer = Farmer {
            rig: rig.clone(),
            world,
            system,
            revision: 0,
            mistyped_in: None,
            last_event: Instant::now(),
            folder,
        };
        farmer.save_file(0, Edit::NewValues);
        farmer.system.start_service();
        farmer
    }

    pub fn run(&self) -> Option<Run> {
        self.system.run.borrow().clone()
    }

    pub fn has_mistyped_pool(&self) -> bool {
        let runs = self.mistyped_in.as_ref().zip(self.run());
        runs.is_some_and(|(then, now)| Rc::ptr_eq(&then.rig, &now.rig))
    }

    /// Whether the card cannot be set, since its earlier settings could not be recorded.
    pub fn lacks_record(&self, card: &Card) -> bool {
        let folder = StateFolder::new(Some(&self.folder.path().join("state")));
        let has_record = |uuid: &String| {
            let records = folder.files("undo").unwrap();
            records.iter().any(|path| path.ends_with(format!("undo-{uuid}.json")))
        };
        IS_DISK_FULL.get() && card.uuid.as_ref().is_some_and(|uuid| !has_record(uuid))
    }

    /// `Err` is a breach of a rule.
    pub async fn bring_about(&mut self, event: Event) -> Result<(), String> {
        self.end_slowness();
        match event {
            Event::InSlot(slot, CardEvent::Slows) => {
                sleep(TIME_AT_FULL_SPEED).await;
                self.do_to_card(slot % self.rig.vendors.len(), CardEvent::Slows);
            }
            Event::InSlot(slot, what) => self.do_to_card(slot % self.rig.vendors.len(), what),
            Event::Cuda(state) => self.set_driver(state, Card::is_nvidia, |world| &mut world.cuda),
            Event::OpenCl(state) => {
                self.set_driver(state, |card| !card.is_nvidia(), |world| &mut world.opencl);
            }
            Event::Pool(parity, state) => {
                let pool = &mut self.world.lock().pools[parity];
                pool.state = state;
                pool.unnoticed_since = None;
            }
            Event::Strike(victim, blow) => self.strike(victim, blow),
            Event::Reboot => self.reboot().await,
            Event::StopAndStart => self.stop_run().await,
            Event::Reload(edit) => self.reload(edit).await?,
            Event::DiskFills => IS_DISK_FULL.set(true),
            Event::DiskIsCleared => IS_DISK_FULL.set(false),
        }
        self.last_event = Instant::now();
        Ok(())
    }

    /// Another event may change a card's settings, and so what it can be compared with.
    fn end_slowness(&self) {
        for card in self.world.lock().cards.iter_mut().filter(|card| card.is_slow) {
            card.set_slow(false);
            card.unnoticed_since = None;
        }
    }

    /// The parity of the pool that the card is meant to mine for.
    pub fn pool_of(&self, card: &Card) -> usize {
        if self.rig.has_groups { card.number % 2 } else { 0 }
    }

    pub async fn mend_everything(&mut self) {
        self.end_slowness();
        self.world.lock().pools.iter_mut().for_each(|pool| pool.state = PoolState::Sound);
        IS_DISK_FULL.set(false);
        for slot in 0..self.rig.vendors.len() {
            self.do_to_card(slot, CardEvent::IsMended);
        }
        self.world.lock().cuda = DriverState::Sound;
        self.world.lock().opencl = DriverState::Sound;
        if self.has_mistyped_pool() {
            self.stop_run().await;
        }
        self.last_event = Instant::now();
    }

    /// The last stop.
    pub async fn stop(&self) {
        self.system.disable_service();
        self.stop_run().await;
    }

    async fn stop_run(&self) {
        self.control(Control::Stop);
        let _ = self.system.run.subscribe().wait_for(Option::is_none).await;
    }

    fn control(&self, control: Control) {
        if let Some(run) = self.run() {
            let _ = run.farm.controls.try_send(control);
        }
    }

    fn strike(&self, victim: Victim, blow: Blow) {
        if victim == Victim::Miner && blow != Blow::Kill {
            // Nothing says which card was to blame, so any may be left out for a time.
            self.world.lock().cards.iter_mut().for_each(|card| card.has_been_in_trouble = true);
        }
        self.system.strike(victim, blow);
    }

    async fn reboot(&self) {
        for victim in [Victim::Owner, Victim::Miner, Victim::Parent] {
            self.system.strike(victim, Blow::Kill);
        }
        let _ = self.system.run.subscribe().wait_for(Option::is_none).await;
        self.world.lock().boot();
    }

    fn set_driver(
        &self,
        state: DriverState,
        is_its_card: fn(&Card) -> bool,
        driver: fn(&mut World) -> &mut DriverState,
    ) {
        let mut world = self.world.lock();
        *driver(&mut world) = state;
        for card in world.cards.iter_mut().filter(|card| is_its_card(card)) {
            card.has_been_in_trouble |= state != DriverState::Sound;
        }
    }

    fn do_to_card(&self, slot: usize, event: CardEvent) {
        let mut world = self.world.lock();
        let card = &mut world.cards[slot];
        match event {
            CardEvent::FallsOffBus => card.fall_off_bus(),
            CardEvent::Hangs => {
                card.hangs = true;
                card.has_been_in_trouble = true;
                if card.engine.lock().ailment == Ailment::None {
                    card.engine.lock().ailment = Ailment::Hangs;
                }
            }
            CardEvent::Heats => card.is_hot = true,
            CardEvent::Slows => card.set_slow(self.has_mined_steadily(card)),
            CardEvent::IsMended => world.mend(slot),
            CardEvent::IsPaused => self.set_paused(card, true),
            CardEvent::IsResumed => self.set_paused(card, false),
            CardEvent::DriverForgetsSettings => {
                card.knobs = first_settings();
                // After a few losses, warpick stops fighting for a time.
                card.has_been_in_trouble = true;
            }
            CardEvent::OtherToolRaisesLimit => {
                card.knobs.insert(Knob::PowerLimit, OTHER_TOOL_S_LIMIT);
                card.has_met_other_tool = true;
                card.has_been_in_trouble = true;
            }
            CardEvent::SettersHang => card.setter_error = Some(ControlError::Hung),
            CardEvent::SettersFail => card.setter_error = Some(ControlError::Fault("Xid".into())),
            CardEvent::SensorsFail => card.has_sensors = false,
        }
    }

    fn has_mined_steadily(&self, card: &Card) -> bool {
        let Some(status) = self.run().map(|run| run.farm.snapshot()) else { return false };
        let shown = status.devices.iter().find(|device| device.identity.index == Some(card.number));
        let rate = shown.and_then(|shown| shown.hashrate.one_minute);
        rate > Some(RATE / 2.0) && !card.has_been_in_trouble
    }

    /// By the card's number, as on the web page. It must be there to be clicked.
    fn set_paused(&self, card: &mut Card, is_paused: bool) {
        let Some(status) = self.run().map(|run| run.farm.snapshot()) else { return };
        let shown = status.devices.iter().find(|device| device.identity.index == Some(card.number));
        if let Some(shown) = shown {
            self.control(Control::set_paused(Some(shown.identity.id.clone()), is_paused));
            card.is_paused_by_user = is_paused;
        }
    }

    async fn reload(&mut self, edit: Edit) -> Result<(), String> {
        let Some(run) = self.run() else { return Ok(()) };
        let has_mined = run.farm.snapshot().devices.iter().all(|device| device.hashes > 0);
        let can_be_checked = self.last_settable_card_is_sound();
        // A mistake that nothing can show would be in force, and the rules know of none.
        let edit = match edit {
            Edit::OneBadValue if !(has_mined && can_be_checked) => Edit::NewValues,
            Edit::MistypedPool if !has_mined => Edit::NewValues,
            edit => edit,
        };
        let revision = (self.revision + 1) % REVISIONS;
        self.save_file(revision, edit);
        let config = run.config.read_again().map_err(|error| error.0)?;
        // A farmer mends a mistake before the next start.
        self.save_file(self.revision, Edit::NewValues);

        let mut runs = self.system.run.subscribe();
        let is_in_force = tokio::select! {
            biased;
            _ = runs.wait_for(Option::is_none) => false,
            outcome = run.rig.reload(&config) => outcome.is_ok(),
        };
        if is_in_force {
            if edit == Edit::OneBadValue {
                return Err("a reload has taken a value that is out of range".into());
            }
            self.revision = revision;
            self.mistyped_in = (edit == Edit::MistypedPool).then_some(run);
            self.save_file(revision, Edit::NewValues);
        }
        Ok(())
    }

    fn last_settable_card_is_sound(&self) -> bool {
        let world = self.world.lock();
        let last = world.cards.iter().rfind(|card| card.is_nvidia());
        let is_calm = self.last_event.elapsed() > JOB_INTERVAL;
        last.is_some_and(|card| is_calm && !card.has_been_in_trouble && !self.lacks_record(card))
    }

    fn save_file(&self, revision: u32, edit: Edit) {
        let world = self.world.lock();
        let count = world.cards.len();
        let settable = world.cards.iter().filter(|card| card.is_nvidia()).count();
        let list = |value_of: &dyn Fn(usize, Values) -> String| {
            let value = |number| match number < settable {
                true => value_of(number, Values::of(number, revision)),
                false => "_".into(),
            };
            (0..count).map(value).collect::<Vec<_>>().join(",")
        };
        let watts = list(&|number, values| match edit {
            Edit::OneBadValue if number + 1 == settable => "900".into(),
            _ => values.watts.to_string(),
        });
        let locks = list(&|_, values| values.core_lock_mhz.to_string());
        let offsets = list(&|_, values| values.memory_offset_mhz.to_string());
        let fans = list(&|_, _| FAN_PERCENT.to_string());
        let intensities: Vec<_> =
            (0..count).map(|number| Values::of(number, 0).intensity).collect();

        let mut text = format!(
            "algo = 'kawpow'\nuser = 'W'\ndevices = 'all'\nintensity = {intensities:?}\n\
             pl = '{watts}'\nlock_cclock = '{locks}'\nmclock = '{offsets}'\nfan = '{fans}'\n\
             job_timeout = {JOB_TIMEOUT_SECONDS}\n"
        );
        if self.rig.has_heat_limits {
            text += "temp_stop = 85\n";
        }
        let first_pool = if edit == Edit::MistypedPool { MISTYPED_POOL } else { POOLS[0] };
        writeln!(text, "[[pools]]\nurl = '{first_pool}'").unwrap();
        let odd: Vec<_> = (1..count).step_by(2).collect();
        if self.rig.has_groups && !odd.is_empty() {
            writeln!(text, "[[groups]]\ndevices = {odd:?}\nurl = '{}'", POOLS[1]).unwrap();
        }
        fs::write(self.folder.path().join("rig.toml"), text).unwrap();
    }
}

/// Accepts every share. `None` once the miner has gone, or the pool.
async fn be_pool(mut peer: Peer, parity: usize, world: SharedWorld) -> Option<()> {
    let target = Target::from_difficulty(f64::from(1 << 27)).unwrap();
    let is_up = || (world.lock().pools[parity].state != PoolState::Down).then_some(());
    let next_job = || {
        let pool = &mut world.lock().pools[parity];
        pool.jobs += u64::from(pool.state != PoolState::Frozen);
        2 * pool.jobs + parity as u64
    };
    is_up()?;
    peer.greet("00").await?;
    sleep(Duration::from_millis(50)).await;
    loop {
        peer.write(notify(next_job(), 7000, target)).await?;
        for _ in 0..JOB_INTERVAL.as_secs() / POOL_S_PACE.as_secs() {
            let next_look = Instant::now() + POOL_S_PACE;
            while let Ok(request) = timeout_at(next_look, peer.read()).await {
                peer.write(json!({"id": request?["id"], "result": true})).await?;
            }
            is_up()?;
        }
    }
}
