//! Compiles kernels in the background, once for each architecture however many cards share it.

use std::path::Path;
use std::sync::Arc;
use std::thread;

use super::{CardInfo, Kernel, Nvrtc, Output, Version};
use crate::device::{BuildPool, DeviceError, Pending};
use crate::timeline;

/// Each running compile holds tens of megabytes.
const MAX_THREADS: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Build {
    #[default]
    Release,
    /// As fast, and profilers can point at source lines.
    LineInfo,
    /// Unoptimised, for cuda-gdb.
    Debug,
}

pub(crate) struct Image {
    pub code: Vec<u8>,
    /// Unknown for PTX, which the driver has yet to compile.
    pub usage: Option<Usage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Usage {
    pub registers: u32,
    pub spill_bytes: u32,
    pub shared_bytes: u32,
}

pub(crate) type PendingImage = Arc<Pending<Result<Image, DeviceError>>>;

pub(crate) struct Compiler {
    pub nvrtc: Arc<Nvrtc>,
    force_ptx: bool,
    build_pool: BuildPool<(Kernel, Output), Result<Image, DeviceError>>,
}

impl Compiler {
    /// Finds an NVRTC, preferring one that serves all of `cards`.
    pub fn find(
        given: Option<&Path>,
        cards: &[CardInfo],
        build: Build,
        force_ptx: bool,
    ) -> Result<Compiler, DeviceError> {
        let serves_all = |nvrtc: &Nvrtc| cards.iter().all(|c| output(nvrtc, c, force_ptx).is_ok());
        let nvrtc = Arc::new(Nvrtc::find(given, serves_all)?);
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let shared = nvrtc.clone();
        let build_pool = BuildPool::new("compiler", threads, move |&(kernel, output), pending| {
            pending.deliver(compile(&shared, kernel, output, build));
        });
        Ok(Compiler { nvrtc, force_ptx, build_pool })
    }

    pub fn output_for(&self, card: &CardInfo) -> Result<Output, DeviceError> {
        output(&self.nvrtc, card, self.force_ptx)
    }

    pub fn request(&self, kernel: Kernel, output: Output) -> PendingImage {
        self.build_pool.request(&(kernel, output))
    }
}

fn output(nvrtc: &Nvrtc, card: &CardInfo, force_ptx: bool) -> Result<Output, DeviceError> {
    let driver = card.driver.version;
    Output::choose(card.arch, &nvrtc.archs, nvrtc.version, driver, force_ptx).map_err(|reason| {
        let CardInfo { name, arch, .. } = card;
        DeviceError::Unusable(format!("{name} ({arch}, driver for CUDA {driver}): {reason}"))
    })
}

fn compile(
    nvrtc: &Nvrtc,
    kernel: Kernel,
    output: Output,
    build: Build,
) -> Result<Image, DeviceError> {
    let variant = kernel.variant().map(|variant| variant.name);
    let period = if let Kernel::ProgPow(.., period) = kernel { Some(period) } else { None };
    let _span = timeline::span!("compile", kernel = kernel.name(), variant, period, %output);
    tracing::debug!("compiling {} {} for {output}", kernel.name(), variant.unwrap_or_default());

    let mut options = vec!["--std=c++17", "--ptxas-options=-v"];
    match build {
        Build::Release => {}
        Build::LineInfo => options.push("--generate-line-info"),
        Build::Debug => options.push("--device-debug"),
    }
    // NVRTC's own cache would fill up with periods that never return, and a hit reports nothing.
    if nvrtc.version >= Version(12, 9) {
        options.push("--no-cache");
    }
    let (code, log) = nvrtc.compile(&kernel.sources(), output, &options).map_err(|log| {
        DeviceError::Unusable(format!(
            "NVRTC {} could not compile {} for {output}; try NVRTC 12.9. It said: {log}",
            nvrtc.version,
            kernel.name()
        ))
    })?;

    // ptxas writes, say, "0 bytes spill stores" and "Used 80 registers, 14336 bytes smem".
    let before = |unit: &str| log.split_once(unit)?.0.rsplit(' ').next()?.parse::<u32>().ok();
    let usage = before(" registers").map(|registers| Usage {
        registers,
        spill_bytes: before(" bytes spill stores").unwrap_or(0),
        shared_bytes: before(" bytes smem").unwrap_or(0) + kernel.dynamic_shared_bytes(),
    });
    Ok(Image { code, usage })
}
