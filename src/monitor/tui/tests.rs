//! The terminal dashboard, drawn into memory.

use std::collections::VecDeque;
use std::sync::Arc;

use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode;
use ratatui::style::Color;

use super::view::{PLOT_SECONDS, Sources, View};
use crate::farm::tests::sample::{card_id, fail_over, healthy_rig};
use crate::farm::{Control, Judge, Status};
use crate::monitor::history::History;

/// The screen of a rig that has just failed over.
fn draw(view: &View, cards: usize, width: u16, height: u16) -> String {
    let mut history = History::new(0, true);
    let mut status = healthy_rig(cards);
    history.observe(Arc::new(status.clone()), 0);
    fail_over(&mut status);
    status.devices[cards - 1].settings.power_limit_watts = Some(150);
    status.watts = Some(1200.0);
    status.megahashes_per_joule = Some(0.25);
    status.health = Judge::new(&Status::default()).assess(&status);
    history.observe(Arc::new(status.clone()), 60);

    let log = VecDeque::from(["2026-01-02 03:04:05  INFO the newest line".to_string()]);
    let history = history.excerpt(PLOT_SECONDS, None);
    let sources = Sources { status: &status, history: &history, log: &log };
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| view.draw(frame, &sources)).unwrap();
    terminal.backend().to_string()
}

#[test]
fn all_fits_80_by_24_and_a_long_list_of_cards_scrolls() {
    let mut view = View::new(true);
    for _ in 0..20 {
        assert_eq!(view.press(KeyCode::Down.into(), &healthy_rig(12)), None);
    }
    let screen = draw(&view, 12, 80, 24);
    println!("{screen}");
    for expected in [
        "warpick  rig1",
        "Mining for the backup backup.example:3333, because pool.example:3333 failed",
        "\" refused  ",
        "1200 W, 0.250 MH/J",
        "*down       pool.example:3333  refused",
        " mining     backup.example:3333",
        "acc/bad",
        ">GPU11",
        "GPU11 runs with power limit 150 W",
        "Changed to the backup",
        "03:04:05  INFO the newest line",
        "n next pool   q quit",
    ] {
        assert!(screen.contains(expected), "{expected} is missing");
    }
}

#[test]
fn a_troubled_card_has_its_reason_under_it_and_is_not_green() {
    let mut status = healthy_rig(3);
    status.devices[1].readings.core_celsius = Some(91);
    status.health = Judge::new(&status).assess(&status);
    let history = History::new(0, true).excerpt(PLOT_SECONDS, None);
    let sources = Sources { status: &status, history: &history, log: &VecDeque::new() };
    let mut terminal = Terminal::new(TestBackend::new(80, 24)).unwrap();
    terminal.draw(|frame| View::new(true).draw(frame, &sources)).unwrap();

    let screen = terminal.backend().to_string();
    let lines: Vec<_> = screen.lines().collect();
    let row = lines.iter().position(|line| line.contains("GPU1  mining")).unwrap();
    assert!(lines[row + 1].contains("! hot: the core is over 85 °C"), "{screen}");
    let color_of = |row: usize| terminal.backend().buffer()[(5, row as u16)].fg;
    assert_eq!([row - 1, row, row + 2].map(color_of), [Color::Green, Color::Yellow, Color::Green]);
}

#[test]
fn the_plot_comes_when_there_is_room_and_no_size_is_too_small() {
    let view = View::new(false);
    assert!(draw(&view, 1, 80, 25).contains("hashrate, the last 10 minutes"));
    for (width, height) in [(1, 1), (10, 3), (300, 100)] {
        assert_eq!(draw(&view, 12, width, height).lines().count(), usize::from(height));
    }
}

#[test]
fn the_keys_pause_cards_and_go_round_the_pools() {
    let mut status = healthy_rig(2);
    let mut view = View::new(false);
    view.press(KeyCode::Down.into(), &status);
    let mut press = |key, status: &Status| view.press(KeyCode::Char(key).into(), status);
    assert_eq!(press(' ', &status), Some(Control::set_paused(Some(card_id(1)), true)));
    assert_eq!(press('r', &status), Some(Control::set_paused(None, false)));
    assert_eq!(press('n', &status), Some(Control::PreferPool(1)));

    status.devices[1].paused_by_user = true;
    status.pools[0].first_choice = false;
    status.pools[1].first_choice = true;
    assert_eq!(press(' ', &status), Some(Control::set_paused(Some(card_id(1)), false)));
    assert_eq!(press('n', &status), Some(Control::PreferPool(0)));
}
