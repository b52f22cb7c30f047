//! The timeline as a file in Chrome's trace format, which Perfetto opens.
//!
//! Each span and mark of [`crate::timeline`] becomes one slice. The file's size is bounded, and
//! writing it never blocks the thread that is being traced.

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

/// A `tracing` layer that writes the file. Its clones share the one file.
#[derive(Clone)]
pub(super) struct Trace {
    began: Instant,
    writer: NonBlockingWriter,
    tracks: Arc<Mutex<HashMap<String, Track>>>,
}

/// A row of the timeline: a thread, or a device's own time.
struct Track {
    number: usize,
    /// Where its last slice of device time ended, in microseconds.
    busy_until: u64,
}

/// A stretch of time on a track. Times are microseconds since the trace began.
struct Slice<'a> {
    name: &'a str,
    /// The device whose time it is. With `None` it is the current thread's.
    device: Option<&'a str>,
    start: u64,
    length: u64,
    fields: Fields,
}

/// Kept with a span until it closes.
struct OpenSpan {
    start: u64,
    fields: Fields,
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Fields {
    /// Null if there is no such field.
    fn take(&mut self, name: &str) -> Value {
        self.0.remove(name).unwrap_or_default()
    }
}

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
        let process_name =
            json!({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "warpick"}});
        write!(file, "[{process_name}")?;

        let mut room = MAX_BYTES;
        let writer = NonBlockingWriter::new("trace", move |line, _| {
            room = room.saturating_sub(line.len());
            if line == END {
                let _ = file.write_all(END);
                // Other threads may still send slices, which must not follow the bracket.
                room = 0;
            } else if room > 0 {
                let _ = file.write_all(line);
            }
        })?;
        Ok(Trace { began: Instant::now(), writer, tracks: Arc::default() })
    }

    /// Closes the file's list, and waits for that to be written, but not past `deadline`.
    pub fn finish(&self, deadline: Instant) {
        let _ = self.writer.clone().write_all(END);
        self.writer.drain(deadline);
    }

    fn micros(&self) -> u64 {
        self.began.elapsed().as_micros() as u64
    }

    fn write(&self, event: &Value) {
        let _ = self.writer.clone().write_all(format!(",\n{event}").as_bytes());
    }

    fn write_slice(&self, slice: Slice<'_>) {
        let Slice { name, device, mut start, length, fields } = slice;
        let track_name = match device {
            Some(device) => format!("{device} device time"),
            None => std::thread::current().name().unwrap_or("thread").into(),
        };
        let mut tracks = self.tracks.lock();
        let track = self.find_or_add_track(&mut tracks, track_name);
        if device.is_some() {
            // The host sees a batch's start only roughly, and batches never overlap.
            start = start.max(track.busy_until);
            track.busy_until = start + length;
        }

        let mut event = json!({
            "ph": "X",
            "pid": 1,
            "tid": track.number,
            "name": name,
            "ts": start,
            "dur": length,
            "args": fields.0,
        });
        if let Some(job) = fields.0.get("job") {
            // An arrow runs through everything that belongs to one job.
            event["bind_id"] = job.clone();
            event["flow_in"] = (name != "job").into();
            event["flow_out"] = true.into();
        }
        self.write(&event);
    }

    fn find_or_add_track<'a>(
        &self,
        tracks: &'a mut HashMap<String, Track>,
        name: String,
    ) -> &'a mut Track {
        let number = (tracks.len() + 1).min(MAX_TRACKS);
        if !tracks.contains_key(&name) {
            let args = json!({"name": name});
            self.write(
                &json!({"ph": "M", "pid": 1, "tid": number, "name": "thread_name", "args": args}),
            );
        }
        tracks.entry(name).or_insert(Track { number, busy_until: 0 })
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Trace {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        span.extensions_mut().insert(OpenSpan { start: self.micros(), fields });
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        let Some(span) = context.span(&id) else { return };
        let open_span = span.extensions_mut().remove::<OpenSpan>();
        let Some(OpenSpan { start, fields }) = open_span else { return };
        let length = self.micros() - start;
        self.write_slice(Slice { name: span.name(), device: None, start, length, fields });
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let track = fields.take("track");
        let ago = fields.take("ago_us").as_u64().unwrap_or(0);
        let length = fields.take("lasted_us").as_u64().unwrap_or(0);
        self.write_slice(Slice {
            name: event.metadata().name(),
            device: track.as_str(),
            start: self.micros().saturating_sub(ago),
            length,
            fields,
        });
    }
}
