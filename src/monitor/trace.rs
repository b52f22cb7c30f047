//! The timeline as a file in Chrome's trace format, which Perfetto opens.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Event, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use super::non_blocking::NonBlockingWriter;

/// About six hours of one GPU. What comes later is left out.
const MAX_BYTES: usize = 64 << 20;
const MAX_TRACKS: usize = 1024;
const END: &[u8] = b"]\n";

#[derive(Clone)]
pub(super) struct Trace {
    began: Instant,
    outlet: NonBlockingWriter,
    /// Each track's number, and where its last slice of device time ended.
    tracks: Arc<Mutex<HashMap<String, (usize, u64)>>>,
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Visit for Fields {
    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

impl Trace {
    pub fn create(path: &Path) -> io::Result<Trace> {
        let mut file = File::create(path)?;
        // The format allows the closing bracket to be missing, so a killed miner's file opens too.
        write!(
            file,
            "[{}",
            json!({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "warpick"}})
        )?;
        let mut room = MAX_BYTES;
        let outlet = NonBlockingWriter::new("trace", move |line, _| {
            room = room.saturating_sub(line.len());
            if room > 0 || line == END {
                let _ = file.write_all(line);
            }
            if line == END {
                room = 0;
            }
        })?;
        Ok(Trace { began: Instant::now(), outlet, tracks: Arc::default() })
    }

    pub fn finish(&self, deadline: Instant) {
        let _ = self.outlet.clone().write_all(END);
        self.outlet.drain(deadline);
    }

    fn micros(&self) -> u64 {
        self.began.elapsed().as_micros() as u64
    }

    fn write(&self, event: &Value) {
        let _ = self.outlet.clone().write_all(format!(",\n{event}").as_bytes());
    }

    /// On the track of `device`, or else of this thread.
    fn slice(&self, name: &str, device: Option<&str>, mut start: u64, length: u64, args: Fields) {
        let track = match device {
            Some(device) => format!("{device} device time"),
            None => std::thread::current().name().unwrap_or("thread").into(),
        };
        let mut tracks = self.tracks.lock();
        let next = (tracks.len() + 1).min(MAX_TRACKS);
        let (number, end) = tracks.entry(track.clone()).or_insert_with(|| {
            self.write(&json!({"ph": "M", "pid": 1, "tid": next, "name": "thread_name", "args": {"name": track}}));
            (next, 0)
        });
        if device.is_some() {
            // The host sees a batch's start only roughly, and batches never overlap.
            start = start.max(*end);
            *end = start + length;
        }

        let job = args.0.get("job").cloned();
        let mut event = json!({"ph": "X", "pid": 1, "tid": *number, "name": name, "ts": start, "dur": length, "args": args.0});
        if let Some(job) = job {
            // An arrow runs through everything that belongs to one job.
            (event["bind_id"], event["flow_in"], event["flow_out"]) =
                (job, (name != "job").into(), true.into());
        }
        self.write(&event);
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Trace {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert((self.micros(), fields));
        }
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        let Some(span) = context.span(&id) else { return };
        if let Some((start, fields)) = span.extensions_mut().remove::<(u64, Fields)>() {
            self.slice(span.name(), None, start, self.micros() - start, fields);
        }
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let [track, ago, lasted] =
            ["track", "ago_us", "lasted_us"].map(|key| fields.0.remove(key).unwrap_or_default());
        let start = self.micros().saturating_sub(ago.as_u64().unwrap_or(0));
        self.slice(
            event.metadata().name(),
            track.as_str(),
            start,
            lasted.as_u64().unwrap_or(0),
            fields,
        );
    }
}
