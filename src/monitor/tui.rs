//! The dashboard in the terminal.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread;
use std::time::Duration;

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
const KEYS: &str = " p pause all   r resume all   up/down select   space pause or resume   q quit";

/// Gives the terminal back when dropped. A panic does so too, through ratatui's hook.
pub(crate) struct Tui {
    stop: Sender<()>,
    stopped: Receiver<()>,
    screen: Screen,
}

#[derive(Default)]
pub(super) struct View {
    /// Uptime and hashrate, a point a second.
    history: VecDeque<(f64, f64)>,
    selected: usize,
    color: bool,
}

impl Tui {
    pub fn start(screen: &Screen, handle: Handle) -> io::Result<Tui> {
        if !io::stdout().is_terminal() {
            return Err(io::Error::other("--tui needs a terminal; leave it out for plain logs"));
        }
        let mut terminal = ratatui::try_init()?;
        let ((stop, stopping), (done, stopped)) = (channel(), channel::<()>());
        *screen.captured.lock() = Some(VecDeque::new());
        let tui = Tui { stop, stopped, screen: screen.clone() };

        let (screen, mut view) = (screen.clone(), View { color: screen.color, ..View::default() });
        let mut run = move || {
            while stopping.try_recv() == Err(TryRecvError::Empty) {
                let (status, log) =
                    (handle.snapshot(), screen.captured.lock().clone().unwrap_or_default());
                terminal.draw(|frame| view.draw(frame, &status, &log))?;
                if event::poll(FRAME)?
                    && let Event::Key(key) = event::read()?
                    && let Some(control) = view.press(key, &status)
                {
                    let _ = handle.controls.try_send(control);
                }
            }
            io::Result::Ok(())
        };
        thread::Builder::new().name("tui".into()).spawn(move || {
            // If the terminal goes away, mining goes on without it.
            let _ = run();
            drop(run);
            let _ = ratatui::try_restore();
            drop(done);
        })?;
        Ok(tui)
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
    pub(super) fn press(&mut self, key: KeyEvent, status: &Status) -> Option<Control> {
        match key.code {
            _ if key.kind == KeyEventKind::Release => {}
            KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => {
                return Some(Control::Stop);
            }
            KeyCode::Char('q') => return Some(Control::Stop),
            KeyCode::Char(key @ ('p' | 'r')) => return Some(Control::SetPaused(None, key == 'p')),
            KeyCode::Char(' ') => {
                let is_paused = status.devices.get(self.selected)?.state == State::Paused;
                return Some(Control::SetPaused(Some(self.selected), !is_paused));
            }
            KeyCode::Up => self.selected = self.selected.saturating_sub(1),
            KeyCode::Down => {
                self.selected = (self.selected + 1).min(status.devices.len().saturating_sub(1))
            }
            _ => {}
        }
        None
    }

    fn tint(&self, color: Color) -> Style {
        if self.color { Style::new().fg(color) } else { Style::new() }
    }

    pub(super) fn draw(&mut self, frame: &mut Frame<'_>, status: &Status, log: &VecDeque<String>) {
        // A long list of GPUs scrolls, so that the plot and the log keep some room.
        let rows = (status.devices.len() as u16).min(frame.area().height.saturating_sub(16).max(1));
        let lengths = [1, 3, 1, rows].map(Constraint::Length);
        let rest = [Constraint::Fill(1), Constraint::Fill(1), Constraint::Length(1)];
        let [title, totals, heading, devices, plot, lines, keys] =
            Layout::vertical([&lengths[..], &rest].concat()).areas(frame.area());

        frame.render_widget(Line::from(headline(status)).reversed(), title);
        frame.render_widget(
            Paragraph::new(
                report::totals(status).map(|line| Line::from(format!(" {line}"))).to_vec(),
            ),
            totals,
        );
        frame.render_widget(Line::from(format!(" {}", report::HEADING)).bold(), heading);
        let rows = status.devices.iter().map(|device| {
            let color = match &device.state {
                State::Mining => Color::Green,
                state if state.is_faulty() => Color::Red,
                _ => Color::Yellow,
            };
            Line::styled(report::row(device), self.tint(color))
        });
        let mut selection = ListState::default().with_selected(Some(self.selected));
        frame.render_stateful_widget(
            List::new(rows).highlight_symbol(">"),
            devices,
            &mut selection,
        );
        self.draw_plot(frame, plot, status);
        // The date would take the room that the message needs.
        let log = log.iter().map(|line| {
            line.split_once(' ')
                .filter(|(date, _)| date.len() == 10)
                .map_or(&**line, |parts| parts.1)
        });
        frame.render_widget(
            List::new(log).direction(ListDirection::BottomToTop).block(section("log")),
            lines,
        );
        frame.render_widget(Line::from(KEYS).reversed(), keys);
    }

    fn draw_plot(&mut self, frame: &mut Frame<'_>, area: Rect, status: &Status) {
        let now = status.uptime_seconds;
        if self.history.back().is_none_or(|(then, _)| now - then >= 1.0) {
            self.history.retain(|(then, _)| now - then <= PLOT_SECONDS);
            self.history.push_back((now, status.hashrate.now()));
        }
        let top = 1.1 * self.history.iter().map(|(_, rate)| *rate).fold(1.0, f64::max);
        let style = self.tint(Color::Cyan);
        let line = Dataset::default()
            .graph_type(GraphType::Line)
            .marker(symbols::Marker::Braille)
            .style(style);
        let chart = Chart::new(vec![line.data(self.history.make_contiguous())])
            .x_axis(Axis::default().bounds([(now - PLOT_SECONDS).max(0.0), now.max(30.0)]))
            .y_axis(
                Axis::default().bounds([0.0, top]).labels(["0".into(), Hashrate(top).to_string()]),
            );
        frame.render_widget(chart.block(section("hashrate, up to 5 minutes")), area);
    }
}

fn section(title: &str) -> Block<'_> {
    Block::new().borders(Borders::TOP).title(format!("{title} "))
}

fn headline(status: &Status) -> String {
    let pool = status
        .connected_pool()
        .map_or("not connected", |pool| pool.url.rsplit('/').next().unwrap_or_default());
    let job = status.job.as_ref().map_or(String::new(), |job| {
        format!(
            "  {} at {}, diff {}",
            job.algorithm,
            OrDash(job.height),
            Difficulty(job.difficulty)
        )
    });
    let minutes = status.uptime_seconds as u64 / 60;
    format!(" warpick  {pool}{job}  up {}:{:02}", minutes / 60, minutes % 60)
}
