//! A session joined to a link, and the search for the dialect that a pool speaks.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::time::{sleep, sleep_until, timeout};

use super::fault::Fault;
use super::link::Link;
use super::session::Session;
use super::{Dial, Dialect, Pool};
use crate::clock::now;

const MAX_REDIRECTS: usize = 4;

pub(super) struct Connection {
    pub session: Session,
    pub dialect: Dialect,
    pub pool: Arc<Pool>,
    link: Link,
}

impl Connection {
    /// Connects and logs in, following the pool's redirects. Returns once a job has been offered.
    pub async fn establish(
        dialer: Arc<dyn Dial>,
        mut pool: Arc<Pool>,
        known: Option<Dialect>,
    ) -> Result<Connection, Fault> {
        for _ in 0..MAX_REDIRECTS {
            match Connection::detect(&dialer, &pool, known).await {
                Err(Fault::Redirected(address, wait)) => {
                    tracing::info!("{} sends us on to {address}", pool.url.address);
                    Arc::make_mut(&mut pool).url.address = address;
                    sleep(wait).await;
                }
                outcome => return outcome,
            }
        }
        Err(Fault::Limit(format!("{MAX_REDIRECTS} redirects in a row")))
    }

    /// Tries each of the pool's dialects on a fresh connection, `known` first.
    async fn detect(
        dialer: &Arc<dyn Dial>,
        pool: &Arc<Pool>,
        known: Option<Dialect>,
    ) -> Result<Connection, Fault> {
        let mut dialects = pool.dialects();
        dialects.sort_by_key(|dialect| Some(*dialect) != known);
        let is_guessing = dialects.len() > 1;
        let mut attempts: VecDeque<_> =
            dialects.into_iter().map(|dialect| (dialect, pool.speaking(dialect))).collect();
        let mut telling: Option<Fault> = None;
        while let Some((dialect, pool)) = attempts.pop_front() {
            let link = match Link::open(dialer, &pool).await {
                Ok(link) => link,
                Err(fault) => return Err(telling.unwrap_or(fault)),
            };
            let session = Session::new(pool.clone(), dialect, now());
            let mut connection = Connection { session, dialect, pool: pool.clone(), link };
            let fault = match connection.run_until(Session::is_established).await {
                Ok(()) if connection.session.has_job() => return Ok(connection),
                // Nearly any pool accepts the plain greeting. One whose jobs then make no sense
                // may be an EthereumStratum pool that does not give its dialect's name.
                Ok(()) if dialect == Dialect::Plain && is_guessing => {
                    let insisting = Pool { dialect: Some(Dialect::NiceHash), ..Pool::clone(&pool) };
                    attempts.push_front((Dialect::NiceHash, insisting.into()));
                    Fault::WrongDialect("its jobs cannot be read".into())
                }
                Ok(()) if pool.algorithm_is_open => {
                    Fault::WrongDialect("its jobs fit neither ethash nor kawpow".into())
                }
                Ok(()) => return Ok(connection),
                Err(fault) => fault,
            };
            tracing::debug!("{} in dialect {dialect}: {fault}", pool.url.address);

            let dialect_is_right = match fault {
                Fault::WrongDialect(_) => false,
                // eth-proxy opens with its login, so a server of another dialect refuses that.
                Fault::Refused(_) if dialect == Dialect::EthProxy => known == Some(dialect),
                Fault::Refused(_) | Fault::Redirected(..) | Fault::Limit(_) => true,
                _ => known == Some(dialect) || connection.session.is_logged_in(),
            };
            if dialect_is_right {
                return Err(fault);
            }
            if telling.is_none() || matches!(fault, Fault::Refused(_)) {
                telling = Some(fault);
            }
        }
        Err(telling.expect("every pool has a dialect to try"))
    }

    pub async fn run_until(&mut self, done: impl Fn(&Session) -> bool) -> Result<(), Fault> {
        while !done(&self.session) {
            self.flush().await?;
            self.listen().await?;
        }
        Ok(())
    }

    /// Sends what the session has to say.
    pub async fn flush(&mut self) -> Result<(), Fault> {
        let limit = self.pool.timeouts.reply;
        while let Some(line) = self.session.lines.pop_front() {
            tracing::trace!("> {}", self.pool.quote(&line));
            let late = |_| Fault::Silent("it to read what we send", limit);
            timeout(limit, self.link.send(line)).await.map_err(late)??;
        }
        Ok(())
    }

    /// Gives the session its next message or timeout. Loses nothing if it is cancelled.
    pub async fn listen(&mut self) -> Result<(), Fault> {
        tokio::select! {
            // The deadline comes first, or endless chatter could put it off for ever.
            biased;
            () = sleep_until(self.session.deadline().into()) => self.session.handle_timeout(now()),
            line = self.link.receive() => {
                let line = line?;
                tracing::trace!("< {}", self.pool.quote(&String::from_utf8_lossy(&line)));
                self.session.handle_line(&line, now())
            }
        }
    }
}
