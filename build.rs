//! Embeds `kernels/` in the binary. NVRTC compiles them at run time, so building needs no CUDA.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=kernels");
    let folder = |variable| PathBuf::from(env::var_os(variable).expect("cargo sets this"));

    let mut entries = Vec::new();
    for file in fs::read_dir(folder("CARGO_MANIFEST_DIR").join("kernels"))? {
        let file = file?;
        let name = file.file_name();
        let path = file.path();
        if path.extension().is_some_and(|extension| extension == "cu" || extension == "cuh") {
            entries.push(format!("({name:?}, include_bytes!({path:?}))"));
        }
    }
    entries.sort();
    fs::write(folder("OUT_DIR").join("kernels.rs"), format!("&[{}]", entries.join(",\n")))
}
