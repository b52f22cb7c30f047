//! Tunes in a child process, and starts another whenever a trial has brought that down.
//!
//! The child has the parent's command line and outputs. It stops cleanly when its standard input
//! closes, which is how it hears of a stop and of the parent's death. What a child has left set,
//! the parent puts back.

use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;
use std::{env, io, thread};

use tokio::time::{sleep, timeout};

use crate::cli::signals::{self, Interrupt};
use crate::cli::{Exit, Failure, card_settings, process};
use crate::overclock::{self, PUT_BACK_TIME_LIMIT, Scope, StateFolder, Undone};

const CHILD_VARIABLE: &str = "WARPICK_TUNE_CHILD";
/// The child's exit status when only a new process can go on. No user sees it.
const TRY_AGAIN: i32 = 75;
/// Any status but these is a crash.
const OWN_STATUSES: std::ops::RangeInclusive<i32> = 0..=7;
/// Enough for each card of a large rig to find its limit by crashing.
const MOST_RESTARTS: u32 = 24;
const RESTART_WAIT: Duration = Duration::from_secs(1);
const EXIT_POLL: Duration = Duration::from_millis(50);

pub(super) fn is_child() -> bool {
    env::var_os(CHILD_VARIABLE).is_some()
}

pub(super) fn run_as_child(
    tune: impl AsyncFnOnce(Interrupt) -> Result<(), Failure>,
) -> Result<(), Failure> {
    thread::Builder::new().name("from parent".into()).spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        signals::ask_for_stop();
    })?;
    process::block_on(tune).map_err(|failure| match failure.exit {
        Exit::NeedsRestart => Failure { exit: Exit::OfChild(TRY_AGAIN), ..failure },
        _ => failure,
    })
}

pub(super) fn run_as_parent(folder: &StateFolder) -> Result<(), Failure> {
    process::block_on(async |interrupt| {
        for _ in 0..=MOST_RESTARTS {
            let status = run_child(folder, interrupt.clone()).await?;
            card_settings::undo_abandoned(folder);
            match status.and_then(|status| status.code()) {
                _ if signals::is_stop_asked() => return Ok(()),
                Some(0) => return Ok(()),
                // The child has said why.
                Some(code) if OWN_STATUSES.contains(&code) => {
                    return Err(Failure::new(Exit::OfChild(code), ""));
                }
                _ => tracing::warn!("the tuning process has failed, and a new one goes on"),
            }
            sleep(RESTART_WAIT).await;
        }
        let message = "tuning keeps crashing; reboot, and give a lower --max-mclock or none";
        Err(Failure::new(Exit::GpuError, message))
    })
}

/// `None` if it had to be killed, and is still stuck in the driver.
async fn run_child(folder: &StateFolder, interrupt: Interrupt) -> io::Result<Option<ExitStatus>> {
    let mut command = Command::new(env::current_exe()?);
    command.args(env::args_os().skip(1)).env(CHILD_VARIABLE, "1").stdin(Stdio::piped());
    let mut child = command.spawn()?;
    tokio::select! {
        status = exit_status(&mut child) => return status.map(Some),
        () = interrupt => {}
    }

    drop(child.stdin.take());
    let stopped = timeout(2 * PUT_BACK_TIME_LIMIT, exit_status(&mut child)).await;
    if let Ok(status) = stopped {
        return status.map(Some);
    }
    // The kill closes its contexts, and offsets must go first.
    overclock::undo(folder, Scope::OffsetsOf(child.id()));
    child.kill()?;
    let killed = timeout(RESTART_WAIT, exit_status(&mut child)).await;
    if killed.is_err() {
        // It still holds its records, so they do not count as abandoned.
        overclock::undo(folder, Scope::AbandonedOrOf(child.id())).iter().for_each(Undone::log);
    }
    killed.ok().transpose()
}

async fn exit_status(child: &mut Child) -> io::Result<ExitStatus> {
    loop {
        match child.try_wait()? {
            Some(status) => return Ok(status),
            None => sleep(EXIT_POLL).await,
        }
    }
}
