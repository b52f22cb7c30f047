//! The owner's own process: a thread for each card, so that one in trouble holds up no other.
//!
//! No signal stops it. It ends when its parent hangs up or dies, once it has put the cards back.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{io, thread};

use serde::{Deserialize, Serialize};

use crate::device::DeviceId;
use crate::overclock::card::CardSettings;
use crate::overclock::wish::{Report, Wish};
use crate::overclock::{Scope, StateFolder, ThisMachine, Undone, undo};
use crate::process::child::{Link, Orphan, Parent, Role};

/// How long the end waits for the cards' threads. Each call that hangs takes 5 s of that.
const PUT_BACK_TIME_LIMIT: Duration = Duration::from_secs(40);
/// A report that only repeats the last is sent after this long, to show that the thread is alive.
const LONGEST_QUIET: Duration = Duration::from_secs(5);

pub(crate) struct OwnerRole;

impl Role for OwnerRole {
    const NAME: &str = "settings";
    const WHEN_ORPHANED: Orphan = Orphan::CleansUpAlone;

    type Startup = Startup;
    type ToChild = Wish;
    type FromChild = FromOwner;
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Startup {
    pub folder: StateFolder,
    /// The parent, for which the cards are set.
    pub process: u32,
    /// Whether the records are those of an earlier owner of the same parent, and still wanted.
    pub is_successor: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum FromOwner {
    /// What earlier runs have left is undone.
    Ready,
    Report(Box<Report>),
    /// The owner's last message.
    Finished,
}

impl OwnerRole {
    /// All of the owner's work but its last message, which must follow its log.
    pub fn serve(startup: &Startup, parent: &mut Parent<OwnerRole>) -> io::Result<()> {
        let undo_records =
            |scope| undo(&ThisMachine, &startup.folder, scope).iter().for_each(Undone::log);
        if !startup.is_successor {
            undo_records(Scope::Abandoned);
        }
        parent.link.send(FromOwner::Ready);

        // Each thread holds a sender, so the channel closes when all have ended.
        let (running, all_ended) = mpsc::channel::<()>();
        let mut cards: BTreeMap<DeviceId, Sender<Wish>> = BTreeMap::new();
        while let Some(wish) = parent.messages.blocking_recv() {
            if let Some(card) = cards.get(&wish.card.id) {
                let _ = card.send(wish);
            } else {
                let id = wish.card.id.clone();
                cards
                    .insert(id, start_thread(startup, wish, parent.link.clone(), running.clone())?);
            }
        }

        drop(cards);
        drop(running);
        let _ = all_ended.recv_timeout(PUT_BACK_TIME_LIMIT);
        if startup.is_successor {
            undo_records(Scope::AbandonedOrOf(startup.process));
        }
        Ok(())
    }

    pub fn say_finished(parent: &Parent<OwnerRole>) {
        parent.link.deliver_blocking(FromOwner::Finished);
    }
}

fn start_thread(
    startup: &Startup,
    first_wish: Wish,
    link: Link<FromOwner>,
    running: Sender<()>,
) -> io::Result<Sender<Wish>> {
    let thread = thread::Builder::new().name(format!("settings {}", first_wish.card.label));
    let card = CardSettings::new(
        Arc::new(ThisMachine),
        startup.folder.clone(),
        startup.process,
        first_wish,
    );
    let (sender, wishes) = mpsc::channel();
    thread.spawn(move || {
        keep_card(card, &wishes, &link);
        drop(running);
    })?;
    Ok(sender)
}

fn keep_card(mut card: CardSettings, wishes: &Receiver<Wish>, link: &Link<FromOwner>) {
    let mut last_sent: Option<(Report, Instant)> = None;
    loop {
        let now = Instant::now();
        let report = card.do_round(now);
        let is_known =
            |(last, at): &(Report, Instant)| *last == report && now - *at < LONGEST_QUIET;
        if !last_sent.as_ref().is_some_and(is_known) {
            // Not waited for: the fans must be run even while the parent is suspended.
            link.send(FromOwner::Report(Box::new(report.clone())));
            last_sent = Some((report, now));
        }
        match wishes.recv_timeout(card.time_to_next_round()) {
            Ok(wish) => card.take_wish(wishes.try_iter().last().unwrap_or(wish)),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return card.finish(),
        }
    }
}
