//! Settings as key and value, which can be stacked whatever their source.

use clap::{Args, Command};

use super::ConfigError;
use crate::pow::Algorithm;
use crate::stratum::PoolUrl;

/// Keys that do not spread from one pool to another, which must not learn its password.
pub(super) const PRIVATE: [&str; 3] = ["pass", "tls-fingerprint", "dialect"];

/// Of two entries with one key, the later counts. A key is a flag's long name; a switch has the
/// value "true" or "false".
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Layer(pub Vec<(String, String)>);

/// All that one source says.
#[derive(Debug, Default)]
pub(super) struct Layers {
    pub rig: Layer,
    /// For the pools that do not say otherwise.
    pub pool_defaults: Layer,
    /// For every pool of a lower source, whatever it says.
    pub pool_overrides: Layer,
    pub pools: Vec<Layer>,
    pub gpus: Vec<Layer>,
}

/// A parser for `T` alone. The environment has been read already, where it belongs.
pub(super) fn parser_for<T: Args>() -> Command {
    let command = Command::new("warpick").no_binary_name(true).disable_help_flag(true);
    T::augment_args(command).mut_args(|arg| arg.env(None))
}

/// clap's reason alone, without its advice on usage.
pub(super) fn reason(error: &clap::Error) -> String {
    let text =
        std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string);
    let first_paragraph =
        text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    first_paragraph.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Layer {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().rfind(|entry| entry.0 == key).map(|entry| entry.1.as_str())
    }

    pub fn set(&mut self, key: &str, value: impl Into<String>) {
        self.0.push((key.into(), value.into()));
    }

    pub fn only(&self, keep: impl Fn(&str) -> bool) -> Layer {
        Layer(self.0.iter().filter(|entry| keep(&entry.0)).cloned().collect())
    }

    pub fn stack<'a>(lowest_first: impl IntoIterator<Item = &'a Layer>) -> Layer {
        Layer(lowest_first.into_iter().flat_map(|layer| layer.0.clone()).collect())
    }

    /// Spells out what a pool's settings only imply, so that it stacks as their own: the
    /// algorithm of a coin, and the login inside a URL.
    pub fn expanded(self) -> Result<Layer, ConfigError> {
        let mut implied = Layer::default();
        if let Some(algorithm) = self.get("coin").and_then(|coin| Algorithm::for_coin(coin).ok()) {
            let named = self.get("algo").and_then(|name| name.parse::<Algorithm>().ok());
            if let Some(named) = named.filter(|named| *named != algorithm) {
                return Err(ConfigError(format!(
                    "that coin uses {algorithm}, not {named}; give one or the other"
                )));
            }
            implied.set("algo", algorithm.name());
        }
        if let Some(url) = self.get("url").and_then(|url| url.parse::<PoolUrl>().ok()) {
            let parts =
                [("user", url.user), ("worker", url.worker), ("pass", url.password.map(|p| p.0))];
            for (key, value) in parts {
                if let Some(value) = value {
                    implied.set(key, value);
                }
            }
        }
        Ok(Layer::stack([&implied, &self.only(|key| key != "coin")]))
    }

    /// Reads the keys that are `T`'s.
    pub fn build<T: Args>(&self) -> Result<T, ConfigError> {
        let parser = parser_for::<T>();
        let arguments = parser.get_arguments().filter_map(|arg| {
            let key = arg.get_long()?;
            match (arg.get_action().takes_values(), self.get(key)?) {
                (true, value) => Some(format!("--{key}={value}")),
                (false, value) => (value == "true").then(|| format!("--{key}")),
            }
        });
        let arguments: Vec<_> = arguments.collect();
        let built = parser
            .try_get_matches_from(arguments)
            .and_then(|matches| T::from_arg_matches(&matches));
        built.map_err(|error| ConfigError(reason(&error)))
    }
}

impl Layers {
    /// The flags' layers over the file's. Each of the resulting pools is complete in itself.
    pub fn over(self, file: Layers) -> Layers {
        let mut defaults = file.pool_defaults;
        let (pools, overrides) = if self.pools.is_empty() {
            (file.pools, self.pool_overrides)
        } else {
            // `-c FILE -o URL` is the file's miner at another pool, which gets none of its secrets.
            defaults = defaults.only(|key| !PRIVATE.contains(&key));
            let is_identity =
                |key: &str| ["algo", "testnet", "user", "worker", "proxy"].contains(&key);
            defaults.0.extend(
                file.pools.first().map(|first| first.only(is_identity).0).unwrap_or_default(),
            );
            (self.pools, Layer::default())
        };
        let complete = |own| Layer::stack([&defaults, &self.pool_defaults, own, &overrides]);
        let not_overridden = |gpu: &Layer| gpu.only(|key| self.rig.get(key).is_none());
        Layers {
            rig: Layer::stack([&file.rig, &self.rig]),
            pools: pools.iter().map(complete).collect(),
            gpus: file.gpus.iter().map(not_overridden).collect(),
            ..Layers::default()
        }
    }
}
