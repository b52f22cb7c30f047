//! SIGINT and SIGTERM.
//!
//! While it compiles, NVRTC replaces their handlers with its own, which end the process. So no
//! handler is relied on: the signals are blocked in every thread, and one thread waits for them.

use std::io;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// Ready once the user has asked for a stop.
pub(super) type Interrupt = Shared<BoxFuture<'static, ()>>;

/// `None` until a command offers to stop cleanly.
static LISTENER: Mutex<Option<Option<oneshot::Sender<()>>>> = Mutex::new(None);

pub(super) fn interrupt() -> Interrupt {
    let (sender, receiver) = oneshot::channel();
    *LISTENER.lock() = Some(Some(sender));
    receiver.map(drop).boxed().shared()
}

fn deliver(signal: i32) {
    match LISTENER.lock().as_mut().map(Option::take) {
        Some(sender) => drop(sender),
        None => signal_hook::low_level::exit(128 + signal),
    }
}

/// Must run before any other thread starts, since threads inherit what is blocked.
#[cfg(unix)]
pub(super) fn watch() -> io::Result<()> {
    use nix::sys::signal::{SigSet, Signal};
    let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]);
    signals.thread_block()?;
    let wait = move || {
        std::iter::from_fn(|| signals.wait().ok()).for_each(|signal| deliver(signal as i32))
    };
    std::thread::Builder::new().name("signals".into()).spawn(wait).map(drop)
}

#[cfg(not(unix))]
pub(super) fn watch() -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let wait = move || {
        while runtime.block_on(tokio::signal::ctrl_c()).is_ok() {
            deliver(signal_hook::consts::SIGINT);
        }
    };
    std::thread::Builder::new().name("signals".into()).spawn(wait).map(drop)
}
