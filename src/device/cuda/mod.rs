//! The CUDA back end. All of warpick's `unsafe` is in `driver` and `nvrtc`, which wrap the two
//! libraries, and where a kernel is launched.
#![allow(unsafe_code)]

mod abi;
mod arch;
mod card;
mod ceiling;
mod compiler;
mod dag;
mod driver;
mod gpu;
mod kernels;
mod nvrtc;
mod nvrtc_search;
mod queue;
mod sensors;
mod shelf;
mod source;
mod tuner;
mod variant;

#[cfg(test)]
mod tests;

pub(crate) use arch::{Arch, Output, Version};
pub(crate) use card::Card;
pub(crate) use compiler::{Build, Compiler, Usage};
pub(crate) use driver::Driver;
pub(crate) use gpu::{Gpu, GpuOptions};
pub(crate) use kernels::Occupancy;
pub(crate) use nvrtc::Nvrtc;
pub(crate) use sensors::Sensors;
pub(crate) use source::Kernel;
pub(crate) use variant::Variant;
