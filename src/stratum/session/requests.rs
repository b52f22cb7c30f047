//! The requests of one connection that have not been answered, and their ids.

use std::collections::VecDeque;
use std::time::Instant;

use crate::pow::Share;
use crate::stratum::dialect::RequestKind;

/// Ethermine puts this on every error. It answers in order.
pub(super) const ERROR_ID: u64 = 999;
/// Ids that some servers put on pushes and errors, whatever was asked.
const AVOIDED_IDS: [u64; 3] = [0, 6, ERROR_ID];
/// EthereumStratum/2.0.0 allows 16 bits.
const ID_COUNT: u64 = 65_536;
const KEPT_OPTIONAL: usize = 8;

/// A request whose answer is required in time.
pub(super) struct PendingRequest {
    pub id: u64,
    pub sent: Instant,
    pub purpose: Purpose,
}

pub(super) enum Purpose {
    Request(RequestKind),
    Submit(Share),
}

/// A request that a server is free to ignore.
pub(super) struct OptionalRequest {
    pub id: u64,
    pub sent: Instant,
    pub method: String,
}

#[derive(Default)]
pub(super) struct Requests {
    last_id: u64,
    /// Oldest first, so the first is the next to time out.
    pub pending: VecDeque<PendingRequest>,
    /// The last few, oldest first.
    optional: VecDeque<OptionalRequest>,
}

impl PendingRequest {
    /// `None` for a share.
    pub fn kind(&self) -> Option<RequestKind> {
        match self.purpose {
            Purpose::Request(kind) => Some(kind),
            Purpose::Submit(_) => None,
        }
    }

    pub fn asks_for_work(&self) -> bool {
        matches!(self.kind(), Some(RequestKind::Work | RequestKind::Poll))
    }
}

impl Requests {
    pub fn next_id(&mut self) -> u64 {
        loop {
            self.last_id = (self.last_id + 1) % ID_COUNT;
            if !AVOIDED_IDS.contains(&self.last_id) {
                return self.last_id;
            }
        }
    }

    /// Removes the oldest pending request that `is_wanted`.
    pub fn take(&mut self, is_wanted: impl Fn(&PendingRequest) -> bool) -> Option<PendingRequest> {
        let at = self.pending.iter().position(is_wanted)?;
        self.pending.remove(at)
    }

    pub fn add_optional(&mut self, request: OptionalRequest) {
        if self.optional.len() == KEPT_OPTIONAL {
            self.optional.pop_front();
        }
        self.optional.push_back(request);
    }

    pub fn take_optional(&mut self, id: u64) -> Option<OptionalRequest> {
        let at = self.optional.iter().position(|request| request.id == id)?;
        self.optional.remove(at)
    }

    /// Oldest first.
    pub fn unanswered_optional(&self) -> impl Iterator<Item = &OptionalRequest> {
        self.optional.iter()
    }
}
