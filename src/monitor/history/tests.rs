//! The history, over snapshots that are made up and a clock that is passed in.

use std::sync::Arc;

use super::{DAY_SECONDS, History, MAX_EVENTS};
use crate::clock::UnixTime;
use crate::farm::tests::sample::{fail_over, healthy_rig};
use crate::farm::{State, Status};

/// At the start of a step of each resolution.
const START: UnixTime = 1_800_000_000;
const DAY: UnixTime = DAY_SECONDS as UnixTime;

fn observe(history: &mut History, status: &Status, seconds: UnixTime) {
    history.observe(Arc::new(status.clone()), START + seconds);
}

#[test]
fn a_point_has_the_mean_rate_the_highest_temperature_and_the_new_shares() {
    let mut history = History::new(START, true);
    let mut status = healthy_rig(2);
    status.devices[0].readings.watts = Some(100.0);
    status.devices[0].shares.accepted = 2;
    observe(&mut history, &status, 0);
    status.devices[0].readings.watts = Some(200.0);
    status.devices[0].shares.accepted = 3;
    status.devices[1].readings.core_celsius = Some(70);
    status.devices[1].shares.stale = 1;
    status.devices[1].state = State::Paused;
    observe(&mut history, &status, 1);

    let rig = history.excerpt(60, None).columns;
    assert_eq!(rig.time, [START]);
    assert_eq!(rig.hashrate, [Some(7.5e9)]);
    assert_eq!(rig.watts, [Some(150.0)]);
    assert_eq!(rig.core_celsius, [Some(70)]);
    assert_eq!(rig.memory_celsius, [None]);
    assert_eq!(rig.accepted, [3]);
    assert_eq!(rig.lost, [1]);
    assert_eq!(history.excerpt(60, Some(1)).columns.hashrate, [Some(2.5e9)]);
}

#[test]
fn time_without_mining_or_without_snapshots_is_a_gap() {
    let mut history = History::new(START, true);
    let mining = healthy_rig(1);
    // The idle rig's rate has not fallen yet.
    let mut idle = mining.clone();
    idle.devices[0].state = State::Idle;
    for (status, seconds) in [(&mining, 0), (&idle, 2), (&mining, 4), (&mining, 10)] {
        observe(&mut history, status, seconds);
    }
    let rates = history.excerpt(DAY_SECONDS, None).columns.hashrate;
    assert_eq!(rates, [Some(5e9), None, Some(5e9), None, None, Some(5e9)]);
}

#[test]
fn a_clock_that_is_set_back_loses_nothing() {
    let mut history = History::new(START, true);
    let status = healthy_rig(1);
    for seconds in [0, 2, 4, 4 - 7200, 6 - 7200] {
        observe(&mut history, &status, seconds);
    }
    let excerpt = history.excerpt(DAY_SECONDS, None);
    assert_eq!(excerpt.columns.time, [0, 2, 4, 6].map(|seconds| START + seconds - 7200));
    assert_eq!(excerpt.events[0].time, START - 7200);
}

#[test]
fn a_later_run_goes_on_after_a_gap_and_each_card_keeps_its_own_track() {
    let mut earlier = History::new(START, true);
    let mut status = healthy_rig(2);
    status.devices[1].readings.watts = Some(150.0);
    for seconds in [0, 2] {
        observe(&mut earlier, &status, seconds);
    }
    let file = serde_json::to_string(&earlier.to_stored()).unwrap();

    let mut later = History::new(START + 8, true);
    status.devices.remove(0);
    later.restore(serde_json::from_str(&file).unwrap(), &status);
    observe(&mut later, &status, 8);
    let rig = later.excerpt(DAY_SECONDS, None);
    assert_eq!(rig.columns.hashrate, [Some(1e10), Some(1e10), None, None, Some(5e9)]);
    assert_eq!(Vec::from_iter(rig.events.iter().map(|event| event.time - START)), [0, 8]);
    let watts = later.excerpt(DAY_SECONDS, Some(0)).columns.watts;
    assert_eq!(watts, [Some(150.0), Some(150.0), None, None, Some(150.0)]);
}

#[test]
fn three_days_of_128_cards_keep_one_day_in_a_few_megabytes() {
    let mut history = History::new(START, true);
    let status = Arc::new(healthy_rig(128));
    for seconds in (0..=3 * DAY).step_by(120) {
        history.observe(status.clone(), START + seconds);
    }
    let bytes: usize = history.series.iter().map(|series| series.allocated_bytes()).sum();
    assert!(bytes <= 129 * 39_000, "{bytes}");

    for (seconds, step_seconds, points) in [(600, 2, 300), (3600, 10, 360), (u32::MAX, 120, 720)] {
        let columns = history.excerpt(seconds, Some(127)).columns;
        assert_eq!(columns.step_seconds, step_seconds);
        assert_eq!(columns.time.len(), points);
        assert_eq!(columns.time.last(), Some(&(START + 3 * DAY)));
    }
    assert!(history.events.is_empty(), "the start is over a day ago");
}

#[test]
fn a_card_that_keeps_failing_does_not_push_out_the_reason_for_a_failover() {
    let mut history = History::new(START, true);
    let mut status = healthy_rig(1);
    observe(&mut history, &status, 0);
    fail_over(&mut status);
    for seconds in 1..1000 {
        status.devices[0].faults += 1;
        observe(&mut history, &status, seconds);
    }
    let events = history.excerpt(60, None).events;
    assert_eq!(events.len(), MAX_EVENTS);
    assert_eq!(
        events[1].text,
        "Changed to the backup backup.example:3333, because pool.example:3333 failed: refused"
    );
    assert_eq!(events[MAX_EVENTS - 1].time, START + 999);
}
