//! Where Linux describes the PCI devices. `WARPICK_SYSFS` names another folder to take for `/sys`.

use std::path::PathBuf;
use std::{env, fs};

use super::PciAddress;

pub(super) fn root() -> PathBuf {
    let given = env::var_os("WARPICK_SYSFS").filter(|folder| !folder.is_empty());
    given.map_or("/sys".into(), PathBuf::from)
}

/// The cards that NVIDIA's kernel driver holds, in order, whether or not CUDA works.
pub(crate) fn cards_of_nvidia_driver() -> Vec<PciAddress> {
    let entries = fs::read_dir(root().join("bus/pci/drivers/nvidia")).into_iter().flatten();
    let names = entries.flatten().map(|entry| entry.file_name());
    let mut addresses: Vec<_> =
        names.filter_map(|name| PciAddress::parse(name.to_str()?)).collect();
    addresses.sort();
    addresses
}
