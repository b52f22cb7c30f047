//! The views, over a snapshot that is made up and a farm that only collects controls.

use std::net::SocketAddr;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};

use super::http::StatusAnswer;
use super::{Access, history, metrics, serve};
use crate::farm::tests::sample::{card_id, fail_over, healthy_rig as status};
use crate::farm::{Control, Energy, Handle, Judge, Pause, Rates};
use crate::stratum::Secret;

async fn server(token: Option<&str>, read_only: bool) -> (SocketAddr, mpsc::Receiver<Control>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let hosts = vec!["rig1".into()];
    let access = Access { token: token.map(Secret::new), read_only, hosts, reloads: None };
    let (controls, received) = mpsc::channel(8);
    let mut status = status(2);
    status.devices[1].identity.opencl = Some(0);
    status.health = Judge::new(&status).assess(&status);
    let (_publisher, snapshots) = watch::channel(Arc::new(status));
    let farm = Handle { status: snapshots, controls };
    let history = history::Recorder::new(farm.clone(), true, None).history();
    tokio::spawn(serve(listener, access, farm, history));
    (address, received)
}

/// All that the server says before it hangs up.
async fn exchange(address: SocketAddr, request: &str, then_close: bool) -> String {
    let mut stream = TcpStream::connect(address).await.unwrap();
    let _ = stream.write_all(request.as_bytes()).await;
    if then_close {
        let _ = stream.shutdown().await;
    }
    let mut answer = String::new();
    let _ = stream.read_to_string(&mut answer).await;
    answer
}

/// The answer's status code, or nothing if there is no answer. `|` ends each of `headers`.
async fn http(address: SocketAddr, target: &str, headers: &str) -> String {
    let host =
        if headers.contains("Host") { String::new() } else { format!("Host: {address}\r\n") };
    let request = format!(
        "{target} HTTP/1.1\r\nConnection: close\r\n{host}{}\r\n",
        headers.replace('|', "\r\n")
    );
    let answer = exchange(address, &request, false).await;
    answer.split(' ').nth(1).unwrap_or_default().into()
}

/// The result of each call, or else its error code. The calls share a connection.
async fn rpc(address: SocketAddr, calls: &[(&str, Value)]) -> Vec<Value> {
    let lines: String = calls
        .iter()
        .map(|(method, params)| {
            format!("{}\n", json!({"id": 1, "method": method, "params": params}))
        })
        .collect();
    let outcome = |line: &str| {
        let answer: Value = serde_json::from_str(line).unwrap();
        answer.get("result").unwrap_or(&answer["error"]["code"]).clone()
    };
    exchange(address, &lines, true).await.lines().map(outcome).collect()
}

#[tokio::test]
async fn http_control_needs_the_token_and_our_own_site() {
    let (address, mut controls) = server(Some("t0ken"), false).await;
    let cases = [
        ("GET /health", "", "200"),
        ("GET /api/history?seconds=600&device=1", "", "200"),
        ("GET /api/history?seconds=an-hour", "", "400"),
        ("GET /api/history?device=2", "", "404"),
        ("GET /api/status", "Host: RIG1:4067|Origin: http://RIG1:4067|", "200"),
        ("GET /api/status", "Host: evil.example|", "403"),
        ("GET /metrics", "Origin: http://evil.example|", "403"),
        ("POST /api/pause", "", "401"),
        ("POST /api/reload", "", "401"),
        ("POST /api/pause", "Authorization: Bearer t0keN|", "401"),
        ("POST /api/pause", "Authorization: Bearer t0ken|Origin: null|", "403"),
        ("POST /api/pause", "Authorization: Bearer t0ken|Content-Length: 99999|", "413"),
        ("GET /api/pause", "Authorization: Bearer t0ken|", "405"),
        ("POST /api/devices/2/pause", "Authorization: Bearer t0ken|", "404"),
        ("POST /api/devices/1/pause?expect=GPU0", "Authorization: Bearer t0ken|", "409"),
        ("POST /api/pools/0/prefer?expect=other.example", "Authorization: Bearer t0ken|", "409"),
        ("POST /api/pause?secs=60", "Authorization: Bearer t0ken|", "400"),
        ("POST /api/pause?seconds=0", "Authorization: Bearer t0ken|", "400"),
        ("POST /api/devices/1/resume?expect=GPU1", "Authorization: Bearer t0ken|", "200"),
        ("POST /api/pools/0/prefer", "Authorization: Bearer t0ken|", "200"),
    ];
    for (target, headers, expected) in cases {
        assert_eq!(http(address, target, headers).await, expected, "{target} {headers}");
    }
    let received: Vec<_> = std::iter::from_fn(|| controls.try_recv().ok()).collect();
    assert_eq!(received, [Control::set_paused(Some(card_id(1)), false), Control::PreferPool(0)]);
    assert_ne!(http(address, "GET /", &format!("X: {}|", "x".repeat(50_000))).await, "200");
}

#[tokio::test]
async fn without_a_token_or_on_a_negative_port_nothing_can_be_controlled() {
    let pause = ("miner_pausegpu", json!({"index": 0, "pause": true}));
    for (token, read_only) in [(None, false), (Some("t"), true)] {
        let (address, mut controls) = server(token, read_only).await;
        assert_eq!(http(address, "POST /api/pause", "Authorization: Bearer t|").await, "403");
        assert_eq!(http(address, "POST /api/reload", "Authorization: Bearer t|").await, "403");
        assert_eq!(
            rpc(address, &[("api_authorize", json!({"psw": "t"})), pause.clone()]).await[1],
            -32601
        );
        assert!(controls.try_recv().is_err());
    }
}

/// Whether the server still answers on this connection.
async fn answers_ping(stream: &mut TcpStream) -> bool {
    let _ = stream.write_all(b"{\"method\":\"miner_ping\"}\n").await;
    let received = stream.read(&mut [0; 100]).await;
    received.is_ok_and(|length| length > 0)
}

#[tokio::test(start_paused = true)]
async fn ethminers_clients_may_be_idle_for_hours_before_a_call_and_between_two() {
    let (address, _controls) = server(None, false).await;
    let mut client = TcpStream::connect(address).await.unwrap();
    for _ in 0..2 {
        tokio::time::sleep(std::time::Duration::from_secs(2 * 3600)).await;
        assert!(answers_ping(&mut client).await);
    }
}

#[tokio::test]
async fn at_the_limit_the_client_that_has_been_idle_longest_makes_way() {
    let (address, _controls) = server(None, false).await;
    let mut clients = Vec::new();
    for _ in 0..64 {
        let mut client = TcpStream::connect(address).await.unwrap();
        assert!(answers_ping(&mut client).await);
        clients.push(client);
    }
    assert!(answers_ping(&mut clients[0]).await);

    assert_eq!(http(address, "GET /health", "").await, "200");
    for (number, client) in clients.iter_mut().enumerate() {
        assert_eq!(answers_ping(client).await, number != 1, "client {number}");
    }
}

#[tokio::test]
async fn rig_managers_get_ethminers_answers() {
    let (address, mut controls) = server(Some("t"), false).await;
    let call = |method| (method, Value::Null);
    let guess = [call("miner_ping"), ("api_authorize", json!({"psw": "?"}))];
    assert_eq!(rpc(address, &guess).await, [-403, -401]);

    let pause = ("miner_pausegpu", json!({"index": 1, "pause": true}));
    let calls = [
        ("api_authorize", json!({"psw": "t"})),
        call("miner_ping"),
        call("miner_getstat1"),
        call("miner_getstatdetail"),
        pause,
        call("miner_reboot"),
    ];
    let answers = rpc(address, &calls).await;
    assert_eq!(answers[1], "pong");
    let stat1 = [
        "warpick-1.2.3",
        "2",
        "10000000;120;1",
        "5000000;5000000",
        "0;0;0",
        "off;off",
        "61;55;61;55",
        "pool.example:3333",
        "2;0;0;0",
    ];
    assert_eq!(answers[2], json!(stat1));
    assert_eq!(answers[3]["mining"]["hashrate"], "0x2540be400", "not cut to 32 bits");
    assert_eq!(answers[3]["devices"][1]["hardware"]["pci"], "41:00.0");
    assert_eq!(answers[3]["devices"][0]["_mode"], "CUDA");
    assert_eq!(answers[3]["devices"][1]["_mode"], "OpenCL");
    assert_eq!(answers[4], true);
    assert_eq!(answers[5], -32601);
    assert_eq!(controls.try_recv(), Ok(Control::set_paused(Some(card_id(1)), true)));
}

#[test]
fn labels_are_escaped_and_unknown_values_left_out() {
    let page = metrics::render(&status(1));
    assert!(page.contains("warpick_device_info{device=\"GPU0\",name=\"a \\\"card\\\"\\n\\\\\",pci=\"0000:41:00.0\"} 1\n"));
    assert!(page.contains("warpick_shares_total{outcome=\"accepted\"} 120\n"));
    assert!(page.contains("window=\"10s\"") && !page.contains("window=\"1m\""));
}

/// The long windows have a value only after minutes, which tests/program does not wait for.
#[test]
fn the_long_windows_keep_their_released_names_and_types() {
    let rates = Rates { ten_seconds: Some(1.0), one_minute: Some(2.0), fifteen_minutes: Some(3.0) };
    let mut status = status(1);
    status.hashrate = rates;
    status.devices[0].hashrate = rates;

    let fields = json!(status);
    let page = metrics::render(&status);
    for (window, rate) in [("1m", 2.0), ("15m", 3.0)] {
        assert_eq!(fields["hashrate"][window], json!(rate), "hashrate.{window}");
        assert_eq!(fields["devices"][0]["hashrate"][window], json!(rate), "a device's {window}");
        for metric in ["warpick_hashes_per_second{", "warpick_device_hashes_per_second{"] {
            let label = format!("window=\"{window}\"");
            let is_sample = |line: &&str| line.starts_with(metric) && line.contains(&label);
            let sample = page.lines().find(is_sample).unwrap_or_default();
            assert!(sample.ends_with(&format!(" {rate}")), "{metric}{label}");
        }
    }
}

#[test]
fn the_manual_names_every_field_and_metric() {
    fn keys(value: &Value) -> Vec<String> {
        match value {
            Value::Object(fields) => {
                fields.keys().cloned().chain(fields.values().flat_map(keys)).collect()
            }
            Value::Array(items) => items.iter().flat_map(keys).collect(),
            _ => Vec::new(),
        }
    }
    let mut status = status(1);
    fail_over(&mut status);
    status.pause = Some(Pause::default());
    status.energy = Some(Energy::default());
    status.health = Judge::new(&status).assess(&status);
    let answer = json!(StatusAnswer { worker: "", allows_control: false, status: &status });
    let history = json!(history::History::new(0, true).excerpt(60, None));

    let manual = include_str!("../../docs/api.md");
    let page = metrics::render(&status);
    let families =
        page.lines().filter_map(|line| line.strip_prefix("# TYPE warpick_")?.split(' ').next());
    let names: Vec<_> =
        families.map(String::from).chain(keys(&answer)).chain(keys(&history)).collect();
    let missing: Vec<_> =
        names.iter().filter(|name| !manual.contains(&format!("`{name}`"))).collect();
    assert!(names.len() > 90);
    assert!(missing.is_empty(), "{missing:?}");
}
