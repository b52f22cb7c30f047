//! Which of the GPU settings go to which device.

use super::{Celsius, ConfigError, DeviceName, GpuArgs};
use crate::device::cuda::Variant;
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
    pub(super) fn check(&self) -> Result<(), ConfigError> {
        self.settings(0, |_| false)?;
        self.particular
            .iter()
            .try_for_each(|(name, _)| self.settings(0, |other| other == name).map(drop))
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
                core: heat_limit(get!(temp_stop), get!(temp_start))?,
                memory: heat_limit(get!(memory_temp_stop), get!(memory_temp_start))?,
            },
        })
    }
}

fn heat_limit(
    stop: Option<Celsius>,
    start: Option<Celsius>,
) -> Result<Option<HeatLimit>, ConfigError> {
    let Some(Celsius(pause_at @ 1..)) = stop else { return Ok(None) };
    let resume_at = start.map_or(pause_at.saturating_sub(USUAL_COOLING), |start| start.0);
    if resume_at >= pause_at {
        return Err(ConfigError(
            "a temperature to start at must be below the one to stop at".into(),
        ));
    }
    Ok(Some(HeatLimit { pause_at, resume_at }))
}
