//! The history's figures at one resolution: a fixed number of points for the rig and for each card.
//!
//! A point stands for one step of the clock. Rate and power are its means, temperatures its highest,
//! and shares its sums. A step with no snapshot has no figures, and one with no mining has no rate.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::clock::UnixTime;
use crate::farm::{DeviceStatus, Shares, State, Status, sum_known};

/// What one snapshot says of the rig or of one card.
pub(super) struct Sample {
    /// `None` unless it is mining. The snapshot's own rate takes ten seconds to fall.
    hashrate: Option<f64>,
    watts: Option<f64>,
    core_celsius: Option<u32>,
    memory_celsius: Option<u32>,
    /// Since the snapshot before.
    accepted: u64,
    lost: u64,
}

impl Sample {
    /// The rig's, and then each card's.
    pub fn all_between(before: &Status, after: &Status) -> Vec<Sample> {
        let mut samples = Vec::new();
        for (place, card) in after.devices.iter().enumerate() {
            let earlier = before.devices.get(place).map(|card| card.shares);
            samples.push(Sample::of_card(card, earlier.unwrap_or_default()));
        }
        samples.insert(0, Sample::of_rig(&samples));
        samples
    }

    fn of_card(card: &DeviceStatus, earlier: Shares) -> Sample {
        let is_mining = |rate: &f64| card.state == State::Mining && *rate > 0.0;
        Sample {
            hashrate: card.hashrate.ten_seconds.filter(is_mining),
            watts: card.readings.watts,
            core_celsius: card.readings.core_celsius,
            memory_celsius: card.readings.memory_celsius,
            accepted: card.shares.accepted.saturating_sub(earlier.accepted),
            lost: card.shares.lost().saturating_sub(earlier.lost()),
        }
    }

    fn of_rig(cards: &[Sample]) -> Sample {
        Sample {
            hashrate: sum_known(cards.iter().map(|card| card.hashrate)),
            watts: sum_known(cards.iter().map(|card| card.watts)),
            core_celsius: cards.iter().filter_map(|card| card.core_celsius).max(),
            memory_celsius: cards.iter().filter_map(|card| card.memory_celsius).max(),
            accepted: cards.iter().map(|card| card.accepted).sum(),
            lost: cards.iter().map(|card| card.lost).sum(),
        }
    }
}

/// One step, in small types, since a large rig has 180,000 of these.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(from = "StoredPoint", into = "StoredPoint")]
struct Point {
    hashrate: Option<f32>,
    watts: Option<f32>,
    core_celsius: Option<u8>,
    memory_celsius: Option<u8>,
    accepted: u32,
    lost: u32,
}

/// A point's fields in their order. Their names would be most of the file.
type StoredPoint = (Option<f32>, Option<f32>, Option<u8>, Option<u8>, u32, u32);

impl From<Point> for StoredPoint {
    fn from(point: Point) -> StoredPoint {
        let Point { hashrate, watts, core_celsius, memory_celsius, accepted, lost } = point;
        (hashrate, watts, core_celsius, memory_celsius, accepted, lost)
    }
}

impl From<StoredPoint> for Point {
    fn from((hashrate, watts, core_celsius, memory_celsius, accepted, lost): StoredPoint) -> Point {
        Point { hashrate, watts, core_celsius, memory_celsius, accepted, lost }
    }
}

/// The sums behind the means of the step that is under way.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Sums {
    samples: u32,
    hashrate: f64,
    power_readings: u32,
    watts: f64,
}

/// The points of the rig or of one card, the oldest first. The last is that of the present step.
#[derive(Clone, Serialize, Deserialize)]
struct Track {
    points: VecDeque<Point>,
    sums: Sums,
}

impl Track {
    fn new(length: usize) -> Track {
        Track { points: vec![Point::default(); length].into(), sums: Sums::default() }
    }

    /// Its last `length` points, with empty ones before them where it has fewer.
    fn with_length(&self, length: usize) -> Track {
        let kept = self.points.iter().skip(self.points.len().saturating_sub(length));
        let mut points = VecDeque::with_capacity(length);
        points.resize(length - kept.len(), Point::default());
        points.extend(kept);
        Track { points, sums: self.sums.clone() }
    }

    fn start_step(&mut self) {
        self.points.pop_front();
        self.points.push_back(Point::default());
        self.sums = Sums::default();
    }

    fn add(&mut self, sample: &Sample) {
        let Some(point) = self.points.back_mut() else { return };
        let sums = &mut self.sums;

        // Downtime that is shorter than the step lowers the mean.
        sums.samples += 1;
        sums.hashrate += sample.hashrate.unwrap_or(0.0);
        if sums.hashrate > 0.0 {
            point.hashrate = Some((sums.hashrate / f64::from(sums.samples)) as f32);
        }
        if let Some(watts) = sample.watts {
            sums.power_readings += 1;
            sums.watts += watts;
            point.watts = Some((sums.watts / f64::from(sums.power_readings)) as f32);
        }

        let narrow = |celsius: u32| u8::try_from(celsius).unwrap_or(u8::MAX);
        point.core_celsius = point.core_celsius.max(sample.core_celsius.map(narrow));
        point.memory_celsius = point.memory_celsius.max(sample.memory_celsius.map(narrow));
        point.accepted = point.accepted.saturating_add(sample.accepted as u32);
        point.lost = point.lost.saturating_add(sample.lost as u32);
    }
}

/// Points as lists of equal length, the oldest first, which is how plots take them.
#[derive(Debug, Default, Serialize)]
pub(in crate::monitor) struct Columns {
    pub step_seconds: u32,
    /// When each step began.
    pub time: Vec<UnixTime>,
    pub hashrate: Vec<Option<f32>>,
    pub watts: Vec<Option<f32>>,
    pub core_celsius: Vec<Option<u8>>,
    pub memory_celsius: Vec<Option<u8>>,
    pub accepted: Vec<u32>,
    pub lost: Vec<u32>,
}

impl Columns {
    fn push(&mut self, time: UnixTime, point: Point) {
        self.time.push(time);
        self.hashrate.push(point.hashrate);
        self.watts.push(point.watts);
        self.core_celsius.push(point.core_celsius);
        self.memory_celsius.push(point.memory_celsius);
        self.accepted.push(point.accepted);
        self.lost.push(point.lost);
    }
}

pub(super) struct Series {
    step_seconds: u32,
    /// The points in each track.
    length: usize,
    /// The number of the present step, counted from 1970.
    step: i64,
    /// How many steps there have been, the present one included.
    steps_seen: usize,
    /// The rig's, and then each card's.
    tracks: Vec<Track>,
}

/// A series as it is stored. Its tracks leave out the steps from before the first run.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredSeries {
    step_seconds: u32,
    step: i64,
    tracks: Vec<Track>,
}

impl Series {
    pub fn new(step_seconds: u32, span_seconds: u32, now: UnixTime) -> Series {
        Series {
            step_seconds,
            length: (span_seconds / step_seconds) as usize,
            step: now.div_euclid(step_seconds.into()),
            steps_seen: 1,
            tracks: Vec::new(),
        }
    }

    /// `samples` are in the order of the tracks.
    pub fn add(&mut self, samples: &[Sample], now: UnixTime) {
        let step = now.div_euclid(self.step_seconds.into());
        let steps_passed = usize::try_from(step.saturating_sub(self.step)).unwrap_or(0);
        self.step = step;
        self.steps_seen = self.steps_seen.saturating_add(steps_passed);
        for track in &mut self.tracks {
            for _ in 0..steps_passed.min(self.length) {
                track.start_step();
            }
        }

        while self.tracks.len() < samples.len() {
            self.tracks.push(Track::new(self.length));
        }
        for (track, sample) in self.tracks.iter_mut().zip(samples) {
            track.add(sample);
        }
    }

    pub fn to_stored(&self) -> StoredSeries {
        let length = self.steps_seen.min(self.length);
        let tracks = self.tracks.iter().map(|track| track.with_length(length)).collect();
        StoredSeries { step_seconds: self.step_seconds, step: self.step, tracks }
    }

    /// Goes on from `stored`. For each card, `places` has that which it had among the stored ones.
    pub fn restore(&mut self, stored: &StoredSeries, places: &[Option<usize>]) {
        let Some(of_rig) = stored.tracks.first() else { return };
        if stored.step_seconds != self.step_seconds {
            return;
        }
        let of_card = |place: &Option<usize>| match place.and_then(|at| stored.tracks.get(at + 1)) {
            Some(track) => track.with_length(self.length),
            None => Track::new(self.length),
        };
        self.tracks = vec![of_rig.with_length(self.length)];
        self.tracks.extend(places.iter().map(of_card));
        self.step = stored.step;
        // A full one has lost older steps, which a coarser series may still have.
        let is_full = of_rig.points.len() >= self.length;
        self.steps_seen = if is_full { usize::MAX } else { of_rig.points.len() };
    }

    /// How many of the steps so far lie within the last `seconds`.
    fn steps_within(&self, seconds: u32) -> usize {
        self.steps_seen.min(seconds.div_ceil(self.step_seconds) as usize)
    }

    /// Whether it still holds all that was recorded in the last `seconds`.
    pub fn reaches_back(&self, seconds: u32) -> bool {
        self.steps_within(seconds) <= self.length
    }

    /// The last `seconds` of one device, or else of the rig.
    pub fn columns(&self, seconds: u32, device: Option<usize>) -> Columns {
        let mut columns = Columns { step_seconds: self.step_seconds, ..Columns::default() };
        let place = device.map_or(0, |device| device + 1);
        let Some(track) = self.tracks.get(place) else { return columns };

        let count = self.steps_within(seconds).min(self.length);
        let first_step = self.step + 1 - count as i64;
        for (step, point) in (first_step..).zip(track.points.range(self.length - count..)) {
            columns.push(step * i64::from(self.step_seconds), *point);
        }
        columns
    }

    #[cfg(test)]
    pub fn allocated_bytes(&self) -> usize {
        self.tracks.iter().map(|track| track.points.capacity() * size_of::<Point>()).sum()
    }
}
