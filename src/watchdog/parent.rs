//! The parent's loop: it runs one miner after another, and holds what must outlast them.

use std::collections::BTreeMap;
use std::future::pending;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, watch};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::card_search::{CardSearch, may_lack_cards, would_gain_card};
use super::child_end::{ChildEnd, HUNG_AFTER, Sequel, hang_cause};
use super::lasting::{Earlier, Lasting};
use super::lessons::{Ending, Lessons};
use super::protocol::{Begin, FromChild, Miner, Startup, Task, ToChild};
use super::shared_rig::{InForce, SharedRig};
use crate::clock::now;
use crate::config::{Config, DeviceName, Files, GpuErrorAction};
use crate::failure::{Exit, Failure};
use crate::farm::{Control, Handle, Judge, State, Status};
use crate::overclock::{Owner, OwnerRole, Permits};
use crate::process;
use crate::process::child::{Child, Starter};
use crate::rig::{self, FoundCards, Lineup, OpenClAnswer, Purpose, Rig, Wishes};
use crate::run_files::RunFiles;

const CONTROL_QUEUE: usize = 64;
const TICK: Duration = Duration::from_millis(250);
/// A child that has been silent this long is shown as stalled.
const STALLED_AFTER: Duration = Duration::from_secs(5);
/// The next two leave room for the hooks and the log in the 2 s that a stop may take.
const STOP_TIMEOUT: Duration = Duration::from_millis(800);
const EXIT_TIMEOUT: Duration = Duration::from_millis(400);
/// How long the driver may take to free the cards of a child that has died.
const DEATH_TIMEOUT: Duration = Duration::from_secs(5);
/// The least time from one start to the next. It doubles with each child that fails to start.
const FIRST_START_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_START_INTERVAL: Duration = Duration::from_secs(60);
/// So many starts in a row may find none of the cards that were mining, which takes about a minute.
const STARTS_WITHOUT_CARDS: u32 = 5;

/// What a watchdog is made from, besides the configuration.
pub(crate) struct Setup {
    /// The command line, for a miner that is a process.
    pub arguments: Vec<String>,
    pub start_miner: Starter<Miner>,
    /// Whether a new miner is a new process, and so can clear what the last one met.
    pub can_replace: bool,
    pub start_owner: Starter<OwnerRole>,
    /// With none, no energy is counted, and no pause is taken from a run or left to one.
    pub run_files: Option<RunFiles>,
}

/// Stands in for a farm: it is watched and steered through a `Handle`, and run until it stops.
pub(crate) struct Watchdog {
    arguments: Vec<String>,
    start_miner: Starter<Miner>,
    can_replace: bool,
    on_gpu_error: GpuErrorAction,
    names: Option<Vec<DeviceName>>,

    rig: Rc<SharedRig>,
    in_force: watch::Receiver<InForce>,
    /// Those of each configuration that a miner may still need.
    files: BTreeMap<u64, Files>,
    /// The last that a miner was given.
    lineup: Option<Rc<Lineup>>,
    owner: Owner,
    permits: watch::Receiver<Permits>,

    started: Instant,
    controls: mpsc::Receiver<Control>,
    snapshots: watch::Sender<Arc<Status>>,
    /// The newest from any miner.
    status: Status,
    judge: Judge,
    /// `None` until a miner has looked.
    unused_cards: Option<Vec<String>>,
    restarts: u64,
    last_restart: Option<String>,
    has_mined: bool,
    run_files: Option<RunFiles>,
    lasting: Lasting,
    lessons: Lessons,
    card_search: CardSearch,
}

/// The miner that runs now.
struct Running {
    child: Child<Miner>,
    phase: Phase,
}

enum Phase {
    Listing,
    /// The miner waits until the rig has taken in the cards that it found.
    Waiting(JoinHandle<TakenIn>),
    /// With the generation of the last orders that it was sent.
    Mining(u64),
}

/// The first time, it has what the run before this one has left.
type TakenIn = Result<Option<Earlier>, Failure>;

impl Watchdog {
    /// Needs a `LocalSet`.
    pub fn new(config: &Config, setup: Setup) -> (Watchdog, Handle) {
        let Setup { arguments, start_miner, can_replace, start_owner, run_files } = setup;
        let folder = config.rig.devices.state.folder();
        let names = rig::device_names(config);
        let owner = Owner::new(folder.clone(), start_owner);
        let rig =
            Rig::new(Purpose::Mining, names.clone(), Wishes::of(config), folder, owner.clone());
        let lessons = Lessons::new(FoundCards::remembering(rig.remembered()));
        let rig = SharedRig::new(rig, config);

        let status = rig::pools::first_status(config);
        let (snapshots, snapshot_receiver) = watch::channel(Arc::new(status.clone()));
        let (control_sender, controls) = mpsc::channel(CONTROL_QUEUE);
        let watchdog = Watchdog {
            arguments,
            start_miner,
            can_replace,
            on_gpu_error: config.rig.on_gpu_error,
            names,
            in_force: rig.in_force.subscribe(),
            rig,
            files: BTreeMap::new(),
            lineup: None,
            permits: owner.permits(),
            owner,
            started: now(),
            controls,
            snapshots,
            judge: Judge::new(&status),
            status,
            unused_cards: None,
            restarts: 0,
            last_restart: None,
            has_mined: false,
            run_files,
            lasting: Lasting::default(),
            lessons,
            card_search: CardSearch::new(),
        };
        (watchdog, Handle { status: snapshot_receiver, controls: control_sender })
    }

    /// The way to reload.
    pub fn rig(&self) -> Rc<SharedRig> {
        self.rig.clone()
    }

    /// Mines until told to stop, or until a failure that no restart may cure. The cards then have
    /// their earlier settings, and the last snapshot has no pending share.
    pub async fn run(mut self) -> Result<(), Failure> {
        let outcome = self.run_miners().await;
        tokio::join!(self.owner.finish(), self.lasting.finish());
        outcome
    }

    async fn run_miners(&mut self) -> Result<(), Failure> {
        loop {
            let started = now();
            let sequel = self.run_miner().await;
            self.status.show_ended();
            self.publish();
            match sequel {
                Sequel::Restart(cause) => self.announce_restart(cause),
                Sequel::End(outcome) => return outcome,
            }

            let doubled = FIRST_START_INTERVAL * (1 << self.lessons.failed_starts.min(16));
            if self.is_stopped_before(started + doubled.min(LONGEST_START_INTERVAL)).await {
                return Ok(());
            }
        }
    }

    /// Follows a new miner to its end, sees to it that it is gone, and learns from that.
    async fn run_miner(&mut self) -> Sequel {
        let started = now();
        let startup = self.startup(Task::Mine);
        let mut miner = match (self.start_miner)(startup) {
            Ok(child) => Running { child, phase: Phase::Listing },
            Err(error) => return self.sequel_of_no_start(&error),
        };
        let end = self.watch(&mut miner).await;

        let overclocked = self.owner.overclocked_cards();
        self.owner.close_all().await;
        miner.child.kill();
        // The next miner needs this one's memory on the cards, but cannot wait for ever.
        miner.child.exit_status(EXIT_TIMEOUT).await;

        let sequel = self.sequel_of(&end);
        if let Sequel::Restart(cause) = &sequel {
            let lineup = self.lineup.as_deref().filter(|_| matches!(miner.phase, Phase::Mining(_)));
            let ending = Ending {
                end: &end,
                cause,
                started,
                lineup,
                last_status: &self.status,
                pauses: self.lasting.pauses(),
            };
            let suspects = self.lessons.learn(&ending, now());
            for card in suspects.iter().filter(|card| overclocked.contains(card)) {
                self.owner.step_down(card, "may have brought the miner down");
            }
        }
        sequel
    }

    /// Only a first start may refuse. But a rig that stays without any card ends, so that whatever
    /// has started it can reboot.
    fn sequel_of(&self, end: &ChildEnd) -> Sequel {
        if !self.can_replace {
            return end.sequel(GpuErrorAction::Exit, false);
        }
        let is_under_way = self.has_mined || (self.restarts > 0 && self.lineup.is_some());
        let has_patience =
            end.exit() == Some(Exit::Other) || self.lessons.failed_starts < STARTS_WITHOUT_CARDS;
        let may_pass = is_under_way && has_patience && self.on_gpu_error != GpuErrorAction::Exit;
        end.sequel(self.on_gpu_error, may_pass)
    }

    fn sequel_of_no_start(&mut self, error: &std::io::Error) -> Sequel {
        let cause = format!("cannot start the miner process: {error}");
        if self.restarts == 0 {
            let message = format!("{cause}; --no-watchdog does without one");
            return Sequel::End(Err(Failure::new(Exit::Other, message)));
        }
        self.lessons.failed_starts += 1;
        Sequel::Restart(cause)
    }

    fn startup(&mut self, task: Task) -> Startup {
        self.status.advance_to((now() - self.started).as_secs_f64());
        let generation = self.keep_files().generation;
        let mut found = self.lessons.found.clone();
        if task == Task::ListCards {
            // Every card is asked about, those that did not answer before included.
            found.unanswered.clear();
            found.opencl = OpenClAnswer::NotAsked;
        }
        // The stuck call may hold a lock of the driver's, so a new process is best where allowed.
        let fails_at_hang = match self.on_gpu_error {
            GpuErrorAction::Restart => self.can_replace && task == Task::Mine,
            action => action == GpuErrorAction::Exit,
        };
        Startup {
            task,
            arguments: self.arguments.clone(),
            generation,
            files: self.files.clone(),
            names: self
                .lineup
                .as_ref()
                .map(|lineup| lineup.in_use.names.clone())
                .or(self.names.clone()),
            found,
            is_first_look: self.lineup.is_none(),
            looks_for_unused_cards: self.names.is_none() && self.unused_cards.is_none(),
            failed_starts: self.lessons.failed_starts,
            fails_at_hang,
            earlier: self.status.clone().into(),
            banned_variants: self.lessons.banned_variants.clone(),
        }
    }

    /// Returns what is in force, for a miner. Its files are kept for as long as a card may need
    /// them.
    fn keep_files(&mut self) -> InForce {
        let in_force = self.in_force.borrow().clone();
        let status = &self.status;
        let mined = status.devices.iter().filter_map(|device| device.carried.mines_for.as_ref());
        let needed = mined.chain(&status.carried.earlier_groups_with_blocks);
        let in_use: Vec<_> = needed.map(|group| group.generation).collect();
        self.files
            .retain(|generation, _| *generation >= status.reloads || in_use.contains(generation));
        self.files.insert(in_force.generation, in_force.files.clone());
        in_force
    }

    async fn watch(&mut self, miner: &mut Running) -> ChildEnd {
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        // Counted in ticks, so that suspending both processes is not taken for a hang.
        let mut silent_for = Duration::ZERO;
        loop {
            tokio::select! {
                biased;
                Some(control) = self.controls.recv() => {
                    if control == Control::Stop {
                        self.stop(miner).await;
                        return ChildEnd::Said(Ok(()));
                    }
                    self.remember(&control);
                    miner.child.send(ToChild::Control(control));
                }
                Ok(()) = self.permits.changed() => self.send_permits(miner),
                Ok(()) = self.in_force.changed() => self.send_reload(miner),
                taken_in = until_taken_in(&mut miner.phase) => match taken_in {
                    Ok(earlier) => self.begin(miner, earlier),
                    Err(failure) => return ChildEnd::Said(Err(failure)),
                },
                message = miner.child.next_message() => {
                    silent_for = Duration::ZERO;
                    match message {
                        Some(FromChild::Ended(outcome)) => return ChildEnd::Said(outcome),
                        Some(message) => self.on_message(message, miner),
                        None => return self.wait_for_death(&mut miner.child).await,
                    }
                }
                _ = ticks.tick() => {
                    silent_for += TICK;
                    if let Some(end) = self.on_tick(miner, silent_for).await {
                        return end;
                    }
                }
            }
        }
    }

    fn take_in(&self, found: FoundCards) -> JoinHandle<TakenIn> {
        let rig = self.rig.clone();
        let unread_files = self.run_files.clone().filter(|_| !self.lasting.is_open());
        spawn_local(async move {
            let cards = rig.take_in(found).await?.described_cards();
            let Some(files) = unread_files else { return Ok(None) };
            Ok(Some(process::blocking(move || Earlier::read(files, cards)).await))
        })
    }

    fn begin(&mut self, miner: &mut Running, earlier: Option<Earlier>) {
        if let Some(earlier) = earlier {
            self.lasting.open(earlier);
        }
        let in_force = self.keep_files();
        let before = std::mem::replace(&mut self.lineup, in_force.lineup.clone());
        if let Some((before, after)) = before.zip(in_force.lineup.as_ref()) {
            for (label, card) in after.first_seen_since(&before) {
                self.lasting.change_pauses(|pauses| pauses.rename(label, card.clone()));
            }
        }
        self.send_permits(miner);
        let left_out = self.lessons.recovery.left_out(now());
        let pauses = self.lasting.pauses().clone();
        let begin = Begin { orders: in_force.orders(), pauses, left_out };
        miner.child.send(ToChild::Begin(begin));
        miner.phase = Phase::Mining(in_force.generation);
    }

    fn send_permits(&mut self, miner: &Running) {
        miner.child.send(ToChild::Permits(self.permits.borrow_and_update().clone()));
    }

    /// A miner that has not begun yet will begin with what is in force then.
    fn send_reload(&mut self, miner: &mut Running) {
        let in_force = self.keep_files();
        if let Phase::Mining(generation) = &mut miner.phase
            && *generation != in_force.generation
        {
            *generation = in_force.generation;
            // A card's new limit must hold before its new pool's first job.
            self.send_permits(miner);
            miner.child.send(ToChild::Reload(in_force.orders()));
        }
    }

    /// For a child whose pipe has closed. Only its exit status tells a kill from a card's fault.
    async fn wait_for_death(&mut self, child: &mut Child<Miner>) -> ChildEnd {
        tokio::select! {
            biased;
            () = self.until_stop() => ChildEnd::Said(Ok(())),
            exit = child.exit_status(DEATH_TIMEOUT) => ChildEnd::Died(exit),
        }
    }

    /// Gives the miner a moment to hear its last verdicts and to send its last snapshot.
    async fn stop(&mut self, miner: &mut Running) {
        miner.child.send(ToChild::Control(Control::Stop));
        let until_ended = async {
            loop {
                match miner.child.next_message().await {
                    Some(FromChild::Ended(_)) | None => return,
                    // No card is set at this late hour.
                    Some(FromChild::Found(_)) => {}
                    Some(message) => self.on_message(message, miner),
                }
            }
        };
        let _ = timeout(STOP_TIMEOUT, until_ended).await;
    }

    /// Keeps what the next miner must be told too.
    fn remember(&mut self, control: &Control) {
        match control.clone() {
            Control::Pause(device, pause) => {
                self.lasting.change_pauses(|pauses| pauses.pause(device, pause));
            }
            Control::Resume(device) => self.lasting.change_pauses(|pauses| pauses.resume(device)),
            Control::PreferPool(pool) => self.status.prefer(pool),
            Control::MeasureCeiling | Control::Stop => {}
        }
    }

    fn on_message(&mut self, message: FromChild, miner: &mut Running) {
        match message {
            FromChild::Snapshot(handover) => self.on_snapshot(Status::from(*handover)),
            FromChild::Listing(card) => self.lessons.listing = card,
            FromChild::Found(found) => {
                self.lessons.found = *found.clone();
                miner.phase = Phase::Waiting(self.take_in(*found));
            }
            FromChild::UnusedCards(models) => self.unused_cards = Some(models),
            FromChild::Activity(card, activity) => self.owner.set_activity(&card, activity),
            FromChild::Variant(trial) => self.lessons.note_trial(trial),
            FromChild::Heartbeat | FromChild::Ended(_) => {}
        }
    }

    fn on_snapshot(&mut self, status: Status) {
        if status.devices.iter().any(|device| device.state == State::Mining) {
            self.has_mined = true;
            self.lessons.failed_starts = 0;
        }
        let is_whole = status.devices.iter().all(|device| device.state == State::Mining);
        if is_whole && self.lineup.as_ref().is_some_and(|lineup| !may_lack_cards(lineup, &status)) {
            self.card_search.rest();
        }
        rig::pass_on_news(&status, &self.owner);
        self.status = status;
        self.publish();
    }

    async fn on_tick(&mut self, miner: &mut Running, silent_for: Duration) -> Option<ChildEnd> {
        let has_begun = matches!(miner.phase, Phase::Mining(_));
        if silent_for >= STALLED_AFTER {
            self.status.show_stalled();
        }
        // No snapshots come at such times, and the uptime must go on.
        if silent_for >= STALLED_AFTER || !has_begun {
            self.publish();
        }
        if silent_for == HUNG_AFTER {
            if self.on_gpu_error != GpuErrorAction::Continue {
                return Some(ChildEnd::Hung);
            }
            tracing::error!("{}; with --on-gpu-error continue, it is not replaced", hang_cause());
        }

        let looked_at = self.card_search.poll(now()).await;
        if has_begun && self.is_card_back(looked_at) {
            self.stop(miner).await;
            return Some(ChildEnd::CardIsBack);
        }
        None
    }

    /// `looked_at` is what a look has just found. It starts the next when that is due.
    fn is_card_back(&mut self, looked_at: Option<FoundCards>) -> bool {
        // Only a new process could use the card.
        let can_gain = self.can_replace && self.on_gpu_error == GpuErrorAction::Restart;
        let lineup =
            self.lineup.clone().filter(|lineup| can_gain && may_lack_cards(lineup, &self.status));
        let Some(lineup) = lineup else { return false };
        if let Some(found) = looked_at.filter(|found| would_gain_card(found, &lineup, &self.status))
        {
            // The next miner makes its own look, and tells of what is new.
            self.lessons.found.unanswered = found.unanswered;
            self.lessons.found.opencl = found.opencl;
            return true;
        }
        if self.card_search.is_due(now()) {
            let startup = self.startup(Task::ListCards);
            self.card_search.start((self.start_miner)(startup), now());
        }
        false
    }

    fn announce_restart(&mut self, cause: String) {
        tracing::error!("{cause}; warpick restarts itself");
        self.restarts += 1;
        self.last_restart = Some(cause);
        self.publish();
    }

    /// Waits until `time`, unless a stop is asked for before.
    async fn is_stopped_before(&mut self, time: Instant) -> bool {
        loop {
            let wait = time.saturating_duration_since(now()).min(TICK);
            if timeout(wait, self.until_stop()).await.is_ok() {
                return true;
            }
            self.publish();
            if now() >= time {
                return false;
            }
        }
    }

    /// Takes the controls while there is no miner to give them to.
    async fn until_stop(&mut self) {
        loop {
            match self.controls.recv().await {
                Some(Control::Stop) => return,
                Some(control) => self.remember(&control),
                None => pending().await,
            }
        }
    }

    fn publish(&mut self) {
        self.status.advance_to((now() - self.started).as_secs_f64());
        self.status.restarts = self.restarts;
        self.status.last_restart.clone_from(&self.last_restart);
        self.status.carried.unused_cards = self.unused_cards.clone().unwrap_or_default();
        for device in &mut self.status.devices {
            device.settings = self.owner.status(&device.identity.id);
        }
        self.lasting.enter(&mut self.status, self.in_force.borrow().price);
        self.status.health = self.judge.assess(&self.status);
        self.snapshots.send_replace(Arc::new(self.status.clone()));
    }
}

async fn until_taken_in(phase: &mut Phase) -> TakenIn {
    let Phase::Waiting(taking_in) = phase else { return pending().await };
    taking_in.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
