//! 256-bit hashes and their hex form.
//!
//! Hex is read with or without `0x` and in either case, and is written in lower case without it.

use std::fmt;
use std::str::FromStr;

/// 32 bytes, in the order in which they are hashed and written in hex.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Hash256(pub [u8; 32]);

/// What one nonce hashes to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hashes {
    /// The digest of the DAG reads, which pools and nodes check too.
    pub mix_hash: Hash256,
    /// The number to compare with the target.
    pub final_hash: Hash256,
}

/// Text that is not hex of the expected length.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {0} hex digits, with or without 0x")]
pub struct ParseHexError(pub(super) &'static str);

impl Hash256 {
    pub(crate) fn from_words(words: [u32; 8]) -> Hash256 {
        Hash256(bytemuck::cast(words))
    }

    pub(crate) fn words(self) -> [u32; 8] {
        bytemuck::cast(self.0)
    }
}

pub(crate) fn strip_0x(text: &str) -> &str {
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")).unwrap_or(text)
}

pub(crate) fn parse_hex_u64(text: &str) -> Result<u64, ParseHexError> {
    let digits = strip_0x(text);
    let error = ParseHexError("1 to 16");
    // `from_str_radix` alone would also take a sign.
    if digits.starts_with('+') {
        return Err(error);
    }
    u64::from_str_radix(digits, 16).map_err(|_| error)
}

impl FromStr for Hash256 {
    type Err = ParseHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut bytes = [0; 32];
        hex::decode_to_slice(strip_0x(text), &mut bytes).map_err(|_| ParseHexError("64"))?;
        Ok(Hash256(bytes))
    }
}

impl fmt::Display for Hash256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl fmt::Debug for Hash256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
