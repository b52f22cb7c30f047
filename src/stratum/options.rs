//! What a client's user decides about its list of pools as a whole.

use std::time::Duration;

pub(super) const DEFAULT_RETURN_INTERVAL: Duration = Duration::from_secs(30);

/// When a client stops instead of trying again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GiveUp {
    /// When every pool has refused the login, and none has ever accepted it.
    IfRefused,
    /// That, or when each pool has failed in turn, as with ethminer's `-P exit`.
    AfterLastPool,
}

/// How a client chooses among its pools. The last two fields carry over a restart.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    /// The first wait before a better pool is tried from a backup. `None` is never.
    pub return_interval: Option<Duration>,
    /// The time from `Event::Upcoming` to the switch. With none, that event is not sent.
    pub switch_notice: Duration,
    pub give_up: GiveUp,
    /// The pool to put first, as `Command::Prefer` does. One that is not listed is ignored.
    pub preferred: Option<usize>,
    /// Whether a login has worked already, so that a refusal is not the user's mistake.
    pub has_logged_in: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            return_interval: Some(DEFAULT_RETURN_INTERVAL),
            switch_notice: Duration::ZERO,
            give_up: GiveUp::IfRefused,
            preferred: None,
            has_logged_in: false,
        }
    }
}
