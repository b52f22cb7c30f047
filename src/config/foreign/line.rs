//! Tells from a command line as a whole whose it is, as far as colliding letters need that.
//!
//! Only `-s` is a sign that warpick's own lines can show too.

use std::path::Path;

use super::is_same_flag;
use crate::pow::Algorithm;
use crate::stratum::PoolUrl;

/// The miners that give some flag a meaning of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(clippy::enum_variant_names)]
pub(in crate::config) enum Miner {
    BzMiner,
    GMiner,
    LolMiner,
    NbMiner,
    PhoenixMiner,
    SrbMiner,
}

/// A command line, before it is translated.
pub(in crate::config) struct Line {
    pub miner: Option<Miner>,
    arguments: Vec<String>,
}

/// Whether a word is a flag's value, and not the next flag.
pub(in crate::config) fn is_value(word: &str) -> bool {
    // A web page may have turned a flag's two hyphens into a dash.
    let rest = word.strip_prefix(['-', '\u{2013}', '\u{2014}']);
    rest.is_none_or(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// Whether it has a host and a port.
pub(in crate::config) fn is_pool_address(text: &str) -> bool {
    text.parse::<PoolUrl>().is_ok()
}

/// Whether the value of `-c` is a coin. A file of that name comes first.
pub(super) fn is_ticker(value: &str) -> bool {
    let is_word = value.chars().all(|c| c.is_ascii_alphanumeric());
    is_word && Algorithm::for_coin(value).is_ok() && !Path::new(value).is_file()
}

impl Line {
    pub fn new(arguments: &[String]) -> Line {
        let mut line = Line { miner: None, arguments: arguments.to_vec() };
        line.miner = line.recognise();
        line
    }

    /// Whether it has any of `flags`, which have spaces between them.
    pub fn has(&self, flags: &str) -> bool {
        self.values(flags).next().is_some()
    }

    /// What follows each use of `flags`.
    fn values<'a>(&'a self, flags: &'a str) -> impl Iterator<Item = &'a str> {
        self.arguments.iter().enumerate().filter_map(move |(at, argument)| {
            let next = self.arguments.get(at + 1).map_or("", String::as_str);
            let (name, value) = argument.split_once('=').unwrap_or((argument, next));
            flags.split(' ').any(|flag| is_same_flag(flag, name)).then_some(value)
        })
    }

    fn recognise(&self) -> Option<Miner> {
        if self.has("-pool -epool -wal -ewal") {
            return Some(Miner::PhoenixMiner);
        }
        if self.has("-s --server") {
            return Some(Miner::GMiner);
        }
        if self.has("--p1") || self.has_pool_after_p() {
            return Some(if self.has_login_flag() { Miner::LolMiner } else { Miner::BzMiner });
        }
        if self.has("-o1 -o2 --url1 --url2 -url1 -url2") {
            return Some(Miner::NbMiner);
        }
        let is_srbminer = self.has("--disable-cpu --algorithm-gpu --gpu-id --api-enable");
        is_srbminer.then_some(Miner::SrbMiner)
    }

    /// Otherwise `-w` is the wallet, as in BzMiner.
    fn has_login_flag(&self) -> bool {
        self.has("--user --username --wallet --wal -O --userpass") || self.has_letter("-u")
    }

    /// Whether it has a one-letter flag, with its value attached or not.
    fn has_letter(&self, flag: &str) -> bool {
        self.arguments.iter().any(|argument| argument.starts_with(flag))
    }

    /// Otherwise `-p` is a password, however much it looks like a pool.
    fn has_pool_after_p(&self) -> bool {
        // Where the port is given apart, any word can be a pool's host.
        let is_pool = |text: &str| is_pool_address(text) || self.has("--port");
        let is_attached_pool = |argument: &String| {
            let mut values =
                ["-o", "-s", "-P"].iter().filter_map(|flag| argument.strip_prefix(flag));
            values.any(|value| is_pool(value.trim_matches('=')))
        };
        let names_another_pool = self.has("--url --pool -url -S -F --stratum --farm -n")
            || self.values("-o -P").any(|value| value.contains("://") || is_pool(value))
            || self.values("-c --config").any(|value| !is_ticker(value))
            || self.arguments.iter().any(is_attached_pool);
        !names_another_pool && self.values("-p").any(is_pool)
    }
}
