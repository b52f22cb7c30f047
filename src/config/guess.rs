//! `-a auto`, for the command lines of miners that knew only one algorithm and so name none.

use crate::pow::Algorithm;

/// The algorithm that a wallet's form or a pool's name suggests, if either does.
pub(super) fn algorithm(login: &str, host: &str) -> Option<Algorithm> {
    let wallet = login.split(['.', '/']).next().unwrap_or(login);
    let name = match from_wallet(wallet, host) {
        Some(name) => name,
        // Nothing in a wallet or a job tells Etchash from Ethash.
        None if names_coin(host, "etc") => "etchash",
        None => return None,
    };
    Some(named(name))
}

/// What to start with when nothing suggests an algorithm.
pub(super) fn fallback() -> Algorithm {
    named("ethash")
}

fn named(name: &str) -> Algorithm {
    name.parse().expect("these names are in the table")
}

/// Whether it has the form of an address on Conflux or on its test network.
pub(super) fn is_conflux_wallet(wallet: &str) -> bool {
    let address = wallet.strip_prefix("cfx:").or_else(|| wallet.strip_prefix("cfxtest:"));
    address.is_some_and(|address| address.len() == 42)
}

fn from_wallet(wallet: &str, host: &str) -> Option<&'static str> {
    if is_conflux_wallet(wallet) {
        return Some("octopus");
    }
    if !wallet.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return None;
    }
    match (wallet.as_bytes(), wallet.len()) {
        ([b'R', ..], 34) => Some("kawpow"),
        ([b'a', ..], 34) => Some("firopow"),
        ([b'E', ..], 34) => Some("evrprogpow"),
        ([b'M', ..], 34) => Some("meowpow"),
        ([b'T', ..], 34) => Some("meraki"),
        ([b'Z', b'x', ..], 97) => Some("progpowz"),
        ([b'0', b'x', ..], 42) if names_coin(host, "quai") => Some("kawpow"),
        ([b'0', b'x', ..], 42) if !names_coin(host, "etc") => Some("ethash"),
        _ => None,
    }
}

fn names_coin(host: &str, coin: &str) -> bool {
    host.split(['.', '-']).any(|label| label.starts_with(coin))
}
