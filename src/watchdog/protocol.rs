//! The messages between the parent and a child: one line of JSON each.
//!
//! Both are always the same build of the program, so the form may change freely.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use crate::config::Files;
use crate::device::Identity;
use crate::device::opencl::Listed;
use crate::farm::{Control, Handover, LeftOut, Pauses};

/// Set for a child, to tell it that it is one.
pub(super) const CHILD_VARIABLE: &str = "WARPICK_WATCHDOG_CHILD";
/// Starts each message, since a driver may print to the child's standard output too.
pub(super) const MARK: u8 = 0x1e;

/// The parent's first message: all that a child needs besides its command line. Each message
/// after it is a `ToChild`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Startup {
    pub task: Task,
    /// The files of the configuration, as they were when the parent last read them.
    pub files: Files,
    pub inventory: Inventory,
    /// How many children in a row have failed before they had listed the cards.
    pub failed_starts: u32,
    pub earlier: Handover,
    pub pauses: Pauses,
    pub left_out: Vec<LeftOut>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ToChild {
    Control(Control),
    /// The files, read again. The child answers with `Reloaded`.
    Reload(Files),
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Task {
    Mine,
    /// Send the `Roster`, and end.
    ListCards,
}

/// What has been learnt of the cards since the first start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Inventory {
    /// Every card ever seen, by its number. A card that falls off the bus renumbers no other.
    pub numbered: Vec<Identity>,
    /// The cards that are not to be asked about themselves, because that hangs or crashes.
    pub unanswered: Vec<ListedCard>,
    /// Once OpenCL has been asked. A restart does not ask again, so no card waits for that.
    pub opencl: Option<Vec<Listed>>,
    /// Whether that list is empty only because a driver crashed or did not answer.
    pub has_opencl_failed: bool,
}

/// A card in the driver's list, of which little else is known yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ListedCard {
    pub ordinal: usize,
    pub pci: Option<String>,
}

/// What a child has made of the cards. Devices are named by their place in the status.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Roster {
    pub inventory: Inventory,
    /// The GPUs that are wanted and there, and those that are wanted but not there.
    pub present: Vec<usize>,
    pub absent: Vec<usize>,
    /// Those of the present ones that are used through OpenCL.
    pub on_opencl: Vec<usize>,
}

impl Roster {
    /// Whether it has cards on CUDA and cards on OpenCL.
    pub fn is_mixed(&self) -> bool {
        !self.on_opencl.is_empty() && self.on_opencl.len() < self.present.len()
    }

    pub fn may_lack_cards(&self) -> bool {
        !self.absent.is_empty() || self.inventory.has_opencl_failed
    }

    pub fn has_card_missing_from(&self, earlier: &Roster) -> bool {
        let has_opencl_recovered =
            earlier.inventory.has_opencl_failed && !self.on_opencl.is_empty();
        has_opencl_recovered || self.present.iter().any(|device| earlier.absent.contains(device))
    }
}

/// Any of these also serves as a heartbeat, except `Log`, which another thread sends.
#[derive(Serialize, Deserialize)]
pub(crate) enum FromChild {
    Heartbeat,
    Log {
        level: String,
        text: String,
    },
    /// It is about to ask the driver about this card, or has done with asking.
    Listing(Option<ListedCard>),
    Roster(Roster),
    Snapshot(Box<Handover>),
    /// The new files are in force, or else why they are not.
    Reloaded(Result<(), String>),
    /// Its last message.
    Ended(Outcome),
}

/// Why a child ends by itself.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Outcome {
    Stopped,
    /// A new process may do better.
    NeedsRestart(String),
    /// The whole program is to end with this exit status.
    Failed {
        status: i32,
        message: String,
    },
}

pub(super) fn write_message(mut pipe: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = vec![MARK];
    serde_json::to_writer(&mut line, message)?;
    line.push(b'\n');
    pipe.write_all(&line)?;
    pipe.flush()
}

/// Splits a line into whatever a driver has printed, and the JSON of a message if there is one.
pub(super) fn split_line(line: &[u8]) -> (&[u8], Option<&[u8]>) {
    match line.iter().rposition(|byte| *byte == MARK) {
        Some(at) => (&line[..at], Some(&line[at + 1..])),
        None => (line, None),
    }
}
