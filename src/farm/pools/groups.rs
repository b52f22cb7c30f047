//! All of a farm's groups, and the devices' way from one to another at a reload.
//!
//! A device mines on for its old pools until the new ones have work for it, however long that takes.
//! The old connection then stays open until each share that was found for it has its verdict. So a
//! reload never trades a working pool for none, and loses no share.

use std::future::poll_fn;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::feed::ShareResult;
use super::group::Group;
use super::tally::Tally;
use crate::farm::group_id::GroupId;
use crate::farm::worker::nonces::NonceAllocator;
use crate::farm::worker::record::DeviceRecord;
use crate::farm::{Caches, GroupRef, GroupSetup, GroupStatus, GroupUpdate, Status, StopReason};
use crate::pow::{Job, Share};
use crate::stratum::Event;

/// New pools that give no work for longer than this are a problem.
const USUAL_MOVE: Duration = Duration::from_secs(5);
/// Time for a device's last results to come through the verifier.
const LAST_SHARES: Duration = Duration::from_secs(3);

/// A group that a reload has replaced.
struct Retired {
    group: Group,
    last_mined: Instant,
}

pub(in crate::farm) struct Groups {
    pub tally: Tally,
    /// In the order of the configuration. Never empty.
    current: Vec<Group>,
    retired: Vec<Retired>,
    nonces: NonceAllocator,
    /// The last to have connected to a pool.
    last_connected: Option<GroupId>,
    next_id: u64,
}

impl Groups {
    pub fn new(setups: Vec<GroupSetup>, caches: &Caches, earlier: &Status, now: Instant) -> Groups {
        let mut groups = Groups {
            tally: Tally::resume(earlier, now),
            current: Vec::new(),
            retired: Vec::new(),
            nonces: NonceAllocator::new(),
            last_connected: None,
            next_id: 0,
        };
        for setup in setups {
            let group = Group::new(groups.new_id(), setup, caches.clone(), earlier, now);
            groups.current.push(group);
        }
        groups
    }

    /// Adds the groups from before a reload that the process before this one still mined for.
    pub fn resume_earlier(&mut self, setups: Vec<GroupSetup>, caches: &Caches, now: Instant) {
        for setup in setups {
            let group = Group::new(self.new_id(), setup, caches.clone(), &Status::default(), now);
            self.retired.push(Retired { group, last_mined: now });
        }
    }

    /// Goes on offering the blocks that the process before this one could not deliver.
    pub fn resume_blocks(&self, earlier: &Status) {
        for group in self.all() {
            group.feed.resume_blocks(&earlier.carried.waiting_blocks);
        }
    }

    /// The group from before a reload that `reference` names.
    pub fn earlier_one(&self, reference: Option<&GroupRef>) -> Option<GroupId> {
        let mut groups = self.retired.iter().map(|retired| &retired.group);
        Some(groups.find(|group| Some(&group.reference) == reference)?.id)
    }

    fn new_id(&mut self) -> GroupId {
        self.next_id += 1;
        GroupId(self.next_id)
    }

    fn all(&self) -> impl Iterator<Item = &Group> {
        self.current.iter().chain(self.retired.iter().map(|retired| &retired.group))
    }

    fn all_mut(&mut self) -> impl Iterator<Item = &mut Group> {
        self.current.iter_mut().chain(self.retired.iter_mut().map(|retired| &mut retired.group))
    }

    fn get(&self, id: Option<GroupId>) -> Option<&Group> {
        self.all().find(|group| Some(group.id) == id)
    }

    /// The job that the device is to mine.
    pub fn job_of(&self, device: &DeviceRecord) -> Option<&Job> {
        Some(self.get(device.mines_for)?.feed.job()?)
    }

    /// Makes the device a member of the group at `place`, or of none.
    pub fn enrol(&self, device: &mut DeviceRecord, place: Option<usize>) {
        let group = place.map(|place| &self.current[place]);
        device.group = group.map(|group| group.id);
        device.status.group = group.map(|group| group.reference.name.clone());
    }

    /// Waits for any group's next event. Nothing is lost if the wait is cancelled.
    pub async fn next_event(&mut self) -> (GroupId, Event) {
        poll_fn(|context| {
            for group in self.all_mut() {
                if let Poll::Ready(event) = group.feed.poll_event(context) {
                    return Poll::Ready((group.id, event));
                }
            }
            Poll::Pending
        })
        .await
    }

    /// Takes an event into account, and gives the group's devices whatever work follows from it.
    /// Returns the share's fate, if the event is a verdict.
    pub fn handle(
        &mut self,
        id: GroupId,
        event: Event,
        devices: &[DeviceRecord],
        now: Instant,
    ) -> Option<ShareResult> {
        let is_retired = self.current.iter().all(|group| group.id != id);
        let retired = self.retired.iter_mut().map(|retired| &mut retired.group);
        let group = self.current.iter_mut().chain(retired).find(|group| group.id == id)?;
        let is_done_with = is_retired && !group.has_miners(devices);
        let event = match event {
            Event::Connected { .. } if is_done_with => Event::Disconnected,
            Event::Job(_) if is_done_with && group.feed.job().is_none() => return None,
            Event::Connected { .. } if !is_retired => {
                self.last_connected = Some(id);
                event
            }
            other => other,
        };
        let change = group.feed.handle(event, &mut self.tally, now)?;
        group.apply(change, &mut self.nonces, devices)
    }

    /// A group that has given up ends the farm, unless its devices still have their earlier pools.
    pub fn reason_to_end(&self, devices: &[DeviceRecord]) -> Option<StopReason> {
        let mut ended = self.current.iter().filter(|group| group.end.is_some());
        ended.find(|group| self.standing_in_for(group, devices).is_none())?.end.clone()
    }

    /// Another group that some of this one's devices mine for, and that has not given up.
    fn standing_in_for(&self, group: &Group, devices: &[DeviceRecord]) -> Option<&Group> {
        let members = devices.iter().filter(|device| device.group == Some(group.id));
        let elsewhere = members.filter(|device| device.mines_for != device.group);
        elsewhere.filter_map(|device| self.get(device.mines_for)).find(|other| other.end.is_none())
    }

    /// Returns false for a share seen before, which only a faulty device can produce.
    pub fn record_share(&mut self, share: &Share) -> bool {
        self.nonces.record_share(share)
    }

    /// Hands a share to the group whose job it solves. With false, no verdict will come.
    #[must_use]
    pub fn submit(&mut self, id: GroupId, share: Share) -> bool {
        let group = self.all_mut().find(|group| group.id == id);
        group.is_some_and(|group| group.feed.submit(share))
    }

    pub fn awaits_verdicts(&self) -> bool {
        self.all().any(|group| group.feed.awaits_verdicts())
    }

    /// Makes a pool its group's first choice. `place` counts the pools of all groups.
    pub fn prefer(&mut self, mut place: usize) {
        for group in &mut self.current {
            if place < group.feed.pool_count() {
                return group.feed.prefer(place);
            }
            place -= group.feed.pool_count();
        }
    }

    /// Puts new groups in place of the present ones. Each device must then be enrolled again.
    pub fn replace(
        &mut self,
        generation: u64,
        updates: Vec<GroupUpdate>,
        latest: &Status,
        now: Instant,
    ) {
        let mut before = std::mem::take(&mut self.current);
        let first_caches = before[0].caches.clone();
        for update in updates {
            let namesake = before.iter().position(|group| group.reference.name == update.name());
            let group = match update {
                GroupUpdate::Keep(_) => {
                    let mut kept = before.remove(namesake.expect("it keeps one that is there"));
                    kept.reference.generation = generation;
                    kept
                }
                GroupUpdate::Start(setup) => {
                    // The new pools may well be on the same epoch.
                    let caches = namesake.map_or(&first_caches, |at| &before[at].caches).clone();
                    Group::new(self.new_id(), setup, caches, latest, now)
                }
            };
            self.current.push(group);
        }
        self.retired.extend(before.into_iter().map(|group| Retired { group, last_mined: now }));
    }

    /// Has each device that does not mine for its own group do so, unless that would cost it work.
    pub fn move_devices(&self, devices: &mut [DeviceRecord]) {
        for device in devices.iter_mut().filter(|device| device.mines_for != device.group) {
            let Some(group) = self.get(device.group) else {
                device.mines_for = None;
                device.shared.update_control(|control| control.assignment = None);
                continue;
            };
            let earlier = self.get(device.mines_for).filter(|earlier| earlier.end.is_none());
            let is_time = match earlier {
                Some(earlier) if earlier.has_job_for(device) => {
                    group.has_job_for(device) && group.is_ready()
                }
                // Either may be the first to have work again.
                Some(_) => group.has_job_for(device),
                None => true,
            };
            if is_time {
                device.mines_for = Some(group.id);
                group.give_work(device);
            }
        }
    }

    /// Does what is due by the clock. The devices' records must be fresh.
    pub fn tick(&mut self, devices: &mut [DeviceRecord], now: Instant) {
        let retired = self.retired.iter_mut().map(|retired| &mut retired.group);
        let still_mined = retired.filter(|group| group.has_miners(devices));
        for group in self.current.iter_mut().chain(still_mined) {
            group.tick(&mut self.nonces, devices, now);
        }
        self.move_devices(devices);
        self.retired.retain_mut(|retired| {
            if retired.group.has_miners(devices) {
                retired.last_mined = now;
            }
            now < retired.last_mined + LAST_SHARES || retired.group.feed.awaits_verdicts()
        });
    }

    /// Fills in the parts of a snapshot that describe the pools, the jobs and the shares' fates.
    /// It must have the status of each of `devices` already.
    pub fn describe(&mut self, status: &mut Status, devices: &[DeviceRecord], now: Instant) {
        self.tally.describe(status, now);
        for group in &mut self.current {
            let is_member = |name: &Option<String>| name.as_ref() == Some(&group.reference.name);
            let members = status.devices.iter().filter(|device| is_member(&device.group));
            let mut described = GroupStatus {
                name: group.reference.name.clone(),
                hashrate: members.clone().map(|device| device.hashrate).sum(),
                shares: members.map(|device| device.shares).sum(),
                ..GroupStatus::default()
            };
            group.feed.describe(&mut described, &mut status.pools);
            if self.last_connected == Some(group.id) {
                status.carried.last_pool = described.last_pool;
            }
            status.groups.push(described);
        }

        self.describe_moves(status, devices, now);
        status.carried.waiting_blocks =
            self.all().flat_map(|group| group.feed.waiting_blocks()).collect();
        let earlier_groups = self.retired.iter().map(|retired| &retired.group);
        let with_blocks = earlier_groups.filter(|group| !group.feed.waiting_blocks().is_empty());
        status.carried.earlier_groups_with_blocks =
            with_blocks.map(|group| group.reference.clone()).collect();
        status.reloads = self.current[0].reference.generation;
        status.job = status.groups.iter().find_map(|group| group.job.clone());
        let first_known = status.groups.iter().find_map(|group| group.last_pool);
        status.carried.last_pool = status.carried.last_pool.or(first_known);
    }

    /// Shows the devices that have yet to move, and the pools that they mine for meanwhile.
    fn describe_moves(&self, status: &mut Status, devices: &[DeviceRecord], now: Instant) {
        for (described, device) in status.devices.iter_mut().zip(devices) {
            described.carried.mines_for =
                self.get(device.mines_for).map(|group| group.reference.clone());
            described.on_earlier_pool = device.mines_for != device.group;
        }
        for (described, group) in status.groups.iter_mut().zip(&self.current) {
            let Some(earlier) = self.standing_in_for(group, devices) else { continue };
            let Some(job) = earlier.feed.job_status() else { continue };
            let is_member = |device: &&DeviceRecord| device.group == Some(group.id);
            let is_about_to_move =
                devices.iter().filter(is_member).all(|device| group.has_job_for(device));
            if !is_about_to_move && now - group.started >= USUAL_MOVE {
                described.earlier_pool = earlier.feed.address().map(String::from);
            }
            described.job.get_or_insert(job);
        }
    }
}
