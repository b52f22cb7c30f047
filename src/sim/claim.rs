//! A share as a miner hands it in, and the reasons to turn it down.

use serde_json::Value;

use crate::pow::{Hash256, InvalidShare};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rejection {
    Malformed,
    Stale,
    Duplicate,
    OutsideExtranonce,
    Invalid(InvalidShare),
}

impl Rejection {
    pub fn code_and_text(self) -> (i32, String) {
        match self {
            Rejection::Malformed => (20, "malformed share".into()),
            Rejection::Stale => (21, "job not found".into()),
            Rejection::Duplicate => (22, "duplicate share".into()),
            Rejection::OutsideExtranonce => (24, "nonce out of range".into()),
            Rejection::Invalid(why) => (23, why.to_string()),
        }
    }
}

/// A share as it was handed in.
pub(super) struct Claim {
    pub job_id: Option<String>,
    pub header: Option<Hash256>,
    pub nonce: u64,
    pub mix_hash: Option<Hash256>,
}

/// Hex as strict servers want it: `prefix`, then exactly `digits` digits in lower case.
pub(super) fn strict_hex<'a>(
    value: &'a Value,
    prefix: &str,
    digits: usize,
) -> Result<&'a str, Rejection> {
    let is_strict = |hex: &&str| {
        hex.len() == digits && hex.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
    };
    value
        .as_str()
        .and_then(|text| text.strip_prefix(prefix))
        .filter(is_strict)
        .ok_or(Rejection::Malformed)
}

impl Claim {
    /// From a nonce, which always has its `0x`, and a header and mix hash that have `prefix`.
    pub fn read([nonce, header, mix_hash]: [&Value; 3], prefix: &str) -> Result<Claim, Rejection> {
        let hash = |value| strict_hex(value, prefix, 64).map(|hex| hex.parse().ok());
        let nonce = u64::from_str_radix(strict_hex(nonce, "0x", 16)?, 16)
            .map_err(|_| Rejection::Malformed)?;
        Ok(Claim { job_id: None, header: hash(header)?, nonce, mix_hash: hash(mix_hash)? })
    }
}
