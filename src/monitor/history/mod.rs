//! The last day of the rig and of each card: rate, power, temperatures, shares and events.
//!
//! The history is a view like the others, so it lives in the watchdog and outlasts any miner
//! process. The `recorder` also keeps it on disk, for the next run. The figures are kept at three
//! resolutions, each with a fixed number of points, so the memory depends only on the number of
//! cards: 39 kB for each.
//!
//! Times are those of the wall clock, so that a suspended rig leaves a gap. When that clock is set
//! back, all that is kept moves back with it.

mod recorder;
mod series;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub(crate) use self::recorder::Recorder;
use self::series::{Columns, Sample, Series, StoredSeries};
use crate::clock::UnixTime;
use crate::device::DeviceId;
use crate::farm::events::{self, Event, Kind};
use crate::farm::{Level, Status};
use crate::run_files::{self, RunFile};
use crate::text::printable;

pub(super) const DAY_SECONDS: u32 = 86_400;
/// The seconds of one point and of the whole series, the finest first.
const RESOLUTIONS: [(u32, u32); 3] = [(2, 600), (10, 3600), (120, DAY_SECONDS)];
const MAX_EVENTS: usize = 200;

/// A history that one task writes and the views read. No holder of the lock waits for anything.
pub(crate) type SharedHistory = Arc<Mutex<History>>;

pub(crate) struct History {
    /// Whether a card that needs a new process gets one.
    restarts: bool,
    last_seen: Arc<Status>,
    last_time: UnixTime,
    /// In the order of `RESOLUTIONS`.
    series: Vec<Series>,
    /// The oldest first.
    events: VecDeque<PastEvent>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PastEvent {
    pub time: UnixTime,
    pub kind: String,
    pub level: Level,
    pub text: String,
    /// The kind of the problem that has begun or ended.
    pub problem: Option<String>,
    /// The label of the card that it is about.
    pub card: Option<String>,
}

impl PastEvent {
    /// A turn for the worse in the health only repeats the event that has caused it.
    pub(super) fn is_echo(&self) -> bool {
        self.kind == Kind::HealthChanged.name() && self.level != Level::Ok
    }
}

/// A stretch of the history that ends now. Its JSON form is `/api/history`.
#[derive(Debug, Serialize)]
pub(super) struct Excerpt {
    #[serde(flatten)]
    pub columns: Columns,
    /// All that are kept, whatever the stretch.
    pub events: Vec<PastEvent>,
}

/// The history's file.
#[derive(Serialize, Deserialize)]
struct Stored {
    /// When it was last added to.
    time: UnixTime,
    /// In the order of their tracks.
    cards: Vec<DeviceId>,
    series: Vec<StoredSeries>,
    events: VecDeque<PastEvent>,
}

impl RunFile for Stored {
    const NAME: &str = run_files::HISTORY;
    const VERSION: u32 = 1;
}

impl History {
    pub fn new(started: UnixTime, restarts: bool) -> History {
        let series = RESOLUTIONS.map(|(step, span)| Series::new(step, span, started));
        let mut history = History {
            restarts,
            last_seen: Arc::default(),
            last_time: started,
            series: series.into(),
            events: VecDeque::new(),
        };
        history.add_event(Event::start());
        history
    }

    pub fn observe(&mut self, status: Arc<Status>, now: UnixTime) {
        let set_back = (self.last_time - now).max(0);
        for event in &mut self.events {
            event.time -= set_back;
        }
        self.last_time = now;

        let samples = Sample::all_between(&self.last_seen, &status);
        for series in &mut self.series {
            series.add(&samples, now);
        }
        let events = events::between(&self.last_seen, &status, self.restarts);
        self.last_seen = status;
        for event in events {
            self.add_event(event);
        }
        self.events.retain(|event| now.saturating_sub(event.time) <= UnixTime::from(DAY_SECONDS));
    }

    fn to_stored(&self) -> Stored {
        Stored {
            time: self.last_time,
            cards: self.last_seen.devices.iter().map(|card| card.identity.id.clone()).collect(),
            series: self.series.iter().map(Series::to_stored).collect(),
            events: self.events.clone(),
        }
    }

    /// Puts an earlier run before all else. `status` is the first of this run that has the devices.
    fn restore(&mut self, stored: Stored, status: &Status) {
        let place_of = |card: &DeviceId| stored.cards.iter().position(|earlier| earlier == card);
        let places: Vec<_> =
            status.devices.iter().map(|card| place_of(&card.identity.id)).collect();
        for (series, earlier) in self.series.iter_mut().zip(&stored.series) {
            series.restore(earlier, &places);
        }

        let set_back = stored.time.saturating_sub(self.last_time).max(0);
        for mut event in stored.events.into_iter().rev() {
            event.time = event.time.saturating_sub(set_back);
            event.text = printable(&event.text);
            self.events.push_front(event);
        }
    }

    /// The oldest first.
    pub fn events(&self) -> impl DoubleEndedIterator<Item = &PastEvent> {
        self.events.iter()
    }

    fn add_event(&mut self, event: Event) {
        while self.events.len() >= MAX_EVENTS {
            self.forget_an_event();
        }
        let card = event.card.map(|place| &self.last_seen.devices[place]);
        self.events.push_back(PastEvent {
            time: self.last_time,
            kind: event.kind.name().into(),
            level: event.level,
            text: event.text,
            problem: event.problem.map(|problem| problem.kind.name().into()),
            card: card.map(|card| card.identity.label.clone()),
        });
    }

    /// The oldest of the commonest kind goes, so that one failing card cannot hide all other news.
    fn forget_an_event(&mut self) {
        fn kind_of(event: &PastEvent) -> (&str, Option<&str>) {
            (&event.kind, event.problem.as_deref())
        }
        let mut counts = BTreeMap::new();
        for event in &self.events {
            *counts.entry(kind_of(event)).or_insert(0) += 1;
        }
        let commonest = counts.into_iter().max_by_key(|(_, count)| *count).map(|(kind, _)| kind);
        let oldest = self.events.iter().position(|event| Some(kind_of(event)) == commonest);
        if let Some(oldest) = oldest {
            self.events.remove(oldest);
        }
    }

    /// The last `seconds` of one device, or else of the rig, as finely as they are kept.
    pub(super) fn excerpt(&self, seconds: u32, device: Option<usize>) -> Excerpt {
        let coarsest = &self.series[RESOLUTIONS.len() - 1];
        let finest = self.series.iter().find(|series| series.reaches_back(seconds));
        Excerpt {
            columns: finest.unwrap_or(coarsest).columns(seconds, device),
            events: self.events().cloned().collect(),
        }
    }
}
