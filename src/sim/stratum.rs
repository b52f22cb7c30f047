//! The server's side of each stratum dialect, with no I/O.

use serde_json::{Value, json};

use super::Settings;
use super::claim::{Claim, Rejection, strict_hex};
use crate::pow::{Family, Job, Venue, seed_hash};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "lower")]
pub(crate) enum Speech {
    KawPow,
    EthereumStratum1,
    EthProxy,
    Plain,
    EthereumStratum2,
}

pub(super) enum Response {
    Lines(Vec<Value>),
    /// Send these, and jobs from now on.
    LoggedIn(Vec<Value>),
    /// Judge this, and answer under this id.
    Share(Value, Result<Claim, Rejection>),
    /// Send this and hang up, as real pools do.
    Farewell(Value),
}

/// One miner's connection.
pub(super) struct Talk<'a> {
    settings: &'a Settings,
    speech: Option<Speech>,
    extranonce: String,
    logged_in: bool,
}

fn result(id: &Value, result: Value) -> Value {
    json!({"id": id, "result": result, "error": null})
}

fn error(id: &Value, (code, text): (i32, &str)) -> Value {
    json!({"id": id, "result": null, "error": {"code": code, "message": text}})
}

fn notification(method: &str, params: Value) -> Value {
    json!({"id": null, "method": method, "params": params})
}

/// The answer to `eth_getWork`. Real pools leave out a target's leading zeros.
pub(super) fn get_work(job: &Job) -> Value {
    let (header, seed, target) =
        (job.work.header, seed_hash(job.work.epoch), job.target.to_string());
    let target = format!("{:0>1}", target.trim_start_matches('0'));
    json!([
        format!("0x{header}"),
        format!("0x{seed}"),
        format!("0x{target}"),
        format!("0x{:016x}", job.height.unwrap_or(0))
    ])
}

impl<'a> Talk<'a> {
    pub fn new(settings: &'a Settings, connection: u64) -> Talk<'a> {
        let extranonce = format!("{connection:016x}").split_off(16 - settings.extranonce_digits);
        Talk { settings, speech: None, extranonce, logged_in: false }
    }

    fn recognise(&self, method: &str, params: &Value) -> Option<Speech> {
        let is_ethash = self.settings.algorithm.row().family == Family::Ethash;
        let speech = match method {
            "eth_submitLogin" => Speech::EthProxy,
            "mining.hello" => Speech::EthereumStratum2,
            "mining.subscribe" if params[1] == "EthereumStratum/1.0.0" && is_ethash => {
                Speech::EthereumStratum1
            }
            "mining.subscribe" if params[0].is_null() && is_ethash => Speech::Plain,
            "mining.subscribe" => Speech::KawPow,
            _ => return None,
        };
        Some(speech).filter(|speech| self.settings.speech.is_none_or(|only| only == *speech))
    }

    pub fn respond(&mut self, request: &Value, job: &Job) -> Response {
        let (id, params) = (&request["id"], &request["params"]);
        let method = request["method"].as_str().unwrap_or_default();
        self.speech = self.speech.or_else(|| self.recognise(method, params));
        let unknown = error(id, (-32601, "Method not found"));
        let Some(speech) = self.speech else { return Response::Farewell(unknown) };

        let answer = match (speech, method) {
            (_, "mining.authorize" | "eth_submitLogin") => return self.log_in(id, params, speech),
            (Speech::EthereumStratum2, "mining.hello") => {
                json!({"proto": "EthereumStratum/2.0.0", "encoding": "plain", "resume": "0", "timeout": "78"})
            }
            (Speech::EthereumStratum2, "mining.subscribe") => json!("session"),
            (Speech::EthereumStratum1, "mining.subscribe") => {
                json!([["mining.notify", "session", "EthereumStratum/1.0.0"], self.extranonce])
            }
            (Speech::KawPow, "mining.subscribe") => json!([null, self.extranonce]),
            (Speech::Plain, "mining.subscribe") => json!(true),
            _ if !self.logged_in => return Response::Farewell(error(id, (24, "not authorized"))),
            (Speech::EthProxy, "eth_getWork") => get_work(job),
            (_, "mining.submit" | "eth_submitWork") => {
                return Response::Share(id.clone(), self.read_claim(speech, params));
            }
            (
                _,
                "eth_submitHashrate"
                | "mining.hashrate"
                | "mining.extranonce.subscribe"
                | "mining.noop",
            ) => json!(true),
            _ => return Response::Lines(vec![unknown]),
        };
        Response::Lines(vec![result(id, answer)])
    }

    fn log_in(&mut self, id: &Value, params: &Value, speech: Speech) -> Response {
        if self.settings.password.as_ref().is_some_and(|password| params[1] != **password) {
            return Response::Farewell(error(id, (24, "wrong password")));
        }
        self.logged_in = true;
        let answer = if speech == Speech::EthereumStratum2 { json!("token") } else { json!(true) };
        let message = self
            .settings
            .message
            .iter()
            .map(|text| notification("client.show_message", json!([text])));
        Response::LoggedIn([result(id, answer)].into_iter().chain(message).collect())
    }

    fn read_claim(&self, speech: Speech, params: &Value) -> Result<Claim, Rejection> {
        let job_id =
            |at: usize| params[at].as_str().map(String::from).ok_or(Rejection::Malformed).map(Some);
        match speech {
            Speech::EthProxy => Claim::read([0, 1, 2].map(|i| &params[i]), "0x"),
            Speech::KawPow | Speech::Plain => {
                let claim = Claim::read([2, 3, 4].map(|i| &params[i]), "0x")?;
                if speech == Speech::KawPow
                    && !format!("{:016x}", claim.nonce).starts_with(&self.extranonce)
                {
                    return Err(Rejection::OutsideExtranonce);
                }
                Ok(Claim { job_id: job_id(1)?, ..claim })
            }
            Speech::EthereumStratum1 | Speech::EthereumStratum2 => {
                let at = usize::from(speech == Speech::EthereumStratum1);
                let suffix = strict_hex(&params[at + 1], "", 16 - self.extranonce.len())?;
                let nonce = u64::from_str_radix(&format!("{}{suffix}", self.extranonce), 16);
                let nonce = nonce.map_err(|_| Rejection::Malformed)?;
                Ok(Claim { job_id: job_id(at)?, header: None, nonce, mix_hash: None })
            }
        }
    }

    pub fn verdict(&self, id: &Value, verdict: Result<(), Rejection>) -> Value {
        match verdict.map_err(Rejection::code_and_text) {
            Ok(()) if self.speech == Some(Speech::EthereumStratum2) => json!({"id": id}),
            Ok(()) => result(id, json!(true)),
            Err((code, text)) => error(id, (code, &text)),
        }
    }

    /// The lines that announce a job. eth-proxy miners must ask for their first.
    pub fn announce(&self, job: &Job, clean: bool, is_first: bool) -> Vec<Value> {
        let (id, target, height) =
            (&job.origin.id, job.target.to_string(), job.height.unwrap_or(0));
        let (header, seed) = (job.work.header.to_string(), seed_hash(job.work.epoch).to_string());
        let notify = |params| notification("mining.notify", params);
        match self.speech.filter(|_| self.logged_in) {
            None => vec![],
            Some(Speech::EthProxy) if is_first => vec![],
            Some(Speech::EthProxy) if self.settings.algorithm.row().venue == Venue::Zano => {
                vec![json!({"jsonrpc": "2.0", "result": get_work(job)})]
            }
            Some(Speech::EthProxy) => {
                vec![json!({"id": 0, "jsonrpc": "2.0", "result": get_work(job)})]
            }
            Some(Speech::KawPow) => {
                vec![notify(json!([id, header, seed, target, clean, height, "1b00ffff"]))]
            }
            Some(Speech::Plain) => {
                vec![notify(json!([
                    id,
                    format!("0x{header}"),
                    format!("0x{seed}"),
                    format!("0x{target}"),
                    clean
                ]))]
            }
            Some(Speech::EthereumStratum1) => {
                // Rounded up, so that the miner's target is never the easier one.
                let difficulty =
                    job.target.difficulty() * 65_535.0 / 2_f64.powi(48) * (1.0 + 1e-12);
                vec![
                    notification("mining.set_difficulty", json!([difficulty])),
                    notify(json!([id, seed, header, clean])),
                ]
            }
            Some(Speech::EthereumStratum2) => {
                let epoch = format!("{:x}", job.work.epoch.number);
                let terms =
                    json!({"epoch": epoch, "target": target, "extranonce": self.extranonce});
                let params =
                    json!([id, format!("{height:x}"), header, u8::from(clean).to_string()]);
                vec![
                    json!({"method": "mining.set", "params": terms}),
                    json!({"method": "mining.notify", "params": params}),
                ]
            }
        }
    }
}
