//! The process's own life: its runtime, its end, and the restart in place of `--no-watchdog`.

use std::env;
use std::net::SocketAddr;
use std::sync::OnceLock;

use tokio::net::TcpListener;

use super::signals::{self, Interrupt};
use super::{Exit, Failure};
use crate::farm::{DeviceStatus, Status};
use crate::watchdog::Inventory;

/// These three are all that a restart in place hands on.
const RESTARTS: &str = "WARPICK_RESTARTS";
const CARDS: &str = "WARPICK_CARDS";
const STEPS_DOWN: &str = "WARPICK_STEPS_DOWN";
/// The cards in the order of their numbers, as JSON.
static NUMBERED_CARDS: OnceLock<String> = OnceLock::new();
/// How far each device's offsets have been stepped down, in the order of the status.
static DEVICE_STEPS: OnceLock<String> = OnceLock::new();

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
    TcpListener::bind(address).await.map_err(|error| {
        let message =
            format!("cannot listen on {address}: {error}; choose another address or port");
        Failure::new(Exit::Other, message)
    })
}

/// How many times in a row the program has restarted in place.
pub(super) fn restarts() -> u32 {
    env::var(RESTARTS).ok().and_then(|count| count.parse().ok()).unwrap_or(0)
}

/// The cards' numbers from before a restart in place.
pub(super) fn earlier_inventory() -> Inventory {
    let numbered = serde_json::from_str(&env::var(CARDS).unwrap_or_default());
    Inventory { numbered: numbered.unwrap_or_default(), ..Inventory::default() }
}

/// Keeps the cards' numbers for a restart in place.
pub(super) fn keep_inventory(inventory: &Inventory) {
    let _ = NUMBERED_CARDS.set(serde_json::json!(inventory.numbered).to_string());
}

/// A status that has nothing but the steps down from before a restart in place.
pub(super) fn earlier_steps_down() -> Status {
    let mut status = Status::default();
    for steps in env::var(STEPS_DOWN).unwrap_or_default().split_terminator(',') {
        let mut device = DeviceStatus::default();
        device.settings.steps_down = steps.parse().unwrap_or(0);
        status.devices.push(device);
    }
    status
}

/// Keeps the steps down for a restart in place.
pub(super) fn keep_steps_down(status: &Status) {
    let steps: Vec<_> =
        status.devices.iter().map(|device| device.settings.steps_down.to_string()).collect();
    let _ = DEVICE_STEPS.set(steps.join(","));
}

/// `None` is success.
pub(super) fn end(exit: Option<Exit>) -> ! {
    let status = match exit {
        None => 0,
        Some(Exit::Restart(_)) if signals::is_stop_asked() => 0,
        #[cfg(unix)]
        Some(exit @ Exit::Restart(count)) => {
            restart_in_place(count);
            exit.status()
        }
        Some(exit) => exit.status(),
    };
    // Not `std::process::exit`: that runs CUDA's and NVRTC's exit handlers, which crash or hang
    // while other threads are inside those libraries.
    signal_hook::low_level::exit(status)
}

/// Returns only if it fails.
#[cfg(unix)]
fn restart_in_place(count: u32) {
    use std::io::Write;
    use std::os::unix::process::CommandExt;

    let mut arguments = env::args_os();
    let called_as = arguments.next().unwrap_or_default();
    // After an upgrade, the running file has no path any more.
    let running = env::current_exe().ok().filter(|path| path.exists());
    let mut command = std::process::Command::new(running.unwrap_or(called_as.into()));
    command.args(arguments).env(RESTARTS, count.to_string());
    if let Some(cards) = NUMBERED_CARDS.get() {
        command.env(CARDS, cards);
    }
    command.envs(DEVICE_STEPS.get().map(|steps| (STEPS_DOWN, steps)));
    let error = command.exec();
    let _ = writeln!(std::io::stderr(), "error: cannot restart: {error}");
}
