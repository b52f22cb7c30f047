//! Turns other miners' command lines into ours. Flags that differ only in spelling are aliases
//! in `args` instead.

use std::collections::VecDeque;

use super::layers::parser_for;
use super::{ConfigError, MineArgs};
use crate::stratum::PoolUrl;

#[derive(Clone, Copy)]
enum Takes {
    Nothing,
    One,
    /// The numbers that follow, if any.
    Numbers,
}

#[derive(Clone, Copy)]
enum Treatment {
    Ignore(&'static str),
    Refuse(&'static str),
    /// From the flag's value to our arguments.
    Become(fn(&str) -> Vec<String>),
}

use {Takes::*, Treatment::*};

fn words<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(String::from).into()
}

fn scaled(flag: &str, value: &str, factor: f64) -> Vec<String> {
    words([flag, &value.parse().map_or(value.into(), |number: f64| (number * factor).to_string())])
}

const TUNED: Treatment = Ignore("the kernels tune themselves; see --variant and --intensity");
const NO_OPENCL: Treatment = Refuse("warpick has no OpenCL; it mines on NVIDIA cards, with CUDA");
const NO_TUNING: Treatment = Refuse("warpick changes no clock, power limit or fan; use nvidia-smi");

const FOREIGN: &[(&[&str], Takes, Treatment)] = &[
    (&["-U", "--cuda"], Nothing, Ignore("CUDA is always used")),
    (&["-G", "--opencl"], Nothing, NO_OPENCL),
    (
        &["--cl-devices", "--cl-global-work", "--cl-local-work", "--cl-nobin", "--cl-noexit"],
        Nothing,
        NO_OPENCL,
    ),
    (&["--pl", "--cclock", "--mclock", "--lock-cclock", "--fan"], Nothing, NO_TUNING),
    (&["--cpu"], Nothing, Become(|_| words(["--devices", "cpu"]))),
    (&["--cu-devices"], Numbers, Become(|list| words(["--devices", list]))),
    (
        &[
            "--cu-grid-size",
            "--cu-block-size",
            "--cu-streams",
            "--cu-schedule",
            "--cu-parallel-hash",
        ],
        One,
        TUNED,
    ),
    (&["-i"], One, TUNED),
    (&["-L", "--dag-load-mode"], One, Ignore("each card builds its own DAG, all at once")),
    (&["--noeval"], Nothing, Ignore("every share is still checked on the CPU")),
    (&["--ergodicity"], One, Ignore("each job gets its own starting nonce")),
    (&["--HWMON"], One, Ignore("the sensors are always read")),
    (
        &["--farm-retries", "--retry-delay"],
        One,
        Ignore("pools are retried for ever, with back-off"),
    ),
    (&["--diff"], One, Ignore("a benchmark needs no difficulty")),
    (&["--stdout"], Nothing, Ignore("logs go to standard error; add 2>&1")),
    (&["--farm-recheck"], One, Become(|millis| scaled("--poll-interval", millis, 0.001))),
    (&["--failover-timeout"], One, Become(|minutes| scaled("--failover-return", minutes, 60.0))),
    (&["--exit"], Nothing, Become(|_| words(["--on-gpu-error", "exit"]))),
    (
        &["--api-port"],
        One,
        Become(|port| if port == "0" { vec![] } else { words(["--api-bind", port]) }),
    ),
    (&["-v", "--verbosity"], Numbers, Become(log_level)),
    (&["-H", "--help-ext"], One, Become(|_| words(["--help"]))),
    (
        &["-P"],
        One,
        Become(|url| {
            if url == "exit" { words(["--exit-after-last-pool"]) } else { words(["--url", url]) }
        }),
    ),
];

/// In ethminer's mask, bit 0 shows the wire.
fn log_level(mask: &str) -> Vec<String> {
    let level = mask
        .parse()
        .map_or("debug", |mask: u32| ["info", "trace", "debug", "trace"][mask as usize % 4]);
    words(["--log-level", level])
}

fn is_url_flag(flag: &str) -> bool {
    ["-o", "-s", "--url", "--pool", "--server"].contains(&flag)
}

fn last_url(arguments: &mut [String]) -> Option<&mut String> {
    arguments.iter().rposition(|flag| is_url_flag(flag)).and_then(|at| arguments.get_mut(at + 1))
}

/// False if there is none, or its scheme cannot be rewritten.
fn secure_last_url(arguments: &mut [String]) -> bool {
    match last_url(arguments) {
        Some(url) if !url.contains("://") => url.insert_str(0, "stratum+ssl://"),
        Some(url) if url.contains("+tcp://") => *url = url.replacen("+tcp://", "+ssl://", 1),
        _ => return false,
    }
    true
}

fn has_plain_stratum(arguments: &[String]) -> bool {
    let urls = arguments.windows(2).filter(|pair| is_url_flag(&pair[0]));
    urls.filter_map(|pair| pair[1].parse::<PoolUrl>().ok()).any(|url| !url.tls && !url.http)
}

/// Takes out the flags, with their values, that a benchmark has no use for.
fn drop_mining_flags(arguments: &mut Vec<String>, notices: &mut Vec<String>) {
    let flags = [
        "--url",
        "--api-bind",
        "--api-password",
        "--display-interval",
        "--on-gpu-error",
        "--poll-interval",
    ];
    while let Some(at) = arguments.iter().position(|flag| flags.contains(&flag.as_str())) {
        notices.push(format!("{} is ignored in a benchmark", arguments[at]));
        arguments.drain(at..arguments.len().min(at + 2));
    }
}

/// The arguments of `mine`, translated.
#[derive(Debug, PartialEq)]
pub(crate) struct Translation {
    /// Starts with the command that they turn out to be for.
    pub arguments: Vec<String>,
    pub notices: Vec<String>,
}

/// Whether `flag` is one of ours that takes a value, which must pass whatever it looks like.
fn takes_value(ours: &clap::Command, flag: &str) -> bool {
    ours.get_arguments().filter(|arg| arg.get_action().takes_values()).any(|arg| {
        let mut longs = arg.get_long().into_iter().chain(arg.get_all_aliases().unwrap_or_default());
        arg.get_short().is_some_and(|short| flag == format!("-{short}"))
            || longs.any(|long| flag.strip_prefix("--") == Some(long))
    })
}

pub(crate) fn translate(arguments: Vec<String>) -> Result<Translation, ConfigError> {
    let (mut rest, mut ours, mut notices) =
        (VecDeque::from(arguments), Vec::<String>::new(), Vec::new());
    let parser = parser_for::<MineArgs>();
    let (mut command, mut names_no_algorithm) = ("mine", false);
    let mut tls_is_for_one = Vec::new();
    while let Some(argument) = rest.pop_front() {
        let joined = ["-P", "-o", "-s"].into_iter().find_map(|flag| {
            let url = argument.strip_prefix(flag).filter(|url| !url.is_empty())?;
            Some((flag, url.trim_start_matches('=')))
        });
        let (flag, attached) =
            joined.or(argument.split_once('=')).map_or((&*argument, None), |(f, v)| (f, Some(v)));
        let flag = flag.replace("--cuda-", "--cu-");
        let mut value = |takes| match (takes, attached) {
            (_, Some(value)) => Ok(value.to_owned()),
            (Nothing, _) => Ok(String::new()),
            (One, _) => {
                rest.pop_front().ok_or_else(|| ConfigError(format!("{flag} needs a value")))
            }
            (Numbers, _) => {
                let numbers = std::iter::from_fn(|| {
                    rest.pop_front_if(|next| next.starts_with(|c: char| c.is_ascii_digit()))
                });
                Ok(numbers.collect::<Vec<_>>().join(","))
            }
        };
        names_no_algorithm |= flag == "-P";
        match (FOREIGN.iter().find(|entry| entry.0.contains(&flag.as_str())), flag.as_str()) {
            (Some((_, _, Refuse(why))), _) => {
                return Err(ConfigError(format!("{flag} is not possible: {why}")));
            }
            (Some((_, takes, Ignore(why))), _) => {
                value(*takes)?;
                notices.push(format!("{flag} is ignored: {why}"));
            }
            (Some((_, takes, Become(ours_for))), _) => ours.extend(ours_for(&value(*takes)?)),
            (_, "--list-devices") => {
                return Ok(Translation { arguments: words(["devices"]), notices });
            }
            (_, "-M" | "--benchmark" | "-Z" | "--simulation") => {
                let height = value(Numbers)?;
                ours.extend(words(["--height", if height.is_empty() { "0" } else { &height }]));
                (command, names_no_algorithm) = ("bench", true);
            }
            // Some miners give the port, and whether it is for TLS, apart from the host.
            (_, "--port" | "-n") => {
                let url = last_url(&mut ours)
                    .ok_or_else(|| ConfigError(format!("{flag} must follow the pool's host")))?;
                *url += &format!(":{}", value(One)?);
            }
            (_, "--tls" | "--ssl") => {
                let word = attached
                    .map(String::from)
                    .or_else(|| rest.pop_front_if(|next| !next.starts_with('-')));
                let is_off = word.is_some_and(|word| {
                    ["0", "off", "false"].contains(&word.to_lowercase().as_str())
                });
                let is_for_one = !is_off && secure_last_url(&mut ours);
                tls_is_for_one.push(is_for_one);
                if !is_off && !is_for_one {
                    ours.push("--tls".into());
                }
            }
            // Apart from its flag, where the two arms above can find it.
            (_, url_flag) if is_url_flag(url_flag) && attached.is_some() => {
                ours.extend(words([url_flag, &value(One)?]));
            }
            _ => {
                let value = if takes_value(&parser, &argument) { rest.pop_front() } else { None };
                ours.extend([argument.clone()].into_iter().chain(value));
            }
        }
    }

    if tls_is_for_one == [true] && has_plain_stratum(&ours) {
        notices.push("--tls is for the pool before it, and another has no TLS; put it before the first -o for all".into());
    }
    if command == "bench" {
        drop_mining_flags(&mut ours, &mut notices);
    }
    let settles_algorithm = |flag: &String| match flag.strip_prefix("--") {
        Some(long) => ["algo", "coin", "config"].iter().any(|name| long.starts_with(name)),
        None => flag.starts_with("-a") || flag.starts_with("-c"),
    };
    if names_no_algorithm && !ours.iter().any(settles_algorithm) {
        let algorithm = if command == "bench" { "ethash" } else { "auto" };
        notices.push(format!(
            "no algorithm is named, so this is -a {algorithm}; check that it is the right one"
        ));
        ours.extend(words(["--algo", algorithm]));
    }
    if std::env::var_os("SSL_NOVERIFY").is_some() {
        notices.push(
            "SSL_NOVERIFY is ignored: certificates are still verified; see --tls-fingerprint"
                .into(),
        );
    }
    ours.insert(0, command.into());
    Ok(Translation { arguments: ours, notices })
}
