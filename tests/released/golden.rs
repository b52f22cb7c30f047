//! Golden files: cases, each with the facts that a release showed for it.
//!
//! A test supplies a function from a case to the facts that hold today. Every recorded fact must
//! be among them, and others may be too. With `WARPICK_RECORD` set, the facts are added to the
//! file instead, which never loses a line that way.

use std::time::{Duration, Instant};
use std::{env, fs, thread};

use crate::harness::TIME_LIMIT;

/// How long a running miner is watched for facts to record.
const RECORDING_TIME: Duration = Duration::from_secs(30);
const LIVE_POLL: Duration = Duration::from_millis(200);

struct Case {
    /// The comments and blank lines above it.
    preamble: String,
    input: String,
    recorded: Vec<String>,
    seen: Vec<String>,
}

impl Case {
    fn lost(&self) -> Vec<&String> {
        self.recorded.iter().filter(|fact| !self.seen.contains(fact)).collect()
    }
}

/// Checks `golden/NAME.txt`, with one look at each case.
pub fn check(name: &str, observe: impl FnMut(&str) -> Vec<String>) {
    check_for(name, Duration::ZERO, observe);
}

/// Checks `golden/NAME.txt` against a running miner, looking until each fact has shown itself.
pub fn check_live(name: &str, observe: impl FnMut(&str) -> Vec<String>) {
    let time_limit = if is_recording() { RECORDING_TIME } else { TIME_LIMIT };
    check_for(name, time_limit, observe);
}

fn is_recording() -> bool {
    env::var_os("WARPICK_RECORD").is_some()
}

fn check_for(name: &str, time_limit: Duration, mut observe: impl FnMut(&str) -> Vec<String>) {
    let path = format!("tests/released/golden/{name}.txt");
    let mut cases = parse(&fs::read_to_string(&path).unwrap());
    let began = Instant::now();
    loop {
        for case in &mut cases {
            for fact in observe(&case.input) {
                if !case.seen.contains(&fact) {
                    case.seen.push(fact);
                }
            }
        }
        let is_complete = !is_recording() && cases.iter().all(|case| case.lost().is_empty());
        if is_complete || began.elapsed() >= time_limit {
            break;
        }
        thread::sleep(LIVE_POLL);
    }

    if is_recording() {
        fs::write(&path, with_new_facts(&cases)).unwrap();
    } else {
        assert_none_lost(&path, &cases);
    }
}

/// A case starts with `$ `, and its facts are indented below it.
fn parse(text: &str) -> Vec<Case> {
    let mut cases = Vec::new();
    let mut preamble = String::new();
    for line in text.lines() {
        if let Some(input) = line.strip_prefix("$ ") {
            cases.push(Case {
                preamble: std::mem::take(&mut preamble),
                input: input.into(),
                recorded: Vec::new(),
                seen: Vec::new(),
            });
        } else if let Some(fact) = line.strip_prefix("  ") {
            cases.last_mut().expect("a fact follows its case").recorded.push(fact.into());
        } else {
            preamble += &format!("{line}\n");
        }
    }
    cases
}

fn assert_none_lost(path: &str, cases: &[Case]) {
    assert!(!cases.is_empty(), "{path} has no case");
    let mut report = String::new();
    for case in cases {
        assert!(!case.recorded.is_empty(), "{path}: nothing is recorded for `{}`", case.input);
        let lost = case.lost();
        if lost.is_empty() {
            continue;
        }
        report += &format!("$ {}\n", case.input);
        for fact in lost {
            report += &format!("  lost: {fact}\n");
        }
        for fact in new_facts(case) {
            report += &format!("  now:  {fact}\n");
        }
    }
    assert!(report.is_empty(), "something released is gone or has changed ({path}):\n{report}");
}

/// Those not yet recorded. `name` is left out where `name: detail` says more.
fn new_facts(case: &Case) -> Vec<&String> {
    let has_detail = |fact: &str| {
        let prefix = format!("{fact}: ");
        case.seen.iter().any(|other| other.starts_with(&prefix))
    };
    case.seen.iter().filter(|fact| !case.recorded.contains(fact) && !has_detail(fact)).collect()
}

fn with_new_facts(cases: &[Case]) -> String {
    let mut text = String::new();
    for case in cases {
        text += &format!("{}$ {}\n", case.preamble, case.input);
        let mut facts = new_facts(case);
        facts.extend(&case.recorded);
        facts.sort();
        for fact in facts {
            text += &format!("  {fact}\n");
        }
    }
    text
}
