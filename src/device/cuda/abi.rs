//! The kernels' arguments, laid out as in `kernels/`. Addresses are the device's.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use bytemuck::{Pod, Zeroable};

use crate::device::{Batch, Found};
use crate::pow::{Epoch, Family, Hash256, Hashes};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Modulus {
    negated: u32,
    reciprocal: u32,
}

impl Modulus {
    fn new(divisor: u32) -> Modulus {
        let reciprocal = ((1 << 32) / u64::from(divisor)) as u32;
        Modulus { negated: divisor.wrapping_neg(), reciprocal }
    }
}

/// `Batch` in search.cuh.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Search {
    header: [u32; 8],
    first_nonce: u64,
    target: u64,
    dag: u64,
    counters: u64,
    mailbox: u64,
    rows: Modulus,
    size: u32,
    padding: u32,
}

/// The size of `Counters` in search.cuh.
pub(super) const COUNTER_BYTES: u64 = 8;

impl Search {
    pub fn new(batch: &Batch, dag: u64, counters: u64, mailbox: u64) -> Search {
        let rows = match batch.work.algorithm.row().family {
            Family::Ethash => batch.work.epoch.dag_items,
            Family::ProgPow(_) => batch.work.epoch.progpow_rows(),
        };
        Search {
            header: batch.work.header.words(),
            first_nonce: batch.first_nonce,
            target: batch.target.top_64_bits(),
            dag,
            counters,
            mailbox,
            rows: Modulus::new(rows),
            size: batch.size,
            padding: 0,
        }
    }
}

/// `Slice` in dag.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Slice {
    dag: u64,
    cache: u64,
    mismatches: u64,
    entries: Modulus,
    parents: u32,
    first: u32,
    stride: u32,
    pub count: u32,
}

impl Slice {
    /// Writes up to `most` nodes from `first` on.
    pub fn build(epoch: Epoch, dag: u64, cache: u64, first: u32, most: u32) -> Slice {
        let (entries, parents) = (Modulus::new(epoch.cache_entries), epoch.parents);
        let count = most.min(epoch.dag_nodes() - first);
        Slice { dag, cache, mismatches: 0, entries, parents, first, stride: 1, count }
    }

    /// Compares every `stride`th node instead, and counts the wrong ones at `mismatches`.
    pub fn checking(self, epoch: Epoch, stride: u32, mismatches: u64) -> Slice {
        let count = self.count.min((epoch.dag_nodes() - self.first).div_ceil(stride));
        Slice { mismatches, stride, count, ..self }
    }

    /// The node at which the next slice starts.
    pub fn end(&self) -> u32 {
        self.first + self.count * self.stride
    }
}

/// `Reads` in ceiling.cu.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Reads {
    pub dag: u64,
    pub sink: u64,
    pub rows: u32,
    pub lanes_per_row: u32,
    pub per_thread: u32,
    pub padding: u32,
}

/// `Mailbox` in search.cuh. Its words are atomic because a running kernel shares them.
#[derive(Clone, Copy)]
pub(super) struct Mailbox<'a>(pub &'a [AtomicU32]);

impl Mailbox<'_> {
    pub const SLOTS: usize = 1024;
    pub const WORDS: usize = Self::FIRST_SLOT + Self::SLOTS * Self::SLOT_WORDS;
    const CANCEL: usize = 0;
    const STARTED: usize = 1;
    const HASHED: usize = 2;
    const FIRST_SLOT: usize = 3;
    const SLOT_WORDS: usize = 18;

    pub fn reset(self, batch: &Batch) {
        // Slots fill in order, so the first empty one is the last that needs looking at.
        let ready_flags = self.0[Self::FIRST_SLOT..].iter().step_by(Self::SLOT_WORDS);
        let used = ready_flags.take_while(|ready| ready.load(Relaxed) != 0);
        used.chain(&self.0[..Self::HASHED]).for_each(|word| word.store(0, Relaxed));
        self.0[Self::HASHED].store(batch.size, Release);
    }

    pub fn cancel(self) {
        self.0[Self::CANCEL].store(1, Release);
    }

    pub fn started(self) -> bool {
        self.0[Self::STARTED].load(Acquire) != 0
    }

    pub fn hashed(self) -> u32 {
        self.0[Self::HASHED].load(Acquire)
    }

    /// The result in `slot`, once the kernel has written all of it.
    pub fn found(self, slot: usize, first_nonce: u64) -> Option<Found> {
        let words = self.0[Self::FIRST_SLOT..].chunks(Self::SLOT_WORDS).nth(slot)?;
        let hash =
            |at: usize| Hash256::from_words(std::array::from_fn(|i| words[at + i].load(Relaxed)));
        (words[0].load(Acquire) != 0).then(|| Found {
            nonce: first_nonce.wrapping_add(words[1].load(Relaxed).into()),
            hashes: Hashes { mix_hash: hash(2), final_hash: hash(10) },
        })
    }
}
