//! Owning wrappers for the few CUDA driver calls that we make, all present since CUDA 12.0.
//!
//! A `Context` stays current on the thread that opened it, and `Rc` keeps it and everything made
//! from it on that thread. Each resource holds its context, so handles are valid until dropped.

use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use bytemuck::Pod;
use cudarc::driver::sys::{self, CUresult};
use cudarc::driver::{DriverError, result};

use super::Version;
use crate::device::DeviceError;

type Result<T> = std::result::Result<T, DeviceError>;

trait ResultExt<T> {
    /// Turns CUDA's error into ours. Formatting CUDA's own would call the driver again.
    fn doing(self, what: &str) -> Result<T>;
}

impl<T> ResultExt<T> for std::result::Result<T, DriverError> {
    fn doing(self, what: &str) -> Result<T> {
        const REMEDY: &str = "if it recurs, undo any overclock and look for Xid lines in dmesg";
        self.map_err(|DriverError(code)| {
            DeviceError::Failed(format!("{code:?} while {what}; {REMEDY}"))
        })
    }
}

/// Proof that the driver is loaded, without which cudarc would panic.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Driver {
    pub version: Version,
}

impl Driver {
    pub fn load() -> Result<Driver> {
        // SAFETY: this loads NVIDIA's library and so runs its initialisers, as any use must.
        if !unsafe { sys::is_culib_present() } {
            return Err(Driver::no_gpu("the NVIDIA driver's library, libcuda, is not installed"));
        }
        let mut number = 0;
        // SAFETY: the library is present, and the pointer is to a live integer.
        unsafe { sys::cuDriverGetVersion(&mut number) };
        let version = Version(number / 1000, number % 1000 / 10);
        if version < Version(12, 0) {
            return Err(Driver::no_gpu(&format!(
                "the driver is for CUDA {version}, not 12 or later"
            )));
        }
        result::init()
            .map_err(|error| Driver::no_gpu(&format!("the driver says {:?}", error.0)))?;
        Ok(Driver { version })
    }

    pub(super) fn no_gpu(cause: &str) -> DeviceError {
        DeviceError::Unusable(format!(
            "no usable GPU: {cause}; install NVIDIA's driver, 525 or newer, and check that \
             nvidia-smi lists the card (-d cpu mines on the CPU, for tests)"
        ))
    }

    pub(super) fn device_count(self) -> Result<i32> {
        result::device::get_count().doing("counting the cards")
    }

    pub(super) fn attribute(self, ordinal: i32, which: sys::CUdevice_attribute) -> Result<u32> {
        let device = result::device::get(ordinal).doing("finding the card")?;
        // SAFETY: the driver has just handed out `device`.
        let value = unsafe { result::device::get_attribute(device, which) };
        Ok(value.doing("reading the card's properties")? as u32)
    }

    pub(super) fn name_uuid_and_memory(self, ordinal: i32) -> Result<(String, [u8; 16], u64)> {
        let describe = || {
            let device = result::device::get(ordinal)?;
            let uuid = bytemuck::cast(result::device::get_uuid(device)?.bytes);
            // SAFETY: the driver has just handed out `device`.
            let memory = unsafe { result::device::total_mem(device) }?;
            Ok((result::device::get_name(device)?, uuid, memory as u64))
        };
        describe().doing("identifying the card")
    }
}

/// A card's primary context and the one stream that all our work goes through, in order.
pub(super) struct Context {
    device: sys::CUdevice,
    handle: sys::CUcontext,
    stream: sys::CUstream,
}

impl Context {
    pub fn open(_: Driver, ordinal: i32) -> Result<Rc<Context>> {
        let open = || {
            let device = result::device::get(ordinal)?;
            // SAFETY: the driver has just handed out `device`. `Drop` releases the context.
            let handle = unsafe { result::primary_ctx::retain(device) }?;
            let mut context = Context { device, handle, stream: null_mut() };
            context.make_current()?;
            context.stream = result::stream::create(result::stream::StreamKind::NonBlocking)?;
            Ok(Rc::new(context))
        };
        open().map_err(|DriverError(code)| match code {
            // A kernel's fault, still remembered although its context is gone.
            CUresult::CUDA_ERROR_ILLEGAL_ADDRESS
            | CUresult::CUDA_ERROR_ILLEGAL_INSTRUCTION
            | CUresult::CUDA_ERROR_MISALIGNED_ADDRESS
            | CUresult::CUDA_ERROR_INVALID_ADDRESS_SPACE
            | CUresult::CUDA_ERROR_INVALID_PC
            | CUresult::CUDA_ERROR_HARDWARE_STACK_ERROR
            | CUresult::CUDA_ERROR_LAUNCH_FAILED
            | CUresult::CUDA_ERROR_LAUNCH_TIMEOUT
            | CUresult::CUDA_ERROR_ECC_UNCORRECTABLE
            | CUresult::CUDA_ERROR_UNKNOWN => {
                DeviceError::NeedsRestart(format!("{code:?} has outlived the card's context"))
            }
            _ => DeviceError::Failed(format!(
                "{code:?} while opening the card; see whether nvidia-smi lists it, and what uses it"
            )),
        })
    }

    pub fn make_current(&self) -> std::result::Result<(), DriverError> {
        // SAFETY: `self` has retained the context.
        unsafe { result::ctx::set_current(self.handle) }
    }

    /// Makes this context the thread's, for callers that use several on one thread.
    pub fn enter(&self) -> Result<()> {
        self.make_current().doing("selecting the card")
    }

    pub fn free_bytes(&self) -> Result<u64> {
        Ok(result::mem_get_info().doing("measuring free memory")?.0 as u64)
    }

    /// Sleeps until the stream is empty. The driver's own stream wait would spin.
    pub fn wait(self: &Rc<Self>) -> Result<()> {
        let event = Event::new(self)?;
        event.record()?;
        // SAFETY: the event is alive.
        unsafe { result::event::synchronize(event.handle) }.doing("waiting for the card")
    }
}

// Errors in these `drop`s are ignored: they come after a fault, which has been reported.
impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: both handles are ours, and every resource that used them is gone.
        unsafe {
            if !self.stream.is_null() {
                let _ = result::stream::destroy(self.stream);
            }
            let _ = result::primary_ctx::release(self.device);
        }
    }
}

/// Device memory, aligned to 256 bytes.
pub(super) struct Buffer {
    pub address: u64,
    bytes: u64,
    context: Rc<Context>,
}

impl Buffer {
    pub fn new(context: &Rc<Context>, bytes: u64) -> Result<Buffer> {
        // SAFETY: the memory is uninitialised, but the host only ever copies plain bytes from it.
        match unsafe { result::malloc_sync(bytes as usize) } {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => {
                Err(DeviceError::TooSmall { needed: bytes, free: context.free_bytes()? })
            }
            address => {
                let address = address.doing("allocating memory")?;
                Ok(Buffer { address, bytes, context: context.clone() })
            }
        }
    }

    pub fn clear(&self) -> Result<()> {
        // SAFETY: the range is exactly the buffer.
        unsafe {
            result::memset_d8_async(self.address, 0, self.bytes as usize, self.context.stream)
        }
        .doing("clearing memory")
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        assert!(offset + bytes.len() as u64 <= self.bytes);
        // SAFETY: the range was just checked, and `bytes` is borrowed until the copy is done.
        unsafe { result::memcpy_htod_async(self.address + offset, bytes, self.context.stream) }
            .doing("copying to the card")?;
        self.context.wait()
    }

    pub fn read<T: Pod>(&self, offset: u64) -> Result<T> {
        assert!(offset + size_of::<T>() as u64 <= self.bytes);
        self.context.wait()?;
        let mut value = [T::zeroed()];
        // SAFETY: the range was just checked, and any bytes make a valid `T`.
        unsafe { result::memcpy_dtoh_sync(&mut value, self.address + offset) }
            .doing("copying from the card")?;
        Ok(value[0])
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and the driver waits for running kernels before freeing it.
        let _ = unsafe { result::free_sync(self.address) };
    }
}

/// Host memory that kernels can read and write.
pub(super) struct Mapped {
    /// As kernels see it.
    pub address: u64,
    pointer: *mut c_void,
    words: usize,
    context: Rc<Context>,
}

impl Mapped {
    pub fn new(context: &Rc<Context>, words: usize) -> Result<Mapped> {
        // SAFETY: the allocation is zeroed at its own size before anything reads it.
        unsafe {
            let pointer = result::malloc_host(4 * words, sys::CU_MEMHOSTALLOC_DEVICEMAP)
                .doing("allocating host memory")?;
            pointer.cast::<u32>().write_bytes(0, words);
            let mut mapped = Mapped { address: 0, pointer, words, context: context.clone() };
            let status = sys::cuMemHostGetDevicePointer_v2(&mut mapped.address, pointer, 0);
            status.result().doing("mapping host memory").map(|()| mapped)
        }
    }

    pub fn words(&self) -> &[AtomicU32] {
        // SAFETY: the memory is initialised, aligned and ours until `drop`. Atomics allow for
        // the writes of a running kernel.
        unsafe { std::slice::from_raw_parts(self.pointer.cast(), self.words) }
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        let _ = self.context.wait();
        // SAFETY: the memory is ours, and no kernel is running.
        let _ = unsafe { result::free_host(self.pointer) };
    }
}

pub(super) struct Event {
    handle: sys::CUevent,
    context: Rc<Context>,
}

impl Event {
    pub fn new(context: &Rc<Context>) -> Result<Event> {
        let handle = result::event::create(sys::CUevent_flags::CU_EVENT_BLOCKING_SYNC);
        Ok(Event { handle: handle.doing("creating an event")?, context: context.clone() })
    }

    pub fn record(&self) -> Result<()> {
        // SAFETY: both handles are alive.
        unsafe { result::event::record(self.handle, self.context.stream) }.doing("queueing work")
    }

    pub fn has_happened(&self) -> Result<bool> {
        // SAFETY: the event is alive.
        match unsafe { result::event::query(self.handle) } {
            Err(DriverError(CUresult::CUDA_ERROR_NOT_READY)) => Ok(false),
            status => status.doing("running a kernel").map(|()| true),
        }
    }

    pub fn since(&self, earlier: &Event) -> Result<Duration> {
        // cudarc binds only the second version of this call, which needs a CUDA 12.8 driver.
        type Elapsed = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> CUresult;
        let mut millis = 0.0;
        // SAFETY: the driver is loaded, the type is that in cuda.h, and both events are alive.
        let status = unsafe {
            let elapsed = sys::culib().get::<Elapsed>("cuEventElapsedTime");
            elapsed.map_or(CUresult::CUDA_ERROR_NOT_FOUND, |call| {
                call(&mut millis, earlier.handle, self.handle)
            })
        };
        status.result().doing("timing a kernel")?;
        Ok(Duration::try_from_secs_f32(millis / 1000.0).unwrap_or_default())
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours. The driver keeps it for as long as it is queued.
        let _ = unsafe { result::event::destroy(self.handle) };
    }
}

/// A loaded kernel with its block shape.
pub(super) struct Function {
    pub block_threads: u32,
    /// How many of its blocks fit on one multiprocessor.
    pub resident_blocks: u32,
    shared_bytes: u32,
    module: sys::CUmodule,
    handle: sys::CUfunction,
    context: Rc<Context>,
}

impl Function {
    /// `code` is NVRTC's output: a CUBIN, or PTX that ends in a NUL.
    pub fn load(
        context: &Rc<Context>,
        code: &[u8],
        name: &str,
        block_threads: u32,
        shared_bytes: u32,
    ) -> Result<Function> {
        let name = CString::new(name).expect("kernel names hold no NUL");
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: both forms of `code` carry their own length, and each handle is used only
        // after the call that made it has succeeded.
        let load = || unsafe {
            let mut function = Function {
                block_threads,
                resident_blocks: 0,
                shared_bytes,
                module: result::module::load_data(code.as_ptr().cast())?,
                handle: null_mut(),
                context: context.clone(),
            };
            function.handle = result::module::get_function(function.module, name)?;
            result::function::set_function_attribute(function.handle, limit, shared_bytes as i32)?;
            function.resident_blocks = result::occupancy::max_active_block_per_multiprocessor(
                function.handle,
                block_threads as i32,
                shared_bytes as usize,
            )? as u32;
            Ok(function)
        };
        load().doing("loading a kernel")
    }

    /// Queues the kernel.
    ///
    /// # Safety
    /// `argument` must be the kernel's one parameter, and each address in it that of a live
    /// buffer which is as large as the kernel expects.
    pub unsafe fn launch<T: Pod>(&self, blocks: u32, mut argument: T) -> Result<()> {
        let (grid, block) = ((blocks, 1, 1), (self.block_threads, 1, 1));
        let parameters = &mut [(&raw mut argument).cast()];
        let stream = self.context.stream;
        // SAFETY: the caller vouches for the argument, which the driver copies before it returns.
        unsafe {
            result::launch_kernel(self.handle, grid, block, self.shared_bytes, stream, parameters)
        }
        .doing("launching a kernel")
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        // SAFETY: the module is ours, and the driver waits for running kernels before unloading.
        let _ = unsafe { result::module::unload(self.module) };
    }
}
