//! Memory that is placed page by page, with the driver's virtual memory calls.

use std::rc::Rc;

use cudarc::driver::sys::{self, CUdevice_attribute};

use super::context::Context;
use super::driver::ResultExt;
use crate::device::Result;
use crate::device::gpu::PAGE_BYTES;

/// One page of a card's memory, at no address. A mapping keeps its memory alive.
pub(crate) struct Page {
    handle: sys::CUmemGenericAllocationHandle,
    _context: Rc<Context>,
}

fn location(context: &Context) -> sys::CUmemLocation {
    let type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
    sys::CUmemLocation { type_, id: context.device.raw() }
}

fn properties(context: &Context) -> sys::CUmemAllocationProp {
    // SAFETY: in this C struct, zero is valid everywhere and asks for nothing special.
    let plain = unsafe { std::mem::zeroed() };
    let type_ = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
    sys::CUmemAllocationProp { type_, location: location(context), ..plain }
}

impl Page {
    pub(super) fn new(context: &Rc<Context>) -> Result<Page> {
        let mut handle = 0;
        // SAFETY: both pointers are to live values.
        let status =
            unsafe { sys::cuMemCreate(&mut handle, PAGE_BYTES as usize, &properties(context), 0) };
        status.result().during("allocating a page")?;
        Ok(Page { handle, _context: context.clone() })
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        let _ = unsafe { sys::cuMemRelease(self.handle) };
    }
}

/// A range of addresses, with no memory behind it until pages are mapped there.
pub(super) struct AddressRange {
    pub start: u64,
    bytes: u64,
    context: Rc<Context>,
}

impl AddressRange {
    /// `None` if the card has no such calls.
    pub fn reserve(context: &Rc<Context>, bytes: u64) -> Result<Option<AddressRange>> {
        let supported =
            CUdevice_attribute::CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED;
        if context.device.attribute(supported)? == 0 {
            return Ok(None);
        }
        let mut start = 0;
        // SAFETY: the pointer is to a live integer.
        let status = unsafe {
            sys::cuMemAddressReserve(&mut start, bytes as usize, PAGE_BYTES as usize, 0, 0)
        };
        status.result().during("reserving addresses")?;
        Ok(Some(AddressRange { start, bytes, context: context.clone() }))
    }

    /// Puts a page at `address`, which lies in the range and has none yet.
    pub fn map(&self, address: u64, page: &Page) -> Result<()> {
        assert!(self.start <= address && address + PAGE_BYTES <= self.start + self.bytes);
        // SAFETY: the addresses are ours, and the page is alive.
        let status = unsafe { sys::cuMemMap(address, PAGE_BYTES as usize, 0, page.handle, 0) };
        status.result().during("mapping a page")
    }

    /// Lets kernels at pages that have been mapped. One call for many is far quicker.
    pub fn allow_access(&self, address: u64, bytes: u64) -> Result<()> {
        let flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        let access = sys::CUmemAccessDesc { location: location(&self.context), flags };
        // SAFETY: the pointer is to one live description. The driver checks the addresses.
        let status = unsafe { sys::cuMemSetAccess(address, bytes as usize, &access, 1) };
        status.result().during("mapping pages")
    }

    /// Takes away what was mapped there, which frees every page that nothing else holds.
    pub fn unmap(&self, address: u64, bytes: u64) {
        // A buffer that never grew has no pages, and the driver calls an empty range an error.
        if bytes == 0 {
            return;
        }
        // Unlike freeing, unmapping need not wait for running kernels by itself.
        let _ = self.context.wait();
        // SAFETY: no kernel is running. The driver checks the addresses.
        let _ = unsafe { sys::cuMemUnmap(address, bytes as usize) };
    }
}

impl Drop for AddressRange {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and the buffers in it have unmapped their pages.
        let _ = unsafe { sys::cuMemAddressFree(self.start, self.bytes as usize) };
    }
}
