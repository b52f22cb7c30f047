//! A kernel on a card, with the module that holds it.

use std::ffi::CString;
use std::ptr::null_mut;
use std::rc::Rc;

use cudarc::driver::sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
use cudarc::driver::{DriverError, result, sys};

use super::context::Context;
use super::driver::ResultExt;
use crate::device::Result;
use crate::device::gpu::{Function, Image, KernelSpec};

pub(crate) struct CudaFunction {
    block_threads: u32,
    resident_blocks: u32,
    shared_bytes: u32,
    module: sys::CUmodule,
    handle: sys::CUfunction,
    context: Rc<Context>,
}

impl CudaFunction {
    /// `image` is NVRTC's output: a CUBIN, or PTX that ends in a NUL.
    pub(super) fn load(
        context: &Rc<Context>,
        kernel: &KernelSpec,
        image: &Image,
    ) -> Result<CudaFunction, DriverError> {
        // SAFETY: both forms of code carry their own length.
        let module = unsafe { result::module::load_data(image.code.as_ptr().cast()) }?;
        // From here on, an error unloads the module.
        let mut function = CudaFunction {
            block_threads: kernel.block_threads,
            resident_blocks: 0,
            shared_bytes: kernel.dynamic_shared_bytes,
            module,
            handle: null_mut(),
            context: context.clone(),
        };

        let name = CString::new(kernel.name).expect("kernel names hold no NUL");
        // SAFETY: each handle is used only after the call that made it has succeeded.
        unsafe {
            function.handle = result::module::get_function(module, name)?;
            // Without this, a block gets no more than 48 KiB.
            result::function::set_function_attribute(
                function.handle,
                CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                function.shared_bytes as i32,
            )?;
            function.resident_blocks = result::occupancy::max_active_block_per_multiprocessor(
                function.handle,
                function.block_threads as i32,
                function.shared_bytes as usize,
            )? as u32;
        }
        Ok(function)
    }

    /// Queues the kernel.
    ///
    /// # Safety
    /// `argument` must be the kernel's one parameter, and each address in it that of live memory
    /// which is as large as the kernel expects.
    pub(super) unsafe fn launch(&self, blocks: u32, argument: &mut [u8]) -> Result<()> {
        let grid = (blocks, 1, 1);
        let block = (self.block_threads, 1, 1);
        let stream = self.context.stream;
        let arguments = &mut [argument.as_mut_ptr().cast()];
        // SAFETY: the caller vouches for the argument, which the driver copies before it returns.
        let status = unsafe {
            result::launch_kernel(self.handle, grid, block, self.shared_bytes, stream, arguments)
        };
        status.during("launching a kernel")
    }
}

impl Function for CudaFunction {
    fn block_threads(&self) -> u32 {
        self.block_threads
    }

    fn resident_blocks(&self) -> u32 {
        self.resident_blocks
    }
}

impl Drop for CudaFunction {
    fn drop(&mut self) {
        // SAFETY: the module is ours, and the driver waits for running kernels before unloading.
        let _ = unsafe { result::module::unload(self.module) };
    }
}
