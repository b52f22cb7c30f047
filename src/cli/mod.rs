//! The command line. Each command has a file, which wires the other folders together.
//!
//! A command returns its failure, and only `main` shows it and ends the process.

mod algorithms;
mod bench;
mod block;
mod calendar;
mod commands;
mod ctl;
mod demo;
mod devices;
mod doctor;
mod hash;
mod kernel;
mod manual;
mod mine;
mod pool;
mod reset_cards;
mod tune;

use std::io::Write;
use std::time::Instant;

use self::bench::BenchPool;
use self::block::{Block, Choice};
use self::commands::{Command, Invocation};
use self::tune::Tuning;
use crate::config::{Config, Files, LogArgs};
use crate::device::Sensors;
use crate::failure::Failure;
use crate::monitor::log::{self, Log};
use crate::overclock::OwnerRole;
use crate::process::child::{self, Parent, Role};
use crate::process::{self, command_line, signals};
use crate::rig::OpenClLister;
use crate::watchdog::Miner;

/// What every command gets besides its own arguments.
struct Context {
    started: Instant,
    /// The whole command line, for a child.
    arguments: Vec<String>,
    screen: log::Screen,
}

/// Writes a command's output. If nothing reads it, that is the reader's affair.
fn say(text: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

/// Runs the `warpick` program, and ends the process.
pub fn main() -> ! {
    let mut log = None;
    let outcome = run(Instant::now(), &mut log);
    if let Err(failure) = &outcome {
        if log.is_some() {
            tracing::error!("{failure}");
        } else {
            let _ = writeln!(std::io::stderr(), "error: {failure}");
        }
    }
    if let Some(log) = log {
        log.finish();
    }
    process::end(outcome.err().map(|failure| failure.exit))
}

/// Leaves the log in `log` once there is one, so that a failure can be written to it.
fn run(started: Instant, log: &mut Option<Log>) -> Result<(), Failure> {
    let role = child::role_of_this_process();
    if role.is_some() {
        // This is the middle of a run, where a signal is a clean stop.
        signals::stop_cleanly();
    }
    signals::watch()?;
    if let Some(role) = role {
        return play(&role);
    }

    let arguments = std::env::args_os().skip(1);
    let Invocation { command, arguments, config, notices, own_spelling, secrets } =
        commands::parse(arguments, Files::default())?;
    let options = options_for_log(&command, config.as_ref());
    let log = log.insert(Log::start(&options).map_err(Failure::usage)?);
    command_line::blank(&secrets);
    for notice in notices {
        tracing::warn!("{notice}");
    }
    if let Some(line) = own_spelling {
        tracing::info!("in warpick's own spelling, that is: {line}");
    }

    Sensors::named_library().map_err(Failure::usage)?;

    let context = Context { started, arguments, screen: log.screen.clone() };
    match command {
        Command::Mine(args) => {
            let config = config.expect("it was resolved for this command");
            if args.dry_run {
                say(config.shown.trim_end());
                return Ok(());
            }
            mine::run(&context, &config)
        }
        Command::Ctl(ctl) => ctl.run(),
        Command::Demo(demo) => demo.run(&context),
        Command::Bench(bench) => bench.run(&context),
        Command::Tune(tune) => tune.run(&context),
        Command::ResetCards(reset) => reset.run(),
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

/// Does the work of a copy that another process of ours has started.
fn play(role: &str) -> Result<(), Failure> {
    match role {
        Miner::NAME => mine::child::play(),
        Tuning::NAME => Tuning::play(parse_tune),
        OpenClLister::NAME => OpenClLister::play(),
        OwnerRole::NAME => own_settings(),
        BenchPool::NAME => BenchPool::play(),
        _ => Err(Failure::usage("--child is only for warpick's own use; leave it out")),
    }
}

fn parse_tune(arguments: Vec<String>) -> Result<Box<tune::Tune>, Failure> {
    match commands::parse_own(arguments, Files::default())?.command {
        Command::Tune(tune) => Ok(tune),
        _ => unreachable!("only that command starts such a child"),
    }
}

/// The whole life of the process that owns the cards' settings.
fn own_settings() -> Result<(), Failure> {
    let (startup, mut parent) = Parent::<OwnerRole>::connect()?;
    let log = Log::start_forwarding(&plain_log_options(), child::send_log)?;
    let outcome = OwnerRole::serve(&startup, &mut parent);
    log.finish();
    outcome?;
    OwnerRole::say_finished(&parent);
    Ok(())
}

fn options_for_log(command: &Command, config: Option<&Config>) -> log::Options {
    match (command, config) {
        (Command::Mine(args), Some(Config { rig, .. })) if !args.dry_run => {
            let mut options = log_options(&rig.log);
            if !rig.no_watchdog {
                // The timeline is of the farm, so the child writes it.
                options.trace = None;
            }
            options
        }
        (Command::Bench(bench), _) => log_options(&bench.log),
        _ => plain_log_options(),
    }
}

fn plain_log_options() -> log::Options {
    log::Options {
        level: tracing::Level::INFO,
        json: false,
        color: true,
        timestamps: false,
        file: None,
        trace: None,
    }
}

fn log_options(args: &LogArgs) -> log::Options {
    log::Options {
        level: args.log_level,
        json: args.log_json,
        color: !args.no_color,
        timestamps: !args.no_timestamps,
        file: args.log_file.clone().map(|path| (path, usize::from(args.log_file_size) << 20)),
        trace: args.trace.clone(),
    }
}
