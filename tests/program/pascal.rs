//! Checks in Pascal's machine code that a warp is whole wherever its lanes exchange words.
//!
//! From Volta on, a shuffle waits for the lanes that it names. On Pascal it does not: lanes that
//! have parted meet again only where the compiler says so, and a shuffle before that reads lanes
//! that are not there. The compiler opens each stretch in which lanes may part with `SSY` or
//! `PBK`, which names the meeting place, and each lane goes there with `SYNC` or `BRK`. So this
//! follows every path through a kernel, and objects to an exchange inside such a stretch, once a
//! branch there may have parted the lanes.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use crate::machine_code::{Instruction, Listing};
use crate::patching_nvrtc::PatchingNvrtc;
use crate::spills::*;

/// Where a lane is, on one path through a kernel.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Lane<'a> {
    place: usize,
    /// The innermost is last.
    stretches: Vec<Stretch<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Stretch<'a> {
    opener: &'a str,
    meeting_place: usize,
    /// The compiler may open a stretch long before its first branch.
    has_branched: bool,
}

impl Instruction {
    /// A vote on `true` asks which lanes are there, and so is meant for a part of a warp.
    fn counts_the_lanes_present(&self) -> bool {
        self.opcode == "VOTE" && self.text.contains(", PT, PT")
    }
}

impl Listing {
    /// The compiler joins the atomic additions of several lanes into one: it counts the lanes
    /// present, adds once, and shuffles the sum to them. That is right for any part of a warp.
    fn joined_atomics(&self) -> HashSet<usize> {
        let mut parts = HashSet::new();
        let mut has_counted = false;
        let mut has_added = false;
        for (place, instruction) in self.instructions.iter().enumerate() {
            if instruction.counts_the_lanes_present() {
                parts.insert(place);
                has_counted = true;
            } else if instruction.opcode == "ATOM" {
                has_added = has_counted;
            } else if instruction.opcode == "SHFL" {
                if has_added {
                    parts.insert(place);
                }
                has_counted = false;
                has_added = false;
            }
        }
        parts
    }

    /// The places that a lane can reach while it is waited for at a meeting place.
    fn reached_apart(&self) -> BTreeSet<usize> {
        let mut seen = HashSet::new();
        let mut to_follow = vec![Lane { place: 0, stretches: Vec::new() }];
        while let Some(lane) = to_follow.pop() {
            let is_new = seen.insert(lane.clone());
            if !is_new {
                continue;
            }
            let Lane { place, mut stretches } = lane;
            let instruction = &self.instructions[place];
            if instruction.is_conditional {
                let is_branch =
                    matches!(instruction.opcode.as_str(), "BRA" | "SYNC" | "BRK" | "EXIT");
                for stretch in &mut stretches {
                    stretch.has_branched |= is_branch;
                }
                to_follow.push(Lane { place: place + 1, stretches: stretches.clone() });
            }
            let target = || self.labels[instruction.target.as_ref().unwrap()];
            let next = match instruction.opcode.as_str() {
                "EXIT" => continue,
                "BRA" => target(),
                opener @ ("SSY" | "PBK") => {
                    stretches.push(Stretch {
                        opener,
                        meeting_place: target(),
                        has_branched: false,
                    });
                    place + 1
                }
                closer @ ("SYNC" | "BRK") => {
                    let opener = if closer == "SYNC" { "SSY" } else { "PBK" };
                    let depth =
                        stretches.iter().rposition(|stretch| stretch.opener == opener).unwrap();
                    stretches.split_off(depth)[0].meeting_place
                }
                "BRX" | "JMP" | "JMX" | "CAL" | "JCAL" | "RET" | "PCNT" | "CONT" => {
                    panic!("this check cannot follow {}", instruction.text)
                }
                _ => place + 1,
            };
            to_follow.push(Lane { place: next, stretches });
        }
        seen.retain(|lane| lane.stretches.iter().any(|stretch| stretch.has_branched));
        seen.into_iter().map(|lane| lane.place).collect()
    }

    /// The shuffles, votes and barriers that a part of a warp can reach without the rest.
    fn exchanges_in_a_parted_warp(&self) -> Vec<&str> {
        let exempt = self.joined_atomics();
        let mut exchanges = Vec::new();
        for place in self.reached_apart() {
            let instruction = &self.instructions[place];
            let is_exchange = matches!(instruction.opcode.as_str(), "SHFL" | "VOTE" | "BAR");
            if is_exchange && !exempt.contains(&place) {
                exchanges.push(instruction.text.as_str());
            }
        }
        exchanges
    }
}

/// The flags that have `warpick kernel` write its machine code into `folder`.
fn emitting_into(folder: &Path) -> String {
    format!("--emit cubin --out {}", folder.display())
}

/// Returns each file of machine code in `folder`, with the exchanges that are at fault.
fn check(folder: &Path) -> Vec<(String, Vec<String>)> {
    let mut kernels: Vec<(String, Vec<String>)> = Vec::new();
    for file in folder.read_dir().unwrap().flatten() {
        let listing = Listing::of(&file.path());
        let name = file.file_name().to_string_lossy().into_owned();
        // The stub of NVRTC has emptied it.
        if listing.instructions.is_empty() && !name.contains("search") {
            continue;
        }
        let shuffles = listing.instructions.iter().any(|instruction| instruction.opcode == "SHFL");
        assert!(shuffles || !name.contains("search"), "{name} was not understood");
        let faults = listing.exchanges_in_a_parted_warp().into_iter().map(String::from);
        kernels.push((name, faults.collect()));
    }
    assert!(kernels.iter().any(|(name, _)| name.contains("search")));
    kernels
}

fn assert_no_fault(folder: &Path, build: &str) {
    let mut kernels = check(folder);
    kernels.retain(|(_, faults)| !faults.is_empty());
    assert!(kernels.is_empty(), "{build}: {kernels:#?}");
}

#[test]
#[ignore = "needs nvdisasm 12.9; .ci/run installs it"]
fn no_kernel_spills_or_exchanges_words_in_a_parted_warp() {
    for (name, has_coin) in algorithms_with_own_kernels() {
        // The others differ from one of these in constants, or in what a thread does alone.
        let has_own_variants = WITH_OWN_VARIANTS.contains(&&*name);
        let variants = if has_own_variants { "--variant all" } else { "" };
        let archs = if has_coin { "pascal" } else { "61" };
        let folder = tempfile::tempdir().unwrap();
        let flags = format!("--arch {archs} {variants} {}", emitting_into(folder.path()));

        let searches = compile_without_a_spill(&name, &flags);
        if has_own_variants {
            assert_has_a_choice(&searches, &name, "sm_61");
        }
        assert_no_fault(folder.path(), &name);
    }
}

#[test]
#[ignore = "needs nvdisasm 12.9; .ci/run installs it"]
fn no_quickly_compiled_kernel_exchanges_words_in_a_parted_warp() {
    let folder = tempfile::tempdir().unwrap();
    let build = "-a kawpow --arch 61 --variant all --quick";
    kernel_rows(&format!("{build} {}", emitting_into(folder.path())), None);
    assert_no_fault(folder.path(), build);
}

#[test]
#[ignore = "needs nvdisasm 12.9; .ci/run installs it"]
fn the_check_finds_a_lane_that_is_left_behind_after_it_reports() {
    let nvrtc = PatchingNvrtc::build();
    for name in ["ethash", "kawpow"] {
        let folder = tempfile::tempdir().unwrap();
        let arguments = format!("kernel -a {name} --arch 61 {}", emitting_into(folder.path()));
        let mut command = nvrtc.warpick(&arguments, "__syncwarp();  // see above", "");
        // With no limit on its time, since .ci/run gives these tests the lowest priority.
        assert!(command.output().unwrap().status.success());
        for (kernel, faults) in check(folder.path()) {
            assert_eq!(kernel.contains("search"), !faults.is_empty(), "{kernel}: {faults:?}");
        }
    }
}
