//! Opens a sample of each format that a release has stored. `tests/data/README.md` says how each
//! was made. A sample is never changed: what users have on disk must open in every later release.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::UNIX_EPOCH;

use ring::digest::{SHA256, digest};
use toml::{Table, Value};

use crate::harness::*;
use crate::stub_driver::Stub;
use crate::stub_nvml::SettableRig;

/// That of the first stub card, for which the samples were written.
const UUID: &str = "GPU-00000000-0000-0000-0000-000000000000";

fn sample(name: &str) -> PathBuf {
    Path::new("tests/data/stored").join(name)
}

fn read_toml(file: &Path) -> Table {
    fs::read_to_string(file).unwrap().parse().unwrap()
}

/// What `--dry-run` makes of the file, with none of this machine's settings in the environment.
fn settings_in(file: &Path) -> Table {
    let mut command = Command::new(program());
    command.env_clear().env("WARPICK_LOCK_SETTINGS", "1").env("RIG_TOKEN", "secret");
    finished(command.args(["--dry-run", "-c"]).arg(file), 0).output().parse().unwrap()
}

/// A later release may print further keys, for settings that are new.
fn assert_has_all(now: &Table, released: &Table, place: &str) {
    for (key, value) in released {
        let place = format!("{place}: {key}");
        let Value::Array(tables) = value else {
            assert_eq!(now.get(key), Some(value), "{place}");
            continue;
        };
        let tables_now = now.get(key).and_then(Value::as_array).expect(&place);
        assert_eq!(tables_now.len(), tables.len(), "{place}");
        for (now, released) in tables_now.iter().zip(tables) {
            assert_has_all(now.as_table().unwrap(), released.as_table().unwrap(), &place);
        }
    }
}

#[test]
fn a_config_file_and_its_saved_dry_run_mean_what_they_meant() {
    for name in ["every_key.toml", "aliases.toml", "more_aliases.toml", "groups.toml"] {
        let printed = fs::read_to_string(sample("dry-run").join(name)).unwrap();
        // A proxy's user name is now hidden too.
        let released: Table = printed.replace("//me:***@", "//***:***@").parse().unwrap();
        // The stand-in for a secret is refused, so a user has put the real ones in.
        let saved = tempfile::NamedTempFile::new().unwrap();
        fs::write(&saved, printed.replace("***", "secret")).unwrap();
        assert!(released.contains_key("pools"), "{name}");
        assert_has_all(&settings_in(saved.path()), &released, &format!("saved {name}"));

        // Where a file gives no job timeout, that goes by each pool's coin, and is not printed.
        let mut meant = released;
        meant.retain(|key, value| key != "job_timeout" || value.as_str() != Some("300"));
        assert_has_all(&settings_in(&sample("config").join(name)), &meant, name);
    }
}

#[test]
fn every_name_that_a_config_file_could_hold_is_still_known() {
    let file = sample("config/names.toml");
    let written = read_toml(&file);
    let settings = settings_in(&file);
    for key in ["variant", "devices"] {
        let names = written[key].as_array().unwrap().iter().map(|name| name.as_str().unwrap());
        assert_eq!(settings[key].as_str().unwrap(), names.collect::<Vec<_>>().join(","));
    }

    let [written, pools] = [&written, &settings].map(|file| file["pools"].as_array().unwrap());
    assert_eq!(pools.len(), written.len());
    for (pool, written) in pools.iter().zip(written) {
        assert_eq!(pool["algo"], pool["worker"], "{written}");
        assert_eq!(pool["url"], written["url"]);
        assert_eq!(pool.get("dialect"), written.get("dialect"));
    }
}

/// A light cache is too large to keep here. One with the same name and digest is the same file.
#[test]
fn a_light_cache_is_written_as_it_was_and_read_back() {
    let line = fs::read_to_string(sample("cache/light-cache.sha256")).unwrap();
    let (released_digest, name) = line.trim().split_once("  ").unwrap();
    let folder = tempfile::tempdir().unwrap();
    let (_pool, address) = pool("-a ethash --height 30000");
    let cache = folder.path().display();
    let start =
        || cpu_miner(&format!("-a ethash -o {address} -u W --intensity 1 --cache-dir {cache}"));

    let writer = start();
    let content = until(|| writer.log(), || fs::read(folder.path().join(name)).ok());
    drop(writer);
    assert_eq!(hex::encode(digest(&SHA256, &content)), released_digest);

    let reader = start();
    reader.says("the light cache of epoch 1", 1);
    assert!(reader.log().contains("read the light cache of epoch 1"), "{}", reader.log());
}

/// A file of the cache folder, as the manual describes it.
fn cache_file(file_name: &str, content: &[u8]) -> Vec<u8> {
    let name = file_name.strip_prefix("warpick-").unwrap();
    let checksum = crc32fast::hash(&[name.as_bytes(), content].concat());
    [b"warpick1", &checksum.to_le_bytes()[..], content].concat()
}

/// The name of a tuning result ends in NVRTC's version and a digest of the kernels, and its checksum
/// covers the name. So the sample's content is put under the name that the program uses today.
#[test]
fn a_tuning_result_is_used_unless_it_is_for_other_kernels() {
    const STEM: &str = "warpick-tuning-Stub-86-ethash-";
    let released_name = format!("{STEM}12.9-08dca622");
    let released = fs::read(sample("cache").join(&released_name)).unwrap();
    let content = &released[12..];
    assert_eq!(released, cache_file(&released_name, content));

    let stub = Stub::build().with_mining().with_compiler();
    let folder = tempfile::tempdir().unwrap();
    let (_pool, address) = pool("-a ethash --height 1 --job-interval 1000");
    let arguments = format!("-a ethash -o {address} -u W --api-bind 0 --cache-dir");
    let start = || Process::start(stub.warpick("86:8192", &arguments).arg(folder.path()));
    let first_variant = |miner: &Process| {
        let status = miner.status_when(|status| status["devices"][0]["variant"].is_string());
        status["devices"][0]["variant"].clone()
    };
    let store =
        |name: &str| fs::write(folder.path().join(name), cache_file(name, content)).unwrap();

    let for_other_kernels = format!("{STEM}12.9-00000000");
    store(&for_other_kernels);
    let tuning = start();
    assert_eq!(first_variant(&tuning), "flight4x4");
    let find_result = || {
        let files = fs::read_dir(folder.path()).unwrap().flatten();
        let mut names = files.map(|file| file.file_name().into_string().unwrap());
        names.find(|name| name.starts_with(STEM) && *name != for_other_kernels)
    };
    let todays_name = until(|| tuning.log(), find_result);
    drop(tuning);

    store(&todays_name);
    assert_eq!(first_variant(&start()), "flight8x3");
}

/// A rig of one card, with this sample in its state folder.
fn rig_with(kind: &str) -> (SettableRig, PathBuf) {
    let rig = SettableRig::new(1);
    let name = format!("state/{kind}-{UUID}.json");
    fs::create_dir(rig.stub.path("state")).unwrap();
    let file = rig.stub.path(&name);
    fs::copy(sample(&name), &file).unwrap();
    (rig, file)
}

#[test]
fn an_undo_record_puts_every_setting_back() {
    const BOOT_THEN: &str = "de8f3bfa-9f7a-4dc3-ad2a-e1dcb0fe1682";
    let (rig, file) = rig_with("undo");
    // A record from before a reboot would rightly undo nothing.
    let boot_now = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    let record = fs::read_to_string(&file).unwrap();
    fs::write(&file, record.replace(BOOT_THEN, boot_now.trim())).unwrap();

    finished(&mut rig.warpick("reset-cards"), 0).says("has its earlier settings back", 1);
    let expected = "memory-offset 0, core-offset 30, fan1 45, fan0 0, memory-lock 0, core-lock 0, \
                    power-limit 200000";
    assert_eq!(rig.sets(0).join(", "), expected);
    assert!(!file.exists());
}

#[test]
fn a_tuned_result_gives_the_card_its_settings() {
    let (rig, _) = rig_with("tuned-ethash");
    let (_pool, address) = pool("-a ethash --height 1 --job-interval 1000");
    let arguments = format!("-a ethash -o {address} -u W --variant flight4x4 --tuned");
    let _miner = Process::start(&mut rig.warpick(&arguments));
    let expected = [
        "power-limit 150000",
        "core-lock 1177",
        "memory-lock 5001",
        "core-offset 50",
        "memory-offset 700",
    ];
    rig.wait_until_changed(0, &expected);
}

#[test]
fn a_step_down_lowers_the_offset_that_it_was_for() {
    let (rig, _) = rig_with("lowered");
    let (_pool, address) = pool("-a ethash --height 1 --job-interval 1000");
    let arguments = format!("-a ethash -o {address} -u W --variant flight4x4 --mclock 2000");
    let _miner = Process::start(&mut rig.warpick(&arguments));
    rig.wait_until_changed(0, &["memory-offset 1500"]);
}

#[test]
fn the_cards_numbers_are_those_that_were_stored() {
    let stub = Stub::build();
    fs::create_dir(stub.path("state")).unwrap();
    fs::copy(sample("state/cards.json"), stub.path("state/cards.json")).unwrap();
    let listed = finished(&mut stub.warpick("86:8192", "devices --json"), 0).json();
    assert_eq!([&listed[0]["name"], &listed[1]["name"]], ["Stub 75", "Stub 86"]);
    assert_eq!([&listed[0]["missing"], &listed[1]["missing"]], [true, false]);
}

/// The sample has an offset of 1000 that failed, and a trial at 1412 MHz that was under way.
#[test]
fn a_tuning_journal_is_taken_up_where_it_ended() {
    let (rig, _) = rig_with("tuning-ethash");
    let arguments = "tune -a ethash --height 1 --variant flight4x4 --time 0.2 --max-mclock 2000";
    let mut tuning = Process::start(&mut rig.warpick(arguments));
    let blamed = tuning.says("tuning crashed while GPU0 had ", 1);
    assert!(blamed.starts_with("core lock 1412 MHz, memory offset +700"), "{blamed}");
    tuning.says("MH/J with", 2);
    tuning.stop_with("TERM");

    assert!(!tuning.log().contains("with its own settings"), "{}", tuning.log());
    let sets = rig.sets(0);
    let mut offsets = sets.iter().filter_map(|set| set.strip_prefix("memory-offset "));
    assert!(offsets.all(|mhz| mhz.parse::<i32>().unwrap() <= 700), "{sets:?}");
}

/// The history keeps only the last day, so the sample's is made an hour or two old.
fn made_recent(history: &str) -> String {
    const HOUR: u64 = 3600;
    let mut history: serde_json::Value = serde_json::from_str(history).unwrap();
    let age =
        UNIX_EPOCH.elapsed().unwrap().as_secs().saturating_sub(history["time"].as_u64().unwrap());
    let shift = (age / HOUR).saturating_sub(1) * HOUR;
    let add =
        |value: &mut serde_json::Value, more: u64| *value = (value.as_u64().unwrap() + more).into();

    add(&mut history["time"], shift);
    for series in history["series"].as_array_mut().unwrap() {
        let steps = shift / series["step_seconds"].as_u64().unwrap();
        add(&mut series["step"], steps);
    }
    for event in history["events"].as_array_mut().unwrap() {
        add(&mut event["time"], shift);
    }
    history.to_string()
}

/// In the sample, each card has used 5,197 J, the second is paused, and the rig's own pause is over.
#[test]
fn a_run_s_energy_pauses_and_history_are_gone_on_with() {
    let stub = Stub::build().with_mining().with_compiler().with_sensors();
    fs::create_dir(stub.path("state")).unwrap();
    for name in ["energy", "pauses", "run", "history"] {
        let mut text = fs::read_to_string(sample(&format!("run/{name}.json"))).unwrap();
        if name == "history" {
            text = made_recent(&text);
        }
        fs::write(stub.path(&format!("state/{name}.json")), text).unwrap();
    }
    let (_pool, address) = pool("-a ethash --height 1 --job-interval 1000");
    let arguments = format!("-a ethash -o {address} -u W --variant flight4x4 --api-bind 0");
    let miner = Process::start(&mut stub.warpick("86:8192,86:8192", &arguments));

    let status = miner.status_when(|status| {
        status["devices"][0]["state"] == "mining" && status["devices"][0]["watts"].is_number()
    });
    assert_eq!(status["devices"][1]["state"], "paused");
    let joules_now = 2.0 * 216.5 * status["uptime_seconds"].as_f64().unwrap();
    let joules = status["energy"]["total_kwh"].as_f64().unwrap() * 3.6e6;
    assert!(((joules - joules_now) / 10_393.0 - 1.0).abs() < 0.1, "{status}");

    let history: serde_json::Value = serde_json::from_str(&miner.get("/api/history")).unwrap();
    assert_eq!(history["events"][1]["text"], "GPU0 and GPU1 are paused by request");
    assert!(history["hashrate"][0].as_f64() > Some(1e7), "{history}");
}
