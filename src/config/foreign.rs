//! The table of other miners' flags, and what becomes of each. `compat` applies it.

use {Takes::*, Treatment::*};

/// What follows a flag on the command line.
#[derive(Clone, Copy)]
pub(super) enum Takes {
    Nothing,
    One,
    /// The numbers that follow, if any.
    Numbers,
}

/// What becomes of a flag. Each text is a reason, for the user.
#[derive(Clone, Copy)]
pub(super) enum Treatment {
    Ignore(&'static str),
    Refuse(&'static str),
    /// From the flag's value to our arguments.
    Rewrite(fn(&str) -> Vec<String>),
}

const TUNED: Treatment = Ignore("the kernels tune themselves; see --variant and --intensity");
const NO_OPENCL: Treatment = Refuse("warpick has no OpenCL; it mines on NVIDIA cards, with CUDA");
const NO_TUNING: Treatment = Refuse("warpick changes no clock, power limit or fan; use nvidia-smi");

/// Each row has the spellings, what follows them, and what becomes of them.
const FOREIGN: &[(&[&str], Takes, Treatment)] = &[
    (&["-U", "--cuda"], Nothing, Ignore("CUDA is always used")),
    (&["-G", "--opencl"], Nothing, NO_OPENCL),
    (
        &["--cl-devices", "--cl-global-work", "--cl-local-work", "--cl-nobin", "--cl-noexit"],
        Nothing,
        NO_OPENCL,
    ),
    (&["--pl", "--cclock", "--mclock", "--lock-cclock", "--fan"], Nothing, NO_TUNING),
    (&["--cpu"], Nothing, Rewrite(|_| words(["--devices", "cpu"]))),
    (&["--cu-devices"], Numbers, Rewrite(|list| words(["--devices", list]))),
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
    (&["--farm-recheck"], One, Rewrite(|millis| scaled("--poll-interval", millis, 0.001))),
    (&["--failover-timeout"], One, Rewrite(|minutes| scaled("--failover-return", minutes, 60.0))),
    (&["--exit"], Nothing, Rewrite(|_| words(["--on-gpu-error", "exit"]))),
    (&["--api-port"], One, Rewrite(api_port)),
    (&["-v", "--verbosity"], Numbers, Rewrite(log_level)),
    (&["-H", "--help-ext"], One, Rewrite(|_| words(["--help"]))),
    (&["-P"], One, Rewrite(pool_or_exit)),
];

/// `None` for a flag that is not in the table.
pub(super) fn look_up(flag: &str) -> Option<(Takes, Treatment)> {
    let (_, takes, treatment) = FOREIGN.iter().find(|(spellings, ..)| spellings.contains(&flag))?;
    Some((*takes, *treatment))
}

pub(super) fn words<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(String::from).into()
}

/// `flag` with the value in our unit.
fn scaled(flag: &str, value: &str, factor: f64) -> Vec<String> {
    match value.parse::<f64>() {
        Ok(number) => words([flag, &(number * factor).to_string()]),
        // Our own flag's parser will say what is wrong with it.
        Err(_) => words([flag, value]),
    }
}

/// In ethminer, port 0 means no API.
fn api_port(port: &str) -> Vec<String> {
    if port == "0" { Vec::new() } else { words(["--api-bind", port]) }
}

fn pool_or_exit(url: &str) -> Vec<String> {
    if url == "exit" { words(["--exit-after-last-pool"]) } else { words(["--url", url]) }
}

/// In ethminer's mask, bit 0 shows the wire and bit 1 shows more detail.
fn log_level(mask: &str) -> Vec<String> {
    let level = match mask.parse::<u32>() {
        Ok(mask) if mask & 0b01 != 0 => "trace",
        Ok(mask) if mask & 0b10 == 0 => "info",
        _ => "debug",
    };
    words(["--log-level", level])
}
