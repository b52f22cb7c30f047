//! The cards that the drivers have listed, under the rig's numbers, and what each name stands for.
//!
//! An OpenCL device that is no AMD or Intel card has no number of its own, and can only be named as
//! `opencl:N`. Nothing here calls a driver.

use serde::{Deserialize, Serialize};

use super::numbering::{NumberedCard, Numbering};
use crate::config::{CardChoice, DeviceName};
use crate::device::gpu::CardInfo;
use crate::device::opencl::Listed;
use crate::device::{DeviceError, Identity, PciAddress, Vendor};

/// What one look at the machine has shown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FoundCards {
    pub numbering: Numbering,
    /// Those that CUDA has answered for, with their numbers.
    pub(super) nvidia: Vec<CardInfo>,
    /// Why CUDA has listed no card, if so.
    pub no_cuda: Option<DeviceError>,
    /// Those that are not to be asked about themselves, because that hangs or crashes.
    pub unanswered: Vec<ListedCard>,
    /// The numbers of those that are kept from this process on purpose.
    pub(super) hidden: Vec<usize>,
    pub opencl: OpenClAnswer,
    /// What has changed in the numbering, for the log.
    pub news: Vec<String>,
}

/// A card in CUDA's list, of which little else is known yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ListedCard {
    /// The card's place in a list of `count` cards. In a list of another length, that means nothing.
    pub ordinal: usize,
    pub count: usize,
    pub pci: Option<PciAddress>,
}

impl ListedCard {
    /// Stands for all of CUDA's cards, before it has counted them.
    pub(super) const ALL: ListedCard = ListedCard { ordinal: 0, count: 0, pci: None };
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum OpenClAnswer {
    #[default]
    NotAsked,
    /// A driver has crashed, or has not answered.
    Failed,
    Devices(Vec<Listed>),
}

/// One device that a name stands for, whether or not it is there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Device {
    pub identity: Identity,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Kind {
    /// One of the rig's numbered cards.
    Card,
    /// What `opencl:N` has named, under that driver and no other.
    OpenCl(Box<Listed>),
    /// No card has had this name yet.
    Unseen(DeviceName),
    Cpu,
}

impl Device {
    pub fn is_cpu(&self) -> bool {
        self.kind == Kind::Cpu
    }
}

/// The AMD and Intel cards, once each and in PCI order. A vendor's own driver goes before Mesa.
pub(super) fn amd_and_intel_cards(devices: &[Listed]) -> Vec<&Listed> {
    let is_card = |device: &&Listed| {
        let is_of_either = matches!(device.vendor, Vendor::Amd | Vendor::Intel);
        is_of_either && device.is_discrete && device.pci.is_some()
    };
    let mut cards: Vec<_> = devices.iter().filter(is_card).collect();
    cards.sort_by_key(|card| (card.pci.as_deref().and_then(PciAddress::parse), card.is_on_mesa()));
    cards.dedup_by(|second, first| second.pci == first.pci);
    cards
}

impl FoundCards {
    /// Before any look, with the numbers of earlier starts.
    pub fn remembering(numbering: Numbering) -> FoundCards {
        FoundCards { numbering, ..FoundCards::default() }
    }

    pub fn opencl_devices(&self) -> &[Listed] {
        match &self.opencl {
            OpenClAnswer::Devices(devices) => devices,
            OpenClAnswer::NotAsked | OpenClAnswer::Failed => &[],
        }
    }

    pub(super) fn has_nvidia_cards(&self) -> bool {
        self.numbering.by_number.iter().any(NumberedCard::is_nvidia)
    }

    /// What the user gets who names no device: NVIDIA's cards, or else the others.
    pub(super) fn usual_choice(&self) -> DeviceName {
        if self.has_nvidia_cards() { DeviceName::Vendor(Vendor::Nvidia) } else { DeviceName::All }
    }

    /// Whether `names` may mean more than NVIDIA's cards under CUDA.
    pub(super) fn needs_opencl(&self, names: Option<&[DeviceName]>) -> bool {
        let is_nvidia = |number: Option<usize>| {
            number
                .and_then(|number| self.numbering.by_number.get(number))
                .is_some_and(NumberedCard::is_nvidia)
        };
        names.unwrap_or(&[self.usual_choice()]).iter().any(|name| match *name {
            DeviceName::Index(number) => !is_nvidia(Some(number)),
            DeviceName::Pci(address) => !is_nvidia(self.numbering.number_at(address)),
            DeviceName::Cpu | DeviceName::Vendor(Vendor::Nvidia) => false,
            _ => true,
        })
    }

    /// Whether `names` are sure to be for AMD's or Intel's cards too.
    pub(super) fn names_other_cards(&self, names: Option<&[DeviceName]>) -> bool {
        let is_on_opencl =
            |name| self.named(name).iter().any(|card| card.identity.opencl.is_some());
        let Some(names) = names else { return is_on_opencl(self.usual_choice()) };
        names.iter().any(|&name| match name {
            DeviceName::All | DeviceName::Vendor(Vendor::Amd | Vendor::Intel) => true,
            _ => is_on_opencl(name),
        })
    }

    /// Whether `name` stands for `device`, alone or among others.
    pub(super) fn is_named(&self, device: &Device, name: DeviceName) -> bool {
        let card = &device.identity;
        match (&device.kind, name) {
            (Kind::Cpu, name) => name == DeviceName::Cpu,
            (Kind::Unseen(own), name) => name == *own || name == DeviceName::All,
            (Kind::Card, DeviceName::Pci(address)) => {
                self.numbering.number_at(address) == card.index
            }
            (_, DeviceName::Pci(address)) => card.address() == Some(address),
            (_, DeviceName::Index(number)) => card.index == Some(number),
            (_, DeviceName::OpenCl(number)) => card.opencl == Some(number),
            (_, DeviceName::Vendor(vendor)) => card.vendor == Some(vendor),
            (_, DeviceName::All) => true,
            (_, DeviceName::Cpu) => false,
        }
    }

    /// Whether a table with this choice of cards is for `device`.
    pub(super) fn is_chosen(&self, device: &Device, choice: &CardChoice) -> bool {
        choice.includes(&device.identity, |name| self.is_named(device, name))
    }

    /// The GPUs that one name stands for. The name of a single card always gives one.
    pub fn named(&self, name: DeviceName) -> Vec<Device> {
        let mut devices = Vec::new();
        if let DeviceName::OpenCl(number) = name {
            let listed = self.opencl_devices().iter().find(|device| device.number == number);
            devices.extend(listed.map(|listed| Device {
                identity: listed.card(self.number_for(listed)).identity(),
                kind: Kind::OpenCl(Box::new(listed.clone())),
            }));
        } else {
            let cards = self
                .numbering
                .cards()
                .map(|card| Device { identity: card.clone(), kind: Kind::Card });
            devices.extend(cards.filter(|card| self.is_named(card, name)));
        }
        if devices.is_empty() && name.is_single() {
            devices.push(unseen(name));
        }
        devices
    }

    /// `None` for a GPU that is not there, and for the CPU.
    pub fn look_for(&self, device: &Device) -> Option<CardInfo> {
        let number = device.identity.index?;
        let is_it = |card: &CardInfo| card.identity().id == device.identity.id;
        match &device.kind {
            Kind::Card if device.identity.opencl.is_none() => self
                .nvidia
                .iter()
                .find(|card| card.index == number)
                .filter(|card| is_it(card))
                .cloned(),
            Kind::Card => {
                let cards = amd_and_intel_cards(self.opencl_devices()).into_iter();
                cards.map(|listed| listed.card(number)).find(is_it)
            }
            Kind::OpenCl(named) => {
                let of_driver =
                    self.opencl_devices().iter().filter(|listed| listed.platform == named.platform);
                of_driver.map(|listed| listed.card(number)).find(is_it)
            }
            Kind::Unseen(_) | Kind::Cpu => None,
        }
    }

    pub fn is_hidden(&self, device: &Device) -> bool {
        device.kind == Kind::Card
            && device.identity.index.is_some_and(|number| self.hidden.contains(&number))
    }

    /// That of its card. A device that is no numbered card gets one after all of those.
    fn number_for(&self, device: &Listed) -> usize {
        let of_card = |device: &Listed| {
            let has_its_address = |card: &Identity| card.pci.is_some() && card.pci == device.pci;
            let by_identity = self.numbering.number_of(&device.card(0).identity());
            by_identity.or_else(|| self.numbering.cards().position(has_its_address))
        };
        let others: Vec<_> =
            self.opencl_devices().iter().filter(|other| of_card(other).is_none()).collect();
        let is_it = |other: &&Listed| {
            other.number == device.number || (other.pci.is_some() && other.pci == device.pci)
        };
        let among_others = others.iter().position(is_it).unwrap_or(0);
        of_card(device).unwrap_or(self.numbering.by_number.len() + among_others)
    }
}

fn unseen(name: DeviceName) -> Device {
    let labelled = Identity::labelled(format!("GPU {name}"));
    let identity = match name {
        DeviceName::Index(number) => {
            Identity { index: Some(number), ..Identity::labelled(format!("GPU{number}")) }
        }
        DeviceName::OpenCl(number) => Identity { opencl: Some(number), ..labelled },
        _ => Identity { pci: Some(name.to_string()), ..labelled },
    };
    Device { identity, kind: Kind::Unseen(name) }
}
