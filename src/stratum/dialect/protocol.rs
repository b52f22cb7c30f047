//! What a session asks of a dialect, and the `Action`s that it gets back. A dialect does no I/O.

use std::time::Duration;

use serde_json::{Value, json};

use super::common::request;
use crate::pow::{Extranonce, Hash256, Share, Target, Work};
use crate::stratum::Pool;
use crate::stratum::fault::Fault;
use crate::stratum::wire::{self, Outcome, RpcError};

/// Stands for the method of a result that nobody asked for.
pub(in crate::stratum) const NO_METHOD: &str = "";

/// What a request is for, which tells how to read its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::stratum) enum RequestKind {
    Hello,
    Subscribe,
    Login,
    Work,
    /// For work, from a pool that may be one that pushes it, and so need not answer.
    Poll,
}

/// A job as a dialect reads it.
pub(in crate::stratum) struct Offer {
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
pub(in crate::stratum) enum Action {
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
    pub(super) fn for_job(read: Result<Offer, String>) -> Action {
        match read {
            Ok(offer) => Action::Job(offer),
            Err(reason) => Action::UnusableJob { reason, clean: false },
        }
    }

    /// For what came of reading `params`, whose flag belongs at `clean_at`.
    pub(super) fn for_flagged_job(
        read: Result<Offer, String>,
        params: &Value,
        clean_at: usize,
    ) -> Action {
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

/// One connection's dialect, with the terms that the server has set so far.
pub(in crate::stratum) trait Protocol: Send {
    /// The first request.
    fn greet(&self, pool: &Pool) -> Action;

    /// Reads the answer to an `Action::Request`.
    fn answered(&mut self, pool: &Pool, kind: RequestKind, outcome: Outcome) -> Vec<Action>;

    /// `None` if the method is not this dialect's.
    fn notified(&mut self, pool: &Pool, method: &str, params: &Value) -> Option<Vec<Action>>;

    /// Whether the server has sent all that it takes to read this `mining.notify`, such as a
    /// difficulty. What comes with the answer to the greeting is the session's to wait for.
    fn has_terms_for(&self, _job: &Value) -> bool {
        true
    }

    /// The request that hands in a share.
    fn submit(&self, pool: &Pool, share: &Share) -> Value;

    /// Reads the answer to a share. `Ok` is its acceptance.
    fn judge(&self, _: &Pool, outcome: Outcome) -> Result<(), RpcError> {
        wire::affirmed(outcome)
    }

    /// The request that reports a hashrate, if the dialect has one.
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
