//! The means to change one NVIDIA card's power limit, clocks and fans.
//!
//! [`Controls::set`] is the only place in the program that calls one of NVML's setters, and it
//! refuses while `WARPICK_LOCK_SETTINGS` has any value. Nothing here remembers or undoes a change.
//! Like every call into NVML, these can block for a long time on a card that is in trouble.

use std::ops::RangeInclusive;
use std::{env, fmt};

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::{Clock, PerformanceState};
use nvml_wrapper::enums::device::{FanControlPolicy, GpuLockedClocksSetting};
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use serde::{Deserialize, Serialize};

use super::{Identity, Readings, Sensors};

const LOCK_VARIABLE: &str = "WARPICK_LOCK_SETTINGS";
/// An offset that is given for this state holds for all of them.
const OFFSET_STATE: PerformanceState = PerformanceState::Zero;

/// Something about a card that can be set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Knob {
    PowerLimit,
    CoreLock,
    MemoryLock,
    /// By its number on the card.
    Fan(u32),
    CoreOffset,
    MemoryOffset,
}

/// A value for one knob. `None` leaves it to the card.
///
/// The record of what to undo stores these, so their serialised form must stay readable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    PowerLimit {
        milliwatts: u32,
    },
    CoreLock {
        mhz: Option<u32>,
    },
    MemoryLock {
        mhz: Option<u32>,
    },
    Fan {
        number: u32,
        percent: Option<u32>,
    },
    CoreOffset {
        mhz: i32,
    },
    /// Of the transfer rate, which is twice the memory's clock.
    MemoryOffset {
        mhz: i32,
    },
}

impl Knob {
    pub fn is_offset(self) -> bool {
        matches!(self, Knob::CoreOffset | Knob::MemoryOffset)
    }
}

impl Change {
    /// In the unit of [`Controls::range`]. `None` is a knob that is left to the card.
    pub fn value(self) -> Option<i64> {
        match self {
            Change::PowerLimit { milliwatts } => Some((milliwatts / 1000).into()),
            Change::CoreLock { mhz } | Change::MemoryLock { mhz } => mhz.map(i64::from),
            Change::Fan { percent, .. } => percent.map(i64::from),
            Change::CoreOffset { mhz } | Change::MemoryOffset { mhz } => Some(mhz.into()),
        }
    }

    pub fn knob(self) -> Knob {
        match self {
            Change::PowerLimit { .. } => Knob::PowerLimit,
            Change::CoreLock { .. } => Knob::CoreLock,
            Change::MemoryLock { .. } => Knob::MemoryLock,
            Change::Fan { number, .. } => Knob::Fan(number),
            Change::CoreOffset { .. } => Knob::CoreOffset,
            Change::MemoryOffset { .. } => Knob::MemoryOffset,
        }
    }
}

impl fmt::Display for Knob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Knob::PowerLimit => "power limit",
            Knob::CoreLock => "core lock",
            Knob::MemoryLock => "memory lock",
            Knob::Fan(_) => "fan",
            Knob::CoreOffset => "core offset",
            Knob::MemoryOffset => "memory offset",
        })
    }
}

/// Why a knob cannot be read or set. The text gives the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ControlError {
    #[error("{LOCK_VARIABLE} is set, which forbids every change to a card; unset it")]
    Locked,
    #[error("NVML, the driver's library for that, does not load: {0}")]
    NoLibrary(String),
    #[error(
        "the driver allows that only to root; run warpick with sudo or as an administrator, \
         or under systemd add the drop-in card-settings.conf"
    )]
    NoPermission,
    #[error("this card does not offer that; leave the setting out, or write _ in its place")]
    NotSupported,
    #[error("the driver is too old for that; install version 525 or newer")]
    OldDriver,
    #[error("the driver does not take that value; try another")]
    BadValue,
    #[error("{0}; see what nvidia-smi says of the card, and look for Xid lines in dmesg")]
    Fault(String),
    #[error("the driver does not answer; see what nvidia-smi says of the card")]
    Hung,
}

impl ControlError {
    /// Whether it is certain that nothing has changed, and that another try would end the same.
    pub fn is_refusal(&self) -> bool {
        !matches!(self, ControlError::Fault(_) | ControlError::Hung)
    }
}

impl From<NvmlError> for ControlError {
    fn from(error: NvmlError) -> ControlError {
        match error {
            NvmlError::NoPermission => ControlError::NoPermission,
            // Some drivers answer NOT_FOUND for the core offset of a GTX 10 card.
            NvmlError::NotSupported | NvmlError::NotFound => ControlError::NotSupported,
            NvmlError::InvalidArg => ControlError::BadValue,
            error if is_unknown_call(&error) => ControlError::OldDriver,
            error => ControlError::Fault(error.to_string()),
        }
    }
}

fn is_unknown_call(error: &NvmlError) -> bool {
    const ARGUMENT_VERSION_MISMATCH: u32 = 25;
    matches!(
        error,
        NvmlError::FailedToLoadSymbol(_)
            | NvmlError::FunctionNotFound
            | NvmlError::UnexpectedVariant(ARGUMENT_VERSION_MISMATCH)
    )
}

/// One card's controls. While they are open, the driver keeps the card's settings.
pub(crate) struct Controls {
    pub sensors: Sensors,
    card: Identity,
}

impl Controls {
    /// Fails if every `set` is going to.
    pub fn check_unlocked() -> Result<(), ControlError> {
        match env::var_os(LOCK_VARIABLE) {
            Some(_) => Err(ControlError::Locked),
            None => Ok(()),
        }
    }

    pub fn open(card: &Identity) -> Result<Controls, ControlError> {
        let sensors = Sensors::load().map_err(ControlError::NoLibrary)?;
        Ok(Controls { sensors, card: card.clone() })
    }

    fn device(&self) -> Result<Device<'_>, ControlError> {
        let device = self.sensors.find(&self.card);
        device.ok_or_else(|| ControlError::Fault("the driver does not find the card".into()))
    }

    /// Makes the change, which outlasts this process.
    pub fn set(&self, change: Change) -> Result<(), ControlError> {
        Controls::check_unlocked()?;
        let mut device = self.device()?;
        let outcome = match change {
            Change::PowerLimit { milliwatts } => device.set_power_management_limit(milliwatts),
            Change::CoreLock { mhz: Some(mhz) } => {
                let lock =
                    GpuLockedClocksSetting::Numeric { min_clock_mhz: mhz, max_clock_mhz: mhz };
                device.set_gpu_locked_clocks(lock)
            }
            Change::CoreLock { mhz: None } => device.reset_gpu_locked_clocks(),
            Change::MemoryLock { mhz: Some(mhz) } => device.set_mem_locked_clocks(mhz, mhz),
            Change::MemoryLock { mhz: None } => device.reset_mem_locked_clocks(),
            Change::Fan { number, percent: Some(percent) } => device.set_fan_speed(number, percent),
            Change::Fan { number, percent: None } => device.set_default_fan_speed(number),
            Change::CoreOffset { mhz } => {
                let mhz = self.within_range(Knob::CoreOffset, mhz)?;
                let new = device.set_clock_offset(Clock::Graphics, OFFSET_STATE, mhz);
                or_before_555(new, || device.set_gpc_clock_vf_offset(mhz))
            }
            Change::MemoryOffset { mhz } => {
                let mhz = self.within_range(Knob::MemoryOffset, mhz)?;
                let new = device.set_clock_offset(Clock::Memory, OFFSET_STATE, mhz);
                or_before_555(new, || device.set_mem_clock_vf_offset(mhz))
            }
        };
        Ok(outcome?)
    }

    /// A driver would take any offset that it is sent, and an old record may hold a wrapped one.
    fn within_range(&self, knob: Knob, mhz: i32) -> Result<i32, ControlError> {
        let mhz = unwrapped(mhz);
        let is_allowed = mhz == 0 || self.range(knob)?.contains(&mhz.into());
        if is_allowed { Ok(mhz) } else { Err(ControlError::BadValue) }
    }

    /// The change that would bring the knob back to where it is now. A lock cannot be read, so
    /// for that it is no lock.
    pub fn get(&self, knob: Knob) -> Result<Change, ControlError> {
        let device = self.device()?;
        let offset = |clock| Ok(device.clock_offset(clock, OFFSET_STATE)?.clock_offset_mhz);
        Ok(match knob {
            Knob::PowerLimit => Change::PowerLimit { milliwatts: device.power_management_limit()? },
            Knob::CoreLock => Change::CoreLock { mhz: None },
            Knob::MemoryLock => Change::MemoryLock { mhz: None },
            Knob::Fan(number) => Change::Fan { number, percent: manual_speed(&device, number)? },
            Knob::CoreOffset => {
                let mhz = or_before_555(offset(Clock::Graphics), || device.gpc_clock_vf_offset())?;
                Change::CoreOffset { mhz: unwrapped(mhz) }
            }
            Knob::MemoryOffset => {
                let mhz = or_before_555(offset(Clock::Memory), || device.mem_clock_vf_offset())?;
                Change::MemoryOffset { mhz: unwrapped(mhz) }
            }
        })
    }

    /// The values that the knob takes, in watts, MHz or percent.
    pub fn range(&self, knob: Knob) -> Result<RangeInclusive<i64>, ControlError> {
        let device = self.device()?;
        let range = match knob {
            Knob::PowerLimit => {
                let milliwatts = device.power_management_limit_constraints()?;
                widened((milliwatts.min_limit.div_ceil(1000), milliwatts.max_limit / 1000))
            }
            Knob::CoreLock => core_clock_range(&device)?,
            Knob::MemoryLock => {
                let clocks = device.supported_memory_clocks()?;
                let bounds = clocks.iter().min().zip(clocks.iter().max());
                let (least, most) = bounds.ok_or(ControlError::NotSupported)?;
                widened((*least, *most))
            }
            Knob::Fan(_) => widened(device.min_max_fan_speed()?),
            Knob::CoreOffset => offset_range(&device, Clock::Graphics)?,
            Knob::MemoryOffset => offset_range(&device, Clock::Memory)?,
        };
        Ok(range)
    }

    pub fn readings(&self) -> Readings {
        self.sensors.read(&self.card)
    }

    pub fn heat_readings(&self) -> Readings {
        self.sensors.read_heat(&self.card)
    }

    /// The limit that the card has when nothing has set one.
    pub fn default_power_limit_watts(&self) -> Result<u32, ControlError> {
        Ok(self.device()?.power_management_limit_default()? / 1000)
    }

    /// At least one.
    pub fn fan_count(&self) -> Result<u32, ControlError> {
        match self.device()?.num_fans()? {
            0 => Err(ControlError::NotSupported),
            count => Ok(count),
        }
    }
}

/// Driver 555 replaced the calls for offsets, and deprecated the earlier ones.
fn or_before_555<T>(
    new: Result<T, NvmlError>,
    old: impl FnOnce() -> Result<T, NvmlError>,
) -> Result<T, NvmlError> {
    match new {
        Err(error) if is_unknown_call(&error) => old(),
        new => new,
    }
}

/// Before 555, drivers take a negative offset in kHz for an unsigned number, and then divide it.
/// So -200 reads as 4294767. The memory's figure is doubled after that.
fn unwrapped(mhz: i32) -> i32 {
    const WRAP_MHZ: i32 = (u32::MAX / 1000) as i32;
    let wraps = mhz.saturating_add(WRAP_MHZ / 2) / WRAP_MHZ;
    mhz - wraps * WRAP_MHZ
}

fn widened<T: Into<i64>>((least, most): (T, T)) -> RangeInclusive<i64> {
    least.into()..=most.into()
}

/// Not from the list of clocks, which the wrapper cuts short on cards with over 128 of them.
fn core_clock_range(device: &Device<'_>) -> Result<RangeInclusive<i64>, NvmlError> {
    let of_fastest_state = device.min_max_clock_of_pstate(Clock::Graphics, PerformanceState::Zero);
    let up_to_most = || device.max_clock_info(Clock::Graphics).map(|most| (1, most));
    let bounds = of_fastest_state.or_else(|error| up_to_most().or(Err(error)));
    bounds.map(widened)
}

#[expect(unsafe_code)]
fn offset_range(device: &Device<'_>, clock: Clock) -> Result<RangeInclusive<i64>, NvmlError> {
    let new = device.clock_offset(clock, OFFSET_STATE);
    let new = new.map(|offset| (offset.min_clock_offset_mhz, offset.max_clock_offset_mhz));
    let old = || {
        let library = device.nvml().lib();
        let symbol = match clock {
            Clock::Memory => &library.nvmlDeviceGetMemClkMinMaxVfOffset,
            _ => &library.nvmlDeviceGetGpcClkMinMaxVfOffset,
        };
        let get_range = nvml_sym(symbol.as_ref())?;
        let mut least = 0;
        let mut most = 0;
        // SAFETY: the handle is of this library, and the call writes only the two numbers.
        nvml_try(unsafe { get_range(device.handle(), &mut least, &mut most) })?;
        Ok((least, most))
    };
    let (least, most) = or_before_555(new, old)?;
    Ok(widened((unwrapped(least), unwrapped(most))))
}

/// The speed that someone has set the fan to. `None` while the card controls it.
#[expect(unsafe_code)]
fn manual_speed(device: &Device<'_>, fan: u32) -> Result<Option<u32>, NvmlError> {
    if device.fan_control_policy(fan)? != FanControlPolicy::Manual {
        return Ok(None);
    }
    let get_target = nvml_sym(device.nvml().lib().nvmlDeviceGetTargetFanSpeed.as_ref())?;
    let mut percent = 0;
    // SAFETY: the handle is of this library, and the call writes only the one number.
    nvml_try(unsafe { get_target(device.handle(), fan, &mut percent) })?;
    Ok(Some(percent))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_that_an_old_driver_has_wrapped_is_negative_again() {
        assert_eq!([4_294_767, 8_587_934, 4_293_967].map(unwrapped), [-200, -2000, -1000]);
        assert_eq!([-200, 0, 6000].map(unwrapped), [-200, 0, 6000]);
    }
}
