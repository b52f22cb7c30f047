//! A child's end of the pipes to its parent.
//!
//! The child never outlives the parent: it ends at once when its standard input closes.

use std::io::{self, BufRead};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;
use std::{env, thread};

use serde::de::DeserializeOwned;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::protocol::{CHILD_VARIABLE, FromChild, Startup, ToChild, split_line, write_message};
use crate::farm::{Handle, Status};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// Snapshots that may wait for the parent. Each replaces the one before, so losing one is harmless.
const QUEUE: usize = 4;

/// Whether a watchdog has started this process.
pub(crate) fn is_child() -> bool {
    env::var_os(CHILD_VARIABLE).is_some_and(|value| !value.is_empty())
}

/// The way to send to the parent. Messages arrive in the order of the calls.
#[derive(Clone)]
pub(crate) struct Link {
    queue: SyncSender<Outgoing>,
}

struct Outgoing {
    message: FromChild,
    /// Dropped once the message has been written.
    written: Option<mpsc::Sender<()>>,
}

/// What a child starts with.
pub(crate) struct Connection {
    pub startup: Startup,
    pub link: Link,
    /// Few, as the parent's own queue for them is bounded.
    pub controls: UnboundedReceiver<ToChild>,
}

/// Waits for the parent's first message.
pub(crate) fn connect() -> io::Result<Connection> {
    #[cfg(target_os = "linux")]
    {
        // This reaches even a child that is suspended, and so cannot see its input close.
        nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL)?;
        // After an upgrade it is started as /proc/self/exe, and would be listed as `exe`.
        nix::sys::prctl::set_name(c"warpick")?;
    }
    let startup = read_message()?;

    let (control_sender, controls) = unbounded_channel();
    thread::Builder::new().name("from watchdog".into()).spawn(move || {
        while let Ok(control) = read_message() {
            let _ = control_sender.send(control);
        }
        signal_hook::low_level::exit(0)
    })?;

    let (queue, outgoing) = mpsc::sync_channel(QUEUE);
    thread::Builder::new().name("to watchdog".into()).spawn(move || write_all(&outgoing))?;
    Ok(Connection { startup, link: Link { queue }, controls })
}

fn read_message<T: DeserializeOwned>() -> io::Result<T> {
    let mut line = Vec::new();
    io::stdin().lock().read_until(b'\n', &mut line)?;
    let (_, Some(json)) = split_line(&line) else {
        return Err(io::Error::other(format!("no watchdog is there; unset {CHILD_VARIABLE}")));
    };
    Ok(serde_json::from_slice(json)?)
}

fn write_all(outgoing: &Receiver<Outgoing>) {
    for Outgoing { message, written } in outgoing {
        let _ = write_message(io::stdout().lock(), &message);
        drop(written);
    }
}

/// Sends one line of the log. It can block, so only the log's own thread may call it.
pub(crate) fn send_log(level: &str, text: &str) {
    let message = FromChild::Log { level: level.into(), text: text.into() };
    let _ = write_message(io::stdout().lock(), &message);
}

impl Link {
    /// Returns once the message is in the pipe, so that it arrives even if a crash follows.
    pub fn send_and_wait(&self, message: FromChild) {
        let (written, is_written) = mpsc::channel();
        let _ = self.queue.send(Outgoing { message, written: Some(written) });
        let _ = is_written.recv();
    }

    /// Never blocks. The message is lost if the parent is not keeping up.
    fn offer(&self, message: FromChild) {
        let _ = self.queue.try_send(Outgoing { message, written: None });
    }

    /// Shows for ever that the async runtime is alive.
    pub async fn send_heartbeats(self) {
        loop {
            self.offer(FromChild::Heartbeat);
            tokio::time::sleep(HEARTBEAT_INTERVAL).await;
        }
    }

    /// Passes on each snapshot, for as long as there is a farm.
    pub async fn send_snapshots(self, mut farm: Handle) {
        while farm.status.changed().await.is_ok() {
            let status = Status::clone(&farm.snapshot());
            self.offer(FromChild::Snapshot(Box::new(status.into())));
        }
    }
}
