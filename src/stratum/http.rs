//! JSON-RPC over HTTP, made to look like a stream of messages.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Bytes;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::{Request, StatusCode, header};
use hyper_util::rt::TokioIo;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::dial::open_stream;
use super::fault::Fault;
use super::{Dial, Pool, Stream, wire};

/// A block template holds all of its transactions, in hex.
const MAX_BODY_BYTES: usize = 32 << 20;
const MAX_WAITING: usize = 1024;
const BUSY_WAIT: std::time::Duration = std::time::Duration::from_millis(200);

pub(super) struct HttpLink {
    /// Each has a connection of its own, so that a block never waits behind a slow template.
    polls: mpsc::Sender<String>,
    submits: mpsc::Sender<String>,
    responses: mpsc::Receiver<Result<Bytes, Fault>>,
    /// Aborts them when dropped.
    _tasks: JoinSet<()>,
}

/// The way to send, and the task that does the I/O.
type HttpConnection = (SendRequest<Full<Bytes>>, JoinSet<hyper::Result<()>>);

struct Poster {
    dialer: Arc<dyn Dial>,
    pool: Arc<Pool>,
    unused_stream: Option<Stream>,
    connection: Option<HttpConnection>,
}

fn lost(error: impl ToString) -> Fault {
    Fault::Lost(error.to_string())
}

impl HttpLink {
    pub fn new(stream: Stream, dialer: Arc<dyn Dial>, pool: Arc<Pool>) -> HttpLink {
        let (answered, responses) = mpsc::channel(1);
        let mut tasks = JoinSet::new();
        let [polls, submits] = [Some(stream), None].map(|unused_stream| {
            let ((requests, mut waiting), answered) =
                (mpsc::channel::<String>(MAX_WAITING), answered.clone());
            let mut poster = Poster {
                dialer: dialer.clone(),
                pool: pool.clone(),
                unused_stream,
                connection: None,
            };
            tasks.spawn(async move {
                while let Some(body) = waiting.recv().await {
                    let _ = answered.send(poster.post_until_heard(&body).await).await;
                }
            });
            requests
        });
        HttpLink { polls, submits, responses, _tasks: tasks }
    }

    pub fn send(&self, body: String) -> Result<(), Fault> {
        let is_poll = body.contains("\"getblocktemplate\"") || body.contains("\"eth_getWork\"");
        let queue = if is_poll { &self.polls } else { &self.submits };
        queue.try_send(body).map_err(|_| lost("it cannot keep up with our requests"))
    }

    pub async fn receive(&mut self) -> Result<Bytes, Fault> {
        self.responses.recv().await.unwrap_or_else(|| Err(lost("the connection ended")))
    }
}

impl Poster {
    /// A node whose queue is full turns a request away unread. The session's timeout ends this.
    async fn post_until_heard(&mut self, request: &str) -> Result<Bytes, Fault> {
        loop {
            match self.post(request.into()).await? {
                (StatusCode::SERVICE_UNAVAILABLE, _) => tokio::time::sleep(BUSY_WAIT).await,
                (status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN), _) => {
                    return Err(Fault::Refused(format!("HTTP {status}")));
                }
                // Nodes send their RPC errors with status 400, 404 or 500.
                (_, body) if body.trim_ascii_start().starts_with(b"{") => return Ok(body),
                (status, _) if status.is_server_error() => {
                    return Err(lost(format!("HTTP {status}")));
                }
                (status, _) => {
                    return Err(Fault::WrongDialect(format!("HTTP {status} with no JSON")));
                }
            }
        }
    }

    async fn post(&mut self, body: String) -> Result<(StatusCode, Bytes), Fault> {
        let request = self.request(body).map_err(lost)?;
        let mut kept = self.connection.take();
        if let Some((sender, _)) = &mut kept
            && sender.ready().await.is_err()
        {
            kept = None;
        }
        let (sender, _) = match kept {
            Some(connection) => self.connection.insert(connection),
            None => {
                let stream = match self.unused_stream.take() {
                    Some(stream) => stream,
                    None => open_stream(&*self.dialer, &self.pool).await?,
                };
                let (sender, connection) = handshake(TokioIo::new(stream)).await.map_err(lost)?;
                self.connection.insert((sender, JoinSet::from_iter([connection])))
            }
        };

        let response = sender.send_request(request).await.map_err(lost)?;
        let status = response.status();
        let body = Limited::new(response.into_body(), MAX_BODY_BYTES).collect().await;
        let body = body.map_err(|error| match error.is::<LengthLimitError>() {
            true => Fault::Limit(format!("a body of over {MAX_BODY_BYTES} bytes")),
            false => lost(error),
        })?;
        Ok((status, body.to_bytes()))
    }

    fn request(&self, body: String) -> hyper::http::Result<Request<Full<Bytes>>> {
        let Pool { url, user, password, .. } = &*self.pool;
        let mut request = Request::post(if url.path.is_empty() { "/" } else { &url.path })
            .header(header::HOST, url.address.to_string())
            .header(header::USER_AGENT, wire::AGENT)
            .header(header::CONTENT_TYPE, "application/json");
        if !user.is_empty() {
            // A dot in a URL's user name reads as the start of a worker's, so put that back.
            let name = self.pool.login_name(url.worker.is_some());
            let login = BASE64_STANDARD.encode(format!("{name}:{}", password.0));
            request = request.header(header::AUTHORIZATION, format!("Basic {login}"));
        }
        request.body(body.into())
    }
}
