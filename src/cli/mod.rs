//! The command line. Each command has a file, which wires the other folders together.

mod algorithms;
mod bench;
mod block;
mod commands;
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

use self::block::{Block, Choice};
use self::commands::{Command, Invocation};
use self::failure::{Exit, Failure};
use crate::config::LogArgs;
use crate::monitor::log::{self, Log};

/// What every command gets besides its own arguments.
struct Context {
    started: Instant,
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
    match (&outcome, &log) {
        (Err(failure), Some(_)) => tracing::error!("{failure}"),
        (Err(failure), None) => drop(writeln!(std::io::stderr(), "error: {failure}")),
        (Ok(()), _) => {}
    }
    if let Some(log) = log {
        log.finish();
    }
    process::end(outcome.err().map(|failure| failure.exit))
}

fn run(started: Instant, log: &mut Option<Log>) -> Result<(), Failure> {
    signals::watch()?;
    let Invocation { command, config, notices } = commands::parse(std::env::args_os().skip(1))?;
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
