//! The pauses that the user has asked for, and which devices they hold.
//!
//! The watchdog and its miner each keep a copy, and give it the same controls and the same wall
//! clock. Those that are lasting are stored, so their serialised form must stay readable.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::clock::UnixTime;
use crate::device::DeviceId;

/// How long a pause is to hold. The default holds until a resume or the end of warpick.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pause {
    /// When it ends by itself.
    pub until: Option<UnixTime>,
    /// Whether it outlasts a stop and a reboot.
    pub lasting: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pauses {
    rig: Option<Pause>,
    /// `None` is a device that has been resumed while the rig is paused.
    devices: BTreeMap<DeviceId, Option<Pause>>,
}

impl Pause {
    fn is_over(&self, now: UnixTime) -> bool {
        self.until.is_some_and(|end| end <= now)
    }
}

impl Pauses {
    /// `None` is the whole rig. A device's own pause stays, for when the rig's has ended by itself.
    pub fn pause(&mut self, device: Option<DeviceId>, pause: Pause) {
        match device {
            Some(device) => drop(self.devices.insert(device, Some(pause))),
            None => self.set_for_rig(Some(pause)),
        }
    }

    /// `None` is every device, whichever pause it has.
    pub fn resume(&mut self, device: Option<DeviceId>) {
        match device {
            Some(device) if self.rig.is_some() => drop(self.devices.insert(device, None)),
            Some(device) => drop(self.devices.remove(&device)),
            None => *self = Pauses::default(),
        }
    }

    /// Ends those whose time is up. Returns whether there was one.
    pub fn end_due(&mut self, now: UnixTime) -> bool {
        let count = self.devices.len();
        self.devices.retain(|_, own| !own.is_some_and(|pause| pause.is_over(now)));
        let is_over_for_rig = self.rig.is_some_and(|pause| pause.is_over(now));
        if is_over_for_rig {
            self.set_for_rig(None);
        }
        is_over_for_rig || self.devices.len() != count
    }

    fn set_for_rig(&mut self, pause: Option<Pause>) {
        self.rig = pause;
        self.devices.retain(|_, own| own.is_some());
    }

    pub fn is_paused(&self, device: &DeviceId) -> bool {
        self.devices.get(device).unwrap_or(&self.rig).is_some()
    }

    /// The one that was asked for this device alone, or with `None` for the whole rig.
    pub fn of(&self, device: Option<&DeviceId>) -> Option<Pause> {
        match device {
            Some(device) => *self.devices.get(device)?,
            None => self.rig,
        }
    }

    /// What is to be left of them after a stop.
    pub fn lasting(&self) -> Pauses {
        let rig = self.rig.filter(|pause| pause.lasting);
        let mut devices = self.devices.clone();
        devices.retain(|_, own| own.map_or(rig.is_some(), |pause| pause.lasting));
        Pauses { rig, devices }
    }

    /// For a card that was known only by its label, and has now said what it is.
    pub fn rename(&mut self, label: &DeviceId, card: DeviceId) {
        if let Some(own) = self.devices.remove(label) {
            self.devices.insert(card, own);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::farm::tests::sample::card_id;

    fn paused(pauses: &Pauses) -> [bool; 3] {
        [0, 1, 2].map(|card| pauses.is_paused(&card_id(card)))
    }

    #[test]
    fn a_card_s_own_pause_outlasts_the_end_of_the_rig_s_but_not_a_resume() {
        let mut pauses = Pauses::default();
        pauses.pause(Some(card_id(0)), Pause::default());
        pauses.pause(Some(card_id(1)), Pause { until: Some(50), lasting: false });
        pauses.pause(None, Pause { until: Some(100), lasting: false });
        pauses.resume(Some(card_id(2)));
        assert!(!pauses.end_due(49));
        assert!(pauses.end_due(50));
        assert_eq!(paused(&pauses), [true, true, false]);

        assert!(pauses.end_due(100));
        assert_eq!(paused(&pauses), [true, false, false]);
        pauses.resume(None);
        assert_eq!(pauses, Pauses::default());
    }

    #[test]
    fn only_what_was_asked_to_last_is_left_after_a_stop() {
        let lasting = Pause { until: None, lasting: true };
        let mut pauses = Pauses::default();
        pauses.pause(None, Pause::default());
        pauses.pause(Some(card_id(0)), lasting);
        pauses.resume(Some(card_id(1)));
        assert_eq!(paused(&pauses.lasting()), [true, false, false]);

        pauses.pause(None, lasting);
        pauses.resume(Some(card_id(2)));
        assert_eq!(paused(&pauses.lasting()), [true, true, false]);
    }
}
