//! Measures one card of a running farm, at whatever settings it has.
//!
//! The rate is of hashes that results have proved, and one wrong result or fault spoils the trial.

use std::time::{Duration, Instant};

use super::meter::{Meter, mean_core_mhz, mean_watts};
use crate::farm::{DeviceStatus, Handle, Progress, State};
use crate::overclock::Troubles;
use crate::overclock::tuner::Measurement;

/// How often in a trial the sensors are read.
const READINGS: u32 = 10;
/// So many faults while it should be getting back to work, and a card is given up.
const MOST_FAULTS: u64 = 3;

/// Why a trial gave no measurement.
pub(super) enum Spoiled {
    /// A wrong result or a fault, for which the settings are to blame.
    Failed,
    /// The card did something else for a while, such as cooling down. That says nothing.
    Disturbed,
    /// The card cannot be tuned, for this cause.
    Unusable(String),
}

/// One device of a farm.
pub(super) struct Probe<'a> {
    pub farm: &'a Handle,
    pub position: usize,
}

impl Probe<'_> {
    pub fn troubles(&self) -> Troubles {
        self.farm.snapshot().devices[self.position].troubles()
    }

    /// Waits for the first status of which `look` makes something.
    async fn until<T>(
        &self,
        look: impl Fn(&DeviceStatus) -> Result<Option<T>, Spoiled>,
    ) -> Result<T, Spoiled> {
        let mut snapshots = self.farm.status.clone();
        loop {
            let status = snapshots.borrow_and_update().clone();
            if let Some(value) = look(&status.devices[self.position])? {
                return Ok(value);
            }
            let changed = snapshots.changed().await;
            changed.map_err(|_| Spoiled::Unusable("the farm has ended".into()))?;
        }
    }

    /// Waits until the card has hashed at full speed for `time`, with no trouble.
    pub async fn until_steady(&self, time: Duration) -> Result<(), Spoiled> {
        let most_faults = self.troubles().faults + MOST_FAULTS;
        let is_ready = |device: &DeviceStatus| match &device.state {
            // The farm is about to end, and a new process goes on.
            state if state.needs_restart() => Ok(None),
            State::SetAside(error) | State::TooSmall(error) => {
                Err(Spoiled::Unusable(error.to_string()))
            }
            _ if device.troubles().faults > most_faults => Err(Spoiled::Unusable(
                "it keeps failing at its own settings; reboot, and run `warpick doctor`".into(),
            )),
            _ => Ok(is_at_full_speed(device).then(|| device.troubles())),
        };
        loop {
            let before = self.until(is_ready).await?;
            match self.settle(time, before).await {
                Err(Spoiled::Failed | Spoiled::Disturbed) => {}
                outcome => return outcome,
            }
        }
    }

    /// Lets `time` pass, unless the card's counts rise above those of `before`.
    pub async fn settle(&self, time: Duration, before: Troubles) -> Result<(), Spoiled> {
        self.progress_after(Instant::now() + time, before).await.map(drop)
    }

    /// `before` has the counts from before the settings were changed.
    pub async fn measure(
        &self,
        meter: &Meter,
        time: Duration,
        before: Troubles,
    ) -> Result<Measurement, Spoiled> {
        let from = self.progress_after(Instant::now(), before).await?;
        let mut readings = vec![meter.read().await];
        let mut to = from;
        for number in 1..=READINGS {
            to = self.progress_after(from.at + time * number / READINGS, before).await?;
            readings.push(meter.read().await);
        }

        let no_reading = || {
            Spoiled::Unusable(
                "its power or its clock cannot be read; see what nvidia-smi says".into(),
            )
        };
        Ok(Measurement {
            hashrate: to.rate_since(from).ok_or(Spoiled::Disturbed)?,
            watts: mean_watts(&readings).filter(|watts| *watts > 0.0).ok_or_else(no_reading)?,
            core_mhz: mean_core_mhz(&readings).ok_or_else(no_reading)?,
        })
    }

    /// The card's first exact count after `moment`, if its troubles stay within `allowed`.
    async fn progress_after(
        &self,
        moment: Instant,
        allowed: Troubles,
    ) -> Result<Progress, Spoiled> {
        self.until(|device| {
            if device.troubles().exceed(allowed) {
                Err(Spoiled::Failed)
            } else if device.state == State::Stalled {
                // It comes back, or becomes a fault.
                Ok(None)
            } else if device.state != State::Mining {
                Err(Spoiled::Disturbed)
            } else {
                Ok(device.progress.filter(|progress| progress.at >= moment))
            }
        })
        .await
    }
}

fn is_at_full_speed(device: &DeviceStatus) -> bool {
    device.state == State::Mining && !device.details.is_warming_up
}
