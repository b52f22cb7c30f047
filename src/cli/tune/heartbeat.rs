//! How the parent learns that the tuning process has hung.
//!
//! Once the trials have begun, the child writes a line to its standard output every second. The
//! lines stop when its async runtime is stuck, and also while a `blocking` call does not return.
//! The parent passes all other output on.

use std::io::{self, BufRead, BufReader};
use std::process::ChildStdout;
use std::thread;
use std::time::Duration;

use tokio::sync::RwLock;
use tokio::sync::mpsc::{self, Receiver};
use tokio::time::{sleep, timeout};

use crate::cli::say;

const LINE: &str = "warpick's heartbeat";
const INTERVAL: Duration = Duration::from_secs(1);
/// Longer than the farm needs to find a stuck card and to end, since only it can tell which card.
pub(super) const HUNG_AFTER: Duration = Duration::from_secs(45);
/// The driver of a large rig can take minutes to list its cards.
pub(super) const START_TIME_LIMIT: Duration = Duration::from_secs(300);

/// Each `blocking` call holds this for reading. A heartbeat takes it for writing, and so comes only
/// after all the calls that began before it.
static BLOCKING_CALLS: RwLock<()> = RwLock::const_new(());

/// When the child fell silent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hang {
    AtStart,
    InTrials,
}

/// The child's part, which never ends.
pub(super) async fn send() {
    loop {
        drop(BLOCKING_CALLS.write().await);
        say(LINE);
        sleep(INTERVAL).await;
    }
}

/// Runs a call into NVML, or to the disk, off the thread that the farm's supervisor needs.
pub(super) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let _under_way = BLOCKING_CALLS.read().await;
    let done = tokio::task::spawn_blocking(work).await;
    done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

/// The heartbeats in a child's output. The channel closes once all the rest has been passed on.
pub(super) fn listen(output: ChildStdout) -> io::Result<Receiver<()>> {
    let (sender, heartbeats) = mpsc::channel(1);
    thread::Builder::new().name("from child".into()).spawn(move || {
        for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
            // A driver may have printed part of a line before it.
            if line.ends_with(LINE.as_bytes()) {
                let _ = sender.try_send(());
            } else {
                say(String::from_utf8_lossy(&line));
            }
        }
    })?;
    Ok(heartbeats)
}

/// Waits until the child's output closes, or the child has been silent for too long.
pub(super) async fn until_closed(mut heartbeats: Receiver<()>) -> Result<(), Hang> {
    let mut has_started = false;
    // Counted in intervals, so that suspending both processes is not taken for a hang.
    let mut silent_for = Duration::ZERO;
    loop {
        match timeout(INTERVAL, heartbeats.recv()).await {
            Ok(Some(())) => {
                has_started = true;
                silent_for = Duration::ZERO;
            }
            Ok(None) => return Ok(()),
            Err(_) => silent_for += INTERVAL,
        }
        if has_started && silent_for >= HUNG_AFTER {
            return Err(Hang::InTrials);
        }
        if silent_for >= START_TIME_LIMIT {
            return Err(Hang::AtStart);
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, advance};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_child_has_longer_to_start_than_between_its_heartbeats() {
        let (sender, heartbeats) = mpsc::channel(1);
        let began = Instant::now();
        assert_eq!(until_closed(heartbeats).await, Err(Hang::AtStart));
        assert_eq!(began.elapsed(), START_TIME_LIMIT);
        drop(sender);

        let (sender, heartbeats) = mpsc::channel(1);
        let watching = tokio::spawn(until_closed(heartbeats));
        for silence in [START_TIME_LIMIT - INTERVAL, HUNG_AFTER - INTERVAL] {
            sleep(silence).await;
            sender.send(()).await.unwrap();
        }
        let last_heard = Instant::now();
        assert_eq!(watching.await.unwrap(), Err(Hang::InTrials));
        assert_eq!(last_heard.elapsed(), HUNG_AFTER);
    }

    #[tokio::test(start_paused = true)]
    async fn an_hour_for_which_both_were_suspended_is_no_hang() {
        let (sender, heartbeats) = mpsc::channel(1);
        let watching = tokio::spawn(until_closed(heartbeats));
        sender.send(()).await.unwrap();
        sleep(INTERVAL).await;
        advance(3600 * INTERVAL).await;
        sleep(INTERVAL).await;
        drop(sender);
        assert_eq!(watching.await.unwrap(), Ok(()));
    }
}
