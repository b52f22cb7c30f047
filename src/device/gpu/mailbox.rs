//! The host memory through which a running search hands back its results and learns of a cancel.
//!
//! This is the search kernels' `Mailbox`. Its words are atomic because the kernel shares them.
//! The kernel writes a slot's `ready` word last, so a slot that reads as ready is whole.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::device::Found;
use crate::pow::{Hash256, Hashes};

// The words at its start.
const CANCEL: usize = 0;
const STARTED: usize = 1;
const HASHED: usize = 2;
const FIRST_SLOT: usize = 3;

// The words of a slot.
const READY: usize = 0;
const OFFSET: usize = 1;
const MIX_HASH: usize = 2;
const FINAL_HASH: usize = 10;
const SLOT_WORDS: usize = 18;

/// A view of [`Mailbox::WORDS`] words of shared memory.
#[derive(Clone, Copy)]
pub(super) struct Mailbox<'a>(pub &'a [AtomicU32]);

impl<'a> Mailbox<'a> {
    /// The most results of one batch. The kernel drops any more.
    pub const SLOTS: usize = 1024;
    pub const WORDS: usize = FIRST_SLOT + Self::SLOTS * SLOT_WORDS;

    /// The words of these slots.
    pub fn words_of(slots: Range<usize>) -> Range<usize> {
        FIRST_SLOT + slots.start * SLOT_WORDS..FIRST_SLOT + slots.end * SLOT_WORDS
    }

    fn slots(self) -> impl Iterator<Item = &'a [AtomicU32]> {
        self.0[FIRST_SLOT..].chunks(SLOT_WORDS)
    }

    /// Readies it for a batch of `size` nonces. No kernel may be using it.
    pub fn reset(self, size: u32) {
        for slot in self.slots() {
            // Slots fill in order, so all after the first empty one are empty too.
            if slot[READY].load(Relaxed) == 0 {
                break;
            }
            slot[READY].store(0, Relaxed);
        }
        self.0[CANCEL].store(0, Relaxed);
        self.0[STARTED].store(0, Relaxed);
        self.0[HASHED].store(size, Release);
    }

    pub fn cancel(self) {
        self.0[CANCEL].store(1, Release);
    }

    pub fn has_started(self) -> bool {
        self.0[STARTED].load(Acquire) != 0
    }

    /// Once the batch has ended: its size, or less if it was cancelled.
    pub fn hashed(self) -> u32 {
        self.0[HASHED].load(Acquire)
    }

    /// The result in slot number `index`, once the kernel has written all of it.
    pub fn found(self, index: usize, first_nonce: u64) -> Option<Found> {
        let slot = self.slots().nth(index)?;
        if slot[READY].load(Acquire) == 0 {
            return None;
        }
        let hash_at = |first: usize| {
            let words = std::array::from_fn(|i| slot[first + i].load(Relaxed));
            Hash256::from_words(words)
        };
        let offset = slot[OFFSET].load(Relaxed);
        Some(Found {
            nonce: first_nonce.wrapping_add(offset.into()),
            hashes: Hashes { mix_hash: hash_at(MIX_HASH), final_hash: hash_at(FINAL_HASH) },
        })
    }
}
