//! What has been learnt about one server, kept from one connection to the next.
//!
//! Some pools ban an address after five unknown methods in an hour, so nothing that a server has
//! refused is sent to it again while there is anything else to try.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::Dialect;

/// A server that has refused every greeting may since have been replaced by one that does not.
const GREETINGS_REFUSED_FOR: Duration = Duration::from_secs(3600);
/// A server with only one greeting to refuse can be asked sooner at first, within that limit.
const EARLY_RETRIES: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(60)];
/// One hang-up after a request may be chance.
const HANG_UPS_THAT_REFUSE: u32 = 2;

/// Shared by all of a pool's sessions. It holds only our own methods' names, so it stays small.
#[derive(Default)]
pub(super) struct Memory(Mutex<Lessons>);

#[derive(Default)]
struct Lessons {
    dialect: Option<Dialect>,
    refused_greetings: HashMap<Dialect, Refusal>,
    /// Optional methods, which are never sent again.
    refused_methods: HashSet<String>,
    hang_ups: HashMap<String, u32>,
    times_forgotten: usize,
    has_warned: bool,
}

struct Refusal {
    words: String,
    at: Instant,
}

impl Memory {
    fn lessons(&self) -> MutexGuard<'_, Lessons> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The dialect that the server has shown a sign of.
    pub fn dialect(&self) -> Option<Dialect> {
        self.lessons().dialect
    }

    pub fn set_dialect(&self, dialect: Option<Dialect>) {
        self.lessons().dialect = dialect;
    }

    /// The server has said that it does not know the method with which this dialect opens.
    pub fn note_refused_greeting(&self, dialect: Dialect, words: String, now: Instant) {
        self.lessons().refused_greetings.insert(dialect, Refusal { words, at: now });
    }

    /// The words in which the server refused this dialect's greeting, if it has.
    pub fn refusal_of(&self, dialect: Dialect) -> Option<String> {
        self.lessons().refused_greetings.get(&dialect).map(|refusal| refusal.words.clone())
    }

    /// Whether it has refused a greeting with this dialect's method. The parameters may have been
    /// the cause, so that makes the dialect unlikely, not impossible.
    pub fn is_unlikely(&self, dialect: Dialect) -> bool {
        let lessons = self.lessons();
        lessons.refused_greetings.keys().any(|refused| refused.greeting() == dialect.greeting())
    }

    /// For when every greeting has been refused.
    pub fn forget_old_refusals(&self, now: Instant) {
        let mut lessons = self.lessons();
        let wait = match EARLY_RETRIES.get(lessons.times_forgotten) {
            Some(early) if lessons.refused_greetings.len() == 1 => *early,
            _ => GREETINGS_REFUSED_FOR,
        };
        if lessons.refused_greetings.values().all(|refusal| now - refusal.at >= wait) {
            lessons.refused_greetings.clear();
            lessons.times_forgotten += 1;
        }
    }

    pub fn note_refused_method(&self, method: String) {
        self.lessons().refused_methods.insert(method);
    }

    /// The server closed the connection in place of an answer to an optional request.
    pub fn note_hang_up(&self, method: &str) {
        *self.lessons().hang_ups.entry(method.into()).or_default() += 1;
    }

    pub fn refuses_method(&self, method: &str) -> bool {
        let lessons = self.lessons();
        let hang_ups = lessons.hang_ups.get(method).copied().unwrap_or(0);
        lessons.refused_methods.contains(method) || hang_ups >= HANG_UPS_THAT_REFUSE
    }

    /// True only the first time, for a habit that is worth one warning.
    pub fn may_warn(&self) -> bool {
        !std::mem::replace(&mut self.lessons().has_warned, true)
    }
}
