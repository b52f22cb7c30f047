//! One miner process as the parent holds it, with the parent's end of its pipes. No call blocks.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::{env, thread};

use tokio::sync::mpsc::{Sender, channel};
use tracing::Level;

use super::process::{Process, own_command};
use super::protocol::{CHILD_VARIABLE, FromChild, Startup, ToChild, split_line, write_message};

const QUEUE: usize = 256;
const AMD_CACHE_VARIABLE: &str = "AMD_COMGR_CACHE";

/// A running copy of this program. It is killed when dropped.
pub(super) struct ChildProcess {
    /// Everything but its log, which goes straight to ours. It closes when the child has died.
    pub messages: tokio::sync::mpsc::Receiver<FromChild>,
    pub process: Process,
    controls: SyncSender<ToChild>,
    /// Closing it, as the parent's death does, kills the child.
    #[cfg(windows)]
    _job: win32job::Job,
}

impl ChildProcess {
    /// Must be called on the main thread: Linux kills the child when the calling thread ends.
    pub fn spawn(startup: Startup) -> io::Result<ChildProcess> {
        let mut command = own_command()?;
        command.env(CHILD_VARIABLE, "1");
        // AMD's compiler would keep every period's kernel, though none returns, up to 30 GB.
        if env::var_os(AMD_CACHE_VARIABLE).is_none() {
            command.env(AMD_CACHE_VARIABLE, "0");
        }
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;

        // After any failure below, the child sees its input close, and ends.
        #[cfg(windows)]
        let job = put_in_job(&process)?;
        let input = process.stdin.take().expect("it was piped");
        let output = process.stdout.take().expect("it was piped");
        let (controls, control_receiver) = mpsc::sync_channel(QUEUE);
        let (message_sender, messages) = channel(QUEUE);
        thread::Builder::new()
            .name("to miner".into())
            .spawn(move || write_to_child(&input, &startup, &control_receiver))?;
        thread::Builder::new()
            .name("from miner".into())
            .spawn(move || read_from_child(output, &message_sender))?;
        Ok(ChildProcess {
            messages,
            process: Process::new(process),
            controls,
            #[cfg(windows)]
            _job: job,
        })
    }

    pub fn send(&self, message: ToChild) {
        let _ = self.controls.try_send(message);
    }
}

#[cfg(windows)]
fn put_in_job(process: &std::process::Child) -> io::Result<win32job::Job> {
    use std::os::windows::io::AsRawHandle;

    let mut limits = win32job::ExtendedLimitInfo::new();
    limits.limit_kill_on_job_close();
    let job = win32job::Job::create_with_limit_info(&limits)?;
    job.assign_process(process.as_raw_handle() as isize)?;
    Ok(job)
}

fn write_to_child(
    input: &ChildStdin,
    startup: &Startup,
    controls: &Receiver<ToChild>,
) -> io::Result<()> {
    write_message(input, startup)?;
    for control in controls {
        write_message(input, &control)?;
    }
    Ok(())
}

fn read_from_child(output: ChildStdout, messages: &Sender<FromChild>) -> io::Result<()> {
    let mut output = BufReader::new(output);
    loop {
        let mut line = Vec::new();
        let length = output.read_until(b'\n', &mut line)?;
        if length == 0 {
            return Ok(());
        }
        let (printed, json) = split_line(&line);
        if !printed.is_empty() {
            pass_on(printed);
        }
        match json.map(serde_json::from_slice) {
            Some(Ok(FromChild::Log { level, text })) => log(&level, &text),
            Some(Ok(message)) => drop(messages.blocking_send(message)),
            // A child that is killed may leave half a message.
            Some(Err(error)) => tracing::debug!("a message from the miner is garbled: {error}"),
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
        let (sender, texts) = mpsc::sync_channel::<Vec<u8>>(QUEUE);
        let _ = thread::Builder::new().name("output".into()).spawn(move || {
            for text in texts {
                let _ = io::stdout().write_all(&text);
            }
        });
        sender
    });
    let _ = PRINTER.try_send(printed.into());
}
