//! What each device is to do: the user's lists, tables and groups, turned into values by identity.
//!
//! This happens in the process that the user started. A miner is given the result.

use serde::{Deserialize, Serialize};

use super::found::{Device, FoundCards, Kind};
use super::in_use::{CardsInUse, ListOrder};
use crate::config::{CardChoice, DeviceName, GpuSettings, Gpus, Group, Membership};
use crate::failure::{Exit, Failure};
use crate::farm::{DeviceUpdate, HeatLimits};
use crate::overclock::{self, Plan};
use crate::state_folder::StateFolder;

/// All that a miner must know of one device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DeviceOrder {
    pub device: Device,
    /// The place of its group. With none, it is idle.
    pub group: Option<usize>,
    /// The percentage of the time to mine.
    pub intensity: u8,
    pub heat: HeatLimits,
    /// The name of the kernel to use in place of tuning.
    pub variant: Option<String>,
}

/// An order, and the card settings that go with it.
#[derive(Clone)]
pub(super) struct Assignment {
    pub order: DeviceOrder,
    pub plan: Plan,
}

/// What the user has asked of the devices.
#[derive(Clone)]
pub(crate) struct Wishes {
    pub gpus: Gpus,
    pub groups: Vec<Group>,
}

impl DeviceOrder {
    pub fn as_update(&self) -> DeviceUpdate {
        let id = self.device.identity.id.clone();
        DeviceUpdate { id, group: self.group, intensity: self.intensity, heat: self.heat }
    }
}

impl Assignment {
    /// False, too, for a card that was missing, and has since told what its tables go by.
    pub fn is_for(&self, device: &Device) -> bool {
        let then = &self.order.device.identity;
        then.id == device.identity.id
            && (then.memory_bytes.is_some() || device.identity.memory_bytes.is_none())
    }

    /// For a card whose values cannot be worked out.
    pub fn idle(device: Device) -> Assignment {
        let order = DeviceOrder {
            device,
            group: None,
            intensity: 100,
            heat: HeatLimits::default(),
            variant: None,
        };
        Assignment { order, plan: Plan::default() }
    }
}

impl Wishes {
    /// One for each device in use. A device that the lists were not written for keeps the values
    /// that it has in `before`. It blocks, since tuned results are on disk.
    pub(super) fn assign(
        &self,
        found: &FoundCards,
        in_use: &CardsInUse,
        before: &[Assignment],
        folder: &StateFolder,
    ) -> Result<Vec<Assignment>, Failure> {
        let lists = ListOrder::new(found, &self.gpus);
        let groups = self.groups_of(found, in_use)?;
        let mut assignments = Vec::new();
        for (device, group) in in_use.devices.iter().zip(groups) {
            let earlier = before.iter().find(|earlier| earlier.is_for(device));
            let mut assignment = match (lists.place_of(device, in_use), earlier) {
                (Some(place), _) => self.values_for(device, place, found, folder)?,
                (None, Some(earlier)) => earlier.clone(),
                (None, None) => {
                    assignments.push(Assignment::idle(device.clone()));
                    continue;
                }
            };
            assignment.order.group = group;
            if let Some(earlier) = earlier {
                // A card's kernel is chosen once.
                assignment.order.variant.clone_from(&earlier.order.variant);
            }
            assignments.push(assignment);
        }
        Ok(assignments)
    }

    /// All the checks of what the user has just written. It blocks.
    pub(super) fn check(
        &self,
        found: &FoundCards,
        in_use: &CardsInUse,
        folder: &StateFolder,
    ) -> Result<(), Failure> {
        self.check_numbers_are_known(found)?;
        ListOrder::new(found, &self.gpus).check(&self.gpus, in_use)?;
        self.check_tuned(found, in_use, folder)
    }

    /// Fails if values go by the cards' numbers, while those are not known.
    fn check_numbers_are_known(&self, found: &FoundCards) -> Result<(), Failure> {
        let mut names = self.gpus.named_devices();
        names.extend(self.groups.iter().flat_map(Group::names));
        let lists = self.gpus.lengths_of_lists();
        let goes_by_number = names.iter().any(|name| matches!(name, DeviceName::Index(_)))
            || lists.iter().any(|(_, length)| *length > 1);
        if !(goes_by_number && found.numbering.is_unknown()) {
            return Ok(());
        }
        Err(Failure::new(
            Exit::NoDevice,
            "a card cannot be listed yet, so it is not known which values are for which card; \
             check NVIDIA's driver and the risers, or name the cards in [[gpus]] tables by PCI address",
        ))
    }

    /// Fails if `--tuned` gives nothing to any of the cards that are there.
    fn check_tuned(
        &self,
        found: &FoundCards,
        in_use: &CardsInUse,
        folder: &StateFolder,
    ) -> Result<(), Failure> {
        let present: Vec<_> =
            in_use.devices.iter().filter(|device| found.look_for(device).is_some()).collect();
        if !self.gpus.is_tuned() || present.is_empty() {
            return Ok(());
        }
        for device in &in_use.devices {
            if !self.tuned_plan(device, folder)?.by_algorithm.is_empty() {
                return Ok(());
            }
        }
        Err(Failure::usage(format!(
            "--tuned finds no result for these cards in {}; run `warpick tune` first, as the same \
             user and with the same --state-dir",
            folder.path()?.display()
        )))
    }

    fn groups_of(
        &self,
        found: &FoundCards,
        in_use: &CardsInUse,
    ) -> Result<Vec<Option<usize>>, Failure> {
        // A word such as `amd` may be meant for other rigs.
        for name in self.gpus.named_devices().into_iter().filter(|name| name.is_single()) {
            if !in_use.devices.iter().any(|device| found.is_named(device, name)) {
                tracing::warn!("the settings for GPU {name} are for no device in use");
            }
        }
        let cards: Vec<_> = in_use.devices.iter().map(|device| &device.identity).collect();
        let is_named = |at: usize, name| found.is_named(&in_use.devices[at], name);
        let membership = Membership::of(&self.groups, &cards, is_named)?;
        for warning in membership.warnings {
            tracing::warn!("{warning}");
        }
        Ok(membership.groups)
    }

    /// `place` is the device's in the lists.
    fn values_for(
        &self,
        device: &Device,
        place: usize,
        found: &FoundCards,
        folder: &StateFolder,
    ) -> Result<Assignment, Failure> {
        let is_chosen = |choice: &CardChoice| found.is_chosen(device, choice);
        let GpuSettings { intensity, variant, heat } = self.gpus.settings(place, is_chosen)?;
        let variant = variant.map(|variant| variant.name.into());
        let order = DeviceOrder { device: device.clone(), group: None, intensity, heat, variant };
        let plan = match device.kind {
            Kind::Cpu => Plan::default(),
            _ => self.gpus.plan(place, is_chosen, &self.tuned_plan(device, folder)?),
        };
        Ok(Assignment { order, plan })
    }

    fn tuned_plan(&self, device: &Device, folder: &StateFolder) -> Result<Plan, Failure> {
        if !self.gpus.is_tuned() || device.identity.uuid.is_none() {
            return Ok(Plan::default());
        }
        overclock::tuned_plan(folder, &device.identity).map_err(|error| {
            Failure::usage(format!("cannot read {error}; run `warpick tune` again, or delete it"))
        })
    }
}
