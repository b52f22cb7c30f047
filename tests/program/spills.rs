//! What the compiler reports of the kernels: all that can be known of a card that is not here.
//!
//! Between them, these tests and those of `pascal.rs` compile each distinct kernel once. `warpick
//! kernel` compiles the DAG's kernel beside every search, so where that is Ethash's again, the stub
//! of NVRTC empties it.

use serde_json::Value;

use crate::harness::*;
use crate::stubs;

/// Pascal, Turing, Ampere, Ada and Blackwell, as miners own them.
pub const GEFORCE: [&str; 5] = ["sm_61", "sm_75", "sm_86", "sm_89", "sm_120"];
const DATA_CENTRE: [&str; 4] = ["sm_70", "sm_80", "sm_90", "sm_100"];
const PASCAL: [&str; 2] = ["sm_60", "sm_61"];
/// One algorithm for each list of variants.
pub const WITH_OWN_VARIANTS: [&str; 5] = ["ethash", "kawpow", "meraki", "octopus", "autolykos2"];

/// Starts of the names that NVRTC is given for the kernels.
pub const DAG_KERNEL: &str = "kernels/dag.cu";
const EVERY_KERNEL: &str = "kernels/";

/// The rows of `warpick kernel`. The kernels whose names start with `emptied` have no figures.
pub fn kernel_rows(arguments: &str, emptied: Option<&str>) -> Vec<Value> {
    let no_faults = tempfile::tempdir().unwrap();
    let mut command = warpick(&format!("kernel --json {arguments}"));
    if let Some(names) = emptied {
        command.env("WARPICK_NVRTC", stubs::nvrtc()).env("STUB_FAULTS", no_faults.path());
        command.env("STUB_EMPTIES", names);
    }
    // With no limit on its time, since it may compile a hundred kernels.
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Returns the rows of the search kernels.
pub fn compile_without_a_spill(algorithm: &str, more: &str) -> Vec<Value> {
    let arguments = format!("-a {algorithm} {more}");
    let has_dag =
        matches!(algorithm, "ethash" | "xhash" | "autolykos2") && !more.contains("--mirrored");
    let mut rows = kernel_rows(&arguments, (!has_dag).then_some(DAG_KERNEL));
    let is_search = |row: &Value| row["variant"].is_string();
    for row in rows.iter().filter(|row| has_dag || is_search(row)) {
        assert_eq!(row["spill_bytes"], 0, "{arguments}: {row}");
    }
    rows.retain(is_search);
    rows
}

/// The name of each algorithm that has kernels of its own, and whether a coin uses it.
pub fn algorithms_with_own_kernels() -> Vec<(String, bool)> {
    let rows = finished(&mut warpick("algorithms --json"), 0).json();
    let mut algorithms = Vec::new();
    for row in rows.as_array().unwrap() {
        let name = row["name"].as_str().unwrap();
        // Etchash has Ethash's kernels, and a test network those of its main one.
        if !name.starts_with("etchash") && !name.ends_with("testnet") {
            algorithms.push((name.into(), row["coins"][0].is_string()));
        }
    }
    algorithms
}

pub fn assert_has_a_choice(searches: &[Value], algorithm: &str, arch: &str) {
    let choice = searches.iter().filter(|row| row["arch"] == arch).count();
    assert!(choice >= 2, "{algorithm} has {choice} variants for {arch}");
}

/// Those that NVRTC can compile for.
fn every_architecture() -> Vec<String> {
    let mut rows = kernel_rows("-a ethash --arch all", Some(EVERY_KERNEL));
    rows.retain(|row| row["variant"].is_string());
    assert!(rows.len() >= 7, "{rows:?}");
    rows.iter().map(|row| row["arch"].as_str().unwrap().into()).collect()
}

#[test]
#[ignore = "takes minutes; .ci/run runs it"]
fn every_algorithm_compiles_for_every_architecture_after_pascal() {
    let mut all = every_architecture();
    all.retain(|arch| !PASCAL.contains(&&**arch));
    let mut uncommon = all.clone();
    uncommon.retain(|arch| !GEFORCE.contains(&&**arch) && !DATA_CENTRE.contains(&&**arch));

    for (name, has_coin) in algorithms_with_own_kernels() {
        let name = name.as_str();
        let archs = if WITH_OWN_VARIANTS.contains(&name) {
            // The next test has the others.
            uncommon.clone()
        } else if has_coin {
            all.clone()
        } else {
            vec!["sm_86".into()]
        };
        let searches = compile_without_a_spill(name, &format!("--arch {}", archs.join(",")));
        assert_eq!(searches.len(), archs.len(), "{name}");
    }
}

#[test]
#[ignore = "takes minutes; .ci/run runs it"]
fn every_generation_after_pascal_has_a_choice_of_variants() {
    let mut geforce = GEFORCE.to_vec();
    geforce.retain(|arch| !PASCAL.contains(arch));
    let archs = [&geforce[..], &DATA_CENTRE].concat().join(",");
    for name in WITH_OWN_VARIANTS {
        let searches = compile_without_a_spill(name, &format!("--variant all --arch {archs}"));
        for arch in &geforce {
            assert_has_a_choice(&searches, name, arch);
        }
    }
}

#[test]
#[ignore = "takes minutes; .ci/run runs it"]
fn a_mirrored_dag_costs_the_cards_with_two_sides_no_spill() {
    for name in ["ethash", "kawpow", "meraki", "octopus", "xhash"] {
        assert_eq!(compile_without_a_spill(name, "--mirrored --arch 80,90,100").len(), 3);
    }
}
