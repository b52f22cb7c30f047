//! ethminer's monitoring API, which rig managers speak: JSON-RPC, a line at a time.
//!
//! The replies keep ethminer's shapes and error codes, since its clients read them by position. As
//! in ethminer, a miner that has a token answers nothing else until the connection has given it.
//!
//! Clients count on ethminer's habits too: one answer for each line that is not blank, in order, on
//! a connection that stays open however long it is idle.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_util::codec::{AnyDelimiterCodec, Framed};

use super::api::{Api, Asked, Denied};
use crate::farm::{DeviceStatus, Pause, PoolStatus, Rates, Shares, State, Status};

const MAX_LINE_BYTES: usize = 64 * 1024;
/// Slows down whoever guesses at the password.
const WRONG_PASSWORD_DELAY: Duration = Duration::from_secs(1);
/// How long the answer to a pause waits for the status to show it.
const PAUSE_WAIT: Duration = Duration::from_secs(2);

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const WRONG_PASSWORD: i32 = -401;
const NOT_AUTHORIZED: i32 = -403;
const NO_SUCH_INDEX: i32 = -422;

struct RpcError {
    code: i32,
    message: String,
}

impl RpcError {
    fn new(code: i32, message: impl ToString) -> RpcError {
        RpcError { code, message: message.to_string() }
    }
}

/// One client's connection.
struct Session<'a> {
    api: &'a Api,
    is_authorized: bool,
}

/// Serves one connection until it closes.
pub(super) async fn serve(stream: TcpStream, api: &Api, on_request: impl Fn()) {
    let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), b"\n".into(), MAX_LINE_BYTES);
    let mut lines = Framed::new(stream, codec);
    let mut session = Session { api, is_authorized: false };
    while let Some(Ok(line)) = lines.next().await {
        if line.trim_ascii().is_empty() {
            continue;
        }
        on_request();
        let answer = session.respond(&line).await;
        if answer["error"]["code"] == WRONG_PASSWORD {
            sleep(WRONG_PASSWORD_DELAY).await;
        }
        if lines.send(answer.to_string()).await.is_err() {
            return;
        }
    }
}

/// ethminer has this code as text, under a name of its own.
fn parse_error() -> Value {
    let error = json!({
        "code": PARSE_ERROR,
        "errorcode": PARSE_ERROR.to_string(),
        "message": "Json parse error",
    });
    json!({"id": null, "jsonrpc": "2.0", "error": error})
}

impl Session<'_> {
    async fn respond(&mut self, line: &[u8]) -> Value {
        // ethminer reads the first value, and ignores what follows it on the line.
        let first_value = serde_json::Deserializer::from_slice(line).into_iter::<Value>().next();
        let Some(Ok(request)) = first_value else { return parse_error() };
        let mut answer = json!({"id": request["id"], "jsonrpc": "2.0"});
        match self.call(&request).await {
            Ok(result) => answer["result"] = result,
            Err(error) => answer["error"] = json!({"code": error.code, "message": error.message}),
        }
        answer
    }

    async fn call(&mut self, request: &Value) -> Result<Value, RpcError> {
        let Some(method) = request["method"].as_str() else {
            return Err(RpcError::new(INVALID_REQUEST, "Invalid Request"));
        };
        let params = &request["params"];
        if method == "api_authorize" {
            return self.authorize(params);
        }
        if self.api.access.token.is_some() && !self.is_authorized {
            return Err(RpcError::new(NOT_AUTHORIZED, "Authorization needed"));
        }
        match method {
            "miner_ping" => Ok("pong".into()),
            "miner_getstat1" => Ok(stat1(&self.api.farm.snapshot())),
            "miner_getstatdetail" => Ok(detail(&self.api.farm.snapshot())),
            "miner_pausegpu" => self.pause_gpu(params).await,
            _ => Err(RpcError::new(METHOD_NOT_FOUND, "Method not found")),
        }
    }

    fn authorize(&mut self, params: &Value) -> Result<Value, RpcError> {
        let password = params["psw"].as_str();
        self.is_authorized = password.is_some_and(|password| self.api.is_token(password));
        if self.is_authorized || self.api.access.token.is_none() {
            Ok(true.into())
        } else {
            Err(RpcError::new(WRONG_PASSWORD, "Invalid password"))
        }
    }

    async fn pause_gpu(&self, params: &Value) -> Result<Value, RpcError> {
        let refusal = |denied| match denied {
            Denied::NotFound => RpcError::new(NO_SUCH_INDEX, denied),
            _ => RpcError::new(METHOD_NOT_FOUND, denied),
        };
        self.api.authorize(self.is_authorized).map_err(refusal)?;
        let incomplete = || RpcError::new(INVALID_PARAMS, "Give index and pause");
        let index = params["index"].as_u64().ok_or_else(incomplete)? as usize;
        let pause = params["pause"].as_bool().ok_or_else(incomplete)?;
        let control = match pause {
            true => Asked::Pause(Some(index), Pause::default()),
            false => Asked::Resume(Some(index)),
        };
        self.api.control(self.is_authorized, control, None).map_err(refusal)?;

        // ethminer pauses before it answers, so a client's next call finds the card paused.
        let is_done = |device: &DeviceStatus| {
            device.paused_by_user == pause && (!pause || device.state == State::Paused)
        };
        let mut snapshots = self.api.farm.status.clone();
        let done = snapshots.wait_for(|status| status.devices.get(index).is_none_or(is_done));
        let _ = timeout(PAUSE_WAIT, done).await;
        Ok(true.into())
    }
}

fn version(status: &Status) -> String {
    format!("warpick-{}", status.version)
}

/// ethminer has no count for stale shares, and pools reject them.
fn rejected_or_stale(shares: Shares) -> u64 {
    shares.rejected + shares.stale
}

fn kilohashes(rates: Rates) -> String {
    format!("{:.0}", rates.now() / 1000.0)
}

fn temperature_and_fan(device: &DeviceStatus) -> String {
    let celsius = device.readings.core_celsius.unwrap_or(0);
    let fan_percent = device.readings.fan_percent.unwrap_or(0);
    format!("{celsius};{fan_percent}")
}

/// Nine strings. Those for a second coin are always empty.
fn stat1(status: &Status) -> Value {
    let per_device = |show: fn(&DeviceStatus) -> String| {
        let parts: Vec<_> = status.devices.iter().map(show).collect();
        parts.join(";")
    };
    let shares = status.shares;

    let minutes = (status.uptime_seconds as u64 / 60).to_string();
    let totals = format!(
        "{};{};{}",
        kilohashes(status.hashrate),
        shares.accepted,
        rejected_or_stale(shares)
    );
    let device_rates = per_device(|device| kilohashes(device.hashrate));
    let second_coin_totals = "0;0;0";
    let second_coin_rates = per_device(|_| "off".into());
    let sensors = per_device(temperature_and_fan);
    let pool = status.connected_pool().map_or("", PoolStatus::address);
    let invalid_and_switches = format!("{};{};0;0", shares.invalid, status.pool_switches);
    json!([
        version(status),
        minutes,
        totals,
        device_rates,
        second_coin_totals,
        second_coin_rates,
        sensors,
        pool,
        invalid_and_switches,
    ])
}

fn hex_rate(rates: Rates) -> String {
    format!("0x{:08x}", rates.now() as u64)
}

/// Three counts, then the seconds since the rig's last share.
fn share_counts(shares: Shares, status: &Status) -> Value {
    let since_share = status.seconds_since_share.unwrap_or(status.uptime_seconds) as u64;
    json!([shares.accepted, rejected_or_stale(shares), shares.invalid, since_share])
}

fn detail(status: &Status) -> Value {
    let connected_pool = status.connected_pool();
    let shown_pool = connected_pool.or(status.pools.first());
    let job = status.job.as_ref();
    // ethminer has one pair of limits for the whole rig.
    let heat_limit = status.devices.iter().find_map(|device| device.carried.heat.core);
    let devices: Vec<_> =
        (0..status.devices.len()).map(|index| device_detail(status, index)).collect();
    json!({
        "host": {
            "name": sysinfo::System::host_name(),
            "runtime": status.uptime_seconds as u64,
            "version": version(status),
        },
        "connection": {
            "uri": shown_pool.map(|pool| &pool.url),
            "connected": connected_pool.is_some(),
            "switches": status.pool_switches,
        },
        "mining": {
            "hashrate": hex_rate(status.hashrate),
            "difficulty": job.map_or(0.0, |job| job.difficulty),
            "epoch": job.map_or(-1, |job| i64::from(job.epoch)),
            "epoch_changes": status.epoch_changes,
            "shares": share_counts(status.shares, status),
        },
        "monitors": heat_limit.map(|limit| json!({"temperatures": [limit.resume_at, limit.pause_at]})),
        "devices": devices,
    })
}

fn device_detail(status: &Status, index: usize) -> Value {
    let device = &status.devices[index];
    let is_gpu = device.identity.index.is_some();
    let mode = match device.identity.opencl {
        Some(_) => "OpenCL",
        None if is_gpu => "CUDA",
        None => "CPU",
    };
    let pci = device.identity.pci.as_deref().unwrap_or_default();
    let (_domain, pci_without_domain) = pci.split_once(':').unwrap_or_default();
    json!({
        "_index": index,
        "_mode": mode,
        "hardware": {
            "name": device.identity.name,
            "pci": pci_without_domain,
            "type": if is_gpu { "GPU" } else { "CPU" },
            "sensors": [
                device.readings.core_celsius.unwrap_or(0),
                device.readings.fan_percent.unwrap_or(0),
                device.readings.watts.unwrap_or(0.0),
            ],
        },
        "mining": {
            "hashrate": hex_rate(device.hashrate),
            "shares": share_counts(device.shares, status),
            "paused": device.state == State::Paused || device.state.is_faulty(),
            "pause_reason": device.reason,
            // Devices draw from one range as they go, and have no segment of their own.
            "segment": ["0x0000000000000000", "0xffffffffffffffff"],
        },
    })
}
