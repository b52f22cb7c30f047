//! The driver and one NVRTC, joined: which code a card gets, and how it is compiled.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::context::{CudaCard, PrimaryContext};
use super::nvrtc::CompileError;
use super::{Arch, Driver, Nvrtc, Output, Version, jit, source};
use crate::device::gpu::{CardInfo, Image, KernelSpec, Runtime, Usage, kernel_text};
use crate::device::{DeviceError, Result};

/// What a kernel is compiled for, beside running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Build {
    #[default]
    Release,
    /// As fast, and profilers can point at source lines.
    LineInfo,
    /// Unoptimised, for cuda-gdb.
    Debug,
}

/// What NVRTC is to make, and for which card.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CudaTarget {
    pub output: Output,
    /// For PTX that is to run: the architecture of the card that the driver compiles it for.
    runs_on: Option<Arch>,
}

/// The output as NVRTC makes it.
impl From<Output> for CudaTarget {
    fn from(output: Output) -> CudaTarget {
        CudaTarget { output, runs_on: None }
    }
}

impl fmt::Display for CudaTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.output.fmt(f)
    }
}

/// The runtime of NVIDIA's cards. It compiles with no driver installed.
pub(crate) struct Cuda {
    pub nvrtc: Nvrtc,
    build: Build,
    force_ptx: bool,
    /// The cards that are open. The driver compiles PTX only in a context.
    open_cards: Mutex<Vec<(Arch, Weak<PrimaryContext>)>>,
}

impl Cuda {
    /// Finds an NVRTC, preferring one that serves all of `cards`. `given` rules out all others.
    pub fn find(
        given: Option<&Path>,
        cards: &[CardInfo],
        build: Build,
        force_ptx: bool,
    ) -> Result<Cuda> {
        let serves_all =
            |nvrtc: &Nvrtc| cards.iter().all(|card| output_for(nvrtc, card, force_ptx).is_ok());
        let nvrtc = Nvrtc::find(given, serves_all)?;
        Ok(Cuda { nvrtc, build, force_ptx, open_cards: Mutex::default() })
    }

    fn options(&self, kernel: &KernelSpec) -> Vec<&'static str> {
        let mut options = vec!["--std=c++17", "--ptxas-options=-v"];
        match self.build {
            Build::Release => {}
            Build::LineInfo => options.push("--generate-line-info"),
            Build::Debug => options.push("--device-debug"),
        }
        // NVRTC's own cache would fill up with periods that never return, and a hit reports nothing.
        if self.nvrtc.version >= Version(12, 9) {
            options.push("--no-cache");
            if kernel.is_quick && self.build != Build::Debug {
                options.push("--Ofast-compile=min");
            }
        }
        options
    }

    fn context_on(&self, arch: Arch) -> Option<Arc<PrimaryContext>> {
        let open_cards = self.open_cards.lock();
        open_cards.iter().filter(|card| card.0 == arch).find_map(|card| card.1.upgrade())
    }

    fn explain(&self, error: &CompileError, kernel: &KernelSpec, output: Output) -> DeviceError {
        let what =
            format!("NVRTC {} could not compile {} for {output}", self.nvrtc.version, kernel.name);
        if error.is_lasting() {
            DeviceError::Unusable(format!("{what}; try NVRTC 12.9. It said: {error}"))
        } else {
            DeviceError::Failed(format!("{what}; if it recurs, free some memory. It said: {error}"))
        }
    }
}

impl Runtime for Cuda {
    type Card = CudaCard;
    type Target = CudaTarget;

    fn target_for(&self, card: &CardInfo) -> Result<CudaTarget> {
        let output = output_for(&self.nvrtc, card, self.force_ptx)?;
        let runs_on = matches!(output, Output::Ptx(_)).then(|| Arch::of(card));
        Ok(CudaTarget { output, runs_on })
    }

    fn compile(&self, kernel: &KernelSpec, target: CudaTarget) -> Result<Image> {
        let outcome =
            self.nvrtc.compile(&source::sources(kernel), target.output, &self.options(kernel));
        let compiled = outcome.map_err(|error| self.explain(&error, kernel, target.output))?;
        let usage = read_usage(&compiled.log, kernel);

        // With no such card open yet, none is mining either, and the first will compile the PTX.
        let context = target.runs_on.and_then(|arch| self.context_on(arch));
        let machine_code = context.and_then(|context| jit::compile(&context, &compiled.code));
        Ok(Image { code: machine_code.unwrap_or(compiled.code), usage })
    }

    fn code_version(&self, _: CudaTarget) -> String {
        format!("{}-{:08x}", self.nvrtc.version, kernel_text::fingerprint())
    }

    fn open(&self, card: &CardInfo) -> Result<CudaCard> {
        let device = Driver::load()?.device(card.ordinal)?;
        let opened = CudaCard::open(device, card)?;
        let mut open_cards = self.open_cards.lock();
        open_cards.retain(|card| card.1.strong_count() > 0);
        open_cards.push((Arch::of(card), opened.primary_context()));
        Ok(opened)
    }
}

fn output_for(nvrtc: &Nvrtc, card: &CardInfo, force_ptx: bool) -> Result<Output> {
    let driver = Driver::load()?.version;
    let arch = Arch::of(card);
    Output::choose(arch, &nvrtc.archs, nvrtc.version, driver, force_ptx).map_err(|reason| {
        DeviceError::Unusable(format!("{} ({arch}, driver for CUDA {driver}): {reason}", card.name))
    })
}

/// The assembler writes, say, "0 bytes spill stores" and "Used 80 registers, 14336 bytes smem".
/// For PTX it does not run.
fn read_usage(log: &str, kernel: &KernelSpec) -> Option<Usage> {
    let number_before = |unit: &str| {
        let (before, _) = log.split_once(unit)?;
        before.rsplit(' ').next()?.parse::<u32>().ok()
    };
    Some(Usage {
        registers: number_before(" registers")?,
        spill_bytes: number_before(" bytes spill stores").unwrap_or(0),
        shared_bytes: number_before(" bytes smem").unwrap_or(0) + kernel.dynamic_shared_bytes,
    })
}
