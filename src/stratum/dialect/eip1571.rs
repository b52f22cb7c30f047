//! EthereumStratum/2.0.0, from EIP-1571. Its numbers are hex without `0x`.

use std::time::Duration;

use serde_json::{Value, json};

use super::common::{
    authorized, credentials, not_greeted, read_numbered_work, set_extranonce, wrong_dialect,
};
use super::{Action, Offer, Protocol, RequestKind, nicehash};
use crate::pow::{Extranonce, Hash256, Share, Target};
use crate::stratum::Pool;
use crate::stratum::fault::Fault;
use crate::stratum::wire::{self, Outcome, RpcError};

const NAME: &str = "EthereumStratum/2.0.0";
/// The place of the flag in a job that ends the earlier ones.
const CLEAN_AT: usize = 3;
const LONGEST_IDLE_LIMIT: Duration = Duration::from_secs(3600);

/// Each of its terms is `None` until the server has set it.
#[derive(Default)]
pub(super) struct Eip1571 {
    extranonce: Option<Extranonce>,
    target: Option<Target>,
    epoch: Option<u64>,
    /// The server's name for our login.
    token: Value,
    /// How long the server bears our silence.
    idle_limit: Option<Duration>,
}

impl Eip1571 {
    /// `[id, height, header, clean]`
    fn read_job(&self, pool: &Pool, params: &Value) -> Result<Offer, String> {
        let height = wire::hex_number(&params[1]).ok_or("it has no height")?;
        Ok(Offer {
            id: wire::job_id(&params[0])?,
            work: read_numbered_work(pool, &params[2], self.epoch, height)?,
            height: Some(height),
            target: self.target.unwrap_or_else(nicehash::difficulty_one),
            block_target: None,
            extranonce: self.extranonce.unwrap_or_default(),
            clean: wire::flag(&params[CLEAN_AT]),
        })
    }

    /// `mining.set` carries only what has changed.
    fn set(&mut self, params: &Value) -> Vec<Action> {
        self.epoch = wire::hex_number(&params["epoch"]).or(self.epoch);
        let mut actions = Vec::new();
        match params.get("target").map(|target| wire::hex(target, "target")) {
            Some(Ok(target)) => self.target = Some(target),
            Some(Err(reason)) => actions.push(Action::Ignored(reason)),
            None => {}
        }
        if let Some(new) = params.get("extranonce") {
            actions.extend(set_extranonce(self.extranonce.get_or_insert_default(), new));
        }
        actions
    }
}

impl Protocol for Eip1571 {
    fn greet(&self, pool: &Pool) -> Action {
        let host = &pool.url.address.host;
        let port = format!("{:x}", pool.url.address.port);
        let params = json!({"agent": wire::AGENT, "host": host, "port": port, "proto": NAME});
        Action::Request(RequestKind::Hello, json!({"method": "mining.hello", "params": params}))
    }

    fn answered(&mut self, pool: &Pool, kind: RequestKind, outcome: Outcome) -> Vec<Action> {
        match (kind, outcome) {
            (RequestKind::Login, Ok(token)) if token.is_string() => {
                self.token = token;
                vec![Action::LoggedIn]
            }
            (RequestKind::Login, outcome) => authorized(pool, outcome),
            (_, Err(error)) => not_greeted(pool, &error),
            (RequestKind::Hello, Ok(hello))
                if hello["proto"] != NAME || hello["encoding"] == "gzip" =>
            {
                wrong_dialect(pool, &format!("it does not offer {NAME} in plain text"))
            }
            (RequestKind::Hello, Ok(hello)) => {
                let seconds = wire::hex_number(&hello["timeout"]).filter(|seconds| *seconds > 0);
                self.idle_limit =
                    seconds.map(|seconds| Duration::from_secs(seconds).min(LONGEST_IDLE_LIMIT));
                vec![Action::Request(RequestKind::Subscribe, json!({"method": "mining.subscribe"}))]
            }
            _ => {
                let login = json!({"method": "mining.authorize", "params": credentials(pool)});
                vec![Action::Request(RequestKind::Login, login)]
            }
        }
    }

    fn notified(&mut self, pool: &Pool, method: &str, params: &Value) -> Option<Vec<Action>> {
        match method {
            "mining.notify" => {
                Some(vec![Action::for_flagged_job(self.read_job(pool, params), params, CLEAN_AT)])
            }
            "mining.set" => Some(self.set(params)),
            "mining.bye" => Some(vec![Action::End(Fault::Lost("it said goodbye".into()))]),
            _ => None,
        }
    }

    fn has_terms_for(&self, _: &Value) -> bool {
        self.target.is_some() && self.extranonce.is_some()
    }

    fn submit(&self, _: &Pool, share: &Share) -> Value {
        let nonce = share.job.extranonce.suffix_of(share.nonce);
        json!({"method": "mining.submit", "params": [share.job.origin.id, nonce, self.token]})
    }

    /// Success has no result, and the codes from 200 to 299 accept with a remark.
    fn judge(&self, _: &Pool, outcome: Outcome) -> Result<(), RpcError> {
        match outcome {
            Ok(Value::Null) | Err(RpcError { code: Some(200..300), .. }) => Ok(()),
            outcome => wire::affirmed(outcome),
        }
    }

    fn hashrate(&self, _: &Pool, rate: u64, _: Hash256) -> Option<Value> {
        Some(json!({"method": "mining.hashrate", "params": [format!("{rate:x}"), self.token]}))
    }

    fn heartbeat_interval(&self, _: &Pool) -> Option<Duration> {
        Some(self.idle_limit? / 2)
    }

    fn heartbeat(&self, _: &Pool) -> Action {
        Action::Notify(json!({"method": "mining.noop"}))
    }
}
