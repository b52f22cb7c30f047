//! The simulated cards' settings, as one owner process sees them. Every change is held against
//! rule 1 as it is made.

use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;

use tokio::time::Instant;

use super::world::{Card, SharedWorld};
use crate::device::{Change, ControlError, Identity, Knob, Readings};
use crate::overclock::{CardControls, CardLock, Machine};

#[derive(Clone)]
pub(super) struct SimulatedNvml {
    world: SharedWorld,
    started: Instant,
}

struct Controls {
    nvml: SimulatedNvml,
    slot: usize,
}

impl SimulatedNvml {
    pub fn new(world: SharedWorld) -> SimulatedNvml {
        SimulatedNvml { world, started: Instant::now() }
    }

    fn slot_of(&self, card: &Identity) -> usize {
        self.world.lock().slot_of(card).expect("only a card with a UUID is set")
    }
}

impl Machine for SimulatedNvml {
    fn controls(&self, card: &Identity) -> Result<Box<dyn CardControls>, ControlError> {
        let controls = Controls { nvml: self.clone(), slot: self.slot_of(card) };
        controls.with_card(|_| Ok(()))?;
        Ok(Box::new(controls))
    }

    fn lock(&self, card: &Identity) -> io::Result<Option<CardLock>> {
        let slot = self.slot_of(card);
        let held = &mut self.world.lock().cards[slot].lock;
        if held.strong_count() > 0 {
            return Ok(None);
        }
        let lock = Arc::new(());
        *held = Arc::downgrade(&lock);
        Ok(Some(Box::new(lock)))
    }

    fn boot(&self) -> Option<String> {
        Some(self.world.lock().boots.to_string())
    }
}

impl Controls {
    fn with_card<T>(
        &self,
        call: impl FnOnce(&mut Card) -> Result<T, ControlError>,
    ) -> Result<T, ControlError> {
        let card = &mut self.nvml.world.lock().cards[self.slot];
        if !card.is_seen_by_process_of(self.nvml.started) {
            return Err(ControlError::Fault("the GPU is lost".into()));
        }
        call(card)
    }
}

impl CardControls for Controls {
    fn set(&mut self, change: Change) -> Result<(), ControlError> {
        if !self.with_card(|card| Ok(card.may_be_given(change)))? {
            let breach = format!("rule 1: slot {} is given {change:?}", self.slot);
            self.nvml.world.lock().breaches.push(breach);
        }
        self.with_card(|card| {
            card.setter_error.clone().map_or(Ok(()), Err)?;
            card.knobs.insert(change.knob(), change);
            Ok(())
        })
    }

    fn get(&mut self, knob: Knob) -> Result<Change, ControlError> {
        self.with_card(|card| match knob {
            // The driver has no call that reads a lock.
            Knob::CoreLock => Ok(Change::CoreLock { mhz: None }),
            _ => Ok(card.knobs[&knob]),
        })
    }

    fn range(&mut self, knob: Knob) -> Result<RangeInclusive<i64>, ControlError> {
        self.with_card(|_| match knob {
            Knob::PowerLimit => Ok(100..=250),
            Knob::Fan(_) => Ok(30..=100),
            Knob::CoreLock | Knob::MemoryLock => Ok(210..=2100),
            Knob::CoreOffset | Knob::MemoryOffset => Ok(-1000..=6000),
        })
    }

    fn default_power_limit_watts(&mut self) -> Result<u32, ControlError> {
        self.with_card(|_| Ok(220))
    }

    fn fan_count(&mut self) -> Result<u32, ControlError> {
        self.with_card(|_| Ok(1))
    }

    fn readings(&mut self) -> Readings {
        self.with_card(|card| Ok(card.readings())).ok().flatten().unwrap_or_default()
    }

    fn heat_readings(&mut self) -> Readings {
        self.readings()
    }
}
