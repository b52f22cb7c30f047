//! The cards' numbers from one start to the next: `cards.json` in the state folder.
//!
//! A file that cannot be read or written costs only that memory, and mining goes on.

use std::io;

use serde::{Deserialize, Serialize};

use super::numbering::{NumberedCard, Numbering, with_number};
use crate::device::{DeviceId, Identity, PciAddress, Vendor};
use crate::state_folder::StateFolder;
use crate::text::printable;

const FILE: &str = "cards.json";
const VERSION: u32 = 1;

#[derive(PartialEq, Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// In the order of their numbers.
    cards: Vec<StoredCard>,
    /// The addresses at which the kernel lists a card that is to have no number.
    forgotten: Vec<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct StoredCard {
    name: String,
    vendor: Option<Vendor>,
    uuid: Option<String>,
    pci: Option<String>,
    /// The card's address while no card is missing.
    home: Option<String>,
    /// By which a missing card keeps the tables that go by memory.
    memory_bytes: Option<u64>,
}

/// Empty if nothing is remembered.
pub(crate) fn read(folder: &StateFolder) -> Numbering {
    read_stored(folder).unwrap_or_else(|error| {
        tracing::warn!("the cards are numbered afresh, since this cannot be read: {error}");
        Numbering::default()
    })
}

fn read_stored(folder: &StateFolder) -> io::Result<Numbering> {
    let Some(path) = folder.path().ok().filter(|path| path.is_dir()) else {
        return Ok(Numbering::default());
    };
    let Some(Stored { cards, forgotten, .. }) = StateFolder::read(&path.join(FILE))? else {
        return Ok(Numbering::default());
    };
    let cards = cards.into_iter().enumerate();
    Ok(Numbering {
        by_number: cards.map(|(number, card)| card.numbered(number)).collect(),
        forgotten: forgotten.iter().filter_map(|address| PciAddress::parse(address)).collect(),
        ..Numbering::default()
    })
}

/// The call blocks. Nothing is written unless `numbering` differs from `before` in what is stored.
pub(crate) fn write(
    folder: &StateFolder,
    numbering: &Numbering,
    before: &Numbering,
) -> io::Result<()> {
    let stored = Stored::of(numbering);
    if !numbering.is_firm() || stored == Stored::of(before) {
        return Ok(());
    }
    folder.write(&folder.path()?.join(FILE), &stored)
}

/// Forgets all that is stored, and then stores `numbering`.
pub(crate) fn replace(folder: &StateFolder, numbering: &Numbering) -> io::Result<()> {
    let path = folder.path()?.join(FILE);
    if std::fs::exists(&path)? {
        std::fs::remove_file(path)?;
    }
    write(folder, numbering, &Numbering::default())
}

impl Stored {
    fn of(numbering: &Numbering) -> Stored {
        let store = |NumberedCard { identity, home }: &NumberedCard| StoredCard {
            name: identity.name.clone(),
            vendor: identity.vendor,
            uuid: identity.uuid.clone(),
            pci: identity.pci.clone(),
            home: home.map(|address| address.to_string()),
            memory_bytes: identity.memory_bytes,
        };
        Stored {
            version: VERSION,
            cards: numbering.by_number.iter().map(store).collect(),
            forgotten: numbering.forgotten.iter().map(PciAddress::to_string).collect(),
        }
    }
}

impl StoredCard {
    fn numbered(self, number: usize) -> NumberedCard {
        let address = self.pci.as_deref().and_then(PciAddress::parse);
        let name = printable(&self.name);
        let uuid = self.uuid.as_deref().map(printable);
        let identity = Identity {
            id: DeviceId::of_card(uuid.as_deref(), address, number, &name),
            // The card's number under OpenCL is known only once it has been listed.
            opencl: (self.vendor != Some(Vendor::Nvidia)).then_some(0),
            pci: address.map(|address| address.to_string()),
            vendor: self.vendor,
            memory_bytes: self.memory_bytes,
            name,
            uuid,
            ..Identity::default()
        };
        let home = self.home.as_deref().and_then(PciAddress::parse);
        NumberedCard { identity: with_number(identity, number), home }
    }
}
