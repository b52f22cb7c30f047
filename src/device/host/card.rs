//! One make-believe card: a thread that runs what is queued, in order.

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::rc::Rc;
use std::sync::atomic::AtomicU32;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use libloading::Library;

use super::memory::Words;
use crate::device::cuda::source;
use crate::device::gpu::{Buffer, Card, Event, Function, Image, KernelSpec, Memory};
use crate::device::{DeviceError, Pace, Result};

/// The `launch` that each compiled kernel exports.
type Launch = unsafe extern "C" fn(blocks: u32, argument: *const u8, size: usize);

pub(crate) struct HostCard {
    queue: Queue,
    free_bytes: Rc<Cell<u64>>,
}

/// The way to the card's thread, which ends when the last of these is dropped.
#[derive(Clone)]
struct Queue(Sender<Box<dyn FnOnce() + Send>>);

impl Queue {
    fn push(&self, work: impl FnOnce() + Send + 'static) {
        self.0.send(Box::new(work)).expect("the card's thread is alive");
    }

    fn wait(&self) {
        let (done, finished) = mpsc::channel::<()>();
        self.push(move || drop(done));
        let _ = finished.recv();
    }
}

impl HostCard {
    pub(super) fn new(memory_bytes: u64) -> HostCard {
        let (sender, queued) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        thread::spawn(move || {
            for work in queued {
                work();
            }
        });
        HostCard { queue: Queue(sender), free_bytes: Rc::new(Cell::new(memory_bytes)) }
    }
}

impl Card for HostCard {
    type Buffer = HostBuffer;
    type SharedMemory = HostSharedMemory;
    type Function = HostFunction;
    type Event = HostEvent;

    fn pace(&self) -> Pace {
        let poll = Duration::from_millis(10);
        Pace { poll, quick_poll: Duration::from_millis(1), guessed_rate: 200.0 }
    }

    fn make_current(&self) -> Result<()> {
        Ok(())
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(self.free_bytes.get())
    }

    fn allocate(&self, bytes: u64) -> Result<HostBuffer> {
        let free = self.free_bytes.get();
        if bytes > free {
            return Err(DeviceError::TooSmall { needed: bytes, free });
        }
        self.free_bytes.set(free - bytes);
        Ok(HostBuffer {
            words: Words::new(bytes as usize / 4),
            bytes,
            queue: self.queue.clone(),
            free_bytes: self.free_bytes.clone(),
        })
    }

    fn allocate_shared(&self, words: usize) -> Result<HostSharedMemory> {
        let words = Words::new(words);
        words.zero();
        Ok(HostSharedMemory(words))
    }

    fn load(&self, kernel: &KernelSpec, image: &Image) -> Result<HostFunction> {
        // The shim has static state, so each card loads a copy of its own.
        let mut copy = tempfile::NamedTempFile::new().unwrap();
        copy.write_all(&image.code).unwrap();
        // SAFETY: the library is one that the runtime built from our own sources.
        let library = unsafe { Library::new(copy.path()) }.unwrap();
        Ok(HostFunction { library: Arc::new(library), block_threads: kernel.block_threads })
    }

    fn new_event(&self) -> Result<HostEvent> {
        Ok(HostEvent { queue: self.queue.clone(), reached: RefCell::default() })
    }

    unsafe fn launch(
        &self,
        function: &HostFunction,
        blocks: u32,
        memory: &[Memory<'_, Self>],
        parameters: &[u8],
    ) -> Result<()> {
        let hold = |piece: &Memory<'_, Self>| match piece {
            Memory::OnCard(buffer) => buffer.words.clone(),
            Memory::Shared(shared) => shared.0.clone(),
        };
        let held: Vec<Arc<Words>> = memory.iter().map(hold).collect();
        let argument = source::argument(held.iter().map(|words| words.address()), parameters);
        let library = function.library.clone();
        self.queue.push(move || {
            // SAFETY: `launch` has this type, and checks the argument's size. The caller vouches
            // for its content, and `held` keeps the memory alive.
            unsafe {
                let launch = library.get::<Launch>("launch").unwrap();
                launch(blocks, argument.as_ptr(), argument.len());
            }
            drop(held);
        });
        Ok(())
    }

    fn wait(&self) -> Result<()> {
        self.queue.wait();
        Ok(())
    }
}

pub(crate) struct HostBuffer {
    words: Arc<Words>,
    bytes: u64,
    queue: Queue,
    free_bytes: Rc<Cell<u64>>,
}

impl Buffer for HostBuffer {
    fn clear(&self) -> Result<()> {
        let words = self.words.clone();
        self.queue.push(move || words.zero());
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.queue.wait();
        self.words.write(offset, bytes);
        Ok(())
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.queue.wait();
        self.words.read(offset, bytes);
        Ok(())
    }
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        self.queue.wait();
        self.words.assert_margins_are_untouched();
        self.free_bytes.set(self.free_bytes.get() + self.bytes);
    }
}

pub(crate) struct HostSharedMemory(Arc<Words>);

impl AsRef<[AtomicU32]> for HostSharedMemory {
    fn as_ref(&self) -> &[AtomicU32] {
        self.0.words()
    }
}

pub(crate) struct HostFunction {
    library: Arc<Library>,
    block_threads: u32,
}

impl Function for HostFunction {
    fn block_threads(&self) -> u32 {
        self.block_threads
    }

    fn resident_blocks(&self) -> u32 {
        2
    }
}

pub(crate) struct HostEvent {
    queue: Queue,
    /// When the card's thread reached its latest record.
    reached: RefCell<Arc<OnceLock<Instant>>>,
}

impl HostEvent {
    fn reached(&self) -> Option<Instant> {
        self.reached.borrow().get().copied()
    }
}

impl Event for HostEvent {
    fn record(&self) -> Result<()> {
        let reached = Arc::new(OnceLock::new());
        self.reached.replace(reached.clone());
        self.queue.push(move || {
            reached.get_or_init(Instant::now);
        });
        Ok(())
    }

    fn has_happened(&self) -> Result<bool> {
        Ok(self.reached().is_some())
    }

    fn since(&self, earlier: &HostEvent) -> Result<Duration> {
        Ok(self.reached().unwrap() - earlier.reached().unwrap())
    }
}
