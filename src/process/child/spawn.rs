//! The parent's side of a child that is a process: its start, and the threads on its two pipes.

use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{self, SyncSender};
use std::{env, thread};

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tracing::Level;

use super::wire::{self, Line, ROLE_FLAG};
use super::{Child, Link, Orphan, Process, Role};
use crate::process::orphans;

/// Lines that a driver has printed, and that may wait for our own output.
const PRINT_QUEUE: usize = 256;
const AMD_CACHE_VARIABLE: &str = "AMD_COMGR_CACHE";

impl<R: Role> Child<R> {
    /// Must be called on the main thread: Linux ties a child's life to the thread that started it.
    pub fn spawn(startup: R::Startup) -> io::Result<Child<R>> {
        let mut child = orphans::spawn(&mut command_for::<R>()?)?;
        let input = child.stdin.take().expect("it was piped");
        let output = child.stdout.take().expect("it was piped");

        // After any failure below, the child sees its input close, and ends.
        let process = OwnCopy::new(child, R::WHEN_ORPHANED)?;
        let (to_child, outgoing) = unbounded_channel();
        let (link, letters) = Link::new();
        thread::Builder::new()
            .name(format!("to {}", R::NAME))
            .spawn(move || write_to_child::<R>(&input, &startup, outgoing))?;
        thread::Builder::new()
            .name(format!("from {}", R::NAME))
            .spawn(move || read_from_child::<R>(output, &link))?;
        Ok(Child { letters, to_child: Some(to_child), process: Box::new(process) })
    }
}

/// The very build that is running, even if an upgrade has since replaced its file.
fn own_program() -> io::Result<PathBuf> {
    let path = env::current_exe()?;
    if cfg!(target_os = "linux") && !path.exists() {
        return Ok("/proc/self/exe".into());
    }
    Ok(path)
}

fn command_for<R: Role>() -> io::Result<Command> {
    let mut command = Command::new(own_program()?);
    #[cfg(unix)]
    if let Some(called_as) = env::args_os().next() {
        std::os::unix::process::CommandExt::arg0(&mut command, called_as);
    }
    command.arg(format!("{ROLE_FLAG}{}", R::NAME)).stdin(Stdio::piped()).stdout(Stdio::piped());
    if R::IS_QUIET {
        command.stderr(Stdio::null());
    }
    if R::WHEN_ORPHANED == Orphan::CleansUpAlone {
        detach(&mut command);
    }
    // AMD's compiler would keep every period's kernel, though none returns, up to 30 GB.
    if env::var_os(AMD_CACHE_VARIABLE).is_none() {
        command.env(AMD_CACHE_VARIABLE, "0");
    }
    Ok(command)
}

#[cfg(unix)]
fn detach(command: &mut Command) {
    std::os::unix::process::CommandExt::process_group(command, 0);
}

/// With no console, neither Ctrl-C nor a closed window ends it.
#[cfg(windows)]
fn detach(command: &mut Command) {
    const DETACHED_PROCESS: u32 = 0x8;
    std::os::windows::process::CommandExt::creation_flags(command, DETACHED_PROCESS);
}

/// A running copy of this program.
struct OwnCopy {
    /// `None` only while it is being dropped.
    child: Option<std::process::Child>,
    /// Closing the job, as the parent's death does, kills the child.
    #[cfg(windows)]
    _job: Option<win32job::Job>,
}

impl OwnCopy {
    /// On Linux, the child itself asks to die with its parent.
    #[cfg(unix)]
    fn new(child: std::process::Child, _: Orphan) -> io::Result<OwnCopy> {
        Ok(OwnCopy { child: Some(child) })
    }

    #[cfg(windows)]
    fn new(child: std::process::Child, when_orphaned: Orphan) -> io::Result<OwnCopy> {
        use std::os::windows::io::AsRawHandle;

        if when_orphaned != Orphan::Dies {
            return Ok(OwnCopy { child: Some(child), _job: None });
        }
        let mut limits = win32job::ExtendedLimitInfo::new();
        limits.limit_kill_on_job_close();
        let job = win32job::Job::create_with_limit_info(&limits)?;
        job.assign_process(child.as_raw_handle() as isize)?;
        Ok(OwnCopy { child: Some(child), _job: Some(job) })
    }
}

impl Process for OwnCopy {
    fn id(&self) -> u32 {
        self.child.as_ref().map_or(0, std::process::Child::id)
    }

    fn kill(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill();
        }
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.as_mut()?.try_wait().ok()?
    }
}

impl Drop for OwnCopy {
    /// A child that nobody waits for would stay as a zombie.
    fn drop(&mut self) {
        if self.exit_status().is_none()
            && let Some(mut child) = self.child.take()
        {
            let _ = thread::Builder::new().name("reaper".into()).spawn(move || child.wait());
        }
    }
}

fn write_to_child<R: Role>(
    input: &ChildStdin,
    startup: &R::Startup,
    mut outgoing: UnboundedReceiver<R::ToChild>,
) -> io::Result<()> {
    wire::write(input, startup)?;
    while let Some(message) = outgoing.blocking_recv() {
        wire::write(input, &message)?;
    }
    Ok(())
}

fn read_from_child<R: Role>(output: ChildStdout, messages: &Link<R::FromChild>) -> io::Result<()> {
    let mut output = BufReader::new(output);
    loop {
        let mut line = Vec::new();
        let length = output.read_until(b'\n', &mut line)?;
        if length == 0 {
            return Ok(());
        }
        let (printed, json) = wire::split(&line);
        if !printed.is_empty() && !R::IS_QUIET {
            pass_on(printed);
        }
        match json.map(serde_json::from_slice) {
            Some(Ok(Line::Log { level, text })) => log(&level, &text),
            Some(Ok(Line::Message(message))) => messages.send(message),
            // A child that is killed may leave half a message.
            Some(Err(error)) => tracing::debug!("a child's message is garbled: {error}"),
            None => {}
        }
    }
}

fn log(level: &str, text: &str) {
    match level.parse() {
        Ok(Level::ERROR) => tracing::error!("{text}"),
        Ok(Level::WARN) => tracing::warn!("{text}"),
        Ok(Level::DEBUG) => tracing::debug!("{text}"),
        Ok(Level::TRACE) => tracing::trace!("{text}"),
        _ => tracing::info!("{text}"),
    }
}

/// Copies what a driver has printed to our own standard output. That can block, and heartbeats
/// must not wait for it.
fn pass_on(printed: &[u8]) {
    static PRINTER: LazyLock<SyncSender<Vec<u8>>> = LazyLock::new(|| {
        let (sender, texts) = mpsc::sync_channel::<Vec<u8>>(PRINT_QUEUE);
        let _ = thread::Builder::new().name("output".into()).spawn(move || {
            for text in texts {
                let _ = io::stdout().write_all(&text);
            }
        });
        sender
    });
    let _ = PRINTER.try_send(printed.into());
}
