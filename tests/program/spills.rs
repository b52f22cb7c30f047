//! What the compiler reports of the kernels: all that can be known of a card that is not here.

use serde_json::Value;

use crate::harness::*;

/// Pascal, Turing, Ampere, Ada and Blackwell, as miners own them.
const GEFORCE: [&str; 5] = ["sm_61", "sm_75", "sm_86", "sm_89", "sm_120"];

/// Runs `warpick kernel`, and returns the rows of the search kernels.
fn compile_without_a_spill(arguments: &str) -> Vec<Value> {
    // With no limit on its time, since it may compile a hundred kernels.
    let output = warpick(&format!("kernel --json {arguments}")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let mut rows: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    let spilling: Vec<_> = rows.iter().filter(|row| row["spill_bytes"] != 0).collect();
    assert!(spilling.is_empty(), "{arguments}: {spilling:?}");
    rows.retain(|row| row["variant"].is_string());
    rows
}

#[test]
#[ignore = "takes minutes; .ci/run runs it"]
fn every_algorithm_compiles_for_every_architecture() {
    let algorithms = finished(&mut warpick("algorithms --json"), 0).json();
    for row in algorithms.as_array().unwrap() {
        let name = row["name"].as_str().unwrap();
        // These have another's kernels.
        if name.starts_with("etchash") || name.ends_with("testnet") {
            continue;
        }
        let searches = compile_without_a_spill(&format!("-a {name} --arch all"));
        assert!(searches.len() >= 7, "{name}");
    }
}

#[test]
#[ignore = "takes minutes; .ci/run runs it"]
fn every_generation_has_a_choice_of_variants() {
    // One algorithm for each list of variants.
    for name in ["ethash", "kawpow", "meraki", "octopus"] {
        let arguments =
            format!("-a {name} --variant all --arch {},60,70,80,90,100", GEFORCE.join(","));
        let searches = compile_without_a_spill(&arguments);
        for arch in GEFORCE {
            let choice = searches.iter().filter(|row| row["arch"] == arch).count();
            assert!(choice >= 2, "{name} has {choice} variants for {arch}");
        }
    }
}

#[test]
#[ignore = "takes minutes; .ci/run runs it"]
fn a_mirrored_dag_costs_the_cards_with_two_sides_no_spill() {
    for name in ["ethash", "kawpow", "meraki", "octopus"] {
        let searches = compile_without_a_spill(&format!("-a {name} --mirrored --arch 80,90,100"));
        assert_eq!(searches.len(), 3);
    }
}
