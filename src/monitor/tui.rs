//! The dashboard in the terminal.
//!
//! [`Tui`] owns the terminal and a thread that draws on it. [`View`] does the drawing and reads the
//! keys, with no I/O of its own, so tests can drive it.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread;
use std::time::Duration;

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use ratatui::prelude::*;
use ratatui::widgets::{
    Axis, Block, Borders, Chart, Dataset, GraphType, List, ListDirection, ListState, Paragraph,
};

use super::log::Screen;
use super::report;
use crate::farm::{Control, Handle, State, Status};
use crate::units::{Difficulty, Hashrate, OrDash};

const FRAME: Duration = Duration::from_millis(100);
const PLOT_SECONDS: f64 = 300.0;
/// The lines that a long list of devices must leave to the rest of the screen.
const RESERVED_LINES: u16 = 16;
const KEYS: &str = " p pause all   r resume all   up/down select   space pause or resume   q quit";

/// Gives the terminal back when dropped. A panic does so too, through ratatui's hook.
pub(crate) struct Tui {
    stop: Sender<()>,
    /// Disconnects once the terminal is restored.
    stopped: Receiver<()>,
    screen: Screen,
}

/// What the dashboard remembers from one frame to the next.
#[derive(Default)]
pub(super) struct View {
    /// Uptime and hashrate, a point a second.
    history: VecDeque<(f64, f64)>,
    selected: usize,
    color: bool,
}

impl Tui {
    /// Takes the terminal over. The log goes into the dashboard until this is dropped.
    pub fn start(screen: &Screen, handle: Handle) -> io::Result<Tui> {
        if !io::stdout().is_terminal() {
            return Err(io::Error::other("--tui needs a terminal; leave it out for plain logs"));
        }
        let terminal = ratatui::try_init()?;
        let (stop, stop_requested) = channel();
        let (done, stopped) = channel::<()>();
        *screen.captured.lock() = Some(VecDeque::new());
        let tui = Tui { stop, stopped, screen: screen.clone() };

        let screen = screen.clone();
        thread::Builder::new().name("tui".into()).spawn(move || {
            // If the terminal goes away, mining goes on without it.
            let _ = run(terminal, &screen, &handle, &stop_requested);
            let _ = ratatui::try_restore();
            drop(done);
        })?;
        Ok(tui)
    }
}

/// Draws frames and passes on keys, until it is told to stop.
fn run(
    mut terminal: DefaultTerminal,
    screen: &Screen,
    handle: &Handle,
    stop_requested: &Receiver<()>,
) -> io::Result<()> {
    let mut view = View { color: screen.color, ..View::default() };
    while let Err(TryRecvError::Empty) = stop_requested.try_recv() {
        let status = handle.snapshot();
        let log = screen.captured.lock().clone().unwrap_or_default();
        terminal.draw(|frame| view.draw(frame, &status, &log))?;

        let Some(key) = wait_for_key(FRAME)? else { continue };
        let control = view.press(key, &status);
        if let Some(control) = control {
            let _ = handle.controls.try_send(control);
        }
    }
    Ok(())
}

fn wait_for_key(timeout: Duration) -> io::Result<Option<KeyEvent>> {
    let has_event = event::poll(timeout)?;
    if !has_event {
        return Ok(None);
    }
    match event::read()? {
        Event::Key(key) => Ok(Some(key)),
        _ => Ok(None),
    }
}

impl Drop for Tui {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let _ = self.stopped.recv_timeout(4 * FRAME);
        *self.screen.captured.lock() = None;
    }
}

impl View {
    /// What the key asks of the farm, if anything.
    pub(super) fn press(&mut self, key: KeyEvent, status: &Status) -> Option<Control> {
        if key.kind == KeyEventKind::Release {
            return None;
        }
        match key.code {
            KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => Some(Control::Stop),
            KeyCode::Char('q') => Some(Control::Stop),
            KeyCode::Char('p') => Some(Control::SetPaused(None, true)),
            KeyCode::Char('r') => Some(Control::SetPaused(None, false)),
            KeyCode::Char(' ') => {
                let is_paused = status.devices.get(self.selected)?.state == State::Paused;
                Some(Control::SetPaused(Some(self.selected), !is_paused))
            }
            KeyCode::Up => {
                self.selected = self.selected.saturating_sub(1);
                None
            }
            KeyCode::Down => {
                let last = status.devices.len().saturating_sub(1);
                self.selected = (self.selected + 1).min(last);
                None
            }
            _ => None,
        }
    }

    fn tint(&self, color: Color) -> Style {
        if self.color { Style::new().fg(color) } else { Style::new() }
    }

    /// Draws one frame, of any size. `log` has the newest line first.
    pub(super) fn draw(&mut self, frame: &mut Frame<'_>, status: &Status, log: &VecDeque<String>) {
        // A long list of GPUs scrolls, so that the plot and the log keep some room.
        let room = frame.area().height.saturating_sub(RESERVED_LINES).max(1);
        let device_lines = (status.devices.len() as u16).min(room);
        let layout = Layout::vertical([
            Constraint::Length(1),
            Constraint::Length(3),
            Constraint::Length(1),
            Constraint::Length(device_lines),
            Constraint::Fill(1),
            Constraint::Fill(1),
            Constraint::Length(1),
        ]);
        let [title, totals, heading, devices, plot, log_area, keys] = layout.areas(frame.area());

        frame.render_widget(Line::from(headline(status)).reversed(), title);
        let total_lines = report::totals(status).map(|line| Line::from(format!(" {line}")));
        frame.render_widget(Paragraph::new(total_lines.to_vec()), totals);
        frame.render_widget(Line::from(format!(" {}", report::HEADING)).bold(), heading);
        self.draw_devices(frame, devices, status);
        self.record_hashrate(status);
        self.draw_plot(frame, plot, status.uptime_seconds);
        draw_log(frame, log_area, log);
        frame.render_widget(Line::from(KEYS).reversed(), keys);
    }

    fn draw_devices(&self, frame: &mut Frame<'_>, area: Rect, status: &Status) {
        let rows = status.devices.iter().map(|device| {
            let color = match &device.state {
                State::Mining => Color::Green,
                state if state.is_faulty() => Color::Red,
                _ => Color::Yellow,
            };
            Line::styled(report::row(device), self.tint(color))
        });
        let mut selection = ListState::default().with_selected(Some(self.selected));
        frame.render_stateful_widget(List::new(rows).highlight_symbol(">"), area, &mut selection);
    }

    fn record_hashrate(&mut self, status: &Status) {
        let now = status.uptime_seconds;
        let is_due = self.history.back().is_none_or(|(then, _)| now - then >= 1.0);
        if is_due {
            self.history.retain(|(then, _)| now - then <= PLOT_SECONDS);
            self.history.push_back((now, status.hashrate.now()));
        }
    }

    fn draw_plot(&mut self, frame: &mut Frame<'_>, area: Rect, now: f64) {
        let peak = self.history.iter().map(|(_, rate)| *rate).fold(1.0, f64::max);
        let top = 1.1 * peak;
        let time_axis = Axis::default().bounds([(now - PLOT_SECONDS).max(0.0), now.max(30.0)]);
        let rate_labels = ["0".into(), Hashrate(top).to_string()];
        let rate_axis = Axis::default().bounds([0.0, top]).labels(rate_labels);

        let line = Dataset::default()
            .graph_type(GraphType::Line)
            .marker(symbols::Marker::Braille)
            .style(self.tint(Color::Cyan))
            .data(self.history.make_contiguous());
        let chart = Chart::new(vec![line]).x_axis(time_axis).y_axis(rate_axis);
        frame.render_widget(chart.block(section("hashrate, up to 5 minutes")), area);
    }
}

fn draw_log(frame: &mut Frame<'_>, area: Rect, log: &VecDeque<String>) {
    let lines = log.iter().map(|line| without_date(line));
    let list = List::new(lines).direction(ListDirection::BottomToTop);
    frame.render_widget(list.block(section("log")), area);
}

/// The date would take the room that the message needs.
fn without_date(line: &str) -> &str {
    match line.split_once(' ') {
        Some((date, rest)) if date.len() == "YYYY-MM-DD".len() => rest,
        _ => line,
    }
}

fn section(title: &str) -> Block<'_> {
    Block::new().borders(Borders::TOP).title(format!("{title} "))
}

fn headline(status: &Status) -> String {
    let pool = report::connected_address(status).unwrap_or("not connected");
    let job = match &status.job {
        Some(job) => {
            let difficulty = Difficulty(job.difficulty);
            format!("  {} at {}, diff {difficulty}", job.algorithm, OrDash(job.height))
        }
        None => String::new(),
    };
    let minutes = status.uptime_seconds as u64 / 60;
    format!(" warpick  {pool}{job}  up {}:{:02}", minutes / 60, minutes % 60)
}
