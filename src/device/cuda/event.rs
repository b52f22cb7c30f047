//! Marks in a context's stream, to wait for and to time.

use std::rc::Rc;
use std::time::Duration;

use cudarc::driver::sys::{self, CUresult};
use cudarc::driver::{DriverError, result};

use super::context::Context;
use super::driver::ResultExt;
use crate::device::Result;
use crate::device::gpu::Event;

/// cudarc binds only the second version of `cuEventElapsedTime`, which needs a CUDA 12.8 driver.
type ElapsedTime = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> CUresult;

pub(crate) struct CudaEvent {
    handle: sys::CUevent,
    context: Rc<Context>,
}

impl CudaEvent {
    pub(super) fn new(context: &Rc<Context>) -> Result<CudaEvent> {
        // With any other flag, a wait would spin.
        let created = result::event::create(sys::CUevent_flags::CU_EVENT_BLOCKING_SYNC);
        let handle = created.during("creating an event")?;
        Ok(CudaEvent { handle, context: context.clone() })
    }

    /// Sleeps until all that is queued now has run.
    pub(super) fn record_and_wait(&self) -> Result<()> {
        self.record()?;
        // SAFETY: the event is alive.
        unsafe { result::event::synchronize(self.handle) }.during("waiting for the card")
    }
}

impl Event for CudaEvent {
    fn record(&self) -> Result<()> {
        // SAFETY: both handles are alive.
        unsafe { result::event::record(self.handle, self.context.stream) }
            .during("queueing work")?;
        // Windows holds launches back until it is asked about them, and an event follows each.
        if cfg!(windows) {
            // SAFETY: the stream is alive. An error shows again at the next poll.
            unsafe { sys::cuStreamQuery(self.context.stream) };
        }
        Ok(())
    }

    fn has_happened(&self) -> Result<bool> {
        // SAFETY: the event is alive.
        let status = unsafe { result::event::query(self.handle) };
        if let Err(DriverError(CUresult::CUDA_ERROR_NOT_READY)) = status {
            return Ok(false);
        }
        status.during("running a kernel")?;
        Ok(true)
    }

    fn since(&self, earlier: &CudaEvent) -> Result<Duration> {
        let mut millis = 0.0;
        // SAFETY: the driver is loaded, the type is that in cuda.h, and both events are alive.
        let status = unsafe {
            match sys::culib().get::<ElapsedTime>("cuEventElapsedTime") {
                Ok(elapsed_time) => elapsed_time(&mut millis, earlier.handle, self.handle),
                Err(_) => CUresult::CUDA_ERROR_NOT_FOUND,
            }
        };
        status.result().during("timing a kernel")?;
        Ok(Duration::try_from_secs_f32(millis / 1000.0).unwrap_or_default())
    }
}

impl Drop for CudaEvent {
    fn drop(&mut self) {
        // SAFETY: the event is ours. The driver keeps it for as long as it is queued.
        let _ = unsafe { result::event::destroy(self.handle) };
    }
}
