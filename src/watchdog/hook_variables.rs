//! What a hook is told of an event, as environment variables. docs/hooks.md lists them.

use crate::farm::Status;
use crate::farm::events::{Event, Kind};
use crate::text::printable;

/// Every value is free of control characters, and short.
#[derive(Default)]
pub(super) struct Variables(pub Vec<(&'static str, String)>);

impl Variables {
    /// `status` is the snapshot that showed the event.
    pub fn of(event: &Event, status: &Status) -> Variables {
        let mut variables = Variables::default();
        variables.set("WARPICK_EVENT", Some(event.kind.name()));
        variables.set("WARPICK_TEXT", Some(&event.text));
        variables.set("WARPICK_REASON", event.reason.as_ref());
        variables.set("WARPICK_HEALTH", Some(status.health.level.name()));
        variables.set("WARPICK_HEALTH_SUMMARY", Some(&status.health.summary));
        variables.set("WARPICK_POOL_MESSAGE", status.message.as_ref());
        variables.set("WARPICK_LAST_REJECTION", status.last_rejection.as_ref());

        let pool = event.pool.or(status.totals.last_pool);
        let pool = pool.and_then(|place| status.pools.get(place));
        variables.set("WARPICK_POOL", pool.map(|pool| &pool.url));

        if let Some(card) = event.card.and_then(|place| status.devices.get(place)) {
            variables.set("WARPICK_CARD", Some(&card.identity.label));
            variables.set("WARPICK_CARD_PCI", card.identity.pci.as_ref());
            variables.set("WARPICK_CORE_CELSIUS", card.readings.core_celsius);
            variables.set("WARPICK_MEMORY_CELSIUS", card.readings.memory_celsius);
        }
        if event.kind == Kind::Block {
            variables.set("WARPICK_HEIGHT", status.job.as_ref().and_then(|job| job.height));
        }
        variables
    }

    /// A value that is not known is left unset.
    pub fn set(&mut self, name: &'static str, value: Option<impl ToString>) {
        if let Some(value) = value {
            self.0.push((name, printable(&value.to_string())));
        }
    }
}
