//! An open card's context, and the one queue that all our work goes through.
//!
//! Nothing here waits in the driver for a kernel. NVIDIA's would spin a whole core, so we sleep and
//! ask instead. Each command is flushed, since AMD's may not start one that is not.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::error_codes::ClError;
use opencl3::event::{CL_COMPLETE, Event};

use crate::device::{DeviceError, Result};

const SHORTEST_SLEEP: Duration = Duration::from_micros(50);
const LONGEST_SLEEP: Duration = Duration::from_millis(5);
/// A wait oversleeps by no more than its length divided by this.
const SLEEP_DIVISOR: u32 = 64;

/// Gives a driver's error its context and a remedy.
pub(super) trait ResultExt<T> {
    fn during(self, task: &str) -> Result<T>;
}

impl<T> ResultExt<T> for opencl3::Result<T> {
    fn during(self, task: &str) -> Result<T> {
        self.map_err(|error| {
            DeviceError::Failed(format!(
                "{error} while {task}; if it recurs, undo any overclock and look in dmesg"
            ))
        })
    }
}

/// Each resource holds its queue, so handles are valid until dropped.
pub(super) struct Queue {
    pub commands: CommandQueue,
    pub context: Arc<Context>,
    /// What our buffers hold of the card's memory. OpenCL has no query for it.
    pub allocated_bytes: Cell<u64>,
    end: RefCell<Place>,
}

/// A place in the queue, as the commands before it. The default is its start.
#[derive(Clone, Default)]
pub(super) struct Place {
    last_command: Option<Rc<Event>>,
    pub last_kernel: Option<Rc<Event>>,
}

impl Queue {
    pub fn new(context: Arc<Context>) -> Result<Rc<Queue>> {
        // The call that is to replace this one is not in OpenCL 1.2.
        #[allow(deprecated)]
        let created = CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE);
        Ok(Rc::new(Queue {
            commands: created.during("opening the card")?,
            context,
            allocated_bytes: Cell::new(0),
            end: RefCell::default(),
        }))
    }

    /// Takes note of a command that has just been queued, and sends it on its way.
    pub fn submit(&self, command: Event) -> opencl3::Result<()> {
        self.end.borrow_mut().last_command = Some(Rc::new(command));
        self.commands.flush()
    }

    pub fn submit_kernel(&self, kernel: Event) -> opencl3::Result<()> {
        let kernel = Some(Rc::new(kernel));
        self.end.replace(Place { last_command: kernel.clone(), last_kernel: kernel });
        self.commands.flush()
    }

    pub fn end(&self) -> Place {
        self.end.borrow().clone()
    }

    /// Sleeps until it is empty.
    pub fn wait(&self) -> Result<()> {
        self.end().wait().during("running a kernel")
    }
}

impl Place {
    /// The kernel is asked too: a driver need not fail the commands that follow one which failed.
    pub fn is_reached(&self) -> opencl3::Result<bool> {
        for command in [&self.last_kernel, &self.last_command].into_iter().flatten() {
            match command.command_execution_status()?.0 {
                CL_COMPLETE => {}
                error @ ..0 => return Err(ClError(error)),
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    pub fn wait(&self) -> opencl3::Result<()> {
        let began = Instant::now();
        while !self.is_reached()? {
            thread::sleep((began.elapsed() / SLEEP_DIVISOR).clamp(SHORTEST_SLEEP, LONGEST_SLEEP));
        }
        Ok(())
    }
}
