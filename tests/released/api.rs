//! What a running miner serves: routes, `/api/status`, metrics and ethminer's API.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::harness::{Process, easy_pool, pool};
use crate::stage::Stage;
use crate::{golden, json};

/// Labels whose values are a fixed set, which queries name.
const FIXED_LABELS: [&str; 5] = ["window", "outcome", "estimate", "reason", "part"];
/// The parts of ethminer's replies that depend on the clock, the machine or the version.
const VARYING: [&str; 8] = [
    ".result[0]",
    ".result[1]",
    ".host.name",
    ".host.runtime",
    ".host.version",
    ".connection.uri",
    ".shares[3]",
    ".error.message",
];

fn start_miner(stage: &Stage, line: &str) -> Process {
    Process::start(&mut stage.command(&format!("{line} -u W --api-bind 0")))
}

/// Each metric's type, and the labels of those that have a value.
fn metric_facts(page: &str) -> Vec<String> {
    let mut facts = Vec::new();
    for line in page.lines() {
        if let Some(declaration) = line.strip_prefix("# TYPE ") {
            facts.push(declaration.replace(' ', " is a "));
        } else if !line.starts_with('#') {
            facts.extend(sample_facts(line));
        }
    }
    facts
}

fn sample_facts(sample: &str) -> Vec<String> {
    let (series, _value) = sample.rsplit_once(' ').unwrap();
    let Some((name, labels)) = series.split_once('{') else {
        return vec![format!("{series} has a value")];
    };
    let mut facts = Vec::new();
    for label in labels.trim_end_matches("\"}").split("\",") {
        let (key, value) = label.split_once("=\"").unwrap();
        if FIXED_LABELS.contains(&key) {
            facts.push(format!("{name} has {key}={value}"));
        } else {
            facts.push(format!("{name} has the label {key}"));
        }
    }
    facts
}

/// Between them, the two miners give nearly every field and metric a value.
#[test]
fn status_fields_and_metrics() {
    let stage = Stage::new();
    // The heights cross a period and an epoch.
    let (_pool, address) = pool(
        "-a kawpow --heights 7499,7500,7501,7503 --difficulty 4 --job-interval 1 \
         --jobs-per-block 1 --message hello",
    );
    let (_other_pool, other_address) = easy_pool("-a kawpow");
    let miners = [
        // The card that is too small has a fault to give a reason for.
        start_miner(
            &stage,
            &format!("STUB_CARDS=86:8192,86:512 -a kawpow -o {address} -d 0,1,cpu"),
        ),
        // The wrong algorithm, so that shares are rejected.
        start_miner(&stage, &format!("-a meraki -o {other_address} -d cpu --intensity 20")),
    ];
    golden::check_live("status", |path| {
        let mut facts = Vec::new();
        for miner in &miners {
            let body = miner.get(path);
            if path == "/metrics" {
                facts.extend(metric_facts(&body));
            } else {
                facts.extend(json::types(&serde_json::from_str(&body).unwrap()));
            }
        }
        facts
    });
}

/// The status, the content type and the top-level JSON fields of the answer to `METHOD PATH`.
fn answer_facts(miner: &Process, request: &str, token: Option<&str>) -> Vec<String> {
    let mut stream = TcpStream::connect(miner.api_address()).unwrap();
    let authorization = token.map(|token| format!("Authorization: Bearer {token}\r\n"));
    write!(stream, "{request} HTTP/1.0\r\n{}\r\n", authorization.unwrap_or_default()).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();

    let mut facts = vec![format!("answers {}", head.split(' ').nth(1).unwrap())];
    facts.extend(head.lines().filter(|line| line.starts_with("content-type: ")).map(String::from));
    // status.txt has that one's fields.
    if request != "GET /api/status" {
        facts.extend(json::types(&serde_json::from_str(body).unwrap_or_default()));
    }
    facts
}

#[test]
fn routes() {
    let stage = Stage::new();
    let (_pool, address) = easy_pool("-a ethash");
    let mining = start_miner(&stage, &format!("-a ethash -o {address} -d cpu --intensity 20"));
    mining.says("share accepted", 1);
    mining.status_when(|status| status["hashrate"]["10s"].as_f64() > Some(0.0));
    let idle = start_miner(&stage, "-a ethash -o {silent} -d cpu --api-token right");

    golden::check("routes", |case| {
        let (caller, request) = case.split_once(": ").unwrap();
        match caller {
            "mining" => answer_facts(&mining, request, None),
            "idle" => answer_facts(&idle, request, None),
            "idle, right token" => answer_facts(&idle, request, Some("right")),
            "idle, wrong token" => answer_facts(&idle, request, Some("wrong")),
            other => panic!("no miner is called {other:?}"),
        }
    });
}

/// The reply to the last of some requests, which share a connection.
fn last_reply(miner: &Process, requests: &str) -> Value {
    let mut stream = TcpStream::connect(miner.api_address()).unwrap();
    let mut replies = BufReader::new(stream.try_clone().unwrap()).lines();
    let mut reply = String::new();
    for request in requests.split(" then ") {
        stream.write_all(format!("{request}\n").as_bytes()).unwrap();
        reply = replies.next().unwrap().unwrap();
    }
    serde_json::from_str(&reply).unwrap()
}

#[test]
fn ethminer_replies() {
    let stage = Stage::new();
    let open = start_miner(&stage, "-a ethash -o {silent} -d 0,cpu --temp-stop 90");
    let locked = start_miner(&stage, "-a ethash -o {silent} -d cpu --api-token right");
    open.status_when(|status| status["devices"][0]["core_celsius"].is_u64());

    golden::check("ethminer", |case| {
        let reply = match case.split_once(": ").unwrap() {
            ("open", requests) => last_reply(&open, requests),
            ("locked", requests) => last_reply(&locked, requests),
            (other, _) => panic!("no miner is called {other:?}"),
        };
        let mut facts = Vec::new();
        for (path, value) in json::leaves("", &reply) {
            if VARYING.iter().any(|end| path.ends_with(end)) {
                facts.push(format!("{path}: {}", json::type_name(&value)));
            } else {
                facts.push(format!("{path} = {value}"));
            }
        }
        facts
    });
}
