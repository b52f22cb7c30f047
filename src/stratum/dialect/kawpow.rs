//! KawPow stratum, and its ancestor, the plain stratum of old Ethash pools.

use serde_json::{Value, json};

use super::*;

#[derive(Default)]
pub(super) struct KawPow {
    /// No extranonce, and the worker also goes beside the parameters.
    plain: bool,
    extranonce: Extranonce,
    /// For jobs that carry no target of their own.
    target: Option<Target>,
}

impl KawPow {
    pub fn plain() -> KawPow {
        KawPow { plain: true, ..KawPow::default() }
    }

    /// `[id, header, seed, target, clean, height, bits]`. Plain stratum may stop after the target.
    pub fn read_job(&self, pool: &Pool, params: &Value) -> Result<Offer, String> {
        let height = wire::number(&params[5]);
        let target = match self.target {
            Some(target) if params[3].as_str().is_none_or(str::is_empty) => target,
            _ => wire::hex(&params[3], "target")?,
        };
        let bits = wire::hex_number(&params[6]).and_then(|bits| bits.try_into().ok());
        Ok(Offer {
            id: wire::job_id(&params[0])?,
            work: read_work(pool, &params[1], &params[2], height)?,
            height,
            target,
            block_target: bits.map(Target::from_compact),
            extranonce: self.extranonce,
            clean: wire::flag(&params[4]),
        })
    }
}

impl Protocol for KawPow {
    fn greet(&self, _: &Pool) -> Action {
        let params = if self.plain { json!([]) } else { json!([wire::AGENT]) };
        Action::Request(RequestKind::Subscribe, request("mining.subscribe", params))
    }

    fn answered(&mut self, pool: &Pool, ask: RequestKind, outcome: Outcome) -> Vec<Action> {
        match (ask, outcome) {
            (RequestKind::Login, outcome) => authorized(pool, outcome, !self.plain),
            (_, Err(refusal)) => wrong_dialect(pool, &refusal.text),
            (_, Ok(_)) if self.plain => vec![authorize(pool)],
            (_, Ok(result)) => {
                vec![set_extranonce(&mut self.extranonce, &result[1]).unwrap_or(authorize(pool))]
            }
        }
    }

    fn notified(&mut self, pool: &Pool, method: &str, params: &Value) -> Option<Vec<Action>> {
        let target = match method {
            "mining.notify" => return Some(vec![Action::Job(self.read_job(pool, params))]),
            "mining.set_extranonce" => {
                return Some(Vec::from_iter(set_extranonce(&mut self.extranonce, &params[0])));
            }
            "mining.set_target" => wire::hex(&params[0], "target").ok(),
            "mining.set_difficulty" => {
                wire::difficulty(&params[0]).and_then(Target::from_kawpow_difficulty)
            }
            _ => return None,
        };
        self.target = target.or(self.target);
        Some(Vec::from_iter(
            target.is_none().then(|| Action::Ignored("it gives no valid target".into())),
        ))
    }

    fn submit(&self, pool: &Pool, share: &Share) -> Value {
        let [nonce, header, mix_hash] = solution(share);
        let params =
            json!([pool.login_name(!self.plain), share.job.origin.id, nonce, header, mix_hash]);
        let request = request("mining.submit", params);
        if self.plain { with_worker(pool, request) } else { request }
    }
}
