//! Takes solutions to nodes. A solo block is worth days of mining, so this outlives sessions.
//!
//! A solution is offered until its node has answered or its header is gone, whichever pool is
//! being mined by then. Each one that is taken on ends in exactly one `Report::Verdict`. Unless
//! the node promptly accepts a block or calls it stale, the log gets all that is needed to submit
//! it by hand.

use std::collections::VecDeque;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::alarm::within;
use super::endpoint::Endpoint;
use super::fault::Fault;
use super::session::LIVE_JOBS;
use super::wire::{self, Message};
use super::{Dialect, Event};
use crate::backoff::Backoff;
use crate::clock::now;
use crate::pow::{Job, Share, Verdict};

const MAX_UNDELIVERED: usize = 1024;
/// For each node. A real one has about four threads to answer with.
const OFFERS_AT_ONCE: usize = 8;
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_millis(500);
/// After this the log gets a solution that is still unanswered, in case the process is killed.
const PROMPT_ANSWER: Duration = Duration::from_secs(1);
/// geth takes a solution for work up to seven blocks old.
const GETWORK_DEPTH: u64 = 7;
/// No header lives this long, though we may never have been told of its end.
const LONGEST_DELIVERY: Duration = Duration::from_secs(3600);

pub(super) enum Report {
    /// The first offer of a solution to this pool has failed. It will be offered again.
    Delayed {
        pool: usize,
    },
    Verdict {
        pool: usize,
        event: Event,
    },
}

/// What a node's deliveries share.
struct Node {
    pool: usize,
    endpoint: Endpoint,
    dialect: Dialect,
    /// The height of its newest template, or 0.
    height: AtomicU64,
    offers: Semaphore,
}

/// A node, and the serials of its latest templates, oldest first.
struct Destination {
    node: Arc<Node>,
    templates: VecDeque<u64>,
}

pub(super) struct Submitter {
    destinations: Vec<Destination>,
    deliveries: JoinSet<Report>,
    delays: mpsc::Receiver<Report>,
    report_delay: mpsc::Sender<Report>,
    stop: watch::Sender<bool>,
}

impl Submitter {
    pub fn new() -> Submitter {
        let (report_delay, delays) = mpsc::channel(MAX_UNDELIVERED);
        Submitter {
            destinations: Vec::new(),
            deliveries: JoinSet::new(),
            delays,
            report_delay,
            stop: watch::Sender::new(false),
        }
    }

    /// Solutions for `job` are to go to the node at `endpoint`, which is number `pool`.
    pub fn note_template(&mut self, pool: usize, endpoint: &Endpoint, dialect: Dialect, job: &Job) {
        let known = self.destinations.iter().position(|to| to.node.pool == pool);
        let at = known.unwrap_or(self.destinations.len());
        if known.is_none() {
            let height = AtomicU64::new(0);
            let offers = Semaphore::new(OFFERS_AT_ONCE);
            let node = Arc::new(Node { pool, endpoint: endpoint.clone(), dialect, height, offers });
            self.destinations.push(Destination { node, templates: VecDeque::new() });
        }

        let Destination { node, templates } = &mut self.destinations[at];
        node.height.store(job.height.unwrap_or(0), Relaxed);
        if templates.len() == LIVE_JOBS {
            templates.pop_front();
        }
        templates.push_back(job.origin.serial);
    }

    /// Takes the share on if its job is a node's. Otherwise it gives the share back.
    pub fn take(&mut self, share: Share) -> Option<Share> {
        let serial = share.job.origin.serial;
        let Some(to) = self.destinations.iter().find(|to| to.templates.contains(&serial)) else {
            return Some(share);
        };
        let delivery = Delivery::new(to.node.clone(), share);
        if self.deliveries.len() < MAX_UNDELIVERED {
            self.deliveries.spawn(delivery.run(self.report_delay.clone(), self.stop.subscribe()));
        } else {
            self.deliveries.spawn(async { delivery.end(Verdict::Unanswered, None) });
        }
        None
    }

    /// Stops offering. Returns the verdicts that are still owed.
    pub async fn abandon(&mut self) -> Vec<Event> {
        self.stop.send_replace(true);
        let reports = std::mem::take(&mut self.deliveries).join_all().await;
        let verdict = |report| match report {
            Report::Verdict { event, .. } => Some(event),
            Report::Delayed { .. } => None,
        };
        reports.into_iter().filter_map(verdict).collect()
    }

    pub fn is_idle(&self) -> bool {
        self.deliveries.is_empty()
    }

    /// Loses nothing if it is cancelled.
    pub async fn next_report(&mut self) -> Report {
        tokio::select! {
            biased;
            Some(report) = self.delays.recv() => report,
            Some(Ok(report)) = self.deliveries.join_next() => report,
        }
    }
}

/// One solution on its way. If it is dropped without an answer, the log gets it.
struct Delivery {
    node: Arc<Node>,
    share: Share,
    request: String,
    /// Whether the node has answered it, or the log has it.
    is_safe: AtomicBool,
}

impl Delivery {
    fn new(node: Arc<Node>, share: Share) -> Delivery {
        let mut request = node.dialect.protocol().submit(&node.endpoint.pool, &share);
        request["id"] = 1.into();
        Delivery { node, share, request: request.to_string(), is_safe: false.into() }
    }

    async fn run(
        self,
        report_delay: mpsc::Sender<Report>,
        mut stop: watch::Receiver<bool>,
    ) -> Report {
        let answer = tokio::select! {
            biased;
            answer = self.offer_until_answered(report_delay) => answer,
            _ = stop.changed() => None,
            never = self.log_if_slow() => never,
        };
        match answer {
            Some((verdict, latency)) => {
                self.is_safe.store(true, Relaxed);
                self.end(verdict, Some(latency))
            }
            None => self.end(Verdict::Unanswered, None),
        }
    }

    /// Never ends.
    async fn log_if_slow<T>(&self) -> T {
        sleep(PROMPT_ANSWER).await;
        self.log_unless_safe("it has not answered yet");
        pending().await
    }

    /// Returns the node's verdict and how long it took, or `None` once the header is gone.
    async fn offer_until_answered(
        &self,
        report_delay: mpsc::Sender<Report>,
    ) -> Option<(Verdict, Duration)> {
        let began = now();
        let mut backoff = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
        loop {
            let is_repeat = backoff.failures() > 0;
            let offered = now();
            let fault = match self.offer(is_repeat).await {
                Ok(verdict) => return Some((verdict, now() - offered)),
                Err(fault) => fault,
            };
            if !is_repeat {
                self.log_for_submitting_by_hand(&format!("{fault}; it will be offered again"));
                let _ = report_delay.try_send(Report::Delayed { pool: self.node.pool });
            }
            if self.is_header_gone() || now() - began >= LONGEST_DELIVERY {
                return None;
            }
            sleep(backoff.next()).await;
        }
    }

    async fn offer(&self, is_repeat: bool) -> Result<Verdict, Fault> {
        let Node { endpoint, dialect, offers, .. } = &*self.node;
        let pool = &endpoint.pool;
        let limit = pool.timeouts.reply;
        // Offers that hang must not keep a new block waiting for long.
        let _turn = timeout(limit / 4, offers.acquire()).await;

        tracing::trace!("> {}", self.request);
        let body = within(limit, endpoint.http.call(&self.request)).await;
        let body = body.ok_or(Fault::Silent("an answer", limit))??;
        tracing::trace!("< {}", pool.quote(&String::from_utf8_lossy(&body)));
        let outcome = match Message::parse(&body) {
            Ok(Message::Reply { outcome, .. }) if wire::is_answer(&body) => outcome,
            _ => return Err(Fault::Lost("its answer cannot be read".into())),
        };
        match dialect.protocol().judge(pool, outcome) {
            Ok(()) => Ok(Verdict::Accepted),
            // An earlier offer arrived, and only its answer was lost.
            Err(error) if is_repeat && error.is_plain_duplicate() => Ok(Verdict::Accepted),
            Err(error) if error.is_no_verdict() => Err(Fault::TurnedAway(pool.quote(&error.text))),
            Err(error) => {
                // Words that we take for a rejection may be a fault that we do not know.
                if self.share.is_block() && !error.is_stale() {
                    self.log_unless_safe(&format!("it answered: {}", pool.quote(&error.text)));
                }
                Ok(error.verdict(pool))
            }
        }
    }

    fn is_header_gone(&self) -> bool {
        let depth = if self.node.dialect == Dialect::Getwork { GETWORK_DEPTH } else { 0 };
        let newest = self.node.height.load(Relaxed);
        self.share.job.height.is_some_and(|height| newest.saturating_sub(height) > depth)
    }

    fn end(self, verdict: Verdict, latency: Option<Duration>) -> Report {
        let event = Event::Verdict { share: self.share.clone(), verdict, latency };
        Report::Verdict { pool: self.node.pool, event }
    }

    fn log_unless_safe(&self, cause: &str) {
        if !self.is_safe.load(Relaxed) {
            self.log_for_submitting_by_hand(cause);
        }
    }

    fn log_for_submitting_by_hand(&self, cause: &str) {
        self.is_safe.store(true, Relaxed);
        let what = if self.share.is_block() { "block" } else { "share" };
        let height = self.share.job.height.map(|height| format!(" at height {height}"));
        tracing::warn!(
            "a {what}{} has not been accepted by {} ({cause}); \
             to submit it by hand, post this to the node: {}",
            height.unwrap_or_default(),
            self.node.endpoint.pool.url,
            self.request
        );
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        self.log_unless_safe("it is no longer being offered");
    }
}
