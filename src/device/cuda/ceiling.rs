//! The hashrate that a card's memory would allow, if hashing were nothing but its DAG reads.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::abi::Reads;
use super::dag::Dag;
use super::driver::{Buffer, Context, Function};
use crate::device::DeviceError;
use crate::pow::Family;

const LAUNCHES: u32 = 3;
const WAVES: u32 = 32;
const READS_PER_THREAD: u32 = 2048;

/// `kernel` is `Kernel::Ceiling`.
#[expect(unsafe_code)]
pub(super) fn measure(
    context: &Rc<Context>,
    kernel: &Function,
    dag: &Dag,
    family: Family,
    multiprocessors: u32,
) -> Result<f64, DeviceError> {
    let (rows, lanes_per_row, rows_per_hash) = match family {
        Family::Ethash => (dag.epoch.dag_items, 8, 64),
        Family::ProgPow(params) => (dag.epoch.progpow_rows(), 16, params.rounds),
    };
    let (dag, sink) = (dag.nodes.address, Buffer::new(context, 4)?);
    // Only the tests have DAGs small enough to shorten this.
    let per_thread = READS_PER_THREAD.min(rows / 128);
    let reads = Reads { dag, sink: sink.address, rows, lanes_per_row, per_thread, padding: 0 };
    let blocks = WAVES * kernel.resident_blocks * multiprocessors;

    let mut fastest = Duration::MAX;
    for _ in 0..LAUNCHES {
        let started = Instant::now();
        // SAFETY: `reads` is ceiling.cu's parameter, and its rows lie within the DAG.
        unsafe { kernel.launch(blocks, reads) }?;
        context.wait()?;
        fastest = fastest.min(started.elapsed());
    }
    let groups = blocks * kernel.block_threads / lanes_per_row;
    Ok(f64::from(groups) * f64::from(per_thread) / f64::from(rows_per_hash) / fastest.as_secs_f64())
}
