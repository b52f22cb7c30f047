//! The client's task. It makes and ends connections as the selector decides, tells the selector
//! what comes of them, and passes commands in and events out.

use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::mpsc;
use tokio::time::{sleep_until, timeout};

use super::connection::Connection;
use super::fault::Fault;
use super::selector::{Decision, Input, Selector};
use super::{Address, Command, Dial, Dialect, Event, Options, Pool};
use crate::clock::now;
use crate::pow::{Hash256, Verdict};

/// How long the last verdicts are waited for when we are the ones who leave.
const LAST_VERDICTS_TIMEOUT: Duration = Duration::from_millis(700);

/// The client has been dropped, or has given up.
pub(super) struct Stopped;

type Attempt = BoxFuture<'static, Result<Connection, Fault>>;

/// One pool of the list.
struct Entry {
    pool: Arc<Pool>,
    dialect: Option<Dialect>,
    attempt: Option<Attempt>,
}

pub(super) struct Failover {
    entries: Vec<Entry>,
    selector: Selector,
    dialer: Arc<dyn Dial>,
    /// The connection being mined.
    current: Option<Connection>,
    /// The connection just made, until the selector has decided on it.
    offered: Option<Connection>,
    commands: mpsc::Receiver<Command>,
    events: mpsc::Sender<Event>,
    /// Tells this rig from the user's others in hashrate reports. It is new in every run.
    rig: Hash256,
}

impl Failover {
    pub fn new(
        pools: Vec<Pool>,
        options: Options,
        dialer: Arc<dyn Dial>,
        commands: mpsc::Receiver<Command>,
        events: mpsc::Sender<Event>,
    ) -> Failover {
        let selector = Selector::new(&pools, options, now());
        let entry = |pool| Entry { pool: Arc::new(pool), dialect: None, attempt: None };
        Failover {
            entries: pools.into_iter().map(entry).collect(),
            selector,
            dialer,
            current: None,
            offered: None,
            commands,
            events,
            rig: Hash256(std::array::from_fn(|_| fastrand::u8(..))),
        }
    }

    pub async fn run(mut self) {
        if self.entries.is_empty() {
            return;
        }
        // A preference that is already waiting decides which pool is tried first.
        while let Ok(command) = self.commands.try_recv() {
            let _ = self.on_command(command).await;
        }
        while self.step().await.is_ok() {}
        let _ = self.leave().await;
    }

    /// Does all that is due, then waits for one thing to happen.
    async fn step(&mut self) -> Result<(), Stopped> {
        while let Some(decision) = self.selector.poll(now()) {
            self.carry_out(decision).await?;
        }
        self.offered = None;

        self.pass_on_events().await?;
        if let Some(connection) = &mut self.current {
            let flushed = connection.flush().await;
            if let Err(fault) = flushed {
                return self.on_fault(fault).await;
            }
        }

        tokio::select! {
            biased;
            command = self.commands.recv() => self.on_command(command.ok_or(Stopped)?).await?,
            (pool, outcome) = next_outcome(&mut self.entries) => self.on_outcome(pool, outcome),
            () = wake_at(self.selector.deadline()) => {}
            heard = listen(&mut self.current) => {
                if let Err(fault) = heard {
                    self.on_fault(fault).await?;
                }
            }
        }
        Ok(())
    }

    async fn carry_out(&mut self, decision: Decision) -> Result<(), Stopped> {
        match decision {
            Decision::Connect { pool, redirect } => self.connect(pool, redirect),
            Decision::Abandon(pool) => self.entries[pool].attempt = None,
            Decision::Mine(pool) => self.mine(pool).await?,
            Decision::GiveUp(event) => {
                self.emit(event).await?;
                return Err(Stopped);
            }
        }
        Ok(())
    }

    fn connect(&mut self, index: usize, redirect: Option<Address>) {
        let entry = &mut self.entries[index];
        let mut pool = entry.pool.clone();
        if let Some(address) = redirect {
            Arc::make_mut(&mut pool).url.address = address;
        }
        let attempt = Connection::establish(self.dialer.clone(), pool, entry.dialect);
        entry.attempt = Some(attempt.boxed());
    }

    async fn mine(&mut self, index: usize) -> Result<(), Stopped> {
        self.leave().await?;
        let connection = self.offered.take().expect("the selector was told of a connection");
        let dialect = connection.dialect;
        let pool = &connection.pool;
        tracing::info!("connected to {} for {}, in dialect {dialect}", pool.url, pool.algorithm);
        self.entries[index].dialect = Some(dialect);
        self.current = Some(connection);
        self.emit(Event::Connected { pool: index, dialect: dialect.to_string() }).await
    }

    async fn on_command(&mut self, command: Command) -> Result<(), Stopped> {
        match (command, &mut self.current) {
            (Command::Prefer(pool), _) => self.selector.handle(Input::Prefer(pool), now()),
            (Command::Submit(share), Some(current)) => current.session.submit(share, now()),
            (Command::Submit(share), None) => {
                self.emit(Event::local_verdict(share, Verdict::Stale)).await?;
            }
            (Command::Hashrate(rate), Some(current)) => {
                current.session.report_hashrate(rate, self.rig, now());
            }
            (Command::Hashrate(_), None) => {}
        }
        Ok(())
    }

    fn on_outcome(&mut self, pool: usize, outcome: Result<Connection, Fault>) {
        let input = match outcome {
            Ok(connection) => {
                let has_job = connection.session.has_job();
                self.offered = Some(connection);
                Input::Connected { pool, has_job }
            }
            Err(fault) => Input::Failed { pool, fault },
        };
        self.selector.handle(input, now());
    }

    async fn on_fault(&mut self, fault: Fault) -> Result<(), Stopped> {
        self.close().await?;
        self.selector.handle(Input::Disconnected(fault), now());
        self.emit(Event::Disconnected).await
    }

    /// Ends a sound connection, after a short wait for the verdicts that it still owes.
    async fn leave(&mut self) -> Result<(), Stopped> {
        if let Some(connection) = &mut self.current {
            let verdicts = connection.run_until(|session| !session.awaits_verdicts());
            let _ = timeout(LAST_VERDICTS_TIMEOUT, verdicts).await;
        }
        self.close().await
    }

    async fn close(&mut self) -> Result<(), Stopped> {
        if let Some(connection) = &mut self.current {
            connection.session.close();
        }
        self.pass_on_events().await?;
        self.current = None;
        Ok(())
    }

    async fn pass_on_events(&mut self) -> Result<(), Stopped> {
        let Some(connection) = &mut self.current else { return Ok(()) };
        for event in std::mem::take(&mut connection.session.events) {
            self.emit(event).await?;
        }
        Ok(())
    }

    async fn emit(&mut self, event: Event) -> Result<(), Stopped> {
        self.events.send(event).await.map_err(|_| Stopped)
    }
}

/// The next attempt to end, and its pool. Loses nothing if it is cancelled.
async fn next_outcome(entries: &mut [Entry]) -> (usize, Result<Connection, Fault>) {
    poll_fn(|context| {
        for (index, entry) in entries.iter_mut().enumerate() {
            let Some(attempt) = &mut entry.attempt else { continue };
            let Poll::Ready(outcome) = attempt.poll_unpin(context) else { continue };
            entry.attempt = None;
            return Poll::Ready((index, outcome));
        }
        Poll::Pending
    })
    .await
}

async fn listen(connection: &mut Option<Connection>) -> Result<(), Fault> {
    match connection {
        Some(connection) => connection.listen().await,
        None => pending().await,
    }
}

async fn wake_at(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline.into()).await,
        None => pending().await,
    }
}
