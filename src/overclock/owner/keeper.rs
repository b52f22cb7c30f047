//! Keeps one owner process running, and takes wishes to it and reports from it.
//!
//! An owner that has died, is silent about a card or cannot reach one is replaced. The next takes
//! over its records, and is given every card's last wish, so no setting is put back in between.

use std::collections::BTreeMap;
use std::future::pending;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::Cards;
use super::entry::Entry;
use super::process::{FromOwner, OwnerRole, Startup};
use crate::backoff::Backoff;
use crate::clock::now;
use crate::device::DeviceId;
use crate::overclock::wish::{Report, Wish};
use crate::process::child::{Child, Starter};

const TICK: Duration = Duration::from_secs(1);
/// Longer than the owner's quiet and its longest round. After this, nothing may be watching the card's fans.
const UNHEARD_AFTER: Duration = Duration::from_secs(20);
/// The driver of a large rig can take this long to wake.
const FIRST_REPORT_TIME_LIMIT: Duration = Duration::from_secs(120);
/// Between new owners, while a card cannot be reached.
const FIRST_RENEWAL_WAIT: Duration = Duration::from_secs(30);
const LONGEST_RENEWAL_WAIT: Duration = Duration::from_secs(1800);
/// How long an owner gets to put the cards back. Two of these fit into a service's time to stop.
const FINISH_TIME_LIMIT: Duration = Duration::from_secs(12);

pub(super) enum Order {
    Wish(Box<Wish>),
    Renew,
    /// Answered once what earlier runs have left is undone.
    AwaitCleanStart(oneshot::Sender<()>),
    /// Answered once everything is put back.
    Finish(oneshot::Sender<()>),
}

pub(super) struct Keeper {
    cards: Rc<Cards>,
    start: Starter<OwnerRole>,
    child: Option<Child<OwnerRole>>,
    /// Whether there is anything for an owner to do.
    is_needed: bool,
    /// Whether an earlier owner may have set cards for us.
    has_had_owner: bool,
    /// `Some` until an owner has undone what earlier runs have left.
    awaiting_clean_start: Option<Vec<oneshot::Sender<()>>>,
    silences: BTreeMap<DeviceId, Silence>,
    renewal_waits: Backoff,
    renewal_at: Option<Instant>,
}

/// Counted in ticks, so that suspending both processes is not taken for a hang.
#[derive(Default)]
struct Silence {
    of_any_owner: Duration,
    of_this_owner: Duration,
    has_this_owner_reported: bool,
}

impl Keeper {
    pub fn new(cards: Rc<Cards>, start: Starter<OwnerRole>, has_leftovers: bool) -> Keeper {
        Keeper {
            cards,
            start,
            child: None,
            is_needed: has_leftovers,
            has_had_owner: false,
            awaiting_clean_start: has_leftovers.then(Vec::new),
            silences: BTreeMap::new(),
            renewal_waits: Backoff::new(FIRST_RENEWAL_WAIT, LONGEST_RENEWAL_WAIT),
            renewal_at: None,
        }
    }

    pub async fn run(mut self, mut orders: mpsc::UnboundedReceiver<Order>) {
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                order = orders.recv() => match order {
                    Some(Order::Wish(wish)) => self.send(*wish),
                    Some(Order::Renew) => self.replace_owner(),
                    Some(Order::AwaitCleanStart(reply)) => {
                        if let Some(waiting) = &mut self.awaiting_clean_start {
                            waiting.push(reply);
                        }
                    }
                    Some(Order::Finish(_done)) => return self.finish().await,
                    None => return,
                },
                message = next_message(&mut self.child) => self.on_message(message),
                _ = ticks.tick(), if self.is_needed => self.on_tick(),
            }
        }
    }

    fn send(&mut self, wish: Wish) {
        self.silences.entry(wish.card.id.clone()).or_default();
        let was_needed = std::mem::replace(&mut self.is_needed, true);
        match &self.child {
            Some(child) => child.send(wish),
            None if !was_needed => self.replace_owner(),
            // The next tick starts one.
            None => {}
        }
    }

    fn replace_owner(&mut self) {
        if !self.is_needed {
            return;
        }
        self.start_owner();
        let Some(child) = &self.child else { return };
        for entry in self.cards.entries.borrow().values() {
            if let Some(wish) = &entry.wish {
                child.send(wish.clone());
            }
        }
    }

    /// One that is still there is killed first, so that it puts nothing back.
    fn start_owner(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill();
        }
        for silence in self.silences.values_mut() {
            *silence = Silence { of_any_owner: silence.of_any_owner, ..Silence::default() };
        }
        let folder = self.cards.folder.clone();
        let startup =
            Startup { folder, process: std::process::id(), is_successor: self.has_had_owner };
        match (self.start)(startup) {
            Ok(child) => {
                self.child = Some(child);
                self.has_had_owner = true;
            }
            // The cards' status tells of it, once they have gone unheard.
            Err(error) => tracing::debug!("cannot start the process that sets the cards: {error}"),
        }
    }

    fn on_message(&mut self, message: Option<FromOwner>) {
        match message {
            Some(FromOwner::Report(report)) => self.on_report(*report),
            Some(FromOwner::Ready) => {
                self.awaiting_clean_start = None;
                if self.silences.is_empty() {
                    // This owner was started only to undo that.
                    self.child = None;
                    self.is_needed = false;
                    self.has_had_owner = false;
                }
            }
            Some(FromOwner::Finished) | None => {
                tracing::warn!(
                    "the process that sets the cards has died, and a new one takes over"
                );
                self.child = None;
            }
        }
    }

    fn on_report(&mut self, report: Report) {
        let silence = Silence { has_this_owner_reported: true, ..Silence::default() };
        self.silences.insert(report.card.clone(), silence);
        let mut entries = self.cards.entries.borrow_mut();
        let Some(entry) = entries.get_mut(&report.card) else { return };
        let permit_before = entry.permit();
        entry.take_report(report, now());
        let has_new_permit = entry.permit() != permit_before;
        drop(entries);

        if has_new_permit {
            self.cards.publish_permits();
        }
        self.cards.heard.send_replace(());
    }

    fn on_tick(&mut self) {
        let mut is_stuck = false;
        for (card, silence) in &mut self.silences {
            silence.of_any_owner += TICK;
            silence.of_this_owner += TICK;
            let limit = if silence.has_this_owner_reported {
                UNHEARD_AFTER
            } else {
                FIRST_REPORT_TIME_LIMIT
            };
            is_stuck |= silence.of_this_owner >= limit;
            if silence.of_any_owner == UNHEARD_AFTER {
                self.cards
                    .entries
                    .borrow_mut()
                    .entry(card.clone())
                    .and_modify(|entry| entry.is_unheard = true);
                self.cards.publish_permits();
            }
        }
        if is_stuck && self.child.is_some() {
            tracing::warn!("the process that sets the cards is stuck, and a new one takes over");
        }
        if is_stuck || self.is_renewal_due() || self.child.is_none() {
            self.replace_owner();
        }
    }

    /// A card that has left the bus and come back can be reached only by a new process.
    fn is_renewal_due(&mut self) -> bool {
        if !self.cards.entries.borrow().values().any(Entry::is_unreachable) {
            self.renewal_waits.reset();
            self.renewal_at = None;
            return false;
        }
        self.renewal_at.get_or_insert_with(|| now() + self.renewal_waits.next());
        self.renewal_at.take_if(|time| now() >= *time).is_some()
    }

    /// An owner that cannot put the cards back gets one successor, which has nothing else to do.
    async fn finish(mut self) {
        if !self.is_needed || self.has_finished_in_time().await {
            return;
        }
        self.start_owner();
        if !self.has_finished_in_time().await {
            tracing::warn!(
                "the driver does not answer, and the cards may keep our settings; `warpick reset-cards` tries again"
            );
        }
    }

    async fn has_finished_in_time(&mut self) -> bool {
        let Some(child) = &mut self.child else { return false };
        child.hang_up();
        let until_finished = async {
            while let Some(message) = child.next_message().await {
                if matches!(message, FromOwner::Finished) {
                    return true;
                }
            }
            false
        };
        timeout(FINISH_TIME_LIMIT, until_finished).await.unwrap_or(false)
    }
}

async fn next_message(child: &mut Option<Child<OwnerRole>>) -> Option<FromOwner> {
    match child {
        Some(child) => child.next_message().await,
        None => pending().await,
    }
}
