//! The rig's cards: which there are, which a run uses, and what each is to do.
//!
//! ```text
//! drivers ─▶ finder ─▶ the cards found ─▶ the cards in use ─▶ orders ─▶ open ─▶ a farm's devices
//!              ▲                                                └─▶ plans ─▶ the owner of settings
//!          numbering, which is remembered
//! ```
//!
//! Finding and opening call the drivers, and so happen in the process that mines. All between
//! happens in the process that the user started, in a [`Rig`]. There, numbers and lists become
//! identities once, and nothing goes by position after that. Only its first look may be refused.
//!
//! `pools` starts the clients that a farm mines for, and `launch` does all of this in one process.
//! `preview` goes only as far as the orders, to show them.

mod drivers;
mod finder;
mod found;
mod in_use;
mod launch;
mod numbering;
mod open;
mod opencl_listing;
mod orders;
pub(crate) mod pools;
mod preview;
pub(crate) mod remembered;

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::rc::Rc;

pub(crate) use self::drivers::{Drivers, Installed};
pub(crate) use self::finder::CardFinder;
pub(crate) use self::found::{Device, FoundCards, ListedCard, OpenClAnswer};
pub(crate) use self::in_use::CardsInUse;
use self::in_use::no_such_gpu;
pub(crate) use self::launch::{Launch, Started, run_until, with_head_start};
pub(crate) use self::numbering::Numbering;
pub(crate) use self::open::{CardCompiler, PresentCards, build, device_setups, storage};
pub(crate) use self::opencl_listing::OpenClLister;
use self::orders::Assignment;
pub(crate) use self::orders::{DeviceOrder, Wishes};
pub(crate) use self::preview::{Preview, preview};
use crate::config::{Config, DeviceName, all_devices};
use crate::device::{DeviceId, Identity};
use crate::failure::{Exit, Failure};
use crate::farm::Status;
use crate::overclock::{CardNews, Cause, Owner, PlannedCard, Refusal};
use crate::state_folder::StateFolder;
use crate::{clock, process};

/// What a rig's cards are for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The run goes on as long as one of the GPUs is there, and waits for the others.
    Mining,
    /// The run needs every card that is named by itself, and leaves out any other that is missing.
    Measuring,
}

/// The cards of one run, in the process that the user started.
pub(crate) struct Rig {
    purpose: Purpose,
    names: Option<Vec<DeviceName>>,
    wishes: Wishes,
    folder: StateFolder,
    owner: Owner,
    /// The numbers as they are on disk.
    remembered: Numbering,
    /// `None` until the first look has been taken in.
    lineup: Option<Rc<Lineup>>,
}

/// The devices in use after one look, each with its values.
pub(crate) struct Lineup {
    pub found: FoundCards,
    pub in_use: CardsInUse,
    /// One for each of those.
    assignments: Vec<Assignment>,
}

/// Why a reload has changed nothing.
#[derive(Debug)]
pub(crate) struct NotReloaded {
    pub reason: String,
    /// Whether the same files may well be taken up a little later.
    pub may_pass: bool,
}

/// What `-d` says, or else what the groups come to. `None` is the usual choice.
pub(crate) fn device_names(config: &Config) -> Option<Vec<DeviceName>> {
    config.rig.devices.devices.clone().or_else(|| all_devices(&config.groups)).map(|list| list.0)
}

impl Wishes {
    pub fn of(config: &Config) -> Wishes {
        Wishes { gpus: config.gpus.clone(), groups: config.groups.clone() }
    }
}

impl Rig {
    pub fn new(
        purpose: Purpose,
        names: Option<Vec<DeviceName>>,
        wishes: Wishes,
        folder: StateFolder,
        owner: Owner,
    ) -> Rig {
        let remembered = remembered::read(&folder);
        Rig { purpose, names, wishes, folder, owner, remembered, lineup: None }
    }

    /// What the first look starts from.
    pub fn remembered(&self) -> Numbering {
        self.remembered.clone()
    }

    /// Gives each card that is new to this run its values. After the first look, it fails only if
    /// no card is there.
    pub async fn take_in(&mut self, found: FoundCards) -> Result<Rc<Lineup>, Failure> {
        for news in &found.news {
            tracing::info!("{news}");
        }
        let lineup = match self.lineup.clone() {
            None => self.first_lineup(found).await?,
            Some(before) => self.next_lineup(found, &before).await?,
        };
        Ok(self.lineup.insert(Rc::new(lineup)).clone())
    }

    /// Puts new wishes into force for the same devices, as a whole or not at all.
    pub async fn reload(&mut self, wishes: Wishes) -> Result<Rc<Lineup>, NotReloaded> {
        let before = self.lineup.clone().expect("a reload waits for the first look");
        let checking = self.checked_lineup(
            &wishes,
            before.found.clone(),
            before.in_use.clone(),
            &before.assignments,
        );
        let lineup = checking
            .await
            .map_err(|failure| NotReloaded { reason: failure.message, may_pass: false })?;
        if before.has_card_in_group() && !lineup.has_card_in_group() {
            let reason = "no group names a card that is in use now; other cards need a restart";
            return Err(NotReloaded { reason: reason.into(), may_pass: false });
        }
        self.owner.reload(&lineup.planned_cards()).await.map_err(|refusal| NotReloaded {
            reason: refusal.to_string(),
            may_pass: refusal.error.cause.may_pass(),
        })?;
        self.owner.forget_replaced_offsets();
        self.wishes = wishes;
        Ok(self.lineup.insert(Rc::new(lineup)).clone())
    }

    async fn first_lineup(&mut self, found: FoundCards) -> Result<Lineup, Failure> {
        let mut in_use = CardsInUse::choose(&found, self.names.as_deref());
        if self.purpose == Purpose::Measuring {
            in_use.check_all_are_there(&found)?;
            in_use.devices.retain(|device| device.is_cpu() || found.look_for(device).is_some());
        }
        in_use.check_any_is_there(&found, true)?;
        for name in in_use.gpu_names().filter(|name| found.named(*name).is_empty()) {
            tracing::warn!("{}", no_such_gpu(name, &found));
        }

        let lineup = self.checked_lineup(&self.wishes, found, in_use, &[]).await?;
        self.remember(&lineup.found.numbering).await;
        self.owner.start(&lineup.planned_cards()).await.map_err(failure_of)?;
        if self.purpose == Purpose::Mining {
            self.owner.forget_replaced_offsets();
        }
        Ok(lineup)
    }

    /// A card that was in use before keeps all that it had.
    async fn next_lineup(&mut self, found: FoundCards, before: &Lineup) -> Result<Lineup, Failure> {
        let in_use = before.in_use.updated(&found);
        in_use.check_any_is_there(&found, false)?;
        self.remember(&found.numbering).await;

        let mut for_new = Vec::new();
        if in_use.devices.iter().any(|device| before.assignment_of(device).is_none()) {
            match self.assign(&self.wishes, &found, &in_use, &before.assignments).await {
                Ok(assignments) => for_new = assignments,
                Err(failure) => tracing::error!("a card that has come late stays idle: {failure}"),
            }
        }
        let mut assignments = Vec::new();
        for (place, device) in in_use.devices.iter().enumerate() {
            let known = before.assignment_of(device).or(for_new.get(place)).cloned();
            let mut assignment = known.unwrap_or_else(|| Assignment::idle(device.clone()));
            assignment.order.device = device.clone();
            assignments.push(assignment);
        }

        let lineup = Lineup { found, in_use, assignments };
        let is_back = |device: &Device| {
            lineup.found.look_for(device).is_some() && before.found.look_for(device).is_none()
        };
        if lineup.in_use.devices.iter().any(is_back) {
            self.owner.renew();
        }
        self.owner.take_in(&lineup.planned_cards()).await;
        Ok(lineup)
    }

    /// With all the checks of what the user has just written.
    async fn checked_lineup(
        &self,
        wishes: &Wishes,
        found: FoundCards,
        in_use: CardsInUse,
        before: &[Assignment],
    ) -> Result<Lineup, Failure> {
        let wishes = wishes.clone();
        let before = before.to_vec();
        let folder = self.folder.clone();
        let line_up = move || {
            wishes.check(&found, &in_use, &folder)?;
            let assignments = wishes.assign(&found, &in_use, &before, &folder)?;
            Ok(Lineup { found, in_use, assignments })
        };
        process::blocking(line_up).await
    }

    async fn assign(
        &self,
        wishes: &Wishes,
        found: &FoundCards,
        in_use: &CardsInUse,
        before: &[Assignment],
    ) -> Result<Vec<Assignment>, Failure> {
        let (wishes, found, in_use) = (wishes.clone(), found.clone(), in_use.clone());
        let before = before.to_vec();
        let folder = self.folder.clone();
        process::blocking(move || wishes.assign(&found, &in_use, &before, &folder)).await
    }

    async fn remember(&mut self, numbering: &Numbering) {
        let new = numbering.clone();
        let before = self.remembered.clone();
        let folder = self.folder.clone();
        match process::blocking(move || remembered::write(&folder, &new, &before)).await {
            Ok(()) => self.remembered = numbering.clone(),
            Err(error) => {
                let place = self.folder.describe(&error);
                tracing::warn!("the cards' numbers are not remembered in {place}");
            }
        }
    }
}

impl Lineup {
    pub fn orders(&self) -> Vec<DeviceOrder> {
        self.assignments.iter().map(|assignment| assignment.order.clone()).collect()
    }

    /// The GPUs that are there.
    pub fn present_cards(&self) -> Vec<&Identity> {
        let present =
            self.in_use.devices.iter().filter(|device| self.found.look_for(device).is_some());
        present.map(|device| &device.identity).collect()
    }

    /// The devices in use that have ever said what they are.
    pub fn described_cards(&self) -> BTreeSet<DeviceId> {
        let cards = self.in_use.devices.iter().map(|device| &device.identity);
        cards.filter(|card| card.is_described()).map(|card| card.id.clone()).collect()
    }

    /// The cards that were only labels in `before`, each with that label's identity and its own.
    pub fn first_seen_since<'a>(
        &'a self,
        before: &'a Lineup,
    ) -> impl Iterator<Item = (&'a DeviceId, &'a DeviceId)> {
        // No device ever changes its place among those in use.
        let pairs = before.in_use.devices.iter().zip(&self.in_use.devices);
        let named = pairs
            .filter(|(then, now)| !then.identity.is_described() && now.identity.is_described());
        named.map(|(then, now)| (&then.identity.id, &now.identity.id))
    }

    /// Whether any device that is there has pools to mine for.
    fn has_card_in_group(&self) -> bool {
        let is_there = |device: &Device| device.is_cpu() || self.found.look_for(device).is_some();
        let mut orders = self.assignments.iter().map(|assignment| &assignment.order);
        orders.any(|order| order.group.is_some() && is_there(&order.device))
    }

    fn assignment_of(&self, device: &Device) -> Option<&Assignment> {
        self.assignments.iter().find(|assignment| assignment.is_for(device))
    }

    fn planned_cards(&self) -> Vec<PlannedCard> {
        let plan = |Assignment { order, plan }: &Assignment| PlannedCard {
            identity: order.device.identity.clone(),
            plan: plan.clone(),
            is_present: self.found.look_for(&order.device).is_some(),
        };
        self.assignments
            .iter()
            .filter(|assignment| !assignment.order.device.is_cpu())
            .map(plan)
            .collect()
    }
}

/// Tells the owner what a snapshot says of each card.
pub(crate) fn pass_on_news(status: &Status, owner: &Owner) {
    for device in &status.devices {
        let news = CardNews {
            errors: device.error_counts(),
            is_paused_by_user: device.paused_by_user,
            is_too_hot: device.carried.thermostat.is_too_hot,
        };
        owner.observe(&device.identity.id, &news, clock::now());
    }
}

/// A service is started again after trouble that may pass, but not after a mistake.
pub(crate) fn failure_of(refusal: Refusal) -> Failure {
    let exit = match refusal.error.cause {
        Cause::Mistake | Cause::NotOffered => Exit::Usage,
        Cause::Fault | Cause::Hung | Cause::Lost | Cause::Heat => Exit::GpuError,
        Cause::NoRoom => Exit::Other,
    };
    Failure::new(exit, refusal)
}
