//! The snapshot as lines of text: the periodic table, the progress bar and the last summary.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::Duration;

use indicatif::ProgressStyle;

use super::log::Screen;
use crate::farm::{DeviceStatus, Handle, State, Status};
use crate::units::{Difficulty, Hashrate, OrDash};

/// A card that its DAG will outgrow sooner than this gets a line about it.
const OUTGROWN_SOON_DAYS: f64 = 365.0;

/// With `row`, 78 columns wide.
pub(super) const HEADING: &str =
    "      state               10 s      1 min  core  mem  fan     W   MH/J acc/bad";

pub(super) fn row(device: &DeviceStatus) -> String {
    let (rates, readings, shares) = (device.hashrate, &device.readings, device.shares);
    format!(
        "{:<5} {:<13} {:>10} {:>10} {:>5} {:>4} {:>4} {:>5.0} {:>6.3} {}/{}",
        device.identity.label,
        device.state,
        OrDash(rates.ten_seconds.map(Hashrate)),
        OrDash(rates.one_minute.map(Hashrate)),
        OrDash(readings.core_celsius.map(|celsius| format!("{celsius}C"))),
        OrDash(readings.memory_celsius.map(|celsius| format!("{celsius}C"))),
        OrDash(readings.fan_percent.map(|percent| format!("{percent}%"))),
        OrDash(readings.watts),
        OrDash(device.megahashes_per_joule),
        shares.accepted,
        shares.rejected + shares.invalid,
    )
}

/// The rig's rates, its shares, and what those imply.
pub(super) fn totals(status: &Status) -> [String; 3] {
    let [ten_seconds, one_minute, fifteen_minutes] =
        [status.hashrate.ten_seconds, status.hashrate.one_minute, status.hashrate.fifteen_minutes]
            .map(|rate| OrDash(rate.map(Hashrate)));
    let implied = status.implied.filter(|_| status.shares.accepted > 0).map(|implied| {
        let [rate, low, high, reported] =
            [implied.hashrate, implied.low, implied.high, implied.reported].map(Hashrate);
        format!("shares imply {rate} (95%: {low} to {high}), counted {reported}")
    });
    let latency = OrDash(status.share_latency.map(|latency| 1000.0 * latency.median_seconds));
    let best = OrDash(status.best_share.map(Difficulty));
    [
        format!(
            "{ten_seconds}, 1 min {one_minute}, 15 min {fifteen_minutes}; ping {latency:.0} ms, best {best}"
        ),
        format!("{}; {} blocks", status.shares, status.blocks),
        implied.unwrap_or_else(|| "no share has been accepted".into()),
    ]
}

/// Logs the table every `interval`, for ever.
pub(crate) async fn log_tables(handle: Handle, interval: Duration) {
    loop {
        tokio::time::sleep(interval).await;
        let status = handle.snapshot();
        tracing::info!("{HEADING}");
        for device in &status.devices {
            tracing::info!("{}", row(device));
            let days = device.outgrown_in_seconds.map(|seconds| seconds / 86_400.0);
            if let Some(days) = days.filter(|days| *days < OUTGROWN_SOON_DAYS) {
                tracing::info!("      the DAG outgrows it in about {days:.0} days");
            }
        }
        totals(&status).iter().for_each(|line| tracing::info!("total {line}"));
    }
}

pub(crate) fn log_summary(status: &Status) {
    let [_, shares, implied] = totals(status);
    tracing::info!("stopped after {:.0} s: {shares}", status.uptime_seconds);
    tracing::info!("{implied}");
}

/// Shows the slowest device's progress, until the returned value is dropped.
pub(crate) fn show_progress(screen: &Screen, handle: Handle) -> Sender<()> {
    let (guard, dropped) = channel();
    let bar = screen.bar.clone();
    let follow = move || {
        bar.set_style(
            ProgressStyle::with_template("{msg:>12} [{bar:40}] {percent}%")
                .expect("a valid template")
                .progress_chars("=> "),
        );
        while dropped.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
            let status = handle.snapshot();
            let stages = status.devices.iter().filter_map(|device| match device.state {
                State::BuildingCache(done) => Some((0, (100.0 * done) as u64, "light cache")),
                State::BuildingDag(done) => Some((1, (100.0 * done) as u64, "DAG")),
                _ => None,
            });
            match stages.min() {
                Some((_, percent, name)) => {
                    bar.reset();
                    bar.update(|state| {
                        state.set_len(100);
                        state.set_pos(percent);
                    });
                    bar.set_message(name);
                }
                None if bar.is_finished() => {}
                None => bar.finish_and_clear(),
            }
        }
        bar.finish_and_clear();
    };
    // On a thread, since a terminal can block.
    if screen.shows_bar {
        let _ = thread::Builder::new().name("progress".into()).spawn(follow);
    }
    guard
}
