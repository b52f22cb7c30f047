//! The dashboard, the JSON API, the metrics and the health check.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use tokio::net::TcpStream;

use super::api::{Api, Denied, READ_TIMEOUT};
use super::metrics;
use crate::farm::Control;

const MAX_HEAD_BYTES: usize = 16 * 1024;
/// No route reads a body.
const MAX_BODY_BYTES: u64 = 1024;
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'";

type Shared = State<Arc<Api>>;

pub(super) async fn serve(stream: TcpStream, router: Router) {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    let _ = builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).await;
}

pub(super) fn router(api: Arc<Api>) -> Router {
    let asset = |kind: &'static str, text: &'static str| {
        get(move || async move { ([(header::CONTENT_TYPE, kind)], text) })
    };
    let page = get(|| async { Html(include_str!("web/index.html")) });
    let pause_all = |paused| {
        post(move |api: Shared, headers: HeaderMap| {
            control(api, headers, Control::SetPaused(None, paused))
        })
    };
    let pause_one = |paused| {
        post(move |api: Shared, Path(index): Path<usize>, headers: HeaderMap| {
            control(api, headers, Control::SetPaused(Some(index), paused))
        })
    };
    let prefer = post(|api: Shared, Path(index): Path<usize>, headers: HeaderMap| {
        control(api, headers, Control::PreferPool(index))
    });
    Router::new()
        .route("/", page.clone())
        .route("/getstat1", page)
        .route("/dashboard.css", asset("text/css", include_str!("web/dashboard.css")))
        .route("/dashboard.js", asset("text/javascript", include_str!("web/dashboard.js")))
        .route("/api/status", get(|api: Shared| async move { Json(api.farm.snapshot()) }))
        .route(
            "/metrics",
            get(|api: Shared| async move {
                (
                    [(header::CONTENT_TYPE, metrics::CONTENT_TYPE)],
                    metrics::render(&api.farm.snapshot()),
                )
            }),
        )
        .route("/health", get(health))
        .route("/api/pause", pause_all(true))
        .route("/api/resume", pause_all(false))
        .route("/api/devices/{index}/pause", pause_one(true))
        .route("/api/devices/{index}/resume", pause_one(false))
        .route("/api/pools/{index}/prefer", prefer)
        .layer(middleware::from_fn_with_state(api.clone(), guard))
        .with_state(api)
}

fn refuse(status: StatusCode, reason: &str) -> Response {
    (status, Json(json!({"error": reason}))).into_response()
}

async fn health(api: Shared) -> Response {
    let status = api.farm.snapshot();
    match status.devices.iter().find(|device| device.state.is_faulty()) {
        Some(device) => refuse(
            StatusCode::SERVICE_UNAVAILABLE,
            &format!("{} is {}", device.identity.label, device.state),
        ),
        None if status.hashrate.now() == 0.0 => {
            refuse(StatusCode::SERVICE_UNAVAILABLE, "not hashing")
        }
        None => Json(json!({"ok": true})).into_response(),
    }
}

async fn control(api: Shared, headers: HeaderMap, control: Control) -> Response {
    let token = headers
        .get(header::AUTHORIZATION)
        .and_then(|value| str::from_utf8(value.as_bytes()).ok()?.strip_prefix("Bearer "));
    let Err(denied) = api.control(token.is_some_and(|token| api.is_token(token)), control) else {
        return Json(json!({"ok": true})).into_response();
    };
    let status = match denied {
        Denied::NoToken | Denied::ReadOnly => StatusCode::FORBIDDEN,
        Denied::WrongToken => StatusCode::UNAUTHORIZED,
        Denied::NoSuchThing => StatusCode::NOT_FOUND,
        Denied::Busy => StatusCode::SERVICE_UNAVAILABLE,
    };
    refuse(status, &denied.to_string())
}

/// Keeps other web sites out: by `Origin`, and by `Host` for those that point their own name here.
fn objection(api: &Api, headers: &HeaderMap) -> Option<Response> {
    let get = |name| headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or("?"));
    let host = get(header::HOST);
    if host.is_some_and(|host| !is_our_name(api, host)) {
        return Some(refuse(StatusCode::FORBIDDEN, "unknown Host; list the name in --api-hosts"));
    }
    if get(header::ORIGIN)
        .is_some_and(|origin| origin.split_once("://").is_none_or(|(_, site)| Some(site) != host))
    {
        return Some(refuse(StatusCode::FORBIDDEN, "requests from other sites are refused"));
    }
    let is_small = get(header::CONTENT_LENGTH)
        .is_none_or(|length| length.parse().is_ok_and(|n: u64| n <= MAX_BODY_BYTES));
    if !is_small || get(header::TRANSFER_ENCODING).is_some() {
        return Some(refuse(StatusCode::PAYLOAD_TOO_LARGE, "no request here takes a body"));
    }
    None
}

async fn guard(api: Shared, request: Request, next: Next) -> Response {
    if let Some(refusal) = objection(&api, request.headers()) {
        return refusal;
    }
    let mut response = next.run(request).await;
    response.headers_mut().extend([
        (header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(CONTENT_POLICY)),
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ]);
    response
}

fn is_our_name(api: &Api, host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    let is_listed = api
        .access
        .hosts
        .iter()
        .map(String::as_str)
        .chain(["localhost"])
        .any(|known| known.eq_ignore_ascii_case(name));
    is_listed
        || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback() || !api.is_on_loopback)
}
