//! The dashboard, the JSON API, the metrics and the health check.
//!
//! Anyone who can reach the port may read, and control needs the token. Every request passes `guard`
//! first, which keeps other web sites from using a visitor's browser to do either.

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::net::TcpStream;

use super::api::{Api, Asked, Denied, Reloaded};
use super::history::DAY_SECONDS;
use super::{metrics, report, web};
use crate::clock::{UnixTime, unix_now};
use crate::farm::{Pause, Status};

const MAX_HEAD_BYTES: usize = 16 * 1024;
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
/// No route reads a body.
const MAX_BODY_BYTES: u64 = 1024;
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'";

type Shared = State<Arc<Api>>;

/// `/api/status`: the snapshot, and what only the views know.
#[derive(Serialize)]
pub(super) struct StatusAnswer<'a> {
    pub worker: &'a str,
    pub allows_control: bool,
    #[serde(flatten)]
    pub status: &'a Status,
}

#[derive(Deserialize)]
struct HistoryQuery {
    seconds: Option<u32>,
    device: Option<usize>,
}

#[derive(Deserialize)]
struct ControlQuery {
    expect: Option<String>,
}

/// A mistyped key must not make a pause that has no end.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PauseQuery {
    expect: Option<String>,
    seconds: Option<NonZeroU32>,
    #[serde(default)]
    lasting: bool,
}

/// Serves one connection until it closes.
pub(super) async fn serve(stream: TcpStream, router: Router) {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    let _ = builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).await;
}

pub(super) fn router(api: Arc<Api>) -> Router {
    let mut router = Router::new();
    for web::File { path, content_type, text } in web::FILES {
        let headers = [(header::CONTENT_TYPE, content_type)];
        router = router.route(path, get((headers, text)));
    }
    router
        .route("/", get(dashboard))
        .route("/getstat1", get(dashboard))
        .route("/api/status", get(status))
        .route("/api/history", get(history))
        .route("/metrics", get(metrics_page))
        .route("/health", get(health))
        .route("/api/pause", post(pause))
        .route("/api/resume", post(resume_all))
        .route("/api/devices/{index}/pause", post(pause))
        .route("/api/devices/{index}/resume", indexed_control(|index| Asked::Resume(Some(index))))
        .route("/api/pools/{index}/prefer", indexed_control(Asked::PreferPool))
        .route("/api/reload", post(reload))
        .layer(middleware::from_fn_with_state(api.clone(), guard))
        .with_state(api)
}

/// For a route whose path names a device or a pool.
fn indexed_control(wanted: fn(usize) -> Asked) -> MethodRouter<Arc<Api>> {
    post(
        move |api: Shared,
              Path(index): Path<usize>,
              query: Query<ControlQuery>,
              headers: HeaderMap| async move {
            control(&api, &headers, wanted(index), query.expect.as_deref())
        },
    )
}

fn ok_response() -> Response {
    Json(json!({"ok": true})).into_response()
}

fn error_response(status: StatusCode, reason: &str) -> Response {
    (status, Json(json!({"error": reason}))).into_response()
}

async fn dashboard() -> Html<&'static str> {
    Html(web::PAGE)
}

async fn status(api: Shared) -> Response {
    let status = api.farm.snapshot();
    let worker = report::worker_name(&status);
    Json(StatusAnswer { worker, allows_control: api.allows_control(), status: &status })
        .into_response()
}

async fn history(api: Shared, query: Result<Query<HistoryQuery>, QueryRejection>) -> Response {
    let Ok(query) = query else {
        let reason = "seconds and device must be whole numbers, as in ?seconds=3600&device=0";
        return error_response(StatusCode::BAD_REQUEST, reason);
    };
    if query.device.is_some_and(|device| device >= api.farm.snapshot().devices.len()) {
        return error_response(StatusCode::NOT_FOUND, &Denied::NotFound.to_string());
    }
    let excerpt = api.history.lock().excerpt(query.seconds.unwrap_or(DAY_SECONDS), query.device);
    Json(excerpt).into_response()
}

async fn metrics_page(api: Shared) -> Response {
    let page = metrics::render(&api.farm.snapshot());
    ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], page).into_response()
}

async fn health(api: Shared) -> Response {
    let status = api.farm.snapshot();
    let health = &status.health;
    if health.level.is_working() {
        Json(json!({"ok": true, "health": health})).into_response()
    } else {
        let answer = json!({"error": health.summary, "health": health});
        (StatusCode::SERVICE_UNAVAILABLE, Json(answer)).into_response()
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let value = headers.get(header::AUTHORIZATION)?;
    // Not `to_str`, which would refuse a token that is not ASCII.
    let text = str::from_utf8(value.as_bytes()).ok()?;
    text.strip_prefix("Bearer ")
}

fn has_token(api: &Api, headers: &HeaderMap) -> bool {
    bearer_token(headers).is_some_and(|token| api.is_token(token))
}

fn control(api: &Api, headers: &HeaderMap, control: Asked, expected: Option<&str>) -> Response {
    match api.control(has_token(api, headers), control, expected) {
        Ok(()) => ok_response(),
        Err(denied) => denial(&denied),
    }
}

/// For the whole rig, or for the device that the path names.
async fn pause(
    api: Shared,
    index: Option<Path<usize>>,
    query: Result<Query<PauseQuery>, QueryRejection>,
    headers: HeaderMap,
) -> Response {
    let Ok(Query(PauseQuery { expect, seconds, lasting })) = query else {
        let reason =
            "a pause takes only expect, seconds and lasting, as in ?seconds=3600&lasting=true";
        return error_response(StatusCode::BAD_REQUEST, reason);
    };
    let until = seconds.map(|seconds| unix_now() + UnixTime::from(seconds.get()));
    let asked = Asked::Pause(index.map(|Path(index)| index), Pause { until, lasting });
    match api.control(has_token(&api, &headers), asked, expect.as_deref()) {
        Ok(()) if until.is_some() => Json(json!({"ok": true, "until": until})).into_response(),
        Ok(()) => ok_response(),
        Err(denied) => denial(&denied),
    }
}

async fn resume_all(api: Shared, headers: HeaderMap) -> Response {
    control(&api, &headers, Asked::Resume(None), None)
}

async fn reload(api: Shared, headers: HeaderMap) -> Response {
    match api.reload(has_token(&api, &headers)).await {
        Ok(Reloaded { reloads, changed, needs_restart }) => Json(json!({
            "ok": true,
            "reloads": reloads,
            "changed": changed,
            "needs_restart": needs_restart,
        }))
        .into_response(),
        Err(denied) => denial(&denied),
    }
}

fn denial(denied: &Denied) -> Response {
    let status = match denied {
        Denied::NoToken | Denied::ReadOnly => StatusCode::FORBIDDEN,
        Denied::WrongToken => StatusCode::UNAUTHORIZED,
        Denied::NotFound => StatusCode::NOT_FOUND,
        Denied::Replaced => StatusCode::CONFLICT,
        Denied::BadConfig(_) => StatusCode::UNPROCESSABLE_ENTITY,
        Denied::Busy => StatusCode::SERVICE_UNAVAILABLE,
    };
    error_response(status, &denied.to_string())
}

async fn guard(api: Shared, request: Request, next: Next) -> Response {
    if let Some(rejection) = rejection(&api, request.headers()) {
        return rejection;
    }
    let mut response = next.run(request).await;
    response.headers_mut().extend([
        (header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(CONTENT_POLICY)),
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ]);
    response
}

/// The answer to a request that no route may see.
fn rejection(api: &Api, headers: &HeaderMap) -> Option<Response> {
    // A value that is not text must fail its check, not skip it.
    let get = |name| headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or("?"));

    // Another site may point a name of its own at this machine.
    let host = get(header::HOST);
    if host.is_some_and(|host| !is_our_name(api, host)) {
        let reason = "unknown Host; list the name in --api-hosts";
        return Some(error_response(StatusCode::FORBIDDEN, reason));
    }
    if get(header::ORIGIN).is_some_and(|origin| !is_same_site(origin, host)) {
        let reason = "requests from other sites are refused";
        return Some(error_response(StatusCode::FORBIDDEN, reason));
    }

    let is_small = match get(header::CONTENT_LENGTH) {
        Some(length) => length.parse().is_ok_and(|bytes: u64| bytes <= MAX_BODY_BYTES),
        None => true,
    };
    if !is_small || get(header::TRANSFER_ENCODING).is_some() {
        return Some(error_response(StatusCode::PAYLOAD_TOO_LARGE, "no request here takes a body"));
    }
    None
}

fn is_same_site(origin: &str, host: Option<&str>) -> bool {
    match origin.split_once("://") {
        Some((_scheme, site)) => Some(site) == host,
        None => false,
    }
}

fn is_our_name(api: &Api, host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    let is_listed = api.access.hosts.iter().any(|known| known.eq_ignore_ascii_case(name));
    if is_listed || name.eq_ignore_ascii_case("localhost") {
        return true;
    }
    match name.parse::<IpAddr>() {
        Ok(address) => address.is_loopback() || !api.is_on_loopback,
        Err(_) => false,
    }
}
