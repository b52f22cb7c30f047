//! The settings' keys, and those that are not treated like the rest.
//!
//! A key is a flag's long name, without its dashes.

use clap::{Arg, Args, Command};

use super::{EnergyArgs, NetworkArgs, RigArgs};

/// Three keys that are no flags. A pool or a group of a file has the `PATH:LINE:COLUMN` of its table. A
/// pool also has the name of the `[[groups]]` table that it is in, and its coin, where that was named.
pub(super) const PLACE: &str = "place";
pub(super) const GROUP: &str = "group";
pub(super) const TICKER: &str = "ticker";

/// Keys whose whole value is a secret.
pub(super) const SECRET: [&str; 2] = ["pass", "api-token"];

/// Keys whose value is a URL, which may have a secret in it.
pub(super) const URLS: [&str; 2] = ["url", "proxy"];

/// Keys that do not spread from one pool to another, which must not learn its password.
pub(super) const PRIVATE: [&str; 3] = ["pass", "tls-fingerprint", "dialect"];

/// Keys that say who mines and what, which a pool on the command line takes from the file's first.
pub(super) const IDENTITY: [&str; 5] = ["algo", "testnet", "user", "worker", "proxy"];

/// Keys that belong to one coin. A later file's own pools are for its coin, and an earlier's for theirs.
pub(super) const OF_ONE_COIN: [&str; 5] = ["algo", TICKER, "testnet", "user", "reward-address"];

/// Keys that do nothing without another.
pub(super) const DEPENDENT: [(&str, &str); 4] = [
    ("api-hosts", "api-bind"),
    ("log-file-size", "log-file"),
    ("temp-start", "temp-stop"),
    ("memory-temp-start", "memory-temp-stop"),
];

/// The one key of a card that only a restart changes, since its kernel is chosen when it is opened.
pub(super) const FIXED_GPU_KEY: &str = "variant";

/// A parser for `T` alone. The environment has been read already, where it belongs.
pub(super) fn parser_for<T: Args>() -> Command {
    let command = Command::new("warpick").no_binary_name(true).disable_help_flag(true);
    T::augment_args(command).mut_args(|arg| arg.env(None))
}

/// The long names of `T`'s flags, which are its keys in a layer.
pub(super) fn keys<T: Args>() -> Vec<String> {
    parser_for::<T>().get_arguments().filter_map(Arg::get_long).map(String::from).collect()
}

/// A key as the file's examples write it.
pub(super) fn as_in_file(key: &str) -> String {
    key.replace('-', "_")
}

/// The keys at the top of the file that only a restart changes.
pub(super) fn fixed_keys() -> Vec<String> {
    let live_keys = [keys::<NetworkArgs>(), keys::<EnergyArgs>()].concat();
    let mut fixed = keys::<RigArgs>();
    fixed.retain(|key| !live_keys.contains(key));
    fixed.push(FIXED_GPU_KEY.into());
    fixed
}

/// Other names by which a file may give a key. Stored files have them, so none may go.
const OTHER_NAMES: [(&str, &[&str]); 21] = [
    ("algo", &["algorithm"]),
    ("url", &["pool", "server"]),
    ("user", &["wallet", "wal", "username"]),
    ("pass", &["password"]),
    ("worker", &["worker-name", "rig-id", "rig-name"]),
    ("report-hashrate", &["report-hr"]),
    ("devices", &["gpus", "device"]),
    ("temp-stop", &["tstop"]),
    ("temp-start", &["tstart"]),
    ("lock-cclock", &["cclk"]),
    ("lock-mclock", &["mclk"]),
    ("cclock", &["coff"]),
    ("mclock", &["moff"]),
    ("fan", &["fan-control"]),
    ("reply-timeout", &["response-timeout"]),
    ("job-timeout", &["work-timeout"]),
    ("api-bind", &["api-port", "api-bind-http"]),
    ("api-token", &["api-password"]),
    ("report-interval", &["display-interval"]),
    ("no-color", &["nocolor"]),
    ("no-timestamps", &["syslog"]),
];

/// Whether a file may write `name` for `key`.
pub(super) fn is_name_of(key: &str, name: &str) -> bool {
    key == name || OTHER_NAMES.iter().any(|(own, names)| *own == key && names.contains(&name))
}
