//! The JSON-RPC envelope, as loosely as servers really write it, and the values inside it.

use std::str::FromStr;

use serde_json::{Map, Value};

use crate::pow::{parse_hex_u64, strip_0x};

pub(super) const AGENT: &str = concat!("warpick/", env!("CARGO_PKG_VERSION"));
const MAX_JOB_ID_BYTES: usize = 256;

pub(super) enum Message {
    /// A request, or a notification if `id` is null.
    Call { id: Value, method: String, params: Value },
    /// `id` is `None` where it is nothing that we could have sent.
    Reply { id: Option<u64>, outcome: Outcome },
}

pub(super) type Outcome = Result<Value, RpcError>;

/// An error from the server. Its code is only a hint: servers disagree on them.
#[derive(Debug)]
pub(super) struct RpcError {
    pub code: Option<i64>,
    pub text: String,
}

impl Message {
    pub fn parse(line: &[u8]) -> Result<Message, String> {
        // serde_json refuses nesting beyond 128 levels.
        let mut object: Map<String, Value> =
            serde_json::from_slice(line).map_err(|_| "it is not a JSON object")?;
        let mut take = |key| object.remove(key).unwrap_or_default();
        let (id, result) = (take("id"), take("result"));
        if let Value::String(method) = take("method") {
            // Nanopool puts a notification's parameters under "result".
            let params = Some(take("params")).filter(|params| !params.is_null());
            return Ok(Message::Call { id, method, params: params.unwrap_or(result) });
        }
        let outcome = match take("error") {
            Value::Null | Value::Bool(false) => Ok(result),
            error => Err(RpcError::new(&error)),
        };
        Ok(Message::Reply { id: id.as_u64().or_else(|| id.as_str()?.parse().ok()), outcome })
    }
}

impl RpcError {
    fn new(error: &Value) -> RpcError {
        let (code, text) = match error {
            Value::Array(_) => (&error[0], &error[1]),
            Value::Object(_) => (&error["code"], &error["message"]),
            _ => (&Value::Null, error),
        };
        let code = code.as_i64().or_else(|| code.as_str()?.parse().ok());
        RpcError { code, text: text.as_str().map_or_else(|| error.to_string(), Into::into) }
    }

    fn mentions(&self, words: &[&str]) -> bool {
        let text = self.text.to_lowercase();
        words.iter().any(|word| text.contains(word))
    }

    pub fn is_stale(&self) -> bool {
        self.code == Some(21) || self.mentions(&["stale", "job not found", "inconclusive"])
    }

    pub fn is_unknown_method(&self) -> bool {
        matches!(self.code, Some(-32601 | 25))
            || self.mentions(&["method", "not supported", "unsupported", "not subscribed"])
    }

    pub fn is_passing(&self) -> bool {
        self.mentions(&["sync", "again", "later", "busy", "not ready", "maintenance", "overload"])
    }
}

/// For the requests whose only good answer is `true`.
pub(super) fn affirmed(outcome: Outcome) -> Result<(), RpcError> {
    match outcome? {
        Value::Bool(true) => Ok(()),
        Value::String(text) => Err(RpcError { code: None, text }),
        _ => Err(RpcError { code: None, text: "no reason given".into() }),
    }
}

/// A hash, target or extranonce.
pub(super) fn hex<T: FromStr<Err: ToString>>(value: &Value, what: &str) -> Result<T, String> {
    let text = value.as_str().ok_or_else(|| format!("it has no {what}"))?;
    text.parse().map_err(|error: T::Err| format!("its {what} is bad: {}", error.to_string()))
}

/// A JSON number, or text: hex after `0x`, otherwise decimal.
pub(super) fn number(value: &Value) -> Option<u64> {
    match value.as_str() {
        Some(text) if strip_0x(text) != text => parse_hex_u64(text).ok(),
        Some(text) => text.parse().ok(),
        None => value.as_u64(),
    }
}

/// A JSON number, or text that is hex with or without `0x`.
pub(super) fn hex_number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| parse_hex_u64(value.as_str()?).ok())
}

pub(super) fn difficulty(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

pub(super) fn flag(value: &Value) -> bool {
    *value == true || *value == 1 || *value == "1" || *value == "true"
}

pub(super) fn job_id(value: &Value) -> Result<String, String> {
    match value {
        Value::String(id) if id.len() <= MAX_JOB_ID_BYTES => Ok(id.clone()),
        Value::Number(id) => Ok(id.to_string()),
        _ => Err(format!("it has no id of at most {MAX_JOB_ID_BYTES} bytes")),
    }
}
