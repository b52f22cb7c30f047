//! A process's own life: its runtime, its ports, its `signals`, each `child`, any `orphans`, and its end.

pub(crate) mod child;
pub(crate) mod command_line;
pub(crate) mod orphans;
pub(crate) mod signals;

use std::io;
use std::net::SocketAddr;

use tokio::net::TcpListener;
use tokio::task::LocalSet;

use self::signals::Interrupt;
use crate::failure::{Exit, Failure};

/// Runs a command that stops cleanly when the user interrupts it.
pub(crate) fn block_on(
    work: impl AsyncFnOnce(Interrupt) -> Result<(), Failure>,
) -> Result<(), Failure> {
    wait_for(work(signals::interrupt()))?
}

/// Runs `work` on this one thread, which is all that the network and the views need.
pub(crate) fn wait_for<T>(work: impl Future<Output = T>) -> io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(16)
        .build()?;
    let output = LocalSet::new().block_on(&runtime, work);
    // A name lookup or a call into the driver may be in progress, and must not hold up the end.
    runtime.shutdown_background();
    Ok(output)
}

/// `None` if the user would not wait for `work`.
pub(crate) async fn unless_interrupted<T>(
    interrupt: &Interrupt,
    work: impl Future<Output = T>,
) -> Option<T> {
    tokio::select! {
        () = interrupt.clone() => None,
        output = work => Some(output),
    }
}

/// Runs work that may block on another thread than the runtime's.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let done = tokio::task::spawn_blocking(work).await;
    done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

pub(crate) async fn listen(address: SocketAddr) -> Result<TcpListener, Failure> {
    TcpListener::bind(address).await.map_err(|error| {
        let message =
            format!("cannot listen on {address}: {error}; choose another address or port");
        Failure::new(Exit::Other, message)
    })
}

/// Lifts the usual limit of 1,024 open files as far as the system allows.
pub(crate) fn allow_many_connections() {
    #[cfg(unix)]
    {
        use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
        let _ = getrlimit(RLIMIT_NOFILE).and_then(|(_, most)| setrlimit(RLIMIT_NOFILE, most, most));
    }
}

/// `None` is success.
pub(crate) fn end(exit: Option<Exit>) -> ! {
    // Not `std::process::exit`: that runs CUDA's and NVRTC's exit handlers, which crash or hang
    // while other threads are inside those libraries.
    signal_hook::low_level::exit(exit.map_or(0, Exit::status))
}
