//! A rig of simulated cards that can be set, and the ordered log of what was done to them.
//!
//! This is the one place where these tests lift `WARPICK_LOCK_SETTINGS`. It names the stub in the
//! same breath, so the program can reach no real NVML.

use std::fs;
use std::process::Command;

use crate::harness::*;
use crate::stub_driver::Stub;
use crate::stubs;

/// Each knob as the stub names it, with its default.
const KNOBS: [(&str, &str); 7] = [
    ("power-limit", "220000"),
    ("core-lock", "0"),
    ("memory-lock", "0"),
    ("fan0", "0"),
    ("fan1", "0"),
    ("core-offset", "0"),
    ("memory-offset", "0"),
];

pub struct SettableRig {
    pub stub: Stub,
    cards: usize,
}

impl SettableRig {
    pub fn new(cards: usize) -> SettableRig {
        SettableRig::with_driver(cards, stubs::NEWEST_DRIVER)
    }

    pub fn with_driver(cards: usize, version: u32) -> SettableRig {
        let stub = Stub::build().with_mining().with_compiler();
        stub.link("nvml.so", stubs::nvml(version));
        SettableRig { stub, cards }
    }

    /// Adds an AMD card, which cannot be set.
    pub fn with_opencl(self) -> SettableRig {
        SettableRig { stub: self.stub.with_opencl(), ..self }
    }

    pub fn warpick(&self, arguments: &str) -> Command {
        let mut command = self.stub.warpick(&["86:8192"].repeat(self.cards).join(","), arguments);
        command.env("WARPICK_NVML", self.stub.path("nvml.so")).env_remove("WARPICK_LOCK_SETTINGS");
        command
    }

    /// All that the card has been asked to do, in order.
    pub fn calls(&self, card: usize) -> Vec<String> {
        let log = fs::read_to_string(self.stub.path("calls")).unwrap_or_default();
        let prefix = format!("{card} ");
        log.lines().filter_map(|line| line.strip_prefix(&prefix)).map(String::from).collect()
    }

    /// Those calls that were of a setter.
    pub fn sets(&self, card: usize) -> Vec<String> {
        self.calls(card).into_iter().filter(|call| call.contains(' ')).collect()
    }

    pub fn clear_calls(&self) {
        self.stub.set("calls", "");
    }

    /// The knobs that are not at their defaults, as `KNOB VALUE`.
    pub fn changed(&self, card: usize) -> Vec<String> {
        let mut changed = Vec::new();
        for (knob, default) in KNOBS {
            let value = fs::read_to_string(self.stub.path(&format!("{knob}-{card}")));
            if let Some(value) = value.ok().filter(|value| value != default) {
                changed.push(format!("{knob} {value}"));
            }
        }
        changed
    }

    pub fn wait_until_changed(&self, card: usize, expected: &[&str]) {
        let what = || format!("{expected:?} after {:?}", self.calls(card));
        until(what, || (self.changed(card) == expected).then_some(()));
    }

    /// Those that are about one card's settings.
    pub fn state_files(&self) -> Vec<String> {
        let files = fs::read_dir(self.stub.path("state")).into_iter().flatten().flatten();
        let names = files.map(|file| file.file_name().into_string().unwrap());
        names.filter(|name| name.contains("-GPU-")).collect()
    }
}
