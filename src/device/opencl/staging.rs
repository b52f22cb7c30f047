//! What stands in for memory that is shared with a running kernel, which OpenCL does not promise.
//!
//! The kernel writes to a buffer on the card. A copy of its start to pinned memory is queued right
//! behind the kernel, so that the host finds it there without waiting for the next batch. Into
//! ordinary memory, some drivers would make that copy at once, and wait for the kernel to do so.

use std::cell::RefCell;
use std::ops::Range;
use std::ptr::null_mut;
use std::rc::Rc;
use std::slice;
use std::sync::atomic::{AtomicU32, Ordering::Release};

use opencl3::memory::{
    Buffer as ClBuffer, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, ClMem,
};
use opencl3::types::{CL_BLOCKING, cl_mem};

use super::memory::OpenClMemory;
use super::queue::{Place, Queue, ResultExt};
use crate::device::Result;
use crate::device::gpu::Buffer;

const WORD_BYTES: usize = size_of::<u32>();
const PINNED_WORDS: usize = 2048;
const PINNED_BYTES: usize = PINNED_WORDS * WORD_BYTES;

pub(crate) struct StagedMemory {
    pub(super) on_card: OpenClMemory,
    /// What the GPU layer reads. Only `fetch` brings the kernel's writes here.
    on_host: Box<[AtomicU32]>,
    pinned: ClBuffer<u8>,
    /// Where `pinned` is mapped, until it is dropped.
    mapped: cl_mem,
    /// Just behind the last copy to `mapped`.
    copied: RefCell<Place>,
    queue: Rc<Queue>,
}

impl StagedMemory {
    pub(super) fn new(queue: &Rc<Queue>, words: usize) -> Result<StagedMemory> {
        let bytes = (words * WORD_BYTES).max(PINNED_BYTES) as u64;
        let on_card = OpenClMemory::new(queue, bytes, None, 0)?;

        let flags = CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR;
        // SAFETY: the driver allocates the host memory itself.
        let pinned = unsafe { ClBuffer::create(&queue.context, flags, PINNED_BYTES, null_mut()) };
        let pinned = pinned.during("allocating host memory")?;
        let access = CL_MAP_READ | CL_MAP_WRITE;
        let mut mapped = null_mut();
        // SAFETY: the range is exactly the buffer, which is then zeroed before anything reads it.
        unsafe {
            let commands = &queue.commands;
            commands
                .enqueue_map_buffer(&pinned, CL_BLOCKING, access, 0, PINNED_BYTES, &mut mapped, &[])
                .during("mapping host memory")?;
            mapped.cast::<u8>().write_bytes(0, PINNED_BYTES);
        }
        Ok(StagedMemory {
            on_card,
            on_host: (0..words).map(|_| AtomicU32::new(0)).collect(),
            pinned,
            mapped,
            copied: RefCell::default(),
            queue: queue.clone(),
        })
    }

    /// For right after the launch of a kernel that writes to it.
    pub(super) fn start_copying(&self) -> Result<()> {
        self.copied.borrow().wait().during("copying from the card")?;
        // SAFETY: the mapping has this size, and no earlier copy is under way. `fetch` waits for
        // this one before it reads, and `drop` before it unmaps.
        let started = unsafe {
            self.on_card.start_reading(slice::from_raw_parts_mut(self.mapped.cast(), PINNED_BYTES))
        };
        self.copied.replace(self.queue.end());
        started
    }

    pub(super) fn fetch(&self, words: Range<usize>) -> Result<()> {
        let mut fetched = vec![0_u32; words.len()];
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut fetched);
        let offset = words.start * WORD_BYTES;
        if words.end <= PINNED_WORDS {
            self.copied.borrow().wait().during("copying from the card")?;
            // SAFETY: the mapping has this size, and the copy to it is over.
            let pinned: &[u8] = unsafe { slice::from_raw_parts(self.mapped.cast(), PINNED_BYTES) };
            bytes.copy_from_slice(&pinned[offset..offset + bytes.len()]);
        } else {
            self.on_card.read(offset as u64, bytes)?;
        }
        for (word, value) in self.on_host[words].iter().zip(fetched) {
            word.store(value, Release);
        }
        Ok(())
    }
}

impl AsRef<[AtomicU32]> for StagedMemory {
    fn as_ref(&self) -> &[AtomicU32] {
        &self.on_host
    }
}

impl Drop for StagedMemory {
    fn drop(&mut self) {
        // Errors here come after a fault, which has been reported.
        let _ = self.copied.borrow().wait();
        let commands = &self.queue.commands;
        // SAFETY: this is the buffer's own mapping, and nothing uses it any more.
        let unmap =
            unsafe { commands.enqueue_unmap_mem_object(self.pinned.get(), self.mapped, &[]) };
        let _ = unmap.and_then(|unmap| self.queue.submit(unmap));
    }
}
