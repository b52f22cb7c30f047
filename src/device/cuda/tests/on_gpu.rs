//! The tests that need a card. `scripts/test-gpu` runs them.

use std::sync::Arc;

use crate::device::cuda::driver::Function;
use crate::device::cuda::{CardInfo, Compiler, Gpu, GpuOptions, Variant};
use crate::device::{Batch, BatchState, Device, DeviceError, Readiness};
use crate::pow::{Hash256, LightCache, Target, Work};
use crate::testing::{algorithm, for_each_vector, small_work};

fn first_card() -> (CardInfo, Arc<Compiler>) {
    let cards = CardInfo::all().unwrap();
    (cards[0].clone(), Arc::new(super::compile::compiler(&cards[..1])))
}

fn open(options: &GpuOptions) -> Gpu {
    let (card, compiler) = first_card();
    Gpu::open(&card, &compiler, options).unwrap()
}

fn real_work(name: &str, height: u64) -> (Work, Arc<LightCache>) {
    let work = Work::new(algorithm(name), height, Hash256([7; 32])).unwrap();
    (work, Arc::new(LightCache::new(work.epoch).unwrap()))
}

fn finish_maintenance(gpu: &mut Gpu, work: &Work, cache: &Arc<LightCache>) {
    while gpu.prepare(work, Some(cache)).unwrap() != Readiness::Ready || gpu.needs_maintenance() {
        gpu.maintain().unwrap();
    }
}

/// Counts the wrong hashes among 200.
fn wrong_hashes(gpu: &mut Gpu, work: Work, cache: &Arc<LightCache>) -> usize {
    let batch = Batch { work, first_nonce: u64::MAX - 199, size: 200, target: Target::MAX };
    let found = gpu.search_now(&batch, cache).unwrap();
    assert_eq!(found.len(), 200);
    found.iter().filter(|found| found.hashes != work.hash(cache, found.nonce)).count()
}

#[test]
#[ignore = "needs a GPU"]
fn reproduces_every_vector() {
    let (card, compiler) = first_card();
    println!(
        "{} with NVRTC {}, {}",
        card.name,
        compiler.nvrtc.version,
        compiler.output_for(&card).unwrap()
    );
    // As many DAGs at once as always fit, so that one is built while another's kernel compiles.
    let places = (card.memory_bytes / (20 << 30)).max(1) as usize;
    let (enter, leave) = crossbeam_channel::bounded(places);
    for_each_vector(|cache, vectors| {
        enter.send(()).unwrap();
        let results: Result<Vec<_>, DeviceError> =
            Gpu::open(&card, &compiler, &GpuOptions::default()).and_then(|mut gpu| {
                vectors.iter().map(|v| gpu.hash(&v.work, cache, v.nonce)).collect()
            });
        leave.recv().unwrap();
        for (vector, found) in vectors.iter().zip(results.unwrap()) {
            assert_eq!((found.nonce, found.hashes), (vector.nonce, vector.hashes), "{vector}");
        }
    });
}

/// Small enough to run under compute-sanitizer, and it launches every kernel.
#[test]
#[ignore = "needs a GPU"]
fn every_variant_matches_the_cpu_on_a_small_dag() {
    let (card, compiler) = first_card();
    for name in ["ethash", "kawpow", "meowpow", "progpowz"] {
        let (work, cache) = small_work(name, 1000);
        let fitting = Variant::fitting(work.algorithm.row().family, card.shared_bytes_per_block);
        let count = if matches!(name, "ethash" | "kawpow") { fitting.len() } else { 1 };
        for variant in fitting.into_iter().take(count) {
            let options = GpuOptions { variant: Some(variant), ..GpuOptions::default() };
            let mut gpu = Gpu::open(&card, &compiler, &options).unwrap();
            finish_maintenance(&mut gpu, &work, &cache);
            assert_eq!(wrong_hashes(&mut gpu, work, &cache), 0, "{name} {}", variant.name);
            assert_eq!(gpu.details().dag_rebuilds, 0);
            assert!(name != "progpowz" || gpu.measure_ceiling().unwrap() > Some(0.0));
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_last_nodes_are_right_on_both_sides_of_4_gib() {
    let mut gpu = open(&GpuOptions::default());
    for epoch in [384, 385] {
        let (work, cache) = real_work("ethash", epoch * 30_000);
        assert_eq!(wrong_hashes(&mut gpu, work, &cache), 0);
        let last: [[u32; 16]; 4] =
            gpu.dag_cache.dags[0].nodes.read(work.epoch.dag_bytes() - 256).unwrap();
        assert_eq!(last, cache.nodes::<4>(work.epoch.dag_nodes() - 4));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn planted_damage_is_found_and_mended() {
    let (work, cache) = real_work("ethash", 0);
    let mut gpu = open(&GpuOptions::default());
    finish_maintenance(&mut gpu, &work, &cache);
    let items = u64::from(work.epoch.dag_items);

    // One word in 0.01% of the items, scattered; then 1% of the DAG in one piece.
    let mut random = fastrand::Rng::with_seed(1);
    let scattered = (0..items / 10_000).map(|_| (4 * random.u64(..32 * items), 4)).collect();
    for (round, damage) in
        [scattered, vec![(1 << 29, 128 * items as usize / 100)]].iter().enumerate()
    {
        for &(offset, bytes) in damage {
            gpu.dag_cache.dags[0].nodes.write(offset, &vec![0xa5; bytes]).unwrap();
        }
        if round == 1 {
            assert!(wrong_hashes(&mut gpu, work, &cache) > 50);
        }
        gpu.check_dag();
        finish_maintenance(&mut gpu, &work, &cache);
        assert_eq!(gpu.details().dag_rebuilds, round as u64 + 1);
        assert_eq!(wrong_hashes(&mut gpu, work, &cache), 0);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_dag_built_ahead_is_ready_at_once_and_old_ones_give_way() {
    let epochs = [0, 30_000, 60_000].map(|height| real_work("ethash", height));
    let mut gpu = open(&GpuOptions { spare_epochs: 1, ..GpuOptions::default() });
    finish_maintenance(&mut gpu, &epochs[0].0, &epochs[0].1);
    for pair in epochs.windows(2) {
        let ((work, cache), (next, next_cache)) = (&pair[0], &pair[1]);
        gpu.build_ahead(next_cache);
        finish_maintenance(&mut gpu, work, cache);
        assert_eq!(gpu.prepare(next, Some(next_cache)), Ok(Readiness::Ready));
        assert_eq!(wrong_hashes(&mut gpu, *next, next_cache), 0);
        assert_eq!(gpu.dag_cache.dags.len(), 2);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_cancelled_batch_counts_exactly_the_nonces_that_it_hashed() {
    let (work, cache) = real_work("kawpow", 0);
    let mut gpu = open(&GpuOptions::default());
    finish_maintenance(&mut gpu, &work, &cache);
    let batch = Batch {
        work,
        first_nonce: 0,
        size: 1 << 28,
        target: Target::from_difficulty(1e5).unwrap(),
    };
    gpu.launch(&batch).unwrap();
    let mut found = Vec::new();
    let hashed = loop {
        match gpu.poll(&mut found).unwrap() {
            BatchState::Done { hashed, .. } => break hashed,
            _ if found.len() >= 20 => gpu.cancel(),
            _ => {}
        }
    };
    assert!(hashed < batch.size);

    let mut whole = gpu.search_now(&Batch { size: hashed, ..batch }, &cache).unwrap();
    found.sort_by_key(|found| found.nonce);
    whole.sort_by_key(|found| found.nonce);
    assert_eq!(found, whole);
}

/// The error may last as long as the process does, so the trap is set in a second one.
#[test]
#[ignore = "needs a GPU"]
fn a_trap_is_reported_and_reopening_recovers_or_asks_for_a_restart() {
    const CHILD: &str = "WARPICK_TEST_TRAP";
    if std::env::var_os(CHILD).is_none() {
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        child.args(["--ignored", "--nocapture", "a_trap_is_reported"]).env(CHILD, "1");
        assert!(child.status().unwrap().success());
        return;
    }

    let (card, compiler) = first_card();
    let (work, cache) = small_work("ethash", 0);
    let mut gpu = Gpu::open(&card, &compiler, &GpuOptions::default()).unwrap();
    let source = ("trap.cu", "extern \"C\" __global__ void trap(int) { __trap(); }".into());
    let output = compiler.output_for(&card).unwrap();
    let code = compiler.nvrtc.compile(&(source, Vec::new()), output, &[]).unwrap().0;
    // SAFETY: the kernel takes one integer and touches no memory.
    unsafe { Function::load(&gpu.context, &code, "trap", 32, 0).unwrap().launch(1, 0_i32) }
        .unwrap();
    assert!(matches!(gpu.hash(&work, &cache, 0), Err(DeviceError::Failed(_))));

    drop(gpu);
    match Gpu::open(&card, &compiler, &GpuOptions::default()) {
        Ok(mut gpu) => assert_eq!(wrong_hashes(&mut gpu, work, &cache), 0),
        Err(error) => {
            println!("reopening: {error:?}");
            assert!(matches!(error, DeviceError::NeedsRestart(_)));
        }
    }
}
