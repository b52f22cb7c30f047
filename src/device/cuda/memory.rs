//! Memory that kernels use: on the card, or on the host and mapped for the card.

use std::ffi::c_void;
use std::rc::Rc;
use std::sync::atomic::AtomicU32;

use cudarc::driver::sys::{self, CUresult};
use cudarc::driver::{DriverError, result};

use super::context::Context;
use super::driver::ResultExt;
use crate::device::gpu::Buffer;
use crate::device::{DeviceError, Result};

/// Memory on the card, aligned to 256 bytes.
pub(crate) struct DeviceMemory {
    pub(super) address: u64,
    bytes: u64,
    context: Rc<Context>,
}

impl DeviceMemory {
    pub(super) fn new(context: &Rc<Context>, bytes: u64) -> Result<DeviceMemory> {
        // SAFETY: the memory is uninitialised, but the host only ever copies plain bytes from it.
        let allocated = unsafe { result::malloc_sync(bytes as usize) };
        if let Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) = allocated {
            return Err(DeviceError::TooSmall { needed: bytes, free: context.free_bytes()? });
        }
        let address = allocated.during("allocating memory")?;
        Ok(DeviceMemory { address, bytes, context: context.clone() })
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

    fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let address = self.address_of(offset, bytes.len());
        self.context.wait()?;
        // SAFETY: the range was just checked.
        unsafe { result::memcpy_dtoh_sync(bytes, address) }.during("copying from the card")
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and the driver waits for running kernels before freeing it.
        let _ = unsafe { result::free_sync(self.address) };
    }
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
