//! The outcomes as a table or as JSON, with a row for each rig in the order in which it was named.
//!
//! Scripts rely on the JSON, so a field may be added but never renamed or removed.

use std::collections::BTreeMap;

use console::{Alignment, measure_text_width, pad_str, truncate_str};
use serde::Serialize;
use serde_json::json;

use super::errand::{Errand, Outcome, Reloaded};
use super::rig_status::{Figure, RigStatus, Text};
use crate::cli::say;
use crate::farm::{Level, sum_known};
use crate::units::{Hashrate, OrDash};

const WIDEST_WORKER: usize = 24;
/// The table's first columns have words, and the others figures.
const COLUMNS_OF_WORDS: usize = 3;

#[derive(Serialize)]
struct Row<'a> {
    rig: &'a str,
    answered: bool,
    ok: bool,
    text: &'a str,
    worker: Option<&'a Text>,
    version: Option<&'a Text>,
    health: Option<Level>,
    #[serde(flatten)]
    figures: Figures<'a>,
    #[serde(flatten)]
    reloaded: Option<&'a Reloaded>,
}

/// Of one rig, or the sums over those that have answered.
#[derive(Serialize)]
struct Figures<'a> {
    cards: usize,
    cards_mining: usize,
    hashrate: Option<f64>,
    hashrates: BTreeMap<&'a Text, f64>,
    watts: Option<f64>,
    today_kwh: Option<f64>,
    total_kwh: Option<f64>,
    today_cost: Option<f64>,
    total_cost: Option<f64>,
}

#[derive(Serialize)]
struct Totals<'a> {
    rigs: usize,
    answered: usize,
    ok: usize,
    #[serde(flatten)]
    figures: Figures<'a>,
}

pub(super) fn print(errand: &Errand, outcomes: &[Outcome], as_json: bool) {
    let rows: Vec<_> = outcomes.iter().map(Row::of).collect();
    let statuses: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.status.as_ref()).collect();
    let totals = Totals {
        rigs: rows.len(),
        answered: statuses.len(),
        ok: rows.iter().filter(|row| row.ok).count(),
        figures: Figures::of(&statuses),
    };
    if as_json {
        say(json!({"rigs": rows, "totals": totals}));
    } else if matches!(errand, Errand::Status) {
        print_table(status_lines(&rows, &totals));
    } else {
        print_table(rows.iter().map(Row::as_outcome_line).collect());
    }
}

impl<'a> Row<'a> {
    fn of(outcome: &'a Outcome) -> Row<'a> {
        let status = outcome.status.as_ref();
        Row {
            rig: &outcome.rig,
            answered: status.is_some(),
            ok: outcome.is_ok,
            text: &outcome.text,
            worker: status.map(|status| &status.worker),
            version: status.map(|status| &status.version),
            health: status.map(|status| status.health.level),
            figures: Figures::of(status.as_slice()),
            reloaded: outcome.reloaded.as_ref(),
        }
    }

    fn as_outcome_line(&self) -> Line {
        let verdict = if self.ok { "ok" } else { "failed" };
        Line { cells: vec![self.rig.into(), verdict.into()], text: self.text.into() }
    }
}

impl<'a> Figures<'a> {
    fn of(rigs: &[&'a RigStatus]) -> Figures<'a> {
        let sum =
            |figure: fn(&RigStatus) -> Figure| sum_known(rigs.iter().map(|rig| figure(rig).0));
        let cards = rigs.iter().flat_map(|rig| &rig.devices);
        let mut hashrates = BTreeMap::new();
        for group in rigs.iter().flat_map(|rig| &rig.groups) {
            if let Some((job, rate)) = group.job.as_ref().zip(group.hashrate.now.0) {
                *hashrates.entry(&job.algorithm).or_default() += rate;
            }
        }
        Figures {
            cards: cards.clone().count(),
            cards_mining: cards.filter(|card| card.is_mining()).count(),
            hashrate: sum(|rig| rig.hashrate.now),
            hashrates,
            watts: sum(|rig| rig.watts),
            today_kwh: sum(|rig| rig.energy.unwrap_or_default().today_kwh),
            total_kwh: sum(|rig| rig.energy.unwrap_or_default().total_kwh),
            today_cost: sum(|rig| rig.energy.unwrap_or_default().today_cost),
            total_cost: sum(|rig| rig.energy.unwrap_or_default().total_cost),
        }
    }

    fn cells(&self, with_cost: bool) -> Vec<String> {
        let cards = (self.cards > 0).then(|| format!("{}/{}", self.cards_mining, self.cards));
        let mut cells = vec![
            OrDash(cards).to_string(),
            OrDash(self.hashrate.map(Hashrate)).to_string(),
            format!("{:.0}", OrDash(self.watts)),
            format!("{:.2}", OrDash(self.today_kwh)),
        ];
        cells.extend(with_cost.then(|| format!("{:.2}", OrDash(self.today_cost))));
        cells
    }
}

/// One line of a table: cells that line up, and then text of any length.
struct Line {
    cells: Vec<String>,
    text: String,
}

fn status_lines(rows: &[Row<'_>], totals: &Totals<'_>) -> Vec<Line> {
    let with_cost = totals.figures.today_cost.is_some();
    let line = |words: [&str; COLUMNS_OF_WORDS], figures: &Figures<'_>, text: String| {
        let cells = words.map(String::from).into_iter().chain(figures.cells(with_cost)).collect();
        Line { cells, text }
    };

    let mut heading = vec!["rig", "worker", "health", "mining", "hashrate", "watts", "kWh today"];
    heading.extend(with_cost.then_some("cost today"));
    let cells = heading.into_iter().map(String::from).collect();
    let mut lines = vec![Line { cells, text: String::new() }];
    for row in rows {
        let worker = truncate_str(row.worker.map_or("-", |name| &name.0), WIDEST_WORKER, "...");
        let health = row.health.map_or("no answer", Level::name);
        lines.push(line([row.rig, &worker, health], &row.figures, row.text.into()));
    }

    // A sum over several coins says little, so each has its own beside it.
    let rates = totals.figures.hashrates.iter();
    let rates: Vec<_> = rates.map(|(name, rate)| format!("{name} {}", Hashrate(*rate))).collect();
    let well = format!("{}/{} well", totals.ok, totals.rigs);
    lines.push(line(["total", "", &well], &totals.figures, rates.join(", ")));
    lines
}

/// All the lines have as many cells.
fn print_table(lines: Vec<Line>) {
    let width_of = |column: usize| {
        lines.iter().map(|line| measure_text_width(&line.cells[column])).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..lines[0].cells.len()).map(width_of).collect();
    for line in &lines {
        let mut printed = String::new();
        for (column, cell) in line.cells.iter().enumerate() {
            let side = if column < COLUMNS_OF_WORDS { Alignment::Left } else { Alignment::Right };
            printed += &format!("{}  ", pad_str(cell, widths[column], side, None));
        }
        say(format!("{printed}{}", line.text).trim_end());
    }
}
