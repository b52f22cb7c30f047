//! The small parent, which keeps one miner running and holds all that must outlast it.
//!
//! A sticky GPU error spoils a whole process, and a thread that is stuck in the driver cannot be
//! ended from inside. So the farm runs in a child, and the parent never loads CUDA. With
//! `--no-watchdog`, that child is only a task of the same process, and is never replaced.
//!
//! The `parent` starts the child, and the two talk in the messages of `protocol`. The child lists
//! the cards, the `shared_rig` gives each its orders, and the child mines by those. It sends its
//! snapshots and its log, and the parent shows them as a farm's own `Handle` would. So the API, the
//! dashboards, the log file and the `hooks` live in the parent, and a restart interrupts none of
//! them.
//!
//! `child_end` decides whether another child follows, and `lessons` what that one does differently,
//! with `recovery` for the cards that it leaves out. `card_search` looks for those that are missing.
//! `lasting` has what outlasts the watchdog too: the cards' `energy`, and some pauses.

mod card_search;
mod child_end;
mod energy;
mod hook_calls;
mod hook_variables;
mod hooks;
mod lasting;
mod lessons;
mod parent;
mod protocol;
mod recovery;
mod shared_rig;

#[cfg(test)]
mod tests;

#[cfg(test)]
pub(crate) use hook_calls::HookCalls;
pub(crate) use hooks::{HookSettings, Hooks};
pub(crate) use parent::{Setup, Watchdog};
pub(crate) use protocol::{Begin, FromChild, Miner, Orders, Startup, Task, ToChild};
pub(crate) use shared_rig::SharedRig;
