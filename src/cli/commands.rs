//! The list of commands, and the way from the arguments to one of them.
//!
//! A line that starts with a flag is for `mine`, and may be another miner's. No error from here
//! repeats a URL that may hold a secret.

use std::ffi::OsString;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use super::{algorithms, bench, ctl, demo, devices, doctor, hash, kernel, pool, reset_cards, tune};
use crate::config::{self, Config, Files, MineArgs};
use crate::failure::Failure;
use crate::stratum::Secret;
use crate::text::HIDDEN;
use crate::version;

const EXAMPLE: &str = "Mining is the default command:\n  warpick -a kawpow -o stratum+tcp://pool.example:3333 -u WALLET -w rig1";

#[derive(Parser)]
#[command(name = "warpick", version = version::FULL, about, after_help = EXAMPLE, arg_required_else_help = true, propagate_version = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Mine for a pool or a node
    Mine(Box<MineArgs>),
    /// Ask or tell one rig or many, through their API
    Ctl(Box<ctl::Ctl>),
    /// Mine a few shares for the built-in pool, to see that everything works
    Demo(demo::Demo),
    /// Measure the hashrate, with no pool
    Bench(Box<bench::Bench>),
    /// Find each card's most efficient clock and power limit, and store them for --tuned
    Tune(Box<tune::Tune>),
    /// Undo the power limits, clocks and fans that a killed miner has left set
    ResetCards(reset_cards::ResetCards),
    /// List the GPUs
    Devices(devices::Devices),
    /// Check the driver, NVRTC and each GPU, and say what to do about each fault
    Doctor(doctor::Doctor),
    /// List the algorithms, their DAG sizes, and how long each card can mine them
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

/// What the user asked for.
pub(super) struct Invocation {
    pub command: Command,
    /// The arguments in our own spelling, which a child is given.
    pub arguments: Vec<String>,
    /// For `mine`, whose flags are read together with the file.
    pub config: Option<Config>,
    /// For the log, once there is one.
    pub notices: Vec<String>,
    /// Another miner's line, as it would be written for warpick.
    pub own_spelling: Option<String>,
    /// The values on the command line that `ps` must not go on showing.
    pub secrets: Vec<Secret>,
}

/// The parser of the whole command line.
pub(super) fn command() -> clap::Command {
    Cli::command().mut_subcommand("mine", config::repeatable)
}

/// Reads the arguments after the program's name. Help, and clap's errors, end the process here.
pub(super) fn parse(
    arguments: impl Iterator<Item = OsString>,
    files: Files,
) -> Result<Invocation, Failure> {
    let arguments: Result<Vec<_>, _> = arguments.map(OsString::into_string).collect();
    let mut arguments =
        arguments.map_err(|_| Failure::usage("an argument is not valid UTF-8; type it again"))?;
    let mut notices = Vec::new();
    let mut own_spelling = None;
    let mut secrets = Vec::new();
    if let Some(start) = start_of_mining_flags(&arguments) {
        let translation = config::translate(arguments.split_off(start))?;
        arguments = translation.arguments;
        notices = translation.notices;
        own_spelling = translation.own_spelling;
        secrets = translation.secrets;
    }

    let mut invocation = parse_own(arguments, files)?;
    notices.append(&mut invocation.notices);
    Ok(Invocation { notices, own_spelling, secrets, ..invocation })
}

/// Reads arguments that need no translation.
pub(super) fn parse_own(arguments: Vec<String>, files: Files) -> Result<Invocation, Failure> {
    let matches = match_arguments(&arguments)?;
    let Cli { command } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let config =
        matches.subcommand_matches("mine").map(|mine| Config::resolve(mine, files)).transpose()?;
    let notices = config.as_ref().map_or(Vec::new(), |config| config.warnings.clone());
    Ok(Invocation { command, arguments, config, notices, own_spelling: None, secrets: Vec::new() })
}

/// `None` if the arguments are for another command.
fn start_of_mining_flags(arguments: &[String]) -> Option<usize> {
    match arguments.first()?.as_str() {
        "mine" => Some(1),
        "-h" | "--help" | "-V" | "--version" => None,
        first => first.starts_with('-').then_some(0),
    }
}

fn match_arguments(arguments: &[String]) -> Result<ArgMatches, Failure> {
    let all = ["warpick"].into_iter().chain(arguments.iter().map(String::as_str));
    let parser = config::ignoring_blank_variables(command());
    let error = match parser.try_get_matches_from(all) {
        Ok(matches) => return Ok(matches),
        Err(error) => error,
    };
    // clap repeats an argument that it cannot place, and that may be a URL with a secret.
    let text = error.to_string();
    let secret = arguments
        .iter()
        .find(|argument| config::may_be_secret_url(argument) && text.contains(*argument));
    let Some(secret) = secret else { error.exit() };
    Err(Failure::usage(text.trim_start_matches("error: ").replace(secret, HIDDEN)))
}
