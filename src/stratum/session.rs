//! One connection's state. It touches no socket and is told the time.
//!
//! Inputs arrive through `handle_*` and `submit`. Outputs wait in `lines` and `events`. After
//! any input, `deadline` says when `handle_timeout` is next due. An `Err` ends the session;
//! `close` then accounts for the shares that are still open.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::dialect::{Action, Offer, Protocol, RequestKind};
use super::fault::Fault;
use super::wire::{self, Message, Outcome};
use super::{Address, Dialect, Event, Pool};
use crate::pow::{Hash256, Job, JobOrigin, Share, Verdict};
use crate::throttle::Throttle;

const MESSAGES_PER_SECOND: f64 = 1000.0;
const MESSAGE_BURST: f64 = 5000.0;
/// Shares for jobs further back than this count as stale.
const LIVE_JOBS: usize = 256;
const MAX_OPEN_SHARES: usize = 16_384;
const FIRST_JOB_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECT_WAIT: u64 = 60;
/// Ids that some servers put on pushes and errors, whatever was asked.
const AVOIDED_IDS: [u64; 3] = [0, 6, ERROR_ID];
/// Ethermine puts this on every error. It answers in order.
const ERROR_ID: u64 = 999;

static NEXT_SERIAL: AtomicU64 = AtomicU64::new(1);

pub(super) struct Session {
    pub lines: VecDeque<String>,
    pub events: VecDeque<Event>,
    pool: Arc<Pool>,
    protocol: Box<dyn Protocol>,
    last_id: u64,
    /// Oldest first, so the first is the next to time out.
    open: VecDeque<PendingRequest>,
    logged_in: bool,
    /// Oldest first.
    jobs: VecDeque<Arc<Job>>,
    /// Whether any job has come, even one that could not be mined.
    offered_work: bool,
    last_heard: Instant,
    last_job: Instant,
    last_heartbeat: Instant,
    messages: Throttle,
    remarks: Throttle,
    last_remark: String,
}

struct PendingRequest {
    id: u64,
    sent: Instant,
    purpose: Purpose,
}

enum Purpose {
    Request(RequestKind),
    Submit(Share),
}

impl Session {
    pub fn new(pool: Arc<Pool>, dialect: Dialect, now: Instant) -> Session {
        let mut session = Session {
            lines: VecDeque::new(),
            events: VecDeque::new(),
            protocol: dialect.protocol(),
            pool,
            last_id: 0,
            open: VecDeque::new(),
            logged_in: false,
            jobs: VecDeque::new(),
            offered_work: false,
            last_heard: now,
            last_job: now,
            last_heartbeat: now,
            messages: Throttle::new(MESSAGES_PER_SECOND, MESSAGE_BURST),
            remarks: Throttle::new(0.5, 20.0),
            last_remark: String::new(),
        };
        // A greeting is a request, and sending one cannot fail.
        let _ = session.act(vec![session.protocol.greet(&session.pool)], now);
        session
    }

    pub fn is_logged_in(&self) -> bool {
        self.logged_in
    }

    /// Logged in, and offered a job, which may have been skipped.
    pub fn is_established(&self) -> bool {
        self.logged_in && self.offered_work
    }

    pub fn has_job(&self) -> bool {
        self.logged_in && !self.jobs.is_empty()
    }

    pub fn awaits_verdicts(&self) -> bool {
        self.open.iter().any(|open| matches!(open.purpose, Purpose::Submit(_)))
    }

    pub fn handle_line(&mut self, line: &[u8], now: Instant) -> Result<(), Fault> {
        self.last_heard = now;
        let message = match Message::parse(line) {
            Ok(Message::Reply { id, outcome }) => match self.take_open(id, &outcome) {
                Some(open) => return self.handle_answer(open, outcome, now),
                None => Ok(Message::Reply { id, outcome }),
            },
            other => other,
        };
        if !self.messages.allow(now) {
            return Err(Fault::Limit(format!("over {MESSAGES_PER_SECOND} messages a second")));
        }
        match message {
            Ok(Message::Call { id, method, params }) => {
                self.handle_call(&id, &method, &params, now)
            }
            Ok(Message::Reply { outcome: Ok(result), .. }) => {
                let pushed = self.protocol.notified(&self.pool, "", &result);
                self.act(pushed.unwrap_or_default(), now)
            }
            // An error for the greeting, under an id of the server's own.
            Ok(Message::Reply { outcome, .. }) if !self.logged_in => match self.open.pop_front() {
                Some(open) => self.handle_answer(open, outcome, now),
                None => Ok(()),
            },
            // The answer to something optional.
            Ok(Message::Reply { .. }) => Ok(()),
            Err(_) if line.trim_ascii().is_empty() => Ok(()),
            Err(reason) => {
                let line = String::from_utf8_lossy(line);
                self.remark(&format!("ignored a line, as {reason}: {line}"), now);
                Ok(())
            }
        }
    }

    fn take_open(&mut self, id: Option<u64>, outcome: &Outcome) -> Option<PendingRequest> {
        let is_nameless_error = id == Some(ERROR_ID) && outcome.is_err();
        let at = self.open.iter().position(|open| Some(open.id) == id || is_nameless_error)?;
        // eth-proxy servers push jobs under any id, that of an open share too.
        let is_push = matches!(
            self.open[at].purpose,
            Purpose::Submit(_) | Purpose::Request(RequestKind::Login)
        ) && matches!(outcome, Ok(Value::Array(_)));
        if is_push { None } else { self.open.remove(at) }
    }

    fn handle_answer(
        &mut self,
        open: PendingRequest,
        outcome: Outcome,
        now: Instant,
    ) -> Result<(), Fault> {
        match open.purpose {
            Purpose::Request(ask) => {
                let actions = self.protocol.answered(&self.pool, ask, outcome);
                self.act(actions, now)
            }
            Purpose::Submit(share) => {
                let verdict = match self.protocol.judge(&self.pool, outcome) {
                    Ok(()) => Verdict::Accepted,
                    Err(refusal) if refusal.is_stale() => Verdict::Stale,
                    Err(refusal) => Verdict::Rejected(self.pool.quote(&refusal.text)),
                };
                self.events.push_back(Event::Verdict {
                    share,
                    verdict,
                    latency: Some(now - open.sent),
                });
                Ok(())
            }
        }
    }

    fn handle_call(
        &mut self,
        id: &Value,
        method: &str,
        params: &Value,
        now: Instant,
    ) -> Result<(), Fault> {
        if let Some(actions) = self.protocol.notified(&self.pool, method, params) {
            return self.act(actions, now);
        }
        let answer = match method {
            "client.reconnect" => {
                return self.redirect([0, 1, 2].map(|i| &params[i]), wire::number, now);
            }
            "mining.reconnect" => {
                return self.redirect(
                    ["host", "port", "wait"].map(|key| &params[key]),
                    wire::hex_number,
                    now,
                );
            }
            "client.show_message" => {
                if self.remarks.allow(now) {
                    let text = self.pool.quote(params[0].as_str().unwrap_or_default());
                    self.events.push_back(Event::Message(text));
                }
                return Ok(());
            }
            "client.get_version" => json!({"id": id, "result": wire::AGENT, "error": null}),
            _ => json!({"id": id, "result": null, "error": [-32601, "Method not found", null]}),
        };
        // A notification gets no answer: Miningcore would answer that, and so on for ever.
        if id.as_u64().is_some_and(|id| id > 0) || id.as_str().is_some_and(|id| id.len() <= 64) {
            self.lines.push_back(answer.to_string());
        }
        Ok(())
    }

    /// On plain TCP anyone on the path can send this, so it may not name another host unasked.
    fn redirect(
        &mut self,
        [host, port, wait]: [&Value; 3],
        read_port: fn(&Value) -> Option<u64>,
        now: Instant,
    ) -> Result<(), Fault> {
        let here = &self.pool.url.address;
        let host = host.as_str().filter(|host| !host.is_empty()).unwrap_or(&here.host);
        let port = read_port(port).map_or(here.port, |port| port.try_into().unwrap_or(0));
        let wait = Duration::from_secs(wire::number(wait).unwrap_or(0).min(MAX_REDIRECT_WAIT));
        let objection = match Address::new(host, port) {
            Ok(to) if to.host == here.host || self.pool.allow_redirect => {
                return Err(Fault::Redirected(to, wait));
            }
            Ok(to) => format!("{to}, another host; --allow-redirect would follow it"),
            Err(_) => "an invalid address".into(),
        };
        self.remark(&format!("ignored a request to reconnect to {objection}"), now);
        Ok(())
    }

    fn act(&mut self, actions: Vec<Action>, now: Instant) -> Result<(), Fault> {
        for action in actions {
            match action {
                Action::Request(ask, request) => {
                    self.send(request, Some(Purpose::Request(ask)), now)
                }
                Action::Notify(request) => self.send(request, None, now),
                Action::LoggedIn if self.logged_in => {}
                Action::LoggedIn => {
                    (self.logged_in, self.last_job) = (true, now);
                    // The first job often comes before the answer to the login.
                    self.events.extend(self.jobs.back().cloned().map(Event::Job));
                }
                Action::Job(offer) => {
                    // A pool whose every job is skipped is in the end left, like one with none.
                    if !std::mem::replace(&mut self.offered_work, true) || offer.is_ok() {
                        self.last_job = now;
                    }
                    match offer {
                        Ok(offer) => self.accept(offer, now),
                        Err(reason) => self.remark(&format!("skipped a job: {reason}"), now),
                    }
                }
                Action::NoWork(reason) => self.remark(&format!("has no work: {reason}"), now),
                Action::Ignored(reason) => {
                    self.remark(&format!("ignored a message: {reason}"), now)
                }
                Action::End(fault) => return Err(fault),
            }
        }
        Ok(())
    }

    fn accept(&mut self, offer: Offer, now: Instant) {
        let Offer { id, work, height, target, block_target, extranonce, clean } = offer;
        // A job outlives a repeat of itself, but not the reuse of its id for other work.
        self.jobs.retain(|job| if job.origin.id == id { job.work == work } else { !clean });
        let repeats = |job: &Arc<Job>| {
            (&job.origin.id, job.target, job.extranonce) == (&id, target, extranonce)
        };
        if self.jobs.back().is_some_and(repeats) {
            return;
        }
        self.last_remark.clear();
        let origin = JobOrigin { id, serial: NEXT_SERIAL.fetch_add(1, Relaxed), received: now };
        let job = Arc::new(Job { work, height, target, block_target, extranonce, origin });
        if self.jobs.len() == LIVE_JOBS {
            self.jobs.pop_front();
        }
        self.jobs.push_back(job.clone());
        self.events.extend(self.logged_in.then_some(Event::Job(job)));
    }

    fn remark(&mut self, text: &str, now: Instant) {
        let text = self.pool.quote(text);
        if text != self.last_remark && self.remarks.allow(now) {
            tracing::warn!("{}: {text}", self.pool.url.address);
            self.last_remark = text;
        }
    }

    fn send(&mut self, mut request: Value, purpose: Option<Purpose>, now: Instant) {
        // EthereumStratum/2.0.0 allows 16 bits.
        let mut ids = (self.last_id + 1..).map(|id| id % 65_536);
        self.last_id = ids.find(|id| !AVOIDED_IDS.contains(id)).unwrap_or(1);
        request["id"] = self.last_id.into();
        self.lines.push_back(request.to_string());
        self.open.extend(purpose.map(|purpose| PendingRequest {
            id: self.last_id,
            sent: now,
            purpose,
        }));
    }

    pub fn submit(&mut self, share: Share, now: Instant) {
        if !self.jobs.iter().any(|job| Arc::ptr_eq(job, &share.job)) {
            self.events.push_back(Event::local_verdict(share, Verdict::Stale));
        } else if self.open.len() >= MAX_OPEN_SHARES {
            self.events.push_back(Event::local_verdict(share, Verdict::Unanswered));
        } else {
            self.send(self.protocol.submit(&self.pool, &share), Some(Purpose::Submit(share)), now);
        }
    }

    /// Servers accept it, refuse it or stay silent, so no answer is awaited.
    pub fn report_hashrate(&mut self, rate: u64, rig: Hash256, now: Instant) {
        let report = self.protocol.hashrate(&self.pool, rate, rig);
        if let Some(request) = report.filter(|_| self.pool.report_hashrate) {
            self.send(request, None, now);
        }
    }

    fn job_timeout(&self) -> Duration {
        let usual = self.pool.timeouts.job;
        if self.offered_work { usual } else { usual.min(FIRST_JOB_TIMEOUT) }
    }

    /// The next heartbeat and when it is due. None is sent while a question is open.
    fn heartbeat(&self) -> Option<(Instant, Action)> {
        let (interval, action) = self.protocol.heartbeat(&self.pool)?;
        let is_asking = self.open.iter().any(|open| matches!(open.purpose, Purpose::Request(_)));
        (!is_asking).then(|| (self.last_heartbeat + interval, action))
    }

    pub fn deadline(&self) -> Instant {
        let answer = self.open.front().map(|open| open.sent + self.pool.timeouts.reply);
        let others = answer.into_iter().chain(self.heartbeat().map(|(due, _)| due));
        others.fold(self.last_job + self.job_timeout(), Instant::min)
    }

    pub fn handle_timeout(&mut self, now: Instant) -> Result<(), Fault> {
        let limit = self.pool.timeouts.reply;
        while let Some(open) = self.open.pop_front_if(|open| now >= open.sent + limit) {
            let Purpose::Submit(share) = open.purpose else {
                return Err(Fault::Silent("an answer", limit));
            };
            self.events.push_back(Event::local_verdict(share, Verdict::Unanswered));
            // A pool that still talks has only lost a share. One that does not is half-open.
            if self.last_heard <= open.sent {
                return Err(Fault::Silent("the answer to a share", limit));
            }
        }
        if now >= self.last_job + self.job_timeout() {
            return Err(Fault::Silent("a job", self.job_timeout()));
        }
        if let Some((_, action)) = self.heartbeat().filter(|(due, _)| now >= *due) {
            self.last_heartbeat = now;
            self.act(vec![action], now)?;
        }
        Ok(())
    }

    pub fn close(&mut self) {
        self.events.retain(|event| !matches!(event, Event::Job(_)));
        for open in self.open.drain(..) {
            if let Purpose::Submit(share) = open.purpose {
                self.events.push_back(Event::local_verdict(share, Verdict::Unanswered));
            }
        }
    }
}
