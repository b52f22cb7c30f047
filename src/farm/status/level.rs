//! How well a rig is, or how bad a problem or an event.

use serde::{Deserialize, Serialize};

/// How the rig is doing. A later level outranks an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Level {
    Ok,
    /// The rig earns, but something deserves a look.
    Warning,
    /// The rig does not hash yet, and nothing says that it will not.
    Starting,
    /// The user has paused every card.
    Paused,
    /// The rig earns nothing, or a card is out of service.
    Error,
}

impl Level {
    pub const ALL: [Level; 5] =
        [Level::Ok, Level::Warning, Level::Starting, Level::Paused, Level::Error];

    /// Scripts rely on these.
    pub fn name(self) -> &'static str {
        match self {
            Level::Ok => "ok",
            Level::Warning => "warning",
            Level::Starting => "starting",
            Level::Paused => "paused",
            Level::Error => "error",
        }
    }

    /// Whether `/health` answers 200.
    pub fn is_working(self) -> bool {
        self <= Level::Warning
    }
}
