//! What a configuration would come to on the cards that are here, and which line says so.
//!
//! It makes the checks and the assignments of a first start, and opens and sets no card. So a value
//! that is out of a card's range is found only by a real start or a reload.

use serde::Serialize;

use super::found::{Device, FoundCards};
use super::in_use::{CardsInUse, ListOrder};
use super::orders::Assignment;
use super::{Wishes, device_names};
use crate::config::{CardChoice, Config, Group, WrittenSetting};
use crate::failure::Failure;
use crate::pow::Algorithm;
use crate::state_folder::StateFolder;

/// What one device in use would get. Its JSON form is in `warpick devices --json`.
#[derive(Serialize)]
pub(crate) struct Preview {
    #[serde(skip)]
    pub device: Device,
    pub group: Option<GroupPreview>,
    pub settings: Vec<SettingPreview>,
}

/// A group, with its first pool.
#[derive(Serialize)]
pub(crate) struct GroupPreview {
    pub name: String,
    pub algorithm: &'static str,
    pub url: String,
    pub worker: Option<String>,
    /// `PATH:LINE`
    pub from: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct SettingPreview {
    pub key: String,
    pub value: String,
    /// For a value that holds only while a backup pool's algorithm is mined.
    pub only_for: Option<&'static str>,
    pub from: Option<String>,
}

/// One for each device that would be in use. It blocks.
pub(crate) fn preview(
    config: &Config,
    found: &FoundCards,
    folder: &StateFolder,
) -> Result<Vec<Preview>, Failure> {
    let in_use = CardsInUse::choose(found, device_names(config).as_deref());
    let mut wishes = Wishes::of(config);
    if config.pools.is_empty() {
        // Pools on the command line are for every card.
        wishes.groups = vec![Group::main(0)];
    }
    wishes.check(found, &in_use, folder)?;

    let lists = ListOrder::new(found, &config.gpus);
    let mut previews = Vec::new();
    for assignment in wishes.assign(found, &in_use, &[], folder)? {
        let device = assignment.order.device.clone();
        let group = assignment.order.group.and_then(|place| config.groups.get(place));
        let position = lists.place_of(&device, &in_use).unwrap_or_default();
        let card = Card { config, found, assignment, position };
        let settings = card.settings_for(group);
        let group = group.map(|group| GroupPreview::of(group, config));
        previews.push(Preview { device, group, settings });
    }
    Ok(previews)
}

impl GroupPreview {
    fn of(group: &Group, config: &Config) -> GroupPreview {
        let pool = &config.pools_of(group)[0];
        GroupPreview {
            name: group.name.clone(),
            algorithm: pool.algorithm.name(),
            url: pool.url.to_string(),
            worker: pool.worker_name(),
            from: group.place.as_deref().map(without_column),
        }
    }
}

/// One device, with all that decides its settings.
struct Card<'a> {
    config: &'a Config,
    found: &'a FoundCards,
    assignment: Assignment,
    /// Its place in the lists.
    position: usize,
}

impl Card<'_> {
    /// Those for the group's first pool, and then whatever differs for a backup's algorithm.
    fn settings_for(&self, group: Option<&Group>) -> Vec<SettingPreview> {
        let mut algorithms = Vec::new();
        for pool in group.map_or(&[][..], |group| self.config.pools_of(group)) {
            if !algorithms.contains(&pool.algorithm) {
                algorithms.push(pool.algorithm);
            }
        }

        let usual = self.written_on(algorithms.first().copied());
        let mut settings: Vec<_> = usual.iter().map(|setting| shown(setting, None)).collect();
        for &backup in algorithms.iter().skip(1) {
            let written = self.written_on(Some(backup));
            let differing = written.iter().filter(|setting| !usual.contains(setting));
            settings.extend(differing.map(|setting| shown(setting, Some(backup))));
        }
        settings
    }

    fn written_on(&self, algorithm: Option<Algorithm>) -> Vec<WrittenSetting> {
        let Assignment { order, plan } = &self.assignment;
        let is_chosen = |choice: &CardChoice| self.found.is_chosen(&order.device, choice);
        let mut written = self.config.gpus.written_for(self.position, is_chosen, algorithm);
        let tuned = written.iter_mut().find(|setting| setting.key == "tuned");
        if let Some(tuned) = tuned.filter(|_| self.config.gpus.is_tuned()) {
            tuned.value = format!("true, which comes to {}", plan.settings(algorithm));
        }
        written
    }
}

fn shown(setting: &WrittenSetting, only_for: Option<Algorithm>) -> SettingPreview {
    SettingPreview {
        key: setting.key.clone(),
        value: setting.value.clone(),
        only_for: only_for.map(Algorithm::name),
        from: setting.place.as_deref().map(without_column),
    }
}

fn without_column(place: &str) -> String {
    place.rsplit_once(':').map_or(place, |(line, _)| line).into()
}
