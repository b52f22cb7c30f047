//! The flags for a card's power limit, clocks and fan, and how their values are written.
//!
//! Other miners' forms are read too: Rigel's `_`, `X` and `t:[..][..]`, lolMiner's `*`, and
//! T-Rex's `0` and `t:..[..]`. Only a value's form is checked here. Its range is the card's.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use clap::Args;

use super::{List, is_skip};
use crate::overclock::{Fan, FanTarget, Lock, Settings, StateFolder};

/// Far enough below the temperatures at which a card gets its fan back.
const CORE_TARGETS: RangeInclusive<u32> = 30..=82;
const MEMORY_TARGETS: RangeInclusive<u32> = 30..=102;
/// Beyond any card, and small enough to compute with.
const GREATEST: u32 = 100_000;
const GREATEST_PERCENT: u32 = 1000;

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Power, clocks and fans (as for GPUs; _ skips a card; needs root)")]
pub(crate) struct SettingArgs {
    /// Limit the power to this many watts, or to a part of the card's default, such as 70%
    #[arg(long, value_name = "WATTS")]
    pub pl: Option<List<OrSkip<PowerLimit>>>,
    /// Lock the core's clock
    #[arg(long, value_name = "MHZ")]
    pub lock_cclock: Option<List<OrSkip<Lock>>>,
    /// Lock the memory's clock
    #[arg(long, value_name = "MHZ")]
    pub lock_mclock: Option<List<OrSkip<Lock>>>,
    /// Shift the core's clock
    #[arg(long, value_name = "MHZ", allow_hyphen_values = true)]
    pub cclock: Option<List<OrSkip<Offset>>>,
    /// Shift the memory's transfer rate; this is twice Afterburner's figure
    #[arg(long, value_name = "MHZ", allow_hyphen_values = true)]
    pub mclock: Option<List<OrSkip<Offset>>>,
    /// Run the fans at a percentage, such as 70, or have them hold a temperature, such as t:65
    #[arg(long, value_name = "SPEED")]
    pub fan: Option<List<OrSkip<Fan>>>,
    /// Use the settings that `warpick tune` has stored; the flags above override them
    #[arg(long)]
    pub tuned: bool,
}

#[derive(Args, Clone, Debug)]
pub(crate) struct StateArgs {
    /// Where to keep the cards' numbers, their tuned settings and those to undo [default: warpick in the user's state folder]
    #[arg(long, value_name = "DIR", env = "WARPICK_STATE_DIR")]
    pub state_dir: Option<PathBuf>,
}

impl StateArgs {
    pub fn folder(&self) -> StateFolder {
        StateFolder::new(self.state_dir.as_deref())
    }
}

impl SettingArgs {
    /// `below`, with what these flags say of the card at `position` in its place.
    pub(super) fn over(&self, below: Settings, position: usize) -> Settings {
        let watts_below = below.power_limit_watts.map(PowerLimit::Watts);
        let percent_below = below.power_limit_percent.map(PowerLimit::Percent);
        let (watts, percent) = match value_at(&self.pl, position, watts_below.or(percent_below)) {
            Some(PowerLimit::Watts(watts)) => (Some(watts), None),
            Some(PowerLimit::Percent(percent)) => (None, Some(percent)),
            None => (None, None),
        };
        let offset = |list, below: Option<i32>| {
            value_at(list, position, below.map(Offset)).map(|offset| offset.0)
        };
        Settings {
            power_limit_watts: watts,
            power_limit_percent: percent,
            core_lock: value_at(&self.lock_cclock, position, below.core_lock),
            memory_lock: value_at(&self.lock_mclock, position, below.memory_lock),
            core_offset_mhz: offset(&self.cclock, below.core_offset_mhz),
            memory_offset_mhz: offset(&self.mclock, below.memory_offset_mhz),
            fan: value_at(&self.fan, position, below.fan),
        }
    }
}

fn value_at<T: Copy>(
    list: &Option<List<OrSkip<T>>>,
    position: usize,
    default: Option<T>,
) -> Option<T> {
    list.as_ref().map_or(default, |list| list.nth(position).0)
}

/// One card's value, or `None` to leave that card alone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct OrSkip<T>(Option<T>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum PowerLimit {
    Watts(u32),
    /// Of the card's default limit.
    Percent(u32),
}

/// In MHz.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Offset(pub i32);

/// The value of a card setting.
pub(crate) trait SettingValue: Sized {
    /// `text` is in lower case. `None` skips the card.
    fn read(text: &str) -> Result<Option<Self>, String>;
}

impl<T: SettingValue> FromStr for OrSkip<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if is_skip(text) {
            return Ok(OrSkip(None));
        }
        let value = T::read(&text.to_lowercase());
        value.map(OrSkip).map_err(|wanted| format!("write {wanted}, or _ to skip a card"))
    }
}

/// A whole number, which may be followed by its unit. Zero is `None`.
fn unless_zero(text: &str, unit: &str, most: u32, wanted: &str) -> Result<Option<u32>, String> {
    match text.trim_end_matches(unit).parse() {
        Ok(0) => Ok(None),
        Ok(number) if number <= most => Ok(Some(number)),
        _ => Err(wanted.into()),
    }
}

impl SettingValue for PowerLimit {
    fn read(text: &str) -> Result<Option<PowerLimit>, String> {
        let wanted = "whole watts such as 150, or a whole percentage such as 70%";
        if text.ends_with('%') {
            return Ok(unless_zero(text, "%", GREATEST_PERCENT, wanted)?.map(PowerLimit::Percent));
        }
        Ok(unless_zero(text, "w", GREATEST, wanted)?.map(PowerLimit::Watts))
    }
}

impl SettingValue for Lock {
    fn read(text: &str) -> Result<Option<Lock>, String> {
        if text == "x" {
            return Ok(Some(Lock::Off));
        }
        Ok(unless_zero(text, "mhz", GREATEST, "a clock in whole MHz such as 1200")?.map(Lock::Mhz))
    }
}

impl SettingValue for Offset {
    fn read(text: &str) -> Result<Option<Offset>, String> {
        match text.trim_end_matches("mhz").parse::<i32>() {
            Ok(mhz) if mhz.unsigned_abs() <= GREATEST => Ok(Some(Offset(mhz))),
            _ => Err("an offset in whole MHz such as 150 or -200".into()),
        }
    }
}

impl SettingValue for Fan {
    fn read(text: &str) -> Result<Option<Fan>, String> {
        let wanted = "a percentage such as 70, or a temperature such as t:65 or t:65[40-90]";
        if text == "x" {
            return Ok(Some(Fan::Automatic));
        }
        let Some((sensor, rest)) = text.split_once(':') else {
            return Ok(unless_zero(text, "%", 100, wanted)?.map(Fan::Percent));
        };
        let target = read_fan_target(sensor, rest).ok_or(wanted)?;
        check_fan_target(target)?;
        Ok(Some(Fan::Hold(target)))
    }
}

/// After `t:`, either `CORE` or `[CORE;MEMORY]`; after `tm:`, `MEMORY`. Then the speeds may follow,
/// as `[LEAST-MOST]` or `[FIRST;LEAST-MOST]`. In the brackets, `_` is no value.
fn read_fan_target(sensor: &str, text: &str) -> Option<FanTarget> {
    let mut parts = text.split(['[', ']']).filter(|part| !part.is_empty());
    let temperatures = parts.next()?;
    let (core, memory) = match sensor {
        "t" => temperatures.split_once(';').unwrap_or((temperatures, "_")),
        "tm" => ("_", temperatures),
        _ => return None,
    };
    let speeds = parts.next().unwrap_or("_");
    let (first, range) = speeds.split_once(';').unwrap_or(("_", speeds));
    let (least, most) = if range == "_" { ("_", "_") } else { range.split_once('-')? };
    let surplus = parts.next();
    if surplus.is_some() || (core == "_" && memory == "_") {
        return None;
    }

    let number = |text: &str| if text == "_" { Some(None) } else { text.parse().ok().map(Some) };
    Some(FanTarget {
        core_celsius: number(core)?,
        memory_celsius: number(memory)?,
        first_percent: number(first)?,
        least_percent: number(least)?,
        most_percent: number(most)?,
    })
}

fn check_fan_target(target: FanTarget) -> Result<(), String> {
    let parts = [
        ("core", target.core_celsius, CORE_TARGETS),
        ("memory", target.memory_celsius, MEMORY_TARGETS),
    ];
    for (part, celsius, range) in parts {
        if celsius.is_some_and(|celsius| !range.contains(&celsius)) {
            let (least, most) = range.into_inner();
            return Err(format!("a temperature from {least} to {most} C for the {part}"));
        }
    }
    let most = target.most_percent.unwrap_or(100);
    if most > 100 || target.least_percent > Some(most) || target.first_percent > Some(100) {
        return Err("speeds up to 100 percent, the least first, as in t:65[40-90]".into());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Config, DeviceName};
    use crate::overclock::Plan;

    fn plans(arguments: &str) -> Result<[Plan; 3], String> {
        let line = format!("-a kawpow -o pool.example:1 -u W {arguments}");
        let words: Vec<_> = line.split_whitespace().collect();
        let config = Config::from_arguments(&words).map_err(|error| error.0)?;
        Ok([0, 1, 2].map(|card| {
            config.gpus.plan(
                card,
                |cards| cards.names == [DeviceName::Index(card)],
                &Plan::default(),
            )
        }))
    }

    fn usual(arguments: &str) -> [String; 3] {
        plans(arguments).unwrap().map(|plan| plan.usual.to_string())
    }

    #[test]
    fn lists_skip_cards_as_in_rigel_lolminer_and_t_rex() {
        let none = "its own settings";
        assert_eq!(usual(""), [none; 3]);
        assert_eq!(usual("--pl _,150W,70%"), [none, "power limit 150 W", "power limit 70%"]);
        assert_eq!(usual("--cclk 1200,*,X"), ["core lock 1200 MHz", none, "no core lock"]);
        assert_eq!(usual("--pl 0 --mclk 0,810,0 --fan 0"), [none, "memory lock 810 MHz", none]);
        assert_eq!(
            usual("--cclock -200,0,_ --moff _,_,+2000"),
            [
                "core offset -200 MHz",
                "core offset +0 MHz",
                "memory offset +2000 MHz (Afterburner's +1000)"
            ]
        );
        assert_eq!(
            usual("--fan-control 70%,tm:90,x"),
            ["fan 70%", "fan holding the memory at 90 C", "fan automatic"]
        );
    }

    #[test]
    fn a_fan_s_target_is_read_in_each_miner_s_form() {
        let cases = [
            ("t:67", [Some(67), None, None, None, None]),
            ("T:67[45-100]", [Some(67), None, None, Some(45), Some(100)]),
            ("t:[65;90][50;20-95]", [Some(65), Some(90), Some(50), Some(20), Some(95)]),
            ("t:[_;90][_;_-80]", [None, Some(90), None, None, Some(80)]),
            ("t:[60;_]", [Some(60), None, None, None, None]),
        ];
        for (text, expected) in cases {
            let Ok(OrSkip(Some(Fan::Hold(target)))) = text.parse() else { panic!("{text}") };
            let FanTarget { first_percent, least_percent, most_percent, .. } = target;
            let speeds = [first_percent, least_percent, most_percent];
            assert_eq!([target.core_celsius, target.memory_celsius], expected[..2], "{text}");
            assert_eq!(speeds, expected[2..], "{text}");
        }
    }

    #[test]
    fn a_value_of_the_wrong_form_says_what_to_write() {
        let cases = [
            ("--pl 70.5%", "a whole percentage"),
            ("--pl 4294968", "whole watts"),
            ("--lock-cclock 1.2", "whole MHz"),
            ("--mclock fast", "an offset"),
            ("--fan 101", "a percentage"),
            ("--fan t:", "a percentage"),
            ("--fan t:[_;_]", "a percentage"),
            ("--fan t:60[40]", "a percentage"),
            ("--fan t:95", "from 30 to 82 C for the core"),
            ("--fan t:60[90-40]", "the least first"),
        ];
        for (arguments, expected) in cases {
            let error = plans(arguments).unwrap_err();
            assert!(error.contains(expected), "{arguments}: {error}");
        }
    }

    fn plans_of_file(text: &str, more: &str) -> Result<[Plan; 3], String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        plans(&format!("-c {} {more}", file.path().display()))
    }

    #[test]
    fn the_most_particular_table_counts_and_a_flag_overrides_all() {
        let text = "pl = 100\n\
            [[gpus]]\ndevice = 1\nalgo = 'etchash'\npl = 130\n\
            [[gpus]]\ndevice = 1\npl = 110\n\
            [[gpus]]\ndevice = 2\npl = '_'\n\
            [[gpus]]\nalgo = 'ETCHASH'\npl = 120\n";
        let watts = |more, algorithm: &str| {
            let plans = plans_of_file(text, more).unwrap();
            plans.map(|plan| plan.settings(algorithm.parse().ok()).power_limit_watts)
        };
        assert_eq!(watts("", "kawpow"), [Some(100), Some(110), None]);
        assert_eq!(watts("", "etchash"), [Some(120), Some(130), None]);
        assert_eq!(watts("--pl 90", "etchash"), [Some(90); 3]);

        let error = plans_of_file("[[gpus]]\nalgo = 'etchash'\nintensity = 50\n", "").unwrap_err();
        assert!(error.contains("intensity cannot differ by algorithm"), "{error}");
    }
}
