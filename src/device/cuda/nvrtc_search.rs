//! Where NVRTC may be. It is no part of the driver, so every rig has it somewhere else.

use std::env;
use std::path::{Path, PathBuf};

const NAMES: &[&str] = if cfg!(windows) {
    &["nvrtc64_120_0.dll", "nvrtc64_130_0.dll"]
} else {
    &["libnvrtc.so.12", "libnvrtc.so.13", "libnvrtc.so"]
};

/// Where a toolkit, or the `site-packages` that holds NVIDIA's wheel, keeps the library.
const BELOW_A_ROOT: [&str; 9] = [
    "",
    "lib64",
    "lib",
    "bin",
    "bin/x64",
    "nvidia/cuda_nvrtc/lib",
    "nvidia/cuda_nvrtc/bin",
    "nvidia/cu13/lib",
    "nvidia/cu13/bin/x86_64",
];

/// The libraries to try, best first. `given`, a file or a folder, rules out all others.
pub(super) fn candidates(given: Option<&Path>) -> Vec<PathBuf> {
    match given {
        Some(folder) if folder.is_dir() => libraries_below(folder),
        Some(file) => vec![file.into()],
        None => {
            let mut found: Vec<_> = roots().iter().flat_map(|root| libraries_below(root)).collect();
            // A bare name is looked up on the loader's path.
            found.extend(NAMES.iter().map(PathBuf::from));
            found
        }
    }
}

fn libraries_below(root: &Path) -> Vec<PathBuf> {
    let folders = BELOW_A_ROOT.iter().map(|folder| root.join(folder));
    let files = folders.flat_map(|folder| NAMES.iter().map(move |name| folder.join(name)));
    files.filter(|file| file.is_file()).collect()
}

fn roots() -> Vec<PathBuf> {
    let mut roots = Vec::new();
    if let Some(beside) = env::current_exe().ok().as_deref().and_then(Path::parent) {
        roots.push(beside.into());
        // A binary built in a checkout finds what scripts/fetch-nvrtc put there.
        let target = beside.ancestors().take(3).find(|folder| folder.ends_with("target"));
        roots.extend(target.map(|target| target.with_file_name(".tools").join("nvrtc")));
    }
    let from_env = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    roots.extend(["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(from_env));
    if cfg!(unix) {
        roots.extend(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    }

    // Where pip puts wheels.
    let user = from_env("HOME").map(|home| home.join(".local"));
    let system = cfg!(unix).then(|| "/usr/local".into());
    let prefixes = [from_env("VIRTUAL_ENV"), from_env("CONDA_PREFIX"), user, system];
    for prefix in prefixes.iter().flatten() {
        let prefix = glob::Pattern::escape(&prefix.to_string_lossy());
        let packages = glob::glob(&format!("{prefix}/lib/python3*/*-packages"));
        roots.extend(packages.into_iter().flatten().flatten());
    }
    roots
}
