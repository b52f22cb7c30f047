//! Runs the user's `--on-event` program.
//!
//! No shell is involved: the argument is one of a few fixed names, and all other text is in the
//! environment, which has no secret. Each run has a thread of its own, so nothing ever waits for a
//! hook, except that a stop gives them a moment. The time limit, and the limits of `hook_calls`,
//! bound how many there are.

use std::io;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::hook_calls::{HookCall, HookCalls};
use crate::config::SecretVariables;
use crate::farm::events::Event;
use crate::farm::{Handle, Status};

const TIME_LIMIT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);

/// How hooks are to be run.
#[derive(Clone)]
pub(crate) struct HookSettings {
    /// With none, nothing is run.
    pub program: Option<PathBuf>,
    /// The part of our environment that the program does not get.
    pub withheld: SecretVariables,
    /// Whether a card that needs a new process gets one.
    pub restarts: bool,
    /// Starts a process that is not deaf to the signals which this one blocks.
    pub spawn: fn(&mut Command) -> io::Result<Child>,
}

/// Turns a farm's snapshots into runs of the hook.
pub(crate) struct Hooks {
    settings: HookSettings,
    calls: HookCalls,
    running: Vec<JoinHandle<()>>,
}

impl Hooks {
    pub fn new(settings: HookSettings) -> Hooks {
        Hooks { calls: HookCalls::new(settings.restarts), settings, running: Vec::new() }
    }

    pub fn on_start(&mut self) {
        if let Some(call) = self.calls.call_for(&Event::start(), Instant::now()) {
            self.run(call);
        }
    }

    /// `reason` is that of a failure.
    pub fn on_stop(&mut self, exit_status: i32, reason: Option<&str>) {
        if let Some(mut call) = self.calls.call_for(&Event::stop(reason), Instant::now()) {
            call.variables.set("WARPICK_EXIT_STATUS", Some(exit_status));
            self.run(call);
        }
    }

    /// Runs the hook for whatever has happened since the snapshot before.
    pub fn observe(&mut self, status: Arc<Status>) {
        if self.settings.program.is_none() {
            return;
        }
        for call in self.calls.observe(status, Instant::now()) {
            self.run(call);
        }
    }

    /// Observes each snapshot, for as long as there is a farm.
    pub async fn follow(&mut self, mut farm: Handle) {
        while farm.status.changed().await.is_ok() {
            self.observe(farm.snapshot());
        }
    }

    /// Waits for the hooks that are running, but not past `limit`. They are then left to go on.
    pub async fn finish(self, limit: Duration) {
        let deadline = Instant::now() + limit;
        while !self.running.iter().all(JoinHandle::is_finished) && Instant::now() < deadline {
            tokio::time::sleep(POLL).await;
        }
    }

    fn run(&mut self, call: HookCall) {
        let Some(program) = &self.settings.program else { return };
        let name = call.kind.name();
        let mut command = Command::new(program);
        for variable in self.settings.withheld.names() {
            command.env_remove(variable);
        }
        command.arg(name).envs(call.variables.0);
        // A hook must not write over the dashboard, nor hold our output open after we have ended.
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        // Ctrl-C is for the miner, and the time limit is for all that the hook has started.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);

        let spawn = self.settings.spawn;
        let thread = thread::Builder::new().name("hook".into()).spawn(move || {
            let outcome = spawn(&mut command).and_then(|hook| wait_for(hook, TIME_LIMIT));
            if let Err(error) = outcome {
                let program = command.get_program().display();
                tracing::warn!(
                    "the hook failed for {name}: {error}; try `{program} {name}` by hand"
                );
            }
        });
        self.running.retain(|thread| !thread.is_finished());
        match thread {
            Ok(thread) => self.running.push(thread),
            Err(error) => tracing::warn!("the hook was not run for {name}: {error}"),
        }
    }
}

/// An error is a hook that has failed, or that had to be ended.
fn wait_for(mut hook: Child, limit: Duration) -> io::Result<()> {
    let deadline = Instant::now() + limit;
    while Instant::now() < deadline {
        match hook.try_wait()? {
            Some(exit) if exit.success() => return Ok(()),
            Some(exit) => return Err(io::Error::other(exit.to_string())),
            None => thread::sleep(POLL),
        }
    }
    #[cfg(unix)]
    {
        use nix::sys::signal::{Signal, killpg};
        let _ = killpg(nix::unistd::Pid::from_raw(hook.id() as i32), Signal::SIGKILL);
    }
    let _ = hook.kill();
    hook.wait()?;
    Err(io::Error::other(format!("it was ended after {limit:?}")))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_hook_is_ended_at_its_time_limit() {
        let hook = Command::new("sleep").arg("1000").spawn().unwrap();
        let error = wait_for(hook, Duration::from_millis(50)).unwrap_err();
        assert_eq!(error.to_string(), "it was ended after 50ms");
    }
}
