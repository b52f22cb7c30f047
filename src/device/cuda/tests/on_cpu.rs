//! The very sources that NVRTC gets, compiled by g++ and run against the reference.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bytemuck::Pod;
use libloading::Library;
use memmap2::MmapMut;

use crate::device::cuda::abi::{Mailbox, Search, Slice};
use crate::device::cuda::{Kernel, Variant};
use crate::device::{Batch, Found};
use crate::pow::{Algorithm, LightCache, Target, Work};
use crate::testing::small_work;

struct HostKernel(Library);

impl HostKernel {
    fn compile(kernel: Kernel) -> HostKernel {
        let folder = tempfile::tempdir().unwrap();
        let (main, headers) = kernel.sources();
        let entry = format!(
            "#include \"shim.h\"\n#include \"{}\"\n\
             extern \"C\" void launch(unsigned blocks, const void* bytes, size_t size) {{\
             shim::launch({}, blocks, BLOCK_THREADS, bytes, size); }}",
            main.0,
            kernel.name()
        );
        let own = [main, ("entry.cpp", entry), ("shim.h", include_str!("shim.h").into())];
        for (name, text) in headers.into_iter().chain(own) {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let flags = "-std=c++17 -O1 -shared -fPIC -fno-strict-aliasing entry.cpp -o kernel.so";
        let status = Command::new("g++").args(flags.split(' ')).current_dir(&folder).status();
        assert!(status.expect("these tests need g++").success());
        // SAFETY: the library is the one just built from our own sources.
        HostKernel(unsafe { Library::new(folder.path().join("kernel.so")) }.unwrap())
    }

    fn launch<T: Pod>(&self, blocks: u32, argument: T) {
        // SAFETY: `launch` has this type and checks the size. The tests pass live, sized buffers.
        unsafe {
            let launch =
                self.0.get::<unsafe extern "C" fn(u32, *const T, usize)>("launch").unwrap();
            launch(blocks, &argument, size_of::<T>());
        }
    }
}

fn reference_dag(cache: &LightCache) -> MmapMut {
    let mut dag = MmapMut::map_anon(cache.epoch().dag_bytes() as usize).unwrap();
    for (index, node) in dag.chunks_mut(64).enumerate() {
        node.copy_from_slice(bytemuck::bytes_of(&cache.nodes::<1>(index as u32)));
    }
    dag
}

/// Returns what was found, in order of nonce, and the count of nonces hashed.
fn search(kernel: &HostKernel, batch: &Batch, dag: &[u8], cancelled: bool) -> (Vec<Found>, u32) {
    let words: Vec<_> = (0..Mailbox::WORDS).map(|_| AtomicU32::new(0)).collect();
    let (mailbox, counters) = (Mailbox(&words), [AtomicU32::new(0), AtomicU32::new(0)]);
    mailbox.reset(batch);
    if cancelled {
        mailbox.cancel();
    }
    let addresses = (dag.as_ptr() as u64, counters.as_ptr() as u64, words.as_ptr() as u64);
    kernel.launch(2, Search::new(batch, addresses.0, addresses.1, addresses.2));
    assert!(mailbox.started());
    let mut found: Vec<_> =
        (0..).map_while(|slot| mailbox.found(slot, batch.first_nonce)).collect();
    found.sort_by_key(|found| found.nonce);
    (found, mailbox.hashed())
}

fn check_against_reference(work: Work, cache: &LightCache, variant: Variant) {
    let kernel = HostKernel::compile(Kernel::search(&work, variant));
    // More than a warp and not a multiple of one, across a carry into the nonce's high word.
    let batch = Batch { work, first_nonce: 0x1234_ffff_fff0, size: 45, target: Target::MAX };
    let nonces = batch.first_nonce..batch.first_nonce + 45;
    let expected = nonces.map(|nonce| Found { nonce, hashes: work.hash(cache, nonce) }).collect();
    let got = search(&kernel, &batch, &reference_dag(cache), false);
    assert_eq!(got, (expected, 45), "{} {}", work.algorithm, variant.name);
}

#[test]
fn every_algorithm_matches_the_reference() {
    for algorithm in Algorithm::all().filter(|algorithm| !algorithm.is_testnet()) {
        let (work, cache) = small_work(algorithm.name(), algorithm.row().typical_height);
        check_against_reference(
            work,
            &cache,
            Variant::fitting(algorithm.row().family, u32::MAX)[0],
        );
    }
}

#[test]
fn every_variant_matches_the_reference() {
    for name in ["ethash", "kawpow"] {
        let (work, cache) = small_work(name, 300);
        for variant in Variant::fitting(work.algorithm.row().family, u32::MAX).into_iter().skip(1) {
            check_against_reference(work, &cache, variant);
        }
    }
}

#[test]
fn a_search_honours_its_target_its_mailbox_and_a_cancel() {
    let (work, cache) = small_work("ethash", 0);
    let kernel = HostKernel::compile(Kernel::Ethash("flight4x4".parse().unwrap()));
    let dag = reference_dag(&cache);
    let mut hashes: Vec<_> =
        (0..64).map(|n| Target::from(work.hash(&cache, n).final_hash)).collect();
    hashes.sort();

    let batch = Batch { work, first_nonce: 0, size: 64, target: hashes[4] };
    assert_eq!(search(&kernel, &batch, &dag, false).0.len(), 5, "equality counts");
    assert_eq!(search(&kernel, &batch, &dag, true), (vec![], 0));
    let flood = Batch { size: 1100, target: Target::MAX, ..batch };
    assert_eq!(search(&kernel, &flood, &dag, false).0.len(), Mailbox::SLOTS);
}

#[test]
fn the_dag_kernel_builds_every_node_and_finds_damage() {
    let kernel = HostKernel::compile(Kernel::Dag);
    for name in ["ethash", "kawpow"] {
        let (work, cache) = small_work(name, 0);
        let (epoch, expected) = (work.epoch, reference_dag(&cache));
        let mut dag = MmapMut::map_anon(expected.len() + 64).unwrap();
        let (address, light) = (dag.as_mut_ptr() as u64, cache.bytes().as_ptr() as u64);
        let slice = |first| Slice::build(epoch, address, light, first, 1500);
        for first in [0, slice(0).end()] {
            kernel.launch(slice(first).count.div_ceil(128), slice(first));
        }
        assert!(dag[..expected.len()] == expected[..], "{name}");
        assert_eq!(dag[expected.len()..], [0; 64], "nothing is written past the end");

        for node in [0, 1, 7, 2037] {
            dag[64 * node + 63] ^= 1;
        }
        let mismatches = AtomicU32::new(0);
        let check = slice(0).checking(epoch, 7, mismatches.as_ptr() as u64);
        kernel.launch(check.count.div_ceil(128), check);
        assert_eq!(mismatches.load(Relaxed), 3, "node 1 is not in the sample");
    }
}
