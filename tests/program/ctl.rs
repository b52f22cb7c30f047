//! `warpick ctl`, against real miners and against servers that are none.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};
use std::{fs, thread};

use serde_json::{Value, json};

use crate::harness::*;
use crate::stub_driver::Stub;

/// A miner on two stub cards, with a config file.
struct Rig {
    miner: Process,
    stub: Stub,
    address: String,
}

impl Rig {
    fn start(worker: &str, pools: &[&str]) -> Rig {
        let stub = Stub::build().with_mining().with_compiler().with_sensors();
        stub.set("rig.toml", &file_for(pools));
        let arguments =
            format!("-w {worker} --variant flight4x4 --api-bind 0 --api-token {TOKEN} -c");
        let miner =
            Process::start(stub.warpick("86:8192,86:8192", &arguments).arg(stub.path("rig.toml")));
        Rig { address: miner.api_address(), miner, stub }
    }
}

fn file_for(pools: &[&str]) -> String {
    let tables: String = pools.iter().map(|url| format!("[[pools]]\nurl = '{url}'\n")).collect();
    format!("algo = 'ethash'\nuser = 'W'\n{tables}")
}

fn quiet_pool() -> (Process, String) {
    pool("-a ethash --height 1 --job-interval 1000")
}

/// The time limit is generous, unless `arguments` have their own.
fn ctl(arguments: &str, status: i32) -> Process {
    let limit = if arguments.contains("--timeout") { "" } else { "--timeout 100" };
    finished(warpick(&format!("ctl {arguments} {limit}")).env("WARPICK_API_TOKEN", TOKEN), status)
}

/// Gives every request the same answer. Returns its address, and the requests.
fn server_that_says(body: String) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (heard, requests) = channel();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut request = [0; 4096];
            let length = stream.read(&mut request).unwrap();
            let _ = heard.send(String::from_utf8_lossy(&request[..length]).into_owned());
            let _ =
                write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        }
    });
    (address, requests)
}

#[test]
fn status_has_a_row_for_each_rig_even_a_silent_one_and_the_totals() {
    let (_pool, pool) = quiet_pool();
    let rigs = [Rig::start("north", &[&pool]), Rig::start("south", &[&pool])];
    for rig in &rigs {
        rig.miner.status_when(|status| {
            status["health"]["level"] == "ok" && status["watts"].as_f64() > Some(400.0)
        });
    }
    let both = format!("{} {}", rigs[0].address, rigs[1].address.replace("127.0.0.1", "localhost"));
    let table = ctl(&format!("status {both}"), 0).output();
    let rows: Vec<Vec<_>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows[2][1..4], ["south", "ok", "2/2"], "{table}");
    assert_eq!(rows[3][..4], ["total", "2/2", "well", "4/4"], "{table}");

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let others = format!("{} 127.0.0.1:{}", silent.local_addr().unwrap(), free_port());
    let report = ctl(&format!("status --json --timeout 4 {others} {both}"), 1).json();
    let rows = report["rigs"].as_array().unwrap();
    assert_eq!(
        Value::from_iter(rows.iter().map(|row| row["health"].clone())),
        json!([null, null, "ok", "ok"])
    );
    assert!(rows[0]["text"].as_str().unwrap().contains("not answered in time"));
    let sum = |key: &str| rows.iter().filter_map(|row| row[key].as_f64()).sum::<f64>();
    assert_eq!(report["totals"]["hashrate"], sum("hashrate"));
    assert_eq!(report["totals"]["hashrates"]["ethash"], sum("hashrate"));
    assert_eq!(report["totals"]["watts"].as_f64().unwrap().round(), 866.0);
    assert_eq!(report["totals"]["answered"], 2);
}

#[test]
fn a_rig_has_done_what_it_was_told_by_the_time_that_ctl_says_so() {
    let [(_first, first), (_second, second)] = [quiet_pool(), quiet_pool()];
    let Rig { miner, stub, address } = Rig::start("north", &[&first, &second]);
    ctl(&format!("wait {address}"), 0).says(&format!("mines for stratum+tcp://{first}"), 1);

    ctl(&format!("pause --for 2h --lasting {address}"), 0).says("paused for 2 hours", 1);
    let status = miner.status();
    assert_eq!(status["pause"]["lasting"], true);
    assert!(status["health"]["summary"].as_str().unwrap().starts_with("Paused by request until"));
    ctl(&format!("status {address}"), 0);

    stub.set("token", &format!("\u{feff}{TOKEN}\r\n"));
    let mut resume = warpick(&format!("ctl resume --timeout 100 {address} --token-file"));
    finished(resume.arg(stub.path("token")).env("WARPICK_API_TOKEN", "wrong"), 0);
    assert_eq!(miner.status()["devices"][1]["paused_by_user"], false);

    ctl(&format!("prefer {second} {address}"), 0);
    assert_eq!(miner.status()["pools"][1]["first_choice"], true);
    ctl(&format!("prefer nowhere.example {address}"), 1).says("it has no such pool", 1);
    ctl(&format!("wait {address}"), 0).says(&format!("mines for stratum+tcp://{second}"), 1);
    ctl(&format!("prefer first {address}"), 0);
    assert_eq!(miner.status()["pools"][0]["first_choice"], true);

    let mistyped = format!("127.0.0.1:{}", free_port());
    stub.set("rig.toml", &file_for(&[&mistyped, &second]));
    let reloaded = ctl(&format!("reload --json {address}"), 0).json();
    assert!(reloaded["rigs"][0]["changed"][0].as_str().unwrap().contains(&mistyped));
    ctl(&format!("wait --timeout 3 {address}"), 1).says(&format!("{mistyped} is not mined"), 1);

    stub.set("rig.toml", "algo = ");
    ctl(&format!("reload {address}"), 1).says("rig.toml:1:", 1);
    let mut guess = warpick(&format!("ctl pause --timeout 100 {address}"));
    finished(guess.env("WARPICK_API_TOKEN", "wrong"), 1).says("the token is missing or wrong", 1);
}

#[test]
fn text_from_a_rig_stays_text_and_what_is_no_rig_gets_no_token() {
    let hostile = "\u{1b}[2J\r\nfake\u{9b}\u{202e}";
    let status = json!({
        "version": hostile, "worker": hostile.repeat(50), "health": {"level": "ok", "summary": hostile},
        "hashrate": {"10s": 1e308}, "watts": -5, "pools": [], "devices": [],
        "groups": [{"name": "", "hashrate": {"10s": 1}, "job": {"algorithm": hostile}}],
    });
    let (rig, _) = server_that_says(status.to_string());
    for (form, lines) in [("", 3), ("--json", 1)] {
        let output = ctl(&format!("status {rig} {form}"), 0).output();
        assert!(!output.contains(['\u{1b}', '\r', '\u{9b}', '\u{202e}']), "{output:?}");
        assert!(!output.contains("308") || rig.contains("308"), "{output}");
        assert_eq!(output.lines().count(), lines);
    }
    ctl(&format!("pause --for 1h {rig}"), 1).says("knows no timed or lasting pause", 1);

    let (printer, requests) = server_that_says("<html>".into());
    ctl(&format!("pause {printer}"), 1).says("is not warpick's API", 1);
    assert!(requests.try_iter().all(|request| !request.contains(TOKEN)));
}

#[test]
fn a_mistake_on_the_command_line_is_status_2_and_reaches_no_rig() {
    let (rig, requests) = server_that_says(String::new());
    let list = tempfile::NamedTempFile::new().unwrap();
    fs::write(&list, format!("{rig}\nrig2.example 4067\n")).unwrap();
    let cases = [
        ("status".to_owned(), "no rig is named"),
        (format!("status --rigs {}", list.path().display()), ":2: write one rig as HOST"),
        (format!("pause {rig}"), "this needs the rigs' token"),
        (format!("pause --for 90 {rig}"), "with its unit"),
    ];
    for (arguments, expected) in cases {
        let mut command = warpick(&format!("ctl {arguments}"));
        finished(command.env_remove("WARPICK_API_TOKEN"), 2).says(expected, 1);
    }
    assert_eq!(requests.try_iter().count(), 0);
}
