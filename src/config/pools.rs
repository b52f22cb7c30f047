//! One pool's settings, checked against each other.

use super::layers::Layer;
use super::{AlgorithmChoice, ConfigError, NetworkArgs, PoolArgs, guess};
use crate::pow::ProtocolFamily;
use crate::stratum::{Pool, Timeouts, Trust};

pub(super) fn build(layer: &Layer, network: &NetworkArgs) -> Result<Pool, ConfigError> {
    let args: PoolArgs = layer.build()?;
    let mut url =
        args.url.ok_or_else(|| ConfigError("a [[pools]] table has no url; add one".into()))?;
    url.tls |= args.tls;
    let problem = |text: &str| ConfigError(format!("{url}: {text}"));
    let user = args.user.unwrap_or_default();
    let (algorithm, algorithm_is_open) = match args.algo {
        Some(AlgorithmChoice::Named(algorithm)) => (algorithm, false),
        Some(AlgorithmChoice::Auto) => {
            guess::algorithm(args.reward_address.as_ref().unwrap_or(&user), &url.address.host)
        }
        None => return Err(problem("no algorithm is given; add, say, -a kawpow or --coin RVN")),
    };

    if user.is_empty() && !url.http {
        return Err(problem("no login is given; add -u WALLET"));
    }
    if url.http
        && algorithm.row().protocol_family == ProtocolFamily::Firo
        && args.reward_address.is_none()
    {
        return Err(problem("a Firo node needs to know whom to pay; add --reward-address"));
    }
    if args.dialect.is_some_and(|dialect| dialect.is_http() != url.http) {
        return Err(problem("getwork and solo go with http:// URLs, and no other dialect does"));
    }
    let trust = match (args.tls_fingerprint, &args.tls_ca) {
        (Some(_), _) if !url.tls => {
            return Err(problem("a fingerprint needs TLS; use stratum+ssl://"));
        }
        (Some(pin), _) => Trust::Pinned(pin),
        (None, Some(path)) => {
            Trust::authority(path).map_err(|cause| problem(&format!("--tls-ca {cause}")))?
        }
        (None, None) => Trust::Public,
    };
    let defaults = Pool::at(url, if args.testnet { algorithm.on_testnet() } else { algorithm });
    Ok(Pool {
        algorithm_is_open,
        user,
        worker: args.worker.filter(|name| !name.is_empty()),
        password: args.pass.unwrap_or(defaults.password.clone()),
        dialect: args.dialect,
        trust,
        proxy: args.proxy,
        reward_address: args.reward_address,
        report_hashrate: args.report_hashrate,
        subscribe_extranonce: !args.no_extranonce_subscribe,
        allow_redirect: args.allow_redirect,
        timeouts: Timeouts {
            reply: network.reply_timeout.0,
            job: network.job_timeout.0,
            poll: network.poll_interval.0,
        },
        ..defaults
    })
}
