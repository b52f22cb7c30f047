//! Carries messages to and from a server: lines on a stream, or HTTP requests.

use std::sync::Arc;

use futures_util::{SinkExt, StreamExt};
use tokio_util::bytes::Bytes;
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, Framed};

use super::dial::open_stream;
use super::fault::Fault;
use super::http::HttpLink;
use super::{Dial, Pool, Stream};

const MAX_LINE_BYTES: usize = 64 * 1024;

pub(super) enum Link {
    Lines(Box<Framed<Stream, AnyDelimiterCodec>>),
    Http(HttpLink),
}

impl Link {
    pub async fn open(dialer: &Arc<dyn Dial>, pool: &Arc<Pool>) -> Result<Link, Fault> {
        let stream = open_stream(&**dialer, pool).await?;
        if pool.url.http {
            return Ok(Link::Http(HttpLink::new(stream, dialer.clone(), pool.clone())));
        }
        let codec =
            AnyDelimiterCodec::new_with_max_length(b"\n".into(), b"\n".into(), MAX_LINE_BYTES);
        Ok(Link::Lines(Box::new(Framed::new(stream, codec))))
    }

    pub async fn send(&mut self, line: String) -> Result<(), Fault> {
        match self {
            Link::Lines(lines) => lines.send(line).await.map_err(broken),
            Link::Http(http) => http.send(line),
        }
    }

    /// Loses nothing if it is cancelled.
    pub async fn receive(&mut self) -> Result<Bytes, Fault> {
        match self {
            Link::Lines(lines) => match lines.next().await {
                Some(line) => line.map_err(broken),
                None => Err(Fault::Lost("it closed the connection".into())),
            },
            Link::Http(http) => http.receive().await,
        }
    }
}

fn broken(error: AnyDelimiterCodecError) -> Fault {
    match error {
        AnyDelimiterCodecError::Io(error) => Fault::Lost(error.to_string()),
        _ => Fault::Limit(format!("a line of over {MAX_LINE_BYTES} bytes")),
    }
}
