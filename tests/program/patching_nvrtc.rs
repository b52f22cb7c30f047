//! Plants a fault in the kernels of an unchanged program, by way of the NVRTC that it loads.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::harness::*;

/// A library that stands in for NVRTC, for as long as this lives.
pub struct PatchingNvrtc(TempDir);

impl PatchingNvrtc {
    pub fn build() -> PatchingNvrtc {
        let library = PatchingNvrtc(tempfile::tempdir().unwrap());
        build_over_nvrtc("patching_nvrtc.c", &library.path());
        library
    }

    fn path(&self) -> PathBuf {
        self.folder().join("patching.so")
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    /// The program, whose kernels have `faulty` in the place of `sound`.
    pub fn warpick(&self, arguments: &str, sound: &str, faulty: &str) -> Command {
        let mut command = warpick(arguments);
        command.env("WARPICK_NVRTC", self.path()).env("PATCH_FROM", sound).env("PATCH_TO", faulty);
        command
    }
}

/// Builds a library that gets from the real NVRTC every function that it does not have itself.
pub fn build_over_nvrtc(source: &str, output: &Path) {
    let real = real_nvrtc();
    let folder = real.parent().unwrap().display();
    let search_path = format!("-Wl,--disable-new-dtags,-rpath,{folder}");
    let link = ["-Wl,--no-as-needed".as_ref(), real.as_ref(), search_path.as_ref()];
    build_library(source, output, &link);
}

/// The one that the program finds. With no card to check, the doctor is quick to name it.
pub fn real_nvrtc() -> PathBuf {
    let doctor = finished(warpick("doctor").env("CUDA_VISIBLE_DEVICES", ""), 3);
    let version_and_path = doctor.says("ok    NVRTC", 1);
    version_and_path.split_once(" at ").unwrap().1.into()
}
