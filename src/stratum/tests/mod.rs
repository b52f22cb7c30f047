mod blocks;
mod conflux;
mod dialects;
mod half_working;
mod network;
mod paying;
mod servers;
mod transcripts;

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use super::fault::Fault;
use super::session::Session;
use super::{Dialect, Event, Pool};
use crate::pow::{Hashes, Job, Share, Verdict};
use crate::testing::algorithm;

/// A session, with the test playing the server.
struct Script {
    session: Session,
    now: Instant,
}

fn pool(url: &str, name: &str) -> Pool {
    Pool::new(url, algorithm(name)).unwrap()
}

fn share(job: &Arc<Job>, nonce: u64) -> Share {
    Share { job: job.clone(), nonce, hashes: Hashes::default(), finder: 0 }
}

impl Script {
    fn new(pool: Pool, dialect: Dialect) -> Script {
        let now = Instant::now();
        Script { session: Session::new(pool.into(), dialect, Arc::default(), now), now }
    }

    fn try_hear(&mut self, line: impl ToString) -> Result<(), Fault> {
        self.session.handle_line(line.to_string().as_bytes(), self.now)
    }

    fn hear(&mut self, line: impl ToString) -> &mut Script {
        self.try_hear(line).unwrap();
        self
    }

    /// What the session has sent since the last call.
    fn sent(&mut self) -> Vec<Value> {
        self.session.lines.drain(..).map(|line| serde_json::from_str(&line).unwrap()).collect()
    }

    fn job(&mut self) -> Option<Arc<Job>> {
        self.session
            .events
            .drain(..)
            .rev()
            .find_map(|event| if let Event::Job(job) = event { Some(job) } else { None })
    }

    fn verdict(&mut self) -> Option<Verdict> {
        let mut events = self.session.events.drain(..);
        events.find_map(|event| {
            if let Event::Verdict { verdict, .. } = event { Some(verdict) } else { None }
        })
    }

    /// The request that goes out for the share, or null.
    fn submit(&mut self, share: Share) -> Value {
        self.sent();
        self.session.submit(share, self.now);
        self.sent().pop().unwrap_or_default()
    }
}
