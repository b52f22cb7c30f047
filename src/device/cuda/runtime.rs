//! The driver and one NVRTC, joined: which code a card gets, and how it is compiled.

use std::path::Path;

use super::context::CudaCard;
use super::{Arch, Driver, Nvrtc, Output, Version, source};
use crate::device::gpu::{CardInfo, Image, KernelSpec, Runtime, Usage};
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

/// The runtime of NVIDIA's cards. It compiles with no driver installed.
pub(crate) struct Cuda {
    pub nvrtc: Nvrtc,
    build: Build,
    force_ptx: bool,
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
        Ok(Cuda { nvrtc, build, force_ptx })
    }

    fn options(&self) -> Vec<&'static str> {
        let mut options = vec!["--std=c++17", "--ptxas-options=-v"];
        match self.build {
            Build::Release => {}
            Build::LineInfo => options.push("--generate-line-info"),
            Build::Debug => options.push("--device-debug"),
        }
        // NVRTC's own cache would fill up with periods that never return, and a hit reports nothing.
        if self.nvrtc.version >= Version(12, 9) {
            options.push("--no-cache");
        }
        options
    }
}

impl Runtime for Cuda {
    type Card = CudaCard;
    type Target = Output;

    fn target_for(&self, card: &CardInfo) -> Result<Output> {
        output_for(&self.nvrtc, card, self.force_ptx)
    }

    fn compile(&self, kernel: &KernelSpec, output: Output) -> Result<Image> {
        let outcome = self.nvrtc.compile(&source::sources(kernel), output, &self.options());
        let compiled = outcome.map_err(|log| {
            DeviceError::Unusable(format!(
                "NVRTC {} could not compile {} for {output}; try NVRTC 12.9. It said: {log}",
                self.nvrtc.version, kernel.name
            ))
        })?;
        let usage = read_usage(&compiled.log, kernel);
        Ok(Image { code: compiled.code, usage })
    }

    fn code_version(&self) -> String {
        format!("{}-{:08x}", self.nvrtc.version, source::fingerprint())
    }

    fn open(&self, card: &CardInfo) -> Result<CudaCard> {
        let device = Driver::load()?.device(card.ordinal)?;
        CudaCard::open(device, card.multiprocessors)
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
