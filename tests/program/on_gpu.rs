//! The program on a real card. `scripts/test-gpu` runs these, one at a time.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::harness::*;
use crate::patching_nvrtc::PatchingNvrtc;

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// Mines for 60 s, through jobs, periods and one epoch change.
fn mines_for_a_minute(algorithm: &str, height: u64, next_epoch: u64) {
    let bench = finished(
        &mut warpick(&format!("bench -a {algorithm} --height {height} --time 1 -d 0 --json")),
        0,
    )
    .json();
    let rate = number(&bench["devices"][0]["hashrate"]);
    let heights: Vec<_> = (height..height + 8)
        .chain(next_epoch..next_epoch + 8)
        .map(|height| height.to_string())
        .collect();
    let terms = format!("--difficulty {} --job-interval 1 --jobs-per-block 5", rate / 50.0);
    let (mut pool, address) =
        pool(&format!("-a {algorithm} --heights {} {terms}", heights.join(",")));

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.json");
    let mut miner = Process::start(
        warpick(&format!(
            "-a {algorithm} -o stratum+tcp://{address} -u W -w rig1 -d 0 --api-bind 0 --trace"
        ))
        .arg(&path),
    );
    sleep(Duration::from_secs(60));
    let status = miner.status();
    miner.stop_with("INT");
    pool.stop_with("INT");

    let shares = &status["shares"];
    let implied = number(&pool.json()["hashrate"]);
    println!("{algorithm}: {shares}; shares imply {implied:.4e} H/s, bench gives {rate:.4e}");
    assert!(
        number(&shares["accepted"]) >= 1000.0
            && number(&shares["stale"]) < 0.01 * number(&shares["found"])
    );
    assert_eq!(
        (&shares["invalid"], &shares["rejected"], &status["epoch_changes"]),
        (&0.into(), &0.into(), &1.into())
    );
    assert!((implied / rate - 1.0).abs() < 0.1);

    // The trace's batches must account for the rate that the miner reported.
    let events: Vec<Value> = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let end = 1e6 * number(&status["uptime_seconds"]);
    let recent =
        events.iter().filter(|event| event["name"] == "batch" && number(&event["ts"]) > end - 10e6);
    let hashes: f64 = recent.clone().map(|batch| number(&batch["args"]["hashes"])).sum();
    let micros: f64 = recent.map(|batch| number(&batch["dur"])).sum();
    let traced = 1e6 * hashes / micros;
    let reported = number(&status["hashrate"]["10s"]);
    println!("{algorithm}: the trace gives {traced:.4e} H/s, the miner {reported:.4e}");
    assert!((traced / reported - 1.0).abs() < 0.01);
    if let Some(keep) = std::env::var_os("WARPICK_KEEP_TRACES") {
        std::fs::copy(path, std::path::Path::new(&keep).join(format!("{algorithm}.json"))).unwrap();
    }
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
        miner.says("share accepted", 300);
        miner.stop_with("INT");
        pool.stop_with("INT");

        let summary = miner.says("stopped after", 1);
        println!("{form}: {summary}; the pool has {}", pool.json());
        assert!(summary.contains(" 0 invalid") && pool.json()["rejected"] == 0);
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
        miner.says("share accepted", 200);
        miner.stop_with("INT");
        pool.stop_with("INT");

        let summary = miner.says("stopped after", 1);
        println!("{algorithm}: {summary}; the pool has {}", pool.json());
        assert!(summary.contains(" 0 invalid") && pool.json()["rejected"] == 0);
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
fn bench_prints_its_report_and_fails_after_one_wrong_hash_while_mining() {
    let nvrtc = PatchingNvrtc::build();
    // The first result of all is spoilt. The sweep that follows compiles a sound kernel.
    let sound = "found.offset = offset;";
    let faulty = "static u32 results; found.offset = offset ^ (atomicAdd(&results, 1) == 0);";
    let arguments = "bench -a ethash --height 29990 --mining --time 1 -d 0 --variant flight4x4 \
                     --dag-layout plain --json";
    let mut command = nvrtc.warpick(arguments, sound, faulty);
    let bench = finished(command.env("PATCH_ONCE", nvrtc.folder().join("spoilt")), 4);
    bench.says("GPU0 gave wrong hashes", 1);
    assert_eq!(bench.json()["devices"][0]["invalid"], 0);
}

#[test]
#[ignore = "needs a GPU"]
fn doctor_reports_a_rate_and_fails_on_a_kernel_that_loses_results() {
    let nvrtc = PatchingNvrtc::build();
    let path = nvrtc.folder().join("report.json");
    finished(warpick("doctor -d 0 --height 0 --report").arg(&path), 0);
    let text = std::fs::read_to_string(&path).unwrap();
    let card = &serde_json::from_str::<Value>(&text).unwrap()["cards"][0];
    println!("{}", card["rate"]);
    assert!(
        number(&card["rate"]["hashrate"]) > 0.0 && number(&card["checks"][0]["results"]) > 1000.0
    );
    assert!(!text.contains("GPU-") && !text.replace("H/s", "").contains('/'), "{text}");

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
    assert!(miner.log().contains("stopped after") && !miner.log().contains("GiB DAG"));

    let miner = Process::start(&mut warpick(&format!("-a kawpow -o {address} -u W -d 0")));
    miner.says("GiB DAG", 1);
    let findings = finished(&mut warpick("doctor -d 0"), 0).output();
    println!("{findings}");
    assert!(
        findings.contains(&format!("warpick (process {}) holds it", miner.farm_pid()))
            && findings.contains("hash is the CPU's")
    );
}

/// Resident KiB, the card's MiB, and open files.
fn footprint(miner: &Process) -> [u64; 3] {
    let query = Command::new("nvidia-smi")
        .args(["--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"])
        .output();
    let listing = String::from_utf8(query.unwrap().stdout).unwrap();
    let on_card = listing
        .lines()
        .find_map(|line| line.strip_prefix(&format!("{}, ", miner.farm_pid()))?.parse().ok());
    let files = std::fs::read_dir(format!("/proc/{}/fd", miner.farm_pid())).unwrap().count();
    [
        miner.kernel_count("status", "VmRSS:"),
        on_card.expect("nvidia-smi lists the miner"),
        files as u64,
    ]
}

#[test]
#[ignore = "needs a GPU"]
fn five_minutes_of_turmoil_leak_nothing() {
    // More epochs and periods than are kept, so DAGs, caches and kernels all come and go.
    let heights = (0..5)
        .flat_map(|epoch| [0, 2, 3, 6].map(|block| (7500 * epoch + 7494 + block).to_string()));
    let terms = "--difficulty 3e6 --job-interval 0.1 --jobs-per-block 15 --drop-after 11";
    let (mut pool, address) =
        pool(&format!("-a kawpow --heights {} {terms}", heights.collect::<Vec<_>>().join(",")));
    let mut miner =
        Process::start(&mut warpick(&format!("-a kawpow -o {address} -u W -d 0 --api-bind 0")));
    let minutes = [(); 5].map(|()| {
        let samples = [(); 20].map(|()| {
            sleep(Duration::from_secs(3));
            footprint(&miner)
        });
        [0, 1, 2].map(|kind| samples.iter().map(|sample| sample[kind]).max().unwrap())
    });
    let status = miner.status();
    miner.stop_with("TERM");
    pool.stop_with("TERM");

    println!(
        "{}; {} epoch changes; pool {}; peaks by minute {minutes:?}",
        status["shares"],
        status["epoch_changes"],
        pool.json()
    );
    assert!(
        number(&status["shares"]["accepted"]) >= 1000.0
            && number(&pool.json()["connections"]) >= 20.0
    );
    assert_eq!(
        (&status["devices"][0]["wrong"], &status["devices"][0]["faults"], &pool.json()["rejected"]),
        (&0.into(), &0.into(), &0.into())
    );
    let is_level = |(late, early): (&u64, u64)| *late as f64 <= 1.1 * early as f64 + 2.0;
    assert!(minutes[4].iter().zip(minutes[1]).all(is_level));
}
