//! A kernel on a card, made from the binary that the driver gave for the card's model.

use opencl3::kernel::Kernel;
use opencl3::program::Program;

use super::queue::{Queue, ResultExt};
use super::source::{self, Dialect};
use crate::device::Result;
use crate::device::gpu::{Function, Image, KernelSpec};

pub(crate) struct OpenClFunction {
    /// The driver keeps its program for as long as it needs it.
    pub(super) kernel: Kernel,
    block_threads: u32,
    blocks_per_sm: u32,
    /// For each block, by the driver's report.
    pub local_bytes: Option<u32>,
    /// For each thread, likewise: what has not fitted into registers.
    pub private_bytes: Option<u32>,
}

impl OpenClFunction {
    pub(super) fn load(
        queue: &Queue,
        spec: &KernelSpec,
        dialect: Dialect,
        image: &Image,
    ) -> Result<OpenClFunction> {
        let options = source::options(spec, dialect);
        let built = Program::create_and_build_from_binary(&queue.context, &[&image.code], &options);
        let program = built.during("loading a kernel")?;
        let kernel = Kernel::create(&program, spec.name).during("loading a kernel")?;

        let device = queue.context.default_device();
        Ok(OpenClFunction {
            block_threads: spec.block_threads,
            blocks_per_sm: spec.blocks_per_sm,
            local_bytes: kernel.get_local_mem_size(device).ok().map(|bytes| bytes as u32),
            private_bytes: kernel.get_private_mem_size(device).ok().map(|bytes| bytes as u32),
            kernel,
        })
    }
}

impl Function for OpenClFunction {
    fn block_threads(&self) -> u32 {
        self.block_threads
    }

    /// OpenCL cannot tell, so this is what the kernel was written for.
    fn resident_blocks(&self) -> u32 {
        self.blocks_per_sm
    }
}
