//! A share as a miner hands it in, and the reasons to turn it down.

use serde_json::Value;

use crate::pow::{Hash256, InvalidShare};

/// Why a share is turned down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rejection {
    Malformed,
    Stale,
    Duplicate,
    /// The pool has been told to reject every share.
    Unwanted,
    OutsideExtranonce,
    Invalid(InvalidShare),
}

impl Rejection {
    pub fn code_and_text(self) -> (i32, String) {
        match self {
            Rejection::Malformed => (20, "malformed share".into()),
            Rejection::Stale => (21, "job not found".into()),
            Rejection::Duplicate => (22, "duplicate share".into()),
            Rejection::Unwanted => (20, "this pool wants no shares".into()),
            Rejection::OutsideExtranonce => (24, "nonce out of range".into()),
            Rejection::Invalid(why) => (23, why.to_string()),
        }
    }
}

/// A share as it was handed in: well formed, but not yet checked. It names its job by id, by
/// header, or by both.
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
    let text = value.as_str().ok_or(Rejection::Malformed)?;
    let hex = text.strip_prefix(prefix).ok_or(Rejection::Malformed)?;
    let is_lower_hex = hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    if hex.len() == digits && is_lower_hex { Ok(hex) } else { Err(Rejection::Malformed) }
}

/// A nonce from its sixteen hex digits.
pub(super) fn parse_nonce(digits: &str) -> Result<u64, Rejection> {
    u64::from_str_radix(digits, 16).map_err(|_| Rejection::Malformed)
}

impl Claim {
    /// From a nonce and a header, each with its `0x`.
    pub fn without_mix_hash(nonce: &Value, header: &Value) -> Result<Claim, Rejection> {
        let header = strict_hex(header, "0x", 64)?.parse().ok();
        let nonce = parse_nonce(strict_hex(nonce, "0x", 16)?)?;
        Ok(Claim { job_id: None, header, nonce, mix_hash: None })
    }

    /// From a nonce, which always has its `0x`, and a header and mix hash that have `prefix`.
    pub fn read(
        nonce: &Value,
        header: &Value,
        mix_hash: &Value,
        prefix: &str,
    ) -> Result<Claim, Rejection> {
        Ok(Claim {
            job_id: None,
            header: strict_hex(header, prefix, 64)?.parse().ok(),
            nonce: parse_nonce(strict_hex(nonce, "0x", 16)?)?,
            mix_hash: strict_hex(mix_hash, prefix, 64)?.parse().ok(),
        })
    }
}
