//! Keeps a history up to date from a farm's snapshots, and carries it from one run to the next.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{History, SharedHistory, Stored};
use crate::clock::{UnixTime, now, unix_now};
use crate::farm::events::Event;
use crate::farm::{Handle, Status};
use crate::process;
use crate::run_files::{RunFiles, Writer};

/// Many rigs run from a USB stick, which would not bear a write of all the history every minute.
const STORE_INTERVAL: Duration = Duration::from_secs(15 * 60);

pub(crate) struct Recorder {
    history: SharedHistory,
    farm: Handle,
    /// Until the earlier history has been read from them.
    unread_files: Option<RunFiles>,
    file: Option<Writer<Stored>>,
    stored_at: Instant,
}

impl Recorder {
    /// `restarts` is whether a card that needs a new process gets one. With no `files`, the history
    /// is of this run alone.
    pub fn new(farm: Handle, restarts: bool, files: Option<RunFiles>) -> Recorder {
        let started = unix_now() - farm.snapshot().uptime_seconds as UnixTime;
        let history = Arc::new(Mutex::new(History::new(started, restarts)));
        Recorder { history, farm, unread_files: files, file: None, stored_at: now() }
    }

    pub fn history(&self) -> SharedHistory {
        self.history.clone()
    }

    /// Records each snapshot, for as long as there is a farm.
    pub async fn follow(&mut self) {
        while self.farm.status.changed().await.is_ok() {
            let status = self.farm.snapshot();
            // The watchdog has claimed the run's files before a snapshot has any device.
            if !status.devices.is_empty() {
                self.restore(&status).await;
            }
            self.history.lock().observe(status, unix_now());
            if now() - self.stored_at >= STORE_INTERVAL {
                self.store();
            }
        }
    }

    async fn restore(&mut self, status: &Status) {
        let Some(files) = self.unread_files.take() else { return };
        let to_read = files.clone();
        if let Some(stored) = process::blocking(move || to_read.read()).await {
            self.history.lock().restore(stored, status);
        }
        self.file = Some(Writer::start(files, None));
    }

    fn store(&mut self) {
        self.stored_at = now();
        if let Some(file) = &self.file {
            file.store(self.history.lock().to_stored());
        }
    }

    /// Stores the history with the run's end in it. `failure` is why that has come, if it is one.
    pub async fn finish(mut self, failure: Option<&str>) {
        self.history.lock().observe(self.farm.snapshot(), unix_now());
        self.history.lock().add_event(Event::stop(failure));
        self.store();
        if let Some(file) = self.file {
            file.finish().await;
        }
    }
}
