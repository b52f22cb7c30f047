//! How full a kernel keeps a multiprocessor, and what holds it back.

use super::driver::Function;
use super::{CardInfo, Usage};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Occupancy {
    pub blocks: u32,
    /// Resident threads over the most that the card allows.
    pub fraction: f64,
    pub limited_by: Vec<&'static str>,
}

impl Occupancy {
    /// The driver gives the number of blocks. The card's limits then show what stops one more.
    pub(super) fn explain(card: &CardInfo, function: &Function, usage: Usage) -> Occupancy {
        let (blocks, threads) = (function.resident_blocks, function.block_threads);
        // Registers are granted eight a thread, and from Ampere on a block costs 1 KiB more.
        let reserved = if card.arch.0 >= 80 { 1024 } else { 0 };
        let resources = [
            ("registers", usage.registers.next_multiple_of(8) * threads, card.registers_per_sm),
            ("shared memory", usage.shared_bytes + reserved, card.shared_bytes_per_sm),
            ("threads", threads, card.threads_per_sm),
        ];
        let scarce = resources.into_iter().filter(|(_, each, total)| (blocks + 1) * each > *total);
        Occupancy {
            blocks,
            fraction: f64::from(blocks * threads) / f64::from(card.threads_per_sm),
            limited_by: scarce.map(|(name, ..)| name).collect(),
        }
    }
}
