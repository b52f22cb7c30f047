//! Logging in: following a pool's redirects, and the search for the dialect that it speaks.
//!
//! Each dialect is tried on a fresh connection. Any sign of the right one is remembered and ends
//! the search, and a greeting that the server has refused is not sent again.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::time::sleep;

use super::connection::Connection;
use super::endpoint::Endpoint;
use super::fault::Fault;
use super::memory::Memory;
use super::session::Session;
use super::{Address, Dialect, Pool};
use crate::clock::now;

const MAX_REDIRECTS: usize = 4;

/// Connects, at `redirect` if there is one, and returns once the session is established.
pub(super) async fn log_in(
    endpoint: Endpoint,
    mut redirect: Option<Address>,
) -> Result<Connection, Fault> {
    for _ in 0..MAX_REDIRECTS {
        let mut pool = endpoint.pool.clone();
        if let Some(address) = redirect {
            Arc::make_mut(&mut pool).url.address = address;
        }
        match detect(&endpoint, &pool).await {
            Err(Fault::Redirected(address, wait)) => {
                tracing::info!("{} sends us on to {address}, in {wait:?}", pool.url.address);
                redirect = Some(address);
                sleep(wait).await;
            }
            outcome => return outcome,
        }
    }
    Err(Fault::Limit(format!("{MAX_REDIRECTS} redirects in a row")))
}

/// A dialect to try, with the pool as it is if it speaks that.
struct Guess {
    dialect: Dialect,
    pool: Arc<Pool>,
}

impl Guess {
    /// EthereumStratum/1.0.0, for a server that may not give that name.
    fn nameless_nicehash(pool: &Pool) -> Guess {
        let dialect = Dialect::NiceHash;
        Guess { dialect, pool: Arc::new(Pool { dialect: Some(dialect), ..pool.clone() }) }
    }
}

fn guesses(pool: &Arc<Pool>, known: Option<Dialect>) -> VecDeque<Guess> {
    let mut dialects = pool.dialects();
    dialects.sort_by_key(|dialect| Some(*dialect) != known);
    let guess = |dialect| match dialect {
        Dialect::NiceHash if known == Some(dialect) => Guess::nameless_nicehash(pool),
        _ => Guess { dialect, pool: pool.speaking(dialect) },
    };
    dialects.into_iter().map(guess).collect()
}

fn take_likeliest(guesses: &mut VecDeque<Guess>, memory: &Memory) -> Option<Guess> {
    let is_likely = |guess: &Guess| {
        memory.dialect() == Some(guess.dialect) || !memory.is_unlikely(guess.dialect)
    };
    let at = guesses.iter().position(is_likely);
    guesses.remove(at.unwrap_or(0))
}

async fn detect(endpoint: &Endpoint, pool: &Arc<Pool>) -> Result<Connection, Fault> {
    let memory = &endpoint.memory;
    let mut guesses = guesses(pool, memory.dialect());
    let is_guessing = guesses.len() > 1;
    if guesses.iter().all(|guess| memory.refusal_of(guess.dialect).is_some()) {
        memory.forget_old_refusals(now());
    }

    let mut faults = Vec::new();
    while let Some(Guess { dialect, pool }) = take_likeliest(&mut guesses, memory) {
        if let Some(words) = memory.refusal_of(dialect) {
            faults.push(Fault::WrongDialect(words));
            continue;
        }
        let mut connection = Connection::open(endpoint, pool.clone(), dialect).await?;
        let outcome = connection.run_until(Session::is_established).await;
        let session = &connection.session;
        let has_job = session.job().is_some();
        let fault = match outcome {
            // Nearly any pool accepts the plain greeting. One whose jobs then make no sense
            // may be an EthereumStratum pool that does not give its dialect's name.
            Ok(()) if !has_job && dialect == Dialect::Plain && is_guessing => {
                guesses.push_front(Guess::nameless_nicehash(&pool));
                Fault::WrongDialect("its jobs cannot be read".into())
            }
            Ok(()) if !has_job && pool.algorithm_is_open && !pool.url.http => {
                Fault::WrongDialect("its jobs fit neither ethash nor kawpow".into())
            }
            Ok(()) => {
                let is_sure = has_job || dialect != Dialect::NiceHash;
                memory.set_dialect(is_sure.then_some(dialect));
                return Ok(connection);
            }
            Err(fault) => explain(fault, session),
        };
        tracing::debug!("{} in dialect {dialect}: {fault}", pool.url.address);

        let is_mute = !session.has_heard_anything();
        let is_silent = is_mute && matches!(fault, Fault::Silent(..));
        if is_silent && is_guessing && endpoint.dialer.is_at_first_of_several() {
            // A dead address is likelier than a pool that ignores this greeting.
            endpoint.dialer.move_on();
            guesses.push_front(Guess { dialect, pool });
        } else if matches!(fault, Fault::WrongDialect(_)) {
            memory.forget_dialect(dialect);
        } else if is_mute && memory.dialect() == Some(dialect) {
            let may_have_changed = memory.note_mute_login(now());
            if !may_have_changed {
                return Err(fault);
            }
        } else if shows_dialect(&fault, session, memory) {
            memory.set_dialect(Some(dialect));
            return Err(fault);
        } else if ends_search(&fault, session) {
            return Err(fault);
        }
        faults.push(fault);
    }
    Err(most_telling(faults))
}

/// Adds what the session knows to a fault that says little by itself.
fn explain(fault: Fault, session: &Session) -> Fault {
    let is_wordless = matches!(fault, Fault::Lost(_) | Fault::Silent(..) | Fault::NoJob(_));
    match session.work_problem() {
        Some(problem) if is_wordless => problem.clone(),
        _ if matches!(fault, Fault::Lost(_)) && !session.has_heard_anything() => {
            Fault::Lost(format!("{fault}, before it had said a word{}", transport_hint(session)))
        }
        _ => fault,
    }
}

fn transport_hint(session: &Session) -> &'static str {
    match (session.pool.url.http, session.pool.url.tls) {
        (false, false) => "; if this port is for TLS, use stratum+ssl://, or for a node http://",
        (false, true) => "; if this port is a node's, use https://",
        (true, false) => "; if this port is for stratum, use stratum+tcp://, or for TLS https://",
        (true, true) => "; if this port is for stratum, use stratum+ssl://",
    }
}

/// Whether the server has given a sign, now or earlier, that it speaks the session's dialect.
fn shows_dialect(fault: &Fault, session: &Session, memory: &Memory) -> bool {
    if memory.dialect() == Some(session.dialect) || session.is_logged_in() {
        return true;
    }
    match session.dialect {
        // The answer to these greetings names the dialect.
        Dialect::NiceHash | Dialect::Eip1571 => session.is_greeted(),
        // eth-proxy opens with its login, which a stratum server may refuse as a login too.
        Dialect::EthProxy => {
            let has_answered = matches!(fault, Fault::Refused { .. } | Fault::TurnedAway(_));
            has_answered && memory.is_unlikely(Dialect::Plain)
        }
        _ => false,
    }
}

/// Whether no other dialect could fare better.
fn ends_search(fault: &Fault, session: &Session) -> bool {
    match fault {
        Fault::Redirected(..) | Fault::Limit(_) | Fault::WrongTransport(_) => true,
        Fault::Refused { .. } | Fault::TurnedAway(_) => session.is_greeted(),
        _ => false,
    }
}

/// A server in trouble may refuse anything, so its trouble goes before a refusal.
fn most_telling(faults: Vec<Fault>) -> Fault {
    let rank = |fault: &Fault| match fault {
        Fault::TurnedAway(_) => 0,
        Fault::Refused { .. } => 1,
        Fault::WrongDialect(_) => 3,
        _ => 2,
    };
    faults.into_iter().min_by_key(rank).expect("every pool has a dialect to try")
}
