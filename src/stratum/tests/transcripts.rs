//! Exchanges with real servers, replayed. We must say what the recorded miner said for each
//! share that is a true solution, and read each verdict as the server meant it.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::Value;

use super::*;
use crate::pow::{LightCache, parse_hex_u64};

/// An id that we never use, for answers to requests that only the recorded miner made.
const FOREIGN_ID: u64 = 50_000;

/// Our session, kept in step with a transcript. The maps are by the recorded miner's ids.
struct Replay {
    script: Script,
    jobs: Vec<Arc<Job>>,
    cache: Option<LightCache>,
    /// What we have sent, and the recorded miner has not yet.
    unmatched: Vec<Value>,
    our_ids: HashMap<Option<u64>, Value>,
    /// Whether each open share is a true solution, which we submit in the recorded words.
    is_sound: HashMap<Option<u64>, bool>,
    verdicts: Vec<String>,
}

impl Replay {
    fn on_submit(&mut self, recorded: &Value) {
        let params = &recorded["params"];
        let is_named = |job: &&Arc<Job>| params.to_string().contains(&job.work.header.to_string());
        let job = self.jobs.iter().rfind(is_named).or(self.jobs.last()).unwrap();

        let starts_with_login = params[0].as_str().unwrap().contains('.');
        let digits = params[if starts_with_login { 2 } else { 0 }].as_str().unwrap();
        let prefix = if digits.len() < 16 { job.extranonce.first_nonce() } else { 0 };
        let nonce = prefix | parse_hex_u64(digits).unwrap();
        let cache = self.cache.get_or_insert_with(|| LightCache::new(job.work.epoch).unwrap());
        let hashes = job.work.hash(cache, nonce);

        let ours = self.script.submit(Share { hashes, ..share(job, nonce) });
        let is_sound = ours["params"] == *params && job.target.is_met_by(hashes.final_hash);
        let id = recorded["id"].as_u64();
        self.our_ids.insert(id, ours["id"].clone());
        self.is_sound.insert(id, is_sound);
    }

    fn on_other_request(&mut self, recorded: &Value) -> Result<(), Fault> {
        if self.script.session.dialect.is_http() {
            self.script.now += Duration::from_secs(1);
            self.script.session.handle_timeout(self.script.now)?;
        }
        self.unmatched.extend(self.script.sent());
        let method = &recorded["method"];
        let at = self.unmatched.iter().position(|ours| ours["method"] == *method);
        let Some(at) = at else { return Ok(()) };

        let ours = self.unmatched.remove(at);
        assert!(method == "mining.subscribe" || ours["params"] == recorded["params"], "{ours}");
        self.our_ids.insert(recorded["id"].as_u64(), ours["id"].clone());
        Ok(())
    }

    fn on_server_message(&mut self, mut message: Value) -> Result<(), Fault> {
        let id = message["id"].as_u64();
        if message["method"].is_null() && id != Some(0) {
            let ours = self.our_ids.get(&id).filter(|ours| !ours.is_null());
            message["id"] = ours.cloned().unwrap_or(FOREIGN_ID.into());
        }
        self.script.try_hear(&message)?;

        let Some(is_sound) = self.is_sound.remove(&id) else {
            self.jobs.extend(self.script.job());
            return Ok(());
        };
        let verdict = self.script.verdict().unwrap();
        assert!(is_sound || verdict != Verdict::Accepted, "request {id:?}");
        let initial = &format!("{verdict:?}")[..1];
        self.verdicts.push(format!("{}{initial}", id.unwrap()));
        Ok(())
    }
}

/// Returns each submit's id in the transcript, with its verdict: A, R or S.
fn replay(file: &str, pool: Pool, dialect: Dialect) -> Result<String, Fault> {
    let text = std::fs::read_to_string(format!("tests/data/transcripts/{file}.jsonl")).unwrap();
    let mut replay = Replay {
        script: Script::new(pool, dialect),
        jobs: Vec::new(),
        cache: None,
        unmatched: Vec::new(),
        our_ids: HashMap::new(),
        is_sound: HashMap::new(),
        verdicts: Vec::new(),
    };
    for line in text.lines() {
        let record: Value = serde_json::from_str(line).unwrap();
        let message: Value = serde_json::from_str(record["line"].as_str().unwrap()).unwrap();
        let method = message["method"].as_str();
        if record["from"] != "miner" {
            replay.on_server_message(message)?;
        } else if matches!(method, Some("mining.submit" | "eth_submitWork")) {
            replay.on_submit(&message);
        } else {
            replay.on_other_request(&message)?;
        }
    }
    Ok(replay.verdicts.join(" "))
}

const RAVEN: &str = "tcp://RAqS1bAuWqW2f6ufsU5H4XpKfy5Pqj2oHz.rig1@pool.example:1";
const ETHER: &str = "tcp://0x1111111111111111111111111111111111111111.rig1@pool.example:1";

#[test]
fn foundation_stratum() {
    for name in ["kawpow", "firopow"] {
        let verdicts =
            replay(&format!("foundation-stratum-{name}"), pool(RAVEN, name), Dialect::KawPow);
        assert_eq!(verdicts.unwrap(), "5A 6R 7R 8R 9R 10R 11S 12A");
    }
}

#[test]
fn ravencoin_stratum_proxy() {
    let verdicts = replay("ravencoin-stratum-proxy", pool(RAVEN, "kawpow"), Dialect::KawPow);
    assert_eq!(verdicts.unwrap(), "5A 6R 7R 8A");
}

#[test]
fn open_etc_pool() {
    let verdicts = replay("open-etc-pool", pool(ETHER, "etchash"), Dialect::EthProxy);
    assert_eq!(verdicts.unwrap(), "4A 5R 6R 7A 8A 9R");
    let greeting = replay("open-etc-pool-wrong-dialect", pool(ETHER, "etchash"), Dialect::NiceHash);
    assert_eq!(greeting, Err(Fault::WrongDialect("Method not found".into())));
}

#[test]
fn open_etc_pool_friends() {
    let verdicts = replay("open-etc-pool-friends", pool(ETHER, "ethash"), Dialect::NiceHash);
    assert_eq!(verdicts.unwrap(), "5A 6A 7R 8R 9S");
}

#[test]
fn geth() {
    let verdicts = replay("geth", pool("http://node.example:8545", "ethash"), Dialect::Getwork);
    assert_eq!(verdicts.unwrap(), "4R 5R 6R 7A");
}
