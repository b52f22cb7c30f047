//! What the watchdog keeps beyond its own end: the cards' energy, and the pauses that are to last.
//!
//! Which files are this run's is known only once the cards are. Until then, nothing is counted or
//! stored. Nothing here waits for the disk but [`Earlier::read`] and the end.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use chrono::Local;

use super::energy::{EnergyAccounts, Totals};
use crate::clock::{now, unix_now};
use crate::config::Price;
use crate::device::DeviceId;
use crate::farm::{Pause, Pauses, Status};
use crate::run_files::{RunFile, RunFiles, Writer};

/// A power cut costs no more of the totals than this.
const STORE_INTERVAL: Duration = Duration::from_secs(60);

impl RunFile for Pauses {
    const NAME: &str = "pauses";
    const VERSION: u32 = 1;

    fn is_blank(&self) -> bool {
        *self == Pauses::default()
    }
}

/// What the run before this one has left.
pub(super) struct Earlier {
    files: RunFiles,
    totals: Option<Totals>,
    pauses: Option<Pauses>,
}

impl Earlier {
    /// Claims the files of the run that had these cards. It blocks.
    pub fn read(files: RunFiles, cards: BTreeSet<DeviceId>) -> Earlier {
        files.claim(cards);
        Earlier { totals: files.read(), pauses: files.read(), files }
    }
}

#[derive(Default)]
pub(super) struct Lasting {
    pauses: Pauses,
    /// Whether the user has paused or resumed anything in this run.
    has_been_told: bool,
    books: Option<Books>,
}

/// All that needs the files.
struct Books {
    energy: EnergyAccounts,
    totals_file: Writer<Totals>,
    stored_at: Instant,
    pauses_file: Writer<Pauses>,
}

impl Lasting {
    pub fn is_open(&self) -> bool {
        self.books.is_some()
    }

    /// Goes on from where the run before has ended.
    pub fn open(&mut self, Earlier { files, totals, pauses }: Earlier) {
        if let Some(pauses) = pauses.as_ref().filter(|_| !self.has_been_told) {
            self.pauses = pauses.clone();
            self.pauses.end_due(unix_now());
            if !self.pauses.is_blank() {
                tracing::info!("a lasting pause still holds; a resume ends it");
            }
        }
        self.books = Some(Books {
            energy: EnergyAccounts::new(totals.clone().unwrap_or_default()),
            totals_file: Writer::start(files.clone(), totals),
            stored_at: now(),
            pauses_file: Writer::start(files, pauses.clone()),
        });
        if self.pauses.lasting() != pauses.unwrap_or_default() {
            self.store_pauses();
        }
    }

    pub fn pauses(&self) -> &Pauses {
        &self.pauses
    }

    pub fn change_pauses(&mut self, change: impl FnOnce(&mut Pauses)) {
        let before = self.pauses.lasting();
        change(&mut self.pauses);
        self.has_been_told = true;
        if self.pauses.lasting() != before {
            self.store_pauses();
        }
    }

    fn store_pauses(&self) {
        if let Some(books) = &self.books {
            books.pauses_file.store(self.pauses.lasting());
        }
    }

    /// Does what is due by the clock, and fills in a snapshot's energy and pauses.
    pub fn enter(&mut self, status: &mut Status, price: Option<Price>) {
        if self.pauses.end_due(unix_now()) {
            self.store_pauses();
        }
        status.pause = self.shown_pause(None);
        for card in &mut status.devices {
            card.pause = self.shown_pause(Some(&card.identity.id));
        }

        let Some(books) = &mut self.books else { return };
        books.energy.enter(status, Local::now().date_naive(), price);
        if now() - books.stored_at >= STORE_INTERVAL {
            books.store_totals();
        }
    }

    /// A pause is not called lasting until it is on the disk.
    fn shown_pause(&self, device: Option<&DeviceId>) -> Option<Pause> {
        let pause = self.pauses.of(device)?;
        let stored = self.books.as_ref().and_then(|books| books.pauses_file.stored()?.of(device));
        Some(Pause { lasting: stored == Some(pause), ..pause })
    }

    /// Stores all for the next run.
    pub async fn finish(self) {
        let Some(mut books) = self.books else { return };
        books.store_totals();
        tokio::join!(books.totals_file.finish(), books.pauses_file.finish());
    }
}

impl Books {
    fn store_totals(&mut self) {
        self.stored_at = now();
        if self.energy.totals.has_any_card() {
            self.totals_file.store(self.energy.totals.clone());
        }
    }
}
