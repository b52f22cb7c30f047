//! The CUDA back end. All of warpick's `unsafe` is in `driver` and `nvrtc`, which wrap the two
//! libraries, and in the three places that launch a kernel.

mod abi;
mod arch;
mod card;
mod ceiling;
mod compiler;
mod dag;
mod dag_cache;
#[expect(unsafe_code)]
mod driver;
mod gpu;
mod kernels;
#[expect(unsafe_code)]
mod nvrtc;
mod nvrtc_search;
mod occupancy;
mod queue;
mod source;
mod tuner;
mod tuning;
mod variant;

#[cfg(test)]
#[expect(unsafe_code)]
mod tests;

pub(crate) use arch::{Arch, Output, Version};
pub(crate) use card::CardInfo;
pub(crate) use compiler::{Build, Compiler, Usage};
pub(crate) use driver::Driver;
pub(crate) use gpu::{Gpu, GpuOptions};
pub(crate) use nvrtc::Nvrtc;
pub(crate) use occupancy::Occupancy;
pub(crate) use source::Kernel;
pub(crate) use variant::Variant;
