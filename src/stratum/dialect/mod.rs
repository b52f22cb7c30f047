//! The shapes of each dialect's messages. Ids, timeouts and bookkeeping are the session's.

mod conflux;
mod eip1571;
mod ethproxy;
mod kawpow;
mod nicehash;
mod solo;

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde_json::{Value, json};

use super::Pool;
use super::fault::Fault;
use super::wire::{self, Outcome, RpcError};
use crate::pow::{Extranonce, Hash256, Share, Target, Work};

const LOGIN_ADVICE: &str = "check the wallet or user name, and the password";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Dialect {
    KawPow,
    NiceHash,
    /// Zano's is this too.
    EthProxy,
    Plain,
    Eip1571,
    Getwork,
    Solo,
    Conflux,
}

const NAMES: [(Dialect, &str); 8] = [
    (Dialect::KawPow, "kawpow"),
    (Dialect::NiceHash, "ethereumstratum1"),
    (Dialect::EthProxy, "ethproxy"),
    (Dialect::Plain, "plain"),
    (Dialect::Eip1571, "ethereumstratum2"),
    (Dialect::Getwork, "getwork"),
    (Dialect::Solo, "solo"),
    (Dialect::Conflux, "conflux"),
];

impl Dialect {
    pub(crate) fn is_http(self) -> bool {
        matches!(self, Dialect::Getwork | Dialect::Solo)
    }

    /// The method that a connection opens with.
    pub(super) fn greeting(self) -> &'static str {
        match self {
            Dialect::KawPow | Dialect::Plain | Dialect::NiceHash | Dialect::Conflux => {
                "mining.subscribe"
            }
            Dialect::EthProxy => "eth_submitLogin",
            Dialect::Eip1571 => "mining.hello",
            Dialect::Getwork => "eth_getWork",
            Dialect::Solo => "getblocktemplate",
        }
    }

    pub(super) fn protocol(self) -> Box<dyn Protocol> {
        match self {
            Dialect::KawPow => Box::new(kawpow::KawPow::default()),
            Dialect::Plain => Box::new(kawpow::KawPow::plain()),
            Dialect::NiceHash => Box::new(nicehash::NiceHash::default()),
            Dialect::EthProxy | Dialect::Getwork => Box::new(ethproxy::EthProxy::default()),
            Dialect::Eip1571 => Box::new(eip1571::Eip1571::default()),
            Dialect::Solo => Box::new(solo::Solo::default()),
            Dialect::Conflux => Box::new(conflux::Conflux::default()),
        }
    }
}

impl FromStr for Dialect {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known =
            NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(&text.replace('-', "")));
        let choices = || format!("choose one of: {}", NAMES.map(|(_, name)| name).join(", "));
        known.map(|(dialect, _)| *dialect).ok_or_else(choices)
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(NAMES.iter().find(|(dialect, _)| dialect == self).map_or("", |(_, name)| name))
    }
}

/// What a request is for, which tells how to read its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RequestKind {
    Hello,
    Subscribe,
    Login,
    Work,
    /// For work, from a pool that may be one that pushes it, and so need not answer.
    Poll,
}

/// A job as a dialect reads it.
pub(super) struct Offer {
    pub id: String,
    pub work: Work,
    pub height: Option<u64>,
    pub target: Target,
    pub block_target: Option<Target>,
    pub extranonce: Extranonce,
    /// Earlier jobs are dead.
    pub clean: bool,
}

/// What a dialect wants done about a message. Requests are JSON objects that lack only the id.
pub(super) enum Action {
    /// Send this, and require an answer in time.
    Request(RequestKind, Value),
    /// Send this, unless the server has refused it before. No answer is required.
    Notify(Value),
    LoggedIn,
    Job(Offer),
    /// A job that cannot be mined. If it is clean, the earlier ones are dead all the same.
    UnusableJob {
        reason: String,
        clean: bool,
    },
    /// The server has no work just now, for this reason.
    NoWork(String),
    /// A message was ignored, for this reason.
    Ignored(String),
    /// The server has a habit that is worth one warning.
    WarnOnce(&'static str),
    End(Fault),
}

impl Action {
    /// For what came of reading a job that has no flag to say that it is clean.
    fn for_job(read: Result<Offer, String>) -> Action {
        match read {
            Ok(offer) => Action::Job(offer),
            Err(reason) => Action::UnusableJob { reason, clean: false },
        }
    }

    /// For what came of reading `params`, whose flag belongs at `clean_at`.
    fn for_flagged_job(read: Result<Offer, String>, params: &Value, clean_at: usize) -> Action {
        match read {
            Ok(offer) => Action::Job(offer),
            Err(reason) => {
                // Another coin's job has its flag in another place.
                let has_true = params.as_array().is_some_and(|items| items.contains(&true.into()));
                Action::UnusableJob { reason, clean: wire::flag(&params[clean_at]) || has_true }
            }
        }
    }

    pub fn is_job(&self) -> bool {
        matches!(self, Action::Job(_) | Action::UnusableJob { .. })
    }
}

pub(super) trait Protocol: Send {
    fn greet(&self, pool: &Pool) -> Action;

    fn answered(&mut self, pool: &Pool, kind: RequestKind, outcome: Outcome) -> Vec<Action>;

    /// `None` if the method is not this dialect's. A result that nobody asked for has method "".
    fn notified(&mut self, pool: &Pool, method: &str, params: &Value) -> Option<Vec<Action>>;

    /// Whether the server has sent all that it takes to read this `mining.notify`, such as a
    /// difficulty. What comes with the answer to the greeting is the session's to wait for.
    fn has_terms_for(&self, _job: &Value) -> bool {
        true
    }

    fn submit(&self, pool: &Pool, share: &Share) -> Value;

    fn judge(&self, _: &Pool, outcome: Outcome) -> Result<(), RpcError> {
        wire::affirmed(outcome)
    }

    fn hashrate(&self, _: &Pool, rate: u64, rig: Hash256) -> Option<Value> {
        Some(request("eth_submitHashrate", json!([format!("0x{rate:032x}"), format!("0x{rig}")])))
    }

    /// How often to send `heartbeat`, if at all.
    fn heartbeat_interval(&self, _: &Pool) -> Option<Duration> {
        None
    }

    fn heartbeat(&self, pool: &Pool) -> Action {
        self.greet(pool)
    }
}

fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

fn with_worker(pool: &Pool, mut request: Value) -> Value {
    if let Some(worker) = &pool.worker {
        request["worker"] = worker.as_str().into();
    }
    request
}

fn authorize(pool: &Pool) -> Action {
    Action::Request(
        RequestKind::Login,
        request("mining.authorize", json!([pool.login_name(true), pool.password.0])),
    )
}

/// What follows the answer to `mining.authorize`.
fn authorized(pool: &Pool, outcome: Outcome, has_extranonce: bool) -> Vec<Action> {
    match check_login(pool, outcome, LOGIN_ADVICE) {
        Ok(()) if has_extranonce && pool.subscribe_extranonce => {
            vec![
                Action::LoggedIn,
                Action::Notify(request("mining.extranonce.subscribe", json!([]))),
            ]
        }
        Ok(()) => vec![Action::LoggedIn],
        Err(fault) => vec![Action::End(fault)],
    }
}

/// A refusal can end the program, so it takes a plain no, or words that blame the login.
fn check_login(pool: &Pool, outcome: Outcome, advice: &str) -> Result<(), Fault> {
    let is_plain_no = matches!(outcome, Ok(Value::Bool(false)));
    let Err(error) = wire::affirmed(outcome) else { return Ok(()) };
    let words = pool.quote(&error.text);
    if is_plain_no || error.is_bad_login() {
        Err(Fault::Refused { words, advice: advice.into() })
    } else {
        Err(Fault::TurnedAway(words))
    }
}

/// What follows an error in answer to a request that comes before the login.
fn not_greeted(pool: &Pool, error: &RpcError) -> Vec<Action> {
    if error.is_trouble() {
        vec![Action::End(Fault::TurnedAway(pool.quote(&error.text)))]
    } else {
        wrong_dialect(pool, &error.text)
    }
}

fn wrong_dialect(pool: &Pool, reason: &str) -> Vec<Action> {
    vec![Action::End(Fault::WrongDialect(pool.quote(reason)))]
}

/// Takes a new extranonce. Mining on with the old one would earn nothing, so a bad one is fatal.
fn set_extranonce(extranonce: &mut Extranonce, value: &Value) -> Option<Action> {
    let parsed =
        if value.is_null() { Ok(Extranonce::default()) } else { wire::hex(value, "extranonce") };
    match parsed {
        Ok(new) => {
            *extranonce = new;
            None
        }
        Err(reason) => Some(Action::End(Fault::Limit(reason))),
    }
}

/// What follows the answer to `mining.subscribe`. One without an extranonce leaves standing any
/// that came ahead of it.
fn subscribed(pool: &Pool, extranonce: &mut Extranonce, result: &Value) -> Vec<Action> {
    if !result[1].is_null() {
        let failure = set_extranonce(extranonce, &result[1]);
        if let Some(end) = failure {
            return vec![end];
        }
    }
    vec![authorize(pool)]
}

/// Nonce, header and mix hash. Several servers cut off the `0x` without looking.
fn solution(share: &Share) -> [String; 3] {
    let header = share.job.work.header;
    let mix_hash = share.hashes.mix_hash;
    [format!("0x{:016x}", share.nonce), format!("0x{header}"), format!("0x{mix_hash}")]
}

fn read_work(
    pool: &Pool,
    header: &Value,
    seed: &Value,
    height: Option<u64>,
) -> Result<Work, String> {
    let header = wire::hex(header, "header")?;
    let seed = wire::hex(seed, "seed")?;
    Work::from_seed(pool.algorithm, seed, height, header).map_err(|error| error.to_string())
}

/// For the dialects that give the epoch's number in place of its seed.
fn read_numbered_work(
    pool: &Pool,
    header: &Value,
    epoch: Option<u64>,
    height: u64,
) -> Result<Work, String> {
    let header = wire::hex(header, "header")?;
    let mut work = Work::new(pool.algorithm, height, header);
    let epoch_by_height = work.as_ref().ok().map(|work| u64::from(work.epoch.number));
    if let Some(number) = epoch
        && epoch != epoch_by_height
    {
        let seed_index = number.try_into().unwrap_or(u32::MAX);
        work = Work::from_seed_index(pool.algorithm, seed_index, Some(height), header);
    }
    work.map_err(|error| error.to_string())
}
