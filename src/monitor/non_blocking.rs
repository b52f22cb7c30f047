//! A bounded queue in front of something that may block: a terminal, a pipe or a disk.
//!
//! Writing never waits and never fails. A thread of its own passes the lines on, in order.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use crossbeam_channel::{Sender, bounded};

const QUEUE_LINES: usize = 8192;

enum Item {
    Line(Vec<u8>),
    /// Dropped when its turn comes, which tells the receiver that all before it is written.
    Flush(Sender<()>),
}

/// Each `write` is one line. When the queue is full, lines are dropped and counted.
#[derive(Clone)]
pub(super) struct NonBlockingWriter {
    queue: Sender<Item>,
    dropped: Arc<AtomicU64>,
}

impl NonBlockingWriter {
    /// `sink` gets each line, and how many were dropped just before it.
    pub fn new(
        name: &str,
        mut sink: impl FnMut(&[u8], u64) + Send + 'static,
    ) -> io::Result<NonBlockingWriter> {
        let (queue, items) = bounded(QUEUE_LINES);
        let dropped = Arc::new(AtomicU64::new(0));
        let count = dropped.clone();
        thread::Builder::new().name(name.into()).spawn(move || {
            for item in items {
                match item {
                    Item::Line(line) => {
                        let dropped_before = count.swap(0, Relaxed);
                        sink(&line, dropped_before);
                    }
                    Item::Flush(done) => drop(done),
                }
            }
        })?;
        Ok(NonBlockingWriter { queue, dropped })
    }

    /// Waits for what is queued to be written, but not past `deadline`.
    pub fn drain(&self, deadline: Instant) {
        let (done, finished) = bounded(0);
        let queued = self.queue.send_deadline(Item::Flush(done), deadline);
        if queued.is_ok() {
            let _ = finished.recv_deadline(deadline);
        }
    }
}

impl Write for NonBlockingWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let queued = self.queue.try_send(Item::Line(line.into()));
        if queued.is_err() {
            self.dropped.fetch_add(1, Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
