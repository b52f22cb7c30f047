//! The NVIDIA cards in this machine. Listing them needs the driver, and opens none.

use cudarc::driver::sys::CUdevice_attribute::*;

use super::driver::{DeviceHandle, no_gpu};
use super::{Arch, Driver};
use crate::device::gpu::{CardInfo, KernelSet, Limits};
use crate::device::{PciAddress, Result, Vendor};

/// Every card, numbered in PCI order as in `nvidia-smi`. Never empty.
pub(crate) fn cards() -> Result<Vec<CardInfo>> {
    let driver = Driver::load()?;
    let mut cards = Vec::new();
    for ordinal in 0..driver.device_count()? {
        match describe(driver, ordinal) {
            Ok(card) => cards.push(card),
            Err(error) => tracing::warn!("CUDA device {ordinal} is left out: {error}"),
        }
    }
    if cards.is_empty() {
        return Err(no_gpu("the driver lists none"));
    }

    cards.sort_by_key(|card| card.pci);
    for (index, card) in cards.iter_mut().enumerate() {
        card.index = index;
    }
    Ok(cards)
}

/// Where a card sits. `ordinal` is CUDA's number for it.
pub(crate) fn address(driver: Driver, ordinal: usize) -> Result<PciAddress> {
    let device = driver.device(ordinal)?;
    Ok(PciAddress {
        domain: device.attribute(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)?,
        bus: device.attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)?,
        device: device.attribute(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)?,
    })
}

/// One card, whose `index` is left to the caller.
pub(crate) fn describe(driver: Driver, ordinal: usize) -> Result<CardInfo> {
    let device = driver.device(ordinal)?;
    let major = device.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = device.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    Ok(CardInfo {
        ordinal,
        index: 0,
        name: device.name()?,
        vendor: Vendor::Nvidia,
        kernel_set: KernelSet::Native,
        uuid: Some(as_nvml_writes_it(device.uuid()?)),
        pci: Some(address(driver, ordinal)?),
        arch: Arch(10 * major + minor).to_string(),
        memory_bytes: device.memory_bytes()?,
        multiprocessors: device.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        limits: limits(device)?,
    })
}

fn limits(device: DeviceHandle) -> Result<Limits> {
    // Before Volta there is nothing to opt in to.
    let usual = device.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?;
    let on_request = device.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
    Ok(Limits {
        shared_bytes_per_block: usual.max(on_request),
        shared_bytes_per_sm: device
            .attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?,
        registers_per_sm: device.attribute(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR)?,
        threads_per_sm: device.attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
    })
}

fn as_nvml_writes_it(uuid: [u8; 16]) -> String {
    let groups = [&uuid[..4], &uuid[4..6], &uuid[6..8], &uuid[8..10], &uuid[10..]];
    format!("GPU-{}", groups.map(hex::encode).join("-"))
}
