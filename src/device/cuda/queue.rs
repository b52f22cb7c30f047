//! The search batches in flight on one card.

use std::collections::VecDeque;
use std::rc::Rc;

use super::Variant;
use super::abi::{self, Mailbox};
use super::dag::Dag;
use super::driver::{Buffer, Context, Event, Function, Mapped};
use crate::device::{Batch, BatchState, DeviceError, Found, MAX_BATCH};

pub(super) struct Queue {
    in_flight: VecDeque<InFlight>,
    spare: Vec<Slot>,
    context: Rc<Context>,
}

/// What one launch needs to itself.
struct Slot {
    mailbox: Mapped,
    counters: Buffer,
    start: Event,
    end: Event,
}

struct InFlight {
    slot: Slot,
    batch: Batch,
    variant: Variant,
    /// Mailbox slots already read.
    collected: usize,
}

impl Slot {
    fn new(context: &Rc<Context>) -> Result<Slot, DeviceError> {
        Ok(Slot {
            mailbox: Mapped::new(context, Mailbox::WORDS)?,
            counters: Buffer::new(context, abi::COUNTER_BYTES)?,
            start: Event::new(context)?,
            end: Event::new(context)?,
        })
    }

    fn mailbox(&self) -> Mailbox<'_> {
        Mailbox(self.mailbox.words())
    }
}

impl Queue {
    pub fn new(context: &Rc<Context>) -> Result<Queue, DeviceError> {
        let spare = vec![Slot::new(context)?, Slot::new(context)?];
        Ok(Queue { in_flight: VecDeque::new(), spare, context: context.clone() })
    }

    /// `function` is `Kernel::search` of the batch's work and `variant`.
    #[expect(unsafe_code)]
    pub fn launch(
        &mut self,
        batch: &Batch,
        dag: &Dag,
        variant: Variant,
        function: &Function,
        multiprocessors: u32,
    ) -> Result<(), DeviceError> {
        assert!(dag.epoch == batch.work.epoch && batch.size <= MAX_BATCH);
        let slot = self.spare.pop().map_or_else(|| Slot::new(&self.context), Ok)?;
        slot.mailbox().reset(batch);
        slot.counters.clear()?;
        let (counters, mailbox) = (slot.counters.address, slot.mailbox.address);
        let search = abi::Search::new(batch, dag.nodes.address, counters, mailbox);
        let blocks = (function.resident_blocks * multiprocessors)
            .min(batch.size.div_ceil(function.block_threads).max(1));

        slot.start.record()?;
        // SAFETY: `search` is the parameter of both search kernels. The DAG is that of the
        // batch's epoch, the slot's buffers have the kernels' sizes, and freeing any of them
        // waits for the kernel.
        unsafe { function.launch(blocks, search) }?;
        slot.end.record()?;
        self.in_flight.push_back(InFlight { slot, batch: *batch, variant, collected: 0 });
        Ok(())
    }

    /// The batch that `poll` looks at, and the variant that runs it.
    pub fn oldest(&self) -> Option<(Batch, Variant)> {
        self.in_flight.front().map(|oldest| (oldest.batch, oldest.variant))
    }

    pub fn poll(&mut self, found: &mut Vec<Found>) -> Result<BatchState, DeviceError> {
        let Some(InFlight { slot, batch, collected, .. }) = self.in_flight.front_mut() else {
            return Ok(BatchState::Queued);
        };
        // Asked first, so that no result can arrive between the last look and the end.
        let done = slot.end.has_happened()?;
        while let Some(result) = slot.mailbox().found(*collected, batch.first_nonce) {
            found.push(result);
            *collected += 1;
        }
        if !done {
            return Ok(if slot.mailbox().started() {
                BatchState::Running
            } else {
                BatchState::Queued
            });
        }
        let hashed = slot.mailbox().hashed().min(batch.size);
        let busy = slot.end.since(&slot.start)?;
        self.spare.extend(self.in_flight.pop_front().map(|finished| finished.slot));
        Ok(BatchState::Done { hashed, busy })
    }

    pub fn cancel(&self) {
        self.in_flight.iter().for_each(|batch| batch.slot.mailbox().cancel());
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.cancel();
    }
}
