//! The program on a real card. `scripts/test-gpu` runs these, one at a time.

use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};
use std::{env, fs};

use serde_json::Value;

use crate::harness::*;
use crate::patching_nvrtc::PatchingNvrtc;

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// As the built-in pool's `--heights` takes them.
fn height_list(heights: impl Iterator<Item = u64>) -> String {
    let heights: Vec<_> = heights.map(|height| height.to_string()).collect();
    heights.join(",")
}

fn bench_rate(algorithm: &str, height: u64) -> f64 {
    let arguments = format!("bench -a {algorithm} --height {height} --time 1 -d 0 --json");
    let report = finished(&mut warpick(&arguments), 0).json();
    number(&report["devices"][0]["hashrate"])
}

/// The rate of the batches that a trace has from `first_second` on.
fn traced_rate(trace: &Path, first_second: f64) -> f64 {
    let events: Vec<Value> = serde_json::from_slice(&fs::read(trace).unwrap()).unwrap();
    let mut hashes = 0.0;
    let mut microseconds = 0.0;
    for event in events {
        if event["name"] == "batch" && number(&event["ts"]) > 1e6 * first_second {
            hashes += number(&event["args"]["hashes"]);
            microseconds += number(&event["dur"]);
        }
    }
    1e6 * hashes / microseconds
}

/// Mines for 60 s, through jobs, periods and one epoch change.
fn mines_for_a_minute(algorithm: &str, height: u64, next_epoch: u64) {
    let rate = bench_rate(algorithm, height);
    let heights = height_list((height..height + 8).chain(next_epoch..next_epoch + 8));
    let terms = format!("--difficulty {} --job-interval 1 --jobs-per-block 5", rate / 50.0);
    let (mut pool, address) = pool(&format!("-a {algorithm} --heights {heights} {terms}"));

    let folder = tempfile::tempdir().unwrap();
    let trace = folder.path().join("trace.json");
    let arguments =
        format!("-a {algorithm} -o stratum+tcp://{address} -u W -w rig1 -d 0 --api-bind 0 --trace");
    let mut miner = Process::start(warpick(&arguments).arg(&trace));
    sleep(Duration::from_secs(60));
    let status = miner.status();
    miner.stop_with("INT");
    pool.stop_with("INT");

    let shares = &status["shares"];
    let implied = number(&pool.json()["hashrate"]);
    println!("{algorithm}: {shares}; shares imply {implied:.4e} H/s, bench gives {rate:.4e}");
    assert!(number(&shares["accepted"]) >= 1000.0);
    assert!(number(&shares["stale"]) < 0.01 * number(&shares["found"]));
    assert_eq!(shares["invalid"], 0);
    assert_eq!(shares["rejected"], 0);
    assert_eq!(status["epoch_changes"], 1);
    assert!((implied / rate - 1.0).abs() < 0.1);

    // The trace's batches must account for the rate that the miner reported.
    let traced = traced_rate(&trace, number(&status["uptime_seconds"]) - 10.0);
    let reported = number(&status["hashrate"]["10s"]);
    println!("{algorithm}: the trace gives {traced:.4e} H/s, the miner {reported:.4e}");
    assert!((traced / reported - 1.0).abs() < 0.01);
    if let Some(keep) = env::var_os("WARPICK_KEEP_TRACES") {
        fs::copy(trace, Path::new(&keep).join(format!("{algorithm}.json"))).unwrap();
    }
}

/// Stops both once `shares` have been accepted. None may have been invalid or rejected.
fn assert_only_sound_shares(miner: &mut Process, pool: &mut Process, shares: usize) {
    miner.says("share accepted", shares);
    miner.stop_with("INT");
    pool.stop_with("INT");

    let summary = miner.says("stopped after", 1);
    println!("{summary}; the pool has {}", pool.json());
    assert!(summary.contains(" 0 invalid"));
    assert_eq!(pool.json()["rejected"], 0);
}

#[test]
#[ignore = "needs a GPU"]
fn a_minute_of_kawpow() {
    mines_for_a_minute("kawpow", 4_690_001, 4_695_000);
}

#[test]
#[ignore = "needs a GPU"]
fn a_minute_of_etchash() {
    mines_for_a_minute("etchash", 25_950_000, 25_980_000);
}

#[test]
#[ignore = "needs a GPU"]
fn octopus_is_mined_in_both_forms_of_its_dialect_through_two_blocks_a_second() {
    for form in ["conflux", "conflux-node"] {
        let terms = "--difficulty 5e6 --job-interval 0.5 --jobs-per-block 1";
        let (mut pool, address) = pool(&format!("-a octopus --dialect {form} {terms}"));
        let mut miner =
            Process::start(&mut warpick(&format!("--coin CFX -o {address} -u cfx:aa -d 0")));
        println!("{form}:");
        assert_only_sound_shares(&mut miner, &mut pool, 300);
    }
}

#[test]
#[ignore = "needs a GPU with OpenCL"]
fn through_opencl_no_share_is_rejected() {
    let listed = finished(&mut warpick("devices --opencl --json"), 0).json();
    let card = listed.as_array().unwrap().iter().find(|device| device["pci"].is_string()).unwrap();
    // The last has a DAG of six buffers.
    for algorithm in ["ethash", "kawpow", "meowpow"] {
        let terms = "--difficulty 4e6 --job-interval 0.5 --jobs-per-block 2";
        let (mut pool, address) = pool(&format!("-a {algorithm} {terms}"));
        let arguments = format!("-a {algorithm} -o {address} -u W -d opencl:{}", card["opencl"]);
        let mut miner = Process::start(&mut warpick(&arguments));
        println!("{algorithm}:");
        assert_only_sound_shares(&mut miner, &mut pool, 200);
        assert!(!miner.log().contains("drops variant"), "{}", miner.log());
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_trap_is_recovered_from() {
    let nvrtc = PatchingNvrtc::build();
    let (_pool, address) = pool("-a ethash --height 1 --difficulty 1e7");
    let arguments = format!("-a ethash -o {address} -u W -d 0 --variant flight4x4");
    let mut command = nvrtc.warpick(&arguments, "open_batch(batch);", "__trap();");
    let mut miner = Process::start(command.env("PATCH_ONCE", nvrtc.folder().join("trapped")));
    miner.says("CUDA_ERROR_", 1);
    let trapped = Instant::now();
    miner.says("share accepted", 1);
    let gap = trapped.elapsed();
    println!("a share was accepted {gap:.2?} after the trap");
    assert!(gap < Duration::from_secs(5), "{}", miner.log());
    miner.says("share accepted", 10);
    miner.stop_with("TERM");
    println!("{}", miner.log());
}

#[test]
#[ignore = "needs a GPU"]
fn doctor_reports_a_rate_and_fails_on_a_kernel_that_loses_results() {
    let nvrtc = PatchingNvrtc::build();
    let path = nvrtc.folder().join("report.json");
    finished(warpick("doctor -d 0 --height 0 --report").arg(&path), 0);
    let text = fs::read_to_string(&path).unwrap();
    let report: Value = serde_json::from_str(&text).unwrap();
    let card = &report["cards"][0];
    println!("{}", card["rate"]);
    assert!(number(&card["rate"]["hashrate"]) > 0.0);
    assert!(number(&card["checks"][0]["results"]) > 1000.0);
    assert!(!text.contains("GPU-"), "it has a UUID: {text}");
    assert!(!text.replace("H/s", "").contains('/'), "it has a path: {text}");

    // One hash still comes out right, and only one result in 32 is lost.
    let sound = "offset < batch.size) write_result";
    let lossy = "offset < batch.size && offset % 32 != 31) write_result";
    let findings = finished(&mut nvrtc.warpick("doctor -d 0 --height 0", sound, lossy), 1).output();
    println!("{findings}");
    assert!(findings.contains("hash is the CPU's"));
    for algorithm in ["kawpow", "ethash", "octopus"] {
        assert!(findings.contains(&format!("FAULT GPU0   a full batch of {algorithm}")));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn doctor_names_another_process_and_a_signal_stops_a_dag_build() {
    let (_pool, address) = pool("-a kawpow --height 4690001");
    let mut miner =
        Process::start(&mut warpick(&format!("-a kawpow -o {address} -u W -d 0 --api-bind 0")));
    miner.status_when(|status| status["devices"][0]["state"] == "building_dag");
    let began = Instant::now();
    miner.stop_with("INT");
    println!("stopped {:.2?} after the signal", began.elapsed());
    assert!(miner.log().contains("stopped after"));
    assert!(!miner.log().contains("GiB DAG"));

    let miner = Process::start(&mut warpick(&format!("-a kawpow -o {address} -u W -d 0")));
    miner.says("GiB DAG", 1);
    let findings = finished(&mut warpick("doctor -d 0"), 0).output();
    println!("{findings}");
    assert!(findings.contains(&format!("warpick (process {}) holds it", miner.farm_pid())));
    assert!(findings.contains("hash is the CPU's"));
}

/// What the mining process holds.
#[derive(Debug, Default)]
struct Footprint {
    resident_kib: u64,
    card_mib: u64,
    open_files: u64,
}

impl Footprint {
    /// The most of each, over the next minute.
    fn peak_of_a_minute(miner: &Process) -> Footprint {
        let mut peak = Footprint::default();
        for _ in 0..20 {
            sleep(Duration::from_secs(3));
            let pid = miner.farm_pid();
            let open_files = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
            peak.resident_kib = peak.resident_kib.max(miner.kernel_count("status", "VmRSS:"));
            peak.card_mib = peak.card_mib.max(mib_on_card(pid));
            peak.open_files = peak.open_files.max(open_files as u64);
        }
        peak
    }
}

fn mib_on_card(pid: u32) -> u64 {
    let mut query = Command::new("nvidia-smi");
    query.args(["--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]);
    let listing = String::from_utf8(query.output().unwrap().stdout).unwrap();
    let mib = listing.lines().find_map(|line| line.strip_prefix(&format!("{pid}, ")));
    mib.expect("nvidia-smi lists the miner").parse().unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn five_minutes_of_turmoil_leak_nothing() {
    // More epochs and periods than are kept, so DAGs, caches and kernels all come and go.
    let across_end_of = |epoch: u64| [7494, 7496, 7497, 7500].map(|block| 7500 * epoch + block);
    let heights = height_list((0..5).flat_map(across_end_of));
    let terms = "--difficulty 3e6 --job-interval 0.1 --jobs-per-block 15 --drop-after 11";
    let (mut pool, address) = pool(&format!("-a kawpow --heights {heights} {terms}"));
    let mut miner =
        Process::start(&mut warpick(&format!("-a kawpow -o {address} -u W -d 0 --api-bind 0")));
    let minutes: Vec<_> = (0..5).map(|_| Footprint::peak_of_a_minute(&miner)).collect();
    let status = miner.status();
    miner.stop_with("TERM");
    pool.stop_with("TERM");

    println!("{}; {} epoch changes", status["shares"], status["epoch_changes"]);
    println!("the pool has {}; peaks by minute: {minutes:?}", pool.json());
    assert!(number(&status["shares"]["accepted"]) >= 1000.0);
    assert!(number(&pool.json()["connections"]) >= 20.0);
    assert_eq!(status["devices"][0]["wrong"], 0);
    assert_eq!(status["devices"][0]["faults"], 0);
    assert_eq!(pool.json()["rejected"], 0);

    // The first minute is for starting up.
    let early = &minutes[1];
    let late = &minutes[4];
    let is_level = |early: u64, late: u64| late as f64 <= 1.1 * early as f64 + 2.0;
    assert!(is_level(early.resident_kib, late.resident_kib));
    assert!(is_level(early.card_mib, late.card_mib));
    assert!(is_level(early.open_files, late.open_files));
}
