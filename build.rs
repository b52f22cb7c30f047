//! Embeds `kernels/` in the binary. They are compiled at run time, so building needs no GPU tools.

use std::path::PathBuf;
use std::{env, fs, io};

const EXTENSIONS: [&str; 4] = ["cu", "cuh", "cl", "h"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=kernels");
    let folder = |variable| PathBuf::from(env::var_os(variable).expect("cargo sets this"));

    let mut entries = Vec::new();
    for file in fs::read_dir(folder("CARGO_MANIFEST_DIR").join("kernels"))? {
        let file = file?;
        let name = file.file_name();
        let path = file.path();
        if path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|e| extension == *e)) {
            // Not its absolute path, since another checkout may use this list too.
            let place = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/", {name:?})"#);
            entries.push(format!("({name:?}, include_bytes!({place}))"));
        }
    }
    entries.sort();
    fs::write(folder("OUT_DIR").join("kernels.rs"), format!("&[{}]", entries.join(",\n")))
}
