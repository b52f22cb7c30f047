//! Where `tracing` goes: the terminal, a rotating file, and the timeline.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use indicatif::{ProgressBar, ProgressDrawTarget};
use parking_lot::Mutex;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry, fmt};

use super::non_blocking::NonBlockingWriter;
use super::trace::Trace;
use crate::timeline;

const OLD_FILES: usize = 4;
const CAPTURED_LINES: usize = 200;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(300);

pub(crate) struct Options {
    pub level: Level,
    pub json: bool,
    pub color: bool,
    pub timestamps: bool,
    /// With the size at which it rotates.
    pub file: Option<(PathBuf, usize)>,
    pub trace: Option<PathBuf>,
}

/// The terminal, which the log shares with a progress bar or gives up to the dashboard.
#[derive(Clone)]
pub(crate) struct Screen {
    /// The log holds its lock while writing, so any call to it can block as long as the output does.
    pub(super) bar: ProgressBar,
    pub(super) shows_bar: bool,
    /// While this is `Some`, log lines go here instead.
    pub(super) captured: Arc<Mutex<Option<VecDeque<String>>>>,
    pub(super) color: bool,
}

pub(crate) struct Log {
    pub screen: Screen,
    outlets: Vec<NonBlockingWriter>,
    trace: Option<Trace>,
}

impl Log {
    /// Installs the process's subscriber.
    pub fn start(options: &Options) -> io::Result<Log> {
        let is_terminal = io::stderr().is_terminal();
        let color = options.color
            && is_terminal
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let shows_bar = is_terminal && !options.json;
        let target =
            if shows_bar { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        let screen = Screen {
            bar: ProgressBar::with_draw_target(None, target),
            shows_bar,
            captured: Arc::default(),
            color,
        };
        screen.bar.finish_and_clear();

        let (json, terminal) = (options.json, screen.clone());
        let mut outlets = vec![NonBlockingWriter::new("log", move |line, lost| {
            terminal.show(&with_loss(line, lost, json))
        })?];
        let mut layers = vec![lines_to(&outlets[0], options, color, options.timestamps)];
        if let Some((path, limit)) = &options.file {
            // The crate hides a failure to open.
            File::options()
                .create(true)
                .append(true)
                .open(path)
                .map_err(|error| about(path, &error))?;
            let limit = ContentLimit::BytesSurpassed(*limit);
            let mut file =
                FileRotate::new(path, AppendCount::new(OLD_FILES), limit, Compression::None, None);
            // A full disk loses lines, and nothing else.
            outlets.push(NonBlockingWriter::new("log file", move |line, lost| {
                drop(file.write_all(&with_loss(line, lost, json)))
            })?);
            layers.push(lines_to(&outlets[1], options, false, true));
        }
        let trace = options
            .trace
            .as_ref()
            .map(|path| Trace::create(path).map_err(|error| about(path, &error)))
            .transpose()?;
        let only_timeline = Targets::new().with_target(timeline::TARGET, Level::TRACE);
        layers.extend(trace.clone().map(|trace| trace.with_filter(only_timeline).boxed()));

        tracing::subscriber::set_global_default(Registry::default().with(layers))
            .map_err(io::Error::other)?;
        Ok(Log { screen, outlets, trace })
    }

    /// Gives what is queued a moment to get out.
    pub fn finish(self) {
        let deadline = Instant::now() + SHUTDOWN_TIMEOUT;
        if let Some(trace) = &self.trace {
            trace.finish(deadline);
        }
        self.outlets.iter().rev().for_each(|outlet| outlet.drain(deadline));
    }
}

fn about(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(
        error.kind(),
        format!("cannot write {}: {error}; name another file", path.display()),
    )
}

fn with_loss(line: &[u8], lost: u64, json: bool) -> Vec<u8> {
    let note = format!("{lost} log lines were dropped, as nothing was reading them");
    let note = match (lost, json) {
        (0, _) => String::new(),
        (_, true) => format!("{}\n", serde_json::json!({"level": "WARN", "message": note})),
        (_, false) => format!("{note}\n"),
    };
    [note.as_bytes(), line].concat()
}

fn lines_to(
    outlet: &NonBlockingWriter,
    options: &Options,
    color: bool,
    timestamps: bool,
) -> Box<dyn Layer<Registry> + Send + Sync> {
    let outlet = outlet.clone();
    let lines =
        fmt::layer().with_writer(move || outlet.clone()).with_target(false).with_ansi(color);
    let local_time: fn(&mut Writer<'_>) -> std::fmt::Result =
        |out| write!(out, "{}", chrono::Local::now().format("%F %T"));
    let lines = match (options.json, timestamps) {
        (true, _) => lines.json().flatten_event(true).with_span_list(false).boxed(),
        (false, true) => lines.with_timer(local_time).boxed(),
        (false, false) => lines.without_time().boxed(),
    };
    lines.with_filter(Targets::new().with_target(env!("CARGO_CRATE_NAME"), options.level)).boxed()
}

impl Screen {
    fn show(&self, line: &[u8]) {
        if let Some(lines) = &mut *self.captured.lock() {
            lines.truncate(CAPTURED_LINES - 1);
            lines.push_front(
                console::strip_ansi_codes(String::from_utf8_lossy(line).trim_end()).into(),
            );
            return;
        }
        // A closed terminal is no reason to stop mining.
        self.bar.suspend(|| drop(io::stderr().write_all(line)));
    }
}
