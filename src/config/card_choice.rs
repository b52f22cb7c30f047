//! The cards that a `[[gpus]]` or a `[[groups]]` table is for: by name, by model and by memory.
//!
//! A card must meet all that its table says. Model and memory mean the same on every rig, so a table
//! that has either may well be for no card of this one.

use std::fmt;
use std::str::FromStr;

use clap::Args;

use super::DeviceName;
use super::model::Models;
use crate::device::Identity;

const MOST_GIGABYTES: f64 = 1024.0;

/// The keys that choose cards by what they are. The default has none, and fits every card.
#[derive(Args, Clone, Debug, Default, PartialEq)]
pub(super) struct CardKind {
    #[arg(long)]
    model: Option<Models>,
    #[arg(long)]
    min_memory: Option<Gigabytes>,
    #[arg(long)]
    max_memory: Option<Gigabytes>,
}

/// The cards of one table.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CardChoice {
    /// With none, the kind alone decides.
    pub names: Vec<DeviceName>,
    kind: CardKind,
}

/// A size of memory, as on a card's box.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
struct Gigabytes(f64);

impl CardKind {
    pub fn is_given(&self) -> bool {
        *self != CardKind::default()
    }

    pub fn check(&self) -> Result<(), &'static str> {
        match self.min_memory.zip(self.max_memory) {
            Some((least, most)) if least > most => {
                Err("min_memory is above max_memory, so no card could fit; swap them")
            }
            _ => Ok(()),
        }
    }

    /// A card that has not said what it is fits no key.
    fn fits(&self, card: &Identity) -> bool {
        // A driver keeps some memory back, and gives 7.8 GiB for a card of 8 GB.
        let whole_gigabytes = card.memory_bytes.map(|bytes| bytes.div_ceil(1 << 30));
        let memory = whole_gigabytes.map(|size| Gigabytes(size as f64));
        let has_model =
            self.model.as_ref().is_none_or(|models| models.include(&card.name, whole_gigabytes));
        let has_enough = self.min_memory.is_none_or(|least| memory.is_some_and(|own| own >= least));
        let has_no_more = self.max_memory.is_none_or(|most| memory.is_some_and(|own| own <= most));
        has_model && has_enough && has_no_more
    }
}

impl CardChoice {
    /// `None` for a table that chooses no card.
    pub(super) fn new(names: Vec<DeviceName>, kind: CardKind) -> Option<CardChoice> {
        (kind.is_given() || !names.is_empty()).then_some(CardChoice { names, kind })
    }

    /// Whether it goes by model or memory.
    pub fn is_by_kind(&self) -> bool {
        self.kind.is_given()
    }

    /// `is_named` says whether a name stands for this card.
    pub fn includes(&self, card: &Identity, is_named: impl Fn(DeviceName) -> bool) -> bool {
        let has_name = self.names.is_empty() || self.names.iter().copied().any(is_named);
        has_name && self.kind.fits(card)
    }
}

impl fmt::Display for CardChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let CardKind { model, min_memory, max_memory } = &self.kind;
        let mut parts: Vec<_> = self.names.iter().map(ToString::to_string).collect();
        parts.extend(model.as_ref().map(ToString::to_string));
        parts.extend(min_memory.map(|size| format!("from {} GB", size.0)));
        parts.extend(max_memory.map(|size| format!("up to {} GB", size.0)));
        f.write_str(&parts.join(", "))
    }
}

impl FromStr for Gigabytes {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Gigabytes, Self::Err> {
        let wanted = r#"write the gigabytes that the card is sold with, such as 8 or "8 GB""#;
        let text = text.to_lowercase();
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let in_a_gigabyte = match unit {
            "" | "g" | "gb" | "gib" => 1.0,
            "m" | "mb" | "mib" => 1024.0,
            _ => return Err(wanted),
        };
        let number: f64 = number.trim().parse().map_err(|_| wanted)?;
        let size = number / in_a_gigabyte;
        if !(0.0..=MOST_GIGABYTES).contains(&size) {
            return Err(wanted);
        }
        // A size in mebibytes is copied from a driver, and is rounded as the card's own is.
        Ok(Gigabytes(if in_a_gigabyte > 1.0 { size.ceil() } else { size }))
    }
}
