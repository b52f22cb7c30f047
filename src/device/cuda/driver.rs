//! The driver's library, and what it tells of the cards before any is opened.
//!
//! Every call that this folder makes is present since CUDA 12.0.

use std::sync::OnceLock;

use cudarc::driver::{DriverError, result, sys};

use super::Version;
use crate::device::{DeviceError, Result};

pub(super) trait ResultExt<T> {
    /// Turns CUDA's error into ours. Formatting CUDA's own would call the driver again.
    fn during(self, what: &str) -> Result<T>;
}

impl<T> ResultExt<T> for Result<T, DriverError> {
    fn during(self, what: &str) -> Result<T> {
        const REMEDY: &str = "if it recurs, undo any overclock and look for Xid lines in dmesg";
        self.map_err(|DriverError(code)| {
            DeviceError::Failed(format!("{code:?} while {what}; {REMEDY}"))
        })
    }
}

/// Proof that the driver is loaded, without which cudarc would panic.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Driver {
    pub version: Version,
}

impl Driver {
    /// Only the first call that succeeds does any work.
    pub fn load() -> Result<Driver> {
        static LOADED: OnceLock<Driver> = OnceLock::new();
        if let Some(driver) = LOADED.get() {
            return Ok(*driver);
        }
        let driver = Driver::initialise()?;
        Ok(*LOADED.get_or_init(|| driver))
    }

    fn initialise() -> Result<Driver> {
        // SAFETY: this loads NVIDIA's library and so runs its initialisers, as any use must.
        let is_installed = unsafe { sys::is_culib_present() };
        if !is_installed {
            return Err(no_gpu("the NVIDIA driver's library, libcuda, is not installed"));
        }

        let mut number = 0;
        // SAFETY: the library is present, and the pointer is to a live integer.
        unsafe { sys::cuDriverGetVersion(&mut number) };
        let version = Version(number / 1000, number % 1000 / 10);
        if version < Version(12, 0) {
            return Err(no_gpu(&format!("the driver is for CUDA {version}, not 12 or later")));
        }

        result::init().map_err(|DriverError(code)| no_gpu(&format!("the driver says {code:?}")))?;
        Ok(Driver { version })
    }

    pub fn device_count(self) -> Result<usize> {
        let count = result::device::get_count().during("counting the cards")?;
        Ok(count as usize)
    }

    /// `ordinal` is CUDA's number for the card. CUDA puts the fastest first.
    pub(super) fn device(self, ordinal: usize) -> Result<DeviceHandle> {
        result::device::get(ordinal as i32).map(DeviceHandle).during("finding the card")
    }
}

/// A card, as the driver has handed it out.
#[derive(Clone, Copy)]
pub(super) struct DeviceHandle(sys::CUdevice);

impl DeviceHandle {
    pub fn raw(self) -> sys::CUdevice {
        self.0
    }

    pub fn attribute(self, which: sys::CUdevice_attribute) -> Result<u32> {
        // SAFETY: the driver handed out the device.
        let value = unsafe { result::device::get_attribute(self.0, which) };
        Ok(value.during("reading the card's properties")? as u32)
    }

    pub fn name(self) -> Result<String> {
        result::device::get_name(self.0).during("identifying the card")
    }

    pub fn uuid(self) -> Result<[u8; 16]> {
        let uuid = result::device::get_uuid(self.0).during("identifying the card")?;
        Ok(bytemuck::cast(uuid.bytes))
    }

    pub fn memory_bytes(self) -> Result<u64> {
        // SAFETY: the driver handed out the device.
        let bytes = unsafe { result::device::total_mem(self.0) };
        Ok(bytes.during("identifying the card")? as u64)
    }
}

pub(crate) fn no_gpu(cause: &str) -> DeviceError {
    DeviceError::Unusable(format!(
        "no usable GPU: {cause}; install NVIDIA's driver and check that nvidia-smi lists the card. \
         A GTX 10 card needs release 525 to 580, an RTX 50 card 570 or newer, and any other 525 or \
         newer. An AMD or Intel card needs its OpenCL driver (-d cpu mines on the CPU, for tests)"
    ))
}
