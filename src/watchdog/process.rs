//! Starts a copy of this program, and ends it. No call blocks, whatever state the copy is in.

use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;
use std::{env, io};

use tokio::time::{Instant, sleep};

const EXIT_POLL: Duration = Duration::from_millis(5);

/// The very build that is running, even if an upgrade has since replaced its file.
pub(crate) fn own_program() -> io::Result<PathBuf> {
    let path = env::current_exe()?;
    if cfg!(target_os = "linux") && !path.exists() {
        return Ok("/proc/self/exe".into());
    }
    Ok(path)
}

/// That build, with the command line that this process has.
pub(crate) fn own_command() -> io::Result<Command> {
    let mut command = Command::new(own_program()?);
    #[cfg(unix)]
    if let Some(called_as) = env::args_os().next() {
        std::os::unix::process::CommandExt::arg0(&mut command, called_as);
    }
    command.args(env::args_os().skip(1));
    Ok(command)
}

/// A child that may be stuck in the driver. It is killed when dropped.
pub(crate) struct Process(Child);

impl Process {
    pub fn new(child: Child) -> Process {
        Process(child)
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn kill(&mut self) {
        let _ = self.0.kill();
    }

    /// Whether the system is done with it. One that is stuck in the driver outlasts its killing.
    pub fn is_gone(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }

    /// How it ended, if it has within `limit`.
    pub async fn exit_status(&mut self, limit: Duration) -> Option<ExitStatus> {
        let deadline = Instant::now() + limit;
        loop {
            let status = self.0.try_wait().ok()?;
            if status.is_some() || Instant::now() >= deadline {
                return status;
            }
            sleep(EXIT_POLL).await;
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
