//! What a hook is told: the events that lie between two snapshots, and their details.
//!
//! Snapshots may be skipped, so events are read from counts wherever there is one.

use crate::farm::{DeviceStatus, State, Status};
use crate::text::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Start,
    Restart,
    Stop,
    CardFailed,
    CardSetAside,
    CardOverheated,
    PoolNotPaying,
    PoolChanged,
    Block,
}

impl Kind {
    /// The hook's argument. Users' scripts rely on these.
    pub fn name(self) -> &'static str {
        match self {
            Kind::Start => "start",
            Kind::Restart => "restart",
            Kind::Stop => "stop",
            Kind::CardFailed => "card-failed",
            Kind::CardSetAside => "card-set-aside",
            Kind::CardOverheated => "card-overheated",
            Kind::PoolNotPaying => "pool-not-paying",
            Kind::PoolChanged => "pool-changed",
            Kind::Block => "block",
        }
    }
}

/// Something that has happened. Every detail is free of control characters, and short.
#[derive(Debug)]
pub(super) struct Event {
    pub kind: Kind,
    /// As environment variables.
    pub details: Vec<(&'static str, String)>,
}

impl Event {
    /// With the details that every event has.
    pub fn new(kind: Kind, status: &Status) -> Event {
        let pool = status.totals.last_pool.and_then(|pool| status.pools.get(pool));
        Event { kind, details: Vec::new() }
            .with("WARPICK_EVENT", Some(kind.name()))
            .with("WARPICK_POOL", pool.map(|pool| &pool.url))
            .with("WARPICK_POOL_MESSAGE", status.message.as_ref())
            .with("WARPICK_LAST_REJECTION", status.last_rejection.as_ref())
    }

    /// A detail that is not known is left unset. A later one takes the place of an earlier.
    pub fn with(mut self, name: &'static str, value: Option<impl ToString>) -> Event {
        if let Some(value) = value {
            self.details.retain(|(other, _)| *other != name);
            self.details.push((name, printable(&value.to_string())));
        }
        self
    }

    pub fn because(self, reason: Option<impl ToString>) -> Event {
        self.with("WARPICK_REASON", reason)
    }

    fn about(self, device: &DeviceStatus) -> Event {
        self.with("WARPICK_CARD", Some(&device.identity.label))
            .with("WARPICK_CARD_PCI", device.identity.pci.as_ref())
            .with("WARPICK_CORE_CELSIUS", device.readings.core_celsius)
            .with("WARPICK_MEMORY_CELSIUS", device.readings.memory_celsius)
    }
}

/// `restarts` is whether a card that needs a new process gets one, and so is not set aside.
pub(super) fn between(before: &Status, after: &Status, restarts: bool) -> Vec<Event> {
    let event = |kind| Event::new(kind, after);
    let is_set_aside = |device: &DeviceStatus| match &device.state {
        state if state.needs_restart() => !restarts,
        state => matches!(state, State::LeftOut(_) | State::SetAside(_)),
    };

    let mut events = Vec::new();
    let unseen = DeviceStatus::default();
    for (index, device) in after.devices.iter().enumerate() {
        let earlier = before.devices.get(index).unwrap_or(&unseen);
        if device.faults > earlier.faults {
            events.push(event(Kind::CardFailed).about(device).because(device.reason.as_ref()));
        }
        if is_set_aside(device) && !is_set_aside(earlier) {
            events.push(event(Kind::CardSetAside).about(device).because(device.reason.as_ref()));
        }
        if device.thermostat.is_too_hot && !earlier.thermostat.is_too_hot {
            events.push(event(Kind::CardOverheated).about(device).because(Some("too hot")));
        }
    }
    for (index, pool) in after.pools.iter().enumerate() {
        let earlier = before.pools.get(index).map_or(0, |pool| pool.times_not_paying);
        if pool.times_not_paying > earlier {
            // By now, the pool in use may be a backup.
            let event = event(Kind::PoolNotPaying).with("WARPICK_POOL", Some(&pool.url));
            events.push(event.because(pool.last_problem.as_ref()));
        }
    }
    if after.pool_switches > before.pool_switches {
        events.push(event(Kind::PoolChanged));
    }
    for _ in before.blocks..after.blocks {
        let height = after.job.as_ref().and_then(|job| job.height);
        events.push(event(Kind::Block).with("WARPICK_HEIGHT", height));
    }
    if after.restarts > before.restarts {
        events.push(event(Kind::Restart).because(after.last_restart.as_ref()));
    }
    events
}
