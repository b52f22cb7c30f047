//! Where `tracing` goes: the terminal, a rotating file, and the timeline.
//!
//! Logging never blocks its caller. Each destination has a thread and a bounded queue, and lines
//! that do not fit are dropped and counted. Call [`Log::start`] once, and [`Log::finish`] before the
//! process ends, or the last lines may be lost.

use std::collections::VecDeque;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget};
use parking_lot::Mutex;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry, fmt};

use super::log_file::LogFile;
use super::non_blocking::NonBlockingWriter;
use super::trace::Trace;
use crate::timeline;

const CAPTURED_LINES: usize = 200;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(300);

type BoxedLayer = Box<dyn Layer<Registry> + Send + Sync>;

/// What to log, and where.
pub(crate) struct Options {
    pub level: Level,
    pub json: bool,
    /// Colour on the terminal, if it is one and `NO_COLOR` is not set.
    pub color: bool,
    /// Times on the terminal. The file always has them.
    pub timestamps: bool,
    /// With the size at which it rotates.
    pub file: Option<(PathBuf, usize)>,
    /// Where to write the timeline.
    pub trace: Option<PathBuf>,
}

/// The terminal, which the log shares with a progress bar or gives up to the dashboard.
#[derive(Clone)]
pub(crate) struct Screen {
    /// The log holds its lock while writing, so any call to it can block as long as the output does.
    pub(super) bar: ProgressBar,
    pub(super) shows_bar: bool,
    /// While this is `Some`, log lines go here instead, the newest first.
    pub(super) captured: Arc<Mutex<Option<VecDeque<String>>>>,
    pub(super) color: bool,
}

/// The process's log, kept so that it can be finished.
pub(crate) struct Log {
    pub screen: Screen,
    terminal: NonBlockingWriter,
    file: Option<NonBlockingWriter>,
    trace: Option<Trace>,
}

impl Log {
    /// Installs the process's subscriber. Fails if a file cannot be written.
    pub fn start(options: &Options) -> io::Result<Log> {
        let screen = Screen::new(options);
        let terminal = terminal_writer(screen.clone(), options.json)?;
        let mut layers = vec![line_layer(&terminal, options, screen.color, options.timestamps)];
        let mut log = Log { screen, terminal, file: None, trace: None };

        if let Some((path, rotate_at)) = &options.file {
            let writer = file_writer(path, *rotate_at, options.json)?;
            layers.push(line_layer(&writer, options, false, true));
            log.file = Some(writer);
        }
        log.install(layers, options)
    }

    /// As `start`, for a process whose lines another shows. `send` gets each one's level and text,
    /// on the log's thread. Only the timeline is written here.
    pub fn start_forwarding(options: &Options, send: fn(&str, &str)) -> io::Result<Log> {
        let terminal = NonBlockingWriter::new("log", move |line, dropped| {
            if dropped > 0 {
                send(Level::WARN.as_str(), &drop_notice(dropped));
            }
            let line = String::from_utf8_lossy(line);
            if let Some((level, text)) = line.trim_start().split_once(' ') {
                send(level, text.trim_end_matches('\n'));
            }
        })?;
        let plain = Options { json: false, file: None, trace: None, ..*options };
        let layers = vec![line_layer(&terminal, &plain, false, false)];
        let log = Log { screen: Screen::hidden(), terminal, file: None, trace: None };
        log.install(layers, options)
    }

    /// Adds the timeline to `layers`, and makes them the process's subscriber.
    fn install(mut self, mut layers: Vec<BoxedLayer>, options: &Options) -> io::Result<Log> {
        if let Some(path) = &options.trace {
            let trace = Trace::create(path).map_err(|error| cannot_write(path, &error))?;
            let only_timeline = Targets::new().with_target(timeline::TARGET, Level::TRACE);
            layers.push(trace.clone().with_filter(only_timeline).boxed());
            self.trace = Some(trace);
        }

        let subscriber = Registry::default().with(layers);
        tracing::subscriber::set_global_default(subscriber).map_err(io::Error::other)?;
        Ok(self)
    }

    /// Gives what is queued a moment to get out.
    pub fn finish(self) {
        let deadline = Instant::now() + SHUTDOWN_TIMEOUT;
        if let Some(trace) = &self.trace {
            trace.finish(deadline);
        }
        if let Some(file) = &self.file {
            file.drain(deadline);
        }
        // Last, since a blocked terminal would use up the files' time.
        self.terminal.drain(deadline);
    }
}

fn terminal_writer(screen: Screen, json: bool) -> io::Result<NonBlockingWriter> {
    NonBlockingWriter::new("log", move |line, dropped| {
        screen.show(&with_drop_notice(line, dropped, json));
    })
}

fn file_writer(path: &Path, rotate_at: usize, json: bool) -> io::Result<NonBlockingWriter> {
    let mut file =
        LogFile::open(path, rotate_at as u64).map_err(|error| cannot_write(path, &error))?;
    NonBlockingWriter::new("log file", move |line, dropped| {
        // A full disk loses lines, and nothing else.
        let _ = file.write(&with_drop_notice(line, dropped, json));
    })
}

fn cannot_write(path: &Path, error: &io::Error) -> io::Error {
    let message = format!("cannot write {}: {error}; name another file", path.display());
    io::Error::new(error.kind(), message)
}

fn drop_notice(dropped: u64) -> String {
    format!("{dropped} log lines were dropped, as nothing was reading them")
}

/// `line`, after a line that says how many were dropped, if any were.
fn with_drop_notice(line: &[u8], dropped: u64, json: bool) -> Vec<u8> {
    if dropped == 0 {
        return line.to_vec();
    }
    let mut notice = drop_notice(dropped);
    if json {
        notice = serde_json::json!({"level": "WARN", "message": notice}).to_string();
    }
    [notice.as_bytes(), b"\n", line].concat()
}

fn local_time(out: &mut Writer<'_>) -> std::fmt::Result {
    write!(out, "{}", chrono::Local::now().format("%F %T"))
}

/// Formats this crate's events, a line each, for `writer`.
fn line_layer(
    writer: &NonBlockingWriter,
    options: &Options,
    color: bool,
    timestamps: bool,
) -> BoxedLayer {
    let writer = writer.clone();
    let plain =
        fmt::layer().with_writer(move || writer.clone()).with_target(false).with_ansi(color);
    let formatted = if options.json {
        plain.json().flatten_event(true).with_span_list(false).boxed()
    } else if timestamps {
        plain.with_timer(local_time as fn(&mut Writer<'_>) -> _).boxed()
    } else {
        plain.without_time().boxed()
    };
    let only_ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), options.level);
    formatted.with_filter(only_ours).boxed()
}

impl Screen {
    fn new(options: &Options) -> Screen {
        let is_terminal = io::stderr().is_terminal();
        let forbids_color = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let color = options.color && is_terminal && !forbids_color;

        let shows_bar = is_terminal && !options.json;
        let target =
            if shows_bar { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        let bar = ProgressBar::with_draw_target(None, target);
        // Out of sight until there is progress to show.
        bar.finish_and_clear();
        Screen { bar, shows_bar, captured: Arc::default(), color }
    }

    fn hidden() -> Screen {
        Screen {
            bar: ProgressBar::hidden(),
            shows_bar: false,
            captured: Arc::default(),
            color: false,
        }
    }

    fn show(&self, line: &[u8]) {
        if let Some(lines) = &mut *self.captured.lock() {
            let text = String::from_utf8_lossy(line);
            let plain = console::strip_ansi_codes(text.trim_end());
            lines.truncate(CAPTURED_LINES - 1);
            lines.push_front(plain.into());
            return;
        }
        // A closed terminal is no reason to stop mining.
        let _ = self.bar.suspend(|| io::stderr().write_all(line));
    }
}
