//! What the terminal dashboard draws, and what its keys mean. It does no I/O.
//!
//! All fits 80 by 24. Where lines are short, the plot goes first, and then the lists scroll.

use std::collections::VecDeque;

use chrono::{Local, TimeZone};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use ratatui::prelude::*;
use ratatui::widgets::{
    Axis, Block, Borders, Chart, Dataset, GraphType, List, ListDirection, ListState, Padding,
    Paragraph, Wrap,
};

use crate::farm::{Control, DeviceStatus, Health, Level, PoolStatus, State, Status};
use crate::monitor::history::{Excerpt, PastEvent};
use crate::monitor::report;
use crate::stratum::PoolState;
use crate::units::{Difficulty, Hashrate, OrDash};

pub(super) const PLOT_SECONDS: u32 = 600;
const KEYS: &str = " p/r pause/resume all   up/down, space one card   n next pool   q quit";

const MOST_HEALTH_LINES: u16 = 3;
const MOST_POOL_LINES: usize = 4;
/// The heights of a list and of a plot include a line for the title.
const LEAST_LIST_LINES: u16 = 3;
const LEAST_PLOT_LINES: u16 = 5;
const MOST_PLOT_LINES: u16 = 12;

/// All that one frame shows.
pub(super) struct Sources<'a> {
    pub status: &'a Status,
    pub history: &'a Excerpt,
    /// The newest line first.
    pub log: &'a VecDeque<String>,
}

/// What the dashboard remembers from one frame to the next.
pub(super) struct View {
    selected: usize,
    color: bool,
}

impl View {
    pub fn new(color: bool) -> View {
        View { selected: 0, color }
    }

    /// What the key asks of the farm, if anything.
    pub fn press(&mut self, key: KeyEvent, status: &Status) -> Option<Control> {
        if key.kind == KeyEventKind::Release {
            return None;
        }
        match key.code {
            KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => Some(Control::Stop),
            KeyCode::Char('q') => Some(Control::Stop),
            KeyCode::Char('p') => Some(Control::set_paused(None, true)),
            KeyCode::Char('r') => Some(Control::set_paused(None, false)),
            KeyCode::Char('n') => next_pool(status, self.selected).map(Control::PreferPool),
            KeyCode::Char(' ') => {
                let is_paused = status.devices.get(self.selected)?.paused_by_user;
                Some(Control::set_paused(
                    Some(status.devices[self.selected].identity.id.clone()),
                    !is_paused,
                ))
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

    fn tint(&self, level: Level) -> Style {
        let color = match level {
            Level::Ok => Color::Green,
            Level::Warning | Level::Starting | Level::Paused => Color::Yellow,
            Level::Error => Color::Red,
        };
        if self.color { Style::new().fg(color) } else { Style::new() }
    }

    /// Draws one frame, of any size.
    pub fn draw(&self, frame: &mut Frame<'_>, sources: &Sources<'_>) {
        let Sources { status, history, log } = sources;
        let health = report::health_lines(&status.health);
        let totals = [report::group_lines(status), report::totals(status)].concat();
        let layout = Layout::vertical([
            Constraint::Length(1),
            Constraint::Length(wrapped_lines(&health, frame.area().width).min(MOST_HEALTH_LINES)),
            Constraint::Length(totals.len() as u16),
            Constraint::Length(status.pools.len().min(MOST_POOL_LINES) as u16 + 1),
            Constraint::Fill(1),
            Constraint::Length(1),
        ]);
        let [title, health_area, totals_area, pools, rest, keys] = layout.areas(frame.area());
        let [devices, plot, events, log_area] = share_out(rest, device_lines(status));

        frame.render_widget(Line::from(headline(status)).reversed(), title);
        let health = indented(health).wrap(Wrap { trim: true });
        frame.render_widget(health.style(self.tint(status.health.level).bold()), health_area);
        frame.render_widget(indented(totals), totals_area);
        self.draw_pools(frame, pools, status);
        self.draw_devices(frame, devices, status);
        self.draw_plot(frame, plot, history);
        self.draw_events(frame, events, &history.events);
        draw_log(frame, log_area, log);
        frame.render_widget(Line::from(KEYS).reversed(), keys);
    }

    fn draw_pools(&self, frame: &mut Frame<'_>, area: Rect, status: &Status) {
        let rows = status.pools.iter().map(|pool| {
            let style = match pool.state {
                PoolState::Mining => self.tint(Level::Ok),
                PoolState::Standby | PoolState::Connecting => Style::new(),
                _ => self.tint(Level::Error),
            };
            Line::styled(pool_row(pool), style)
        });
        // A long list scrolls to the pool in use.
        let in_use = status.pools.iter().position(|pool| pool.connected);
        let list = List::new(rows).block(section("pools, * for the first choice"));
        frame.render_stateful_widget(list, area, &mut ListState::default().with_selected(in_use));
    }

    fn draw_devices(&self, frame: &mut Frame<'_>, area: Rect, status: &Status) {
        let rows = status.devices.iter().map(|device| self.device_rows(device, &status.health));
        let mut block = Block::new().title(Line::from(format!(" {}", report::HEADING)).bold());
        if let Some(card) = status.devices.get(self.selected).filter(|_| has_settings(status)) {
            let settings = card.settings.in_force();
            block = block.title_bottom(format!(" {} runs with {settings}", card.identity.label));
        }
        let list = List::new(rows).highlight_symbol(">").block(block);
        let mut selection = ListState::default().with_selected(Some(self.selected));
        frame.render_stateful_widget(list, area, &mut selection);
    }

    /// The card's figures, and under them the reason for each of its problems.
    fn device_rows(&self, device: &DeviceStatus, health: &Health) -> Text<'static> {
        let problems: Vec<_> = health.problems_of(&device.identity.label).collect();
        let level = match problems.first() {
            Some(worst) => worst.level,
            None if device.state == State::Mining => Level::Ok,
            None => Level::Starting,
        };
        let mut rows = Text::styled(report::row(device), self.tint(level));
        for problem in problems {
            let reason = format!("    ! {}", problem.reason);
            rows.push_line(Line::styled(reason, self.tint(problem.level)));
        }
        rows
    }

    fn draw_plot(&self, frame: &mut Frame<'_>, area: Rect, history: &Excerpt) {
        let columns = &history.columns;
        let Some(now) = columns.time.last() else { return };
        let mut stretches = vec![Vec::new()];
        for (time, rate) in columns.time.iter().zip(&columns.hashrate) {
            let last = stretches.len() - 1;
            match rate {
                Some(rate) => stretches[last].push(((time - now) as f64, f64::from(*rate))),
                None if stretches[last].is_empty() => {}
                None => stretches.push(Vec::new()),
            }
        }
        // Each stretch of mining is a line of its own, so that downtime is a gap.
        let lines = stretches.iter().map(|points| {
            let line = Dataset::default().graph_type(GraphType::Line);
            line.marker(symbols::Marker::Braille).style(self.tint(Level::Ok)).data(points)
        });

        let peak = stretches.iter().flatten().map(|(_, rate)| *rate).fold(1.0, f64::max);
        let top = 1.1 * peak;
        let rate_labels = ["0".into(), Hashrate(top).to_string()];
        let rate_axis = Axis::default().bounds([0.0, top]).labels(rate_labels);
        let time_axis = Axis::default().bounds([-f64::from(PLOT_SECONDS), 0.0]);
        let chart = Chart::new(lines.collect()).x_axis(time_axis).y_axis(rate_axis);
        frame.render_widget(chart.block(section("hashrate, the last 10 minutes")), area);
    }

    fn draw_events(&self, frame: &mut Frame<'_>, area: Rect, events: &[PastEvent]) {
        let news = events.iter().rev().filter(|event| !event.is_echo());
        let lines = news.take(area.height.into()).map(|event| {
            let time = Local.timestamp_opt(event.time, 0).single();
            let time = OrDash(time.map(|time| time.format("%T")));
            Line::styled(format!("{time}  {}", event.text), self.tint(event.level))
        });
        let list = List::new(lines).direction(ListDirection::BottomToTop);
        frame.render_widget(list.block(section("events")), area);
    }
}

fn indented<'a>(lines: Vec<impl Into<Line<'a>>>) -> Paragraph<'a> {
    Paragraph::new(Text::from_iter(lines)).block(Block::new().padding(Padding::left(1)))
}

/// About how many lines `texts` take up, if they are indented and wrapped at `width`.
fn wrapped_lines(texts: &[&str], width: u16) -> u16 {
    let room = usize::from(width.saturating_sub(1).max(1));
    let lines: usize = texts.iter().map(|text| text.chars().count().div_ceil(room)).sum();
    lines.try_into().unwrap_or(u16::MAX)
}

fn has_settings(status: &Status) -> bool {
    status.devices.iter().any(|card| !card.settings.in_force().is_empty())
}

/// The heading, the cards with their problems, and a line for the selected card's settings if any
/// card has some.
fn device_lines(status: &Status) -> u16 {
    let problems: usize = status.health.problems.iter().map(|problem| problem.cards.len()).sum();
    1 + (status.devices.len() + problems) as u16 + u16::from(has_settings(status))
}

/// The areas of the cards, the plot, the events and the log.
fn share_out(area: Rect, wanted_device_lines: u16) -> [Rect; 4] {
    let room = area.height.saturating_sub(2 * LEAST_LIST_LINES);
    let device_lines = wanted_device_lines.min(room.max(3));
    let spare = room.saturating_sub(device_lines);
    let plot_lines = if spare < LEAST_PLOT_LINES {
        0
    } else {
        (spare / 2).clamp(LEAST_PLOT_LINES, MOST_PLOT_LINES)
    };
    let layout = Layout::vertical([
        Constraint::Length(device_lines),
        Constraint::Length(plot_lines),
        Constraint::Fill(1),
        Constraint::Fill(1),
    ]);
    layout.areas(area)
}

/// In the device's group: the one after the first choice, and the first after the last.
fn next_pool(status: &Status, device: usize) -> Option<usize> {
    let group = status.devices.get(device)?.group.as_ref()?;
    let places: Vec<_> =
        (0..status.pools.len()).filter(|at| status.pools[*at].group == *group).collect();
    let first_choice = places.iter().position(|at| status.pools[*at].first_choice)?;
    Some(places[(first_choice + 1) % places.len()])
}

fn pool_row(pool: &PoolStatus) -> String {
    let mark = if pool.first_choice { '*' } else { ' ' };
    let state = match pool.state {
        PoolState::NotPaying => "failing",
        state => state.name(),
    };
    let mut row = format!("{mark}{state:<10} {}", pool.address());
    if let Some(problem) = &pool.last_problem {
        let when = if pool.state == PoolState::Mining { "earlier: " } else { "" };
        row += &format!("  {when}{problem}");
    }
    row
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
    let worker = report::worker_name(status);
    let job = match &status.job {
        Some(job) if status.groups.len() < 2 => {
            let difficulty = Difficulty(job.difficulty);
            format!("  {} at {}, diff {difficulty}", job.algorithm, OrDash(job.height))
        }
        _ => String::new(),
    };
    let minutes = status.uptime_seconds as u64 / 60;
    format!(" warpick  {worker}{job}  up {}:{:02}", minutes / 60, minutes % 60)
}
