//! Which of the GPU settings go to which device.

use super::{Celsius, ConfigError, DeviceName, GpuArgs, List};
use crate::device::Variant;
use crate::farm::{HeatLimit, HeatLimits};

/// How far a card cools, unless the user says otherwise.
const USUAL_COOLING: u32 = 10;

/// Settings for all GPUs, and for particular ones.
#[derive(Clone, Debug, Default)]
pub(crate) struct Gpus {
    pub all: GpuArgs,
    pub particular: Vec<(DeviceName, GpuArgs)>,
}

/// What one device is to do.
pub(crate) struct GpuSettings {
    pub intensity: u8,
    pub variant: Option<Variant>,
    pub heat: HeatLimits,
}

impl Gpus {
    /// Finds the mistakes that `settings` would, before any device is known.
    pub(super) fn check(&self, devices: Option<&List<DeviceName>>) -> Result<(), ConfigError> {
        // Until then, a table for one address cannot be told from a device listed by number.
        let positions =
            devices.filter(|_| self.particular.is_empty()).map_or(1, |list| list.0.len());
        for position in 0..positions {
            self.settings(position, |_| false)?;
        }
        for (name, _) in &self.particular {
            self.settings(0, |other| other == name)?;
        }
        Ok(())
    }

    /// For the device at `position` among those in use, which `is_named` recognises.
    pub fn settings(
        &self,
        position: usize,
        is_named: impl Fn(&DeviceName) -> bool,
    ) -> Result<GpuSettings, ConfigError> {
        let own = self.particular.iter().rfind(|(name, _)| is_named(name)).map(|(_, args)| args);
        macro_rules! get {
            ($field:ident) => {
                own.and_then(|own| own.$field.as_ref())
                    .or(self.all.$field.as_ref())
                    .map(|list| list.nth(position))
            };
        }
        Ok(GpuSettings {
            intensity: get!(intensity).map_or(100, |percent| percent.0),
            variant: get!(variant),
            heat: HeatLimits {
                core: heat_limit("temp", get!(temp_stop), get!(temp_start))?,
                memory: heat_limit("memory-temp", get!(memory_temp_stop), get!(memory_temp_start))?,
            },
        })
    }
}

fn heat_limit(
    flag: &str,
    stop: Option<Celsius>,
    start: Option<Celsius>,
) -> Result<Option<HeatLimit>, ConfigError> {
    let Some(Celsius(pause_at @ 1..)) = stop else { return Ok(None) };
    let resume_at = start.map_or(pause_at.saturating_sub(USUAL_COOLING), |start| start.0);
    if resume_at >= pause_at {
        return Err(ConfigError(format!(
            "--{flag}-start ({resume_at}) must be below --{flag}-stop ({pause_at}); change one, as a flag or in the file"
        )));
    }
    Ok(Some(HeatLimit { pause_at, resume_at }))
}
