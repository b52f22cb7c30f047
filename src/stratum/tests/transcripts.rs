//! Exchanges with real servers, replayed. We must say what the recorded miner said for each
//! share that is a true solution, and read each verdict as the server meant it.

use std::collections::HashMap;

use serde_json::Value;

use super::*;
use crate::pow::{LightCache, parse_hex_u64};

/// Returns each submit's id in the transcript, with its verdict: A, R or S.
fn replay(file: &str, pool: Pool, dialect: Dialect) -> Result<String, Fault> {
    let text = std::fs::read_to_string(format!("tests/data/transcripts/{file}.jsonl")).unwrap();
    let mut script = Script::new(pool, dialect);
    let (mut unmatched, mut jobs, mut cache) = (Vec::new(), Vec::<Arc<Job>>::new(), None);
    // From the recorded miner's ids to ours, and to what it submitted.
    let (mut ids, mut submits, mut verdicts) = (HashMap::new(), HashMap::new(), Vec::new());

    for record in text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let mut message: Value = serde_json::from_str(record["line"].as_str().unwrap()).unwrap();
        let (id, params) = (message["id"].as_u64(), &message["params"]);
        match (record["from"].as_str().unwrap(), message["method"].as_str()) {
            ("miner", Some("mining.submit" | "eth_submitWork")) => {
                let job = jobs
                    .iter()
                    .rfind(|job| params.to_string().contains(&job.work.header.to_string()));
                let job = job.or(jobs.last()).unwrap();
                let digits = params[if params[0].as_str().unwrap().contains('.') { 2 } else { 0 }]
                    .as_str()
                    .unwrap();
                let nonce = parse_hex_u64(digits).unwrap()
                    | if digits.len() < 16 { job.extranonce.first_nonce() } else { 0 };
                let hashes = job.work.hash(
                    cache.get_or_insert_with(|| LightCache::new(job.work.epoch).unwrap()),
                    nonce,
                );
                let ours = script.submit(Share { hashes, ..share(job, nonce) });
                ids.insert(id, ours["id"].clone());
                submits.insert(
                    id,
                    (ours["params"] == *params, job.target.is_met_by(hashes.final_hash)),
                );
            }
            ("miner", method) => {
                if dialect.is_http() {
                    script.now += std::time::Duration::from_secs(1);
                    script.session.handle_timeout(script.now)?;
                }
                unmatched.extend(script.sent());
                if let Some(at) =
                    unmatched.iter().position(|ours: &Value| ours["method"].as_str() == method)
                {
                    let ours = unmatched.remove(at);
                    assert!(
                        method == Some("mining.subscribe") || ours["params"] == *params,
                        "{ours}"
                    );
                    ids.insert(id, ours["id"].clone());
                }
            }
            (_, method) => {
                if method.is_none() && id != Some(0) {
                    message["id"] = ids
                        .get(&id)
                        .cloned()
                        .filter(|ours| !ours.is_null())
                        .unwrap_or(50_000.into());
                }
                script.try_hear(message)?;
                match submits.remove(&id) {
                    None => jobs.extend(script.job()),
                    Some(checks) => {
                        let verdict = script.verdict().unwrap();
                        assert!(
                            verdict != Verdict::Accepted || checks == (true, true),
                            "{file}: request {id:?}"
                        );
                        verdicts.push(format!("{}{}", id.unwrap(), &format!("{verdict:?}")[..1]));
                    }
                }
            }
        }
    }
    Ok(verdicts.join(" "))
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
