//! The rig's own computer: its CPU time, its limits, its files and its environment.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::harness::*;
use crate::relay::Relay;
use crate::stub_driver::Stub;

const MIB: u64 = 1 << 20;

/// Has another program, such as `nohup`, run `command` with the environment that it was given.
pub fn run_by(wrapper: &str, command: &Command) -> Command {
    let mut words = wrapper.split(' ');
    let mut wrapped = Command::new(words.next().unwrap());
    wrapped.args(words).arg(command.get_program()).args(command.get_args());
    copy_environment(command, &mut wrapped);
    wrapped
}

/// Without it, a run would miss the harness's folders and its lock on card settings.
pub fn copy_environment(from: &Command, to: &mut Command) {
    for (name, value) in from.get_envs() {
        match value {
            Some(value) => to.env(name, value),
            None => to.env_remove(name),
        };
    }
}

/// The CPU time of the farm's main thread, which is the one that talks to the pool.
fn network_thread_seconds(miner: &Process) -> f64 {
    let pid = miner.farm_pid();
    let stat = fs::read_to_string(format!("/proc/{pid}/task/{pid}/stat")).unwrap();
    let (_, after_name) = stat.rsplit_once(") ").unwrap();
    let user_and_system = after_name.split(' ').skip(11).take(2);
    let hundredths: f64 = user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum();
    hundredths / 100.0
}

fn wait_until_no_cache_is_being_built(miner: &Process) {
    let is_builder = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("comm")).is_ok_and(|name| name.starts_with("cache"))
    };
    let threads = || fs::read_dir(format!("/proc/{}/task", miner.farm_pid())).unwrap().flatten();
    until(|| miner.log(), || (!threads().any(is_builder)).then_some(()));
}

#[test]
fn the_forecasts_for_twelve_large_cards_cost_the_network_thread_under_half_a_second() {
    let stub = Stub::build();
    let (_pool, address) = easy_pool("-a kawpow");
    let arguments = format!("-a kawpow -o {address} -u W --api-bind 0");
    let miner = Process::start(&mut stub.warpick(&["86:24576"; 12].join(","), &arguments));
    let has_forecast = |device: &Value| device["outgrown_at_height"] == 2897 * 7500;
    miner.status_when(|status| (0..12).all(|card| has_forecast(&status["devices"][card])));
    let seconds = network_thread_seconds(&miner);
    assert!(seconds < 0.5, "{seconds}");
}

#[test]
fn no_light_cache_is_built_for_a_dag_that_fits_no_card() {
    let stub = Stub::build();
    let (_pool, address) = pool("-a ethash --height 30000000");
    let arguments = format!("-a ethash -o {address} -u W --no-disk-cache");
    let miner = Process::start(&mut stub.warpick("86:8192,86:4096", &arguments));
    miner.says("idles until a job fits", 2);
    wait_until_no_cache_is_being_built(&miner);
    assert!(!miner.log().contains("built the light cache"), "{}", miner.log());
}

#[test]
fn light_caches_that_are_no_longer_wanted_are_given_up() {
    let (first, first_address) = pool("-a ethash --height 30000000");
    let (second, second_address) = pool("-a ethash --height 33000000");
    let (_last, last_address) = easy_pool("-a ethash");
    let relay = Relay::new();
    relay.lead_to(&first_address);
    let miner = cpu_miner(&format!("-a ethash -o {} -u W --no-disk-cache", relay.address));
    miner.says("epoch 1000", 1);
    relay.lead_to(&second_address);
    drop(first);
    miner.says("epoch 1100", 1);
    relay.lead_to(&last_address);
    drop(second);
    miner.says("share accepted", 1);
    wait_until_no_cache_is_being_built(&miner);
    assert_eq!(miner.log().matches("built the light cache").count(), 1, "{}", miner.log());
}

#[test]
fn a_spare_light_cache_goes_when_the_address_space_has_no_room_for_another() {
    let (_first, first) = easy_pool("-a ethash");
    let (_second, second) = pool("-a ethash --height 60000 --difficulty 10 --job-interval 1000");
    let miner = cpu_miner(&format!(
        "-a ethash -o {first} -o {second} -u W --api-bind 0 --api-token {TOKEN}"
    ));
    miner.says("share accepted", 3);
    // Each cache takes 16 MiB.
    let limit = 1024 * miner.kernel_count("status", "VmSize:") + 8 * MIB;
    let arguments = [format!("--pid={}", miner.farm_pid()), format!("--as={limit}")];
    finished(Command::new("prlimit").args(arguments), 0);

    miner.post("/api/pools/1/prefer");
    miner.says("the light cache of epoch 2", 1);
    let accepted = miner.log().matches("share accepted").count();
    miner.says("share accepted", accepted + 3);
    assert!(!miner.log().contains("ERROR"), "{}", miner.log());
}

#[test]
fn a_limit_on_file_sizes_costs_neither_the_mining_nor_the_log() {
    let (_pool, address) = easy_pool("-a ethash");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().display();
    let arguments =
        format!("-d cpu -a ethash -o {address} -u W --cache-dir {path} --log-file {path}/log");
    let mut miner = Process::start(&mut run_by("prlimit --fsize=2000", &warpick(&arguments)));
    miner.says("was not saved", 1);
    miner.says("share accepted", 30);
    miner.stop_with("TERM");

    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert!((read("log.1") + &read("log")).contains("stopped after"));
}

#[test]
fn the_log_rotates_after_an_old_file_is_deleted() {
    let relay = Relay::new();
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("warpick.log");
    let old_log = folder.path().join("warpick.log.1");
    fs::write(&log, vec![b'\n'; MIB as usize - 3000]).unwrap();
    fs::write(&old_log, "").unwrap();
    let arguments = format!("-d cpu -a ethash -o {} -u W --log-file-size 1", relay.address);
    let miner = Process::start(warpick(&arguments).arg("--log-file").arg(&log));
    miner.says("mining on the CPU", 1);
    fs::remove_file(&old_log).unwrap();

    let (_pool, address) = easy_pool("-a ethash");
    relay.lead_to(&address);
    let has_rotated = || {
        let newest = fs::read_to_string(&log).ok()?;
        (old_log.exists() && newest.contains("share accepted")).then_some(())
    };
    until(|| miner.log(), has_rotated);
}

#[test]
fn a_variable_that_is_set_to_nothing_is_as_if_not_set() {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("rig.toml");
    fs::write(&config, "proxy = 'socks5://proxy.example:1080'\ncache_dir = 'caches'").unwrap();
    let names = ["PROXY", "NVRTC", "CACHE_DIR", "PASS", "API_TOKEN"];
    let run = |arguments: &str, value: Option<&str>| {
        let mut command = warpick(arguments);
        for name in names.map(|name| format!("WARPICK_{name}")) {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        finished(&mut command, 0).output()
    };

    let mine = format!("-a kawpow -o pool.example:3333 -u W --dry-run -c {}", config.display());
    let hash = format!("hash -a ethash --height 0 --nonce 1 --header {}", "0".repeat(64));
    assert_eq!(run(&mine, Some("")), run(&mine, None));
    assert_eq!(run(&mine, Some(" \r")), run(&mine, None));
    assert!(!run(&hash, Some("")).is_empty());
}
