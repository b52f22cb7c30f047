//! Which pool to be connected to: retries, failover, and the return to a better one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use tokio::sync::mpsc;
use tokio::time::{sleep, sleep_until, timeout};

use super::connection::Connection;
use super::fault::Fault;
use super::session::Session;
use super::{Address, Command, Dial, Dialect, Event, Pool};
use crate::backoff::Backoff;
use crate::clock::now;
use crate::pow::{Hash256, Verdict};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// A connection that lasted this long was no failure.
const STEADY: Duration = Duration::from_secs(10);
/// How long open shares are waited for when we are the ones who leave.
const PARTING_WAIT: Duration = Duration::from_millis(700);
/// The same failure is logged again after this many repeats.
const QUIET_REPEATS: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GiveUp {
    Never,
    /// When every pool has refused the login, and none has ever accepted it.
    IfRefused,
    /// That, or when each pool has failed in turn, as with ethminer's `-P exit`.
    AfterLastPool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    /// How often better pools are tried from a backup. `None` is never.
    pub return_interval: Option<Duration>,
    pub give_up: GiveUp,
}

impl Default for Options {
    fn default() -> Options {
        Options { return_interval: Some(Duration::from_secs(30)), give_up: GiveUp::IfRefused }
    }
}

/// A pool and our experience of it.
struct PoolState {
    pool: Arc<Pool>,
    dialect: Option<Dialect>,
    /// Where it asked us to go next, once.
    redirect: Option<Address>,
    backoff: Backoff,
    retry_at: Instant,
    last_fault: Option<Fault>,
}

impl PoolState {
    fn new(pool: Pool) -> PoolState {
        let backoff = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
        PoolState {
            pool: pool.into(),
            dialect: None,
            redirect: None,
            backoff,
            retry_at: now(),
            last_fault: None,
        }
    }

    fn connect(
        &mut self,
        dialer: &Arc<dyn Dial>,
    ) -> impl Future<Output = Result<Connection, Fault>> + use<> {
        let mut pool = self.pool.clone();
        if let Some(address) = self.redirect.take() {
            Arc::make_mut(&mut pool).url.address = address;
        }
        Connection::establish(dialer.clone(), pool, self.dialect)
    }

    fn failed(&mut self, fault: Fault) {
        let mut wait = self.backoff.next();
        if let Fault::Redirected(address, asked) = &fault {
            (self.redirect, wait) = (Some(address.clone()), wait.max(*asked));
        }
        self.retry_at = now() + wait;
        if self.last_fault.as_ref() != Some(&fault)
            || self.backoff.failures().is_multiple_of(QUIET_REPEATS)
        {
            tracing::warn!("{}: {fault}", self.pool.url.address);
        }
        self.last_fault = Some(fault);
    }
}

/// The client has been dropped, or has given up.
pub(super) struct Stopped;

/// How the work for one pool ended.
enum DisconnectReason {
    Fault(Fault),
    Better(usize, Box<Connection>),
    Stopped,
}

pub(super) struct Failover {
    pools: Vec<PoolState>,
    /// Best first.
    order: Vec<usize>,
    options: Options,
    dialer: Arc<dyn Dial>,
    commands: mpsc::Receiver<Command>,
    events: mpsc::Sender<Event>,
    /// Tells this rig from the user's others in hashrate reports. It is new in every run.
    rig: Hash256,
    ever_connected: bool,
}

impl Failover {
    pub fn new(
        pools: Vec<Pool>,
        options: Options,
        dialer: Arc<dyn Dial>,
        commands: mpsc::Receiver<Command>,
        events: mpsc::Sender<Event>,
    ) -> Failover {
        Failover {
            order: (0..pools.len()).collect(),
            pools: pools.into_iter().map(PoolState::new).collect(),
            options,
            dialer,
            commands,
            events,
            rig: Hash256(std::array::from_fn(|_| fastrand::u8(..))),
            ever_connected: false,
        }
    }

    pub async fn run(mut self) -> Result<(), Stopped> {
        loop {
            let soonest = self.pools.iter().map(|known| known.retry_at).min().ok_or(Stopped)?;
            self.while_idle(sleep_until(soonest.into())).await?;
            if !self.try_each_pool().await? && self.options.give_up == GiveUp::AfterLastPool {
                return self.emit(Event::Exhausted).await;
            }
        }
    }

    /// Goes down the list. Returns false if it reaches the end.
    async fn try_each_pool(&mut self) -> Result<bool, Stopped> {
        for index in self.order.clone() {
            if self.pools[index].retry_at > now() {
                continue;
            }
            let attempt = self.pools[index].connect(&self.dialer);
            match self.while_idle(attempt).await? {
                Ok(connection) => {
                    if self.mine(index, connection).await? {
                        return Ok(true);
                    }
                }
                Err(fault) => self.failed_to_connect(index, fault).await?,
            }
        }
        Ok(false)
    }

    /// A login that has never worked is the user's to mend. Later, it is the pool's mood.
    async fn failed_to_connect(&mut self, index: usize, fault: Fault) -> Result<(), Stopped> {
        let refuses = |i: usize| {
            let last = if i == index { Some(&fault) } else { self.pools[i].last_fault.as_ref() };
            matches!(last, Some(Fault::Refused(_)))
        };
        if self.options.give_up != GiveUp::Never
            && !self.ever_connected
            && (0..self.pools.len()).all(refuses)
        {
            self.emit(Event::Refused(format!("{}: {fault}", self.pools[index].pool.url.address)))
                .await?;
            return Err(Stopped);
        }
        self.pools[index].failed(fault);
        Ok(())
    }

    /// Awaits `work` with no connection, so that any share handed in is stale.
    async fn while_idle<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Stopped> {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                biased;
                command = self.commands.recv() => match command.ok_or(Stopped)? {
                    Command::Submit(share) => self.emit(Event::unheard(share, Verdict::Stale)).await?,
                    Command::Prefer(index) => self.prefer(index),
                    Command::Hashrate(_) => {}
                },
                output = &mut work => return Ok(output),
            }
        }
    }

    fn prefer(&mut self, index: usize) {
        self.order.sort_by_key(|&other| (other != index, other));
    }

    /// Works for this pool, and for any better one that takes over, until a connection fails.
    /// Returns whether to start from the top of the list, or else to go on down it.
    async fn mine(
        &mut self,
        mut index: usize,
        mut connection: Connection,
    ) -> Result<bool, Stopped> {
        let first = index;
        loop {
            let (known, since) = (&mut self.pools[index], now());
            (known.dialect, known.last_fault) = (Some(connection.dialect), None);
            self.ever_connected = true;
            let (pool, dialect) = (&connection.pool, connection.dialect);
            tracing::info!(
                "connected to {} for {}, in dialect {dialect}",
                pool.url,
                pool.algorithm
            );
            self.emit(Event::Connected { pool: index, dialect: dialect.to_string() }).await?;

            let parting =
                self.serve(index, &mut connection).await.unwrap_or(DisconnectReason::Stopped);
            if !matches!(parting, DisconnectReason::Fault(_)) {
                let answers = connection.run_until(|session| !session.awaits_verdicts());
                let _ = timeout(PARTING_WAIT, answers).await;
            }
            connection.session.close();
            self.pass_on_events(&mut connection.session).await?;
            let has_gone_quiet = matches!(parting, DisconnectReason::Fault(Fault::Silent(..)));
            let steady = now() - since >= STEADY && !has_gone_quiet;
            if now() - since >= STEADY {
                self.pools[index].backoff.reset();
            }
            match parting {
                DisconnectReason::Better(better, next) => (index, connection) = (better, *next),
                DisconnectReason::Stopped => return Err(Stopped),
                DisconnectReason::Fault(fault) => {
                    let redirected = matches!(fault, Fault::Redirected(..));
                    self.pools[index].failed(fault);
                    self.emit(Event::Disconnected).await?;
                    if steady {
                        // One dropped connection is no reason to leave a pool.
                        let retry_at = self.pools[index].retry_at.min(now() + FIRST_RETRY);
                        self.while_idle(sleep_until(retry_at.into())).await?;
                    }
                    return Ok(steady || redirected || index != first);
                }
            }
        }
    }

    async fn serve(
        &mut self,
        index: usize,
        connection: &mut Connection,
    ) -> Result<DisconnectReason, Stopped> {
        let mut better = self.find_better(index, self.options.return_interval);
        loop {
            self.pass_on_events(&mut connection.session).await?;
            if let Err(fault) = connection.flush().await {
                return Ok(DisconnectReason::Fault(fault));
            }
            tokio::select! {
                biased;
                command = self.commands.recv() => match command.ok_or(Stopped)? {
                    Command::Submit(share) => connection.session.submit(share, now()),
                    Command::Hashrate(rate) => connection.session.report_hashrate(rate, self.rig, now()),
                    Command::Prefer(preferred) => {
                        self.prefer(preferred);
                        better = self.find_better(index, Some(Duration::ZERO));
                    }
                },
                found = &mut better => match found {
                    Some((index, connection)) => return Ok(DisconnectReason::Better(index, connection.into())),
                    None => better = self.find_better(index, self.options.return_interval),
                },
                heard = connection.listen() => if let Err(fault) = heard {
                    return Ok(DisconnectReason::Fault(fault));
                },
            }
        }
    }

    /// After `wait`, tries the pools ahead of `current`, while mining goes on.
    fn find_better(
        &mut self,
        current: usize,
        wait: Option<Duration>,
    ) -> BoxFuture<'static, Option<(usize, Connection)>> {
        let ahead = self.order.iter().take_while(|&&index| index != current);
        let attempts: Vec<_> =
            ahead.map(|&index| (index, self.pools[index].connect(&self.dialer))).collect();
        let Some(wait) = wait.filter(|_| !attempts.is_empty()) else {
            return Box::pin(std::future::pending());
        };
        Box::pin(async move {
            sleep(wait).await;
            for (index, attempt) in attempts {
                match attempt.await {
                    Ok(connection) if connection.session.has_job() => {
                        return Some((index, connection));
                    }
                    Ok(_) => {}
                    Err(fault) => tracing::debug!("pool {index} is still down: {fault}"),
                }
            }
            None
        })
    }

    async fn pass_on_events(&self, session: &mut Session) -> Result<(), Stopped> {
        while let Some(event) = session.events.pop_front() {
            self.emit(event).await?;
        }
        Ok(())
    }

    async fn emit(&self, event: Event) -> Result<(), Stopped> {
        self.events.send(event).await.map_err(|_| Stopped)
    }
}
