//! What servers mean by their words. All wordings are in the one table here.
//!
//! Servers disagree on error codes, so as a rule the words decide. Case and punctuation do not
//! count: "JobNotFound", "job_not_found" and "Job not found." are the same.

/// What a text can say. One text may say several of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Meaning {
    Stale,
    Duplicate,
    UnknownMethod,
    /// The request does not belong to its dialect, though the method may be known.
    NotUnderstood,
    /// The server is busy, full or broken.
    Trouble,
    /// It only asks us to come back, which a refusal may do too.
    TryLater,
    BadLogin,
    NoWork,
}

/// A text that is one of these, and nothing more, says yes.
const ACCEPTANCES: [&str; 6] = ["ok", "true", "accepted", "share accepted", "success", "valid"];

/// A text has a row's meaning if it holds one phrase from each of the row's lists. Phrases are
/// divided by `|`. They match whole words, except that `*` stands for any ending.
const WORDINGS: &[(Meaning, &[&str])] = &[
    (Meaning::Stale, &["stale*|inconclusive|outdated|obsolete|too old|too late|already solved"]),
    (Meaning::Stale, &["nojob|no job|no such job|old job|bad prevblk|wrong work|unknown work"]),
    (Meaning::Stale, &["invalid job*|unknown job*|wrong job*|bad job*|unknown header"]),
    (
        Meaning::Stale,
        &[
            "job*|work|block|header|template|share",
            "not found|notfound|not exist*|doesn t exist|expired|no longer|not current",
        ],
    ),
    (Meaning::Duplicate, &["duplicate*|already submitted|already known"]),
    (Meaning::UnknownMethod, &["method*|unknown command|unsupported request"]),
    (Meaning::NotUnderstood, &["not supported|unsupported|not subscribed"]),
    (Meaning::Trouble, &["busy|overload*|full|too many|limit*|capacity|exceeded|temporar*"]),
    (Meaning::Trouble, &["internal|server error|exception|database|db|redis|backend|upstream"]),
    (Meaning::Trouble, &["unavailable|not available|maintenance|offline|down|timeout|timed out"]),
    (Meaning::Trouble, &["sync*|not ready|not connected|starting|restart*|loading|warming"]),
    (Meaning::NoWork, &["no work|no job|no mining work|not ready|not connected|sync*"]),
    (Meaning::TryLater, &["again|later|retry|wait"]),
    (Meaning::BadLogin, &["unauthori*|not authori*|denied|blacklisted"]),
    (
        Meaning::BadLogin,
        &[
            "login|auth*|address|wallet|user*|account|password|credential*|worker*|miner",
            "invalid|not valid|not a valid|wrong|bad|incorrect|malformed|unknown|missing|\
             required|not found|no such|not exist*|not registered|fail*|refused|rejected",
        ],
    ),
];

pub(super) fn is_acceptance(text: &str) -> bool {
    ACCEPTANCES.contains(&words_of(text).trim())
}

pub(super) fn says(text: &str, meaning: Meaning) -> bool {
    let words = words_of(text);
    let holds = |phrase: &str| match phrase.strip_suffix('*') {
        Some(stem) => words.contains(&format!(" {stem}")),
        None => words.contains(&format!(" {phrase} ")),
    };
    let holds_one_of = |phrases: &&str| phrases.split('|').any(holds);
    let mut rows = WORDINGS.iter().filter(|(meant, _)| *meant == meaning);
    rows.any(|(_, lists)| lists.iter().all(holds_one_of))
}

/// In lower case, with one space before and after each word.
fn words_of(text: &str) -> String {
    let mut words = String::from(" ");
    let mut follows_lower_case = false;
    for character in text.chars().chain([' ']) {
        let is_in_word = character.is_alphanumeric();
        let starts_word = follows_lower_case && character.is_uppercase();
        if (starts_word || !is_in_word) && !words.ends_with(' ') {
            words.push(' ');
        }
        if is_in_word {
            words.push(character.to_ascii_lowercase());
        }
        follows_lower_case = character.is_lowercase();
    }
    words
}
