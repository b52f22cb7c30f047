//! Which cards mine for which list of pools.
//!
//! Each `[[groups]]` table chooses its cards. The pools outside those tables are a group too, which
//! has every other card. So a configuration with no such table has one group.
//!
//! Groups that go by model or memory are for many rigs, and may overlap on some. There a card is in
//! the first that fits it, unless another names it by number or address.

use std::ops::Range;

use super::keys::{GROUP, PLACE};
use super::layer::Layer;
use super::layers::Layers;
use super::{CardChoice, ConfigError, DeviceName, GroupTable, List};
use crate::device::Identity;

/// The name of the group whose pools are in no `[[groups]]` table.
pub(super) const MAIN: &str = "main";

/// One list of pools, and the cards that mine for it.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    /// The name is safe to print, and no other group has it.
    pub name: String,
    /// `None` is every card that no other group has.
    pub cards: Option<CardChoice>,
    /// Whether it may be meant for other rigs. Its pools are then left alone while it has no card.
    pub is_optional: bool,
    /// Where in a file its table stands, or its first pool.
    pub place: Option<String>,
    /// The group's part of the configuration's pools. Never empty.
    pub pools: Range<usize>,
}

/// The groups of the devices in use.
#[derive(Debug, PartialEq)]
pub(crate) struct Membership {
    /// For each device, the place of its group. A device with none is idle.
    pub groups: Vec<Option<usize>>,
    pub warnings: Vec<String>,
}

impl Group {
    /// The group of the first so many pools, for a configuration that has no other.
    pub fn main(pools: usize) -> Group {
        Group { name: MAIN.into(), cards: None, is_optional: false, place: None, pools: 0..pools }
    }

    /// The devices that it names, whether or not it also goes by their kind.
    pub fn names(&self) -> &[DeviceName] {
        self.cards.as_ref().map_or(&[], |cards| &cards.names)
    }

    fn is_by_kind(&self) -> bool {
        self.cards.as_ref().is_some_and(CardChoice::is_by_kind)
    }
}

/// `layers` are complete, and each group's pools stand together in them.
pub(super) fn build(layers: &Layers) -> Result<Vec<Group>, ConfigError> {
    let mut groups: Vec<Group> = Vec::new();
    for pools in layers.pools.chunk_by(|a, b| a.get(GROUP) == b.get(GROUP)) {
        let start = groups.last().map_or(0, |before| before.pools.end);
        let Some(table) = layers.group_of(&pools[0]) else {
            let place = pools[0].get(PLACE).map(String::from);
            groups.push(Group { place, ..Group::main(pools.len()) });
            continue;
        };
        let GroupTable { name, devices, kind } = table.build()?;
        groups.push(Group {
            name: name.unwrap_or_default(),
            is_optional: kind.is_given(),
            cards: CardChoice::new(devices.map_or(Vec::new(), |list| list.0), kind),
            place: table.get(PLACE).map(String::from),
            pools: start..start + pools.len(),
        });
    }

    // On some rigs, such groups leave no card for the main one.
    let has_any_by_kind = groups.iter().any(Group::is_by_kind);
    if let Some(main) = groups.iter_mut().find(|group| group.cards.is_none()) {
        main.is_optional = has_any_by_kind;
    }
    Ok(groups)
}

/// The cards that are a group's by their names alone.
pub(super) fn cards_named_by(table: &Layer) -> Vec<DeviceName> {
    match table.build() {
        Ok(GroupTable { devices: Some(list), kind, .. }) if !kind.is_given() => list.0,
        _ => Vec::new(),
    }
}

/// Every card that the groups name, if no group is open to any other. The list is sorted, so that
/// it stays the same when a card moves to another group.
pub(crate) fn all_devices(groups: &[Group]) -> Option<List<DeviceName>> {
    let mut names = Vec::new();
    for group in groups {
        if group.names().is_empty() {
            return None;
        }
        names.extend_from_slice(group.names());
    }
    names.sort_by_key(|name| match name {
        DeviceName::Index(index) => (*index, String::new()),
        other => (usize::MAX, other.to_string()),
    });
    Some(List(names))
}

/// What to say of a card that two groups name.
pub(super) fn in_two(card: &str, first: &str, second: &str) -> String {
    format!("{card} is in the groups {first} and {second}; take it out of one")
}

impl Membership {
    /// `cards` are the devices in use, and `is_named` recognises the one at a position.
    pub fn of(
        groups: &[Group],
        cards: &[&Identity],
        is_named: impl Fn(usize, DeviceName) -> bool,
    ) -> Result<Membership, ConfigError> {
        let Membership { groups: mut members, mut warnings } =
            Membership::by_name(groups, cards, &is_named)?;
        let main = groups.iter().position(|group| group.cards.is_none());
        for (at, (member, card)) in members.iter_mut().zip(cards).enumerate() {
            *member = group_of(card, *member, groups, |name| is_named(at, name)).or(main);
            if member.is_none() {
                let label = &card.label;
                warnings.push(format!("{label} is in no group, so it is idle; add it to one"));
            }
        }
        if main.is_some_and(|place| !groups[place].is_optional) && !members.contains(&main) {
            warnings.push("every card is in a group, so none mines for the [[pools]]".into());
        }
        Ok(Membership { groups: members, warnings })
    }

    /// As far as the groups go that only name their cards.
    fn by_name(
        groups: &[Group],
        cards: &[&Identity],
        is_named: impl Fn(usize, DeviceName) -> bool,
    ) -> Result<Membership, ConfigError> {
        let mut members: Vec<Option<usize>> = vec![None; cards.len()];
        let mut warnings = Vec::new();
        for (place, group) in groups.iter().enumerate().filter(|(_, group)| !group.is_by_kind()) {
            for &name in group.names() {
                let named = positions_named(name, &members, &is_named);
                if named.is_empty() {
                    warnings.push(format!(
                        "group {} names device {name}, which is not in use; \
                         check `devices`, and see `warpick devices`",
                        group.name
                    ));
                }
                for at in named {
                    if let Some(other) = members[at].filter(|other| *other != place) {
                        let message = in_two(&cards[at].label, &groups[other].name, &group.name);
                        return Err(ConfigError(message));
                    }
                    members[at] = Some(place);
                }
            }
        }
        Ok(Membership { groups: members, warnings })
    }
}

/// The place of a card's group, if any has it. `by_name` is the one that only names it.
fn group_of(
    card: &Identity,
    by_name: Option<usize>,
    groups: &[Group],
    is_named: impl Fn(DeviceName) -> bool,
) -> Option<usize> {
    let has_card = |place: &usize| match &groups[*place].cards {
        Some(cards) if cards.is_by_kind() => cards.includes(card, &is_named),
        _ => by_name == Some(*place),
    };
    let singles_it_out = |place: &usize| {
        groups[*place].names().iter().any(|name| name.is_single() && is_named(*name))
    };
    let mut fitting = (0..groups.len()).filter(has_card);
    fitting.clone().find(singles_it_out).or_else(|| fitting.next())
}

/// The devices that a name in a group stands for. `members` has the groups that they have so far.
fn positions_named(
    name: DeviceName,
    members: &[Option<usize>],
    is_named: impl Fn(usize, DeviceName) -> bool,
) -> Vec<usize> {
    let named = (0..members.len()).filter(|at| is_named(*at, name));
    if name == DeviceName::Cpu {
        // Each mention of the CPU is a device of its own.
        return named.filter(|at| members[*at].is_none()).take(1).collect();
    }
    named.collect()
}
