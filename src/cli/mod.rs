//! The command line. Each command has a file, which wires the other folders together.

mod algorithms;
mod bench;
mod bench_mining;
mod demo;
mod devices;
mod doctor;
mod failure;
mod hash;
mod kernel;
mod manual;
mod mine;
mod pool;
mod process;
mod rig;
mod signals;

use std::io::Write;
use std::time::Instant;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use self::failure::{Exit, Failure};
use crate::config::{self, Config, LogArgs, MineArgs};
use crate::monitor::log::{self, Log};
use crate::pow::{Algorithm, Hash256, Work};

const EXAMPLE: &str = "Mining is the default command:\n  warpick -a kawpow -o stratum+tcp://pool.example:3333 -u WALLET -w rig1";

#[derive(Parser)]
#[command(name = "warpick", version, about, after_help = EXAMPLE, arg_required_else_help = true, propagate_version = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Mine for a pool or a node
    Mine(Box<MineArgs>),
    /// Mine a few shares for the built-in pool, to see that everything works
    Demo(demo::Demo),
    /// Measure the hashrate, with no pool
    Bench(bench::Bench),
    /// List the GPUs
    Devices(devices::Devices),
    /// Check the driver, NVRTC and each GPU, and say what to do about each fault
    Doctor(doctor::Doctor),
    /// List the algorithms, their DAG sizes, and how long each card can mine them
    #[command(alias = "algos")]
    Algorithms(algorithms::Algorithms),
    /// Compute one hash
    Hash(hash::Hash),
    /// Compile the kernels and report what they use; needs no GPU
    Kernel(kernel::Kernels),
    /// Run the built-in pool, which also serves as a node, for tests
    Pool(pool::Pool),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
}

/// An algorithm and a height, for the commands that work on one block.
#[derive(Args, Clone, Debug)]
struct Block {
    /// The algorithm; `warpick algorithms` lists them
    #[arg(short, long, alias = "algorithm", required_unless_present = "coin")]
    algo: Option<Algorithm>,
    /// Choose the algorithm by the coin's ticker
    #[arg(long, value_name = "TICKER", value_parser = Algorithm::for_coin, conflicts_with = "algo")]
    coin: Option<Algorithm>,
    /// Use the rules of the coin's test network
    #[arg(long)]
    testnet: bool,
    /// The block height [default: about where the chain stands]
    #[arg(long)]
    height: Option<u64>,
}

impl Block {
    fn algorithm(&self) -> Algorithm {
        let algorithm = self.algo.or(self.coin).expect("clap requires one of the two");
        if self.testnet { algorithm.on_testnet() } else { algorithm }
    }

    fn height(&self) -> u64 {
        self.height.unwrap_or(self.algorithm().row().typical_height)
    }

    fn work(&self, header: Hash256) -> Result<Work, Failure> {
        Ok(Work::new(self.algorithm(), self.height(), header)?)
    }
}

/// What every command gets besides its own arguments.
struct Context {
    started: Instant,
    screen: log::Screen,
}

/// Writes a command's output. If nothing reads it, that is the reader's affair.
fn say(text: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

fn command() -> clap::Command {
    Cli::command().mut_subcommand("mine", config::repeatable)
}

/// Runs the `warpick` program, and ends the process.
pub fn main() -> ! {
    let mut log = None;
    let outcome = run(Instant::now(), &mut log);
    match (&outcome, &log) {
        (Err(failure), Some(_)) => tracing::error!("{failure}"),
        (Err(failure), None) => drop(writeln!(std::io::stderr(), "error: {failure}")),
        (Ok(()), _) => {}
    }
    log.into_iter().for_each(Log::finish);
    process::end(outcome.err().map(|failure| failure.exit))
}

fn run(started: Instant, log: &mut Option<Log>) -> Result<(), Failure> {
    signals::watch()?;
    let (matches, notices) = parse(
        std::env::args_os()
            .skip(1)
            .map(|argument| argument.into_string())
            .collect::<Result<_, _>>()
            .map_err(|_| Failure::usage("an argument is not valid UTF-8; type it again"))?,
    )?;
    let command = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command;
    let config = matches.subcommand_matches("mine").map(Config::resolve).transpose()?;
    let is_dry_run = matches!(&command, Command::Mine(mine) if mine.dry_run);
    let log_args = match (&command, &config) {
        (_, Some(config)) if !is_dry_run => Some(&config.rig.log),
        (Command::Bench(bench), _) => Some(&bench.log),
        _ => None,
    };
    let log = log.insert(Log::start(&log_options(log_args)).map_err(Failure::usage)?);
    notices.iter().for_each(|notice| tracing::warn!("{notice}"));

    let context = Context { started, screen: log.screen.clone() };
    match command {
        Command::Mine(_) => {
            mine::run(&context, config.expect("it was resolved for this command"), is_dry_run)
        }
        Command::Demo(demo) => demo.run(&context),
        Command::Bench(bench) => bench.run(&context),
        Command::Devices(devices) => devices.run(),
        Command::Doctor(doctor) => doctor.run(),
        Command::Algorithms(algorithms) => algorithms.run(),
        Command::Hash(hash) => hash.run(),
        Command::Kernel(kernels) => kernels.run(),
        Command::Pool(pool) => pool.run(),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man => manual::man(),
    }
}

/// Parses the arguments after the program's name. Returns notices for the log too.
fn parse(mut arguments: Vec<String>) -> Result<(clap::ArgMatches, Vec<String>), Failure> {
    let mut notices = Vec::new();
    let is_ours = |first: &String| {
        !first.starts_with('-') || ["-h", "--help", "-V", "--version"].contains(&first.as_str())
    };
    if let Some(first) = arguments.first().filter(|first| *first == "mine" || !is_ours(first)) {
        let mine = MineArgs::augment_args(clap::Command::new("mine"));
        let takes_value = |flag: &str| {
            let mut with_values =
                mine.get_arguments().filter(|arg| arg.get_action().takes_values());
            with_values.any(|arg| {
                let mut longs =
                    arg.get_long().into_iter().chain(arg.get_all_aliases().unwrap_or_default());
                arg.get_short().is_some_and(|short| flag == format!("-{short}"))
                    || longs.any(|long| flag.strip_prefix("--") == Some(long))
            })
        };
        let translation =
            config::translate(arguments.split_off(usize::from(first == "mine")), takes_value)?;
        (arguments, notices) = (translation.arguments, translation.notices);
    }
    let error = match command()
        .try_get_matches_from(["warpick"].into_iter().chain(arguments.iter().map(String::as_str)))
    {
        Ok(matches) => return Ok((matches, notices)),
        Err(error) => error,
    };
    // clap repeats an argument that it cannot place, and that may be a URL with a password.
    let text = error.to_string();
    match arguments.iter().find(|argument| argument.contains('@') && text.contains(*argument)) {
        Some(secret) => {
            Err(Failure::usage(text.trim_start_matches("error: ").replace(secret, "***")))
        }
        None => error.exit(),
    }
}

fn log_options(args: Option<&LogArgs>) -> log::Options {
    let Some(args) = args else {
        return log::Options {
            level: tracing::Level::INFO,
            json: false,
            color: true,
            timestamps: false,
            file: None,
            trace: None,
        };
    };
    log::Options {
        level: args.log_level,
        json: args.log_json,
        color: !args.no_color,
        timestamps: !args.no_timestamps,
        file: args.log_file.clone().map(|path| (path, usize::from(args.log_file_size) << 20)),
        trace: args.trace.clone(),
    }
}

/// The settings of `warpick mine` with these arguments.
pub(crate) fn mine_config(arguments: &[&str]) -> Result<Config, String> {
    let (matches, _) = parse(arguments.iter().map(ToString::to_string).collect())
        .map_err(|failure| failure.to_string())?;
    Config::resolve(matches.subcommand_matches("mine").ok_or("not a mining command")?)
        .map_err(|error| error.0)
}
