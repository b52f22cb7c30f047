//! The snapshot as lines of text: the periodic table, the problems, the progress bar and the last
//! summary.
//!
//! The terminal dashboard shows the same rows and totals, so the two always agree.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::log::Screen;
use crate::farm::{DeviceStatus, Energy, Handle, Health, Implied, Level, State, Status, events};
use crate::text::printable;
use crate::units::{Difficulty, Hashrate, OrDash};

/// A card that its DAG will outgrow sooner than this gets a line about it.
const OUTGROWN_SOON_DAYS: f64 = 365.0;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// With `row`, 78 columns wide.
pub(super) const HEADING: &str =
    "      state               10 s      1 min  core  mem  fan     W   MH/J acc/bad";

/// One device, in the columns of `HEADING`.
pub(super) fn row(device: &DeviceStatus) -> String {
    let DeviceStatus { hashrate, readings, shares, .. } = device;
    format!(
        "{:<5} {:<13} {:>10} {:>10} {:>5} {:>4} {:>4} {:>5.0} {:>6.3} {}/{}",
        device.identity.label,
        device.state,
        OrDash(hashrate.ten_seconds.map(Hashrate)),
        OrDash(hashrate.one_minute.map(Hashrate)),
        OrDash(readings.core_celsius.map(|celsius| format!("{celsius}C"))),
        OrDash(readings.memory_celsius.map(|celsius| format!("{celsius}C"))),
        OrDash(readings.fan_percent.map(|percent| format!("{percent}%"))),
        OrDash(readings.watts),
        OrDash(device.megahashes_per_joule),
        shares.accepted,
        shares.rejected + shares.invalid,
    )
}

/// What to call the rig: its name at a pool, or else the machine's own.
pub(super) fn worker_name(status: &Status) -> &str {
    static HOST_NAME: LazyLock<String> =
        LazyLock::new(|| printable(&sysinfo::System::host_name().unwrap_or_default()));
    status.pools.iter().find_map(|pool| pool.worker.as_deref()).unwrap_or(&HOST_NAME)
}

/// The verdict, and then each problem that it does not name.
pub(super) fn health_lines(health: &Health) -> Vec<&str> {
    let problems = health.problems.iter().map(|problem| problem.text.as_str());
    let others = problems.filter(|text| *text != health.summary);
    [health.summary.as_str()].into_iter().chain(others).collect()
}

/// What each group mines, and with which devices. A rig with one group needs no such line.
pub(super) fn group_lines(status: &Status) -> Vec<String> {
    if status.groups.len() < 2 {
        return Vec::new();
    }
    let mut lines = Vec::new();
    for group in &status.groups {
        let rate = OrDash(group.hashrate.ten_seconds.map(Hashrate));
        let work = match status.pools_of(group).into_iter().find(|pool| pool.connected) {
            Some(pool) => format!("{} at {}", pool.algorithm, pool.address()),
            None => "not connected".into(),
        };
        let devices = status.devices_of(group);
        let labels: Vec<_> = devices.iter().map(|device| device.identity.label.as_str()).collect();
        lines.push(format!("group {}: {rate}, {work}; {}", group.name, labels.join(" ")));
    }
    lines
}

/// The rig's rates, its shares, what those imply, and its power and energy if those are known.
pub(super) fn totals(status: &Status) -> Vec<String> {
    let mut lines = vec![rates_line(status), shares_line(status), implied_line(status)];
    if let Some(watts) = status.watts {
        let efficiency = OrDash(status.megahashes_per_joule);
        let energy = status.energy.map(energy_text).unwrap_or_default();
        lines.push(format!("{watts:.0} W, {efficiency:.3} MH/J{energy}"));
    }
    lines
}

fn energy_text(Energy { today_kwh, total_kwh, today_cost, total_cost, .. }: Energy) -> String {
    let used = format!("; {today_kwh:.2} kWh today, {total_kwh:.1} in all");
    match today_cost.zip(total_cost) {
        Some((today, total)) => format!("{used}; cost {today:.2}, {total:.2}"),
        None => used,
    }
}

fn rates_line(status: &Status) -> String {
    let ten_seconds = OrDash(status.hashrate.ten_seconds.map(Hashrate));
    let one_minute = OrDash(status.hashrate.one_minute.map(Hashrate));
    let fifteen_minutes = OrDash(status.hashrate.fifteen_minutes.map(Hashrate));
    let latency = OrDash(status.share_latency.map(|latency| 1000.0 * latency.median_seconds));
    let best = OrDash(status.best_share.map(Difficulty));
    format!(
        "{ten_seconds}, 1 min {one_minute}, 15 min {fifteen_minutes}; ping {latency:.0} ms, best {best}"
    )
}

fn shares_line(status: &Status) -> String {
    format!("{}; {} blocks", status.shares, status.blocks)
}

fn implied_line(status: &Status) -> String {
    match status.implied {
        Some(Implied { hashrate, low, high, reported, .. }) if status.shares.accepted > 0 => {
            format!(
                "shares imply {} (95%: {} to {}), counted {}",
                Hashrate(hashrate),
                Hashrate(low),
                Hashrate(high),
                Hashrate(reported)
            )
        }
        _ => "no share has been accepted".into(),
    }
}

/// Logs the table every `interval`, for ever.
pub(crate) async fn log_tables(handle: Handle, interval: Duration) {
    loop {
        tokio::time::sleep(interval).await;
        let status = handle.snapshot();
        tracing::info!("{HEADING}");
        for device in &status.devices {
            tracing::info!("{}", row(device));
            let settings = device.settings.in_force();
            if !settings.is_empty() {
                tracing::info!("      {settings}");
            }
            let days = device.outgrown_in_seconds.map(|seconds| seconds / 86_400.0);
            if let Some(days) = days.filter(|days| *days < OUTGROWN_SOON_DAYS) {
                tracing::info!("      the DAG outgrows it in about {days:.0} days");
            }
        }
        for line in group_lines(&status) {
            tracing::info!("{line}");
        }
        for line in totals(&status) {
            tracing::info!("total {line}");
        }
        for line in health_lines(&status.health) {
            tracing::info!("health {}: {line}", status.health.level.name());
        }
    }
}

/// Logs the beginning and the end of each problem, for as long as there is a farm.
pub(crate) async fn log_problems(mut farm: Handle) {
    let mut last_seen = Arc::default();
    while farm.status.changed().await.is_ok() {
        let status = farm.snapshot();
        for event in events::of_problems(&last_seen, &status) {
            match event.level {
                Level::Error => tracing::error!("problem: {}", event.text),
                Level::Warning => tracing::warn!("problem: {}", event.text),
                _ => tracing::info!("problem: {}", event.text),
            }
        }
        last_seen = status;
    }
}

/// Logs the last lines of a run.
pub(crate) fn log_summary(status: &Status) {
    tracing::info!("stopped after {:.0} s: {}", status.uptime_seconds, shares_line(status));
    tracing::info!("{}", implied_line(status));
}

/// What a device is building, and the percentage done. One that is further on compares greater.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Building {
    LightCache(u64),
    Dag(u64),
}

impl Building {
    fn of(device: &DeviceStatus) -> Option<Building> {
        match device.state {
            State::BuildingCache(done) => Some(Building::LightCache((100.0 * done) as u64)),
            State::BuildingDag(done) => Some(Building::Dag((100.0 * done) as u64)),
            _ => None,
        }
    }
}

/// Shows the slowest device's progress, until the returned value is dropped.
pub(crate) fn show_progress(screen: &Screen, handle: Handle) -> Sender<()> {
    let (guard, stop) = channel();
    if screen.shows_bar {
        let bar = screen.bar.clone();
        // On a thread, since a terminal can block.
        let builder = thread::Builder::new().name("progress".into());
        let _ = builder.spawn(move || follow_progress(&bar, &handle, &stop));
    }
    guard
}

fn follow_progress(bar: &ProgressBar, handle: &Handle, stop: &Receiver<()>) {
    let style = ProgressStyle::with_template("{msg:>12} [{bar:40}] {percent}%");
    bar.set_style(style.expect("a valid template").progress_chars("=> "));
    while let Err(RecvTimeoutError::Timeout) = stop.recv_timeout(PROGRESS_INTERVAL) {
        let slowest = handle.snapshot().devices.iter().filter_map(Building::of).min();
        match slowest {
            Some(Building::LightCache(percent)) => draw_progress(bar, "light cache", percent),
            Some(Building::Dag(percent)) => draw_progress(bar, "DAG", percent),
            None if bar.is_finished() => {}
            None => bar.finish_and_clear(),
        }
    }
    bar.finish_and_clear();
}

fn draw_progress(bar: &ProgressBar, name: &'static str, percent: u64) {
    bar.reset();
    bar.update(|state| {
        state.set_len(100);
        state.set_pos(percent);
    });
    bar.set_message(name);
}
