//! `[[groups]]` tables, through to the group of each card.

use super::{pools, with_file};
use crate::config::{Config, DeviceName, Membership, all_devices};
use crate::device::Identity;

pub(super) const TWO_GROUPS: &str = "worker = 'r'\n\
    [[groups]]\nname = 'small'\ndevices = [2, 0]\ncoin = 'FIRO'\nuser = 'F'\n\
    [[groups.pools]]\nurl = 'a:1'\npass = 'secret'\n\
    [[groups.pools]]\nurl = 'tcp://G@b:1'\n\
    [[groups]]\ndevices = 1\nalgo = 'octopus'\nurl = 'tcp://cfx:aa@c:1'\n";

/// For a rig of so many numbered cards, of which the last has the PCI address 09:00.0.
fn membership(config: &Config, cards: usize) -> Result<Membership, String> {
    let rig: Vec<_> = (0..cards).map(|index| Identity::labelled(format!("GPU{index}"))).collect();
    let is_named = |at: usize, name: DeviceName| {
        name == DeviceName::Index(at) || (at + 1 == cards && Ok(name) == "09:00.0".parse())
    };
    Membership::of(&config.groups, &Vec::from_iter(&rig), is_named).map_err(|error| error.0)
}

#[test]
fn each_group_has_its_own_pools_defaults_and_cards() {
    let expected = ["firopow a F.r secret", "firopow b G.r x", "octopus c cfx:aa.r x"];
    assert_eq!(pools(with_file(TWO_GROUPS, &[])), expected);

    let config = with_file(TWO_GROUPS, &[]).unwrap();
    let groups: Vec<_> =
        config.groups.iter().map(|group| (group.name.as_str(), group.pools.clone())).collect();
    assert_eq!(groups, [("small", 0..2), ("2", 2..3)]);
    assert_eq!(all_devices(&config.groups).unwrap().0, [0, 1, 2].map(DeviceName::Index));
    let groups = vec![Some(0), Some(1), Some(0)];
    assert_eq!(membership(&config, 3), Ok(Membership { groups, warnings: Vec::new() }));

    assert!(!config.shown.contains("secret"));
    assert_eq!(with_file(config.shown.replace("***", "secret"), &[]).unwrap().shown, config.shown);
    let in_capitals = TWO_GROUPS.replace("groups", "Groups").replace("pools", "POOLS");
    assert_eq!(with_file(in_capitals, &[]).unwrap().shown, config.shown);
}

#[test]
fn the_pools_outside_the_groups_have_every_other_card() {
    let file = format!("{TWO_GROUPS}[[pools]]\nurl = 'd:1'\nalgo = 'kawpow'\nuser = 'R'");
    let config = with_file(file, &[]).unwrap();
    assert_eq!(all_devices(&config.groups), None);
    assert_eq!(config.groups[0].name, "main");
    assert_eq!(membership(&config, 4).unwrap().groups, [Some(1), Some(2), Some(1), Some(0)]);
    assert!(membership(&config, 3).unwrap().warnings[0].contains("none mines for the [[pools]]"));
}

#[test]
fn a_card_that_is_missing_or_left_over_gets_a_warning() {
    let config = with_file(TWO_GROUPS, &[]).unwrap();
    assert!(membership(&config, 2).unwrap().warnings[0].contains("small names device 2"));
    let with_spare = membership(&config, 4).unwrap();
    assert_eq!(with_spare.groups[3], None);
    assert!(with_spare.warnings[0].contains("GPU3 is in no group"));
}

#[test]
fn a_pool_on_the_command_line_takes_the_place_of_all_groups() {
    assert_eq!(pools(with_file(TWO_GROUPS, &["-o", "d:1"])), ["firopow d F.r x"]);
    let config = with_file(TWO_GROUPS, &["-o", "d:1"]).unwrap();
    assert_eq!(config.groups.len(), 1);
    assert!(config.warnings[0].contains("every group's pools"));
}

#[test]
fn a_mistake_in_a_group_is_named_with_its_place() {
    let cases = [
        ("devices = 1", "devices = 0", "FILE:12:1: device 0 is in the groups small and 2"),
        ("devices = 1", "", "FILE:12:1: this table has no devices"),
        ("devices = 1", "devices = 1\nname = 'small'", "FILE:12:1: two groups are named small"),
        ("[[groups.pools]]", "[[pools]]", "FILE:2:1: this group has no pool; add a table"),
        ("user = 'F'", "", "FILE:7:1: stratum+tcp://a:1: no login is given"),
        (
            "pass = 'secret'",
            "devices = 0",
            "FILE:9:1: unknown key \"devices\"; for some cards to have",
        ),
        ("'small'", r#""a\nb""#, "FILE:3:8: name: write 1 to 32 characters"),
        ("user = 'F'", "tui = true", "FILE:6:1: unknown key \"tui\"; move it above"),
    ];
    for (right, wrong, expected) in cases {
        let error = with_file(TWO_GROUPS.replace(right, wrong), &[]).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
    let by_address = with_file(TWO_GROUPS.replace("devices = 1", "devices = '09:00.0'"), &[]);
    let error = membership(&by_address.unwrap(), 3).unwrap_err();
    assert!(error.starts_with("GPU2 is in the groups small and 2"), "{error}");
}
