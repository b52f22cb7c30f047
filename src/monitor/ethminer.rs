//! ethminer's monitoring API, which rig managers speak: JSON-RPC, a line at a time.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_util::codec::{Framed, LinesCodec};

use super::api::{Api, Denied};
use crate::farm::{Control, DeviceStatus, Shares, State, Status};

const MAX_LINE_BYTES: usize = 4096;
const IDLE: Duration = Duration::from_secs(120);
const WRONG_PASSWORD: i32 = -401;

pub(super) async fn serve(stream: TcpStream, api: &Api) {
    let mut lines = Framed::new(stream, LinesCodec::new_with_max_length(MAX_LINE_BYTES));
    let mut is_authorized = false;
    while let Ok(Some(Ok(line))) = timeout(IDLE, lines.next()).await {
        let answer = respond(api, &line, &mut is_authorized);
        let sent = timeout(IDLE, lines.send(answer.to_string())).await;
        // Each guess at the password costs a connection.
        if !matches!(sent, Ok(Ok(()))) || answer["error"]["code"] == WRONG_PASSWORD {
            return;
        }
    }
}

pub(super) fn respond(api: &Api, line: &str, is_authorized: &mut bool) -> Value {
    let request: Value = serde_json::from_str(line).unwrap_or_default();
    match call(api, &request, is_authorized) {
        Ok(result) => json!({"id": request["id"], "jsonrpc": "2.0", "result": result}),
        Err((code, message)) => {
            json!({"id": request["id"], "jsonrpc": "2.0", "error": {"code": code, "message": message}})
        }
    }
}

fn call(api: &Api, request: &Value, is_authorized: &mut bool) -> Result<Value, (i32, String)> {
    let (params, status) = (&request["params"], api.farm.snapshot());
    let fail = |code, message: &str| Err((code, message.into()));
    match request["method"].as_str() {
        None => fail(-32600, "Invalid Request"),
        Some("api_authorize") => {
            *is_authorized = params["psw"].as_str().is_some_and(|password| api.is_token(password));
            if *is_authorized || api.access.token.is_none() {
                Ok(true.into())
            } else {
                fail(WRONG_PASSWORD, "Invalid password")
            }
        }
        _ if api.access.token.is_some() && !*is_authorized => fail(-403, "Authorization needed"),
        Some("miner_ping") => Ok("pong".into()),
        Some("miner_getstat1") => Ok(stat1(&status)),
        Some("miner_getstatdetail") => Ok(detail(&status)),
        Some("miner_pausegpu") => {
            let (Some(index), Some(pause)) = (params["index"].as_u64(), params["pause"].as_bool())
            else {
                return fail(-32602, "Give index and pause");
            };
            match api.control(*is_authorized, Control::SetPaused(Some(index as usize), pause)) {
                Ok(()) => Ok(true.into()),
                Err(denied @ Denied::NoSuchThing) => fail(-422, &denied.to_string()),
                Err(denied) => fail(-32601, &denied.to_string()),
            }
        }
        Some(_) => fail(-32601, "Method not found"),
    }
}

fn version(status: &Status) -> String {
    format!("warpick-{}", status.version)
}

/// ethminer has no count for stale shares, and pools reject them.
fn refused(shares: Shares) -> u64 {
    shares.rejected + shares.stale
}

/// Nine strings. Those for a second coin are always empty.
fn stat1(status: &Status) -> Value {
    let each = |show: &dyn Fn(&DeviceStatus) -> String| {
        status.devices.iter().map(show).collect::<Vec<_>>().join(";")
    };
    let pool = status.connected_pool().and_then(|pool| pool.url.rsplit('/').next());
    json!([
        version(status),
        (status.uptime_seconds as u64 / 60).to_string(),
        format!(
            "{:.0};{};{}",
            status.hashrate.now() / 1000.0,
            status.shares.accepted,
            refused(status.shares)
        ),
        each(&|device| format!("{:.0}", device.hashrate.now() / 1000.0)),
        "0;0;0",
        each(&|_| "off".into()),
        each(&|device| format!(
            "{};{}",
            device.readings.core_celsius.unwrap_or(0),
            device.readings.fan_percent.unwrap_or(0)
        )),
        pool.unwrap_or_default(),
        format!("{};{};0;0", status.shares.invalid, status.pool_switches),
    ])
}

fn detail(status: &Status) -> Value {
    let hex = |rate: f64| format!("0x{:08x}", rate as u64);
    let since_share = status.seconds_since_share.unwrap_or(status.uptime_seconds) as u64;
    let shares =
        |shares: Shares| json!([shares.accepted, refused(shares), shares.invalid, since_share]);
    let device = |(index, device): (usize, &DeviceStatus)| {
        let (identity, readings) = (&device.identity, &device.readings);
        let (mode, kind) = if identity.index.is_some() { ("CUDA", "GPU") } else { ("CPU", "CPU") };
        json!({
            "_index": index,
            "_mode": mode,
            "hardware": {
                "name": identity.name,
                "pci": identity.pci.as_ref().and_then(|pci| pci.split_once(':')).map_or("", |parts| parts.1),
                "type": kind,
                "sensors": [readings.core_celsius.unwrap_or(0), readings.fan_percent.unwrap_or(0), readings.watts.unwrap_or(0.0)],
            },
            "mining": {
                "hashrate": hex(device.hashrate.now()),
                "shares": shares(device.shares),
                "paused": device.state == State::Paused || device.state.is_faulty(),
                "pause_reason": device.reason,
                // Devices draw from one range as they go, and have no segment of their own.
                "segment": ["0x0000000000000000", "0xffffffffffffffff"],
            },
        })
    };
    let pool = status.connected_pool();
    let limits = status.devices.iter().find_map(|device| device.heat.core);
    json!({
        "host": {"name": sysinfo::System::host_name(), "runtime": status.uptime_seconds as u64, "version": version(status)},
        "connection": {"uri": pool.or(status.pools.first()).map(|pool| &pool.url), "connected": pool.is_some(), "switches": status.pool_switches},
        "mining": {
            "hashrate": hex(status.hashrate.now()),
            "difficulty": status.job.as_ref().map_or(0.0, |job| job.difficulty),
            "epoch": status.job.as_ref().map_or(-1, |job| i64::from(job.epoch)),
            "epoch_changes": status.epoch_changes,
            "shares": shares(status.shares),
        },
        "monitors": limits.map(|limit| json!({"temperatures": [limit.resume_at, limit.pause_at]})),
        "devices": status.devices.iter().enumerate().map(device).collect::<Vec<_>>(),
    })
}
