//! Holds settings against what a card allows. It only reads.
//!
//! What it cannot tell is whether we have permission, and whether a card that gives its range of
//! clocks will also lock them. The first change shows that.

use super::machine::CardControls;
use super::wish::Findings;
use super::{Cause, Fan, FanTarget, Settings, SettingsError};
use crate::device::{Change, Knob};

/// What the card would lack of each of `all_settings`.
pub(super) fn check(controls: &mut dyn CardControls, all_settings: &[Settings]) -> Findings {
    let mut findings = Findings::default();
    for settings in all_settings {
        if let Some(Err(error)) = settings.power_limit_percent.map(|part| watts_of(controls, part))
        {
            findings.add(error, true);
        }
        for change in settings.changes() {
            if let Err(error) = check_change(controls, change) {
                findings.add(error, change.knob() == Knob::PowerLimit);
            }
        }
        if let Some(Err(error)) = settings.fan.map(|fan| check_fan(controls, fan)) {
            findings.add(error, false);
        }
    }
    findings
}

/// So many percent of the card's default power limit, if the card allows that.
pub(super) fn watts_of(
    controls: &mut dyn CardControls,
    percent: u32,
) -> Result<u32, SettingsError> {
    let of_knob = |error| SettingsError::of_knob(Knob::PowerLimit, &error);
    let default_watts = controls.default_power_limit_watts().map_err(of_knob)?;
    let watts = (default_watts * percent + 50) / 100;
    let range = controls.range(Knob::PowerLimit).map_err(of_knob)?;
    if range.contains(&watts.into()) {
        return Ok(watts);
    }
    let (least, most) = range.into_inner();
    let message = format!(
        "--pl {percent}% is {watts} W of its default {default_watts} W, which is out of its range; \
         give a power limit from {least} to {most} W"
    );
    Err(SettingsError::new(Cause::Mistake, message))
}

pub(super) fn check_change(
    controls: &mut dyn CardControls,
    change: Change,
) -> Result<(), SettingsError> {
    change.value().map_or(Ok(()), |value| check_value(controls, change.knob(), value))
}

/// The flag that sets a knob, and the unit of its value.
fn flag_and_unit(knob: Knob) -> (&'static str, &'static str) {
    match knob {
        Knob::PowerLimit => ("--pl", "W, or a part of its default such as 70%"),
        Knob::CoreLock => ("--lock-cclock", "MHz"),
        Knob::MemoryLock => ("--lock-mclock", "MHz"),
        Knob::Fan(_) => ("--fan", "percent"),
        Knob::CoreOffset => ("--cclock", "MHz"),
        Knob::MemoryOffset => ("--mclock", "MHz, which is twice Afterburner's figure"),
    }
}

fn check_value(
    controls: &mut dyn CardControls,
    knob: Knob,
    value: i64,
) -> Result<(), SettingsError> {
    let range = controls.range(knob).map_err(|error| SettingsError::of_knob(knob, &error))?;
    if range.contains(&value) {
        return Ok(());
    }
    let (flag, unit) = flag_and_unit(knob);
    let (least, most) = range.into_inner();
    Err(SettingsError::new(
        Cause::Mistake,
        format!("{flag} {value} is out of its range; give a {knob} from {least} to {most} {unit}"),
    ))
}

pub(super) fn check_fan(controls: &mut dyn CardControls, fan: Fan) -> Result<(), SettingsError> {
    let knob = Knob::Fan(0);
    controls.fan_count().map_err(|error| SettingsError::of_knob(knob, &error))?;
    match fan {
        Fan::Automatic => Ok(()),
        Fan::Percent(percent) => check_value(controls, knob, percent.into()),
        Fan::Hold(FanTarget { memory_celsius, most_percent, .. }) => {
            if memory_celsius.is_some() && controls.heat_readings().memory_celsius.is_none() {
                return Err(SettingsError::new(
                    Cause::NotOffered,
                    "it does not report its memory's temperature, so no fan can hold that; \
                     give one for the core alone, such as --fan t:60",
                ));
            }
            most_percent.map_or(Ok(()), |most| check_value(controls, knob, most.into()))
        }
    }
}
