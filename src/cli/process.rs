//! The process's own life: its runtime, its signals, its end and its restart.

use std::io::Write;
use std::net::SocketAddr;
use std::process::Command;
use std::{env, io};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio::net::TcpListener;

use super::{Exit, Failure};

const RESTARTS: &str = "WARPICK_RESTARTS";

/// Ready once SIGINT or SIGTERM has come.
pub(super) type Interrupt = Shared<BoxFuture<'static, ()>>;

/// Runs a command on one thread, which is all that the network and the views need.
pub(super) fn block_on(
    work: impl AsyncFnOnce(Interrupt) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(16)
        .build()?;
    let outcome = runtime.block_on(async { work(interrupt()?.shared()).await });
    // A name lookup or a call into the driver may be in progress, and must not hold up the end.
    runtime.shutdown_background();
    outcome
}

#[cfg(unix)]
fn interrupt() -> io::Result<BoxFuture<'static, ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(Box::pin(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    }))
}

#[cfg(windows)]
fn interrupt() -> io::Result<BoxFuture<'static, ()>> {
    use tokio::signal::windows::{ctrl_c, ctrl_close};
    let (mut interrupt, mut close) = (ctrl_c()?, ctrl_close()?);
    Ok(Box::pin(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = close.recv() => {} }
    }))
}

/// Runs slow, blocking work. `None` if the user would not wait for it.
pub(super) async fn unless_interrupted<T: Send + 'static>(
    interrupt: &Interrupt,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    tokio::select! {
        () = interrupt.clone() => None,
        done = tokio::task::spawn_blocking(work) => {
            Some(done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
        }
    }
}

pub(super) async fn listen(address: SocketAddr) -> Result<TcpListener, Failure> {
    let failed = |error| {
        Failure::new(
            Exit::Other,
            format!("cannot listen on {address}: {error}; choose another address or port"),
        )
    };
    TcpListener::bind(address).await.map_err(failed)
}

/// How many times in a row the program has restarted itself.
pub(super) fn restarts() -> u32 {
    env::var(RESTARTS).ok().and_then(|count| count.parse().ok()).unwrap_or(0)
}

pub(super) fn end(exit: Option<Exit>) -> ! {
    if let Some(Exit::Restart(count)) = exit {
        let error = restart(count);
        let _ = writeln!(io::stderr(), "error: cannot restart: {error}");
    }
    // Not `std::process::exit`: that runs CUDA's and NVRTC's exit handlers, which crash or hang
    // while other threads are inside those libraries.
    signal_hook::low_level::exit(exit.map_or(0, Exit::status))
}

/// Returns only if it fails.
fn restart(count: u32) -> io::Error {
    let mut arguments = env::args_os();
    let called_as = arguments.next().unwrap_or_default();
    // After an upgrade, the running file has no path any more.
    let mut command = Command::new(
        env::current_exe().ok().filter(|path| path.exists()).unwrap_or(called_as.into()),
    );
    command.args(arguments).env(RESTARTS, count.to_string());
    #[cfg(unix)]
    return std::os::unix::process::CommandExt::exec(&mut command);
    #[cfg(not(unix))]
    command.spawn().map_or_else(|error| error, |_| end(None))
}
