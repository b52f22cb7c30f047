//! A make-believe card's memory. It is atomic words, since the card's thread shares it.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::{MmapOptions, MmapRaw};

use crate::device::gpu::PAGE_BYTES;

/// Fills fresh memory and the margin after it, so that stray reads and writes show.
const POISON: u32 = 0xcdcd_cdcd;
const MARGIN_BYTES: u64 = 256;

/// A stretch of addresses. Queued work holds a clone, which keeps the memory alive.
#[derive(Clone)]
pub(super) struct Words {
    mapping: Arc<MmapRaw>,
    pub address: u64,
    pub bytes: u64,
}

impl Words {
    /// `N` empty stretches, each with room for `spacing` bytes, and aligned as a card's pages are.
    pub fn reserve<const N: usize>(spacing: u64) -> [Words; N] {
        let bytes = N as u64 * spacing + PAGE_BYTES + MARGIN_BYTES;
        // Only what is touched takes any memory.
        let mapping = MmapOptions::new().len(bytes as usize).no_reserve_swap().map_anon().unwrap();
        let mapping = Arc::new(MmapRaw::from(mapping));
        let start = (mapping.as_ptr() as u64).next_multiple_of(PAGE_BYTES);
        std::array::from_fn(|index| Words {
            mapping: mapping.clone(),
            address: start + index as u64 * spacing,
            bytes: 0,
        })
    }

    pub fn allocate(bytes: u64) -> Words {
        let [mut words] = Words::reserve(bytes);
        words.grow(bytes);
        words
    }

    pub fn grow(&mut self, bytes: u64) {
        for word in self.range(self.bytes, bytes + MARGIN_BYTES) {
            word.store(POISON, Relaxed);
        }
        self.bytes += bytes;
    }

    fn range(&self, offset: u64, bytes: u64) -> &[AtomicU32] {
        let start = self.address + offset;
        assert!(start + bytes <= self.mapping.as_ptr() as u64 + self.mapping.len() as u64);
        // SAFETY: the range was just checked, and the mapping lives as long as `self`. It is
        // aligned, and is touched only through atomics and by kernels.
        unsafe { std::slice::from_raw_parts(start as *const AtomicU32, bytes as usize / 4) }
    }

    pub fn words(&self) -> &[AtomicU32] {
        self.range(0, self.bytes)
    }

    pub fn zero(&self) {
        for word in self.words() {
            word.store(0, Relaxed);
        }
    }

    /// `offset` and the length are whole words.
    pub fn write(&self, offset: u64, bytes: &[u8]) {
        let words = &self.words()[offset as usize / 4..][..bytes.len() / 4];
        for (word, bytes) in words.iter().zip(bytes.as_chunks().0) {
            word.store(u32::from_le_bytes(*bytes), Relaxed);
        }
    }

    /// Likewise.
    pub fn read(&self, offset: u64, bytes: &mut [u8]) {
        let words = &self.words()[offset as usize / 4..][..bytes.len() / 4];
        for (word, bytes) in words.iter().zip(bytes.as_chunks_mut().0) {
            *bytes = word.load(Relaxed).to_le_bytes();
        }
    }

    /// Whether nothing has written just past its end.
    pub fn has_whole_margin(&self) -> bool {
        let margin = self.range(self.bytes, MARGIN_BYTES);
        self.bytes == 0 || margin.iter().all(|word| word.load(Relaxed) == POISON)
    }
}
