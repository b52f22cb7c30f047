//! Readings from NVML. Nothing here sets anything; `controls` does that.

use std::env;
use std::ffi::OsString;

use nvml_wrapper::Nvml;
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use nvml_wrapper::enums::device::{SampleValue, UsedGpuMemory};
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper::sys_exports::field_id::{NVML_FI_DEV_MEMORY_TEMP, NVML_FI_DEV_POWER_INSTANT};

use crate::device::{Identity, Readings};

const LIBRARY_VARIABLE: &str = "WARPICK_NVML";
/// What `Readings::throttled_by` can name, as far as other code tells the reasons apart.
pub(crate) const BY_POWER_LIMIT: &str = "power limit";
pub(crate) const BY_TEMPERATURE: &str = "temperature";
pub(crate) const BY_OVERHEATING: &str = "overheating";
const THROTTLES: [(ThrottleReasons, &str); 5] = [
    (ThrottleReasons::SW_POWER_CAP, BY_POWER_LIMIT),
    (ThrottleReasons::SW_THERMAL_SLOWDOWN, BY_TEMPERATURE),
    (ThrottleReasons::HW_THERMAL_SLOWDOWN, BY_OVERHEATING),
    (ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN, "power brake"),
    (ThrottleReasons::HW_SLOWDOWN, "hardware slowdown"),
];

/// The loaded NVML. A call for a card that is in trouble can block for a long time.
pub(crate) struct Sensors(Nvml);

/// A program that holds a context on a card.
pub(crate) struct GpuProcess {
    pub pid: u32,
    pub name: String,
    pub bytes: Option<u64>,
}

impl Sensors {
    /// The library that the user has named in place of the driver's own. A blank name is an error,
    /// since a test that meant to name a stub must never reach a real card.
    pub fn named_library() -> Result<Option<OsString>, String> {
        let path = env::var_os(LIBRARY_VARIABLE);
        if path.as_ref().is_some_and(|path| path.to_string_lossy().trim().is_empty()) {
            return Err(format!("{LIBRARY_VARIABLE} is empty; name an NVML library, or unset it"));
        }
        Ok(path)
    }

    /// If a library is named, no other is tried.
    pub fn load() -> Result<Sensors, String> {
        let Some(path) = Sensors::named_library()? else {
            return Nvml::init().map(Sensors).map_err(|error| error.to_string());
        };
        let loaded = Nvml::builder().lib_path(&path).init();
        loaded.map(Sensors).map_err(|error| format!("{error}; check {LIBRARY_VARIABLE}"))
    }

    pub fn driver_version(&self) -> Option<String> {
        self.0.sys_driver_version().ok()
    }

    /// The address alone will not do, since another card may have moved up to that of a missing one.
    pub(super) fn find(&self, card: &Identity) -> Option<nvml_wrapper::Device<'_>> {
        let by_address = || self.0.device_by_pci_bus_id(card.pci.as_deref()?).ok();
        let Some(uuid) = card.uuid.as_deref() else { return by_address() };
        // Under MIG, CUDA gives the UUID of one part of the card.
        let is_under_mig = |device: &nvml_wrapper::Device<'_>| {
            device.mig_mode().is_ok_and(|mode| mode.current != 0)
        };
        self.0.device_by_uuid(uuid).ok().or_else(|| by_address().filter(is_under_mig))
    }

    pub fn read(&self, card: &Identity) -> Readings {
        let Some(device) = self.find(card) else { return Readings::default() };
        Readings {
            fan_percent: device.fan_speed(0).ok(),
            watts: device.power_usage().ok().map(|milliwatts| f64::from(milliwatts) / 1000.0),
            core_mhz: device.clock_info(Clock::SM).ok(),
            memory_mhz: device.clock_info(Clock::Memory).ok(),
            ..heat_of(&device)
        }
    }

    /// Only the temperatures, and what slows the card. That takes half the calls.
    pub fn read_heat(&self, card: &Identity) -> Readings {
        self.find(card).map_or_else(Readings::default, |device| heat_of(&device))
    }

    /// From Ampere on, the usual reading is the mean of the last second. This one is not.
    pub fn instant_watts(&self, card: &Identity) -> Option<f64> {
        let device = self.find(card)?;
        let instant = read_field(&device, NVML_FI_DEV_POWER_INSTANT);
        // Drivers before 530 have no such field.
        let milliwatts = instant.or_else(|| device.power_usage().ok())?;
        Some(f64::from(milliwatts) / 1000.0)
    }

    /// The energy used since the driver was loaded. Pascal cards do not count it.
    pub fn joules(&self, card: &Identity) -> Option<f64> {
        Some(self.find(card)?.total_energy_consumption().ok()? as f64 / 1000.0)
    }

    /// Whether another program computes on a card that this process has open.
    pub fn is_shared(&self, card: &Identity) -> bool {
        let processes = self.find(card).and_then(|device| device.running_compute_processes().ok());
        let processes = processes.unwrap_or_default();
        let others = processes.iter().filter(|process| process.pid != std::process::id()).count();
        // In a container, the driver knows this process by another number.
        let is_one_of_them_us = others == processes.len() && has_own_process_numbers();
        others > usize::from(is_one_of_them_us)
    }

    /// The other programs that compute on the card.
    pub fn other_processes(&self, card: &Identity) -> Option<Vec<GpuProcess>> {
        let processes = self.find(card)?.running_compute_processes().ok()?;
        let others = processes.into_iter().filter(|process| process.pid != std::process::id());
        let describe = |process: nvml_wrapper::struct_wrappers::device::ProcessInfo| GpuProcess {
            pid: process.pid,
            name: self.0.sys_process_name(process.pid, 256).unwrap_or_else(|_| "unknown".into()),
            bytes: match process.used_gpu_memory {
                UsedGpuMemory::Used(bytes) => Some(bytes),
                UsedGpuMemory::Unavailable => None,
            },
        };
        Some(others.map(describe).collect())
    }
}

impl Readings {
    pub fn is_slowed_by_heat(&self) -> bool {
        self.throttled_by.iter().any(|reason| reason == BY_TEMPERATURE || reason == BY_OVERHEATING)
    }
}

fn heat_of(device: &nvml_wrapper::Device<'_>) -> Readings {
    let reasons = device.current_throttle_reasons().unwrap_or(ThrottleReasons::empty());
    let throttles = THROTTLES.iter().filter(|(reason, _)| reasons.contains(*reason));
    Readings {
        core_celsius: device.temperature(TemperatureSensor::Gpu).ok(),
        memory_celsius: read_field(device, NVML_FI_DEV_MEMORY_TEMP),
        throttled_by: throttles.map(|(_, name)| name.to_string()).collect(),
        ..Readings::default()
    }
}

fn has_own_process_numbers() -> bool {
    /// Linux gives the host's own namespace this fixed number.
    const OF_HOST: &str = "pid:[4026531836]";
    std::fs::read_link("/proc/self/ns/pid").is_ok_and(|namespace| namespace.as_os_str() != OF_HOST)
}

/// A card with no such sensor gives an error, or zero.
fn read_field(device: &nvml_wrapper::Device<'_>, field: u32) -> Option<u32> {
    let mut fields = device.field_values_for(&[FieldId(field)]).ok()?;
    match fields.pop()?.ok()?.value {
        Ok(SampleValue::U32(value @ 1..)) => Some(value),
        _ => None,
    }
}
