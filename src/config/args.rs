//! Every setting of `warpick mine`. A field's name is its flag and its key in the file.
//!
//! A field's doc comment is its help text. Names and short forms are released: add to them, but
//! change none. Other spellings are in `other_miners` for flags, and in `keys` for the file. The
//! structs have plain comments, since clap would show a doc comment as help.

use std::convert::Infallible;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::card_choice::CardKind;
use super::values::*;
use super::{SettingArgs, StateArgs};
use crate::device::{Layout, Variant};
use crate::pow::Algorithm;
use crate::stratum::{Dialect, Fingerprint, PoolUrl, Proxy, Secret};

fn secret(text: &str) -> Result<Secret, Infallible> {
    Ok(Secret::new(text))
}

#[derive(Args, Debug)]
pub(crate) struct MineArgs {
    /// Read settings from a TOML file; a later file overrides it, and flags override all
    #[arg(short, long, value_name = "FILE")]
    pub config: Vec<PathBuf>,
    /// Print the resolved settings, passwords hidden, and exit
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub pool: PoolArgs,
    #[command(flatten)]
    pub gpu: GpuArgs,
    #[command(flatten)]
    pub rig: RigArgs,
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Pools (each may be given again for each -o)")]
pub(crate) struct PoolArgs {
    /// The algorithm, or auto to guess it; `warpick algorithms` lists them
    #[arg(short, long)]
    pub algo: Option<AlgorithmChoice>,
    /// Choose the algorithm by the coin's ticker or name
    #[arg(long, value_name = "TICKER", value_parser = Algorithm::for_coin)]
    pub coin: Option<Algorithm>,
    /// Use the rules of the coin's test network
    #[arg(long)]
    pub testnet: bool,
    /// The pool or node, such as stratum+tcp://pool.example:3333; repeat it for backups
    #[arg(short = 'o', long, value_parser = Redacted(str::parse::<PoolUrl>))]
    pub url: Option<PoolUrl>,
    /// The login, usually a wallet address
    #[arg(short, long, value_name = "LOGIN")]
    pub user: Option<String>,
    /// The password [default: x]
    #[arg(short, long, env = "WARPICK_PASS", hide_env_values = true, value_parser = secret)]
    pub pass: Option<Secret>,
    /// This rig's name at the pool
    #[arg(short, long)]
    pub worker: Option<String>,
    /// Skip detection: kawpow, ethereumstratum1, ethproxy, plain, ethereumstratum2, conflux, ergo, getwork, solo or ergonode
    #[arg(long)]
    pub dialect: Option<Dialect>,
    /// Use TLS whatever the scheme: for the stratum+tcp pool before it, or else for all
    #[arg(long)]
    pub tls: bool,
    /// Trust only the authorities in this PEM file
    #[arg(long, value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
    /// Trust only the certificate with this SHA-256
    #[arg(long, value_name = "HEX")]
    pub tls_fingerprint: Option<Fingerprint>,
    /// Connect through socks5://[USER:PASSWORD@]HOST:PORT, which resolves the names
    #[arg(long, value_name = "URL", env = "WARPICK_PROXY", hide_env_values = true, value_parser = Redacted(str::parse::<Proxy>))]
    #[allow(rustdoc::broken_intra_doc_links)]
    pub proxy: Option<Proxy>,
    /// Where a Firo node is to pay the blocks that you find
    #[arg(short, long, value_name = "ADDRESS")]
    pub reward_address: Option<String>,
    /// Tell the pool the hashrate, once a minute
    #[arg(short = 'R', long)]
    pub report_hashrate: bool,
    /// Do not ask for extranonce changes; a few pools hang up on that
    #[arg(long)]
    pub no_extranonce_subscribe: bool,
    /// Follow the pool when it asks to reconnect to another host
    #[arg(long)]
    pub allow_redirect: bool,
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "GPUs (one value for all, or a list in the order of -d)")]
pub(crate) struct GpuArgs {
    /// Mine this percentage of the time, in short batches, to keep a desktop usable [default: 100]
    #[arg(long, value_name = "PERCENT")]
    pub intensity: Option<List<Percent>>,
    /// Use this kernel variant in place of tuning; `warpick kernel -a ALGO --variant all` lists them
    #[arg(long, value_name = "NAME")]
    pub variant: Option<List<Variant>>,
    /// Pause when the core reaches this temperature
    #[arg(long, value_name = "CELSIUS")]
    pub temp_stop: Option<List<Celsius>>,
    /// Resume when the core has cooled to this [default: 10 less]
    #[arg(long, value_name = "CELSIUS")]
    pub temp_start: Option<List<Celsius>>,
    /// Pause when the memory reaches this temperature
    #[arg(long, value_name = "CELSIUS")]
    pub memory_temp_stop: Option<List<Celsius>>,
    /// Resume when the memory has cooled to this [default: 10 less]
    #[arg(long, value_name = "CELSIUS")]
    pub memory_temp_start: Option<List<Celsius>>,
    #[command(flatten)]
    pub settings: SettingArgs,
}

/// The keys that a `[[gpus]]` table has besides those of `GpuArgs`. It has at least one.
#[derive(Args, Debug)]
pub(super) struct GpuTable {
    #[arg(long)]
    pub device: Option<DeviceName>,
    #[command(flatten)]
    pub kind: CardKind,
    #[arg(long)]
    pub algo: Option<Algorithm>,
}

/// The keys that a `[[groups]]` table has besides those of `PoolArgs`.
#[derive(Args, Debug)]
pub(super) struct GroupTable {
    #[arg(long, value_parser = group_name)]
    pub name: Option<String>,
    #[arg(long)]
    pub devices: Option<List<DeviceName>>,
    #[command(flatten)]
    pub kind: CardKind,
}

#[derive(Args, Clone, Debug)]
pub(crate) struct RigArgs {
    #[command(flatten)]
    pub devices: DeviceArgs,
    /// After a GPU error that only a new process can clear
    #[arg(long, value_name = "ACTION", default_value = "restart", ignore_case = true)]
    pub on_gpu_error: GpuErrorAction,
    /// Run this program at each event, with the event's name as its argument
    #[arg(long, value_name = "PROGRAM")]
    pub on_event: Option<PathBuf>,
    /// Mine in one process, with no parent to replace it when it hangs or crashes
    #[arg(long)]
    pub no_watchdog: bool,
    /// Reload the config file whenever it is saved, as SIGUSR1 does
    #[arg(long)]
    pub watch_config: bool,
    #[command(flatten)]
    pub network: NetworkArgs,
    #[command(flatten)]
    pub energy: EnergyArgs,
    #[command(flatten)]
    pub api: ApiArgs,
    #[command(flatten)]
    pub log: LogArgs,
    /// Show a dashboard in the terminal
    #[arg(long)]
    pub tui: bool,
    /// Log a table of the GPUs this often; 0 is never
    #[arg(long, value_name = "SECONDS", default_value = "30")]
    pub report_interval: Seconds,
}

impl RigArgs {
    /// Whether a card that needs a new process gets one.
    pub fn restarts(&self) -> bool {
        self.on_gpu_error == GpuErrorAction::Restart && !self.no_watchdog
    }
}

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GpuErrorAction {
    /// Mine on in a new process
    Restart,
    /// Exit with status 4
    Exit,
    /// Set the card aside, and mine on with the others
    Continue,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Devices")]
pub(crate) struct DeviceArgs {
    /// GPUs by number or PCI address; or all, nvidia, amd, intel, opencl:N or cpu [default: NVIDIA's cards, or else the others]
    #[arg(short, long, value_name = "LIST")]
    pub devices: Option<List<DeviceName>>,
    #[command(flatten)]
    pub compiler: CompilerArgs,
    /// Whether to keep a second copy of the DAG, which saves energy on a few large cards
    #[arg(long, value_name = "LAYOUT", default_value = "auto", ignore_case = true)]
    pub dag_layout: LayoutChoice,
    /// Epochs to hold while memory allows, the one in use included
    #[arg(long, value_name = "COUNT", default_value = "3", value_parser = clap::value_parser!(u8).range(1..=16))]
    pub keep_epochs: u8,
    /// Where to store light caches and tuning results [default: warpick in the user's cache folder]
    #[arg(long, value_name = "DIR", env = "WARPICK_CACHE_DIR")]
    pub cache_dir: Option<PathBuf>,
    /// Store neither of those
    #[arg(long)]
    pub no_disk_cache: bool,
    #[command(flatten)]
    pub state: StateArgs,
}

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LayoutChoice {
    /// Mirror it where the card can, memory is to spare and a trial shows a gain
    Auto,
    /// Never mirror it
    Plain,
    /// Mirror it where the card can and memory is to spare, with no trial
    Mirrored,
}

impl LayoutChoice {
    /// `None` leaves it to a trial.
    pub fn forced(self) -> Option<Layout> {
        match self {
            LayoutChoice::Auto => None,
            LayoutChoice::Plain => Some(Layout::Plain),
            LayoutChoice::Mirrored => Some(Layout::Mirrored),
        }
    }
}

impl DeviceArgs {
    pub fn has_gpu(&self) -> bool {
        self.devices.as_ref().is_none_or(|list| list.0.iter().any(|name| *name != DeviceName::Cpu))
    }
}

#[derive(Args, Clone, Debug)]
pub(crate) struct CompilerArgs {
    /// The NVRTC library, or a folder that holds it
    #[arg(long, value_name = "PATH", env = "WARPICK_NVRTC")]
    pub nvrtc: Option<PathBuf>,
    /// Have the driver compile PTX, as for a card newer than NVRTC
    #[arg(long)]
    pub force_ptx: bool,
    /// Compile so that profilers and compute-sanitizer can point at source lines
    #[arg(long)]
    pub line_info: bool,
}

#[derive(Args, Clone, Copy, Debug)]
#[command(next_help_heading = "Network")]
pub(crate) struct NetworkArgs {
    /// How long to wait for a connection or an answer
    #[arg(long, value_name = "SECONDS", default_value = "10")]
    pub reply_timeout: Seconds<100>,
    /// Leave a pool or node that has had no new job for this long [default: 15 block times, and at least 300]
    #[arg(long, value_name = "SECONDS")]
    pub job_timeout: Option<Seconds<100>>,
    /// How often to ask for work from a node, or from a pool that sends none by itself
    #[arg(long, value_name = "SECONDS", default_value = "0.5")]
    pub poll_interval: Seconds<10>,
    /// The first wait before a better pool is tried from a backup; 0 is never
    #[arg(long, value_name = "SECONDS", default_value = "30")]
    pub failover_return: Seconds,
    /// Exit with status 6 once every pool has failed in turn
    #[arg(long)]
    pub exit_after_last_pool: bool,
}

#[derive(Args, Clone, Copy, Debug)]
#[command(next_help_heading = "Energy")]
pub(crate) struct EnergyArgs {
    /// What a kilowatt-hour costs, in your own currency, such as 0.28
    #[arg(long, value_name = "PRICE")]
    pub power_price: Option<Price>,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "API")]
pub(crate) struct ApiArgs {
    /// Serve the dashboard, metrics and APIs here; a bare port is on loopback
    #[arg(long, value_name = "[ADDR:]PORT", allow_negative_numbers = true)]
    pub api_bind: Option<ApiBind>,
    /// Allow control to those who know this; without one, the APIs only read
    #[arg(long, value_name = "TOKEN", env = "WARPICK_API_TOKEN", hide_env_values = true, value_parser = secret)]
    pub api_token: Option<Secret>,
    /// Names by which the rig may be addressed, besides its own and localhost
    #[arg(long, value_name = "NAMES")]
    pub api_hosts: Option<List<String>>,
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Logging")]
pub(crate) struct LogArgs {
    /// error, warn, info, debug, or trace, which shows the messages on the wire
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,
    /// Write each log line as a JSON object
    #[arg(long)]
    pub log_json: bool,
    /// Also log to this file, which rotates
    #[arg(long, value_name = "FILE")]
    pub log_file: Option<PathBuf>,
    /// The size at which the file rotates; four old ones are kept
    #[arg(long, value_name = "MIB", default_value = "10", value_parser = clap::value_parser!(u16).range(1..))]
    pub log_file_size: u16,
    /// No colours; so too with NO_COLOR set
    #[arg(long)]
    pub no_color: bool,
    /// No times, for journals that add their own
    #[arg(long)]
    pub no_timestamps: bool,
    /// Write a timeline that Perfetto opens
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
}
