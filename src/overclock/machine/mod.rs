//! All that card settings need of the system, as traits, so that a simulation can stand in.
//!
//! [`ThisMachine`] is the real one: NVML, a `card_lock` for each card, and the name of this `boot`.

mod boot;
mod card_lock;

use std::any::Any;
use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use crate::device::{Change, ControlError, Controls, Identity, Knob, Readings, TimeLimited};

/// Ample for a driver that is busy with a dozen cards.
const CALL_TIME_LIMIT: Duration = Duration::from_secs(5);

/// Keeps every other warpick on the machine from setting one card, until it is dropped.
pub(crate) type CardLock = Box<dyn Any + Send>;

pub(crate) trait Machine: Send + Sync {
    /// Fails if no change is allowed at all.
    fn controls(&self, card: &Identity) -> Result<Box<dyn CardControls>, ControlError>;

    /// `None` if another process has the card.
    fn lock(&self, card: &Identity) -> io::Result<Option<CardLock>>;

    /// A name for the time since the system started. No setting outlasts that.
    fn boot(&self) -> Option<String>;
}

/// As [`Controls`], but a call that does not return ends in `ControlError::Hung`.
pub(crate) trait CardControls: Send {
    fn set(&mut self, change: Change) -> Result<(), ControlError>;
    fn get(&mut self, knob: Knob) -> Result<Change, ControlError>;
    fn range(&mut self, knob: Knob) -> Result<RangeInclusive<i64>, ControlError>;
    fn default_power_limit_watts(&mut self) -> Result<u32, ControlError>;
    fn fan_count(&mut self) -> Result<u32, ControlError>;
    fn readings(&mut self) -> Readings;
    /// Those that the fans go by, which are asked for far more often than the others.
    fn heat_readings(&mut self) -> Readings;
}

pub(crate) struct ThisMachine;

impl Machine for ThisMachine {
    fn controls(&self, card: &Identity) -> Result<Box<dyn CardControls>, ControlError> {
        Controls::check_unlocked()?;
        let controls = Arc::new(Controls::open(card)?);
        Ok(Box::new(TimeLimited::new(controls, CALL_TIME_LIMIT)))
    }

    fn lock(&self, card: &Identity) -> io::Result<Option<CardLock>> {
        Ok(card_lock::take(card)?.map(|lock| Box::new(lock) as CardLock))
    }

    fn boot(&self) -> Option<String> {
        boot::name()
    }
}

impl CardControls for TimeLimited<Controls> {
    fn set(&mut self, change: Change) -> Result<(), ControlError> {
        self.call(move |controls| controls.set(change)).ok_or(ControlError::Hung)?
    }

    fn get(&mut self, knob: Knob) -> Result<Change, ControlError> {
        self.call(move |controls| controls.get(knob)).ok_or(ControlError::Hung)?
    }

    fn range(&mut self, knob: Knob) -> Result<RangeInclusive<i64>, ControlError> {
        self.call(move |controls| controls.range(knob)).ok_or(ControlError::Hung)?
    }

    fn default_power_limit_watts(&mut self) -> Result<u32, ControlError> {
        self.call(Controls::default_power_limit_watts).ok_or(ControlError::Hung)?
    }

    fn fan_count(&mut self) -> Result<u32, ControlError> {
        self.call(Controls::fan_count).ok_or(ControlError::Hung)?
    }

    fn readings(&mut self) -> Readings {
        self.call(Controls::readings).unwrap_or_default()
    }

    fn heat_readings(&mut self) -> Readings {
        self.call(Controls::heat_readings).unwrap_or_default()
    }
}
