//! The GPUs in this machine.

use cudarc::driver::sys::CUdevice_attribute::*;

use super::{Arch, Driver};
use crate::device::{DeviceError, Identity, PciAddress};

#[derive(Clone, Debug)]
pub(crate) struct CardInfo {
    pub driver: Driver,
    /// CUDA's number for it. CUDA puts the fastest first.
    pub(super) ordinal: i32,
    /// Ours, in PCI order as in `nvidia-smi`.
    pub index: usize,
    pub name: String,
    pub uuid: String,
    pub pci: PciAddress,
    pub arch: Arch,
    pub memory_bytes: u64,
    pub multiprocessors: u32,
    pub shared_bytes_per_block: u32,
    pub shared_bytes_per_sm: u32,
    pub registers_per_sm: u32,
    pub threads_per_sm: u32,
}

impl CardInfo {
    /// Every card, in PCI order. Never empty.
    pub fn all() -> Result<Vec<CardInfo>, DeviceError> {
        let driver = Driver::load()?;
        let mut cards = Vec::new();
        for ordinal in 0..driver.device_count()? {
            match CardInfo::describe(driver, ordinal) {
                Ok(card) => cards.push(card),
                Err(error) => tracing::warn!("CUDA device {ordinal} is left out: {error}"),
            }
        }
        cards.sort_by_key(|card| card.pci);
        cards.iter_mut().enumerate().for_each(|(index, card)| card.index = index);
        if cards.is_empty() { Err(Driver::no_gpu("the driver lists none")) } else { Ok(cards) }
    }

    fn describe(driver: Driver, ordinal: i32) -> Result<CardInfo, DeviceError> {
        let get = |attribute| driver.attribute(ordinal, attribute);
        let (name, uuid, memory_bytes) = driver.name_uuid_and_memory(ordinal)?;
        let uuid = hex::encode(uuid);
        let groups = [&uuid[..8], &uuid[8..12], &uuid[12..16], &uuid[16..20], &uuid[20..]];
        Ok(CardInfo {
            driver,
            ordinal,
            index: 0,
            name,
            uuid: format!("GPU-{}", groups.join("-")),
            pci: PciAddress {
                domain: get(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)?,
                bus: get(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)?,
                device: get(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)?,
            },
            arch: Arch(
                10 * get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                    + get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            ),
            memory_bytes,
            multiprocessors: get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            shared_bytes_per_block: get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
                .max(get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?),
            shared_bytes_per_sm: get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?,
            registers_per_sm: get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR)?,
            threads_per_sm: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
        })
    }

    pub fn label(&self) -> String {
        format!("GPU{}", self.index)
    }

    pub fn identity(&self) -> Identity {
        Identity {
            label: self.label(),
            index: Some(self.index),
            name: self.name.clone(),
            pci: Some(self.pci.to_string()),
            uuid: Some(self.uuid.clone()),
            arch: Some(self.arch.to_string()),
            memory_bytes: Some(self.memory_bytes),
        }
    }
}
