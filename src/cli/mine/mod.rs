//! `warpick mine`, in the process that the user started: the watchdog, the views and the hooks.
//!
//! The farm runs in the watchdog's `child`. That is another process, or with `--no-watchdog` and in
//! the demo a task of this one. All else is the same either way.

pub(super) mod child;
mod platform;
mod reload;
#[cfg(all(test, unix))]
mod storm;
mod views;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use self::views::Views;
use super::Context;
use crate::config::Config;
use crate::failure::Failure;
use crate::farm::{Handle, Status};
use crate::monitor::history::Recorder;
use crate::monitor::report;
use crate::process;
use crate::process::child::{Child, Starter};
use crate::process::signals::{self, Interrupt};
use crate::rig::{self, Installed};
use crate::run_files::RunFiles;
use crate::watchdog::{HookSettings, Hooks, Miner, Setup, Watchdog};

/// The views wait so long for the list of devices, so that as a rule they never show an empty one.
const WAIT_FOR_DEVICES: Duration = Duration::from_secs(5);
/// How long the end waits for the hooks: after a stop that was asked for, and after a failure.
const HOOK_WAIT_AT_STOP: Duration = Duration::from_millis(400);
const HOOK_WAIT_AT_FAILURE: Duration = Duration::from_secs(5);

/// How a run has ended.
pub(super) struct Mined {
    pub outcome: Result<(), Failure>,
    pub last_status: Arc<Status>,
}

pub(super) fn run(context: &Context, config: &Config) -> Result<(), Failure> {
    process::orphans::reap_if_first_process()?;
    process::block_on(async |interrupt| {
        let mut hooks = Hooks::new(HookSettings {
            program: config.rig.on_event.clone(),
            withheld: config.files.secret_variables.clone(),
            restarts: config.rig.restarts(),
            spawn: signals::spawn_unblocked,
        });
        hooks.on_start();
        let files = Some(RunFiles::new(config.rig.devices.state.folder()));
        let watch = async |farm| hooks.follow(farm).await;
        let Mined { outcome, last_status } =
            mine(context, config, files, interrupt.clone(), watch).await;
        hooks.observe(last_status);
        tell_hooks_of_end(hooks, &outcome, interrupt).await;
        outcome
    })
}

async fn tell_hooks_of_end(mut hooks: Hooks, outcome: &Result<(), Failure>, interrupt: Interrupt) {
    match outcome {
        Ok(()) => hooks.on_stop(0, None),
        Err(Failure { exit, message }) => {
            hooks.on_stop(exit.status(), Some(message));
            // A service manager ends the hooks with us, and this is the news that matters most.
            tokio::select! {
                () = hooks.finish(HOOK_WAIT_AT_FAILURE) => {}
                () = interrupt => {}
            }
            return;
        }
    }
    hooks.finish(HOOK_WAIT_AT_STOP).await;
}

/// Mines until the user interrupts, `watch` returns, or something fails. With no `run_files`, it
/// takes nothing from the run before, and leaves nothing for the next.
pub(super) async fn mine(
    context: &Context,
    config: &Config,
    run_files: Option<RunFiles>,
    interrupt: Interrupt,
    watch: impl AsyncFnOnce(Handle),
) -> Mined {
    let listener = match views::listen(config).await {
        Ok(listener) => listener,
        Err(failure) => return Mined { outcome: Err(failure), last_status: Arc::default() },
    };
    let setup = Setup {
        arguments: context.arguments.clone(),
        start_miner: miner_starter(config),
        can_replace: !config.rig.no_watchdog,
        start_owner: Box::new(Child::spawn),
        run_files: run_files.clone(),
    };
    let (watchdog, farm) = Watchdog::new(config, setup);
    let rig = watchdog.rig();
    let mut recorder = Recorder::new(farm.clone(), config.rig.restarts(), run_files);
    let history = recorder.history();

    let mut views = None;
    let show_until_failure = async {
        let mut snapshots = farm.status.clone();
        let has_devices = snapshots.wait_for(|status| !status.devices.is_empty());
        let _ = timeout(WAIT_FOR_DEVICES, has_devices).await;
        match Views::start(context, config, listener, &farm, history) {
            Ok(started) => {
                reload::serve(config, &mut views.insert(started).reload_requests, &rig).await
            }
            Err(failure) => failure,
        }
    };
    let work = async {
        tokio::select! {
            failure = show_until_failure => Some(failure),
            () = watch(farm.clone()) => None,
            () = recorder.follow() => None,
        }
    };
    let (outcome, view_failure) = rig::run_until(watchdog.run(), &farm, interrupt, work).await;
    drop(views);

    let last_status = farm.snapshot();
    let outcome = view_failure.flatten().map_or(outcome, Err);
    recorder.finish(outcome.as_ref().err().map(|failure| failure.message.as_str())).await;
    log_summary(&last_status, outcome.is_ok());
    Mined { outcome, last_status }
}

fn miner_starter(config: &Config) -> Starter<Miner> {
    if !config.rig.no_watchdog {
        return Box::new(Child::spawn);
    }
    // This is the only miner that there will be, so it starts with the first configuration.
    let config = config.clone();
    Box::new(move |startup| {
        Ok(Child::in_task(|parent| child::play_in_task(Installed, config.clone(), startup, parent)))
    })
}

/// A failure with nothing mined needs only its own message.
fn log_summary(status: &Status, was_stopped: bool) {
    let has_started = !status.devices.is_empty();
    if status.shares.found > 0 || (was_stopped && has_started) {
        report::log_summary(status);
    }
}
