//! The kernels on one card: those being compiled, those loaded, and a few kept for a return.

use std::rc::Rc;
use std::sync::Arc;

use super::compiler::PendingImage;
use super::driver::{Context, Function};
use super::{Compiler, Kernel, Output};
use crate::device::DeviceError;
use crate::timeline;

const KEPT: usize = 8;

pub(super) struct Kernels {
    compiler: Arc<Compiler>,
    output: Output,
    /// The most recently wanted is last.
    entries: Vec<Entry>,
}

struct Entry {
    kernel: Kernel,
    /// Held even when loaded, so that other cards find it compiled.
    image: PendingImage,
    function: Option<Rc<Function>>,
}

impl Kernels {
    pub fn new(compiler: Arc<Compiler>, output: Output) -> Kernels {
        Kernels { compiler, output, entries: Vec::new() }
    }

    fn entry(&self, kernel: Kernel) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.kernel == kernel)
    }

    /// Starts compiling whichever of `kernels` are new, in that order.
    pub fn want(&mut self, kernels: &[Kernel]) {
        // A job that has passed must not keep the compiler from the present one.
        self.entries.retain(|entry| entry.function.is_some() || kernels.contains(&entry.kernel));
        for &kernel in kernels {
            let entry = match self.entries.iter().position(|entry| entry.kernel == kernel) {
                Some(at) => self.entries.remove(at),
                None => Entry {
                    kernel,
                    image: self.compiler.request(kernel, self.output),
                    function: None,
                },
            };
            self.entries.push(entry);
        }
    }

    pub fn loaded(&self, kernel: Kernel) -> Option<Rc<Function>> {
        self.entry(kernel)?.function.clone()
    }

    /// Whether `want` or `load` has something to do for it.
    pub fn needs_attention(&self, kernel: Kernel) -> bool {
        self.entry(kernel)
            .is_none_or(|entry| entry.function.is_none() && entry.image.get().is_some())
    }

    /// The kernel, loaded now if need be, or `None` while it is being compiled.
    pub fn load(
        &mut self,
        context: &Rc<Context>,
        kernel: Kernel,
    ) -> Result<Option<Rc<Function>>, DeviceError> {
        let Some(entry) = self.entries.iter_mut().find(|entry| entry.kernel == kernel) else {
            return Ok(None);
        };
        if let (None, Some(image)) = (&entry.function, entry.image.get()) {
            let _span = timeline::span!("load kernel", kernel = kernel.name());
            let code = &image.as_ref().map_err(Clone::clone)?.code;
            let (threads, shared) = (kernel.block_threads(), kernel.dynamic_shared_bytes());
            entry.function =
                Some(Function::load(context, code, kernel.name(), threads, shared)?.into());
            let function = entry.function.clone();
            self.entries.drain(..self.entries.len().saturating_sub(KEPT));
            return Ok(function);
        }
        Ok(entry.function.clone())
    }

    /// Waits for the compiler, for callers that are not mining.
    pub fn load_now(
        &mut self,
        context: &Rc<Context>,
        kernel: Kernel,
    ) -> Result<Rc<Function>, DeviceError> {
        self.want(&[kernel]);
        if let Some(entry) = self.entry(kernel) {
            entry.image.wait();
        }
        Ok(self.load(context, kernel)?.expect("the compile has finished"))
    }
}
