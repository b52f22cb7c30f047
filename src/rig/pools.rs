//! From a configuration's groups to a farm's: it starts a client for each list of pools.
//!
//! A pool that was in an earlier list keeps its dialect, and stays preferred if the user preferred
//! it. A group that may be meant for other rigs gets no client until it has a card on this one.

use std::sync::Arc;

use super::DeviceOrder;
use crate::config::{Config, ConfigError, Files, Group};
use crate::farm::{GroupSetup, GroupStatus, GroupUpdate, PoolStatus, Status};
use crate::stratum::{Client, Dial, Options, Pool};

/// A configuration, and how many reloads have led to it.
pub(crate) struct Generation {
    pub number: u64,
    pub config: Config,
    /// Those of its groups that the farm has, in the same order.
    pub groups: Vec<Group>,
}

/// A group's pools as a status shows them before any has been tried.
pub(super) fn describe(group: &str, pools: &[Pool]) -> Vec<PoolStatus> {
    let describe = |pool: &Pool| PoolStatus {
        url: pool.url.to_string(),
        group: group.into(),
        algorithm: pool.algorithm.name().into(),
        worker: pool.worker_name(),
        ..PoolStatus::default()
    };
    pools.iter().map(describe).collect()
}

/// The status to show until a farm has published its own.
pub(crate) fn first_status(config: &Config) -> Status {
    let mut status = Status::of_this_build();
    for group in &config.groups {
        status.pools.extend(describe(&group.name, config.pools_of(group)));
        status.groups.push(GroupStatus { name: group.name.clone(), ..GroupStatus::default() });
    }
    status
}

impl Generation {
    /// With the groups that are needed whatever the cards are.
    pub fn new(number: u64, config: Config) -> Generation {
        let groups = config.groups.iter().filter(|group| !group.is_optional).cloned().collect();
        Generation { number, config, groups }
    }

    /// The same command line, over the files of another reload.
    pub fn with_files(&self, number: u64, files: Files) -> Result<Generation, ConfigError> {
        Ok(Generation::new(number, self.config.with_files(files)?))
    }

    /// Takes on each group that has a card. The orders then give the places among `self.groups`.
    pub fn follow(&mut self, orders: &mut [DeviceOrder]) {
        let all = &self.config.groups;
        let has_card = |place: usize| orders.iter().any(|order| order.group == Some(place));
        let is_needed = |place: &usize| !all[*place].is_optional || has_card(*place);
        let mut places: Vec<_> = (0..all.len()).filter(is_needed).collect();
        if places.is_empty() {
            // A farm has at least one.
            places.push(0);
        }

        self.groups = places.iter().map(|place| all[*place].clone()).collect();
        for order in orders {
            order.group = places.iter().position(|place| Some(*place) == order.group);
        }
    }

    /// One for each group. Those that are `connected` already stay so. `earlier` is the last status
    /// of the process before this one.
    pub fn connect_all(
        &self,
        mut connected: Vec<GroupSetup>,
        earlier: &Status,
        network: &Arc<dyn Dial>,
    ) -> Vec<GroupSetup> {
        let setup_for = |group: &Group| {
            let is_it =
                |setup: &GroupSetup| setup.generation == self.number && setup.name == group.name;
            match connected.iter().position(is_it) {
                Some(place) => connected.swap_remove(place),
                None => self.connect(group, earlier, network),
            }
        };
        self.groups.iter().map(setup_for).collect()
    }

    /// What a farm needs to go from `before` to this. `latest` is its last status.
    pub fn updates_since(
        &self,
        before: &Generation,
        latest: &Status,
        network: &Arc<dyn Dial>,
    ) -> Vec<GroupUpdate> {
        let update = |group: &Group| {
            let is_in_farm = before.groups.iter().any(|own| own.name == group.name);
            if is_in_farm && self.config.keeps_pools(group, &before.config) {
                GroupUpdate::Keep(group.name.clone())
            } else {
                GroupUpdate::Start(self.connect(group, latest, network))
            }
        };
        self.groups.iter().map(update).collect()
    }

    pub fn connect(&self, group: &Group, earlier: &Status, network: &Arc<dyn Dial>) -> GroupSetup {
        let mut pools = self.config.pools_of(group).to_vec();
        let described = describe(&group.name, &pools);
        let places = earlier.places_of(&described);
        for (pool, place) in pools.iter_mut().zip(&places) {
            let dialect = place.and_then(|place| earlier.pools[place].dialect.as_ref());
            pool.last_dialect = dialect.and_then(|name| name.parse().ok());
        }

        let usual = self.config.client_options();
        let options = Options {
            preferred: places
                .iter()
                .position(|place| place.is_some_and(|place| was_preferred(earlier, place))),
            has_logged_in: usual.has_logged_in || earlier.carried.last_pool.is_some(),
            ..usual
        };
        let client = Client::start_with(pools, options, network.clone());
        GroupSetup { name: group.name.clone(), generation: self.number, client, pools: described }
    }
}

/// The top of a list is its first choice without being preferred, and a new list has its own top.
fn was_preferred(status: &Status, place: usize) -> bool {
    let pool = &status.pools[place];
    pool.first_choice && status.pools[..place].iter().any(|other| other.group == pool.group)
}
