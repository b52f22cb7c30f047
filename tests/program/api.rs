//! What a running miner serves, held to the tables of `docs/api.md` and to ethminer's own forms.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::harness::*;
use crate::mining::PATIENT;
use crate::reload::Miner;
use crate::stub_driver::Stub;
use crate::stub_nvml::SettableRig;
use crate::tables::{assert_has_fields, names, quoted, table};

const PAGE: &str = "docs/api.md";
/// These have a value only after minutes. The unit tests of `monitor` have them.
const LONG_WINDOWS: [&str; 2] = ["1m", "15m"];

/// Gives the card a reading for every sensor.
fn add_readings(stub: &Stub, card: usize) {
    let readings = [("celsius", 61), ("memory-celsius", 72), ("fan-speed", 55), ("throttled", 4)];
    for (sensor, value) in readings {
        stub.set(&format!("{sensor}-{card}"), &value.to_string());
    }
}

/// A miner in which every field and metric has a value, and what it needs.
struct BusyRig {
    miner: Process,
    _rig: SettableRig,
    _pool: Process,
}

impl BusyRig {
    /// GPU0 mines with every setting, and the CPU finds the shares. The first pool is down and the
    /// card is hot, which are problems for the health to name.
    fn start() -> BusyRig {
        let rig = SettableRig::new(1);
        add_readings(&rig.stub, 0);
        rig.stub.set("celsius-0", "86");
        let (pool, address) = easy_pool("-a ethash --message hello");
        // This dialect gives the height.
        let pools =
            format!("-a ethash -u W --dialect kawpow -o 127.0.0.1:{} -o {address}", free_port());
        let settings =
            "--pl 150 --lock-cclock 1200 --lock-mclock 5001 --cclock 9 --mclock 8 --fan 70";
        let more = format!("--variant flight4x4 --power-price 0.2 --api-bind 0 {PATIENT}");
        let miner =
            Process::start(&mut rig.warpick(&format!("-d 0,cpu {pools} {settings} {more}")));
        BusyRig { miner, _rig: rig, _pool: pool }
    }
}

#[test]
fn the_status_and_the_history_have_the_documented_fields() {
    let rig = BusyRig::start();
    let has_every_part = |status: &Value| {
        let rates = ["/hashrate/10s", "/devices/0/megahashes_per_joule"];
        let parts = ["/job", "/implied", "/health/problems/0", "/share_latency", "/job_switch"];
        let has_value = |path: &&str| status.pointer(path).is_some_and(|value| !value.is_null());
        rates.iter().chain(&parts).all(has_value)
    };
    let status = rig.miner.status_when(has_every_part);
    let card = &status["devices"][0];
    assert_has_fields(&status, &table(PAGE, "## `/api/status`"));
    assert_has_fields(card, &table(PAGE, "| Field of a device"));
    assert_has_fields(&status["health"]["problems"][0], &table(PAGE, "| Field of a problem"));
    assert_has_fields(&card["settings"], &table(PAGE, "| Field of `settings`"));
    assert_has_fields(&status["pools"][0], &table(PAGE, "| Field of a pool"));

    for time in ["share_latency", "job_switch"] {
        assert!(status[time]["count"].is_u64(), "{time}");
        for figure in ["median_seconds", "p99_seconds", "max_seconds"] {
            assert!(status[time][figure].is_f64(), "{time}.{figure}");
        }
    }
    let readings =
        ["core_celsius", "memory_celsius", "fan_percent", "throttled_by", "memory_bytes"];
    let expected = json!([86, 72, 55, ["power limit"], 8_u64 << 30]);
    assert_eq!(json!(readings.map(|name| &card[name])), expected);
    assert_eq!(status["message"], "hello");

    let history: Value = serde_json::from_str(&rig.miner.get("/api/history")).unwrap();
    assert_has_fields(&history, &table(PAGE, "## `/api/history`"));
}

/// Each label of a metric, with its values.
type Labels<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// From a cell such as "`pool`, `url`" or "`part`: `core`, `memory`".
fn documented_labels(cell: &str) -> Labels<'_> {
    let without_reference = cell.split("as in").next().unwrap();
    let (labels, values) = without_reference.split_once(": ").unwrap_or((without_reference, ""));
    let mut values: BTreeSet<_> = names(values).into_iter().collect();
    values.retain(|value| !LONG_WINDOWS.contains(value));
    names(labels).into_iter().map(|label| (label, values.clone())).collect()
}

/// `None` if the page has no sample of the metric.
fn served_labels<'a>(page: &'a str, metric: &str) -> Option<Labels<'a>> {
    let mut served = None;
    for sample in page.lines().filter_map(|line| line.strip_prefix(metric)) {
        if !sample.starts_with([' ', '{']) {
            continue;
        }
        let labels = served.get_or_insert_with(Labels::new);
        let pairs = sample.strip_prefix('{').and_then(|rest| rest.rsplit_once("\"}"));
        for pair in pairs.iter().flat_map(|(pairs, _value)| pairs.split("\",")) {
            let (label, value) = pair.split_once("=\"").unwrap();
            labels.entry(label).or_default().insert(value);
        }
    }
    served
}

/// The documented metrics that the page lacks, or has with another type or other labels.
fn wrong_metrics(page: &str) -> Vec<String> {
    let mut wrong = Vec::new();
    for (head, is_for_device) in [("| The rig's", false), ("| Each device's", true)] {
        for row in table(PAGE, head) {
            let mut documented = documented_labels(&row.text);
            documented.extend(is_for_device.then_some(("device", BTreeSet::new())));
            for name in names(&row.subject) {
                let metric = format!("warpick_{name}");
                let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
                let is_declared = page.contains(&format!("# TYPE {metric} {kind}\n"))
                    && page.contains(&format!("# HELP {metric} "));
                let has_labels = served_labels(page, &metric).is_some_and(|served| {
                    served.keys().eq(documented.keys())
                        && documented.iter().all(|(label, values)| values.is_subset(&served[label]))
                });
                if !(is_declared && has_labels) {
                    wrong.push(metric);
                }
            }
        }
    }
    wrong
}

#[test]
fn the_metrics_have_the_documented_names_and_labels() {
    let rig = BusyRig::start();
    let page = || rig.miner.get("/metrics");
    let what = || format!("{:?} in:\n{}", wrong_metrics(&page()), page());
    until(what, || wrong_metrics(&page()).is_empty().then_some(()));
}

/// An answer over HTTP.
struct Answer {
    status: u16,
    head: String,
    /// Null if it is no JSON.
    json: Value,
}

fn ask(miner: &Process, request: &str, token: &str) -> Answer {
    let mut stream = TcpStream::connect(miner.api_address()).unwrap();
    write!(stream, "{request} HTTP/1.0\r\nAuthorization: Bearer {token}\r\n\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    let status = head.split(' ').nth(1).unwrap().parse().unwrap();
    Answer { status, head: head.into(), json: serde_json::from_str(body).unwrap_or_default() }
}

/// Each as `METHOD PATH`, for the first device or pool.
fn documented_routes() -> Vec<String> {
    let mut routes = Vec::new();
    for row in table(PAGE, "| Route") {
        let spellings = quoted(&row.subject);
        let (method, _) = spellings[0].split_once(' ').unwrap();
        for spelling in &spellings {
            let path = spelling.rsplit(' ').next().unwrap();
            routes.push(format!("{method} {}", path.replace("/N/", "/0/")));
        }
    }
    routes
}

#[test]
fn every_documented_route_answers_and_control_needs_the_token() {
    let (_pool, address) = easy_pool("-a ethash");
    let file = format!("algo = 'ethash'\nuser = 'W'\nurl = '{address}'");
    let started = Miner::start(&file, &format!("-d cpu --intensity 20 {PATIENT}"));
    let miner = &started.process;
    miner.status_when(|status| status["health"]["level"] == "ok");

    let (posts, gets): (Vec<_>, Vec<_>) =
        documented_routes().into_iter().partition(|route| route.starts_with("POST"));
    for route in &gets {
        let content_type = match route.as_str() {
            "GET /" => "text/html",
            "GET /metrics" => "text/plain; version=0.0.4",
            _ => "application/json",
        };
        let Answer { status, head, .. } = ask(miner, route, "");
        assert_eq!(status, 200, "{route}");
        assert!(head.contains(&format!("content-type: {content_type}")), "{route}: {head}");
    }
    let health = ask(miner, "GET /health", "").json;
    assert!(health["ok"] == true && health["health"]["level"].is_string(), "{health}");

    assert!(!gets.is_empty() && !posts.is_empty());
    for route in &posts {
        let refused = ask(miner, route, "wrong");
        assert!(refused.status == 401 && refused.json["error"].is_string(), "{route}");
        let granted = ask(miner, route, TOKEN);
        assert!(granted.status == 200 && granted.json["ok"] == true, "{route}");
    }
    assert_eq!(ask(miner, "POST /api/devices/0/pause?expect=GPU7", TOKEN).status, 409);
    started.save("algo = ");
    assert_eq!(ask(miner, "POST /api/reload", TOKEN).status, 422);
}

#[test]
fn a_miner_with_no_pool_fails_its_health_check_and_with_no_token_it_only_reads() {
    let miner = cpu_miner(&format!("-a ethash -o 127.0.0.1:{} -u W --api-bind 0", free_port()));
    let failing = || Some(ask(&miner, "GET /health", "")).filter(|answer| answer.status == 503);
    let health = until(|| miner.log(), failing).json;
    assert!(health["error"].is_string() && health["health"]["level"].is_string(), "{health}");
    assert_eq!(ask(&miner, "POST /api/pause", "").status, 403);
}

/// Makes ethminer's calls on one connection. Returns the last one's result, or its error's code.
fn call(miner: &Process, calls: &[(&str, &Value)]) -> Value {
    let mut stream = TcpStream::connect(miner.api_address()).unwrap();
    let mut replies = BufReader::new(stream.try_clone().unwrap()).lines();
    let mut reply = Value::Null;
    for (method, params) in calls {
        let request = json!({"id": 7, "jsonrpc": "2.0", "method": method, "params": params});
        stream.write_all(format!("{request}\n").as_bytes()).unwrap();
        reply = serde_json::from_str(&replies.next().unwrap().unwrap()).unwrap();
        assert!(reply["id"] == 7 && reply["jsonrpc"] == "2.0", "{reply}");
    }
    reply.get("result").unwrap_or(&reply["error"]["code"]).clone()
}

/// Puts the name of its type in the place of each value that depends on the clock or the machine.
fn with_types_at(mut value: Value, paths: &[&str]) -> Value {
    for path in paths {
        let part = value.pointer_mut(path).unwrap_or_else(|| panic!("no {path}"));
        *part = match part {
            Value::String(_) => "text".into(),
            Value::Number(number) if number.is_u64() => "count".into(),
            _ => panic!("{path} is {part}"),
        };
    }
    value
}

#[test]
fn the_figures_of_ethminer_s_api_have_its_forms() {
    let stub = Stub::build().with_sensors().with_compiler();
    add_readings(&stub, 0);
    // At this clock, the card uses 100 W.
    stub.set("core-lock-0", "1000");
    let arguments = format!("-a ethash -o 127.0.0.1:{} -u W -d 0,cpu --temp-stop 90", free_port());
    let miner = Process::start(stub.warpick("86:8192", &arguments).args(["--api-bind", "0"]));
    miner.status_when(|status| status["devices"][0]["core_celsius"].is_u64());

    let brief = call(&miner, &[("miner_getstat1", &json!({}))]);
    let expected =
        json!(["text", "text", "0;0;0", "0;0", "0;0;0", "off;off", "61;55;0;0", "", "0;0;0;0"]);
    assert_eq!(with_types_at(brief, &["/0", "/1"]), expected);

    let mining = json!({
        "hashrate": "0x00000000", "pause_reason": null, "paused": false,
        "segment": ["0x0000000000000000", "0xffffffffffffffff"], "shares": [0, 0, 0, "count"],
    });
    let card =
        json!({"name": "Stub 86", "pci": "41:00.0", "sensors": [61, 55, 100.0], "type": "GPU"});
    let cpu = json!({"name": "CPU", "pci": "", "sensors": [0, 0, 0.0], "type": "CPU"});
    let expected = json!({
        "connection": {"connected": false, "switches": 0, "uri": "text"},
        "devices": [
            {"_index": 0, "_mode": "CUDA", "hardware": card, "mining": mining},
            {"_index": 1, "_mode": "CPU", "hardware": cpu, "mining": mining},
        ],
        "host": {"name": "text", "runtime": "count", "version": "text"},
        "mining": {
            "difficulty": 0.0, "epoch": -1, "epoch_changes": 0, "hashrate": "0x00000000",
            "shares": [0, 0, 0, "count"],
        },
        "monitors": {"temperatures": [80, 90]},
    });
    let varying = [
        "/connection/uri",
        "/devices/0/mining/shares/3",
        "/devices/1/mining/shares/3",
        "/host/name",
        "/host/runtime",
        "/host/version",
        "/mining/shares/3",
    ];
    let detail = call(&miner, &[("miner_getstatdetail", &json!({}))]);
    assert_eq!(with_types_at(detail, &varying), expected);
}

#[test]
fn ethminer_s_api_reads_with_no_password_and_controls_only_with_one() {
    let start = |more: &str| {
        let miner = cpu_miner(&format!("-a ethash -o 127.0.0.1:{} -u W {more}", free_port()));
        miner.status_when(|status| status["devices"][0].is_object());
        miner
    };
    let ping = ("miner_ping", &json!({}));
    let pause = ("miner_pausegpu", &json!({"index": 0, "pause": true}));
    let authorize = ("api_authorize", &json!({"psw": "right"}));

    let open = start("--api-bind 0");
    assert_eq!(call(&open, &[ping]), "pong");
    assert_eq!(call(&open, &[authorize]), true);
    assert_eq!(call(&open, &[pause]), -32601);
    assert_eq!(call(&open, &[("no_such_method", &json!({}))]), -32601);

    let locked = start("--api-bind 0 --api-password right");
    let pause_another = ("miner_pausegpu", &json!({"index": 9, "pause": true}));
    assert_eq!(call(&locked, &[ping]), -403);
    assert_eq!(call(&locked, &[("api_authorize", &json!({"psw": "wrong"}))]), -401);
    assert_eq!(call(&locked, &[authorize, ping]), "pong");
    assert_eq!(call(&locked, &[authorize, pause_another]), -422);
    assert_eq!(call(&locked, &[authorize, ("miner_pausegpu", &json!({}))]), -32602);
    assert_eq!(call(&locked, &[authorize, pause]), true);
    locked.status_when(|status| status["devices"][0]["paused_by_user"] == true);
}
