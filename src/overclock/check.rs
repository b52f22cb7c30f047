//! Holds settings against what a card allows. It only reads.
//!
//! What it cannot tell is whether we have permission, and whether a card that gives its range of
//! clocks will also lock them. The first change shows that.

use super::{Fan, FanTarget, Lock, Settings, SettingsError};
use crate::device::{Controls, Identity, Knob};

pub(super) fn check(
    controls: &Controls,
    card: &Identity,
    settings: &Settings,
) -> Result<(), SettingsError> {
    let lock = |lock: Option<Lock>| lock.and_then(Lock::mhz).map(i64::from);
    let values = [
        (Knob::PowerLimit, settings.power_limit_watts.map(i64::from)),
        (Knob::CoreLock, lock(settings.core_lock)),
        (Knob::MemoryLock, lock(settings.memory_lock)),
        (Knob::CoreOffset, settings.core_offset_mhz.map(i64::from)),
        (Knob::MemoryOffset, settings.memory_offset_mhz.map(i64::from)),
    ];
    for (knob, value) in values {
        if let Some(value) = value {
            check_value(controls, knob, value)?;
        }
    }
    settings.fan.map_or(Ok(()), |fan| check_fan(controls, card, fan))
}

/// The flag that sets a knob, and the unit of its value.
fn flag_and_unit(knob: Knob) -> (&'static str, &'static str) {
    match knob {
        Knob::PowerLimit => ("--pl", "W; it is always watts, never a percentage"),
        Knob::CoreLock => ("--lock-cclock", "MHz"),
        Knob::MemoryLock => ("--lock-mclock", "MHz"),
        Knob::Fan(_) => ("--fan", "percent"),
        Knob::CoreOffset => ("--cclock", "MHz"),
        Knob::MemoryOffset => ("--mclock", "MHz, which is twice Afterburner's figure"),
    }
}

fn check_value(controls: &Controls, knob: Knob, value: i64) -> Result<(), SettingsError> {
    let range = controls.range(knob).map_err(|error| SettingsError::of_knob(knob, &error))?;
    if range.contains(&value) {
        return Ok(());
    }
    let (flag, unit) = flag_and_unit(knob);
    let (least, most) = range.into_inner();
    Err(SettingsError::refusal(format!(
        "{flag} {value} is out of its range; give a {knob} from {least} to {most} {unit}"
    )))
}

fn check_fan(controls: &Controls, card: &Identity, fan: Fan) -> Result<(), SettingsError> {
    let knob = Knob::Fan(0);
    controls.fan_count().map_err(|error| SettingsError::of_knob(knob, &error))?;
    match fan {
        Fan::Automatic => Ok(()),
        Fan::Percent(percent) => check_value(controls, knob, percent.into()),
        Fan::Hold(FanTarget { memory_celsius, most_percent, .. }) => {
            if memory_celsius.is_some() && controls.sensors.read(card).memory_celsius.is_none() {
                return Err(SettingsError::refusal(
                    "it does not report its memory's temperature, so no fan can hold that; \
                     give one for the core alone, such as --fan t:60",
                ));
            }
            most_percent.map_or(Ok(()), |most| check_value(controls, knob, most.into()))
        }
    }
}
