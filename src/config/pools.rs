//! One pool's settings, checked against each other.
//!
//! An error names the pool, by a URL that has no login in it.

use super::layer::Layer;
use super::{AlgorithmChoice, ConfigError, Files, NetworkArgs, PoolArgs, guess};
use crate::pow::{Algorithm, ProtocolFamily};
use crate::stratum::{Customs, Password, Pool, PoolUrl, Timeouts, Trust};

/// `layer` is complete: the defaults and the other sources are stacked in it.
pub(super) fn build(
    layer: &Layer,
    network: &NetworkArgs,
    files: &mut Files,
) -> Result<Pool, ConfigError> {
    let mut args: PoolArgs = layer.build()?;
    // A script's variable may have been empty.
    args.reward_address.take_if(|address| address.trim().is_empty());
    let Some(mut url) = args.url.clone() else {
        return Err(ConfigError("a [[pools]] table has no url; add one".into()));
    };
    url.tls |= args.tls;
    let user = args.user.clone().unwrap_or_default();

    let known_algorithm = match args.algo {
        Some(AlgorithmChoice::Named(algorithm)) => Some(algorithm),
        Some(AlgorithmChoice::Auto) => {
            let wallet = args.reward_address.as_ref().unwrap_or(&user);
            guess::algorithm(wallet, &url.address.host)
        }
        None => {
            let text =
                "no algorithm is given; add, say, -a kawpow or --coin RVN, or set WARPICK_ALGO";
            return Err(error(&url, text));
        }
    };
    let mut algorithm = known_algorithm.unwrap_or_else(|| guess::fallback(args.dialect));
    let algorithm_is_open =
        args.algo == Some(AlgorithmChoice::Auto) && guess::may_be_wrong(algorithm);
    if args.testnet {
        algorithm = algorithm.on_testnet();
    }

    let is_conflux = algorithm.row().protocol_family == ProtocolFamily::Conflux;
    if is_conflux && url.http {
        return Err(error(
            &url,
            "Conflux's node serves miners by stratum; use stratum+tcp://HOST:32525",
        ));
    }
    if let Some(dialect) = args.dialect.filter(|dialect| !Customs::of(algorithm).allows(*dialect)) {
        return Err(error(
            &url,
            &format!("{algorithm} is not mined in the dialect {dialect}; leave out --dialect"),
        ));
    }
    if user.trim().is_empty() && !url.http {
        return Err(error(&url, "no login is given; add -u WALLET, or set WARPICK_USER"));
    }
    if is_firo_node(&url, algorithm) && args.reward_address.is_none() {
        return Err(error(&url, "a Firo node needs to know whom to pay; add --reward-address"));
    }
    if args.dialect.is_some_and(|dialect| dialect.is_http() != url.http) {
        return Err(error(
            &url,
            "getwork, solo and ergonode go with http:// URLs, and no other dialect does",
        ));
    }
    let trust = trust(&args, &url, files)?;

    let defaults = Pool::at(url, algorithm);
    Ok(Pool {
        algorithm_is_open,
        user,
        worker: args.worker.filter(|name| !name.is_empty()),
        password: Password::new(args.pass, &defaults.url.address),
        dialect: args.dialect,
        trust,
        proxy: args.proxy,
        reward_address: args.reward_address,
        report_hashrate: args.report_hashrate,
        subscribe_extranonce: !args.no_extranonce_subscribe,
        allow_redirect: args.allow_redirect,
        timeouts: Timeouts {
            reply: network.reply_timeout.0,
            job: network.job_timeout.map(|timeout| timeout.0),
            poll: network.poll_interval.0,
        },
        ..defaults
    })
}

/// Only such a node is told whom to pay.
pub(super) fn is_firo_node(url: &PoolUrl, algorithm: Algorithm) -> bool {
    url.http && algorithm.row().protocol_family == ProtocolFamily::Firo
}

fn trust(args: &PoolArgs, url: &PoolUrl, files: &mut Files) -> Result<Trust, ConfigError> {
    if let Some(fingerprint) = args.tls_fingerprint {
        if !url.tls {
            return Err(error(url, "a fingerprint needs TLS; use stratum+ssl://"));
        }
        return Ok(Trust::Pinned(fingerprint));
    }
    let Some(path) = &args.tls_ca else { return Ok(Trust::Public) };
    let bad_file = |cause: String| error(url, &format!("--tls-ca {}: {cause}", path.display()));
    let pem = files.read(path).map_err(|cause| bad_file(cause.to_string()))?;
    Trust::authority(&pem).map_err(bad_file)
}

fn error(url: &PoolUrl, text: &str) -> ConfigError {
    ConfigError(format!("{url}: {text}"))
}
