//! The ways in which the system asks the program to stop, or to reload its config file.
//!
//! While it compiles, NVRTC replaces the handlers of SIGINT and SIGTERM with its own, which end
//! the process. So no handler is relied on: the signals are blocked in every thread, and one
//! thread waits for them.

use std::io;
use std::process::{Child, Command};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio::sync::Notify;
use tokio::sync::watch::Sender;

/// Ready once the user has asked for a stop.
pub(crate) type Interrupt = Shared<BoxFuture<'static, ()>>;

static IS_STOP_ASKED: LazyLock<Sender<bool>> = LazyLock::new(Sender::default);
static RELOAD_ASKED: Notify = Notify::const_new();
/// Until a command offers to stop cleanly, a signal ends the process at once.
static STOPS_CLEANLY: AtomicBool = AtomicBool::new(false);

/// From this call on, a signal only makes the interrupt ready.
pub(crate) fn stop_cleanly() {
    STOPS_CLEANLY.store(true, SeqCst);
}

/// Whoever takes it promises to stop once it is ready.
pub(crate) fn interrupt() -> Interrupt {
    stop_cleanly();
    let mut asked = IS_STOP_ASKED.subscribe();
    let wait = async move {
        let _ = asked.wait_for(|is_asked| *is_asked).await;
    };
    wait.boxed().shared()
}

pub(crate) fn is_stop_asked() -> bool {
    *IS_STOP_ASKED.borrow()
}

pub(crate) fn ask_for_stop() {
    IS_STOP_ASKED.send_replace(true);
}

/// Waits for SIGUSR1. One that came while nobody was waiting counts too.
pub(crate) async fn reload_asked() {
    RELOAD_ASKED.notified().await;
}

fn deliver(signal: i32) {
    if !STOPS_CLEANLY.load(SeqCst) {
        signal_hook::low_level::exit(128 + signal);
    }
    ask_for_stop();
}

#[cfg(unix)]
pub(crate) use unix::{spawn_unblocked, watch};
#[cfg(windows)]
pub(crate) use windows::{spawn_unblocked, watch};

#[cfg(unix)]
mod unix {
    use std::sync::Arc;
    use std::thread;

    use nix::sys::signal::{SigSet, Signal};

    use super::*;
    use crate::process::orphans;

    /// SIGHUP comes when the terminal is closed. Under `nohup` it is ignored, and stays so.
    static STOP_SIGNALS: LazyLock<Vec<Signal>> = LazyLock::new(|| {
        let mut signals = vec![Signal::SIGINT, Signal::SIGTERM];
        if is_ignored(Signal::SIGHUP) == Some(false) {
            signals.push(Signal::SIGHUP);
        }
        signals
    });

    /// Linux delivers even an ignored signal to a thread that waits for it, so we must ask.
    fn is_ignored(signal: Signal) -> Option<bool> {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
        let mask = u64::from_str_radix(mask.trim(), 16).ok()?;
        Some(mask & (1 << (signal as i32 - 1)) != 0)
    }

    /// Must run before any other thread starts, since threads inherit what is blocked.
    pub fn watch() -> io::Result<()> {
        // With this blocked, a write beyond `ulimit -f` fails as it would on a full disk.
        SigSet::from(Signal::SIGXFSZ).thread_block()?;
        let mut signals = SigSet::from_iter(STOP_SIGNALS.iter().copied());
        signals.add(Signal::SIGUSR1);
        signals.thread_block()?;
        let wait = move || {
            while let Ok(signal) = signals.wait() {
                match signal {
                    Signal::SIGUSR1 => RELOAD_ASKED.notify_one(),
                    stop => deliver(stop as i32),
                }
            }
        };
        thread::Builder::new().name("signals".into()).spawn(wait).map(drop)
    }

    /// Starts another program, which would otherwise inherit the blocked signals. One that
    /// reaches this thread meanwhile is caught, and has its usual effect.
    pub fn spawn_unblocked(command: &mut Command) -> io::Result<Child> {
        let is_caught = Arc::new(AtomicBool::new(false));
        let mut handlers = Vec::new();
        for &signal in STOP_SIGNALS.iter() {
            handlers.push(signal_hook::flag::register(signal as i32, is_caught.clone())?);
        }
        let is_reload_asked = Arc::new(AtomicBool::new(false));
        handlers
            .push(signal_hook::flag::register(Signal::SIGUSR1 as i32, is_reload_asked.clone())?);
        let blocked = SigSet::thread_get_mask()?;
        SigSet::empty().thread_set_mask()?;
        let child = orphans::spawn(command);
        blocked.thread_set_mask()?;

        for handler in handlers {
            signal_hook::low_level::unregister(handler);
        }
        if is_caught.load(SeqCst) {
            ask_for_stop();
        }
        if is_reload_asked.load(SeqCst) {
            RELOAD_ASKED.notify_one();
        }
        child
    }
}

#[cfg(windows)]
mod windows {
    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_logoff, ctrl_shutdown};

    use super::*;

    /// After the console is closed, Windows allows 5 s for the stop.
    pub fn watch() -> io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let _context = runtime.enter();
        let mut on_ctrl_c = ctrl_c()?;
        let mut on_break = ctrl_break()?;
        let mut on_close = ctrl_close()?;
        let mut on_logoff = ctrl_logoff()?;
        let mut on_shutdown = ctrl_shutdown()?;
        let wait = async move {
            loop {
                tokio::select! {
                    _ = on_ctrl_c.recv() => {}
                    _ = on_break.recv() => {}
                    _ = on_close.recv() => {}
                    _ = on_logoff.recv() => {}
                    _ = on_shutdown.recv() => {}
                }
                deliver(signal_hook::consts::SIGINT);
            }
        };
        let thread = std::thread::Builder::new().name("signals".into());
        thread.spawn(move || runtime.block_on(wait)).map(drop)
    }

    /// Nothing is blocked here.
    pub fn spawn_unblocked(command: &mut Command) -> io::Result<Child> {
        command.spawn()
    }
}
