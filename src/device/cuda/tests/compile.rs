//! Real NVRTC compiles, which need no GPU. `.ci/run` covers every algorithm and variant.

use crate::device::cuda::{Arch, Build, Compiler, Kernel, Output, Variant};
use crate::testing::small_work;

pub(super) fn compiler(cards: &[crate::device::cuda::CardInfo]) -> Compiler {
    let given = std::env::var_os("WARPICK_NVRTC");
    let force_ptx = std::env::var_os("WARPICK_FORCE_PTX").is_some();
    Compiler::find(given.as_deref().map(AsRef::as_ref), cards, Build::Release, force_ptx)
        .expect("scripts/test fetches NVRTC")
}

#[test]
fn the_kernels_compile_without_spills_from_turing_to_blackwell() {
    let compiler = compiler(&[]);
    let mut requests = Vec::new();
    for arch in [75, 80, 86, 89, 90, 100, 120].map(Arch) {
        let searches = ["ethash", "kawpow"].map(|name| {
            let work = small_work(name, 4_690_001).0;
            Kernel::search(
                &work,
                Variant::fitting(work.algorithm.row().family, arch.shared_bytes())[0],
            )
        });
        for kernel in [Kernel::Dag, Kernel::Ceiling].into_iter().chain(searches) {
            requests.push((arch, kernel, compiler.request(kernel, Output::Cubin(arch))));
        }
    }
    for (arch, kernel, image) in requests {
        let image = image.wait().as_ref().unwrap();
        let usage = image.usage.unwrap();
        assert!(image.code.starts_with(b"\x7fELF"));
        assert_eq!(usage.spill_bytes, 0, "{} for {arch}", kernel.name());
        assert!(usage.shared_bytes <= arch.shared_bytes(), "{} for {arch}", kernel.name());
    }
}

#[test]
fn ptx_is_text_that_ends_in_nul() {
    let image = compiler(&[]).request(Kernel::Dag, Output::Ptx(Arch(75)));
    let text = str::from_utf8(&image.wait().as_ref().unwrap().code).unwrap();
    assert!(text.contains(".entry dag") && text.ends_with('\0'));
}
