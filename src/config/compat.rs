//! Turns other miners' command lines into ours.
//!
//! A line of our own flags keeps its meaning. Whatever is ignored gets a notice, and whatever cannot
//! be honoured is an error. The flags are listed in `foreign`, and those that differ only in spelling
//! are aliases in `args` instead.

use std::collections::VecDeque;

use super::foreign::{self, Takes, Treatment, words};
use super::layers::{has_name, parser_for};
use super::{ConfigError, MineArgs};
use crate::stratum::PoolUrl;

/// The flags, each with a value, that a benchmark has no use for.
const MINING_ONLY: [&str; 6] = [
    "--url",
    "--api-bind",
    "--api-password",
    "--display-interval",
    "--on-gpu-error",
    "--poll-interval",
];

/// The arguments of `mine`, translated.
#[derive(Debug, PartialEq)]
pub(crate) struct Translation {
    /// Starts with the command that they turn out to be for.
    pub arguments: Vec<String>,
    /// What the user should know about the translation.
    pub notices: Vec<String>,
}

/// Translates the arguments that follow `warpick` or `warpick mine`.
pub(crate) fn translate(arguments: Vec<String>) -> Result<Translation, ConfigError> {
    let mut translator = Translator::new(arguments);
    while let Some(argument) = translator.unread.pop_front() {
        let flag = Flag::split(&argument);
        if flag.name == "--list-devices" {
            return Ok(Translation { arguments: words(["devices"]), notices: translator.notices });
        }
        translator.translate_one(&argument, &flag)?;
    }
    Ok(translator.finish())
}

/// One argument, taken apart.
struct Flag<'a> {
    name: String,
    /// The value of `--flag=VALUE` or `-oURL`.
    attached: Option<&'a str>,
}

impl Flag<'_> {
    fn split(argument: &str) -> Flag<'_> {
        // These come first, since a URL may hold an `=` of its own.
        for name in ["-P", "-o", "-s"] {
            if let Some(url) = argument.strip_prefix(name)
                && !url.is_empty()
            {
                return Flag { name: name.into(), attached: Some(url.trim_start_matches('=')) };
            }
        }
        // ethminer has both prefixes for each of its CUDA flags.
        let short_prefix = |name: &str| name.replace("--cuda-", "--cu-");
        match argument.split_once('=') {
            Some((name, value)) => Flag { name: short_prefix(name), attached: Some(value) },
            None => Flag { name: short_prefix(argument), attached: None },
        }
    }
}

/// What one `--tls` or `--ssl` applied to.
#[derive(PartialEq)]
enum TlsScope {
    Off,
    LastPool,
    EveryPool,
}

struct Translator {
    unread: VecDeque<String>,
    /// Our arguments so far.
    ours: Vec<String>,
    notices: Vec<String>,
    parser: clap::Command,
    is_benchmark: bool,
    /// Whether the line has `-P`, as those of miners that know only one algorithm do.
    has_ethminer_pool: bool,
    tls_scopes: Vec<TlsScope>,
}

impl Translator {
    fn new(arguments: Vec<String>) -> Translator {
        Translator {
            unread: arguments.into(),
            ours: Vec::new(),
            notices: Vec::new(),
            parser: parser_for::<MineArgs>(),
            is_benchmark: false,
            has_ethminer_pool: false,
            tls_scopes: Vec::new(),
        }
    }

    fn translate_one(&mut self, argument: &str, flag: &Flag<'_>) -> Result<(), ConfigError> {
        if flag.name == "-P" {
            self.has_ethminer_pool = true;
        }
        if let Some((takes, treatment)) = foreign::look_up(&flag.name) {
            return self.apply(flag, takes, treatment);
        }
        match (flag.name.as_str(), flag.attached) {
            ("-M" | "--benchmark" | "-Z" | "--simulation", _) => self.benchmark(flag)?,
            // Some miners give the port, and whether it is for TLS, apart from the host.
            ("--port" | "-n", _) => self.port(flag)?,
            ("--tls" | "--ssl", _) => self.tls(flag),
            // The URL goes apart from its flag, where `port` and `tls` can find it.
            (name, Some(url)) if is_url_flag(name) => self.ours.extend(words([name, url])),
            _ => self.pass_through(argument),
        }
        Ok(())
    }

    /// The flag's value, which is attached to it or else taken from the arguments that follow.
    fn take_value(&mut self, flag: &Flag<'_>, takes: Takes) -> Result<String, ConfigError> {
        if let Some(value) = flag.attached {
            return Ok(value.into());
        }
        match takes {
            Takes::Nothing => Ok(String::new()),
            Takes::One => {
                let value = self.unread.pop_front();
                value.ok_or_else(|| ConfigError(format!("{} needs a value", flag.name)))
            }
            Takes::Numbers => {
                let is_number = |word: &&String| word.starts_with(|c: char| c.is_ascii_digit());
                let count = self.unread.iter().take_while(is_number).count();
                let numbers: Vec<_> = self.unread.drain(..count).collect();
                Ok(numbers.join(","))
            }
        }
    }

    fn apply(
        &mut self,
        flag: &Flag<'_>,
        takes: Takes,
        treatment: Treatment,
    ) -> Result<(), ConfigError> {
        match treatment {
            Treatment::Refuse(why) => {
                return Err(ConfigError(format!("{} is not possible: {why}", flag.name)));
            }
            Treatment::Ignore(why) => {
                self.take_value(flag, takes)?;
                self.notices.push(format!("{} is ignored: {why}", flag.name));
            }
            Treatment::Rewrite(to_ours) => {
                let value = self.take_value(flag, takes)?;
                self.ours.extend(to_ours(&value));
            }
        }
        Ok(())
    }

    fn benchmark(&mut self, flag: &Flag<'_>) -> Result<(), ConfigError> {
        let given = self.take_value(flag, Takes::Numbers)?;
        let height = if given.is_empty() { "0" } else { &given };
        self.ours.extend(words(["--height", height]));
        self.is_benchmark = true;
        Ok(())
    }

    fn port(&mut self, flag: &Flag<'_>) -> Result<(), ConfigError> {
        let Some(at) = self.last_url_position() else {
            return Err(ConfigError(format!("{} must follow the pool's host", flag.name)));
        };
        let port = self.take_value(flag, Takes::One)?;
        self.ours[at] += &format!(":{port}");
        Ok(())
    }

    /// Ours is a switch, but other miners follow it with a word such as 1 or off.
    fn tls(&mut self, flag: &Flag<'_>) {
        let word = match flag.attached {
            Some(word) => Some(word.to_owned()),
            None => self.unread.pop_front_if(|next| !next.starts_with('-')),
        };
        let word = word.unwrap_or_default().to_lowercase();
        if ["0", "off", "false"].contains(&word.as_str()) {
            self.tls_scopes.push(TlsScope::Off);
        } else if let Some(at) = self.last_url_position()
            && let Some(secured) = with_tls_scheme(&self.ours[at])
        {
            self.ours[at] = secured;
            self.tls_scopes.push(TlsScope::LastPool);
        } else {
            self.ours.push("--tls".into());
            self.tls_scopes.push(TlsScope::EveryPool);
        }
    }

    /// One of our own flags. Its value must pass too, even if it looks like a foreign flag.
    fn pass_through(&mut self, argument: &str) {
        self.ours.push(argument.into());
        if takes_value(&self.parser, argument) {
            let value = self.unread.pop_front();
            self.ours.extend(value);
        }
    }

    /// Where in `ours` the last pool's URL is.
    fn last_url_position(&self) -> Option<usize> {
        let at = self.ours.iter().rposition(|argument| is_url_flag(argument))? + 1;
        (at < self.ours.len()).then_some(at)
    }

    /// Does what depends on the whole line.
    fn finish(mut self) -> Translation {
        if self.tls_scopes == [TlsScope::LastPool] && has_plain_stratum(&self.ours) {
            let notice = "--tls is for the pool before it, and another has no TLS; \
                          put it before the first -o for all";
            self.notices.push(notice.into());
        }
        if self.is_benchmark {
            self.drop_mining_flags();
        }
        if self.is_benchmark || self.has_ethminer_pool {
            self.add_default_algorithm();
        }
        if std::env::var_os("SSL_NOVERIFY").is_some() {
            let notice =
                "SSL_NOVERIFY is ignored: certificates are still verified; see --tls-fingerprint";
            self.notices.push(notice.into());
        }

        let command = if self.is_benchmark { "bench" } else { "mine" };
        self.ours.insert(0, command.into());
        Translation { arguments: self.ours, notices: self.notices }
    }

    fn drop_mining_flags(&mut self) {
        let mut arguments = std::mem::take(&mut self.ours).into_iter();
        while let Some(argument) = arguments.next() {
            if MINING_ONLY.contains(&argument.as_str()) {
                let _value = arguments.next();
                self.notices.push(format!("{argument} is ignored in a benchmark"));
            } else {
                self.ours.push(argument);
            }
        }
    }

    fn add_default_algorithm(&mut self) {
        if self.ours.iter().any(|argument| may_name_algorithm(argument)) {
            return;
        }
        let algorithm = if self.is_benchmark { "ethash" } else { "auto" };
        self.notices.push(format!(
            "no algorithm is named, so this is -a {algorithm}; check that it is the right one"
        ));
        self.ours.extend(words(["--algo", algorithm]));
    }
}

fn is_url_flag(flag: &str) -> bool {
    ["-o", "-s", "--url", "--pool", "--server"].contains(&flag)
}

/// `None` if its scheme cannot be rewritten.
fn with_tls_scheme(url: &str) -> Option<String> {
    if !url.contains("://") {
        Some(format!("stratum+ssl://{url}"))
    } else if url.contains("+tcp://") {
        Some(url.replacen("+tcp://", "+ssl://", 1))
    } else {
        None
    }
}

fn has_plain_stratum(arguments: &[String]) -> bool {
    let is_plain = |url: &str| url.parse::<PoolUrl>().is_ok_and(|url| !url.tls && !url.http);
    arguments.windows(2).any(|pair| is_url_flag(&pair[0]) && is_plain(&pair[1]))
}

/// Whether `argument` is `-a`, `--coin` or `-c`, in any spelling and with or without its value.
fn may_name_algorithm(argument: &str) -> bool {
    ["--algo", "--coin", "--config", "-a", "-c"].iter().any(|flag| argument.starts_with(flag))
}

/// Whether `flag` is one of ours that takes a value.
fn takes_value(ours: &clap::Command, flag: &str) -> bool {
    ours.get_arguments().any(|arg| arg.get_action().takes_values() && is_spelling_of(arg, flag))
}

fn is_spelling_of(arg: &clap::Arg, flag: &str) -> bool {
    match flag.strip_prefix("--") {
        Some(long) => has_name(arg, long),
        None => arg.get_short().is_some_and(|short| flag == format!("-{short}")),
    }
}
