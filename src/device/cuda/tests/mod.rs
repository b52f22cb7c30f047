//! Tests with the real NVRTC, and with a real card.

mod compile;
mod on_gpu;

use std::sync::Arc;

use super::{Build, Compiler, Cuda};
use crate::device::gpu::CardInfo;

fn compiler(cards: &[CardInfo], force_ptx: bool) -> Arc<Compiler> {
    let given = std::env::var_os("WARPICK_NVRTC").map(std::path::PathBuf::from);
    let runtime = Cuda::find(given.as_deref(), cards, Build::Release, force_ptx);
    Compiler::new(runtime.expect("scripts/test fetches NVRTC"))
}
