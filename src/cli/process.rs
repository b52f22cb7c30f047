//! The process's own life: its runtime, its end and its restart.

use std::io::Write;
use std::net::SocketAddr;
use std::process::Command;
use std::sync::OnceLock;
use std::{env, io};

use tokio::net::TcpListener;

use super::signals::{self, Interrupt};
use super::{Exit, Failure};
use crate::device::PciAddress;
use crate::device::gpu::CardInfo;

const RESTARTS: &str = "WARPICK_RESTARTS";
const CARDS: &str = "WARPICK_CARDS";
static FIRST_CARDS: OnceLock<String> = OnceLock::new();

/// Runs a command on one thread, which is all that the network and the views need.
pub(super) fn block_on(
    work: impl AsyncFnOnce(Interrupt) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(16)
        .build()?;
    let outcome = runtime.block_on(work(signals::interrupt()));
    // A name lookup or a call into the driver may be in progress, and must not hold up the end.
    runtime.shutdown_background();
    outcome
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

/// Gives the cards the numbers that they had at the first start. The fault behind a restart may
/// have taken one off the bus, and `-d 2` must not come to mean another.
pub(super) fn keep_numbers(cards: &mut [CardInfo]) {
    let present = || cards.iter().map(|card| card.pci.to_string()).collect::<Vec<_>>().join(",");
    let first = FIRST_CARDS.get_or_init(|| env::var(CARDS).unwrap_or_else(|_| present()));
    let known: Vec<_> = first.split(',').collect();
    for card in cards {
        let number = known.iter().position(|address| PciAddress::parse(address) == Some(card.pci));
        card.index = number.unwrap_or(known.len() + card.index);
    }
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
    command
        .args(arguments)
        .env(RESTARTS, count.to_string())
        .envs(FIRST_CARDS.get().map(|cards| (CARDS, cards)));
    #[cfg(unix)]
    return std::os::unix::process::CommandExt::exec(&mut command);
    #[cfg(not(unix))]
    command.spawn().map_or_else(|error| error, |_| end(None))
}
