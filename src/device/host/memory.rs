//! A make-believe card's memory. It is atomic words, since the card's thread shares it.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

const ALIGNMENT: usize = 256;
/// Fills fresh memory and the margins round it, so that stray reads and writes show.
const POISON: u32 = 0xcdcd_cdcd;
const MARGIN_WORDS: usize = ALIGNMENT / 4;

/// Aligned as a card's memory is. Queued work holds it, so it outlives that.
pub(crate) struct Words {
    /// With a margin at either end.
    all: Vec<AtomicU32>,
    first: usize,
    count: usize,
}

impl Words {
    pub(super) fn new(count: usize) -> Arc<Words> {
        let all: Vec<_> = (0..count + 2 * MARGIN_WORDS).map(|_| AtomicU32::new(POISON)).collect();
        let first = all.as_ptr().align_offset(ALIGNMENT);
        Arc::new(Words { all, first, count })
    }

    pub(super) fn words(&self) -> &[AtomicU32] {
        &self.all[self.first..][..self.count]
    }

    pub(super) fn address(&self) -> u64 {
        self.words().as_ptr() as u64
    }

    pub(super) fn zero(&self) {
        for word in self.words() {
            word.store(0, Relaxed);
        }
    }

    /// `offset` and the length are whole words.
    pub(super) fn write(&self, offset: u64, bytes: &[u8]) {
        let words = &self.words()[offset as usize / 4..][..bytes.len() / 4];
        for (word, bytes) in words.iter().zip(bytes.as_chunks().0) {
            word.store(u32::from_le_bytes(*bytes), Relaxed);
        }
    }

    /// Likewise.
    pub(super) fn read(&self, offset: u64, bytes: &mut [u8]) {
        let words = &self.words()[offset as usize / 4..][..bytes.len() / 4];
        for (word, bytes) in words.iter().zip(bytes.as_chunks_mut().0) {
            *bytes = word.load(Relaxed).to_le_bytes();
        }
    }

    pub(super) fn assert_margins_are_untouched(&self) {
        let mut margins = self.all[..self.first].iter().chain(&self.all[self.first + self.count..]);
        let is_untouched = margins.all(|word| word.load(Relaxed) == POISON);
        assert!(is_untouched || thread::panicking(), "a kernel wrote outside its memory");
    }
}
