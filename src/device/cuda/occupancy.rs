//! How full a kernel keeps a multiprocessor, and what holds it back.

use super::{Arch, Gpu};
use crate::device::Result;
use crate::device::gpu::{CardInfo, Kernel, Usage};

/// Registers are granted to a thread in multiples of this.
const REGISTER_GRAIN: u32 = 8;

/// One kernel on one card.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Occupancy {
    pub blocks: u32,
    /// Resident threads over the most that the card allows.
    pub fraction: f64,
    pub limited_by: Vec<&'static str>,
}

impl Occupancy {
    /// The driver gives the number of blocks. The card's limits then show what stops one more.
    pub fn measure(
        gpu: &mut Gpu,
        card: &CardInfo,
        kernel: Kernel,
        usage: Usage,
    ) -> Result<Occupancy> {
        let blocks = gpu.resident_blocks(kernel)?;
        let threads = kernel.spec().block_threads;
        let registers = usage.registers.next_multiple_of(REGISTER_GRAIN) * threads;
        let shared_bytes = usage.shared_bytes + Arch::of(card).reserved_shared_bytes();

        let limits = card.limits;
        let resources = [
            ("registers", registers, limits.registers_per_sm),
            ("shared memory", shared_bytes, limits.shared_bytes_per_sm),
            ("threads", threads, limits.threads_per_sm),
        ];
        let mut limited_by = Vec::new();
        for (name, per_block, available) in resources {
            if (blocks + 1) * per_block > available {
                limited_by.push(name);
            }
        }
        let fraction = f64::from(blocks * threads) / f64::from(limits.threads_per_sm);
        Ok(Occupancy { blocks, fraction, limited_by })
    }
}
