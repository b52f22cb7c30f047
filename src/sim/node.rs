//! The chain as a node serves it over HTTP: getwork, and Ravencoin's and Firo's solo calls.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Chain;
use super::claim::{Claim, Rejection};
use super::stratum::get_work;
use crate::pow::ProtocolFamily;

pub(super) fn router(chain: Arc<Chain>) -> Router {
    Router::new().fallback(axum::routing::post(call)).with_state(chain)
}

fn password_in(headers: &HeaderMap) -> Option<String> {
    let encoded = headers.get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix("Basic ")?;
    let login = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    let (_user, password) = login.split_once(':')?;
    Some(password.into())
}

async fn call(
    State(chain): State<Arc<Chain>>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Result<(StatusCode, Json<Value>), StatusCode> {
    if chain.settings.password.is_some() && password_in(&headers) != chain.settings.password {
        return Err(StatusCode::UNAUTHORIZED);
    }
    let id = &request["id"];
    let method = request["method"].as_str().unwrap_or_default();
    Ok(match answer(&chain, method, &request["params"]).await {
        Ok(result) => (StatusCode::OK, json!({"id": id, "result": result, "error": null}).into()),
        Err((code, message)) => {
            let body =
                json!({"id": id, "result": null, "error": {"code": code, "message": message}});
            (StatusCode::INTERNAL_SERVER_ERROR, body.into())
        }
    })
}

async fn answer(chain: &Arc<Chain>, method: &str, params: &Value) -> Result<Value, (i32, String)> {
    let job = chain.tip.borrow().job.clone();
    let is_firo = chain.settings.algorithm.row().protocol_family == ProtocolFamily::Firo;
    match method {
        "eth_getWork" => Ok(get_work(&job)),
        "eth_submitHashrate" => Ok(json!(true)),
        "eth_submitWork" => {
            let claim = Claim::read(&params[0], &params[1], &params[2], "0x");
            Ok(chain.judge(claim).await.is_ok().into())
        }
        // Firo needs the reward address here, and Ravencoin refuses one.
        "getblocktemplate" if params[1].is_string() != is_firo => {
            Err((-1, "wrong parameters".into()))
        }
        "getblocktemplate" => Ok(json!({
            "height": job.height,
            "target": job.target.to_string(),
            "pprpcheader": job.work.header.to_string(),
            "pprpcepoch": job.work.epoch.number,
        })),
        "pprpcsb" => {
            let claim = Claim::read(&params[2], &params[0], &params[1], "");
            match chain.judge(claim).await {
                Ok(()) if is_firo => Ok(Value::Null),
                Ok(()) => Ok(json!(true)),
                Err(Rejection::Stale) => Ok(json!("inconclusive")),
                Err(rejection) => Err((-32602, rejection.code_and_text().1)),
            }
        }
        _ => Err((-32601, "Method not found".into())),
    }
}
