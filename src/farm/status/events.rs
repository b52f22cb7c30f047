//! What has happened between two snapshots. The hooks, the history and the log read it from here.
//!
//! Snapshots may be skipped, so events are read from counts wherever there is one, and a problem
//! stays in the snapshots for at least ten seconds.

use super::wording::cards_are;
use crate::farm::{Announced, DeviceStatus, Level, PoolStatus, Problem, State, Status, Subject};
use crate::text::printable;
use crate::units::Lasting;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Kind {
    Start,
    Restart,
    Stop,
    ProblemBegan,
    ProblemEnded,
    HealthChanged,
    Paused,
    Resumed,
    CardFailed,
    CardSetAside,
    CardOverheated,
    PoolNotPaying,
    PoolChanged,
    Block,
}

impl Kind {
    /// The hook's argument, and the `kind` in the history. Users' scripts rely on these.
    pub fn name(self) -> &'static str {
        match self {
            Kind::Start => "start",
            Kind::Restart => "restart",
            Kind::Stop => "stop",
            Kind::ProblemBegan => "problem-began",
            Kind::ProblemEnded => "problem-ended",
            Kind::HealthChanged => "health-changed",
            Kind::Paused => "paused",
            Kind::Resumed => "resumed",
            Kind::CardFailed => "card-failed",
            Kind::CardSetAside => "card-set-aside",
            Kind::CardOverheated => "card-overheated",
            Kind::PoolNotPaying => "pool-not-paying",
            Kind::PoolChanged => "pool-changed",
            Kind::Block => "block",
        }
    }
}

/// Something that has happened. Its texts are safe to print.
#[derive(Debug)]
pub(crate) struct Event {
    pub kind: Kind,
    /// How bad the news is.
    pub level: Level,
    /// A sentence for the operator, with the reason in it.
    pub text: String,
    pub reason: Option<String>,
    /// What it is about, by its place in the later snapshot.
    pub card: Option<usize>,
    pub pool: Option<usize>,
    /// The one that has begun or ended.
    pub problem: Option<Problem>,
}

impl Event {
    pub fn new(kind: Kind, level: Level, text: &str) -> Event {
        let text = printable(text);
        Event { kind, level, text, reason: None, card: None, pool: None, problem: None }
    }

    pub fn start() -> Event {
        Event::new(Kind::Start, Level::Ok, "warpick started")
    }

    /// `reason` is that of a failure.
    pub fn stop(reason: Option<&str>) -> Event {
        let level = if reason.is_some() { Level::Error } else { Level::Ok };
        Event::new(Kind::Stop, level, "warpick stopped").because(reason)
    }

    fn restart(reason: Option<&str>) -> Event {
        Event::new(Kind::Restart, Level::Warning, "The miner was restarted").because(reason)
    }

    pub fn because(mut self, reason: Option<&str>) -> Event {
        self.reason = reason.map(printable);
        if let Some(reason) = &self.reason {
            self.text += &format!(": {reason}");
        }
        self
    }

    fn about_card(self, place: usize, status: &Status) -> Event {
        let group = status.devices[place].group.as_ref().and_then(|name| status.group(name));
        Event { card: Some(place), pool: group.and_then(|group| group.last_pool), ..self }
    }

    fn about(self, subject: &Subject, status: &Status) -> Event {
        match subject {
            Subject::Rig => self,
            Subject::Group(name) => {
                let first = status.pools.iter().position(|pool| pool.group == *name);
                let in_use = status.group(name).and_then(|group| group.last_pool);
                Event { pool: in_use.or(first), ..self }
            }
            Subject::Card(label) => {
                match status.devices.iter().position(|card| card.identity.label == *label) {
                    Some(place) => self.about_card(place, status),
                    None => self,
                }
            }
        }
    }
}

/// `restarts` is whether a card that needs a new process gets one, and so is not set aside.
pub(crate) fn between(before: &Status, after: &Status, restarts: bool) -> Vec<Event> {
    let mut events = Vec::new();
    let unseen = DeviceStatus::default();
    for (place, card) in after.devices.iter().enumerate() {
        let earlier = before.same_device(place, card).unwrap_or(&unseen);
        for event in card_events(earlier, card, restarts) {
            events.push(event.about_card(place, after));
        }
    }
    events.extend(pause_events(before, after));
    events.extend(pool_events(before, after));
    events.extend(block_events(before, after));
    if after.restarts > before.restarts {
        events.push(Event::restart(after.last_restart.as_deref()));
    }
    events.extend(of_problems(before, after));

    let health = &after.health;
    if health.settled != before.health.settled {
        let event = Event::new(Kind::HealthChanged, health.settled, &health.summary);
        events.push(Event { reason: Some(health.summary.clone()), ..event });
    }
    events
}

/// The problems that have ended, and then those that have begun.
pub(crate) fn of_problems(before: &Status, after: &Status) -> Vec<Event> {
    let event = |kind, level, text: &str, announced: &Announced| {
        let event = Event {
            reason: Some(announced.problem.reason.clone()),
            problem: Some(announced.problem.clone()),
            ..Event::new(kind, level, text)
        };
        event.about(&announced.subject, after)
    };

    let mut events = Vec::new();
    for ended in announced_only_in(before, after) {
        let Problem { text, seconds, .. } = &ended.problem;
        let text = format!("Ended after {}: {text}", Lasting(*seconds));
        events.push(event(Kind::ProblemEnded, Level::Ok, &text, ended));
    }
    for begun in announced_only_in(after, before) {
        let Problem { level, text, .. } = &begun.problem;
        events.push(event(Kind::ProblemBegan, *level, text, begun));
    }
    events
}

fn announced_only_in<'a>(one: &'a Status, other: &Status) -> impl Iterator<Item = &'a Announced> {
    let is_in_other = |number| other.health.announced.iter().any(|each| each.number == number);
    one.health.announced.iter().filter(move |each| !is_in_other(each.number))
}

fn card_events(before: &DeviceStatus, after: &DeviceStatus, restarts: bool) -> Vec<Event> {
    let is_set_aside = |device: &DeviceStatus| match &device.state {
        state if state.needs_restart() => !restarts,
        state => matches!(state, State::LeftOut(_) | State::SetAside(_)),
    };
    let event = |kind, level, happened: &str| {
        Event::new(kind, level, &format!("{} {happened}", after.identity.label))
    };
    let reason = after.reason.as_deref();

    let mut events = Vec::new();
    if after.faults > before.faults {
        events.push(event(Kind::CardFailed, Level::Error, "failed").because(reason));
    }
    if is_set_aside(after) && !is_set_aside(before) {
        events.push(event(Kind::CardSetAside, Level::Error, "was disabled").because(reason));
    }
    if after.carried.thermostat.is_too_hot && !before.carried.thermostat.is_too_hot {
        let paused = event(Kind::CardOverheated, Level::Warning, "was paused");
        events.push(paused.because(Some("too hot")));
    }
    events
}

/// One event for all the cards that were paused together, and one for those that were resumed.
fn pause_events(before: &Status, after: &Status) -> Vec<Event> {
    let mut events = Vec::new();
    for (kind, is_paused) in [(Kind::Paused, true), (Kind::Resumed, false)] {
        let mut changed = Vec::new();
        for (place, card) in after.devices.iter().enumerate() {
            let Some(earlier) = before.same_device(place, card) else { continue };
            if card.paused_by_user == is_paused && earlier.paused_by_user != is_paused {
                changed.push(&card.identity.label);
            }
        }
        if !changed.is_empty() {
            let text = format!("{} {} by request", cards_are(&changed), kind.name());
            events.push(Event::new(kind, Level::Paused, &text));
        }
    }
    events
}

fn block_events(before: &Status, after: &Status) -> Vec<Event> {
    let mut pools = Vec::new();
    for group in &after.groups {
        let earlier = before.group(&group.name).map_or(0, |earlier| earlier.blocks);
        pools.extend((earlier..group.blocks).map(|_| group.last_pool));
    }
    // A block for pools that a reload has since taken away is in no group's count.
    pools.resize(after.blocks.saturating_sub(before.blocks) as usize, None);
    let event = |pool| Event { pool, ..Event::new(Kind::Block, Level::Ok, "A block was found") };
    pools.into_iter().map(event).collect()
}

fn pool_events(before: &Status, after: &Status) -> Vec<Event> {
    let mut events = Vec::new();
    let earlier_places = before.places_of(&after.pools);
    for (place, pool) in after.pools.iter().enumerate() {
        let earlier = earlier_places[place].map_or(0, |at| before.pools[at].times_not_paying);
        if pool.times_not_paying > earlier {
            let text = format!("Mining for {} has stopped earning", pool.address());
            let event = Event::new(Kind::PoolNotPaying, Level::Error, &text);
            events.push(Event { pool: Some(place), ..event.because(pool.last_problem.as_deref()) });
        }
    }
    for group in &after.groups {
        let Some(earlier) = before.group(&group.name) else { continue };
        if group.pool_switches > earlier.pool_switches {
            let was_left = |place: &Option<usize>| place.is_some() && *place == earlier.last_pool;
            let from = earlier_places.iter().position(was_left);
            events.extend(pool_change(after, from, group.last_pool));
        }
    }
    events
}

fn pool_change(status: &Status, from: Option<usize>, to: Option<usize>) -> Option<Event> {
    let pool = status.pools.get(to?)?;
    let event = if pool.first_choice {
        let text = format!("Changed to {}, the first choice", pool.address());
        Event::new(Kind::PoolChanged, Level::Ok, &text)
    } else {
        // A move up the list is no fault of the pool that was left.
        let left = from.and_then(|place| status.pools.get(place));
        let failed = left.filter(|left| left.first_choice || from < to);
        let reason = failed.map(PoolStatus::trouble);
        let mut text = format!("Changed to the backup {}", pool.address());
        if let Some(reason) = &reason {
            text += &format!(", because {reason}");
        }
        Event { reason, ..Event::new(Kind::PoolChanged, Level::Warning, &text) }
    };
    let text = status.about_group(&pool.group, &event.text);
    Some(Event { pool: to, text, ..event })
}
