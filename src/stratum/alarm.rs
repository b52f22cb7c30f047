//! Deadlines that allow for our own absence.
//!
//! After SIGSTOP or a suspend, every timer is overdue at once, and fires before the sockets have
//! been looked at. So an alarm that finds itself late waits a moment more, in which whatever has
//! arrived is read.

use std::future::pending;
use std::time::{Duration, Instant};

use tokio::time::sleep_until;

use crate::clock::now;

const LATE: Duration = Duration::from_millis(50);
const CATCH_UP: Duration = Duration::from_millis(250);

/// Keep one for each deadline that is waited for in a loop. It may ring when nothing is due.
#[derive(Default)]
pub(super) struct Alarm {
    catching_up_until: Option<Instant>,
}

impl Alarm {
    /// With no deadline it waits for ever. Loses nothing if it is cancelled.
    pub async fn wait(&mut self, deadline: Option<Instant>) {
        if self.catching_up_until.is_none() {
            let Some(deadline) = deadline else { return pending().await };
            sleep_until(deadline.into()).await;
            if now() > deadline + LATE {
                self.catching_up_until = Some(now() + CATCH_UP);
            }
        }
        if let Some(end) = self.catching_up_until {
            sleep_until(end.into()).await;
            self.catching_up_until = None;
        }
    }
}

/// The outcome of `work`, unless it takes longer than `limit`.
pub(super) async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let mut alarm = Alarm::default();
    tokio::select! {
        biased;
        outcome = work => Some(outcome),
        () = alarm.wait(Some(now() + limit)) => None,
    }
}
