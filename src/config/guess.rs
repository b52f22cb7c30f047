//! `-a auto`, for the command lines of miners that knew only one algorithm and so name none.

use crate::pow::Algorithm;

/// The algorithm that a wallet's form suggests. If it suggests none: Ethash, and true, which
/// leaves it to the pool's dialect whether it is KawPow after all.
pub(super) fn algorithm(login: &str, host: &str) -> (Algorithm, bool) {
    let wallet = login.split(['.', '/']).next().unwrap_or(login);
    let host_names = |coin: &str| host.split(['.', '-']).any(|label| label.starts_with(coin));
    let name = match (wallet.as_bytes(), wallet.len()) {
        _ if !wallet.bytes().all(|byte| byte.is_ascii_alphanumeric()) => None,
        ([b'R', ..], 34) => Some("kawpow"),
        ([b'a', ..], 34) => Some("firopow"),
        ([b'E', ..], 34) => Some("evrprogpow"),
        ([b'M', ..], 34) => Some("meowpow"),
        ([b'T', ..], 34) => Some("meraki"),
        ([b'Z', b'x', ..], 97) => Some("progpowz"),
        ([b'0', b'x', ..], 42) if host_names("quai") => Some("kawpow"),
        ([b'0', b'x', ..], 42) if !host_names("etc") => Some("ethash"),
        _ => None,
    };
    // Nothing in a job tells Etchash from Ethash.
    let name = name.or(host_names("etc").then_some("etchash"));
    (name.unwrap_or("ethash").parse().expect("these names are in the table"), name.is_none())
}
