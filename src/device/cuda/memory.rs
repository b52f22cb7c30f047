//! Memory that kernels use: on the card, or on the host and mapped for the card.

use std::ffi::c_void;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::AtomicU32;

use cudarc::driver::sys::{self, CUresult};
use cudarc::driver::{DriverError, result};

use super::context::Context;
use super::driver::ResultExt;
use super::pages::{AddressRange, Page};
use crate::device::gpu::{Buffer, PAGE_BYTES};
use crate::device::{DeviceError, Result};
use crate::units::Bytes;

/// Memory on the card, aligned to 256 bytes.
pub(crate) struct DeviceMemory {
    pub(super) address: u64,
    bytes: u64,
    /// Where its pages are mapped, unless it was allocated in one piece.
    placed_in: Option<Rc<AddressRange>>,
    context: Rc<Context>,
}

impl DeviceMemory {
    pub(super) fn new(context: &Rc<Context>, bytes: u64) -> Result<DeviceMemory> {
        // SAFETY: the memory is uninitialised, but the host only ever copies plain bytes from it.
        let allocated = unsafe { result::malloc_sync(bytes as usize) };
        if let Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) = allocated {
            return Err(out_of_memory(bytes, context.free_bytes()?, cfg!(windows)));
        }
        let address = allocated.during("allocating memory")?;
        Ok(DeviceMemory { address, bytes, placed_in: None, context: context.clone() })
    }

    pub(super) fn reserve<const N: usize>(
        context: &Rc<Context>,
        spacing: u64,
    ) -> Result<Option<[DeviceMemory; N]>> {
        let Some(range) = AddressRange::reserve(context, N as u64 * spacing)? else {
            return Ok(None);
        };
        let range = Rc::new(range);
        Ok(Some(std::array::from_fn(|index| DeviceMemory {
            address: range.start + index as u64 * spacing,
            bytes: 0,
            placed_in: Some(range.clone()),
            context: context.clone(),
        })))
    }

    pub(super) fn grow(&mut self, pages: &[Page]) -> Result<()> {
        let range = self.placed_in.as_ref().expect("only reserved memory grows");
        if pages.is_empty() {
            return Ok(());
        }
        let old_end = self.address + self.bytes;
        for page in pages {
            range.map(self.address + self.bytes, page)?;
            self.bytes += PAGE_BYTES;
        }
        range.allow_access(old_end, pages.len() as u64 * PAGE_BYTES)
    }

    fn address_of(&self, offset: u64, length: usize) -> u64 {
        assert!(offset + length as u64 <= self.bytes);
        self.address + offset
    }
}

impl Buffer for DeviceMemory {
    fn clear(&self) -> Result<()> {
        let stream = self.context.stream;
        // SAFETY: the range is exactly the buffer.
        let status =
            unsafe { result::memset_d8_async(self.address, 0, self.bytes as usize, stream) };
        status.during("clearing memory")
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let address = self.address_of(offset, bytes.len());
        // SAFETY: the range was just checked, and `bytes` is borrowed until the copy is done.
        let status = unsafe { result::memcpy_htod_async(address, bytes, self.context.stream) };
        status.during("copying to the card")?;
        self.context.wait()
    }

    fn copy_from(&self, source: &DeviceMemory, range: Range<u64>) -> Result<()> {
        let length = (range.end - range.start) as usize;
        let from = source.address_of(range.start, length);
        let to = self.address_of(range.start, length);
        // SAFETY: both ranges were just checked, and dropping either buffer waits for the copy.
        let status = unsafe { result::memcpy_dtod_async(to, from, length, self.context.stream) };
        status.during("copying on the card")
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let address = self.address_of(offset, bytes.len());
        self.context.wait()?;
        // SAFETY: the range was just checked.
        unsafe { result::memcpy_dtoh_sync(bytes, address) }.during("copying from the card")
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        if let Some(range) = &self.placed_in {
            range.unmap(self.address, self.bytes);
            return;
        }
        // SAFETY: the memory is ours, and the driver waits for running kernels before freeing it.
        let _ = unsafe { result::free_sync(self.address) };
    }
}

/// Windows backs a card's memory with the page file, and refuses it when that is too small.
fn out_of_memory(needed: u64, free: u64, is_windows: bool) -> DeviceError {
    const FRAGMENTATION_BYTES: u64 = 256 << 20;
    if is_windows && needed + FRAGMENTATION_BYTES < free {
        return DeviceError::Failed(format!(
            "Windows refused {} although the card has {} free; enlarge the page file (virtual \
             memory) to twice the DAG's size for each card",
            Bytes(needed),
            Bytes(free)
        ));
    }
    DeviceError::TooSmall { needed, free }
}

/// Host memory that kernels can read and write.
pub(crate) struct MappedMemory {
    /// As kernels see it.
    pub(super) address: u64,
    pointer: *mut c_void,
    words: usize,
    context: Rc<Context>,
}

impl MappedMemory {
    pub(super) fn new(context: &Rc<Context>, words: usize) -> Result<MappedMemory> {
        let bytes = words * size_of::<u32>();
        // SAFETY: the memory is zeroed below, before anything reads it.
        let allocated = unsafe { result::malloc_host(bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP) };
        let pointer = allocated.during("allocating host memory")?;
        // SAFETY: that is the allocation's own size.
        unsafe { pointer.cast::<u8>().write_bytes(0, bytes) };

        let mut mapped = MappedMemory { address: 0, pointer, words, context: context.clone() };
        // SAFETY: the pointer is to memory that was allocated for mapping.
        let status = unsafe { sys::cuMemHostGetDevicePointer_v2(&mut mapped.address, pointer, 0) };
        status.result().during("mapping host memory")?;
        Ok(mapped)
    }
}

impl AsRef<[AtomicU32]> for MappedMemory {
    fn as_ref(&self) -> &[AtomicU32] {
        // SAFETY: the memory is initialised, aligned and ours until `drop`. Atomics allow for
        // the writes of a running kernel.
        unsafe { std::slice::from_raw_parts(self.pointer.cast(), self.words) }
    }
}

impl Drop for MappedMemory {
    fn drop(&mut self) {
        let _ = self.context.wait();
        // SAFETY: the memory is ours, and no kernel is running.
        let _ = unsafe { result::free_host(self.pointer) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_that_windows_refuses_although_it_is_free_names_the_page_file() {
        assert!(out_of_memory(5 << 30, 7 << 30, true).to_string().contains("page file"));
        assert!(matches!(out_of_memory(5 << 30, 5 << 30, true), DeviceError::TooSmall { .. }));
        assert!(matches!(out_of_memory(5 << 30, 7 << 30, false), DeviceError::TooSmall { .. }));
    }
}
