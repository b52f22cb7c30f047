//! Settings as key and value, which can be stacked whatever their source.
//!
//! A value is text, as it would be typed after its flag. It becomes a typed setting only in
//! [`Layer::build`], through that flag's own parser, so the file and the command line cannot differ.

use clap::{Arg, Args};
use serde::{Deserialize, Serialize};

use super::keys::{PRIVATE, TICKER, parser_for};
use super::{ConfigError, guess};
use crate::pow::{Algorithm, ProtocolFamily};
use crate::stratum::PoolUrl;

/// Some settings, in order.
///
/// Of two entries with one key, the later counts. A key is a flag's long name; a switch has the
/// value "true" or "false".
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Layer(Vec<Entry>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    key: String,
    value: String,
    /// `PATH:LINE:COLUMN`, for one that is from a file.
    place: Option<String>,
}

/// clap's reason alone, on one line and without its advice on usage.
pub(super) fn reason(error: &clap::Error) -> String {
    let text = match std::error::Error::source(error) {
        Some(cause) => cause.to_string(),
        None => error.to_string(),
    };
    let text = text.trim_start_matches("error: ");
    let first_paragraph = text.split("\n\n").next().unwrap_or_default();
    let words: Vec<_> = first_paragraph.split_whitespace().collect();
    words.join(" ")
}

impl Layer {
    pub fn get(&self, key: &str) -> Option<&str> {
        Some(&self.entry(key)?.value)
    }

    /// Where in a file the key's value stands.
    pub fn place_of(&self, key: &str) -> Option<&str> {
        self.entry(key)?.place.as_deref()
    }

    fn entry(&self, key: &str) -> Option<&Entry> {
        self.0.iter().rfind(|entry| entry.key == key)
    }

    pub fn set(&mut self, key: &str, value: impl Into<String>) {
        self.0.push(Entry { key: key.into(), value: value.into(), place: None });
    }

    pub fn set_at(&mut self, key: &str, value: String, place: String) {
        self.0.push(Entry { key: key.into(), value, place: Some(place) });
    }

    /// A copy with the keys for which `keep` is true.
    pub fn only(&self, keep: impl Fn(&str) -> bool) -> Layer {
        Layer(self.0.iter().filter(|entry| keep(&entry.key)).cloned().collect())
    }

    pub fn without(&self, key: &str) -> Layer {
        self.only(|own_key| own_key != key)
    }

    /// A copy that another pool may be given.
    pub fn without_private(&self) -> Layer {
        self.only(|key| !PRIVATE.contains(&key))
    }

    pub fn stack<'a>(lowest_first: impl IntoIterator<Item = &'a Layer>) -> Layer {
        Layer(lowest_first.into_iter().flat_map(|layer| layer.0.clone()).collect())
    }

    /// The pool's URL, if it has a valid one.
    pub fn url(&self) -> Option<PoolUrl> {
        self.get("url")?.parse().ok()
    }

    pub fn is_node(&self) -> bool {
        self.url().is_some_and(|url| url.http)
    }

    /// Replaces a coin by its algorithm, so that the two stack as one key.
    pub fn with_coin_as_algorithm(self) -> Result<Layer, ConfigError> {
        let mut implied = Layer::default();
        if let Some(algorithm) = self.algorithm_of_coin()? {
            implied.set("algo", algorithm.name());
        }
        if let Some(name) = self.get("coin").or(self.get("algo")) {
            let is_coin = name
                .parse::<Algorithm>()
                .is_ok_and(|algorithm| !algorithm.name().eq_ignore_ascii_case(name));
            implied.set(TICKER, if is_coin { name.to_lowercase() } else { String::new() });
        }
        Ok(Layer::stack([&implied, &self.without("coin")]))
    }

    /// Adds the login inside the pool's URL, so that it stacks as the pool's own keys do.
    /// `algorithm` is what the pool comes to, which decides how that login is read.
    pub fn with_login_of_url(&self, algorithm: Option<&str>) -> Layer {
        let Some(url) = self.url() else { return self.clone() };
        let for_conflux = url.clone().with_conflux_login();
        let is_conflux = match algorithm.map(str::parse::<Algorithm>) {
            Some(Ok(algorithm)) => algorithm.row().protocol_family == ProtocolFamily::Conflux,
            _ => for_conflux.user.as_deref().is_some_and(guess::is_conflux_wallet),
        };
        let url = if is_conflux { for_conflux } else { url };

        let mut implied = Layer::default();
        let password = url.password.map(|secret| secret.expose().to_owned());
        for (key, value) in [("user", url.user), ("worker", url.worker), ("pass", password)] {
            if let Some(value) = value {
                implied.set(key, value);
            }
        }
        Layer::stack([&implied, self])
    }

    /// Fails if the layer names another algorithm too.
    fn algorithm_of_coin(&self) -> Result<Option<Algorithm>, ConfigError> {
        let Some(Ok(algorithm)) = self.get("coin").map(Algorithm::for_coin) else {
            return Ok(None);
        };
        match self.get("algo").map(str::parse::<Algorithm>) {
            Some(Ok(named)) if named != algorithm => Err(ConfigError(format!(
                "that coin uses {algorithm}, not {named}; give one or the other"
            ))),
            _ => Ok(Some(algorithm)),
        }
    }

    /// Reads the keys that are `T`'s, and ignores the rest.
    pub fn build<T: Args>(&self) -> Result<T, ConfigError> {
        let parser = parser_for::<T>();
        let arguments: Vec<_> =
            parser.get_arguments().filter_map(|arg| self.as_flag(arg)).collect();
        let to_config_error = |error| ConfigError(reason(&error));
        let matches = parser.try_get_matches_from(arguments).map_err(to_config_error)?;
        T::from_arg_matches(&matches).map_err(to_config_error)
    }

    /// The layer's setting for `arg`, as it would be typed.
    fn as_flag(&self, arg: &Arg) -> Option<String> {
        let key = arg.get_long()?;
        let value = self.get(key)?;
        if arg.get_action().takes_values() {
            Some(format!("--{key}={value}"))
        } else {
            (value == "true").then(|| format!("--{key}"))
        }
    }
}
