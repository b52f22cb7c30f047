//! What a client makes of each of its pools, for showing to the user.

use super::fault::Fault;

/// One pool's state, and what last went wrong with it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Standing {
    pub state: PoolState,
    /// Whether it is mined whenever it can be.
    pub is_first_choice: bool,
    /// It stays after the pool has recovered.
    pub last_problem: Option<Fault>,
    /// How often it has ended a spell in which the rig was being paid.
    pub times_not_paying: u64,
}

/// Scripts rely on these names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "cli", serde(rename_all = "snake_case"))]
pub(crate) enum PoolState {
    /// It is not needed, or its turn has not come.
    #[default]
    Standby,
    Connecting,
    Mining,
    /// It is the pool in use, it was found not to pay, and no other pool does.
    NotPaying,
    /// It was left for not paying, and waits for another trial.
    Penalised,
    /// The last attempt to connect failed, or the connection did not last.
    Down,
}

impl PoolState {
    pub fn name(self) -> &'static str {
        match self {
            PoolState::Standby => "standby",
            PoolState::Connecting => "connecting",
            PoolState::Mining => "mining",
            PoolState::NotPaying => "not_paying",
            PoolState::Penalised => "penalised",
            PoolState::Down => "down",
        }
    }
}
